//! Reading one node's operations.

use std::ops::RangeBounds;
use std::sync::Arc;

use super::history::records_at;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Record;
use crate::message::Operation;
use crate::store::api::{Shared, Store};
use crate::store::state::{Records, State};

impl Store {
    /// The operations on the node `key` in the entries at `positions`, in arrival order. Those on
    /// other nodes are never built, even where they share a message with these.
    pub fn operations(&self, key: impl AsRef<str>, positions: impl RangeBounds<u64>) -> Operations {
        let (state, key) = (self.0.caught_up(), Str::new(key));
        let records = records_at(&state, positions).only_on(key.clone());
        Operations { _store: self.0.clone(), state, key, records, current: Vec::new() }
    }
}

/// An operation from [`Store::operations`], with what it takes from its entry.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoredOperation {
    /// The entry's position.
    pub position: u64,
    /// The message's timestamp.
    pub timestamp: f64,
    /// Whether the message is undone.
    pub undone: bool,
    /// The operation.
    pub operation: Operation,
}

/// The operations from [`Store::operations`]. It ends after an error.
pub struct Operations {
    /// Keeps the files open.
    _store: Arc<Shared>,
    state: Arc<State>,
    key: Str,
    records: Records,
    /// The operations that are left of one entry, the next one last.
    current: Vec<StoredOperation>,
}

impl Iterator for Operations {
    type Item = Result<StoredOperation>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.current.is_empty() {
            let Record { position, message, .. } = match self.records.next_resolved(|_| true)? {
                Ok(record) => record,
                Err(error) => return Some(Err(error)),
            };
            let timestamp = message.timestamp();
            let undone = self.state.undos.undone_at(message.id()).is_some();
            let stored = |operation| StoredOperation { position, timestamp, undone, operation };
            let ops = message.ops().iter().rev().filter(|op| op.key == self.key);
            self.current.extend(ops.cloned().map(stored));
        }
        self.current.pop().map(Ok)
    }
}

opaque_debug!(Operations, key);
