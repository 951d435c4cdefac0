//! Making a late change to the structure of a graph without replaying what sorts after it.
//!
//! A *splice* puts a new node or child where the operation that created or attached it sorts among
//! the others. It is sound only if the traces show that no later operation depends on it.

use super::fold::{Change, Notes};
use crate::apply::dispatch::apply;
use crate::apply::{Note, OpContext};
use crate::collections::Str;
use crate::ledger::Base;
use crate::message::{Message, OpType, Operation};
use crate::scene::{OpKey, SceneGraph, SceneNode, Trace};

/// One `node.*` operation that takes effect, or is undone.
pub(super) struct Splice<'a> {
    pub(super) change: &'a Change,
    op: &'a Operation,
    index: usize,
    op_key: OpKey,
    base: &'a Base,
}

impl<'a> Splice<'a> {
    pub(super) fn all(changes: &'a [Change], base: &'a Base) -> Vec<Self> {
        let splices = changes.iter().flat_map(|change| {
            let ops = change.message.ops().iter().enumerate();
            ops.filter(|(_, op)| op.otype.is_structural()).map(move |(index, op)| Self {
                change,
                op,
                index,
                op_key: OpKey::new(change.message.key(), index),
                base,
            })
        });
        splices.collect()
    }

    fn message(&self) -> &Message {
        &self.change.message
    }

    /// Whether `other` is not folded, and applies after this operation.
    fn precedes(&self, other: &Option<OpKey>) -> bool {
        let is_later = |other: &OpKey| *other > self.op_key && !self.base.holds(&other.key().id);
        other.as_ref().is_some_and(is_later)
    }

    fn precedes_creation_of(&self, graph: &SceneGraph, key: &str) -> bool {
        graph.node(key).is_some_and(|node| self.precedes(&node.trace().born))
    }

    /// Whether a folded operation after this one may have created `node`.
    fn precedes_folded_creation_of(&self, node: &SceneNode) -> bool {
        let (own, listed) = (&node.trace().born, node.last_writes().and_then(|l| l.born.as_ref()));
        listed > Some(&self.op_key) || (own.as_ref() > Some(&self.op_key) && !self.precedes(own))
    }

    /// Sorts its node among the children of `parent`. `None` if that depends on a folded operation
    /// that is known only from a trace, which the base's last writes may or may not record.
    fn sort_under(&self, graph: &mut SceneGraph, parent: &str) -> Option<()> {
        graph.sort_child(parent, &self.op.key, |graph, parent, child, link| {
            let is_later =
                self.precedes(link) || graph.folded_link(parent, child, link) > Some(&self.op_key);
            (is_later || link.as_ref() <= Some(&self.op_key)).then_some(is_later)
        })
    }

    fn has_created(&self, graph: &SceneGraph) -> bool {
        let born = graph.node(&self.op.key).and_then(|node| node.trace().born.as_ref());
        born == Some(&self.op_key)
    }

    fn has_attached(&self, graph: &SceneGraph, parent: &str) -> bool {
        let link = graph.node(parent).and_then(|node| node.0.structure.children.get(&self.op.key));
        link.is_some_and(|op_key| op_key.as_ref() == Some(&self.op_key))
    }

