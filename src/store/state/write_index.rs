//! [`WriteIndex`]: applies a late write to a graph without replaying its node.
//!
//! The index records where the first and last writes to each property sort. That is enough for a
//! write that a later set hides, for one that is the last to its property, and for one that gives
//! the same bits in any order. Its size grows with the scene, not with the number of writes.
//!
//! Operations are added in any order, and never removed. So an operation key in it is always a
//! valid bound, but proves that the write took effect only while its message is not undone.

use std::cmp::Ordering;

use foldhash::HashMap;

use super::lazy_graph::edits_refs;
use super::log::Log;
use super::sorted::{Sorted, SortedFilter};
use crate::apply::OpContext;
use crate::apply::dispatch::apply;
use crate::collections::Str;
use crate::error::Result;
use crate::message::{Message, OpType, Operation, SortKey};
use crate::order::by_node::writes_content;
use crate::order::{Change, Effect, Plan, UndoFlags, Window};
use crate::scene::{OpKey, SceneGraph};
use crate::value::Value;
use crate::value::object::Object;

/// The first and last keys of some writes.
struct KeyRange {
    first: OpKey,
    last: OpKey,
    /// The newest key added between the two. The next late write usually sorts just after it.
    late: Option<OpKey>,
}

impl KeyRange {
    fn new(op_key: &OpKey) -> Self {
        Self { first: op_key.clone(), last: op_key.clone(), late: None }
    }

    fn add(&mut self, op_key: &OpKey) {
        if *op_key >= self.last {
            self.last = op_key.clone();
        } else if *op_key < self.first {
            self.first = op_key.clone();
        } else {
            self.late = Some(op_key.clone());
        }
    }

    fn known(&self) -> impl Iterator<Item = &OpKey> {
        [&self.first, &self.last].into_iter().chain(&self.late)
    }
}

/// The writes to one property.
struct PropertyWrites {
    span: KeyRange,
    last_set: Option<OpKey>,
    /// The type of the last write, and the last write of any other type.
    otype: OpType,
    last_other: Option<OpKey>,
    /// The sum of the absolute values of the integers that were added to it.
    added: u128,
    /// The merges that name each member.
    members: HashMap<Str, KeyRange>,
}

impl PropertyWrites {
    fn new(op_key: &OpKey, otype: OpType) -> Self {
        let (last_set, last_other, added, members) = Default::default();
        Self { span: KeyRange::new(op_key), last_set, otype, last_other, added, members }
    }

    fn add(&mut self, op: &Operation, op_key: &OpKey) {
        if op.otype != self.otype {
            let other = op_key.min(&self.span.last).clone();
            self.last_other = self.last_other.take().max(Some(other));
            self.otype = if *op_key > self.span.last { op.otype } else { self.otype };
        }
        self.span.add(op_key);
        match (op.otype, &op.value) {
            (otype, _) if is_overwrite(otype) => {
                self.last_set = self.last_set.take().max(Some(op_key.clone()));
            }
            (OpType::NumberAdd, Value::Int(int)) => {
                self.added = self.added.saturating_add(int.get().unsigned_abs());
            }
            (OpType::ObjectMerge, Value::Object(object)) => {
                for (name, _) in object.0.iter() {
                    let range = self.members.entry(name.clone());
                    range.or_insert_with(|| KeyRange::new(op_key)).add(op_key);
                }
            }
            _ => {}
        }
    }

    /// An operation that can be applied to the `current` value, with the same result as if `op` had
    /// been applied before the later writes. Returns `None` if there is none.
    fn commuted(
        &self,
        op: &Operation,
        op_key: &OpKey,
        current: &Value,
        undos: &UndoFlags,
    ) -> Option<Operation> {
        let is_in_run = |other: &OpKey| Some(other) > self.last_other.as_ref();
        (op.otype == self.otype && is_in_run(op_key)).then_some(())?;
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
                    span.known().find(|k| *k < op_key && is_in_run(k) && is_in_effect(k, undos))?;
                    match span.last > *op_key {
                        true => is_in_effect(&span.last, undos).then_some(())?,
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
    /// The writes since the node was last replaced, by property.
    tracks: HashMap<Str, PropertyWrites>,
    replaced: Option<OpKey>,
    /// The last write, with its operation if that may have been skipped.
    last: Option<(OpKey, Option<Operation>)>,
}

impl NodeWrites {
    fn add(&mut self, path: &Str, op: &Operation, op_key: &OpKey) {
        if Some(op_key) < self.replaced.as_ref() {
            return;
        }
        match self.tracks.get_mut(path) {
            Some(track) => track,
            None => {
                self.tracks.entry(path.clone()).or_insert(PropertyWrites::new(op_key, op.otype))
            }
        }
        .add(op, op_key);
        if self.last.as_ref().is_none_or(|(last, _)| last < op_key) {
            self.last = Some((op_key.clone(), (!is_overwrite(op.otype)).then(|| op.clone())));
        }
    }
}

fn is_overwrite(otype: OpType) -> bool {
    otype.is_set() || otype.may_create()
}

fn is_in_effect(op_key: &OpKey, undos: &UndoFlags) -> bool {
    undos.undone_at(&op_key.key().id).is_none()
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
    /// The graph at the cut. It may have blob references.
    floor: SceneGraph,
    nodes: HashMap<Str, NodeWrites>,
}

/// What the index knows of a node, as seen from a late operation on it.
struct LateWrite<'a> {
    index: &'a WriteIndex,
    undos: &'a UndoFlags,
    key: &'a Str,
    op_key: &'a OpKey,
    writes: &'a NodeWrites,
    /// The operation that created or last replaced the node, unless it is folded.
    start: Option<OpKey>,
    /// Sets before this Lamport time are superseded, as an imported node's may be.
    guard: u64,
}

impl WriteIndex {
    /// Indexes the entries up to `position` that sort from `cut` to `up_to`, and have an effect.
    pub(crate) fn new(
        log: &Log,
        (cut, floor): (Option<SortKey>, SceneGraph),
        (position, up_to): (u64, Option<SortKey>),
        undos: &UndoFlags,
    ) -> Result<Self> {
        let filter =
            SortedFilter { position, after: cut.clone(), up_to, ..SortedFilter::default() };
        let mut index = Self { log: log.clone(), cut, floor, nodes: HashMap::default() };
        for record in Sorted::of(log, filter) {
            let message = record?.with_refs().message;
            if Effect::of(&message, undos) != Effect::None {
                index.add(&message)?;
            }
        }
        Ok(index)
    }

