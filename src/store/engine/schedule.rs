//! When a checkpoint is due, and when writers must wait for one.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::ledger::record::Commit;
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
    rewinds: u64,
    made: Instant,
}

/// After a prune in vain, how far the store must grow before retention is worth another try.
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
struct Status {
    backlog: Backlog,
    /// When the oldest part of the backlog came.
    since: Option<Instant>,
    /// How many commits in the backlog needed history. Until a checkpoint, the next open would too.
    rewinds: u64,
    /// Of the last checkpoint.
    failure: Option<Failure>,
    last_commit: Option<Instant>,
    /// Whether maintenance waits for the next one.
    is_commit_awaited: bool,
    is_pruning: bool,
    /// Whether a merge waits for its stream, which may in turn wait for a writer.
    is_stream_awaited: bool,
    /// Whether a limit in bytes waits for a peer or a remote to take some entries.
    is_release_awaited: bool,
    /// When one first did, since retention last looked.
    released: Option<Instant>,
    stopping: bool,
}

/// While it lives, writers may get further ahead of the checkpoints.
pub(crate) struct Stretch<'a>(&'a Schedule);

impl Drop for Stretch<'_> {
    fn drop(&mut self) {
        let mut status = self.0.status.lock();
        status.is_pruning = false;
        self.0.is_pressed.store(false, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Schedule {
    limit: Backlog,
    /// Writers wait from here on.
    most: Backlog,
    /// The same during a prune, when no checkpoint can run.
    most_in_prune: Backlog,
    age: Duration,
    status: Mutex<Status>,
    is_pressed: AtomicBool,
    /// Wakes the checkpoint thread.
    due: Condvar,
    /// Wakes writers that wait for a checkpoint.
    room: Condvar,
    committed: Condvar,
}

impl Schedule {
    pub(super) fn new(options: &Options) -> Self {
        let limit = Backlog { entries: options.checkpoint_entries, bytes: options.tail_bytes() };
        let most_bytes = options.share_of_limit().map_or(u64::MAX, |share| 2 * share);
        let ahead = |checkpoints: u64| Backlog {
            entries: limit.entries.saturating_mul(checkpoints).max(SMALL.entries),
            bytes: limit.bytes.saturating_mul(checkpoints).max(SMALL.bytes).min(most_bytes),
        };
        let age = options.checkpoint_age;
        Self { limit, most: ahead(3), most_in_prune: ahead(24), age, ..Self::default() }
    }

    pub(super) fn add(&self, added: Backlog, rewound: bool) {
        let mut status = self.status.lock();
        status.backlog.entries += added.entries;
        status.backlog.bytes += added.bytes;
        status.rewinds += u64::from(rewound);
        let starts_the_clock = status.since.is_none() && self.age < POLLING_FROM;
        let now = *status.last_commit.insert(Instant::now());
        status.since.get_or_insert(now);
        if std::mem::take(&mut status.is_commit_awaited) {
            self.committed.notify_one();
        }
        if starts_the_clock || rewound || status.backlog.reaches(self.limit) {
            self.due.notify_one();
        }
    }

    pub(crate) fn await_release(&self, is_awaited: bool) {
        self.status.lock().is_release_awaited = is_awaited;
    }

    /// Makes maintenance due soon, if retention waits for entries that may now be free to go.
    pub(super) fn release(&self) {
        let mut status = self.status.lock();
        if status.is_release_awaited && status.released.is_none() {
            status.released = Some(Instant::now());
            self.due.notify_one();
        }
    }

    pub(crate) fn take_release(&self) -> bool {
        self.status.lock().released.take().is_some()
    }

    /// For a reader, whose backlog the writer's checkpoints settle.
    pub(super) fn restart(&self, commits: impl Iterator<Item = Backlog>) {
        self.status.lock().backlog = commits.fold(Backlog::default(), |all, one| Backlog {
            entries: all.entries + one.entries,
            bytes: all.bytes + one.bytes,
        });
    }

    pub(crate) fn backlog(&self) -> Backlog {
        self.status.lock().backlog
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        self.status.lock().failure.as_ref().map(|failure| failure.error.clone())
    }

    /// `None` for never, as things stand.
    fn due_at(&self, status: &Status) -> Option<Instant> {
        let is_full = status.rewinds > 0 || status.backlog.reaches(self.limit);
        let wait = if is_full { Duration::ZERO } else { self.age };
        let checkpoint = status.since.and_then(|since| since.checked_add(wait));
        checkpoint.into_iter().chain(status.released.map(|at| at + RELEASE_DELAY)).min()
    }

    pub(crate) fn is_due(&self) -> bool {
        self.due_at(&self.status.lock()).is_some_and(|at| at <= Instant::now())
    }

    pub(super) fn is_due_at_close(&self) -> bool {
        let status = self.status.lock();
        status.backlog.reaches(SMALL)
            || status.rewinds > 0
            || status.failure.is_some()
            || status.released.is_some()
    }

    /// Returns false once the store is closing.
    pub(super) fn wait_until_due(&self) -> bool {
        let mut status = self.status.lock();
        while !status.stopping {
            let retry = status.failure.as_ref().map(|failure| failure.at + failure.retry_after);
            let wait = match retry.or(self.due_at(&status)) {
                Some(at) if at <= Instant::now() => return true,
                Some(at) => at.saturating_duration_since(Instant::now()),
                None => self.age.max(POLLING_FROM),
            };
            status = self.due.wait(status, wait);
        }
        false
    }

    /// Holds a writer up while checkpoints are far behind. Failing ones do not: the journal is
    /// then the only place that can take the data.
    pub(super) fn wait_for_room(&self) {
        drop(self.room.wait_while(self.status.lock(), Duration::MAX, |status| {
            let most = if status.is_pruning { self.most_in_prune } else { self.most };
            let is_full = status.backlog.reaches(most);
            self.is_pressed.store(is_full && status.is_pruning, Relaxed);
            is_full && status.failure.is_none() && !status.stopping && !status.is_stream_awaited
        }));
    }

    /// Whether writers have used up a [`Stretch`], so that a merge should end soon.
    pub(crate) fn is_pressed(&self) -> bool {
        self.is_pressed.load(Relaxed)
    }

    /// No writer waits for a checkpoint while `read` runs.
    pub(crate) fn await_stream<T>(&self, read: impl FnOnce() -> T) -> T {
        self.status.lock().is_stream_awaited = true;
        self.room.notify_all();
        let batch = read();
        self.status.lock().is_stream_awaited = false;
        batch
    }

    /// If commits come in a stream, returns just after the next, when the disk is free for longest.
    pub(crate) fn wait_for_lull(&self) {
        let mut status = self.status.lock();
        status.is_commit_awaited = status.last_commit.is_some_and(|at| at.elapsed() < STREAM_GAP);
        drop(self.committed.wait_while(status, STREAM_GAP, |status| status.is_commit_awaited));
    }

    pub(crate) fn stretch(&self) -> Stretch<'_> {
        self.status.lock().is_pruning = true;
        self.room.notify_all();
        Stretch(self)
    }

    /// Must be called under the writer's lock.
    pub(super) fn claim(&self) -> Claim {
        let status = self.status.lock();
        Claim { backlog: status.backlog, rewinds: status.rewinds, made: Instant::now() }
    }

    /// Takes what a published snapshot holds off the backlog.
    pub(super) fn settle(&self, claim: Claim) {
        let mut status = self.status.lock();
        debug_assert!(claim.backlog.entries <= status.backlog.entries, "it was settled twice");
        status.backlog.entries -= claim.backlog.entries;
        status.backlog.bytes -= claim.backlog.bytes;
        status.rewinds -= claim.rewinds;
        status.since = (status.backlog != Backlog::default()).then_some(claim.made);
        self.room.notify_all();
    }

    /// Records how a checkpoint ended.
    pub(crate) fn report(&self, result: &Result<()>) {
        let mut status = self.status.lock();
        let doubled = |last: Failure| LONGEST_RETRY.min(2 * last.retry_after);
        let retry_after = status.failure.take().map_or(FIRST_RETRY, doubled);
        status.failure =
            result.clone().err().map(|error| Failure { error, at: Instant::now(), retry_after });
        self.due.notify_one();
        self.room.notify_all();
    }

    pub(super) fn stop(&self) {
        self.status.lock().stopping = true;
        self.due.notify_all();
        self.room.notify_all();
    }
}
