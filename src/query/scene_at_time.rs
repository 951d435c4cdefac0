//! The scene at a position or at a time.

use std::sync::Arc;

use foldhash::HashSet;

use super::creators::creators;
use crate::error::{Error, Malformed, Result};
use crate::ledger::Record;
use crate::order::UndoFlags;
use crate::scene::SceneGraph;
use crate::storage::blobs::Unresolved;
use crate::storage::history::Block;
use crate::store::api::Store;
use crate::store::state::search::{self, ALL, time_index};
use crate::store::state::{Floor, Sorted, State};
use crate::time::axis::Axis;
use crate::time::{Selection, Time, TimeIndex};

impl Store {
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
        let (state, asked) = (&*self.0.caught_up(), time.into());
        let index = time_index(state)?;
        let ((_, time), run) = (bounds(&index, asked)?, index.run_at(asked));
        let scene = SceneEntries::at(state, &index, time, run)?;
        if index.is_ordered() {
            return Ok(scene.last);
        }
        let selection = Selection::new(&index, f64::NEG_INFINITY..=time, run..=run);
        Ok(search::latest_of(&state.log, &selection)?.unwrap_or(scene.prefix))
    }

    /// The scene that the entries of that time or earlier give, with those that they rest on: the entries
    /// that create their nodes, and their sessions' set-ups. `docs/time.md` has the rules. Where stamps
    /// are in order, it is the graph at [`position_at_time`](Self::position_at_time).
    ///
    /// # Errors
    /// As `position_at_time`.
    pub fn graph_at_time(&self, time: impl Into<Time>) -> Result<SceneGraph> {
        let (state, asked) = (&*self.0.caught_up(), time.into());
        let index = time_index(state)?;
        let (_, time) = bounds(&index, asked)?;
        SceneEntries::at(state, &index, time, index.run_at(asked))?.completed(state)?.graph(state)
    }

    /// One axis of time for all the entries, as of this call.
    #[doc(hidden)] // For the tests; not part of the API.
    pub fn axis(&self) -> Result<Axis> {
        time_index(&self.0.caught_up()).map(Axis::new)
    }
}

/// The earliest and the latest time that count as `asked`.
pub(crate) fn bounds(index: &TimeIndex, asked: Time) -> Result<(f64, f64)> {
    Some(index.clocks.bounds(asked))
        .filter(|(time, _)| !time.is_nan())
        .ok_or_else(|| Malformed::new("timestamp", "expected a time, found NaN").into())
}

/// A test of whether an entry belongs to a scene by its time.
pub(crate) trait EntryFilter: Send + Sync {
    fn has(&self, record: &Record) -> bool;

    /// False only if it has all the entries of `block`.
    fn may_lack(&self, _block: &Block) -> Result<bool> {
        Ok(true)
    }
}

impl EntryFilter for Selection {
    fn has(&self, record: &Record) -> bool {
        self.has(&record.message)
    }

    fn may_lack(&self, block: &Block) -> Result<bool> {
        block.stamps().map(|stamps| self.may_lack(stamps))
    }
}

/// The entries that make up a scene.
pub(crate) struct SceneEntries {
    /// It has every entry up to this position, and none after `last`.
    pub(crate) prefix: u64,
    pub(crate) last: u64,
    /// Picks its entries among those in between. `None` if there are none in between.
    selection: Option<Arc<dyn EntryFilter>>,
    /// The positions of the entries that it has only because they create its nodes.
    pub(crate) creators: HashSet<u64>,
    /// The positions of the undos and redos before `last` that are stamped too late for it.
    later_undos: HashSet<u64>,
}

impl SceneEntries {
    pub(crate) fn at_position(position: u64) -> Self {
        let (selection, creators, later_undos) = Default::default();
        Self { prefix: position, last: position, selection, creators, later_undos }
    }

    /// The entries up to `prefix`, and those up to `last` that `filter` has. It is yet to be `completed`.
    pub(crate) fn filtered(prefix: u64, last: u64, filter: Arc<dyn EntryFilter>) -> Self {
        Self { last, selection: Some(filter), ..Self::at_position(prefix) }
    }

