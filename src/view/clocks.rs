//! The store's axis, with all its clocks brought to one.
//!
//! Clocks that are a year or more apart, such as a simulation's and the wall's, say nothing about each
//! other. So the main one keeps its times, and the entries of any other lie where they arrived.

use std::cmp::Ordering;

use foldhash::HashMap;

use crate::collections::Str;
use crate::ledger::Record;
use crate::time::axis::Axis;
use crate::time::span::{Span, YEAR, merge};
use crate::time::{Time, episodes};

/// Sums of places stay finite within this.
const FURTHEST: f64 = 1e300;
/// In milliseconds. A float has no room for their fractions beyond this.
const PRECISE: f64 = 1e14;
/// The wall clock never stands still, so it is the main one unless another has this many times its
/// entries.
const WALL_WEIGHT: u64 = 20;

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

    pub(super) fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap_or(Ordering::Equal)
    }
}

/// What decides where an entry lies.
pub(super) struct Head {
    session: Str,
    lamport_time: u64,
    timestamp: f64,
    /// Whether it is an episode's begin, or gives it its start.
    begins_episode: bool,
}

impl Head {
    pub(super) fn of(Record { message, .. }: &Record) -> Self {
        let (session, lamport_time) = (message.key().session_id.clone(), message.lamport_time());
        let begins_episode = message
            .ops()
            .first()
            .is_some_and(|op| op.key() == episodes::NODE || op.path() == episodes::START);
        Self { session, lamport_time, timestamp: message.timestamp(), begins_episode }
    }

    pub(super) fn place(&self, axis: &Axis) -> f64 {
        bounded(axis.place(&self.session, self.lamport_time, self.timestamp))
    }
}

fn bounded(place: f64) -> f64 {
    if place.is_nan() { 0.0 } else { place.clamp(-FURTHEST, FURTHEST) }
}

pub(super) struct Clocks {
    pub(super) axis: Axis,
    /// Each clock's part of the axis, in order.
    spans: Vec<Span>,
    main: usize,
    /// The place whose time is 0.
    origin: f64,
    /// For each session, the Lamport times and the times of its entries by other clocks, in order.
    others: HashMap<Str, Vec<(u64, f64)>>,
}

impl Clocks {
    /// `spans` must hold every entry's place. The entries of other clocks are yet to be `placed`.
    pub(super) fn new(axis: Axis, spans: impl Iterator<Item = Span>) -> Self {
        let mut spans = Vec::from_iter(spans.map(|span| span.map(bounded)));
        merge(&mut spans, |last, next| next.earliest - last.latest < YEAR);
        let weight = |Span { earliest, entries, .. }: &Span| {
            entries.saturating_mul(if Time::is_date(*earliest) { WALL_WEIGHT } else { 1 })
        };
        let main = (0..spans.len()).rev().max_by_key(|at| weight(&spans[*at])).unwrap_or(0);
        let origin = spans.get(main).map(|span| span.earliest).filter(|it| it.abs() >= PRECISE);
        Self { axis, spans, main, origin: origin.unwrap_or(0.0), others: HashMap::default() }
    }

    fn clock_of(&self, place: f64) -> usize {
        // An episode may start a little before the first entry of its clock.
        self.spans.partition_point(|span| span.earliest - YEAR / 2.0 <= place).saturating_sub(1)
    }

    /// The time of a place, if that is the main clock's.
    pub(super) fn main_time(&self, place: f64) -> Option<f64> {
        let place = bounded(place);
        (self.clock_of(place) == self.main).then_some(place - self.origin)
    }

    /// Takes the entries of other clocks in the order of arrival, with the main clock's beside them.
    pub(super) fn placed<'a>(mut self, heads: impl Iterator<Item = &'a Head>) -> Self {
        let (mut waiting, mut before, mut last) =
            (Vec::<(&Head, f64)>::new(), None, f64::NEG_INFINITY);
        for head in heads {
            let place = head.place(&self.axis);
            let Some(time) = self.main_time(place) else {
                waiting.push((head, place));
                continue;
            };
            // An episode that begins after a pause belongs with what follows.
            let is_begin = |at: usize| waiting[at].0.begins_episode;
            let begin =
                (0..waiting.len()).rfind(|at| is_begin(*at) && !(*at > 0 && is_begin(at - 1)));
            let (old, new) = waiting.split_at(begin.unwrap_or(waiting.len()));
            for (all, before) in [(old, before), (new, None)] {
                if !all.is_empty() {
                    last = self.fit(all, [before, Some(time)], last);
                }
            }
            waiting.clear();
            before = Some(time);
        }
        self.fit(&waiting, [before, None], last);
        self.others.values_mut().for_each(|own| own.sort_by_key(|(lamport, _)| *lamport));
        self
    }

    /// Places entries that arrived between two times of the main clock, and returns their last time.
    /// They keep their own pace. If that takes too long, as for a batch from afar, they begin earlier,
    /// but not before the `last` that were placed. Then they are squeezed.
    fn fit(&mut self, all: &[(&Head, f64)], [before, after]: [Option<f64>; 2], last: f64) -> f64 {
        let mut starts = HashMap::<usize, f64>::default();
        for (_, place) in all {
            let start = starts.entry(self.clock_of(*place)).or_insert(*place);
            *start = start.min(*place);
        }
        let since = Vec::from_iter(all.iter().map(|it| it.1 - starts[&self.clock_of(it.1)]));
        let length = since.iter().copied().fold(0.0, f64::max);
        let (before, end) = match (before, after) {
            (Some(before), None) => (before, before + length),
            (None, after) => (after.unwrap_or(length), after.unwrap_or(length)),
            (Some(before), Some(after)) => (before, after.max(before)),
        };
        let start = before.min(last.max(end - length));
        let scale = if length > end - start { (end - start) / length } else { 1.0 };
        for ((head, _), since) in all.iter().zip(since) {
            let own = self.others.entry(head.session.clone()).or_default();
            own.push((head.lamport_time, end.min(start + since * scale)));
        }
        start + length * scale
    }

    /// The time of what `session` put at that place with that Lamport time.
    pub(super) fn time(&self, session: &str, lamport_time: u64, place: f64) -> f64 {
        self.main_time(place).unwrap_or_else(|| {
            let own = self.others.get(session).map_or(&[][..], Vec::as_slice);
            let found = own.get(own.partition_point(|(lamport, _)| *lamport < lamport_time));
            // What is left is folded, and so before all.
            found.or(own.last()).map_or(-FURTHEST, |(_, time)| *time)
        })
    }

    pub(super) fn time_of(&self, head: &Head) -> f64 {
        self.time(&head.session, head.lamport_time, head.place(&self.axis))
    }

    pub(super) fn point(&self, record: &Record) -> Point {
        Point { time: self.time_of(&Head::of(record)), position: record.position }
    }

    /// Whether the entries that `earlier` placed by their arrival have kept their times.
    pub(super) fn extends(&self, earlier: &Self) -> bool {
        let mut sessions = earlier.others.iter();
        sessions.all(|(id, old)| self.others.get(id).is_some_and(|new| new.starts_with(old)))
    }
}
