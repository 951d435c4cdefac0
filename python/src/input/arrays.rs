//! Whether an array is stored as a tensor or as lists.

use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use crate::errors::warn;
use crate::tensor::arrays_module;

/// From this many elements, lists cost too much to be the default.
const LARGE: usize = 10_000;

/// The keyword `arrays` of one store or one call.
pub struct Arrays {
    tensors: Tensors,
    /// Whether the program has yet to learn that its large arrays become lists.
    may_warn: AtomicBool,
}

/// Which arrays become tensors.
#[derive(Clone, Copy, PartialEq)]
enum Tensors {
    None,
    Large,
    /// The large ones, and also the small ones that are properties.
    All,
}

/// Where an array is in an operation, which decides whether it may be a tensor.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// In a node's property, or in the operand of a set or an insert.
    Property,
    /// In another operand, which may hold a tensor.
    Operand,
    /// As the operand of a union, to which a list is many items and a tensor is one.
    Items,
    /// As an operand that cannot be a tensor.
    Numbers,
}

impl Role {
    /// `is_whole` says whether the array is the operand itself, rather than inside it.
    pub fn in_operand(otype: &str, is_whole: bool) -> Self {
        match otype.split_once('.') {
            Some((_, "set") | ("node", _)) => Self::Property,
            Some(("array", "union")) if is_whole => Self::Items,
            Some(("array" | "meta", _)) => Self::Operand,
            _ if is_whole => Self::Numbers,
            _ => Self::Operand,
        }
    }
}

impl Arrays {
    pub fn new(keyword: Option<&str>) -> PyResult<Self> {
        let tensors = match keyword {
            None => Tensors::Large,
            Some("lists") => Tensors::None,
            Some("numpy") => Tensors::All,
            Some(other) => {
                let cause = format!("arrays must be \"lists\" or \"numpy\", not {other:?}");
                return Err(PyValueError::new_err(cause));
            }
        };
        Ok(Self { tensors, may_warn: false.into() })
    }

    /// Changes the default to lists, for a session whose peer may be vuer, which has no tensors.
    pub fn with_peer(self) -> Self {
        match self.tensors {
            Tensors::Large => Self { tensors: Tensors::None, may_warn: true.into() },
            _ => self,
        }
    }

    /// The rule for `log`, whose default is that every array is a tensor.
    pub fn for_samples(&self) -> &Self {
        static ALL: Arrays = Arrays { tensors: Tensors::All, may_warn: AtomicBool::new(false) };
        if self.tensors == Tensors::Large { &ALL } else { self }
    }

    pub fn keyword(&self) -> Option<&'static str> {
        match self.tensors {
            Tensors::None => Some("lists"),
            Tensors::Large => None,
            Tensors::All => Some("numpy"),
        }
    }

    pub fn are_all_tensors(&self) -> bool {
        self.tensors == Tensors::All
    }

    /// Whether the numpy array `array` is to be a tensor.
    pub fn choose_tensor(&self, array: &Bound<'_, PyAny>, role: Role) -> PyResult<bool> {
        match role {
            Role::Property if self.are_all_tensors() => return Ok(true),
            Role::Items | Role::Numbers => return Ok(false),
            Role::Property | Role::Operand => {}
        }
        let size: usize = array.getattr(intern!(array.py(), "size"))?.extract()?;
        if size < LARGE || !can_be_tensor(array)? {
            return Ok(false);
        }
        if self.may_warn.swap(false, Ordering::Relaxed) {
            let text = format!(
                "an array of {size} elements is stored as lists, which is slow, since the peer \
                 behind on_send may be vuer; pass arrays=\"numpy\" if it takes tensors, or else \
                 arrays=\"lists\""
            );
            warn(array.py(), &text)?;
        }
        Ok(self.tensors != Tensors::None)
    }
}

/// Whether a tensor holds all that the numpy array `array` does.
pub fn can_be_tensor(array: &Bound<'_, PyAny>) -> PyResult<bool> {
    let Some(module) = arrays_module(array.py())? else { return Ok(false) };
    Ok(module.call_method1(intern!(array.py(), "_why_no_tensor"), (array,))?.is_none())
}

/// The module, if the program has imported it.
pub fn imported<'py>(py: Python<'py>, module: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    MODULES.import(py, "sys", "modules")?.get_item(module)
}
