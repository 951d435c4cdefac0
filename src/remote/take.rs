//! Taking what the log has after the store's place in it.

use foldhash::HashMap;

use super::reader::{Delivery, Reader};
use super::round::Round;
use super::transport::transient;
use super::values::{Incoming, Outgoing, references};
use crate::error::{Error, Result};
use crate::ledger::divergence::DivergenceCause;
use crate::ledger::record::Record;
use crate::message::Message;
use crate::message::ids::IdSet;
use crate::platform::wall_clock::now;
use crate::store::state::State;
use crate::wire::form::DictForm;

/// Past this many bytes of new messages, the rest of the log goes into the store as it is read.
const FULL_INBOX: u64 = if cfg!(test) { 2 << 10 } else { 4 << 20 };

/// Whether the two are exactly the same. `theirs` may be thin, and its hashes usually tell.
fn is_same(round: &mut Round, state: &State, ours: &Message, theirs: &Message) -> Result<bool> {
    if !theirs.has_refs() {
        return Ok(ours == theirs);
    }
    if Outgoing::default().message(ours)? == *theirs {
        return Ok(true);
    }
    let (at_hand, wanted) = (state.log.resolver().values.clone(), references([theirs]));
    let values =
        round.call(async move |bucket| Incoming::download(&bucket, &at_hand, wanted).await)?;
    Ok(*ours == values.message(theirs.clone())?)
}

/// Compares the log's copies of messages with the store's, where those are yet to be sent. The log's
/// stay the only ones in it. The store's others are put aside in the remote, since they are about to
/// leave their outbox.
pub(super) fn compare(round: &mut Round, state: &State, known: Vec<Message>) -> Result<()> {
    let (mut ids, mut unsent, mut rivals) = (IdSet::default(), IdSet::default(), Vec::new());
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
                rivals.push(message);
            }
        }
    }
    if let Some(first) = rivals.first() {
        let bytes = rivals.iter().map(|message| message.to_msgpack());
        let bytes = bytes.collect::<Vec<_>>().concat();
        let name = format!("conflicts/{}.msgpack", blake3::hash(&bytes));
        round.call(async move |bucket| bucket.put_hashed(&name, bytes).await)?;
        DivergenceCause::add(&mut round.conflicts, first.id(), rivals.len() as u64);
    }
    round.found += unsent.len();
    (round.link.ahead, round.acks) = (round.link.ahead.union(&unsent), round.acks.union(&unsent));
    Ok(())
}

/// Returns the messages that are new, which the link then counts as stored.
fn sort_out(round: &mut Round, Delivery { messages, tip }: Delivery) -> Result<Vec<Message>> {
    let (state, ahead, count) = (round.head(), &round.link.ahead, messages.len() as u64);
    let (ids, base) = (&state.ledger.ids, &state.ledger.base);
    let (mut new, mut known) = (Vec::with_capacity(messages.len()), Vec::new());
    for message in messages.into_iter().filter(|message| !ahead.contains(message.parsed_id())) {
        match ids.contains(message.parsed_id()) {
            false if !base.takes_for_folded(&message) => new.push(message),
            true if !base.ids.contains(message.parsed_id()) => known.push(message),
            _ => {}
        }
    }
    if !round.is_upload_only() && new.iter().any(Message::has_refs) {
        return Err(transient(
            round.bucket().url(),
            "the store's base was replaced during the sync",
        ));
    }
    if !known.is_empty() {
        compare(round, &state, known)?;
    }
    round.link.ahead.extend(new.iter().map(Message::parsed_id));
    if let Some(tip) = tip {
        round.advance_to(tip);
        round.course.owes_snapshot |= tip.until_snapshot == 0;
    }
    if round.is_upload_only() {
        new.clear();
    }
    let totals = &mut round.course.totals;
    (totals.taken, totals.to_take) =
        (totals.taken + new.len() as u64, totals.to_take.saturating_sub(count));
    Ok(new)
}

/// Stores the inbox, and then all that `reader` brings, as one stream: however late that is, the
/// store replays once.
fn store(round: &mut Round, mut reader: Option<Reader>) -> Result<()> {
    let (store, mut waiting) =
        (round.course.store.clone(), std::mem::take(&mut round.inbox).into_iter());
    let (was_valid, mut failure) = (std::mem::replace(&mut round.is_valid, false), None);
    round.inbox_bytes = 0;
    let messages = std::iter::from_fn(|| {
        loop {
            if let Some(message) = waiting.next() {
                return Some(Ok(message));
            }
            let batch = reader.as_mut()?.next(round).transpose()?;
            let new = batch.and_then(|batch| sort_out(round, batch));
            waiting = new.map_err(|error| failure = Some(error)).ok()?.into_iter();
        }
    });
    match store.append_stream(messages) {
        Ok(appended) if appended.duplicates == 0 => round.is_valid = was_valid,
        // They have not been compared exactly. The next try finds them stored, and does so.
        Ok(_) | Err(Error::Conflict { .. }) => {
            round.must_repeat = true;
            let cause = "another writer stored messages with the same ids meanwhile";
            return Err(transient(round.bucket().url(), cause));
        }
        Err(error) => return Err(error),
    }
    failure.map_or(Ok(()), Err)
}

/// Stores the inbox.
pub(super) fn flush(round: &mut Round) -> Result<()> {
    if round.inbox.is_empty() { Ok(()) } else { store(round, None) }
}

/// Reads the log up to `end`, or else as far as it goes. A little may be left in the inbox.
pub(super) fn take(round: &mut Round, end: Option<u64>) -> Result<()> {
    let mut reader = Reader::new(round.tip(), end);
    while let Some(batch) = reader.next(round)? {
        let new = sort_out(round, batch)?;
        round.inbox_bytes += new.iter().map(Message::size).sum::<u64>();
        round.inbox.extend(new);
        if round.inbox_bytes >= FULL_INBOX {
            store(round, Some(reader))?;
            break;
        }
    }
    round.link.reached_at = Some(now());
    Ok(())
}
