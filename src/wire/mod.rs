//! vuer's dict form, in JSON and MessagePack.
//!
//! Each type says once how it is written (`encode`) and read (`decode`). A sink or a `source` turns
//! that into `json`, `msgpack` or a `tree` of values, with no copy in between. `escape` has the
//! spelling of bytes and tensors, which `serde` shares.
//!
//! `form` is the public trait. `reader` takes messages from a stream: it buffers the `input`, tries
//! the `fast_path`, and otherwise has `boundary` find where the next message ends.

mod boundary;
mod decode;
mod encode;
pub(crate) mod escape;
mod fast_path;
pub(crate) mod form;
mod input;
mod json;
pub(crate) mod msgpack;
pub(crate) mod reader;
mod serde;
mod source;
mod texts;
mod tree;
