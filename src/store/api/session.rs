//! [`Session`]: one editor's pending edits, outbox and undo stack.

use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::commit_options::CommitOptions;
use super::exchange::client_state;
use super::pending::{Editor, Pending};
use super::preview::Preview;
use super::store::Store;
use crate::apply::dispatch::{apply, apply_strictly};
use crate::collections::Str;
use crate::error::{Error, Malformed, Result};
use crate::limits::{Size, object_items};
use crate::message::{Id, IdSet, Message, Operation, VectorClock};
use crate::platform::locks::Mutex;
use crate::platform::wall_clock::now;
use crate::scene::{ClientState, EditBuffer, SceneGraph};
use crate::store::engine::{Deferred, DeferredDraft, Draft, Receipt, Request};
use crate::store::state::State;
use crate::store::state::undo::UndoStep;
use crate::time::marks;
use crate::time::unit::likely_time;
use crate::value::size::count_items;

/// The most bytes that a message takes, apart from its operations, session id and clock.
const ENVELOPE_BYTES: usize = 128;
/// A timestamp within this many milliseconds of the wall clock is taken to be that clock's.
const WALL_CLOCK_TOLERANCE: f64 = 1000.0;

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
    pending: Pending,
    is_by_thread: bool,
    /// The timestamp of its last message, unless that was the wall clock's.
    last_timestamp: Option<f64>,
    preview: Mutex<Preview>,
    /// Gets the receipts of deferred commits.
    listener: Option<Sender<Receipt>>,
}

impl Session {
    /// The session's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The store that it edits.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The store's current graph, with this session's deferred commits and pending edits on top.
    pub fn graph(&self) -> SceneGraph {
        self.view().1
    }

    /// The edits that wait for a commit.
    pub fn pending(&self) -> &[Operation] {
        self.pending.ops()
    }

    /// Makes a session that threads can share behind a lock. A commit then takes the calling
    /// thread's edits, with any earlier ones that they depend on, so that each thread's samples
    /// keep their own timestamps. [`cancel`](Self::cancel) drops only that thread's edits. If the
    /// thread has no edits, both act on all of them.
    #[must_use]
    pub fn by_thread(mut self) -> Self {
        self.is_by_thread = true;
        self
    }

    fn editor(&self) -> Editor {
        self.is_by_thread.then(|| std::thread::current().id())
    }

    /// Adds an edit to the pending ones.
    ///
    /// An insert neither moves a node nor brings a removed one back. The first that tries either
    /// gives a [warning](Store::take_warnings), as does the first replace that cannot attach its
    /// node.
    ///
    /// # Errors
    /// [`Malformed`](Error::Malformed), also if the pending edits would no longer fit one
    /// message; [`CannotApply`](Error::CannotApply); or the reason why the store takes no
    /// writes. Nothing is added then.
    pub fn edit(&mut self, op: Operation) -> Result<()> {
        self.edit_batch([op])
    }

    /// Adds all of `ops` to the pending edits, or none.
    ///
    /// # Errors
    /// As [`edit`](Self::edit).
    pub fn edit_batch(&mut self, ops: impl IntoIterator<Item = Operation>) -> Result<()> {
        self.store.0.engine.check_writable()?;
        let (state, mut graph) = self.view();
        let meta = self.preview.lock().next_meta(&state, &self.id);
        let (mut added, mut notes) = (Vec::new(), Vec::new());
        let mut own_size = envelope(&self.id, &meta.clock);
        // Each is measured before the next is drawn, since `ops` may have no end.
        for (index, op) in ops.into_iter().enumerate() {
            let size = edit_size(&op).map_err(|fault| fault.in_operation(index))?;
            own_size = (own_size + size).check()?;
            // These are never skipped, but may do less than they say.
            if op.otype().may_create() {
                notes.extend(apply(&mut graph, &op, meta.context()).map(|note| (index, note)));
            } else {
                apply_strictly(&mut graph, &op, meta.context())?;
            }
            added.push((op, size));
        }
        let whole = own_size + self.pending.size();
        whole.check().map_err(|fault| fault.noting("commit the pending edits first"))?;
        let (warnings, editor) = (&self.store.0.engine.warnings, self.editor());
        notes.into_iter().for_each(|(index, note)| warnings.note_edit(&added[index].0, note));
        added.into_iter().for_each(|(op, size)| self.pending.push(editor, op, size));
        self.preview.lock().cache(&state, graph);
        Ok(())
    }

    /// Drops the pending edits. What others wrote meanwhile stays, and so do deferred commits.
    pub fn cancel(&mut self) {
        self.pending.remove(&self.pending.made_by(self.editor()));
        self.preview.lock().forget();
    }

