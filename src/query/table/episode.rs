//! An episode's table, as a dataset needs it: what its plan has found, and its cells.

use std::sync::Arc;

use super::plan::{Plan, Planned};
use super::reader::Reader;
use super::request::{Column, TableOptions};
use super::timing::Timing;
use crate::error::Result;
use crate::query::columns::cells::Cells;
use crate::query::columns::types::Type;
use crate::store::state::State;
use crate::time::TimeIndex;
use crate::value::Value;

pub(crate) struct EpisodeTable(Arc<Plan>);

pub(crate) struct EpisodeColumn<'a>(&'a Plan, &'a Planned);

impl EpisodeTable {
    /// `index` is that of `state`. The columns with the names in `held` are never streams.
    pub(crate) fn new(
        (state, index): (&Arc<State>, &Arc<TimeIndex>),
        id: &str,
        columns: &[Column],
        rate: f64,
        held: &[String],
    ) -> Result<Self> {
        let options = TableOptions { held: held.into(), ..TableOptions::new().rate(rate) };
        Plan::of_episode(state.clone(), index.clone(), id, columns, options)
            .map(|it| Self(it.into()))
    }

    pub(crate) fn rows(&self) -> u64 {
        self.0.ticks.map_or(0, |ticks| ticks.count)
    }

    /// The times of its first row, and of the last sample.
    pub(crate) fn times(&self) -> Option<[f64; 2]> {
        self.0.times
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = EpisodeColumn<'_>> {
        self.0.columns.iter().map(|own| EpisodeColumn(&self.0, own))
    }

    /// Gives `take` each batch: its times, and each column's cells as the type in `types`.
    pub(crate) fn read(
        &self,
        types: &[Type],
        mut take: impl FnMut(Vec<f64>, Vec<Cells>) -> Result<()>,
    ) -> Result<()> {
        let mut reader = Reader::new(&self.0, |index, _| types.get(index).cloned())?;
        while let Some(times) = reader.next()? {
            take(times, reader.take_cells().collect())?;
        }
        Ok(())
    }
}

impl EpisodeColumn<'_> {
    pub(crate) fn of(&self) -> &Type {
        &self.1.survey.of
    }

    pub(crate) fn timing(&self) -> &Timing {
        &self.1.survey.timing
    }

    /// About the most memory that one cell takes.
    pub(crate) fn cell_bytes(&self) -> usize {
        self.1.survey.cell_bytes
    }

    /// The first time among the rows at which it has no value.
    pub(crate) fn first_null(&self) -> Option<f64> {
        let (rows @ [first, last], survey) = (self.0.times?, &self.1.survey);
        let held = survey.held.as_ref().map(|held| held.samples.value(held.index));
        let has_value = held.is_some_and(|value| !value.is_ok_and(|value| value.is_null()));
        let removals = survey.removals.iter().map(|(time, ..)| *time);
        let mut changes =
            [first].into_iter().chain(removals.filter(|at| (first..=last).contains(at)));
        survey.timing.first_null(rows, has_value).or(changes.find(|at| survey.is_removed(*at)))
    }

    /// One of its values.
    pub(crate) fn example(&self) -> Result<Value> {
        let (survey, blobs) = (&self.1.survey, self.0.scope.state.log.resolver());
        let held = || survey.held.as_ref().map(|held| held.samples.value(held.index));
        let value = survey.example.clone().map(Ok).or_else(held).transpose()?.unwrap_or_default();
        Ok(blobs.value(&value)?.unwrap_or(value))
    }
}
