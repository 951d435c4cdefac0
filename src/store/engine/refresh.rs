//! Brings a read-only store, or a client, up to date with a writer in another process.

use std::sync::Arc;
use std::time::Instant;

use super::schedule::Backlog;
use super::warnings::Topic;
use super::{Engine, OpenInfo, ReaderState};
use crate::error::{Error, Result};
use crate::ledger::Commit;
use crate::platform::locks::MutexGuard;
use crate::storage::io::RETRY_PAUSE;
use crate::storage::io::names::JOURNAL;
use crate::storage::reader::{self, ReaderCursor, Updates};
use crate::store::state::{Replayed, State};

/// What is left after a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RefreshProgress {
    UpToDate,
    /// Another step would bring more.
    More,
    /// A writer is opening the store.
    Waiting,
    /// The step has left the next commits, whose large values are more than it was to read.
    LargeValues,
}

impl Engine {
    /// Takes every write that had returned before this call.
    pub(crate) fn refresh(&self) -> Result<()> {
        loop {
            match self.step()? {
                RefreshProgress::UpToDate => return Ok(()),
                RefreshProgress::More | RefreshProgress::LargeValues => {}
                RefreshProgress::Waiting => std::thread::sleep(RETRY_PAUSE),
            }
        }
    }

    /// Takes new commits or reopens the store, but never both, so that a follower can read the
    /// entries that a prune is about to remove. It never waits.
    pub(crate) fn step(&self) -> Result<RefreshProgress> {
        self.step_with(self.reading.lock(), u64::MAX)
    }

    /// As `step`, for commits with at most `max_bytes` of large values.
    pub(super) fn step_with(
        &self,
        mut reading: MutexGuard<Option<ReaderState>>,
        max_bytes: u64,
    ) -> Result<RefreshProgress> {
        let answers = self.lag.answers();
        let progress = match &mut *reading {
            None => match self.check_writable() {
                Err(Error::Closed) => Err(Error::Closed),
                _ => Ok(RefreshProgress::UpToDate),
            },
            Some(reading) if reading.reader.has_ended => self.catch_panic(|| self.reopen(reading)),
            Some(ReaderState { reader, .. }) => {
                let taken = self.catch_panic(|| self.take_updates(reader, max_bytes));
                reader.has_ended |= taken.is_err();
                match taken {
                    Ok(false) => Ok(RefreshProgress::LargeValues),
                    Ok(true) if !reader.has_ended => Ok(RefreshProgress::UpToDate),
                    Ok(true) | Err(Error::Pruned { .. }) => Ok(RefreshProgress::More),
                    Err(error) => Err(error),
                }
            }
        };
        drop(reading);
        if matches!(progress, Ok(RefreshProgress::UpToDate)) && !self.open_info().is_behind_writer {
            self.lag.note_shown(answers);
        }
        self.wake();
        progress
    }

    /// Returns whether it took them.
    fn take_updates(&self, reader: &mut ReaderCursor, max_bytes: u64) -> Result<bool> {
        let head = self.head();
        let updates = reader.updates(head.log.archive(), head.ledger.count, max_bytes)?;
        let Some(Updates { mut commits, checkpoint }) = updates else { return Ok(false) };
        // Only a subscriber could tell separate commits from a joined one.
        if commits.len() > 1 && self.subscribers.lock().is_empty() {
            commits = vec![Commit::joined(commits)];
        }
        for commit in commits {
            let (mut next, backlog) = (State::clone(&self.head()), Backlog::of(&commit));
            let replayed = next.apply(commit)?;
            self.writer().publish_commit(next, backlog, replayed == Replayed::FromHistory);
        }
        if let Some((archive, count)) = checkpoint {
            let mut next = State::clone(&self.head());
            next.log = next.log.archived_up_to(count, archive);
            next.window.trim();
            self.schedule.restart(next.log.commits().map(Backlog::of));
            self.writer().replace_head(Arc::new(next));
        }
        Ok(true)
    }

    fn reopen(&self, reading: &mut ReaderState) -> Result<RefreshProgress> {
        let since = *reading.waiting_since.get_or_insert_with(Instant::now);
        let can_wait = since.elapsed() < self.options().feed_timeout;
        let head = self.head();
        let known = Some(head.log.archive().values());
        let Some((opened, reader)) = reader::try_open(&self.folder, can_wait, known)? else {
            return Ok(RefreshProgress::Waiting);
        };
        let open_info = OpenInfo::of(&opened, Some(&reader));
        let next = match State::of(opened, self.options().thresholds) {
            Err(Error::Pruned { .. }) => return Ok(RefreshProgress::Waiting),
            loaded => loaded?.0,
        };
        let id = |state: &State| state.log.archive().volumes().store();
        let (shown, found) = (head.ledger.count, next.ledger.count);
        if id(&head) != id(&next) || (found < shown && !reader.is_behind_writer()) {
            let cause = "the store no longer holds what it did; its files have been replaced";
            return Err(Error::damaged(&self.folder.path_of(JOURNAL), "its end", cause));
        }
        // What the feed has shown stays, even if the last checkpoint has less.
        if found > shown || !reader.is_behind_writer() {
            self.schedule.restart(next.log.commits().map(Backlog::of));
            self.writer().replace_reopened(Arc::new(next));
        }
        *self.open_info.lock() = open_info;
        self.warn_if_behind();
        *reading = ReaderState { reader, waiting_since: None };
        Ok(RefreshProgress::UpToDate)
    }

    pub(super) fn warn_if_behind(&self) {
        let text = "another process is writing to the store, and its latest entries cannot be read; \
                    this is its last checkpoint";
        match self.open_info().is_behind_writer {
            true => self.warnings.raise(Topic::Behind, text.into()),
            false => self.warnings.clear(Topic::Behind),
        }
    }
}
