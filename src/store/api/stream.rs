//! Appending a stream: in commits while those are quick, and otherwise as one merge.

use super::shared::Shared;
use crate::error::{Error, Result};
use crate::model::message::Message;
use crate::store::engine::tally::Tally;
use crate::store::maintenance::{merge, spill};

/// A batch ends at this many messages, or bytes of them.
const BATCH_MESSAGES: usize = if cfg!(test) { 8 } else { 16_384 };
const BATCH_BYTES: u64 = 4 << 20;

/// It ends after an error, which comes after the messages before it.
struct Batches<I> {
    messages: Option<I>,
    fault: Option<Error>,
}

impl<I: Iterator<Item = Result<Message>>> Iterator for Batches<I> {
    type Item = Result<Vec<Message>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_MESSAGES
            && bytes < BATCH_BYTES
            && let Some(messages) = &mut self.messages
        {
            match messages.next() {
                Some(Ok(message)) => {
                    bytes += message.size();
                    batch.push(message);
                }
                end => (self.messages, self.fault) = (None, end.and_then(Result::err)),
            }
        }
        if batch.is_empty() { self.fault.take().map(Err) } else { Some(Ok(batch)) }
    }
}

/// Stores the messages that come before a conflict.
fn commit(store: &Shared, batch: &[Message], tally: &mut Tally) -> Result<()> {
    match store.append(batch.to_vec()) {
        Err(Error::Conflict { id, index }) if index < batch.len() => {
            commit(store, &batch[..index], tally)?;
            Err(tally.conflict(id))
        }
        receipts => receipts.map(|receipts| receipts.iter().for_each(|one| tally.count(one))),
    }
}

pub(super) fn merge(store: &Shared, batches: spill::Batches, tally: &mut Tally) -> Result<()> {
    store.ensure_room()?;
    let merged = store.maintain(|maintenance| merge::run(maintenance, batches, tally));
    store.engine().wake();
    merged
}

pub(super) fn append(
    store: &Shared,
    messages: impl Iterator<Item = Result<Message>>,
    tally: &mut Tally,
) -> Result<()> {
    store.engine().check_writable()?;
    let mut batches = Batches { messages: Some(messages), fault: None };
    while let Some(batch) = batches.next().transpose()? {
        if batches.messages.is_some() && store.head().needs_replay(&Vec::from_iter(&batch)) {
            merge(store, &mut [Ok(batch)].into_iter().chain(&mut batches), tally)?;
        } else {
            commit(store, &batch, tally)?;
        }
    }
    store.drain()
}
