//! [`Axis`]: one time line for a whole recording, with its runs laid end to end.

use std::sync::Arc;

use super::index::TimeIndex;
use super::span::{Span, YEAR, merge};

/// Where each entry lies on one axis of milliseconds.
///
/// An entry lies at its own time, so streams that overlap stay overlapped. But each run is moved to
/// follow the one before it, and a set-up to just before the entries that need it.
#[derive(Clone)]
pub struct Axis {
    index: Arc<TimeIndex>,
    /// How far each run is moved.
    shifts: Vec<f64>,
    /// The parts of the axis that have entries. They are a year or more apart, one for each clock.
    clock_spans: Vec<Span>,
}

impl Axis {
    pub(crate) fn new(index: Arc<TimeIndex>) -> Self {
        let (runs, mut shifts, mut clock_spans) = (&index.runs.all, Vec::new(), Vec::new());
        let set_ups = || index.set_ups.values().flatten();
        let is_set_up = |end| set_ups().any(|set_up| set_up.lamports == (0..end));
        let skipped =
            usize::from(runs.get(1).is_some_and(|second| is_set_up(second.first_lamport)));
        shifts.resize(skipped, 0.0);
        let mut end = None;
        for run in runs[skipped..].iter().map(|run| run.times) {
            let shift = end.map_or(0.0, |end| end - run.earliest);
            end = Some(run.latest + shift);
            shifts.push(shift);
            clock_spans.push(run.map(|time| time + shift));
        }
        for (session, writer) in &index.stamps.writers {
            let first = index.set_ups.get(session).and_then(|all| all.first());
            let is_moved = first.is_some_and(|set_up| set_up.lamports.start == 0);
            let opening = writer.opening.iter().filter(|_| !is_moved);
            let spans = opening.chain(&writer.rest);
            clock_spans.extend(spans.map(|span| span.map(|stamp| index.clocks.time(stamp))));
        }
        clock_spans.extend(set_ups().map(|set_up| set_up.times.map(|time| set_up.place(time))));
        merge(&mut clock_spans, |last, next| next.earliest - last.latest < YEAR);
        Self { index, shifts, clock_spans }
    }

    /// A message's timestamp in milliseconds, whatever unit its clock counts.
    pub fn time(&self, timestamp: f64) -> f64 {
        self.index.clocks.time(timestamp)
    }

    /// Where the entry lies whose message has this session id, Lamport time and timestamp.
    pub fn place(&self, session: &str, lamport_time: u64, timestamp: f64) -> f64 {
        let placed = self.index.of_session(session).place(lamport_time, timestamp);
        placed.time + placed.run.map_or(0.0, |run| self.shifts[run])
    }

    /// The first and the last place of the clock that has an entry at `place`. Places that are a year
    /// or more apart are taken for those of different clocks.
    pub fn ends(&self, place: f64) -> (f64, f64) {
        let reach = YEAR / 2.0;
        let next = self.clock_spans.partition_point(|span| span.latest < place - reach);
        let own = self.clock_spans.get(next).filter(|span| span.earliest <= place + reach);
        own.map_or((place, place), |span| (span.earliest, span.latest))
    }

    /// The ends of the clock that has the most entries.
    #[cfg(feature = "mcap")]
    pub(crate) fn main_ends(&self) -> Option<(f64, f64)> {
        let main = self.clock_spans.iter().rev().max_by_key(|span| span.entries)?;
        Some((main.earliest, main.latest))
    }

    /// How long its clocks are, laid end to end.
    #[cfg(feature = "mcap")]
    pub(crate) fn length(&self) -> f64 {
        self.clock_spans.iter().map(|span| span.length()).sum()
    }

    /// How many nanoseconds the unit of this timestamp has.
    #[cfg(feature = "mcap")]
    pub(crate) fn nanoseconds_per_unit(&self, timestamp: f64) -> f64 {
        self.index.clocks.unit(timestamp).time(1e6)
    }
}

#[cfg(feature = "record")]
impl Axis {
    pub(crate) fn index(&self) -> &TimeIndex {
        &self.index
    }

    /// Spans in which all the entries of `stamps` lie, each within one clock. `None` if only the
    /// entries themselves can tell.
    pub(crate) fn spans(&self, stamps: &super::stamps::Stamps) -> Option<Vec<Span>> {
        let (TimeIndex { clocks, runs, .. }, mut spans) = (&*self.index, Vec::new());
        for (session, writer) in &stamps.writers {
            let lamports = [writer.first_lamport, writer.last_lamport];
            (!self.index.of_session(session).has_set_up(lamports)).then_some(())?;
            let shifts = match lamports.map(|lamport| runs.of(session, lamport)) {
                [Some(first), Some(last)] => self.shifts.get(first..=last)?,
                _ => &[0.0],
            };
            let shifts = shifts.iter().copied().map(Span::at).reduce(Span::joined)?;
            for span in writer.spans() {
                let times = span.map(|stamp| clocks.time(stamp));
                let is_narrow = times.length() + shifts.length() < YEAR;
                (is_narrow && clocks.is_one_clock(span.earliest, span.latest)).then_some(())?;
                let (earliest, latest) =
                    (times.earliest + shifts.earliest, times.latest + shifts.latest);
                spans.push(Span { earliest, latest, ..times });
            }
        }
        Some(spans)
    }

    /// Where an episode starts and ends.
    pub(crate) fn of_episode(&self, episode: &super::episodes::EpisodeSpan) -> [f64; 2] {
        let run = self.index.runs.all.get(episode.run).zip(self.shifts.get(episode.run));
        episode.times.map(|time| {
            let run = run.filter(|(run, _)| {
                episode.has_run || super::is_one_clock(run.times.earliest, time)
            });
            time + run.map_or(0.0, |(_, shift)| *shift)
        })
    }
}

opaque_debug!(Axis);
