//! What a store must hold, worked out the slow way: a list of messages, sorted and folded afresh.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use crate::apply::OpContext;
use crate::apply::dispatch::{apply, apply_undone};
use crate::{Entry, Message, OpType, Result, Sample, SceneGraph, Store, VectorClock};

/// The properties that only `messages::recording` writes: a busy one, a rare one, and a camera's.
pub(super) const RECORDED: [(&str, &str); 3] =
    [("joint", "q"), ("door", "open"), ("lens", "frame")];

#[derive(Clone, Default)]
pub(super) struct Model {
    pub(super) base: SceneGraph,
    pub(super) folded: Vec<Message>,
    pub(super) entries: Vec<Entry>,
    /// The graph at this position, and at every later one, can be shown.
    pub(super) earliest: u64,
    inherited: Inherited,
}

/// What a store that was made elsewhere holds, though none of its entries tells of it.
#[derive(Clone, Default)]
struct Inherited {
    folded: u64,
    /// The sessions in this write no more.
    clock: VectorClock,
    have: VectorClock,
    lamport_time: u64,
    undone: HashMap<String, f64>,
}

/// What a store shows without reading history.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Bounds {
    pub(super) position: u64,
    folded: u64,
    unacknowledged: u64,
    have: VectorClock,
    pub(super) graph: SceneGraph,
}

impl Bounds {
    pub(super) fn of(store: &Store) -> Self {
        let crate::Info { entries: position, folded, unacknowledged, have, .. } = store.info();
        Self { position, folded, unacknowledged, have, graph: store.graph() }
    }

    /// Everything but the graph.
    pub(super) fn brief(&self) -> String {
        let Self { position, folded, unacknowledged, .. } = self;
        format!("{position} entries ({folded} folded, {unacknowledged} unacknowledged)")
    }
}

/// One state that a store passes through.
pub(super) struct Stage {
    pub(super) model: Model,
    pub(super) bounds: Bounds,
    /// The series of each of `RECORDED`.
    series: OnceLock<[Vec<Sample>; 3]>,
}

impl Stage {
    pub(super) fn new(mut model: Model) -> Self {
        let undone = model.undone();
        for entry in &mut model.entries {
            entry.deleted_at = undone.get(entry.message.id()).copied();
        }
        let bounds = Bounds {
            position: model.position(),
            folded: model.inherited.folded + model.folded.len() as u64,
            unacknowledged: model.entries.iter().filter(|entry| !entry.ack).count() as u64,
            have: model.have(),
            graph: model.graph_of(|_| true),
        };
        Self { model, bounds, series: OnceLock::new() }
    }

    pub(super) fn has_entries_of(&self, store: &Store) -> Result<bool> {
        Ok(store.entries(..).collect::<Result<Vec<_>>>()? == self.model.entries)
    }

    pub(super) fn has_series_of(&self, store: &Store) -> Result<bool> {
        let all = self.series.get_or_init(|| RECORDED.map(|track| self.model.series(track)));
        let mut agrees = true;
        for ((key, path), expected) in RECORDED.into_iter().zip(all) {
            agrees &= store.series(key, path, ..)?.collect::<Result<Vec<_>>>()? == *expected;
        }
        Ok(agrees)
    }

    /// Whether `store` has the right outboxes, and the right graph at each of `positions`.
    pub(super) fn has_past_of(&self, store: &Store, positions: &[u64]) -> Result<bool> {
        let (model, mut agrees) = (&self.model, true);
        let waiting = Vec::from_iter(model.entries.iter().filter(|e| !e.ack).map(|e| &e.message));
        for session in BTreeSet::from_iter(waiting.iter().map(|message| message.session_id())) {
            let own = waiting.iter().copied().filter(|message| message.session_id() == session);
            agrees &= store.session(session)?.outbox()?.iter().eq(own);
        }
        for position in positions {
            agrees &= store.graph_at(*position)? == model.graph_at(*position);
        }
        Ok(agrees)
    }
}

fn in_order<'a>(messages: impl Iterator<Item = &'a Message>) -> Vec<&'a Message> {
    let mut messages = Vec::from_iter(messages);
    messages.sort_by_key(|m| (m.lamport_time(), m.session_id(), m.id().len(), m.id()));
    messages
}

impl Model {
    /// Takes on trust what `store` has folded, and its entries.
    pub(super) fn of(store: &Store) -> Result<Self> {
        let (info, entries) = (store.info(), store.entries(..).collect::<Result<Vec<_>>>()?);
        let is_named = |id| entries.iter().any(|e| e.message.metas().any(|m| m.target == id));
        let undone = entries.iter().filter(|entry| !is_named(entry.message.id()));
        let inherited = Inherited {
            folded: info.folded,
            clock: info.vector_clock,
            have: info.have,
            lamport_time: info.lamport_time,
            undone: undone.filter_map(|e| Some((e.message.id().into(), e.deleted_at?))).collect(),
        };
        let (base, earliest) = (store.base()?.graph, info.earliest_position);
        Ok(Self { base, folded: Vec::new(), entries, earliest, inherited })
    }

    pub(super) fn position(&self) -> u64 {
        self.inherited.folded + (self.folded.len() + self.entries.len()) as u64
    }

    /// The earliest position, and up to `more` later ones that are evenly spread.
    pub(super) fn some_positions(&self, more: u64) -> Vec<u64> {
        let stride = (self.position() - self.earliest) / (more + 1) + 1;
        (self.earliest..=self.position()).step_by(stride as usize).collect()
    }

    pub(super) fn graph_at(&self, position: u64) -> SceneGraph {
        let mut then = self.clone();
        then.entries.retain(|entry| entry.position <= position);
        then.graph_of(|_| true)
    }

