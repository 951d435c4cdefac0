//! The recent end of the law's order, with graphs to rewind to.

use super::marks::Marks;
use crate::apply::dispatch::apply;
use crate::apply::note::Note;
use crate::apply::property::Stamp;
use crate::model::graph::SceneGraph;
use crate::model::message::{Message, SortKey};

// Distances are in bytes of messages, which follow the cost of a replay better than counts do.

/// Rewind points nearer to each other than this are not worth keeping apart.
const NEAREST: u64 = 1 << 10;
/// A trimmed window keeps a margin of at least this many bytes and messages, since concurrent
/// writers are often a little late.
const MARGIN_BYTES: u64 = 64 << 10;
const MARGIN_MESSAGES: usize = 32;
/// A margin that weighs this much is enough, however few messages it has.
pub(crate) const HEAVY_MARGIN: u64 = 4 << 20;
/// A window stretches to cover recent rewinds up to this depth. Deeper ones read history.
pub(crate) const LONGEST_MARGIN: u64 = 24 << 20;

/// Is told of each operation that did not simply take effect, with its index.
pub(crate) type Notes<'a> = &'a mut dyn FnMut(&Message, usize, Note);

/// Applies one message under the law: not at all if it is undone, and skipping what cannot apply.
#[inline]
pub(crate) fn fold(graph: &mut SceneGraph, message: &Message, marks: &Marks, notes: Notes) {
    if marks.undone_at(message.id()).is_none() {
        for (index, op) in message.ops().iter().enumerate() {
            if let Some(note) = apply(graph, op, Stamp::of(message, index)) {
                notes(message, index, note);
            }
        }
    }
}

/// The graph after the first `index` messages of the window.
#[derive(Clone)]
struct Point {
    index: usize,
    weight: u64,
    graph: SceneGraph,
}

/// A floor graph that holds every message up to `cut`, and the messages after it. Clones share
/// structure.
#[derive(Clone)]
pub(crate) struct Window {
    /// `None` if the floor is the base.
    cut: Option<SortKey>,
    /// In the law's order.
    messages: imbl::Vector<Message>,
    floor: Point,
    /// Between the floor and the head, at about doubling distances from the head.
    points: Vec<Point>,
    head: Point,
    /// The deepest rewind since the last trim.
    deepest: u64,
}

impl Window {
    pub(crate) fn new(cut: Option<SortKey>, graph: SceneGraph) -> Self {
        let floor = Point { index: 0, weight: 0, graph };
        let (messages, points) = Default::default();
        Self { cut, messages, head: floor.clone(), floor, points, deepest: 0 }
    }

    pub(crate) fn graph(&self) -> &SceneGraph {
        &self.head.graph
    }

    pub(crate) fn floor(&self) -> &SceneGraph {
        &self.floor.graph
    }

    pub(crate) fn cut(&self) -> Option<&SortKey> {
        self.cut.as_ref()
    }

