//! Reading a store that a writer may have open, and finding out what has come since.

use std::ops::Bound::Unbounded;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::archive::Archive;
use super::blobs::BlobTable;
use super::files::feed::reader::{FeedItem, FeedReader};
use super::files::{Change, Cursor, FeedError, Header, SnapshotFile};
use super::io::db::{file_error, redb_header};
use super::io::memory::{MemoryFile, read_vec};
use super::io::names::{JOURNAL, feed_name};
use super::io::{Access, File, Folder, RETRY_PAUSE, RedbHeader};
use super::migrations::FORMATS;
use super::open::{open_journal, open_snapshot};
use super::recovery::{self, IdleJournal, Opened};
use crate::error::{Error, Result};
use crate::ledger::Commit;

/// Where the commits after a snapshot are.
enum Commits {
    Journal(IdleJournal),
    Feed(FeedReader, Vec<FeedItem>),
    Nowhere(FeedError),
}

/// What a reader watches for later changes.
enum Watched {
    /// No writer had the store open. A writer would change this header of the journal.
    Journal(Box<RedbHeader>),
    Feed(FeedReader),
    /// A writer had the store open but had no usable feed, so only new snapshots can be seen.
    Snapshot,
}

/// Where a reader has got to.
pub(crate) struct ReaderCursor {
    folder: Folder,
    /// The header of the snapshot whose volumes the reader has.
    snapshot: Header,
    watched: Watched,
    /// What the feed has given, and `updates` has held back.
    held: Vec<FeedItem>,
    /// Whether the reader can only go on by opening the store again.
    pub(crate) has_ended: bool,
}

/// What has come since the reader last checked.
#[derive(Default)]
pub(crate) struct Updates {
    /// Their blob references are resolved.
    pub(crate) commits: Vec<Commit>,
    /// A later archive of the same entries, and the last position in it.
    pub(crate) checkpoint: Option<(Archive, u64)>,
}

fn copy_of(folder: &Folder, journal: &File) -> Result<File> {
    let bytes = journal.len().and_then(|len| read_vec(journal, 0, len));
    let bytes = bytes.map_err(|error| file_error(&folder.path_of(JOURNAL), error))?;
    Ok(Arc::new(MemoryFile::from(bytes)))
}

/// Copies an idle journal without a lock, and checks afterwards that no writer has come. A reader
/// that was suspended while it held a lock would keep the next writer out. `None` if the journal is
/// locked, or if a lock is needed after all.
fn find_without_lock(folder: &Folder, journal: &File) -> Result<Option<(SnapshotFile, Commits)>> {
    let is_free = || journal.query_lock_range(Unbounded, Unbounded).is_ok_and(|is_held| !is_held);
    let header = redb_header(journal);
    if !is_free() {
        return Ok(None);
    }
    let (copy, snapshot) = (copy_of(folder, journal), open_snapshot(folder)?);
    let found = match is_free() && redb_header(journal) == header {
        // In format 1 a writer may also replace the history, so the lock is needed.
        _ if snapshot.format == 1 => return Ok(None),
        true => Commits::Journal(IdleJournal { file: copy?, _lock: None }),
        false => Commits::Nowhere(FeedError::Stale),
    };
    Ok(Some((snapshot, found)))
}

/// Opens the snapshot, and finds the commits that follow it.
fn find_commits(folder: &Folder, journal: &File) -> Result<(SnapshotFile, Commits)> {
    if let Some(found) = find_without_lock(folder, journal)? {
        return Ok(found);
    }
    if let lock @ Some(_) = folder.try_lock_shared(journal)? {
        let idle = IdleJournal { file: copy_of(folder, journal)?, _lock: lock };
        return Ok((open_snapshot(folder)?, Commits::Journal(idle)));
    }
    let snapshot = open_snapshot(folder)?;
    if snapshot.format == 1 {
        return Ok((snapshot, Commits::Nowhere(FeedError::Broken)));
    }
    let (header, mut items) = (snapshot.common_header()?, Vec::new());
    let feed = FeedReader::open(folder, &header);
    let feed = feed.and_then(|mut feed| feed.read(&mut items).map(|()| feed));
    // Commits that follow a later rewrite do not go with this snapshot.
    let may_be_later = |item: &FeedItem| match item {
        FeedItem::Snapshot(token, Change::Rewrite) => *token != header.token,
        _ => false,
    };
    let is_outdated = items.iter().any(may_be_later)
        && open_snapshot(folder)?.common_header()?.token != header.token;
    let found = match feed {
        _ if is_outdated => Commits::Nowhere(FeedError::Stale),
        Ok(feed) => Commits::Feed(feed, items),
        Err(fault) => Commits::Nowhere(fault),
    };
    Ok((snapshot, found))
}

/// Checks that `commits` follow the position `count`, and resolves their blob references.
fn resolve(archive: &Archive, header: &Header, count: u64, commits: &mut [Commit]) -> Result<()> {
    let records = commits.iter_mut().flat_map(|commit| &mut commit.records);
    for (record, due) in records.zip(count + 1..) {
        if record.position != due {
            let path = archive.folder().path_of(&feed_name(header.journal.commit));
            return Err(Error::damaged(&path, format_args!("entry {due}"), "it is missing"));
        }
        recovery::resolve_recent(archive, &mut record.message)?;
    }
    Ok(())
}

