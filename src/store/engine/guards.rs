//! The guards of the two locks that change a store. Outside the engine, a [`Writer`] can only be
//! had from a [`Maintenance`], so the locks cannot be taken in the wrong order.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::schedule::{Backlog, Claim, NextPrune};
use super::{Engine, WriterState};
use crate::error::{Error, Result};
use crate::platform::locks::MutexGuard;
use crate::storage::files::feed::writer::ObsoleteFeedFiles;
use crate::storage::files::{Change, Cursor, Header, Journal};
use crate::storage::io::claims::Subject;
use crate::storage::io::names::JOURNAL;
use crate::store::state::State;

/// The right to change the snapshot and history, held for a whole checkpoint, prune or change of
/// base. Commits go on meanwhile.
pub(crate) struct Maintenance<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) next_prune: MutexGuard<'a, NextPrune>,
}

/// The right to change the journal and the head. Commits wait while it is held.
pub(crate) struct Writer<'a> {
    pub(crate) engine: &'a Engine,
    state: MutexGuard<'a, WriterState>,
    /// A store may be dropped during the user's own panic, which must not poison it.
    was_panicking: bool,
}

/// The part of the journal that the next snapshot will hold.
#[derive(Clone, Copy)]
pub(crate) struct JournalPrefix {
    pub(crate) end: Cursor,
    claim: Claim,
}

impl Engine {
    /// Runs `work` once no other maintenance is under way. Only the owner may change the files.
    pub(crate) fn maintain<T>(
        &self,
        work: impl FnOnce(&mut Maintenance) -> Result<T>,
    ) -> Result<T> {
        if self.is_client() {
            self.check_writable()?;
            let holder = self.claims.holder(Subject::Owner);
            let holder = holder.map_or("another process".into(), |holder| holder.to_string());
            let cause =
                format!("{holder} has it open, and taking another base needs the store to itself");
            return Err(Error::Locked { path: self.folder.path().into(), cause });
        }
        self.with_maintenance(work)
    }

    pub(super) fn with_maintenance<T>(
        &self,
        work: impl FnOnce(&mut Maintenance) -> Result<T>,
    ) -> Result<T> {
        let mut maintenance = Maintenance { engine: self, next_prune: self.maintenance.lock() };
        self.catch_panic(|| work(&mut maintenance))
    }

    /// Whether a client's write could be stored. That is so until the files are closed.
    pub(crate) fn takes_writes(&self) -> bool {
        self.writer().check().is_ok()
    }

    pub(super) fn writer(&self) -> Writer<'_> {
        Writer { engine: self, state: self.writer.lock(), was_panicking: std::thread::panicking() }
    }

    /// Turns a panic in `work` into an error, and poisons the store, whose memory may no longer
    /// match its files. The caller must not hold the writer.
    pub(super) fn catch_panic<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
            self.writer().poison(&Error::Panicked);
            log::error!("{:?} takes no more writes: {}", self.folder.path(), Error::Panicked);
            Err(Error::Panicked)
        })
    }
}

impl Drop for Writer<'_> {
    /// After a panic the journal may be ahead of the head, so the next writer must find the store
    /// poisoned already.
    fn drop(&mut self) {
        if std::thread::panicking() && !self.was_panicking {
            self.poison(&Error::Panicked);
        }
    }
}

impl Maintenance<'_> {
    pub(crate) fn writer(&mut self) -> Writer<'_> {
        self.engine.writer()
    }

    /// Runs `begin` under the writer's lock, and then `work`, which keeps the lock only if
    /// `writers_wait`. Returns with the lock held.
    pub(crate) fn prepare<S, T>(
        &mut self,
        writers_wait: bool,
        begin: impl FnOnce(&mut Writer) -> Result<S>,
        work: impl FnOnce(S) -> Result<T>,
    ) -> Result<(Writer<'_>, T)> {
        let mut writer = self.engine.writer();
        let start = begin(&mut writer)?;
        let writer = writers_wait.then_some(writer);
        let outcome = work(start)?;
        Ok((writer.unwrap_or_else(|| self.engine.writer()), outcome))
    }
}

