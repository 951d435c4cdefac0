//! Brings a graph up to date with new entries and undos, in the cheapest sound way: in order, by a
//! short rewind, node by node, or by replaying every node.

use super::log::Log;
use super::node_past::content_at_cut;
use super::rebuild::from_history;
use crate::apply::Note;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::{Ledger, Record};
use crate::message::ids::parse_id;
use crate::message::{IdSet, Message, SortKey};
use crate::order::undo_flags::undos_of;
use crate::order::window::LONGEST_MARGIN;
use crate::order::{Change, Effect, Notes, Plan, UndoFlags, Window};
use crate::scene::SceneGraph;

/// How long a replay may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplayBudget {
    /// Other writers are waiting, so a long replay is declined.
    Quick,
    /// Only finds out whether `Quick` would be declined. The undo flags and window are left
    /// invalid.
    Trial,
    Any,
}

/// How a replay went.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Replayed {
    InMemory,
    FromHistory,
    /// It would not be quick. The undo flags and the window are left invalid.
    Declined,
}

/// The messages in `window` with these ids. Their ids are removed from `ids`.
pub(super) fn find_recent(window: &Window, ids: &mut IdSet) -> Vec<Message> {
    let recent = window.active().rev().chain(window.inert().rev());
    let recent = recent.filter(|message| ids.contains(message.parsed_id()));
    let found = Vec::from_iter(recent.take(ids.len() as usize).cloned());
    found.iter().for_each(|message| ids.remove(message.parsed_id()));
    found
}

/// Adds the undo flags that `records` make. Returns the ids of their targets, each once.
pub(crate) fn add_undos(
    undos: &mut UndoFlags,
    ledger: &Ledger,
    records: &[Record],
    notes: Notes,
) -> Vec<Str> {
    let mut named = Vec::new();
    for record in records.iter().filter(|record| record.message.has_meta()) {
        for (index, flag) in undos_of(record) {
            if ledger.base.holds(&flag.target) {
                notes(&record.message, index, Some(Note::TargetFolded));
            } else {
                named.push(flag.target.clone());
                undos.add(flag);
            }
        }
    }
    records.iter().for_each(|record| undos.note_if_target(&record.message));
    named.sort_unstable();
    named.dedup();
    named
}

/// Whether messages of this `weight`, none of which sorts before `least`, need only a short rewind.
fn is_near(log: &Log, window: &Window, least: &SortKey, weight: u64) -> bool {
    window
        .rewind_weight(least)
        .is_some_and(|rewind| rewind <= weight.max(log.thresholds.short_rewind))
}

/// Whether `messages` need at most a short rewind, so their replay cannot fail or be declined.
pub(crate) fn are_nearly_in_order<'a>(
    log: &Log,
    window: &Window,
    mut messages: impl Iterator<Item = &'a Message> + Clone,
) -> bool {
    let least = messages.clone().map(Message::key).min();
    least.is_none_or(|least| is_near(log, window, least, messages.clone().map(Message::size).sum()))
        && !messages.any(Message::has_meta)
}

/// Takes entries into `undos` and `window`, in arrival order. A commit uses it on the head, and
/// playback on a past position.
pub(crate) struct Replay<'a> {
    /// The log and the ledger must already have the entries to take. They may have later ones too.
    pub(crate) log: &'a Log,
    pub(crate) ledger: &'a Ledger,
    pub(crate) undos: &'a mut UndoFlags,
    pub(crate) window: &'a mut Window,
    pub(crate) budget: ReplayBudget,
}

