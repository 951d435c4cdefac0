//! Group commit. A caller that finds no leader becomes the leader: it commits everything that
//! waits, and then hands the lead to the next caller. A lone writer never changes threads.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use super::draft::DeferredDraft;
use super::request::{Outcome, Request};
use super::schedule::Backlog;
use crate::error::{Error, Result};
use crate::message::Message;
use crate::platform::locks::{Condvar, Mutex, MutexGuard};

/// Deferred appends wait while this many messages, or bytes, are queued.
const DEFERRED_LIMIT: Backlog = Backlog { entries: 16_384, bytes: 8 << 20 };
/// How long the first deferred message waits for more to share its sync.
const LINGER: Duration = Duration::from_millis(2);
/// How long a leader waits for the callers of the last group to come again.
const GATHER: Duration = Duration::from_micros(100);
/// The same, after a client's group could not be stored.
const RETRY: Duration = Duration::from_millis(100);
/// Writes are idle after this long.
const IDLE: Duration = Duration::from_millis(250);

/// A write that its caller does not wait for.
pub(crate) enum Deferred {
    Message(Message),
    Draft(Arc<DeferredDraft>),
}

impl Deferred {
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Message(message) => message.size(),
            Self::Draft(draft) => draft.bytes(),
        }
    }
}

/// What a waiting caller is told.
pub(super) enum Reply {
    /// Commit all that waits, and then listen again.
    Lead,
    Done(Result<Outcome>),
    /// The replay would hold other writers up, so the caller must run it off the lock.
    Declined(Request),
}

#[derive(Default)]
struct QueueState {
    requests: Vec<Request>,
    /// One for each request; `None` for a deferred one.
    callers: Vec<Option<SyncSender<Reply>>>,
    /// Whether somebody leads, or has been told to.
    leading: bool,
    /// How many callers the next leader waits a moment for: those of the last group, and those that
    /// queued meanwhile. 0 after a lone writer.
    expected: usize,
    /// The deferred messages among the requests.
    deferred: Backlog,
    max_deferred: Backlog,
    /// The bytes of the deferred messages in the group that is being committed.
    taken_bytes: u64,
    /// The first deferred message that was refused, until a flush reports it.
    refused: Option<Error>,
    /// Why the store takes no writes.
    refusal: Option<Error>,
    /// Why a client's last group could not be stored, if it was put back.
    stall: Option<Error>,
    /// Whether no more can be queued behind that.
    is_stalled_full: bool,
    /// How many groups have written to the journal.
    groups_written: u64,
    /// How many of those the last seal covered.
    groups_sealed: u64,
    stopping: bool,
}

impl QueueState {
    fn is_full(&self) -> bool {
        self.deferred.reaches(self.max_deferred)
    }

    fn check(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    /// Refuses a deferred write, rather than let it wait for a queue that may never move.
    fn check_stall(&self) -> Result<()> {
        match self.stall.clone().filter(|_| self.is_stalled_full || self.is_full()) {
            Some(Error::Unconfirmed { path, cause }) => {
                let cause = format!("the queue is full, so nothing was written: {cause}");
                Err(Error::io(path, std::io::Error::new(std::io::ErrorKind::TimedOut, cause)))
            }
            stall => stall.map_or(Ok(()), Err),
        }
    }
}

/// What the commit thread should do next.
pub(super) enum BackgroundTask {
    /// Commit the deferred messages, as the leader.
    Lead,
    /// Seal the journal, because writes have gone idle.
    Seal,
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: Mutex<QueueState>,
    /// Wakes the background thread.
    tasks: Condvar,
    /// Wakes deferred appends.
    room: Condvar,
}

impl Queue {
    /// `max_bytes` lowers the limit on deferred messages.
    pub(super) fn set_limit(&self, max_bytes: u64) {
        let bytes = DEFERRED_LIMIT.bytes.min(max_bytes);
        self.waiting.lock().max_deferred = Backlog { bytes, ..DEFERRED_LIMIT };
    }

    /// The caller must listen until it gets `Done` or `Declined`, and lead if it is told to.
    pub(super) fn push(&self, request: Request, is_forwarded: bool) -> Result<Receiver<Reply>> {
        let (caller, replies) = sync_channel(2);
        let mut waiting = self.waiting.lock();
        // A barrier is how a closing store drains the queue, and it serves its clients to the last.
        if !matches!(request, Request::Barrier) && !is_forwarded {
            waiting.check()?;
        }
        if !std::mem::replace(&mut waiting.leading, true) {
            let _ = caller.send(Reply::Lead);
        }
        waiting.requests.push(request);
        waiting.callers.push(Some(caller));
        Ok(replies)
    }

