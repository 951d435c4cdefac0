//! vuer's functions over whole messages. They apply in the order given, and all or nothing. Only a
//! store sorts messages, and skips the operations that cannot apply.

use super::dispatch::{OperationMeta, apply_operation, apply_strictly, apply_undone};
use super::property::OpContext;
use crate::error::Result;
use crate::message::{Message, Operation};
use crate::scene::{JournalEntry, SceneGraph};

/// The graph after `message`.
///
/// # Errors
/// [`CannotApply`](crate::Error::CannotApply) if any operation cannot.
pub fn apply_message(graph: &SceneGraph, message: &Message) -> Result<SceneGraph> {
    apply_messages(graph, [message])
}

/// The graph after `messages`, in the order given.
///
/// # Errors
/// [`CannotApply`](crate::Error::CannotApply) if any operation cannot.
pub fn apply_messages<'a>(
    graph: &SceneGraph,
    messages: impl IntoIterator<Item = &'a Message>,
) -> Result<SceneGraph> {
    let mut graph = graph.clone();
    for message in messages {
        apply_all(&mut graph, message)?;
    }
    Ok(graph)
}

fn each(message: &Message) -> impl Iterator<Item = (&Operation, OpContext<'_>)> {
    message.ops().iter().enumerate().map(|(index, op)| (op, OpContext::of(message, index)))
}

/// After an error, `graph` has the operations before it.
fn apply_all(graph: &mut SceneGraph, message: &Message) -> Result<()> {
    each(message).try_for_each(|(op, context)| apply_strictly(graph, op, context))
}

/// Applies `message` in place.
///
/// # Errors
/// [`CannotApply`](crate::Error::CannotApply) if any operation cannot. The graph is then unchanged.
pub fn apply_message_mut(graph: &mut SceneGraph, message: &Message) -> Result<()> {
    apply_messages_mut(graph, [message])
}

/// Applies `messages` in place, in the order given.
///
/// # Errors
/// [`CannotApply`](crate::Error::CannotApply) if any operation cannot. The graph is then unchanged.
pub fn apply_messages_mut<'a>(
    graph: &mut SceneGraph,
    messages: impl IntoIterator<Item = &'a Message>,
) -> Result<()> {
    *graph = apply_messages(graph, messages)?;
    Ok(())
}

/// `start`, then the entries that are not undone in the order given, then `pending` under `meta`.
///
/// # Errors
/// [`CannotApply`](crate::Error::CannotApply) if any operation cannot, and
/// [`Malformed`](crate::Error::Malformed) for a bad pending one.
pub fn rebuild_graph(
    start: &SceneGraph,
    entries: &[JournalEntry],
    pending: &[Operation],
    meta: &OperationMeta,
) -> Result<SceneGraph> {
    let mut graph = start.clone();
    for entry in entries {
        match entry.is_deleted() {
            true => each(&entry.message).for_each(|(op, at)| apply_undone(&mut graph, op, at)),
            false => apply_all(&mut graph, &entry.message)?,
        }
    }
    pending.iter().try_for_each(|op| apply_operation(&mut graph, op, meta))?;
    Ok(graph)
}
