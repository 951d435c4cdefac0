//! Whether a numpy array is stored as a tensor or as lists.

use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;

use crate::errors::warn;
use crate::tensor::arrays_module;

/// From this many elements, an array that becomes lists is worth a warning.
const LARGE: usize = 10_000;

/// The keyword `arrays` of one store or one call.
pub struct Arrays {
    pub as_tensors: bool,
    may_warn: AtomicBool,
}

/// Where an array stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// In a node's property, or in what a set or an insert makes one.
    Property,
    /// In another operand, which may hold a tensor.
    Operand,
    /// As an operand that cannot be a tensor.
    Numbers,
}

impl Role {
    /// `is_whole` says whether the array is the operand itself, rather than inside it.
    pub fn in_operand(otype: &str, is_whole: bool) -> Self {
        match otype.split_once('.') {
            Some((_, "set") | ("node", _)) => Self::Property,
            Some(("array" | "meta", _)) => Self::Operand,
            _ if is_whole => Self::Numbers,
            _ => Self::Operand,
        }
    }
}

impl Arrays {
    pub fn new(keyword: Option<&str>) -> PyResult<Self> {
        if let Some(other) = keyword.filter(|keyword| !matches!(*keyword, "lists" | "numpy")) {
            let cause = format!("arrays must be \"lists\" or \"numpy\", not {other:?}");
            return Err(PyValueError::new_err(cause));
        }
        Ok(Self {
            as_tensors: keyword == Some("numpy"),
            may_warn: (keyword != Some("lists")).into(),
        })
    }

    pub fn chosen(as_tensors: bool) -> Self {
        Self { as_tensors, may_warn: false.into() }
    }

    /// Warns of the first large array that becomes lists, and could have been a tensor.
    pub fn note_lists(&self, array: &Bound<'_, PyAny>, role: Role) -> PyResult<()> {
        if !self.may_warn.load(Ordering::Relaxed) {
            return Ok(());
        }
        let py = array.py();
        let size: usize = array.getattr(intern!(py, "size"))?.extract()?;
        if size < LARGE {
            return Ok(());
        }
        let Some(module) = arrays_module(py)? else { return Ok(()) };
        if !module.call_method1("_has_tensor_dtype", (array,))?.is_truthy()?
            || !self.may_warn.swap(false, Ordering::Relaxed)
        {
            return Ok(());
        }
        let advice = match role {
            Role::Property => "pass arrays=\"numpy\" to store it as a tensor",
            _ => "only a set or an insert stores it as a tensor, and only with arrays=\"numpy\"",
        };
        let text = format!(
            "a numpy array of {size} elements is stored as lists, which is slow and loses its \
             dtype; {advice}. With arrays=\"lists\" there is no such warning"
        );
        warn(py, &text)
    }
}
