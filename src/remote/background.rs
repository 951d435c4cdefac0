//! [`Syncer`]: a sync that runs round after round on a thread of its own.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::protocol::session::SyncSession;
use super::report::Synced;
use super::transport::transient;
#[cfg(doc)]
use crate::Store;
use crate::error::{Error, Result};
use crate::platform::locks::{Condvar, Mutex};
use crate::store::engine::Topic;

/// The wait after a failed round. It doubles with each further failure, up to the longest.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// One round in this many lists the log, to see whether it has a gap or has been replaced.
const THOROUGH_EVERY: u64 = 64;

#[derive(Default)]
struct Status {
    totals: Synced,
    error: Option<Error>,
    /// When the sync was asked to end, and how long it may take to do so.
    ending: Option<(Instant, Duration)>,
}

#[derive(Default)]
struct Shared {
    status: Mutex<Status>,
    asked_to_end: Condvar,
}

/// A sync in the background, from [`Store::keep_synced`]. It keeps the store open, and ends when it
/// is dropped or the store is closed.
#[must_use = "the sync ends when this is dropped"]
pub struct Syncer {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<Result<Synced>>>,
}

fn run_rounds(mut session: SyncSession, shared: &Shared) -> Result<Synced> {
    let mut progress = |totals: &Synced| {
        let mut status = shared.status.lock();
        status.totals.clone_from(totals);
        let is_late = status.ending.is_some_and(|(since, time)| since.elapsed() >= time);
        if is_late { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let (mut good_rounds, mut retry) = (0, FIRST_RETRY);
    loop {
        let (start, is_last) = (Instant::now(), shared.status.lock().ending.is_some());
        let outcome = session.run(&mut progress, good_rounds % THOROUGH_EVERY == 0, is_last);
        let is_stopped = progress(&session.context.totals).is_break();
        if !is_stopped {
            shared.status.lock().error = outcome.clone().err();
        }
        if is_last || is_stopped || matches!(outcome, Err(Error::Closed | Error::Poisoned { .. })) {
            return outcome.map(|()| session.context.totals);
        }
        let warnings = &session.context.store.0.engine.warnings;
        let pause = if let Err(error) = outcome {
            warnings
                .raise(Topic::Sync, format!("{error}; the store goes on, and so does the trying"));
            good_rounds = 0;
            let longer = LONGEST_RETRY.min(2 * retry);
            std::mem::replace(&mut retry, longer)
        } else {
            warnings.clear(Topic::Sync);
            (good_rounds, retry) = (good_rounds + 1, FIRST_RETRY);
            session.context.remote.interval.saturating_sub(start.elapsed())
        };
        session.context.totals.divergences.iter().for_each(|it| warnings.note_divergence(it));
        // Replicas that started together must not stay in step.
        let pause = pause - (pause / 4).mul_f64(fastrand::f64());
        let status =
            shared.asked_to_end.wait_while(shared.status.lock(), pause, |s| s.ending.is_none());
        if status.ending.is_some_and(|(_, time)| time.is_zero()) {
            return Ok(session.context.totals);
        }
    }
}

impl Syncer {
    pub(super) fn start(mut session: SyncSession) -> Result<Self> {
        // Retention must wait from now on, even if the remote cannot be reached for days.
        session.link_store()?;
        let (shared, url) = (Arc::<Shared>::default(), session.context.remote.address.url.clone());
        shared.status.lock().totals = session.context.totals.clone();
        let (own, builder) =
            (shared.clone(), std::thread::Builder::new().name("scenelog-sync".into()));
        let thread = builder.spawn(move || run_rounds(session, &own));
        Ok(Self { shared, thread: Some(thread.map_err(|error| transient(&url, error))?) })
    }

    /// The totals since it began.
    pub fn totals(&self) -> Synced {
        self.shared.status.lock().totals.clone()
    }

    /// Why its last round failed, if it did.
    pub fn error(&self) -> Option<Error> {
        self.shared.status.lock().error.clone()
    }

    /// Runs one last round, for at most `timeout`, and returns the totals. Call it before closing the
    /// store, or the last entries wait for the next sync.
    ///
    /// # Errors
    /// As [`Store::sync`], and [`Remote`](Error::Remote) if the time runs out.
    pub fn finish(mut self, timeout: Duration) -> Result<Synced> {
        self.end(timeout)
    }

    fn end(&mut self, timeout: Duration) -> Result<Synced> {
        let thread = self.thread.take().ok_or(Error::Closed)?;
        self.shared.status.lock().ending = Some((Instant::now(), timeout));
        self.shared.asked_to_end.notify_one();
        // A subscriber's waker can drop this on the sync's own thread.
        if thread.thread().id() == std::thread::current().id() {
            return Ok(self.totals());
        }
        thread.join().map_err(|_| Error::Panicked)?
    }
}

impl Drop for Syncer {
    fn drop(&mut self) {
        // The next sync does what this one has left.
        let _ = self.end(Duration::ZERO);
    }
}

impl fmt::Debug for Syncer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Syncer").field("totals", &self.totals()).finish_non_exhaustive()
    }
}
