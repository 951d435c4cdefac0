//! What a graph remembers of the operations that made it, so that a store can tell whether a late
//! one sorts before them. Traces are no part of the scene: `==`, the hash and the wire forms ignore
//! them.
//!
//! A *Lamport bound* is greater than the Lamport time of every operation of its kind, or 0 if there
//! was none. It may be too high, which only costs time, but never too low. A skipped operation
//! counts, and an undone one need not.

use std::sync::Arc;

use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::message::SortKey;

/// Past this many missing nodes, one trace stands for them all.
const MOST_MISSING: usize = 1024;

/// An operation's place in the message order: its message's key, and its index there. A node or a
/// child that comes from the base has none, or one whose message is folded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OpKey(pub(crate) Arc<(SortKey, u64)>);

impl OpKey {
    pub(crate) fn new(key: &SortKey, index: usize) -> Self {
        Self(Arc::new((key.clone(), index as u64)))
    }

    pub(crate) fn key(&self) -> &SortKey {
        &self.0.0
    }
}

/// The trace of the operations on a node's place in the scene.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Trace {
    /// The operation that created it.
    pub(crate) born: Option<OpKey>,
    /// The Lamport bound of removals, moves and replacements of it.
    pub(crate) placed: u64,
    /// The Lamport bound of operations that named it as a parent, or took a child from it.
    pub(crate) listed: u64,
    /// The Lamport bound of moves to an index among its children.
    pub(crate) shuffled: u64,
}

/// The trace of the operations on a key that had no node.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct MissingNodeTrace {
    /// The Lamport bound of operations on its properties.
    pub(crate) written: u64,
    /// The Lamport bound of the other operations that named it.
    pub(crate) named: u64,
}

impl MissingNodeTrace {
    fn joined(self, other: Self) -> Self {
        Self { written: self.written.max(other.written), named: self.named.max(other.named) }
    }
}

/// The traces that no node holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct MissingNodeTraces {
    /// The Lamport bound of operations that left no trace, such as those of format 1.
    pub(crate) untraced: u64,
    /// A trace that applies to every key.
    pub(crate) all: MissingNodeTrace,
    pub(crate) by_key: OrderedMap<MissingNodeTrace>,
}

impl MissingNodeTraces {
    /// The traces for a graph that was stored without any.
    pub(crate) fn unknown() -> Self {
        Self { untraced: u64::MAX, ..Self::default() }
    }

    pub(crate) fn get(&self, key: &str) -> MissingNodeTrace {
        self.by_key.get(key).map_or(self.all, |trace| trace.joined(self.all))
    }

    pub(crate) fn add(&mut self, key: &Str, trace: MissingNodeTrace) {
        self.by_key.insert(key.clone(), self.get(key).joined(trace));
        if self.by_key.len() > MOST_MISSING {
            let each = std::mem::take(&mut self.by_key);
            self.all = each.iter().fold(self.all, |all, (_, trace)| all.joined(*trace));
        }
    }
}
