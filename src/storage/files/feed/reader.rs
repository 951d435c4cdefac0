//! A reader's end of the feed.

use redb::BackendError;

use super::{Change, LOCKED, Parsed, Piece, seed};
use crate::error::Result;
use crate::ledger::record::Commit;
use crate::storage::files::commit::decode_commit;
use crate::storage::files::header::Header;
use crate::storage::io::disk::{Access, File};
use crate::storage::io::folder::Folder;
use crate::storage::io::memory::resize;
use crate::storage::io::names::{feed_name, parse_feed_name};

pub(crate) enum Item {
    /// It may be thin.
    Commit(Commit),
    /// The snapshot with this token is durable.
    Snapshot(u64, Change),
}

impl Item {
    pub(crate) fn is_rewrite_other_than(&self, snapshot: u64) -> bool {
        matches!(self, Self::Snapshot(token, Change::Rewrite) if *token != snapshot)
    }
}

/// Why a feed does not reach the present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Its writer has gone, or has removed the file that comes next.
    Stale,
    /// Its writer has given it up, or it cannot be read.
    Broken,
}

impl From<BackendError> for Fault {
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

fn open_file(folder: &Folder, first_commit: u64) -> Result<File, Fault> {
    let file = folder.try_open(&feed_name(first_commit), Access::Read);
    file.map_err(|_| Fault::Broken)?.ok_or(Fault::Stale)
}

impl FeedReader {
    /// For what follows `snapshot`.
    pub(crate) fn open(folder: &Folder, snapshot: &Header) -> Result<Self, Fault> {
        let (store, first_wanted) = (snapshot.store, snapshot.journal.commit);
        let names = folder.names().map_err(|_| Fault::Broken)?.unwrap_or_default();
        let firsts = names.iter().filter_map(|name| parse_feed_name(name));
        let first = firsts.filter(|first| *first <= first_wanted).max().ok_or(Fault::Stale)?;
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

    /// Adds what is new to `items`. Unless this fails, that is every commit that was acknowledged
    /// before the call. Even if it does, the items are durable, and have no gap.
    pub(crate) fn read(&mut self, items: &mut Vec<Item>) -> Result<(), Fault> {
        loop {
            // In this order, a writer that was there has written all that it had acknowledged.
            let is_live = !self.file.try_lock_shared_range(LOCKED.0, LOCKED.1)?;
            if !is_live {
                self.file.close()?;
            }
            match self.read_file(items) {
                Ok(Some(id)) => self.move_on(id)?,
                outcome if is_live => return outcome.map(drop),
                // A power cut may have left anything.
                _ => return Err(Fault::Stale),
            }
        }
    }

    fn move_on(&mut self, id: u64) -> Result<(), Fault> {
        self.file = open_file(&self.folder, self.next_commit)?;
        (self.seed, self.id, self.offset) = (seed(self.store, self.next_commit), Some(id), 0);
        Ok(())
    }

    /// Returns the id of the next file, if this one has ended.
    fn read_file(&mut self, items: &mut Vec<Item>) -> Result<Option<u64>, Fault> {
        let (len, mut bytes) = (self.file.len()?, Vec::new());
        let unread = len.checked_sub(self.offset).filter(|_| len > 0).ok_or(Fault::Broken)?;
        resize(&mut bytes, unread).map_err(BackendError::Io)?;
        self.file.read(self.offset, &mut bytes)?;
        let mut rest = &bytes[..];
        loop {
            let (piece, len) = match Piece::parse(self.seed, rest) {
                Parsed::Whole(piece, len) => (piece, len),
                Parsed::Unfinished => return Ok(None),
                Parsed::Damaged => return Err(Fault::Broken),
            };
            match piece {
                Piece::Start(id) if self.id.is_some_and(|due| due != id) => {
                    return Err(Fault::Stale);
                }
                Piece::Start(_) => {}
                Piece::Commit(bytes) => {
                    if self.next_commit >= self.first_wanted {
                        items.push(Item::Commit(decode_commit(bytes).map_err(|_| Fault::Broken)?));
                    }
                    self.next_commit += 1;
                }
                Piece::Snapshot(token, change) => items.push(Item::Snapshot(token, change)),
                Piece::End(id) => return Ok(Some(id)),
            }
            (self.offset, rest) = (self.offset + len as u64, &rest[len..]);
        }
    }
}
