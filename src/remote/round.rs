//! One round of a sync: what it knows while it runs, and how that becomes durable.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::report::Synced;
use super::settings::Remote;
use super::transport::{Bucket, Network, PULSE, Task, lasting, transient};
use crate::Store;
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::ledger::divergence::DivergenceCause;
use crate::ledger::link::{Digest, Link, LogTip, SyncState};
use crate::message::Message;
use crate::message::ids::IdSet;
use crate::store::engine::admit::Request;
use crate::store::state::State;

/// While nothing else changes, the time of the last contact is recorded this often, in milliseconds.
const IDLE_RECORD: f64 = 600_000.0;

pub(super) const STOPPED: &str = "the sync was stopped before its end";

pub(super) type Progress<'a> = &'a mut dyn FnMut(&Synced) -> ControlFlow<()>;

/// What a sync keeps from one round to the next. A store that can be written to records the rest.
pub(super) struct Course {
    pub(super) store: Store,
    pub(super) remote: Remote,
    pub(super) network: Network,
    pub(super) totals: Synced,
    /// How many messages it has added to the log. `totals` also counts those on their way.
    pub(super) sent: u64,
    /// What a read-only store would have recorded.
    pub(super) unrecorded: Option<Arc<SyncState>>,
    /// The ids that such a store had then, and the position up to which it needs no new bookmark.
    pub(super) compared: IdSet,
    pub(super) bookmarked: u64,
    /// Large values that this sync has uploaded lately.
    pub(super) uploaded: HashSet<Digest>,
    /// The digest of the log's first object, once that has been needed.
    pub(super) origin: Option<Digest>,
    /// Whether the remote has been seen to honour create-if-absent.
    pub(super) is_probed: bool,
    pub(super) owes_snapshot: bool,
    /// How large a parcel the link has been seen to carry in good time.
    pub(super) parcel_bytes: Option<u64>,
    /// How long its last object took to create.
    pub(super) win_time: Option<Duration>,
    /// Whether so many write to the log that it leaves word before it races.
    pub(super) is_crowded: bool,
    /// Whether the store has had a remote since this sync began.
    pub(super) was_linked: bool,
}

impl Course {
    pub(super) fn new(store: &Store, remote: &Remote) -> Result<Self> {
        let (engine, url) = (store.shared().engine(), remote.url());
        if !engine.is_in_memory() && Path::new(url).starts_with(engine.folder().path()) {
            return Err(lasting(url, "a remote must lie outside the store's own folder"));
        }
        let upload_only = engine.options().read_only;
        Ok(Self {
            store: store.clone(),
            remote: remote.clone(),
            network: Network::new(&remote.address)?,
            totals: Synced { upload_only, ..Synced::default() },
            sent: 0,
            unrecorded: None,
            compared: IdSet::default(),
            bookmarked: 0,
            uploaded: HashSet::default(),
            origin: None,
            is_probed: false,
            owes_snapshot: false,
            parcel_bytes: None,
            win_time: None,
            is_crowded: false,
            was_linked: false,
        })
    }

    pub(super) fn recorded(&self) -> Arc<SyncState> {
        self.unrecorded.clone().unwrap_or_else(|| self.store.shared().head().ledger.sync.clone())
    }
}

pub(super) struct Round<'a> {
    pub(super) course: &'a mut Course,
    pub(super) progress: Progress<'a>,
    /// A read-only store as the round found it. What a refresh brings meanwhile has not been compared.
    fixed: Option<Arc<State>>,
    /// It counts the messages in `inbox` as stored.
    pub(super) link: Link,
    pub(super) conflicts: Option<DivergenceCause>,
    /// New messages. They wait so that an upload can follow hard on the reading of the log.
    pub(super) inbox: Vec<Message>,
    pub(super) inbox_bytes: u64,
    /// The ids that the remote has been found to have, or has been given.
    pub(super) acks: IdSet,
    /// How many of the store's unsent entries have turned up in the log.
    pub(super) found: u64,
    /// Whether `link` is about this remote, and true of the store, so that it may be recorded.
    pub(super) is_valid: bool,
    /// Whether it has failed only because a local writer got in its way.
    pub(super) must_repeat: bool,
    /// Whether the caller has had enough.
    pub(super) is_stopped: bool,
}

impl<'a> Round<'a> {
    pub(super) fn new(course: &'a mut Course, progress: Progress<'a>) -> Self {
        let SyncState { link, conflicts } = SyncState::clone(&course.recorded());
        let url = &course.remote.address.url;
        let is_valid = link.as_ref().is_some_and(|link| link.url == *url);
        let link =
            link.unwrap_or_else(|| Link::new(url.clone(), &course.store.shared().head().ledger));
        let (inbox, inbox_bytes, acks, found, must_repeat, is_stopped) = Default::default();
        let fixed = course.totals.upload_only.then(|| course.store.shared().head());
        Self {
            course,
            progress,
            fixed,
            link,
            conflicts,
            inbox,
            inbox_bytes,
            acks,
            found,
            is_valid,
            must_repeat,
            is_stopped,
        }
    }

    pub(super) fn head(&self) -> Arc<State> {
        self.fixed.clone().unwrap_or_else(|| self.course.store.shared().head())
    }

