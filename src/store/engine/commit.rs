//! The write path: stage a group of requests, work out the next state, make it durable, publish it.

use std::iter::zip;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use super::Engine;
use super::admit::Staging;
use super::guards::Writer;
use super::off_lock::{PreparedReplay, retry};
use super::queue::{Deferred, Reply};
use super::receipt::NotesById;
use super::request::{Outcome, Request};
use super::schedule::Backlog;
use crate::error::{Error, Result};
use crate::platform::parallel::together;
use crate::storage::blobs::BlobWriter;
use crate::storage::files::Journal;
use crate::store::state::replay::are_nearly_in_order;
use crate::store::state::{ReplayBudget, Replayed, State};

/// A commit of this many bytes is applied while it is being written.
const WORTH_A_THREAD: u64 = 64 << 10;

impl Engine {
    /// Queues a request, and returns its outcome once that is durable.
    pub(crate) fn submit(&self, request: Request) -> Result<Outcome> {
        self.wait_for(self.queue.push(request, false)?)
    }

    /// As `submit`, for a client's request.
    pub(crate) fn submit_forwarded(&self, request: Request) -> Result<Outcome> {
        self.wait_for(self.queue.push(request, true)?)
    }

    fn wait_for(&self, replies: Receiver<Reply>) -> Result<Outcome> {
        loop {
            // The leader leaves without an answer only if it panicked.
            match replies.recv().map_err(|_| Error::Panicked)? {
                Reply::Done(outcome) => return outcome,
                Reply::Lead => self.lead(),
                Reply::Declined(request) => {
                    let outcome = self.catch_panic(|| self.replay_off_lock(&request));
                    self.wake();
                    return outcome;
                }
            }
        }
    }

    /// Queues a message that nobody waits for. Returns whether the caller must drain the queue,
    /// because it is full and no thread will.
    pub(crate) fn defer(&self, message: Deferred) -> Result<bool> {
        let background = self.options().background;
        // Later, no caller could be told that it is past a limit.
        if let (Deferred::Draft(deferred), head) = (&message, self.head())
            && !deferred.is_far_from_limits(&head.ledger)
        {
            Staging::new(&head).author(&deferred.draft)?;
        }
        self.reserve_room_for(|| self.queue.unwritten_bytes() + message.size())?;
        Ok(self.queue.defer(message, background)? && !background)
    }

    pub(crate) fn lacks_room_to_defer(&self) -> bool {
        self.in_memory || self.queue.is_full() || self.folder.reserve().is_depleted()
    }

    pub(crate) fn has_deferred(&self) -> bool {
        self.queue.unwritten_bytes() > 0
    }

    /// Fails with the first conflict among deferred messages since the last call.
    pub(crate) fn take_refused(&self) -> Result<()> {
        self.queue.take_refused()
    }

    pub(crate) fn seal(&self) -> Result<()> {
        self.catch_panic(|| self.writer().write_journal(Journal::seal).map(drop))
    }

