//! Reads a call's arguments as the core's records.

use pyo3::prelude::*;
use scenelog::{DictForm, MAX_NESTING, Message, Operation, Value};

use super::arrays::Arrays;
use super::budget::Budget;
pub use super::copier::Reader;
use super::copier::{Copier, Fault};
use super::fast_path;
use crate::errors::{OrRaise, raise};

/// This leaves room for the records around the deepest property; the core applies the exact limit.
const MAX_DEPTH: usize = MAX_NESTING + 16;

/// [`Reader::read`], for a call that has no store.
pub fn read<T: DictForm>(object: &Bound<'_, PyAny>) -> PyResult<T> {
    Reader::default().read(object)
}

/// [`Reader::read_bounded`], for a call that has no store.
pub fn read_bounded<T: DictForm>(object: &Bound<'_, PyAny>) -> PyResult<T> {
    Reader::default().read_bounded(object)
}

impl<'a> Reader<'a> {
    pub fn new(arrays: &'a Arrays) -> Self {
        Self { arrays: Some(arrays), edits: None }
    }

    /// Reads a dict, or a dataclass with vuer's fields.
    pub fn read<T: DictForm>(self, object: &Bound<'_, PyAny>) -> PyResult<T> {
        self.read_within(object, &mut { Budget::UNLIMITED })
    }

    /// Reads a message or an operation. It gives up once the copy is past what the core would take.
    pub fn read_bounded<T: DictForm>(self, object: &Bound<'_, PyAny>) -> PyResult<T> {
        self.read_within(object, &mut { Budget::MESSAGE })
    }

    /// As [`read_bounded`](Self::read_bounded), but quick for the usual dict.
    pub fn read_message(self, object: &Bound<'_, PyAny>) -> PyResult<Message> {
        object.py().check_signals()?;
        fast_path::message(object).map_or_else(|| self.read_bounded(object), Ok)
    }

    /// Reads each item of an iterable with [`read_bounded`](Self::read_bounded).
    pub fn read_each<T: DictForm>(self, objects: &Bound<'_, PyAny>) -> PyResult<Vec<T>> {
        objects.try_iter()?.map(|object| self.read_bounded(&object?)).collect()
    }

    /// Reads operations that must fit one message together. The iterable may have no end.
    pub fn read_operations(self, objects: &Bound<'_, PyAny>) -> PyResult<Vec<Operation>> {
        let budget = &mut { Budget::MESSAGE };
        let makes_tensors = self.arrays.is_some_and(Arrays::are_all_tensors);
        let mut read = |object: Bound<'_, PyAny>| {
            object.py().check_signals()?;
            let op = match fast_path::operation(&object, makes_tensors) {
                Some(op) => op,
                None => self.read_within(&object, budget)?,
            };
            let spent = budget.spend_operation(&op);
            spent.map(|()| op).map_err(|cause| raise("MalformedError", (cause,)))
        };
        objects.try_iter()?.map(|object| read(object?)).collect()
    }

    /// Reads the value of the property `name`.
    pub fn read_property(
        self,
        name: &str,
        value: &Bound<'_, PyAny>,
        budget: &mut Budget,
    ) -> PyResult<Value> {
        let mut copier = Copier::new(self, *budget, None);
        let copied = copier.value(value, MAX_DEPTH);
        *budget = copier.budget;
        copied.map_err(|fault| match fault {
            Fault::Python(error) => error,
            Fault::Limit(cause) => raise("MalformedError", (cause,)),
            Fault::At(path, cause) => raise("MalformedError", (format!("{name}{path}: {cause}"),)),
        })
    }

    fn read_within<T: DictForm>(
        self,
        object: &Bound<'_, PyAny>,
        budget: &mut Budget,
    ) -> PyResult<T> {
        let mut copier = Copier::new(self, *budget, None);
        let copied = copier.value(object, MAX_DEPTH);
        let before = std::mem::replace(budget, copier.budget);
        let cause = match copied {
            Ok(value) => return T::from_value(&value).or_raise(),
            Err(Fault::Python(error)) => return Err(error),
            Err(Fault::Limit(cause)) => cause.to_owned(),
            Err(Fault::At(path, cause)) if path.is_empty() => cause,
            Err(Fault::At(path, cause)) => format!("{}: {cause}", path.trim_start_matches('.')),
        };
        if copier.refused_extension
            && let Some(record) = self.read_past_extensions(object, before)?
        {
            return Ok(record);
        }
        Err(raise("MalformedError", (cause,)))
    }

    /// The core skips unknown fields, whatever they hold. So this puts a marker in place of each
    /// refused extension, and gives the record if no marker ends up in it.
    fn read_past_extensions<T: DictForm>(
        self,
        object: &Bound<'_, PyAny>,
        budget: Budget,
    ) -> PyResult<Option<T>> {
        let marker = scenelog::generate_uuid();
        match Copier::new(self, budget, Some(marker.as_str().into())).value(object, MAX_DEPTH) {
            Ok(value) => {
                Ok(T::from_value(&value).ok().filter(|kept| !kept.to_json().contains(&marker)))
            }
            Err(Fault::Python(error)) => Err(error),
            Err(_) => Ok(None),
        }
    }
}
