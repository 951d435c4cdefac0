//! Taking a late write into a graph without a replay of its node.
//!
//! The index says where the first and the last writes to each property sort. That is enough for a
//! write that a later set hides, for one that no later write to its property follows, and for one that
//! gives the same bits in any order. Its size follows the scene, not the number of writes.
//!
//! Operations are added in any order, and never taken out. So a tick in it proves that nothing lies
//! beyond, but it proves an effect only while its message is not undone.

use std::cmp::Ordering;

use foldhash::HashMap;

use super::lazy_graph::edits_references;
use super::log::Log;
use super::sorted::{Selection, Sorted};
use crate::apply::dispatch::apply;
use crate::apply::property::Stamp;
use crate::collections::Str;
use crate::error::Result;
use crate::message::operation::Operation;
use crate::message::otype::OpType;
use crate::message::{Message, SortKey};
use crate::order::by_node::{Plan, writes_content};
use crate::order::fold::{Change, has_effect};
use crate::order::undo_flags::Marks;
use crate::order::window::Window;
use crate::scene::graph::SceneGraph;
use crate::scene::trace::Tick;
use crate::value::Value;
use crate::value::object::Object;

/// Where some writes sort.
struct Span {
    first: Tick,
    last: Tick,
    /// The one that was last added behind `last`. The next late write usually sorts just after it.
    late: Option<Tick>,
}

impl Span {
    fn new(tick: &Tick) -> Self {
        Self { first: tick.clone(), last: tick.clone(), late: None }
    }

    fn add(&mut self, tick: &Tick) {
        if *tick >= self.last {
            self.last = tick.clone();
        } else if *tick < self.first {
            self.first = tick.clone();
        } else {
            self.late = Some(tick.clone());
        }
    }

    fn known(&self) -> impl Iterator<Item = &Tick> {
        [&self.first, &self.last].into_iter().chain(&self.late)
    }
}

/// The writes to one property.
struct Track {
    span: Span,
    last_set: Option<Tick>,
    /// The type of the last write, and the last write of any other type.
    otype: OpType,
    last_other: Option<Tick>,
    /// The sum of the absolute values of the integers that were added to it.
    added: u128,
    /// The merges that name each member.
    members: HashMap<Str, Span>,
}

impl Track {
    fn new(tick: &Tick, otype: OpType) -> Self {
        let (last_set, last_other, added, members) = Default::default();
        Self { span: Span::new(tick), last_set, otype, last_other, added, members }
    }

    fn add(&mut self, op: &Operation, tick: &Tick) {
        if op.otype != self.otype {
            let other = tick.min(&self.span.last).clone();
            self.last_other = self.last_other.take().max(Some(other));
            self.otype = if *tick > self.span.last { op.otype } else { self.otype };
        }
        self.span.add(tick);
        match (op.otype, &op.value) {
            (otype, _) if is_overwrite(otype) => {
                self.last_set = self.last_set.take().max(Some(tick.clone()));
            }
            (OpType::NumberAdd, Value::Int(int)) => {
                self.added = self.added.saturating_add(int.get().unsigned_abs());
            }
            (OpType::ObjectMerge, Value::Object(object)) => {
                for (name, _) in object.0.iter() {
                    self.members.entry(name.clone()).or_insert_with(|| Span::new(tick)).add(tick);
                }
            }
            _ => {}
        }
    }

    /// What has the effect on the `current` value that `op` has before the later writes, if anything.
    fn commuted(
        &self,
        op: &Operation,
        tick: &Tick,
        current: &Value,
        marks: &Marks,
    ) -> Option<Operation> {
        let is_in_run = |other: &Tick| Some(other) > self.last_other.as_ref();
        (op.otype == self.otype && is_in_run(tick)).then_some(())?;
        let commutes = match (op.otype, current, &op.value) {
            (OpType::BooleanOr | OpType::BooleanAnd, ..) => true,
            // Of equal numbers, such as 1 and 1.0, the first stays.
            (OpType::NumberMin | OpType::NumberMax, a, b) => {
                a == b || a.number()?.compare(b.number()?) != Some(Ordering::Equal)
            }
            // No partial sum may leave the range of integers.
            (OpType::NumberAdd, Value::Int(sum), Value::Int(operand)) => {
                let added = self.added.checked_add(operand.get().unsigned_abs())?;
                added.checked_mul(2)?.checked_add(sum.get().unsigned_abs())? <= i64::MAX as u128
            }
            (OpType::ObjectMerge, Value::Object(_), Value::Object(object)) => {
                let mut shown = Object::new();
                for (name, value) in object.0.iter() {
                    // A member that is new here would change the order of members.
                    let span = self.members.get(name)?;
                    span.known().find(|k| *k < tick && is_in_run(k) && stands(k, marks))?;
                    match span.last > *tick {
                        true => stands(&span.last, marks).then_some(())?,
                        false => shown.insert(name, value.clone()),
                    }
                }
                return Some(op.clone().with_value(shown));
            }
            _ => false,
        };
        commutes.then(|| op.clone())
    }
}

