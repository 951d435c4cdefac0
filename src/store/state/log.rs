//! A store's entries in arrival order: history, then the tail, which only the journal has.
//!
//! Entries from history may have blob references, unless a function says that it resolves them.
//! History's files may still hold folded entries, which `is_live` filters out.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashSet;

use crate::collections::{Str, lower};
use crate::error::{Error, Result};
use crate::ledger::{Base, Commit, Ledger, Record};
use crate::message::{Id, IdSet, SortKey};
use crate::order::UndoFlags;
use crate::platform::locks::Mutex;
use crate::scene::SceneGraph;
use crate::storage::archive::Archive;
use crate::storage::blobs::{BlobResolver, Unresolved};
use crate::storage::history::node_index::Search;
use crate::storage::history::{Block, Bounds, Graph, Part};
use crate::storage::io::names::SNAPSHOT;
use crate::store::thresholds::Thresholds;

type CachedBlock = (Arc<Block>, Arc<[Record]>);
/// An archived graph, a key, and a graph of only that node.
type CachedNode = (Arc<Graph>, Str, SceneGraph);

const MOST_CACHED_NODES: usize = 128;

/// What to do with an archived graph if an entry arrived after it and sorts up to its cut.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LateEntries {
    /// Skip the graph. Only the bounds of blocks are checked, so a good graph may be skipped too.
    Refuse,
    /// Return the graph. The caller applies those entries.
    Allow,
}

/// Clones share structure.
#[derive(Clone)]
pub(crate) struct Log {
    archive: Arc<Archive>,
    base: Arc<Base>,
    /// The last position and all ids at the end of the archive, including folded ones.
    archived_count: u64,
    archived_ids: IdSet,
    tail: imbl::Vector<Arc<Commit>>,
    cached: Arc<Mutex<Option<CachedBlock>>>,
    /// The most recently used is last.
    cached_nodes: Arc<Mutex<Vec<CachedNode>>>,
    pub(crate) thresholds: &'static Thresholds,
}

impl Log {
    /// A log with an empty tail. `archive` must hold every entry that `ledger` counts.
    pub(crate) fn new(archive: Archive, ledger: &Ledger, thresholds: &'static Thresholds) -> Self {
        Self {
            archive: Arc::new(archive),
            base: ledger.base.clone(),
            archived_count: ledger.count,
            archived_ids: ledger.ids.clone(),
            tail: imbl::Vector::new(),
            cached: Arc::default(),
            cached_nodes: Arc::default(),
            thresholds,
        }
    }

    /// As `new`, with this log's thresholds.
    pub(crate) fn over(&self, archive: Archive, ledger: &Ledger) -> Self {
        Self::new(archive, ledger, self.thresholds)
    }

    pub(crate) fn archive(&self) -> &Archive {
        &self.archive
    }

    pub(crate) fn resolver(&self) -> &BlobResolver {
        &self.archive.resolver
    }

    pub(crate) fn base(&self) -> &Base {
        &self.base
    }

    pub(crate) fn push(&mut self, commit: Arc<Commit>) {
        self.tail.push_back(commit);
    }

    /// The same entries, now that `archive` holds those up to the position `count`.
    pub(crate) fn archived_up_to(&self, count: u64, archive: Archive) -> Self {
        let mut archived_ids = self.archived_ids.clone();
        let archived = self.tail().take_while(|record| record.position <= count);
        archived_ids.extend(archived.map(|record| record.message.parsed_id()));
        let mut tail = self.tail_from(count + 1);
        while tail.front().is_some_and(|acks| acks.records.is_empty()) {
            tail.pop_front();
        }
        // A reader joins commits, so the snapshot may end in the midst of one.
        if let Some(first) = tail.front_mut() {
            let records = first.records.iter().filter(|record| record.position > count);
            *first = Arc::new(Commit { records: records.cloned().collect(), ..Commit::default() });
        }
        let (archive, base) = (Arc::new(archive), self.base.clone());
        let (cached, cached_nodes) = Default::default();
        Self {
            archive,
            base,
            archived_count: count,
            archived_ids,
            tail,
            cached,
            cached_nodes,
            ..*self
        }
    }

