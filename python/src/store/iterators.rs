//! What a store hands out for reading history: its iterators, in batches.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;

use super::wait::without_gil;
use crate::errors::OrRaise;
use crate::input::arguments::duration;
use crate::output::{Output, ToPython, list};

/// A batch is small enough to bound memory and let Ctrl-C in, and makes releasing the GIL cheap.
const BATCH: usize = 32;

type Item = Box<dyn ToPython + Send>;
type Items = std::iter::Peekable<Box<dyn Iterator<Item = scenelog::Result<Item>> + Send>>;

#[pyclass(frozen, module = "scenelog._native")]
pub struct Stream(Mutex<Items>);

impl Stream {
    pub fn new<T: ToPython + Send + 'static>(
        items: impl Iterator<Item = scenelog::Result<T>> + Send + 'static,
    ) -> Self {
        let items: Box<dyn Iterator<Item = _> + Send> =
            Box::new(items.map(|item| item.map(|item| Box::new(item) as Item)).fuse());
        Self(Mutex::new(items.peekable()))
    }
}

#[pymethods]
impl Stream {
    /// The next items; none at the end. An error comes after all the items before it.
    fn take<'py>(&self, py: Python<'py>) -> Output<'py> {
        let batch = py.detach(|| {
            let mut items = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let first = items.next();
            let rest = std::iter::from_fn(|| items.next_if(Result::is_ok));
            first.into_iter().chain(rest).take(BATCH).collect::<scenelog::Result<Vec<_>>>()
        });
        list(py, batch.or_raise()?.iter().map(|item| &**item))
    }
}

#[pyclass(frozen, module = "scenelog._native")]
pub struct Follower(pub Mutex<scenelog::Follower>);

#[pymethods]
impl Follower {
    /// The next entries; none if `seconds` pass first.
    fn take<'py>(&self, py: Python<'py>, seconds: f64) -> Output<'py> {
        let entries = without_gil(py, || {
            let mut follower = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let Some(first) = follower.recv_timeout(duration(seconds))? else {
                return Ok(Vec::new());
            };
            // The next call meets any error again.
            let rest = std::iter::from_fn(|| follower.recv_timeout(Duration::ZERO).ok()?);
            Ok([first].into_iter().chain(rest).take(BATCH).collect())
        });
        entries?.to_python(py)
    }
}
