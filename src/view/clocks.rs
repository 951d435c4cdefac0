//! The store's axis, with its clocks laid over each other.

use crate::ledger::Record;
use crate::time::YEAR;
use crate::time::axis::Axis;

/// Sums of places stay finite within this.
const FURTHEST: f64 = 1e300;
/// In milliseconds. A float has no room for their fractions beyond this.
const PRECISE: f64 = 1e14;

/// A point of a timeline. The scene there has the entries whose own points are not after it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Point {
    /// In milliseconds.
    pub time: f64,
    /// Of the entries at just that time, it includes those up to this position.
    pub position: u64,
}

impl Point {
    /// The point after all the entries of that time.
    pub fn at(time: f64) -> Self {
        Self { time, position: u64::MAX }
    }

    pub(super) fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.partial_cmp(other).unwrap_or(std::cmp::Ordering::Equal)
    }
}

/// A part of the axis that is a year or more from any other.
struct Clock {
    earliest: f64,
    /// One of its places, and that place's time.
    anchor: Option<(f64, f64)>,
}

/// Clocks that far apart say nothing about each other, as with a simulation's and the wall's. So the
/// first keeps its times, and each other begins at the entry that arrived before its own first.
pub(super) struct Clocks {
    pub(super) axis: Axis,
    all: Vec<Clock>,
}

fn bounded(place: f64) -> f64 {
    if place.is_nan() { 0.0 } else { place.clamp(-FURTHEST, FURTHEST) }
}

/// Sorts `ranges`, and joins those that are at most `gap` apart.
pub(super) fn join(ranges: &mut Vec<[f64; 2]>, gap: f64) {
    ranges.sort_by(|a, b| a[0].total_cmp(&b[0]));
    ranges.dedup_by(|next, last| {
        let joins = next[0] - last[1] <= gap;
        last[1] = if joins { last[1].max(next[1]) } else { last[1] };
        joins
    });
}

pub(super) fn place(axis: &Axis, Record { message, .. }: &Record) -> f64 {
    bounded(axis.place(message.session_id(), message.lamport_time(), message.timestamp()))
}

impl Clocks {
    /// `ranges` must hold every entry's place. Each clock is yet to be anchored.
    pub(super) fn new(axis: Axis, mut ranges: Vec<[f64; 2]>) -> Self {
        ranges.iter_mut().for_each(|range| *range = range.map(bounded));
        join(&mut ranges, YEAR);
        let clock = |[earliest, _]: [f64; 2]| Clock { earliest, anchor: None };
        Self { axis, all: ranges.into_iter().map(clock).collect() }
    }

    fn index(&self, place: f64) -> usize {
        // An episode may start a little before the first entry of its clock.
        self.all.partition_point(|clock| clock.earliest - YEAR / 2.0 <= place).saturating_sub(1)
    }

    pub(super) fn is_anchored(&self, place: f64) -> bool {
        self.all.get(self.index(bounded(place))).is_none_or(|clock| clock.anchor.is_some())
    }

    /// Gives `place` the time `at`. The first clock has none to go by.
    pub(super) fn anchor(&mut self, place: f64, at: Option<f64>) {
        let first = if place.abs() < PRECISE { (0.0, 0.0) } else { (place, 0.0) };
        let index = self.index(place);
        if let Some(clock) = self.all.get_mut(index) {
            clock.anchor = Some(at.map_or(first, |time| (place, time)));
        }
    }

    /// The time of a place on the axis.
    pub(super) fn time(&self, place: f64) -> f64 {
        let place = bounded(place);
        let anchor = self.all.get(self.index(place)).and_then(|clock| clock.anchor);
        anchor.map_or(place, |(from, to)| place - from + to)
    }

    pub(super) fn point(&self, record: &Record) -> Point {
        Point { time: self.time(place(&self.axis, record)), position: record.position }
    }
}