/// The writes to one node.
#[derive(Default)]
struct NodeWrites {
    /// Those after the last replacement.
    tracks: HashMap<Str, Track>,
    replaced: Option<Tick>,
    /// With its operation, if that may have been skipped.
    last: Option<(Tick, Option<Operation>)>,
}

impl NodeWrites {
    fn add(&mut self, path: &Str, op: &Operation, tick: &Tick) {
        if Some(tick) < self.replaced.as_ref() {
            return;
        }
        match self.tracks.get_mut(path) {
            Some(track) => track,
            None => self.tracks.entry(path.clone()).or_insert(Track::new(tick, op.otype)),
        }
        .add(op, tick);
        if self.last.as_ref().is_none_or(|(last, _)| last < tick) {
            self.last = Some((tick.clone(), (!is_overwrite(op.otype)).then(|| op.clone())));
        }
    }
}

fn is_overwrite(otype: OpType) -> bool {
    otype.is_set() || otype.may_create()
}

fn stands(tick: &Tick, marks: &Marks) -> bool {
    marks.undone_at(&tick.key().id).is_none()
}

/// The properties that an operation on content writes.
fn paths(op: &Operation) -> impl Iterator<Item = &Str> {
    let members = op.value.as_object().filter(|_| op.otype.may_create());
    let members = members.into_iter().flat_map(|object| object.0.iter().map(|(path, _)| path));
    members.chain((!op.otype.may_create()).then_some(&op.path))
}

/// The writes after a cut.
pub(crate) struct WriteIndex {
    log: Log,
    cut: Option<SortKey>,
    /// The graph at the cut. It may be thin.
    floor: SceneGraph,
    nodes: HashMap<Str, NodeWrites>,
}

/// What the index knows of a node, as seen from a late operation on it.
struct Around<'a> {
    index: &'a WriteIndex,
    marks: &'a Marks,
    key: &'a Str,
    tick: &'a Tick,
    writes: &'a NodeWrites,
    /// The operation that created or last replaced the node, unless it is folded.
    start: Option<Tick>,
    /// Sets before this Lamport time are superseded, as an imported node's may be.
    guard: u64,
}

impl WriteIndex {
    /// Of the first `position` entries from `cut` up to `up_to`, less those that `marks` undo.
    pub(crate) fn new(
        log: &Log,
        (cut, floor): (Option<SortKey>, SceneGraph),
        (position, up_to): (u64, Option<SortKey>),
        marks: &Marks,
    ) -> Result<Self> {
        let selection = Selection { position, after: cut.clone(), up_to, ..Selection::default() };
        let mut index = Self { log: log.clone(), cut, floor, nodes: HashMap::default() };
        for record in Sorted::of(log, selection) {
            let message = record?.message;
            if marks.undone_at(message.id()).is_none() {
                index.add(&message)?;
            }
        }
        Ok(index)
    }

    /// Whether it stays true after a change at `key`.
    pub(crate) fn covers(&self, key: &SortKey) -> bool {
        self.cut.as_ref() < Some(key)
    }

    /// Only a set does without its large values.
    fn readable(&self, message: &Message) -> Result<Message> {
        let needs_value =
            |op: &Operation| op.hides_paths() || (!is_overwrite(op.otype) && op.value.is_thin());
        match message.is_thin() && message.ops().iter().any(needs_value) {
            true => self.log.filler().message(message.clone()),
            false => Ok(message.clone()),
        }
    }

