//! Remembers the large `bytes` of the pending edits. They cannot change, so the message that a
//! commit returns holds the same objects, rather than copies.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use scenelog::Value;

/// Below this size, a copy costs less than remembering the original.
const LARGE: usize = 16 << 10;

/// Each original, by the address of the core's copy. Holding the copy keeps that unique.
type ByAddress = HashMap<usize, (Arc<[u8]>, Py<PyBytes>)>;

/// Locked only with the GIL held, and never while Python code runs.
#[derive(Default)]
pub struct Originals(Mutex<ByAddress>);

impl Originals {
    pub fn remember(&self, copy: &Arc<[u8]>, original: &Bound<'_, PyBytes>) {
        if copy.len() >= LARGE && original.is_exact_instance_of::<PyBytes>() {
            self.lock().insert(copy.as_ptr().addr(), (copy.clone(), original.clone().unbind()));
        }
    }

    /// Forgets them all here, and returns them.
    pub fn take(&self) -> Self {
        Self(Mutex::new(std::mem::take(&mut self.lock())))
    }

    pub fn find<'py>(&self, py: Python<'py>, value: &Value) -> Option<Bound<'py, PyAny>> {
        let copy = value.as_bytes().filter(|bytes| bytes.len() >= LARGE)?;
        let originals = self.lock();
        Some(originals.get(&copy.as_ptr().addr())?.1.bind(py).clone().into_any())
    }

    fn lock(&self) -> MutexGuard<'_, ByAddress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
