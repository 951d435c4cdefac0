//! [`Options`]: the settings that a store is opened with.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::retention::Retention;
use crate::storage::archive::FILE_BYTES;
use crate::storage::io::{Disk, RealDisk, WRITER_TIMEOUT};
use crate::store::thresholds::Thresholds;

/// How to open a [`Store`](crate::Store). Nothing here is saved in it, and no option weakens
/// durability.
///
/// A checkpoint is due when any of its three limits is reached. Lower limits make opening after a
/// crash quicker, and cost more background work. Of several writers, the limits of the one that
/// holds the journal apply.
///
/// ```
/// use std::time::Duration;
/// use scenelog::Options;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("lab.scenelog");
/// let store = Options::new().checkpoint_age(Duration::from_secs(5)).open(path)?;
/// # Ok::<(), scenelog::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) checkpoint_entries: u64,
    pub(crate) checkpoint_bytes: u64,
    pub(crate) checkpoint_age: Duration,
    pub(crate) retention: Option<Retention>,
    /// If this is false, `retention` only sizes the files.
    pub(crate) prunes: bool,
    pub(crate) create: bool,
    pub(crate) read_only: bool,
    pub(crate) disk: Arc<dyn Disk>,
    /// The size at which a part of history, or a pack, is full.
    pub(crate) file_bytes: u64,
    /// Whether to start threads. Without them a run is repeatable: a due checkpoint runs after the
    /// commit, and deferred appends wait for the next durable call.
    pub(crate) background: bool,
    /// How long a reader waits for a writer's feed.
    pub(crate) feed_timeout: Duration,
    /// How long a client waits for an owner that shows no sign of life.
    pub(crate) owner_timeout: Duration,
    pub(crate) thresholds: &'static Thresholds,
    #[cfg(test)]
    pub(crate) tripwire: crate::simulator::tripwire::Tripwire,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            checkpoint_entries: 50_000,
            checkpoint_bytes: 16 << 20,
            checkpoint_age: Duration::from_secs(30),
            retention: None,
            prunes: true,
            create: true,
            read_only: false,
            disk: Arc::new(RealDisk),
            file_bytes: FILE_BYTES,
            background: true,
            feed_timeout: WRITER_TIMEOUT,
            owner_timeout: Duration::from_secs(10),
            thresholds: Thresholds::DEFAULT,
            #[cfg(test)]
            tripwire: Default::default(),
        }
    }

    /// Checkpoints after this many entries. The default is 50,000; `u64::MAX` is never.
    pub fn checkpoint_entries(self, entries: u64) -> Self {
        Self { checkpoint_entries: entries, ..self }
    }

    /// Checkpoints after this many bytes of messages, counted as MessagePack. The default is
    /// 16 MiB; `u64::MAX` is never.
    pub fn checkpoint_bytes(self, bytes: u64) -> Self {
        Self { checkpoint_bytes: bytes, ..self }
    }

    /// Checkpoints when a change has waited this long for one. The default is 30 seconds;
    /// `Duration::MAX` is never.
    pub fn checkpoint_age(self, age: Duration) -> Self {
        Self { checkpoint_age: age, ..self }
    }

    /// Prunes after a checkpoint, whenever at least a quarter of the entries can go, or as
    /// [`Retention::bytes`] needs. By default all history is kept.
    ///
    /// The store then keeps a reserve file in its folder, so that it can prune on a full disk. If
    /// it is later opened without retention, the reserve stays and still serves a write on a full
    /// disk, but nothing is pruned.
    ///
    /// It holds while this store is open, whichever process does the pruning. Others must give the
    /// same retention or none, or their open fails with [`Locked`](crate::Error::Locked).
    pub fn retention(self, retention: Retention) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// Sizes the files as [`retention`](Self::retention) asks, but prunes nothing.
    #[doc(hidden)] // For the tests; not part of the API.
    pub fn without_prunes(self) -> Self {
        Self { prunes: false, ..self }
    }

    /// Whether to create the store if there is none. The default is `true`, but a read-only open
    /// never creates one.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Whether to open as [`Store::open_read_only`](crate::Store::open_read_only) does. The default
    /// is `false`.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Under `Retention::bytes`, how many bytes may be written between two checkpoints.
    pub(crate) fn share_of_limit(&self) -> Option<u64> {
        Some((self.retention?.max_bytes()? / 64).max(16 << 10))
    }

    /// The bytes of messages after which a checkpoint is due.
    pub(crate) fn tail_bytes(&self) -> u64 {
        self.checkpoint_bytes.min(self.share_of_limit().unwrap_or(u64::MAX))
    }

    /// The size of the next part or pack. On a full disk a prune can free only whole files, so
    /// under retention each is a small share of the limit, or else of the `history` bytes so far.
    pub(crate) fn file_bytes_for(&self, history: u64) -> u64 {
        let of_history = self.retention.map(|_| (history / 16).max(256 << 10));
        let share = self.share_of_limit().map(|share| 2 * share).or(of_history);
        self.file_bytes.min(share.unwrap_or(u64::MAX))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("checkpoint_entries", &self.checkpoint_entries)
            .field("checkpoint_bytes", &self.checkpoint_bytes)
            .field("checkpoint_age", &self.checkpoint_age)
            .field("retention", &self.retention)
            .field("create", &self.create)
            .field("read_only", &self.read_only)
            .finish()
    }
}
