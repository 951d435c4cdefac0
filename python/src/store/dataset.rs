//! `export_dataset`, with Python's arguments.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use scenelog::{DatasetOptions, EpisodeState};

use super::columns::{Source, named_columns};
use super::wait::watched;
use crate::errors::OrRaise;
use crate::input::sample;
use crate::output::{Output, ToPython};

/// The keywords of `scenelog.export_dataset`, which has put them into these forms.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Keywords<'py> {
    rate: f64,
    format: String,
    filters: Bound<'py, PyAny>,
    states: Vec<String>,
    max_age: Option<f64>,
    hold: Vec<String>,
    names: Vec<(String, Vec<String>)>,
    robot_type: Option<String>,
    progress: Py<PyAny>,
}

#[derive(Default)]
struct Progress {
    /// The rows written, and their total.
    rows: (u64, u64),
    must_stop: bool,
}

#[pyfunction]
pub fn export_dataset<'py>(
    paths: Vec<PathBuf>,
    destination: PathBuf,
    columns: Vec<(String, Source)>,
    given: Keywords<'py>,
) -> Output<'py> {
    let (py, columns) = (given.filters.py(), named_columns(columns));
    let states = given.states.iter().map(|state| state.parse::<EpisodeState>());
    let options = DatasetOptions::new(given.rate).format(given.format.parse().or_raise()?);
    let options = options.states(states.collect::<Result<Vec<_>, _>>().or_raise()?);
    let filters = sample::read_labels(&given.filters)?;
    let options = filters.into_iter().fold(options, |it, (name, value)| it.filter(&*name, value));
    let options = given.max_age.into_iter().fold(options, DatasetOptions::max_age);
    let options = given.hold.into_iter().fold(options, DatasetOptions::hold);
    let options = given.names.into_iter().fold(options, |it, (column, all)| it.names(column, all));
    let options = given.robot_type.into_iter().fold(options, DatasetOptions::robot_type);

    // The callback runs on the caller's thread, which Ctrl-C reaches.
    let progress = Arc::new(Mutex::new(Progress::default()));
    let (shared, lock) =
        (progress.clone(), || progress.lock().unwrap_or_else(PoisonError::into_inner));
    let options = options.progress(move |rows, total| {
        let mut own = shared.lock().unwrap_or_else(PoisonError::into_inner);
        own.rows = own.rows.max((rows, total));
        if own.must_stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let show = |py: Python<'_>| {
        let rows = lock().rows;
        given.progress.call1(py, rows).map(drop)
    };
    let export = || scenelog::export_dataset(paths, destination, &columns, &options);
    watched(py, export, show, || lock().must_stop = true)?.to_python(py)
}