/// Reads a store in the format that it has, with every acknowledged commit if it can. Changes no
/// byte, and holds no lock that would keep a writer out once it returns.
pub(crate) fn open(folder: &Folder, timeout: Duration) -> Result<(Opened, ReaderCursor)> {
    let start = Instant::now();
    loop {
        match try_open(folder, start.elapsed() < timeout, None)? {
            Some(opened) => return Ok(opened),
            None => std::thread::sleep(RETRY_PAUSE),
        }
    }
}

/// One attempt at `open`. `None` if a writer interfered, or is still opening the store and the
/// caller `can_wait`. Large values that `known` has in memory are not read again.
pub(crate) fn try_open(
    folder: &Folder,
    can_wait: bool,
    known: Option<&BlobTable>,
) -> Result<Option<(Opened, ReaderCursor)>> {
    let journal = open_journal(folder, Access::Read)?;
    let (snapshot, found) = find_commits(folder, &journal)?;
    let (watched, idle, items) = match found {
        Commits::Journal(idle) => {
            (Watched::Journal(redb_header(&idle.file).into()), Some(idle), None)
        }
        Commits::Feed(feed, items) => (Watched::Feed(feed), None, Some(items)),
        Commits::Nowhere(FeedError::Stale) if can_wait => return Ok(None),
        Commits::Nowhere(_) => (Watched::Snapshot, None, None),
    };
    let (header, read) = (snapshot.common_header()?, FORMATS[snapshot.format as usize - 1].read);
    let Some(mut opened) = read(folder, snapshot, idle, known)? else { return Ok(None) };

    let mut is_durable = opened.tail.as_ref().is_some_and(|tail| tail.is_settled);
    if let Some(items) = items {
        let commit = &mut opened.tail.get_or_insert_default().commit;
        for item in items {
            match item {
                FeedItem::Commit(next) => commit.append(next),
                FeedItem::Snapshot(token, _) => is_durable |= token == header.token,
            }
        }
        let commits = std::slice::from_mut(commit);
        match resolve(&opened.archive, &header, opened.saved.ledger.count, commits) {
            Err(Error::Pruned { .. }) => return Ok(None),
            resolved => resolved?,
        }
    }
    // A killed writer may have left its last commit unsynced, and any writer its last rename. Where a
    // reader cannot sync, as on a read-only mount, it shows what it finds.
    if !is_durable {
        let _ = opened.tail.as_ref().filter(|tail| tail.crashed).map(|_| journal.sync_data());
        let _ = folder.sync();
    }
    let reader = ReaderCursor {
        folder: folder.clone(),
        snapshot: header,
        watched,
        held: Vec::new(),
        has_ended: false,
    };
    Ok(Some((opened, reader)))
}

impl ReaderCursor {
    /// One that has read nothing, so that the store must be opened again.
    pub(crate) fn ended(folder: &Folder) -> Self {
        let (snapshot, watched) = (Header::new(0, Cursor::default()), Watched::Snapshot);
        Self { folder: folder.clone(), snapshot, watched, held: Vec::new(), has_ended: true }
    }

    pub(crate) fn is_beside_writer(&self) -> bool {
        !matches!(self.watched, Watched::Journal(_))
    }

    /// Whether the reader has only the writer's last checkpoint.
    pub(crate) fn is_behind_writer(&self) -> bool {
        matches!(self.watched, Watched::Snapshot)
    }

    /// The commits after the position `count`, for a reader that has `archive`. Unless `has_ended`
    /// is then set, they include all that were acknowledged before the call. After an error, the
    /// cursor must not be used again. `None` if their large values take over `max_bytes`.
    pub(crate) fn updates(
        &mut self,
        archive: &Archive,
        count: u64,
        max_bytes: u64,
    ) -> Result<Option<Updates>> {
        let (folder, mut items) = (&self.folder, std::mem::take(&mut self.held));
        let has_ended = match &mut self.watched {
            // Open it by name, so that a store that was deleted is noticed.
            Watched::Journal(header) => folder
                .try_open(JOURNAL, Access::Read)?
                .is_none_or(|journal| redb_header(&journal) != **header),
            Watched::Feed(feed) => feed.read(&mut items).is_err(),
            Watched::Snapshot => {
                let (snapshot, found) = find_commits(folder, &open_journal(folder, Access::Read)?)?;
                !matches!(found, Commits::Nowhere(_)) || snapshot.common_header()? != self.snapshot
            }
        };
        if max_bytes < u64::MAX && items.iter().map(FeedItem::large_bytes).sum::<u64>() > max_bytes
        {
            self.held = items;
            return Ok(None);
        }
        self.has_ended = has_ended;
        let (mut updates, mut checkpoint) = (Updates::default(), None);
        for item in items {
            match item {
                FeedItem::Commit(commit) => updates.commits.push(commit),
                FeedItem::Snapshot(token, _) if token == self.snapshot.token => {}
                FeedItem::Snapshot(token, Change::Checkpoint) => checkpoint = Some(token),
                FeedItem::Snapshot(_, Change::Rewrite) => {
                    self.has_ended = true;
                    break;
                }
            }
        }
        resolve(archive, &self.snapshot, count, &mut updates.commits)?;
        if let Some(token) = checkpoint.filter(|_| !self.has_ended) {
            let snapshot = open_snapshot(folder)?;
            let header = snapshot.common_header()?;
            // If the snapshot is an even later one, the feed will announce that too.
            if header.token == token {
                let (later, count) = recovery::read_archive(folder, &snapshot)?;
                later.values().take_over_from(archive.values());
                updates.checkpoint = Some((later, count));
                self.snapshot = header;
            }
        }
        Ok(Some(updates))
    }
}
