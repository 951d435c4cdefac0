//! A store's entries in arrival order: history, then the commits that it does not hold yet.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::model::graph::SceneGraph;
use crate::model::ids::IdSet;
use crate::model::message::SortKey;
use crate::model::record::{Commit, Ledger, Record};
use crate::storage::files::header::{Cursor, Header};
use crate::storage::files::history::Archive;
use crate::storage::files::ledger::Saved;
use crate::storage::files::segment::{BlockInfo, GraphInfo, Summary};
use crate::storage::io::folder::Folder;

/// History gets a graph once the entries since its last one take this many times the space.
const ENTRIES_PER_GRAPH: u64 = 4;

/// The only way to a store's history file. Clones share structure.
#[derive(Clone)]
pub(crate) struct Log {
    archive: Archive,
    /// The last position, and the ids, as of the end of the archive. Folded ones count.
    archived_count: u64,
    archived_ids: IdSet,
    tail: imbl::Vector<Arc<Commit>>,
}

impl Log {
    /// The log of an archive that holds all that `ledger` counts.
    pub(crate) fn new(archive: Archive, ledger: &Ledger) -> Self {
        let (archived_count, archived_ids) = (ledger.count, ledger.ids.clone());
        Self { archive, archived_count, archived_ids, tail: imbl::Vector::new() }
    }

    pub(crate) fn push(&mut self, commit: Arc<Commit>) {
        self.tail.push_back(commit);
    }

    /// The commits that this log has gained since it was `earlier`, which has the same archive.
    pub(crate) fn since(&self, earlier: &Self) -> Vec<Arc<Commit>> {
        debug_assert_eq!(self.archive.extent(), earlier.archive.extent());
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

    pub(crate) fn tail(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.tail.iter().flat_map(|commit| &commit.records)
    }

    /// The blocks with entries at `positions`. History stays unopened if there can be none.
    pub(crate) fn blocks(&self, positions: &RangeInclusive<u64>) -> Result<Vec<Arc<BlockInfo>>> {
        if positions.is_empty() || (*positions.start()).max(1) >= self.tail_start() {
            return Ok(Vec::new());
        }
        let index = self.archive.index()?;
        let blocks = index.blocks.iter().filter(|block| {
            let held = &block.summary.positions;
            held.start() <= positions.end() && positions.start() <= held.end()
        });
        Ok(blocks.cloned().collect())
    }

    /// The entries at `positions`, leaving out the blocks that `wanted` turns down.
    pub(crate) fn records(
        &self,
        positions: RangeInclusive<u64>,
        wanted: impl Fn(&Summary) -> bool,
    ) -> Result<Records> {
        let mut blocks = self.blocks(&positions)?;
        blocks.retain(|block| wanted(&block.summary));
        Ok(Records {
            archive: self.archive.clone(),
            blocks: blocks.into_iter(),
            tail: self.tail.clone(),
            current: Vec::new().into_iter(),
            positions,
        })
    }

    /// The entries with these ids, all of which the log must hold, in no order. `near` is where
    /// they probably sort.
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
        let mut blocks = self.blocks(&(1..=u64::MAX))?;
        blocks.retain(|block| block.summary.may_hold(&old));
        blocks.sort_by_key(|block| {
            let keys = &block.summary.keys;
            near.as_ref().is_some_and(|n| keys.start() <= *n.end() && *n.start() <= keys.end())
        });
        for block in blocks.iter().rev() {
            found.extend(self.archive.cached_block(block)?.iter().filter(has_id).cloned());
            if found.len() as u64 == wanted {
                return Ok(found);
            }
        }
        Err(self.archive.damaged("its index", "a message that the snapshot lists is missing"))
    }

    pub(crate) fn block(&self, block: &BlockInfo) -> Result<Vec<Record>> {
        self.archive.block(block)
    }

    /// As `block`, but quick when the same one is asked for again.
    pub(crate) fn cached_block(&self, block: &BlockInfo) -> Result<Arc<[Record]>> {
        self.archive.cached_block(block)
    }