    /// `old` is the head as it was. `graph` also has the earlier splices, whose traces must not
    /// count. Each condition is about the operations that sort later:
    /// - To create a node: nothing but writes named the key. A replay of the node applies those.
    /// - On a node that exists: it was created earlier, and not moved, replaced or removed later.
    /// - To take a node from a parent: no move to an index counted that parent's children.
    /// - To move, replace or remove: the node is a leaf that nothing named as a parent, or none of
    ///   its old and new ancestors was moved, replaced or removed.
    /// - To undo an insert: it created nothing, or its node was never moved, replaced, removed or
    ///   named as a parent, and has no other parent.
    pub(super) fn is_sound(&self, old: &SceneGraph, graph: &SceneGraph) -> bool {
        let (op, time) = (self.op, self.message().lamport_time());
        let is_settled = |key: &str, bound: fn(&Trace) -> u64| {
            old.node(key).is_none_or(|node| bound(node.trace()) <= time)
        };
        let can_leave = || graph.parents(&op.key).all(|key| is_settled(key, |t| t.shuffled));
        let Some(node) = graph.node(&op.key) else {
            if self.change.is_undone() {
                return op.otype == OpType::NodeInsert;
            }
            // A base may list a child that has no node, and a replacement takes it from there.
            let can_create = || can_leave() && self.can_join(old, graph);
            return !op.otype.may_create()
                || (old.missing().get(&op.key).named <= time && can_create());
        };
        if self.precedes_folded_creation_of(node) {
            return false;
        }
        if self.change.is_undone() {
            let is_unused = || {
                node.trace().placed.max(node.trace().listed) == 0
                    && graph.parents(&op.key).all(|parent| self.has_attached(graph, parent))
            };
            return op.otype == OpType::NodeInsert
                && (!self.has_created(graph) || (is_unused() && can_leave()));
        }
        if self.precedes(&node.trace().born) || !is_settled(&op.key, |trace| trace.placed) {
            return false;
        }
        // A later move may have been refused for a cycle through this node, or would be now.
        let makes_no_cycle = |parent: Option<&Str>| {
            let new = parent.into_iter().flat_map(|key| graph.ancestors(key).chain([key]));
            (node.children().next().is_none() && is_settled(&op.key, |trace| trace.listed))
                || graph.ancestors(&op.key).chain(new).all(|key| is_settled(key, |t| t.placed))
        };
        match op.otype {
            OpType::NodeInsert => true,
            OpType::NodeRemove => can_leave() && makes_no_cycle(None),
            _ => {
                can_leave()
                    && self.can_join(old, graph)
                    && makes_no_cycle(Some(&op.parent_in(graph)))
            }
        }
    }

    /// Whether its place under its new parent is known: no later move counted the children, and if
    /// it has an index, nothing later named the parent. A parent created later allows only an
    /// insert.
    fn can_join(&self, old: &SceneGraph, graph: &SceneGraph) -> bool {
        let parent = self.op.parent_in(graph);
        if self.precedes_creation_of(graph, &parent) {
            return self.op.otype == OpType::NodeInsert;
        }
        if self.base.follows(self.message().key())
            && let Some(node) = graph.node(&parent)
            && (node.trace().shuffled > 0 || self.precedes_folded_creation_of(node))
        {
            return false;
        }
        let bound = |trace: &Trace| self.op.index().map_or(trace.shuffled, |_| trace.listed);
        old.node(&parent).is_none_or(|node| bound(node.trace()) <= self.message().lamport_time())
    }

    /// Makes the splice, and leaves the node's properties and times for the caller to put right.
    /// `None` if it cannot tell the node's place, and `graph` must then be discarded.
    pub(super) fn make(&self, graph: &mut SceneGraph, notes: Notes) -> Option<()> {
        let (op, key) = (self.op, &self.op.key);
        if self.change.is_undone() {
            if self.has_created(graph) {
                graph.detach(key);
                graph.remove_node(key);
            }
            return Some(());
        }
        let mut note = apply(graph, op, OpContext::of(self.message(), self.index));
        let parent = op.parent_in(graph);
        if self.has_created(graph) {
            graph.table_mut().sort_last(|node| self.precedes(&node.trace().born));
            if self.precedes_creation_of(graph, &parent) {
                if self.has_attached(graph, &parent) {
                    graph.detach_from(key, &parent);
                }
                note = Some(Note::Unattached);
            }
        }
        if self.has_attached(graph, &parent) && op.index().is_none() {
            self.sort_under(graph, &parent)?;
        }
        notes(self.message(), self.index, note);
        Some(())
    }
}
