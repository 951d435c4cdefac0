//! One moment of a store. Readers hold it for as long as they like; a commit makes the next one.

pub(crate) mod archived;
pub(crate) mod divergence;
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
pub(crate) mod undo;
pub(crate) mod write_index;

use crate::store::thresholds::Thresholds;
use std::sync::Arc;

use self::log::Log;
use self::replay::{Effort, Replay, Replayed, are_timely};
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::ledger::record::Commit;
use crate::message::Message;
use crate::message::ids::IdSet;
use crate::order::fold::Notes;
use crate::order::undo_flags::UndoFlags;
use crate::order::window::Window;
use crate::scene::graph::SceneGraph;
use crate::storage::archive::Archive;
use crate::storage::files::ledger::Saved;
use crate::storage::history::summary::Bounds;
use crate::storage::recovery::Opened;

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
        saved: Saved,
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

    /// Replays the tail too. Also returns whether that needed history.
    pub(crate) fn of(opened: Opened, thresholds: &'static Thresholds) -> Result<(Self, bool)> {
        let mut state = Self::load(opened.saved, opened.floor, opened.archive, thresholds);
        let tail = opened.tail.map(|tail| tail.commit).filter(|commit| !commit.is_empty());
        let replayed =
            tail.map(|tail| state.advance(Arc::new(tail), Effort::Any, &mut |_, _, _| {}));
        let is_deep = replayed.transpose()? == Some(Replayed::FromHistory);
        Ok((state, is_deep))
    }

    pub(crate) fn saved(&self) -> Saved {
        Saved {
            ledger: self.ledger.clone(),
            undos: self.undos.all().cloned().collect(),
            targets: self.undos.targets(),
            cut: self.window.cut().cloned(),
            window: self.window.messages(),
        }
    }

    /// The log's archive, with the tail added durably.
    pub(crate) fn archive_tail(&self) -> Result<Archive> {
        let floor = self.window.cut().map(|cut| (self.ledger.count, cut, self.window.floor()));
        self.log.archive().with_entries(self.log.tail(), floor)
    }

    pub(crate) fn graph(&self) -> &SceneGraph {
        self.window.graph()
    }

    /// Whether no caller could tell the two apart, which are moments of one store.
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

    /// Adds a commit to the ledger and the log alone.
    fn store(&mut self, commit: Arc<Commit>) -> Result<()> {
        let positions = commit.records.iter().map(|record| record.position);
        debug_assert!(positions.zip(self.ledger.count + 1..).all(|(found, due)| found == due));
        self.ledger.add(&commit);
        let causes = self.causes(commit.records.iter().map(|record| &record.message))?;
        self.ledger.causes.join(&causes);
        self.log.push(commit);
        Ok(())
    }

    /// Adds a commit. After an error, or if that is declined, this state is of no use.
    pub(crate) fn advance(
        &mut self,
        commit: Arc<Commit>,
        effort: Effort,
        notes: Notes,
    ) -> Result<Replayed> {
        self.store(commit.clone())?;
        let Self { ledger, undos, window, log } = self;
        Replay { log, ledger, undos, window, effort }.advance(&commit.records, notes)
    }

    /// The messages with these ids, which must be stored and not folded, in no order.
    pub(crate) fn find(&self, ids: IdSet) -> Result<Vec<Message>> {
        replay::find(&self.log, &self.window, ids)
    }

    /// Whether judging `message` is likely to read the part of history with this outline.
    pub(crate) fn needs_part(&self, message: &Message, part: &Bounds) -> bool {
        (!self.window.covers(message.key()) && message.key() <= part.keys.end())
            && self.ledger.ids.contains(message.parsed_id())
            && !self.is_folded(message.id())
    }

    /// Whether storing `messages` would replay much more than them.
    pub(crate) fn needs_replay(&self, messages: &[&Message]) -> bool {
        if are_timely(&self.log, &self.window, messages.iter().copied()) {
            return false;
        }
        let mut seen = foldhash::HashSet::default();
        let is_new = |m: &&Message| {
            !self.ledger.ids.contains(m.parsed_id()) && seen.insert(m.key().id.clone())
        };
        let commit = Arc::new(Commit::of(
            self.ledger.count,
            messages.iter().copied().filter(is_new).cloned(),
        ));
        let trial = self.clone().advance(commit, Effort::Trial, &mut |_, _, _| {});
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

    /// The marks and the window after `position` arrivals.
    pub(crate) fn at(&self, position: u64) -> Result<(UndoFlags, Window)> {
        self.check_position(position)?;
        past::rewind(&self.log, &self.undos, &self.window, self.ledger.count, position)
    }

    pub(crate) fn base_graph(&self) -> Result<SceneGraph> {
        match self.window.cut() {
            None => Ok(self.window.floor().clone()),
            Some(_) => self.log.resolver().graph(&*self.log.archive().base_graph()?),
        }
    }
}
