//! What all handles to one store share. It closes the store when the last of them is dropped.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::commit_options::CommitOptions;
use crate::error::{Error, Result};
use crate::message::Message;
use crate::platform::locks::Mutex;
use crate::platform::wall_clock::now;
use crate::storage::io::Access;
use crate::storage::io::claims::{Claim, Claims, Holder, Subject};
use crate::storage::random_token;
use crate::store::engine::guards::Maintenance;
use crate::store::engine::ipc::protocol::Upkeep;
use crate::store::engine::lag::Shown;
use crate::store::engine::threads::{self, Threads};
use crate::store::engine::{Deferred, DeferredDraft, Draft, Engine, Outcome, Receipt, Request};
use crate::store::maintenance::{self, space};
use crate::store::retention::PruneReport;
use crate::store::server;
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
    /// The suffix of the store's local session ids, once one is needed.
    identity: OnceLock<u64>,
}

impl Shared {
    pub(super) fn start(engine: Engine) -> Result<Arc<Self>> {
        // If the disk is too full for it, the first checkpoint makes room.
        let _ = space::fill_reserve(&engine);
        let (engine, threads) = (Arc::new(engine), Mutex::new(Some(Threads::default())));
        let shared = Self { engine, threads, identity: OnceLock::new() };
        shared.threads.lock().get_or_insert_default().start(
            &shared.engine,
            maintenance::run,
            server::run,
        )?;
        Ok(Arc::new(shared))
    }

    /// The head, with every write of this process that has returned.
    pub(crate) fn head(&self) -> Arc<State> {
        self.engine.show_own_writes(Shown::All);
        self.engine.head()
    }

    /// The head for a read, once the deferred writes are in it. A stream may hold locks that those
    /// need, so within one, this has only the writes from before the stream began.
    pub(crate) fn caught_up(&self) -> Arc<State> {
        if self.engine.has_deferred() {
            // A store that refuses writes can still be read.
            if let Err(Error::Unconfirmed { cause, .. }) = self.drain() {
                self.engine
                    .warnings
                    .add(format!("a read lacks this process's queued writes: {cause}"));
            }
        }
        self.engine.catch_up();
        self.engine.head()
    }

    /// The head for a write that depends on it. Unlike `caught_up`, it fails rather than be behind.
    pub(crate) fn latest(&self) -> Result<Arc<State>> {
        match self.submit(Request::Barrier) {
            // The write that depends on this is not queued, and so may be repeated.
            Err(Error::Unconfirmed { cause, .. }) => return Err(self.locked(cause)),
            drained => drained?,
        };
        self.engine.refresh()?;
        if self.engine.open_info().is_behind_writer {
            let cause =
                "its latest entries cannot be read until the next checkpoint; the disk may be full";
            return Err(Error::io(self.engine.folder.path(), std::io::Error::other(cause)));
        }
        Ok(self.engine.head())
    }

