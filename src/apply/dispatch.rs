//! Applies one operation, by calling the function for its type.

use super::note::Note;
use super::property::{self, EditResult, OpContext};
use super::{collection, node, scalar, spatial, text};
use crate::error::{Error, Result, Skip};
use crate::limits::check_timestamp;
use crate::message::vector_clock::check_lamport_time;
use crate::message::{OpType, Operation, VectorClock};
use crate::scene::{NodeData, SceneGraph};
use crate::value::Value;

/// What an operation takes from the message that carries it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OperationMeta {
    /// What the last-write-wins guard compares.
    pub lamport_time: u64,
    /// The writer.
    pub session_id: String,
    /// What the node's times are set to, in milliseconds since the Unix epoch.
    pub timestamp: f64,
    /// The clock that a new node gets.
    pub clock: VectorClock,
}

impl OperationMeta {
    /// With an empty clock, and the present time as the timestamp.
    pub fn new(lamport_time: u64, session_id: impl Into<String>) -> Self {
        let (timestamp, clock) = (crate::platform::wall_clock::now(), VectorClock::new());
        Self { lamport_time, session_id: session_id.into(), timestamp, clock }
    }

    pub(crate) fn context(&self) -> OpContext<'_> {
        let Self { lamport_time, timestamp, ref clock, ref session_id } = *self;
        OpContext { lamport_time, session_id, timestamp, clock, origin: None }
    }
}

/// Applies one operation in place. Meta operations do nothing here: a store gives them meaning.
///
/// # Errors
/// [`Malformed`](Error::Malformed) or [`CannotApply`](Error::CannotApply). The graph is then
/// unchanged.
pub fn apply_operation(graph: &mut SceneGraph, op: &Operation, meta: &OperationMeta) -> Result<()> {
    op.validate()?;
    check_lamport_time("lamportTime", meta.lamport_time)?;
    check_timestamp("timestamp", meta.timestamp)?;
    apply_strictly(graph, op, meta.context())
}

/// As `apply`, but a skip is an error. As in vuer, removing a missing node is not.
pub(crate) fn apply_strictly(
    graph: &mut SceneGraph,
    op: &Operation,
    context: OpContext,
) -> Result<()> {
    match apply(graph, op, context) {
        Some(Note::Skipped(reason)) if op.otype != OpType::NodeRemove => Err(Error::CannotApply {
            otype: op.otype.as_str(),
            key: op.key().to_owned(),
            path: op.path().to_owned(),
            reason,
        }),
        _ => Ok(()),
    }
}

/// Applies a valid operation. One that is skipped leaves only its trace.
pub(crate) fn apply(graph: &mut SceneGraph, op: &Operation, context: OpContext) -> Option<Note> {
    use OpType::*;

    #[cfg(test)]
    crate::simulator::work::count_operation();
    let change: fn(&Operation, Option<&mut Value>) -> EditResult = match op.otype {
        MetaUndo | MetaRedo => return None,
        NodeInsert => return node::insert(graph, op, context),
        NodeRemove => return node::remove(graph, op, context),
        NodeMove => return node::move_to(graph, op, context),
        NodeReplace => return node::replace(graph, op, context),
        NumberSet | StringSet | BooleanSet | Vector3Set | EulerSet | QuaternionSet | ColorSet
        | ArraySet | ObjectSet => return property::set(graph, op, context),
        TextInit => return edit(graph, op, context, |node| text::init(node, op)),
        StringConcat | TextInsert | TextDelete => {
            return edit(graph, op, context, |node| {
                text::splice(node, op, context, false, &mut |_, _| {})
            });
        }
        NumberAdd => |op, current| scalar::number(op, current, scalar::ADD),
        NumberMultiply => |op, current| scalar::number(op, current, scalar::MULTIPLY),
        NumberMin => |op, current| scalar::number(op, current, scalar::MIN),
        NumberMax => |op, current| scalar::number(op, current, scalar::MAX),
        BooleanOr => |op, current| scalar::boolean(op, current, true),
        BooleanAnd => |op, current| scalar::boolean(op, current, false),
        ColorBlend => scalar::blend,
        Vector3Add | EulerAdd => |op, current| spatial::each(op, current, scalar::ADD),
        Vector3Multiply => |op, current| spatial::each(op, current, scalar::MULTIPLY),
        Vector3ApplyEuler => spatial::apply_euler,
        Vector3ApplyQuaternion => spatial::apply_quaternion,
        QuaternionMultiply => spatial::multiply_quaternion,
        ArrayPush => collection::push,
        ArrayUnion => collection::union,
        ArrayRemove => collection::remove,
        ObjectMerge => collection::merge,
    };
    edit(graph, op, context, |node| {
        let new = change(op, node.properties.get_mut(&op.path))?;
        new.into_iter().for_each(|value| node.overwrite(&op.path, value));
        Ok(())
    })
}

#[inline]
fn edit(
    graph: &mut SceneGraph,
    op: &Operation,
    context: OpContext,
    change: impl FnOnce(&mut NodeData) -> Result<(), Skip>,
) -> Option<Note> {
    property::edit(graph, op, context, |node| change(node).map(|()| context.update(node)))
}

/// Applies what is left of an operation that is undone: the characters that it inserted, as deleted
/// ones. The scene does not change.
pub(crate) fn apply_undone(graph: &mut SceneGraph, op: &Operation, context: OpContext) {
    if op.otype.inserts_text() {
        property::edit(graph, op, context, |node| {
            text::splice(node, op, context, true, &mut |_, _| {})
        });
    }
}
