//! The most recent messages in the message order, with graphs to rewind to.

use super::fold::{Change, Effect, Notes, apply_where};
use super::messages::SortedMessages;
use super::undo_flags::UndoFlags;
use crate::message::{Message, SortKey};
use crate::scene::SceneGraph;

// A weight or a distance is in bytes of messages, which follow the cost of a replay well.

/// Rewind points nearer to each other than this are not worth keeping apart.
const NEAREST: u64 = 1 << 10;
/// A trimmed window keeps a margin of at least this many bytes and messages, since concurrent
/// writers are often a little late.
const MARGIN_BYTES: u64 = 64 << 10;
const MARGIN_MESSAGES: usize = 32;
/// A margin that weighs this much is enough, however few messages it has.
pub(crate) const HEAVY_MARGIN: u64 = 4 << 20;
/// A window grows to cover recent rewinds up to this depth. Deeper ones read history.
pub(crate) const LONGEST_MARGIN: u64 = 24 << 20;
/// A late writer need not write between every two checkpoints to keep its margin.
const TRIMS_REMEMBERED: usize = 4;

#[derive(Clone, Copy, Default)]
struct Rewinds {
    deepest: u64,
    needed_history: bool,
}

/// A graph that holds every message up to `cut`.
#[derive(Clone)]
pub(super) struct RewindPoint {
    /// `None` if it is the base.
    pub(super) cut: Option<SortKey>,
    /// The weight of those messages, from an arbitrary start. Only differences count.
    pub(super) weight: u64,
    pub(super) graph: SceneGraph,
}

impl RewindPoint {
    pub(super) fn holds(&self, key: &SortKey) -> bool {
        self.cut.as_ref() >= Some(key)
    }
}

/// A floor graph, and the messages after its cut. Clones share structure.
#[derive(Clone)]
pub(crate) struct Window {
    /// The floor, and then graphs at about doubling distances from the head.
    pub(super) points: Vec<RewindPoint>,
    pub(super) head: RewindPoint,
    /// The messages that have any effect.
    pub(super) active: SortedMessages,
    /// The others: undos, redos, and undone ones that insert no text. No replay passes them.
    inert: SortedMessages,
    /// What happened since each of the last trims, the latest first.
    rewinds: [Rewinds; TRIMS_REMEMBERED],
}

impl Window {
    pub(crate) fn new(cut: Option<SortKey>, mut graph: SceneGraph) -> Self {
        graph.bound_untraced(cut.as_ref());
        let (head, (active, inert)) = (RewindPoint { cut, weight: 0, graph }, Default::default());
        Self { points: vec![head.clone()], head, active, inert, rewinds: Default::default() }
    }

    /// A window of `messages` on another floor, which remembers how deep these rewinds have gone.
    pub(crate) fn rebuilt(
        &self,
        cut: Option<SortKey>,
        floor: SceneGraph,
        messages: Vec<Message>,
        undos: &UndoFlags,
    ) -> Self {
        let mut window = Self::new(cut, floor);
        window.extend(messages, undos, &mut |_, _, _| {});
        Self { rewinds: self.rewinds, ..window }
    }

    /// A copy with every message up to `key` applied to its floor.
    #[cfg(feature = "sync")]
    pub(crate) fn raised_to(&self, key: Option<&SortKey>, undos: &UndoFlags) -> Self {
        if self.cut() >= key {
            return self.clone();
        }
        let (mut floor, mut messages) = (self.floor().clone(), self.messages());
        for message in messages.drain(..messages.partition_point(|m| Some(m.key()) <= key)) {
            super::fold::fold(&mut floor, &message, undos, &mut |_, _, _| {});
        }
        self.rebuilt(key.cloned(), floor, messages, undos)
    }

    pub(crate) fn graph(&self) -> &SceneGraph {
        &self.head.graph
    }

    pub(crate) fn floor(&self) -> &SceneGraph {
        &self.points[0].graph
    }

    pub(crate) fn cut(&self) -> Option<&SortKey> {
        self.points[0].cut.as_ref()
    }

    /// Each graph to rewind to, with its cut.
    #[cfg(test)]
    pub(crate) fn points(&self) -> impl Iterator<Item = (Option<&SortKey>, &SceneGraph)> {
        self.points.iter().map(|point| (point.cut.as_ref(), &point.graph))
    }

    /// All its messages, in the message order.
    pub(crate) fn messages(&self) -> Vec<Message> {
        let mut messages = Vec::from_iter(self.active().chain(self.inert()).cloned());
        messages.sort_by(Message::law_order);
        messages
    }

