//! Bookmarks, in which an earlier release recorded what it had uploaded from beside a store's writer.
//! If that writer has pruned since, only the bookmark shows that the remote has what was folded.

use serde::{Deserialize, Serialize};

use super::round::Round;
use super::upload::folded_unsent;
use crate::error::Result;
use crate::ledger::link::Digest;
use crate::ledger::{Link, SyncState};
use crate::message::IdSet;
use crate::remote::format::envelope::{Kind, Opened};
use crate::remote::format::log::tip_at;
use crate::remote::format::values::OutgoingBlobs;
use crate::storage::codec::{Packing, encode_messages};
use crate::storage::files::link::StoredSync;
use crate::storage::files::stored::{Ids, decode};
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
