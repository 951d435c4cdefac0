//! Chooses the entries that a prune folds: those that arrived up to a position, except any that
//! must apply after an entry that stays. So the graphs from that position on do not change.

use foldhash::{HashMap, HashSet};

use super::fold::Folded;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Record;
use crate::message::{Message, SortKey};
use crate::order::footprint::{conflicting_touches, with_ancestors};
use crate::order::{Footprint, Touch, Use};
use crate::platform::wall_clock::now;
use crate::scene::SceneGraph;
use crate::store::retention::{PruneStop, Retention};
use crate::store::state::search::time_index;
use crate::store::state::{Sorted, State};

/// What one prune is to fold.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    pub(crate) retention: Retention,
    /// At most this many of the oldest entries.
    pub(crate) most: u64,
    /// Whether the user called `prune`. Only then do timestamps count towards an entry's age.
    pub(crate) is_explicit: bool,
    /// Whether newer entries that hold old ones back are folded too, at the cost of past scenes.
    pub(crate) is_forced: bool,
}

impl Goal {
    pub(crate) fn new(retention: Retention, state: &State) -> Self {
        let most = retention.most_to_fold(state.ledger.live());
        Self { retention, most, is_explicit: false, is_forced: false }
    }

    /// Why `record` must stay for another replica, if it must.
    fn stop(&self, state: &State, Record { position, message, .. }: &Record) -> Option<PruneStop> {
        let (ledger, id) = (&state.ledger, || message.id().to_owned());
        if *position > ledger.sync.most_to_fold() {
            return Some(PruneStop::NotSent { id: id() });
        }
        let waits = !self.retention.fold_unacknowledged
            && ledger.unacked.contains(message.parsed_id())
            && (self.retention.max_bytes().is_none() || ledger.sessions.may_have_peer(message));
        waits.then(|| PruneStop::Unacknowledged { id: id() })
    }
}

/// The entries that may be folded.
#[derive(Clone, Default)]
pub(crate) struct FoldCandidates {
    /// The last of their positions.
    pub(crate) position: u64,
    /// Those that sort up to this key are folded already, and do not count.
    pub(crate) after: Option<SortKey>,
    pub(crate) count: u64,
    /// Whether one may be folded ahead of a kept entry, if that changes only the order of children.
    pub(crate) ignores_order: bool,
    /// The prune's goal, for which some of them may have to stay. A clip has none.
    pub(crate) goal: Option<Goal>,
    /// The entries that wait for a peer but are folded anyway, since later ones may build on them.
    /// Their outboxes keep copies. They are resolved, and sorted by position.
    pub(crate) copied: Vec<Record>,
}

/// The entries that `goal` does not keep, and why there are not more.
pub(super) fn candidates(state: &State, goal: Goal) -> Result<(FoldCandidates, Option<PruneStop>)> {
    let (mut candidates, mut stop) =
        (FoldCandidates { goal: Some(goal), ..FoldCandidates::default() }, None);
    let (ledger, age) = (&state.ledger, goal.retention.max_age());
    let held = age.map_or(u64::MAX, |age| ledger.arrivals.held_for(age, goal.is_explicit));
    let reads_stamps = goal.is_explicit && held < ledger.count;
    let index = reads_stamps.then(|| time_index(state)).transpose()?;
    let then = now() - age.map_or(0.0, |age| 1000.0 * age.as_secs_f64());
    let room = goal.retention.max_bytes().filter(|_| goal.is_forced).map_or(0, |all| all / 64);
    let (mut used, mut waiting) = (ledger.copies().map(Message::size).sum::<u64>(), Vec::new());
    for (count, record) in (1..=goal.most).zip(state.log.records(1..=u64::MAX)) {
        let record = record?;
        let date = || index.as_ref()?.clocks.sure_date(record.message.timestamp(), now());
        let is_dated = || date().is_some_and(|date| date < then);
        if record.position > held && (ledger.sessions.has_committed(&record.message) || !is_dated())
        {
            break;
        }
        match goal.stop(state, &record) {
            None => {
                (candidates.position, candidates.count) = (record.position, count);
                candidates.copied.append(&mut waiting);
            }
            // Only the messages that a peer lacks may exceed a limit in bytes, so look past them.
            Some(waits @ PruneStop::Unacknowledged { .. })
                if goal.retention.max_bytes().is_some() =>
            {
                used = used.saturating_add(record.message.full_size());
                match used <= room {
                    true => waiting.push(state.log.resolved(record)?),
                    false => _ = stop.get_or_insert(waits),
                }
            }
            Some(waits) => return Ok((candidates, Some(waits))),
        }
    }
    let waits = waiting.first().and_then(|record| goal.stop(state, record));
    Ok((candidates, waits.or(stop)))
}