impl Replay<'_> {
    /// After an error, the undo flags and the window are invalid.
    pub(crate) fn advance(&mut self, records: &[Record], notes: Notes) -> Result<Replayed> {
        let Some(position) = records.last().map(|last| last.position) else {
            return Ok(Replayed::InMemory);
        };
        let Some(flipped) = self.flipped(records, notes)? else { return Ok(Replayed::Declined) };
        let fresh = records.iter().map(|record| record.message.clone());
        let mut changes = self.window.add_arrived(fresh, self.undos);
        changes.extend(flipped);
        changes.sort_by(|a, b| a.message.law_order(&b.message));
        let weight = records.iter().map(|record| record.message.size()).sum();
        let far =
            changes.partition_point(|c| !is_near(self.log, self.window, c.message.key(), weight));
        let most = match self.budget {
            ReplayBudget::Quick | ReplayBudget::Trial => {
                self.log.thresholds.quick_replay.max(4 * weight)
            }
            ReplayBudget::Any => u64::MAX,
        };
        let mut replayed = Replayed::InMemory;
        if let Some(reach) = changes[..far].first().map(|change| change.message.key()) {
            match self.by_node(&changes[..far], position, most, notes)? {
                Some(Replayed::Declined) => return Ok(Replayed::Declined),
                Some(done) => (replayed, changes) = (done, changes.split_off(far)),
                None if self.window.rewind_weight(reach).unwrap_or(u64::MAX) > most => {
                    return Ok(Replayed::Declined);
                }
                None if self.window.covers(reach) => {}
                None => {
                    *self.window =
                        from_history(self.log, self.undos, position, Some(reach), notes)?;
                    return Ok(Replayed::FromHistory);
                }
            }
        }
        if self.budget != ReplayBudget::Trial {
            self.window.rewind(changes, notes);
        }
        Ok(replayed)
    }

    /// Replays only the changed nodes. Returns `None` if every node should be replayed instead.
    /// Under a limited budget, it declines to read history or to replay more than `most` bytes.
    fn by_node(
        &mut self,
        changes: &[Change],
        position: u64,
        most: u64,
        notes: Notes,
    ) -> Result<Option<Replayed>> {
        let Self { log, ledger, undos, window, budget } = self;
        let Some(plan) = Plan::new(window, changes, &ledger.base, notes) else { return Ok(None) };
        let needing_history = plan.needing_history(window);
        let weight = plan.weight(window, log.thresholds.splice_cost);
        // Prefer a rewind that costs little more: it saves graphs that make the next one short.
        let rewind = changes.first().and_then(|first| window.rewind_weight(first.message.key()));
        if rewind.is_some_and(|rewind| rewind <= 2 * weight) {
            return Ok(None);
        }
        if *budget != ReplayBudget::Any && (needing_history.is_some() || weight > most) {
            return Ok(Some(Replayed::Declined));
        }
        if *budget == ReplayBudget::Trial {
            return Ok(Some(Replayed::InMemory));
        }
        let (scratch, replayed) = match &needing_history {
            None => (SceneGraph::from_nodes("", []), Replayed::InMemory),
            // At the second change within four checkpoints that needs history, replay every node if
            // the window can hold the result. The next such changes then need no history.
            Some(nodes)
                if window.lately_needed_history() && would_fit(log, window, &nodes.reach)? =>
            {
                return Ok(None);
            }
            Some(nodes) => {
                (content_at_cut(log, undos, window, position, nodes, notes)?, Replayed::FromHistory)
            }
        };
        let Some(changed) = plan.execute(window, scratch, notes) else { return Ok(None) };
        **window = changed;
        needing_history.inspect(|_| window.remember_need_for_history());
        Ok(Some(replayed))
    }

    /// Adds the undo flags of `records`, and returns the earlier messages that they undo or redo.
    /// Returns `None` if finding those would not be quick.
    fn flipped(&mut self, records: &[Record], notes: Notes) -> Result<Option<Vec<Change>>> {
        let before = self.undos.clone();
        let named = add_undos(self.undos, self.ledger, records, notes);
        if named.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let (mut targets, mut unknown) = (Vec::new(), IdSet::default());
        let fresh = foldhash::HashSet::from_iter(records.iter().map(|record| record.message.id()));
        let is_undone = |undos: &UndoFlags, id: &str| undos.undone_at(id).is_some();
        for id in named.iter().filter(|id| !fresh.contains(id.as_str())) {
            match self.undos.target(id).map(|target| self.window.get(&target.key)) {
                Some(_) if is_undone(&before, id) == is_undone(self.undos, id) => {}
                Some(Some(message)) => targets.push(message.clone()),
                _ if self.ledger.holds(id) => unknown.insert(parse_id(id)),
                _ => {}
            }
        }
        targets.extend(find_recent(self.window, &mut unknown));
        if self.budget != ReplayBudget::Any && !unknown.is_empty() {
            return Ok(None);
        }
        let found = self.log.find(&unknown, None)?.into_iter();
        // Playback's log also has the entries that are yet to come.
        let arrived =
            found.filter(|record| records.first().is_some_and(|r| record.position < r.position));
        targets.extend(arrived.map(|record| record.message));
        targets.iter().for_each(|message| self.undos.note_if_target(message));
        let change = |message: Message| {
            let effect = Effect::of(&message, self.undos);
            (effect != Effect::of(&message, &before)).then_some(Change { message, effect })
        };
        Ok(Some(targets.into_iter().filter_map(change).collect()))
    }
}

/// Whether a window can probably hold every entry from `reach` on.
fn would_fit(log: &Log, window: &Window, reach: &SortKey) -> Result<bool> {
    let most = LONGEST_MARGIN / window.usual_size().unwrap_or(1).max(128);
    let mut count = log.tail().filter(|record| record.key() >= reach).count() as u64;
    for block in log.blocks(|bounds| bounds.keys.end() >= reach).rev() {
        count += block?.bounds().entries;
        if count > most {
            break;
        }
    }
    Ok(count <= most)
}
