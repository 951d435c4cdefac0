//! When a replica publishes a snapshot. The log counts down to the next one, so that all replicas
//! share the work without a word.

use super::foundations::put_snapshot;
use super::objects::Origin;
use super::round::Round;
use crate::error::Result;
use crate::ledger::link::Link;
use crate::message::ids::IdSet;
use crate::store::maintenance::base_export::BaseExport;
use crate::store::state::State;

/// The bytes of messages between snapshots: this many, or four times the scene.
pub(super) const LEAST_INTERVAL: u64 = if cfg!(test) { 64 << 10 } else { 16 << 20 };
/// What each object of the log counts for besides, since it costs a newcomer a request.
const PER_OBJECT: u64 = 16 << 10;
/// With more unsent entries than this, a snapshot waits for a calmer moment.
const MOST_LEFT_OUT: u64 = 1 << 16;

/// Whether the store has every message in the log, and the scene that they should make.
fn is_witness(round: &Round, state: &State) -> bool {
    let has_all = || round.link.ahead.without(&state.ledger.ids).is_empty();
    round.conflicts.is_none()
        && state.ledger.causes == Default::default()
        && (!round.is_upload_only() || has_all())
}

/// What is left until the next snapshot after an object with this many bytes of messages, and
/// whether its writer is to publish one.
pub(super) fn count_down(round: &Round, bytes: u64) -> (u64, bool) {
    let (left, state) =
        (round.tip().until_snapshot.saturating_sub(bytes.saturating_add(PER_OBJECT)), round.head());
    // A step with none left asks those who read it for the snapshot that its writer cannot make.
    if left > 0 || (round.tip().until_snapshot > 0 && !is_witness(round, &state)) {
        return (left, false);
    }
    (LEAST_INTERVAL.max(state.graph().weight().saturating_mul(4)), true)
}

fn unsent(link: &Link, state: &State) -> Result<IdSet> {
    let mut ids = IdSet::default();
    for record in state.log.records(link.sent + 1..=u64::MAX) {
        ids.insert(record?.message.parsed_id());
    }
    Ok(ids.without(&link.ahead))
}

/// Publishes the snapshot that this sync owes, if it can. The inbox must be empty.
pub(super) fn publish(round: &mut Round) -> Result<()> {
    let (state, tip) = (round.head(), round.tip());
    round.course.owes_snapshot = round.course.owes_snapshot && is_witness(round, &state);
    if !round.course.owes_snapshot || round.link.to_send(&state.ledger) > MOST_LEFT_OUT {
        return Ok(());
    }
    // A read-only store may not know that its base is everyone's.
    let mut state = State::clone(&state);
    state.ledger.sync = round.state().into();
    let has_last_writes = state.graph().nodes().any(|node| node.last_writes().is_some())
        && round.call(async |bucket| Origin::get(&bucket).await)?.is_some_and(|own| own.format > 1);
    let left_out = unsent(&round.link, &state)?;
    if let Some(snapshot) = BaseExport::of_head(&state, &left_out, has_last_writes)? {
        round.course.owes_snapshot = false;
        // It only saves time, and a replica that only reads may have no right to write.
        round
            .call_if_able((log::Level::Warn, "no snapshot was published"), async move |bucket| {
                put_snapshot(&bucket, state.log.resolver(), &snapshot, tip).await
            })?;
    }
    Ok(())
}
