//! A tensor that stays in the core, and that numpy reads in place.

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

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
        let (dtype, interface) = (self.0.dtype(), PyDict::new(py));
        // The first letter of each name is numpy's code for its kind.
        let kind = &dtype.as_str()[..1];
        interface.set_item("version", 3)?;
        interface.set_item("typestr", format!("<{kind}{}", dtype.size()))?;
        interface.set_item("shape", self.shape(py)?)?;
        interface.set_item("data", (self.0.data().as_ptr().expose_provenance(), true))?;
        Ok(interface)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Output<'py> {
        let fields = (self.dtype(), self.shape(py)?, self.tobytes(py));
        (py.get_type::<Self>(), fields).into_bound_py_any(py)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<{} tensor of shape {}>", self.dtype(), self.shape(py)?))
    }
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
