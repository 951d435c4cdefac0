//! Making late changes node by node.
//!
//! A node's *content* (its properties and their times) follows from the operations on its key
//! alone. So it is worked out in a scratch graph, and copied into each graph of the window. Changes
//! to the structure are spliced in, where that is sound.

use foldhash::{HashMap, HashSet};

use super::fold::{Change, Notes, apply_where};
use super::messages::NodeFilter;
use super::splice::Splice;
use super::window::Window;
use crate::apply::Note;
use crate::collections::Str;
use crate::ledger::Base;
use crate::message::{Message, Operation, SortKey};
use crate::scene::SceneGraph;

/// Each rewind point must be updated too, so from this many changes on most of them are dropped.
const MANY_CHANGES: usize = 256;

pub(crate) fn writes_content(op: &Operation) -> bool {
    !op.otype.is_meta() && (!op.otype.is_structural() || op.otype.may_create())
}

/// Drops the notes on structure, which means nothing in a scratch graph.
pub(crate) fn content_notes(notes: Notes<'_>) -> impl FnMut(&Message, usize, Option<Note>) {
    |message, index, note| {
        if !message.ops()[index].otype.is_structural() {
            notes(message, index, note);
        }
    }
}

/// A node whose content changes.
struct ChangedNode<'a> {
    /// The key of the first change to it.
    reach: &'a SortKey,
    /// Whether it has later operations, which must be replayed.
    needs_replay: bool,
}

/// The nodes to replay whose changes sort before the cut, so that history must give their content.
pub(crate) struct NodesNeedingHistory {
    pub(crate) keys: HashSet<Str>,
    pub(crate) reach: SortKey,
    /// The Lamport bound of operations on their properties, the changes included.
    pub(crate) lamport_bound: u64,
}

/// Late changes whose splices are sound.
pub(crate) struct Plan<'a> {
    changes: &'a [Change],
    splices: Vec<Splice<'a>>,
    nodes: HashMap<&'a Str, ChangedNode<'a>>,
    /// The head, with the splices made.
    head: SceneGraph,
}

impl<'a> Plan<'a> {
    /// `changes` must be in order. `None` if every node must be replayed, as when they both add and
    /// undo operations on structure.
    pub(crate) fn new(
        window: &Window,
        changes: &'a [Change],
        base: &'a Base,
        notes: Notes,
    ) -> Option<Self> {
        let (old, splices) = (window.graph(), Splice::all(changes, base));
        let is_mixed =
            splices.windows(2).any(|pair| pair[0].change.is_undone() != pair[1].change.is_undone());
        if is_mixed || changes.first()?.message.lamport_time() < old.missing().untraced {
            return None;
        }
        let mut head = old.clone();
        for splice in &splices {
            splice.is_sound(old, &head).then(|| splice.make(&mut head, notes))??;
        }
        let mut nodes = HashMap::<_, ChangedNode>::default();
        for change @ Change { message, .. } in changes {
            for Operation { key, .. } in message.ops().iter().filter(|op| writes_content(op)) {
                let first = || ChangedNode {
                    reach: message.key(),
                    needs_replay: old.written(key) > message.lamport_time(),
                };
                nodes.entry(key).or_insert_with(first).needs_replay |= change.is_undone();
            }
        }
        Some(Self { changes, splices, nodes, head })
    }

    fn to_replay(&self) -> impl Iterator<Item = (&'a Str, &'a SortKey)> {
        let nodes = self.nodes.iter().filter(|(_, node)| node.needs_replay);
        nodes.map(|(key, node)| (*key, node.reach))
    }

    pub(crate) fn needing_history(&self, window: &Window) -> Option<NodesNeedingHistory> {
        let uncovered = || self.to_replay().filter(|(_, reach)| !window.covers(reach));
        let reach = uncovered().map(|(_, reach)| reach).min()?.clone();
        let written = uncovered().map(|(key, _)| window.graph().written(key)).max()?;
        let lamport_bound = written.max(self.changes.last()?.message.key().lamport_bound());
        let keys = uncovered().map(|(key, _)| key.clone()).collect();
        Some(NodesNeedingHistory { keys, reach, lamport_bound })
    }

