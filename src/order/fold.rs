//! Applying one message as a store does: operations that cannot apply are skipped.

use super::undo_flags::UndoFlags;
use crate::apply::dispatch::apply;
use crate::apply::{Note, OpContext};
use crate::message::{Message, Operation};
use crate::scene::SceneGraph;

/// A callback that is told what became of each operation, by its index. The last call counts.
pub(crate) type Notes<'a> = &'a mut dyn FnMut(&Message, usize, Option<Note>);

/// A message that takes effect, because it has arrived or is redone, or one that is undone.
#[derive(Clone)]
pub(crate) struct Change {
    pub(crate) message: Message,
    pub(crate) is_undone: bool,
}

/// Whether a message is more than undos and redos. An edit without operations counts.
pub(crate) fn has_effect(message: &Message) -> bool {
    !message.has_meta() || message.ops().iter().any(|op| !op.otype.is_meta())
}

/// Applies the operations that are `wanted`, and skips what cannot apply.
#[inline]
pub(crate) fn apply_where(
    graph: &mut SceneGraph,
    message: &Message,
    wanted: impl Fn(&Operation) -> bool,
    notes: Notes,
) {
    for (index, op) in message.ops().iter().enumerate() {
        if !op.otype.is_meta() && wanted(op) {
            notes(message, index, apply(graph, op, OpContext::of(message, index)));
        }
    }
}

/// Applies all of a message, unless it is undone.
#[inline]
pub(crate) fn fold(graph: &mut SceneGraph, message: &Message, undos: &UndoFlags, notes: Notes) {
    if undos.undone_at(message.id()).is_none() {
        apply_where(graph, message, |_| true, notes);
    }
}