    /// The tail, without the commits that end before `position`.
    pub(super) fn tail_from(&self, position: u64) -> imbl::Vector<Arc<Commit>> {
        if position <= self.tail_start() {
            return self.tail.clone();
        }
        let is_later = |c: &&Arc<Commit>| c.records.last().is_none_or(|r| r.position >= position);
        self.tail.skip(self.tail.len() - self.tail.iter().rev().take_while(is_later).count())
    }

    pub(crate) fn commits(&self) -> impl DoubleEndedIterator<Item = &Commit> {
        self.tail.iter().map(Arc::as_ref)
    }

    /// The commits that this log has gained since it was `earlier`, which has the same archive.
    pub(crate) fn since(&self, earlier: &Self) -> Vec<Arc<Commit>> {
        debug_assert!(Arc::ptr_eq(&self.archive, &earlier.archive));
        let gained = self.tail.len().saturating_sub(earlier.tail.len());
        let mut commits: Vec<_> = self.tail.iter().rev().take(gained).cloned().collect();
        commits.reverse();
        commits
    }

    pub(crate) fn archived_ids(&self) -> &IdSet {
        &self.archived_ids
    }

    /// The first position that history does not hold.
    pub(crate) fn tail_start(&self) -> u64 {
        self.archived_count + 1
    }

    /// The entries that only the journal has. They have no blob references.
    pub(crate) fn tail(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.tail.iter().flat_map(|commit| &commit.records)
    }

    pub(crate) fn free_ids_in_tail(&self) -> Vec<Str> {
        let free = self.tail().filter(|record| matches!(record.message.parsed_id(), Id::Free(_)));
        free.map(|record| record.key().id.clone()).collect()
    }

    /// Whether an entry from history is not folded.
    pub(crate) fn is_live(&self, record: &Record) -> bool {
        record.position > self.base.position || !self.base.ids.contains(record.message.parsed_id())
    }

    /// Whether an archived graph includes all that is folded. A prune or an import may outdate it.
    pub(crate) fn is_valid_graph(&self, graph: &Graph) -> bool {
        graph.position > self.archive.graphs.rebased_at
            || (graph.position >= self.base.position && graph.cut > self.base.key)
    }

    /// The newest archived graph up to `position` that is valid, that `fits` accepts, and that no
    /// later undo or redo changes.
    pub(crate) fn newest_graph(
        &self,
        undos: &UndoFlags,
        position: u64,
        late: LateEntries,
        fits: impl Fn(&Graph) -> bool,
    ) -> Result<Option<Arc<Graph>>> {
        let mut undos = Vec::from_iter(undos.reaches());
        undos.sort_by_key(|(at, _)| *at);
        let last_entry = if late == LateEntries::Refuse { position } else { 0 };
        // Every archived graph is older than the whole tail.
        let tail = self.tail().take_while(|record| record.position <= last_entry);
        let mut least = tail.map(|record| record.key()).min().cloned();
        let parts = self.archive().parts.iter().rev();
        for part in parts.filter(|part| *part.bounds.positions.start() <= position) {
            let index = part.index()?;
            let blocks = index.blocks.iter().rev().map(|block| block.bounds());
            let mut blocks =
                blocks.filter(|block| *block.positions.start() <= last_entry).peekable();
            for graph in index.graphs.iter().rev().filter(|graph| graph.position <= position) {
                while let Some(block) =
                    blocks.next_if(|block| *block.positions.end() > graph.position)
                {
                    lower(&mut least, block.keys.start());
                }
                while let Some((_, key)) = undos.pop_if(|(at, _)| *at > graph.position) {
                    lower(&mut least, key);
                }
                if self.is_valid_graph(graph)
                    && fits(graph)
                    && (least.is_none() || graph.cut < least)
                {
                    return Ok(Some(graph.clone()));
                }
            }
            if let Some((_, damage)) = &index.lost {
                return Err(damage.clone());
            }
            blocks.for_each(|block| lower(&mut least, block.keys.start()));
        }
        Ok(None)
    }