    /// Whether the index stays valid after a change at `key`.
    pub(crate) fn covers(&self, key: &SortKey) -> bool {
        self.cut.as_ref() < Some(key)
    }

    /// Resolves the blobs that the index must look into. A set's value can stay a reference.
    fn readable(&self, message: &Message) -> Result<Message> {
        let needs_value = |op: &Operation| {
            op.has_paths_in_blob() || (!is_overwrite(op.otype) && op.value.has_refs())
        };
        self.log.resolver().message_if(message, needs_value)
    }

    pub(crate) fn add(&mut self, message: &Message) -> Result<()> {
        for (index, op) in self.readable(message)?.ops().iter().enumerate() {
            self.add_operation(op, &OpKey::new(message.key(), index));
        }
        Ok(())
    }

    fn add_operation(&mut self, op: &Operation, op_key: &OpKey) {
        if !writes_content(op) {
            return;
        }
        let node = self.nodes.entry(op.key.clone()).or_default();
        if op.otype == OpType::NodeReplace && Some(op_key) > node.replaced.as_ref() {
            node.tracks.retain(|_, track| track.span.last > *op_key);
            node.replaced = Some(op_key.clone());
        }
        paths(op).for_each(|path| node.add(path, op, op_key));
    }

    /// Adds a message that sorts up to `cut`. `graph` must hold all that was added before. Returns
    /// it with the message applied in its place, or `None` if that needs a replay.
    pub(crate) fn add_late(
        &mut self,
        (cut, graph): (&SortKey, &SceneGraph),
        message: &Message,
        undos: &UndoFlags,
    ) -> Result<Option<SceneGraph>> {
        let message = self.readable(message)?;
        let effect = Effect::of(&message, undos);
        if effect != Effect::Full {
            return self.add(&message).map(|()| (effect == Effect::None).then(|| graph.clone()));
        }
        let changes = [Change { message: message.clone(), effect }];
        let window = Window::new(Some(cut.clone()), graph.clone());
        let notes = &mut |_: &_, _, _| {};
        let log = self.log.clone();
        let mut plan = Plan::new(&window, &changes, log.base(), notes)
            .filter(|_| !edits_refs(graph, &changes));
        let contested = plan.as_ref().and_then(|plan| plan.needing_history(&window));
        let contested = contested.map(|needing_history| needing_history.keys).unwrap_or_default();
        let mut scratch = SceneGraph::from_nodes("", []);
        contested.iter().for_each(|key| scratch.copy_content(key, graph));
        for (index, op) in message.ops().iter().enumerate() {
            let op_key = OpKey::new(message.key(), index);
            if writes_content(op) && contested.contains(&op.key) {
                let context = OpContext::of(&message, index);
                plan = plan.and_then(|plan| {
                    let late_write = self.late_write(&scratch, &op.key, &op_key, undos)?;
                    late_write.write(&mut scratch, op, context).map(|()| plan)
                });
            }
            self.add_operation(op, &op_key);
        }
        let changed = plan.and_then(|plan| plan.execute(&window, scratch, notes));
        Ok(changed.map(|window| window.graph().clone()))
    }

