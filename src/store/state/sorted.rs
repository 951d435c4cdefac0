//! [`Sorted`]: reads entries lazily in message order, by merging the blocks of history.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use foldhash::HashSet;

use super::log::Log;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Record;
use crate::message::SortKey;
use crate::storage::blobs::Unresolved;
use crate::storage::history::{Block, Bounds, Part};

/// A block that was read this often stays in memory, so that no order of entries is quadratic.
const MAX_READS: u8 = 4;

/// The entries of one block, the next one last. Runs compare in reverse, so that the heap's top is
/// the run whose next entry is due first.
struct Run {
    records: Vec<Record>,
    /// The block and how often it has been read, if it may be dropped and read again.
    source: Option<(Arc<Block>, u8)>,
}

impl Run {
    fn next_key(&self) -> Option<&SortKey> {
        self.records.last().map(Record::key)
    }
}

impl Ord for Run {
    fn cmp(&self, other: &Self) -> Ordering {
        other.next_key().cmp(&self.next_key())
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

enum Source {
    Part(Arc<Part>),
    /// A block, and how often it has been read.
    Block(Arc<Block>, u8),
}

struct Unread {
    /// No entry that is still to come from it sorts before this.
    least: SortKey,
    source: Source,
}

/// Which entries are wanted.
#[derive(Clone, Default)]
pub(crate) struct SortedFilter {
    /// The last of their positions.
    pub(crate) position: u64,
    pub(crate) after: Option<SortKey>,
    /// Entries that arrived after this position are wanted even if they do not sort after `after`.
    pub(crate) or_later_than: Option<u64>,
    pub(crate) up_to: Option<SortKey>,
    /// Selects the entries with an operation on these nodes. Those from history lose their others.
    pub(crate) nodes: Option<HashSet<Str>>,
}

impl SortedFilter {
    /// Whether an entry within these bounds may be wanted.
    fn may_want(&self, positions: [u64; 2], keys: [&SortKey; 2]) -> bool {
        positions[0] <= self.position
            && (Some(keys[1]) > self.after.as_ref()
                || self.or_later_than.is_some_and(|position| positions[1] > position))
            && self.up_to.as_ref().is_none_or(|last| keys[0] <= last)
    }

    fn meets(&self, Bounds { positions, keys, .. }: &Bounds) -> bool {
        self.may_want([*positions.start(), *positions.end()], [keys.start(), keys.end()])
    }

    fn wants(&self, record: &Record) -> bool {
        let has_any =
            |nodes: &HashSet<_>| record.message.ops().iter().any(|op| nodes.contains(&op.key));
        self.may_want([record.position; 2], [record.key(); 2])
            && self.nodes.as_ref().is_none_or(has_any)
    }
}

/// Reads a part's index, or a block, only when its first entry is due.
pub(crate) struct Sorted {
    log: Log,
    filter: SortedFilter,
    /// Sorted so that the least key is last.
    unread: Vec<Unread>,
    runs: BinaryHeap<Run>,
    /// How many entries the runs hold, and how many they may hold before `put_back`.
    held: usize,
    most_held: usize,
}

impl Sorted {
    /// Those of the first `position` entries that sort after `after`.
    pub(crate) fn new(log: &Log, after: Option<&SortKey>, position: u64) -> Self {
        Self::of(log, SortedFilter { position, after: after.cloned(), ..SortedFilter::default() })
    }

    pub(crate) fn of(log: &Log, filter: SortedFilter) -> Self {
        let parts = log.archive().parts.iter().filter(|part| filter.meets(&part.bounds));
        let parts = Vec::from_iter(parts.map(|part| Unread {
            least: part.bounds.keys.start().clone(),
            source: Source::Part(part.clone()),
        }));
        let tail = log.tail().take_while(|record| record.position <= filter.position);
        let tail = tail.filter(|record| filter.wants(record)).cloned().collect();
        let (log, most_held) = (log.clone(), log.thresholds.sorted_entries);
        let (unread, runs) = Default::default();
        let mut sorted = Self { log, filter, unread, runs, held: 0, most_held };
        sorted.add_unread(parts);
        sorted.add(tail, None);
        sorted
    }

    fn add_unread(&mut self, unread: Vec<Unread>) {
        self.unread.extend(unread);
        self.unread.sort_by(|a, b| b.least.cmp(&a.least));
    }

    fn add(&mut self, mut records: Vec<Record>, source: Option<(Arc<Block>, u8)>) {
        records.sort_by(|a, b| b.key().cmp(a.key()));
        self.held += records.len();
        if !records.is_empty() {
            self.runs.push(Run { records, source });
        }
    }

    /// Drops the runs that are due last, down to about half the limit. They are read again later.
    fn put_back(&mut self) {
        let (runs, mut unread) = (std::mem::take(&mut self.runs).into_sorted_vec(), Vec::new());
        self.held = 0;
        for mut run in runs.into_iter().rev() {
            let source = run.source.take_if(|_| self.held > self.log.thresholds.sorted_entries / 2);
            if let Some(((block, reads), least)) = source.zip(run.next_key().cloned()) {
                unread.push(Unread { least, source: Source::Block(block, reads) });
            } else {
                self.held += run.records.len();
                self.runs.push(run);
            }
        }
        self.most_held = self.log.thresholds.sorted_entries.max(self.held + self.held / 2);
        self.add_unread(unread);
    }

    fn read(&self, block: &Block) -> Result<Vec<Record>> {
        let Some(nodes) = &self.filter.nodes else { return block.records() };
        match block.may_touch(|key| nodes.contains(key))? {
            true => block.records_on(&|key| nodes.contains(key)),
            false => Ok(Vec::new()),
        }
    }

    fn read_what_is_due(&mut self) -> Result<()> {
        loop {
            let next = self.runs.peek().and_then(Run::next_key);
            let is_due = |unread: &mut Unread| next.is_none_or(|next| unread.least < *next);
            let Some(Unread { least, source }) = self.unread.pop_if(is_due) else { return Ok(()) };
            match source {
                Source::Block(block, reads) => {
                    let mut records = self.read(&block)?;
                    records.retain(|record| {
                        (reads == 0 || *record.key() >= least)
                            && self.filter.wants(record)
                            && self.log.is_live(record)
                    });
                    self.add(records, (reads + 1 < MAX_READS).then_some((block, reads + 1)));
                    if self.held > self.most_held {
                        self.put_back();
                    }
                }
                Source::Part(part) => {
                    let meets = |bounds: &Bounds| self.filter.meets(bounds);
                    let blocks = self.log.blocks_on(&part, self.filter.nodes.as_ref(), meets);
                    let unread = |block: Arc<Block>| Unread {
                        least: block.bounds().keys.start().clone(),
                        source: Source::Block(block, 0),
                    };
                    let blocks = blocks.into_iter().map(|block| block.map(unread));
                    self.add_unread(blocks.collect::<Result<_>>()?);
                }
            }
        }
    }
}

impl Iterator for Sorted {
    type Item = Result<Unresolved<Record>>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Err(error) = self.read_what_is_due() {
            return Some(Err(error));
        }
        let mut run = self.runs.peek_mut()?;
        let record = run.records.pop();
        self.held -= 1;
        if run.records.is_empty() {
            PeekMut::pop(run);
        }
        record.map(Unresolved::new).map(Ok)
    }
}
