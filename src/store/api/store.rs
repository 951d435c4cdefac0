//! [`Store`]: opening, writing, reading the present, and closing.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::info::Info;
use crate::error::{Error, Result};
use crate::model::Str;
use crate::model::graph::SceneGraph;
use crate::model::message::Message;
use crate::storage::io::folder::Folder;
use crate::storage::{open, random_token};
use crate::store::engine::Engine;
use crate::store::engine::admit::{Draft, Outcome, Request};
use crate::store::engine::events::Events;
use crate::store::engine::receipt::Receipt;
use crate::store::engine::threads::{self, Threads};
use crate::store::maintenance::prune::{self, PruneReport};
use crate::store::options::Options;
use crate::store::retention::Retention;
use crate::store::state::State;
use crate::store::state::undo::Step;

/// A scene graph and the messages that made it, kept safe in a folder.
///
/// Clones are handles to the same store, for any number of threads; writes that arrive together
/// share one sync. The store closes when [`close`](Self::close) is called or the last handle is
/// dropped.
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
/// - [`Io`](Error::Io) if the disk fails. The write may still be there after reopening, and
///   repeating it then is safe. Until then, writes fail with [`Poisoned`](Error::Poisoned).
/// - [`ReadOnly`](Error::ReadOnly) or [`Closed`](Error::Closed).
/// - [`Damaged`](Error::Damaged) if it needs a part of history that is. Reads of history can fail
///   with this, `Io` and `Closed` too.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    engine: Arc<Engine>,
    /// `None` once closed.
    threads: Mutex<Option<Threads>>,
    /// The ids of the open sessions.
    sessions: Mutex<foldhash::HashSet<Str>>,
    /// Held from choosing an undo's target until it is stored, so that two never choose the same.
    /// It has the session that writes for others: each such id lengthens every later clock.
    stepping: Mutex<Option<Str>>,
}

impl Shared {
    fn close(&self) -> Result<()> {
        let mut threads = self.threads.lock();
        let closed = threads.take().map_or(Ok(()), |threads| threads.close(&self.engine));
        drop(threads);
        self.engine.wake();
        closed
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // `Store::close` is there for those who want to know.
        let _ = self.close();
    }
}

impl Options {
    /// Opens the store at `path` with these options.
    ///
    /// # Errors
    /// As [`Store::open`], and [`NotFound`](Error::NotFound) if there is none and it is not to be
    /// created.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Store> {
        let folder = Folder::new(self.disk.clone(), path.as_ref())?;
        let (opened, journal) = if self.read_only {
            (open::for_reading(&folder)?, None)
        } else {
            open::for_writing(&folder, self.create)
                .map(|(opened, journal)| (opened, Some(journal)))?
        };
        Store::start(Engine::new(folder, self.clone(), opened, journal)?)
    }

    /// Makes a store in memory with these options, apart from `create` and `read_only`.
    ///
    /// # Errors
    /// As [`Store::in_memory`].
    pub fn in_memory(&self) -> Result<Store> {
        let folder = Folder::in_memory();
        let (opened, _) = open::for_writing(&folder, true)?;
        let options = Self { read_only: false, background: false, ..self.clone() };
        Store::start(Engine::new(folder, options, opened, None)?)
    }
}

impl Store {
    /// Opens the store in the folder `path`, recovering it after a crash. If the folder is absent
    /// or empty, creates one. [`Options`] has the settings.
    ///
    /// # Errors
    /// [`Locked`](Error::Locked), [`NotAStore`](Error::NotAStore),
    /// [`NewerFormat`](Error::NewerFormat) and [`Damaged`](Error::Damaged), none of which changes a
    /// byte; or [`Io`](Error::Io).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    /// Opens a store as it is now, without changing a byte or keeping a writer out. It may have
    /// crashed, or be in a read-only folder. Beside a live writer, this sees the last checkpoint,
    /// and [`Info::beside_writer`] says so.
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

    fn start(engine: Engine) -> Result<Self> {
        let (engine, threads) = (Arc::new(engine), Mutex::new(Some(Threads::default())));
        let shared =
            Shared { engine, threads, sessions: Mutex::default(), stepping: Mutex::default() };
        if shared.engine.options.background && !shared.engine.options.read_only {
            shared.threads.lock().get_or_insert_default().start(&shared.engine)?;
        }
        Ok(Self(Arc::new(shared)))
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
        let messages: Vec<Message> = messages.into_iter().collect();
        self.open_history_for(&messages)?;
        Ok(self.submit(Request::Append(messages))?.receipts)
    }

    /// Queues a message, and returns **before it is durable**. It is stored within milliseconds,
    /// and at the latest when [`flush`](Self::flush) or any other write returns. Only then does it
    /// show in the graph. The queue is bounded, so this waits if the disk falls behind.
    ///
    /// # Errors
    /// As [`append`](Self::append). A conflict with a message that is still queued is reported by
    /// the next `flush` or `close`.
    pub fn append_deferred(&self, message: Message) -> Result<()> {
        let engine = self.engine();
        if engine.in_memory || engine.knows(&message) {
            return self.append(message).map(drop);
        }
        let background = engine.options.background;
        if engine.queue.defer(message, background)? && !background {
            self.drain()?;
        }
        Ok(())
    }

