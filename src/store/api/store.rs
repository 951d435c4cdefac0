//! [`Store`], with the methods that open, write, maintain and repair it. The work is done
//! elsewhere.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::commit_options::CommitOptions;
use super::info::Info;
use super::shared::{Shared, only};
use super::stream;
#[cfg(doc)]
use crate::Session;
use crate::apply::Note;
use crate::error::{Error, Result};
use crate::message::{IdSet, Message, VectorClock};
use crate::scene::{NodeChange, SceneGraph};
use crate::storage::io::{Folder, RealDisk};
use crate::store::engine::ipc::protocol::Upkeep;
use crate::store::engine::{Appended, Deferred, Events, Receipt, Request};
use crate::store::maintenance::backup;
use crate::store::options::Options;
use crate::store::repair::salvage::{self, Salvaged};
use crate::store::repair::verify::{self, Verified};
use crate::store::retention::{PruneReport, Retention};
use crate::store::state::undo::UndoStep;
use crate::store::thresholds::Thresholds;

/// A scene graph and the messages that made it, kept safe in a folder.
///
/// Clones are handles to the same store, for any number of threads; writes that arrive together
/// share one sync. The store closes when [`close`](Self::close) is called or the last handle is
/// dropped.
///
/// Other processes may write the same store, each through its own open. One of them holds the
/// journal, and the others take over when it goes.
///
/// A read first waits for any deferred writes, so it sees them. Only [`graph`](Self::graph) and
/// [`subscribe`](Self::subscribe) never wait.
///
/// ```
/// use scenelog::{Message, Operation, Store, VectorClock};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("lab.scenelog");
/// let store = Store::open(&path)?;
/// let (clock, ops) = (VectorClock::from([("robot", 1)]), [Operation::node_insert("arm", "Group")]);
/// store.append(Message::new("robot:1", "robot", clock, 1, 0.0, ops)?)?;
/// store.close()?;
///
/// assert!(Store::open(&path)?.graph().has_node("arm"));
/// # Ok::<(), scenelog::Error>(())
/// ```
///
/// # Errors of every write
/// - [`Io`](Error::Io) if the disk fails or the store has been deleted, and
///   [`Panicked`](Error::Panicked). The write may still be there after reopening, and repeating it
///   then is safe. Until then, writes fail with [`Poisoned`](Error::Poisoned), unless the failure
///   came before the journal was touched, as it does on a full disk in a store with retention.
/// - [`Unconfirmed`](Error::Unconfirmed) if the process that holds the journal is stopped.
/// - [`ReadOnly`](Error::ReadOnly) or [`Closed`](Error::Closed).
/// - [`Damaged`](Error::Damaged) if it needs a part of history that is. Reads of history can fail
///   with this, `Io` and `Closed` too.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Shared>);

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
    /// Opens the store in the folder `path`, recovering it after a crash. If the folder is absent
    /// or empty, creates one. A store in an older format is migrated, after which the releases of
    /// that format refuse it. [`Options`] has the settings.
    ///
    /// # Errors
    /// [`Locked`](Error::Locked), [`NotAStore`](Error::NotAStore),
    /// [`NewerFormat`](Error::NewerFormat) and [`Damaged`](Error::Damaged), none of which changes a
    /// byte; [`Malformed`](Error::Malformed) if `path` is a URL; or [`Io`](Error::Io).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    /// Opens a store as it is now, without changing a byte or keeping a writer out. It may have
    /// crashed, or be in a read-only folder. Even beside a live writer, it sees every write that
    /// has returned, and nothing that is not durable; [`Info::behind_writer`] has the exception. It
    /// does not change until [`refresh`](Self::refresh) or [`follow`](Self::follow) is called.
    ///
    /// # Errors
    /// [`NotFound`](Error::NotFound), or as [`open`](Self::open).
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().read_only(true).open(path)
    }

    /// A store with no files, which is gone when it is dropped. [`backup`](Self::backup) saves it.
    ///
    /// # Errors
    /// [`Io`](Error::Io) if memory runs out.
    pub fn in_memory() -> Result<Self> {
        Options::new().in_memory()
    }

    /// Stores a message. When this returns `Ok`, the message survives a kill or a power cut.
    ///
    /// # Errors
    /// [`Conflict`](Error::Conflict) if another message has its id, and
    /// [those of every write](Self#errors-of-every-write).
    pub fn append(&self, message: Message) -> Result<Receipt> {
        only(self.append_batch([message])?)
    }

    /// Stores all of `messages` or none, in one commit. Returns a receipt for each.
    ///
    /// # Errors
    /// As [`append`](Self::append).
    pub fn append_batch(
        &self,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<Vec<Receipt>> {
        self.0.append(messages.into_iter().collect())
    }

    /// Stores a stream of any length, and returns counts once all of it is durable. This is the way
    /// to take in another replica's work: however late its messages are, what sorts after them is
    /// replayed once. Memory is bounded if each writer's messages come in about their order.
    ///
    /// ```
    /// use scenelog::{Operation, Store};
    ///
    /// let (ours, theirs) = (Store::in_memory()?, Store::in_memory()?);
    /// let mut robot = theirs.session("robot")?;
    /// robot.edit(Operation::node_insert("arm", "Group"))?;
    /// robot.commit()?;
    ///
    /// let appended = ours.append_stream(theirs.messages_since(&ours.have())?)?;
    /// assert_eq!((appended.stored, ours.graph()), (1, theirs.graph()));
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    ///
    /// Other writers go on meanwhile, but checkpoints, prunes and `close` wait. So the stream must
    /// not wait for one of those, and should not wait long for its messages, which may not be
    /// durable before it ends. It may read this store, but its own writes to it fail with
    /// [`WithinStream`](Error::WithinStream).
    ///
    /// # Errors
    /// The stream's first error, or [`Conflict`](Error::Conflict) with an index in the stream. The
    /// messages before either are stored. After [an error of every
    /// write](Self#errors-of-every-write) or a crash, some prefix of the stream is stored. It is
    /// always safe to give all of it again.
    pub fn append_stream(
        &self,
        messages: impl IntoIterator<Item = Result<Message>>,
    ) -> Result<Appended> {
        self.append_stream_with(messages, |_, _, _| {})
    }

    /// As [`append_stream`](Self::append_stream), and calls `on_note` with each note that a receipt
    /// would have: the message, the index of the operation, and the note. Notes come in no order,
    /// maybe before the message is durable. Like the stream, `on_note` cannot write to this store.
    ///
    /// # Errors
    /// As `append_stream`.
    pub fn append_stream_with(
        &self,
        messages: impl IntoIterator<Item = Result<Message>>,
        on_note: impl FnMut(&Message, usize, Note),
    ) -> Result<Appended> {
        // The stream's own reads cannot wait for deferred writes.
        self.0.caught_up();
        stream::append(&self.0, messages.into_iter(), on_note)
    }

    /// Whether storing `messages` now would replay much more than them. A run of such batches is
    /// better given to [`append_stream`](Self::append_stream). This reads no file.
    #[doc(hidden)] // For the command; not part of the API.
    pub fn needs_replay<'a>(&self, messages: impl IntoIterator<Item = &'a Message>) -> bool {
        self.0.engine.head().needs_replay(&Vec::from_iter(messages))
    }

    /// Queues a message, and returns **before it is durable**. It is stored within milliseconds,
    /// and at the latest when [`flush`](Self::flush) or any other write returns. Only then does it
    /// show in the graph. The queue is bounded, so this waits if the disk falls behind.
    ///
    /// # Errors
    /// As [`append`](Self::append). A conflict with a message that is still queued is reported by
    /// the next `flush` or `close`.
    pub fn append_deferred(&self, message: Message) -> Result<()> {
        // A known id may be a conflict, which is better told to this caller than to a later flush.
        if self.0.engine.in_memory || self.0.engine.knows(&message) {
            return self.0.append(vec![message]).map(drop);
        }
        self.0.defer(Deferred::Message(message))
    }

    /// Returns when every deferred message and commit is durable.
    ///
    /// # Errors
    /// [`Conflict`](Error::Conflict), once, for the first deferred message that was refused; the
    /// others are stored. And [those of every write](Self#errors-of-every-write).
    pub fn flush(&self) -> Result<()> {
        self.0.drain()?;
        self.0.engine.take_refused()
    }

    /// Takes a message out of its session's outbox, durably. Returns whether it was there.
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write).
    pub fn ack(&self, message_id: &str) -> Result<bool> {
        Ok(self.0.submit(Request::Ack(message_id.into()))?.acked > 0)
    }

    /// Acknowledges every message that a peer with this [`have`](Self::have) holds, durably and in
    /// one commit. Returns how many messages that took out of the outboxes.
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write).
    pub fn ack_all(&self, have: &VectorClock) -> Result<u64> {
        Ok(self.0.submit(Request::AckAll(have.clone()))?.acked)
    }

    /// Makes the store forget its remote, durably, so that retention no longer waits for that, and
    /// another can take its place. Returns whether it had one. A store that has been pruned can
    /// then sync only with an empty remote. This waits for a round of a sync that is under way.
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write).
    pub fn forget_remote(&self) -> Result<bool> {
        self.0.check_not_in_stream()?;
        self.0.engine.check_writable()?;
        let _claims = (self.0.claim_remote("")?, self.0.take_turn_soon("sync")?);
        let sync = self.0.latest()?.ledger.sync.clone();
        let forget = |_| self.0.submit(Request::Sync(sync.with_link(None), IdSet::default()));
        Ok(sync.link.as_ref().map(forget).transpose()?.is_some())
    }

    /// Undoes the last edit of a session that lives elsewhere; `None` if it has none. The meta
    /// message gets a [local](Self::local_session) session id, so it cannot take that session's
    /// next message id, and goes into no outbox. For a session of your own, use
    /// [`Session::undo`](crate::Session::undo).
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write).
    pub fn undo_for(&self, session_id: &str) -> Result<Option<Receipt>> {
        self.undo_for_with_options(session_id, CommitOptions::new())
    }

    /// As [`undo_for`](Self::undo_for), with a timestamp or a description.
    ///
    /// # Errors
    /// As [`Session::commit_with_options`].
    pub fn undo_for_with_options(
        &self,
        session_id: &str,
        options: CommitOptions,
    ) -> Result<Option<Receipt>> {
        self.0.undo_or_redo(UndoStep::Undo, session_id, options, |draft| self.0.author_undo(draft))
    }

    /// Redoes the last undo of a session that lives elsewhere, as [`undo_for`](Self::undo_for)
    /// undoes.
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write).
    pub fn redo_for(&self, session_id: &str) -> Result<Option<Receipt>> {
        self.redo_for_with_options(session_id, CommitOptions::new())
    }

    /// As [`redo_for`](Self::redo_for), with a timestamp or a description.
    ///
    /// # Errors
    /// As [`Session::commit_with_options`].
    pub fn redo_for_with_options(
        &self,
        session_id: &str,
        options: CommitOptions,
    ) -> Result<Option<Receipt>> {
        self.0.undo_or_redo(UndoStep::Redo, session_id, options, |draft| self.0.author_undo(draft))
    }

    /// The current graph. This is cheap, never waits for the disk, and shows durable messages only.
    /// [`Session::graph`] also has that session's deferred commits. Another process's large values
    /// may show a few milliseconds late, unless a write through this store has returned since.
    pub fn graph(&self) -> SceneGraph {
        self.0.engine.catch_up_quickly();
        self.0.head().graph().clone()
    }

    /// The position of the last entry. Entries count from 1 in arrival order, and are never
    /// renumbered.
    pub fn position(&self) -> u64 {
        self.0.caught_up().ledger.count
    }

    /// Counts and sizes, and whether checkpoints are failing.
    pub fn info(&self) -> Info {
        self.0.caught_up();
        self.durable_info()
    }

    /// As [`info`](Self::info), without waiting for deferred writes.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn durable_info(&self) -> Info {
        Info::of(&self.0.engine)
    }

    /// The warnings since the last call, oldest first, for a program to show to its user: that
    /// checkpoints are failing, that retention has stalled, or that the scene may differ from a
    /// replica's. A problem gives one warning for as long as it lasts. Warnings also go to the
    /// `log` crate, with reports of recovery, checkpoints and prunes. This is cheap.
    pub fn take_warnings(&self) -> Vec<String> {
        self.0.engine.warnings.take()
    }

    /// Brings a read-only store up to date, for all its handles, and tells its subscribers. Returns
    /// whether anything has changed. This costs what has been written since, except after a prune,
    /// a merge or a change of writer, when it costs an open. Any other store is always up to date.
    ///
    /// # Errors
    /// [`Closed`](Error::Closed), or as [`open_read_only`](Self::open_read_only). The store stays
    /// usable.
    pub fn refresh(&self) -> Result<bool> {
        let before = self.0.engine.head();
        self.0.engine.refresh()?;
        Ok(!before.shows_same_as(&self.0.head()))
    }

    /// The current graph, and an event for each change after it. A read-only store changes when it
    /// is [refreshed](Self::refresh) or [followed](Self::follow).
    pub fn subscribe(&self) -> (SceneGraph, Events) {
        self.0.engine.catch_up();
        self.0.engine.subscribe()
    }

    /// Flushes and closes the store, for every handle. Dropping the last handle does the same, but
    /// cannot report an error. The last graph stays readable, and a second call does nothing.
    ///
    /// # Errors
    /// As [`flush`](Self::flush) and [`checkpoint`](Self::checkpoint). The store is closed anyway.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    /// Checkpoints now, rather than on the schedule. That shortens the next open. It
    /// costs no history and no undo.
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write). A failure loses nothing.
    pub fn checkpoint(&self) -> Result<()> {
        self.0.upkeep(Upkeep::Checkpoint).map(drop)
    }

    /// As [`checkpoint`](Self::checkpoint), and also moves a migrated store's old history into the
    /// present format. Until then, series and tables replay its messages, the first query by time
    /// reads all of it, and history in format 1 is read whole at its first use of any kind. This
    /// needs room for a copy of it.
    /// Writers go on meanwhile, until they are 24 times the checkpoint limits ahead. They wait if
    /// the old history has text edits with character ids, since it is then replayed to apply those.
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write). A failure loses nothing.
    pub fn rewrite(&self) -> Result<()> {
        self.0.upkeep(Upkeep::Rewrite).map(drop)
    }

    /// Folds the entries that `retention` does not keep into the base, and frees their space.
    ///
    /// The graph stays the same, and folded ids still count as duplicates. But a folded message
    /// can no longer be undone, listed or sent to a peer. A message that arrives later and sorts
    /// before it may cause a [divergence](crate#divergence).
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write).
    pub fn prune(&self, retention: Retention) -> Result<PruneReport> {
        self.0.upkeep(Upkeep::Prune(retention.parts()))?.ok_or(Error::Closed)
    }

    /// Copies everything that is durable to a new store at `path`, whole or not at all, and returns
    /// the copy's position. Writers go on meanwhile. The copy has the store's remote, if any.
    ///
    /// A restored copy does not know the ids that its sessions used afterwards. Catch it up from a
    /// peer before they edit again, or give them new session ids, as
    /// [`local_session`](Self::local_session) does.
    ///
    /// # Errors
    /// [`AlreadyExists`](Error::AlreadyExists), [`NotAStore`](Error::NotAStore),
    /// [`Io`](Error::Io), or a failure to read history.
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<u64> {
        let state = self.0.caught_up();
        let folder = Folder::new(self.0.engine.options().disk.clone(), path.as_ref())?;
        backup::back_up(&state, &folder)?;
        Ok(state.ledger.count)
    }

    /// The folder that `path` names now, whatever becomes of the working directory.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn absolute_path(path: &Path) -> Result<PathBuf> {
        Ok(Folder::new(Arc::new(RealDisk), path)?.path().into())
    }

    /// Checks every checksum of the store at `path`, that its files agree with each other, and that
    /// each stored graph is what a replay of the entries gives. Where late entries would make those
    /// replays take over twice as long as history, it replays only some of the graphs. It reads
    /// every large value that an entry or a graph refers to, but no others, and not the reserve.
    /// Like [`open_read_only`](Self::open_read_only), it changes no byte and keeps no writer out.
    ///
    /// # Errors
    /// [`Damaged`](Error::Damaged) for the first damage found, or as `open_read_only`.
    pub fn verify(path: impl AsRef<Path>) -> Result<Verified> {
        verify::verify(&Folder::new(Arc::new(RealDisk), path.as_ref())?, Thresholds::DEFAULT)
    }

    /// Makes a new store at `destination`, whole or not at all, of what is readable at `source`,
    /// where it changes no byte. Any of its files may be damaged or missing.
    ///
    /// Entries keep their order, and are renumbered where some are lost. If entries that are lost
    /// from history still show in the scene, the scene is kept exact: they, and the entries before
    /// them, are folded into the base as by a [`prune`](Self::prune). An entry that has lost a
    /// large value is lost too; where a stored graph holds that value, the scene has null in its
    /// place. The source's files, apart from large values, are held in memory.
    ///
    /// # Errors
    /// For `source`: [`NotFound`](Error::NotFound), [`NotAStore`](Error::NotAStore),
    /// [`NewerFormat`](Error::NewerFormat), [`Locked`](Error::Locked) if a writer has it open, and
    /// [`Damaged`](Error::Damaged) if nothing at all is readable. For `destination`, as
    /// [`backup`](Self::backup).
    pub fn salvage(source: impl AsRef<Path>, destination: impl AsRef<Path>) -> Result<Salvaged> {
        salvage::salvage(source.as_ref(), destination.as_ref())
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let engine = &self.0.engine;
        f.debug_struct("Store")
            .field("path", &(!engine.in_memory).then(|| engine.folder.path()))
            .field("position", &self.0.head().ledger.count)
            .finish_non_exhaustive()
    }
}
