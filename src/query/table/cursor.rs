//! The second pass over a column, which finds the sample for each row.

use std::collections::VecDeque;
use std::sync::Arc;

use super::plan::{Plan, Planned};
use super::scope::ALWAYS;
use super::survey::Held;
use crate::error::Result;
use crate::query::columns::cells::{Cells, Unfit};
use crate::query::columns::samples::{Effect, Samples};
use crate::query::property::PropertyHistory;

/// A column reads this much at a time for its cells, which fits in a processor's cache.
const STEP_BYTES: usize = 256 << 10;

/// Samples that have been read, with when each takes effect.
struct Timed {
    samples: Arc<Samples>,
    times: Vec<f64>,
    earliest: f64,
    latest: f64,
}

pub(super) struct Cursor {
    /// An index into the plan's columns.
    pub(super) column: usize,
    /// Whether its samples' times are those of rows.
    pub(super) gives_rows: bool,
    history: Option<PropertyHistory>,
    /// No sample that is still to be read is earlier.
    pub(super) watermark: f64,
    /// In the message order. Each has a sample after the last row.
    ahead: VecDeque<Timed>,
    /// The times of the samples that give rows, until the table takes them.
    pub(super) row_times: Vec<f64>,
    /// The latest sample up to the last row, and that row's time.
    held: Option<Held>,
    passed: f64,
}

impl Cursor {
    pub(super) fn new(plan: &Plan, column: usize) -> Result<Self> {
        let Planned { column: own, survey, gives_rows, .. } = &plan.columns[column];
        let gives_rows = *gives_rows && plan.options.rate.is_none();
        let begin = |[first, last]: [u64; 2]| {
            PropertyHistory::new(&plan.scope.state, &own.source, first..=last)
        };
        let history = survey.positions.filter(|_| plan.times.is_some()).map_or(Ok(None), begin)?;
        let watermark = if history.is_some() { survey.watermark(0) } else { f64::INFINITY };
        let (ahead, row_times, held) = (VecDeque::new(), Vec::new(), survey.held.clone());
        let passed = held.as_ref().map_or(ALWAYS, |held| held.time.next_down());
        Ok(Self { column, gives_rows, history, watermark, ahead, row_times, held, passed })
    }

    /// Reads until no sample before the time `until` is left, or it has read about `most_bytes`.
    /// No row is left before `horizon`.
    pub(super) fn read(
        &mut self,
        plan: &Plan,
        horizon: f64,
        until: f64,
        most_bytes: usize,
    ) -> Result<()> {
        // Between rows that are far apart, samples would pile up.
        self.advance(plan, &[horizon.next_down()], None)?;
        let (survey, mut bytes) = (&plan.columns[self.column].survey, 0);
        let [first, last] = plan.times.unwrap_or_default();
        while self.watermark <= until && bytes < most_bytes {
            let next = self.history.as_mut().map_or(Ok(None), PropertyHistory::next)?;
            let Some(samples) = next else {
                (self.history, self.watermark) = (None, f64::INFINITY);
                break;
            };
            self.watermark = survey.watermark(samples.heads[samples.len() - 1].lamport_time);
            let (mut earliest, mut latest) = (f64::INFINITY, ALWAYS);
            let mut times = Vec::with_capacity(samples.len());
            for (index, when) in plan.scope.when(&samples, survey.other_clock).enumerate() {
                if self.gives_rows && when.is_in_range && (first..=last).contains(&when.time) {
                    self.row_times.push(when.time);
                }
                let loses_tie = |held: &Held| held.beats(when.time, &samples, index);
                let time =
                    if survey.held.as_ref().is_some_and(loses_tie) { f64::NAN } else { when.time };
                if time > self.passed && time <= last {
                    (earliest, latest) = (earliest.min(time), latest.max(time));
                }
                times.push(time);
            }
            if earliest <= latest && samples.effect != Effect::Removal {
                bytes += samples.len() * samples.bytes_each();
                self.ahead.push_back(Timed { samples: Arc::new(samples), times, earliest, latest });
            }
        }
        Ok(())
    }

