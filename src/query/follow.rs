//! [`Follower`]: each entry, as it becomes durable.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::history::Entries;
use crate::error::{Error, Result};
use crate::store::api::{Entry, Shared, Store};
use crate::store::engine::refresh::RefreshProgress;
use crate::store::state::State;

// A follower polls, which asks nothing of the writer and works on any file system. Its pause is a
// share of the time since the last entry, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(8);
const LONGEST_PAUSE: Duration = Duration::from_millis(40);
const PAUSE_SHARE: u32 = 50;
/// Without a feed, each look reads the snapshot.
const BEHIND_PAUSE: Duration = Duration::from_millis(250);

/// The entries from [`Store::follow`], each once and in order.
///
/// As an iterator it blocks for the next, and ends after an error, or when this store is closed. It
/// outlasts any writer in another process.
pub struct Follower {
    store: Arc<Shared>,
    position: u64,
    /// The entries after `position`, and the state that they are read from.
    unread: Option<(Entries, Arc<State>)>,
    last_news: Instant,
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
        let (engine, now) = (self.store.engine(), Instant::now());
        let (progress, has_news) = (engine.step(), engine.head().ledger.count > self.position);
        if has_news {
            self.last_news = now;
        }
        // What came before an error, or before the store was closed, goes first.
        let pause = match progress
            .or_else(|e| if has_news { Ok(RefreshProgress::More) } else { Err(e) })?
        {
            RefreshProgress::More => Duration::ZERO,
            RefreshProgress::UpToDate if engine.open_info().is_behind_writer => BEHIND_PAUSE,
            _ => ((now - self.last_news) / PAUSE_SHARE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
        };
        // From the look's end, so that a slow one does not keep the caller from its timeout.
        self.next_look = Instant::now() + pause;
        Ok(())
    }

    /// The next entry, if the store has it already.
    fn next_known(&mut self) -> Result<Option<Entry>> {
        loop {
            let due = self.position + 1;
            let Some((entries, state)) = &mut self.unread else {
                let head = self.store.head();
                if head.ledger.count < due {
                    return Ok(None);
                }
                self.unread = Some((Entries::new(self.store.clone(), head.clone(), due..), head));
                continue;
            };
            let error = match entries.next() {
                Some(Ok(entry)) if entry.position == due => {
                    self.position = due;
                    return Ok(Some(entry));
                }
                None if state.ledger.count < due => None,
                None | Some(Ok(_)) => Some(Error::Pruned { needed: format!("entry {due}") }),
                // The prune may only have moved the entry to another file.
                Some(Err(pruned @ Error::Pruned { .. })) => match self.store.engine().refresh() {
                    Ok(()) => Arc::ptr_eq(state, &self.store.head()).then_some(pruned),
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

impl fmt::Debug for Follower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Follower").field("position", &self.position).finish_non_exhaustive()
    }
}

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
        Ok(Follower { store, position: from, unread, last_news: now, next_look: now, has_failed })
    }
}
