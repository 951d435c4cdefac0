//! Recording a graph's last writes as a prune folds operations into it, and reading them later.

use std::sync::Arc;

use super::graph::SceneGraph;
use super::last_writes::{LastWrites, OpKeyRef, is_after};
use super::node::SceneNode;
use super::trace::OpKey;
use crate::collections::{Str, raise};
use crate::message::{Message, OpType, Operation, SortKey};

impl Operation {
    /// The properties that it overwrites, whatever they hold. Its paths must not be in a blob.
    pub(crate) fn overwritten_paths(&self) -> impl Iterator<Item = &Str> {
        let members = self.value.as_object().filter(|_| self.otype.may_create());
        let members = members.into_iter().flat_map(|object| object.0.iter().map(|(path, _)| path));
        members.chain(self.otype.is_set().then_some(&self.path))
    }
}

impl SceneNode {
    pub(crate) fn last_writes(&self) -> Option<&LastWrites> {
        self.0.structure.last_writes.as_deref()
    }

    fn holds_any(&self) -> bool {
        self.0.properties.len() > 0 || self.0.texts.is_some()
    }

    fn last_writes_mut(&mut self) -> &mut LastWrites {
        Arc::make_mut(self.structure_mut().last_writes.get_or_insert_default())
    }

    /// Whether the base has the node, although it is created after `origin`.
    pub(crate) fn is_born_after(&self, origin: OpKeyRef) -> bool {
        // A late insert that is not folded may have taken the creation over.
        let own = self.trace().born.as_ref();
        is_after(self.last_writes().and_then(|last| last.born.as_ref()), origin)
            && (own.is_none() || is_after(own, origin))
    }

    /// Whether a folded operation after `origin` has overwritten the property `path`.
    pub(crate) fn is_overwritten_after(&self, path: &str, origin: OpKeyRef) -> bool {
        self.last_writes().is_some_and(|last| last.overwrites_after(path, origin))
    }

    /// Makes `guard` cover the sets on this node that its last writes do not record.
    fn raise_guard(&mut self) {
        if self.lamport_time() > self.last_writes().map_or(0, LastWrites::lamport_time) {
            self.last_writes_mut().guard = self.lamport_time();
        }
    }
}

impl SceneGraph {
    /// The node `key`, if it is created before `origin` in the message order.
    pub(crate) fn node_at(&self, key: &str, origin: Option<OpKeyRef>) -> Option<&SceneNode> {
        self.node(key).filter(|node| origin.is_none_or(|origin| !node.is_born_after(origin)))
    }

    /// The folded operation that attached `child` to `parent`, if that decides its place among the
    /// children. `link` is what the trace of `parent` says attached it.
    pub(crate) fn folded_link(
        &self,
        parent: &SceneNode,
        child: &str,
        link: &Option<OpKey>,
    ) -> Option<&OpKey> {
        let attached = self.node(child)?.last_writes()?.attached.as_ref()?;
        let is_in_order = parent.last_writes()?.shuffled.as_ref() < Some(attached);
        (is_in_order && link.as_ref().is_none_or(|link| link == attached)).then_some(attached)
    }

    /// This must be called before `op` is folded into this graph.
    pub(crate) fn prepare_fold(&mut self, op: &Operation) {
        self.node_mut(&op.key).into_iter().for_each(SceneNode::raise_guard);
    }

    /// Records `op` in the last writes. It must have been folded into this graph, and not skipped.
    pub(crate) fn record_fold(&mut self, op: &Operation, op_key: &OpKey) {
        let parent = op.parent_in(self);
        let link = self.node(&parent).and_then(|node| node.0.structure.children.get(&op.key));
        let has_attached = link.is_some_and(|link| link.as_ref() == Some(op_key));
        let Some(node) = self.node_mut(&op.key) else { return };
        let has_created = node.trace().born.as_ref() == Some(op_key);
        let last = node.last_writes_mut();
        if op.otype.is_set() && op_key.key().lamport_time < last.guard {
            return;
        }
        if has_created {
            last.born = Some(op_key.clone());
        }
        if has_attached {
            last.attached = Some(op_key.clone());
        }
        if matches!(op.otype, OpType::NodeReplace | OpType::NodeRemove) {
            raise(&mut last.cleared, op_key);
            let later = last.overwritten.iter().filter(|(_, other)| *other > op_key);
            last.overwritten = later.map(|(path, other)| (path.clone(), other.clone())).collect();
        } else {
            for path in op.overwritten_paths() {
                match last.overwritten.get_mut(path) {
                    Some(other) if *other > *op_key => {}
                    Some(other) => *other = op_key.clone(),
                    None => last.overwritten.insert(path.clone(), op_key.clone()),
                }
            }
        }
        let is_set = op.otype.is_set() || op.otype == OpType::NodeReplace;
        if is_set {
            last.set_at = last.set_at.max(op_key.key().lamport_time);
        }
        if is_set || !op.otype.is_structural() || op.overwritten_paths().next().is_some() {
            raise(&mut last.updated, op_key);
        }
        if has_attached && let Some(parent) = self.node_mut(&parent) {
            let last = parent.last_writes_mut();
            raise(&mut last.joined, op_key);
            if op.index().is_some() {
                raise(&mut last.shuffled, op_key);
            }
        }
    }

    fn change_nodes(
        &mut self,
        is_selected: impl Fn(&SceneNode) -> bool,
        change: impl Fn(&mut SceneNode),
    ) {
        let selected = self.table().iter().filter(|(_, node)| is_selected(node));
        for key in Vec::from_iter(selected.map(|(key, _)| key.clone())) {
            self.node_mut(&key).into_iter().for_each(&change);
        }
    }

