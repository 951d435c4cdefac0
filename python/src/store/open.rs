//! The calls that take a store's path.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use scenelog::{ClientState, DictForm, Error, Options, Snapshot, Value};

use super::handle::Store;
use super::wait::without_gil;
use crate::errors::OrRaise;
use crate::input::arguments::{Retention, duration};
use crate::input::arrays::Arrays;
use crate::input::reader::Reader;
use crate::output::{Output, ToPython};

/// With no `session_id`, the session is one of the store's own.
#[pyfunction]
#[allow(clippy::too_many_arguments, reason = "they are the keywords of create_graph")]
pub fn open(
    py: Python<'_>,
    session_id: Option<&str>,
    path: Option<PathBuf>,
    read_only: bool,
    seed: Option<&Bound<'_, PyAny>>,
    retention: Option<Retention>,
    checkpoint_seconds: Option<f64>,
    arrays: Option<&str>,
    has_peer: bool,
) -> PyResult<Store> {
    let arrays = Arrays::new(arrays)?;
    let arrays = if has_peer { arrays.with_peer() } else { arrays };
    let seed: Option<Snapshot> = seed.map(|seed| Reader::new(&arrays).read(seed)).transpose()?;
    let mut options = Options::new().read_only(read_only);
    if let Some(retention) = retention {
        options = options.retention(retention.into());
    }
    match checkpoint_seconds {
        Some(seconds) if seconds >= 0.0 => options = options.checkpoint_age(duration(seconds)),
        Some(_) => return Err(PyValueError::new_err("checkpoint_seconds must be 0 or more")),
        None => {}
    }
    let store = without_gil(py, || match &path {
        None => {
            let store = options.in_memory()?;
            seed.map_or(Ok(()), |seed| store.init_from_server(seed, []).map(drop)).map(|()| store)
        }
        Some(path) => {
            if let Some(seed) = seed.filter(|_| !read_only) {
                match scenelog::Store::import(path, ClientState::new("", seed)) {
                    Ok(imported) => imported.store.close()?,
                    Err(Error::AlreadyExists { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            options.open(path)
        }
    })?;
    let store = Store::new(store, session_id, path.is_some(), arrays)?;
    if has_peer && !read_only {
        store.on_session(py, |session| session.expect_peer())?;
    }
    Ok(store)
}

/// `state` is a record, its dict form, or the bytes of a file that holds one.
#[pyfunction]
pub fn import_state<'py>(
    path: PathBuf,
    state: &Bound<'py, PyAny>,
    arrays: Option<&str>,
) -> Output<'py> {
    let value: Value = Reader::new(&Arrays::new(arrays)?).read(state)?;
    let value = value.as_bytes().map_or(Ok(value.clone()), Value::read_from).or_raise()?;
    let differences = without_gil(state.py(), || {
        let imported = scenelog::Store::import(path, ClientState::from_saved(&value)?)?;
        imported.store.close().map(|()| imported.differences)
    });
    differences?.to_python(state.py())
}
