//! Applying one message as a store does: operations that cannot apply are skipped.

use super::undo_flags::UndoFlags;
use crate::apply::dispatch::{apply, apply_undone};
use crate::apply::{Note, OpContext};
use crate::message::{Message, Operation};
use crate::scene::SceneGraph;

/// A callback that is told what became of each operation, by its index. The last call counts.
pub(crate) type Notes<'a> = &'a mut dyn FnMut(&Message, usize, Option<Note>);

/// What a message does to a graph.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Full,
    /// It is undone, and leaves only the characters that it inserted, as deleted ones.
    DeletedText,
    None,
}

impl Effect {
    #[inline]
    pub(crate) fn of(message: &Message, undos: &UndoFlags) -> Self {
        match undos.undone_at(message.id()) {
            None if has_effect(message) => Self::Full,
            Some(_) if message.inserts_text() => Self::DeletedText,
            _ => Self::None,
        }
    }
}

/// A message whose effect changes, because it has arrived, or is undone or redone.
#[derive(Clone)]
pub(crate) struct Change {
    pub(crate) message: Message,
    pub(crate) effect: Effect,
}

impl Change {
    pub(crate) fn is_undone(&self) -> bool {
        self.effect != Effect::Full
    }
}

/// Whether a message is more than undos and redos. An edit without operations counts.
pub(crate) fn has_effect(message: &Message) -> bool {
    !message.has_meta() || message.ops().iter().any(|op| !op.otype.is_meta())
}

/// Applies one operation of a message that has this effect. One that is undone gets no note.
#[inline]
pub(crate) fn apply_with(
    graph: &mut SceneGraph,
    op: &Operation,
    (message, index): (&Message, usize),
    effect: Effect,
    notes: Notes,
) {
    match effect {
        Effect::Full => notes(message, index, apply(graph, op, OpContext::of(message, index))),
        Effect::DeletedText => apply_undone(graph, op, OpContext::of(message, index)),
        Effect::None => {}
    }
}

/// Applies the operations that are `wanted`, and skips what cannot apply.
#[inline]
pub(crate) fn apply_where(
    graph: &mut SceneGraph,
    message: &Message,
    effect: Effect,
    wanted: impl Fn(&Operation) -> bool,
    notes: Notes,
) {
    for (index, op) in message.ops().iter().enumerate() {
        if !op.otype.is_meta() && wanted(op) {
            apply_with(graph, op, (message, index), effect, notes);
        }
    }
}

/// Applies all of a message, as far as it is not undone.
#[inline]
pub(crate) fn fold(graph: &mut SceneGraph, message: &Message, undos: &UndoFlags, notes: Notes) {
    apply_where(graph, message, Effect::of(message, undos), |_| true, notes);
}
