//! `journal.redb`: every commit since the last checkpoint.

use std::path::Path;

use super::commit::{decode_commit, encode_commit};
use super::feed::Change;
use super::feed::writer::{Feed, ObsoleteFeedFiles};
use super::header::{Cursor, Header as SnapshotHeader};
use super::stored::{decode, encode};
use crate::error::Result;
use crate::ledger::Commit;
use crate::storage::io::db::file_error;
use crate::storage::io::memory::{BLANK_PAGE, resize};
use crate::storage::io::names::JOURNAL;
use crate::storage::io::volume::FROM_A_COPY;
use crate::storage::io::{Db, File, Folder, Item, Kind, Lock, Mode};

const HEADER: Item = Item::new(Kind::JournalHeader, 0);

/// Where redb's header has its flags.
const FLAGS_OFFSET: u64 = 9;
/// The flag that is set for as long as a writer has the file open.
const UNCLEAN_FLAG: u8 = 0b10;

/// At close, a journal that grew past this gives its free pages back.
const COMPACT_FROM: u64 = 128 << 10;

/// The bytes of a journal with no commits.
pub(crate) fn empty_image(path: &Path, store: u64, start: Cursor) -> Result<Vec<u8>> {
    Db::image(path, store, &[(HEADER, &encode(&start))])
}

/// The commits that a journal holds beyond its snapshot.
#[derive(Default)]
pub(crate) struct Tail {
    /// All those commits, joined into one.
    pub(crate) commit: Commit,
    /// Whether the last writer did not close the file.
    pub(crate) crashed: bool,
    /// Whether all that the last writer did is known to be durable.
    pub(crate) is_settled: bool,
    end: Cursor,
    /// The bytes of each commit, for the feed.
    encoded: Vec<Vec<u8>>,
}

pub(crate) fn start(db: &Db) -> Result<Cursor> {
    db.decode(HEADER, |bytes| decode(bytes))
}

/// A journal belongs to a snapshot if that snapshot's checkpoint has trimmed it, or if it is still
/// as that checkpoint found it, because a crash came before the trim.
pub(crate) fn check_start(db: &Db, start: Cursor, snapshot: &SnapshotHeader) -> Result<()> {
    let Cursor { token: untrimmed, commit: first } = snapshot.journal;
    if start == (Cursor { token: snapshot.token, commit: first })
        || (start.token == untrimmed && start.commit <= first)
    {
        return Ok(());
    }
    Err(db.damaged(HEADER, FROM_A_COPY))
}

pub(crate) fn check_end(db: &Db, end: u64, snapshot: &SnapshotHeader) -> Result<()> {
    if end < snapshot.journal.commit {
        return Err(db.damaged(Item::new(Kind::Commit, end), "it is missing"));
    }
    Ok(())
}

/// Checks the journal against a snapshot of `count` entries, and reads it. Changes no byte.
pub(crate) fn read(
    path: &Path,
    file: &File,
    snapshot: &SnapshotHeader,
    count: u64,
) -> Result<Tail> {
    let db = Db::open(path, file, Mode::OfflineReader, snapshot.store)?;
    let (start, first) = (start(&db)?, snapshot.journal.commit);
    check_start(&db, start, snapshot)?;
    let (mut all, mut encoded) = (Commit::default(), Vec::new());
    let end = db.scan(Kind::Commit, start.commit..=u64::MAX, |item, bytes| {
        if item.number < first {
            return Ok(());
        }
        let commit = decode_commit(&bytes).map_err(|cause| db.damaged(item, cause))?;
        let positions = count + all.records.len() as u64 + 1..;
        if commit.records.iter().zip(positions).any(|(record, due)| record.position != due) {
            return Err(db.damaged(item, "its entries do not follow the ones before"));
        }
        all.append(commit);
        encoded.push(bytes);
        Ok(())
    })?;
    check_end(&db, end, snapshot)?;
    let mut flags = [0];
    file.read(FLAGS_OFFSET, &mut flags).map_err(|error| file_error(path, error))?;
    let crashed = flags[0] & UNCLEAN_FLAG != 0;
    let (is_settled, end) =
        (!crashed && start.token == snapshot.token, Cursor { commit: end, ..start });
    Ok(Tail { commit: all, crashed, is_settled, end, encoded })
}

