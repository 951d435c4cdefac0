//! The rows of an episode. They begin once each stream has a sample, so that none is carried over from
//! the episode before. A *stream* is a column that is written at a steady pace; any other is held.

use std::ops::RangeInclusive;

use super::scope::{Scope, When};
use super::survey::Held;
use super::ticks::LEAST_SLACK;
use crate::error::Result;
use crate::query::columns::samples::{Effect, Samples, Values};
use crate::query::property::{PropertyHistory, Source};
use crate::time::{JITTER, YEAR};

/// A stream has this many samples, with a period of at most this many milliseconds. One that is as
/// regular as a timer may have fewer, and be slower.
const BUSY: (usize, f64) = (10, 200.0);
const REGULAR: (usize, f64) = (4, 1100.0);
/// The pace of a column with few samples is looked for in this many entries before the episode.
const LOOK_BACK: u64 = 16_384;
/// A held value that is set this many milliseconds after the first row, or sooner, is meant for it.
const SET_AT_START: f64 = 100.0;

#[derive(Clone, Copy)]
struct Write {
    time: f64,
    lamport_time: u64,
    is_null: bool,
}

/// When a column is written in an episode.
#[derive(Default)]
pub(crate) struct Timing {
    writes: Vec<Write>,
    /// In milliseconds, if it is a stream.
    pub(crate) period: Option<f64>,
    /// How many of the session's samples are from before a reset of its time within the episode.
    before_reset: usize,
    /// For another session's samples that were written during the episode, but are not of its time,
    /// the least distance from it.
    miss: Option<f64>,
}

/// The period of samples at these times, if they are a stream.
fn period(times: &[f64]) -> Option<f64> {
    let steps = times.windows(2).map(|pair| pair[1] - pair[0]).filter(|step| *step != 0.0);
    let mut steps = Vec::from_iter(steps);
    let count = steps.len() + 1;
    steps.sort_by(f64::total_cmp);
    // Neither a pause nor a reset is part of the pace.
    let steps = steps.get(steps.partition_point(|step| *step < 0.0)..steps.len() - count / 10)?;
    let period = steps.iter().sum::<f64>() / steps.len() as f64;
    let is_regular = steps.iter().all(|step| (step - period).abs() <= period / 5.0);
    let (least, longest) = if is_regular { REGULAR } else { BUSY };
    (4 * steps.len() >= 3 * (count - 1) && count >= least && period <= longest).then_some(period)
}

impl Timing {
    pub(super) fn add(
        &mut self,
        scope: &Scope,
        samples: &Samples,
        whens: impl Iterator<Item = When>,
    ) {
        let Some(span) = scope.episode.as_ref().filter(|_| samples.effect != Effect::Removal)
        else {
            return;
        };
        let is_null = match &samples.values {
            Values::One(value) => value.is_null(),
            values => matches!(values, Values::Absent),
        };
        for (head, When { time, run, .. }) in samples.heads.iter().zip(whens) {
            if time.is_finite() {
                self.writes.push(Write { time, lamport_time: head.lamport_time, is_null });
            } else if !span.lamports.contains(&head.lamport_time) {
                continue;
            } else if samples.session == span.session {
                self.before_reset += usize::from(run.is_some_and(|run| run < span.run));
            } else {
                let time = scope.index.clocks.time(head.timestamp);
                let distance = (span.times[0] - time).max(time - span.times[1]);
                self.miss = Some(self.miss.map_or(distance, |least| least.min(distance)));
            }
        }
    }

    /// Whether it has too few samples to tell that it is no stream.
    pub(super) fn needs_history(&self) -> bool {
        self.period.is_none() && self.writes.len() < BUSY.0
    }

    /// Call this when all its samples have been added.
    pub(super) fn finish(&mut self) {
        self.writes.sort_by(|a, b| a.time.total_cmp(&b.time));
        self.period = period(&Vec::from_iter(self.writes.iter().map(|write| write.time)));
    }

    /// Takes its pace from the samples up to `held`, as for a camera that has stopped. `length` is the
    /// episode's, which may be too short to have a sample of a slow stream.
    pub(super) fn look_back(
        &mut self,
        scope: &Scope,
        source: &Source,
        held: &Held,
        length: f64,
    ) -> Result<()> {
        let (last, mut times) = (held.samples.heads[held.index].position, Vec::new());
        let positions = last.saturating_sub(LOOK_BACK).max(1)..=last;
        let mut history = PropertyHistory::new(&scope.state, source, positions)?;
        while let Some(samples) = history.as_mut().map_or(Ok(None), PropertyHistory::next)? {
            times.extend(samples.heads.iter().map(|head| scope.index.clocks.time(head.timestamp)));
        }
        let recent = &times[times.len().saturating_sub(2 * BUSY.0)..];
        self.period = period(recent).filter(|period| 3.0 * period <= length);
        Ok(())
    }

    /// The time of its first value, and of its last write.
    fn ends(&self) -> Option<[f64; 2]> {
        Some([self.writes.iter().find(|write| !write.is_null)?.time, self.writes.last()?.time])
    }

    /// For a stream, the Lamport time of its first sample on the clock that most of them have.
    pub(super) fn first_lamport(&self) -> Option<u64> {
        let median = self.writes.get(self.writes.len() / 2).filter(|_| self.period.is_some())?.time;
        let alike = self.writes.iter().filter(|write| (write.time - median).abs() < YEAR);
        alike.map(|write| write.lamport_time).min()
    }
}

