//! [`Sorted`]: reads entries lazily in message order, by merging the blocks of history.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use foldhash::HashSet;

use super::log::Log;
use super::track_rows::TrackRows;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Record;
use crate::message::{IdSet, OpType, SortKey};
use crate::storage::blobs::Unresolved;
use crate::storage::codec::tracks::Found;
use crate::storage::history::{Block, Bounds, Part, TrackPlace};

/// A block that was read this often stays in memory, so that no order of entries is quadratic.
const MAX_READS: u8 = 4;

enum Entries {
    /// The next one is last.
    Records(Vec<Record>),
    /// With the key of the next one.
    Rows(TrackRows, Option<SortKey>),
}

impl Entries {
    fn of_rows(rows: TrackRows) -> Self {
        let next = rows.rows().first().map(|row| rows.source.key(*row));
        Self::Rows(rows, next)
    }

    fn len(&self) -> usize {
        match self {
            Self::Records(records) => records.len(),
            Self::Rows(rows, _) => rows.rows().len(),
        }
    }
}

/// The entries of one block. Runs compare in reverse, so that the heap's top is the run whose next
/// entry is due first.
struct Run {
    entries: Entries,
    /// Where they are from, if they may be dropped and read again.
    source: Option<Source>,
}

impl Run {
    fn next_key(&self) -> Option<&SortKey> {
        match &self.entries {
            Entries::Records(records) => records.last().map(Record::key),
            Entries::Rows(_, next) => next.as_ref(),
        }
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
    /// The same for one of its tracks.
    Track(Arc<Block>, Arc<TrackPlace>, u8),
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
    /// Narrows one node's entries further.
    pub(crate) property: Option<PropertyFilter>,
}

/// Lets the reader pass over the operations that do not bear on one property, and the entries' clocks.
#[derive(Clone)]
pub(crate) struct PropertyFilter {
    pub(crate) key: Str,
    pub(crate) path: Str,
    /// The undone messages, which it may pass over too.
    pub(crate) undone: IdSet,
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

    fn wants_all(&self, Bounds { positions, keys, .. }: &Bounds) -> bool {
        let (first, last) = (*positions.start(), *positions.end());
        self.may_want([last, first], [keys.end(), keys.start()])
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
        sorted.add_records(tail, None);
        sorted
    }

    fn add_unread(&mut self, unread: Vec<Unread>) {
        self.unread.extend(unread);
        self.unread.sort_by(|a, b| b.least.cmp(&a.least));
    }

    fn add_records(&mut self, mut records: Vec<Record>, source: Option<Source>) {
        records.sort_by(|a, b| b.key().cmp(a.key()));
        self.add(Entries::Records(records), source);
    }

    fn add(&mut self, entries: Entries, source: Option<Source>) {
        self.held += entries.len();
        if entries.len() > 0 {
            self.runs.push(Run { entries, source });
        }
    }

    /// Drops the runs that are due last, down to about half the limit. They are read again later.
    fn put_back(&mut self) {
        let (runs, mut unread) = (std::mem::take(&mut self.runs).into_sorted_vec(), Vec::new());
        self.held = 0;
        for mut run in runs.into_iter().rev() {
            let source = run.source.take_if(|_| self.held > self.log.thresholds.sorted_entries / 2);
            if let Some((source, least)) = source.zip(run.next_key().cloned()) {
                unread.push(Unread { least, source });
            } else {
                self.held += run.entries.len();
                self.runs.push(run);
            }
        }
        self.most_held = self.log.thresholds.sorted_entries.max(self.held + self.held / 2);
        self.add_unread(unread);
    }

    /// Reads the entries of `block` from `least` on, or finds the tracks that have them.
    fn read_block(&mut self, block: Arc<Block>, reads: u8, least: SortKey) -> Result<()> {
        let property = self.filter.property.as_ref();
        let found = property.map(|it| block.find_track(&it.key, &it.path)).transpose()?;
        let mut records = match (found, &self.filter.nodes) {
            (Some(Found::InTracks(places)), _) => {
                for place in places {
                    let least = SortKey::at_time(place.first_lamport);
                    let at = self.unread.partition_point(|other| other.least > least);
                    let source = Source::Track(block.clone(), place.into(), 0);
                    self.unread.insert(at, Unread { least, source });
                }
                return Ok(());
            }
            (_, Some(nodes)) if !block.may_touch(|key| nodes.contains(key))? => return Ok(()),
            (_, Some(nodes)) => block.records_on(&|key| nodes.contains(key))?,
            (_, None) => block.records()?,
        };
        records.retain(|record| {
            (reads == 0 || *record.key() >= least)
                && self.filter.wants(record)
                && self.log.is_live(record)
        });
        self.add_records(records, (reads + 1 < MAX_READS).then(|| Source::Block(block, reads + 1)));
        Ok(())
    }