    /// The tombstones that hold a write which sorts after their removal, each with its last write.
    pub(crate) fn written_tombstones(&self) -> impl Iterator<Item = (&str, &OpKey)> {
        let holding = self.nodes().filter(|node| node.is_deleted() && node.holds_any());
        holding.filter_map(|node| {
            let last = node.last_writes().filter(|last| last.updated > last.cleared)?;
            Some((node.key(), last.updated.as_ref()?))
        })
    }

    /// Drops the properties of the tombstones in a base, except those that are `spared`. Only
    /// `node.replace` can bring one back now, and that keeps only the writes that sort after it.
    pub(crate) fn empty_tombstones(&mut self, spared: impl Fn(&str) -> bool) {
        let is_selected =
            |node: &SceneNode| node.is_deleted() && node.holds_any() && !spared(node.key());
        self.change_nodes(is_selected, |node| node.data_mut().retain(|_| false));
    }

    /// Copies the last writes and emptied tombstones of `base`, all of whose messages it must hold.
    pub(crate) fn adopt_base(&mut self, base: &Self) {
        let is_emptied = |node: &SceneNode, old: &SceneNode| {
            node.is_deleted() && old.is_deleted() && !old.holds_any()
        };
        let differs = |node: &SceneNode| {
            base.node(node.key()).is_some_and(|old| {
                node.last_writes() != old.last_writes()
                    || (is_emptied(node, old) && node.holds_any())
            })
        };
        self.change_nodes(differs, |node| {
            let Some(old) = base.node(node.key()) else { return };
            node.structure_mut().last_writes = old.0.structure.last_writes.clone();
            if is_emptied(node, old) {
                node.data_mut().retain(|_| false);
            }
        });
    }

    /// Prepares it to be a base, although it holds the unfolded operations up to `cut`. A base keeps no
    /// traces, so this brings the nodes' last writes into line with them.
    pub(crate) fn prepare_as_base(&mut self, cut: Option<&SortKey>) {
        let is_reborn = |node: &SceneNode| {
            let born = &node.trace().born;
            born.is_some() && node.last_writes().is_some_and(|last| last.born != *born)
        };
        self.change_nodes(is_reborn, |node| {
            node.last_writes_mut().born = node.trace().born.clone()
        });
        let is_updated_since = |node: &SceneNode| {
            let updated = node.last_writes().and_then(|last| last.updated.as_ref()).map(OpKey::key);
            updated.is_some_and(|key| Some(key) <= cut && key.lamport_bound() < node.0.written)
        };
        self.change_nodes(is_updated_since, |node| node.last_writes_mut().updated = None);
        let mut unrecorded = Vec::new();
        for (parent, node) in self.table().iter() {
            for (key, link) in node.0.structure.children.iter() {
                let attached = || self.node(key)?.last_writes()?.attached.as_ref();
                let link = link.as_ref().filter(|link| attached() != Some(link));
                unrecorded.extend(link.map(|link| (parent.clone(), key.clone(), link.clone())));
            }
        }
        for (parent, key, link) in unrecorded {
            // The child may have gone to an index, so the order up to its operation is lost. The order
            // after that must stay, since the entries that follow `cut` may need it.
            if let Some(last) = self.existing_last_writes(&parent) {
                raise(&mut last.joined, &link);
                raise(&mut last.shuffled, &link);
            }
            if let Some(last) = self.existing_last_writes(&key) {
                last.attached = None;
            }
        }
    }

    fn existing_last_writes(&mut self, key: &str) -> Option<&mut LastWrites> {
        self.node(key)?.last_writes()?;
        self.node_mut(key).map(SceneNode::last_writes_mut)
    }

    /// Whether `message` would have another effect on this base if that had no last writes.
    pub(crate) fn needs_last_writes(&self, message: &Message) -> bool {
        let last_writes = |key: &str| self.node(key).and_then(SceneNode::last_writes);
        message.ops().iter().enumerate().filter(|(_, op)| !op.otype.is_meta()).any(|(index, op)| {
            let own = last_writes(&op.key).into_iter().flat_map(|last| [&last.born, &last.updated]);
            let parent = last_writes(&op.parent_in(self)).filter(|_| op.otype.is_structural());
            let mut op_keys =
                own.chain(parent.into_iter().flat_map(|last| [&last.born, &last.joined]));
            op_keys.any(|op_key| is_after(op_key.as_ref(), (message.key(), index)))
        })
    }

    /// A copy for a base that no message sorts before, or for a format that has no last writes.
    pub(crate) fn without_last_writes(&self) -> Self {
        let mut graph = self.clone();
        let forget = |node: &mut SceneNode| node.structure_mut().last_writes = None;
        graph.change_nodes(|node| node.last_writes().is_some(), forget);
        graph
    }
}

impl SceneNode {
    /// For a node of the base: the timestamp of the last write to `path` if that is known, or else an
    /// earlier one.
    pub(crate) fn written_no_earlier_than(&self, path: &str) -> f64 {
        let keys = self
            .last_writes()
            .and_then(|last| last.updated.as_ref().zip(last.overwritten.get(path)));
        let is_last = self.properties().nth(1).is_none()
            || keys.is_some_and(|(any, own)| any.key() == own.key());
        if is_last { self.updated_at() } else { self.created_at() }
    }
}
