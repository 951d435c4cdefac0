//! Marks: labels on moments of a recording. They are ordinary messages, on a node that is not drawn.

use super::operations::StoredOperation;
#[cfg(doc)]
use crate::Session;
use crate::error::Result;
use crate::store::api::Store;
use crate::time::marks::NODE;

impl Store {
    /// The marks that are neither undone nor folded, in arrival order. [`Session::mark`] makes one.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn marks(&self) -> Result<Vec<Mark>> {
        let mark = |StoredOperation { position, timestamp, undone, operation }| {
            Some(Mark { position, timestamp, label: operation.mark_label().filter(|_| !undone)? })
        };
        self.operations(Mark::NODE, ..).filter_map(|stored| stored.map(mark).transpose()).collect()
    }
}

/// A label from [`Session::mark`], as [`Store::marks`] lists it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mark {
    /// The position of its entry.
    pub position: u64,
    /// Its message's timestamp.
    pub timestamp: f64,
    /// The label.
    pub label: String,
}

impl Mark {
    /// The key of the node whose property `label` each mark sets.
    pub const NODE: &str = NODE;
}
