//! What the recorder's threads have to tell the app, which comes to fetch it: warnings, finished
//! flushes, failed writes and the addresses of files to read.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::clock::Timestamp;
use crate::Store;
use crate::platform::locks::{Condvar, Mutex, MutexGuard};

/// How long the writer rests after a failure.
const RETRY: Duration = Duration::from_secs(1);
/// Failures that are less than this apart are one outage, and give one warning.
const SAME_OUTAGE: Duration = Duration::from_secs(60);
const MAX_ADDRESSES: usize = 20_000;

/// The warnings that are given only once.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Warning {
    Lag,
    UnrecordedConnection,
    Unreadable,
    Refused,
    UntestedClient,
    TooManyFiles,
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
    /// Each with the time that the scene named it. The first stays until its files are stored.
    addresses: VecDeque<(String, Timestamp)>,
    /// Those of them that nobody has begun to read.
    unread: HashSet<String>,
    addresses_finished: u64,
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

    pub(super) fn name_files(&self, addresses: Vec<String>, time: Timestamp) {
        let mut is_full = false;
        self.change(|state| {
            for address in addresses {
                is_full = state.addresses.len() >= MAX_ADDRESSES;
                if !is_full && state.unread.insert(address.clone()) {
                    state.addresses.push_back((address, time));
                }
            }
        });
        if is_full {
            self.warn_once(Warning::TooManyFiles, || {
                "the recording lacks some files: the scene names them faster than they are read"
                    .into()
            });
        }
    }

    /// Waits for an address, and returns it with the time that it was named. `None` at the end.
    pub fn next_address(&self) -> Option<(String, Timestamp)> {
        let has_ended = |state: &State| matches!(state.writer, WriterState::Ended(_));
        let mut state = self.wait_for(Duration::MAX, |s| has_ended(s) || !s.addresses.is_empty());
        let next = state.addresses.front().filter(|_| !has_ended(&state))?.clone();
        state.unread.remove(&next.0);
        Some(next)
    }

    /// Says that the files of the last address are stored.
    pub fn finish_address(&self) {
        self.change(|state| {
            state.addresses.pop_front();
            state.addresses_finished += 1;
        });
    }

    /// The ticket to give to `wait_for_files`, for those that have been named so far.
    pub fn files_ticket(&self) -> u64 {
        let state = self.state.lock();
        state.addresses_finished + state.addresses.len() as u64
    }

    /// As `wait_for_flush`.
    pub fn wait_for_files(&self, ticket: u64, most: Duration) -> Option<Result<(), String>> {
        self.wait_unless_failed(most, |state| state.addresses_finished >= ticket)
    }

    /// Waits until that flush is done, or a failure keeps it back. `None` after the time `most`.
    pub fn wait_for_flush(&self, ticket: u64, most: Duration) -> Option<Result<(), String>> {
        self.wait_unless_failed(most, |state| state.flushed >= ticket)
    }

    /// Waits until that flush is done, or the recording has ended.
    pub(super) fn wait_through_failures(&self, ticket: u64) {
        drop(self.wait_for(Duration::MAX, |state| {
            state.flushed >= ticket || matches!(state.writer, WriterState::Ended(_))
        }));
    }

    fn wait_unless_failed(
        &self,
        most: Duration,
        is_done: impl Fn(&State) -> bool,
    ) -> Option<Result<(), String>> {
        let outcome = |state: &State| match &state.writer {
            _ if is_done(state) => Some(Ok(())),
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
