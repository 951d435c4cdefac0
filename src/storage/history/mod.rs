//! The entries that checkpoints took from the journal, and some graphs to replay them from.
//!
//! History is a run of *parts*, a file each. Only the last one grows.

pub(crate) mod index;
pub(crate) mod legacy;
pub(crate) mod node_index;
pub(crate) mod part;
pub(crate) mod summary;
pub(crate) mod writer;
