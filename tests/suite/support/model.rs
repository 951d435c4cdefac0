//! The message order, applied naively: sort everything, and fold it from nothing.

use std::collections::HashMap;

use scenelog::{
    JournalEntry, Message, OpType, OperationMeta, SceneGraph, apply_operation, rebuild_graph,
};

pub fn sorted<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<&'a Message> {
    let mut sorted: Vec<&Message> = messages.into_iter().collect();
    sorted.sort_by_key(|m| (m.lamport_time(), m.session_id(), m.id().len(), m.id()));
    sorted.dedup_by_key(|message| message.id());
    sorted
}

/// The undone ids, each with the timestamp of its undo.
pub fn undone<'a>(sorted: &[&'a Message]) -> HashMap<&'a str, f64> {
    let mut undone = HashMap::new();
    for message in sorted {
        for op in message.ops() {
            match op.otype() {
                OpType::MetaUndo => undone.insert(op.target().unwrap(), message.timestamp()),
                OpType::MetaRedo => undone.remove(op.target().unwrap()),
                _ => None,
            };
        }
    }
    undone
}

pub fn graph<'a>(messages: impl IntoIterator<Item = &'a Message>) -> SceneGraph {
    let sorted = sorted(messages);
    let (undone, mut graph) = (undone(&sorted), SceneGraph::new());
    for message in sorted {
        let mut meta = OperationMeta::new(message.lamport_time(), message.session_id());
        (meta.timestamp, meta.clock) = (message.timestamp(), message.clock().clone());
        if let Some(time) = undone.get(message.id()) {
            // It leaves the ids of the characters that it inserted.
            let mut entry = JournalEntry::new(message.clone());
            entry.deleted_at = Some(*time);
            graph = rebuild_graph(&graph, &[entry], &[], &meta).unwrap();
            continue;
        }
        for op in message.ops() {
            // One that cannot apply is skipped.
            let _ = apply_operation(&mut graph, op, &meta);
        }
    }
    graph
}
