//! Choosing the prefix of the law's order that a prune may take, and folding it into the base.

use crate::error::Result;
use crate::model::graph::SceneGraph;
use crate::model::message::SortKey;
use crate::model::now;
use crate::model::record::{Base, Record, own_count};
use crate::store::retention::{Age, PruneStop, Retention};
use crate::store::state::State;
use crate::store::state::sorted::Sorted;
use crate::timeline::window::fold;

/// The base as a prune extends it.
#[derive(Clone)]
pub(super) struct Folded {
    pub(super) graph: SceneGraph,
    pub(super) base: Base,
    /// The last key that this prune folded.
    pub(super) last: Option<SortKey>,
    /// The greatest folded timestamp that is not in the future.
    latest_past: f64,
}

impl Folded {
    fn take(&mut self, Record { position, message, .. }: &Record, state: &State, now: f64) {
        fold(&mut self.graph, message, &state.marks, &mut |_, _, _| {});
        let base = &mut self.base;
        base.ids.insert(message.parsed_id());
        base.entries += 1;
        base.position = base.position.max(*position);
        // No scene from before the base's timestamp is found by time. So a stamp in the future
        // counts only until a saner one follows it.
        let timestamp = message.timestamp();
        if timestamp <= now {
            self.latest_past = self.latest_past.max(timestamp);
            base.timestamp = Some(self.latest_past);
        } else {
            base.timestamp = Some(timestamp.max(base.timestamp.unwrap_or(f64::MIN)));
        }
        base.clock.raise(&message.key().session_id, own_count(message));
        base.lamport_time = base.lamport_time.max(message.lamport_time());
        self.last = Some(message.key().clone());
    }
}

/// An undo or redo that was folded ahead of its target. The prefix must reach that too.
struct AwaitedTarget {
    key: SortKey,
    otherwise: PruneStop,
}

/// Folds as much as `retention` allows.
///
/// Some entries may go only if a later one does: an undo that sorts before its target, and an entry
/// of unknown age. They are folded on trial, and taken back if the prefix ends too soon.
pub(super) fn fold_prefix(
    state: &State,
    retention: Retention,
) -> Result<(Folded, Option<PruneStop>)> {
    let (now, base) = (now(), Base::clone(&state.ledger.base));
    let latest_past = base.timestamp.filter(|latest| *latest <= now).unwrap_or(f64::MIN);
    let mut folded = Folded { graph: state.base_graph()?, base, last: None, latest_past };
    let mut before_trial: Option<Folded> = None;
    let mut awaited: Option<AwaitedTarget> = None;
    // The first of the entries of unknown age that no old one has followed yet.
    let mut unknown_age: Option<PruneStop> = None;
    let mut stop = None;
    let most = retention.most_to_fold(state.ledger.live());
    for record in Sorted::new(&state.log, None, state.ledger.count)?.take(most as usize) {
        let record = record?;
        let (message, id) = (&record.message, || record.message.id().to_owned());
        match retention.age_of(message.timestamp(), now) {
            Age::Old => unknown_age = None,
            Age::Young => {
                // They will go when this one does, so they stop nothing.
                unknown_age = None;
                break;
            }
            Age::InFuture if !retention.pass_bad_stamps => {
                stop = Some(PruneStop::StampedInFuture { id: id() });
                break;
            }
            Age::InFuture => {
                _ = unknown_age.get_or_insert_with(|| PruneStop::StampedInFuture { id: id() })
            }
            Age::TooEarly => {
                _ = unknown_age.get_or_insert_with(|| PruneStop::StampedTooEarly { id: id() })
            }
        }
        if !retention.fold_unacknowledged && state.ledger.unacked.contains(message.parsed_id()) {
            stop = Some(PruneStop::Unacknowledged { id: id() });
            break;
        }
        let targets = message.metas().filter_map(|(_, _, target)| state.marks.target(target));
        for key in targets.map(|target| &target.key).filter(|key| *key > record.key()) {
            let otherwise = PruneStop::MetaBeforeTarget { id: id() };
            let awaited = awaited.get_or_insert(AwaitedTarget { key: key.clone(), otherwise });
            awaited.key = key.max(&awaited.key).clone();
        }
        awaited.take_if(|target| target.key <= *record.key());
        if awaited.is_none() && unknown_age.is_none() {
            before_trial = None;
        } else if before_trial.is_none() {
            before_trial = Some(folded.clone());
        }
        folded.take(&record, state, now);
    }
    let stop = awaited.map(|target| target.otherwise).or(stop).or(unknown_age);
    Ok((before_trial.unwrap_or(folded), stop))
}
