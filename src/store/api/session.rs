//! [`Session`]: one editor's pending edits, outbox and undo stack.

use std::fmt;

use super::exchange::client_state;
use super::store::Store;
use crate::apply::dispatch::{OperationMeta, apply, apply_strictly};
use crate::error::{Malformed, Result};
use crate::model::Str;
use crate::model::graph::SceneGraph;
use crate::model::ids::{Id, IdSet};
use crate::model::limits::{MAX_MESSAGE_BYTES, too_large};
use crate::model::message::Message;
use crate::model::operation::Operation;
use crate::model::state::{ClientState, EditBuffer};
use crate::store::engine::admit::Draft;
use crate::store::engine::receipt::Receipt;
use crate::store::state::State;
use crate::store::state::undo::Step;
use crate::sync::Mutex;

/// One editor of a store. It turns edits into messages, and numbers them.
///
/// Edits are private, and only in memory, until [`commit`](Self::commit). Everything else (the
/// sequence, the clocks, the outbox, undo and redo) follows from the store, so a session with the
/// same id resumes after any restart. Every replica needs a session id of its own.
///
/// ```
/// use scenelog::{Operation, Store};
///
/// let store = Store::in_memory()?;
/// let mut robot = store.session("robot")?;
/// robot.edit(Operation::node_insert("arm", "Group"))?;
/// robot.edit(Operation::vector3_set("arm", "position", [0.0, 1.0, 0.0]))?;
/// robot.commit_with("Add the arm")?;
/// assert!(store.graph().has_node("arm"));
///
/// robot.undo()?;
/// assert!(!store.graph().has_node("arm"));
/// # Ok::<(), scenelog::Error>(())
/// ```
pub struct Session {
    store: Store,
    id: Str,
    pending: Vec<Operation>,
    pending_bytes: usize,
    preview: Mutex<Option<Preview>>,
}

/// The pending edits applied to one graph of the store's. It serves until the store changes.
struct Preview {
    stored: SceneGraph,
    edited: SceneGraph,
}

impl Session {
    pub(super) fn new(store: Store, id: &str) -> Result<Self> {
        store.shared().claim_session(id)?;
        Ok(Self {
            store,
            id: id.into(),
            pending: Vec::new(),
            pending_bytes: 0,
            preview: Mutex::default(),
        })
    }

    /// The session's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The store that it edits.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The store's current graph, with the pending edits on top.
    pub fn graph(&self) -> SceneGraph {
        self.graph_on(&self.store.shared().head())
    }

    /// The edits that wait for a commit.
    pub fn pending(&self) -> &[Operation] {
        &self.pending
    }