    pub(crate) fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.messages.iter()
    }

    /// Whether a change at `key` can be replayed without history.
    pub(crate) fn covers(&self, key: &SortKey) -> bool {
        self.cut() < Some(key)
    }

    pub(crate) fn get(&self, key: &SortKey) -> Option<&Message> {
        self.messages.get(self.index_of(key)).filter(|message| message.key() == key)
    }

    /// How many messages sort before `key`.
    fn index_of(&self, key: &SortKey) -> usize {
        if self.messages.back().is_none_or(|last| last.key() < key) {
            return self.messages.len();
        }
        self.messages.binary_search_by(|message| message.key().cmp(key)).unwrap_or_else(|at| at)
    }

    /// Adds `fresh`, in any order, and replays from `reach`: the least key among them and the
    /// messages whose undo mark changed. The window must cover it.
    pub(crate) fn advance(
        &mut self,
        mut fresh: Vec<Message>,
        reach: &SortKey,
        marks: &Marks,
        notes: Notes,
    ) {
        debug_assert!(self.covers(reach) && fresh.iter().all(|message| message.key() >= reach));
        let unchanged = self.index_of(reach);
        if unchanged < self.messages.len() {
            self.points.truncate(self.points.partition_point(|point| point.index <= unchanged));
            self.head = self.points.last().unwrap_or(&self.floor).clone();
            let mut late = self.split_off(unchanged);
            self.remember_rewind(weight_of(&late));
            // This leaves a point just before the change, where the next one often falls.
            let before = self.split_off(self.head.index);
            self.extend(before, marks, &mut |_, _, _| {});
            late.append(&mut fresh);
            fresh = late;
        }
        fresh.sort_by(|a, b| a.key().cmp(b.key()));
        self.extend(fresh, marks, notes);
    }

    fn split_off(&mut self, index: usize) -> Vec<Message> {
        let popped = (index..self.messages.len()).filter_map(|_| self.messages.pop_back());
        let mut popped: Vec<Message> = popped.collect();
        popped.reverse();
        popped
    }

    /// Applies messages that are in order, and that sort after all the others.
    pub(crate) fn extend(&mut self, sorted: Vec<Message>, marks: &Marks, notes: Notes) {
        let mut remaining = weight_of(&sorted);
        let mut next_point = u64::MAX;
        for message in sorted {
            debug_assert!(
                self.messages.back().map(Message::key).or(self.cut()) <= Some(message.key()),
                "the window's messages are out of order"
            );
            remaining -= message.size();
            if remaining < next_point {
                if self.head.index > self.points.last().map_or(0, |point| point.index) {
                    self.points.push(self.head.clone());
                }
                // A point shares the graph, so the next edit of each node has to copy it. A batch
                // therefore leaves few, at distances from its end that shrink by a factor of four.
                next_point =
                    (remaining / NEAREST).checked_ilog(4).map_or(0, |n| NEAREST << (2 * n));
            }
            fold(&mut self.head.graph, &message, marks, notes);
            self.head.index += 1;
            self.head.weight += message.size();
            self.messages.push_back(message);
        }
        debug_assert_eq!(self.head.index, self.messages.len());
        self.thin();
    }

    /// Drops each point without which a rewind still costs at most twice its depth.
    fn thin(&mut self) {
        let mut nearer = 0;
        for index in (0..self.points.len()).rev() {
            let further = index.checked_sub(1).map_or(&self.floor, |index| &self.points[index]);
            if self.distance(further) <= 2 * nearer + NEAREST {
                self.points.remove(index);
            } else {
                nearer = self.distance(&self.points[index]);
            }
        }
    }

    fn distance(&self, point: &Point) -> u64 {
        self.head.weight - point.weight
    }

    /// Makes the next trim leave at least `depth` bytes, so that a like rewind needs no history.
    pub(crate) fn remember_rewind(&mut self, depth: u64) {
        if depth <= LONGEST_MARGIN {
            self.deepest = self.deepest.max(depth);
        }
    }

    pub(crate) fn forget_rewinds(&mut self) {
        self.deepest = 0;
    }

    /// Raises the floor, as far as the rewinds since the last trim allow.
    pub(crate) fn trim(&mut self) {
        self.trim_within(u64::MAX);
    }

    /// As `trim`, but a margin of `most` bytes is enough in any case.
    pub(crate) fn trim_within(&mut self, most: u64) {
        let depth = std::mem::take(&mut self.deepest);
        self.trim_to(depth.min(most), HEAVY_MARGIN.min(most));
    }

    /// Keeps the window's memory bounded during a long replay.
    pub(crate) fn bound(&mut self) {
        if self.distance(&self.floor) > 2 * LONGEST_MARGIN {
            self.trim_to(LONGEST_MARGIN, HEAVY_MARGIN);
        }
    }

    fn trim_to(&mut self, depth: u64, enough: u64) {
        let leaves_margin = |point: &Point| {
            let (bytes, count) = (self.distance(point), self.head.index - point.index);
            bytes >= depth
                && (bytes >= enough || (bytes >= MARGIN_BYTES && count >= MARGIN_MESSAGES))
        };
        let Some(chosen) = self.points.iter().rposition(leaves_margin) else { return };
        let index = self.points[chosen].index;
        self.cut = self.messages.get(index - 1).map(|message| message.key().clone());
        self.messages = self.split_off(index).into_iter().collect();
        for point in self.points[chosen..].iter_mut().chain([&mut self.head]) {
            point.index -= index;
        }
        self.floor = self.points[chosen].clone();
        self.points.drain(..=chosen);
    }
}

fn weight_of(messages: &[Message]) -> u64 {
    messages.iter().map(Message::size).sum()
}