    fn have(&self) -> VectorClock {
        let (clock, Inherited { clock: old, have, .. }) = (self.clock(), &self.inherited);
        have.merged(&clock.iter().filter(|(session, _)| old.get(session) == 0).collect())
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &Message> {
        self.folded.iter().chain(self.entries.iter().map(|entry| &entry.message))
    }

    /// The entries' messages, in the message order.
    pub(super) fn sorted(&self) -> Vec<&Message> {
        in_order(self.entries.iter().map(|entry| &entry.message))
    }

    pub(super) fn clock(&self) -> VectorClock {
        let start = self.inherited.clock.clone();
        self.messages().fold(start, |clock, message| clock.merged(message.clock()))
    }

    pub(super) fn lamport_time(&self) -> u64 {
        self.messages().map(Message::lamport_time).fold(self.inherited.lamport_time, u64::max)
    }

    /// The timestamp of each undone message's undo.
    pub(super) fn undone(&self) -> HashMap<String, f64> {
        let mut undone = self.inherited.undone.clone();
        for message in in_order(self.messages().filter(|message| message.has_meta())) {
            for (op, target) in message.ops().iter().filter_map(|op| Some((op, op.target()?))) {
                match op.otype() {
                    OpType::MetaUndo => undone.insert(target.into(), message.timestamp()),
                    _ => undone.remove(target),
                };
            }
        }
        undone
    }

    /// The base, and the entries that `wanted` accepts.
    pub(super) fn graph_of(&self, wanted: impl Fn(&Message) -> bool) -> SceneGraph {
        let (mut graph, undone) = (self.base.clone(), self.undone());
        for message in self.sorted().into_iter().filter(|message| wanted(message)) {
            for (index, op) in message.ops().iter().enumerate() {
                match undone.contains_key(message.id()) {
                    true => apply_undone(&mut graph, op, OpContext::of(message, index)),
                    false => _ = apply(&mut graph, op, OpContext::of(message, index)),
                }
            }
        }
        graph
    }

    /// The samples of a property that is only ever set, and never late.
    fn series(&self, (key, path): (&str, &str)) -> Vec<Sample> {
        let (mut graph, mut samples) = (self.base.clone(), Vec::new());
        let mut entries = Vec::from_iter(self.entries.iter().filter(|e| e.deleted_at.is_none()));
        entries.sort_by_key(|entry| entry.message.key());
        for Entry { position, message, .. } in entries {
            for (index, op) in message.ops().iter().enumerate().filter(|(_, op)| op.key() == key) {
                apply(&mut graph, op, OpContext::of(message, index));
                // The graph may show a later set instead, which a prune has folded.
                let is_set = op.path() == path && graph.property(key, path).is_some();
                let value = is_set.then(|| op.value().clone());
                let (position, timestamp) = (*position, message.timestamp());
                samples.extend(value.map(|value| Sample { position, timestamp, value }));
            }
        }
        samples
    }

    /// A message that is there already is its own ack.
    pub(super) fn add(&mut self, message: &Message, ack: bool, description: Option<&str>) {
        if self.messages().any(|known| known.id() == message.id()) {
            return self.ack(message.id());
        }
        self.entries.push(Entry {
            position: self.position() + 1,
            message: message.clone(),
            description: description.map(Into::into),
            ack,
            deleted_at: None,
        });
    }

    pub(super) fn ack(&mut self, id: &str) {
        self.entries.iter_mut().filter(|entry| entry.message.id() == id).for_each(|e| e.ack = true);
    }

    /// Moves the entries that `goes` accepts into the base, which becomes `base`.
    pub(super) fn fold(&mut self, base: SceneGraph, goes: impl Fn(&Message) -> bool) {
        self.base = base;
        let going = Vec::from_iter(self.entries.iter().map(|e| &e.message).filter(|m| goes(m)));
        let is_going = |id: &str| going.iter().any(|message| message.id() == id);
        // The base shows the effect of these, so no graph from before them can be built on it.
        let shown = self.entries.iter().filter(|Entry { message, .. }| {
            goes(message) || message.metas().any(|meta| is_going(meta.target))
        });
        self.earliest = shown.map(|entry| entry.position).fold(self.earliest, u64::max);
        let gone = self.entries.extract_if(.., |entry| goes(&entry.message));
        self.folded.extend(gone.map(|entry| entry.message));
    }

    /// A position from about the middle on, behind which no later entry reaches.
    pub(super) fn clean_break(&self) -> u64 {
        let is_clean = |position: &u64| {
            let at = self.entries.partition_point(|entry| entry.position <= *position);
            let (before, after) = self.entries.split_at(at);
            let names =
                |a: &Entry, b: &Entry| a.message.metas().any(|m| m.target == b.message.id());
            let crosses = |a: &Entry, b: &Entry| a.message.key() > b.message.key() || names(b, a);
            !before.iter().any(|a| after.iter().any(|b| crosses(a, b)))
        };
        (self.earliest.midpoint(self.position())..).find(is_clean).unwrap()
    }

    /// The clip of all that follows the clean break.
    pub(super) fn clipped(&self) -> Self {
        let start = self.clean_break();
        let kept = self.entries.iter().filter(|entry| entry.position > start).cloned();
        let entries =
            kept.map(|e| Entry { position: e.position - start, ack: true, ..e }).collect();
        let (clock, have, lamport_time) = (self.clock(), self.have(), self.lamport_time());
        let inherited = Inherited { clock, have, lamport_time, ..Inherited::default() };
        Self { base: self.graph_at(start), entries, inherited, ..Self::default() }
    }
}
