//! [`Engine`]: the running store, with its head and its locks.
//!
//! A write waits in `queue`, is judged by `admit` and stored by `commit`, with `off_lock` for slow
//! replays and `reserve` for a full disk. Its results are in `receipt`, `tally`, `events` and
//! `warnings`. `schedule` says when `threads` checkpoint, and `refresh` updates a reader.
//!
//! Beside another writer, the engine may be a `client`, which sends its groups over `ipc` and keeps
//! its `lag` small. `settings` has the retention that is then in force.
//!
//! Locks are taken in this order: `client`, `reading`, `maintenance`, `off_lock`, `writer`, `subscribers`,
//! `head`. Outside the engine, `guards` is the only way to hold one. The others are held only
//! within a call, as are those of the queue, the schedule and the warnings.

pub(crate) mod admit;
pub(crate) mod client;
mod commit;
pub(crate) mod draft;
pub(crate) mod events;
pub(crate) mod guards;
pub(crate) mod ipc;
pub(crate) mod lag;
pub(crate) mod off_lock;
pub(crate) mod queue;
pub(crate) mod receipt;
pub(crate) mod refresh;
pub(crate) mod request;
mod reserve;
pub(crate) mod schedule;
mod settings;
pub(crate) mod tally;
pub(crate) mod threads;
pub(crate) mod warnings;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

pub(crate) use self::admit::Staging;
use self::client::Client;
pub(crate) use self::draft::{DeferredDraft, Draft};
pub(crate) use self::events::Events;
use self::events::Subscribers;
use self::lag::Lag;
pub(crate) use self::queue::Deferred;
use self::queue::Queue;
pub(crate) use self::receipt::{NotesById, Receipt};
pub(crate) use self::request::{Outcome, Request};
use self::schedule::{Backlog, NextPrune, Schedule};
pub(crate) use self::tally::{Appended, StreamTally};
use self::threads::ServerSignal;
pub(crate) use self::warnings::Topic;
use self::warnings::Warnings;
use crate::error::{Error, Result};
use crate::message::Message;
use crate::platform::locks::{FairMutex, Mutex};
use crate::scene::SceneGraph;
use crate::storage::files::Journal;
use crate::storage::io::Folder;
use crate::storage::io::claims::{Claim, Claims};
use crate::storage::io::names::SNAPSHOT;
use crate::storage::reader::ReaderCursor;
use crate::storage::recovery::Opened;
use crate::store::options::Options;
use crate::store::state::State;

/// What was found when the store was opened, or when a reader last reopened it.
#[derive(Clone, Copy)]
pub(crate) struct OpenInfo {
    /// The format of the files. Only a reader's can be older than the current one.
    pub(crate) format: u32,
    /// Whether the last writer had ended without closing the store.
    pub(crate) has_crashed: bool,
    pub(crate) is_beside_writer: bool,
    /// Whether a reader has only that writer's last checkpoint.
    pub(crate) is_behind_writer: bool,
}

impl OpenInfo {
    fn of(opened: &Opened, reader: Option<&ReaderCursor>) -> Self {
        Self {
            format: opened.format,
            has_crashed: opened.tail.as_ref().is_some_and(|tail| tail.crashed),
            is_beside_writer: reader.is_some_and(ReaderCursor::is_beside_writer),
            is_behind_writer: reader.is_some_and(ReaderCursor::is_behind_writer),
        }
    }
}

/// A reader's progress through the store's files.
struct ReaderState {
    reader: ReaderCursor,
    /// When it began trying to reopen the store.
    waiting_since: Option<Instant>,
}

/// What the writer's lock guards.
struct WriterState {
    /// `None` if the store is in memory, read-only, a client or closed.
    journal: Option<Journal>,
    /// Why the store takes no writes.
    refusal: Option<Error>,
}

/// How a process has a store open.
pub(crate) enum Role {
    InMemory,
    Reader(ReaderCursor),
    /// With its claims of ownership and of its retention.
    Owner(Journal, Option<Claim>, Option<Claim>),
    Client(ReaderCursor, Box<Client>),
}

pub(crate) struct Engine {
    pub(crate) folder: Folder,
    /// With the retention that is in force, which may be another process's.
    options: Mutex<Arc<Options>>,
    has_own_retention: bool,
    pub(crate) in_memory: bool,
    open_info: Mutex<OpenInfo>,
    queue: Queue,
    pub(crate) schedule: Schedule,
    pub(crate) warnings: Warnings,
    recent_reserve_need: AtomicU64,
    pub(crate) claims: Arc<Claims>,
    pub(crate) ownership: Mutex<Option<Claim>>,
    retention_claim: Mutex<Option<Claim>>,
    is_client: AtomicBool,
    client: Mutex<Option<Client>>,
    lag: Lag,
    server_signal: ServerSignal,
    /// Only a reader or a client has this, until it is closed.
    reading: Mutex<Option<ReaderState>>,
    maintenance: FairMutex<NextPrune>,
    off_lock: Mutex<()>,
    writer: FairMutex<WriterState>,
    subscribers: Mutex<Subscribers>,
    head: Mutex<Arc<State>>,
}

