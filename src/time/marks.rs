//! The operation that labels a moment, and the hashes by which history finds a label.

use super::episodes;
use crate::ledger::Record;
use crate::message::operation::NOWHERE;
use crate::message::{Message, OpType, Operation};
use crate::scene::SceneGraph;

pub(crate) const NODE: &str = "$marks";
pub(crate) const LABEL: &str = "label";
/// A longer label has no hash, since history may hold only a reference to it.
const LONGEST_HASHED: usize = 1024;

impl Operation {
    pub(crate) fn is_mark(&self) -> bool {
        self.otype == OpType::StringSet && (self.key(), self.path()) == (NODE, LABEL)
    }

    /// Whether it is about the recording, rather than a sample of it: a mark, a part of an episode,
    /// an undo or a redo. These may be added afterwards, in any order.
    pub(crate) fn is_annotation(&self) -> bool {
        self.otype.is_meta() || self.key() == NODE || episodes::is_node(self.key())
    }

    /// The label, if this is the operation that makes a [`Mark`](crate::Mark).
    pub(crate) fn mark_label(&self) -> Option<String> {
        self.is_mark().then(|| self.value.as_str())?.map(Into::into)
    }
}

impl Message {
    pub(crate) fn is_annotation(&self) -> bool {
        self.ops().iter().all(Operation::is_annotation)
    }
}

/// The operations that add a mark to `graph`.
pub(crate) fn operations(graph: &SceneGraph, label: &str) -> Vec<Operation> {
    let insert = Operation::node_insert(NODE, "Group").with_parent(NOWHERE);
    let insert = (!graph.has_node(NODE)).then_some(insert);
    insert.into_iter().chain([Operation::string_set(NODE, LABEL, label)]).collect()
}

pub(crate) fn label_hash(label: &str) -> Option<u32> {
    (label.len() <= LONGEST_HASHED).then(|| crc32fast::hash(label.as_bytes()))
}

/// The hashes of the labels in `records`, sorted and without repeats.
pub(crate) fn label_hashes(records: &[Record]) -> Vec<u32> {
    let labels = records.iter().flat_map(|r| r.message.ops()).filter_map(Operation::mark_label);
    let mut hashes = Vec::from_iter(labels.filter_map(|label| label_hash(&label)));
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}
