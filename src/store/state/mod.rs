//! One moment of a store. Readers hold it for as long as they like; a commit makes the next one.

pub(crate) mod log;
pub(crate) mod replay;
pub(crate) mod sorted;
pub(crate) mod undo;

use std::sync::Arc;

use self::log::Log;
use self::replay::{Change, Replay};
use crate::error::{Error, Result};
use crate::model::graph::SceneGraph;
use crate::model::ids::{IdSet, parse_id};
use crate::model::message::Message;
use crate::model::record::{Commit, Ledger};
use crate::storage::files::history::Archive;
use crate::storage::files::ledger::Saved;
use crate::timeline::marks::Marks;
use crate::timeline::window::{Notes, Window};

/// Clones share structure.
#[derive(Clone)]
pub(crate) struct State {
    pub(crate) ledger: Ledger,
    pub(crate) marks: Marks,
    pub(crate) window: Window,
    pub(crate) log: Log,
}

impl State {
    pub(crate) fn load(saved: Saved, floor: SceneGraph, archive: Archive) -> Self {
        let marks = Marks::new(saved.marks, saved.targets);
        let mut window = Window::new(saved.cut, floor);
        window.extend(saved.window, &marks, &mut |_, _, _| {});
        Self { log: Log::new(archive, &saved.ledger), ledger: saved.ledger, marks, window }
    }

    pub(crate) fn saved(&self) -> Saved {
        Saved {
            ledger: self.ledger.clone(),
            marks: self.marks.all().cloned().collect(),
            targets: self.marks.targets(),
            cut: self.window.cut().cloned(),
            window: self.window.messages().cloned().collect(),
        }
    }

    /// Moves the log's tail into history. `floor` is the window's encoded floor graph.
    pub(crate) fn archive_tail(&self, floor: &[u8]) -> Result<Log> {
        self.log.archive_tail(&self.ledger, self.window.cut(), floor)
    }

    pub(crate) fn graph(&self) -> &SceneGraph {
        self.window.graph()
    }

    pub(crate) fn is_folded(&self, id: &str) -> bool {
        self.ledger.base.holds(id)
    }

    /// Adds a commit. After an error, this state is of no use.
    pub(crate) fn advance(&mut self, commit: Arc<Commit>, notes: Notes) -> Result<Change> {
        let positions = commit.records.iter().map(|record| record.position);
        debug_assert!(positions.zip(self.ledger.count + 1..).all(|(found, due)| found == due));
        self.ledger.add(&commit);
        self.log.push(commit.clone());
        let Self { ledger, marks, window, log } = self;
        Replay { log, ledger, marks, window }.advance(&commit.records, notes)
    }

    /// The messages with these ids, which must be stored and not folded, in no order.
    pub(crate) fn find(&self, ids: IdSet) -> Result<Vec<Message>> {
        replay::find(&self.log, &self.window, ids)
    }

    /// Whether storing `message` would read history.
    pub(crate) fn needs_history(&self, message: &Message) -> bool {
        let is_old = |id: &str| {
            self.log.archived_ids().contains(parse_id(id))
                && !self.is_folded(id)
                && !self.window.messages().rev().any(|recent| recent.id() == id)
        };
        (!self.window.covers(message.key()) && !self.is_folded(message.id()))
            || message.metas().any(|meta| is_old(meta.target))
    }

    /// The marks and the window after `position` arrivals.
    pub(crate) fn at(&self, position: u64) -> Result<(Marks, Window)> {
        let (count, base) = (self.ledger.count, &self.ledger.base);
        if position > count {
            return Err(Error::OutOfRange { position, entries: count });
        }
        if position < base.position {
            let needed = format!("the scene before position {}", base.position);
            return Err(Error::Pruned { needed });
        }
        replay::rewind(&self.log, &self.marks, &self.window, count, position)
    }

    pub(crate) fn base_graph(&self) -> Result<SceneGraph> {
        match self.window.cut() {
            None => Ok(self.window.floor().clone()),
            Some(_) => self.log.graph(&*self.log.base()?),
        }
    }
}
