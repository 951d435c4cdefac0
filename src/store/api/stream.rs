//! Appends a stream: in ordinary commits while those are quick, and otherwise as a merge.

use std::any::Any;
use std::cell::OnceCell;
use std::panic::resume_unwind;

use super::shared::Shared;
use crate::apply::Note;
use crate::error::{Error, Result};
use crate::message::Message;
use crate::store::engine::admit::lamport_time_after;
use crate::store::engine::{Appended, StreamTally};
use crate::store::maintenance::merge::{self, Batches};

/// A batch ends at this many bytes of messages.
const BATCH_BYTES: u64 = 4 << 20;
/// A client commits this many batches at once, if they are late.
const LATE_BATCHES: usize = 7;

/// Runs the user's code. After a panic it keeps the payload, and runs no more.
struct UserCode<'a> {
    store: &'a Shared,
    panic: OnceCell<Box<dyn Any + Send>>,
}

impl UserCode<'_> {
    fn run(&self, code: impl FnOnce()) {
        if self.panic.get().is_none()
            && let Err(panic) = self.store.run_user_code(code)
        {
            self.panic.get_or_init(|| panic);
        }
    }
}

/// Cuts a stream into batches. An error comes after the messages before it, and ends the stream.
struct Batcher<'a, I> {
    user_code: &'a UserCode<'a>,
    messages: Option<I>,
    fault: Option<Error>,
    /// The greatest Lamport time so far. During a merge, the head does not show it.
    lamport_time: u64,
}

impl<I: Iterator<Item = Result<Message>>> Iterator for Batcher<'_, I> {
    type Item = Result<Vec<Message>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let engine = &self.user_code.store.engine;
        // The journal and the feed must hold a batch within a limit on the folder's size.
        let share = engine.options().share_of_limit().unwrap_or(BATCH_BYTES);
        let (schedule, max_bytes) = (&engine.schedule, BATCH_BYTES.min(2 * share));
        self.lamport_time = self.lamport_time.max(engine.head().ledger.lamport_time);
        // The store would refuse the whole batch for one leap in Lamport time, so check each here.
        let mut check = |message: Message| {
            self.lamport_time = lamport_time_after(self.lamport_time, &message)?;
            Ok(message)
        };
        self.user_code.run(|| {
            while batch.len() < engine.options().thresholds.stream_batch
                && (batch.is_empty() || !schedule.writers_are_blocked())
                && bytes < max_bytes
                && let Some(messages) = &mut self.messages
            {
                match messages.next().map(|message| message.and_then(&mut check)) {
                    Some(Ok(message)) => {
                        bytes += message.size();
                        batch.push(message);
                    }
                    end => (self.messages, self.fault) = (None, end.and_then(Result::err)),
                }
            }
        });
        if batch.is_empty() { self.fault.take().map(Err) } else { Some(Ok(batch)) }
    }
}

/// Stores the messages that come before a conflict.
fn commit(store: &Shared, batch: &[Message], tally: &mut StreamTally) -> Result<()> {
    match store.append(batch.to_vec()) {
        Err(Error::Conflict { id, index }) if index < batch.len() => {
            commit(store, &batch[..index], tally)?;
            Err(tally.conflict(id))
        }
        receipts => receipts.map(|receipts| receipts.iter().for_each(|one| tally.count(one))),
    }
}

pub(crate) fn merge(store: &Shared, batches: Batches, tally: &mut StreamTally) -> Result<()> {
    store.ensure_room()?;
    let merged = store.maintain(|maintenance| merge::run(maintenance, batches, &|_| {}, tally));
    store.engine.wake();
    merged
}

fn store_all(
    store: &Shared,
    mut batches: Batcher<impl Iterator<Item = Result<Message>>>,
    tally: &mut StreamTally,
) -> Result<()> {
    store.check_not_in_stream()?;
    store.engine.check_writable()?;
    while let Some(mut batch) = batches.next().transpose()? {
        let head = store.engine.head();
        if batches.messages.is_none() || !head.needs_replay(&Vec::from_iter(&batch)) {
            commit(store, &batch, tally)?;
        } else if store.engine.is_client() {
            // Only the owner can merge. Larger commits replay less often.
            let more = batches.by_ref().take(LATE_BATCHES - 1);
            let fault = more.map(|more| more.map(|more| batch.extend(more))).find_map(Result::err);
            commit(store, &batch, tally).and(fault.map_or(Ok(()), Err))?;
        } else {
            drop(head);
            merge(store, &mut [Ok(batch)].into_iter().chain(&mut batches), tally)?;
        }
    }
    store.drain()
}

/// A panic in the user's code ends the stream, and is resumed once no lock is held.
pub(super) fn append(
    store: &Shared,
    messages: impl Iterator<Item = Result<Message>>,
    mut on_note: impl FnMut(&Message, usize, Note),
) -> Result<Appended> {
    let user_code = UserCode { store, panic: OnceCell::new() };
    let mut tell = |message: &Message, index, note| user_code.run(|| on_note(message, index, note));
    let mut tally = StreamTally::new(&mut tell);
    let batches =
        Batcher { user_code: &user_code, messages: Some(messages), fault: None, lamport_time: 0 };
    let appended = store_all(store, batches, &mut tally).map(|()| tally.appended);
    user_code.panic.into_inner().map_or(appended, |panic| resume_unwind(panic))
}