    /// Stores the pending edits, durably, as one message, and puts it in the outbox. `None` if no
    /// edit is pending.
    ///
    /// # Errors
    /// [Those of every write](Store#errors-of-every-write). The edits then stay pending.
    pub fn commit(&mut self) -> Result<Option<Receipt>> {
        self.commit_with_options(CommitOptions::new())
    }

    /// As [`commit`](Self::commit), with a description that the [`Entry`](crate::Entry) keeps. It
    /// is not part of the message, so peers do not see it.
    ///
    /// # Errors
    /// As `commit`, and [`Malformed`](Error::Malformed) for a description past 64 MiB.
    pub fn commit_with(&mut self, description: impl AsRef<str>) -> Result<Option<Receipt>> {
        self.commit_with_options(CommitOptions::new().description(description))
    }

    /// As [`commit`](Self::commit), with a timestamp or other options.
    ///
    /// # Errors
    /// As `commit`, and [`Malformed`](Error::Malformed) for a timestamp that is not finite, or
    /// a description past 64 MiB.
    pub fn commit_with_options(&mut self, options: CommitOptions) -> Result<Option<Receipt>> {
        let taken = self.pending.to_commit(self.editor());
        let draft = options.draft(self.id.clone(), self.pending.get(&taken).0)?;
        if draft.ops.is_empty() {
            return self.store.0.drain().map(|()| None);
        }
        let receipt = self.author(draft)?;
        self.pending.remove(&taken);
        self.preview.lock().forget();
        Ok(Some(receipt))
    }

