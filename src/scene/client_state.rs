//! vuer's containers for a client's state.

use std::ops::RangeInclusive;

use super::graph::SceneGraph;
use crate::message::{Message, Operation, VectorClock};

/// A message, with what its holder knows about it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct JournalEntry {
    /// The message.
    pub message: Message,
    /// Whether a peer has acknowledged it.
    pub ack: bool,
    /// If the message is undone, the timestamp of the undo.
    pub deleted_at: Option<f64>,
}

impl JournalEntry {
    /// An entry that is neither acknowledged nor undone.
    pub fn new(message: Message) -> Self {
        Self { message, ack: false, deleted_at: None }
    }

    /// Whether the message is undone.
    pub fn is_deleted(&self) -> bool {
        self.deleted_at.is_some()
    }
}

/// Operations that wait for a commit.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct EditBuffer {
    /// The operations, in order.
    pub ops: Vec<Operation>,
    /// The graph without them.
    pub start_graph: Option<SceneGraph>,
}

impl EditBuffer {
    /// Whether nothing waits.
    pub fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    /// Adds an operation.
    pub fn add(&mut self, op: Operation) {
        self.ops.push(op);
    }

    /// Empties the buffer, and returns its operations.
    pub fn clear(&mut self) -> Vec<Operation> {
        std::mem::take(self).ops
    }
}

/// A graph, with the clocks of the messages that are folded into it.
///
/// The default is the empty scene.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// The graph.
    pub graph: SceneGraph,
    /// What the graph has seen of each session.
    pub vector_clock: VectorClock,
    /// The greatest Lamport time in the graph.
    pub lamport_time: u64,
    /// How many entries vuer folded into it. scenelog ignores it, and exports 0.
    pub journal_index: u64,
    /// The messages that the clock covers and the graph lacks: a session, and a run of its
    /// sequences. The dict form has this only if there are any, and vuer ignores it.
    pub missing: Vec<(String, RangeInclusive<u64>)>,
}

impl Snapshot {
    /// A snapshot of `graph`, with empty clocks.
    pub fn new(graph: SceneGraph) -> Self {
        Self { graph, ..Self::default() }
    }
}

/// Everything that one vuer client holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClientState {
    /// The client's session.
    pub session_id: String,
    /// The current graph, pending edits included.
    pub graph: SceneGraph,
    /// The messages that apply on top of `snapshot`.
    pub journal: Vec<JournalEntry>,
    /// The pending edits.
    pub edits: EditBuffer,
    /// The graph that the journal starts from.
    pub snapshot: Snapshot,
    /// The greatest Lamport time seen.
    pub lamport_time: u64,
    /// What has been seen of each session.
    pub vector_clock: VectorClock,
}

impl ClientState {
    /// The state of a client that starts from `snapshot`.
    pub fn new(session_id: impl Into<String>, snapshot: Snapshot) -> Self {
        Self {
            session_id: session_id.into(),
            graph: snapshot.graph.clone(),
            journal: Vec::new(),
            edits: EditBuffer::default(),
            lamport_time: snapshot.lamport_time,
            vector_clock: snapshot.vector_clock.clone(),
            snapshot,
        }
    }
}