    pub(super) fn bucket(&self) -> &Bucket {
        &self.course.network.bucket
    }

    /// The name of this store's own object in `folder`.
    pub(super) fn own_name(&self, folder: &str) -> String {
        format!("{folder}/{:016x}", self.head().log.archive().volumes().store())
    }

    pub(super) fn is_upload_only(&self) -> bool {
        self.course.totals.upload_only
    }

    /// The last object that has been read.
    pub(super) fn tip(&self) -> LogTip {
        self.link.taken.unwrap_or_default()
    }

    pub(super) fn advance_to(&mut self, tip: LogTip) {
        self.link.taken = Some(tip);
        self.link.remote_messages = self.link.remote_messages.max(tip.messages);
    }

    pub(super) fn state(&self) -> SyncState {
        SyncState { link: Some(self.link.clone()), conflicts: self.conflicts.clone() }
    }

    /// Brings the counts of traffic up to date.
    pub(super) fn count(&mut self) {
        let Course { network, totals, .. } = &mut *self.course;
        let traffic = &network.bucket.traffic;
        (totals.sent_bytes, totals.taken_bytes) =
            (traffic.sent.load(Relaxed), traffic.taken.load(Relaxed));
        totals.requests = traffic.requests.load(Relaxed);
    }

    /// Counts messages that have gone ahead of their object in the log.
    pub(super) fn show_sent(&mut self, count: u64) {
        let totals = &mut self.course.totals;
        (totals.sent, totals.to_send) = (totals.sent + count, totals.to_send.saturating_sub(count));
    }

    /// Makes this the store's remote, unless it is that. From then on no prune changes the base.
    pub(super) fn pin(&mut self) -> Result<()> {
        if !self.is_valid {
            self.link = Link::new(self.bucket().url().into(), &self.head().ledger);
            self.is_valid = true;
            self.record(true)?;
        }
        self.course.was_linked = true;
        Ok(())
    }

    /// Works out what is left to do, and what is amiss.
    pub(super) fn take_stock(&mut self) {
        let ledger = Ledger { sync: Arc::new(self.state()), ..self.head().ledger.clone() };
        let totals = &mut self.course.totals;
        totals.sent = self.course.sent;
        totals.to_send = self.link.to_send(&ledger);
        totals.to_take = if totals.upload_only { 0 } else { self.link.to_take() };
        totals.divergences = ledger.divergences();
    }

    /// Reports progress, and fails if the caller has had enough.
    pub(super) fn pulse(&mut self) -> Result<()> {
        self.count();
        self.is_stopped = self.is_stopped || (self.progress)(&self.course.totals).is_break();
        if self.is_stopped { Err(transient(self.bucket().url(), STOPPED)) } else { Ok(()) }
    }

    pub(super) fn wait<T>(&mut self, task: Task<T>) -> Result<T> {
        task.wait(|| self.pulse())
    }

    pub(super) fn call<T, F>(&mut self, work: impl FnOnce(Arc<Bucket>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.wait(self.course.network.start(work))
    }

    /// As `call`, for work that a sync can do without. If the remote fails it, that is only logged.
    pub(super) fn call_if_able<T, F>(
        &mut self,
        (level, consequence): (log::Level, &str),
        work: impl FnOnce(Arc<Bucket>) -> F,
    ) -> Result<T>
    where
        T: Default + Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        match self.call(work) {
            Err(error @ Error::Remote { .. }) if !self.is_stopped => {
                log::log!(level, "{consequence}: {error}");
                Ok(T::default())
            }
            result => result,
        }
    }

    pub(super) fn pause(&mut self, time: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = time.checked_sub(start.elapsed()) {
            self.pulse()?;
            std::thread::sleep(left.min(PULSE));
        }
        Ok(())
    }

    /// Where the remote has every entry, moves `sent` to the end without reading any.
    pub(super) fn settle(&mut self) {
        let (ledger, link) = (&self.head().ledger, &mut self.link);
        if link.taken.is_some() && link.to_send(ledger) == 0 {
            (link.sent, link.folded) = (ledger.count, 0);
            link.ahead = link.ahead.without(&ledger.ids);
        }
    }

    /// Records the link and acknowledges what the remote has, in one commit. The inbox must be
    /// empty. Unless it `is_timely`, a new time alone is not worth a commit.
    pub(super) fn record(&mut self, is_timely: bool) -> Result<()> {
        debug_assert!(self.inbox.is_empty() || !self.is_valid);
        if !self.is_valid {
            return Ok(());
        }
        self.settle();
        let (old, new) = (self.course.recorded(), Arc::new(self.state()));
        if self.is_upload_only() {
            self.course.unrecorded = Some(new);
            self.course.compared = self.head().ledger.ids.clone();
            return Ok(());
        }
        let then = old.link.as_ref().and_then(|link| link.reached_at);
        let age = self.link.reached_at.unwrap_or(0.0) - then.unwrap_or(0.0);
        let is_same = old.link == Some(Link { reached_at: then, ..self.link.clone() });
        if is_same && (age == 0.0 || (!is_timely && age.abs() < IDLE_RECORD)) {
            return Ok(());
        }
        let acks = std::mem::take(&mut self.acks);
        self.course.store.shared().submit(Request::Sync(new, acks)).map(drop)
    }
}
