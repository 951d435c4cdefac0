//! Python's arguments as the core's values.
//!
//! A `reader` reads a record. It tries the `fast_path`, and otherwise has the `copier` walk the
//! object within a `budget`. `arrays` says which arrays become tensors. `message_stream` reads an
//! iterable lazily, and `arguments` has the times and the retention.

pub mod arguments;
pub mod arrays;
mod budget;
mod copier;
mod fast_path;
pub mod message_stream;
pub mod reader;
pub mod sample;
