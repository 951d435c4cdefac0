//! [`Session`]: one editor's pending edits, commits and undo stack.

use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use super::commit_options::CommitOptions;
use super::exchange::client_state;
use super::logger::{ENVELOPE_BYTES, Logger};
use super::pending::{EditSelection, Editor, Pending};
use super::store::Store;
use super::typist::Typist;
use crate::apply::Note;
use crate::apply::dispatch::{apply, apply_strictly};
use crate::error::{Error, Result};
use crate::limits::Size;
use crate::message::{OpType, Operation};
use crate::scene::{ClientState, EditBuffer, SceneGraph};
use crate::storage::io::claims::{Holder, Subject};
use crate::store::engine::lag::Shown;
use crate::store::engine::{Draft, Receipt};
use crate::store::state::State;
use crate::store::state::undo::UndoStep;
use crate::time::marks;
use crate::value::Value;

/// Each with the index of its operation.
type Notes = Vec<(usize, Note)>;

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
    pub(super) logger: Arc<Logger>,
    pending: Pending,
    typist: Typist,
    is_by_thread: bool,
}

impl Session {
    /// The session's id.
    pub fn id(&self) -> &str {
        &self.logger.id
    }

    /// The store that it edits.
    pub fn store(&self) -> &Store {
        &self.logger.store
    }

    /// The store's current graph, with this session's deferred commits and pending edits on top.
    pub fn graph(&self) -> SceneGraph {
        self.logger.store.0.engine.catch_up_quickly();
        self.logger.store.0.engine.show_own_writes(Shown::Unpreviewed);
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
    /// node. A text edit gains the ids of the characters that it means in [`graph`](Self::graph),
    /// so that concurrent edits do not shift it.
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
        self.logger.store.0.engine.check_writable()?;
        let (mut added, mut own_size) = (Vec::new(), self.envelope());
        // Each is measured before the next is drawn, since `ops` may have no end.
        for (index, op) in ops.into_iter().enumerate() {
            let size = op.edit_size().map_err(|fault| fault.in_operation(index))?;
            own_size = (own_size + size).check()?;
            added.push((op, size));
        }
        let logger = self.logger.clone();
        let engine = &logger.store.0.engine;
        if engine.lacks_own_writes(Shown::Unpreviewed) {
            engine.catch_up_quickly();
        }
        let (state, graph, notes) = self.try_edits(&mut added).or_else(|error| {
            // The node may come from a sample that is queued, or from another process.
            let may_be_behind = engine.is_client() || engine.has_deferred();
            if !may_be_behind || !matches!(error, Error::CannotApply { .. }) {
                return Err(error);
            }
            self.logger.store.0.caught_up();
            self.try_edits(&mut added)
        })?;
        notes
            .into_iter()
            .for_each(|(index, note)| engine.warnings.note_edit(&added[index].0, note));
        let editor = self.editor();
        for (op, size) in added {
            if op.otype == OpType::NodeInsert {
                let bare = || Operation { value: Value::Null, ..op.clone() };
                self.logger.inserts.lock().entry(op.key.clone()).or_insert_with(bare);
            }
            self.pending.push(editor, op, size);
        }
        self.logger.preview.lock().cache(&state, graph);
        Ok(())
    }

    fn envelope(&self) -> Size {
        Size::of_bytes(ENVELOPE_BYTES + 2 * self.logger.id.len())
    }

    /// Applies edits to what the session sees, and returns their notes too. Text edits gain their ids.
    fn try_edits(
        &mut self,
        edits: &mut [(Operation, Size)],
    ) -> Result<(Arc<State>, SceneGraph, Notes)> {
        let ((state, mut graph), mut notes) = (self.view(), Vec::new());
        let meta = self.logger.preview.lock().next_meta(&state, &self.logger.id);
        let mut size = self.envelope() + meta.clock.size();
        for (index, (op, own_size)) in edits.iter_mut().enumerate() {
            if self.typist.add_ids(op, &graph, &meta) {
                *own_size = op.edit_size().map_err(|fault| fault.in_operation(index))?;
            }
            size = (size + *own_size).check()?;
            // These are never skipped, but may do less than they say.
            if op.otype().may_create() {
                notes.extend(apply(&mut graph, op, meta.context()).map(|note| (index, note)));
            } else {
                apply_strictly(&mut graph, op, meta.context())?;
            }
        }
        let whole = size + self.pending.size();
        whole.check().map_err(|fault| fault.noting("commit the pending edits first"))?;
        Ok((state, graph, notes))
    }

