//! Applying operations to a graph. Pure: no I/O, and no clock but the message's.

mod collection;
pub(crate) mod dispatch;
mod node;
pub(crate) mod note;
pub(crate) mod property;
pub(crate) mod replay;
mod scalar;
mod spatial;
mod text;
