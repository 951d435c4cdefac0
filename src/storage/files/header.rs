//! The snapshot's header, which ties the three files together: it says where the journal ended, and
//! how much of history counts.

use serde::{Deserialize, Serialize};

use crate::storage::{FORMAT_VERSION, random_token};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Header {
    /// First in every format.
    pub(crate) format: u32,
    /// The store's random id, which every row of every file carries.
    pub(crate) store: u64,
    /// Random for each checkpoint.
    pub(crate) token: u64,
    /// Where the journal ended when the checkpoint began.
    pub(crate) journal: Cursor,
    pub(crate) history: Extent,
}

impl Header {
    pub(crate) fn new(store: u64, journal: Cursor, history: Extent) -> Self {
        Self { format: FORMAT_VERSION, store, token: random_token(), journal, history }
    }
}

/// A point in the journal, between two commits. The journal's own header is the one where it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// The token of the checkpoint that last trimmed the journal.
    pub(crate) token: u64,
    /// The number of the next commit.
    pub(crate) commit: u64,
}

/// How much of a history file counts. Segments past it are left from an interrupted checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    /// How many times the file has been replaced by a new one.
    pub(crate) epoch: u64,
    pub(super) segments: u64,
    /// The last segment's random token.
    pub(super) token: u64,
    /// The bytes of the blocks that follow the last archived graph.
    pub(super) since_graph: u64,
}

/// Tells a segment from one with the same number in a copy of the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SegmentId {
    pub(crate) number: u64,
    pub(crate) token: u64,
}

impl Extent {
    pub(crate) fn last_segment(&self) -> SegmentId {
        SegmentId { number: self.segments.saturating_sub(1), token: self.token }
    }
}
