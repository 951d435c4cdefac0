//! An upload from a read-only store cannot record in it how far it has got. It leaves that in the
//! remote, so that the next one need not read the whole log, and the writer's prunes do no harm.

use serde::{Deserialize, Serialize};

use super::objects::{Kind, Sealed, tip_at};
use super::recheck::recheck;
use super::round::Round;
use super::transport::lasting;
use super::values::Outgoing;
use crate::error::{Error, Result};
use crate::ledger::link::{Digest, Link, SyncState};
use crate::message::ids::IdSet;
use crate::storage::codec::{Packing, encode_messages};
use crate::storage::files::link::StoredSync;
use crate::storage::files::stored::{Decoded, Ids, decode, encode};
use crate::store::state::State;

const FOLDER: &str = "bookmarks";

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    #[serde(borrow)]
    state: StoredSync<'a>,
    /// The store's numbered ids, and its free-form ones among those in `ahead`.
    ids: Ids<'a>,
    /// Of the last entry that was sent. A copy of the store's folder has the same id.
    witness: Option<Digest>,
}

/// `None` if the entry is folded.
fn witness(state: &State, position: u64) -> Result<Option<Digest>> {
    let Some(record) = state.log.records(position..=position).next().transpose()? else {
        return Ok(None);
    };
    let unresolved = Outgoing::default().message(&record.message)?;
    Ok(Some(blake3::hash(&encode_messages([unresolved].iter(), Packing::Plain)).into()))
}

fn load(payload: &[u8]) -> Decoded<(SyncState, IdSet, Option<Digest>)> {
    let Stored { state, ids, witness } = decode(payload)?;
    Ok((state.load()?, ids.load()?, witness))
}

/// The store's bookmark, if it fits both `state` and the log, and is further on than the round. The
/// remote then has all that is folded. Also returns the ids that the store had.
fn get(round: &mut Round, state: &State) -> Result<Option<(SyncState, IdSet)>> {
    let name = round.own_name(FOLDER);
    let found = round.call(async move |bucket| {
        let Some(object) = Sealed::get(&bucket, &name, Kind::Bookmark).await? else {
            return Ok(None);
        };
        let found = load(object.payload()).map_err(|cause| bucket.damaged(&name, cause))?;
        let Some(tip) = found.0.link.as_ref().and_then(|link| link.taken) else { return Ok(None) };
        Ok((tip_at(&bucket, tip.number).await? == Some(tip)).then_some(found))
    })?;
    let Some((sync, ids, expected)) = found else { return Ok(None) };
    let (Some(link), ledger) = (&sync.link, &state.ledger) else { return Ok(None) };
    if (round.link.taken.is_some() && link.sent <= round.link.sent)
        || link.sent > ledger.count
        || witness(state, link.sent)?.is_some_and(|found| Some(found) != expected)
    {
        return Ok(None);
    }
    let is_kept = ledger.base.position <= link.sent || {
        let later = state.log.records(link.sent + 1..=ledger.count);
        later.count() as u64 + link.folded >= ledger.count - link.sent
    };
    if !is_kept {
        round.link.has_other_base = true;
        return Err(overtaken(round));
    }
    let has_base = ledger.base.ids.without(&ids).ranges().next().is_none();
    Ok(has_base.then_some((sync, ids)))
}

/// Starts the round of a read-only store from the furthest that is known: its last round, its
/// bookmark, or its writer's own syncs.
pub(super) fn resume(round: &mut Round) -> Result<()> {
    let (head, is_first) = (round.head(), round.course.unrecorded.is_none());
    let is_further = |link: &Link| {
        link.taken.is_some() && link.url == round.link.url && link.sent > round.link.sent
    };
    let mut compared = round.course.compared.clone();
    let mut start = None;
    if is_first || head.ledger.sync.link.as_ref().is_some_and(is_further) {
        let found = if is_first { get(round, &head)? } else { None };
        let own = || (SyncState::clone(&head.ledger.sync), head.ledger.ids.clone());
        let (SyncState { link, conflicts }, ids) = found.unwrap_or_else(own);
        if let Some(link) = link {
            (start, round.link, round.conflicts) = (Some(link.sent), link, conflicts);
        }
        compared = ids;
    }
    // Until they are compared, the link claims too much.
    let was_valid = std::mem::replace(&mut round.is_valid, false);
    recheck(round, &compared)?;
    round.is_valid = was_valid;
    round.course.bookmarked = start.unwrap_or(round.course.bookmarked);
    Ok(())
}

/// Lets a store that has been pruned start from `link`, at the log's beginning, if all that it has
/// folded was uploaded from beside its writer. Returns whether it was.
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

/// The error for a store that has folded what its remote lacks.
pub(super) fn overtaken(round: &Round) -> Error {
    let cause = "a prune has folded entries before they were sent; let the writer sync by itself, so that retention waits, and give it an unused remote";
    lasting(round.bucket().url(), cause)
}

/// Moves the bookmark, if the remote is now known to have more.
pub(super) fn put(round: &mut Round) -> Result<()> {
    round.settle();
    let (head, state, sent) = (round.head(), round.state(), round.link.sent);
    if sent <= round.course.bookmarked {
        return Ok(());
    }
    let ids = head.ledger.ids.with_free_of(&round.link.ahead.within(&head.ledger.ids));
    let (ids, witness) = (Ids::of(&ids), witness(&head, sent)?);
    let stored = encode(&Stored { state: StoredSync::of(&state), ids, witness });
    let (name, object) = (round.own_name(FOLDER), Sealed::new(Kind::Bookmark, &stored));
    round.call(async move |bucket| bucket.put(&name, object.bytes).await)?;
    round.course.bookmarked = sent;
    Ok(())
}