    /// Waits until no thread or process is doing the work `name`, and holds them up in turn. Before
    /// each pause it asks `may_wait`, whose error ends the wait.
    pub(crate) fn take_turn(
        &self,
        name: &str,
        mut may_wait: impl FnMut(Holder) -> Result<()>,
    ) -> Result<Claim> {
        loop {
            match self.engine.claims.take(Subject::Turn, name)? {
                Ok(turn) => return Ok(turn),
                Err(holder) => may_wait(holder)?,
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// As `take_turn`, but gives up on another process, which may be stopped.
    pub(super) fn take_turn_soon(&self, name: &str) -> Result<Claim> {
        let start = Instant::now();
        self.take_turn(name, |holder| match start.elapsed() {
            waited
                if waited < self.engine.options().owner_timeout || holder == Holder::ThisStore =>
            {
                Ok(())
            }
            _ => Err(self.locked(format!("{holder} has not finished its {name}"))),
        })
    }

    /// Holds every process that writes the store to the remote `url`. An empty one is none.
    pub(crate) fn claim_remote(&self, url: &str) -> Result<Claim> {
        let cause = |holder| match url {
            "" => format!("{holder} syncs it, and its remote holds until it stops"),
            _ => format!("{holder} syncs it with another remote; give the same one, or none"),
        };
        self.engine.claims.share(Subject::Remote, url)?.map_err(|holder| self.locked(cause(holder)))
    }

    /// Whether a process on this machine has the episode with this id open.
    pub(crate) fn is_recording(&self, id: &str) -> bool {
        if !self.engine.options().read_only {
            return self.engine.claims.is_taken(Subject::Episode, id);
        }
        let claims = Claims::new(&self.engine.folder);
        claims.open(Access::Read) && claims.is_taken(Subject::Episode, id)
    }

    pub(super) fn locked(&self, cause: String) -> Error {
        Error::Locked { path: self.engine.folder.path().into(), cause }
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

    pub(super) fn ensure_room(&self) -> Result<()> {
        self.check_not_in_stream()?;
        maintenance::ensure_room(&self.engine)
    }

    pub(super) fn append(&self, messages: Vec<Message>) -> Result<Vec<Receipt>> {
        self.ensure_room()?;
        if !self.engine.is_client() {
            self.head().open_legacy_for(&messages)?;
        }
        Ok(self.submit(Request::Append(messages))?.receipts)
    }

    pub(super) fn defer(&self, message: Deferred) -> Result<()> {
        self.ensure_room()?;
        let must_drain = self.engine.defer(message)? || self.engine.in_memory;
        if must_drain { self.drain() } else { Ok(()) }
    }

    pub(super) fn author(&self, mut draft: Draft) -> Result<Receipt> {
        self.fix_timestamp(&mut draft);
        self.author_or_defer(draft, None)
    }

    /// A client's draft must be the same if it is sent again.
    pub(super) fn fix_timestamp(&self, draft: &mut Draft) {
        draft.timestamp = draft.timestamp.or_else(|| self.engine.is_client().then(now));
    }

    /// If the draft is `Unconfirmed`, it stays queued as `deferred`.
    pub(super) fn author_or_defer(
        &self,
        draft: Draft,
        deferred: Option<Arc<DeferredDraft>>,
    ) -> Result<Receipt> {
        self.ensure_room()?;
        only(self.submit(Request::Author(draft, deferred))?.receipts)
    }

    /// Waits for the deferred messages.
    pub(crate) fn drain(&self) -> Result<()> {
        if self.engine.options().read_only {
            Ok(())
        } else {
            self.submit(Request::Barrier).map(drop)
        }
    }

    /// Runs `work` once the deferred messages are stored, and no other maintenance is under way.
    pub(crate) fn maintain<T>(
        &self,
        work: impl FnOnce(&mut Maintenance) -> Result<T>,
    ) -> Result<T> {
        self.drain()?;
        self.engine.maintain(work)
    }

    /// Does `upkeep`, or has the owner do it. Only a prune has a report.
    pub(super) fn upkeep(&self, upkeep: Upkeep) -> Result<Option<PruneReport>> {
        self.check_not_in_stream()?;
        let asked = self.engine.is_client().then(|| self.engine.ask_owner(upkeep)).transpose()?;
        asked
            .flatten()
            .map_or_else(|| self.maintain(|guard| maintenance::upkeep(guard, upkeep)), Ok)
    }

    /// Undoes or redoes for `session`, through `author`.
    pub(super) fn undo_or_redo(
        &self,
        step: UndoStep,
        session: &str,
        options: CommitOptions,
        author: impl FnOnce(Draft) -> Result<Receipt>,
    ) -> Result<Option<Receipt>> {
        self.check_not_in_stream()?;
        let draft = options.draft(session.into(), Vec::new())?;
        // This lasts until the undo is stored, so that two callers never choose the same target.
        let _turn = self.take_turn_soon(&format!("undo for {session:?}"))?;
        let Some(op) = step.operation(&*self.latest()?, session)? else { return Ok(None) };
        author(Draft { ops: vec![op], ..draft }).map(Some)
    }

    /// Stores an undo or a redo as the store's own message, which waits in no outbox.
    pub(super) fn author_undo(&self, draft: Draft) -> Result<Receipt> {
        self.author(Draft { session: self.local_id("undo").into(), unacked: false, ..draft })
    }

    /// A session id that no copy of this store uses. It stays the same from run to run where that
    /// is safe, since each new id makes every later clock longer.
    pub(super) fn local_id(&self, name: &str) -> String {
        let identity = self.identity.get_or_init(|| {
            let has_folder = !self.engine.in_memory && self.engine.check_writable().is_ok();
            let store_id = has_folder.then(|| self.engine.head().log.archive().volumes().store());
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
