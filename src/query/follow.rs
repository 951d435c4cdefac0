//! [`Follower`]: each entry, as it becomes durable.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::history::Entries;
use crate::error::{Error, Result};
use crate::store::api::{Entry, Shared, Store};
use crate::store::engine::refresh::RefreshProgress;

// A follower polls, which asks nothing of the writer and works on any file system. Its pause is a
// share of the time since the last entry, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(8);
const LONGEST_PAUSE: Duration = Duration::from_millis(40);
const PAUSE_SHARE: u32 = 50;
/// The pause without a feed, when each poll has to read the snapshot.
const BEHIND_PAUSE: Duration = Duration::from_millis(250);

/// The entries from [`Store::follow`], each once and in order.
///
/// As an iterator it blocks for the next, and ends after an error, or when this store is closed. It
/// outlasts any writer in another process.
pub struct Follower {
    store: Arc<Shared>,
    position: u64,
    /// The entries after `position`, as of some recent head.
    unread: Option<Entries>,
    last_entry_at: Instant,
    next_look: Instant,
    has_failed: bool,
}

impl Follower {
    /// The position of the last entry; before the first, where it starts.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next entry; `None` if the time runs out. It looks for new ones every few milliseconds.
    ///
    /// # Errors
    /// [`Pruned`](Error::Pruned) if a prune has folded that entry first, or as [`Store::refresh`].
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Entry>> {
        let mut start = None;
        loop {
            if let Some(entry) = self.next_known()? {
                return Ok(Some(entry));
            }
            let now = Instant::now();
            let left = timeout.saturating_sub(now - *start.get_or_insert(now));
            let pause = self.next_look.saturating_duration_since(now);
            std::thread::sleep(pause.min(left));
            if pause > left {
                return Ok(None);
            }
            self.look()?;
        }
    }

    fn look(&mut self) -> Result<()> {
        let (engine, now) = (&self.store.engine, Instant::now());
        let (progress, has_entries) = (engine.step(), engine.head().ledger.count > self.position);
        if has_entries {
            self.last_entry_at = now;
        }
        // Entries that came before an error, or before the store was closed, are returned first.
        let progress =
            if has_entries { progress.unwrap_or(RefreshProgress::More) } else { progress? };
        let pause = match progress {
            RefreshProgress::More => Duration::ZERO,
            RefreshProgress::UpToDate if engine.open_info().is_behind_writer => BEHIND_PAUSE,
            _ => ((now - self.last_entry_at) / PAUSE_SHARE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
        };
        // The pause starts now, so that slow polls cannot make the caller miss its timeout.
        self.next_look = Instant::now() + pause;
        Ok(())
    }

    /// The next entry, if the store has it already.
    fn next_known(&mut self) -> Result<Option<Entry>> {
        loop {
            let due = self.position + 1;
            let Some(entries) = &mut self.unread else {
                let head = self.store.head();
                if head.ledger.count < due {
                    return Ok(None);
                }
                self.unread = Some(Entries::new(self.store.clone(), head, due..));
                continue;
            };
            let error = match entries.next() {
                Some(Ok(entry)) if entry.position == due => {
                    self.position = due;
                    return Ok(Some(entry));
                }
                None if entries.state.ledger.count < due => None,
                None | Some(Ok(_)) => Some(Error::Pruned { needed: format!("entry {due}") }),
                // The prune may only have moved the entry to another file.
                Some(Err(pruned @ Error::Pruned { .. })) => match self.store.engine.refresh() {
                    Ok(()) => Arc::ptr_eq(&entries.state, &self.store.head()).then_some(pruned),
                    failed => failed.err(),
                },
                Some(Err(error)) => Some(error),
            };
            self.unread = None;
            error.map_or(Ok(()), Err)?;
        }
    }
}

impl Iterator for Follower {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        let next = self.recv_timeout(Duration::MAX);
        self.has_failed = next.is_err();
        next.transpose().filter(|next| !matches!(next, Err(Error::Closed)))
    }
}

opaque_debug!(Follower, position);

impl Store {
    /// Each entry after the position `from`, as it becomes durable. In a read-only store this
    /// [refreshes](Self::refresh) as it goes, through the writer's checkpoints, prunes and restarts. The
    /// store's graph may thus be a few entries further on.
    ///
    /// ```
    /// use scenelog::{Operation, Store};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("lab.scenelog");
    /// let mut robot = Store::open(&path)?.session("robot")?; // usually in another process
    /// let reader = Store::open_read_only(&path)?;
    /// let mut entries = reader.follow(reader.position())?;
    ///
    /// robot.edit(Operation::node_insert("arm", "Group"))?;
    /// robot.commit()?;
    /// assert_eq!(entries.next().unwrap()?.message.id(), "robot:1");
    /// assert!(reader.graph().has_node("arm"));
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`OutOfRange`](Error::OutOfRange).
    pub fn follow(&self, from: u64) -> Result<Follower> {
        let (entries, now) = (self.0.caught_up().ledger.count, Instant::now());
        if from > entries {
            return Err(Error::OutOfRange { position: from, entries });
        }
        let (store, (unread, has_failed)) = (self.0.clone(), Default::default());
        Ok(Follower {
            store,
            position: from,
            unread,
            last_entry_at: now,
            next_look: now,
            has_failed,
        })
    }
}