    /// Adds an edit to the pending ones.
    ///
    /// An insert neither moves a node nor brings a removed one back. The first that tries either
    /// gives a [warning](Store::take_warnings), as does the first replace that cannot attach its node.
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) or [`CannotApply`](crate::Error::CannotApply), or
    /// the reason why the store takes no writes. Nothing is added then.
    pub fn edit(&mut self, op: Operation) -> Result<()> {
        self.edit_batch([op])
    }

    /// Adds all of `ops` to the pending edits, or none.
    ///
    /// # Errors
    /// As [`edit`](Self::edit).
    pub fn edit_batch(&mut self, ops: impl IntoIterator<Item = Operation>) -> Result<()> {
        self.store.shared().engine().check_writable()?;
        let (mut ops, state) = (Vec::from_iter(ops), self.store.shared().head());
        let (mut graph, meta) = (self.graph_on(&state), self.next_meta(&state));
        let (mut bytes, mut notes) = (self.pending_bytes, Vec::new());
        for (index, op) in ops.iter().enumerate() {
            bytes += op.validate().map_err(|fault| fault.in_operation(index))?;
            if op.otype().is_meta() {
                let cause = "an undo or a redo is not an edit; call undo or redo";
                return Err(Malformed::new("otype", cause).in_operation(index).into());
            }
            if bytes > MAX_MESSAGE_BYTES {
                return Err(too_large().noting("commit the pending edits first").into());
            }
            // These are never skipped, but may do less than they say.
            if op.otype().may_create() {
                notes.extend(apply(&mut graph, op, meta.stamp()).map(|note| (op, note)));
            } else {
                apply_strictly(&mut graph, op, meta.stamp())?;
            }
        }
        let warnings = self.store.shared().engine().warnings();
        notes.into_iter().for_each(|(op, note)| warnings.note_edit(op, note));
        self.pending.append(&mut ops);
        self.pending_bytes = bytes;
        *self.preview.lock() = Some(Preview { stored: state.graph().clone(), edited: graph });
        Ok(())
    }

    /// Drops the pending edits. What others wrote meanwhile stays.
    pub fn cancel(&mut self) {
        (self.pending, self.pending_bytes, *self.preview.lock()) = Default::default();
    }

    /// Stores the pending edits, durably, as one message, and puts it in the outbox. `None` if no
    /// edit is pending.
    ///
    /// # Errors
    /// [Those of every write](Store#errors-of-every-write). The edits then stay pending.
    pub fn commit(&mut self) -> Result<Option<Receipt>> {
        self.commit_as(None)
    }

    /// As [`commit`](Self::commit), with a description that the [`Entry`](crate::Entry) keeps. It
    /// is not part of the message, so peers do not see it.
    ///
    /// # Errors
    /// As `commit`, and [`Malformed`](crate::Error::Malformed) for a description past 64 MiB.
    pub fn commit_with(&mut self, description: impl AsRef<str>) -> Result<Option<Receipt>> {
        if description.as_ref().len() > MAX_MESSAGE_BYTES {
            return Err(too_large().within("description").into());
        }
        self.commit_as(Some(description.as_ref()))
    }

    fn commit_as(&mut self, description: Option<&str>) -> Result<Option<Receipt>> {
        if self.pending.is_empty() {
            return self.store.shared().drain().map(|()| None);
        }
        let (session, ops) = (self.id.clone(), self.pending.clone());
        let description = description.map(Into::into);
        let receipt =
            self.store.shared().author(Draft { session, ops, description, unacked: true })?;
        self.cancel();
        Ok(Some(receipt))
    }

    /// Stores a peer's message, as [`Store::append`] does. An echo of this session's own message
    /// acknowledges it.
    ///
    /// # Errors
    /// As `Store::append`.
    pub fn receive(&self, message: Message) -> Result<Receipt> {
        self.store.append(message)
    }

    /// Takes a message out of the outbox, as [`Store::ack`] does.
    ///
    /// # Errors
    /// As `Store::ack`.
    pub fn ack(&self, message_id: &str) -> Result<bool> {
        self.store.ack(message_id)
    }

    /// This session's messages that no peer has acknowledged, oldest first. Undone ones are among
    /// them, since a peer needs them for a redo.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn outbox(&self) -> Result<Vec<Message>> {
        let state = self.store.shared().head();
        let mut messages = state.find(self.waiting(&state))?;
        messages.retain(|message| message.session_id() == self.id);
        messages.sort_by(|a, b| a.key().cmp(b.key()));
        Ok(messages)
    }

    /// How many messages [`outbox`](Self::outbox) has, usually without reading them.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn outbox_len(&self) -> Result<usize> {
        let ids = self.waiting(&self.store.shared().head());
        let is_own =
            ids.free().next().is_none() && ids.ranges().all(|(prefix, ..)| prefix == self.id);
        Ok(if is_own { ids.len() as usize } else { self.outbox()?.len() })
    }

    /// The unacknowledged ids that may be this session's.
    fn waiting(&self, state: &State) -> IdSet {
        let (ledger, mut ids) = (&state.ledger, IdSet::default());
        // Only an import brings ids that do not start with their session's.
        for (prefix, first, last) in ledger.unacked.ranges() {
            if prefix == self.id || !ledger.has_session(prefix) {
                ids.insert_range(prefix, first, last);
            }
        }
        ids.extend(ledger.unacked.free().map(Id::Free));
        ids
    }

    /// Undoes this session's last edit that is not undone, and returns the receipt of the meta
    /// message, which goes into the outbox. `None` if there is none. Pending edits are committed
    /// first, and so are what is undone.
    ///
    /// # Errors
    /// [Those of every write](Store#errors-of-every-write).
    pub fn undo(&mut self) -> Result<Option<Receipt>> {
        if !self.pending.is_empty() {
            self.commit()?;
        }
        self.store.shared().step(Step::Undo, &self.id, true)
    }

    /// Brings back the edit that was undone last. `None` if there is none, or if the session has
    /// committed an edit since. Pending edits stay pending.
    ///
    /// # Errors
    /// [Those of every write](Store#errors-of-every-write).
    pub fn redo(&mut self) -> Result<Option<Receipt>> {
        self.store.shared().step(Step::Redo, &self.id, true)
    }

    /// Whether [`undo`](Self::undo) has anything to undo.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn can_undo(&self) -> Result<bool> {
        Ok(!self.pending.is_empty()
            || Step::Undo.operation(&self.store.shared().head(), &self.id)?.is_some())
    }

    /// Whether [`redo`](Self::redo) has anything to bring back.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn can_redo(&self) -> Result<bool> {
        Ok(Step::Redo.operation(&self.store.shared().head(), &self.id)?.is_some())
    }

    /// As [`Store::client_state`], with the pending edits.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn state(&self) -> Result<ClientState> {
        let state = self.store.shared().head();
        let start_graph = (!self.pending.is_empty()).then(|| state.graph().clone());
        let edits = EditBuffer { ops: self.pending.clone(), start_graph };
        Ok(ClientState { graph: self.graph_on(&state), edits, ..client_state(&state, &self.id)? })
    }

    /// What the next commit would stamp its operations with.
    fn next_meta(&self, state: &State) -> OperationMeta {
        let clock = state.ledger.clock.incremented(&self.id);
        OperationMeta { clock, ..OperationMeta::new(state.ledger.lamport_time + 1, self.id()) }
    }

    fn graph_on(&self, state: &State) -> SceneGraph {
        let mut graph = state.graph().clone();
        if self.pending.is_empty() {
            return graph;
        }
        let mut preview = self.preview.lock();
        if let Some(preview) = preview.as_ref().filter(|preview| preview.stored.is_same(&graph)) {
            return preview.edited.clone();
        }
        // An edit that a peer's change has made impossible is skipped, as it will be once stored.
        let meta = self.next_meta(state);
        self.pending.iter().for_each(|op| _ = apply(&mut graph, op, meta.stamp()));
        *preview = Some(Preview { stored: state.graph().clone(), edited: graph.clone() });
        graph
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.store.shared().release_session(&self.id);
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.id)
            .field("pending", &self.pending)
            .finish_non_exhaustive()
    }
}
