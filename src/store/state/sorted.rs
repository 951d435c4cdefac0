//! A store's entries in the law's order.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use super::log::Log;
use crate::error::Result;
use crate::model::message::SortKey;
use crate::model::record::Record;
use crate::storage::files::segment::BlockInfo;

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

/// Reads a block only when its first entry is due, so memory follows the disorder of the log, not
/// its length.
pub(crate) struct Sorted {
    log: Log,
    /// The block with the least key last.
    waiting: Vec<Arc<BlockInfo>>,
    runs: BinaryHeap<Run>,
    after: Option<SortKey>,
    position: u64,
}

impl Sorted {
    /// Those of the first `position` entries that sort after `after`.
    pub(crate) fn new(log: &Log, after: Option<&SortKey>, position: u64) -> Result<Self> {
        let mut waiting = log.blocks(&(1..=position))?;
        waiting.retain(|block| Some(block.summary.keys.end()) > after);
        waiting.sort_by(|a, b| b.summary.keys.start().cmp(a.summary.keys.start()));
        let after = after.cloned();
        let mut sorted =
            Self { log: log.clone(), waiting, runs: BinaryHeap::new(), after, position };
        sorted.add(log.tail().take_while(|record| record.position <= position).cloned().collect());
        Ok(sorted)
    }

    fn add(&mut self, mut records: Vec<Record>) {
        records.retain(|r| r.position <= self.position && Some(r.key()) > self.after.as_ref());
        records.sort_by(|a, b| b.key().cmp(a.key()));
        if !records.is_empty() {
            self.runs.push(Run(records));
        }
    }

    fn due_block(&mut self) -> Option<Arc<BlockInfo>> {
        let next = self.runs.peek().and_then(|run| run.0.last());
        self.waiting.pop_if(|block| next.is_none_or(|next| block.summary.keys.start() < next.key()))
    }
}

impl Iterator for Sorted {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        while let Some(block) = self.due_block() {
            match self.log.block(&block) {
                Ok(records) => self.add(records),
                Err(error) => return Some(Err(error)),
            }
        }
        let mut run = self.runs.peek_mut()?;
        let record = run.0.pop();
        if run.0.is_empty() {
            PeekMut::pop(run);
        }
        record.map(Ok)
    }
}