    /// Commits everything in the queue. Only the queue's leader may call this.
    pub(super) fn lead(&self) {
        // What a client has put back needs that path, even once it is the owner.
        if self.is_client() || self.queue.is_stalled() {
            self.forward(self.queue.take());
            return self.wake();
        }
        if self.options().background {
            self.schedule.wait_for_room();
        }
        let mut group = self.queue.take();
        let outcomes = self.catch_panic(|| {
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

    /// Commits a request whose replay is too slow to run under the writer's lock.
    fn replay_off_lock(&self, request: &Request) -> Result<Outcome> {
        // One at a time: a second replay would have to repeat the first in order to catch up.
        let _turn = self.off_lock.lock();
        let commit = |mode| {
            // The old head can be slow to free, so it must outlive the writer's lock.
            let _replaced = self.head();
            let outcomes = try_commit(&mut self.writer(), std::slice::from_ref(request), mode)?;
            self.queue.count_write();
            outcomes.and_then(|mut outcomes| outcomes.pop()).transpose()
        };
        retry(|writers_wait| {
            let prepared =
                if writers_wait { None } else { PreparedReplay::of(request, &self.head())? };
            let Some(mut prepared) = prepared else {
                return Ok(Some(commit(ReplayMode::Now(ReplayBudget::Any))?.unwrap_or_default()));
            };
            #[cfg(test)]
            self.options().tripwire.pass("replay");
            let has_caught_up = self.catch_up_off_lock(|head| prepared.catch_up(head))?;
            if has_caught_up { commit(ReplayMode::Done(Box::new(prepared))) } else { Ok(None) }
        })
    }
}

/// When a commit's replay runs.
enum ReplayMode {
    /// Under the writer's lock.
    Now(ReplayBudget),
    /// It has already run off the lock.
    Done(Box<PreparedReplay>),
}

fn is_deferred(requests: &[Request]) -> bool {
    matches!(requests, [only] if only.is_deferred())
}

/// An outcome of `None` means that the request must be replayed off the lock.
fn commit(writer: &mut Writer, requests: &[Request]) -> Vec<Result<Option<Outcome>>> {
    // Deferred messages have no caller to replay them, and later writes must wait for them anyway.
    let budget = if is_deferred(requests) { ReplayBudget::Any } else { ReplayBudget::Quick };
    match (try_commit(writer, requests, ReplayMode::Now(budget)), requests) {
        (Ok(Some(outcomes)), _) => outcomes.into_iter().map(|outcome| outcome.map(Some)).collect(),
        (Ok(None), [_]) => vec![Ok(None)],
        // No caller waits for these, so poisoning the store is the only way to report their loss.
        // It also keeps later messages from being stored without them.
        (Err(error), _) if is_deferred(requests) => vec![writer.or_poison(Err(error))],
        (Err(error), _) if requests.len() < 2 || writer.check().is_err() => {
            fail_all(requests, &error)
        }
        // One request is slow, or failed to read history or write a pack. The others may succeed.
        _ => requests.chunks(1).flat_map(|alone| commit(writer, alone)).collect(),
    }
}

/// Stores all of `requests` in one commit or none, however long their replay takes.
pub(super) fn commit_at_once(
    writer: &mut Writer,
    requests: &[Request],
) -> Result<Vec<Result<Outcome>>> {
    try_commit(writer, requests, ReplayMode::Now(ReplayBudget::Any)).map(Option::unwrap_or_default)
}

fn fail_all<T>(requests: &[Request], error: &Error) -> Vec<Result<T>> {
    requests.iter().map(|_| Err(error.clone())).collect()
}

/// Returns `None`, and stores nothing, if the replay is declined or has become invalid.
fn try_commit(
    writer: &mut Writer,
    requests: &[Request],
    mode: ReplayMode,
) -> Result<Option<Vec<Result<Outcome>>>> {
    writer.check()?;
    let engine = writer.engine;
    let state = engine.head();
    #[cfg(test)]
    engine.options().tripwire.pass("admit");
    let mut staging = Staging::new(&state);
    let parts = || requests.iter().flat_map(Request::parts);
    let outcomes = parts().map(|request| staging.admit(request));
    let mut outcomes: Vec<_> = outcomes.collect::<Result<_>>()?;
    let commit = Arc::new(staging.finish_group(parts(), &outcomes));

    let mut notes = NotesById::default();
    if commit.is_empty() {
        // A flush or a duplicate also promises durability, so the journal must still exist.
        writer.check_files()?;
    } else {
        let backlog = Backlog::of(&commit);
        let messages = commit.records.iter().map(|record| &record.message);
        // The replay may run beside the write only if it cannot fail.
        let overlaps = !engine.in_memory
            && backlog.bytes >= WORTH_A_THREAD
            && matches!(mode, ReplayMode::Now(_))
            && !messages.clone().any(|message| state.may_be_late(message))
            && are_nearly_in_order(&state.log, &state.window, messages);
        let mut mode = Some(mode);
        let mut advance = || {
            #[cfg(test)]
            engine.options().tripwire.pass("apply");
            let budget = match mode.take() {
                Some(ReplayMode::Now(budget)) => budget,
                Some(ReplayMode::Done(prepared)) => {
                    return prepared.finish(&state, &commit, &mut notes);
                }
                None => return Ok(None),
            };
            let mut next = State::clone(&state);
            let notes = &mut notes.of(|message| !state.ledger.ids.contains(message.parsed_id()));
            let replayed = next.advance(commit.clone(), budget, notes)?;
            Ok((replayed != Replayed::Declined).then_some((next, replayed)))
        };
        let mut write = || {
            if engine.in_memory {
                return Ok(());
            }
            // A failure here leaves the journal as it was, so the store can go on.
            let values = state.log.archive().values();
            let with_refs = BlobWriter::new(values, None).commit(&commit);
            let with_refs = with_refs.inspect_err(|_| drop(values.volumes.discard_unused()))?;
            // Deferred messages got their room when they were queued, and cannot be refused now.
            if !is_deferred(requests) {
                engine.reserve_room_for(|| with_refs.weight())?;
            }
            writer.write_journal(|journal| journal.append(&with_refs)).map(drop)
        };
        let next = if overlaps {
            let (next, written) = together(true, advance, write);
            written.and(next)?
        } else {
            // In this order, a failure to read history stores nothing.
            advance()?.map(|next| write().map(|()| next)).transpose()?
        };
        let Some((next, replayed)) = next else { return Ok(None) };
        #[cfg(test)]
        engine.options().tripwire.pass("publish");
        requests.iter().flat_map(Request::drafts).for_each(|draft| draft.settle(next.ledger.count));
        writer.publish_commit(next, backlog, replayed == Replayed::FromHistory);
    }

    let head = engine.head();
    for (request, outcome) in parts().zip(&mut outcomes) {
        let Ok(Outcome { receipts, .. }) = outcome else { continue };
        receipts.iter_mut().for_each(|receipt| receipt.complete(&head, &mut notes));
        zip(request.drafts(), receipts).for_each(|(draft, receipt)| draft.announce(receipt));
    }
    let mut outcomes = outcomes.into_iter();
    let outcome = |request: &Request| match request {
        Request::Forwarded(parts) => Some(Ok(Outcome {
            parts: outcomes.by_ref().take(parts.len()).collect(),
            ..Outcome::default()
        })),
        _ => outcomes.next(),
    };
    Ok(requests.iter().map(outcome).collect())
}
