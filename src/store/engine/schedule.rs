//! When a checkpoint is due, and when writers must wait for one.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Result};

/// A journal smaller than this is quick to replay: it holds no writer up, and close leaves it.
const SMALL: Backlog = Backlog { entries: 1000, bytes: 1 << 20 };
/// With an age limit this long, the idle checkpoint thread looks by itself, which spares the first
/// commit after a checkpoint the cost of waking it.
const NAP: Duration = Duration::from_secs(1);
/// The wait after a failure starts at the first and doubles up to the second.
const RETRY: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(30));

/// What the journal holds beyond the snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Backlog {
    pub(crate) entries: u64,
    pub(crate) bytes: u64,
}

impl Backlog {
    fn reaches(self, limit: Self) -> bool {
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

#[derive(Default)]
struct Status {
    backlog: Backlog,
    /// When the oldest part of the backlog came.
    since: Option<Instant>,
    /// The commits in the backlog that read history, as the next open would have to.
    rewinds: u64,
    /// The last checkpoint's error, when to try again, and how long that wait is.
    failure: Option<(Error, Instant, Duration)>,
    stopping: bool,
}

pub(crate) struct Schedule {
    limit: Backlog,
    age: Duration,
    status: Mutex<Status>,
    due: Condvar,
    room: Condvar,
}

impl Schedule {
    pub(crate) fn new(limit: Backlog, age: Duration) -> Self {
        Self { limit, age, status: Mutex::default(), due: Condvar::new(), room: Condvar::new() }
    }

    pub(crate) fn add(&self, added: Backlog, rewound: bool) {
        let mut status = self.status.lock();
        status.backlog.entries += added.entries;
        status.backlog.bytes += added.bytes;
        status.rewinds += u64::from(rewound);
        let starts_the_clock = status.since.is_none() && self.age < NAP;
        status.since.get_or_insert_with(Instant::now);
        if starts_the_clock || rewound || status.backlog.reaches(self.limit) {
            self.due.notify_one();
        }
    }

    pub(crate) fn backlog(&self) -> Backlog {
        self.status.lock().backlog
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        self.status.lock().failure.as_ref().map(|(error, ..)| error.clone())
    }

    /// `None` for never, as things stand.
    fn due_at(&self, status: &Status) -> Option<Instant> {
        let since = status.since?;
        if status.rewinds > 0 || status.backlog.reaches(self.limit) {
            return Some(since);
        }
        since.checked_add(self.age)
    }

    pub(crate) fn is_due(&self) -> bool {
        self.due_at(&self.status.lock()).is_some_and(|at| at <= Instant::now())
    }

    pub(crate) fn is_due_at_close(&self) -> bool {
        let status = self.status.lock();
        status.backlog.reaches(SMALL) || status.rewinds > 0 || status.failure.is_some()
    }

    /// Returns false once the store is closing.
    pub(crate) fn wait_until_due(&self) -> bool {
        let mut status = self.status.lock();
        while !status.stopping {
            let retry = status.failure.as_ref().map(|(_, at, _)| *at);
            match retry.or(self.due_at(&status)) {
                Some(at) if at <= Instant::now() => return true,
                Some(at) => _ = self.due.wait_until(&mut status, at),
                None => _ = self.due.wait_for(&mut status, self.age.max(NAP)),
            }
        }
        false
    }

    /// Holds a writer up while checkpoints are far behind. Failing ones do not: the journal is
    /// then the only place that can take the data.
    pub(crate) fn wait_for_room(&self) {
        let most = Backlog {
            entries: self.limit.entries.saturating_mul(3).max(SMALL.entries),
            bytes: self.limit.bytes.saturating_mul(3).max(SMALL.bytes),
        };
        self.room.wait_while(&mut self.status.lock(), |status| {
            status.backlog.reaches(most) && status.failure.is_none() && !status.stopping
        });
    }

    /// Must be called under the writer's lock.
    pub(crate) fn claim(&self) -> Claim {
        let status = self.status.lock();
        Claim { backlog: status.backlog, rewinds: status.rewinds, made: Instant::now() }
    }

    /// Takes what a published snapshot holds off the backlog.
    pub(crate) fn settle(&self, claim: Claim) {
        let mut status = self.status.lock();
        status.backlog.entries -= claim.backlog.entries;
        status.backlog.bytes -= claim.backlog.bytes;
        status.rewinds -= claim.rewinds;
        status.since = (status.backlog != Backlog::default()).then_some(claim.made);
        self.room.notify_all();
    }

    /// Records how a checkpoint ended.
    pub(crate) fn report(&self, result: &Result<()>) {
        let mut status = self.status.lock();
        let wait = status.failure.take().map_or(RETRY.0, |(.., wait)| RETRY.1.min(2 * wait));
        status.failure = result.clone().err().map(|error| (error, Instant::now() + wait, wait));
        self.due.notify_one();
        self.room.notify_all();
    }

    pub(crate) fn stop(&self) {
        self.status.lock().stopping = true;
        self.due.notify_all();
        self.room.notify_all();
    }
}
