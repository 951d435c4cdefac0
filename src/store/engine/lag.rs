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
use crate::platform::locks::Mutex;

/// A call reads at most this many bytes of large values, unless it must have them.
const QUICK_BYTES: u64 = 1 << 20;
/// The thread's pause while the head is in use, and while it is not.
const PAUSE: Duration = Duration::from_millis(10);
const IDLE_PAUSE: Duration = Duration::from_millis(50);
/// The head is in use for this long after a call has read the graph.
const IN_USE_FOR: Duration = Duration::from_secs(10);
/// Otherwise the thread rests this many times as long as it works. Under a flood of writes it then
/// skips most of them, by opening the store again.
const IDLE_REST: u32 = 100;
/// Above this many entries a second, it rests for as long as the head would stay in use.
const FLOOD: f64 = 2000.0;
/// After a longer rest, the head is too old to be shown.
const LONG_REST: Duration = Duration::from_millis(250);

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
    is_reading_values: AtomicBool,
    pace: Mutex<Pace>,
}

#[derive(Default)]
struct Pace {
    used_at: Option<Instant>,
    /// When the thread's rest began, and how long it is.
    rest: Option<(Instant, Duration)>,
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

    /// Records a change that has been answered, and that no preview has.
    pub(super) fn note_unpreviewed(&self) {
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
    /// Has a client's thread follow the owner closely. Returns whether it has had a long rest.
    pub(crate) fn note_use(&self) -> bool {
        let Some(mut pace) = self.is_client().then(|| self.lag.pace.lock()) else { return false };
        pace.used_at = Some(Instant::now());
        pace.rest.take().is_some_and(|(since, _)| since.elapsed() > LONG_REST)
    }

    fn is_in_use(&self) -> bool {
        self.lag.pace.lock().used_at.is_some_and(|at| at.elapsed() < IN_USE_FOR)
    }

    /// Whether a durable sample is worth a place in its session's preview. If not, the next read of
    /// the graph waits for it instead.
    pub(crate) fn previews_sample(&self) -> bool {
        let is_in_use = self.is_in_use();
        if !is_in_use {
            self.lag.note_unpreviewed();
        }
        is_in_use
    }

    /// Gives a client every write, of any process, that has returned.
    pub(crate) fn catch_up(&self) {
        if self.is_client() {
            self.warn_of(self.refresh().err());
        }
    }

    /// Gives a client its own writes that have returned.
    pub(crate) fn show_own_writes(&self, shown: Shown) {
        if self.lacks_own_writes(shown) {
            self.catch_up();
        }
    }

    pub(crate) fn lacks_own_writes(&self, shown: Shown) -> bool {
        let awaited = match shown {
            Shown::All => &self.lag.awaited,
            Shown::Unpreviewed => &self.lag.awaited_unpreviewed,
        };
        self.is_client() && awaited.load(SeqCst) > self.lag.shown.load(SeqCst)
    }

    /// As `catch_up`, but stops before many bytes of large values, or an owner that is opening.
    pub(crate) fn catch_up_quickly(&self) {
        if self.note_use() {
            return self.catch_up();
        }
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

    /// One turn of a client's thread. Returns the pause before the next.
    pub(crate) fn follow_owner(&self) -> Duration {
        if self.lacks_owner() {
            // If this fails, the queue keeps trying.
            let _ = self.submit(Request::Barrier);
        }
        let is_idle = !self.is_in_use() && self.subscribers.lock().is_empty();
        if is_idle && self.lag.pace.lock().rest.is_some_and(|(since, rest)| since.elapsed() < rest)
        {
            return IDLE_PAUSE;
        }
        let (start, before) = (Instant::now(), self.head().ledger.count);
        let mut progress = self.step_with(self.reading.lock(), QUICK_BYTES);
        if matches!(progress, Ok(RefreshProgress::LargeValues)) {
            self.lag.is_reading_values.store(true, SeqCst);
            progress = self.step();
            self.lag.is_reading_values.store(false, SeqCst);
        }
        self.warn_of(progress.err());
        let (mut pace, taken) =
            (self.lag.pace.lock(), self.head().ledger.count.saturating_sub(before));
        let rested = pace.rest.map(|(since, _)| since.elapsed().as_secs_f64());
        let is_flood = rested.is_some_and(|seconds| taken as f64 > FLOOD * seconds);
        let rest =
            (IDLE_REST * start.elapsed()).max(if is_flood { IN_USE_FOR } else { Duration::ZERO });
        pace.rest = is_idle.then(|| (Instant::now(), rest));
        if is_idle { IDLE_PAUSE } else { PAUSE }
    }
}
