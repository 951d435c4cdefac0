//! History: the entries that checkpoints took from the journal, and some graphs to replay them
//! from.
//!
//! History is a series of parts (`part`), each one file. Only the last part grows. The `writer`
//! adds a segment to it at each checkpoint: blocks of entries, and then an `index` with a `summary`
//! of each block. A full part also has a `node_index`.

pub(crate) mod index;
pub(crate) mod node_index;
pub(crate) mod part;
pub(crate) mod summary;
pub(crate) mod writer;
