//! Keeps a client's head up to date. It follows the owner's feed, as a read-only store does.
//!
//! A thread does most of that. A call catches up by itself if that is quick, or if it must show
//! something that the head lacks. So only such a call waits for another process's large values.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use super::Engine;
use super::refresh::RefreshProgress;
use super::request::Request;
use super::warnings::Topic;
use crate::error::Error;

/// A call reads at most this many bytes of large values, unless it must have them.
const QUICK_BYTES: u64 = 1 << 20;
/// The thread's pause while the head is in use, and the shortest while it is not.
const PAUSE: Duration = Duration::from_millis(10);
const IDLE_PAUSE: Duration = Duration::from_millis(50);
/// While the head is not in use, the thread rests this many times as long as it works.
const IDLE_REST: u32 = 20;

/// Which of a client's own writes a call must show. Each number counts the owner's answers.
#[derive(Default)]
pub(super) struct Lag {
    answers: AtomicU64,
    /// The head has all that these stored.
    shown: AtomicU64,
    /// The last that a caller waited for.
    awaited: AtomicU64,
    /// The last with a write that no session's preview has.
    unpreviewed: AtomicU64,
    /// The same, among those up to `awaited`.
    awaited_unpreviewed: AtomicU64,
    /// Whether anybody has used the head since the thread last looked.
    is_used: AtomicBool,
    is_reading_values: AtomicBool,
}

/// What a call must show of its process's writes that have returned.
#[derive(Clone, Copy)]
pub(crate) enum Shown {
    All,
    /// The caller adds a session's preview.
    Unpreviewed,
}

impl Lag {
    /// Only the queue's leader may call this.
    pub(super) fn note_answers(&self, requests: &[Request]) {
        let answer = self.answers.fetch_add(1, SeqCst) + 1;
        if !requests.iter().all(Request::is_previewed) {
            self.unpreviewed.fetch_max(answer, SeqCst);
        }
        if !requests.iter().all(Request::is_deferred) {
            self.awaited.fetch_max(answer, SeqCst);
            self.awaited_unpreviewed.fetch_max(self.unpreviewed.load(SeqCst), SeqCst);
        }
    }

    pub(super) fn note_upkeep(&self) {
        let answer = self.answers.fetch_add(1, SeqCst) + 1;
        self.awaited.fetch_max(answer, SeqCst);
        self.awaited_unpreviewed.fetch_max(answer, SeqCst);
    }

    pub(super) fn answers(&self) -> u64 {
        self.answers.load(SeqCst)
    }

    pub(super) fn note_shown(&self, answers: u64) {
        self.shown.fetch_max(answers, SeqCst);
    }
}

impl Engine {
    /// Has a client's thread follow the owner closely.
    pub(crate) fn note_use(&self) {
        if self.is_client() && !self.lag.is_used.swap(true, SeqCst) {
            self.wake_idle_follower();
        }
    }

    /// Gives a client every write, of any process, that has returned.
    pub(crate) fn catch_up(&self) {
        if self.is_client() {
            self.note_use();
            self.warn_of(self.refresh().err());
        }
    }

    /// Gives a client its own writes that have returned.
    pub(crate) fn show_own_writes(&self, shown: Shown) {
        let awaited = match shown {
            Shown::All => &self.lag.awaited,
            Shown::Unpreviewed => &self.lag.awaited_unpreviewed,
        };
        if self.is_client() && awaited.load(SeqCst) > self.lag.shown.load(SeqCst) {
            self.catch_up();
        }
    }

    /// As `catch_up`, but stops before many bytes of large values, or an owner that is opening.
    pub(crate) fn catch_up_quickly(&self) {
        self.note_use();
        while self.is_client() && !self.lag.is_reading_values.load(SeqCst) {
            let Some(reading) = self.reading.try_lock() else {
                std::thread::yield_now();
                continue;
            };
            match self.step_with(reading, QUICK_BYTES) {
                Ok(RefreshProgress::More) => {}
                progress => return self.warn_of(progress.err()),
            }
        }
    }

    fn warn_of(&self, error: Option<Error>) {
        if let Some(error) = error.filter(|error| !matches!(error, Error::Closed)) {
            let text = format!("the latest entries cannot be read, so reads lack them: {error}");
            self.warnings.raise(Topic::Behind, text);
        }
    }

    /// One turn of a client's thread. Returns the pause before the next, and whether that is long
    /// because the head is not in use.
    pub(crate) fn follow_owner(&self) -> (Duration, bool) {
        if self.lacks_owner() {
            // If this fails, the queue keeps trying.
            let _ = self.submit(Request::Barrier);
        }
        let start = Instant::now();
        let mut progress = self.step_with(self.reading.lock(), QUICK_BYTES);
        if matches!(progress, Ok(RefreshProgress::LargeValues)) {
            self.lag.is_reading_values.store(true, SeqCst);
            progress = self.step();
            self.lag.is_reading_values.store(false, SeqCst);
        }
        self.warn_of(progress.err());
        match self.lag.is_used.swap(false, SeqCst) || !self.subscribers.lock().is_empty() {
            true => (PAUSE, false),
            false => (IDLE_PAUSE.max(IDLE_REST * start.elapsed()), true),
        }
    }
}