    fn read_track(
        &self,
        block: &Arc<Block>,
        place: &TrackPlace,
        least: &SortKey,
    ) -> Result<Entries> {
        let (filter, base) = (&self.filter, self.log.base());
        let Some(PropertyFilter { key, path, undone }) = &filter.property else {
            return Ok(Entries::Records(Vec::new()));
        };
        let mut rows = TrackRows::read(block.clone(), (key, path), place)?;
        if !filter.wants_all(block.bounds()) {
            rows.retain(|it, row| filter.may_want([it.position(row); 2], [&it.key(row); 2]));
        }
        rows.remove(undone, u64::MAX, OpType::inserts_text);
        rows.remove(&base.ids, base.position, |_| false);
        if rows.rows().first().is_some_and(|first| rows.source.key(*first) < *least) {
            rows.split_off(rows.count_keys(|key| key < least));
        }
        Ok(Entries::of_rows(rows))
    }

    fn read(&mut self, Unread { least, source }: Unread) -> Result<()> {
        match source {
            Source::Block(block, reads) => self.read_block(block, reads, least)?,
            Source::Track(block, place, reads) => {
                let entries = self.read_track(&block, &place, &least)?;
                let again = || Source::Track(block, place, reads + 1);
                self.add(entries, (reads + 1 < MAX_READS).then(again));
            }
            Source::Part(part) => {
                let meets = |bounds: &Bounds| self.filter.meets(bounds);
                let blocks = self.log.blocks_on(&part, self.filter.nodes.as_ref(), true, meets);
                let unread = |block: Arc<Block>| Unread {
                    least: block.bounds().keys.start().clone(),
                    source: Source::Block(block, 0),
                };
                let blocks = blocks.into_iter().map(|block| block.map(unread));
                self.add_unread(blocks.collect::<Result<_>>()?);
            }
        }
        if self.held > self.most_held {
            self.put_back();
        }
        Ok(())
    }

    fn read_what_is_due(&mut self) -> Result<()> {
        loop {
            let next = self.runs.peek().and_then(Run::next_key);
            let is_due = |unread: &mut Unread| next.is_none_or(|next| unread.least < *next);
            let Some(unread) = self.unread.pop_if(is_due) else { return Ok(()) };
            self.read(unread)?;
        }
    }

    /// The key of the next entry.
    pub(crate) fn peek(&mut self) -> Result<Option<&SortKey>> {
        self.read_what_is_due().map(|()| self.runs.peek().and_then(Run::next_key))
    }

    /// Passes over the next entries unread, if they are a whole track with a summary, no other entry
    /// sorts among them, and `accept` makes something of them.
    pub(crate) fn skip_track<T>(
        &mut self,
        accept: impl Fn(&Arc<Block>, &Arc<TrackPlace>) -> Option<T>,
    ) -> Result<Option<T>> {
        while let Some(next) = self.unread.last() {
            let (end, accepted) = match &next.source {
                Source::Track(block, place, reads) => {
                    let is_whole = *reads == 0
                        && self.filter.wants_all(block.bounds())
                        && self.filter.property.as_ref().is_some_and(|it| it.undone.is_empty())
                        && *block.bounds().positions.start() > self.log.base().position;
                    let Some(summary) = place.summary.filter(|_| is_whole) else { break };
                    let Some(accepted) = accept(block, place) else { break };
                    (summary.last_lamport, Some(accepted))
                }
                _ => (next.least.lamport_time, None),
            };
            if self.runs.peek().and_then(Run::next_key).is_some_and(|key| key.lamport_time <= end) {
                break;
            }
            let first = self.unread.partition_point(|own| own.least.lamport_time > end);
            let is_unknown = |own: &Unread| !matches!(own.source, Source::Track(..));
            match self.unread[first..].iter().rposition(is_unknown) {
                Some(index) => {
                    let unknown = self.unread.remove(first + index);
                    self.read(unknown)?;
                }
                None if first + 1 == self.unread.len() => {
                    return Ok(self.unread.pop().and(accepted));
                }
                None => break,
            }
        }
        Ok(None)
    }

    /// Takes the next entries, as far as they are sets from one track. `None` if the next is not.
    pub(crate) fn next_sets(&mut self) -> Result<Option<TrackRows>> {
        self.read_what_is_due()?;
        let top = self.runs.peek_mut().filter(|run| matches!(run.entries, Entries::Rows(..)));
        let Some(Run { entries: Entries::Rows(mut rows, _), source }) = top.map(PeekMut::pop)
        else {
            return Ok(None);
        };
        self.held -= rows.rows().len();
        let others =
            [self.runs.peek().and_then(Run::next_key), self.unread.last().map(|it| &it.least)];
        let other = others.into_iter().flatten().min();
        let due = rows.count_keys(|key| other.is_none_or(|other| key <= other));
        let count = rows.source.track.count_sets(&rows.rows()[..due]);
        let sets = (count > 0).then(|| rows.split_off(count));
        self.add(Entries::of_rows(rows), source);
        Ok(sets)
    }
}

impl Iterator for Sorted {
    type Item = Result<Unresolved<Record>>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Err(error) = self.read_what_is_due() {
            return Some(Err(error));
        }
        let mut run = self.runs.peek_mut()?;
        let record = match &mut run.entries {
            Entries::Records(records) => Ok(records.pop()?),
            Entries::Rows(rows, next) => {
                let row = rows.pop_front()?;
                *next = rows.rows().first().map(|row| rows.source.key(*row));
                rows.source.record(row)
            }
        };
        self.held -= 1;
        if run.entries.len() == 0 {
            PeekMut::pop(run);
        }
        Some(record.map(Unresolved::new))
    }
}
