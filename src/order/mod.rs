//! The law: messages in order, undo marks, rewind and replay. No I/O.

pub(crate) mod by_node;
pub(crate) mod comparison;
pub(crate) mod fold;
pub(crate) mod footprint;
pub(crate) mod messages;
pub(crate) mod splice;
pub(crate) mod touches;
pub(crate) mod undo_flags;
pub(crate) mod window;
