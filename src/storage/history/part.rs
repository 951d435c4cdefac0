//! A part: one file of history, and the index of its blocks and graphs.
//!
//! Damage to a segment's index also hides the earlier segments of its part, since each index leads
//! to the one before.

use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::block::{Block, Graph, Source, Stored};
use super::index::SegmentIndex;
use super::node_index::{NodeIndex, Search};
use super::summary::Bounds;
use crate::collections::Str;
use crate::error::{Error, Result};
use crate::platform::locks::Mutex;
use crate::storage::blobs::Spans;
use crate::storage::files::stored::{Decoded, counter, ensure};
use crate::storage::get_or_try_init;
use crate::storage::io::{ChunkLocation, Content, Role, Tip, Volume, Volumes};
use crate::storage::migrations::format1::history::LegacyHistory;
use crate::time::stamps::Stamps;

/// A part's blocks and graphs, each ordered by position.
#[derive(Clone, Default)]
pub(crate) struct Index {
    /// If a damaged index hides the earlier segments: their bounds, and the error.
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
pub(crate) struct PartEnd {
    pub(crate) tip: Tip,
    /// The last segment's index.
    pub(crate) index: ChunkLocation,
    pub(super) segments: u64,
    /// A part gets a node index, which covers all its blocks, when it becomes full.
    pub(super) node_index: Option<ChunkLocation>,
}

#[derive(Clone)]
pub(crate) enum PartFile {
    Volume(Arc<Volume>, PartEnd),
    Legacy(Arc<LegacyHistory>),
}

/// A part as of one moment. It is immutable, so adding to the file gives a new `Part`.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) file: PartFile,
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
pub(crate) struct StoredPart {
    /// `None` for `history.redb`.
    pub(crate) volume: Option<(u64, PartEnd)>,
    pub(crate) bounds: Bounds,
    pub(crate) folded: u64,
    values: Spans,
}

impl Part {
    pub(crate) fn new(file: PartFile, bounds: Bounds) -> Self {
        let (folded, values, index, stamps) = Default::default();
        Self { file, bounds, folded, values, index, stamps }
    }

    pub(crate) fn load(
        stored: StoredPart,
        volumes: &Arc<Volumes>,
        legacy: Option<&Arc<LegacyHistory>>,
    ) -> Decoded<Self> {
        let file = match stored.volume {
            Some((number, end)) => PartFile::Volume(volumes.existing(Role::History, number), end),
            None => PartFile::Legacy(legacy.ok_or("it has a part without a file")?.clone()),
        };
        let (folded, values) = (counter(stored.folded)?, stored.values);
        Ok(Self { folded, values, ..Self::new(file, stored.bounds.checked()?.clone()) })
    }

    pub(crate) fn stored(&self) -> StoredPart {
        let volume = match &self.file {
            PartFile::Volume(volume, end) => Some((volume.name.number, end.clone())),
            PartFile::Legacy(_) => None,
        };
        let (bounds, values) = (self.bounds.clone(), self.values.clone());
        StoredPart { volume, bounds, folded: self.folded, values }
    }

    /// The part `before`, or a new one, with one more segment that ends at `end`. `None` if it
    /// would have no block.
    pub(super) fn extended(
        before: Option<&Self>,
        volume: Arc<Volume>,
        end: PartEnd,
        segment: SegmentIndex,
    ) -> Option<Self> {
        let bounds = segment.blocks.iter().map(|block| &block.summary.bounds);
        let bounds = before.map(|part| &part.bounds).into_iter().chain(bounds);
        let bounds = bounds.cloned().reduce(|all, next| all.joined(&next))?;
        let mut part = Self::new(PartFile::Volume(volume.clone(), end), bounds);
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

    /// The same part, with `count` more of its entries folded.
    pub(crate) fn with_folded(&self, count: u64) -> Self {
        let mut part = Self { folded: self.folded + count, ..self.clone() };
        part.bounds.entries = part.bounds.entries.saturating_sub(count);
        part
    }

    /// `None` for `history.redb`.
    pub(crate) fn len(&self) -> Option<u64> {
        if let PartFile::Volume(_, end) = &self.file { Some(end.tip.len) } else { None }
    }

    pub(crate) fn volume(&self) -> &Arc<Volume> {
        match &self.file {
            PartFile::Volume(volume, _) => volume,
            PartFile::Legacy(legacy) => &legacy.volume,
        }
    }

    /// Whether reading from it would start with a check of the whole file.
    pub(crate) fn is_slow_to_open(&self) -> bool {
        matches!(self.file, PartFile::Legacy(_))
            && self.index.try_lock().is_none_or(|i| i.is_none())
    }

    pub(crate) fn index(&self) -> Result<Index> {
        let mut loaded = self.index.lock();
        if let Some(index) = &*loaded {
            return Ok(index.clone());
        }
        let mut index = Index::default();
        match &self.file {
            PartFile::Legacy(legacy) => {
                for (number, segment) in (0..).zip(legacy.segments()?) {
                    index.add(&Source::Legacy(legacy.clone(), number), segment);
                }
            }
            PartFile::Volume(volume, end) => {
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
        // Damage is not cached, since the user may put a missing file back.
        if index.lost.is_none() {
            *loaded = Some(index.clone());
        }
        Ok(index)
    }

    /// Whether an earlier format wrote some of its blocks, without a summary of their stamps.
    pub(crate) fn is_outdated(&self) -> bool {
        self.blocks(|_| true).iter().flatten().any(|block| block.times.is_none())
    }

    /// The summary of all its blocks' timestamps, which is worked out once.
    pub(crate) fn stamps(&self) -> Result<&Stamps> {
        get_or_try_init(&self.stamps, || {
            let blocks = self.blocks(|_| true).into_iter().collect::<Result<Vec<_>>>()?;
            let each = blocks.iter().map(|block| block.stamps()).collect::<Result<Vec<_>>>()?;
            Ok(Stamps::joined(each))
        })
    }

    /// Reads its node index, if it has one.
    pub(crate) fn read_node_index<T>(
        &self,
        decode: impl FnOnce(&[u8]) -> Decoded<T>,
    ) -> Result<Option<T>> {
        let PartFile::Volume(volume, PartEnd { node_index: Some(location), .. }) = &self.file
        else {
            return Ok(None);
        };
        volume.read(location, Content::NodeIndex, decode).map(Some)
    }

    /// The blocks that may touch `nodes`, going by the node index.
    pub(crate) fn search(&self, nodes: &HashSet<Str>) -> Result<Option<Search>> {
        self.read_node_index(|bytes| NodeIndex::search(self.volume(), bytes, nodes))
    }

    /// All its blocks. This does not keep its index in memory, if that is not there already.
    pub(super) fn uncached_blocks(&self) -> Result<Vec<Arc<Block>>> {
        let index = self.index.try_lock().and_then(|index| index.clone());
        let uncached = Self { index: Arc::new(Mutex::new(index)), ..self.clone() };
        uncached.blocks(|_| true).into_iter().collect()
    }

    /// The blocks that `wanted` accepts. An error comes first if damage hides some that it might
    /// accept.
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
