//! What turns one graph into another, order and traces included, at a size that follows what changed.

use std::sync::Arc;

use super::graph::SceneGraph;
use super::node::{NodeData, SceneNode, Structure};
use super::text_runs::TextRuns;
use super::trace::MissingNodeTraces;
use crate::collections::Str;
use crate::collections::ordered_map::{Changes, OrderedMap, Places};
use crate::value::Value;

/// Removals apply first. Then the entries are put: a known key keeps its place, and a new one goes
/// last. Moves to other places apply last.
#[derive(Debug, PartialEq)]
pub(crate) struct Patch {
    pub(crate) table: Edits,
    pub(crate) nodes: Vec<NodePatch>,
    /// The new traces of missing nodes; `None` if they stay as they are.
    pub(crate) missing: Option<Arc<MissingNodeTraces>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct NodePatch {
    /// The new node, with only the children, properties and runs to put. Runs that go are put as empty.
    pub(crate) node: SceneNode,
    pub(crate) children: Edits,
    pub(crate) properties: Edits,
}

/// What happens to one map, apart from the entries to put.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Edits {
    pub(crate) removed: Vec<Str>,
    pub(crate) places: Places,
}

fn split<V: Clone>(Changes { removed, put, places }: Changes<V>) -> (OrderedMap<V>, Edits) {
    (put.iter().map(|put| (put.key.clone(), put.new.clone())).collect(), Edits { removed, places })
}

/// As `==`, but the order of members counts too.
fn is_identical(a: &Value, b: &Value) -> bool {
    match (a, b) {
        _ if a.address().is_some_and(|address| Some(address) == b.address()) => true,
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter().zip(b.iter()).all(|(a, b)| a.0 == b.0 && is_identical(a.1, b.1))
        }
        (Value::Array(a), Value::Array(b)) if a.packed().is_none() => a.matches(b, is_identical),
        _ => a == b,
    }
}

impl NodePatch {
    /// `None` if nothing differs.
    fn between(old: &SceneNode, new: &SceneNode) -> Option<Self> {
        let (before, after) = (&*old.0.structure, &*new.0.structure);
        let children = after.children.changes_from(&before.children, PartialEq::eq);
        let properties = new.0.properties.changes_from(&old.0.properties, is_identical);
        let is_new =
            |(path, runs): &(&Str, &TextRuns)| old.0.runs(path).is_none_or(|it| !it.is_same(runs));
        let put = new.0.texts().filter(is_new).map(|(path, runs)| (path.clone(), runs.clone()));
        let gone = old.0.texts().filter(|(path, _)| new.0.runs(path).is_none());
        let texts = OrderedMap::from_iter(
            put.chain(gone.map(|(path, _)| (path.clone(), TextRuns::default()))),
        );
        let times = |node: &SceneNode| {
            let times = [Some(node.created_at()), Some(node.updated_at()), node.deleted_at()];
            (node.lamport_time(), node.0.written, times.map(|time| time.map(f64::to_bits)))
        };
        let is_same = children.is_empty()
            && properties.is_empty()
            && texts.len() == 0
            && times(old) == times(new)
            && (&before.tag, &before.name, &before.trace, &before.last_writes)
                == (&after.tag, &after.name, &after.trace, &after.last_writes)
            && after.clock.0.changes_from(&before.clock.0, u64::eq).is_empty();
        if is_same {
            return None;
        }
        let ((put_children, children), (put, properties)) = (split(children), split(properties));
        let structure = Arc::new(Structure { children: put_children, ..after.clone() });
        let texts = (texts.len() > 0).then(|| Arc::new(texts));
        let data = NodeData { structure, properties: put, texts, ..*new.0 };
        Some(Self { node: SceneNode(Arc::new(data)), children, properties })
    }

    fn apply(self, graph: &mut SceneGraph) {
        let Self { node: put, children, properties } = self;
        let key = put.0.structure.key.clone();
        let Some(node) = graph.node_mut(&key) else { return graph.set_node(put) };
        let kept = node.0.structure.children.clone();
        let data = node.data_mut();
        data.structure =
            Arc::new(Structure { children: kept, ..Structure::clone(&put.0.structure) });
        (data.lamport_time, data.updated_at) = (put.lamport_time(), put.updated_at());
        data.written = put.0.written;
        properties.removed.iter().for_each(|path| drop(data.properties.remove(path)));
        for (path, value) in put.0.properties.iter() {
            data.properties.insert(path.clone(), value.clone());
        }
        properties.places.iter().for_each(|(path, index)| data.properties.move_to(path, *index));
        for (path, runs) in put.0.texts() {
            if runs.count() == 0 {
                data.forget_runs(path)
            } else {
                data.set_runs(path, runs.clone())
            }
        }
        children.removed.iter().for_each(|child| graph.detach_from(child, &key));
        for (child, op_key) in put.0.structure.children.iter() {
            if let Some(children) = graph.link(child, &key) {
                children.insert(child.clone(), op_key.clone());
            }
        }
        children.places.iter().for_each(|(child, index)| graph.move_child(&key, child, *index));
    }
}

impl Patch {
    /// `None` if the graphs have different roots, or more than half of the nodes differ.
    pub(crate) fn between(old: &SceneGraph, new: &SceneGraph) -> Option<Self> {
        let Changes { removed, put, places } =
            new.table().changes_from(old.table(), |a, b| Arc::ptr_eq(&a.0, &b.0));
        // In a scene of few nodes, each may still be mostly unchanged.
        let most = (new.node_count() / 2).max(1000);
        let nodes = put.into_iter().filter_map(|put| match put.old {
            Some(old) => NodePatch::between(old, put.new),
            None => {
                let (children, properties) = Default::default();
                Some(NodePatch { node: put.new.clone(), children, properties })
            }
        });
        let nodes = Vec::from_iter(nodes.take(most + 1));
        let missing = (old.missing() != new.missing()).then(|| new.missing().clone());
        let patch = Self { table: Edits { removed, places }, nodes, missing };
        (old.root_key() == new.root_key() && patch.nodes.len() <= most).then_some(patch)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.table.removed.is_empty() && self.nodes.is_empty() && self.missing.is_none()
    }

    pub(crate) fn apply(self, graph: &mut SceneGraph) {
        self.table.removed.iter().for_each(|key| drop(graph.remove_node(key)));
        self.nodes.into_iter().for_each(|node| node.apply(graph));
        self.table.places.iter().for_each(|(key, index)| graph.table_mut().move_to(key, *index));
        self.missing.into_iter().for_each(|missing| graph.set_missing(missing));
    }
}
