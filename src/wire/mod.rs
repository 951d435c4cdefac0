//! vuer's dict form, in JSON and MessagePack.
//!
//! Each type says once how it is written (`encode`) and read (`decode`). A sink or a source turns
//! that into JSON, MessagePack or a [`Value`](crate::Value), with no tree in between.

mod boundary;
mod decode;
mod encode;
mod escape;
mod express;
mod extension;
pub(crate) mod form;
mod input;
mod json;
mod msgpack;
pub(crate) mod reader;
mod serde;
mod tensor;
mod tree;

/// Parsers stop here, to protect the stack. It leaves room for the containers around the deepest
/// property; the model applies the exact limits.
const MAX_DEPTH: usize = crate::limits::MAX_NESTING + 16;