    /// Queues the pending edits as one message, and returns **before it is durable**. It is stored
    /// within milliseconds, and at the latest when [`Store::flush`] or any other write returns.
    ///
    /// It stays in this session's [`graph`](Self::graph). It gets its id, and reaches the store's
    /// graph and subscribers, when it is durable; any other read waits for that. Commits keep their
    /// order, so a crash loses only the last ones. The queue is bounded, so this waits if the disk
    /// falls behind.
    ///
    /// ```
    /// use scenelog::{CommitOptions, Operation, Store};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("lab.scenelog");
    /// let store = Store::open(path)?;
    /// let mut robot = store.session("robot")?;
    /// for tick in 0..1000 {
    ///     robot.edit(Operation::number_set("scene", "tick", tick))?;
    ///     robot.commit_deferred(CommitOptions::new().timestamp(1.76e12 + f64::from(tick)))?;
    /// }
    /// store.flush()?;
    /// assert_eq!(store.position(), 1000);
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`commit_with_options`](Self::commit_with_options). If it cannot be stored later, the
    /// store refuses writes, and the next one says why.
    pub fn commit_deferred(&mut self, options: CommitOptions) -> Result<()> {
        let taken = self.pending.to_commit(self.editor());
        let (ops, bytes) = self.pending.get(&taken);
        let may_reorder = taken.is_partial() && ops.iter().any(|op| op.otype().is_structural());
        let draft = options.draft(self.id.clone(), ops)?;
        if draft.ops.is_empty() {
            return self.store.0.engine.check_writable();
        }
        self.defer(draft, bytes)?;
        self.pending.remove(&taken);
        if may_reorder {
            self.preview.lock().forget();
        }
        Ok(())
    }

    /// `bytes` is the size of its operations.
    fn defer(&mut self, mut draft: Draft, bytes: usize) -> Result<()> {
        let given = draft.timestamp;
        draft.timestamp.get_or_insert_with(now);
        let bytes = bytes + draft.description.as_deref().map_or(0, str::len) + ENVELOPE_BYTES;
        let deferred = DeferredDraft::new(draft, bytes as u64, self.listener.clone());
        self.store.0.defer(Deferred::Draft(deferred.clone()))?;
        self.preview.lock().push(deferred);
        self.note_timestamp(given);
        Ok(())
    }

    fn author(&mut self, draft: Draft) -> Result<Receipt> {
        let given = draft.timestamp;
        self.store.0.author(draft).inspect(|_| self.note_timestamp(given))
    }

    /// Returns a channel that gets the receipt of each later deferred commit or mark, in order,
    /// once it is durable. It replaces any earlier channel. Receipts wait in it without a limit.
    pub fn deferred_receipts(&mut self) -> Receiver<Receipt> {
        let (sender, receiver) = channel();
        self.listener = Some(sender);
        receiver
    }

    /// Stores a label for this moment, such as `"episode 3"`, which [`Store::marks`] lists. It is a
    /// message of its own, so it travels with the others, and can be undone. Pending edits stay
    /// pending.
    ///
    /// # Errors
    /// As [`commit_with_options`](Self::commit_with_options).
    pub fn mark(&mut self, label: impl AsRef<str>, options: CommitOptions) -> Result<Receipt> {
        self.author(self.draft_mark(label.as_ref(), options)?)
    }

    /// As [`mark`](Self::mark), but queued as by [`commit_deferred`](Self::commit_deferred).
    ///
    /// # Errors
    /// As `commit_deferred`.
    pub fn mark_deferred(&mut self, label: impl AsRef<str>, options: CommitOptions) -> Result<()> {
        self.defer(self.draft_mark(label.as_ref(), options)?, label.as_ref().len())?;
        self.preview.lock().forget();
        Ok(())
    }

    fn draft_mark(&self, label: &str, options: CommitOptions) -> Result<Draft> {
        Size { bytes: label.len(), items: 0 }.check()?;
        self.on_own_clock(options).draft(self.id.clone(), marks::operations(&self.graph(), label))
    }

    /// Gives a mark, an undo or a redo the session's last timestamp, so it lies among the samples.
    fn on_own_clock(&self, mut options: CommitOptions) -> CommitOptions {
        options.timestamp = options.timestamp.or(self.last_timestamp);
        options
    }

    fn note_timestamp(&mut self, given: Option<f64>) {
        self.last_timestamp =
            given.filter(|given| (likely_time(*given) - now()).abs() > WALL_CLOCK_TOLERANCE);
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
    /// them, since a peer needs them for a redo. Asking for them shows that [there is a
    /// peer](Self::expect_peer).
    ///
    /// # Errors
    /// A failure to read history.
    pub fn outbox(&self) -> Result<Vec<Message>> {
        // A store that takes no writes prunes nothing, and can still be read.
        let _ = self.expect_peer();
        self.read_outbox()
    }

    /// Says that a peer waits for this session's messages, so that
    /// [`Retention::bytes`](crate::Retention::bytes) drops none of its outbox. The store remembers
    /// that. Reading the outbox has the same effect, and so does an acknowledgement. Outboxes from
    /// older formats are assumed to have a peer.
    ///
    /// # Errors
    /// [Those of every write](Store#errors-of-every-write).
    pub fn expect_peer(&self) -> Result<()> {
        let shared = &self.store.0;
        if !shared.head().ledger.sessions.with_peer.contains(&self.id) {
            shared.submit(Request::Peer(self.id.clone()))?;
        }
        Ok(())
    }

    fn read_outbox(&self) -> Result<Vec<Message>> {
        let state = self.store.0.caught_up();
        let mut messages = state.find(self.waiting(&state).without(&state.ledger.base.ids))?;
        messages.extend(state.ledger.copies().cloned());
        messages.retain(|message| message.session_id() == self.id);
        messages.sort_by(|a, b| a.key().cmp(b.key()));
        Ok(messages)
    }

    /// How many messages [`outbox`](Self::outbox) has, usually without reading them.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn outbox_len(&self) -> Result<usize> {
        let ids = self.waiting(&self.store.0.caught_up());
        let is_own =
            ids.free().next().is_none() && ids.ranges().all(|(prefix, ..)| prefix == self.id);
        Ok(if is_own { ids.len() as usize } else { self.read_outbox()?.len() })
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
    /// message, which goes into the outbox. Returns `None` if there is nothing to undo. Any pending
    /// edits are committed first, so it is they that are undone.
    ///
    /// # Errors
    /// [Those of every write](Store#errors-of-every-write).
    pub fn undo(&mut self) -> Result<Option<Receipt>> {
        self.undo_with_options(CommitOptions::new())
    }

    /// As [`undo`](Self::undo), with a timestamp or other options. The commit of any pending edits
    /// gets them too, except for the description.
    ///
    /// # Errors
    /// As [`commit_with_options`](Self::commit_with_options).
    pub fn undo_with_options(&mut self, options: CommitOptions) -> Result<Option<Receipt>> {
        self.commit_and_undo(options).map(|[_, undo]| undo)
    }

    /// As `undo_with_options`, and returns the receipts of both the commit and the undo.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn commit_and_undo(&mut self, options: CommitOptions) -> Result<[Option<Receipt>; 2]> {
        let options = self.on_own_clock(options);
        let commit = match self.pending().is_empty() {
            true => None,
            false => self.commit_with_options(options.without_description())?,
        };
        Ok([commit, self.undo_or_redo(UndoStep::Undo, options)?])
    }

    /// Brings back the edit that was undone last. `None` if there is none, or if the session has
    /// committed an edit since. Pending edits stay pending.
    ///
    /// # Errors
    /// [Those of every write](Store#errors-of-every-write).
    pub fn redo(&mut self) -> Result<Option<Receipt>> {
        self.redo_with_options(CommitOptions::new())
    }

    /// As [`redo`](Self::redo), with a timestamp or other options.
    ///
    /// # Errors
    /// As [`commit_with_options`](Self::commit_with_options).
    pub fn redo_with_options(&mut self, options: CommitOptions) -> Result<Option<Receipt>> {
        self.undo_or_redo(UndoStep::Redo, self.on_own_clock(options))
    }

    fn undo_or_redo(&mut self, step: UndoStep, options: CommitOptions) -> Result<Option<Receipt>> {
        let given = options.timestamp;
        let receipt = self.store.0.undo_or_redo(step, &self.id, true, options)?;
        Ok(receipt.inspect(|_| self.note_timestamp(given)))
    }

    /// Whether [`undo`](Self::undo) has anything to undo.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn can_undo(&self) -> Result<bool> {
        Ok(!self.pending().is_empty()
            || self.has_unwritten()
            || UndoStep::Undo.operation(&self.store.0.head(), &self.id)?.is_some())
    }

    /// Whether [`redo`](Self::redo) has anything to bring back.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn can_redo(&self) -> Result<bool> {
        Ok(!self.has_unwritten()
            && UndoStep::Redo.operation(&self.store.0.head(), &self.id)?.is_some())
    }

    /// As [`Store::client_state`], with the pending edits. It waits for deferred commits.
    ///
    /// # Errors
    /// A failure to store those, or to read history.
    pub fn state(&self) -> Result<ClientState> {
        if self.has_unwritten() {
            // They would be in the graph, but neither in the journal nor among the edits.
            self.store.0.drain()?;
        }
        let (state, graph) = self.view();
        let start_graph = (!self.pending().is_empty()).then(|| state.graph().clone());
        let edits = EditBuffer { ops: self.pending().to_vec(), start_graph };
        Ok(ClientState { graph, edits, ..client_state(&state, &self.id)? })
    }

    /// The store's state, and what this session sees on top of it.
    fn view(&self) -> (Arc<State>, SceneGraph) {
        // In this order, no thread gives the preview an older state than another has.
        let (mut preview, state) = (self.preview.lock(), self.store.0.head());
        let graph = preview.graph(&state, &self.id, self.pending());
        (state, graph)
    }

    fn has_unwritten(&self) -> bool {
        self.preview.lock().catch_up(&self.store.0.head())
    }
}

