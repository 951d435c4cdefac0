//! Which entries a prune folds: those that came up to a position, except what an entry that stays
//! cannot be applied on top of. So the graph at that position, and at every later one, stays as it was.

use foldhash::{HashMap, HashSet};

use super::fold::Folded;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::record::Record;
use crate::message::{Message, SortKey};
use crate::order::footprint::{Footprint, Touch, Use, climb, rivals};
use crate::platform::wall_clock::now;
use crate::scene::graph::SceneGraph;
use crate::store::retention::{PruneStop, Retention};
use crate::store::state::State;
use crate::store::state::search::time_index;
use crate::store::state::sorted::Sorted;

/// What one prune is to fold.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    pub(crate) retention: Retention,
    /// At most this many of the oldest entries.
    pub(crate) most: u64,
    /// Whether the user has asked for it just now, so that stamps count for an entry's age.
    pub(crate) is_explicit: bool,
    /// Whether newer entries that hold those back go too, and with them the scenes before their arrival.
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
            && (self.retention.most_bytes().is_none() || ledger.sessions.may_have_peer(message));
        waits.then(|| PruneStop::Unacknowledged { id: id() })
    }
}

/// The arrivals that are to be folded.
#[derive(Clone, Default)]
pub(crate) struct Older {
    /// The last of their positions.
    pub(crate) position: u64,
    /// Those that sort up to this key are folded already, and do not count.
    pub(crate) after: Option<SortKey>,
    pub(crate) count: u64,
    /// Whether they may pass an entry that stays, if that changes only the order of children.
    pub(crate) ignores_order: bool,
    /// Of a prune. Some of them may have to stay for it.
    pub(crate) goal: Option<Goal>,
    /// Those that wait for a peer, and are folded even so, since later ones may build on them. Their
    /// outboxes keep a copy. They are whole, and by position.
    pub(crate) copied: Vec<Record>,
}

/// Those that `goal` does not keep, and why there are not more.
pub(super) fn older(state: &State, goal: Goal) -> Result<(Older, Option<PruneStop>)> {
    let (mut older, mut stop) = (Older { goal: Some(goal), ..Older::default() }, None);
    let (ledger, age) = (&state.ledger, goal.retention.most_age());
    let held = age.map_or(u64::MAX, |age| ledger.arrivals.held_for(age, goal.is_explicit));
    let reads_stamps = goal.is_explicit && held < ledger.count;
    let index = reads_stamps.then(|| time_index(state)).transpose()?;
    let then = now() - age.map_or(0.0, |age| 1000.0 * age.as_secs_f64());
    let room = goal.retention.most_bytes().filter(|_| goal.is_forced).map_or(0, |all| all / 64);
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
                (older.position, older.count) = (record.position, count);
                older.copied.append(&mut waiting);
            }
            // Only the messages that a peer lacks may pass a limit in bytes.
            Some(waits @ PruneStop::Unacknowledged { .. })
                if goal.retention.most_bytes().is_some() =>
            {
                used = used.saturating_add(record.message.full_size());
                match used <= room {
                    true => waiting.push(state.log.resolved(record)?),
                    false => _ = stop.get_or_insert(waits),
                }
            }
            Some(waits) => return Ok((older, Some(waits))),
        }
    }
    let waits = waiting.first().and_then(|record| goal.stop(state, record));
    Ok((older, waits.or(stop)))
}

/// Folds `older`, and tells if some are held back.
///
/// An undo that sorts before its target is folded on trial, since it may be all that holds the target
/// back. If the target stays even so, the choice is made again.
pub(crate) fn take<'a>(
    state: &State,
    older: &Older,
    start: Folded<'a>,
) -> Result<(Folded<'a>, Option<PruneStop>)> {
    let mut staying = HashSet::default();
    loop {
        let mut folded = start.clone();
        let (held_back, mut awaited) = pass(state, older, &staying, &mut folded)?;
        awaited.retain(|id| !folded.base.holds(id));
        if awaited.is_empty() {
            return Ok((folded, held_back));
        }
        staying.extend(awaited);
    }
}

