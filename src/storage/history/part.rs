//! One file of history, and reading its blocks and graphs. All that comes from here may be thin.

use crate::storage::blobs::unresolved::Unresolved;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::index::{BlockEntry, GraphEntry, SegmentIndex};
use super::legacy::LegacyHistory;
use super::node_index::NodeIndex;
use super::summary::{Bounds, StoredBounds};
use crate::collections::Str;
use crate::error::{Error, Result};
use crate::ledger::record::Record;
use crate::platform::locks::Mutex;
use crate::scene::graph::SceneGraph;
use crate::storage::blobs::spans::Spans;
use crate::storage::codec::{decode_graph, decode_names, visit_names};
use crate::storage::files::stored::{
    Block as StoredBlock, Decoded, counter, decode, encode, ensure,
};
use crate::storage::io::chunk::{ChunkLocation, Content};
use crate::storage::io::names::Role;
use crate::storage::io::volume::{Tip, Volume};
use crate::storage::io::volumes::Volumes;
use crate::time::stamps::Stamps;

/// Where a segment is.
#[derive(Clone)]
enum Source {
    Volume(Arc<Volume>),
    /// With the segment's number.
    Legacy(Arc<LegacyHistory>, u64),
}

/// A block or a graph, and the means to read it.
pub(crate) struct Stored<T> {
    source: Source,
    entry: T,
    /// Those of a block whose index has none, once they have been read.
    stamps: OnceLock<Stamps>,
}

pub(crate) type Block = Stored<BlockEntry>;
pub(crate) type Graph = Stored<GraphEntry>;

impl<T> std::ops::Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.entry
    }
}

impl<E> Stored<E> {
    fn new(source: &Source, entry: E) -> Arc<Self> {
        Arc::new(Self { source: source.clone(), entry, stamps: OnceLock::new() })
    }

    pub(crate) fn volume(&self) -> &Arc<Volume> {
        match &self.source {
            Source::Volume(volume) => volume,
            Source::Legacy(legacy, _) => &legacy.volume,
        }
    }

    fn read<T>(
        &self,
        location: &ChunkLocation,
        content: Content,
        decode: impl FnOnce(&[u8]) -> Decoded<T>,
    ) -> Result<T> {
        match &self.source {
            Source::Volume(volume) => volume.read(location, content, decode),
            Source::Legacy(legacy, segment) => decode(&legacy.bytes(*segment, location)?)
                .map_err(|cause| legacy.volume.damaged(format_args!("segment {segment}"), cause)),
        }
    }
}

fn remember(cell: &OnceLock<Stamps>, read: impl FnOnce() -> Result<Stamps>) -> Result<&Stamps> {
    cell.get().map_or_else(|| read().map(|stamps| cell.get_or_init(|| stamps)), Ok)
}

pub(crate) fn decode_block(bytes: &[u8]) -> Decoded<Vec<Record>> {
    decode::<StoredBlock>(bytes)?.load()
}

impl Block {
    pub(crate) fn bounds(&self) -> &Bounds {
        &self.summary.bounds
    }

    /// Folded entries may be among them.
    pub(crate) fn records(&self) -> Result<Vec<Record>> {
        self.read(&self.location, Content::Block, decode_block)
    }

    /// Folded entries count. A block of an older format is read for this, once.
    pub(crate) fn stamps(&self) -> Result<&Stamps> {
        match &self.moments {
            Some(moments) => Ok(&moments.stamps),
            None => remember(&self.stamps, || Ok(Stamps::of(&self.records()?))),
        }
    }

    /// False only if no label of its marks has this hash.
    pub(crate) fn may_have_label(&self, hash: u32) -> bool {
        self.moments.as_ref().is_none_or(|moments| moments.labels.binary_search(&hash).is_ok())
    }

    /// Those of its entries that have operations on the nodes that are `wanted`, with only these.
    pub(crate) fn records_on(&self, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Record>> {
        self.read(&self.location, Content::Block, |bytes| {
            decode::<StoredBlock>(bytes)?.load_on(wanted)
        })
    }

    /// Its messages as they are encoded, folded ones too.
    #[cfg(feature = "sync")]
    pub(crate) fn messages(&self) -> Result<Vec<u8>> {
        self.read(&self.location, Content::Block, |bytes| {
            Ok(decode::<StoredBlock>(bytes)?.messages.to_vec())
        })
    }

    /// Its stored bytes, with `shift` added to each position.
    pub(super) fn shifted(&self, shift: u64) -> Result<Vec<u8>> {
        let shifted = |bytes: &[u8]| Ok(encode(&decode::<StoredBlock>(bytes)?.shifted(shift)));
        self.read(&self.location, Content::Block, shifted)
    }

    /// The keys that its operations name, sorted, if they were recorded.
    pub(crate) fn node_keys(&self) -> Result<Option<Vec<Str>>> {
        let decode = |bytes: &[u8]| decode_names(bytes).map_err(|cause| cause.to_string());
        self.nodes.as_ref().map(|location| self.read(location, Content::Nodes, decode)).transpose()
    }

    /// False only if its operations name no node that is `wanted`.
    pub(crate) fn may_touch(&self, wanted: impl Fn(&str) -> bool) -> Result<bool> {
        let Some(location) = &self.nodes else { return Ok(true) };
        self.read(location, Content::Nodes, |bytes| {
            let mut touches = false;
            visit_names(bytes, |key| touches |= wanted(key)).map_err(|cause| cause.to_string())?;
            Ok(touches)
        })
    }

    pub(crate) fn damaged(&self, cause: &str) -> Error {
        let (first, last) = self.bounds().positions.clone().into_inner();
        self.volume().damaged(format_args!("entries {first} to {last}"), cause)
    }
}

impl Graph {
    pub(crate) fn graph(&self) -> Result<Unresolved<SceneGraph>> {
        self.read(&self.location, Content::Graph, |bytes| {
            decode_graph(bytes).map(Unresolved::new).map_err(|e| e.to_string())
        })
    }

