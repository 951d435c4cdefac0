//! When a checkpoint is due, and when writers must wait for one.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::ledger::Commit;
use crate::platform::locks::{Condvar, Mutex};
use crate::store::options::Options;

/// A journal smaller than this is quick to replay: it holds no writer up, and close leaves it.
const SMALL: Backlog = Backlog { entries: 1000, bytes: 1 << 20 };
/// If the age limit is at least this, the idle checkpoint thread wakes once in each such period to
/// look for work. The first commit after a checkpoint then need not pay for waking it.
const POLLING_FROM: Duration = Duration::from_secs(1);
/// The wait after a failed checkpoint. It doubles with each further failure, up to the longest.
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// Retention waits this long after an acknowledgement, since more usually follow.
const RELEASE_DELAY: Duration = Duration::from_millis(500);

/// Commits that follow each other within this time are a stream.
const STREAM_GAP: Duration = Duration::from_millis(100);

/// An amount of messages that waits: in the journal for a checkpoint, or in the queue for a commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Backlog {
    pub(crate) entries: u64,
    pub(crate) bytes: u64,
}

impl Backlog {
    pub(super) fn of(commit: &Commit) -> Self {
        Self { entries: commit.records.len() as u64, bytes: commit.weight() }
    }

    pub(super) fn reaches(self, limit: Self) -> bool {
        self.entries >= limit.entries || self.bytes >= limit.bytes
    }
}

/// What a running checkpoint will take off the backlog.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    backlog: Backlog,
    history_replays: u64,
    made: Instant,
}

/// After a prune that freed too little, how far the store must grow before retention tries again.
#[derive(Default)]
pub(crate) struct NextPrune {
    /// Under retention by count or age.
    pub(crate) position: u64,
    /// Under retention by size.
    pub(crate) history_bytes: u64,
}

struct Failure {
    error: Error,
    at: Instant,
    retry_after: Duration,
}

#[derive(Default)]
struct ScheduleState {
    limit: Backlog,
    /// The backlog at which writers wait for a checkpoint.
    max: Backlog,
    /// The same during a prune, when no checkpoint can run.
    max_in_prune: Backlog,
    /// Whether another process makes the checkpoints.
    is_suspended: bool,
    backlog: Backlog,
    /// When the oldest part of the backlog came.
    since: Option<Instant>,
    /// How many commits in the backlog needed history. Until a checkpoint, the next open would too.
    history_replays: u64,
    /// Why the last checkpoint failed, if it did.
    failure: Option<Failure>,
    last_commit: Option<Instant>,
    /// Whether maintenance is waiting for the next commit.
    is_commit_awaited: bool,
    is_pruning: bool,
    /// Whether a merge waits for its stream, which may in turn wait for a writer.
    is_stream_awaited: bool,
    /// Whether `Retention::bytes` is waiting for a peer or a remote to release some entries.
    is_release_awaited: bool,
    /// When entries were first released, since retention last looked.
    released: Option<Instant>,
    stopping: bool,
}

/// While this guard lives, writers may get further ahead of the checkpoints.
pub(crate) struct BacklogAllowance<'a>(&'a Schedule);

