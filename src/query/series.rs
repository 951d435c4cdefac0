//! Reading one property over time, by a replay of its node.

use std::iter::Peekable;
use std::ops::{RangeBounds, RangeInclusive};
use std::sync::Arc;

use foldhash::HashSet;

use super::history::checked;
use super::moment::{Moment, MomentRange};
use crate::apply::Note;
use crate::collections::Str;
use crate::error::Result;
use crate::message::{Message, Operation, SortKey};
use crate::store::api::{Shared, Store};
use crate::store::state::node_past::NodeReplay;
use crate::store::state::{LazyGraph, Sorted, State};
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
        let (state, track) = (self.0.caught_up(), (key.as_ref(), path.as_ref()));
        let past = PropertyHistory::new(state, track, positions, None)?;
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
            MomentRange::new(&state, (from, to), Some(track))?.entries(&state)?;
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

struct PropertyHistory {
    state: Arc<State>,
    key: Str,
    path: Str,
    positions: RangeInclusive<u64>,
    /// The entries at those positions that are wanted, if not all are.
    selection: Option<Selection>,
    /// A graph of only the node, in which only this property is kept up to date.
    scratch: LazyGraph<'static>,
    rest: Peekable<Sorted>,
}

impl PropertyHistory {
    /// `None` if no entry at `positions` can write it.
    fn new(
        state: Arc<State>,
        (key, path): (&str, &str),
        positions: impl RangeBounds<u64>,
        selection: Option<Selection>,
    ) -> Result<Option<Self>> {
        let (key, path, positions) = (Str::new(key), Str::new(path), checked(&state, positions)?);
        let (State { log, undos, ledger, .. }, head) = (&*state, state.graph());
        let bounds = if head.has_node(&key) { log.keys_at(&positions)? } else { None };
        let Some((first, last)) = bounds.map(RangeInclusive::into_inner) else { return Ok(None) };
        let lamport_bound = head.written(&key).max(head.missing().untraced);
        let (keys, up_to) =
            (&HashSet::from_iter([key.clone()]), Some(last.min(SortKey::at_time(lamport_bound))));
        let replay = NodeReplay { log, undos, head, keys, position: ledger.count, up_to };
        let reach = replay.origin().into_iter().fold(first, Ord::max);
        let (scratch, rest) = replay.start(reach, *positions.start())?;
        let scratch = scratch.into_owned();
        Ok(Some(Self { state, key, path, positions, selection, scratch, rest }))
    }

    /// The property's value after `message`, if that wrote it. It may have blob references.
    fn apply(&mut self, message: &Message) -> Result<Option<Value>> {
        let Self { state, key, path, scratch, .. } = self;
        let wanted =
            |op: &Operation| op.key == *key && (op.otype.may_create() || op.names_path(path));
        let is_hidden = |op: &Operation| op.key == *key && op.has_paths_in_blob();
        let (message, mut last) = (&state.log.resolver().message_if(message, is_hidden)?, None);
        let notes = &mut |message: &Message, index: usize, note| {
            if !matches!(note, Some(Note::Skipped(_))) && message.ops()[index].names_path(path) {
                last = Some((index, note));
            }
        };
        scratch.fold_where(message, &state.undos, wanted, notes)?;
        let Some(((index, note), node)) = last.zip(scratch.unresolved().node(key)) else {
            return Ok(None);
        };
        let op = &message.ops()[index];
        let value = match node.is_overwritten_after(path, (message.key(), index)) {
            false => node.property(path).filter(|_| note != Some(Note::Superseded)),
            // The base has only a later value, so the result of an edit cannot be known.
            true if op.otype.may_create() => op.value.get(path),
            true => Some(&op.value).filter(|_| op.otype.is_set()),
        };
        Ok(value.cloned())
    }

    /// The property after the next entry that writes it.
    fn next(&mut self) -> Result<Option<Sample>> {
        while let Some(record) = self.rest.next().transpose()? {
            if let Some(value) = self.apply(&record.message)?
                && self.positions.contains(&record.position)
                && self.selection.as_ref().is_none_or(|times| times.has(&record.message))
            {
                let value = self.state.log.resolver().value(&value)?.unwrap_or(value);
                let (position, timestamp) = (record.position, record.message.timestamp());
                return Ok(Some(Sample { position, timestamp, value }));
            }
        }
        Ok(None)
    }
}
