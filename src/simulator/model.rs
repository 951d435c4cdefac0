//! What a store must hold, worked out the slow way: a list of messages, sorted and folded afresh.

use std::collections::HashMap;

use crate::{
    Entry, Message, OpType, OperationMeta, Result, SceneGraph, Store, VectorClock, apply_operation,
};

#[derive(Clone, Default)]
pub(super) struct Model {
    pub(super) base: SceneGraph,
    pub(super) folded: Vec<Message>,
    pub(super) entries: Vec<Entry>,
}

/// What a store shows without reading history.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Outline {
    pub(super) position: u64,
    folded: u64,
    unacknowledged: u64,
    have: VectorClock,
    pub(super) graph: SceneGraph,
}

impl Outline {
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
    pub(super) outline: Outline,
}

impl Stage {
    pub(super) fn new(mut model: Model) -> Self {
        let undone = model.undone();
        for entry in &mut model.entries {
            entry.deleted_at = undone.get(entry.message.id()).copied();
        }
        let outline = Outline {
            position: model.messages().count() as u64,
            folded: model.folded.len() as u64,
            unacknowledged: model.entries.iter().filter(|entry| !entry.ack).count() as u64,
            have: model.clock(),
            graph: model.graph_of(|_| true),
        };
        Self { model, outline }
    }

    pub(super) fn has_entries_of(&self, store: &Store) -> Result<bool> {
        Ok(store.entries(..).collect::<Result<Vec<_>>>()? == self.model.entries)
    }
}

fn in_order<'a>(messages: impl Iterator<Item = &'a Message>) -> Vec<&'a Message> {
    let mut messages = Vec::from_iter(messages);
    messages.sort_by_key(|m| (m.lamport_time(), m.session_id(), m.id().len(), m.id()));
    messages
}

impl Model {
    pub(super) fn messages(&self) -> impl Iterator<Item = &Message> {
        self.folded.iter().chain(self.entries.iter().map(|entry| &entry.message))
    }

    /// The entries' messages, in the law's order.
    pub(super) fn sorted(&self) -> Vec<&Message> {
        in_order(self.entries.iter().map(|entry| &entry.message))
    }

    pub(super) fn clock(&self) -> VectorClock {
        self.messages().fold(VectorClock::new(), |clock, message| clock.merged(message.clock()))
    }

    pub(super) fn lamport_time(&self) -> u64 {
        self.messages().map(Message::lamport_time).max().unwrap_or(0)
    }

    /// The timestamp of each undone message's undo.
    pub(super) fn undone(&self) -> HashMap<String, f64> {
        let mut undone = HashMap::new();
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
        for message in
            self.sorted().into_iter().filter(|m| wanted(m) && !undone.contains_key(m.id()))
        {
            let meta = OperationMeta {
                timestamp: message.timestamp(),
                clock: message.clock().clone(),
                ..OperationMeta::new(message.lamport_time(), message.session_id())
            };
            message.ops().iter().for_each(|op| drop(apply_operation(&mut graph, op, &meta)));
        }
        graph
    }

    /// A message that is there already is its own ack.
    pub(super) fn add(&mut self, message: &Message, ack: bool, description: Option<&str>) {
        if self.messages().any(|known| known.id() == message.id()) {
            return self.ack(message.id());
        }
        self.entries.push(Entry {
            position: self.messages().count() as u64 + 1,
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
        let gone = self.entries.extract_if(.., |entry| goes(&entry.message));
        self.folded.extend(gone.map(|entry| entry.message));
    }

    /// Folds the longest prefix that leaves `keep` entries and parts no meta from its target.
    pub(super) fn prune(&mut self, keep: usize) {
        let sorted = self.sorted();
        let is_closed = |len: &usize| {
            let (folded, kept) = sorted.split_at(*len);
            let mut targets = folded.iter().flat_map(|m| m.ops()).filter_map(|op| op.target());
            targets.all(|target| kept.iter().all(|message| message.id() != target))
        };
        let len = (0..=sorted.len().saturating_sub(keep)).rev().find(is_closed).unwrap();
        let ids: Vec<String> = sorted[..len].iter().map(|message| message.id().into()).collect();
        let goes = |message: &Message| ids.iter().any(|id| id == message.id());
        self.fold(self.graph_of(goes), goes);
    }
}
