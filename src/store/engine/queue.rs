//! Group commit. A caller that finds nobody leading commits all that waits, its own request
//! included, and then hands the lead to the next caller. A lone writer never changes threads.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::admit::{Outcome, Request};
use crate::error::{Error, Result};
use crate::model::message::Message;

/// Deferred appends wait while this many messages, or bytes, are queued.
const DEFERRED_LIMIT: (usize, u64) = (16_384, 8 << 20);
/// How long the first deferred message waits for company.
const LINGER: Duration = Duration::from_millis(2);
/// How long a leader waits for the callers of the last group to come again.
const GATHER: Duration = Duration::from_micros(100);
/// Writes are idle after this long.
const IDLE: Duration = Duration::from_millis(250);

pub(crate) enum Turn {
    Lead,
    Done(Result<Outcome>),
}

#[derive(Default)]
struct Waiting {
    requests: Vec<Request>,
    /// One for each request; `None` for a deferred one.
    callers: Vec<Option<SyncSender<Turn>>>,
    leading: bool,
    /// How many callers were in the last group or waiting as it ended, if it had several.
    expected: usize,
    /// The deferred messages among the requests: count and bytes.
    deferred: (usize, u64),
    /// The first deferred message that was refused, until a flush reports it.
    refused: Option<Error>,
    refusal: Option<Error>,
    /// How many groups have written to the journal, and how many had when writes last went idle.
    groups: (u64, u64),
    stopping: bool,
}

impl Waiting {
    fn is_full(&self) -> bool {
        self.deferred.0 >= DEFERRED_LIMIT.0 || self.deferred.1 >= DEFERRED_LIMIT.1
    }

    fn check(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }
}

/// What the background thread should do next.
pub(crate) enum Chore {
    Lead,
    Idle,
    Stop,
}

#[derive(Default)]
pub(crate) struct Queue {
    waiting: Mutex<Waiting>,
    /// Wakes the background thread.
    chores: Condvar,
    /// Wakes deferred appends.
    room: Condvar,
}

impl Queue {
    /// The caller must obey each turn that it receives, up to `Done`.
    pub(crate) fn push(&self, request: Request) -> Result<Receiver<Turn>> {
        let (caller, turns) = sync_channel(2);
        let mut waiting = self.waiting.lock();
        // A barrier is how a closing store drains the queue.
        if !matches!(request, Request::Barrier) {
            waiting.check()?;
        }
        if !std::mem::replace(&mut waiting.leading, true) {
            let _ = caller.send(Turn::Lead);
        }
        waiting.requests.push(request);
        waiting.callers.push(Some(caller));
        Ok(turns)
    }

    /// Returns whether the queue is now full. If `patient`, first waits for room.
    pub(crate) fn defer(&self, message: Message, patient: bool) -> Result<bool> {
        let mut waiting = self.waiting.lock();
        if patient {
            self.room.wait_while(&mut waiting, |w| w.is_full() && w.refusal.is_none());
        }
        waiting.check()?;
        waiting.deferred = (waiting.deferred.0 + 1, waiting.deferred.1 + message.size());
        if let Some(Request::Deferred(messages)) = waiting.requests.last_mut() {
            messages.push(message);
        } else {
            waiting.requests.push(Request::Deferred(vec![message]));
            waiting.callers.push(None);
        }
        if waiting.deferred.0 == 1 || waiting.is_full() {
            self.chores.notify_one();
        }
        Ok(waiting.is_full())
    }

    /// Takes all that waits. Only the leader may.
    pub(crate) fn take(&self) -> Group<'_> {
        let mut waiting = self.waiting.lock();
        // Without this, busy writers split into two groups that take turns, with a sync each.
        if waiting.callers.len() < waiting.expected {
            let start = Instant::now();
            while waiting.callers.len() < waiting.expected && start.elapsed() < GATHER {
                MutexGuard::unlocked(&mut waiting, std::thread::yield_now);
            }
        }
        if std::mem::take(&mut waiting.deferred).0 > 0 {
            self.room.notify_all();
        }
        let requests = std::mem::take(&mut waiting.requests);
        Group { queue: self, requests, callers: std::mem::take(&mut waiting.callers), wrote: false }
    }

    /// Waits for a chore. After `Lead`, the caller is the leader.
    pub(crate) fn next_chore(&self) -> Chore {
        let mut waiting = self.waiting.lock();
        let mut lingered = false;
        while !waiting.stopping {
            let (ended, at_last_idle) = waiting.groups;
            if waiting.deferred.0 > 0 && !waiting.leading {
                if lingered || waiting.is_full() {
                    waiting.leading = true;
                    return Chore::Lead;
                }
                self.chores.wait_for(&mut waiting, LINGER);
                lingered = true;
            } else if ended == at_last_idle {
                self.chores.wait(&mut waiting);
            } else if self.chores.wait_for(&mut waiting, IDLE).timed_out()
                && waiting.groups.0 == ended
            {
                waiting.groups.1 = ended;
                return Chore::Idle;
            }
        }
        Chore::Stop
    }

    /// From now on, writes fail with `error`.
    pub(crate) fn refuse(&self, error: Error) {
        self.waiting.lock().refusal = Some(error);
        self.room.notify_all();
    }

    /// Fails as a write would.
    pub(crate) fn check(&self) -> Result<()> {
        self.waiting.lock().check()
    }

    pub(crate) fn take_refused(&self) -> Result<()> {
        self.waiting.lock().refused.take().map_or(Ok(()), Err)
    }

    pub(crate) fn stop(&self) {
        self.waiting.lock().stopping = true;
        self.chores.notify_all();
    }
}

/// The requests of one commit. Dropping it hands the lead on.
pub(crate) struct Group<'a> {
    queue: &'a Queue,
    pub(crate) requests: Vec<Request>,
    callers: Vec<Option<SyncSender<Turn>>>,
    /// Duplicates and flushes write nothing, and must not put off the seal.
    pub(crate) wrote: bool,
}

impl Group<'_> {
    pub(crate) fn answer(self, outcomes: Vec<Result<Outcome>>) {
        let mut waiting = self.queue.waiting.lock();
        let served = self.callers.iter().flatten().count();
        waiting.expected = if served > 1 { served + waiting.callers.len() } else { 0 };
        // First, so that a flush in this group sees it.
        for (caller, outcome) in self.callers.iter().zip(&outcomes) {
            if let (None, Err(conflict @ Error::Conflict { .. })) = (caller, outcome) {
                waiting.refused.get_or_insert_with(|| conflict.clone());
            }
        }
        drop(waiting);
        for (caller, outcome) in self.callers.iter().zip(outcomes) {
            // A caller never leaves before its answer.
            let _ = caller.as_ref().map(|caller| caller.send(Turn::Done(outcome)));
        }
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        let mut waiting = self.queue.waiting.lock();
        let next = waiting.callers.iter().flatten().next();
        waiting.leading = next.is_some_and(|caller| caller.send(Turn::Lead).is_ok());
        let was_idle = self.wrote && waiting.groups.0 == waiting.groups.1;
        waiting.groups.0 += u64::from(self.wrote);
        if was_idle || (waiting.deferred.0 > 0 && !waiting.leading) {
            self.queue.chores.notify_one();
        }
    }
}