    /// The blocks of one part that `wanted` accepts.
    pub(crate) fn blocks_of(
        &self,
        part: &Part,
        wanted: impl Fn(&Bounds) -> bool,
    ) -> Vec<Result<Arc<Block>>> {
        let mut blocks = part.blocks(wanted);
        if part.folded > 0 {
            blocks
                .retain(|block| !block.as_ref().is_ok_and(|b| b.summary.is_within(&self.base.ids)));
        }
        blocks
    }

    /// As `blocks_of`, without the blocks that touch none of `nodes`, going by the node index. If
    /// the caller needs `only_theirs` among each entry's operations, it may get a block of copies.
    pub(crate) fn blocks_on(
        &self,
        part: &Part,
        nodes: Option<&HashSet<Str>>,
        only_theirs: bool,
        wanted: impl Fn(&Bounds) -> bool,
    ) -> Vec<Result<Arc<Block>>> {
        let Some(nodes) = nodes else { return self.blocks_of(part, wanted) };
        let firsts = match wanted(&part.bounds).then(|| part.search(nodes)) {
            None => return Vec::new(),
            Some(Ok(Some(Search { copies: Some(copies), .. }))) if only_theirs => {
                return Vec::from_iter(wanted(copies.bounds()).then_some(Ok(copies)));
            }
            Some(Ok(found)) => found.and_then(|found| found.firsts),
            // Fall back on each block's own list of nodes.
            Some(Err(Error::Damaged { .. })) => None,
            Some(Err(error)) => return vec![Err(error)],
        };
        let is_listed = |Bounds { positions, .. }: &Bounds| {
            firsts.as_ref().is_none_or(|firsts| firsts.range(positions.clone()).next().is_some())
        };
        self.blocks_of(part, |bounds| wanted(bounds) && is_listed(bounds))
    }

    /// The blocks that `wanted` accepts, by position. A part is opened only when the iterator gets
    /// to it, and only if `wanted` accepts the part's bounds.
    pub(crate) fn blocks<F: Fn(&Bounds) -> bool>(
        &self,
        wanted: F,
    ) -> impl DoubleEndedIterator<Item = Result<Arc<Block>>> + use<F> {
        let log = self.clone();
        let parts = 0..log.archive.parts.len();
        parts.flat_map(move |index| log.blocks_of(&log.archive.parts[index], &wanted))
    }

    /// Bounds on the keys of the entries at `positions`, if there may be any. This reads no block.
    pub(crate) fn keys_at(
        &self,
        positions: &RangeInclusive<u64>,
    ) -> Result<Option<RangeInclusive<SortKey>>> {
        let mut bounds: Option<RangeInclusive<SortKey>> = None;
        let mut add = |least: &SortKey, greatest: &SortKey| {
            let (first, last) = bounds.as_ref().map_or((least, greatest), |b| (b.start(), b.end()));
            bounds = Some(first.min(least).clone()..=last.max(greatest).clone());
        };
        for part in &self.archive.parts {
            let Bounds { positions: own, keys, .. } = &part.bounds;
            if positions.contains(own.start()) && positions.contains(own.end()) {
                add(keys.start(), keys.end());
                continue;
            }
            for block in self.blocks_of(part, |bounds| bounds.meets(positions)) {
                block.map(|block| add(block.bounds().keys.start(), block.bounds().keys.end()))?;
            }
        }
        let recent = || self.tail().filter(|r| positions.contains(&r.position)).map(Record::key);
        recent().min().zip(recent().max()).inspect(|(least, greatest)| add(least, greatest));
        Ok(bounds)
    }