/// Writes the file's contents over themselves. After a failed sync, the system may call pages clean
/// that never reached the disk. This makes them dirty again, and the sync that starts redb's repair
/// then stores them.
fn write_again(file: &File) -> Result<(), redb::BackendError> {
    const PAGE: usize = BLANK_PAGE.len();
    let (len, mut buffer) = (file.len()?, Vec::new());
    for start in (0..len).step_by(256 * PAGE) {
        resize(&mut buffer, (len - start).min(256 * PAGE as u64))?;
        file.read(start, &mut buffer)?;
        // Skip holes: filling them takes space, and a full disk may have caused the crash. A blank
        // page after a used one is still written, since a row may end in zeros there.
        let is_blank = |page: usize| {
            BLANK_PAGE.starts_with(&buffer[page * PAGE..buffer.len().min((page + 1) * PAGE)])
        };
        let is_hole = |page: &usize| *page > 0 && is_blank(*page) && is_blank(page - 1);
        let pages = Vec::from_iter((0..buffer.len().div_ceil(PAGE)).filter(|page| !is_hole(page)));
        for run in pages.chunk_by(|a, b| a + 1 == *b) {
            let span = run[0] * PAGE..buffer.len().min((run[0] + run.len()) * PAGE);
            file.write(start + span.start as u64, &buffer[span])?;
        }
    }
    Ok(())
}

/// The journal of a store that is open for writing, and the feed that repeats it.
pub(crate) struct Journal {
    db: Db,
    feed: Feed,
    file: File,
    end: Cursor,
    sealed: bool,
    /// Last, so that it outlives the database.
    _lock: Lock,
}

impl Journal {
    /// `snapshot` must be durable.
    pub(crate) fn open(
        folder: &Folder,
        file: File,
        lock: Lock,
        snapshot: &SnapshotHeader,
        tail: &mut Tail,
    ) -> Result<Self> {
        let path = &folder.path_of(JOURNAL);
        if tail.crashed {
            write_again(&file).map_err(|error| file_error(path, error))?;
        }
        let db = Db::open(path, &file, Mode::SoleWriter, snapshot.store)?;
        if !tail.crashed {
            // Closing leaves no free page, so the first commit has to grow the file, which takes
            // twice as long. Pay for that here, not in the first append.
            db.write(&[(HEADER, &db.read(HEADER)?)], &[])?;
        }
        let feed = Feed::start(folder, snapshot, &std::mem::take(&mut tail.encoded));
        Ok(Self { db, feed, file, end: tail.end, sealed: true, _lock: lock })
    }

    pub(crate) fn end(&self) -> Cursor {
        self.end
    }

    /// One transaction, and one sync.
    pub(crate) fn append(&mut self, commit: &Commit) -> Result<()> {
        let bytes = encode_commit(commit);
        self.db.write(&[(Item::new(Kind::Commit, self.end.commit), &bytes)], &[])?;
        self.feed.push(&bytes);
        self.end.commit += 1;
        self.sealed = false;
        Ok(())
    }

    /// After a crash, redb takes a damaged last transaction for a torn one and drops it. After this
    /// the last transaction is an empty one, so damage to any commit is noticed.
    pub(crate) fn seal(&mut self) -> Result<()> {
        if !self.sealed {
            self.db.write(&[], &[])?;
            self.sealed = true;
        }
        Ok(())
    }

    /// Tells the feed that a snapshot is being made of the commits so far.
    pub(crate) fn cut(&mut self) {
        self.feed.cut(self.end.commit);
    }

    /// Drops the commits that a published snapshot holds.
    pub(crate) fn trim(
        &mut self,
        snapshot: &SnapshotHeader,
        change: Change,
    ) -> Result<ObsoleteFeedFiles> {
        let start = Cursor { token: snapshot.token, commit: snapshot.journal.commit };
        debug_assert!(start.commit <= self.end.commit, "the snapshot is ahead of the journal");
        self.db.write(&[(HEADER, &encode(&start))], &[(Kind::Commit, 0..start.commit)])?;
        self.end.token = start.token;
        Ok(self.feed.trim(snapshot, change))
    }

    /// The lock stays until this is dropped.
    pub(crate) fn close(&mut self) -> Result<()> {
        self.feed.close();
        if self.file.len().is_ok_and(|len| len > COMPACT_FROM) {
            self.db.compact()?;
        }
        self.db.close()
    }
}
