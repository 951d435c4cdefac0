//! A prune in the law's order: choosing the prefix that it may take.

use super::fold::{Folded, Touched};
use crate::error::Result;
use crate::model::message::SortKey;
use crate::model::now;
use crate::store::retention::{Age, PruneStop, Retention};
use crate::store::state::State;
use crate::store::state::sorted::Sorted;

/// An undo or redo that was folded ahead of its target. The prefix must reach that too.
struct AwaitedTarget {
    key: SortKey,
    otherwise: PruneStop,
}

/// Entries from the future that no old one has followed yet.
struct FutureRun {
    first_id: String,
    last_arrival: u64,
}

/// Folds as much as `retention` allows.
///
/// Some entries may go only if a later one does: an undo that sorts before its target, and an entry
/// from the future. They are folded on trial, and taken back if the prefix ends too soon.
pub(super) fn fold<'a>(
    state: &State,
    retention: Retention,
    mut folded: Folded<'a>,
    touched: &mut Touched,
) -> Result<(Folded<'a>, Option<PruneStop>)> {
    let now = now();
    let mut before_trial: Option<(Folded, Touched)> = None;
    let mut awaited: Option<AwaitedTarget> = None;
    let mut future: Option<FutureRun> = None;
    let mut stop = None;
    let most = retention.most_to_fold(state.ledger.live());
    for record in Sorted::new(&state.log, None, state.ledger.count).take(most as usize) {
        let record = record?;
        let (message, id) = (&record.message, || record.message.id().to_owned());
        let age = retention.age_of(message.timestamp(), now);
        match age {
            // An old entry that arrived before them says nothing of their age.
            Age::Old | Age::Ancient => _ = future.take_if(|run| run.last_arrival < record.position),
            Age::Young => {
                // This is the usual end of a prune, so no future timestamp is to blame for it.
                future = None;
                break;
            }
            Age::InFuture if retention.pass_future_timestamps => {
                let run =
                    future.get_or_insert_with(|| FutureRun { first_id: id(), last_arrival: 0 });
                run.last_arrival = run.last_arrival.max(record.position);
            }
            Age::InFuture => {
                stop = Some(PruneStop::StampedInFuture { id: id() });
                break;
            }
        }
        if record.position > state.ledger.sync.most_to_fold() {
            stop = Some(PruneStop::NotSent { id: id() });
            break;
        }
        if !retention.fold_unacknowledged && state.ledger.unacked.contains(message.parsed_id()) {
            stop = Some(PruneStop::Unacknowledged { id: id() });
            break;
        }
        let targets = message.metas().filter_map(|meta| state.marks.target(meta.target));
        for key in targets.map(|target| &target.key).filter(|key| *key > record.key()) {
            let otherwise = PruneStop::MetaBeforeTarget { id: id() };
            let awaited = awaited.get_or_insert(AwaitedTarget { key: key.clone(), otherwise });
            awaited.key = key.max(&awaited.key).clone();
        }
        awaited.take_if(|target| target.key <= *record.key());
        if awaited.is_none() && future.is_none() {
            before_trial.take().into_iter().for_each(|(_, trial)| touched.keep(trial));
        } else if before_trial.is_none() {
            before_trial = Some((folded.clone(), touched.on_trial()));
        }
        folded.take(&record, before_trial.as_mut().map_or(&mut *touched, |(_, trial)| trial))?;
        if age == Age::Ancient {
            folded.first_ancient.get_or_insert_with(id);
        }
    }
    let future = future.map(|run| PruneStop::StampedInFuture { id: run.first_id });
    let folded = before_trial.map_or(folded, |(before, _)| before);
    Ok((folded, awaited.map(|target| target.otherwise).or(stop).or(future)))
}
