//! [`Records`]: reads entries lazily, in arrival order.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use foldhash::HashSet;

use super::log::Log;
use crate::collections::Str;
use crate::error::{Error, Result};
use crate::ledger::{Commit, Record};
use crate::message::Message;
use crate::storage::blobs::Unresolved;
use crate::storage::history::{Block, Bounds};

type Test<T, R> = Box<dyn Fn(&T) -> R + Send + Sync>;

/// Holds one block or commit in memory at a time, and ends after an error.
pub(crate) struct Records {
    log: Log,
    /// What is left to read: parts, blocks of the current part, commits, and the current entries.
    parts: Range<usize>,
    blocks: std::vec::IntoIter<Result<Arc<Block>>>,
    tail: imbl::Vector<Arc<Commit>>,
    current: std::vec::IntoIter<Record>,
    positions: RangeInclusive<u64>,
    /// A block is read only if it passes all of these.
    of_bounds: Test<Bounds, bool>,
    tests: Vec<Test<Block, Result<bool>>>,
    /// A block must touch one of these nodes, which a part's node index may tell.
    nodes: Option<Arc<HashSet<Str>>>,
    /// If set, only this node's operations are decoded from history.
    only: Option<Str>,
}

impl Log {
    pub(crate) fn records(&self, positions: RangeInclusive<u64>) -> Records {
        let (log, of_bounds) = (self.clone(), Box::new(|_: &Bounds| true));
        let (parts, tail) = (0..self.archive().parts.len(), self.tail_from(*positions.start()));
        let (blocks, current, tests, nodes, only) = Default::default();
        Records { log, parts, blocks, tail, current, positions, of_bounds, tests, nodes, only }
    }

    /// The messages of the entries after `position`, resolved.
    pub(crate) fn messages_after(&self, position: u64) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        if position + 1 < self.tail_start() {
            for record in self.records(position + 1..=self.tail_start() - 1) {
                messages.push(self.resolved(record?)?.message);
            }
        }
        let (start, recent) = (messages.len(), self.tail().rev());
        messages.extend(recent.take_while(|r| r.position > position).map(|r| r.message.clone()));
        messages[start..].reverse();
        Ok(messages)
    }
}

impl Records {
    /// Leaves out the parts and blocks whose bounds `wanted` refuses. Such a part is never opened.
    pub(super) fn within(self, wanted: impl Fn(&Bounds) -> bool + Send + Sync + 'static) -> Self {
        Self { of_bounds: Box::new(wanted), ..self }
    }

    /// Leaves out the blocks that `wanted` turns down.
    pub(crate) fn in_blocks(
        mut self,
        wanted: impl Fn(&Block) -> Result<bool> + Send + Sync + 'static,
    ) -> Self {
        self.tests.push(Box::new(wanted));
        self
    }

    /// Leaves out the blocks that have no operation on any of these nodes.
    pub(crate) fn touching(self, keys: Arc<[Str]>) -> Self {
        let keys = Arc::new(HashSet::from_iter(keys.iter().cloned()));
        let narrowed = Self { nodes: Some(keys.clone()), ..self };
        narrowed.in_blocks(move |block| block.may_touch(|key| keys.contains(key)))
    }

    /// As `touching`, but an entry from history may then lack its operations on other nodes, which
    /// are never built.
    pub(crate) fn only_on(self, key: Str) -> Self {
        Self { only: Some(key.clone()), ..self.touching([key].into()) }
    }

    /// Yields `error` and no entries.
    pub(crate) fn failing(self, error: Error) -> Self {
        Self { blocks: vec![Err(error)].into_iter(), ..self }
    }

    /// Leaves out the tail.
    pub(crate) fn archived_only(self) -> Self {
        Self { tail: imbl::Vector::new(), ..self }
    }

    /// Opens a part only when it gets there.
    fn next_block(&mut self) -> Result<Option<Arc<Block>>> {
        'search: loop {
            if let Some(block) = self.blocks.next().transpose()? {
                for test in &self.tests {
                    if !test(&block)? {
                        continue 'search;
                    }
                }
                return Ok(Some(block));
            }
            let Self { log, parts, positions, of_bounds, .. } = self;
            let Some(part) = parts.next().map(|at| &log.archive().parts[at]) else {
                return Ok(None);
            };
            let wanted = |bounds: &Bounds| bounds.meets(positions) && of_bounds(bounds);
            let (nodes, only_theirs) = (self.nodes.as_deref(), self.only.is_some());
            self.blocks = log.blocks_on(part, nodes, only_theirs, wanted).into_iter();
        }
    }

    fn next_run(&mut self) -> Option<Result<Vec<Record>>> {
        if let Some(block) = self.next_block().transpose() {
            let read = |block: Arc<Block>| match &self.only {
                Some(key) => block.records_on(&|other| other == key),
                None => block.records(),
            };
            return Some(block.and_then(read));
        }
        let commit = self.tail.pop_front()?;
        let wanted = commit.records.iter().filter(|r| self.positions.contains(&r.position));
        Some(Ok(wanted.cloned().collect()))
    }

    pub(crate) fn end(&mut self) {
        (self.parts, self.blocks, self.tail, self.current) = Default::default();
    }

    /// The next entry that `wanted` accepts, resolved. `wanted` is asked before and after
    /// resolving, so the blobs of an entry that it refuses at once are never read.
    #[inline]
    pub(crate) fn next_resolved(
        &mut self,
        wanted: impl Fn(&Record) -> bool,
    ) -> Option<Result<Record>> {
        loop {
            let record =
                self.find(|record| record.as_ref().map_or(true, |record| wanted(record)))?;
            if !record.as_ref().is_ok_and(|record| record.message.has_refs()) {
                return Some(record.map(Unresolved::with_refs));
            }
            let resolved = record.and_then(|record| self.log.resolved(record));
            if resolved.as_ref().map_or(true, &wanted) {
                return Some(resolved.inspect_err(|_| self.end()));
            }
        }
    }
}

impl Iterator for Records {
    type Item = Result<Unresolved<Record>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let is_wanted =
                |r: &Record| self.positions.contains(&r.position) && self.log.is_live(r);
            if let Some(record) = self.current.find(is_wanted) {
                return Some(Ok(Unresolved::new(record)));
            }
            match self.next_run()? {
                Ok(run) => self.current = run.into_iter(),
                Err(error) => {
                    self.end();
                    return Some(Err(error));
                }
            }
        }
    }
}
