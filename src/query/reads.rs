//! The methods of [`Store`] that read its past.

use std::ops::{Bound, RangeBounds};

use super::history::Entries;
use super::marks;
use super::marks::Mark;
use super::moment::{Moment, Range};
use super::operations::Operations;
use super::scene_at_time;
use super::series::Series;
use crate::error::Result;
use crate::scene::graph::SceneGraph;
use crate::store::api::store::Store;
use crate::store::state::search::time_index;
use crate::time::axis::Axis;
use crate::time::unit::Time;
#[cfg(doc)]
use crate::{Error, Session};

impl Store {
    /// The entries at `positions`, in arrival order, as of this call; `..` gives them all. Folded
    /// ones are left out. Memory stays bounded, and writers do not wait.
    pub fn entries(&self, positions: impl RangeBounds<u64>) -> Entries {
        Entries::new(self.0.clone(), self.0.caught_up(), positions)
    }

    /// As [`entries`](Self::entries), from one moment to another, both included. `None` leaves that end
    /// open. Times select each entry by its own time; `docs/time.md` has the rules.
    ///
    /// # Errors
    /// As [`positions_between`](Self::positions_between).
    pub fn entries_between(&self, from: Option<Moment>, to: Option<Moment>) -> Result<Entries> {
        let state = self.0.caught_up();
        let (positions, selection) = Range::new(&state, (from, to), None)?.entries(&state)?;
        Ok(Entries::new(self.0.clone(), state, positions).at_times(selection))
    }

    /// The operations on the node `key` in the entries at `positions`, in arrival order. Those on
    /// other nodes are never built, even where they share a message with these.
    pub fn operations(&self, key: impl AsRef<str>, positions: impl RangeBounds<u64>) -> Operations {
        Operations::new(self.0.clone(), key.as_ref().into(), positions)
    }

    /// The value of the property `path` of the node `key` after each entry at `positions` that writes
    /// it, in the law's order. Undone entries and skipped operations are left out. A value is the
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
    /// Memory stays bounded, and only the stretches of history that touch the node are read.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn series(
        &self,
        key: impl AsRef<str>,
        path: impl AsRef<str>,
        positions: impl RangeBounds<u64>,
    ) -> Result<Series> {
        let source = (self.0.clone(), self.0.caught_up());
        Series::new(source, (key.as_ref(), path.as_ref()), positions, None)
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
        Series::new((self.0.clone(), state), track, positions, selection)
    }

    /// The positions of the first and the last entry from one moment to another. `None` leaves that end
    /// open. Where stamps are out of order, entries of other times may lie between them.
    ///
    /// # Errors
    /// [`Malformed`](Error::Malformed) if a label fits no mark, if that of `from` fits several, or if
    /// `to` comes before `from`. [`OutOfRange`](Error::OutOfRange) for a position past the last. Or as
    /// [`position_at_time`](Self::position_at_time).
    pub fn positions_between(
        &self,
        from: Option<Moment>,
        to: Option<Moment>,
    ) -> Result<(Bound<u64>, Bound<u64>)> {
        let state = self.0.caught_up();
        Ok(Range::new(&state, (from, to), None)?.entries(&state)?.0)
    }

    /// The marks that are neither undone nor folded, in arrival order. [`Session::mark`] makes one.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn marks(&self) -> Result<Vec<Mark>> {
        marks::list(self.operations(Mark::NODE, ..))
    }

    /// The graph as it stood after the first `position` entries. Replay starts from the nearest
    /// stored graph that can serve.
    ///
    /// # Errors
    /// [`OutOfRange`](Error::OutOfRange), [`Pruned`](Error::Pruned), or a failure to read history.
    pub fn graph_at(&self, position: u64) -> Result<SceneGraph> {
        Ok(self.0.caught_up().at(position)?.1.graph().clone())
    }

    /// The position of the entry with the latest time that is not after `time`, and the last of equals.
    /// If several runs have that time, it is the latest run's.
    ///
    /// # Errors
    /// [`Pruned`](Error::Pruned) if that entry is folded, [`Malformed`](Error::Malformed) for NaN,
    /// or a failure to read history.
    pub fn position_at_time(&self, time: impl Into<Time>) -> Result<u64> {
        scene_at_time::position_at_time(&self.0.caught_up(), time.into())
    }

    /// The law applied to the entries of that time or earlier, and to what they rest on: the entries
    /// that create their nodes, and their sessions' set-ups. `docs/time.md` has the rules. Where stamps
    /// are in order, it is the graph at [`position_at_time`](Self::position_at_time).
    ///
    /// # Errors
    /// As that.
    pub fn graph_at_time(&self, time: impl Into<Time>) -> Result<SceneGraph> {
        scene_at_time::graph_at_time(&self.0.caught_up(), time.into())
    }

    /// One axis of time for all the entries, as of this call.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn axis(&self) -> Result<Axis> {
        time_index(&self.0.caught_up()).map(Axis::new)
    }
}