    /// Whether later sets hide all the writes of `message`, so that it does not affect `graph`.
    pub(crate) fn hides(&self, graph: &SceneGraph, message: &Message, undos: &UndoFlags) -> bool {
        let is_hidden = |(index, op): (usize, &Operation)| {
            // The message's own writes prove nothing.
            let (first, op_key) = (OpKey::new(message.key(), 0), OpKey::new(message.key(), index));
            let after = OpKey::new(message.key(), usize::MAX);
            let late_write = |op_key| self.late_write(graph, &op.key, op_key, undos);
            !op.otype.is_structural()
                && graph.node(&op.key).is_some_and(|n| n.lamport_time() > message.lamport_time())
                && late_write(&op_key).is_some_and(|write| {
                    write.is_before_start()
                        || (LateWrite { op_key: &after, ..write }.is_set_later(&op.path)
                            && late_write(&first).is_some_and(|w| w.exists(&op.path) == Some(true)))
                })
        };
        !message.has_meta() && message.ops().iter().enumerate().all(is_hidden)
    }

    fn late_write<'a>(
        &'a self,
        graph: &SceneGraph,
        key: &'a Str,
        op_key: &'a OpKey,
        undos: &'a UndoFlags,
    ) -> Option<LateWrite<'a>> {
        let (base, writes) = (self.log.base(), self.nodes.get(key)?);
        let born = graph.node(key)?.trace().born.clone().filter(|born| !base.holds(&born.key().id));
        let start = born.max(writes.replaced.clone());
        let guard = self.floor.node(key).map_or(0, |node| node.lamport_time());
        let is_known = self.covers(op_key.key())
            && Some(op_key.key()) > base.key.as_ref()
            && op_key.key().lamport_time >= guard
            && writes.replaced.as_ref().is_none_or(|replaced| is_in_effect(replaced, undos));
        is_known.then_some(LateWrite { index: self, undos, key, op_key, writes, start, guard })
    }
}

impl LateWrite<'_> {
    /// Whether the node is created or replaced later.
    fn is_before_start(&self) -> bool {
        Some(self.op_key) < self.start.as_ref()
    }

    fn is_set_later(&self, path: &str) -> bool {
        let last_set = self.writes.tracks.get(path).and_then(|track| track.last_set.as_ref());
        last_set.is_some_and(|set| set > self.op_key && is_in_effect(set, self.undos))
    }

    /// Whether the property exists just before the operation, if known. Any write creates it.
    fn exists(&self, path: &str) -> Option<bool> {
        let span = self.writes.tracks.get(path).map(|track| &track.span);
        let has_written = |write: &OpKey| {
            write < self.op_key
                && Some(write) >= self.start.as_ref()
                && write.key().lamport_time >= self.guard
                && is_in_effect(write, self.undos)
        };
        let is_old =
            self.writes.replaced.is_none() && self.index.floor.property(self.key, path).is_some();
        if is_old || span.is_some_and(|span| span.known().any(has_written)) {
            return Some(true);
        }
        span.is_none_or(|span| span.first > *self.op_key).then_some(false)
    }

    /// Whether no later write has set the node's `updated_at`.
    fn is_last(&self, scratch: &SceneGraph, context: OpContext) -> Option<bool> {
        let Some((last, op)) = self.writes.last.as_ref().filter(|(last, _)| last > self.op_key)
        else {
            return Some(true);
        };
        // One that was skipped left the value as it was, and so would be skipped again.
        let applies = |op: &Operation| {
            !scratch.property(self.key, &op.path).is_some_and(Value::has_refs)
                && apply(&mut scratch.clone(), op, context).is_none()
        };
        (is_in_effect(last, self.undos) && op.as_ref().is_none_or(applies)).then_some(false)
    }

    /// Applies the write to `scratch`, which has the node's content after all the other writes.
    fn write(&self, scratch: &mut SceneGraph, op: &Operation, context: OpContext) -> Option<()> {
        if self.is_before_start() || op.otype == OpType::NodeReplace {
            return (!op.otype.is_structural()).then_some(());
        }
        let mut created = Vec::new();
        for path in paths(op) {
            let is_new = !self.exists(path)?;
            if !self.is_set_later(path) {
                let is_last = self.is_last(scratch, context)?;
                if self.change_value(scratch, path, op, context)? && is_last {
                    scratch.node_mut(self.key)?.data_mut().updated_at = context.timestamp;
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
        node.written = node.written.max(context.lamport_time.saturating_add(1));
        if op.otype.is_set() {
            node.lamport_time = node.lamport_time.max(context.lamport_time);
        }
        Some(())
    }

    /// Changes the value, but not the node's times. Returns whether the operation applied.
    fn change_value(
        &self,
        scratch: &mut SceneGraph,
        path: &Str,
        op: &Operation,
        context: OpContext,
    ) -> Option<bool> {
        let commuted = match self.writes.tracks.get(path).filter(|t| t.span.last > *self.op_key) {
            Some(track) => {
                let current = scratch.property(self.key, path)?;
                Some(track.commuted(op, self.op_key, current, self.undos)?)
            }
            None => None,
        };
        if is_overwrite(op.otype) {
            let value = if op.otype.is_set() { &op.value } else { op.value.get(path)? };
            scratch.node_mut(self.key)?.set_property(path, value.clone());
            return Some(true);
        }
        let context = OpContext { timestamp: scratch.node(self.key)?.updated_at(), ..context };
        Some(apply(scratch, commuted.as_ref().unwrap_or(op), context).is_none())
    }
}
