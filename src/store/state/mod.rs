//! One moment of a store. Readers hold it for as long as they like; a commit makes the next one.

pub(crate) mod log;
pub(crate) mod replay;
pub(crate) mod sorted;
pub(crate) mod undo;

use std::sync::Arc;

use self::log::Log;
use crate::apply::note::Note;
use crate::error::{Error, Result};
use crate::model::graph::SceneGraph;
use crate::model::ids::{IdSet, parse_id};
use crate::model::message::{Message, SortKey};
use crate::model::record::{Commit, Ledger, Record};
use crate::storage::files::history::Archive;
use crate::storage::files::ledger::Saved;
use crate::timeline::marks::{Marks, marks_of};
use crate::timeline::window::{Notes, Window};

/// Clones share structure.
#[derive(Clone)]
pub(crate) struct State {
    pub(crate) ledger: Ledger,
    pub(crate) marks: Marks,
    pub(crate) window: Window,
    pub(crate) log: Log,
}

/// How far back a commit changed the graph.
#[derive(Default)]
pub(crate) struct Change {
    /// `None` if it has no messages.
    pub(crate) reach: Option<SortKey>,
    /// Whether the replay needed history.
    pub(crate) deep: bool,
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

    pub(crate) fn graph(&self) -> &SceneGraph {
        self.window.graph()
    }

    pub(crate) fn is_folded(&self, id: &str) -> bool {
        self.ledger.base.ids.contains(parse_id(id))
    }

    /// Adds a commit. After an error, this state is of no use.
    pub(crate) fn advance(&mut self, commit: Arc<Commit>, notes: Notes) -> Result<Change> {
        let undo_reach = self.add_marks(&commit.records, notes)?;
        self.ledger.add(&commit);
        self.log.push(commit.clone());
        let Some(reach) = commit.records.iter().map(Record::key).chain(&undo_reach).min() else {
            return Ok(Change::default());
        };
        let fresh = commit.records.iter().map(|record| record.message.clone()).collect();
        let (stored, count) = ((&self.log, &self.marks), self.ledger.count);
        let deep = replay::advance(&mut self.window, stored, count, fresh, reach, notes)?;
        Ok(Change { reach: Some(reach.clone()), deep })
    }

    /// Returns the least key among the messages that `records` undo or bring back.
    fn add_marks(&mut self, records: &[Record], notes: Notes) -> Result<Option<SortKey>> {
        let (before, mut named) = (self.marks.clone(), Vec::new());
        for record in records.iter().filter(|record| record.message.has_meta()) {
            for (index, mark) in marks_of(record) {
                if self.is_folded(&mark.target) {
                    notes(&record.message, index, Note::TargetFolded);
                } else {
                    named.push(mark.target.clone());
                    self.marks.add(mark);
                }
            }
        }
        records.iter().for_each(|record| self.marks.meet(&record.message));
        let mut unmet = IdSet::default();
        let ids = named.iter().filter(|id| self.marks.target(id).is_none()).map(|id| parse_id(id));
        unmet.extend(ids.filter(|id| self.ledger.ids.contains(*id)));
        for message in self.find(unmet)? {
            self.marks.meet(&message);
        }
        Ok(self.marks.least_flipped(&before, &named).cloned())
    }

    /// The messages with these ids, which must be stored and not folded, in no order.
    pub(crate) fn find(&self, mut ids: IdSet) -> Result<Vec<Message>> {
        let recent = self.window.messages().rev().filter(|m| ids.contains(m.parsed_id()));
        let mut found: Vec<Message> = recent.take(ids.len() as usize).cloned().collect();
        if found.len() as u64 != ids.len() {
            found.iter().for_each(|message| ids.remove(message.parsed_id()));
            found.extend(self.log.find(&ids, None)?.into_iter().map(|record| record.message));
        }
        Ok(found)
    }

    /// Whether storing `message` would read history.
    pub(crate) fn needs_history(&self, message: &Message) -> bool {
        let is_old = |id: &str| {
            self.log.archived_ids().contains(parse_id(id))
                && !self.is_folded(id)
                && !self.window.messages().rev().any(|recent| recent.id() == id)
        };
        (!self.window.covers(message.key()) && !self.is_folded(message.id()))
            || message.metas().any(|(_, _, target)| is_old(target))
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
        replay::rewind(&self.log, (&self.marks, &self.window), count, position)
    }

    pub(crate) fn base_graph(&self) -> Result<SceneGraph> {
        match self.window.cut() {
            None => Ok(self.window.floor().clone()),
            Some(_) => self.log.archive.graph(&*self.log.archive.base()?),
        }
    }
}
