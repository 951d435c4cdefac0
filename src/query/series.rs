//! Reading one property over time.

use std::collections::VecDeque;
use std::ops::{RangeBounds, RangeInclusive};
use std::sync::Arc;

use super::columns::samples::Samples;
#[cfg(feature = "cli")]
use super::columns::types::{Type, Typing};
use super::history::checked;
use super::moment::{Moment, MomentRange};
use super::property::{PropertyHistory, Source};
use crate::error::Result;
use crate::store::api::{Shared, Store};
use crate::store::state::State;
use crate::time::Selection;
use crate::value::Value;

impl Store {
    /// The value of the property `path` of the node `key` after each entry at `positions` that
    /// writes it, in the [message order](crate#the-message-order). Undone entries and skipped
    /// operations are left out. A value includes the effect of every entry that sorts before it, at
    /// these positions or not.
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
    /// Memory stays bounded. Of a property that is often written, only its own bytes are read.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn series(
        &self,
        key: impl AsRef<str>,
        path: impl AsRef<str>,
        positions: impl RangeBounds<u64>,
    ) -> Result<Series> {
        let (state, source) = (self.0.caught_up(), Source::new(key.as_ref(), path.as_ref()));
        let positions = checked(&state, positions)?;
        self.series_in(state, source, positions)
    }

    /// As `series`, for a state that this store has had.
    pub(crate) fn series_in(
        &self,
        state: Arc<State>,
        source: Source,
        positions: RangeInclusive<u64>,
    ) -> Result<Series> {
        Series::new(self.0.clone(), Query { state, source, positions, selection: None })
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
            MomentRange::new(&state, (from, to), Some(track))?.entries(&state)?;
        let (source, positions) = (Source::new(track.0, track.1), checked(&state, positions)?);
        Series::new(self.0.clone(), Query { state, source, positions, selection })
    }
}

pub(super) struct Query {
    pub(super) state: Arc<State>,
    pub(super) source: Source,
    pub(super) positions: RangeInclusive<u64>,
    /// The entries at those positions that are wanted, if not all are.
    selection: Option<Selection>,
}

impl Query {
    pub(super) fn begin(&self) -> Result<Option<PropertyHistory>> {
        PropertyHistory::new(&self.state, &self.source, self.positions.clone())
    }

    /// Those of `samples` that are wanted, if any are.
    pub(super) fn select(&self, mut samples: Samples) -> Option<Samples> {
        if let Some(times) = &self.selection {
            let session = samples.session.clone();
            samples.retain(|head| times.has_head(&session, head.lamport_time, head.timestamp));
        }
        (samples.has_values() && samples.len() > 0).then_some(samples)
    }

    fn next(&self, history: &mut Option<PropertyHistory>) -> Result<Option<Samples>> {
        let Some(history) = history else { return Ok(None) };
        while let Some(samples) = history.next()? {
            if let Some(samples) = self.select(samples) {
                return Ok(Some(samples));
            }
        }
        Ok(None)
    }
}

/// The samples from [`Store::series`]. It ends after an error.
pub struct Series {
    /// Keeps the files open.
    _store: Arc<Shared>,
    pub(super) query: Query,
    history: Option<PropertyHistory>,
    /// What has been read of `history`, and how many of the first of those have been given.
    read: VecDeque<Samples>,
    given: usize,
}

impl Series {
    fn new(store: Arc<Shared>, query: Query) -> Result<Self> {
        Ok(Self { _store: store, history: query.begin()?, query, read: VecDeque::new(), given: 0 })
    }

    /// Gives only the member `key` of each value, or its item with that index, which counts from the
    /// end if it is negative. Samples that have none are left out. Each call goes one level deeper,
    /// and must come before the first sample is taken.
    ///
    /// ```
    /// use scenelog::{Object, Operation, Store};
    ///
    /// let store = Store::in_memory()?;
    /// let mut robot = store.session("robot")?;
    /// robot.edit(Operation::object_set("scene", "hands", Object::from([("right", [0.5, 2.0])])))?;
    /// robot.commit()?;
    ///
    /// let mut heights = store.series("scene", "hands", ..)?.at("right").at(1);
    /// assert_eq!(heights.next().transpose()?.map(|sample| sample.value), Some(2.0.into()));
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    #[must_use]
    pub fn at(mut self, key: impl ToString) -> Self {
        self.query.source.push(key);
        self.history.iter_mut().for_each(|history| history.source = self.query.source.clone());
        self
    }

    fn try_next(&mut self) -> Result<Option<Sample>> {
        if self.read.front().is_some_and(|samples| self.given == samples.len()) {
            (_, self.given) = (self.read.pop_front(), 0);
        }
        if self.read.is_empty() {
            self.read.extend(self.query.next(&mut self.history)?);
        }
        let Some(samples) = self.read.front() else { return Ok(None) };
        let (head, mut value) = (samples.heads[self.given], samples.value(self.given)?);
        self.given += 1;
        if value.has_refs() {
            value = self.query.state.log.resolver().value(&value)?.unwrap_or(value);
        }
        Ok(Some(Sample { position: head.position, timestamp: head.timestamp, value }))
    }
}

impl Iterator for Series {
    type Item = Result<Sample>;

    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().inspect_err(|_| (self.history, self.read) = Default::default()).transpose()
    }
}

opaque_debug!(Series);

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

#[cfg(feature = "cli")]
impl Series {
    /// The type of all the values. What it has read it keeps for the iterator, up to `most_bytes`.
    /// It stops early at a failure, which the iterator will meet too, or once `is_final` says so.
    pub(crate) fn find_type(
        &mut self,
        most_bytes: usize,
        is_final: impl Fn(&Type) -> bool,
    ) -> Type {
        let (mut of, mut bytes, mut kept) = (Type::Null, 0, VecDeque::new());
        let mut typing = Typing::exact(self.query.state.log.resolver());
        let mut read = || {
            let mut history = self.query.begin()?;
            while !is_final(&of)
                && let Some(samples) = self.query.next(&mut history)?
            {
                typing.fit_samples(&mut of, &samples, None)?;
                bytes += samples.len() * samples.bytes_each();
                if bytes <= most_bytes { kept.push_back(samples) } else { kept.clear() }
            }
            Result::<_>::Ok(history)
        };
        if let Ok(history) = read()
            && bytes <= most_bytes
        {
            (self.read, self.history) = (kept, history);
        }
        of
    }
}
