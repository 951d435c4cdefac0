//! Large values, each stored once, in packs.

pub(crate) mod packs;
pub(crate) mod spans;
pub(crate) mod table;
pub(crate) mod unresolved;
pub(crate) mod writer;
