//! The write path: stage a group of requests, work out the next state, make it durable, publish it.
//!
//! Locks are taken in this order: `maintenance`, `writer`, `subscribers`, `head`. The queue's and
//! the schedule's are held only inside their own calls.

pub(crate) mod admit;
pub(crate) mod events;
pub(crate) mod queue;
pub(crate) mod receipt;
pub(crate) mod schedule;
pub(crate) mod threads;

use std::sync::Arc;

use parking_lot::Mutex;

use self::admit::{Outcome, Request, Staging};
use self::events::{Event, Events, Subscribers};
use self::queue::Queue;
use self::receipt::NoteBook;
use self::schedule::{Backlog, Schedule};
use crate::error::{Error, Result};
use crate::model::graph::SceneGraph;
use crate::model::message::{Message, SortKey};
use crate::model::record::Commit;
use crate::storage::files::journal::Journal;
use crate::storage::io::folder::Folder;
use crate::storage::open::Opened;
use crate::store::options::Options;
use crate::store::state::State;

/// A commit of this many bytes is applied while it is being written.
const WORTH_A_THREAD: u64 = 64 << 10;

pub(crate) struct Writer {
    /// `None` in memory, read-only, and after close.
    pub(crate) journal: Option<Journal>,
    pub(crate) refusal: Option<Error>,
}

impl Writer {
    pub(crate) fn check(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }
}

pub(crate) struct Engine {
    pub(crate) folder: Folder,
    pub(crate) options: Options,
    pub(crate) in_memory: bool,
    /// Whether the last writer crashed; `None` for a reader beside a live one.
    pub(crate) crashed: Option<bool>,
    pub(crate) queue: Queue,
    pub(crate) schedule: Schedule,
    /// Held for a whole checkpoint, prune or rebase, so that only one changes the files.
    pub(crate) maintenance: Mutex<()>,
    /// Held to change the journal or the head.
    pub(crate) writer: Mutex<Writer>,
    subscribers: Mutex<Subscribers>,
    head: Mutex<Arc<State>>,
}

fn backlog_of(commit: &Commit) -> Backlog {
    Backlog { entries: commit.records.len() as u64, bytes: commit.weight() }
}

/// Whether applying `commit` cannot fail, because it reads no history.
fn can_overlap(state: &State, commit: &Commit) -> bool {
    let is_plain = |message: &Message| !message.has_meta() && state.window.covers(message.key());
    commit.records.iter().all(|r| is_plain(&r.message))
}

/// Applies first, so that a failure to read history stores nothing.
fn in_turn<T>(
    mut apply: impl FnMut() -> Result<T>,
    write: impl FnOnce() -> Result<()>,
) -> Result<T> {
    let applied = apply()?;
    write().map(|()| applied)
}

/// Applies on another thread while the disk works, or afterwards if there is none to be had.
fn together<T: Send>(
    mut apply: impl FnMut() -> Result<T> + Send,
    write: impl FnOnce() -> Result<()>,
) -> Result<T> {
    let (joined, written) = std::thread::scope(|scope| {
        let applying = std::thread::Builder::new().spawn_scoped(scope, &mut apply);
        let written = write();
        (applying.map(|thread| thread.join()), written)
    });
    written?;
    match joined {
        Ok(outcome) => outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => apply(),
    }
}

impl Engine {
    /// Replays the journal's tail.
    pub(crate) fn new(
        folder: Folder,
        options: Options,
        opened: Opened,
        journal: Option<Journal>,
    ) -> Result<Self> {
        let limit =
            Backlog { entries: options.checkpoint_entries, bytes: options.checkpoint_bytes };
        let schedule = Schedule::new(limit, options.checkpoint_age);
        let mut state = State::load(opened.saved, opened.floor, opened.archive);
        let crashed = opened.tail.as_ref().map(|tail| tail.crashed);
        if let Some(commit) = opened.tail.map(|tail| tail.commit).filter(|c| !c.is_empty()) {
            let backlog = backlog_of(&commit);
            schedule.add(backlog, state.advance(Arc::new(commit), &mut |_, _, _| {})?.deep);
        }
        let engine = Self {
            in_memory: journal.is_none() && !options.read_only,
            folder,
            options,
            crashed,
            queue: Queue::default(),
            schedule,
            maintenance: Mutex::default(),
            writer: Mutex::new(Writer { journal, refusal: None }),
            subscribers: Mutex::default(),
            head: Mutex::new(Arc::new(state)),
        };
        if engine.options.read_only {
            engine.refuse(&mut engine.writer.lock(), Error::ReadOnly);
        }
        Ok(engine)
    }

    pub(crate) fn head(&self) -> Arc<State> {
        self.head.lock().clone()
    }

    /// Whether the store has a message with the id of this one.
    pub(crate) fn knows(&self, message: &Message) -> bool {
        self.head.lock().ledger.ids.contains(message.parsed_id())
    }

    /// Replaces the head with one that has the same graph. Returns the old one, which may be slow
    /// to free, so that the caller can let go of the writer first.
    pub(crate) fn replace_head(&self, _: &mut Writer, next: Arc<State>) -> Arc<State> {
        std::mem::replace(&mut self.head.lock(), next)
    }

