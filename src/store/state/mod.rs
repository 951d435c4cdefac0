//! [`State`]: one immutable moment of a store. Readers keep it as long as they like, and a commit
//! makes the next one.
//!
//! - `log` holds the entries. `records` reads them by arrival, `sorted` in message order, and
//!   `search` finds them by time or label. `track_rows` are entries in columns.
//! - `replay` takes new entries into the graph. Late ones may need `node_past` (a few nodes) or
//!   `rebuild` (all nodes), which `off_lock_replay` runs beside other writers.
//! - `past` builds earlier graphs, with `lazy_graph` and `write_index` to keep that cheap.
//! - `undo` finds what a session would undo, and `divergence` what does not fit the base.
//! - `episodes` finds where each episode lies.

mod divergence;
pub(crate) mod episodes;
pub(crate) mod lazy_graph;
pub(crate) mod log;
pub(crate) mod node_past;
pub(crate) mod off_lock_replay;
pub(crate) mod past;
pub(crate) mod rebuild;
pub(crate) mod records;
pub(crate) mod replay;
pub(crate) mod search;
pub(crate) mod sorted;
pub(crate) mod track_rows;
pub(crate) mod undo;
pub(crate) mod write_index;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use self::lazy_graph::LazyGraph;
pub(crate) use self::log::{LateEntries, Log};
pub(crate) use self::past::Floor;
pub(crate) use self::records::Records;
pub(crate) use self::replay::{Replay, ReplayBudget, Replayed};
use self::replay::{are_nearly_in_order, find_recent};
pub(crate) use self::sorted::{Sorted, SortedFilter};
pub(crate) use self::write_index::WriteIndex;
use crate::error::{Error, Result};
use crate::ledger::{Commit, Ledger};
use crate::message::{IdSet, Message, SortKey};
use crate::order::{Change, Effect, Notes, UndoFlags, Window};
use crate::scene::SceneGraph;
use crate::storage::archive::Archive;
use crate::storage::files::SnapshotState;
use crate::storage::recovery::Opened;
use crate::store::thresholds::Thresholds;

/// Clones share structure.
#[derive(Clone)]
pub(crate) struct State {
    pub(crate) ledger: Ledger,
    pub(crate) undos: UndoFlags,
    pub(crate) window: Window,
    pub(crate) log: Log,
}

impl State {
    pub(crate) fn load(
        saved: SnapshotState,
        floor: SceneGraph,
        archive: Archive,
        thresholds: &'static Thresholds,
    ) -> Self {
        let undos = UndoFlags::new(saved.undos, saved.targets);
        let mut window = Window::new(saved.cut, floor);
        window.extend(saved.window, &undos, &mut |_, _, _| {});
        Self {
            log: Log::new(archive, &saved.ledger, thresholds),
            ledger: saved.ledger,
            undos,
            window,
        }
    }

    /// Loads the snapshot and replays the journal. Also returns whether that needed history.
    pub(crate) fn of(opened: Opened, thresholds: &'static Thresholds) -> Result<(Self, bool)> {
        let mut state = Self::load(opened.saved, opened.floor, opened.archive, thresholds);
        let tail = opened.tail.map(|tail| tail.commit).filter(|commit| !commit.is_empty());
        let replayed = tail.map(|tail| state.apply(tail)).transpose()?;
        Ok((state, replayed == Some(Replayed::FromHistory)))
    }

    pub(crate) fn saved(&self) -> SnapshotState {
        SnapshotState {
            ledger: self.ledger.clone(),
            undos: self.undos.all().cloned().collect(),
            targets: self.undos.targets(),
            cut: self.window.cut().cloned(),
            window: self.window.messages(),
        }
    }

    /// Writes the tail to history, durably, and returns the archive that includes it.
    pub(crate) fn archive_tail(&self) -> Result<Archive> {
        let floor = self.window.cut().map(|cut| (self.ledger.count, cut, self.window.floor()));
        self.log.archive().with_entries(self.log.tail(), floor)
    }

    pub(crate) fn graph(&self) -> &SceneGraph {
        self.window.graph()
    }

    /// Whether two states of one store look the same to a user.
    pub(crate) fn shows_same_as(&self, other: &Self) -> bool {
        let counts =
            |Self { ledger, .. }: &Self| (ledger.count, ledger.live(), ledger.unacked.len());
        std::ptr::eq(self, other)
            || (counts(self) == counts(other)
                && self.ledger.sync == other.ledger.sync
                && self.graph() == other.graph())
    }

    pub(crate) fn is_folded(&self, id: &str) -> bool {
        self.ledger.base.holds(id)
    }

    /// Adds a commit to the ledger and the log, but not to the graph.
    fn store(&mut self, commit: Arc<Commit>) -> Result<()> {
        let positions = commit.records.iter().map(|record| record.position);
        debug_assert!(positions.zip(self.ledger.count + 1..).all(|(found, due)| found == due));
        self.ledger.add(&commit);
        let causes = self
            .causes(commit.records.iter().map(|record| &record.message), &mut Default::default())?;
        self.ledger.causes.join(&causes);
        self.log.push(commit);
        Ok(())
    }

