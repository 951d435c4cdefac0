//! What all operations on a property share.

use super::note::Note;
use crate::error::Skip;
use crate::model::clock::VectorClock;
use crate::model::graph::SceneGraph;
use crate::model::message::{Message, SortKey};
use crate::model::node::{NodeData, SceneNode};
use crate::model::operation::Operation;
use crate::model::trace::{Stray, Tick};
use crate::model::value::Value;

/// What an operation takes from its message.
#[derive(Clone, Copy)]
pub(crate) struct Stamp<'a> {
    pub(crate) lamport_time: u64,
    pub(crate) timestamp: f64,
    pub(crate) clock: &'a VectorClock,
    /// The message's key and the operation's index, if it is in a message.
    pub(crate) origin: Option<(&'a SortKey, usize)>,
}

impl<'a> Stamp<'a> {
    pub(crate) fn of(message: &'a Message, index: usize) -> Self {
        let (lamport_time, timestamp) = (message.lamport_time(), message.timestamp());
        Self {
            lamport_time,
            timestamp,
            clock: message.clock(),
            origin: Some((message.key(), index)),
        }
    }

    pub(super) fn tick(self) -> Option<Tick> {
        self.origin.map(|(key, index)| Tick::new(key, index))
    }

    /// What its trace says.
    pub(super) fn since(self) -> u64 {
        self.lamport_time.saturating_add(1)
    }

    /// Leaves the trace of an operation on the node's properties.
    pub(super) fn write(self, node: &mut SceneNode) -> &mut NodeData {
        let node = node.data_mut();
        node.written = node.written.max(self.since());
        node
    }
}

/// The property's new value, or `None` if the current one was changed in place.
pub(super) type Edited = Result<Option<Value>, Skip>;

#[cold]
fn missing(graph: &mut SceneGraph, op: &Operation, stamp: Stamp) -> Option<Note> {
    graph.add_stray(&op.key, Stray { written: stamp.since(), named: 0 });
    Some(Note::Skipped(Skip::MissingNode))
}

/// Every `*.set`. As in vuer, the guard is the node's Lamport time, not the property's.
pub(super) fn set(graph: &mut SceneGraph, op: &Operation, stamp: Stamp) -> Option<Note> {
    let Some(node) = graph.node_mut(&op.key) else { return missing(graph, op, stamp) };
    let node = stamp.write(node);
    if stamp.lamport_time < node.lamport_time {
        return Some(Note::Superseded);
    }
    match node.properties.get_mut(&op.path) {
        Some(current) => *current = op.value.clone(),
        None => node.properties.insert(op.path.clone(), op.value.clone()),
    }
    node.lamport_time = stamp.lamport_time;
    node.updated_at = stamp.timestamp;
    None
}

pub(super) fn edit(
    graph: &mut SceneGraph,
    op: &Operation,
    stamp: Stamp,
    change: fn(&Operation, Option<&mut Value>) -> Edited,
) -> Option<Note> {
    let Some(node) = graph.node_mut(&op.key) else { return missing(graph, op, stamp) };
    let node = stamp.write(node);
    match change(op, node.properties.get_mut(&op.path)) {
        Ok(Some(value)) => node.properties.insert(op.path.clone(), value),
        Ok(None) => {}
        Err(reason) => return Some(Note::Skipped(reason)),
    }
    node.updated_at = stamp.timestamp;
    None
}

pub(super) fn wrong_type(expected: &'static str, found: &Value) -> Skip {
    Skip::WrongType { expected, found: found.kind() }
}

/// For the operations that take a property of any other type.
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