    pub(crate) fn add(&mut self, message: &Message) -> Result<()> {
        for (index, op) in self.readable(message)?.ops().iter().enumerate() {
            self.add_operation(op, &Tick::new(message.key(), index));
        }
        Ok(())
    }

    fn add_operation(&mut self, op: &Operation, tick: &Tick) {
        if !writes_content(op) {
            return;
        }
        let node = self.nodes.entry(op.key.clone()).or_default();
        if op.otype == OpType::NodeReplace && Some(tick) > node.replaced.as_ref() {
            node.tracks.retain(|_, track| track.span.last > *tick);
            node.replaced = Some(tick.clone());
        }
        paths(op).for_each(|path| node.add(path, op, tick));
    }

    /// Adds a message that sorts up to `cut`. Returns `graph`, which holds all that was added before,
    /// with the message in its place; or `None` if that takes a replay.
    pub(crate) fn add_late(
        &mut self,
        (cut, graph): (&SortKey, &SceneGraph),
        message: &Message,
        marks: &Marks,
    ) -> Result<Option<SceneGraph>> {
        let message = self.readable(message)?;
        if !has_effect(&message) || marks.undone_at(message.id()).is_some() {
            return self.add(&message).map(|()| Some(graph.clone()));
        }
        let changes = [Change { message: message.clone(), is_undone: false }];
        let (window, notes) =
            (Window::new(Some(cut.clone()), graph.clone()), &mut |_: &_, _, _| {});
        let log = self.log.clone();
        let mut plan = Plan::new(&window, &changes, log.base(), notes)
            .filter(|_| !edits_references(graph, &changes));
        let contested = plan.as_ref().and_then(|plan| plan.outreach(&window));
        let contested = contested.map(|outreach| outreach.keys).unwrap_or_default();
        let mut scratch = SceneGraph::from_nodes("", []);
        contested.iter().for_each(|key| scratch.copy_content(key, graph));
        for (index, op) in message.ops().iter().enumerate() {
            let tick = Tick::new(message.key(), index);
            if writes_content(op) && contested.contains(&op.key) {
                let stamp = Stamp::of(&message, index);
                plan = plan.and_then(|plan| {
                    let around = self.around(&scratch, &op.key, &tick, marks)?;
                    around.write(&mut scratch, op, stamp).map(|()| plan)
                });
            }
            self.add_operation(op, &tick);
        }
        let changed = plan.and_then(|plan| plan.carry_out(&window, scratch, notes));
        Ok(changed.map(|window| window.graph().clone()))
    }

    /// Whether `graph` is the same with `message` and without, since later sets hide all its writes.
    pub(crate) fn hides(&self, graph: &SceneGraph, message: &Message, marks: &Marks) -> bool {
        let is_hidden = |(index, op): (usize, &Operation)| {
            // The message's own writes prove nothing.
            let (first, tick) = (Tick::new(message.key(), 0), Tick::new(message.key(), index));
            let after = Tick::new(message.key(), usize::MAX);
            !op.otype.is_structural()
                && graph.node(&op.key).is_some_and(|n| n.lamport_time() > message.lamport_time())
                && self.around(graph, &op.key, &tick, marks).is_some_and(|around| {
                    around.is_void()
                        || (Around { tick: &after, ..around }.is_set_later(&op.path)
                            && self
                                .around(graph, &op.key, &first, marks)
                                .is_some_and(|before| before.exists(&op.path) == Some(true)))
                })
        };
        !message.has_meta() && message.ops().iter().enumerate().all(is_hidden)
    }

    fn around<'a>(
        &'a self,
        graph: &SceneGraph,
        key: &'a Str,
        tick: &'a Tick,
        marks: &'a Marks,
    ) -> Option<Around<'a>> {
        let (base, writes) = (self.log.base(), self.nodes.get(key)?);
        let born = graph.node(key)?.trace().born.clone().filter(|born| !base.holds(&born.key().id));
        let (start, guard) = (
            born.max(writes.replaced.clone()),
            self.floor.node(key).map_or(0, |node| node.lamport_time()),
        );
        let is_known = self.covers(tick.key())
            && Some(tick.key()) > base.key.as_ref()
            && tick.key().lamport_time >= guard
            && writes.replaced.as_ref().is_none_or(|replaced| stands(replaced, marks));
        is_known.then_some(Around { index: self, marks, key, tick, writes, start, guard })
    }
}

