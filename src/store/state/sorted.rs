//! A store's entries in the law's order.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use super::log::Log;
use crate::error::Result;
use crate::model::message::SortKey;
use crate::model::record::Record;
use crate::storage::history::part::{Block, Part};
use crate::storage::history::summary::Outline;

/// The entries of one block, the next one last. Runs compare in reverse, so that the heap's top is
/// the run whose next entry is due first.
struct Run(Vec<Record>);

impl Ord for Run {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.last().map(Record::key).cmp(&self.0.last().map(Record::key))
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Run {}

enum Unread {
    Part(Arc<Part>),
    Block(Arc<Block>),
}

impl Unread {
    fn least(&self) -> &SortKey {
        match self {
            Self::Part(part) => part.outline.keys.start(),
            Self::Block(block) => block.outline().keys.start(),
        }
    }
}

/// Reads a part's index, or a block, only when its first entry is due, so memory follows the
/// disorder of the log, not its length. The entries may be thin.
pub(crate) struct Sorted {
    log: Log,
    /// The one with the least key last.
    unread: Vec<Unread>,
    runs: BinaryHeap<Run>,
    after: Option<SortKey>,
    position: u64,
}

impl Sorted {
    /// Those of the first `position` entries that sort after `after`.
    pub(crate) fn new(log: &Log, after: Option<&SortKey>, position: u64) -> Self {
        let (unread, runs, after) = (Vec::new(), BinaryHeap::new(), after.cloned());
        let mut sorted = Self { log: log.clone(), unread, runs, after, position };
        let parts = log.archive().parts.iter().filter(|part| sorted.wants(&part.outline));
        sorted.await_all(parts.cloned().map(Unread::Part).collect());
        sorted.add(log.tail().take_while(|record| record.position <= position).cloned().collect());
        sorted
    }

    fn wants(&self, outline: &Outline) -> bool {
        *outline.positions.start() <= self.position
            && Some(outline.keys.end()) > self.after.as_ref()
    }

    fn await_all(&mut self, unread: Vec<Unread>) {
        self.unread.extend(unread);
        self.unread.sort_by(|a, b| b.least().cmp(a.least()));
    }

    fn add(&mut self, mut records: Vec<Record>) {
        records.retain(|r| r.position <= self.position && Some(r.key()) > self.after.as_ref());
        records.sort_by(|a, b| b.key().cmp(a.key()));
        if !records.is_empty() {
            self.runs.push(Run(records));
        }
    }

    fn read_what_is_due(&mut self) -> Result<()> {
        loop {
            let next = self.runs.peek().and_then(|run| run.0.last());
            match self.unread.pop_if(|unread| next.is_none_or(|next| unread.least() < next.key())) {
                None => return Ok(()),
                Some(Unread::Block(block)) => self.add(self.log.block(&block)?),
                Some(Unread::Part(part)) => {
                    let blocks = self.log.blocks_of(&part, |outline| self.wants(outline));
                    let blocks = blocks.into_iter().map(|block| block.map(Unread::Block));
                    self.await_all(blocks.collect::<Result<_>>()?);
                }
            }
        }
    }
}

impl Iterator for Sorted {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Err(error) = self.read_what_is_due() {
            return Some(Err(error));
        }
        let mut run = self.runs.peek_mut()?;
        let record = run.0.pop();
        if run.0.is_empty() {
            PeekMut::pop(run);
        }
        record.map(Ok)
    }
}