    /// Returns whether the queue is now full. If `may_wait`, it first waits for room.
    pub(super) fn defer(&self, message: Deferred, may_wait: bool) -> Result<bool> {
        let mut waiting = self.waiting.lock();
        if may_wait {
            let must_wait =
                |w: &mut QueueState| w.is_full() && w.refusal.is_none() && w.stall.is_none();
            waiting = self.room.wait_while(waiting, Duration::MAX, must_wait);
        }
        waiting.check()?;
        waiting.check_stall()?;
        waiting.deferred.entries += 1;
        waiting.deferred.bytes += message.size();
        let QueueState { requests, callers, .. } = &mut *waiting;
        match (requests.last_mut(), message) {
            (Some(Request::Deferred(run)), Deferred::Message(message)) => run.push(message),
            (Some(Request::Drafts(run)), Deferred::Draft(draft)) => run.push(draft),
            (_, Deferred::Message(message)) => requests.push(Request::Deferred(vec![message])),
            (_, Deferred::Draft(draft)) => requests.push(Request::Drafts(vec![draft])),
        }
        callers.resize(requests.len(), None);
        if waiting.deferred.entries == 1 || waiting.is_full() {
            self.tasks.notify_one();
        }
        Ok(waiting.is_full())
    }

    /// The bytes of the deferred messages that are not stored yet.
    pub(super) fn unwritten_bytes(&self) -> u64 {
        let waiting = self.waiting.lock();
        waiting.deferred.bytes + waiting.taken_bytes
    }

    /// Takes all that waits. Only the leader may.
    pub(super) fn take(&self) -> Group<'_> {
        let mut waiting = self.waiting.lock();
        debug_assert!(waiting.leading && waiting.requests.len() == waiting.callers.len());
        // Without this, busy writers split into two groups that take turns, with a sync each.
        if waiting.callers.len() < waiting.expected {
            let start = Instant::now();
            while waiting.callers.len() < waiting.expected && start.elapsed() < GATHER {
                drop(waiting);
                std::thread::yield_now();
                waiting = self.waiting.lock();
            }
        }
        waiting.taken_bytes = waiting.deferred.bytes;
        let deferred = std::mem::take(&mut waiting.deferred);
        if deferred.entries > 0 {
            self.room.notify_all();
        }
        let requests = std::mem::take(&mut waiting.requests);
        let callers = std::mem::take(&mut waiting.callers);
        Group { queue: self, requests, callers, deferred, wrote: false }
    }

    /// Waits for a task, or returns `None` once stopped. After `Lead`, the caller is the leader.
    pub(super) fn next_task(&self) -> Option<BackgroundTask> {
        let mut waiting = self.waiting.lock();
        let mut lingered = false;
        while !waiting.stopping {
            let written = waiting.groups_written;
            if waiting.deferred.entries > 0 && !waiting.leading {
                if lingered || (waiting.is_full() && waiting.stall.is_none()) {
                    waiting.leading = true;
                    return Some(BackgroundTask::Lead);
                }
                let pause = if waiting.stall.is_some() { RETRY } else { LINGER };
                waiting = self.tasks.wait(waiting, pause);
                lingered = true;
            } else if written == waiting.groups_sealed {
                waiting = self.tasks.wait(waiting, Duration::MAX);
            } else {
                let start = Instant::now();
                waiting = self.tasks.wait(waiting, IDLE);
                if start.elapsed() >= IDLE && waiting.groups_written == written {
                    waiting.groups_sealed = written;
                    return Some(BackgroundTask::Seal);
                }
            }
        }
        None
    }

    /// From now on, writes fail with `error`.
    pub(super) fn refuse(&self, error: Error) {
        self.waiting.lock().refusal = Some(error);
        self.room.notify_all();
    }

    /// Fails as a write would.
    pub(super) fn check(&self) -> Result<()> {
        self.waiting.lock().check()
    }

    pub(super) fn is_full(&self) -> bool {
        self.waiting.lock().is_full()
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.waiting.lock().stall.is_some()
    }