    pub(crate) fn active(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.active.iter()
    }

    pub(crate) fn inert(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.inert.iter()
    }

    /// Whether a change at `key` can be replayed without history.
    pub(crate) fn covers(&self, key: &SortKey) -> bool {
        self.cut() < Some(key)
    }

    pub(crate) fn get(&self, key: &SortKey) -> Option<&Message> {
        self.active.get(key).or_else(|| self.inert.get(key))
    }

    /// The index of the last point that does not hold `key`, or else that of the floor.
    pub(super) fn point_before(&self, key: &SortKey) -> usize {
        self.points.partition_point(|point| !point.holds(key)).saturating_sub(1)
    }

    /// The weight that a rewind to `key` would replay; `None` if it needs history.
    pub(crate) fn rewind_weight(&self, key: &SortKey) -> Option<u64> {
        let start =
            if self.head.holds(key) { &self.points[self.point_before(key)] } else { &self.head };
        self.covers(key).then(|| self.distance(start))
    }

    /// The mean size of its active messages; `None` if it has none.
    pub(crate) fn usual_size(&self) -> Option<u64> {
        self.active.weight().checked_div(self.active.len() as u64)
    }

    /// The weight of the messages from `key` on, which it must cover.
    pub(super) fn depth(&self, key: &SortKey) -> u64 {
        self.active.weight_from(key)
    }

    /// Adds messages that have arrived, in any order. Returns those that have an effect, which the
    /// caller must go on to apply.
    pub(crate) fn add_arrived(
        &mut self,
        messages: impl IntoIterator<Item = Message>,
        undos: &UndoFlags,
    ) -> Vec<Change> {
        let change = |message: Message| {
            let effect = Effect::of(&message, undos);
            if effect != Effect::None {
                return Some(Change { message, effect });
            }
            if self.covers(message.key()) {
                self.inert.insert(message, effect);
            }
            None
        };
        messages.into_iter().filter_map(change).collect()
    }

    /// Takes out a message that has no effect.
    pub(crate) fn forget(&mut self, key: &SortKey) {
        self.inert.remove(key);
    }

    /// Makes the message active or inert. Returns the weight that a graph which holds it gains.
    pub(super) fn set_status(&mut self, Change { message, effect }: Change) -> i64 {
        if !self.covers(message.key()) {
            return 0;
        }
        let before = self.active.weight();
        // Most messages are new and go last, and need no search.
        if self.active.last_key() >= Some(message.key()) {
            self.active.remove(message.key());
        }
        self.inert.remove(message.key());
        let list = if effect == Effect::None { &mut self.inert } else { &mut self.active };
        list.insert(message, effect);
        self.active.weight() as i64 - before as i64
    }

    /// Adds messages that sort after the cut, and applies them.
    pub(crate) fn extend(&mut self, messages: Vec<Message>, undos: &UndoFlags, notes: Notes) {
        let mut changes = self.add_arrived(messages, undos);
        changes.sort_by(|a, b| a.message.law_order(&b.message));
        self.rewind(changes, notes);
    }

    /// Makes `changes`, which are in order and covered, by replaying every node from the first.
    pub(crate) fn rewind(&mut self, changes: Vec<Change>, notes: Notes) {
        let Some(reach) = changes.first().map(|change| change.message.key().clone()) else {
            return;
        };
        debug_assert!(self.covers(&reach));
        let (end, is_late) = (self.head.weight, self.head.holds(&reach));
        if is_late {
            self.remember_rewind(self.depth(&reach));
            self.points.truncate(self.point_before(&reach) + 1);
            self.head = self.points[self.points.len() - 1].clone();
        }
        let end = end.saturating_add_signed(changes.into_iter().map(|c| self.set_status(c)).sum());
        if is_late {
            // This leaves a point just before the change, where the next one often falls.
            self.replay_to(self.active.before(&reach), &mut |_, _, _| {});
        }
        self.replay_to(self.active.len(), notes);
        debug_assert_eq!(self.head.weight, end);
    }

