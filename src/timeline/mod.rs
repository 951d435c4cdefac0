//! The law: messages in order, undo marks, rewind and replay. No I/O.

pub(crate) mod by_node;
pub(crate) mod fold;
pub(crate) mod marks;
mod messages;
mod splice;
pub(crate) mod window;
