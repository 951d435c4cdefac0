//! A segment's index. A segment is what one checkpoint adds to a part: blocks and graphs, and then
//! this, which says enough about each to leave most unread.

use serde::{Deserialize, Serialize};

use super::summary::{Bounds, StoredBounds, StoredSummary, Summary};
use crate::ledger::record::Record;
use crate::message::SortKey;
use crate::storage::blobs::spans::Spans;
use crate::storage::files::stored::{Decoded, StoredKey, decode_with_rest, encode, ensure};
use crate::storage::io::chunk::ChunkLocation;
use crate::time::marks::label_hashes;
use crate::time::stamps::{Stamps, Writer};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BlockEntry {
    pub(crate) location: ChunkLocation,
    pub(crate) summary: Summary,
    /// The frame that lists the keys that its operations name. Format 1 has none.
    pub(crate) nodes: Option<ChunkLocation>,
    /// The large values that it refers to.
    pub(crate) values: Spans,
    /// Formats 1 and 2 have none.
    pub(crate) moments: Option<Moments>,
}

/// What a search by time or by mark needs to know of a block.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Moments {
    pub(crate) stamps: Stamps,
    /// The hashes of its marks' labels, sorted.
    pub(crate) labels: Vec<u32>,
}

/// Each block's follows the index. It has a writer for each of the block's sessions.
type StoredMoments = Option<(bool, Vec<Writer>, Vec<u32>)>;

impl Moments {
    pub(crate) fn of(records: &[Record]) -> Self {
        Self { stamps: Stamps::of(records), labels: label_hashes(records) }
    }

    fn stored(own: Option<&Self>) -> StoredMoments {
        own.map(|Self { stamps, labels }| {
            let writers = stamps.writers.iter().map(|(_, writer)| writer.clone());
            (stamps.is_ordered, writers.collect(), labels.clone())
        })
    }

    fn load(stored: StoredMoments, summary: &Summary) -> Decoded<Option<Self>> {
        let Some((is_ordered, writers, labels)) = stored else { return Ok(None) };
        ensure(writers.len() == summary.sessions.len(), "its stamps are of other sessions")?;
        let writers = summary.sessions.iter().cloned().zip(writers).collect();
        Ok(Some(Self { stamps: Stamps { is_ordered, writers }, labels }))
    }
}

/// An archived graph: the fold of those of the first `position` entries that sort up to `cut`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GraphEntry {
    pub(crate) location: ChunkLocation,
    pub(crate) position: u64,
    /// `None` for the base, which only format 1 keeps among the others.
    pub(crate) cut: Option<SortKey>,
    pub(crate) values: Spans,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SegmentIndex {
    /// The index of the segment before, and the outline of the part up to there. If that index is
    /// damaged, the outline says what is lost with it.
    pub(crate) before: Option<(ChunkLocation, Bounds)>,
    pub(crate) blocks: Vec<BlockEntry>,
    pub(crate) graphs: Vec<GraphEntry>,
}

#[derive(Serialize, Deserialize)]
struct StoredIndex<'a> {
    #[serde(borrow)]
    before: Option<(ChunkLocation, StoredBounds<'a>)>,
    blocks: Vec<(ChunkLocation, StoredSummary<'a>, Option<ChunkLocation>, Spans)>,
    graphs: Vec<(ChunkLocation, u64, Option<StoredKey<'a>>, Spans)>,
}

impl SegmentIndex {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let blocks =
            self.blocks.iter().map(|BlockEntry { location, summary, nodes, values, .. }| {
                (location.clone(), StoredSummary::of(summary), nodes.clone(), values.clone())
            });
        let graphs = self.graphs.iter().map(|GraphEntry { location, position, cut, values }| {
            (location.clone(), *position, cut.as_ref().map(StoredKey::from), values.clone())
        });
        let index = StoredIndex {
            before: self
                .before
                .as_ref()
                .map(|(location, all)| (location.clone(), StoredBounds::of(all))),
            blocks: blocks.collect(),
            graphs: graphs.collect(),
        };
        let moments = self.blocks.iter().map(|block| Moments::stored(block.moments.as_ref()));
        encode(&(index, Vec::from_iter(moments)))
    }

    pub(crate) fn decode(bytes: &[u8]) -> Decoded<Self> {
        let (StoredIndex { before, blocks, graphs }, moments): (_, Option<Vec<StoredMoments>>) =
            decode_with_rest(bytes)?;
        ensure(moments.as_ref().is_none_or(|all| all.len() == blocks.len()), "it lacks stamps")?;
        let mut moments = moments.into_iter().flatten();
        let before =
            before.map(|(location, bounds)| bounds.load().map(|bounds| (location, bounds)));
        let blocks = blocks.into_iter().map(|(location, summary, nodes, values)| {
            let summary = summary.load()?;
            let moments = Moments::load(moments.next().flatten(), &summary)?;
            Ok(BlockEntry { location, summary, nodes, values, moments })
        });
        let graphs = graphs.into_iter().map(|(location, position, cut, values)| GraphEntry {
            location,
            position,
            cut: cut.map(Into::into),
            values,
        });
        let (before, blocks) = (before.transpose()?, blocks.collect::<Decoded<Vec<_>>>()?);
        let index = Self { before, blocks, graphs: graphs.collect() };
        let of_bounds = index.blocks.iter().map(|block| &block.summary.bounds);
        check_order(index.before.iter().map(|(_, bounds)| bounds).chain(of_bounds))?;
        Ok(index)
    }
}

pub(crate) fn check_order<'a>(of_bounds: impl Iterator<Item = &'a Bounds>) -> Decoded<()> {
    let ascend = of_bounds.is_sorted_by(|a, b| a.positions.end() < b.positions.start());
    ensure(ascend, "its positions are out of order")
}