/// What a dataset checks.
#[cfg(feature = "parquet")]
impl Timing {
    /// Why a stream cannot give an episode's rows, if it cannot.
    pub(crate) fn problem(&self) -> Option<String> {
        match self.miss.filter(|miss| *miss > JITTER) {
            _ if self.before_reset > 1 => Some("its time is reset within the episode".into()),
            _ if self.ends().is_some() => None,
            Some(miss) => Some(format!(
                "its samples are stamped {:.1} s outside the episode, so its clock may be off",
                miss / 1000.0
            )),
            None => self.period.map(|_| "it has no sample in the episode".into()),
        }
    }

    /// The longest time among `rows` in which it is not written, and when that begins.
    pub(crate) fn longest_gap(&self, [first, last]: [f64; 2]) -> (f64, f64) {
        let (before, within) = self.split([first, last]);
        let times = || within.iter().map(|write| write.time);
        let starts = [before.map_or(first, |write| write.time)].into_iter().chain(times());
        let gaps = starts.zip(times().chain([last])).map(|(from, to)| (to - from, from));
        gaps.fold((0.0, first), |longest, gap| if gap.0 > longest.0 { gap } else { longest })
    }

    /// The first time among `rows` at which it is null. Before its first write, it `has_value` or not.
    pub(super) fn first_null(&self, rows: [f64; 2], has_value: bool) -> Option<f64> {
        let (before, within) = self.split(rows);
        let at_first = before.map_or(!has_value, |write| write.is_null).then_some(rows[0]);
        at_first.or_else(|| within.iter().find(|write| write.is_null).map(|write| write.time))
    }

    /// Its last write up to the first row, and the later ones up to the last.
    fn split(&self, rows: [f64; 2]) -> (Option<&Write>, &[Write]) {
        let [from, to] = rows.map(|end| self.writes.partition_point(|write| write.time <= end));
        (self.writes[..from].last(), &self.writes[from..to])
    }
}

/// A column whose clock does not overlap that of another, with that other.
pub(super) fn clash(columns: &[&Timing]) -> Option<(usize, Option<usize>)> {
    let is_alone = |own: &&Timing| {
        own.writes.is_empty() && own.miss.is_some_and(|miss| miss > YEAR)
            || own
                .writes
                .first()
                .zip(own.writes.last())
                .is_some_and(|(a, b)| b.time - a.time > YEAR)
    };
    let are_apart = |own: &Timing, other: &Timing| {
        let Some(([a, b], [c, d])) = own.ends().zip(other.ends()) else { return false };
        let are_streams = own.period.and(other.period).is_some();
        (c - b).max(a - d) > if are_streams { (b - a).max(d - c).max(JITTER) } else { YEAR }
    };
    columns.iter().position(is_alone).map(|at| (at, None)).or_else(|| {
        let other = |at: usize| columns[..at].iter().position(|it| are_apart(columns[at], it));
        (0..columns.len()).find_map(|at| Some((at, Some(other(at)?))))
    })
}

/// The times of the first and the last row. `written` has those of the samples that give rows.
pub(super) fn rows(columns: &[&Timing], written: RangeInclusive<f64>) -> Option<[f64; 2]> {
    let ends = |is_stream: bool| {
        columns
            .iter()
            .filter(move |own| own.period.is_some() == is_stream)
            .flat_map(|own| own.ends())
    };
    let first = ends(true).map(|[first, _]| first).fold(*written.start(), f64::max);
    let last = ends(true).map(|[_, last]| last).reduce(f64::max).unwrap_or(f64::INFINITY);
    let last = last.min(*written.end());
    let soon = first + SET_AT_START.min((last - first) / 20.0);
    let first = ends(false).map(|[set, _]| set).filter(|set| *set <= soon).fold(first, f64::max);
    (first <= last).then_some([first, last])
}

/// Moves `rows` so that ticks at this rate fall between the samples of the streams that have that rate
/// too. Otherwise their jitter would give some samples two rows, and others none.
pub(super) fn between_samples(columns: &[&Timing], rate: f64, [first, last]: [f64; 2]) -> [f64; 2] {
    let step = 1000.0 / rate;
    let has_rate = |own: &&&Timing| own.period.is_some_and(|it| (it - step).abs() < step / 10.0);
    let times = || {
        let all = columns.iter().filter(has_rate).flat_map(|own| &own.writes);
        all.map(|write| write.time - LEAST_SLACK).filter(|time| *time <= last)
    };
    let mut phases = Vec::from_iter(times().map(|time| (time - first).rem_euclid(step)));
    phases.sort_unstable_by(f64::total_cmp);
    let Some((earliest, latest)) = phases.first().zip(phases.last()) else { return [first, last] };
    // Each stretch of the period that has no sample: a shift that leads there, and its length.
    let gaps = || {
        let later = phases.windows(2).map(|pair| (pair[0] + LEAST_SLACK, pair[1] - pair[0]));
        [(0.0, earliest + step - latest)].into_iter().chain(later)
    };
    let enough =
        gaps().map(|(_, length)| length).fold(0.0, f64::max).clamp(step / 10.0, step / 4.0);
    let Some((shift, _)) = gaps().find(|(_, length)| *length >= enough) else {
        return [first, last];
    };
    let first = first + shift;
    let periods = (times().fold(first, f64::max) - first) / step;
    [first, last.max(first + periods.ceil() * step)]
}
