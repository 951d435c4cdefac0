//! A prune by arrival: it folds what came up to a position, except what cannot pass an entry that
//! stays. So the graph at that position, and at every later one, stays as it was.

use foldhash::{HashMap, HashSet};

use super::fold::{Folded, Touched};
use crate::error::Result;
use crate::model::footprint::{Footprint, Use, climb};
use crate::model::graph::SceneGraph;
use crate::model::message::{Message, SortKey};
use crate::model::{Str, now};
use crate::store::retention::{Age, PruneStop, Retention};
use crate::store::state::State;
use crate::store::state::sorted::Sorted;

/// The arrivals that are to be folded.
#[derive(Clone, Default)]
pub(super) struct Older {
    /// The last of their positions.
    pub(super) position: u64,
    /// Those that sort up to this key are folded already, and do not count.
    pub(super) after: Option<SortKey>,
    pub(super) count: u64,
    /// Whether they may pass an entry that stays, if that changes only the order of children.
    pub(super) ignores_order: bool,
    /// Why there are not more.
    pub(super) stop: Option<PruneStop>,
    pub(super) first_ancient: Option<String>,
}

/// Those that `retention` does not keep.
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
        if record.position > state.ledger.sync.most_to_fold() {
            return Ok(Older { stop: Some(PruneStop::NotSent { id: id() }), ..older });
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
    start: Folded<'a>,
    touched: &mut Touched,
) -> Result<(Folded<'a>, Option<PruneStop>)> {
    let older = older(state, retention)?;
    let (mut folded, held_back) = take(state, &older, start, touched)?;
    folded.first_ancient = older.first_ancient.filter(|id| folded.base.holds(id));
    Ok((folded, older.stop.or(held_back)))
}

/// Folds `older`, and tells if some are held back.
///
/// An undo that sorts before its target is folded on trial, since it may be all that holds the target
/// back. If the target stays even so, the choice is made again.
pub(super) fn take<'a>(
    state: &State,
    older: &Older,
    start: Folded<'a>,
    touched: &mut Touched,
) -> Result<(Folded<'a>, Option<PruneStop>)> {
    let mut staying = HashSet::default();
    loop {
        let (mut folded, mut trial) = (start.clone(), touched.on_trial());
        let Pass { held_back, mut awaited } =
            pass(state, older, &staying, &mut folded, &mut trial)?;
        awaited.retain(|id| !folded.base.holds(id));
        if awaited.is_empty() {
            touched.keep(trial);
            return Ok((folded, held_back));
        }
        staying.extend(awaited);
    }
}

/// What the entries that stay have touched so far, whichever of them take effect.
#[derive(Default)]
struct Taken {
    /// Each with the id of the message that is to blame.
    uses: HashMap<(Use, Str), Str>,
    /// The parents that they may have created a node under, until one of them climbs through it.
    unclimbed: HashMap<Str, Vec<Str>>,
}

impl Taken {
    fn meets(&self, uses: &Footprint) -> Option<&Str> {
        uses.iter().find_map(|(used, key)| self.uses.get(&(used.rival(), key.clone())))
    }

    /// `known` has what is folded so far. A way up that an earlier move opened needs no second climb:
    /// that move has climbed it, so nothing folded since has changed it.
    fn add(&mut self, message: &Message, mut uses: Footprint, known: &SceneGraph, cause: &Str) {
        while let Some((used, key)) = uses.pop() {
            if used == Use::Climbed {
                let parents = self.unclimbed.remove(&key).unwrap_or_default();
                uses.extend(
                    parents.iter().flat_map(|key| climb(known, key)).map(|key| (used, key)),
                );
            }
            self.uses.entry((used, key)).or_insert_with(|| cause.clone());
        }
        for op in message.ops() {
            if let Some(parent) = op.first_parent(known) {
                self.unclimbed.entry(op.key.clone()).or_default().push(parent);
            }
        }
    }
}

struct Pass {
    held_back: Option<PruneStop>,
    /// The targets of the undos and redos that were folded ahead of them.
    awaited: Vec<Str>,
}

/// Goes through the entries in the law's order. `staying` has the targets that are known to stay.
fn pass(
    state: &State,
    older: &Older,
    staying: &HashSet<Str>,
    folded: &mut Folded,
    touched: &mut Touched,
) -> Result<Pass> {
    let (last, mut remaining) = (older.position, older.count);
    // The scenes from before such a mark and after it differ in its target.
    let later_marks = state.marks.all().filter(|mark| mark.position > last);
    let marked: HashMap<&str, &Str> =
        later_marks.map(|mark| (mark.target.as_str(), &mark.order.message.id)).collect();
    let mut taken = Taken::default();
    let (mut entries, mut first_cause, mut awaited) = (0, None, Vec::new());
    let mut sorted = Sorted::new(&state.log, older.after.as_ref(), state.ledger.count);
    while remaining > 0
        && let Some(record) = sorted.next().transpose()?
    {
        let message = &record.message;
        let mut uses = message.footprint(folded.graph.thin());
        let cause = if record.position > last {
            message.key().id.clone()
        } else {
            remaining -= 1;
            // A peer that is sent the target needs its undo too.
            let targets = message.metas().filter_map(|meta| state.marks.target(meta.target));
            let (ahead, stay): (Vec<_>, Vec<_>) = targets
                .map(|target| &target.key)
                .filter(|key| key.id != message.id() && !folded.base.holds(&key.id))
                .partition(|key| *key > message.key() && !staying.contains(&key.id));
            let cause = marked.get(message.id()).copied().or_else(|| taken.meets(&uses));
            let Some(cause) = cause.or(stay.first().map(|key| &key.id)).cloned() else {
                awaited.extend(ahead.iter().map(|key| key.id.clone()));
                folded.take(&record, touched)?;
                continue;
            };
            entries += 1;
            first_cause.get_or_insert_with(|| cause.to_string());
            cause
        };
        if older.ignores_order {
            uses.retain(|(used, key)| !used.only_orders(folded.graph.thin().has_node(key)));
        }
        taken.add(message, uses, folded.graph.thin(), &cause);
    }
    Ok(Pass { held_back: first_cause.map(|id| PruneStop::HeldBack { id, entries }), awaited })
}
