//! What all handles to one store share. It closes the store when the last of them is dropped.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use super::commit_options::CommitOptions;
use crate::collections::Str;
use crate::error::{Error, Result};
use crate::message::Message;
use crate::platform::locks::Mutex;
use crate::storage::random_token;
use crate::store::engine::guards::Maintenance;
use crate::store::engine::threads::{self, Threads};
use crate::store::engine::{Deferred, Draft, Engine, Outcome, Receipt, Request};
use crate::store::maintenance::{self, space};
use crate::store::state::State;
use crate::store::state::undo::UndoStep;

thread_local! {
    /// The stores that are running a user's stream or callback on this thread.
    static IN_STREAM: RefCell<Vec<*const Shared>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct Shared {
    pub(crate) engine: Arc<Engine>,
    /// `None` once closed.
    threads: Mutex<Option<Threads>>,
    /// The ids of the open sessions.
    pub(super) sessions: Mutex<foldhash::HashSet<Str>>,
    /// The suffix of the store's local session ids, once one is needed.
    identity: OnceLock<u64>,
    /// For each session, a lock that is held from choosing an undo's target until the undo is
    /// stored, so that two callers never choose the same.
    undo_locks: Mutex<foldhash::HashMap<Str, Arc<Mutex<()>>>>,
    /// Held for each round of a sync, and to forget the remote.
    pub(crate) syncing: Mutex<()>,
}

impl Shared {
    pub(super) fn start(engine: Engine) -> Result<Arc<Self>> {
        // If the disk is too full for it, the first checkpoint makes room.
        let _ = space::fill_reserve(&engine);
        let (engine, threads) = (Arc::new(engine), Mutex::new(Some(Threads::default())));
        let (sessions, identity, undo_locks, syncing) = Default::default();
        let shared = Self { engine, threads, sessions, identity, undo_locks, syncing };
        shared.threads.lock().get_or_insert_default().start(&shared.engine, maintenance::run)?;
        Ok(Arc::new(shared))
    }

    pub(crate) fn head(&self) -> Arc<State> {
        self.engine.head()
    }

    /// The head for a read, once the deferred writes are in it. A stream may hold locks that those
    /// need, so within one, this has only the writes from before the stream began.
    pub(crate) fn caught_up(&self) -> Arc<State> {
        if self.engine.has_deferred() {
            // A store that refuses writes can still be read.
            let _ = self.drain();
        }
        self.head()
    }

    /// Runs the user's code, perhaps with locks held. Its writes to this store are refused, and its
    /// panic is caught so that it does not poison the store.
    pub(super) fn run_user_code<T>(&self, code: impl FnOnce() -> T) -> std::thread::Result<T> {
        let _ = IN_STREAM.try_with(|stores| stores.borrow_mut().push(self));
        let outcome = catch_unwind(AssertUnwindSafe(code));
        let _ = IN_STREAM.try_with(|stores| stores.borrow_mut().pop());
        outcome
    }

    pub(super) fn check_not_in_stream(&self) -> Result<()> {
        let is_within = IN_STREAM.try_with(|all| all.borrow().contains(&std::ptr::from_ref(self)));
        if is_within == Ok(true) { Err(Error::WithinStream) } else { Ok(()) }
    }

    pub(crate) fn submit(&self, request: Request) -> Result<Outcome> {
        self.check_not_in_stream()?;
        let outcome = self.engine.submit(request);
        threads::maintain_if_due(&self.engine, maintenance::run);
        outcome
    }

    /// Once a write has used some of the reserve, refuses messages until it is restored. What is
    /// left of it is needed for the prune.
    pub(super) fn ensure_room(&self) -> Result<()> {
        let is_depleted = || self.engine.folder.reserve().is_depleted();
        if is_depleted() {
            match self.maintain(maintenance::run) {
                Err(error) if !error.is_disk_full() => return Err(error),
                _ if is_depleted() => return Err(self.engine.lacks_room()),
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn append(&self, messages: Vec<Message>) -> Result<Vec<Receipt>> {
        self.ensure_room()?;
        self.head().open_legacy_for(&messages)?;
        Ok(self.submit(Request::Append(messages))?.receipts)
    }

    pub(super) fn defer(&self, message: Deferred) -> Result<()> {
        self.check_not_in_stream()?;
        self.ensure_room()?;
        let must_drain = self.engine.defer(message)? || self.engine.in_memory;
        if must_drain { self.drain() } else { Ok(()) }
    }

    pub(super) fn author(&self, draft: Draft) -> Result<Receipt> {
        self.ensure_room()?;
        only(self.submit(Request::Author(draft))?.receipts)
    }

    /// Waits for the deferred messages.
    pub(crate) fn drain(&self) -> Result<()> {
        if self.engine.options.read_only { Ok(()) } else { self.submit(Request::Barrier).map(drop) }
    }

    /// Runs `work` once the deferred messages are stored, and no other maintenance is under way.
    pub(crate) fn maintain<T>(
        &self,
        work: impl FnOnce(&mut Maintenance) -> Result<T>,
    ) -> Result<T> {
        self.drain()?;
        self.engine.maintain(work)
    }

    /// Undoes or redoes for `session`. The message is that session's if `own`, and else the
    /// store's.
    pub(super) fn undo_or_redo(
        &self,
        step: UndoStep,
        session: &str,
        own: bool,
        options: CommitOptions,
    ) -> Result<Option<Receipt>> {
        self.check_not_in_stream()?;
        let mut draft = options.draft(session.into(), Vec::new())?;
        let mut locks = self.undo_locks.lock();
        locks.retain(|_, lock| Arc::strong_count(lock) > 1);
        let lock = locks.entry(session.into()).or_default().clone();
        drop(locks);
        let _turn = lock.lock();
        self.submit(Request::Barrier)?;
        let Some(op) = step.operation(&self.head(), session)? else { return Ok(None) };
        if !own {
            (draft.session, draft.unacked) = (self.local_id("undo").into(), false);
        }
        self.author(Draft { ops: vec![op], ..draft }).map(Some)
    }

    /// A session id that no copy of this store uses. It stays the same from run to run where that
    /// is safe, since each new id makes every later clock longer.
    pub(super) fn local_id(&self, name: &str) -> String {
        let identity = self.identity.get_or_init(|| {
            let has_folder = !self.engine.in_memory && self.engine.check_writable().is_ok();
            let store_id = has_folder.then(|| self.head().log.archive().volumes().store());
            store_id.and_then(|id| self.engine.folder.identity(id)).unwrap_or_else(random_token)
        });
        format!("{name}-{identity:016x}")
    }

    pub(super) fn close(&self) -> Result<()> {
        self.check_not_in_stream()?;
        let mut threads = self.threads.lock();
        let close = |threads: Threads| threads.close(&self.engine, maintenance::run_at_close);
        let closed = threads.take().map_or(Ok(()), close);
        drop(threads);
        self.engine.wake();
        closed
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            log::error!("{:?}: closing failed: {error}", self.engine.folder.path());
        }
    }
}

/// The receipt of a request with one message, which always has one.
pub(super) fn only(mut receipts: Vec<Receipt>) -> Result<Receipt> {
    debug_assert_eq!(receipts.len(), 1);
    receipts.pop().ok_or(Error::Closed)
}
