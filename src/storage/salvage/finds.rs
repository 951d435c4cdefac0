//! What a search of history's files turns up, in either format.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use crate::error::Error;
use crate::ledger::Record;
use crate::message::SortKey;
use crate::storage::history::block::decode_block;

/// An archived graph, still encoded.
pub(crate) struct FoundGraph {
    pub(crate) position: u64,
    /// `None` for the base.
    pub(crate) cut: Option<SortKey>,
    pub(crate) bytes: Vec<u8>,
}

/// A block of entries, still encoded.
pub(crate) struct FoundBlock {
    pub(crate) first_position: u64,
    pub(super) bytes: Vec<u8>,
    /// The number of its volume, if no manifest lists that.
    pub(super) unlisted: Option<u64>,
}

impl FoundBlock {
    fn records(&self) -> Vec<Record> {
        decode_block(&self.bytes).unwrap_or_default()
    }
}

/// What is wrong with a file.
pub(crate) struct Fault {
    pub(crate) error: Error,
    /// The entries that may need it.
    pub(crate) positions: RangeInclusive<u64>,
}

/// The readable contents of some files of history. They may have blob references.
#[derive(Default)]
pub(crate) struct FoundHistory {
    pub(crate) blocks: Vec<FoundBlock>,
    pub(crate) graphs: Vec<FoundGraph>,
    pub(crate) faults: Vec<Fault>,
}

impl FoundHistory {
    pub(crate) fn add_block(&mut self, first_position: u64, bytes: &[u8]) {
        self.blocks.push(FoundBlock { first_position, bytes: bytes.into(), unlisted: None });
    }

    pub(crate) fn add_base(&mut self, bytes: &[u8]) {
        self.graphs.push(FoundGraph { position: 0, cut: None, bytes: bytes.into() });
    }

    /// Records that `error` may have cost the entries at `positions`. Position 0 is the base.
    pub(crate) fn blame(&mut self, error: Error, positions: RangeInclusive<u64>) {
        self.faults.push(Fault { error, positions });
    }

    /// Adds `other`, and sorts. Blocks, which may overlap, go by their first position. The base
    /// comes first among the graphs, and the others go by position.
    pub(super) fn add(&mut self, other: Self) {
        self.blocks.extend(other.blocks);
        self.graphs.extend(other.graphs);
        self.faults.extend(other.faults);
        self.blocks.sort_by_key(|block| block.first_position);
        self.graphs.sort_by_key(|graph| (graph.cut.is_some(), graph.position));
    }

    pub(super) fn records(&self) -> impl Iterator<Item = Record> {
        self.blocks.iter().flat_map(FoundBlock::records)
    }

    /// Drops the volumes of a merge that never counted, because other entries took its positions
    /// first. Those entries are in the journal's `tail`, or in a volume that starts sooner or is
    /// newer.
    pub(super) fn drop_overtaken(&mut self, tail: &[Record]) {
        let mut volumes = BTreeMap::<_, Vec<&FoundBlock>>::new();
        self.blocks.iter().for_each(|block| volumes.entry(block.unlisted).or_default().push(block));
        if volumes.keys().all(Option::is_none) {
            return;
        }
        let mut volumes = Vec::from_iter(volumes);
        volumes.sort_by_key(|(n, blocks)| n.map(|n| (blocks[0].first_position, Reverse(n))));
        let claim = |record: &Record| (record.position, record.key().id.clone());
        let (mut ids, mut overtaken) = (HashMap::<_, _>::from_iter(tail.iter().map(claim)), vec![]);
        for (number, blocks) in volumes {
            let records = blocks.into_iter().flat_map(FoundBlock::records);
            let claims = Vec::from_iter(records.map(|record| claim(&record)));
            let is_taken = |(position, id): &(_, _)| ids.get(position).is_some_and(|own| own != id);
            if number.is_some() && claims.iter().any(is_taken) {
                overtaken.push(number);
            } else {
                ids.extend(claims);
            }
        }
        self.blocks.retain(|block| !overtaken.contains(&block.unlisted));
    }
}