    /// The scene at `time` in one run. Until it is `completed`, only `prefix` and `last` are right.
    pub(crate) fn at(state: &State, index: &Arc<TimeIndex>, time: f64, run: usize) -> Result<Self> {
        let (State { log, ledger, .. }, selection) = (state, Selection::scene(index, time, run));
        let lacks = |record: &Record| !selection.has(&record.message);
        let lacking = search::first(log, &ALL, |stamps| selection.may_lack(stamps), lacks)?;
        let prefix = lacking.map_or(ledger.count, |position| position - 1);
        let last = search::last_of(log, &ALL, &selection)?.unwrap_or(0);
        // A later time in the base is no reason to refuse: it may be a set-up's, or an outlier.
        let is_behind_base = ledger.base.timestamp.is_some_and(|at| index.clocks.time(at) > time);
        let undoes_base = |record: &Record| {
            lacks(record) && record.message.metas().any(|meta| ledger.base.holds(meta.target))
        };
        let held_back = prefix + 1..=ledger.base.position;
        if (is_behind_base && last <= ledger.base.position)
            || search::first(log, &held_back, |_| true, undoes_base)?.is_some()
        {
            return Err(Error::Pruned { needed: "the scene at that time".into() });
        }
        if last <= prefix && (held_back.is_empty() || index.is_ordered()) {
            return Ok(Self::at_position(prefix));
        }
        Ok(Self::filtered(prefix, last.max(ledger.base.position), Arc::new(selection)))
    }

    pub(crate) fn is_prefix(&self) -> bool {
        self.selection.is_none()
    }

    fn has_by_time(&self, record: &Record) -> bool {
        record.position <= self.prefix || self.selection.as_ref().is_some_and(|own| own.has(record))
    }

    pub(crate) fn has(&self, record: &Record) -> bool {
        self.has_by_time(record) || self.creators.contains(&record.position)
    }

    /// The entries between `prefix` and `last` that it does not have by their times.
    fn others(&self, state: &State) -> impl Iterator<Item = Result<Unresolved<Record>>> {
        let (selection, records) =
            (self.selection.clone(), state.log.records(self.prefix + 1..=self.last));
        let may_lack =
            move |block: &Block| selection.as_ref().map_or(Ok(false), |own| own.may_lack(block));
        records
            .in_blocks(may_lack)
            .filter(|record| !record.as_ref().is_ok_and(|r| self.has_by_time(r)))
    }

    /// The undos and redos among its entries.
    pub(crate) fn undos(&self, state: &State) -> Result<UndoFlags> {
        let undos = state.undos.at(self.last);
        Ok(match self.later_undos.is_empty() {
            true => undos,
            false => {
                let kept = undos.all().filter(|flag| !self.later_undos.contains(&flag.position));
                UndoFlags::new(kept.cloned(), undos.targets())
            }
        })
    }

    /// Adds the later entries that create its nodes.
    pub(crate) fn completed(mut self, state: &State) -> Result<Self> {
        if self.is_prefix() {
            return Ok(self);
        }
        if state.undos.all().any(|flag| (self.prefix + 1..=self.last).contains(&flag.position)) {
            let undos = self.others(state).filter_map(|record| {
                record.map(|r| r.message.has_meta().then_some(r.position)).transpose()
            });
            self.later_undos = undos.collect::<Result<_>>()?;
        }
        let undos = self.undos(state)?;
        let applies = |record: &Record| undos.undone_at(record.message.id()).is_none();
        let others = self.others(state).filter(|r| r.as_ref().map_or(true, |r| applies(r)));
        let is_own = |record: &Record| self.has_by_time(record) && applies(record);
        self.creators = creators(&state.log, others, is_own, self.last)?;
        // Extend the prefix over those entries, so that the replay can start later.
        let is_had = |record: &Result<Unresolved<Record>>| {
            record.as_ref().is_ok_and(|record| self.has(record) && !record.message.has_meta())
        };
        let lacking = self.others(state).find(|record| !is_had(record)).transpose()?;
        self.prefix = lacking.map_or(self.last, |record| record.position - 1);
        self.selection.take_if(|_| self.prefix == self.last);
        Ok(self)
    }

    fn graph(&self, state: &State) -> Result<SceneGraph> {
        if self.is_prefix() {
            return Ok(state.at(self.prefix)?.1.graph().clone());
        }
        self.replay(state, &self.undos(state)?)?.into_graph()
    }

    /// Applies its entries, given its `undos`.
    pub(crate) fn replay<'a>(&self, state: &'a State, undos: &UndoFlags) -> Result<Floor<'a>> {
        // Start from a graph of only the prefix's entries, which all sort before the others.
        let log = &state.log;
        let others = log.keys_at(&(self.prefix + 1..=self.last))?;
        let is_before =
            |cut: Option<&_>| others.as_ref().is_none_or(|keys| cut < Some(keys.start()));
        let recent = Floor::of_window(log, &state.undos, &state.window, self.prefix);
        let mut floor = match recent.filter(|_| self.prefix >= state.ledger.base.position) {
            Some(floor) => floor,
            None => Floor::nearest(log, undos, self.prefix, |g| is_before(g.cut.as_ref()))?,
        };
        for record in Sorted::new(log, floor.cut.as_ref(), self.last) {
            let record = record?;
            if self.has(&record) {
                floor.take(&record.message, undos, &mut |_, _, _| {})?;
            }
        }
        Ok(floor)
    }
}
