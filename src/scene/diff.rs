//! What differs between two graphs.

use super::graph::SceneGraph;
use super::node::SceneNode;
use crate::collections::Str;
use crate::value::Value;

/// A node that differs between two graphs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeChange {
    /// The node's key.
    pub key: String,
    /// The node in the first graph, if it is there; it may be a tombstone.
    pub before: Option<SceneNode>,
    /// The node in the second graph, if it is there; it may be a tombstone.
    pub after: Option<SceneNode>,
}

/// How a node changed, as someone who looks at the scene would put it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChangeKind {
    /// It was absent or a tombstone, and is now neither.
    Added,
    /// It has become absent or a tombstone.
    Removed,
    /// Its properties, children or times differ.
    Changed,
}

impl NodeChange {
    /// Whether the node came, went or changed.
    pub fn kind(&self) -> ChangeKind {
        let live = |node: &Option<SceneNode>| node.as_ref().is_some_and(|node| !node.is_deleted());
        match (live(&self.before), live(&self.after)) {
            (false, true) => ChangeKind::Added,
            (true, false) => ChangeKind::Removed,
            _ => ChangeKind::Changed,
        }
    }

    /// The properties that differ: each path, with its value before and after.
    pub fn properties(&self) -> impl Iterator<Item = (&str, Option<&Value>, Option<&Value>)> {
        let (before, after) = (self.before.as_ref(), self.after.as_ref());
        let old = before.into_iter().flat_map(SceneNode::properties);
        let old =
            old.map(move |(path, old)| (path, Some(old), after.and_then(|n| n.property(path))));
        let new = after.into_iter().flat_map(SceneNode::properties);
        let new = new.filter(move |(path, _)| before.and_then(|n| n.property(path)).is_none());
        old.filter(|(_, old, new)| old != new).chain(new.map(|(path, new)| (path, None, Some(new))))
    }
}

impl SceneGraph {
    /// The nodes that differ between this graph and `after`, sorted by key. Unlike `==`, this tells
    /// of a change to a tombstone's properties.
    pub fn diff(&self, after: &Self) -> Vec<NodeChange> {
        let change = |key: String| {
            let (before, after) = (self.node(&key).cloned(), after.node(&key).cloned());
            NodeChange { key, before, after }
        };
        self.changed_keys(after).into_iter().map(change).collect()
    }

    /// The keys of the nodes that differ, sorted. What the two graphs share is not visited.
    pub(crate) fn changed_keys(&self, after: &Self) -> Vec<String> {
        let changes = after.table().changes_from(self.table(), SceneNode::is_unchanged);
        let gone = changes.removed.iter().filter(|key| !after.has_node(key));
        let put = changes.put.iter();
        let has_only_moved = |key, new| self.node(key).is_some_and(|old| old.is_unchanged(new));
        let changed = put.filter(|put| put.old.is_some() || !has_only_moved(put.key, put.new));
        let mut keys = Vec::from_iter(gone.chain(changed.map(|put| put.key)).map(Str::to_string));
        keys.sort_unstable();
        keys
    }
}