    /// Returns when every deferred message is durable.
    ///
    /// # Errors
    /// [`Conflict`](Error::Conflict), once, for the first deferred message that was refused; the
    /// others are stored. And [those of every write](Self#errors-of-every-write).
    pub fn flush(&self) -> Result<()> {
        self.drain()?;
        self.engine().queue.take_refused()
    }

    /// Takes a message out of its session's outbox, durably. Returns whether it was there.
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write).
    pub fn ack(&self, message_id: &str) -> Result<bool> {
        Ok(self.submit(Request::Ack(message_id.into()))?.acked)
    }

    /// Undoes the last edit of a session that lives elsewhere; `None` if it has none. The meta
    /// message gets a session id that is fresh for each open, so it cannot take that session's next
    /// message id, and goes into no outbox. For a session of your own, use
    /// [`Session::undo`](crate::Session::undo).
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write).
    pub fn undo_for(&self, session_id: &str) -> Result<Option<Receipt>> {
        self.step(Step::Undo, session_id, false)
    }

    /// Brings back what was undone last, as [`undo_for`](Self::undo_for) undoes.
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write).
    pub fn redo_for(&self, session_id: &str) -> Result<Option<Receipt>> {
        self.step(Step::Redo, session_id, false)
    }

    /// The current graph. This is cheap, never waits for the disk, and shows durable messages only.
    pub fn graph(&self) -> SceneGraph {
        self.head().graph().clone()
    }

    /// The position of the last entry. Entries count from 1 in arrival order, and are never
    /// renumbered.
    pub fn position(&self) -> u64 {
        self.head().ledger.count
    }

    /// Counts and sizes, and whether checkpoints are failing.
    pub fn info(&self) -> Info {
        Info::of(self.engine())
    }

    /// The current graph, and an event for each change after it.
    pub fn subscribe(&self) -> (SceneGraph, Events) {
        self.engine().subscribe()
    }

    /// Checkpoints now, rather than on the schedule. That shortens the next open, and shows the
    /// present to readers in other processes. It costs no history and no undo.
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write). A failure loses nothing.
    pub fn checkpoint(&self) -> Result<()> {
        self.drain()?;
        threads::maintain(self.engine(), false)
    }

    /// Folds the entries that `retention` does not keep into the base, and frees their space.
    ///
    /// The graph stays the same, and folded ids still count as duplicates. But a folded message
    /// can no longer be undone, listed or sent to a peer, and a message that arrives later and
    /// sorts before it is applied after it.
    ///
    /// # Errors
    /// [Those of every write](Self#errors-of-every-write).
    pub fn prune(&self, retention: Retention) -> Result<PruneReport> {
        self.drain()?;
        let _maintenance = self.engine().maintenance.lock();
        prune::run(self.engine(), retention, 1)
    }

    /// Flushes and closes the store, for every handle. Dropping the last handle does the same, but
    /// cannot report an error. The last graph stays readable, and a second call does nothing.
    ///
    /// # Errors
    /// As [`flush`](Self::flush) and [`checkpoint`](Self::checkpoint). The store is closed anyway.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    /// What the background thread does when writes go idle.
    #[cfg(test)]
    pub(crate) fn seal(&self) -> Result<()> {
        self.engine().seal()
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn head(&self) -> Arc<State> {
        self.engine().head()
    }

    fn submit(&self, request: Request) -> Result<Outcome> {
        threads::submit(self.engine(), request)
    }

    /// Waits for the deferred messages.
    pub(crate) fn drain(&self) -> Result<()> {
        if self.engine().options.read_only {
            Ok(())
        } else {
            self.submit(Request::Barrier).map(drop)
        }
    }

    /// Opening history checks every page of it, which other writers should not wait for.
    fn open_history_for(&self, messages: &[Message]) -> Result<()> {
        let head = self.head();
        let archive = &head.log.archive;
        if !archive.is_index_loaded() && messages.iter().any(|message| head.needs_history(message))
        {
            archive.index()?;
        }
        Ok(())
    }

    pub(crate) fn author(&self, draft: Draft) -> Result<Receipt> {
        only(self.submit(Request::Author(draft))?.receipts)
    }

    /// Takes an undo or redo step for `session`: in its own name, or else under a fresh id.
    pub(crate) fn step(&self, step: Step, session: &str, own: bool) -> Result<Option<Receipt>> {
        let mut stand_in = self.0.stepping.lock();
        self.submit(Request::Barrier)?;
        let Some(op) = step.operation(&self.head(), session)? else { return Ok(None) };
        let fresh = || format!("undo-{:016x}", random_token()).into();
        let author = if own { session.into() } else { stand_in.get_or_insert_with(fresh).clone() };
        self.author(Draft { session: author, ops: vec![op], description: None, unacked: own })
            .map(Some)
    }

    pub(crate) fn claim_session(&self, id: &str) -> Result<()> {
        let is_free = self.0.sessions.lock().insert(id.into());
        if is_free { Ok(()) } else { Err(Error::SessionInUse { id: id.into() }) }
    }

    pub(crate) fn release_session(&self, id: &str) {
        self.0.sessions.lock().remove(id);
    }
}

/// The receipt of a request with one message, which always has one.
fn only(mut receipts: Vec<Receipt>) -> Result<Receipt> {
    receipts.pop().ok_or(Error::Closed)
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let engine = self.engine();
        f.debug_struct("Store")
            .field("path", &(!engine.in_memory).then(|| engine.folder.path()))
            .field("position", &self.position())
            .finish_non_exhaustive()
    }
}
