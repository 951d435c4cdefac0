//! The rows of an episode. They begin once each stream has a sample, so that none is carried over from
//! the episode before. A *stream* is a column that is written at a steady pace; any other is held.

use std::ops::RangeInclusive;

use super::scope::{MainClock, Scope, When};
use super::survey::Held;
use super::ticks::LEAST_SLACK;
use crate::error::Result;
use crate::query::columns::samples::{Effect, Samples, Values};
use crate::query::property::{PropertyHistory, Source};
use crate::time::{JITTER, is_one_clock};

/// A stream has this many samples, with a period of at most this many milliseconds. One that is as
/// regular as a timer may have fewer, and be slower.
const BUSY: (usize, f64) = (10, 500.0);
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
    /// Whether the episode's own session wrote it.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code, reason = "only a dataset asks"))]
    is_own: bool,
}

/// When a column is written in an episode.
#[derive(Default)]
pub(crate) struct Timing {
    writes: Vec<Write>,
    /// In milliseconds, if it is a stream.
    pub(crate) period: Option<f64>,
    /// How many of the session's samples are from before a reset of its time within the episode.
    before_reset: usize,
    /// How many samples are left out, since they have another clock than the rows.
    by_another_clock: usize,
    /// For another session's samples that were written during the episode, but are not of its time,
    /// the least distance from it.
    miss: Option<f64>,
}

/// The period of samples at these times, if they are a stream. A camera's frames are, at any pace.
fn period(times: &[f64], is_camera: bool) -> Option<f64> {
    let steps = times.windows(2).map(|pair| pair[1] - pair[0]).filter(|step| *step != 0.0);
    let mut steps = Vec::from_iter(steps);
    let count = steps.len() + 1;
    steps.sort_by(f64::total_cmp);
    // Neither a pause nor a reset is part of the pace.
    let steps = steps.get(steps.partition_point(|step| *step < 0.0)..steps.len() - count / 10)?;
    let period = steps.iter().sum::<f64>() / steps.len() as f64;
    let is_regular = steps.iter().all(|step| (step - period).abs() <= period / 5.0);
    let (least, longest) = match is_regular {
        _ if is_camera => (2, f64::INFINITY),
        true => REGULAR,
        false => BUSY,
    };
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
        let is_own = samples.session == span.session;
        for (head, When { time, run, .. }) in samples.heads.iter().zip(whens) {
            let (stamped, lamport_time) =
                (scope.index.clocks.time(head.timestamp), head.lamport_time);
            if time.is_finite() {
                self.writes.push(Write { time, lamport_time, is_null, is_own });
            } else if !span.lamports.contains(&lamport_time) {
                continue;
            } else if scope.clock.is_some_and(|main| !is_one_clock(main.time, stamped)) {
                self.by_another_clock += usize::from(time.is_nan());
            } else if is_own {
                self.before_reset += usize::from(run.is_some_and(|run| run < span.run));
            } else {
                let distance = (span.times[0] - stamped).max(stamped - span.times[1]);
                self.miss = Some(self.miss.map_or(distance, |least| least.min(distance)));
            }
        }
    }

    /// Whether it has too few samples to tell that it is no stream.
    pub(super) fn needs_history(&self) -> bool {
        self.period.is_none() && self.writes.len() < BUSY.0
    }

    /// Call this when all its samples have been added.
    pub(super) fn finish(&mut self, is_camera: bool) {
        self.writes.sort_by(|a, b| a.time.total_cmp(&b.time));
        self.period =
            period(&Vec::from_iter(self.writes.iter().map(|write| write.time)), is_camera);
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
        self.period = period(recent, false).filter(|period| 3.0 * period <= length);
        Ok(())
    }

    /// The time of its first value, and of its last write.
    fn ends(&self) -> Option<[f64; 2]> {
        Some([self.writes.iter().find(|write| !write.is_null)?.time, self.writes.last()?.time])
    }

    /// Says so, if it is no stream and lacks a value that another clock stamped. A stream can spare an
    /// outlier.
    pub(super) fn lost_value(&self) -> Option<&'static str> {
        (self.by_another_clock > 0 && self.period.is_none())
            .then_some("a value of it is stamped by another clock than the episode's samples")
    }
}

/// What a dataset checks.
#[cfg(feature = "parquet")]
impl Timing {
    /// Why it cannot give an episode's rows, if it cannot.
    pub(crate) fn problem(&self) -> Option<String> {
        let cause = match self.miss.filter(|miss| *miss > JITTER) {
            _ if self.before_reset > 1 || self.starts_over() => {
                "its time is reset within the episode"
            }
            _ if self.has_two_writers() => "another session writes it too, at the same time",
            _ if self.ends().is_some() => self.lost_value()?,
            Some(miss) => {
                let seconds = miss / 1000.0;
                return Some(format!(
                    "its samples lie {seconds:.1} s outside the episode, so its clock may be off"
                ));
            }
            None => self.lost_value().or(self.period.map(|_| "it has no sample in the episode"))?,
        };
        Some(cause.into())
    }

    /// Whether a stream's first time comes again after most of its samples, as a reset's does.
    fn starts_over(&self) -> bool {
        let (Some(period), [first, ..]) = (self.period, &self.writes[..]) else { return false };
        let middle = self.writes[self.writes.len() / 2];
        let mut early = self.writes.iter().take_while(|it| it.time < first.time + period / 2.0);
        self.writes.len() >= BUSY.0
            && early.any(|it| it.is_own && it.lamport_time > middle.lamport_time)
    }

    /// Whether two rigs that share a store have given it the same name.
    fn has_two_writers(&self) -> bool {
        self.writes.windows(2).filter(|pair| pair[0].is_own != pair[1].is_own).count() > 2 * BUSY.0
    }

    /// For a stream, the time of its first value.
    pub(crate) fn start(&self) -> Option<f64> {
        self.ends().filter(|_| self.period.is_some()).map(|[first, _]| first)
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

/// The clock for the rows, if the samples have several. That is the clock of the episode's `start`,
/// unless only another has a stream.
pub(super) fn main_clock(columns: &[&Timing], start: f64) -> Option<MainClock> {
    let mut times = columns.iter().flat_map(|own| &own.writes).map(|write| write.time);
    let first = times.next()?;
    times.find(|time| !is_one_clock(*time, first))?;
    let streams = || columns.iter().filter(|own| own.period.is_some());
    let middles = || streams().filter_map(|own| Some(own.writes.get(own.writes.len() / 2)?.time));
    let time =
        middles().find(|time| is_one_clock(*time, start)).or(middles().next()).unwrap_or(start);
    let its_own = streams().flat_map(|own| &own.writes).filter(|it| is_one_clock(it.time, time));
    let first_lamport = its_own.map(|write| write.lamport_time).min().unwrap_or(0);
    Some(MainClock { time, first_lamport })
}

/// A stream whose clock does not overlap that of the rows, or else that of another, with that other.
pub(super) fn clash(columns: &[&Timing]) -> Option<(usize, Option<usize>)> {
    let are_apart = |own: &Timing, other: &Timing| {
        let Some(([a, b], [c, d])) = own.ends().zip(other.ends()) else { return false };
        own.period.and(other.period).is_some()
            && (c - b).max(a - d) > (b - a).max(d - c).max(JITTER)
    };
    let alone =
        columns.iter().position(|own| own.writes.is_empty() && own.by_another_clock >= BUSY.0);
    alone.map(|at| (at, None)).or_else(|| {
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
