//! The values that one property has had, by a replay of its node.

use std::iter::Peekable;
use std::ops::{RangeBounds, RangeInclusive};
use std::sync::Arc;

use foldhash::HashSet;

use super::history::checked;
use crate::apply::Note;
use crate::collections::Str;
use crate::error::Result;
use crate::message::{Message, Operation, SortKey};
use crate::store::state::node_past::NodeReplay;
use crate::store::state::{LazyGraph, Sorted, State};
use crate::time::Selection;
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

pub(crate) struct PropertyHistory {
    state: Arc<State>,
    key: Str,
    path: Str,
    positions: RangeInclusive<u64>,
    /// The entries at those positions that are wanted, if not all are.
    selection: Option<Selection>,
    /// Only the node is in it, and only that property is kept up to date.
    scratch: LazyGraph<'static>,
    rest: Peekable<Sorted>,
}

impl PropertyHistory {
    /// `None` if no entry at `positions` can write it.
    pub(crate) fn new(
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
            // The base has a later value, and nothing of what an edit would have started from.
            true if op.otype.may_create() => op.value.get(path),
            true => Some(&op.value).filter(|_| op.otype.is_set()),
        };
        Ok(value.cloned())
    }

    /// The property after the next entry that writes it.
    pub(crate) fn next(&mut self) -> Result<Option<Sample>> {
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
