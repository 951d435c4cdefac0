//! Moving a scene between replicas: catch-up, export, import and backup.

use std::fmt;
use std::path::Path;

use super::history::Entry;
use super::store::Store;
use crate::error::{Error, Result};
use crate::model::clock::VectorClock;
use crate::model::diff::NodeChange;
use crate::model::ids::IdSet;
use crate::model::message::Message;
use crate::model::node::SceneNode;
use crate::model::state::{ClientState, JournalEntry, Snapshot};
use crate::storage::io::folder::Folder;
use crate::store::engine::admit::Draft;
use crate::store::engine::receipt::Receipt;
use crate::store::maintenance::new_history;
use crate::store::maintenance::replace_base;
use crate::store::state::State;
use crate::store::state::log::Records;
use crate::store::state::sorted::Sorted;

/// The messages from [`Store::messages_since`]. It ends after an error.
pub struct Messages {
    /// Keeps the files open.
    _store: Store,
    records: Records,
    wanted: IdSet,
}

impl Iterator for Messages {
    type Item = Result<Message>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut messages = self.records.by_ref().map(|record| Ok(record?.message));
        messages
            .find(|m| m.as_ref().map_or(true, |m: &Message| self.wanted.contains(m.parsed_id())))
    }
}

impl fmt::Debug for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messages").finish_non_exhaustive()
    }
}

/// What [`Store::import`] made.
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The new store, open.
    pub store: Store,
    /// Where its graph (`after`) differs from the one in the imported state (`before`), clocks and
    /// times aside. vuer applies messages as they arrive, so concurrent edits can leave some.
    pub differences: Vec<NodeChange>,
    /// The receipt of the message that the pending edits became, if there were any.
    pub pending: Option<Receipt>,
}

impl Store {
    /// For each session, the sequence up to which this store has every message. Unlike a vector
    /// clock, it hides no gap. Send it to a peer, which answers with
    /// [`messages_since`](Self::messages_since).
    pub fn have(&self) -> VectorClock {
        self.head().ledger.ids.have()
    }

    /// The messages that a peer with this [`have`](Self::have) may lack, in arrival order. Those
    /// whose ids are not `session:sequence` are always among them.
    ///
    /// # Errors
    /// [`Pruned`](Error::Pruned) if one of them is folded: the peer then needs a
    /// [`snapshot`](Self::snapshot). Or a failure to read history.
    pub fn messages_since(&self, have: &VectorClock) -> Result<Messages> {
        let state = self.head();
        let held = IdSet::covered_by(have);
        if let Some(id) = state.ledger.base.ids.without(&held).example() {
            return Err(Error::Pruned { needed: format!("message {id:?} (which the peer lacks)") });
        }
        let wanted = state.ledger.ids.without(&held);
        let is_recent = state.log.archived_ids().without(&held).is_empty();
        let first = if is_recent { state.log.tail_start() } else { 1 };
        let records = state.log.records(first..=u64::MAX, |block| block.may_hold(&wanted))?;
        Ok(Messages { _store: self.clone(), records, wanted })
    }

    /// The current graph with its clocks, for a peer to start from.
    ///
    /// Its clock covers every message of a session up to the last one stored here, and
    /// [`missing`](Snapshot::missing) lists the gaps. vuer goes by the clock alone.
    pub fn snapshot(&self) -> Snapshot {
        let state = self.head();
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
        base(&self.head())
    }