    /// For each of `rows`, the latest sample since the row before: its time, and its indexes in `ahead`.
    fn latest_samples(&self, rows: &[f64]) -> Vec<(f64, usize, usize)> {
        let (mut found, last) = (vec![(ALWAYS, 0, 0); rows.len()], rows[rows.len() - 1]);
        let mut row = 0;
        for (piece, own) in self.ahead.iter().enumerate().filter(|(_, own)| own.earliest <= last) {
            for (index, &time) in own.times.iter().enumerate() {
                if !(time > self.passed && time <= last) {
                    continue;
                }
                if rows[row] < time {
                    row += 1;
                }
                if rows[row] < time || row > 0 && rows[row - 1] >= time {
                    row = rows.partition_point(|own| *own < time);
                }
                if time >= found[row].0 {
                    found[row] = (time, piece, index);
                }
            }
        }
        found
    }

    /// Adds the cells of `rows`, and reads as far as they need.
    pub(super) fn add_rows(
        &mut self,
        plan: &Plan,
        mut rows: &[f64],
        mut cells: Option<&mut Cells>,
    ) -> Result<()> {
        loop {
            let (known, rest) = rows.split_at(rows.partition_point(|row| *row < self.watermark));
            self.advance(plan, known, cells.as_deref_mut())?;
            let Some(&last) = rest.last() else { return Ok(()) };
            self.read(plan, self.watermark, last, STEP_BYTES)?;
            rows = rest;
        }
    }

    /// Moves on past `rows`, which are before the watermark, and adds their cells.
    fn advance(&mut self, plan: &Plan, rows: &[f64], cells: Option<&mut Cells>) -> Result<()> {
        let Some(&last) = rows.last() else { return Ok(()) };
        let found = self.latest_samples(rows);
        if let Some(cells) = cells {
            let own = &plan.columns[self.column];
            self.fill(plan, rows, &found, cells).map_err(|unfit| match unfit {
                Unfit::Read(error) => error,
                Unfit::Type => own.column.fault(
                    "a large value differs in type from those before it; give a start or an end that leaves one kind",
                ),
            })?;
        }
        if let Some(&(time, piece, index)) = found.iter().rfind(|(time, ..)| *time > ALWAYS) {
            self.held = Some(Held { time, samples: self.ahead[piece].samples.clone(), index });
        }
        self.passed = self.passed.max(last);
        self.ahead.retain(|own| own.latest > last);
        Ok(())
    }

    fn fill(
        &self,
        plan: &Plan,
        rows: &[f64],
        found: &[(f64, usize, usize)],
        cells: &mut Cells,
    ) -> Result<(), Unfit> {
        let Planned { survey, base_time, .. } = &plan.columns[self.column];
        let blobs = plan.scope.state.log.resolver();
        // A tick is looked up a little late, and a sample may be as much early.
        let slack = plan.ticks.map_or(0.0, |ticks| 2.0 * ticks.slack);
        let max_age = plan.options.max_age.map_or(f64::INFINITY, |age| age + slack);
        let written = |time| if time == ALWAYS { base_time.unwrap_or(time) } else { time };
        let mut held = self.held.as_ref().map(|it| (written(it.time), &*it.samples, it.index));
        // Successive cells from the same samples, or successive nulls, are added together.
        let (mut from, mut indexes) = (None::<&Samples>, Vec::new());
        let mut add = |from: Option<&Samples>, indexes: &[usize]| {
            match from {
                Some(samples) => cells.extend(samples, Some(indexes), blobs)?,
                None => cells.push_nulls(indexes.len()),
            }
            Ok::<_, Unfit>(())
        };
        for (&row, &(time, piece, index)) in rows.iter().zip(found) {
            if time > ALWAYS {
                held = Some((time, &self.ahead[piece].samples, index));
            }
            let cell = held.filter(|(time, ..)| row - time <= max_age && !survey.is_removed(row));
            let samples = cell.map(|(_, samples, _)| samples);
            if samples.map(std::ptr::from_ref) != from.map(std::ptr::from_ref) {
                add(std::mem::replace(&mut from, samples), &indexes)?;
                indexes.clear();
            }
            indexes.push(cell.map_or(0, |(.., index)| index));
        }
        add(from, &indexes)
    }
}
