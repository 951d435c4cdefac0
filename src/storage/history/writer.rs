//! Adding entries and graphs to history, in as many parts as they need.

use std::sync::Arc;

use super::block::{Graph, Source, Stored};
use super::index::{BlockEntry, GraphEntry, SegmentIndex, TimeSummary, TrackDirectory};
use super::node_index::NodeIndex;
use super::part::{Part, PartEnd, PartFile};
use super::summary::Summary;
use crate::error::{Error, Result};
use crate::ledger::Record;
use crate::message::{Operation, SortKey};
use crate::scene::SceneGraph;
use crate::storage::blobs::{BlobResolver, BlobTable, BlobWriter, Spans, UnstoredValue};
use crate::storage::codec::{Packing, encode_graph, encode_names};
use crate::storage::files::stored::{StoredBlock, encode};
use crate::storage::io::chunk::HEAD;
use crate::storage::io::{Appender, ChunkLocation, Content, Role, VolumeName};

/// A block ends at this many entries, or bytes of messages without their large values. That is
/// large enough to compress well, and small enough to decode for one entry.
const BLOCK_ENTRIES: usize = 4096;
const BLOCK_BYTES: u64 = 2 << 20;
/// Each segment costs a read when its part is first used.
const MOST_SEGMENTS: u64 = 2048;
/// The writer flushes after this many bytes of large values. Until then they stay in memory, and
/// commits with large values wait.
const FLUSH_EVERY: u64 = 8 << 20;

/// A graph as it is stored, with the large values that it refers to.
pub(crate) struct EncodedGraph {
    pub(crate) bytes: Vec<u8>,
    pub(crate) values: Spans,
}

impl EncodedGraph {
    pub(crate) fn of(
        graph: &SceneGraph,
        blob_writer: &mut BlobWriter,
        unstored: UnstoredValue,
        encode: fn(&SceneGraph) -> Vec<u8>,
    ) -> Result<Self> {
        let (with_refs, mut values) = (blob_writer.graph(graph, unstored)?, Spans::default());
        blob_writer.flush()?;
        with_refs.for_each_ref(&mut |reference| _ = values.add(reference));
        Ok(Self { bytes: encode(&with_refs), values })
    }
}

/// The keys that the operations of `records` name, sorted.
pub(crate) fn node_keys(records: &[Record]) -> Vec<&str> {
    let ops = records.iter().flat_map(|record| record.message.ops());
    let keys = foldhash::HashSet::from_iter(ops.flat_map(Operation::named_keys));
    let mut keys = Vec::from_iter(keys);
    keys.sort_unstable();
    keys
}

/// The large values that `records` refer to.
pub(crate) fn values_of(records: &[Record]) -> Spans {
    let mut values = Spans::default();
    records.iter().for_each(|r| r.message.for_each_ref(&mut |at| _ = values.add(at)));
    values
}

struct Segment {
    appender: Appender,
    /// The part that it adds to.
    before: Option<Arc<Part>>,
    index: SegmentIndex,
    /// The last encoded list of nodes. Consecutive blocks often have the same list, and then share it.
    nodes: Option<(Vec<u8>, ChunkLocation)>,
}

impl Segment {
    /// The node index of the whole part. It only saves time, so a damaged part does without.
    fn node_index(&mut self) -> Result<Option<NodeIndex>> {
        self.appender.flush()?;
        let source = Source::Volume(self.appender.volume().clone());
        let own = self.index.blocks.iter().map(|entry| Stored::new(&source, entry.clone()));
        let before = self.before.as_deref().map_or(Ok(Vec::new()), Part::uncached_blocks);
        match before.and_then(|all| NodeIndex::of(&Vec::from_iter(all.into_iter().chain(own)))) {
            Err(Error::Damaged { .. }) => Ok(None),
            node_index => node_index.map(Some),
        }
    }
}

pub(crate) struct HistoryWriter<'a> {
    values: &'a BlobTable,
    blob_writer: BlobWriter<'a>,
    parts: Vec<Arc<Part>>,
    open: Option<Segment>,
    /// The records of the block that is being filled.
    records: Vec<Record>,
    bytes: u64,
    /// The bytes of the blocks since the last graph.
    since_graph: u64,
}

