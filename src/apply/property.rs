//! The context of an operation, and what all operations on a property share.

use super::note::Note;
use crate::error::Skip;
use crate::message::{Message, Operation, VectorClock};
use crate::scene::last_writes::is_after;
use crate::scene::{
    LastWrites, MissingNodeTrace, NodeData, OpKey, OpKeyRef, SceneGraph, SceneNode,
};
use crate::value::Value;

/// What an operation takes from its message.
#[derive(Clone, Copy)]
pub(crate) struct OpContext<'a> {
    pub(crate) lamport_time: u64,
    pub(crate) session_id: &'a str,
    pub(crate) timestamp: f64,
    pub(crate) clock: &'a VectorClock,
    /// The message's key and the operation's index, if it is in a message.
    pub(crate) origin: Option<OpKeyRef<'a>>,
}

impl<'a> OpContext<'a> {
    pub(crate) fn of(message: &'a Message, index: usize) -> Self {
        let (lamport_time, timestamp) = (message.lamport_time(), message.timestamp());
        let origin = Some((message.key(), index));
        Self {
            lamport_time,
            session_id: message.session_id(),
            timestamp,
            clock: message.clock(),
            origin,
        }
    }

    pub(super) fn op_key(self) -> Option<OpKey> {
        self.origin.map(|(key, index)| OpKey::new(key, index))
    }

    /// The Lamport bound that the operation leaves in traces.
    pub(super) fn lamport_bound(self) -> u64 {
        self.lamport_time.saturating_add(1)
    }

    /// Leaves the trace of an operation on the node's properties.
    pub(super) fn write(self, node: &mut SceneNode) -> &mut NodeData {
        let node = node.data_mut();
        node.written = node.written.max(self.lamport_bound());
        node
    }

    /// Whether the base has written over what this operation would write to the property `path`.
    pub(super) fn is_overwritten(self, node: &SceneNode, path: &str) -> bool {
        self.origin.is_some_and(|origin| node.is_overwritten_after(path, origin))
    }

    /// Gives the node the time of this write, unless the base has a later one.
    pub(super) fn update(self, node: &mut NodeData) {
        let last = node.structure.last_writes.as_ref().and_then(|last| last.updated.as_ref());
        if !self.origin.is_some_and(|origin| is_after(last, origin)) {
            node.updated_at = self.timestamp;
        }
    }

    /// The node `key`, if it is created before this operation in the message order.
    pub(super) fn node<'g>(
        self,
        graph: &'g mut SceneGraph,
        key: &str,
    ) -> Option<&'g mut SceneNode> {
        graph.node_mut(key).filter(|node| self.origin.is_none_or(|at| !node.is_born_after(at)))
    }
}

/// The property's new value, or `None` if the current one was changed in place.
pub(super) type EditResult = Result<Option<Value>, Skip>;

#[cold]
fn missing(graph: &mut SceneGraph, op: &Operation, context: OpContext) -> Option<Note> {
    graph.trace_missing(&op.key, MissingNodeTrace { written: context.lamport_bound(), named: 0 });
    Some(Note::Skipped(Skip::MissingNode))
}

/// Applies any `*.set`. As in vuer, it is dropped if the node, not the property, has a later
/// Lamport time. In the message order, that happens only to a set that sorts before an imported
/// node's.
pub(super) fn set(graph: &mut SceneGraph, op: &Operation, context: OpContext) -> Option<Note> {
    let Some(node) = context.node(graph, &op.key) else { return missing(graph, op, context) };
    // If the node's Lamport time comes from folded writes, their last writes decide instead.
    let is_behind =
        |last: &&LastWrites| context.origin.is_some() && node.lamport_time() <= last.lamport_time();
    let guard = node.last_writes().filter(is_behind).map(|last| last.guard);
    let is_overwritten = context.is_overwritten(node, &op.path);
    let node = context.write(node);
    if context.lamport_time < guard.unwrap_or(node.lamport_time) {
        return Some(Note::Superseded);
    }
    node.lamport_time = node.lamport_time.max(context.lamport_time);
    if is_overwritten {
        return Some(Note::Superseded);
    }
    node.overwrite(&op.path, op.value.clone());
    context.update(node);
    None
}

/// Applies an operation that works on what its property holds.
#[inline]
pub(super) fn edit(
    graph: &mut SceneGraph,
    op: &Operation,
    context: OpContext,
    change: impl FnOnce(&mut NodeData) -> Result<(), Skip>,
) -> Option<Note> {
    let Some(node) = context.node(graph, &op.key) else { return missing(graph, op, context) };
    let is_overwritten = context.is_overwritten(node, &op.path);
    let node = context.write(node);
    if is_overwritten { Some(Note::Superseded) } else { change(node).err().map(Note::Skipped) }
}

pub(super) fn wrong_type(expected: &'static str, found: &Value) -> Skip {
    Skip::WrongType { expected, found: found.kind() }
}

/// Refuses a tensor, for the operations that accept a property of any other type.
pub(super) fn refuse_tensor(current: Option<&Value>, expected: &'static str) -> Result<(), Skip> {
    match current {
        Some(tensor @ Value::Tensor(_)) => Err(wrong_type(expected, tensor)),
        _ => Ok(()),
    }
}

/// Reads a property or an operand as `expected`; `default` stands in for an absent one.
pub(super) fn read<T>(
    value: Option<&Value>,
    default: T,
    expected: &'static str,
    convert: impl Fn(&Value) -> Option<T>,
) -> Result<T, Skip> {
    value.map_or(Ok(default), |value| convert(value).ok_or_else(|| wrong_type(expected, value)))
}

/// Reads the property and the operand, which are of one type.
pub(super) fn read_both<T: Copy>(
    op: &Operation,
    current: Option<&mut Value>,
    default: T,
    expected: &'static str,
    convert: impl Fn(&Value) -> Option<T>,
) -> Result<(T, T), Skip> {
    let read = |value| read(value, default, expected, &convert);
    Ok((read(current.as_deref())?, read(Some(&op.value))?))
}
