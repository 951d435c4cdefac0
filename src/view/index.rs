//! Finding entries by their points. Only the blocks whose summaries allow a match are read.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;

use super::clocks::{Clocks, Head, Point};
use crate::error::Result;
use crate::ledger::Record;
use crate::platform::locks::Mutex;
use crate::platform::parallel::map_in_order;
use crate::storage::history::Block;
use crate::store::state::State;
use crate::time::axis::Axis;
use crate::time::span::{Span, merge};
use crate::time::stamps::GAP;

/// How many of the journal's entries are searched together.
const RECENT_BLOCK: usize = 1024;
/// Each of several merged recordings is at a block of its own.
pub(super) const MOST_CACHED: usize = 24;

#[derive(Clone)]
enum Source {
    Archived(Arc<Block>),
    Recent(Arc<[Record]>),
}

/// Entries that arrived one after another.
pub(super) struct ListedBlock {
    source: Source,
    pub(super) positions: RangeInclusive<u64>,
    /// Their times lie in these.
    times: Vec<Span>,
}

impl ListedBlock {
    /// Bounds on their points.
    pub(super) fn bounds(&self) -> impl Iterator<Item = [Point; 2]> {
        self.times.iter().map(|Span { earliest, latest, .. }| {
            let first = Point { time: *earliest, position: *self.positions.start() };
            [first, Point { time: *latest, position: *self.positions.end() }]
        })
    }

    /// False only if none lies after `from` and up to `to`.
    pub(super) fn meets(&self, from: Point, to: Point) -> bool {
        self.bounds().any(|[first, last]| from < last && first <= to)
    }
}

/// Blocks with their entries. The most recently used is last.
type Cache = Mutex<Vec<(Arc<Block>, Arc<[Record]>)>>;

/// The entries after the earliest scene that the store can show.
pub(super) struct Index {
    pub(super) state: Arc<State>,
    pub(super) clocks: Clocks,
    /// By position.
    pub(super) blocks: Vec<ListedBlock>,
    cache: Arc<Cache>,
    /// The heads that were needed to place other clocks' entries, by their blocks' positions.
    heads: HashMap<RangeInclusive<u64>, Arc<[Head]>>,
}

pub(super) const BEFORE_ALL: Point = Point { time: f64::NEG_INFINITY, position: 0 };
pub(super) const AFTER_ALL: Point = Point { time: f64::INFINITY, position: u64::MAX };

/// Joins the spans between which no summary would tell of a gap.
fn joined(spans: impl Iterator<Item = Span>) -> Vec<Span> {
    let mut spans = Vec::from_iter(spans);
    merge(&mut spans, |last, next| next.earliest - last.latest <= GAP);
    spans
}

impl Index {
    /// It reads no block that `earlier` has just read.
    pub(super) fn new(state: Arc<State>, axis: Axis, earlier: Option<&Self>) -> Result<Self> {
        let (log, first) = (&state.log, state.ledger.base.position);
        let cache = earlier.filter(|it| it.state.ledger.base.position == first);
        let cache = cache.map(|earlier| earlier.cache.clone()).unwrap_or_default();
        let (clocks, (blocks, heads)) = (Clocks::new(axis, [].into_iter()), Default::default());
        let mut index = Self { state: state.clone(), clocks, blocks, cache, heads };

        let archived = log.blocks(|bounds| *bounds.positions.end() > first);
        let recent = Vec::from_iter(log.tail().filter(|record| record.position > first).cloned());
        let recent = recent.chunks(RECENT_BLOCK).map(|records| Ok(Source::Recent(records.into())));
        for source in archived.map(|block| block.map(Source::Archived)).chain(recent) {
            index.blocks.push(index.list(source?)?);
        }
        index.place_entries(earlier).map(|()| index)
    }

    /// Its `times` are places on the axis, as yet.
    fn list(&self, source: Source) -> Result<ListedBlock> {
        let axis = &self.clocks.axis;
        if let Source::Archived(block) = &source
            && *block.bounds().positions.start() > self.first()
            && let Some(times) = axis.spans(block.stamps()?)
        {
            return Ok(ListedBlock { positions: block.bounds().positions.clone(), source, times });
        }
        let records = self.read(&source)?;
        let [first, last] =
            [records.first(), records.last()].map(|it| it.map_or(0, |r| r.position));
        let times = joined(records.iter().map(|record| Span::at(Head::of(record).place(axis))));
        Ok(ListedBlock { source, positions: first..=last, times })
    }

    /// Turns places into times. That reads the blocks that have entries of other clocks than the main.
    fn place_entries(&mut self, earlier: Option<&Self>) -> Result<()> {
        let places = self.blocks.iter().flat_map(|block| block.times.iter().copied());
        let clocks = Clocks::new(self.clocks.axis.clone(), places);
        let is_mixed = |block: &ListedBlock| {
            block.times.iter().any(|span| clocks.main_time(span.earliest).is_none())
        };
        let mixed = Vec::from_iter(self.blocks.iter().map(is_mixed));
        let is_needed = |at: &usize| mixed[at.saturating_sub(1)..].iter().take(3).any(|it| *it);
        let needed = (0..mixed.len()).filter(is_needed).map(|at| &self.blocks[at]);
        let read = |block: &ListedBlock| {
            let heads = match earlier.and_then(|earlier| earlier.heads.get(&block.positions)) {
                Some(known) => known.clone(),
                None => self.records(block)?.iter().map(Head::of).collect(),
            };
            Result::<_>::Ok((block.positions.clone(), heads))
        };
        let mut heads = Vec::new();
        if mixed.contains(&true) {
            map_in_order(needed, read, |own| heads.push(own))?;
        }
        self.clocks = clocks.placed(heads.iter().flat_map(|(_, heads)| heads.iter()));
        self.heads = heads.into_iter().collect();
        for (ListedBlock { positions, times, .. }, is_mixed) in self.blocks.iter_mut().zip(mixed) {
            *times = match self.heads.get(positions).filter(|_| is_mixed) {
                Some(heads) => joined(heads.iter().map(|head| Span::at(self.clocks.time_of(head)))),
                None => {
                    let time = |place| self.clocks.main_time(place).unwrap_or(place);
                    times.iter().map(|span| span.map(time)).collect()
                }
            };
        }
        Ok(())
    }