impl<'a> HistoryWriter<'a> {
    /// Continues after `parts`. If the entries come from another store, `source` has their large
    /// values.
    pub(crate) fn new(
        values: &'a BlobTable,
        source: Option<&'a BlobResolver>,
        parts: Vec<Arc<Part>>,
        since_graph: u64,
    ) -> Self {
        let (blob_writer, records) = (BlobWriter::new(values, source), Vec::new());
        Self { values, blob_writer, parts, open: None, records, bytes: 0, since_graph }
    }

    pub(crate) fn add_record(&mut self, record: &Record) -> Result<()> {
        debug_assert!(self.records.last().is_none_or(|last| last.position < record.position));
        let message = self.blob_writer.message(&record.message)?;
        self.bytes += message.size() + record.description.as_deref().map_or(0, str::len) as u64;
        let (position, description) = (record.position, record.description.clone());
        self.records.push(Record { position, message, description });
        if self.blob_writer.unflushed >= FLUSH_EVERY {
            self.blob_writer.flush()?;
        }
        if self.records.len() >= BLOCK_ENTRIES
            || self.bytes >= BLOCK_BYTES.min(self.values.file_bytes())
        {
            self.end_block()?;
        }
        Ok(())
    }

    /// Continues the last part if it has room and is undamaged, or else starts a new one.
    fn begin_segment(&mut self) -> Result<Segment> {
        let (index, nodes) = Default::default();
        if let Some(last) = self.parts.last()
            && let PartFile::Volume(volume, end) = &last.file
            && end.tip.len < self.values.file_bytes()
            && end.segments < MOST_SEGMENTS
            && let Some(appender) = volume.resume(end.tip)?
        {
            let before = Some((end.index.clone(), last.bounds.clone()));
            let index = SegmentIndex { before, ..index };
            return Ok(Segment { appender, before: self.parts.pop(), index, nodes });
        }
        let appender = self.values.volumes.create(Role::History)?;
        Ok(Segment { appender, before: None, index, nodes })
    }

    fn end_segment(&mut self) -> Result<()> {
        let Some(mut segment) = self.open.take() else { return Ok(()) };
        let segments = match segment.before.as_deref() {
            Some(Part { file: PartFile::Volume(_, end), .. }) => end.segments + 1,
            _ => 1,
        };
        let encoded = segment.index.encode();
        let len = segment.appender.len() + (HEAD + encoded.len()) as u64;
        let is_full = len >= self.values.file_bytes() || segments >= MOST_SEGMENTS;
        let node_index = if is_full { segment.node_index()? } else { None };
        let Segment { mut appender, before, index, .. } = segment;
        let add = |all: NodeIndex| appender.add(Content::NodeIndex, &all.encode());
        let node_index = node_index.map(add).transpose()?;
        let location = appender.add(Content::Index, &encoded)?;
        let (volume, tip) = appender.finish()?;
        let end = PartEnd { tip, index: location, segments, node_index };
        self.parts.extend(Part::extended(before.as_deref(), volume, end, index).map(Arc::new));
        Ok(())
    }

    fn end_block(&mut self) -> Result<()> {
        let records = std::mem::take(&mut self.records);
        self.bytes = 0;
        let Some(summary) = Summary::of(&records) else { return Ok(()) };
        self.blob_writer.flush()?;
        let buffer = &mut Vec::new();
        let block = StoredBlock::of(&records, Packing::ByTrack, buffer);
        let entry = BlockEntry {
            location: ChunkLocation::default(),
            summary,
            nodes: None,
            values: values_of(&records),
            times: Some(TimeSummary::of(&records)),
            tracks: TrackDirectory::of(&block),
        };
        self.add_block(&encode(&block), encode_names(&node_keys(&records)), entry)
    }

