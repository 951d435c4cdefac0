//! Finds the moves between two graphs. A move leaves its node as it is, so the graphs' own diff has
//! only the two parents.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::{ChangeKind, NodeChange, SceneGraph, SceneNode};

/// A node that differs between two graphs, or that has another parent.
pub struct Row<'a> {
    pub kind: ChangeKind,
    pub before: Option<&'a SceneNode>,
    pub after: Option<&'a SceneNode>,
    /// `None` if it has only moved.
    pub change: Option<NodeChange>,
    /// The parent before and after; `None` where it has none.
    pub moved: Option<[Option<&'a str>; 2]>,
}

impl<'a> Row<'a> {
    pub fn key(&self) -> &'a str {
        self.after.or(self.before).map_or("", SceneNode::key)
    }

    /// The tag before, if it has changed.
    pub fn old_tag(&self) -> Option<&'a str> {
        let (old, new) = (self.before?.tag(), self.after?.tag());
        (old != new).then_some(old)
    }

    /// If the children that stayed are in another order: the stretch that differs, before and after.
    pub fn reordered(&self) -> Option<[Vec<&'a str>; 2]> {
        let (before, after) = (self.before?, self.after?);
        let [old, new] = [(before, after), (after, before)].map(|(one, other)| {
            let others: HashSet<_> = other.children().collect();
            Vec::from_iter(one.children().filter(|key| others.contains(key)))
        });
        let first = old.iter().zip(&new).position(|(old, new)| old != new)?;
        let last = old.iter().zip(&new).rposition(|(old, new)| old != new)?;
        Some([old, new].map(|keys| keys[first..=last].to_vec()))
    }
}

/// Sorted by key.
pub fn rows<'a>(before: &'a SceneGraph, after: &'a SceneGraph) -> Vec<Row<'a>> {
    let unchanged = |key: &str| Row {
        kind: ChangeKind::Changed,
        before: before.node(key),
        after: after.node(key),
        change: None,
        moved: None,
    };
    let (changes, mut rows) = (before.diff(after), BTreeMap::new());
    let moves = moves([before, after], &changes);
    for change in changes {
        let row = unchanged(&change.key);
        rows.insert(row.key(), Row { kind: change.kind(), change: Some(change), ..row });
    }
    for (key, parents) in moves {
        rows.entry(key).or_insert_with(|| unchanged(key)).moved = Some(parents);
    }
    rows.into_values().collect()
}

pub fn children_only_in<'a>(one: &'a SceneNode, other: &SceneNode) -> Vec<&'a str> {
    let others: HashSet<_> = other.children().collect();
    one.children().filter(|key| !others.contains(key)).collect()
}

/// Each node that is alive in both graphs and has left or joined a parent, with its parent in each.
fn moves<'a>(
    graphs: [&'a SceneGraph; 2],
    changes: &[NodeChange],
) -> HashMap<&'a str, [Option<&'a str>; 2]> {
    let is_alive = |key: &&str| graphs.iter().all(|g| g.node(key).is_some_and(|n| !n.is_deleted()));
    let mut moves = HashMap::<&str, [Option<&str>; 2]>::new();
    for (change, side) in changes.iter().flat_map(|change| [(change, 0), (change, 1)]) {
        let Some(parent) = graphs[side].node(&change.key) else { continue };
        let children = match graphs[1 - side].node(&change.key) {
            Some(other) => children_only_in(parent, other),
            None => parent.children().collect(),
        };
        for child in children.into_iter().filter(is_alive) {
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
