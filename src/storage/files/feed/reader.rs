//! A reader's end of the feed.

use redb::BackendError;

use super::{Change, Event, FeedError, LOCKED, seed};
use crate::error::Result;
use crate::ledger::Commit;
use crate::storage::files::commit::decode_commit;
use crate::storage::files::header::Header;
use crate::storage::io::memory::read_vec;
use crate::storage::io::names::{feed_name, parse_feed_name};
use crate::storage::io::{Access, File, Folder};

pub(crate) enum FeedItem {
    /// It may have blob references.
    Commit(Commit),
    /// The snapshot with this token is durable.
    Snapshot(u64, Change),
}

impl FeedItem {
    /// The size of the large values that it refers to.
    pub(crate) fn large_bytes(&self) -> u64 {
        let (Self::Commit(commit), mut bytes) = (self, 0) else { return 0 };
        for record in commit.records.iter().filter(|record| record.message.has_refs()) {
            record.message.for_each_ref(&mut |reference| bytes += reference.size);
        }
        bytes
    }
}

impl From<BackendError> for FeedError {
    fn from(_: BackendError) -> Self {
        Self::Broken
    }
}

pub(crate) struct FeedReader {
    folder: Folder,
    store: u64,
    file: File,
    seed: u32,
    /// The id that the file must have, unless it is the first.
    id: Option<u64>,
    offset: u64,
    next_commit: u64,
    /// The commits before this one are in the snapshot.
    first_wanted: u64,
}

fn open_file(folder: &Folder, first_commit: u64) -> Result<File, FeedError> {
    let file = folder.try_open(&feed_name(first_commit), Access::Read);
    file.map_err(|_| FeedError::Broken)?.ok_or(FeedError::Stale)
}

impl FeedReader {
    /// Opens the feed at the first commit that `snapshot` does not hold.
    pub(crate) fn open(folder: &Folder, snapshot: &Header) -> Result<Self, FeedError> {
        let (store, first_wanted) = (snapshot.store, snapshot.journal.commit);
        let names = folder.names().map_err(|_| FeedError::Broken)?.unwrap_or_default();
        let firsts = names.iter().filter_map(|name| parse_feed_name(name));
        let first = firsts.filter(|first| *first <= first_wanted).max().ok_or(FeedError::Stale)?;
        Ok(Self {
            folder: folder.clone(),
            store,
            file: open_file(folder, first)?,
            seed: seed(store, first),
            id: None,
            offset: 0,
            next_commit: first,
            first_wanted,
        })
    }

    /// Adds what is new to `items`. On success that includes every commit that was acknowledged
    /// before the call. Even after a failure, the items are durable and have no gap.
    pub(crate) fn read(&mut self, items: &mut Vec<FeedItem>) -> Result<(), FeedError> {
        loop {
            // Test the lock before reading: a writer that was live then has written all that it had
            // acknowledged.
            let is_live = !self.file.try_lock_shared_range(LOCKED.0, LOCKED.1)?;
            if !is_live {
                self.file.close()?;
            }
            match self.read_file(items) {
                Ok(Some(id)) => {
                    self.file = open_file(&self.folder, self.next_commit)?;
                    (self.seed, self.id, self.offset) =
                        (seed(self.store, self.next_commit), Some(id), 0);
                }
                outcome if is_live => return outcome.map(drop),
                // A power cut may have left anything.
                _ => return Err(FeedError::Stale),
            }
        }
    }

    /// Returns the id of the next file, if this one has ended.
    fn read_file(&mut self, items: &mut Vec<FeedItem>) -> Result<Option<u64>, FeedError> {
        let len = self.file.len()?;
        let unread = len.checked_sub(self.offset).filter(|_| len > 0).ok_or(FeedError::Broken)?;
        let bytes = read_vec(&self.file, self.offset, unread)?;
        let mut rest = &bytes[..];
        while let Some((event, len)) = Event::parse(self.seed, rest)? {
            match event {
                Event::Start(id) if self.id.is_some_and(|due| due != id) => {
                    return Err(FeedError::Stale);
                }
                Event::Start(_) => {}
                Event::Commit(bytes) => {
                    if self.next_commit >= self.first_wanted {
                        items.push(FeedItem::Commit(
                            decode_commit(bytes).map_err(|_| FeedError::Broken)?,
                        ));
                    }
                    self.next_commit += 1;
                }
                Event::Snapshot(token, change) => items.push(FeedItem::Snapshot(token, change)),
                Event::End(id) => return Ok(Some(id)),
            }
            (self.offset, rest) = (self.offset + len as u64, &rest[len..]);
        }
        Ok(None)
    }
}