    /// Its cost, as the bytes of messages that a plain replay would apply in the same time.
    pub(crate) fn weight(&self, window: &Window, splice_cost: u64) -> u64 {
        let spliced = self.splices.chunk_by(|a, b| std::ptr::eq(a.change, b.change));
        let spliced = splice_cost * spliced.map(|all| all[0].change.message.size()).sum::<u64>();
        let Some(reach) = self.to_replay().map(|(_, reach)| reach).min() else { return spliced };
        let start = window.active.up_to(window.points[window.point_before(reach)].cut.as_ref());
        let filter = NodeFilter::new(self.to_replay().map(|(key, _)| key));
        let replayed = window.active.filtered(start..window.active.len(), &filter);
        spliced + replayed.map(|(message, _)| message.size()).sum::<u64>()
    }

    /// The window with the changes made; `None` if every node must be replayed after all. `scratch`
    /// must have only the nodes that need history, as they are at the cut with the changes made.
    pub(crate) fn execute(
        self,
        old: &Window,
        mut scratch: SceneGraph,
        notes: Notes,
    ) -> Option<Window> {
        let (mut window, notes) = (old.clone(), &mut content_notes(notes));
        let reach = self.changes.first()?.message.key();
        let covered = self.to_replay().map(|(_, reach)| reach).filter(|key| old.covers(key)).min();
        covered.into_iter().for_each(|reach| window.remember_rewind(old.depth(reach)));
        let first = self.to_replay().map(|(_, reach)| reach).min();
        if first.is_none() && self.changes.len() >= MANY_CHANGES {
            window.drop_points_holding(reach);
        }
        let start = first.map(|reach| window.points[window.point_before(reach)].clone());
        for (key, node) in &self.nodes {
            match start.as_ref().filter(|_| node.needs_replay) {
                Some(start) if old.covers(node.reach) => scratch.copy_content(key, &start.graph),
                Some(_) => {}
                None => scratch.copy_content(key, old.graph()),
            }
        }
        let gains =
            Vec::from_iter(self.changes.iter().map(|change| window.set_status(change.clone())));

        let filter = start.as_ref().map(|_| NodeFilter::new(self.to_replay().map(|(key, _)| key)));
        let mut replayed = start.map_or(0, |start| window.active.up_to(start.cut.as_ref()));
        let is = |needs_replay: bool, op: &Operation| {
            writes_content(op)
                && self.nodes.get(&op.key).is_some_and(|node| node.needs_replay == needs_replay)
        };
        let Window { points, head, active, .. } = &mut window;
        head.graph = self.head.clone();
        let (count, mut made, mut gain) = (points.len(), 0, 0);
        for (index, point) in points.iter_mut().chain([head]).enumerate() {
            let held = self.changes.partition_point(|change| point.holds(change.message.key()));
            if held == 0 {
                continue;
            }
            for Change { message, effect } in &self.changes[made..held] {
                apply_where(&mut scratch, message, *effect, |op| is(false, op), notes);
            }
            if let Some(filter) = &filter {
                let end = replayed.max(active.up_to(point.cut.as_ref()));
                for (message, effect) in active.filtered(replayed..end, filter) {
                    apply_where(&mut scratch, message, effect, |op| is(true, op), notes);
                }
                replayed = end;
            }
            (gain, made) = (gain + gains[made..held].iter().sum::<i64>(), held);
            point.weight = point.weight.saturating_add_signed(gain);
            let last = self.changes[held - 1].message.key();
            let splices = self.splices.iter().filter(|_| index < count);
            for splice in splices.take_while(|splice| splice.change.message.key() <= last) {
                splice.make(&mut point.graph, &mut |_, _, _| {})?;
            }
            // An insert that was a plain write creates its node once the one before it is undone.
            let mut changed = self.nodes.iter().filter(|(_, node)| node.reach <= last);
            changed.try_for_each(|(key, _)| point.graph.replace_content(key, &scratch))?;
        }
        debug_assert_eq!(made, self.changes.len(), "a change sorts after the head");
        Some(window)
    }
}
