//! What the recorder's threads have to tell Python, which comes to fetch it.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use scenelog::Store;

/// How long the writer rests after a failure.
const RETRY: Duration = Duration::from_secs(1);
/// Failures that are less than this apart are one trouble, and give one warning.
const SAME_TROUBLE: Duration = Duration::from_secs(60);

/// A warning that is given once.
#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Lag,
    LeftOut,
    Unreadable,
    Refused,
}

#[derive(Default)]
enum Writer {
    #[default]
    Working,
    Failed {
        cause: String,
        must_reopen: bool,
    },
    Resuming(Store),
    Ended {
        cause: String,
    },
}

#[derive(Default)]
struct State {
    writer: Writer,
    failed_at: Option<Instant>,
    warnings: Vec<String>,
    warned_of: Vec<Topic>,
    /// The last flush that is done.
    flushed: u64,
}

impl State {
    fn is_troubled(&self) -> bool {
        self.failed_at.is_some_and(|time| time.elapsed() < SAME_TROUBLE)
    }
}

#[derive(Default)]
pub struct Status {
    state: Mutex<State>,
    changed: Condvar,
}

impl Status {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Nothing changes once the recording has ended.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.lock();
        if !matches!(state.writer, Writer::Ended { .. }) {
            change(&mut state);
            self.changed.notify_all();
        }
    }

    fn wait_for(&self, most: Duration, is_done: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_timeout_while(self.lock(), most, |state| !is_done(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    pub fn warn(&self, text: String) {
        self.change(|state| state.warnings.push(text));
    }

    pub fn warn_once(&self, topic: Topic, text: impl FnOnce() -> String) {
        self.change(|state| {
            // The warning of a failure has already said what a full queue means.
            let is_told = topic == Topic::Lag && state.is_troubled();
            if !is_told && !state.warned_of.contains(&topic) {
                state.warned_of.push(topic);
                state.warnings.push(text());
            }
        });
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.lock().warnings)
    }

    /// Waits for a warning, or until a failed write is due to be tried again. False at the end.
    pub fn wait_for_news(&self) -> bool {
        let is_urgent = |state: &State| {
            !state.warnings.is_empty() || matches!(state.writer, Writer::Ended { .. })
        };
        drop(self.wait_for(Duration::MAX, |state| {
            is_urgent(state) || matches!(state.writer, Writer::Failed { .. })
        }));
        let state = self.wait_for(RETRY, is_urgent);
        !state.warnings.is_empty() || !matches!(state.writer, Writer::Ended { .. })
    }

    pub fn flushed(&self, ticket: u64) {
        self.change(|state| state.flushed = state.flushed.max(ticket));
    }

    /// Whether that flush is done, or what keeps it back. `None` if neither is known in time.
    pub fn wait_for_flush(&self, ticket: u64, most: Duration) -> Option<Result<(), String>> {
        let outcome = |state: &State| match &state.writer {
            _ if state.flushed >= ticket => Some(Ok(())),
            Writer::Failed { cause, .. } | Writer::Ended { cause } => Some(Err(cause.clone())),
            Writer::Working | Writer::Resuming(_) => None,
        };
        outcome(&self.wait_for(most, |state| outcome(state).is_some()))
    }

    /// Reports a failed write, and waits for a store to try again with. `None` at the end.
    pub fn fail(&self, cause: String, must_reopen: bool) -> Option<Store> {
        self.change(|state| {
            if !state.is_troubled() {
                state.warnings.push(format!(
                    "the recorder cannot write: {cause}. The app goes on, and recording resumes when \
                     writes work again. Until then events wait in memory, and are merged once its \
                     queue is full."
                ));
            }
            state.failed_at = Some(Instant::now());
            state.writer = Writer::Failed { cause, must_reopen };
        });
        let has_answer = |state: &State| !matches!(state.writer, Writer::Failed { .. });
        let mut state = self.wait_for(Duration::MAX, has_answer);
        let Writer::Resuming(store) = &state.writer else { return None };
        let store = store.clone();
        (state.writer, state.failed_at) = (Writer::Working, Some(Instant::now()));
        Some(store)
    }

    /// Whether the store must be reopened first. `None` unless the writer waits to try again.
    pub fn must_reopen(&self) -> Option<bool> {
        let mut state = self.lock();
        let Writer::Failed { must_reopen, .. } = state.writer else { return None };
        state.failed_at = Some(Instant::now());
        Some(must_reopen)
    }

    pub fn resume(&self, store: Store) {
        self.change(|state| state.writer = Writer::Resuming(store));
    }

    /// Ends the recording for good.
    pub fn end(&self, cause: &str, warns: bool) {
        self.change(|state| {
            state.warnings.extend(warns.then(|| format!("recording has stopped: {cause}")));
            state.writer = Writer::Ended { cause: cause.into() };
        });
    }
}
