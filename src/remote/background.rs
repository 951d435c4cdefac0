//! [`Syncer`]: round after round, on a thread of its own.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::report::Synced;
use super::round::{Course, Round};
use super::run::run;
use super::transport::transient;
#[cfg(doc)]
use crate::Store;
use crate::error::{Error, Result};
use crate::platform::locks::{Condvar, Mutex};
use crate::store::engine::warnings::Topic;

/// The wait after a failed round. It doubles with each further failure, up to the longest.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// One round in this many lists the log, which shows a gap in it, or that it has been replaced.
const THOROUGH_EVERY: u64 = 64;

#[derive(Default)]
struct Status {
    totals: Synced,
    error: Option<Error>,
    /// When the sync was asked to end, and how long it may take to.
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

fn warn(course: &Course, outcome: &Result<()>) {
    let warnings = course.store.shared().engine().warnings();
    match outcome {
        Ok(()) => warnings.clear(Topic::Sync),
        Err(error) => warnings
            .raise(Topic::Sync, format!("{error}; the store goes on, and so does the trying")),
    }
    course.totals.divergences.iter().for_each(|divergence| warnings.note_divergence(divergence));
}

fn keep_going(mut course: Course, shared: &Shared) -> Result<Synced> {
    let mut progress = |totals: &Synced| {
        let mut status = shared.status.lock();
        status.totals.clone_from(totals);
        let is_late = status.ending.is_some_and(|(since, time)| since.elapsed() >= time);
        if is_late { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let (mut sound_rounds, mut retry) = (0, FIRST_RETRY);
    loop {
        let (start, is_last) = (Instant::now(), shared.status.lock().ending.is_some());
        let outcome = run(&mut course, &mut progress, sound_rounds % THOROUGH_EVERY == 0, is_last);
        let is_stopped = progress(&course.totals).is_break();
        if !is_stopped {
            shared.status.lock().error = outcome.clone().err();
        }
        if is_last || is_stopped || matches!(outcome, Err(Error::Closed | Error::Poisoned { .. })) {
            return outcome.map(|()| course.totals);
        }
        warn(&course, &outcome);
        let pause = match outcome {
            Ok(()) => {
                (sound_rounds, retry) = (sound_rounds + 1, FIRST_RETRY);
                course.remote.interval.saturating_sub(start.elapsed())
            }
            Err(_) => {
                sound_rounds = 0;
                let longer = LONGEST_RETRY.min(2 * retry);
                std::mem::replace(&mut retry, longer)
            }
        };
        // Replicas that started together must not stay in step.
        let pause = pause - (pause / 4).mul_f64(fastrand::f64());
        let status =
            shared.asked_to_end.wait_while(shared.status.lock(), pause, |s| s.ending.is_none());
        if status.ending.is_some_and(|(_, time)| time.is_zero()) {
            return Ok(course.totals);
        }
    }
}

impl Syncer {
    pub(super) fn start(mut course: Course) -> Result<Self> {
        // Retention must wait from now on, even if the remote cannot be reached for days.
        let store = course.store.clone();
        if let Some(_turn) = store.shared().syncing.try_lock()
            && !course.totals.upload_only
            && course.recorded().link.as_ref().is_none_or(|link| link.taken.is_none())
        {
            Round::new(&mut course, &mut |_| ControlFlow::Continue(())).pin()?;
        }
        let (shared, url) = (Arc::<Shared>::default(), course.remote.address.url.clone());
        shared.status.lock().totals = course.totals.clone();
        let (own, builder) =
            (shared.clone(), std::thread::Builder::new().name("scenelog-sync".into()));
        let thread = builder.spawn(move || keep_going(course, &own));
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