    /// Adds a commit. After an error or a declined replay, this state must be dropped.
    pub(crate) fn advance(
        &mut self,
        commit: Arc<Commit>,
        budget: ReplayBudget,
        notes: Notes,
    ) -> Result<Replayed> {
        self.store(commit.clone())?;
        let Self { ledger, undos, window, log } = self;
        let replayed =
            Replay { log, ledger, undos, window, budget }.advance(&commit.records, notes)?;
        self.note_text_causes(&commit);
        Ok(replayed)
    }

    /// The graph must have `commit`.
    fn note_text_causes(&mut self, commit: &Commit) {
        let causes = self.text_causes(commit.records.iter().map(|record| &record.message));
        self.ledger.causes.join(&causes);
    }

    /// Adds a commit, however long its replay takes.
    pub(crate) fn apply(&mut self, commit: impl Into<Arc<Commit>>) -> Result<Replayed> {
        self.advance(commit.into(), ReplayBudget::Any, &mut |_, _, _| {})
    }

    /// The messages with these ids, which must be stored and not folded, in no order.
    pub(crate) fn find(&self, mut ids: IdSet) -> Result<Vec<Message>> {
        let mut found = find_recent(&self.window, &mut ids);
        found.extend(self.log.find(&ids, None)?.into_iter().map(|record| record.message));
        Ok(found)
    }

    /// Opens format 1's `history.redb` now, if admitting `messages` is likely to read it. Opening
    /// checks every page, and other writers should not wait for that.
    pub(crate) fn open_legacy_for(&self, messages: &[Message]) -> Result<()> {
        let legacy = self.log.archive().parts.first().filter(|part| part.is_slow_to_open());
        let Some(part) = legacy else { return Ok(()) };
        let may_be_there = |message: &Message| {
            (!self.window.covers(message.key()) && message.key() <= part.bounds.keys.end())
                && self.ledger.ids.contains(message.parsed_id())
                && !self.is_folded(message.id())
        };
        if messages.iter().any(may_be_there) { part.index().map(drop) } else { Ok(()) }
    }

    /// Whether storing `messages` would replay much more than them.
    pub(crate) fn needs_replay(&self, messages: &[&Message]) -> bool {
        if are_nearly_in_order(&self.log, &self.window, messages.iter().copied()) {
            return false;
        }
        let mut seen = foldhash::HashSet::default();
        let is_new = |m: &&Message| {
            !self.ledger.ids.contains(m.parsed_id()) && seen.insert(m.key().id.clone())
        };
        let new = messages.iter().copied().filter(is_new).cloned();
        let commit = Arc::new(Commit::of(self.ledger.count, new));
        let trial = self.clone().advance(commit, ReplayBudget::Trial, &mut |_, _, _| {});
        !matches!(trial, Ok(Replayed::InMemory))
    }

    /// Fails unless the graph at `position` can be built.
    pub(crate) fn check_position(&self, position: u64) -> Result<()> {
        let (count, base) = (self.ledger.count, &self.ledger.base);
        if position > count {
            return Err(Error::OutOfRange { position, entries: count });
        }
        if position < base.position {
            let needed = format!("the scene before position {}", base.position);
            return Err(Error::Pruned { needed });
        }
        Ok(())
    }

    /// The undo flags and the window as they were at `position`.
    pub(crate) fn at(&self, position: u64) -> Result<(UndoFlags, Window)> {
        self.check_position(position)?;
        let (Self { log, undos, window, .. }, count) = (self, self.ledger.count);
        if position == count {
            return Ok((undos.clone(), window.clone()));
        }
        let has_later = undos.all().any(|flag| flag.position > position);
        let then = if has_later { undos.at(position) } else { undos.clone() };
        let floor = match Floor::of_window(log, undos, window, position) {
            // The head is nearer than the floor.
            Some(_) if window.active().nth(2 * (count - position) as usize).is_some() => {
                return self.rewound_to(position, &then).map(|window| (then, window));
            }
            Some(floor) => floor,
            None => Floor::nearest(log, &then, position, |_| true)?,
        };
        let window = floor.raised(&then, position, |_| true)?.into_window()?;
        Ok((then, window))
    }

    /// The window at `position`, given the undo flags `then`. Later entries must sort after the
    /// cut.
    fn rewound_to(&self, position: u64, then: &UndoFlags) -> Result<Window> {
        let (positions, now) = (position + 1..=self.ledger.count, &self.undos);
        let flagged = now.reaches().filter(|(at, _)| positions.contains(at));
        // For each key, whether its message had arrived by then.
        let mut keys = BTreeMap::from_iter(flagged.map(|(_, key)| (key.clone(), true)));
        for record in self.log.records(positions) {
            keys.insert(record?.key().clone(), false);
        }
        let change = |(key, had_arrived): (&SortKey, &bool)| {
            let message = self.window.get(key)?.clone();
            let effect = if *had_arrived { Effect::of(&message, then) } else { Effect::None };
            (effect != Effect::of(&message, now)).then_some(Change { message, effect })
        };
        let mut earlier = self.window.clone();
        earlier.rewind(keys.iter().filter_map(change).collect(), &mut |_, _, _| {});
        keys.iter().filter(|(_, arrived)| !**arrived).for_each(|(key, _)| earlier.forget(key));
        Ok(earlier)
    }

    pub(crate) fn base_graph(&self) -> Result<SceneGraph> {
        match self.window.cut() {
            None => Ok(self.window.floor().clone()),
            Some(_) => self.log.resolver().graph(&*self.log.archive().base_graph()?),
        }
    }
}
