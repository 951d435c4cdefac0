//! Reading one property over time.

use crate::storage::blobs::unresolved::Unresolved;
use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::history::checked;
use super::property_past::PropertyPast;
#[cfg(doc)]
use crate::Store;
use crate::error::Result;
use crate::ledger::record::Record;
use crate::store::api::shared::Shared;
use crate::store::state::State;
use crate::time::selection::Selection;
use crate::value::Value;

/// A property's value after an entry that wrote it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// The entry's position.
    pub position: u64,
    /// Its message's timestamp.
    pub timestamp: f64,
    /// The value.
    pub value: Value,
}

/// The samples from [`Store::series`]. It ends after an error.
pub struct Series {
    /// Keeps the files open.
    _store: Arc<Shared>,
    past: Option<PropertyPast>,
}

impl Series {
    /// Of the entries at `positions` that `selection` has, if there is one.
    pub(super) fn new(
        (store, state): (Arc<Shared>, Arc<State>),
        (key, path): (&str, &str),
        positions: impl RangeBounds<u64>,
        selection: Option<Selection>,
    ) -> Result<Self> {
        let (track, positions) = ((key.into(), path.into()), checked(&state, positions)?);
        let past = PropertyPast::new(state, track, positions, selection)?;
        Ok(Self { _store: store, past })
    }
}

impl Iterator for Series {
    type Item = Result<Sample>;

    fn next(&mut self) -> Option<Self::Item> {
        let sample = |(record, value): (Unresolved<Record>, _)| Sample {
            position: record.position,
            timestamp: record.message.timestamp(),
            value,
        };
        let next = self.past.as_mut()?.next().inspect_err(|_| self.past = None);
        Some(next.transpose()?.map(sample))
    }
}

impl fmt::Debug for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Series").finish_non_exhaustive()
    }
}