    /// The archived graphs: the base, then the others by position.
    pub(crate) fn graphs(&self) -> Result<imbl::Vector<Arc<GraphInfo>>> {
        Ok(self.archive.index()?.graphs)
    }

    pub(crate) fn base(&self) -> Result<Arc<GraphInfo>> {
        self.archive.base()
    }

    pub(crate) fn graph(&self, graph: &GraphInfo) -> Result<SceneGraph> {
        self.archive.graph(graph)
    }

    pub(crate) fn encoded_graph(&self, graph: &GraphInfo) -> Result<Vec<u8>> {
        self.archive.bytes(&graph.location)
    }

    /// Opens and checks the history file now, if `is_needed`, unless that has been done.
    pub(crate) fn open_history_if(&self, is_needed: impl FnOnce() -> bool) -> Result<()> {
        if !self.archive.is_index_loaded() && is_needed() {
            self.archive.index()?;
        }
        Ok(())
    }

    /// Moves the tail into history, durably. `floor` follows it there, as the encoded graph of the
    /// entries up to its cut, if enough entries have come since the last archived graph.
    pub(crate) fn archive_tail(
        &self,
        ledger: &Ledger,
        cut: Option<&SortKey>,
        floor: &[u8],
    ) -> Result<Self> {
        let mut segment = self.archive.next_segment();
        self.tail().for_each(|record| segment.add_record(record.clone()));
        if cut.is_some() && segment.since_graph() >= ENTRIES_PER_GRAPH * floor.len() as u64 {
            segment.add_graph(ledger.count, cut, floor);
        }
        Ok(Self::new(self.archive.append(segment)?, ledger))
    }

    /// The header of a snapshot that goes with this history, which must hold every entry.
    pub(crate) fn header(&self, journal: Cursor) -> Header {
        debug_assert!(self.tail().next().is_none(), "the snapshot would count entries in no file");
        Header::new(self.archive.store(), journal, self.archive.extent())
    }

    /// An empty history that can replace this one.
    pub(crate) fn successor(&self, folder: &Folder) -> Result<Archive> {
        Archive::create(folder, self.archive.store(), self.archive.extent().epoch + 1)
    }

    /// Completes a history that `successor` made, which starts with the ledger in `saved`.
    pub(crate) fn finish_successor(&self, saved: &Saved) -> Result<()> {
        self.archive.keep_first_ledger(saved)?;
        self.archive.close_until_needed()
    }

    pub(crate) fn check_first_ledger(&self) -> Result<()> {
        self.archive.check_first_ledger()
    }

    /// An error that blames the history file.
    pub(crate) fn damaged(&self, place: impl std::fmt::Display, cause: &str) -> Error {
        self.archive.damaged(place, cause)
    }

    /// Closes the history file, for every clone.
    pub(crate) fn close(&self) -> Result<()> {
        self.archive.close()
    }
}

/// Entries in arrival order, with one block or commit in memory at a time. It ends at an error.
pub(crate) struct Records {
    archive: Archive,
    blocks: std::vec::IntoIter<Arc<BlockInfo>>,
    tail: imbl::Vector<Arc<Commit>>,
    current: std::vec::IntoIter<Record>,
    positions: RangeInclusive<u64>,
}

impl Records {
    fn next_run(&mut self) -> Option<Result<Vec<Record>>> {
        if let Some(block) = self.blocks.next() {
            return Some(self.archive.block(&block));
        }
        let commit = self.tail.pop_front()?;
        let wanted = commit.records.iter().filter(|r| self.positions.contains(&r.position));
        Some(Ok(wanted.cloned().collect()))
    }
}

impl Iterator for Records {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(record) = self.current.find(|r| self.positions.contains(&r.position)) {
                return Some(Ok(record));
            }
            match self.next_run()? {
                Ok(run) => self.current = run.into_iter(),
                Err(error) => {
                    (self.blocks, self.tail) = Default::default();
                    return Some(Err(error));
                }
            }
        }
    }
}