    /// The entries with these ids, resolved and in no order. The log must hold them all. Blocks
    /// whose keys overlap `near` are searched first.
    pub(crate) fn find(
        &self,
        ids: &IdSet,
        near: Option<RangeInclusive<&SortKey>>,
    ) -> Result<Vec<Record>> {
        let has_id = |record: &&Record| ids.contains(record.message.parsed_id());
        let recent = ids.without(self.archived_ids());
        let in_tail = self.tail().rev().filter(has_id).take(recent.len() as usize);
        let mut found: Vec<Record> = in_tail.cloned().collect();
        let wanted = ids.len();
        if found.len() as u64 == wanted {
            return Ok(found);
        }
        let old = ids.without(&recent);
        let is_near = |Bounds { keys, .. }: &Bounds| {
            near.as_ref().is_some_and(|n| keys.start() <= *n.end() && *n.start() <= keys.end())
        };
        let is_far =
            |block: &Result<Arc<Block>>| !block.as_ref().is_ok_and(|b| is_near(b.bounds()));
        let mut damage = None;
        for block in self.blocks(is_near).rev().chain(self.blocks(|_| true).rev().filter(is_far)) {
            let read = |block: Arc<Block>| match block.summary.may_hold(&old) {
                true => self.cached_block(&block),
                false => Ok(Arc::default()),
            };
            match block.and_then(read) {
                // The ids may still turn up in other blocks.
                Err(error @ Error::Damaged { .. }) => _ = damage.get_or_insert(error),
                records => {
                    for record in records?.iter().filter(has_id) {
                        found.push(self.resolved(Unresolved::new(record.clone()))?);
                    }
                }
            }
            if found.len() as u64 == wanted {
                return Ok(found);
            }
        }
        let snapshot = self.archive.folder().path_of(SNAPSHOT);
        let cause = "a message that it lists is missing from history";
        Err(damage.unwrap_or_else(|| Error::damaged(&snapshot, "the ledger", cause)))
    }

    #[inline]
    pub(crate) fn resolved(&self, record: Unresolved<Record>) -> Result<Record> {
        let record = record.with_refs();
        Ok(Record { message: self.resolver().message(record.message)?, ..record })
    }

    pub(crate) fn block(&self, block: &Block) -> Result<Vec<Record>> {
        let mut records = block.records()?;
        records.retain(|record| self.is_live(record));
        Ok(records)
    }

    /// A graph of only the node `key` of `graph`, with its blob references. Tables of one episode after
    /// another start from the same graphs, and must not decode a whole scene each time.
    pub(super) fn cached_node(&self, graph: &Arc<Graph>, key: &Str) -> Result<SceneGraph> {
        let is_wanted =
            |(own, own_key, _): &mut CachedNode| Arc::ptr_eq(own, graph) && own_key == key;
        let found = self.cached_nodes.lock().extract_if(.., is_wanted).next();
        let mut node = SceneGraph::from_nodes("", []);
        match found {
            Some((.., found)) => node = found,
            None => node.copy_content(key, &*graph.graph()?),
        }
        let mut all = self.cached_nodes.lock();
        if all.len() >= MOST_CACHED_NODES {
            all.remove(0);
        }
        all.push((graph.clone(), key.clone(), node.clone()));
        Ok(node)
    }

    /// As `block`, but quick when the same one is asked for again.
    pub(crate) fn cached_block(&self, block: &Arc<Block>) -> Result<Arc<[Record]>> {
        if let Some((_, records)) =
            self.cached.lock().as_ref().filter(|(b, _)| Arc::ptr_eq(b, block))
        {
            return Ok(records.clone());
        }
        let records: Arc<[Record]> = self.block(block)?.into();
        *self.cached.lock() = Some((block.clone(), records.clone()));
        Ok(records)
    }
}