    pub(crate) fn encoded(&self) -> Result<Vec<u8>> {
        self.read(&self.location, Content::Graph, |bytes| Ok(bytes.to_vec()))
    }
}

/// A part's blocks and graphs, each by position.
#[derive(Clone, Default)]
pub(crate) struct Index {
    /// What comes before them, if a damaged index hides that.
    pub(crate) lost: Option<(Bounds, Error)>,
    pub(crate) blocks: imbl::Vector<Arc<Block>>,
    pub(crate) graphs: imbl::Vector<Arc<Graph>>,
}

impl Index {
    fn add(&mut self, source: &Source, segment: SegmentIndex) {
        self.blocks.extend(segment.blocks.into_iter().map(|entry| Stored::new(source, entry)));
        let graphs = segment.graphs.into_iter().filter(|graph| graph.cut.is_some());
        self.graphs.extend(graphs.map(|entry| Stored::new(source, entry)));
    }
}

/// How much of a part's volume counts.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct End {
    pub(crate) tip: Tip,
    /// The last segment's.
    pub(crate) index: ChunkLocation,
    pub(super) segments: u64,
    /// Of all its blocks. A part gets one as it becomes full.
    pub(super) node_index: Option<ChunkLocation>,
}

#[derive(Clone)]
pub(crate) enum File {
    Volume(Arc<Volume>, End),
    Legacy(Arc<LegacyHistory>),
}

/// It never changes: adding to it gives another.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) file: File,
    /// Its count of entries leaves out the folded ones.
    pub(crate) bounds: Bounds,
    /// How many entries it still holds that are folded.
    pub(crate) folded: u64,
    /// The large values that its blocks and graphs refer to.
    pub(crate) values: Spans,
    index: Arc<Mutex<Option<Index>>>,
    stamps: Arc<OnceLock<Stamps>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredPart<'a> {
    /// `None` for `history.redb`.
    pub(crate) volume: Option<(u64, End)>,
    #[serde(borrow)]
    pub(crate) bounds: StoredBounds<'a>,
    pub(crate) folded: u64,
    values: Spans,
}

impl Part {
    pub(crate) fn new(file: File, bounds: Bounds) -> Self {
        let (folded, values, index, stamps) = Default::default();
        Self { file, bounds, folded, values, index, stamps }
    }

    pub(crate) fn load(
        stored: StoredPart,
        volumes: &Arc<Volumes>,
        legacy: Option<&Arc<LegacyHistory>>,
    ) -> Decoded<Self> {
        let file = match stored.volume {
            Some((number, end)) => File::Volume(volumes.existing(Role::History, number), end),
            None => File::Legacy(legacy.ok_or("it has a part without a file")?.clone()),
        };
        let (folded, values) = (counter(stored.folded)?, stored.values);
        Ok(Self { folded, values, ..Self::new(file, stored.bounds.load()?) })
    }

