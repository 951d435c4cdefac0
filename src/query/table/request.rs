//! What a table is asked to hold.

use foldhash::HashSet;

use crate::error::{Malformed, Result};
use crate::query::moment::Moment;
use crate::query::property::Source;

/// The name of the first column.
pub(crate) const TIME: &str = "time";

/// One column of a [`Table`](crate::Table).
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub(crate) name: String,
    pub(super) source: Source,
}

impl Column {
    /// The column `name`, of the property `path` of the node `key`.
    pub fn new(name: impl Into<String>, key: impl AsRef<str>, path: impl AsRef<str>) -> Self {
        Self { name: name.into(), source: Source::new(key.as_ref(), path.as_ref()) }
    }

    /// Goes one level into the value, as [`Series::at`](crate::Series::at) does. The cell is null
    /// while the value has no such part.
    #[must_use]
    pub fn at(mut self, key: impl ToString) -> Self {
        self.source.push(key);
        self
    }

    pub(crate) fn fault(&self, cause: impl Into<String>) -> crate::Error {
        Malformed::new(format!("column {:?}", self.name), cause).into()
    }
}

/// Which rows a [`Table`](crate::Table) has. By default, it has one for every time at which any of its
/// columns is written.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TableOptions {
    pub(super) rate: Option<f64>,
    pub(super) on: Option<String>,
    pub(super) ends: (Option<Moment>, Option<Moment>),
    pub(super) max_age: Option<f64>,
    /// In an episode, the columns with these names are never streams.
    pub(super) held: Vec<String>,
}

impl TableOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// This many rows a second, from the first sample to the last.
    pub fn rate(self, hertz: f64) -> Self {
        Self { rate: Some(hertz), ..self }
    }

    /// A row at each sample of the column with this name.
    pub fn on(self, name: impl Into<String>) -> Self {
        Self { on: Some(name.into()), ..self }
    }

    /// Takes its rows from the samples between two moments, as
    /// [`series_between`](crate::Store::series_between) does. A cell may hold an earlier sample.
    pub fn between(self, from: Option<Moment>, to: Option<Moment>) -> Self {
        Self { ends: (from, to), ..self }
    }

    /// Makes a cell null if its sample is over this many milliseconds old.
    pub fn max_age(self, milliseconds: f64) -> Self {
        Self { max_age: Some(milliseconds), ..self }
    }

    pub(crate) fn check(&self, columns: &[Column]) -> Result<()> {
        let mut names = HashSet::from_iter([TIME]);
        if let Some(column) = columns.iter().find(|column| !names.insert(&column.name)) {
            return Err(column.fault("the table already has a column of that name"));
        }
        if let Some(column) = columns.iter().find(|column| column.name.contains('\0')) {
            return Err(column.fault("Arrow cannot take a name with a NUL"));
        }
        let (field, cause) = match (self.rate, self.on.as_deref(), self.max_age) {
            _ if columns.is_empty() => ("columns", "a table needs at least one".into()),
            (Some(_), Some(_), _) => ("on", "give either `rate` or `on`, not both".into()),
            (Some(rate), ..) if !(rate > 0.0 && rate.is_finite()) => {
                ("rate", format!("expected a number of rows a second above 0, found {rate}"))
            }
            (_, Some(on), _) if on == TIME || !names.contains(on) => {
                let names = Vec::from_iter(columns.iter().map(|column| &column.name));
                ("on", format!("expected one of the columns {names:?}, found {on:?}"))
            }
            (.., Some(age)) if age.is_nan() || age < 0.0 => {
                ("max_age", format!("expected milliseconds from 0 up, found {age}"))
            }
            _ => return Ok(()),
        };
        Err(Malformed::new(field, cause).into())
    }
}
