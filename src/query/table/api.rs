//! [`Table`], and the ways to read one without Arrow.

use std::sync::Arc;

use super::plan::Plan;
use super::reader::Reader;
use super::request::{Column, TIME, TableOptions};
use crate::error::Result;
use crate::query::columns::cells::{Cells, Stacked};
use crate::query::columns::types::Type;
use crate::store::api::{Shared, Store};
use crate::value::{Dtype, Value};

impl Store {
    /// Several properties side by side, as of this call. Each cell is the value with the latest time at
    /// or before its row's. It is null if there is none, or if the node is removed. Nothing is
    /// interpolated. Where time is reset, one run's rows follow another's. `docs/tables.md` has the
    /// rules.
    ///
    /// ```
    /// use scenelog::{Column, CommitOptions, Operation, Store, TableOptions, Value};
    ///
    /// let store = Store::in_memory()?;
    /// let mut robot = store.session("robot")?;
    /// for (time, path, value) in [(0.0, "angle", 1.0), (30.0, "grip", 0.5), (100.0, "angle", 2.0)] {
    ///     robot.edit(Operation::number_set("scene", path, value))?;
    ///     robot.commit_with_options(CommitOptions::new().timestamp(time))?;
    /// }
    ///
    /// let columns = [Column::new("q", "scene", "angle"), Column::new("grip", "scene", "grip")];
    /// let table = store.table(&columns, TableOptions::new().rate(20.0))?;
    /// let rows = table.rows()?.collect::<scenelog::Result<Vec<_>>>()?;
    /// assert_eq!(Vec::from_iter(rows.iter().map(|row| row.time)), [0.0, 50.0, 100.0]);
    /// assert_eq!(rows[0].cells, [1.0.into(), Value::Null]);
    /// assert_eq!(rows[2].cells, [2.0.into(), 0.5.into()]);
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) for a column that nothing ever wrote, or for options that
    /// make no sense. Or as [`positions_between`](Self::positions_between).
    pub fn table(&self, columns: &[Column], options: TableOptions) -> Result<Table> {
        let plan = Plan::new(self.0.caught_up(), columns, options)?;
        Ok(Table { _store: self.0.clone(), plan: Arc::new(plan) })
    }
}

/// The result of [`Store::table`]. It holds no rows, and can be read any number of times, in bounded
/// memory. With the feature `arrow`, `batches` is the quick way.
#[derive(Clone)]
pub struct Table {
    /// Keeps the files open.
    _store: Arc<Shared>,
    pub(super) plan: Arc<Plan>,
}

opaque_debug!(Table);

impl Table {
    /// The names of its columns, which start with `time`.
    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        [TIME].into_iter().chain(self.plan.columns.iter().map(|own| own.column.name.as_str()))
    }

    /// The property and the type of each column after `time`.
    #[cfg(feature = "cli")]
    pub(crate) fn types(&self) -> impl Iterator<Item = (&str, &Type)> {
        self.plan.columns.iter().map(|own| {
            let source = &own.column.source;
            (source.keys.last().unwrap_or(&source.path).as_str(), &own.survey.of)
        })
    }

    /// Its rows, with each value as it was stored.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn rows(&self) -> Result<Rows> {
        self.rows_of(|_| true)
    }

    /// As `rows`, with cells only for the columns whose indexes are `wanted`. `time` has none.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn rows_of(&self, wanted: impl Fn(usize) -> bool) -> Result<Rows> {
        let reader = Reader::new(&self.plan, |index, _| wanted(index).then_some(Type::Any))?;
        Ok(Rows { _table: self.clone(), reader, times: Default::default(), columns: Vec::new() })
    }

    /// The column with this index as one array, if it has numbers of one shape. A null is NaN, so a
    /// column that has any is of floats. Without an index, it is `time`.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn stack(&self, index: Option<usize>) -> Result<Option<Stacked>> {
        let read = |of: Option<&Type>| -> Result<_> {
            let wanted = |own, _: &_| of.filter(|_| Some(own) == index).cloned();
            let (mut reader, mut times) = (Reader::new(&self.plan, wanted)?, Vec::new());
            while let Some(batch) = reader.next()? {
                times.extend(batch.iter().filter(|_| of.is_none()).map(|time| time.to_le_bytes()));
            }
            Ok((times, reader.take_cells().next()))
        };
        let Some(own) = index.and_then(|index| self.plan.columns.get(index)) else {
            let (times, _) = read(None)?;
            let (shape, data) = (vec![times.len()], times.into_flattened());
            return Ok(Some(Stacked { dtype: Dtype::Float64, shape, data }));
        };
        let cells = if own.survey.of.is_array() { read(Some(&own.survey.of))?.1 } else { None };
        Ok(cells.and_then(Cells::into_array))
    }
}

/// One row of a [`Table`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// In milliseconds, whatever unit the timestamps count.
    pub time: f64,
    /// One for each column.
    pub cells: Vec<Value>,
}

/// The rows from [`Table::rows`]. It ends after an error.
pub struct Rows {
    /// Keeps the files open.
    _table: Table,
    reader: Reader,
    /// What is left of a batch.
    times: std::vec::IntoIter<f64>,
    columns: Vec<std::vec::IntoIter<Value>>,
}

opaque_debug!(Rows);

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.times.len() == 0 {
            self.times = match self.reader.next().transpose()? {
                Ok(times) => times.into_iter(),
                Err(error) => return Some(Err(error)),
            };
            self.columns =
                self.reader.take_cells().map(|it| it.into_values().into_iter()).collect();
        }
        let cells = self.columns.iter_mut().filter_map(Iterator::next).collect();
        Some(Ok(Row { time: self.times.next()?, cells }))
    }
}
