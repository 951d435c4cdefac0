//! The snapshot's header, which ties it to the journal.

use serde::{Deserialize, Serialize};

use crate::storage::{FORMAT_VERSION, random_token};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Header {
    /// The format's version, which comes first in every format.
    pub(crate) format: u32,
    /// The store's random id, which every checksum in every file covers.
    pub(crate) store: u64,
    /// Random for each checkpoint.
    pub(crate) token: u64,
    /// Where the journal ended when the checkpoint began.
    pub(crate) journal: Cursor,
}

impl Header {
    pub(crate) fn new(store: u64, journal: Cursor) -> Self {
        Self { format: FORMAT_VERSION, store, token: random_token(), journal }
    }
}

/// A point in the journal, between two commits. The journal's own header is the point where it
/// starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// The token of the checkpoint that last trimmed the journal.
    pub(crate) token: u64,
    /// The number of the next commit.
    pub(crate) commit: u64,
}
