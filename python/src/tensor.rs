//! Tensors and arrays that stay in the core, and that numpy reads in place.

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use scenelog::{Dtype, Stacked};

use crate::errors::OrRaise;
use crate::output::{Output, ToPython};

/// Without numpy, a stored tensor is read as this. With numpy, this is the array's base.
#[pyclass(frozen, eq, module = "scenelog._native")]
#[derive(PartialEq)]
pub struct Tensor(pub scenelog::Tensor);

#[pymethods]
impl Tensor {
    #[new]
    fn new(dtype: &str, shape: Vec<usize>, data: &[u8]) -> PyResult<Self> {
        scenelog::Tensor::new(dtype.parse().or_raise()?, &shape, data).map(Self).or_raise()
    }

    /// numpy's name for the type of the elements.
    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.dtype().as_str()
    }

    /// The length of each dimension.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    /// The elements: little-endian, in C order.
    fn tobytes<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, self.0.data())
    }

    /// The bytes never move or change while this object lives, and numpy keeps it as the array's
    /// base. It offers no writable buffer, so numpy refuses to make the array writable.
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let address = self.0.data().as_ptr().expose_provenance();
        array_interface(py, self.0.dtype(), self.0.shape(), (address, true))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Output<'py> {
        let fields = (self.dtype(), self.shape(py)?, self.tobytes(py));
        (py.get_type::<Self>(), fields).into_bound_py_any(py)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<{} tensor of shape {}>", self.dtype(), self.shape(py)?))
    }
}

/// `data` is the address of the elements, and whether they are read-only.
fn array_interface<'py>(
    py: Python<'py>,
    dtype: Dtype,
    shape: &[usize],
    data: (usize, bool),
) -> PyResult<Bound<'py, PyDict>> {
    // The first letter of each name is numpy's code for its kind.
    let (interface, kind) = (PyDict::new(py), &dtype.as_str()[..1]);
    interface.set_item("version", 3)?;
    interface.set_item("typestr", format!("<{kind}{}", dtype.size()))?;
    interface.set_item("shape", PyTuple::new(py, shape)?)?;
    interface.set_item("data", data)?;
    Ok(interface)
}

/// The base of an array that numpy may write to. Nothing here touches its bytes but to free them.
#[pyclass(frozen, module = "scenelog._native")]
struct ArrayMemory {
    array: Stacked,
    address: usize,
}

#[pymethods]
impl ArrayMemory {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        array_interface(py, self.array.dtype, &self.array.shape, (self.address, false))
    }
}

/// Gives numpy the array without a copy.
pub fn into_numpy(py: Python<'_>, mut array: Stacked) -> Output<'_> {
    array.data.shrink_to_fit();
    let address = array.data.as_mut_ptr().expose_provenance();
    py.import("numpy")?.call_method1(intern!(py, "asarray"), (ArrayMemory { array, address },))
}

/// The module `scenelog.arrays`, unless numpy is missing.
pub fn arrays_module(py: Python<'_>) -> PyResult<Option<&Bound<'_, PyModule>>> {
    static MODULE: PyOnceLock<Option<Py<PyModule>>> = PyOnceLock::new();
    let module = MODULE.get_or_try_init(py, || match py.import("scenelog.arrays") {
        Err(error) if error.is_instance_of::<PyImportError>(py) => Ok(None),
        module => module.map(|module| Some(module.unbind())),
    });
    Ok(module?.as_ref().map(|module| module.bind(py)))
}

impl ToPython for scenelog::Tensor {
    fn to_python<'py>(&self, py: Python<'py>) -> Output<'py> {
        let tensor = Tensor(self.clone());
        match arrays_module(py)? {
            Some(arrays) => arrays.call_method1(intern!(py, "_from_tensor"), (tensor,)),
            None => tensor.into_bound_py_any(py),
        }
    }
}