    /// The position of the earliest scene.
    pub(super) fn first(&self) -> u64 {
        self.state.ledger.base.position
    }

    /// They may have blob references.
    pub(super) fn records(&self, block: &ListedBlock) -> Result<Arc<[Record]>> {
        self.read(&block.source)
    }

    fn read(&self, source: &Source) -> Result<Arc<[Record]>> {
        let block = match source {
            Source::Archived(block) => block,
            Source::Recent(records) => return Ok(records.clone()),
        };
        let found = self.cache.lock().extract_if(.., |(own, _)| Arc::ptr_eq(own, block)).next();
        let records: Arc<[Record]> = match found {
            Some((_, records)) => records,
            None => block.records()?.into_iter().filter(|it| it.position > self.first()).collect(),
        };
        let mut cache = self.cache.lock();
        if cache.len() >= MOST_CACHED {
            cache.remove(0);
        }
        cache.push((block.clone(), records.clone()));
        Ok(records)
    }

    pub(super) fn record(&self, position: u64) -> Result<Option<Record>> {
        let block = self.blocks.iter().find(|block| block.positions.contains(&position));
        let records = block.map(|block| self.records(block)).transpose()?;
        Ok(records.and_then(|all| all.iter().find(|it| it.position == position).cloned()))
    }

    /// The blocks that may have entries after the position `after`, and between those points.
    pub(super) fn meeting(
        &self,
        after: u64,
        [from, to]: [Point; 2],
    ) -> impl DoubleEndedIterator<Item = &ListedBlock> {
        self.blocks.iter().filter(move |it| *it.positions.end() > after && it.meets(from, to))
    }

    /// The entries after the position `after` that lie after `from` and up to `to`, by position.
    pub(super) fn between(
        &self,
        after: u64,
        [from, to]: [Point; 2],
    ) -> impl DoubleEndedIterator<Item = Result<Record>> {
        self.meeting(after, [from, to]).flat_map(move |block| {
            let is_wanted = |record: &&Record| {
                let point = self.clocks.point(record);
                record.position > after && from < point && point <= to
            };
            match self.records(block) {
                Ok(records) => records.iter().filter(is_wanted).cloned().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        })
    }

    /// The first point after `point` of an entry that arrived after the position `after`.
    pub(super) fn next(&self, after: u64, point: Point) -> Result<Option<Point>> {
        let bound = |block: &ListedBlock| {
            let later = block.bounds().filter(|[_, last]| point < *last);
            let first = later.map(|[first, _]| first).min_by(Point::order);
            first.filter(|_| *block.positions.end() > after)
        };
        self.best(Point::order, bound, |own| own.position > after && point < own)
    }

    /// The last point of an entry that is not after `point`.
    pub(super) fn last(&self, point: Point) -> Result<Option<Point>> {
        let bound = |block: &ListedBlock| {
            let earlier = block.bounds().filter(|[first, _]| *first <= point);
            earlier.map(|[_, last]| last).max_by(Point::order)
        };
        self.best(|a, b| b.order(a), bound, |own| own <= point)
    }

    /// The first point by `order` that `is_wanted`. No such point of a block comes before its `bound`.
    fn best(
        &self,
        order: impl Fn(&Point, &Point) -> std::cmp::Ordering,
        bound: impl Fn(&ListedBlock) -> Option<Point>,
        is_wanted: impl Fn(Point) -> bool,
    ) -> Result<Option<Point>> {
        let mut left = Vec::from_iter(self.blocks.iter().filter_map(|it| Some((bound(it)?, it))));
        left.sort_by(|a, b| order(&a.0, &b.0));
        let mut best = None;
        for (bound, block) in left {
            if best.is_some_and(|best| order(&best, &bound).is_le()) {
                break;
            }
            let records = self.records(block)?;
            let points = records.iter().map(|record| self.clocks.point(record));
            best = points.filter(|point| is_wanted(*point)).chain(best).min_by(&order);
        }
        Ok(best)
    }

    /// The gaps between entries that summaries tell of, in order.
    pub(super) fn gaps(&self) -> Vec<[f64; 2]> {
        let times = joined(self.blocks.iter().flat_map(|block| block.times.iter().copied()));
        times.windows(2).map(|pair| [pair[0].latest, pair[1].earliest]).collect()
    }

    /// Whether it has the entries of `earlier` in the same files, and at the same points.
    pub(super) fn extends(&self, earlier: &Self) -> bool {
        let is_unmoved = |(old, new): (&ListedBlock, &ListedBlock)| match &old.source {
            Source::Archived(_) => old.times == new.times,
            Source::Recent(records) => {
                records.iter().all(|it| self.clocks.point(it) == earlier.clocks.point(it))
            }
        };
        std::ptr::eq(self.state.log.archive(), earlier.state.log.archive())
            && self.first() == earlier.first()
            && self.clocks.extends(&earlier.clocks)
            && earlier.blocks.iter().zip(&self.blocks).all(is_unmoved)
    }
}
