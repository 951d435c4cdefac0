//! Storing the log's new messages, and comparing those that the store already has.

use foldhash::HashMap;

use super::reader::{Downloaded, LogReader};
use super::round::Round;
use crate::error::{Error, Result};
use crate::ledger::{DivergenceCause, Record};
use crate::message::{IdSet, Message};
use crate::platform::wall_clock::now;
use crate::remote::format::values::{IncomingBlobs, OutgoingBlobs, references};
use crate::remote::transport::transient;
use crate::store::state::State;
use crate::wire::form::DictForm;

/// Whether the two are exactly equal. If `theirs` has blob references, their hashes usually tell.
fn is_same(round: &mut Round, state: &State, ours: &Message, theirs: &Message) -> Result<bool> {
    if !theirs.has_refs() {
        return Ok(ours == theirs);
    }
    if OutgoingBlobs::default().extract(ours, state.log.resolver())? == *theirs {
        return Ok(true);
    }
    let (local, wanted) = (state.log.resolver().values.clone(), references([theirs]));
    let blobs = round.call(async move |it| IncomingBlobs::download(&it, &local, wanted).await)?;
    Ok(*ours == blobs.resolve(theirs.clone())?)
}

/// Compares messages from the log with the store's unsent ones under the same ids, and acknowledges those.
/// If they differ, the log's copy stands. The store's is about to leave its outbox, so it is saved in the remote.
pub(super) fn compare(round: &mut Round, state: &State, known: Vec<Message>) -> Result<()> {
    if known.is_empty() {
        return Ok(());
    }
    let (mut ids, mut unsent, mut conflicts) = (IdSet::default(), IdSet::default(), Vec::new());
    ids.extend(known.iter().map(Message::parsed_id));
    let keys = || known.iter().map(Message::key);
    let near = keys().min().zip(keys().max()).map(|(least, greatest)| least..=greatest);
    let stored = state.log.find(&ids, near)?;
    let mut stored = HashMap::from_iter(stored.iter().map(|record| (record.message.id(), record)));
    for theirs in &known {
        if let Some(Record { position, message, .. }) = stored.remove(theirs.id())
            && *position > round.link.sent
        {
            unsent.insert(message.parsed_id());
            if !is_same(round, state, message, theirs)? {
                conflicts.push(message);
            }
        }
    }
    if let Some(first) = conflicts.first() {
        let bytes = Vec::from_iter(conflicts.iter().map(|message| message.to_msgpack())).concat();
        let name = format!("conflicts/{}.msgpack", blake3::hash(&bytes));
        round.call(async move |bucket| bucket.put_hashed(&name, bytes).await)?;
        DivergenceCause::add(&mut round.conflicts, first.id(), conflicts.len() as u64);
    }
    (round.link.ahead, round.acks) = (round.link.ahead.union(&unsent), round.acks.union(&unsent));
    Ok(())
}

#[derive(Default)]
pub(super) struct Receiver {
    /// New messages, which the link already counts as stored. They wait so that a write to the log can
    /// follow its reading at once.
    inbox: Vec<Message>,
    inbox_bytes: u64,
    /// Whether a writer that could not publish a snapshot has asked its readers to.
    is_snapshot_requested: bool,
}

impl Receiver {
    /// Reads the log up to `end`, or else as far as it goes. Some messages may be left in the inbox.
    pub(super) fn receive(&mut self, round: &mut Round, end: Option<u64>) -> Result<()> {
        let mut reader = LogReader::new(round.tip(), end);
        while let Some(batch) = reader.next(round)? {
            let new = self.keep_new(round, batch)?;
            self.inbox_bytes += new.iter().map(Message::size).sum::<u64>();
            self.inbox.extend(new);
            if self.inbox_bytes >= round.thresholds().inbox_bytes {
                self.store(round, Some(reader))?;
                break;
            }
        }
        round.link.reached_at = Some(now());
        Ok(())
    }

    pub(super) fn flush(&mut self, round: &mut Round) -> Result<()> {
        if self.inbox.is_empty() { Ok(()) } else { self.store(round, None) }
    }

    /// Records the link. That counts the inbox as stored, so the inbox goes first.
    pub(super) fn commit(&mut self, round: &mut Round) -> Result<()> {
        self.flush(round).and_then(|()| round.record(false))
    }

    pub(super) fn take_snapshot_request(&mut self) -> bool {
        std::mem::take(&mut self.is_snapshot_requested)
    }

    /// Returns the messages that are to be stored, and moves the link past the batch.
    fn keep_new(&mut self, round: &mut Round, batch: Downloaded) -> Result<Vec<Message>> {
        let Downloaded { messages, tip } = batch;
        let (state, ahead, count) = (round.head(), &round.link.ahead, messages.len() as u64);
        let (ids, base) = (&state.ledger.ids, &state.ledger.base);
        let (mut new, mut known) = (Vec::with_capacity(messages.len()), Vec::new());
        for message in messages.into_iter().filter(|message| !ahead.contains(message.parsed_id())) {
            match ids.contains(message.parsed_id()) {
                false if !base.is_claimed_by_import(&message) => new.push(message),
                true if !base.ids.contains(message.parsed_id()) => known.push(message),
                _ => {}
            }
        }
        if new.iter().any(Message::has_refs) {
            let cause = "the store's base was replaced during the sync";
            return Err(transient(round.bucket().url(), cause));
        }
        compare(round, &state, known)?;
        round.link.ahead.extend(new.iter().map(Message::parsed_id));
        if let Some(tip) = tip {
            round.advance_to(tip);
            self.is_snapshot_requested |= tip.until_snapshot == 0;
        }
        round.context.totals.taken += new.len() as u64;
        round.context.totals.to_take = round.context.totals.to_take.saturating_sub(count);
        Ok(new)
    }

    /// Stores the inbox, and then all that `reader` brings. They go in as one stream, so that the store replays
    /// only once, however late they are.
    fn store(&mut self, round: &mut Round, mut reader: Option<LogReader>) -> Result<()> {
        let (store, mut batch) =
            (round.context.store.clone(), std::mem::take(&mut self.inbox).into_iter());
        let (was_valid, mut failure) = (std::mem::replace(&mut round.is_valid, false), None);
        self.inbox_bytes = 0;
        let messages = std::iter::from_fn(|| {
            loop {
                if let Some(message) = batch.next() {
                    return Some(Ok(message));
                }
                let next = reader.as_mut()?.next(round).transpose()?;
                let new = next.and_then(|next| self.keep_new(round, next));
                batch = new.map_err(|error| failure = Some(error)).ok()?.into_iter();
            }
        });
        match store.append_stream(messages) {
            Ok(appended) if appended.duplicates == 0 => round.is_valid = was_valid,
            // The duplicates have not been compared exactly. The next try finds them stored, and does so.
            Ok(_) | Err(Error::Conflict { .. }) => {
                round.must_repeat = true;
                let cause = "another writer stored messages with the same ids meanwhile";
                return Err(transient(round.bucket().url(), cause));
            }
            Err(error) => return Err(error),
        }
        failure.map_or(Ok(()), Err)
    }
}
