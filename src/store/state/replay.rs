//! Bringing a graph up to date with entries and undo marks: in the window if it covers the change,
//! and otherwise from history.

use std::sync::Arc;

use super::log::Log;
use super::sorted::Sorted;
use crate::apply::note::Note;
use crate::error::Result;
use crate::model::ids::{IdSet, parse_id};
use crate::model::message::{Message, SortKey};
use crate::model::record::{Ledger, Record};
use crate::storage::files::segment::GraphInfo;
use crate::timeline::marks::{Marks, marks_of};
use crate::timeline::window::{Notes, Window};

/// How many messages a replay applies between two checks of its memory.
const STRIDE: usize = 4096;

/// How far back a commit changed the graph.
#[derive(Default)]
pub(crate) struct Change {
    /// The least key at which it changed anything; `None` if it has no messages.
    pub(crate) reach: Option<SortKey>,
    /// Whether the replay needed history.
    pub(crate) deep: bool,
}

/// What arrived at `position` changed nothing that sorts before `key`.
struct Reach {
    position: u64,
    key: SortKey,
}

/// The reach of each arrival after `from` and up to `to`; the latest first. A block stands for all
/// its entries, so a key may be too low, but never too high.
fn reaches(log: &Log, marks: &Marks, from: u64, to: u64) -> Result<Vec<Reach>> {
    let positions = from + 1..=to;
    let blocks = log.blocks(&positions)?;
    let blocks = blocks.iter().map(|b| (*b.summary.positions.end(), b.summary.keys.start()));
    let tail = log.tail().filter(|record| positions.contains(&record.position));
    // Every archived graph is older than the whole tail.
    let tail = tail.map(|record| record.key()).min().map(|key| (to, key));
    let marks = marks.reaches().filter(|(position, _)| positions.contains(position));
    let mut reaches: Vec<_> = blocks.chain(tail).chain(marks).collect();
    reaches.sort_by_key(|(position, _)| std::cmp::Reverse(*position));
    Ok(reaches.into_iter().map(|(position, key)| Reach { position, key: key.clone() }).collect())
}

/// The newest archived graph that no later arrival, up to `position`, reaches, among those that
/// `fits` accepts.
pub(crate) fn usable_graph(
    log: &Log,
    marks: &Marks,
    position: u64,
    fits: impl Fn(&GraphInfo) -> bool,
) -> Result<Arc<GraphInfo>> {
    let mut reaches = reaches(log, marks, 0, position)?.into_iter().peekable();
    let mut least: Option<SortKey> = None;
    for graph in log.graphs()?.iter().rev().filter(|g| g.position <= position) {
        while let Some(reach) = reaches.next_if(|reach| reach.position > graph.position) {
            least = least.into_iter().chain([reach.key]).min();
        }
        if fits(graph) && (least.is_none() || graph.cut < least) {
            return Ok(graph.clone());
        }
    }
    log.base()
}

/// Brings `window`, which has no messages yet, up to `position`. Returns the weight of the
/// messages from `reach` on.
fn fill(
    window: &mut Window,
    log: &Log,
    marks: &Marks,
    position: u64,
    reach: Option<&SortKey>,
    notes: Notes,
) -> Result<u64> {
    let mut sorted = Sorted::new(log, window.cut(), position)?;
    let mut depth = 0;
    loop {
        let stride = sorted.by_ref().take(STRIDE).map(|record| Ok(record?.message));
        let stride: Vec<Message> = stride.collect::<Result<_>>()?;
        if stride.is_empty() {
            return Ok(depth);
        }
        let changed = stride.iter().filter(|message| reach.is_some_and(|r| message.key() >= r));
        depth += changed.map(Message::size).sum::<u64>();
        window.extend(stride, marks, notes);
        window.bound();
    }
}

/// The window after `position` arrivals, under the `marks` of that moment. `reach` is the key of
/// the change that calls for it, if any.
pub(crate) fn from_history(
    log: &Log,
    marks: &Marks,
    position: u64,
    reach: Option<&SortKey>,
    notes: Notes,
) -> Result<Window> {
    let graph = usable_graph(log, marks, position, |_| true)?;
    let mut window = Window::new(graph.cut.clone(), log.graph(&graph)?);
    let depth = fill(&mut window, log, marks, position, reach, notes)?;
    window.remember_rewind(depth);
    Ok(window)
}

/// The marks and the window after `position` arrivals, given those after all `count` of them.
pub(super) fn rewind(
    log: &Log,
    marks: &Marks,
    window: &Window,
    count: u64,
    position: u64,
) -> Result<(Marks, Window)> {
    if position == count {
        return Ok((marks.clone(), window.clone()));
    }
    let then = marks.at(position);
    if !reaches(log, marks, position, count)?.iter().all(|reach| window.covers(&reach.key)) {
        let window = from_history(log, &then, position, None, &mut |_, _, _| {})?;
        return Ok((then, window));
    }
    let mut window = Window::new(window.cut().cloned(), window.floor().clone());
    fill(&mut window, log, &then, position, None, &mut |_, _, _| {})?;
    Ok((then, window))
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
