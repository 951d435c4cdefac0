//! All of a store's volumes as of one moment, and the steps from one such moment to the next.

use std::sync::{Arc, OnceLock};

use super::blobs::{
    BlobResolver, BlobTable, BlobWriter, Pack, Packs, Repack, Spans, Unresolved, UnstoredValue,
};
use super::codec::{
    Packing, decode_graph, decode_touches, encode_base, encode_messages, encode_touches,
};
use super::files::free_ids;
use super::files::ledger::encode_ledger;
use super::files::scene;
use super::files::snapshot;
use super::files::stored::{Decoded, encode};
use super::files::{EncodedState, FreeIds, Header, SavedScene, SceneFile, SnapshotState};
use super::get_or_try_init;
use super::history::index::check_order;
use super::history::{EncodedGraph, HistoryWriter, Part, PartFile};
use super::io::names::HISTORY;
use super::io::volumes::MOST_OPEN;
use super::io::{Content, Folder, Pace, Role, Volume, VolumeName, Volumes};
use super::manifest::{BaseVolume, GraphSchedule, Manifest};
use super::migrations::format1::history::LegacyHistory;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Record;
use crate::message::SortKey;
use crate::order::Touches;
use crate::scene::SceneGraph;

/// A part of history, or a pack, ends at about this size, unless retention calls for less.
pub(crate) const FILE_BYTES: u64 = 32 << 20;

/// History gets a graph once the entries since its last one take this many times the space.
const ENTRIES_PER_GRAPH: u64 = 4;

/// Where the base graph is.
#[derive(Clone, Default)]
pub(crate) enum BaseGraph {
    #[default]
    Empty,
    Legacy(Arc<LegacyHistory>),
    File(Arc<Volume>, BaseVolume),
}

/// What has been read of the base for late messages. Once one comes, more usually follow.
#[derive(Default)]
pub(crate) struct BaseCache {
    touches: OnceLock<Arc<Touches>>,
    graph: OnceLock<Unresolved<SceneGraph>>,
}

/// The sizes of a store's volumes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sizes {
    /// History's parts, and the packs.
    pub(crate) history: u64,
    pub(crate) base: u64,
    pub(crate) scene: u64,
    pub(crate) ids: u64,
}

impl Sizes {
    pub(crate) fn total(self) -> u64 {
        [self.history, self.base, self.scene, self.ids].into_iter().fold(0, u64::saturating_add)
    }
}

/// An archive is immutable. Each step gives a new one, which counts once a snapshot lists it. Only
/// the latest archive may take steps.
#[derive(Clone)]
pub(crate) struct Archive {
    pub(crate) resolver: BlobResolver,
    /// History, ordered by position.
    pub(crate) parts: Vec<Arc<Part>>,
    pub(crate) base: BaseGraph,
    pub(crate) base_cache: Arc<BaseCache>,
    pub(crate) scene: Option<SceneFile>,
    pub(crate) free_ids: Option<FreeIds>,
    pub(crate) graphs: GraphSchedule,
    /// The sizes of the scene's and the ids' volumes, for a follower that has not had to read them.
    pub(crate) unread: Sizes,
}

impl Archive {
    /// An archive with no entries, whose base is the empty scene.
    pub(crate) fn new(volumes: Arc<Volumes>, packs: Packs, file_bytes: u64) -> Self {
        let resolver = BlobResolver::new(BlobTable::new(volumes, packs, file_bytes));
        let (parts, base, base_cache, scene, free_ids, graphs, unread) = Default::default();
        Self { resolver, parts, base, base_cache, scene, free_ids, graphs, unread }
    }

    /// An archive in memory, whose references may point into `packs`. It never adds to those.
    pub(crate) fn scratch(packs: Packs) -> Self {
        let next = packs.get_max().map_or(1, |(id, _)| id.saturating_add(1));
        let archive =
            Self::new(Volumes::new(&Folder::in_memory(), 0, next, None), packs, FILE_BYTES);
        archive.values().end_pack();
        archive
    }