    /// The whole store as the state of a vuer client with this session id. Its snapshot is the
    /// base, and its journal has every other entry, in the law's order, all in memory.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn client_state(&self, session_id: &str) -> Result<ClientState> {
        client_state(&self.head(), session_id)
    }

    /// Takes a server's `snapshot` as the base and its `journal` as acknowledged entries, all or
    /// nothing. The local messages that the server lacks stay, in their outboxes too. The others
    /// are folded, and graphs from before this call can no longer be built.
    ///
    /// Returns a new receipt for each local message that stays. One that is
    /// [`behind_base`](Receipt::behind_base), or has a note, may have another effect on the server.
    /// To rule that out, give the server's [`base`](Self::base) and all its entries.
    ///
    /// # Errors
    /// [`Pruned`](Error::Pruned) if the server lacks a message that is folded here,
    /// [`Conflict`](Error::Conflict), [`Malformed`](Error::Malformed), and
    /// [those of every write](Self#errors-of-every-write).
    pub fn init_from_server(
        &self,
        snapshot: Snapshot,
        journal: impl IntoIterator<Item = JournalEntry>,
    ) -> Result<Vec<Receipt>> {
        let journal =
            journal.into_iter().map(|entry| JournalEntry { ack: true, ..entry }).collect();
        self.drain()?;
        let given = ClientState { journal, ..ClientState::new("", snapshot) };
        replace_base::run(self.engine(), &given).inspect(|_| self.engine().wake())
    }

    /// Makes a new store at `path`, whole or not at all, from a vuer client's state. Its snapshot
    /// becomes the base, its journal keeps acks and undo marks, and its pending edits become one
    /// message in its outbox. [`ClientState::from_saved`] reads a saved one.
    ///
    /// # Errors
    /// [`AlreadyExists`](Error::AlreadyExists), [`NotAStore`](Error::NotAStore),
    /// [`Conflict`](Error::Conflict), [`Malformed`](Error::Malformed) or [`Io`](Error::Io).
    pub fn import(path: impl AsRef<Path>, state: ClientState) -> Result<Imported> {
        let draft = Self::in_memory()?;
        replace_base::run(draft.engine(), &state)?;
        let (session, ops) = (state.session_id.into(), state.edits.ops);
        let edits = Draft { session, ops, description: None, unacked: true };
        let pending = (!edits.ops.is_empty()).then(|| draft.author(edits)).transpose()?;
        draft.backup(&path)?;
        let mut differences = state.graph.diff(&draft.graph());
        differences.retain(|change| match (&change.before, &change.after) {
            (Some(theirs), Some(ours)) => !look_alike(theirs, ours),
            _ => true,
        });
        Ok(Imported { store: Self::open(path)?, differences, pending })
    }

    /// Copies everything that is durable to a new store at `path`, whole or not at all, and returns
    /// the copy's position. Writers go on meanwhile.
    ///
    /// A restored copy does not know the ids that its sessions used afterwards. Catch it up from a
    /// peer before they edit again, or give them new session ids.
    ///
    /// # Errors
    /// [`AlreadyExists`](Error::AlreadyExists), [`NotAStore`](Error::NotAStore),
    /// [`Io`](Error::Io), or a failure to read history.
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<u64> {
        // A store that refuses writes is the one that most needs a copy.
        let _ = self.drain();
        let state = self.head();
        new_history::back_up(
            &state,
            &Folder::new(self.engine().options.disk.clone(), path.as_ref())?,
        )?;
        Ok(state.ledger.count)
    }
}

fn base(state: &State) -> Result<Snapshot> {
    Ok(Snapshot {
        vector_clock: state.ledger.base.clock.clone(),
        lamport_time: state.ledger.base.lamport_time,
        missing: state.ledger.base.ids.gaps(),
        ..Snapshot::new(state.base_graph()?)
    })
}

pub(crate) fn client_state(state: &State, session_id: &str) -> Result<ClientState> {
    let ledger = &state.ledger;
    let records = Sorted::new(&state.log, None, ledger.count)?;
    Ok(ClientState {
        graph: state.graph().clone(),
        journal: records
            .map(|record| Ok(Entry::of(record?, state).into()))
            .collect::<Result<_>>()?,
        lamport_time: ledger.lamport_time,
        vector_clock: ledger.clock.clone(),
        ..ClientState::new(session_id, base(state)?)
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
