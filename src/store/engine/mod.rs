//! [`Engine`]: the running store, with its head and its locks.
//!
//! A write waits in `queue`, is judged by `admit` and stored by `commit`, with `off_lock` for slow
//! replays and `reserve` for a full disk. Its results are in `receipt`, `tally`, `events` and
//! `warnings`. `schedule` says when `threads` checkpoint, and `refresh` updates a reader.
//!
//! Locks are taken in this order: `reading`, `maintenance`, `off_lock`, `writer`, `subscribers`,
//! `head`. Outside the engine, `guards` is the only way to hold one. The others are held only
//! within a call, as are those of the queue, the schedule and the warnings.

pub(crate) mod admit;
mod commit;
pub(crate) mod draft;
pub(crate) mod events;
pub(crate) mod guards;
pub(crate) mod off_lock;
pub(crate) mod queue;
pub(crate) mod receipt;
pub(crate) mod refresh;
mod reserve;
pub(crate) mod schedule;
pub(crate) mod tally;
pub(crate) mod threads;
pub(crate) mod warnings;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

pub(crate) use self::admit::{Outcome, Request, Staging};
pub(crate) use self::draft::{DeferredDraft, Draft};
pub(crate) use self::events::Events;
use self::events::Subscribers;
pub(crate) use self::queue::Deferred;
use self::queue::Queue;
pub(crate) use self::receipt::{NotesById, Receipt};
use self::schedule::{Backlog, NextPrune, Schedule};
pub(crate) use self::tally::{Appended, StreamTally};
pub(crate) use self::warnings::Topic;
use self::warnings::Warnings;
use crate::error::{Error, Result};
use crate::message::Message;
use crate::platform::locks::{FairMutex, Mutex};
use crate::scene::SceneGraph;
use crate::storage::files::Journal;
use crate::storage::io::Folder;
use crate::storage::io::names::SNAPSHOT;
use crate::storage::reader::ReaderCursor;
use crate::storage::recovery::Opened;
use crate::store::options::Options;
use crate::store::retention::Retention;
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
    /// `None` if the store is in memory, read-only or closed.
    journal: Option<Journal>,
    /// Why the store takes no writes.
    refusal: Option<Error>,
}

pub(crate) struct Engine {
    pub(crate) folder: Folder,
    pub(crate) options: Options,
    pub(crate) in_memory: bool,
    open_info: Mutex<OpenInfo>,
    queue: Queue,
    pub(crate) schedule: Schedule,
    pub(crate) warnings: Warnings,
    recent_reserve_need: AtomicU64,
    /// Only a reader has this, until it is closed.
    reading: Mutex<Option<ReaderState>>,
    maintenance: FairMutex<NextPrune>,
    off_lock: Mutex<()>,
    writer: FairMutex<WriterState>,
    subscribers: Mutex<Subscribers>,
    head: Mutex<Arc<State>>,
}

impl Engine {
    /// Replays the tail. A writer has a `journal`, a reader a `reader`, and a store in memory
    /// neither.
    pub(crate) fn new(
        folder: Folder,
        options: Options,
        opened: Opened,
        journal: Option<Journal>,
        reader: Option<ReaderCursor>,
    ) -> Result<Self> {
        let queue = Queue::new(options.share_of_limit().unwrap_or(u64::MAX));
        let schedule = Schedule::new(&options);
        let file_bytes = options.file_bytes_for(opened.archive.sizes().history);
        opened.archive.values().set_file_bytes(file_bytes);
        let open_info = OpenInfo::of(&opened, reader.as_ref());
        let (mut state, needed_history) = State::of(opened, options.thresholds)?;
        state.ledger.note_arrival();
        let limit = options.retention.and_then(Retention::max_bytes).filter(|_| reader.is_none());
        if limit.is_some_and(|limit| state.log.archive().sizes().total() > limit) {
            schedule.await_release(true);
            schedule.release();
        }
        state.log.commits().for_each(|tail| schedule.add(Backlog::of(tail), needed_history));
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
            options,
            queue,
            schedule,
            maintenance: FairMutex::default(),
            off_lock: Mutex::default(),
            writer: FairMutex::new(WriterState { journal, refusal: None }),
            subscribers: Mutex::default(),
            head: Mutex::new(Arc::new(state)),
        };
        if engine.options.read_only {
            engine.writer().refuse(Error::ReadOnly);
            engine.warn_if_behind();
        }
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