    /// Opens no file, so the caller must load the scene and the ids.
    pub(crate) fn load(
        manifest: Manifest,
        volumes: Arc<Volumes>,
        file_bytes: u64,
    ) -> Decoded<Self> {
        let legacy = manifest.legacy.map(|extent| LegacyHistory::new(&volumes, extent, None));
        let part = |part| Part::load(part, &volumes, legacy.as_ref()).map(Arc::new);
        let parts = manifest.parts.into_iter().map(part).collect::<Decoded<Vec<_>>>()?;
        check_order(parts.iter().map(|part| &part.bounds))?;
        let base = match manifest.base {
            Some(base) => BaseGraph::File(volumes.existing(Role::Base, base.volume), base),
            None => legacy.map_or(BaseGraph::Empty, BaseGraph::Legacy),
        };
        let packs = manifest.packs.into_iter().map(|pack| Pack::load(pack, &volumes)).collect();
        Ok(Self { parts, base, graphs: manifest.graphs, ..Self::new(volumes, packs, file_bytes) })
    }

    pub(crate) fn values(&self) -> &BlobTable {
        &self.resolver.values
    }

    pub(crate) fn volumes(&self) -> &Arc<Volumes> {
        &self.values().volumes
    }

    pub(crate) fn folder(&self) -> &Folder {
        self.volumes().folder()
    }

    pub(crate) fn legacy(&self) -> Option<&Arc<LegacyHistory>> {
        match (&self.base, self.parts.first().map(|part| &part.file)) {
            (BaseGraph::Legacy(legacy), _) | (_, Some(PartFile::Legacy(legacy))) => Some(legacy),
            _ => None,
        }
    }

    pub(crate) fn manifest(&self) -> Manifest {
        let base =
            if let BaseGraph::File(_, base) = &self.base { Some(base.clone()) } else { None };
        Manifest {
            next: self.volumes().next_number(),
            legacy: self.legacy().map(|legacy| legacy.extent),
            base,
            parts: self.parts.iter().map(|part| part.stored()).collect(),
            packs: self.resolver.packs.iter().map(|(id, pack)| pack.stored(*id)).collect(),
            scene: self.scene.as_ref().map(|scene| scene.stored),
            ids: self.free_ids.as_ref().map(|ids| ids.stored.clone()),
            graphs: self.graphs,
        }
    }

    pub(crate) fn sizes(&self) -> Sizes {
        let parts = self.parts.iter().filter_map(|part| part.len());
        let legacy = self.legacy().map(|_| self.folder().size_of(HISTORY));
        let packs = self.resolver.packs.values().map(Pack::len);
        Sizes {
            history: parts.chain(legacy).chain(packs).fold(0, u64::saturating_add),
            base: if let BaseGraph::File(_, base) = &self.base { base.tip.len } else { 0 },
            scene: self.scene.as_ref().map_or(self.unread.scene, |scene| scene.stored.tip.len),
            ids: self.free_ids.as_ref().map_or(self.unread.ids, |ids| ids.stored.tip.len),
        }
    }

    /// Opens the oldest volumes, which a prune or a user would delete first. A store that has no
    /// others then stays readable whatever becomes of its folder.
    pub(crate) fn open_oldest_files(&self) {
        let base = if let BaseGraph::File(volume, _) = &self.base { Some(volume) } else { None };
        let parts = self.parts.iter().filter(|part| matches!(part.file, PartFile::Volume(..)));
        let packs = self.resolver.packs.values().map(|pack| &pack.volume).take(MOST_OPEN / 2);
        for volume in base.into_iter().chain(packs).chain(parts.map(|p| p.volume())).take(MOST_OPEN)
        {
            // A failure is reported when the file is next needed.
            let _ = volume.file();
        }
    }

