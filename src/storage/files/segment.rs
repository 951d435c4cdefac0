//! A segment: what one transaction adds to history. It has blocks of entries and graphs, end to
//! end, and an index that says enough about each to leave most unread.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stored::{Block, Decoded, StoredKey, decode, encode, ensure};
use crate::model::Str;
use crate::model::ids::{Id, IdSet};
use crate::model::message::SortKey;
use crate::model::record::Record;
use crate::storage::codec::Packing;

/// A block ends at this many entries or bytes of messages: large enough to compress well, and
/// small enough to decode for one entry.
const BLOCK_ENTRIES: usize = 4096;
const BLOCK_BYTES: u64 = 2 << 20;

/// Where a block or a graph is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Location {
    pub(crate) segment: u64,
    /// The checksum of the segment's data.
    pub(crate) digest: u32,
    pub(crate) span: Range<u64>,
}

impl Location {
    pub(crate) fn precedes(&self, other: &Self) -> bool {
        (self.segment, self.span.start) < (other.segment, other.span.start)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BlockInfo {
    pub(crate) location: Location,
    pub(crate) summary: Summary,
}

/// What a block holds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Summary {
    pub(crate) entries: u64,
    pub(crate) positions: RangeInclusive<u64>,
    pub(crate) keys: RangeInclusive<SortKey>,
    pub(crate) latest_timestamp: f64,
    /// Sorted.
    pub(crate) sessions: Vec<Str>,
    /// One for each prefix of a numbered id.
    sequences: Vec<Sequences<Str>>,
    has_free_ids: bool,
}

/// The least and the greatest number that follow a prefix in a block's ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sequences<S> {
    prefix: S,
    least: u64,
    greatest: u64,
}

impl<S> Sequences<S> {
    fn with_prefix<T>(&self, prefix: T) -> Sequences<T> {
        Sequences { prefix, least: self.least, greatest: self.greatest }
    }
}

impl Summary {
    /// `None` if there are no records.
    pub(crate) fn of(records: &[Record]) -> Option<Self> {
        let (mut sessions, mut sequences) = (BTreeSet::new(), BTreeMap::new());
        let mut has_free_ids = false;
        for run in records.chunk_by(|a, b| a.key().session_id == b.key().session_id) {
            sessions.insert(&run[0].key().session_id);
        }
        for record in records {
            if let Id::Numbered(prefix, sequence) = record.message.parsed_id() {
                let first = Sequences { prefix, least: sequence, greatest: sequence };
                let seen = sequences.entry(prefix).or_insert(first);
                seen.least = seen.least.min(sequence);
                seen.greatest = seen.greatest.max(sequence);
            } else {
                has_free_ids = true;
            }
        }
        let keys = || records.iter().map(Record::key);
        Some(Self {
            entries: records.len() as u64,
            positions: records.first()?.position..=records.last()?.position,
            keys: keys().min()?.clone()..=keys().max()?.clone(),
            latest_timestamp: records.iter().map(|r| r.message.timestamp()).reduce(f64::max)?,
            sessions: sessions.into_iter().cloned().collect(),
            sequences: sequences.values().map(|s| s.with_prefix(s.prefix.into())).collect(),
            has_free_ids,
        })
    }

    /// False only if the block holds none of `ids`.
    pub(crate) fn may_hold(&self, ids: &IdSet) -> bool {
        (self.has_free_ids && ids.free().next().is_some())
            || self.sequences.iter().any(|s| ids.overlaps(&s.prefix, s.least, s.greatest))
    }
}

/// An archived graph: the fold of those of the first `position` entries that sort up to `cut`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GraphInfo {
    pub(crate) location: Location,
    pub(crate) position: u64,
    /// `None` for the base.
    pub(crate) cut: Option<SortKey>,
}

/// The blocks, in arrival order, and the graphs, of any number of segments.
#[derive(Clone, Default)]
pub(crate) struct Index {
    pub(crate) blocks: imbl::Vector<Arc<BlockInfo>>,
    pub(crate) graphs: imbl::Vector<Arc<GraphInfo>>,
}

#[derive(Serialize, Deserialize)]
struct StoredIndex<'a> {
    token: u64,
    digest: u32,
    #[serde(borrow)]
    blocks: Vec<StoredSummary<'a>>,
    graphs: Vec<StoredGraph<'a>>,
}

#[derive(Serialize, Deserialize)]
struct StoredGraph<'a> {
    span: Range<u64>,
    position: u64,
    #[serde(borrow)]
    cut: Option<StoredKey<'a>>,
}

#[derive(Serialize, Deserialize)]
struct StoredSummary<'a> {
    span: Range<u64>,
    entries: u64,
    first_position: u64,
    last_position: u64,
    #[serde(borrow)]
    least_key: StoredKey<'a>,
    greatest_key: StoredKey<'a>,
    latest_timestamp: f64,
    sessions: Vec<&'a str>,
    sequences: Vec<Sequences<&'a str>>,
    has_free_ids: bool,
}

