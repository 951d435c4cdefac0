//! Finding where a track's time goes back. A *track* is one property of one node, and an entry
//! belongs to the track of its first operation.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::span::{JITTER, YEAR};
use super::unit::likely_time;
use crate::message::{Message, Operation};
use crate::platform::wall_clock::band;

/// A block's summary follows this many tracks of each session: first those that go back, and then the
/// busiest. It adds none once it has this many spans.
const MOST_TRACKS: usize = 8;
const MOST_SPANS: usize = 32;
/// A span may continue one of this many before it, past those of other clocks.
pub(super) const LOOK_BACK: usize = 4;
/// A track has stayed back if this many entries do, or all that there are.
const STAY_BACK_ENTRIES: u64 = 3;
/// This many entries in a row cannot be chance.
pub(super) const MANY_ENTRIES: u64 = 32;

/// Entries of one session on one track, in the message order, over which time goes forwards.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct TrackSpan {
    /// A hash of the node's key and the path.
    pub(super) track: u32,
    pub(super) entries: u64,
    /// How many of them are stamped before the one that they follow, which jitter does.
    pub(super) steps_back: u64,
    /// The Lamport time from which the session's stamps lead up to the first entry's. If a run begins
    /// with this span, it begins there.
    pub(super) run_start: u64,
    pub(super) first_lamport: u64,
    pub(super) last_lamport: u64,
    pub(super) first: f64,
    /// The latest of the first `STAY_BACK_ENTRIES` stamps.
    opening: f64,
    /// The stamp before the last, so that one outlier at the end is not taken for the time.
    previous: f64,
    pub(super) last: f64,
    /// The stamps on either side of its first leap forwards. Late samples end with one.
    leap: Option<[f64; 2]>,
}

impl TrackSpan {
    fn of(message: &Message) -> Self {
        let (lamport, stamp) = (message.lamport_time(), message.timestamp());
        Self {
            track: 0,
            entries: 1,
            steps_back: 0,
            run_start: lamport,
            first_lamport: lamport,
            last_lamport: lamport,
            first: stamp,
            opening: stamp,
            previous: stamp,
            last: stamp,
            leap: None,
        }
    }

    pub(super) fn map(self, time: impl Fn(f64) -> f64) -> Self {
        let stamps = [self.first, self.opening, self.previous, self.last];
        let [first, opening, previous, last] = stamps.map(&time);
        let leap = self.leap.map(|stamps| stamps.map(&time));
        Self { first, opening, previous, last, leap, ..self }
    }

    /// Adds the entries of `next`, which may lie inside this span, as late messages do.
    pub(super) fn extend(&mut self, next: &Self) {
        let is_back = self.last_lamport < next.first_lamport && next.first < self.last;
        self.steps_back =
            self.steps_back.saturating_add(next.steps_back).saturating_add(is_back.into());
        if next.last_lamport >= self.last_lamport {
            self.leap = self.leap.or_else(|| self.leap_to(next)).or(next.leap);
            if self.entries < STAY_BACK_ENTRIES {
                let is_all = self.entries.saturating_add(next.entries) <= STAY_BACK_ENTRIES;
                self.opening = self.opening.max(if is_all { next.opening } else { next.first });
            }
            self.previous = if next.entries > 1 { next.previous } else { self.last };
            (self.last, self.last_lamport) = (next.last, next.last_lamport);
        }
        self.entries = self.entries.saturating_add(next.entries);
    }

    /// A leap from its last entry to `next`, or among the first entries of that.
    fn leap_to(&self, next: &Self) -> Option<[f64; 2]> {
        let length = |[from, to]: [f64; 2]| likely_time(to) - likely_time(from);
        let step = length([self.previous, self.last]);
        let is_leap = |(ends, steps): &(_, f64)| length(*ends) > (steps * step).max(JITTER / 2.0);
        let leaps = [([self.last, next.first], 1.5), ([next.first, next.opening], 3.0)];
        leaps.into_iter().filter(|_| self.entries > 1).find(is_leap).map(|(ends, _)| ends)
    }

    // The methods below compare spans whose stamps have been mapped to times.

    /// Whether it follows `before`, and starts further back than jitter explains.
    pub(super) fn goes_back(&self, before: &Self) -> bool {
        let end = before.previous.min(before.last);
        let jitter = JITTER.min((end - before.first).max(0.0) / 2.0);
        let repeats_two = before.entries == 2 && self.first <= end && self.first < before.last;
        before.last_lamport < self.first_lamport && (self.first < end - jitter || repeats_two)
    }

    /// Whether time goes back from `before` to this, and stays back.
    pub(super) fn resets(&self, before: &Self) -> bool {
        self.entries.min(before.entries) > 1
            && self.opening <= before.last
            && self.goes_back(before)
            && !self.is_late(before)
    }

