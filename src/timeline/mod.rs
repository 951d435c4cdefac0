//! The law: messages in order, undo marks, rewind and replay. No I/O.

pub(crate) mod marks;
pub(crate) mod window;
