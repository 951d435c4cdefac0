//! An upload from a read-only store cannot record in it how far it has got. It leaves that in the
//! remote, so that the next one need not read the whole log, and the writer's prunes do no harm.

use serde::{Deserialize, Serialize};

use super::failure::lasting;
use super::objects::{Kind, Sealed, tip_at};
use super::round::Round;
use super::values::Outgoing;
use crate::error::{Error, Result};
use crate::model::ids::IdSet;
use crate::model::link::{Digest, SyncState};
use crate::storage::codec::{Packing, encode_messages};
use crate::storage::files::link::StoredSync;
use crate::storage::files::stored::{Decoded, Ids, decode, encode};
use crate::store::state::State;

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    #[serde(borrow)]
    state: StoredSync<'a>,
    /// The store's numbered ids.
    ids: Ids<'a>,
    /// Of the last entry that was sent. A copy of the store's folder has the same id.
    witness: Option<Digest>,
}

fn name(state: &State) -> String {
    format!("bookmarks/{:016x}", state.log.archive().volumes().store())
}

/// `None` if the entry is folded.
fn witness(state: &State, position: u64) -> Result<Option<Digest>> {
    let Some(record) = state.log.records(position..=position).next().transpose()? else {
        return Ok(None);
    };
    let thin = Outgoing::default().message(&record.message)?;
    Ok(Some(blake3::hash(&encode_messages([thin].iter(), Packing::Plain)).into()))
}

fn load(payload: &[u8]) -> Decoded<(SyncState, IdSet, Option<Digest>)> {
    let Stored { state, ids, witness } = decode(payload)?;
    Ok((state.load()?, ids.load()?, witness))
}

/// The store's bookmark, if it fits both `state` and the log, and is further on than the round. The
/// remote then has all that is folded.
pub(super) fn get(round: &mut Round, state: &State) -> Result<Option<SyncState>> {
    let name = name(state);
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
        return Err(overtaken(round));
    }
    let has_base = ledger.base.ids.without(&ids).ranges().next().is_none();
    Ok(has_base.then_some(sync))
}

/// The error for a store that has folded what its remote lacks.
pub(super) fn overtaken(round: &Round) -> Error {
    let cause = "a prune has folded entries before they were sent; let the writer sync by itself, so that retention waits, and give it an unused remote";
    lasting(round.bucket().url(), cause)
}

pub(super) fn put(round: &mut Round) -> Result<()> {
    let (head, state) = (round.head(), round.state());
    let (ids, witness) = (Ids::ranges_of(&head.ledger.ids), witness(&head, round.link.sent)?);
    let stored = encode(&Stored { state: StoredSync::of(&state), ids, witness });
    let (name, object) = (name(&head), Sealed::new(Kind::Bookmark, &stored));
    round.call(async move |bucket| bucket.put(&name, object.bytes).await)
}
