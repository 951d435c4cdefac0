//! Reads the properties that `log` is given.

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyMapping, PyString};
use scenelog::{Dtype, Tensor, Value};

use super::arrays::{Arrays, imported};
use super::budget::Budget;
use super::reader::Reader;
use crate::errors::raise;

/// Larger arrays are left to the copier, which pays for each before it copies it.
const MAX_ELEMENTS: usize = 1 << 16;

/// The usual types of a sensor's elements.
const DTYPES: [Dtype; 6] =
    [Dtype::Float64, Dtype::Float32, Dtype::Uint8, Dtype::Int64, Dtype::Int32, Dtype::Uint16];

/// Each property's name and value. Arrays become tensors, unless `arrays` allows none.
pub fn read<'py>(
    properties: &Bound<'py, PyAny>,
    arrays: &Arrays,
) -> PyResult<Vec<(PyBackedStr, Value)>> {
    let wrong = |what, found: &Bound<'_, PyAny>| {
        PyTypeError::new_err(format!(
            "{what}, not {}",
            found.get_type().name().map_or_else(|_| "that".into(), |name| name.to_string())
        ))
    };
    // The items are taken first, since copying one can run code that changes the mapping.
    let items: Vec<(Bound<PyAny>, Bound<PyAny>)> = match properties.cast_exact::<PyDict>() {
        Ok(dict) => dict.iter().collect(),
        Err(_) => {
            let mapping = properties.cast::<PyMapping>();
            mapping
                .map_err(|_| wrong("properties must be a dict", properties))?
                .items()?
                .extract()?
        }
    };
    let (arrays, budget) = (arrays.for_samples(), &mut { Budget::MESSAGE });
    let property = |(name, value): (Bound<'py, PyAny>, Bound<'py, PyAny>)| {
        let name =
            name.cast::<PyString>().map_err(|_| wrong("a property's name must be a str", &name))?;
        let value = match arrays.are_all_tensors().then(|| small_tensor(&value)).flatten() {
            Some(tensor) => {
                let spent = budget.spend_bytes(tensor.data().len());
                spent.map(|()| tensor.into()).map_err(|cause| raise("MalformedError", (cause,)))
            }
            None => Reader::new(arrays).read_property(name.to_str()?, &value, budget),
        };
        Ok((name.clone().try_into()?, value?))
    };
    items.into_iter().map(property).collect()
}

/// An episode's properties. Arrays become lists, so that labels compare and print alike.
pub fn read_labels(properties: &Bound<'_, PyAny>) -> PyResult<Vec<(PyBackedStr, Value)>> {
    read(properties, &Arrays::new(Some("lists"))?)
}

/// The copier's result for a plain numpy array, several times faster. `None` for anything else.
fn small_tensor(array: &Bound<'_, PyAny>) -> Option<Tensor> {
    /// The class of arrays, and each of `DTYPES` in little-endian order.
    static NUMPY: PyOnceLock<(Py<PyAny>, Vec<Py<PyAny>>)> = PyOnceLock::new();
    let py = array.py();
    let find = || {
        let numpy = imported(py, "numpy").ok().flatten().ok_or(())?;
        let dtype = |dtype: &Dtype| {
            let code = format!("<{}{}", &dtype.as_str()[..1], dtype.size());
            numpy.call_method1("dtype", (code,)).map(Bound::unbind).map_err(drop)
        };
        let class = numpy.getattr("ndarray").map_err(drop)?.unbind();
        Ok::<_, ()>((class, DTYPES.iter().map(dtype).collect::<Result<_, _>>()?))
    };
    let (class, dtypes) = NUMPY.get_or_try_init(py, find).ok()?;
    array.is_exact_instance(class.bind(py)).then_some(())?;
    let own = array.getattr(intern!(py, "dtype")).ok()?;
    let dtype = DTYPES[dtypes.iter().position(|dtype| own.is(dtype))?];
    let (one, many): ([usize; 1], Vec<usize>);
    let shape: &[usize] = if array.getattr(intern!(py, "ndim")).ok()?.extract::<u8>().ok()? == 1 {
        one = [array.len().ok()?];
        &one
    } else {
        many = array.getattr(intern!(py, "shape")).ok()?.extract().ok()?;
        &many
    };
    (shape.iter().copied().fold(1, usize::saturating_mul) <= MAX_ELEMENTS).then_some(())?;
    let bytes = array.call_method0(intern!(py, "tobytes")).ok()?.cast_into::<PyBytes>().ok()?;
    Tensor::copy_of(dtype, shape, bytes.as_bytes()).ok()
}
