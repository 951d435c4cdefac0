//! What an export tells its caller.

use std::fmt;
use std::path::PathBuf;

/// What [`export_dataset`](crate::export_dataset) wrote.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct DatasetReport {
    /// How many episodes the dataset has.
    pub episodes: u64,
    /// How many rows.
    pub rows: u64,
    /// The chosen episodes that it lacks.
    pub left_out: Vec<LeftOut>,
    /// For each column, its stalest sample.
    pub stalest: Vec<Gap>,
    /// What else to tell the user.
    pub warnings: Vec<String>,
}

/// An episode that was chosen, but is not fit for a dataset.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOut {
    /// Its store.
    pub store: PathBuf,
    /// Its index in that store.
    pub episode: u64,
    /// The column at fault, if one is.
    pub column: Option<String>,
    /// What is wrong.
    pub reason: String,
}

/// The longest time for which a column held one sample, within an episode.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gap {
    /// The column's name.
    pub column: String,
    /// How long.
    pub milliseconds: f64,
    /// The episode's store.
    pub store: PathBuf,
    /// Its index in that store.
    pub episode: u64,
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, episode {}", self.store, self.episode)?;
        self.column.iter().try_for_each(|column| write!(f, ", column {column:?}"))?;
        write!(f, ": {}", self.reason)
    }
}