    /// Looks for volumes that somebody has deleted. Returns whether the store needs a checkpoint
    /// before it could be opened again. That checkpoint writes the lost data again from memory.
    pub(crate) fn needs_repair(&self) -> Result<bool> {
        let latest = self.refreshed();
        let missing = self.volumes().missing(latest.manifest().names())?;
        let lost =
            latest.resolver.packs.iter().filter(|(_, pack)| missing.contains(&pack.volume.name));
        lost.for_each(|(id, _)| self.values().mark_damaged(*id));
        let is_of_state = |name: &VolumeName| matches!(name.role, Role::Scene | Role::Ids);
        Ok(self.values().needs_repair() || missing.iter().any(is_of_state))
    }

    pub(crate) fn base_graph(&self) -> Result<Unresolved<SceneGraph>> {
        let graph = match &self.base {
            BaseGraph::Empty => Ok(SceneGraph::new()),
            BaseGraph::Legacy(legacy) => legacy.base_graph(),
            BaseGraph::File(volume, base) => volume.read(&base.graph, Content::Graph, decode_graph),
        };
        graph.map(Unresolved::new)
    }

    /// As `base_graph`, but only the first call reads it.
    pub(crate) fn cached_base_graph(&self) -> Result<Unresolved<SceneGraph>> {
        get_or_try_init(&self.base_cache.graph, || self.base_graph()).cloned()
    }

    /// What the base's messages touched, if that is known. Only the first call reads it.
    pub(crate) fn touches(&self) -> Result<Option<Arc<Touches>>> {
        let BaseGraph::File(volume, BaseVolume { touches: Some(location), .. }) = &self.base else {
            return Ok(None);
        };
        let read = || volume.read(location, Content::Touches, decode_touches).map(Arc::new);
        get_or_try_init(&self.base_cache.touches, read).cloned().map(Some)
    }