    pub(crate) fn stored(&self) -> StoredPart<'_> {
        let volume = match &self.file {
            File::Volume(volume, end) => Some((volume.name.number, end.clone())),
            File::Legacy(_) => None,
        };
        let (bounds, values) = (StoredBounds::of(&self.bounds), self.values.clone());
        StoredPart { volume, bounds, folded: self.folded, values }
    }

    /// `before`, if any, with one more segment, which has a block and ends at `end`.
    pub(super) fn extended(
        before: Option<&Self>,
        volume: Arc<Volume>,
        end: End,
        segment: SegmentIndex,
    ) -> Option<Self> {
        let of_bounds = segment.blocks.iter().map(|block| &block.summary.bounds);
        let of_bounds = before.map(|part| &part.bounds).into_iter().chain(of_bounds);
        let bounds = of_bounds.cloned().reduce(|all, next| all.joined(&next))?;
        let mut part = Self::new(File::Volume(volume.clone(), end), bounds);
        if let Some(before) = before {
            (part.folded, part.values) = (before.folded, before.values.clone());
        }
        let of_graphs = segment.graphs.iter().map(|graph| &graph.values);
        let values = segment.blocks.iter().map(|block| &block.values).chain(of_graphs);
        values.for_each(|values| _ = part.values.merge(values));
        // An index that nobody has asked for stays out of memory.
        if let Some(mut index) = before.and_then(|part| part.index.try_lock()?.clone()) {
            index.add(&Source::Volume(volume), segment);
            *part.index.lock() = Some(index);
        }
        Some(part)
    }

    /// The same file, of whose entries `count` more are folded.
    pub(crate) fn with_folded(&self, count: u64) -> Self {
        let mut part = Self { folded: self.folded + count, ..self.clone() };
        part.bounds.entries = part.bounds.entries.saturating_sub(count);
        part
    }

    /// `None` for `history.redb`.
    pub(crate) fn len(&self) -> Option<u64> {
        if let File::Volume(_, end) = &self.file { Some(end.tip.len) } else { None }
    }

    pub(crate) fn volume(&self) -> &Arc<Volume> {
        match &self.file {
            File::Volume(volume, _) => volume,
            File::Legacy(legacy) => &legacy.volume,
        }
    }

    /// Whether reading from it would start with a check of the whole file.
    pub(crate) fn is_slow_to_open(&self) -> bool {
        matches!(self.file, File::Legacy(_)) && self.index.try_lock().is_none_or(|i| i.is_none())
    }

    pub(crate) fn index(&self) -> Result<Index> {
        let mut loaded = self.index.lock();
        if let Some(index) = &*loaded {
            return Ok(index.clone());
        }
        let mut index = Index::default();
        match &self.file {
            File::Legacy(legacy) => {
                for (number, segment) in (0..).zip(legacy.segments()?) {
                    index.add(&Source::Legacy(legacy.clone(), number), segment);
                }
            }
            File::Volume(volume, end) => {
                let (mut next, mut segments) =
                    (Some((end.index.clone(), self.bounds.clone())), Vec::new());
                while let Some((location, bounds)) = next.take() {
                    match read_segment(volume, &location) {
                        Err(damage @ Error::Damaged { .. }) => index.lost = Some((bounds, damage)),
                        segment => segments.push(segment.inspect(|s| next = s.before.clone())?),
                    }
                }
                let source = Source::Volume(volume.clone());
                segments.into_iter().rev().for_each(|segment| index.add(&source, segment));
            }
        }
        // A missing file may be put back.
        if index.lost.is_none() {
            *loaded = Some(index.clone());
        }
        Ok(index)
    }

    /// Whether an earlier format wrote some of its blocks, without a summary of their stamps.
    pub(crate) fn is_outdated(&self) -> bool {
        self.blocks(|_| true).iter().flatten().any(|block| block.moments.is_none())
    }

    /// Those of all its blocks, joined once.
    pub(crate) fn stamps(&self) -> Result<&Stamps> {
        remember(&self.stamps, || {
            let blocks = self.blocks(|_| true).into_iter().collect::<Result<Vec<_>>>()?;
            let each = blocks.iter().map(|block| block.stamps()).collect::<Result<Vec<_>>>()?;
            Ok(Stamps::joined(each))
        })
    }

    /// Gives `decode` its directory, if it has one.
    pub(crate) fn read_node_index<T>(
        &self,
        decode: impl FnOnce(&[u8]) -> Decoded<T>,
    ) -> Result<Option<T>> {
        let File::Volume(volume, End { node_index: Some(location), .. }) = &self.file else {
            return Ok(None);
        };
        volume.read(location, Content::NodeIndex, decode).map(Some)
    }

    /// The directory that its blocks' lists of nodes give. Its index does not stay in memory for this.
    pub(crate) fn build_node_index(&self) -> Result<NodeIndex> {
        let index = self.index.try_lock().and_then(|index| index.clone());
        let mut node_index = NodeIndex::default();
        for block in (Self { index: Arc::new(Mutex::new(index)), ..self.clone() }).blocks(|_| true)
        {
            let block = block?;
            let keys = block.node_keys()?.ok_or_else(|| block.damaged("it lists no nodes"))?;
            node_index.add(*block.bounds().positions.start(), keys);
        }
        Ok(node_index)
    }

    /// The blocks that `wanted` accepts, after an error if it may accept some that are hidden.
    pub(crate) fn blocks(&self, wanted: impl Fn(&Bounds) -> bool) -> Vec<Result<Arc<Block>>> {
        match wanted(&self.bounds).then(|| self.index()) {
            None => Vec::new(),
            Some(Err(error)) => vec![Err(error)],
            Some(Ok(Index { lost, blocks, .. })) => {
                let lost = lost.filter(|(bounds, _)| wanted(bounds)).map(|(_, error)| Err(error));
                let blocks = blocks.iter().filter(|block| wanted(block.bounds()));
                lost.into_iter().chain(blocks.cloned().map(Ok)).collect()
            }
        }
    }
}

fn read_segment(volume: &Volume, location: &ChunkLocation) -> Result<SegmentIndex> {
    volume.read(location, Content::Index, |bytes| {
        let segment = SegmentIndex::decode(bytes)?;
        let leads_back =
            segment.before.as_ref().is_none_or(|(at, _)| at.span.start < location.span.start);
        ensure(leads_back, "its segments are out of order").map(|()| segment)
    })
}
