//! Uploads from a read-only store, which cannot record how far they have got. They leave a bookmark in the
//! remote instead, so that the next one need not read the whole log, and the writer's prunes do no harm.

use serde::{Deserialize, Serialize};

use super::reader::LogReader;
use super::receive::compare;
use super::round::Round;
use super::upload::folded_unsent;
use crate::error::Result;
use crate::ledger::link::Digest;
use crate::ledger::{Link, SyncState};
use crate::message::IdSet;
use crate::remote::format::envelope::{Kind, Opened};
use crate::remote::format::log::{require_tip, tip_at};
use crate::remote::format::values::OutgoingBlobs;
use crate::storage::codec::{Packing, encode_messages};
use crate::storage::files::link::StoredSync;
use crate::storage::files::stored::{Ids, decode, encode};
use crate::store::state::State;

const FOLDER: &str = "bookmarks";

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    #[serde(borrow)]
    state: StoredSync<'a>,
    /// The store's numbered ids, and those of its free-form ids that are in `ahead`.
    ids: Ids<'a>,
    /// The hash of the last entry that was sent. It tells a store from a copy of its folder, which has its id.
    last_sent: Option<Digest>,
}

/// `None` if the entry is folded.
fn entry_hash(state: &State, position: u64) -> Result<Option<Digest>> {
    let Some(record) = state.log.records(position..=position).next() else { return Ok(None) };
    let message = OutgoingBlobs::default().extract(&record?.message, state.log.resolver())?;
    Ok(Some(blake3::hash(&encode_messages([message].iter(), Packing::Plain)).into()))
}

/// Returns the store's bookmark and the ids that the store had then, if it fits both `state` and the log, and
/// is further on than the round. The remote then has all that the store has folded.
fn get(round: &mut Round, state: &State) -> Result<Option<(SyncState, IdSet)>> {
    let name = round.own_name(FOLDER);
    let found = round.call(async move |bucket| {
        let load = |object: Opened| {
            let Stored { state, ids, last_sent } = decode(object.payload)?;
            Ok((state.load()?, ids.load()?, last_sent))
        };
        let found = Kind::Bookmark.get(&bucket, &name, load).await?;
        let tip = found.as_ref().and_then(|(sync, ..)| sync.link.as_ref()?.taken);
        let Some(tip) = tip else { return Ok(None) };
        Ok(if tip_at(&bucket, tip.number).await? == Some(tip) { found } else { None })
    })?;
    let Some((sync, ids, last_sent)) = found else { return Ok(None) };
    let (Some(link), ledger) = (&sync.link, &state.ledger) else { return Ok(None) };
    if (round.link.taken.is_some() && link.sent <= round.link.sent)
        || link.sent > ledger.count
        || entry_hash(state, link.sent)?.is_some_and(|found| Some(found) != last_sent)
    {
        return Ok(None);
    }
    let is_kept = ledger.base.position <= link.sent || {
        let later = state.log.records(link.sent + 1..=ledger.count);
        later.count() as u64 + link.folded >= ledger.count - link.sent
    };
    if !is_kept {
        round.link.has_other_base = true;
        return Err(folded_unsent(round));
    }
    let has_base = ledger.base.ids.without(&ids).ranges().next().is_none();
    Ok(has_base.then_some((sync, ids)))
}

/// Compares with the log the messages that the store has gained since it had the ids `compared`. An upload reads
/// past messages that the store lacks, and the writer may store those ids later, with any contents. They are
/// usually recent, so the log is searched from its end, in ranges that double.
fn compare_new_entries(round: &mut Round, compared: &IdSet) -> Result<()> {
    let state = round.head();
    let left = round.link.ahead.without(compared).without(&state.ledger.base.ids);
    let mut left = left.within(&state.ledger.ids);
    let (mut end, mut length) = (round.tip().number, 1);
    while !left.is_empty() && end > 0 {
        let start = end.saturating_sub(length);
        let tip = round.call(async move |bucket| require_tip(&bucket, start).await)?;
        let mut reader = LogReader::new(tip, Some(end));
        while let Some(mut batch) = reader.next(round)? {
            batch.messages.retain(|message| left.contains(message.parsed_id()));
            batch.messages.iter().for_each(|message| left.remove(message.parsed_id()));
            compare(round, &state, batch.messages)?;
        }
        (end, length) = (start, length.saturating_mul(2));
    }
    Ok(())
}

/// Lets a pruned store start from `link`, at the log's beginning, if all that it has folded was uploaded from
/// beside its writer. Returns whether it was.
pub(super) fn inherit(round: &mut Round, state: &State, link: Link) -> Result<bool> {
    let Some((SyncState { link: Some(earlier), conflicts }, ids)) = get(round, state)? else {
        return Ok(false);
    };
    // What is folded can no longer be compared, so the upload's findings stand.
    let Link { sent, folded, ahead, common_at, .. } = earlier;
    let ahead = ahead.within(&ids);
    let mut acks = ahead.clone();
    for record in state.log.records(1..=sent) {
        acks.insert(record?.message.parsed_id());
    }
    round.link = Link { sent, folded, ahead, common_at, ..link };
    (round.acks, round.conflicts) = (acks, conflicts.or(round.conflicts.take()));
    Ok(true)
}

#[derive(Default)]
pub(super) struct Bookmark {
    /// No new bookmark is needed for the entries up to this position.
    position: u64,
}

impl Bookmark {
    /// Starts the round from the furthest known point: the last round, the bookmark, or the writer's own syncs.
    pub(super) fn resume(&mut self, round: &mut Round) -> Result<()> {
        let (head, mut position) = (round.head(), self.position);
        let is_writer_further = head.ledger.sync.link.as_ref().is_some_and(|link| {
            link.taken.is_some() && link.url == round.link.url && link.sent > round.link.sent
        });
        let compared = match &round.context.unrecorded {
            Some((_, ids)) if !is_writer_further => ids.clone(),
            last_round => {
                let found = if last_round.is_none() { get(round, &head)? } else { None };
                let own = || (SyncState::clone(&head.ledger.sync), head.ledger.ids.clone());
                let (SyncState { link, conflicts }, ids) = found.unwrap_or_else(own);
                if let Some(link) = link {
                    (position, round.link, round.conflicts) = (link.sent, link, conflicts);
                }
                ids
            }
        };
        // Until the new entries are compared, the link claims too much.
        let was_valid = std::mem::replace(&mut round.is_valid, false);
        compare_new_entries(round, &compared)?;
        (round.is_valid, self.position) = (was_valid, position);
        Ok(())
    }

    /// Moves the bookmark, if the remote is now known to have more.
    pub(super) fn put(&mut self, round: &mut Round) -> Result<()> {
        round.skip_sent_entries();
        let (head, state, sent) = (round.head(), round.state(), round.link.sent);
        if sent <= self.position {
            return Ok(());
        }
        let ids = head.ledger.ids.with_free_of(&round.link.ahead.within(&head.ledger.ids));
        let (ids, last_sent) = (Ids::of(&ids), entry_hash(&head, sent)?);
        let stored = encode(&Stored { state: StoredSync::of(&state), ids, last_sent });
        let (name, object) = (round.own_name(FOLDER), Kind::Bookmark.seal(1, &stored));
        round.call(async move |bucket| bucket.put(&name, object.bytes).await)?;
        self.position = sent;
        Ok(())
    }
}
