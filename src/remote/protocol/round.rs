//! What the steps of a round share: the store, requests, progress, and the link that the store records.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::Store;
use crate::error::{Error, Result};
use crate::ledger::{DivergenceCause, Ledger, Link, LogTip, SyncState};
use crate::message::IdSet;
use crate::remote::report::Synced;
use crate::remote::settings::Remote;
use crate::remote::thresholds::SyncThresholds;
use crate::remote::transport::{Bucket, Network, POLL_INTERVAL, Task, permanent, transient};
use crate::store::engine::Request;
use crate::store::state::State;

/// While nothing else changes, the time of the last contact is recorded this often, in milliseconds.
const IDLE_RECORD: f64 = 600_000.0;

pub(super) const STOPPED: &str = "the sync was stopped before its end";

pub(crate) type Progress<'a> = &'a mut dyn FnMut(&Synced) -> ControlFlow<()>;

/// The shared state that outlasts a round.
pub(crate) struct Context {
    pub(crate) store: Store,
    pub(crate) remote: Remote,
    pub(super) network: Network,
    pub(crate) totals: Synced,
    /// How many messages the sync has added to the log. `totals` also counts those still on their way.
    pub(super) sent: u64,
}

impl Context {
    pub(super) fn new(store: &Store, remote: &Remote) -> Result<Self> {
        let (engine, url) = (&store.0.engine, remote.url());
        if !engine.in_memory && Path::new(url).starts_with(engine.folder.path()) {
            return Err(permanent(url, "a remote must lie outside the store's own folder"));
        }
        let network = Network::new(&remote.address)?;
        let (store, remote) = (store.clone(), remote.clone());
        Ok(Self { store, remote, network, totals: Synced::default(), sent: 0 })
    }

    /// Lets the simulator give each round a connection and counts of its own.
    #[cfg(test)]
    pub(crate) fn reconnect(&mut self, remote: &Remote) -> Result<()> {
        (self.network, self.totals.taken, self.sent) = (Network::new(&remote.address)?, 0, 0);
        Ok(())
    }

    pub(super) fn recorded(&self) -> Arc<SyncState> {
        self.store.0.head().ledger.sync.clone()
    }
}

pub(super) struct Round<'a> {
    pub(super) context: &'a mut Context,
    pub(super) link: Link,
    pub(super) conflicts: Option<DivergenceCause>,
    /// The ids that the remote was found to have, or was given, and that `record` is to acknowledge.
    pub(super) acks: IdSet,
    /// Whether `link` is about this remote, and true of the store, so that it may be recorded.
    pub(super) is_valid: bool,
    /// Whether the round has failed only because a local writer got in its way.
    pub(super) must_repeat: bool,
    progress: Progress<'a>,
    is_stopped: bool,
}

impl<'a> Round<'a> {
    pub(super) fn new(context: &'a mut Context, progress: Progress<'a>) -> Self {
        let SyncState { link, conflicts } = SyncState::clone(&context.recorded());
        let (url, head) = (&context.remote.address.url, context.store.0.head());
        Self {
            is_valid: link.as_ref().is_some_and(|link| link.url == *url),
            link: link.unwrap_or_else(|| Link::new(url.clone(), &head.ledger)),
            conflicts,
            acks: IdSet::default(),
            must_repeat: false,
            progress,
            is_stopped: false,
            context,
        }
    }

    pub(super) fn head(&self) -> Arc<State> {
        self.context.store.0.head()
    }

    pub(super) fn bucket(&self) -> &Bucket {
        &self.context.network.bucket
    }

