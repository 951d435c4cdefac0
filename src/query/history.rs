//! Reading entries.

use std::ops::{Bound, RangeBounds, RangeInclusive};
use std::sync::Arc;

use super::moment::{Moment, MomentRange};
use crate::collections::Str;
use crate::error::{Error, Result};
use crate::ledger::Record;
use crate::message::Operation;
use crate::storage::history::Block;
use crate::store::api::{Entry, Shared, Store};
use crate::store::state::{Records, State};
use crate::time::{Selection, Time};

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
        let (positions, selection) = MomentRange::new(&state, (from, to), None)?.entries(&state)?;
        let mut entries = Entries::new(self.0.clone(), state, positions);
        if let Some(selection) = selection {
            entries.filters.push(Filter::AtTimes(selection.clone()));
            entries.records =
                entries.records.in_blocks(move |block| Ok(selection.may_have(block.stamps()?)));
        }
        Ok(entries)
    }
}

/// The entries from [`Store::entries`]. It ends after an error.
pub struct Entries {
    /// Keeps the files open.
    _store: Arc<Shared>,
    pub(super) state: Arc<State>,
    pub(super) records: Records,
    /// An entry must pass them all.
    filters: Vec<Filter>,
}

enum Filter {
    OnNodes(Arc<[Str]>),
    OnPaths(Arc<[Str]>),
    OfSessions(Arc<[Str]>),
    AtTimes(Selection),
}

/// A record with blob references may pass, and yet fail once those are resolved.
fn passes(filters: &[Filter], record: &Record) -> bool {
    let has_paths = |op: &&Operation| {
        filters.iter().all(|filter| match filter {
            Filter::OnPaths(paths) => {
                op.has_paths_in_blob() || paths.iter().any(|p| op.names_path(p))
            }
            _ => true,
        })
    };
    let ops = || record.message.ops().iter().filter(has_paths);
    filters.iter().all(|filter| match filter {
        Filter::OnNodes(keys) => ops().any(|op| keys.contains(&op.key)),
        Filter::OnPaths(_) => ops().next().is_some(),
        Filter::OfSessions(ids) => ids.contains(&record.key().session_id),
        Filter::AtTimes(selection) => selection.has(&record.message),
    })
}

pub(crate) fn inclusive(positions: impl RangeBounds<u64>) -> RangeInclusive<u64> {
    let first = match positions.start_bound() {
        Bound::Included(first) => *first,
        Bound::Excluded(before) => before.saturating_add(1),
        Bound::Unbounded => 1,
    };
    let last = match positions.end_bound() {
        Bound::Included(last) => *last,
        Bound::Excluded(after) => after.saturating_sub(1),
        Bound::Unbounded => u64::MAX,
    };
    first..=last
}

/// As `inclusive`. An end may lie past the last entry, unless it looks like a date.
pub(super) fn checked(
    state: &State,
    positions: impl RangeBounds<u64>,
) -> Result<RangeInclusive<u64>> {
    let (positions, entries) = (inclusive(positions), state.ledger.count);
    let mut ends = [*positions.start(), *positions.end()].into_iter();
    match ends.find(|end| *end > entries && Time::looks_like_date(*end)) {
        Some(position) => Err(Error::OutOfRange { position, entries }),
        None => Ok(positions),
    }
}

/// The entries at `positions`, or else the error of `checked`.
pub(super) fn records_at(state: &State, positions: impl RangeBounds<u64>) -> Records {
    match checked(state, positions) {
        Ok(positions) => state.log.records(positions),
        Err(error) => state.log.records(0..=0).failing(error),
    }
}

impl Entries {
    pub(super) fn new(
        store: Arc<Shared>,
        state: Arc<State>,
        positions: impl RangeBounds<u64>,
    ) -> Self {
        let records = records_at(&state, positions);
        Self { _store: store, state, records, filters: Vec::new() }
    }

    /// Only those that have an operation on one of these nodes. This is quicker than a filter, since
    /// it passes over the blocks of history without any, and the other entries' large values.
    /// Each call narrows what the calls before it left.
    #[must_use]
    pub fn on_nodes(mut self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let keys: Arc<[Str]> = keys.into_iter().map(Str::new).collect();
        self.filters.push(Filter::OnNodes(keys.clone()));
        Self { records: self.records.touching(keys), ..self }
    }

    /// Only those that have an operation on one of these properties, or that insert or replace a
    /// node with one. With [`on_nodes`](Self::on_nodes), one operation must meet both.
    #[must_use]
    pub fn on_paths(mut self, paths: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.filters.push(Filter::OnPaths(paths.into_iter().map(Str::new).collect()));
        self
    }

    /// Only those of one of these sessions, as quickly as [`on_nodes`](Self::on_nodes).
    #[must_use]
    pub fn of_sessions(mut self, ids: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let ids: Arc<[Str]> = ids.into_iter().map(Str::new).collect();
        self.filters.push(Filter::OfSessions(ids.clone()));
        let has_any =
            move |block: &Block| Ok(ids.iter().any(|id| block.summary.sessions.contains(id)));
        Self { records: self.records.in_blocks(has_any), ..self }
    }
}

impl Iterator for Entries {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        let is_wanted = |record: &Record| passes(&self.filters, record);
        Some(self.records.next_resolved(is_wanted)?.map(|record| Entry::of(record, &self.state)))
    }
}

opaque_debug!(Entries);