    pub(super) fn take_refused(&self) -> Result<()> {
        self.waiting.lock().refused.take().map_or(Ok(()), Err)
    }

    /// Records a write to the journal that bypassed the queue, so that it gets sealed too.
    pub(super) fn count_write(&self) {
        self.waiting.lock().groups_written += 1;
        self.tasks.notify_one();
    }

    pub(super) fn stop(&self) {
        self.waiting.lock().stopping = true;
        self.tasks.notify_all();
    }
}

/// The requests of one commit. Dropping it hands the lead on.
pub(super) struct Group<'a> {
    queue: &'a Queue,
    pub(super) requests: Vec<Request>,
    callers: Vec<Option<SyncSender<Reply>>>,
    deferred: Backlog,
    /// Whether it changed the journal. Duplicates and flushes do not, and must not delay the seal.
    pub(super) wrote: bool,
}

impl Group<'_> {
    pub(super) fn has_caller(&self, index: usize) -> bool {
        self.callers[index].is_some()
    }

    /// Answers the first requests. Every other caller that waits gets `error`. Their requests go back
    /// into the queue if that says that they may yet be stored, and so do those without a caller.
    pub(super) fn stall(mut self, outcomes: Vec<Result<Option<Outcome>>>, error: Error) {
        let mut guard = self.queue.waiting.lock();
        let (waiting, keeps_all) = (&mut *guard, matches!(error, Error::Unconfirmed { .. }));
        let callers = self.callers.drain(outcomes.len()..).chain(waiting.callers.drain(..));
        let requests = self.requests.drain(outcomes.len()..).chain(waiting.requests.drain(..));
        let kept = callers.zip(requests).filter_map(|(caller, request)| {
            let told = caller.map(|caller| caller.send(Reply::Done(Err(error.clone()))));
            (keeps_all || told.is_none()).then(|| request.without_caller())
        });
        waiting.requests = kept.collect();
        // Later deferred writes must not join a request that has been sent.
        if waiting.requests.last().is_none_or(Request::is_deferred) {
            waiting.requests.push(Request::Barrier);
        }
        waiting.callers.resize(waiting.requests.len(), None);
        waiting.deferred.entries += self.deferred.entries.max(1);
        waiting.deferred.bytes += self.deferred.bytes;
        (waiting.is_stalled_full, waiting.stall) = (!keeps_all || waiting.is_full(), Some(error));
        self.queue.room.notify_all();
        self.reply(guard, outcomes);
    }

    /// `None` is the outcome of a request that was declined.
    pub(super) fn answer(mut self, outcomes: Vec<Result<Option<Outcome>>>) {
        let mut waiting = self.queue.waiting.lock();
        waiting.stall = None;
        self.reply(waiting, outcomes);
    }

    fn reply(
        &mut self,
        mut waiting: MutexGuard<QueueState>,
        outcomes: Vec<Result<Option<Outcome>>>,
    ) {
        debug_assert_eq!(outcomes.len(), self.callers.len());
        let served = self.callers.iter().flatten().count();
        waiting.expected = if served > 1 { served + waiting.callers.len() } else { 0 };
        // A deferred conflict is noted before any answer, so that a flush in this group reports it.
        for (caller, outcome) in self.callers.iter().zip(&outcomes) {
            if let (None, Err(conflict @ Error::Conflict { .. })) = (caller, outcome) {
                waiting.refused.get_or_insert_with(|| conflict.clone());
            }
        }
        drop(waiting);
        let answers = outcomes.into_iter().zip(self.requests.drain(..));
        for (caller, (outcome, request)) in self.callers.iter().zip(answers) {
            let reply = outcome.transpose().map_or(Reply::Declined(request), Reply::Done);
            // A caller never leaves before its answer.
            let _ = caller.as_ref().map(|caller| caller.send(reply));
        }
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        let mut waiting = self.queue.waiting.lock();
        waiting.taken_bytes = 0;
        let next = waiting.callers.iter().flatten().next();
        waiting.leading = next.is_some_and(|caller| caller.send(Reply::Lead).is_ok());
        let was_sealed = self.wrote && waiting.groups_written == waiting.groups_sealed;
        waiting.groups_written += u64::from(self.wrote);
        if was_sealed || (waiting.deferred.entries > 0 && !waiting.leading) {
            self.queue.tasks.notify_one();
        }
    }
}