    /// Adds `records` to history, durably. If enough entries have come since the last graph,
    /// `floor` is added after them. It is a position, a cut, and the graph of the entries up to
    /// those.
    pub(crate) fn with_entries<'a>(
        &self,
        records: impl Iterator<Item = &'a Record>,
        floor: Option<(u64, &SortKey, &SceneGraph)>,
    ) -> Result<Self> {
        let mut graphs = self.graphs;
        let mut writer =
            HistoryWriter::new(self.values(), None, self.parts.clone(), graphs.since_last);
        records.into_iter().try_for_each(|record| writer.add_record(record))?;
        let since_last = writer.since_graph()?;
        let is_due =
            |size| since_last > self.graphs.since_last && since_last >= ENTRIES_PER_GRAPH * size;
        if let Some((position, cut, graph)) = floor.filter(|_| is_due(graphs.size)) {
            let encoded = writer.encode(graph, UnstoredValue::Leave)?;
            graphs.size = encoded.bytes.len() as u64;
            if is_due(graphs.size) {
                writer.add_graph(position, Some(cut.clone()), encoded)?;
            }
        }
        let parts;
        (parts, graphs.since_last) = writer.finish()?;
        Ok(Self { parts, graphs, ..self.refreshed() })
    }

    /// The same archive, with the packs that have been written since it was made.
    pub(crate) fn refreshed(&self) -> Self {
        Self { resolver: BlobResolver::new(self.resolver.values.clone()), ..self.clone() }
    }

    /// Writes the parts of `saved` and `floor` that go into volumes, and encodes the rest for the
    /// snapshot. `new_ids` are the free-form ids since the last call.
    pub(crate) fn with_state(
        &self,
        saved: &SnapshotState,
        floor: &SceneGraph,
        new_ids: Vec<Str>,
        unstored: UnstoredValue,
    ) -> Result<(Self, EncodedState)> {
        let mut blob_writer = BlobWriter::new(self.values(), None);
        let window = saved.window.iter().map(|message| blob_writer.message(message));
        let window = window.collect::<Result<Vec<_>>>()?;
        blob_writer.flush()?;
        let scene = scene::save(self.scene.as_ref(), floor, self.values(), unstored)?;
        let (scene, floor) = match scene {
            SavedScene::Inline(bytes) => (None, Some(bytes)),
            SavedScene::File(file) => (Some(file), None),
        };
        let free_ids =
            free_ids::save(self.free_ids.as_ref(), new_ids, &saved.ledger, self.volumes())?;
        let window = encode_messages(window.iter(), Packing::Compressed);
        let encoded = EncodedState { ledger: encode_ledger(saved), floor, window };
        Ok((Self { scene, free_ids, ..self.refreshed() }, encoded))
    }

    /// An archive with `graph` as its base and `parts` as its history. `count` is the last
    /// position. Also returns the large values that the base refers to, for `repack`.
    pub(crate) fn rebased(
        &self,
        graph: &SceneGraph,
        touches: Option<&Touches>,
        unstored: UnstoredValue,
        source: Option<&BlobResolver>,
        parts: Vec<Arc<Part>>,
        count: u64,
    ) -> Result<(Self, Spans)> {
        let mut blob_writer = BlobWriter::new(self.values(), source);
        let EncodedGraph { bytes, values } =
            EncodedGraph::of(graph, &mut blob_writer, unstored, encode_base)?;
        let mut appender = self.volumes().create(Role::Base)?;
        let graph = appender.add(Content::Graph, &bytes)?;
        let add = |touches| appender.add(Content::Touches, &encode_touches(touches));
        let touches = touches.map(add).transpose()?;
        let (volume, tip) = appender.finish()?;
        let stored = BaseVolume { volume: volume.name.number, tip, graph, touches };
        // The scene is written in full, since its patches may refer to values that are to go.
        let (base, scene) = (BaseGraph::File(volume, stored), None);
        let mut archive =
            Self { parts, base, base_cache: Arc::default(), scene, ..self.refreshed() };
        let kept = archive.parts.iter().map(|part| part.len().unwrap_or(u64::MAX));
        let since_last = self.graphs.since_last.min(kept.fold(0, u64::saturating_add));
        archive.graphs = GraphSchedule { since_last, rebased_at: count, ..self.graphs };
        Ok((archive, values))
    }

    /// Drops the large values that nothing refers to any more, copying at most `budget` bytes of
    /// the others. `live` is what `rebased` returned.
    pub(crate) fn repack(&mut self, mut live: Spans, budget: u64) -> Result<Repack> {
        self.parts.iter().for_each(|part| _ = live.merge(&part.values));
        let repack = self.values().repack(live, budget)?;
        repack.apply(&mut self.resolver.packs);
        Ok(repack)
    }

    /// Appends copies of the ledger and the manifest to the new base's volume. No entry tells what
    /// a base holds, so a salvage needs them if the snapshot is lost.
    pub(crate) fn finish_rebase(&mut self, encoded: &EncodedState) -> Result<()> {
        let manifest = encode(&self.manifest());
        let BaseGraph::File(volume, base) = &mut self.base else { return Ok(()) };
        let gone = || volume.damaged("its start", "it was changed while it was being written");
        let mut appender = volume.resume(base.tip)?.ok_or_else(gone)?;
        appender.add(Content::Ledger, &encoded.ledger)?;
        appender.add(Content::Manifest, &manifest)?;
        base.tip = appender.finish()?.1;
        Ok(())
    }

    /// Writes the snapshot that lists this archive, under its temporary name.
    pub(crate) fn prepare_snapshot(&self, header: &Header, encoded: &EncodedState) -> Result<()> {
        snapshot::prepare(self.folder(), header, encoded, &encode(&self.manifest()))
    }

    pub(crate) fn publish_snapshot(&self) -> Result<()> {
        self.volumes().protect(&self.manifest().names());
        snapshot::publish(self.folder())
    }

    /// Removes the volumes that this archive no longer lists. Its snapshot must be published.
    pub(crate) fn sweep(&self, pace: Pace) -> Result<()> {
        self.values().forget_dropped();
        self.volumes().sweep(&self.manifest().names(), pace)
    }

    /// Closes the files, for every archive of the store.
    pub(crate) fn close(&self) {
        self.volumes().close();
        self.legacy().inspect(|legacy| legacy.close());
    }
}
