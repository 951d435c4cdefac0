//! Marks: labels on moments of a recording. They are ordinary messages, on a node that is not drawn.

use super::operations::{Operations, StoredOperation};
use crate::error::Result;
use crate::time::marks::NODE;
#[cfg(doc)]
use crate::{Session, Store};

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

/// `operations` are those on [`Mark::NODE`].
pub(super) fn list(operations: Operations) -> Result<Vec<Mark>> {
    let mark = |StoredOperation { position, timestamp, undone, operation }| {
        Some(Mark { position, timestamp, label: operation.mark_label().filter(|_| !undone)? })
    };
    operations.filter_map(|stored| stored.map(mark).transpose()).collect()
}