    /// Brings the head up to that many of the active messages.
    fn replay_to(&mut self, count: usize, notes: Notes) {
        let indexes = self.active.up_to(self.head.cut.as_ref())..count;
        let (mut remaining, mut next_point) = (self.active.weight_of(indexes.clone()), u64::MAX);
        let mut last: Option<&Message> = None;
        for (message, effect) in self.active.range(indexes) {
            remaining -= message.size();
            if remaining < next_point {
                self.head.cut = last.map(|last| last.key().clone()).or(self.head.cut.take());
                if self.points.last().is_some_and(|point| point.cut < self.head.cut) {
                    self.points.push(self.head.clone());
                }
                // A point shares the graph, so the next edit of each node has to copy it. A batch
                // therefore leaves few, at distances from its end that shrink by a factor of four.
                next_point =
                    (remaining / NEAREST).checked_ilog(4).map_or(0, |n| NEAREST << (2 * n));
            }
            apply_where(&mut self.head.graph, message, effect, |_| true, notes);
            self.head.weight += message.size();
            last = Some(message);
        }
        self.head.cut = last.map(|last| last.key().clone()).or(self.head.cut.take());
        self.drop_old_points();
    }

    /// Drops each point without which a rewind still costs at most twice its depth.
    fn drop_old_points(&mut self) {
        let mut nearer = 0;
        for index in (1..self.points.len()).rev() {
            if self.distance(&self.points[index - 1]) <= 2 * nearer + NEAREST {
                self.points.remove(index);
            } else {
                nearer = self.distance(&self.points[index]);
            }
        }
    }

    /// Drops the points that hold `key`, except the floor and the one that a trim would choose.
    pub(super) fn drop_points_holding(&mut self, key: &SortKey) {
        let (chosen, mut indexes) = (self.next_floor(0, HEAVY_MARGIN), 0..);
        self.points.retain(|point| {
            indexes.next().is_some_and(|index| [0, chosen].contains(&index)) || !point.holds(key)
        });
    }

    fn distance(&self, point: &RewindPoint) -> u64 {
        self.head.weight - point.weight
    }

    /// Makes the next trims leave at least `depth` bytes, so that such a rewind needs no history.
    pub(crate) fn remember_rewind(&mut self, depth: u64) {
        if depth <= LONGEST_MARGIN {
            self.rewinds[0].deepest = self.rewinds[0].deepest.max(depth);
        }
    }

    pub(crate) fn remember_need_for_history(&mut self) {
        self.rewinds[0].needed_history = true;
    }

    /// Whether a change has lately needed history, so that the next is probably one of many.
    pub(crate) fn lately_needed_history(&self) -> bool {
        self.rewinds.iter().any(|rewinds| rewinds.needed_history)
    }

    pub(crate) fn forget_rewinds(&mut self) {
        self.rewinds = Default::default();
    }

    /// Raises the floor, as far as recent rewinds allow.
    pub(crate) fn trim(&mut self) {
        self.trim_within(u64::MAX);
    }

    /// As `trim`, but a margin of `most` bytes is enough in any case.
    pub(crate) fn trim_within(&mut self, most: u64) {
        let depth = self.rewinds.iter().map(|rewinds| rewinds.deepest).max().unwrap_or(0);
        self.rewinds.rotate_right(1);
        self.rewinds[0] = Rewinds::default();
        self.trim_to(depth.min(most), HEAVY_MARGIN.min(most));
    }

    /// Keeps the window's memory bounded during a long replay.
    pub(crate) fn bound(&mut self) {
        if self.active.weight().max(self.inert.weight()) > 2 * LONGEST_MARGIN {
            self.trim_to(LONGEST_MARGIN, HEAVY_MARGIN);
        }
    }

    /// The index of the last point that leaves a margin.
    fn next_floor(&self, depth: u64, enough: u64) -> usize {
        let leaves_margin = |point: &RewindPoint| {
            let bytes = self.distance(point);
            let count = || self.active.len() - self.active.up_to(point.cut.as_ref());
            bytes >= depth
                && (bytes >= enough || (bytes >= MARGIN_BYTES && count() >= MARGIN_MESSAGES))
        };
        self.points.iter().rposition(leaves_margin).unwrap_or(0)
    }

    fn trim_to(&mut self, depth: u64, enough: u64) {
        self.points.drain(..self.next_floor(depth, enough));
        (self.active, self.inert) = (self.active.after(self.cut()), self.inert.after(self.cut()));
        // Inert messages count towards no margin, and so could pile up.
        if self.inert.weight() > depth.max(enough) {
            let last = self.inert().next_back().map(|message| message.key().clone());
            self.head.cut = self.head.cut.take().max(last);
            self.points = vec![self.head.clone()];
            (self.active, self.inert) = Default::default();
        }
    }
}
