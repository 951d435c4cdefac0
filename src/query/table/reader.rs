//! [`Reader`]: makes a table's rows, a batch at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use super::cursor::Cursor;
use super::plan::Plan;
use super::scope::OneRun;
use crate::error::Result;
use crate::platform::parallel::for_each_in_parallel;
use crate::query::columns::cells::Cells;
use crate::query::columns::types::Type;

/// About the most that a batch holds, and that is read at a time for all the columns together.
const BATCH_BYTES: usize = 8 << 20;
const BATCH_ROWS: usize = 1 << 16;
const READ_BYTES: usize = 16 << 20;

pub(super) struct Reader {
    pub(super) plan: Arc<Plan>,
    /// Each with the cells that have not been taken, unless it is read only for its times.
    columns: Vec<(Cursor, Option<(Type, Cells)>)>,
    /// How many of the run's rows have been given.
    ticks: u64,
    /// Without a rate, the times of the rows to come, as far as they are known. They are sorted.
    times: VecDeque<f64>,
    batch_rows: usize,
    has_ended: bool,
    /// The next one is last.
    later_runs: Vec<OneRun>,
}

impl Reader {
    /// `wanted` gets a column's index and its type, and says which type to read it as, if any.
    pub(super) fn new(
        plan: &Arc<Plan>,
        wanted: impl Fn(usize, &Type) -> Option<Type>,
    ) -> Result<Self> {
        let (mut columns, mut row_bytes) = (Vec::new(), 8_usize);
        for (index, own) in plan.columns.iter().enumerate() {
            let cells = wanted(index, &own.survey.of).map(|of| (of.clone(), Cells::new(&of)));
            row_bytes =
                row_bytes.saturating_add(cells.as_ref().map_or(0, |_| own.survey.cell_bytes));
            if cells.is_some() || own.gives_rows && plan.options.rate.is_none() {
                columns.push((Cursor::new(plan, index)?, cells));
            }
        }
        let (batch_rows, has_ended) =
            ((BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS), plan.times.is_none());
        Ok(Self {
            plan: plan.clone(),
            columns,
            ticks: 0,
            times: VecDeque::new(),
            batch_rows,
            has_ended,
            later_runs: plan.later_runs.clone(),
        })
    }

    /// For each of the next rows, the time up to which samples count, as far as that is before
    /// `horizon`.
    fn take_times(&mut self, horizon: f64) -> Vec<f64> {
        let Some((ticks, [_, last])) = self.plan.ticks.zip(self.plan.times) else {
            let count = self.times.partition_point(|time| *time < horizon);
            return self.times.drain(..count.min(self.batch_rows)).collect();
        };
        let times = (self.ticks..ticks.count).map(|at| last.min(ticks.time(at) + ticks.slack));
        times.take(self.batch_rows).collect()
    }

    /// Of the columns that give rows, reads those that are furthest behind. No row is left before
    /// `horizon`.
    fn read(&mut self, horizon: f64) -> Result<()> {
        let Self { plan, columns, .. } = self;
        let cursors = columns.iter_mut().map(|(cursor, _)| cursor);
        let cursors = &mut Vec::from_iter(cursors.filter(|cursor| cursor.gives_rows));
        let bytes = READ_BYTES / cursors.len().max(1);
        for_each_in_parallel(plan.is_long, cursors, |own| own.read(plan, horizon, horizon, bytes))?;
        self.times.extend(columns.iter_mut().flat_map(|(cursor, _)| cursor.row_times.drain(..)));
        self.times.make_contiguous().sort_by(f64::total_cmp);
        if plan.options.on.is_none() {
            let mut last = f64::NAN;
            self.times.retain(|time| *time != std::mem::replace(&mut last, *time));
        }
        Ok(())
    }

    /// Goes on to the next run, and returns whether there is one.
    fn next_run(&mut self) -> Result<bool> {
        let Some(run) = self.later_runs.pop() else { return Ok(false) };
        (self.plan, self.ticks, self.has_ended) = (Arc::new(self.plan.for_run(run)?), 0, false);
        for (cursor, _) in &mut self.columns {
            *cursor = Cursor::new(&self.plan, cursor.column)?;
        }
        Ok(true)
    }

    fn try_next(&mut self) -> Result<Option<Vec<f64>>> {
        while !self.has_ended || self.next_run()? {
            let cursors = self.columns.iter().filter(|(cursor, _)| cursor.gives_rows);
            let horizon = cursors.map(|(own, _)| own.watermark).fold(f64::INFINITY, f64::min);
            let times = self.take_times(horizon);
            if !times.is_empty() {
                let Self { plan, columns, .. } = self;
                for_each_in_parallel(plan.is_long, columns, |(cursor, cells)| {
                    cursor.add_rows(plan, &times, cells.as_mut().map(|(_, cells)| cells))
                })?;
                let given = self.ticks..self.ticks + times.len() as u64;
                self.ticks = given.end;
                let Some(ticks) = plan.ticks else { return Ok(Some(times)) };
                return Ok(Some(given.map(|tick| ticks.time(tick)).collect()));
            }
            self.has_ended = self.plan.times.is_none_or(|[_, last]| horizon > last);
            if !self.has_ended {
                self.read(horizon)?;
            }
        }
        Ok(None)
    }

    /// Adds the next rows to the cells, and returns their times. It ends after an error.
    pub(super) fn next(&mut self) -> Result<Option<Vec<f64>>> {
        self.try_next().inspect_err(|_| (self.has_ended, self.later_runs) = (true, Vec::new()))
    }

    /// The cells so far of each column that is wanted.
    pub(super) fn take_cells(&mut self) -> impl Iterator<Item = Cells> {
        let wanted = self.columns.iter_mut().filter_map(|(_, cells)| cells.as_mut());
        wanted.map(|(of, cells)| std::mem::replace(cells, Cells::new(of)))
    }
}
