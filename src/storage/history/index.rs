//! A segment's index. A segment is what one checkpoint adds to a part: blocks and graphs, and then
//! this index, which says enough about each that most need not be read.

use serde::{Deserialize, Serialize};

use super::summary::{Bounds, Summary};
use crate::ledger::Record;
use crate::message::SortKey;
use crate::storage::blobs::Spans;
use crate::storage::codec::tracks::{Directory, Section};
use crate::storage::files::stored::{Decoded, StoredBlock, decode_with_rest, encode, ensure};
use crate::storage::io::ChunkLocation;
use crate::time::marks::label_hashes;
use crate::time::stamps::{SessionStamps, Stamps};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BlockEntry {
    pub(crate) location: ChunkLocation,
    pub(crate) summary: Summary,
    /// The chunk that lists the node keys that its operations name. Format 1 has none.
    pub(crate) nodes: Option<ChunkLocation>,
    /// The large values that it refers to.
    pub(crate) values: Spans,
    /// Formats 1 and 2 have none. It is stored after the index.
    #[serde(skip)]
    pub(crate) times: Option<TimeSummary>,
    /// `None` if it has no tracks. This too is stored after the index.
    #[serde(skip)]
    pub(crate) tracks: Option<TrackDirectory>,
}

/// Where a block has the directory of its tracks. With this, a read need not take the whole chunk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrackDirectory {
    /// The length of the encoded messages, which end the chunk and start with the directory.
    pub(super) messages_len: u64,
    pub(super) len: u64,
    pub(super) checksum: u32,
}

impl TrackDirectory {
    pub(crate) fn of(block: &StoredBlock) -> Option<Self> {
        let Section { span, checksum } = Directory::locate(block.messages)?;
        Some(Self { messages_len: block.messages.len() as u64, len: span.end, checksum })
    }
}

/// What a search by time or by a user's mark needs to know of a block.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TimeSummary {
    pub(crate) stamps: Stamps,
    /// The hashes of its marks' labels, sorted.
    pub(crate) labels: Vec<u32>,
}

/// One of these for each block follows the index. Its stamps are in the order of the block's sessions.
type StoredTimeSummary = Option<(bool, Vec<SessionStamps>, Vec<u32>)>;

impl TimeSummary {
    pub(crate) fn of(records: &[Record]) -> Self {
        Self { stamps: Stamps::of(records), labels: label_hashes(records) }
    }

    fn stored(own: Option<&Self>) -> StoredTimeSummary {
        own.map(|Self { stamps, labels }| {
            let writers = stamps.writers.iter().map(|(_, writer)| writer.clone());
            (stamps.is_ordered, writers.collect(), labels.clone())
        })
    }

    fn load(stored: StoredTimeSummary, summary: &Summary) -> Decoded<Option<Self>> {
        let Some((is_ordered, writers, labels)) = stored else { return Ok(None) };
        ensure(writers.len() == summary.sessions.len(), "its stamps are of other sessions")?;
        let writers = summary.sessions.iter().cloned().zip(writers).collect();
        Ok(Some(Self { stamps: Stamps { is_ordered, writers }, labels }))
    }
}

/// An archived graph: the fold of those of the first `position` entries that sort up to `cut`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GraphEntry {
    pub(crate) location: ChunkLocation,
    pub(crate) position: u64,
    /// `None` for the base, which only format 1 keeps among the others.
    pub(crate) cut: Option<SortKey>,
    pub(crate) values: Spans,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SegmentIndex {
    /// The previous segment's index, and the bounds of the part up to there. If that index is
    /// damaged, the bounds say what is lost with it.
    pub(crate) before: Option<(ChunkLocation, Bounds)>,
    pub(crate) blocks: Vec<BlockEntry>,
    pub(crate) graphs: Vec<GraphEntry>,
}

impl SegmentIndex {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let more = |block: &BlockEntry| (TimeSummary::stored(block.times.as_ref()), block.tracks);
        encode(&(self, Vec::from_iter(self.blocks.iter().map(more))))
    }

    pub(crate) fn decode(bytes: &[u8]) -> Decoded<Self> {
        let (mut index, more) = decode_with_rest::<Self, Vec<(StoredTimeSummary, _)>>(bytes)?;
        if let Some(more) = more {
            ensure(more.len() == index.blocks.len(), "it lacks stamps")?;
            for (block, (times, tracks)) in index.blocks.iter_mut().zip(more) {
                (block.times, block.tracks) = (TimeSummary::load(times, &block.summary)?, tracks);
            }
        }
        let bounds = index.blocks.iter().map(|block| &block.summary.bounds);
        let bounds = index.before.iter().map(|(_, bounds)| bounds).chain(bounds);
        bounds.clone().try_for_each(|bounds| bounds.checked().map(drop))?;
        check_order(bounds).map(|()| index)
    }
}

pub(crate) fn check_order<'a>(bounds: impl Iterator<Item = &'a Bounds>) -> Decoded<()> {
    let ascend = bounds.is_sorted_by(|a, b| a.positions.end() < b.positions.start());
    ensure(ascend, "its positions are out of order")
}
