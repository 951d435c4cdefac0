//! The writer's end of the feed. Nothing here fails a commit: a feed that cannot be written is given
//! up until the next checkpoint.

use std::fmt::Display;

use super::{Change, Event, LOCKED, seed};
use crate::error::{Error, Result};
use crate::storage::files::header::Header;
use crate::storage::io::db::file_error;
use crate::storage::io::names::{NEW_FEED, feed_name};
use crate::storage::io::{Access, File, Folder};
use crate::storage::random_token;

/// A file of the feed, locked for as long as it is open.
struct LockedFile {
    file: File,
    first_commit: u64,
    len: u64,
}

pub(crate) struct Feed {
    folder: Folder,
    store: u64,
    /// The file that is being written. `None` once the feed is given up.
    current: Option<LockedFile>,
    /// The file that was given up. It stays empty and locked, which tells readers not to wait for
    /// it.
    given_up: Option<LockedFile>,
    /// The first commit of each file, in order.
    files: Vec<u64>,
}

/// Files of the feed that no reader will look for. Dropping this removes them, which may take longer
/// than commits should wait.
pub(crate) struct ObsoleteFeedFiles(Folder, Vec<u64>);

impl Drop for ObsoleteFeedFiles {
    fn drop(&mut self) {
        // The next open removes any that stay.
        self.1.iter().for_each(|first| _ = self.0.remove(&feed_name(*first)));
    }
}

impl Feed {
    /// `snapshot` must be durable, and `commits` those that follow it.
    pub(crate) fn start(folder: &Folder, snapshot: &Header, commits: &[Vec<u8>]) -> Self {
        let (current, given_up, files) = Default::default();
        let mut feed =
            Self { folder: folder.clone(), store: snapshot.store, current, given_up, files };
        let events = [Event::Snapshot(snapshot.token, Change::Checkpoint)].into_iter();
        let events = events.chain(commits.iter().map(|commit| Event::Commit(commit)));
        feed.begin_file(snapshot.journal.commit, events);
        feed
    }

    /// Adds a commit that is durable.
    pub(crate) fn push(&mut self, commit: &[u8]) {
        self.write(Event::Commit(commit));
    }

    /// Begins a file for the commits that the next snapshot will not hold.
    pub(crate) fn cut(&mut self, next_commit: u64) {
        if self.current.as_ref().is_none_or(|current| current.first_commit < next_commit) {
            self.begin_file(next_commit, std::iter::empty());
        }
    }

    /// Announces a snapshot that is durable, and returns the files that it makes obsolete.
    pub(crate) fn trim(&mut self, snapshot: &Header, change: Change) -> ObsoleteFeedFiles {
        self.write(Event::Snapshot(snapshot.token, change));
        let begun = self.files.partition_point(|first| *first <= snapshot.journal.commit);
        let obsolete = Vec::from_iter(self.files.drain(..begun.saturating_sub(1)));
        self.given_up.take_if(|locked| obsolete.contains(&locked.first_commit));
        ObsoleteFeedFiles(self.folder.clone(), obsolete)
    }

    pub(crate) fn close(&mut self) {
        (self.current, self.given_up) = (None, None);
        drop(ObsoleteFeedFiles(self.folder.clone(), std::mem::take(&mut self.files)));
    }

    /// Starts a new file with `events`. If it cannot be created, the feed goes on in the current
    /// file.
    fn begin_file<'a>(&mut self, first_commit: u64, events: impl Iterator<Item = Event<'a>>) {
        let (id, seed, mut bytes) = (random_token(), seed(self.store, first_commit), Vec::new());
        [Event::Start(id)].into_iter().chain(events).for_each(|it| it.encode(seed, &mut bytes));
        // Where an open file cannot be replaced, this one would be in the way.
        self.given_up.take_if(|locked| locked.first_commit == first_commit);
        let (locked, written) = match self.create(first_commit, &bytes) {
            Ok(created) => created,
            Err(error) => {
                let _ = self.folder.remove(NEW_FEED);
                return log::warn!("{:?}: beginning a feed failed: {error}", self.folder.path());
            }
        };
        self.write(Event::End(id));
        self.files.retain(|first| *first != first_commit);
        self.files.push(first_commit);
        self.current = Some(locked);
        written.unwrap_or_else(|error| self.give_up(error));
    }

    /// By the time that the file has its name, it is locked, and either complete or empty. The
    /// inner result says whether `bytes` were written.
    fn create(&self, first_commit: u64, bytes: &[u8]) -> Result<(LockedFile, Result<()>)> {
        let failed = |error| file_error(&self.folder.path_of(NEW_FEED), error);
        self.folder.remove(NEW_FEED)?;
        let file = self.folder.open(NEW_FEED, Access::Create)?;
        if !file.try_lock_range(LOCKED.0, LOCKED.1).map_err(failed)? {
            return Err(Error::locked(self.folder.path()));
        }
        let written = file.write(0, bytes).map_err(failed);
        if written.is_err() {
            file.set_len(0).map_err(failed)?;
        }
        self.folder.try_rename(NEW_FEED, &feed_name(first_commit))?;
        Ok((LockedFile { file, first_commit, len: bytes.len() as u64 }, written))
    }

    fn write(&mut self, event: Event) {
        let Some(LockedFile { file, first_commit, len }) = &mut self.current else { return };
        // Space from the reserve is only for the journal and for a prune.
        if self.folder.reserve().is_depleted() {
            return self.give_up("the disk is full");
        }
        let mut bytes = Vec::new();
        event.encode(seed(self.store, *first_commit), &mut bytes);
        match file.write(*len, &bytes) {
            Ok(()) => *len += bytes.len() as u64,
            Err(error) => self.give_up(error),
        }
    }

    fn give_up(&mut self, cause: impl Display) {
        // If it cannot be emptied, it must not stay locked, or it would pass for complete.
        self.given_up = self.current.take().filter(|locked| locked.file.set_len(0).is_ok());
        let path = self.folder.path();
        log::warn!("{path:?}: until the next checkpoint, readers see only the last: {cause}");
    }
}
