//! The methods of [`Store`] that move a scene between replicas: catch-up, export and import.

use std::path::Path;
use std::sync::Arc;

use super::commit_options::CommitOptions;
use super::entry::Entry;
use super::shared::Shared;
use super::store::{Imported, Store};
use crate::error::{Error, Result};
use crate::ledger::Base;
use crate::message::{IdSet, Message, VectorClock};
use crate::order::fold::fold;
use crate::scene::{ClientState, JournalEntry, SceneGraph, SceneNode, Snapshot};
use crate::store::engine::Receipt;
use crate::store::maintenance::replace_base;
use crate::store::state::{Records, Sorted, State};

/// The messages from [`Store::messages_since`]. It ends after an error.
pub struct Messages {
    /// Keeps the files open.
    _store: Arc<Shared>,
    records: Records,
    wanted: IdSet,
}

impl Iterator for Messages {
    type Item = Result<Message>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = self.records.next_resolved(|r| self.wanted.contains(r.message.parsed_id()))?;
        Some(record.map(|record| record.message))
    }
}

opaque_debug!(Messages);

impl Store {
    /// For each session, the sequence up to which this store has every message. Unlike a vector
    /// clock, it hides no gap. Send it to a peer, which answers with
    /// [`messages_since`](Self::messages_since).
    pub fn have(&self) -> VectorClock {
        self.0.caught_up().ledger.ids.have()
    }

    /// The messages that a peer with this [`have`](Self::have) may lack, in arrival order. Those
    /// whose ids are not `session:sequence` are always among them.
    ///
    /// # Errors
    /// [`Pruned`](Error::Pruned) if one of them is folded: the peer then needs a
    /// [`snapshot`](Self::snapshot). Or a failure to read history.
    pub fn messages_since(&self, have: &VectorClock) -> Result<Messages> {
        let state = self.0.caught_up();
        let held = IdSet::covered_by(have);
        if let Some(id) = state.ledger.base.ids.without(&held).example() {
            return Err(Error::Pruned { needed: format!("message {id:?} (which the peer lacks)") });
        }
        let wanted = state.ledger.ids.without(&held);
        let is_recent = state.log.archived_ids().without(&held).is_empty();
        let first = if is_recent { state.log.tail_start() } else { 1 };
        let (records, ids) = (state.log.records(first..=u64::MAX), wanted.clone());
        let records = records.in_blocks(move |block| Ok(block.summary.may_hold(&ids)));
        Ok(Messages { _store: self.0.clone(), records, wanted })
    }

    /// The current graph with its clocks, for a peer to start from.
    ///
    /// Its clock covers every message of a session up to the last one stored here, and
    /// [`missing`](Snapshot::missing) lists the gaps. vuer goes by the clock alone.
    pub fn snapshot(&self) -> Snapshot {
        let state = self.0.caught_up();
        Snapshot {
            vector_clock: state.ledger.held.clone(),
            lamport_time: state.ledger.lamport_time,
            missing: state.ledger.ids.gaps(),
            ..Snapshot::new(state.graph().clone())
        }
    }

