//! What a store says about a message that it was given.

use crate::apply::note::Note;
use crate::model::message::Message;

/// What became of one message. It describes the moment of the commit: a message that arrives later
/// and sorts earlier can make a skipped operation apply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// The message.
    pub message: Message,
    /// Its place in arrival order, counted from 1. `None` if it was already stored.
    pub position: Option<u64>,
    /// The operations that did not simply take effect, each with its index in the message.
    pub notes: Vec<(usize, Note)>,
    /// Whether it sorts before something in the base, and so was applied on top of the base.
    pub behind_base: bool,
    /// Whether it is undone, as it is at once when its undo arrived first.
    pub undone: bool,
}

impl Receipt {
    pub(super) fn new(message: Message, position: Option<u64>) -> Self {
        Self { message, position, notes: Vec::new(), behind_base: false, undone: false }
    }

    /// Whether the store already had the message.
    pub fn is_duplicate(&self) -> bool {
        self.position.is_none()
    }
}
