//! Series and tables as numpy arrays, lists and Arrow streams.

use std::time::{Duration, Instant};

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList};
use scenelog::{Column, Dtype, Sample, Series, Stacked, Value};

use super::wait::{interruptible, without_gil};
use crate::output::{Output, ToPython, list};
use crate::tensor::{arrays_module, into_numpy};

/// How long it reads before it converts what it has. Taking the GIL back from a busy thread takes
/// about as long.
const READ_AHEAD: Duration = Duration::from_millis(5);

/// A node, a property, and any keys into that.
pub type Source = (String, String, Vec<String>);

pub fn named_columns(columns: Vec<(String, Source)>) -> Vec<Column> {
    let column = |(name, (key, path, keys)): (String, Source)| {
        keys.iter().fold(Column::new(name, key, path), Column::at)
    };
    columns.into_iter().map(column).collect()
}

/// Converts a few values at a time, so that the core's copies of them do not pile up.
fn collect<'py>(
    py: Python<'py>,
    mut values: impl Iterator<Item = scenelog::Result<Value>> + Send,
) -> Output<'py> {
    let all = PyList::empty(py);
    loop {
        let batch: Vec<Value> = without_gil(py, || {
            let (start, first) = (Instant::now(), values.next());
            let rest =
                std::iter::from_fn(|| (start.elapsed() < READ_AHEAD).then(|| values.next())?);
            first.into_iter().chain(rest).collect()
        })?;
        if batch.is_empty() {
            return Ok(all.into_any());
        }
        batch.iter().try_for_each(|value| all.append(value.to_python(py)?))?;
        py.check_signals()?;
    }
}

/// The positions, the times and the values. `stacked` has them if they all make arrays.
pub fn series<'py>(
    py: Python<'py>,
    series: Series,
    stacked: Option<[Stacked; 3]>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    if let Some(arrays) = stacked {
        return arrays.into_iter().map(|array| into_numpy(py, array)).collect();
    }
    let (mut positions, mut times) = (Vec::new(), Vec::new());
    let values = series.map(|sample| {
        let Sample { position, timestamp, value, .. } = sample?;
        positions.push(position);
        times.push(timestamp);
        Ok(value)
    });
    let values = collect(py, values)?;
    if arrays_module(py)?.is_none() {
        return Ok(vec![list(py, &positions)?, PyList::new(py, times)?.into_any(), values]);
    }
    let array = |dtype, bytes: Vec<[u8; 8]>| {
        into_numpy(py, Stacked { dtype, shape: vec![bytes.len()], data: bytes.into_flattened() })
    };
    let positions = array(Dtype::Int64, positions.into_iter().map(u64::to_le_bytes).collect())?;
    let times = array(Dtype::Float64, times.into_iter().map(f64::to_le_bytes).collect())?;
    Ok(vec![positions, times, values])
}

#[pyclass(frozen, module = "scenelog._native")]
pub struct Table(pub scenelog::Table);

#[pymethods]
impl Table {
    fn names(&self) -> Vec<&str> {
        self.0.column_names().collect()
    }

    /// An array, if the column makes one, or else a list. Without an index, it is `time`.
    fn column<'py>(&self, py: Python<'py>, index: Option<usize>) -> Output<'py> {
        let table = self.0.clone();
        if let Some(array) = interruptible(py, move || table.stack(index))? {
            return into_numpy(py, array);
        }
        let rows = without_gil(py, || self.0.rows_of(|own| Some(own) == index))?;
        collect(py, rows.map(|row| Ok(row?.cells.pop().unwrap_or_default())))
    }

    /// A capsule of Arrow's C stream interface.
    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let stream = FFI_ArrowArrayStream::new(Box::new(without_gil(py, || self.0.batches())?));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }
}