    pub(super) fn thresholds(&self) -> &'static SyncThresholds {
        self.context.remote.thresholds
    }

    /// The name of this store's own object in `folder`.
    pub(super) fn own_name(&self, folder: &str) -> String {
        format!("{folder}/{:016x}", self.head().log.archive().volumes().store())
    }

    /// The last object of the log that has been read.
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

    /// Makes this the store's remote, unless it already is. From then on no prune folds an unsent entry.
    pub(super) fn link_store(&mut self) -> Result<()> {
        if self.is_valid {
            return Ok(());
        }
        self.link = Link::new(self.bucket().url().into(), &self.head().ledger);
        self.is_valid = true;
        self.record(true)
    }

    fn count_traffic(&mut self) {
        let (totals, traffic) = (&mut self.context.totals, &self.context.network.bucket.traffic);
        totals.sent_bytes = traffic.sent.load(Relaxed);
        totals.taken_bytes = traffic.taken.load(Relaxed);
        totals.requests = traffic.requests.load(Relaxed);
    }

    /// Works out what is left to send and to take, and the divergences.
    pub(super) fn update_totals(&mut self) {
        let ledger = Ledger { sync: Arc::new(self.state()), ..self.head().ledger.clone() };
        let totals = &mut self.context.totals;
        totals.sent = self.context.sent;
        totals.to_send = self.link.to_send(&ledger);
        totals.to_take = self.link.to_take();
        totals.divergences = ledger.divergences();
    }

    /// Shows the caller the totals, and fails if the caller stops the sync.
    pub(super) fn report_progress(&mut self) -> Result<()> {
        self.count_traffic();
        self.is_stopped = self.is_stopped || (self.progress)(&self.context.totals).is_break();
        if self.is_stopped { Err(transient(self.bucket().url(), STOPPED)) } else { Ok(()) }
    }

    pub(super) fn wait<T>(&mut self, task: Task<T>) -> Result<T> {
        task.wait(|| self.report_progress())
    }

    pub(super) fn call<T, F>(&mut self, work: impl FnOnce(Arc<Bucket>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.wait(self.context.network.start(work))
    }

    /// Only logs the remote's failure of a call that a sync can do without.
    pub(super) fn tolerate<T: Default>(
        &self,
        outcome: Result<T>,
        (level, effect): (log::Level, &str),
    ) -> Result<T> {
        match outcome {
            Err(error @ Error::Remote { .. }) if !self.is_stopped => {
                log::log!(level, "{effect}: {error}");
                Ok(T::default())
            }
            outcome => outcome,
        }
    }

    pub(super) fn pause(&mut self, time: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = time.checked_sub(start.elapsed()) {
            self.report_progress()?;
            std::thread::sleep(left.min(POLL_INTERVAL));
        }
        Ok(())
    }

    /// If the remote has every entry, moves `link.sent` to the end without reading any.
    pub(super) fn skip_sent_entries(&mut self) {
        let (ledger, link) = (&self.head().ledger, &mut self.link);
        if link.taken.is_some() && link.to_send(ledger) == 0 {
            (link.sent, link.folded) = (ledger.count, 0);
            link.ahead = link.ahead.without(&ledger.ids);
        }
    }

    /// Records the link and acknowledges what the remote has, in one commit. All that was received must be stored
    /// first. A new time of contact alone is seldom worth a commit, unless the caller `needs_time`.
    pub(super) fn record(&mut self, needs_time: bool) -> Result<()> {
        if !self.is_valid {
            return Ok(());
        }
        self.skip_sent_entries();
        let (old, new) = (self.context.recorded(), Arc::new(self.state()));
        let then = old.link.as_ref().and_then(|link| link.reached_at);
        let age = self.link.reached_at.unwrap_or(0.0) - then.unwrap_or(0.0);
        let is_same = old.link == Some(Link { reached_at: then, ..self.link.clone() });
        if is_same && (age == 0.0 || (!needs_time && age.abs() < IDLE_RECORD)) {
            return Ok(());
        }
        let acks = std::mem::take(&mut self.acks);
        self.context.store.0.submit(Request::Sync(new, acks)).map(drop)
    }

    /// Records how far the round has got, and the error that ended it. A stop by the caller is not recorded.
    pub(super) fn finish(&mut self, outcome: Result<()>, needs_time: bool) -> Result<()> {
        self.link.error = match &outcome {
            _ if self.is_stopped => {
                self.context.recorded().link.as_ref().and_then(|it| it.error.clone())
            }
            Ok(()) => None,
            Err(Error::Remote { cause, .. }) => Some(cause.clone()),
            Err(error) => Some(error.to_string()),
        };
        let recorded = self.record(needs_time);
        self.count_traffic();
        self.update_totals();
        outcome.and(recorded)
    }
}