    /// Replaces the head with a durable one, and tells the subscribers. Nothing changed before
    /// `reach`, if it is known.
    pub(crate) fn publish(&self, writer: &mut Writer, next: Arc<State>, reach: Option<&SortKey>) {
        let mut subscribers = self.subscribers.lock();
        let before = self.replace_head(writer, next.clone());
        subscribers.send(before.graph(), || Event {
            position: next.ledger.count,
            changed_keys: match reach {
                Some(reach) => next.window.changed_keys(before.graph(), reach),
                None => before.graph().changed_keys(next.graph()),
            },
            graph: next.graph().clone(),
            lagged: false,
        });
    }

    pub(crate) fn subscribe(&self) -> (SceneGraph, Events) {
        let mut subscribers = self.subscribers.lock();
        (self.head().graph().clone(), subscribers.add())
    }

    pub(crate) fn end_subscriptions(&self) {
        self.subscribers.lock().close();
    }

    /// Wakes the async subscribers that have events. The caller must hold no lock.
    pub(crate) fn wake(&self) {
        let wakers = self.subscribers.lock().take_wakers();
        wakers.into_iter().for_each(std::task::Waker::wake);
    }

    pub(crate) fn refuse(&self, writer: &mut Writer, error: Error) {
        self.queue.refuse(error.clone());
        writer.refusal = Some(error);
    }

    /// Passes on the result of a write. After a failed one, nobody knows what the disk holds.
    pub(crate) fn or_poison<T>(&self, writer: &mut Writer, result: Result<T>) -> Result<T> {
        if let (Err(error), None) = (&result, &writer.refusal) {
            self.refuse(writer, Error::Poisoned { cause: Arc::new(error.clone()) });
        }
        result
    }

    /// Runs `write` on the journal, if there is one.
    pub(crate) fn write_journal(
        &self,
        writer: &mut Writer,
        write: impl FnOnce(&mut Journal) -> Result<()>,
    ) -> Result<()> {
        writer.check()?;
        let written = writer.journal.as_mut().map_or(Ok(()), write);
        self.or_poison(writer, written)
    }

    pub(crate) fn seal(&self) -> Result<()> {
        self.write_journal(&mut self.writer.lock(), Journal::seal)
    }

    /// Commits all that waits in the queue. Only its leader may.
    pub(crate) fn lead(&self) {
        if self.options.background {
            self.schedule.wait_for_room();
        }
        let mut group = self.queue.take();
        let mut writer = self.writer.lock();
        let end = |writer: &Writer| writer.journal.as_ref().map(Journal::end);
        let before = end(&writer);
        let outcomes = self.commit(&mut writer, &group.requests);
        group.wrote = end(&writer) != before;
        drop(writer);
        group.answer(outcomes);
        self.wake();
    }

    fn commit(&self, writer: &mut Writer, requests: &[Request]) -> Vec<Result<Outcome>> {
        match (self.try_commit(writer, requests), requests) {
            (Ok(outcomes), _) => outcomes,
            // Nobody hears of it otherwise, and later messages must not be stored in its place.
            (Err(error), [Request::Deferred(_)]) => vec![self.or_poison(writer, Err(error))],
            // History could not be read, which need not be every request's concern.
            (Err(_), [_, _, ..]) if writer.refusal.is_none() => {
                requests.chunks(1).flat_map(|alone| self.commit(writer, alone)).collect()
            }
            (Err(error), _) => requests.iter().map(|_| Err(error.clone())).collect(),
        }
    }

    fn try_commit(
        &self,
        writer: &mut Writer,
        requests: &[Request],
    ) -> Result<Vec<Result<Outcome>>> {
        writer.check()?;
        let state = self.head();
        let mut staging = Staging::new(&state);
        let outcomes = requests.iter().map(|request| staging.admit(request));
        let mut outcomes: Vec<_> = outcomes.collect::<Result<_>>()?;
        let commit = Arc::new(staging.finish());

        let mut notes = NoteBook::default();
        if !commit.is_empty() {
            let mut next = State::clone(&state);
            let advance = || {
                next.advance(commit.clone(), &mut |message, index, note| {
                    if !state.ledger.ids.contains(message.parsed_id()) {
                        notes.add(message, index, note);
                    }
                })
            };
            let backlog = backlog_of(&commit);
            let overlaps = writer.journal.is_some()
                && backlog.bytes >= WORTH_A_THREAD
                && can_overlap(&state, &commit);
            let write = || self.write_journal(writer, |journal| journal.append(&commit));
            let change = if overlaps { together(advance, write) } else { in_turn(advance, write) }?;
            match &change.reach {
                Some(reach) => self.publish(writer, Arc::new(next), Some(reach)),
                None => drop(self.replace_head(writer, Arc::new(next))),
            }
            self.schedule.add(backlog, change.deep);
        }

        let head = self.head();
        for receipt in outcomes.iter_mut().flatten().flat_map(|outcome| &mut outcome.receipts) {
            receipt.complete(&head, &mut notes);
        }
        Ok(outcomes)
    }
}
