//! The calls that take a stretch of history.

use std::path::PathBuf;

use pyo3::prelude::*;
use scenelog::Moment;

use crate::handle::Store;
use crate::output::{Output, ToPython};
use crate::series::{columns, has_numpy};

/// As `_history.py` gives it.
#[derive(FromPyObject)]
pub enum End {
    Entry(u64),
    Time(f64),
    Mark(String),
}

impl From<End> for Moment {
    fn from(end: End) -> Self {
        match end {
            End::Entry(position) => Self::Entry(position),
            End::Time(timestamp) => Self::Time(timestamp),
            End::Mark(label) => Self::Mark(label),
        }
    }
}

type Ends = (Option<End>, Option<End>);

fn between(
    store: &scenelog::Store,
    (from, to): Ends,
) -> scenelog::Result<impl std::ops::RangeBounds<u64> + use<>> {
    store.positions_between(from.map(Into::into), to.map(Into::into))
}

/// The fields of a `Series`.
#[pyfunction]
pub fn series<'py>(
    store: &Bound<'py, Store>,
    key: String,
    path: String,
    ends: Ends,
) -> Output<'py> {
    let (py, has_numpy) = (store.py(), has_numpy(store.py())?);
    let read = move |store: &scenelog::Store| {
        columns(store.series(key, path, between(store, ends)?)?, has_numpy)
    };
    store.get().on_history(py, read)?.to_python(py)
}

/// The fields of a `Clipped`, and any warning.
#[pyfunction]
pub fn clip(
    store: &Bound<'_, Store>,
    path: PathBuf,
    ends: Ends,
) -> PyResult<(u64, u64, Option<String>)> {
    store.get().may_read_history()?;
    let clipped =
        store.get().on_store(store.py(), |store| store.clip(path, between(store, ends)?))?;
    Ok((clipped.entries, clipped.lead_in, clipped.warning))
}