impl Engine {
    /// Replays the tail.
    pub(crate) fn new(
        folder: Folder,
        options: Options,
        claims: Arc<Claims>,
        opened: Opened,
        role: Role,
    ) -> Result<Self> {
        let (journal, reader, client, ownership, retention_claim) = match role {
            Role::InMemory => Default::default(),
            Role::Reader(reader) => (None, Some(reader), None, None, None),
            Role::Owner(journal, ownership, retention) => {
                (Some(journal), None, None, ownership, retention)
            }
            Role::Client(reader, client) => (None, Some(reader), Some(*client), None, None),
        };
        let owners_retention = client.as_ref().and_then(Client::owners_retention);
        let schedule = Schedule::new(&options);
        let open_info = OpenInfo::of(&opened, reader.as_ref());
        let (mut state, needed_history) = State::of(opened, options.thresholds)?;
        state.ledger.note_arrival();
        match reader {
            Some(_) => schedule.restart(state.log.commits().map(Backlog::of)),
            None => schedule.resume(state.log.commits(), needed_history),
        }
        let (path, entries, replayed) =
            (folder.path(), state.ledger.count, schedule.backlog().entries);
        if open_info.has_crashed {
            log::info!(
                "{path:?}: recovered {entries} entries after a crash, {replayed} from the journal"
            );
        } else {
            log::debug!("{path:?}: opened with {entries} entries, {replayed} from the journal");
        }
        let engine = Self {
            in_memory: journal.is_none() && reader.is_none(),
            open_info: Mutex::new(open_info),
            reading: Mutex::new(reader.map(|reader| ReaderState { reader, waiting_since: None })),
            warnings: Warnings::new(folder.path()),
            recent_reserve_need: AtomicU64::new(0),
            folder,
            has_own_retention: options.retention.is_some(),
            options: Mutex::new(Arc::new(options)),
            queue: Queue::default(),
            claims,
            ownership: Mutex::new(ownership),
            retention_claim: Mutex::new(retention_claim),
            is_client: client.is_some().into(),
            client: Mutex::new(client),
            lag: Lag::default(),
            server_signal: ServerSignal::default(),
            schedule,
            maintenance: FairMutex::default(),
            off_lock: Mutex::default(),
            writer: FairMutex::new(WriterState { journal, refusal: None }),
            subscribers: Mutex::default(),
            head: Mutex::new(Arc::new(state)),
        };
        if engine.options().read_only {
            engine.writer().refuse(Error::ReadOnly);
        }
        engine.warn_if_behind();
        engine.take_retention(owners_retention);
        engine.apply_retention();
        Ok(engine)
    }

    pub(crate) fn open_info(&self) -> OpenInfo {
        *self.open_info.lock()
    }

    /// Whether somebody has deleted a file that open needs, so that a checkpoint must write it
    /// again.
    pub(crate) fn lacks_files(&self) -> Result<bool> {
        let needs_repair = !self.in_memory && self.head().log.archive().needs_repair()?;
        Ok(needs_repair || self.folder.check_in_place(SNAPSHOT).is_err())
    }

    /// The current state. All that it holds is durable.
    pub(crate) fn head(&self) -> Arc<State> {
        self.head.lock().clone()
    }

    /// Whether the store has a message with the id of this one.
    pub(crate) fn knows(&self, message: &Message) -> bool {
        self.head.lock().ledger.ids.contains(message.parsed_id())
    }

    /// Fails as a write would, without waiting for one that is under way.
    pub(crate) fn check_writable(&self) -> Result<()> {
        self.queue.check()
    }

    pub(crate) fn is_poisoned(&self) -> bool {
        matches!(self.check_writable(), Err(Error::Poisoned { .. }))
    }

    pub(crate) fn subscribe(&self) -> (SceneGraph, Events) {
        let mut subscribers = self.subscribers.lock();
        (self.head().graph().clone(), subscribers.add())
    }

    /// Wakes the async subscribers that have events. A waker is the user's code, and may call the
    /// store, so the caller must hold no guard.
    pub(crate) fn wake(&self) {
        let wakers = std::mem::take(&mut self.subscribers.lock().wakers);
        for waker in wakers {
            // The store itself is sound, and the other subscribers must still be woken.
            if catch_unwind(AssertUnwindSafe(|| waker.wake())).is_err() {
                log::error!("{:?}: a subscriber's waker panicked", self.folder.path());
            }
        }
    }
}