    /// Whether it merely begins with samples that came late for `before`. Late samples end with a
    /// leap to where `before` was, or are too few for the time that they go back.
    fn is_late(&self, before: &Self) -> bool {
        let (end, length) = (before.last, before.last - before.first);
        let step = length / (before.entries - 1) as f64;
        let returns = |[from, to]: [f64; 2]| from < end && (to - end).abs() <= (end - from) / 2.0;
        let is_sparse = self.opening - self.first > 4.0 * step
            || (self.entries < MANY_ENTRIES
                && 2.0 * step * (self.entries as f64) < end - self.first);
        self.leap.is_some_and(returns) || (is_sparse && !self.starts_over(before))
    }

    /// Whether it starts about where `before` did, or earlier.
    pub(super) fn starts_over(&self, before: &Self) -> bool {
        self.first <= before.first + (before.last - before.first).abs() / 10.0
    }

    pub(super) fn shares_clock(&self, before: &Self) -> bool {
        (self.first - before.last).abs() < YEAR
    }
}

/// Extends the one of `spans`, which are in order, that `next` continues. Returns whether any is.
fn extend_any(spans: &mut [TrackSpan], next: &TrackSpan) -> bool {
    for before in spans.iter_mut().rev().take(LOOK_BACK) {
        if before.track != next.track {
            break;
        }
        // This is the usual case, and it holds in any unit.
        if (0.0..JITTER).contains(&(next.first - before.last)) {
            before.extend(next);
            return true;
        }
        let (times, earlier) = (next.map(likely_time), before.map(likely_time));
        if band(before.last) == band(next.first) && times.shares_clock(&earlier) {
            return (!times.goes_back(&earlier)).then(|| before.extend(next)).is_some();
        }
    }
    false
}

/// Joins one session's spans from several summaries.
pub(super) fn join(mut all: Vec<TrackSpan>) -> Vec<TrackSpan> {
    all.sort_by_key(|span| (span.track, span.first_lamport));
    let mut joined = Vec::new();
    for next in all {
        if !extend_any(&mut joined, &next) {
            joined.push(next);
        }
    }
    joined
}

/// The node's key and the path. An insert or a replace counts for its first property.
fn track_of(op: &Operation) -> Option<(&str, &str)> {
    let properties = op.value.as_object().filter(|_| op.otype.may_create());
    let path = properties.and_then(|all| all.iter().next()).map_or(op.path(), |(path, _)| path);
    (!op.is_annotation()).then_some((op.key(), path))
}

/// The spans of a few of the tracks of `messages`, which are one session's, in order.
pub(super) fn sample(messages: &[&Message]) -> Vec<TrackSpan> {
    let mut tracks = HashMap::<_, SmallVec<[TrackSpan; 1]>>::default();
    for message in messages {
        if let Some(track) = message.ops().iter().find_map(track_of) {
            let (spans, next) = (tracks.entry(track).or_default(), TrackSpan::of(message));
            if !extend_any(spans, &next) {
                spans.push(next);
            }
        }
    }
    let mut ranked = Vec::from_iter(tracks.iter().map(|(name @ (key, path), spans)| {
        let mut hash = crc32fast::Hasher::new();
        [key, "\0", path].iter().for_each(|part| hash.update(part.as_bytes()));
        let entries: u64 = spans.iter().map(|span| span.entries).sum();
        // Rank roughly, and then by hash, so that one block after another picks the same tracks.
        (Reverse((spans.len() > 1, entries.ilog(4))), hash.finalize(), name)
    }));
    if ranked.len() > MOST_TRACKS {
        ranked.select_nth_unstable(MOST_TRACKS);
        ranked.truncate(MOST_TRACKS);
    }
    ranked.sort_unstable();
    let mut sampled = Vec::new();
    for (_, track, name) in ranked {
        if sampled.len() >= MOST_SPANS {
            break;
        }
        let mut after = None;
        for span in &tracks[name] {
            let run_start = find_run_start(messages, span, after);
            sampled.push(TrackSpan { track, run_start, ..*span });
            after = Some(span.first_lamport);
        }
    }
    sampled
}

/// The `run_start` of `span`. It looks no further back than the Lamport time `after`.
fn find_run_start(messages: &[&Message], span: &TrackSpan, after: Option<u64>) -> u64 {
    let before = messages.partition_point(|m| m.lamport_time() < span.first_lamport);
    let leads_up = |message: &&&Message| {
        Some(message.lamport_time()) > after
            && likely_time(message.timestamp()) <= likely_time(span.first)
    };
    let first = messages[..before].iter().rev().take_while(leads_up).last();
    first.map_or(span.first_lamport, |message| message.lamport_time())
}
