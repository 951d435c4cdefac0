//! Checking a graph that was made with short cuts against one from a plain replay.

use foldhash::HashSet;

use super::undo_flags::UndoFlags;
use crate::ledger::Base;
use crate::scene::{MissingNodeTrace, OpKey, SceneGraph, SceneNode, Trace};

impl SceneGraph {
    /// Whether it has the scene of `plain`, order included, and no Lamport bound that is too low.
    /// `plain` must have been replayed from `base`.
    pub(crate) fn agrees_with_replay(&self, plain: &Self, base: &Base, undos: &UndoFlags) -> bool {
        let untraced = self.missing().untraced;
        // In formats 1 and 2, an insert of text that was undone left no trace.
        let undone = HashSet::from_iter(undos.targets().iter().map(|it| it.key.lamport_bound()));
        let covers =
            |ours: u64, theirs: u64| ours.max(untraced) >= theirs || undone.contains(&theirs);
        let is_same = |ours: &Option<OpKey>, theirs: &Option<OpKey>| match (ours, theirs) {
            (Some(ours), None) => base.holds(&ours.key().id),
            (None, Some(theirs)) => theirs.key().lamport_time < untraced,
            _ => ours == theirs,
        };
        let has_node = |plain: &SceneNode| {
            let Some(node) = self.node(plain.key()).filter(|node| *node == plain) else {
                return false;
            };
            let bounds = |node: &SceneNode| {
                let Trace { placed, listed, shuffled, .. } = *node.trace();
                [placed, listed, shuffled, node.0.written]
            };
            let mut links = node.0.structure.children.iter().zip(plain.0.structure.children.iter());
            let paths =
                |node: &SceneNode| Vec::from_iter(node.0.properties.iter().map(|p| p.0.clone()));
            // A prune changes the order of properties, and empties tombstones.
            (plain.last_writes().is_some() || plain.is_deleted() || paths(node) == paths(plain))
                && (plain.is_deleted() || node.0.texts == plain.0.texts)
                && is_same(&node.trace().born, &plain.trace().born)
                && links.all(|((_, ours), (_, theirs))| is_same(ours, theirs))
                && bounds(node).into_iter().zip(bounds(plain)).all(|(a, b)| covers(a, b))
        };
        // Once `plain` has one trace for all missing nodes, its traces by key are not exact.
        let is_exact = plain.missing().all == MissingNodeTrace::default();
        let mut missing = plain.missing().by_key.iter().filter(|(key, _)| !self.has_node(key));
        let keys = || plain.nodes().map(SceneNode::key);
        (self.root_key(), self.node_count()) == (plain.root_key(), plain.node_count())
            && plain.nodes().all(has_node)
            // A prune changes this order, even that of the store whose base this one has taken.
            && (base.entries > 0
                || plain.nodes().any(|node| node.last_writes().is_some())
                || self.nodes().map(SceneNode::key).eq(keys()))
            && (!is_exact || missing.all(|(key, theirs)| {
                let ours = self.missing().get(key);
                covers(ours.written, theirs.written) && covers(ours.named, theirs.named)
            }))
    }
}