/// The most that a message of `session` with this clock takes beside its operations.
fn envelope(session: &str, clock: &VectorClock) -> Size {
    // A string's header and a count take at most 14 bytes.
    let entries: usize = clock.iter().map(|(session, _)| session.len() + 14).sum();
    Size { bytes: ENVELOPE_BYTES + 2 * session.len() + entries, items: object_items(clock.len()) }
}

/// Checks `op` as an edit, and measures it.
fn edit_size(op: &Operation) -> Result<Size, Malformed> {
    let bytes = Size { bytes: op.validate()?, items: 0 }.check()?.bytes;
    if op.otype().is_meta() {
        return Err(Malformed::new("otype", "an undo or a redo is not an edit; call undo or redo"));
    }
    Ok(Size { bytes, items: count_items(op.value()) })
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.has_unwritten() {
            // The next session with this id must see them. A failure shows at the next write.
            let _ = self.store.0.drain();
        }
        self.store.0.sessions.lock().remove(&self.id);
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.id)
            .field("pending", &self.pending())
            .finish_non_exhaustive()
    }
}

impl Store {
    /// Starts or resumes the session with this id. It keeps the store open while it lives.
    ///
    /// # Errors
    /// [`SessionInUse`](Error::SessionInUse) while another [`Session`] has the id.
    pub fn session(&self, id: impl AsRef<str>) -> Result<Session> {
        let id = id.as_ref();
        if !self.0.sessions.lock().insert(id.into()) {
            return Err(Error::SessionInUse { id: id.into() });
        }
        Ok(Session {
            store: self.clone(),
            id: id.into(),
            pending: Pending::default(),
            is_by_thread: false,
            last_timestamp: None,
            preview: Mutex::default(),
            listener: None,
        })
    }

    /// Starts or resumes a session for a program that has no id to give: the first of the store's
    /// own ids that starts with `name` and is not in use.
    ///
    /// Those ids are bound to this folder and to this boot of the machine. So one run after another
    /// resumes one session, and clocks stay short, while a copy or a restored disk never gives a
    /// message an id that another has. On systems other than Linux and macOS, each open has new
    /// ones.
    ///
    /// # Errors
    /// As [`session`](Self::session), but never for an id that is in use.
    pub fn local_session(&self, name: &str) -> Result<Session> {
        let first = self.0.local_id(name);
        let (mut session, mut number) = (self.session(&first), 1);
        while matches!(session, Err(Error::SessionInUse { .. })) {
            number += 1;
            session = self.session(format!("{first}-{number}"));
        }
        session
    }
}
