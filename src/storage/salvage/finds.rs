//! What a search of history's files turns up, in either format.

use std::ops::RangeInclusive;

use crate::error::Error;
use crate::model::message::SortKey;
use crate::model::record::Record;
use crate::storage::history::part::decode_block;

/// An archived graph, still encoded.
pub(crate) struct FoundGraph {
    pub(crate) position: u64,
    /// `None` for the base.
    pub(crate) cut: Option<SortKey>,
    pub(crate) bytes: Vec<u8>,
}

/// A block of entries, still encoded.
pub(super) struct FoundBlock {
    pub(super) first_position: u64,
    pub(super) bytes: Vec<u8>,
}

/// What is wrong with a file.
pub(crate) struct Fault {
    pub(crate) error: Error,
    /// The entries that may need it.
    pub(crate) positions: RangeInclusive<u64>,
}

/// The readable contents of some files of history. They may be thin.
#[derive(Default)]
pub(crate) struct Finds {
    pub(super) blocks: Vec<FoundBlock>,
    pub(crate) graphs: Vec<FoundGraph>,
    pub(crate) faults: Vec<Fault>,
}

impl Finds {
    pub(super) fn blame(&mut self, error: Error, positions: RangeInclusive<u64>) {
        self.faults.push(Fault { error, positions });
    }

    /// Afterwards the blocks, which may overlap, are by first position. The base comes first among the
    /// graphs, and the others by position.
    pub(super) fn add(&mut self, other: Self) {
        self.blocks.extend(other.blocks);
        self.graphs.extend(other.graphs);
        self.faults.extend(other.faults);
        self.blocks.sort_by_key(|block| block.first_position);
        self.graphs.sort_by_key(|graph| (graph.cut.is_some(), graph.position));
    }

    pub(super) fn records(&self) -> impl Iterator<Item = Record> {
        self.blocks.iter().flat_map(|block| decode_block(&block.bytes).unwrap_or_default())
    }
}
