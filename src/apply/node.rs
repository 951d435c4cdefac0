//! Creating and removing nodes.

use super::note::Note;
use super::property::{MISSING, Stamp};
use crate::model::Str;
use crate::model::graph::SceneGraph;
use crate::model::node::SceneNode;
use crate::model::operation::Operation;

pub(super) fn insert(graph: &mut SceneGraph, op: &Operation, stamp: Stamp) -> Option<Note> {
    if let Some(node) = graph.node_mut(&op.key) {
        merge_properties(node, op, stamp);
        return node.is_deleted().then_some(Note::StillRemoved);
    }
    let mut node =
        SceneNode::new(&op.key, op.tag().filter(|tag| !tag.is_empty()).unwrap_or("Group"));
    let structure = node.structure_mut();
    (structure.clock, structure.created_at) = (stamp.clock.clone(), stamp.timestamp);
    let data = node.data_mut();
    (data.lamport_time, data.updated_at) = (stamp.lamport_time, stamp.timestamp);
    merge_properties(&mut node, op, stamp);
    graph.set_node(node);
    let parent =
        Str::new(op.parent_key().filter(|key| !key.is_empty()).unwrap_or(graph.root_key()));
    (!graph.attach(&op.key, &parent)).then_some(Note::Unattached)
}

fn merge_properties(node: &mut SceneNode, op: &Operation, stamp: Stamp) {
    for (path, value) in op.value.as_object().into_iter().flat_map(|object| object.0.iter()) {
        let node = node.data_mut();
        node.properties.insert(path.clone(), value.clone());
        node.updated_at = stamp.timestamp;
    }
}

pub(super) fn remove(graph: &mut SceneGraph, op: &Operation, stamp: Stamp) -> Option<Note> {
    let Some(node) = graph.node_mut(&op.key) else { return MISSING };
    node.structure_mut().deleted_at = Some(stamp.timestamp);
    graph.detach(&op.key);
    None
}