impl Drop for BacklogAllowance<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.is_pruning = false;
        self.0.writers_are_blocked.store(false, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Schedule {
    age: Duration,
    state: Mutex<ScheduleState>,
    writers_are_blocked: AtomicBool,
    /// Wakes the checkpoint thread.
    due: Condvar,
    /// Wakes writers that wait for a checkpoint.
    room: Condvar,
    committed: Condvar,
}

impl Schedule {
    /// Nothing is due until it is resumed.
    pub(super) fn new(options: &Options) -> Self {
        let state = Mutex::new(ScheduleState { is_suspended: true, ..ScheduleState::default() });
        Self { age: options.checkpoint_age, state, ..Self::default() }
    }

    /// Begins with the `commits` that a writer has found in the journal.
    pub(super) fn resume<'a>(
        &self,
        commits: impl Iterator<Item = &'a Commit>,
        needed_history: bool,
    ) {
        let mut state = self.state.lock();
        (state.backlog, state.since, state.history_replays, state.is_suspended) =
            Default::default();
        drop(state);
        commits.for_each(|commit| self.add(Backlog::of(commit), needed_history));
    }

    pub(super) fn set_limits(&self, options: &Options) {
        let limit = Backlog { entries: options.checkpoint_entries, bytes: options.tail_bytes() };
        let max_bytes = options.share_of_limit().map_or(u64::MAX, |share| 2 * share);
        let ahead = |checkpoints: u64| Backlog {
            entries: limit.entries.saturating_mul(checkpoints).max(SMALL.entries),
            bytes: limit.bytes.saturating_mul(checkpoints).max(SMALL.bytes).min(max_bytes),
        };
        let mut state = self.state.lock();
        (state.limit, state.max, state.max_in_prune) = (limit, ahead(3), ahead(24));
        self.due.notify_one();
        self.room.notify_all();
    }

    pub(super) fn add(&self, added: Backlog, needed_history: bool) {
        let mut state = self.state.lock();
        state.backlog.entries += added.entries;
        state.backlog.bytes += added.bytes;
        state.history_replays += u64::from(needed_history);
        let starts_the_clock = state.since.is_none() && self.age < POLLING_FROM;
        let now = *state.last_commit.insert(Instant::now());
        state.since.get_or_insert(now);
        if std::mem::take(&mut state.is_commit_awaited) {
            self.committed.notify_one();
        }
        let is_due = starts_the_clock || needed_history || state.backlog.reaches(state.limit);
        if is_due && !state.is_suspended {
            self.due.notify_one();
        }
    }

    pub(crate) fn await_release(&self, is_awaited: bool) {
        self.state.lock().is_release_awaited = is_awaited;
    }

    /// Makes maintenance due soon, if retention waits for entries that may now be free to go.
    pub(super) fn release(&self) {
        let mut state = self.state.lock();
        if state.is_release_awaited && state.released.is_none() {
            state.released = Some(Instant::now());
            self.due.notify_one();
        }
    }

    pub(crate) fn take_release(&self) -> bool {
        self.state.lock().released.take().is_some()
    }

    /// Replaces the backlog of a reader, after the writer has checkpointed.
    pub(super) fn restart(&self, commits: impl Iterator<Item = Backlog>) {
        self.state.lock().backlog = commits.fold(Backlog::default(), |all, one| Backlog {
            entries: all.entries + one.entries,
            bytes: all.bytes + one.bytes,
        });
    }

    pub(crate) fn backlog(&self) -> Backlog {
        self.state.lock().backlog
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        self.state.lock().failure.as_ref().map(|failure| failure.error.clone())
    }

    /// When maintenance is due, or `None` if nothing is waiting for it.
    fn due_at(&self, state: &ScheduleState) -> Option<Instant> {
        let is_full = state.history_replays > 0 || state.backlog.reaches(state.limit);
        let wait = if is_full { Duration::ZERO } else { self.age };
        let checkpoint = state.since.and_then(|since| since.checked_add(wait));
        let release = state.released.map(|at| at + RELEASE_DELAY);
        checkpoint.into_iter().chain(release).min().filter(|_| !state.is_suspended)
    }

    pub(crate) fn is_due(&self) -> bool {
        self.due_at(&self.state.lock()).is_some_and(|at| at <= Instant::now())
    }

    pub(super) fn is_due_at_close(&self) -> bool {
        let state = self.state.lock();
        state.backlog.reaches(SMALL)
            || state.history_replays > 0
            || state.failure.is_some()
            || state.released.is_some()
    }

    /// Returns false once the store is closing.
    pub(super) fn wait_until_due(&self) -> bool {
        let mut state = self.state.lock();
        while !state.stopping {
            let retry = state.failure.as_ref().map(|failure| failure.at + failure.retry_after);
            let wait = match retry.or(self.due_at(&state)) {
                Some(at) if at <= Instant::now() => return true,
                Some(at) => at.saturating_duration_since(Instant::now()),
                None => self.age.max(POLLING_FROM),
            };
            state = self.due.wait(state, wait);
        }
        false
    }

    /// Blocks a writer while checkpoints are far behind. It does not while they are failing, since
    /// the journal is then the only place that can take the data.
    pub(super) fn wait_for_room(&self) {
        drop(self.room.wait_while(self.state.lock(), Duration::MAX, |state| {
            let max = if state.is_pruning { state.max_in_prune } else { state.max };
            let is_full = state.backlog.reaches(max);
            self.writers_are_blocked.store(is_full && state.is_pruning, Relaxed);
            is_full && state.failure.is_none() && !state.stopping && !state.is_stream_awaited
        }));
    }

    /// Whether writers have used up a [`BacklogAllowance`], so that a merge should end soon.
    pub(crate) fn writers_are_blocked(&self) -> bool {
        self.writers_are_blocked.load(Relaxed)
    }

    /// No writer waits for a checkpoint while `read` runs.
    pub(crate) fn await_stream<T>(&self, read: impl FnOnce() -> T) -> T {
        self.state.lock().is_stream_awaited = true;
        self.room.notify_all();
        let batch = read();
        self.state.lock().is_stream_awaited = false;
        batch
    }

    /// If commits are frequent, returns just after the next one, when the disk is free for longest.
    pub(crate) fn wait_for_next_commit(&self) {
        let mut state = self.state.lock();
        state.is_commit_awaited = state.last_commit.is_some_and(|at| at.elapsed() < STREAM_GAP);
        drop(self.committed.wait_while(state, STREAM_GAP, |state| state.is_commit_awaited));
    }

    pub(crate) fn allow_backlog(&self) -> BacklogAllowance<'_> {
        self.state.lock().is_pruning = true;
        self.room.notify_all();
        BacklogAllowance(self)
    }

    /// Must be called under the writer's lock.
    pub(super) fn claim(&self) -> Claim {
        let state = self.state.lock();
        Claim {
            backlog: state.backlog,
            history_replays: state.history_replays,
            made: Instant::now(),
        }
    }

    /// Takes what a published snapshot holds off the backlog.
    pub(super) fn settle(&self, claim: Claim) {
        let mut state = self.state.lock();
        debug_assert!(claim.backlog.entries <= state.backlog.entries, "it was settled twice");
        state.backlog.entries -= claim.backlog.entries;
        state.backlog.bytes -= claim.backlog.bytes;
        state.history_replays -= claim.history_replays;
        state.since = (state.backlog != Backlog::default()).then_some(claim.made);
        self.room.notify_all();
    }

    /// Records how a checkpoint ended.
    pub(crate) fn report(&self, result: &Result<()>) {
        let mut state = self.state.lock();
        let doubled = |last: Failure| LONGEST_RETRY.min(2 * last.retry_after);
        let retry_after = state.failure.take().map_or(FIRST_RETRY, doubled);
        state.failure =
            result.clone().err().map(|error| Failure { error, at: Instant::now(), retry_after });
        self.due.notify_one();
        self.room.notify_all();
    }

    pub(super) fn stop(&self) {
        self.state.lock().stopping = true;
        self.due.notify_all();
        self.room.notify_all();
    }
}
