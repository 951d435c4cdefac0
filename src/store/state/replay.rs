//! Bringing a graph up to date with entries and undo marks: in the window if it covers the change,
//! and otherwise from history.

use super::log::Log;
use super::past::from_history;
use crate::apply::note::Note;
use crate::error::Result;
use crate::model::ids::{IdSet, parse_id};
use crate::model::message::{Message, SortKey};
use crate::model::record::{Ledger, Record};
use crate::timeline::marks::{Marks, marks_of};
use crate::timeline::window::{Notes, Window};

/// How far back a commit changed the graph.
#[derive(Default)]
pub(crate) struct Change {
    /// The least key at which it changed anything; `None` if it has no messages.
    pub(crate) reach: Option<SortKey>,
    /// Whether the replay needed history.
    pub(crate) deep: bool,
}

/// The messages with these ids, which must be stored and not folded, in no order.
pub(super) fn find(log: &Log, window: &Window, mut ids: IdSet) -> Result<Vec<Message>> {
    let recent = window.messages().rev().filter(|message| ids.contains(message.parsed_id()));
    let mut found: Vec<Message> = recent.take(ids.len() as usize).cloned().collect();
    if found.len() as u64 != ids.len() {
        found.iter().for_each(|message| ids.remove(message.parsed_id()));
        found.extend(log.find(&ids, None)?.into_iter().map(|record| record.message));
    }
    Ok(found)
}

/// Takes entries, in the order of their arrival, into `marks` and `window`. A commit does that with
/// the head's, and playback with those of a past position.
pub(crate) struct Replay<'a> {
    /// The log and the ledger must already have the entries to take. They may have later ones too.
    pub(crate) log: &'a Log,
    pub(crate) ledger: &'a Ledger,
    pub(crate) marks: &'a mut Marks,
    pub(crate) window: &'a mut Window,
}

impl Replay<'_> {
    /// After an error, the marks and the window are of no use.
    pub(crate) fn advance(&mut self, records: &[Record], notes: Notes) -> Result<Change> {
        let Some(last) = records.last() else { return Ok(Change::default()) };
        let undo_reach = self.add_marks(records, notes)?;
        let reach = records.iter().map(Record::key).chain(&undo_reach).fold(last.key(), Ord::min);
        let deep = !self.window.covers(reach);
        if deep {
            *self.window = from_history(self.log, self.marks, last.position, Some(reach), notes)?;
        } else {
            let fresh = records.iter().map(|record| record.message.clone()).collect();
            self.window.advance(fresh, reach, self.marks, notes);
        }
        Ok(Change { reach: Some(reach.clone()), deep })
    }

    /// Returns the least key among the messages that `records` undo or bring back.
    fn add_marks(&mut self, records: &[Record], notes: Notes) -> Result<Option<SortKey>> {
        let (before, mut named) = (self.marks.clone(), Vec::new());
        for record in records.iter().filter(|record| record.message.has_meta()) {
            for (index, mark) in marks_of(record) {
                if self.ledger.base.holds(&mark.target) {
                    notes(&record.message, index, Note::TargetFolded);
                } else {
                    named.push(mark.target.clone());
                    self.marks.add(mark);
                }
            }
        }
        records.iter().for_each(|record| self.marks.meet(&record.message));
        // The stored targets that no mark has named before, so that their keys are not known yet.
        let mut unmet = IdSet::default();
        let ids = named.iter().filter(|id| self.marks.target(id).is_none()).map(|id| parse_id(id));
        unmet.extend(ids.filter(|id| self.ledger.ids.contains(*id)));
        for message in find(self.log, self.window, unmet)? {
            self.marks.meet(&message);
        }
        Ok(self.marks.least_flipped(&before, &named).cloned())
    }
}
