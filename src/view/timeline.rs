//! [`Timeline`]: one state of a store, and the points that it has.

use std::sync::Arc;

use super::clocks::Point;
use super::index::{AFTER_ALL, BEFORE_ALL, Index};
use super::scenes::Scenes;
use crate::error::Result;
use crate::platform::locks::Mutex;
use crate::query::scene_at_time::bounds;
use crate::store::state::search::time_index;
use crate::time::axis::Axis;
use crate::{SceneGraph, Store, Time};

/// A store's entries in the order of time, as of one moment. Any thread may use it.
pub struct Timeline {
    pub(super) store: Store,
    pub(super) index: Arc<Index>,
    scenes: Mutex<Scenes>,
    /// Just before the first entry, where the scene is the earliest that the store can show.
    pub start: Point,
    /// Just after the last entry.
    pub end: Point,
}

impl Timeline {
    /// `earlier` is of the same handle, and saves reading again what has not changed.
    pub fn new(store: &Store, earlier: Option<&Self>) -> Result<Self> {
        let state = store.0.caught_up();
        let axis = Axis::new(time_index(&state)?);
        let index = Arc::new(Index::new(state, axis, earlier.map(|it| &*it.index))?);
        // A damaged block at either end leaves the others to be seen.
        let bounds = || index.blocks.iter().flat_map(|block| block.bounds()).flatten();
        let first = index.next(0, BEFORE_ALL).unwrap_or_else(|_| bounds().min_by(Point::order));
        let last = index.last(AFTER_ALL).unwrap_or_else(|_| bounds().max_by(Point::order));
        let [first, last] = [first, last].map(|point| point.map_or(0.0, |point| point.time));

        let mut scenes = Scenes::default();
        if let Some(earlier) = earlier.filter(|earlier| index.extends(&earlier.index)) {
            let news = index.between(earlier.positions()[1], [BEFORE_ALL, AFTER_ALL]);
            let news = news.flatten().map(|record| index.clocks.point(&record));
            scenes = earlier.scenes.lock().before(news.min_by(Point::order).unwrap_or(AFTER_ALL));
        }
        let (start, end) = (Point { time: first, position: index.first() }, Point::at(last));
        Ok(Self { store: store.clone(), index, scenes: Mutex::new(scenes), start, end })
    }

    /// The positions of the earliest scene and of the newest.
    pub fn positions(&self) -> [u64; 2] {
        [self.index.first(), self.index.state.ledger.count]
    }

    /// The times between which no entry lies, if they are over a minute apart. Some may be missing.
    pub fn pauses(&self) -> Vec<[f64; 2]> {
        let mut gaps = self.index.gaps();
        gaps.retain(|[from, to]| self.start.time <= *from && *to <= self.end.time);
        gaps
    }

    /// The point of the entry at `position`, or the start if there is none.
    pub fn point_of(&self, position: u64) -> Result<Point> {
        let record = self.index.record(position)?;
        Ok(record.map_or(self.start, |record| self.index.clocks.point(&record)))
    }

    /// The point of a time as queries take it. `None` if it is before every entry. It may be after the
    /// end.
    pub fn point_at(&self, asked: Time) -> Result<Option<Point>> {
        let (_, time) = bounds(self.index.clocks.axis.index(), asked)?;
        let entry = self.point_of(self.store.position_at_time(asked)?)?;
        let Some(own) = self.own_time(entry)?.filter(|own| entry > self.start && *own <= time)
        else {
            return Ok(None);
        };
        Ok(Some(Point::at(entry.time + (time - own))))
    }

    /// The point of the last entry that the scene at `point` has.
    pub fn entry(&self, point: Point) -> Result<Option<Point>> {
        self.index.last(point)
    }

    /// The point of the first entry that it lacks.
    pub fn next(&self, point: Point) -> Result<Option<Point>> {
        self.index.next(0, point)
    }

    /// The point of the last entry but one that it has.
    fn previous(&self, point: Point) -> Result<Option<Point>> {
        let Some(last) = self.entry(point)? else { return Ok(None) };
        self.entry(Point { position: last.position - 1, ..last })
    }

    /// The point that is `count` entries on, or back, as far as there are any.
    pub fn step(&self, mut point: Point, count: i32) -> Result<Point> {
        for _ in 0..count.unsigned_abs() {
            let next = if count > 0 { self.next(point)? } else { self.previous(point)? };
            let Some(next) = next else { return Ok(if count > 0 { self.end } else { self.start }) };
            point = next;
        }
        Ok(point)
    }

    /// The time of `point` by the clock that stamped the entry before it, or else the first.
    pub fn own_time(&self, point: Point) -> Result<Option<f64>> {
        let entry = self.entry(point)?.map_or_else(|| self.next(point), |it| Ok(Some(it)))?;
        let Some(entry) = entry else { return Ok(None) };
        let stamp = self.index.record(entry.position)?.map(|record| record.message.timestamp());
        Ok(stamp.map(|stamp| self.index.clocks.axis.time(stamp) + (point.time - entry.time)))
    }

    /// The scene at `point`, apart from the nodes of marks and episodes. Like any scene at a time, it
    /// has the later entries that create its nodes. Going on from the last costs only what is new.
    pub fn scene(&self, point: Point) -> Result<SceneGraph> {
        self.scenes.lock().at(&self.index, point)
    }
}

opaque_debug!(Timeline, start, end);
