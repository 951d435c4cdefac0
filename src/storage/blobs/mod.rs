//! Large values, which are stored once and replaced by blob references everywhere else.
//!
//! The `writer` stores them in `packs`. The `table` knows which are stored and which are in memory,
//! and has the resolver that reads them back. `spans` are the sets of bytes by which a prune tells
//! which values are still needed.

pub(crate) mod packs;
pub(crate) mod spans;
pub(crate) mod table;
pub(crate) mod unresolved;
pub(crate) mod writer;

pub(crate) use self::packs::{Pack, Packs, StoredPack};
pub(crate) use self::spans::Spans;
pub(crate) use self::table::{BlobResolver, BlobTable, Repack};
pub(crate) use self::unresolved::Unresolved;
pub(crate) use self::writer::{BlobWriter, UnstoredValue};