/// What the entries that stay, whichever of them take effect, cannot be applied on top of.
#[derive(Default)]
struct Taken {
    /// Each with the id of the message that is to blame.
    rivals: HashMap<Touch, Str>,
    /// The parents that they may have created a node under, until one of them climbs through it.
    unclimbed: HashMap<Str, Vec<Str>>,
}

impl Taken {
    fn meets(&self, uses: &Footprint) -> Option<&Str> {
        uses.iter().take_while(|_| !self.rivals.is_empty()).find_map(|touch| self.rivals.get(touch))
    }

    /// `known` has what is folded so far. A way up that an earlier move opened needs no second climb:
    /// that move has climbed it, so nothing folded since has changed it.
    fn add(&mut self, message: &Message, mut uses: Footprint, known: &SceneGraph, cause: &Str) {
        while let Some(touch) = uses.pop() {
            if touch.0 == Use::Climbed {
                let parents = self.unclimbed.remove(&touch.1).unwrap_or_default();
                let above = parents.iter().flat_map(|key| climb(known, key));
                uses.extend(above.map(|key| (Use::Climbed, key, Str::default())));
            }
            for rival in rivals(&[touch]) {
                self.rivals.entry(rival).or_insert_with(|| cause.clone());
            }
        }
        for op in message.ops() {
            if let Some(parent) = op.first_parent(known) {
                self.unclimbed.entry(op.key.clone()).or_default().push(parent);
            }
        }
    }
}

/// Goes through the entries in the law's order. `staying` has the targets that are known to stay.
fn pass(
    state: &State,
    older: &Older,
    staying: &HashSet<Str>,
    folded: &mut Folded,
) -> Result<(Option<PruneStop>, Vec<Str>)> {
    let (last, mut remaining) = (older.position, older.count);
    let is_forced = older.goal.is_some_and(|goal| goal.is_forced);
    // The scenes from before such a mark and after it differ in its target.
    let later_undos = state.undos.all().filter(|flag| flag.position > last && !is_forced);
    let flagged: HashMap<&str, &Str> =
        later_undos.map(|flag| (flag.target.as_str(), &flag.order.message.id)).collect();
    let mut taken = Taken::default();
    let (mut entries, mut first_cause, mut awaited) = (0, None, Vec::new());
    let mut sorted = Sorted::new(&state.log, older.after.as_ref(), state.ledger.count);
    while remaining > 0
        && let Some(record) = sorted.next().transpose()?
    {
        let record = Record { message: folded.with_paths(&record.message)?, ..record.with_refs() };
        let (message, is_older) = (&record.message, record.position <= last);
        let mut uses = message.footprint(folded.graph.unresolved());
        remaining -= u64::from(is_older);
        let waits = || {
            older.goal.is_some_and(|goal| goal.stop(state, &record).is_some())
                && older.copied.binary_search_by_key(&record.position, |r| r.position).is_err()
        };
        let cause = if !(is_older || is_forced) || waits() {
            message.key().id.clone()
        } else {
            // A peer that is sent the target needs its undo too.
            let targets = message.metas().filter_map(|meta| state.undos.target(meta.target));
            let (ahead, stay): (Vec<_>, Vec<_>) = targets
                .map(|target| &target.key)
                .filter(|key| key.id != message.id() && !folded.base.holds(&key.id))
                .partition(|key| *key > message.key() && !staying.contains(&key.id));
            let cause = flagged.get(message.id()).copied().or_else(|| taken.meets(&uses));
            let Some(cause) = cause.or(stay.first().map(|key| &key.id)).cloned() else {
                awaited.extend(ahead.iter().map(|key| key.id.clone()));
                folded.take(&record, uses)?;
                continue;
            };
            if is_older {
                entries += 1;
                first_cause.get_or_insert_with(|| cause.to_string());
            }
            cause
        };
        if older.ignores_order {
            uses.retain(|(used, ..)| !used.only_orders());
        }
        taken.add(message, uses, folded.graph.unresolved(), &cause);
    }
    Ok((first_cause.map(|id| PruneStop::HeldBack { id, entries }), awaited))
}
