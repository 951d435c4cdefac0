//! A prune by arrival: it folds what came up to a position, except what cannot pass an entry that
//! stays. So the graph at that position, and at every later one, stays as it was.

use foldhash::HashMap;

use super::fold::{Folded, Touched, footprint};
use crate::error::Result;
use crate::model::footprint::Part;
use crate::model::{Str, now};
use crate::store::retention::{Age, PruneStop, Retention};
use crate::store::state::State;
use crate::store::state::sorted::Sorted;

/// The arrivals that retention does not keep.
#[derive(Default)]
struct Older {
    /// The last of their positions.
    position: u64,
    count: u64,
    /// Why there are not more.
    stop: Option<PruneStop>,
    first_ancient: Option<String>,
}

fn older(state: &State, retention: Retention) -> Result<Older> {
    let (now, mut older, mut future) = (now(), Older::default(), None);
    let most = retention.most_to_fold(state.ledger.live());
    for (count, record) in (1..=most).zip(state.log.records(1..=u64::MAX)) {
        let record = record?;
        let (message, id) = (&record.message, || record.message.id().to_owned());
        let age = retention.age_of(message.timestamp(), now);
        if age == Age::Young {
            // This is the usual end of a prune, so no future timestamp is to blame for it.
            return Ok(older);
        }
        if age == Age::InFuture {
            future.get_or_insert_with(|| PruneStop::StampedInFuture { id: id() });
            if !retention.pass_future_timestamps {
                break;
            }
        }
        if !retention.fold_unacknowledged && state.ledger.unacked.contains(message.parsed_id()) {
            return Ok(Older { stop: Some(PruneStop::Unacknowledged { id: id() }), ..older });
        }
        if age != Age::InFuture {
            (older.position, older.count, future) = (record.position, count, None);
        }
        if age == Age::Ancient {
            older.first_ancient.get_or_insert_with(id);
        }
    }
    Ok(Older { stop: future, ..older })
}

/// Folds as much as `retention` allows.
pub(super) fn fold<'a>(
    state: &State,
    retention: Retention,
    mut folded: Folded<'a>,
    touched: &mut Touched,
) -> Result<(Folded<'a>, Option<PruneStop>)> {
    let Older { position: last, count: mut remaining, stop, first_ancient } =
        older(state, retention)?;
    // The scenes from before such a mark and after it differ in its target.
    let later_marks = state.marks.all().filter(|mark| mark.position > last);
    let marked: HashMap<&str, &Str> =
        later_marks.map(|mark| (mark.target.as_str(), &mark.order.message.id)).collect();
    // What the entries that stay have touched so far, each part with the message that is to blame.
    let mut taken = HashMap::<Part<Str>, Str>::default();
    let (mut held_back, mut first_cause) = (0, None);
    let mut sorted = Sorted::new(&state.log, None, state.ledger.count);
    while remaining > 0
        && let Some(record) = sorted.next().transpose()?
    {
        let (message, graph) = (&record.message, folded.graph.thin());
        let cause = if record.position > last {
            message.key().id.clone()
        } else {
            remaining -= 1;
            let follows = || footprint(message, graph).find_map(|part| taken.get(&part));
            // A peer that is sent the target needs its undo too.
            let targets = message.metas().filter_map(|meta| state.marks.target(meta.target));
            let mut staying =
                targets.map(|target| &target.key.id).filter(|id| !folded.base.holds(id));
            let cause = marked.get(message.id()).copied().or_else(follows);
            let Some(cause) = cause.or_else(|| staying.find(|id| *id != message.id())).cloned()
            else {
                drop(staying);
                folded.take(&record, touched)?;
                continue;
            };
            held_back += 1;
            first_cause.get_or_insert_with(|| cause.to_string());
            cause
        };
        footprint(message, graph).for_each(|part| _ = taken.entry(part).or_insert(cause.clone()));
    }
    folded.first_ancient = first_ancient.filter(|id| folded.base.holds(id));
    let held_back = first_cause.map(|id| PruneStop::HeldBack { id, entries: held_back });
    Ok((folded, stop.or(held_back)))
}
