//! Publishing snapshots. The log counts down to the next one, so replicas share the work without coordination.

use super::round::Round;
use crate::error::Result;
use crate::message::IdSet;
use crate::remote::format::base_export;
use crate::remote::format::log::Origin;
use crate::store::maintenance::base_export::BaseExport;
use crate::store::state::State;

/// Each log object counts for this many more bytes, since it costs a new replica a request.
const PER_OBJECT: u64 = 16 << 10;
/// With more unsent entries than this, a snapshot waits for a later round.
const MOST_LEFT_OUT: u64 = 1 << 16;

#[derive(Default)]
pub(super) struct SnapshotSchedule {
    pub(super) is_due: bool,
}

/// Whether the store has the scene that the log's messages should make.
fn can_publish(round: &Round, state: &State) -> bool {
    round.conflicts.is_none() && state.ledger.causes == Default::default()
}

impl SnapshotSchedule {
    /// The countdown after an object with this many bytes of messages, and whether its writer is to publish.
    pub(super) fn count_down(round: &Round, bytes: u64) -> (u64, bool) {
        let (before, state) = (round.tip().until_snapshot, round.head());
        let left = before.saturating_sub(bytes.saturating_add(PER_OBJECT));
        // A countdown of zero asks the object's readers for the snapshot that its writer cannot make.
        if left > 0 || (before > 0 && !can_publish(round, &state)) {
            return (left, false);
        }
        (round.thresholds().snapshot_interval.max(state.graph().weight().saturating_mul(4)), true)
    }

    /// Publishes a snapshot if one is due or `is_requested`, and the store can. The inbox must be empty.
    pub(super) fn publish(&mut self, round: &mut Round, is_requested: bool) -> Result<()> {
        let (state, tip) = (round.head(), round.tip());
        self.is_due = (self.is_due || is_requested) && can_publish(round, &state);
        if !self.is_due || round.link.to_send(&state.ledger) > MOST_LEFT_OUT {
            return Ok(());
        }
        // A read-only store may not know that its base is everyone's.
        let mut state = State::clone(&state);
        state.ledger.sync = round.state().into();
        let has_last_writes = state.graph().nodes().any(|node| node.last_writes().is_some())
            && round
                .call(async |bucket| Origin::get(&bucket).await)?
                .is_some_and(|it| it.format > 1);
        let mut unsent = IdSet::default();
        for record in state.log.records(round.link.sent + 1..=u64::MAX) {
            unsent.insert(record?.message.parsed_id());
        }
        let left_out = unsent.without(&round.link.ahead);
        if let Some(snapshot) = BaseExport::of_head(&state, &left_out, has_last_writes)? {
            self.is_due = false;
            let published = round.call(async move |bucket| {
                base_export::put(&bucket, state.log.resolver(), &snapshot, Some(tip)).await
            });
            // A snapshot only saves time, and a replica that only reads may have no right to write.
            round.tolerate(published, (log::Level::Warn, "no snapshot was published"))?;
        }
        Ok(())
    }
}