impl Index {
    /// Adds a segment's stored index, and returns its token.
    pub(crate) fn add(&mut self, segment: u64, bytes: &[u8]) -> Decoded<u64> {
        let StoredIndex { token, digest, blocks, graphs } = decode(bytes)?;
        for block in blocks {
            let (first, last) = (block.first_position, block.last_position);
            let before = self.blocks.back().map_or(0, |block| *block.summary.positions.end());
            ensure(before < first && first <= last, "its positions are out of order")?;
            let summary = Summary {
                entries: block.entries,
                positions: first..=last,
                keys: block.least_key.into()..=block.greatest_key.into(),
                latest_timestamp: block.latest_timestamp,
                sessions: block.sessions.into_iter().map(Str::new).collect(),
                sequences: block.sequences.iter().map(|s| s.with_prefix(s.prefix.into())).collect(),
                has_free_ids: block.has_free_ids,
            };
            let location = Location { segment, digest, span: block.span };
            self.blocks.push_back(Arc::new(BlockInfo { location, summary }));
        }
        for StoredGraph { span, position, cut } in graphs {
            let (location, cut) = (Location { segment, digest, span }, cut.map(Into::into));
            self.graphs.push_back(Arc::new(GraphInfo { location, position, cut }));
        }
        Ok(token)
    }
}

pub(crate) fn decode_block(bytes: &[u8]) -> Decoded<Vec<Record>> {
    decode::<Block>(bytes)?.load()
}

/// The two items that a segment is stored as.
pub(crate) struct EncodedSegment {
    pub(crate) index: Vec<u8>,
    pub(crate) data: Vec<u8>,
}

/// A segment that is being put together.
#[derive(Default)]
pub(crate) struct Segment {
    data: Vec<u8>,
    /// Of their locations, only the spans are known yet.
    blocks: Vec<BlockInfo>,
    graphs: Vec<GraphInfo>,
    /// The records of the block that is being filled.
    open_records: Vec<Record>,
    open_bytes: u64,
    /// The bytes of the blocks since the last graph.
    since_graph: u64,
}

impl Segment {
    pub(crate) fn new(since_graph: u64) -> Self {
        Self { since_graph, ..Self::default() }
    }

    /// The bytes so far, without the open block.
    pub(crate) fn len(&self) -> usize {
        self.data.len()
    }

    pub(crate) fn add_record(&mut self, record: Record) {
        debug_assert!(self.open_records.last().is_none_or(|last| last.position < record.position));
        self.open_bytes += record.message.size();
        self.open_records.push(record);
        if self.open_records.len() >= BLOCK_ENTRIES || self.open_bytes >= BLOCK_BYTES {
            self.end_block();
        }
    }

    fn end_block(&mut self) {
        let records = std::mem::take(&mut self.open_records);
        self.open_bytes = 0;
        if let Some(summary) = Summary::of(&records) {
            let bytes = encode(&Block::of(&records, Packing::Compressed, &mut Vec::new()));
            self.since_graph += bytes.len() as u64;
            let location = self.push(&bytes);
            self.blocks.push(BlockInfo { location, summary });
        }
    }

    /// How many bytes of blocks history has gained since its last graph.
    pub(crate) fn since_graph(&mut self) -> u64 {
        self.end_block();
        self.since_graph
    }

    pub(crate) fn add_graph(&mut self, position: u64, cut: Option<&SortKey>, encoded: &[u8]) {
        self.end_block();
        let location = self.push(encoded);
        self.graphs.push(GraphInfo { location, position, cut: cut.cloned() });
        self.since_graph = 0;
    }

    fn push(&mut self, bytes: &[u8]) -> Location {
        let start = self.data.len() as u64;
        self.data.extend(bytes);
        Location { span: start..self.data.len() as u64, ..Location::default() }
    }

    /// `None` if nothing was added.
    pub(crate) fn finish(mut self, token: u64) -> Option<EncodedSegment> {
        self.end_block();
        let blocks = self.blocks.iter().map(|BlockInfo { location, summary }| StoredSummary {
            span: location.span.clone(),
            entries: summary.entries,
            first_position: *summary.positions.start(),
            last_position: *summary.positions.end(),
            least_key: summary.keys.start().into(),
            greatest_key: summary.keys.end().into(),
            latest_timestamp: summary.latest_timestamp,
            sessions: summary.sessions.iter().map(Str::as_str).collect(),
            sequences: summary.sequences.iter().map(|s| s.with_prefix(s.prefix.as_str())).collect(),
            has_free_ids: summary.has_free_ids,
        });
        let graphs = self.graphs.iter().map(|graph| StoredGraph {
            span: graph.location.span.clone(),
            position: graph.position,
            cut: graph.cut.as_ref().map(StoredKey::from),
        });
        let (digest, blocks, graphs) =
            (crc32fast::hash(&self.data), blocks.collect(), graphs.collect());
        let index = encode(&StoredIndex { token, digest, blocks, graphs });
        (!self.data.is_empty()).then_some(EncodedSegment { index, data: self.data })
    }
}
