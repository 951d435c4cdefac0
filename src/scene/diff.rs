//! What differs between two graphs.

use foldhash::HashMap;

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
    /// If it has moved, the key of its parent before and after, or `None` where it had no parent. Only
    /// [`diff_with_moves`](SceneGraph::diff_with_moves) looks for this.
    pub moved: Option<[Option<String>; 2]>,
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

    /// If the children that it kept are in another order, the part of the list that differs, before
    /// and after.
    pub fn reordered(&self) -> Option<[Vec<&str>; 2]> {
        let (before, after) = (self.before.as_ref()?, self.after.as_ref()?);
        let [old, new] = [(before, after), (after, before)]
            .map(|(one, other)| Vec::from_iter(one.children().filter(|key| has_child(other, key))));
        let first = old.iter().zip(&new).position(|(old, new)| old != new)?;
        let last = old.iter().zip(&new).rposition(|(old, new)| old != new)?;
        Some([old, new].map(|keys| keys[first..=last].to_vec()))
    }
}

impl SceneGraph {
    /// The nodes that differ between this graph and `after`, sorted by key. Unlike `==`, this tells
    /// of a change to a tombstone's properties.
    pub fn diff(&self, after: &Self) -> Vec<NodeChange> {
        self.changed_keys(after).into_iter().map(|key| self.change_of(key, after)).collect()
    }

    /// As [`diff`](Self::diff), but it also lists the nodes that have [moved](NodeChange::moved). A move
    /// leaves its node as it is, so `diff` has only the two parents.
    ///
    /// ```
    /// use scenelog::{Operation, Store};
    ///
    /// let mut robot = Store::in_memory()?.session("robot")?;
    /// robot.edit(Operation::node_insert("hand", "Group"))?;
    /// robot.edit(Operation::node_insert("cup", "Mesh"))?;
    /// let before = robot.graph();
    /// robot.edit(Operation::node_move("cup").with_parent("hand"))?;
    ///
    /// let cup = &before.diff_with_moves(&robot.graph())[0];
    /// assert_eq!(cup.moved, Some([Some("scene".into()), Some("hand".into())]));
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    pub fn diff_with_moves(&self, after: &Self) -> Vec<NodeChange> {
        let mut keys = self.changed_keys(after);
        let moves = moves([self, after], &keys);
        keys.extend(moves.keys().map(|key| key.to_string()));
        keys.sort_unstable();
        keys.dedup();
        let change = |key: String| NodeChange {
            moved: moves.get(&*key).map(|parents| parents.map(|key| key.map(String::from))),
            ..self.change_of(key, after)
        };
        keys.into_iter().map(change).collect()
    }

    fn change_of(&self, key: String, after: &Self) -> NodeChange {
        let (before, after) = (self.node(&key).cloned(), after.node(&key).cloned());
        NodeChange { key, before, after, moved: None }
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

fn has_child(node: &SceneNode, key: &str) -> bool {
    node.0.structure.children.get(key).is_some()
}

pub(crate) fn children_only_in<'a>(
    one: &'a SceneNode,
    other: Option<&'a SceneNode>,
) -> impl Iterator<Item = &'a str> {
    one.children().filter(move |key| !other.is_some_and(|other| has_child(other, key)))
}

/// Each node that is alive in both graphs and has left or joined a parent, with its parent in each.
fn moves<'a>(
    graphs: [&'a SceneGraph; 2],
    changed: &[String],
) -> HashMap<&'a str, [Option<&'a str>; 2]> {
    let is_alive = |key: &&str| graphs.iter().all(|g| g.node(key).is_some_and(|n| !n.is_deleted()));
    let mut moves = HashMap::<&str, [Option<&str>; 2]>::default();
    for (key, side) in changed.iter().flat_map(|key| [(key, 0), (key, 1)]) {
        let Some(parent) = graphs[side].node(key) else { continue };
        for child in children_only_in(parent, graphs[1 - side].node(key)).filter(is_alive) {
            moves.entry(child).or_default()[side].get_or_insert(parent.key());
        }
    }
    // In an imported graph a node may have several parents, and move to one of them.
    for (side, graph) in graphs.into_iter().enumerate() {
        if moves.values().any(|parents| parents[side].is_none()) {
            for (parent, child) in graph.nodes().flat_map(|n| n.children().map(move |c| (n, c))) {
                moves.entry(child).and_modify(|found| _ = found[side].get_or_insert(parent.key()));
            }
        }
    }
    moves
}