    /// This sets the locations in `entry`.
    fn add_block(&mut self, bytes: &[u8], keys: Vec<u8>, entry: BlockEntry) -> Result<()> {
        if self.open.as_ref().is_some_and(|open| open.appender.len() >= self.values.file_bytes()) {
            self.end_segment()?;
        }
        let mut open = self.open.take().map_or_else(|| self.begin_segment(), Ok)?;
        self.since_graph += bytes.len() as u64;
        let location = open.appender.add(Content::Block, bytes)?;
        if open.nodes.as_ref().is_none_or(|(last, _)| *last != keys) {
            let location = open.appender.add(Content::Nodes, &keys)?;
            open.nodes = Some((keys, location));
        }
        let nodes = open.nodes.as_ref().map(|(_, location)| location.clone());
        open.index.blocks.push(BlockEntry { location, nodes, ..entry });
        self.open = Some(open);
        Ok(())
    }

    /// How many bytes of blocks history has gained since its last graph.
    pub(crate) fn since_graph(&mut self) -> Result<u64> {
        self.end_block().map(|()| self.since_graph)
    }

    pub(crate) fn encode(
        &mut self,
        graph: &SceneGraph,
        unstored: UnstoredValue,
    ) -> Result<EncodedGraph> {
        EncodedGraph::of(graph, &mut self.blob_writer, unstored, encode_graph)
    }

    /// A graph only saves time, so it is left out unless the open segment has a block.
    pub(crate) fn add_graph(
        &mut self,
        position: u64,
        cut: Option<SortKey>,
        EncodedGraph { bytes, values }: EncodedGraph,
    ) -> Result<()> {
        self.end_block()?;
        if let Some(open) = &mut self.open {
            let location = open.appender.add(Content::Graph, &bytes)?;
            open.index.graphs.push(GraphEntry { location, position, cut, values });
            self.since_graph = 0;
        }
        Ok(())
    }

    fn copy_graph(&mut self, graph: &Graph) -> Result<()> {
        // Format 1 has its large values inside the graph.
        let encoded = match graph.volume().name {
            VolumeName::LEGACY => self.encode(&*graph.graph()?, UnstoredValue::Store)?,
            _ if !graph.values.is_empty() => self.encode(&*graph.graph()?, UnstoredValue::Leave)?,
            _ => EncodedGraph { bytes: graph.encoded()?, values: Spans::default() },
        };
        self.add_graph(graph.position, graph.cut.clone(), encoded)
    }

    /// Adds the entries of `part` that `keeps` accepts, and between them the graphs that `holds`
    /// accepts.
    pub(crate) fn copy(
        &mut self,
        part: &Part,
        mut keeps: impl FnMut(&Record) -> bool,
        holds: impl Fn(&Graph) -> bool,
    ) -> Result<()> {
        let graphs = part.index()?.graphs;
        let mut graphs = graphs.iter().filter(|graph| holds(graph)).peekable();
        for block in part.blocks(|_| true) {
            for record in block?.records()?.iter().filter(|record| keeps(record)) {
                while let Some(graph) = graphs.next_if(|graph| graph.position < record.position) {
                    self.copy_graph(graph)?;
                }
                self.add_record(record)?;
            }
        }
        graphs.try_for_each(|graph| self.copy_graph(graph))
    }

    /// Adds the blocks of `parts`, with `shift` added to each position. No message is decoded.
    pub(crate) fn copy_shifted(&mut self, parts: &[Arc<Part>], shift: u64) -> Result<()> {
        self.end_block()?;
        for block in parts.iter().flat_map(|part| part.blocks(|_| true)) {
            let block = block?;
            let (mut entry, positions) = (BlockEntry::clone(&block), &block.bounds().positions);
            entry.summary.bounds.positions = positions.start() + shift..=positions.end() + shift;
            let keys = block.node_keys()?.ok_or_else(|| block.damaged("it lists no nodes"))?;
            self.add_block(&block.shifted(shift)?, encode_names(&keys), entry)?;
        }
        Ok(())
    }

    /// Makes it all durable. Returns the parts, and the bytes of blocks since the last graph.
    pub(crate) fn finish(mut self) -> Result<(Vec<Arc<Part>>, u64)> {
        self.end_block()?;
        self.end_segment()?;
        Ok((self.parts, self.since_graph))
    }
}
