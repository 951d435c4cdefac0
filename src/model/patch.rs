//! What turns one graph into another, order included, at a size that follows what changed.

use std::sync::Arc;

use super::Str;
use super::graph::SceneGraph;
use super::map::OrderedMap;
use super::node::{NodeData, SceneNode, Structure};
use super::value::Value;

/// The removals come first. What is then put keeps its place if it is there, and goes last if not.
#[derive(Debug, PartialEq)]
pub(crate) struct Patch {
    pub(crate) removed: Vec<Str>,
    pub(crate) nodes: Vec<NodePatch>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct NodePatch {
    /// The new node, with only the children and properties to put.
    pub(crate) node: SceneNode,
    pub(crate) removed_children: Vec<Str>,
    pub(crate) removed_properties: Vec<Str>,
}

/// As `==`, but the order of members counts too.
fn is_identical(a: &Value, b: &Value) -> bool {
    match (a, b) {
        _ if a.identity().is_some_and(|identity| Some(identity) == b.identity()) => true,
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter().zip(b.iter()).all(|(a, b)| a.0 == b.0 && is_identical(a.1, b.1))
        }
        (Value::Array(a), Value::Array(b)) if a.packed().is_none() => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| is_identical(&a, &b))
        }
        _ => a == b,
    }
}

impl NodePatch {
    /// `None` if nothing differs.
    fn between(old: &SceneNode, new: &SceneNode) -> Option<Self> {
        fn put<V: Clone>(entries: Vec<(&Str, Option<&V>, &V)>) -> OrderedMap<V> {
            entries.into_iter().map(|(key, _, new)| (key.clone(), new.clone())).collect()
        }
        let (before, after) = (&*old.0.structure, &*new.0.structure);
        let children = after.children.changes_from(&before.children, |(), ()| true);
        let properties = new.0.properties.changes_from(&old.0.properties, is_identical);
        let times = |node: &SceneNode| {
            let times = [Some(node.created_at()), Some(node.updated_at()), node.deleted_at()];
            (node.lamport_time(), times.map(|time| time.map(f64::to_bits)))
        };
        let is_same = children.is_empty()
            && properties.is_empty()
            && times(old) == times(new)
            && (&before.tag, &before.name) == (&after.tag, &after.name)
            && after.clock.0.changes_from(&before.clock.0, u64::eq).is_empty();
        if is_same {
            return None;
        }
        let structure = Arc::new(Structure { children: put(children.put), ..after.clone() });
        let (lamport_time, updated_at) = (new.lamport_time(), new.updated_at());
        let data =
            NodeData { structure, lamport_time, updated_at, properties: put(properties.put) };
        Some(Self {
            node: SceneNode(Arc::new(data)),
            removed_children: children.removed,
            removed_properties: properties.removed,
        })
    }

    fn apply(self, graph: &mut SceneGraph) {
        let Self { node: put, removed_children, removed_properties } = self;
        let key = put.0.structure.key.clone();
        let Some(node) = graph.node_mut(&key) else { return graph.set_node(put) };
        let children = node.0.structure.children.clone();
        let data = node.data_mut();
        data.structure = Arc::new(Structure { children, ..Structure::clone(&put.0.structure) });
        (data.lamport_time, data.updated_at) = (put.lamport_time(), put.updated_at());
        removed_properties.iter().for_each(|path| drop(data.properties.remove(path)));
        for (path, value) in put.0.properties.iter() {
            data.properties.insert(path.clone(), value.clone());
        }
        removed_children.iter().for_each(|child| graph.detach_from(child, &key));
        put.0.structure.children.iter().for_each(|(child, ())| _ = graph.attach(child, &key));
    }
}

impl Patch {
    /// `None` if the graphs have different roots, or more than half of the nodes differ.
    pub(crate) fn between(old: &SceneGraph, new: &SceneGraph) -> Option<Self> {
        let changes = new.table().changes_from(old.table(), |a, b| Arc::ptr_eq(&a.0, &b.0));
        // In a scene of few nodes, each may still be mostly unchanged.
        let most = (new.node_count() / 2).max(1000);
        let nodes = changes.put.into_iter().filter_map(|(_, old, new)| match old {
            Some(old) => NodePatch::between(old, new),
            None => Some(NodePatch {
                node: new.clone(),
                removed_children: Vec::new(),
                removed_properties: Vec::new(),
            }),
        });
        let nodes = Vec::from_iter(nodes.take(most + 1));
        (old.root_key() == new.root_key() && nodes.len() <= most)
            .then_some(Self { removed: changes.removed, nodes })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.nodes.is_empty()
    }

    pub(crate) fn apply(self, graph: &mut SceneGraph) {
        self.removed.iter().for_each(|key| drop(graph.remove_node(key)));
        self.nodes.into_iter().for_each(|node| node.apply(graph));
    }
}