/// Folds the `candidates`, and reports any that are held back.
///
/// An undo that sorts before its target is folded on trial, since it may be all that holds the
/// target back. If the target stays even so, the choice is made again.
pub(crate) fn take<'a>(
    state: &State,
    candidates: &FoldCandidates,
    start: Folded<'a>,
) -> Result<(Folded<'a>, Option<PruneStop>)> {
    let mut staying = HashSet::default();
    loop {
        let mut folded = start.clone();
        let (held_back, mut awaited) = pass(state, candidates, &staying, &mut folded)?;
        awaited.retain(|id| !folded.base.holds(id));
        if awaited.is_empty() {
            return Ok((folded, held_back));
        }
        staying.extend(awaited);
    }
}

/// The footprints that must not be folded ahead of the entries that stay, undone or not.
#[derive(Default)]
struct KeptFootprints {
    /// Each with the id of the kept message that it conflicts with.
    conflicts: HashMap<Touch, Str>,
    /// For each node that a kept entry may have created, its parents, until a move climbs past it.
    unclimbed: HashMap<Str, Vec<Str>>,
}

impl KeptFootprints {
    fn meets(&self, uses: &Footprint) -> Option<&Str> {
        uses.iter()
            .take_while(|_| !self.conflicts.is_empty())
            .find_map(|touch| self.conflicts.get(touch))
    }

    /// `known` has what is folded so far. The ancestors that an earlier move gave a node need no
    /// second climb: that move has climbed them, so nothing folded since has changed them.
    fn add(&mut self, message: &Message, mut uses: Footprint, known: &SceneGraph, cause: &Str) {
        while let Some(touch) = uses.pop() {
            if touch.0 == Use::Climbed {
                let parents = self.unclimbed.remove(&touch.1).unwrap_or_default();
                let above = parents.iter().flat_map(|key| with_ancestors(known, key));
                uses.extend(above.map(|key| (Use::Climbed, key, Str::default())));
            }
            for conflict in conflicting_touches(&[touch]) {
                self.conflicts.entry(conflict).or_insert_with(|| cause.clone());
            }
        }
        for op in message.ops() {
            if let Some(parent) = op.first_parent(known) {
                self.unclimbed.entry(op.key.clone()).or_default().push(parent);
            }
        }
    }
}

/// Folds what it can, in message order. `staying` has the targets that are known to stay. Returns
/// why entries were held back, and the targets whose undos or redos were folded ahead of them.
fn pass(
    state: &State,
    candidates: &FoldCandidates,
    staying: &HashSet<Str>,
    folded: &mut Folded,
) -> Result<(Option<PruneStop>, Vec<Str>)> {
    let (last, mut remaining) = (candidates.position, candidates.count);
    let is_forced = candidates.goal.is_some_and(|goal| goal.is_forced);
    // A later undo or redo changes its target between kept scenes, so the target must stay.
    let later_undos = state.undos.all().filter(|flag| flag.position > last && !is_forced);
    let flagged: HashMap<&str, &Str> =
        later_undos.map(|flag| (flag.target.as_str(), &flag.order.message.id)).collect();
    let mut kept = KeptFootprints::default();
    let (mut entries, mut first_cause, mut awaited) = (0, None, Vec::new());
    let mut sorted = Sorted::new(&state.log, candidates.after.as_ref(), state.ledger.count);
    while remaining > 0
        && let Some(record) = sorted.next().transpose()?
    {
        let record = Record { message: folded.with_paths(&record.message)?, ..record.with_refs() };
        let (message, is_candidate) = (&record.message, record.position <= last);
        let mut uses = message.footprint(folded.graph.unresolved());
        remaining -= u64::from(is_candidate);
        let waits = || {
            candidates.goal.is_some_and(|goal| goal.stop(state, &record).is_some())
                && candidates.copied.binary_search_by_key(&record.position, |r| r.position).is_err()
        };
        let cause = if !(is_candidate || is_forced) || waits() {
            message.key().id.clone()
        } else {
            // A peer that is sent the target needs its undo too.
            let targets = message.metas().filter_map(|meta| state.undos.target(meta.target));
            let (ahead, stay): (Vec<_>, Vec<_>) = targets
                .map(|target| &target.key)
                .filter(|key| key.id != message.id() && !folded.base.holds(&key.id))
                .partition(|key| *key > message.key() && !staying.contains(&key.id));
            let cause = flagged.get(message.id()).copied().or_else(|| kept.meets(&uses));
            let Some(cause) = cause.or(stay.first().map(|key| &key.id)).cloned() else {
                awaited.extend(ahead.iter().map(|key| key.id.clone()));
                folded.take(&record, uses)?;
                continue;
            };
            if is_candidate {
                entries += 1;
                first_cause.get_or_insert_with(|| cause.to_string());
            }
            cause
        };
        if candidates.ignores_order {
            uses.retain(|(used, ..)| !used.only_orders());
        }
        kept.add(message, uses, folded.graph.unresolved(), &cause);
    }
    Ok((first_cause.map(|id| PruneStop::HeldBack { id, entries }), awaited))
}
