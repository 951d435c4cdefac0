//! The write path: stage a group of requests, work out the next state, make it durable, publish it.

use std::sync::Arc;

use super::Engine;
use super::admit::{Outcome, Request, Staging};
use super::guards::Writer;
use super::queue::Turn;
use super::receipt::NoteBook;
use super::schedule::Backlog;
use crate::error::{Error, Result};
use crate::model::message::Message;
use crate::model::record::Commit;
use crate::storage::files::journal::Journal;
use crate::storage::values::thinner::Thinner;
use crate::store::state::State;

/// A commit of this many bytes is applied while it is being written.
const WORTH_A_THREAD: u64 = 64 << 10;

impl Engine {
    /// Queues a request, and returns its outcome once that is durable.
    pub(crate) fn submit(&self, request: Request) -> Result<Outcome> {
        let turns = self.queue.push(request)?;
        loop {
            // The leader leaves without an answer only if it panicked.
            match turns.recv().map_err(|_| Error::Panicked)? {
                Turn::Done(outcome) => return outcome,
                Turn::Lead => self.lead(),
            }
        }
    }

    /// Queues a message that nobody waits for. Returns whether the caller must drain the queue,
    /// because it is full and no thread will.
    pub(crate) fn defer(&self, message: Message) -> Result<bool> {
        let background = self.options.background;
        self.cover_deferred(&message)?;
        Ok(self.queue.defer(message, background)? && !background)
    }

    /// The first deferred message that was refused since the last call.
    pub(crate) fn take_refused(&self) -> Result<()> {
        self.queue.take_refused()
    }

    pub(crate) fn seal(&self) -> Result<()> {
        self.contain(|| self.writer().write_journal(Journal::seal))
    }

    /// Commits all that waits in the queue. Only its leader may.
    pub(super) fn lead(&self) {
        if self.options.background {
            self.schedule.wait_for_room();
        }
        let mut group = self.queue.take();
        let outcomes = self.contain(|| {
            let mut writer = self.writer();
            let before = writer.journal_end();
            let outcomes = commit(&mut writer, &group.requests);
            group.wrote = writer.journal_end() != before;
            Ok(outcomes)
        });
        let outcomes = outcomes.unwrap_or_else(|error| fail_all(&group.requests, &error));
        group.answer(outcomes);
        self.wake();
    }
}

fn commit(writer: &mut Writer, requests: &[Request]) -> Vec<Result<Outcome>> {
    match (try_commit(writer, requests), requests) {
        (Ok(outcomes), _) => outcomes,
        // No caller waits for these, so only poison can tell of their loss. It also keeps later
        // messages from being stored without them.
        (Err(error), [Request::Deferred(_)]) => vec![writer.or_poison(Err(error))],
        // History could not be read, or a pack written. The other requests can still succeed.
        (Err(_), [_, _, ..]) if writer.check().is_ok() => {
            requests.chunks(1).flat_map(|alone| commit(writer, alone)).collect()
        }
        (Err(error), _) => fail_all(requests, &error),
    }
}

fn fail_all(requests: &[Request], error: &Error) -> Vec<Result<Outcome>> {
    requests.iter().map(|_| Err(error.clone())).collect()
}

fn try_commit(writer: &mut Writer, requests: &[Request]) -> Result<Vec<Result<Outcome>>> {
    writer.check()?;
    let engine = writer.engine();
    let state = engine.head();
    #[cfg(test)]
    engine.options.tripwire.pass("admit");
    let mut staging = Staging::new(&state);
    let outcomes = requests.iter().map(|request| staging.admit(request));
    let mut outcomes: Vec<_> = outcomes.collect::<Result<_>>()?;
    let commit = Arc::new(staging.finish());

    let mut notes = NoteBook::default();
    if commit.is_empty() {
        // A flush, or a duplicate, promises what is in the journal too.
        writer.write_journal(|_| Ok(()))?;
    } else {
        let mut next = State::clone(&state);
        let advance = || {
            #[cfg(test)]
            engine.options.tripwire.pass("apply");
            next.advance(commit.clone(), &mut |message, index, note| {
                if !state.ledger.ids.contains(message.parsed_id()) {
                    notes.add(message, index, note);
                }
            })
        };
        let backlog = Backlog::of(&commit);
        let overlaps =
            !engine.in_memory && backlog.bytes >= WORTH_A_THREAD && can_overlap(&state, &commit);
        let write = || {
            if engine.in_memory {
                return Ok(());
            }
            // A failure here leaves the journal as it was, so the store can go on.
            let values = state.log.archive().values();
            let thin = Thinner::new(values, None).commit(&commit);
            let thin = thin.inspect_err(|_| drop(values.volumes.discard_unused()))?;
            // Deferred messages were covered when they were queued, and can no longer be refused.
            if !matches!(requests, [Request::Deferred(_)]) {
                engine.cover_commit(&thin)?;
            }
            writer.write_journal(|journal| journal.append(&thin))
        };
        let change = if overlaps { together(advance, write) } else { in_turn(advance, write) }?;
        #[cfg(test)]
        engine.options.tripwire.pass("publish");
        match &change.reach {
            Some(_) => writer.publish(Arc::new(next), (!change.deep).then_some(backlog.bytes)),
            None => drop(writer.replace_head(Arc::new(next))),
        }
        engine.schedule.add(backlog, change.deep);
    }

    let head = engine.head();
    for receipt in outcomes.iter_mut().flatten().flat_map(|outcome| &mut outcome.receipts) {
        receipt.complete(&head, &mut notes);
    }
    Ok(outcomes)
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