impl Writer<'_> {
    /// Fails if the store takes no writes.
    pub(crate) fn check(&self) -> Result<()> {
        self.state.refusal.clone().map_or(Ok(()), Err)
    }

    /// From now on, writes fail with `error`.
    pub(super) fn refuse(&mut self, error: Error) {
        self.engine.queue.refuse(error.clone());
        self.state.refusal = Some(error);
        // No checkpoint will make room now, so nobody may wait for one.
        self.engine.schedule.stop();
    }

    /// Returns false if the store already refused writes.
    fn poison(&mut self, cause: &Error) -> bool {
        let was_sound = self.state.refusal.is_none();
        if was_sound {
            self.refuse(Error::Poisoned { cause: Arc::new(cause.clone()) });
        }
        was_sound
    }

    /// Passes on the result of a write. After a failed one nobody knows what the disk holds, so the
    /// store takes no more.
    pub(crate) fn or_poison<T>(&mut self, result: Result<T>) -> Result<T> {
        if let Err(error) = &result
            && self.poison(error)
        {
            log::error!("{:?} takes no more writes: {error}", self.engine.folder.path());
        }
        result
    }

    /// `None` if there is no journal.
    pub(super) fn journal_end(&self) -> Option<Cursor> {
        self.state.journal.as_ref().map(Journal::end)
    }

    /// Runs `write` on the journal, if there is one. Writes to a deleted file succeed, so this also
    /// checks that it is still there.
    pub(super) fn write_journal<T>(
        &mut self,
        write: impl FnOnce(&mut Journal) -> Result<T>,
    ) -> Result<Option<T>> {
        self.check()?;
        let Some(journal) = &mut self.state.journal else { return Ok(None) };
        let folder = &self.engine.folder;
        let written = write(journal).and_then(|out| folder.check_in_place(JOURNAL).map(|()| out));
        self.or_poison(written).map(Some)
    }

    /// As `check`, and poisons the store if the journal has been deleted.
    pub(crate) fn check_files(&mut self) -> Result<()> {
        self.write_journal(|_| Ok(())).map(drop)
    }

    /// The head, and the part of the journal that a snapshot of it would hold.
    pub(crate) fn begin_snapshot(&mut self) -> Result<(Arc<State>, JournalPrefix)> {
        self.check_files()?;
        self.state.journal.iter_mut().for_each(Journal::cut);
        let end = self.journal_end().unwrap_or_default();
        Ok((self.engine.head(), JournalPrefix { end, claim: self.engine.schedule.claim() }))
    }

    /// Drops from the journal what the snapshot with this header holds. It must be published.
    pub(crate) fn trim_journal(
        &mut self,
        covered: JournalPrefix,
        header: &Header,
        change: Change,
    ) -> Result<Option<ObsoleteFeedFiles>> {
        debug_assert_eq!(header.journal, covered.end);
        let obsolete = self.write_journal(|journal| journal.trim(header, change))?;
        self.engine.schedule.settle(covered.claim);
        Ok(obsolete)
    }

    /// Replaces the head with one that has the same entries and graph. Returns the old one, which
    /// may be slow to free, so that the caller can let commits go on first.
    pub(crate) fn replace_head(&mut self, next: Arc<State>) -> Arc<State> {
        let mut head = self.engine.head.lock();
        debug_assert_eq!(head.ledger.count, next.ledger.count);
        std::mem::replace(&mut head, next)
    }

    /// Replaces the head with a durable state, and tells the subscribers. `new_bytes` is about how
    /// much the new graph does not share with the old one, or `None` if it shares nothing.
    pub(crate) fn publish(&mut self, next: Arc<State>, new_bytes: Option<u64>) {
        let mut subscribers = self.engine.subscribers.lock();
        let before = std::mem::replace(&mut *self.engine.head.lock(), next.clone());
        debug_assert!(before.ledger.count <= next.ledger.count, "positions are never reused");
        // With a remote, each sync reports the divergences instead.
        if next.ledger.causes != before.ledger.causes && next.ledger.sync.link.is_none() {
            let all = next.ledger.divergences();
            all.iter().for_each(|divergence| self.engine.warnings.note_divergence(divergence));
        }
        subscribers.send(before.graph(), &next, new_bytes);
    }

    /// Replaces the head with a state that was read anew from the files.
    pub(super) fn replace_reopened(&mut self, next: Arc<State>) {
        let head = self.engine.head();
        match next.ledger.count > head.ledger.count || next.graph() != head.graph() {
            true => self.publish(next, None),
            false => drop(self.replace_head(next)),
        }
    }

    /// Publishes the state after a commit, and adds the commit to the checkpoint schedule.
    pub(super) fn publish_commit(&mut self, next: State, commit: Backlog, needed_history: bool) {
        let releases = next.log.commits().next_back().is_some_and(|last| !last.acks.is_empty())
            || next.ledger.sync.most_to_fold() > self.engine.head().ledger.sync.most_to_fold();
        match commit.entries {
            0 => drop(self.replace_head(Arc::new(next))),
            _ => self.publish(Arc::new(next), (!needed_history).then_some(commit.bytes)),
        }
        self.engine.schedule.add(commit, needed_history);
        if releases {
            self.engine.schedule.release();
        }
    }

    pub(super) fn take_journal(&mut self, journal: Journal) {
        self.state.journal = Some(journal);
    }

    /// Closes the files, and ends the subscriptions and the claims.
    pub(super) fn close(&mut self) -> Result<()> {
        self.refuse(Error::Closed);
        let closed = self.give_up_journal();
        self.engine.claims.close();
        self.engine.subscribers.lock().close();
        closed
    }

    /// Closes the files, so that another process can be the owner. Writes must be refused already.
    pub(super) fn give_up_journal(&mut self) -> Result<()> {
        // The journal's lock keeps the next writer out until all the files are closed.
        self.engine.head().log.archive().close();
        let (mut journal, reserve) = (self.state.journal.take(), self.engine.folder.reserve());
        let closed = journal.as_mut().map_or(Ok(()), Journal::close);
        if reserve.is_depleted() {
            // The next open needs the room that closing has freed.
            let _ = reserve.resize(reserve.whole());
        }
        reserve.release_file();
        drop((self.engine.ownership.lock().take(), journal));
        closed
    }
}