    /// What imports and prunes have folded: the graph that the entries apply to, with its clocks.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn base(&self) -> Result<Snapshot> {
        self.0.engine.catch_up();
        let state = self.0.head();
        Ok(snapshot_of(&state.ledger.base, state.base_graph()?))
    }

    /// The whole store as the state of a vuer client with this session id. Its snapshot is the
    /// base, and its journal has every other entry, in message order, all in memory. If an entry
    /// sorts before the base's writes to its node, the snapshot also includes the entries up to
    /// that one.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn client_state(&self, session_id: &str) -> Result<ClientState> {
        client_state(&self.0.caught_up(), session_id)
    }

    /// Takes a server's `snapshot` as the base and its `journal` as acknowledged entries, all or
    /// nothing. The local messages that the server lacks stay, in their outboxes too. The others
    /// are folded, and graphs from before this call can no longer be built.
    ///
    /// Returns a new receipt for each local message that stays. One that is
    /// [`behind_base`](Receipt::behind_base), or has a note, may have another effect on the server.
    /// To rule that out, give the snapshot and the journal of the server's
    /// [`client_state`](Self::client_state).
    ///
    /// # Errors
    /// [`Pruned`](Error::Pruned) if the server lacks a message that is folded here,
    /// [`Locked`](Error::Locked) if another process holds the journal,
    /// [`Conflict`](Error::Conflict), [`Malformed`](Error::Malformed), and
    /// [those of every write](Self#errors-of-every-write).
    pub fn init_from_server(
        &self,
        snapshot: Snapshot,
        journal: impl IntoIterator<Item = JournalEntry>,
    ) -> Result<Vec<Receipt>> {
        let journal =
            journal.into_iter().map(|entry| JournalEntry { ack: true, ..entry }).collect();
        let given = ClientState { journal, ..ClientState::new("", snapshot) };
        let replaced = self.0.maintain(|maintenance| replace_base::run(maintenance, &given));
        replaced.inspect(|_| self.0.engine.wake())
    }

    /// Makes a new store at `path`, whole or not at all, from a vuer client's state. Its snapshot
    /// becomes the base, its journal's entries stay acknowledged or undone, and its pending edits
    /// become one message in its outbox. [`ClientState::from_saved`] reads a saved state.
    ///
    /// # Errors
    /// [`AlreadyExists`](Error::AlreadyExists), [`NotAStore`](Error::NotAStore),
    /// [`Conflict`](Error::Conflict), [`Malformed`](Error::Malformed) or [`Io`](Error::Io).
    pub fn import(path: impl AsRef<Path>, state: ClientState) -> Result<Imported> {
        let scratch = Self::in_memory()?;
        scratch.0.maintain(|maintenance| replace_base::run(maintenance, &state))?;
        let edits = CommitOptions::new().draft(state.session_id.into(), state.edits.ops)?;
        let pending = (!edits.ops.is_empty()).then(|| scratch.0.author(edits)).transpose()?;
        scratch.backup(&path)?;
        let mut differences = state.graph.diff(&scratch.graph());
        differences.retain(|change| match (&change.before, &change.after) {
            (Some(before), Some(after)) => !look_alike(before, after),
            _ => true,
        });
        Ok(Imported { store: Self::open(path)?, differences, pending })
    }
}

fn snapshot_of(base: &Base, graph: SceneGraph) -> Snapshot {
    Snapshot {
        vector_clock: base.clock.clone(),
        lamport_time: base.lamport_time,
        missing: base.ids.gaps(),
        ..Snapshot::new(graph)
    }
}

pub(super) fn client_state(state: &State, session_id: &str) -> Result<ClientState> {
    let (ledger, mut graph) = (&state.ledger, state.base_graph()?);
    let records = Sorted::new(&state.log, None, ledger.count);
    let mut records =
        records.map(|record| state.log.resolved(record?)).collect::<Result<Vec<_>>>()?;
    // vuer's snapshot has no last writes, so it takes in the entries that need them.
    let behind = records.iter().rposition(|record| graph.needs_last_writes(&record.message));
    let mut base = Base::clone(&ledger.base);
    for record in records.drain(..behind.map_or(0, |last| last + 1)) {
        fold(&mut graph, &record.message, &state.undos, &mut |_, _, _| {});
        base.add(&record);
    }
    Ok(ClientState {
        graph: state.graph().clone(),
        journal: records.into_iter().map(|record| Entry::of(record, state).into()).collect(),
        lamport_time: ledger.lamport_time,
        vector_clock: ledger.clock.clone(),
        ..ClientState::new(session_id, snapshot_of(&base, graph))
    })
}

/// Whether a viewer would show both the same. The dict form merges a string `name` into the name.
fn look_alike(a: &SceneNode, b: &SceneNode) -> bool {
    let within = |a: &SceneNode, b: &SceneNode| {
        a.properties().all(|(path, value)| {
            (path == "name" && value.as_str().is_some()) || b.property(path) == Some(value)
        })
    };
    (a.tag(), a.name(), a.is_deleted()) == (b.tag(), b.name(), b.is_deleted())
        && a.same_children(b)
        && within(a, b)
        && within(b, a)
}