impl Around<'_> {
    /// Whether the node is created or replaced later.
    fn is_void(&self) -> bool {
        Some(self.tick) < self.start.as_ref()
    }

    fn is_set_later(&self, path: &str) -> bool {
        let last_set = self.writes.tracks.get(path).and_then(|track| track.last_set.as_ref());
        last_set.is_some_and(|set| set > self.tick && stands(set, self.marks))
    }

    /// Whether the property is there just before the operation. Any write creates an absent one.
    fn exists(&self, path: &str) -> Option<bool> {
        let span = self.writes.tracks.get(path).map(|track| &track.span);
        let has_written = |write: &Tick| {
            write < self.tick
                && Some(write) >= self.start.as_ref()
                && write.key().lamport_time >= self.guard
                && stands(write, self.marks)
        };
        let is_old =
            self.writes.replaced.is_none() && self.index.floor.property(self.key, path).is_some();
        if is_old || span.is_some_and(|span| span.known().any(has_written)) {
            return Some(true);
        }
        span.is_none_or(|span| span.first > *self.tick).then_some(false)
    }

    /// Whether no later write has set the node's `updated_at`.
    fn is_last(&self, scratch: &SceneGraph, stamp: Stamp) -> Option<bool> {
        let Some((last, op)) = self.writes.last.as_ref().filter(|(last, _)| last > self.tick)
        else {
            return Some(true);
        };
        // One that was skipped left the value as it was, and so would be skipped again.
        let applies = |op: &Operation| {
            !scratch.property(self.key, &op.path).is_some_and(Value::is_thin)
                && apply(&mut scratch.clone(), op, stamp).is_none()
        };
        (stands(last, self.marks) && op.as_ref().is_none_or(applies)).then_some(false)
    }

    /// Makes the write in `scratch`, which has the node's content after all the others.
    fn write(&self, scratch: &mut SceneGraph, op: &Operation, stamp: Stamp) -> Option<()> {
        if self.is_void() || op.otype == OpType::NodeReplace {
            return (!op.otype.is_structural()).then_some(());
        }
        let mut created = Vec::new();
        for path in paths(op) {
            let is_new = !self.exists(path)?;
            if !self.is_set_later(path) {
                let is_last = self.is_last(scratch, stamp)?;
                if self.change_value(scratch, path, op, stamp)? && is_last {
                    scratch.node_mut(self.key)?.data_mut().updated_at = stamp.timestamp;
                }
            }
            if is_new {
                let properties = &mut scratch.node_mut(self.key)?.data_mut().properties;
                let is_earlier = |other: &Str, _: &Value| match created.contains(&other) {
                    true => Some(true),
                    false => self.exists(other),
                };
                properties.sort_key(path, is_earlier)?;
                created.push(path);
            }
        }
        let node = scratch.node_mut(self.key)?.data_mut();
        node.written = node.written.max(stamp.lamport_time.saturating_add(1));
        if op.otype.is_set() {
            node.lamport_time = node.lamport_time.max(stamp.lamport_time);
        }
        Some(())
    }

    /// Leaves the node's times alone. Returns whether the operation applied.
    fn change_value(
        &self,
        scratch: &mut SceneGraph,
        path: &Str,
        op: &Operation,
        stamp: Stamp,
    ) -> Option<bool> {
        let commuted = match self.writes.tracks.get(path).filter(|t| t.span.last > *self.tick) {
            Some(track) => Some(track.commuted(
                op,
                self.tick,
                scratch.property(self.key, path)?,
                self.marks,
            )?),
            None => None,
        };
        if is_overwrite(op.otype) {
            let value = if op.otype.is_set() { &op.value } else { op.value.get(path)? };
            scratch.node_mut(self.key)?.set_property(path, value.clone());
            return Some(true);
        }
        let timestamp = scratch.node(self.key)?.updated_at();
        Some(
            apply(scratch, commuted.as_ref().unwrap_or(op), Stamp { timestamp, ..stamp }).is_none(),
        )
    }
}
