//! What the recorder's threads have to tell the app, which comes to fetch it: warnings, finished
//! flushes and failed writes.

use std::time::{Duration, Instant};

use crate::Store;
use crate::platform::locks::{Condvar, Mutex, MutexGuard};

/// How long the writer rests after a failure.
const RETRY: Duration = Duration::from_secs(1);
/// Failures that are less than this apart are one outage, and give one warning.
const SAME_OUTAGE: Duration = Duration::from_secs(60);

/// The warnings that are given only once.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Warning {
    Lag,
    UnrecordedConnection,
    Unreadable,
    Refused,
}

#[derive(Default)]
enum WriterState {
    #[default]
    Working,
    Failed {
        cause: String,
        must_reopen: bool,
    },
    Resuming(Store),
    Ended(String),
}

#[derive(Default)]
struct State {
    writer: WriterState,
    failed_at: Option<Instant>,
    warnings: Vec<String>,
    given: Vec<Warning>,
    /// The ticket of the last flush that is done.
    flushed: u64,
}

impl State {
    fn is_in_outage(&self) -> bool {
        self.failed_at.is_some_and(|time| time.elapsed() < SAME_OUTAGE)
    }
}

#[derive(Default)]
pub struct Status {
    state: Mutex<State>,
    changed: Condvar,
}

impl Status {
    /// Nothing changes once the recording has ended.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        if !matches!(state.writer, WriterState::Ended(_)) {
            change(&mut state);
            self.changed.notify_all();
        }
    }

    fn wait_for(&self, most: Duration, is_done: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_while(self.state.lock(), most, |state| !is_done(state))
    }

    pub(super) fn warn(&self, text: String) {
        self.change(|state| state.warnings.push(text));
    }

    pub(super) fn warn_once(&self, warning: Warning, text: impl FnOnce() -> String) {
        self.change(|state| {
            // The warning of a failure has already said what a full queue means.
            let is_implied = warning == Warning::Lag && state.is_in_outage();
            if !is_implied && !state.given.contains(&warning) {
                state.given.push(warning);
                state.warnings.push(text());
            }
        });
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().warnings)
    }

    /// Waits for a warning, or until a failed write is due to be tried again. False at the end.
    pub fn wait_for_attention(&self) -> bool {
        let is_urgent = |state: &State| {
            !state.warnings.is_empty() || matches!(state.writer, WriterState::Ended(_))
        };
        drop(self.wait_for(Duration::MAX, |state| {
            is_urgent(state) || matches!(state.writer, WriterState::Failed { .. })
        }));
        let state = self.wait_for(RETRY, is_urgent);
        !state.warnings.is_empty() || !matches!(state.writer, WriterState::Ended(_))
    }

    pub(super) fn flushed(&self, ticket: u64) {
        self.change(|state| state.flushed = state.flushed.max(ticket));
    }

    /// Waits until that flush is done, or a failure keeps it back. `None` after the time `most`.
    pub fn wait_for_flush(&self, ticket: u64, most: Duration) -> Option<Result<(), String>> {
        let outcome = |state: &State| match &state.writer {
            _ if state.flushed >= ticket => Some(Ok(())),
            WriterState::Failed { cause, .. } | WriterState::Ended(cause) => {
                Some(Err(cause.clone()))
            }
            WriterState::Working | WriterState::Resuming(_) => None,
        };
        outcome(&self.wait_for(most, |state| outcome(state).is_some()))
    }

    /// Reports a failed write, and waits for a store to try again with. `None` at the end.
    pub(super) fn fail(&self, cause: String, must_reopen: bool) -> Option<Store> {
        self.change(|state| {
            if !state.is_in_outage() {
                state.warnings.push(format!(
                    "the recorder cannot write: {cause}. The app goes on, and recording resumes when \
                     writes work again. Until then events wait in memory, and are merged once its \
                     queue is full."
                ));
            }
            state.failed_at = Some(Instant::now());
            state.writer = WriterState::Failed { cause, must_reopen };
        });
        let has_answer = |state: &State| !matches!(state.writer, WriterState::Failed { .. });
        let mut state = self.wait_for(Duration::MAX, has_answer);
        let WriterState::Resuming(store) = &state.writer else { return None };
        let store = store.clone();
        (state.writer, state.failed_at) = (WriterState::Working, Some(Instant::now()));
        Some(store)
    }

    /// Whether the store must be reopened first. `None` unless the writer waits to try again.
    pub fn must_reopen(&self) -> Option<bool> {
        let mut state = self.state.lock();
        let WriterState::Failed { must_reopen, .. } = state.writer else { return None };
        state.failed_at = Some(Instant::now());
        Some(must_reopen)
    }

    /// Lets the writer try again, with this store.
    pub fn resume(&self, store: Store) {
        self.change(|state| state.writer = WriterState::Resuming(store));
    }

    /// Ends the recording for good.
    pub(super) fn end(&self, cause: &str, warns: bool) {
        self.change(|state| {
            state.warnings.extend(warns.then(|| format!("recording has stopped: {cause}")));
            state.writer = WriterState::Ended(cause.into());
        });
    }
}
