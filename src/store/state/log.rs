//! A store's entries in arrival order: history, then the commits that it does not hold yet.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::error::Result;
use crate::model::ids::IdSet;
use crate::model::message::SortKey;
use crate::model::record::{Commit, Ledger, Record};
use crate::storage::files::history::Archive;
use crate::storage::files::segment::{BlockInfo, Summary};

/// Clones share structure.
#[derive(Clone)]
pub(crate) struct Log {
    pub(crate) archive: Archive,
    /// The last position, and the ids, as of the end of the archive. Folded ones count.
    archived: (u64, IdSet),
    tail: imbl::Vector<Arc<Commit>>,
}

impl Log {
    /// The log of an archive that holds all that `ledger` counts.
    pub(crate) fn new(archive: Archive, ledger: &Ledger) -> Self {
        Self { archive, archived: (ledger.count, ledger.ids.clone()), tail: imbl::Vector::new() }
    }

    pub(crate) fn push(&mut self, commit: Arc<Commit>) {
        self.tail.push_back(commit);
    }

    /// The commits that this log has gained since it was `earlier`, which has the same archive.
    pub(crate) fn since(&self, earlier: &Self) -> Vec<Arc<Commit>> {
        let gained = self.tail.len().saturating_sub(earlier.tail.len());
        let mut commits: Vec<_> = self.tail.iter().rev().take(gained).cloned().collect();
        commits.reverse();
        commits
    }

    pub(crate) fn archived_ids(&self) -> &IdSet {
        &self.archived.1
    }

    /// The first position that history does not hold.
    pub(crate) fn tail_start(&self) -> u64 {
        self.archived.0 + 1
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
