//! Reading one property over time.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::moment::{Moment, Range};
use super::property_history::PropertyHistory;
pub use super::property_history::Sample;
use crate::error::Result;
use crate::store::api::Shared;
use crate::store::api::Store;

impl Store {
    /// The value of the property `path` of the node `key` after each entry at `positions` that writes
    /// it, in the [message order](crate#the-message-order). Undone entries and skipped operations are left out. A value is the
    /// outcome of every entry that sorts before it, at these positions or not.
    ///
    /// ```
    /// use scenelog::{Operation, Store};
    ///
    /// let store = Store::in_memory()?;
    /// let mut robot = store.session("robot")?;
    /// robot.edit(Operation::node_insert("arm", "Group"))?;
    /// for _ in 0..3 {
    ///     robot.edit(Operation::number_add("arm", "angle", 0.5))?;
    ///     robot.commit()?;
    /// }
    ///
    /// let angles = store.series("arm", "angle", 2..)?.map(|sample| Ok(sample?.value.as_f64()));
    /// assert_eq!(angles.collect::<scenelog::Result<Vec<_>>>()?, [Some(1.0), Some(1.5)]);
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    ///
    /// Memory stays bounded, and only the blocks of history that touch the node are read.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn series(
        &self,
        key: impl AsRef<str>,
        path: impl AsRef<str>,
        positions: impl RangeBounds<u64>,
    ) -> Result<Series> {
        let past = PropertyHistory::new(
            self.0.caught_up(),
            (key.as_ref(), path.as_ref()),
            positions,
            None,
        )?;
        Ok(Series { _store: self.0.clone(), past })
    }

    /// As [`series`](Self::series), from one moment to another, both included. `None` leaves that end
    /// open. Times select each sample by its own time; `docs/time.md` has the rules.
    ///
    /// # Errors
    /// As [`positions_between`](Self::positions_between).
    pub fn series_between(
        &self,
        key: impl AsRef<str>,
        path: impl AsRef<str>,
        from: Option<Moment>,
        to: Option<Moment>,
    ) -> Result<Series> {
        let (state, track) = (self.0.caught_up(), (key.as_ref(), path.as_ref()));
        let (positions, selection) =
            Range::new(&state, (from, to), Some(track))?.entries(&state)?;
        let past = PropertyHistory::new(state, track, positions, selection)?;
        Ok(Series { _store: self.0.clone(), past })
    }
}

/// The samples from [`Store::series`]. It ends after an error.
pub struct Series {
    /// Keeps the files open.
    _store: Arc<Shared>,
    past: Option<PropertyHistory>,
}

impl Iterator for Series {
    type Item = Result<Sample>;

    fn next(&mut self) -> Option<Self::Item> {
        self.past.as_mut()?.next().inspect_err(|_| self.past = None).transpose()
    }
}

impl fmt::Debug for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Series").finish_non_exhaustive()
    }
}