    /// Drops the pending edits. What others wrote meanwhile stays, and so do deferred commits.
    pub fn cancel(&mut self) {
        self.remove_pending(&self.pending.made_by(self.editor()));
        self.logger.preview.lock().forget();
    }

    fn remove_pending(&mut self, selection: &EditSelection) {
        self.pending.remove(selection);
        let inserts = self.pending().iter().filter(|op| op.otype == OpType::NodeInsert);
        let mut before = self.logger.inserts.lock();
        *before = inserts.filter_map(|op| before.remove_entry(&op.key)).collect();
    }

    /// Stores the pending edits, durably, as one message, and puts it in the outbox. `None` if no
    /// edit is pending.
    ///
    /// # Errors
    /// [Those of every write](Store#errors-of-every-write). The edits then stay pending,
    /// unless the commit is [`Unconfirmed`](Error::Unconfirmed), and so still queued.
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
        let draft = options.draft(self.logger.id.clone(), self.pending.get(&taken).0)?;
        if draft.ops.is_empty() {
            return self.logger.store.0.drain().map(|()| None);
        }
        let receipt = self.logger.author(draft);
        if let Ok(_) | Err(Error::Unconfirmed { .. }) = receipt {
            self.remove_pending(&taken);
            // A client's preview now has the commit, and so shows what it did.
            if taken.is_partial() || !self.logger.store.0.engine.is_client() {
                self.logger.preview.lock().forget();
            }
        }
        receipt.map(Some)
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
        let (ops, size) = self.pending.get(&taken);
        let may_reorder = taken.is_partial() && ops.iter().any(|op| op.otype().is_structural());
        let draft = options.draft(self.logger.id.clone(), ops)?;
        if draft.ops.is_empty() {
            return self.logger.store.0.engine.check_writable();
        }
        self.defer(draft, size)?;
        self.remove_pending(&taken);
        if may_reorder {
            self.logger.preview.lock().forget();
        }
        Ok(())
    }

    /// `size` is that of its operations.
    fn defer(&mut self, draft: Draft, size: Size) -> Result<()> {
        let deferred = self.logger.defer(draft, size, true)?;
        self.logger.add_to_preview(deferred);
        Ok(())
    }

    /// Stores one sample: a message of its own that sets these properties of the node `key`. Any
    /// thread may call it, and pending edits stay pending.
    ///
    /// If the node is missing or removed, the message first creates it, with the tag `$log` and no
    /// parent, or with those of its pending insert. Each value picks its operation, and a later sample replaces it whole.
    ///
    /// ```
    /// use scenelog::{CommitOptions, Store, Value};
    ///
    /// let store = Store::in_memory()?;
    /// let robot = store.session("robot")?;
    /// let sample = [("q", Value::from([0.1, 0.2])), ("is_gripping", true.into())];
    /// robot.log("arm", sample, CommitOptions::new().timestamp(1.76e12))?;
    /// assert_eq!(store.series("arm", "q", ..)?.count(), 1);
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`commit_with_options`](Self::commit_with_options), and [`Malformed`](Error::Malformed) if
    /// there is no property, or the sample does not fit a message.
    pub fn log(
        &self,
        key: impl AsRef<str>,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
        options: CommitOptions,
    ) -> Result<Receipt> {
        self.logger.log(key.as_ref(), properties, options)
    }

    /// As [`log`](Self::log), but queued as by [`commit_deferred`](Self::commit_deferred). It shows
    /// in the graph once it is durable, and any other read waits for that.
    ///
    /// # Errors
    /// As `log` and `commit_deferred`.
    pub fn log_deferred(
        &self,
        key: impl AsRef<str>,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
        options: CommitOptions,
    ) -> Result<()> {
        self.logger.log_deferred(key.as_ref(), properties, options, true)
    }

    /// For logging without the lock that guards the session.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn logger(&self) -> Arc<Logger> {
        self.logger.clone()
    }

    /// Returns a channel that gets the receipt of each later deferred commit, mark or sample, in order,
    /// once it is durable. It replaces any earlier channel. Receipts wait in it without a limit.
    pub fn deferred_receipts(&mut self) -> Receiver<Receipt> {
        let (sender, receiver) = channel();
        *self.logger.listener.lock() = Some(sender);
        receiver
    }

    /// Stores a label for this moment, such as `"episode 3"`, which [`Store::marks`] lists. It is a
    /// message of its own, so it travels with the others, and can be undone. Pending edits stay
    /// pending.
    ///
    /// # Errors
    /// As [`commit_with_options`](Self::commit_with_options).
    pub fn mark(&mut self, label: impl AsRef<str>, options: CommitOptions) -> Result<Receipt> {
        let receipt = self.logger.author(self.draft_mark(label.as_ref(), options)?);
        receipt.inspect(|_| self.logger.preview.lock().forget())
    }

    /// As [`mark`](Self::mark), but queued as by [`commit_deferred`](Self::commit_deferred).
    ///
    /// # Errors
    /// As `commit_deferred`.
    pub fn mark_deferred(&mut self, label: impl AsRef<str>, options: CommitOptions) -> Result<()> {
        self.defer(
            self.draft_mark(label.as_ref(), options)?,
            Size::of_bytes(label.as_ref().len()),
        )?;
        self.logger.preview.lock().forget();
        Ok(())
    }

    fn draft_mark(&self, label: &str, options: CommitOptions) -> Result<Draft> {
        Size::of_bytes(label.len()).check()?;
        self.logger
            .on_own_clock(options)
            .draft(self.logger.id.clone(), marks::operations(&self.view().1, label))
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
        let options = self.logger.on_own_clock(options);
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
        self.undo_or_redo(UndoStep::Redo, self.logger.on_own_clock(options))
    }

    fn undo_or_redo(&mut self, step: UndoStep, options: CommitOptions) -> Result<Option<Receipt>> {
        let Logger { store, id, .. } = &*self.logger;
        store.0.undo_or_redo(step, id, options, |draft| self.logger.author(draft))
    }

    /// Whether [`undo`](Self::undo) has anything to undo.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn can_undo(&self) -> Result<bool> {
        Ok(!self.pending().is_empty()
            || self.has_unwritten()
            || UndoStep::Undo
                .operation(&self.logger.store.0.caught_up(), &self.logger.id)?
                .is_some())
    }

    /// Whether [`redo`](Self::redo) has anything to bring back.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn can_redo(&self) -> Result<bool> {
        Ok(!self.has_unwritten()
            && UndoStep::Redo
                .operation(&self.logger.store.0.caught_up(), &self.logger.id)?
                .is_some())
    }

    /// As [`Store::client_state`], with the pending edits. It waits for deferred commits.
    ///
    /// # Errors
    /// A failure to store those, or to read history.
    pub fn state(&self) -> Result<ClientState> {
        if self.has_unwritten() {
            // They would be in the graph, but neither in the journal nor among the edits.
            self.logger.store.0.drain()?;
        }
        self.logger.store.0.caught_up();
        let (state, graph) = self.view();
        let start_graph = (!self.pending().is_empty()).then(|| state.graph().clone());
        let edits = EditBuffer { ops: self.pending().to_vec(), start_graph };
        Ok(ClientState { graph, edits, ..client_state(&state, &self.logger.id)? })
    }

    /// The store's state, and what this session sees on top of it.
    fn view(&self) -> (Arc<State>, SceneGraph) {
        // In this order, no thread gives the preview an older state than another has.
        let (mut preview, state) = (self.logger.preview.lock(), self.logger.store.0.engine.head());
        let graph = preview.graph(&state, &self.logger.id, self.pending());
        (state, graph)
    }

    fn has_unwritten(&self) -> bool {
        self.logger.store.0.engine.show_own_writes(Shown::All);
        self.logger.preview.lock().catch_up(&self.logger.store.0.engine.head())
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.logger.id)
            .field("pending", &self.pending())
            .finish_non_exhaustive()
    }
}

impl Store {
    /// Starts or resumes the session with this id. It keeps the store open while it lives.
    ///
    /// # Errors
    /// [`SessionInUse`](Error::SessionInUse) while another [`Session`] of this store has the id, and
    /// [`Locked`](Error::Locked) if another process, or another open of the folder, has it.
    pub fn session(&self, id: impl AsRef<str>) -> Result<Session> {
        let id = id.as_ref();
        let claim = self.0.engine.claims.take(Subject::Session, id)?.map_err(|holder| match holder {
            Holder::ThisStore => Error::SessionInUse { id: id.into() },
            _ => self.0.locked(format!(
                "session {id:?} is in use by {holder}; close the store there, or give another session id or none"
            )),
        })?;
        // Its last holder may have written a moment ago.
        self.0.engine.catch_up();
        let logger = Logger::new(self.clone(), id.into(), claim);
        Ok(Session {
            logger,
            pending: Pending::default(),
            typist: Typist::default(),
            is_by_thread: false,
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
        while matches!(session, Err(Error::SessionInUse { .. } | Error::Locked { .. })) {
            number += 1;
            session = self.session(format!("{first}-{number}"));
        }
        session
    }
}
