//! Reading a store that a writer may have open, and finding out what has come since.

use std::ops::Bound::Unbounded;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::archive::Archive;
use super::blobs::table::BlobTable;
use super::files::feed::Change;
use super::files::feed::reader::{Fault, FeedReader, Item};
use super::files::header::Header;
use super::files::journal::Tail;
use super::files::snapshot::SnapshotFile;
use super::io::db::{RedbHeader, file_error, redb_header};
use super::io::disk::{Access, File};
use super::io::folder::Folder;
use super::io::memory::{MemoryFile, resize};
use super::io::names::{JOURNAL, feed_name};
use super::migrations::FORMATS;
use super::open::{open_journal, open_snapshot};
use super::recovery;
use super::recovery::{IdleJournal, Opened};
use crate::error::{Error, Result};
use crate::ledger::record::Commit;

/// How long a reader waits for a writer to open the store and begin its feed.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// The pause between two looks meanwhile.
pub(crate) const RETRY: Duration = Duration::from_millis(2);

/// Where the commits after a snapshot are.
enum Found {
    Journal(IdleJournal),
    Feed(FeedReader, Vec<Item>),
    Nowhere(Fault),
}

/// What tells of anything later.
enum Source {
    /// No writer had the store open, and the journal began thus.
    Journal(Box<RedbHeader>),
    Feed(FeedReader),
    /// A writer had it open, without a feed to read.
    Snapshot,
}

/// Where a reader has got to.
pub(crate) struct ReaderCursor {
    folder: Folder,
    /// Of the snapshot whose volumes the reader has.
    snapshot: Header,
    source: Source,
    /// Whether the reader can only go on by opening the store again.
    pub(crate) has_ended: bool,
}

/// What has come since the last look.
#[derive(Default)]
pub(crate) struct News {
    /// They are not thin.
    pub(crate) commits: Vec<Commit>,
    /// A later archive of the same entries, and the last position in it.
    pub(crate) checkpoint: Option<(Archive, u64)>,
}

fn copy_of(folder: &Folder, journal: &File) -> Result<File> {
    let copy = || {
        let mut bytes = Vec::new();
        resize(&mut bytes, journal.len()?)?;
        journal.read(0, &mut bytes)?;
        Ok(Arc::new(MemoryFile::from(bytes)) as File)
    };
    copy().map_err(|error| file_error(&folder.path_of(JOURNAL), error))
}

/// With a lock, a reader that was stopped at this moment would keep the next writer out. So this
/// takes none, and makes sure afterwards that no writer has come. `None` if it cannot do without.
fn look_unlocked(folder: &Folder, journal: &File) -> Result<Option<(SnapshotFile, Found)>> {
    let is_free = || journal.query_lock_range(Unbounded, Unbounded).is_ok_and(|is_held| !is_held);
    let header = redb_header(journal);
    if !is_free() {
        return Ok(None);
    }
    let (copy, snapshot) = (copy_of(folder, journal), open_snapshot(folder)?);
    let found = match is_free() && redb_header(journal) == header {
        // Its history may be replaced, too.
        _ if snapshot.format == 1 => return Ok(None),
        true => Found::Journal(IdleJournal { file: copy?, lock: None }),
        false => Found::Nowhere(Fault::Stale),
    };
    Ok(Some((snapshot, found)))
}

fn look(folder: &Folder, journal: &File) -> Result<(SnapshotFile, Found)> {
    if let Some(found) = look_unlocked(folder, journal)? {
        return Ok(found);
    }
    if let lock @ Some(_) = folder.try_lock_shared(journal)? {
        let idle = IdleJournal { file: copy_of(folder, journal)?, lock };
        return Ok((open_snapshot(folder)?, Found::Journal(idle)));
    }
    let snapshot = open_snapshot(folder)?;
    if snapshot.format == 1 {
        return Ok((snapshot, Found::Nowhere(Fault::Broken)));
    }
    let (header, mut items) = (snapshot.common_header()?, Vec::new());
    let feed = FeedReader::open(folder, &header);
    let feed = feed.and_then(|mut feed| feed.read(&mut items).map(|()| feed));
    // Commits that follow a later rewrite do not go with this snapshot.
    let may_be_later = |item: &Item| item.is_rewrite_other_than(header.token);
    let is_outdated = items.iter().any(may_be_later)
        && open_snapshot(folder)?.common_header()?.token != header.token;
    let found = match feed {
        _ if is_outdated => Found::Nowhere(Fault::Stale),
        Ok(feed) => Found::Feed(feed, items),
        Err(fault) => Found::Nowhere(fault),
    };
    Ok((snapshot, found))
}

/// Checks that `commits` follow the position `count`, and puts their large values back.
fn complete(archive: &Archive, header: &Header, count: u64, commits: &mut [Commit]) -> Result<()> {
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
pub(crate) fn open(folder: &Folder, patience: Duration) -> Result<(Opened, ReaderCursor)> {
    let start = Instant::now();
    loop {
        match try_open(folder, start.elapsed() < patience, None)? {
            Some(opened) => return Ok(opened),
            None => std::thread::sleep(RETRY),
        }
    }
}

/// As `open`. `None` if a writer has come between, or is opening the store and the caller `can_wait`.
/// The large values that are `known` and in memory are not read again.
pub(crate) fn try_open(
    folder: &Folder,
    can_wait: bool,
    known: Option<&BlobTable>,
) -> Result<Option<(Opened, ReaderCursor)>> {
    let journal = open_journal(folder, Access::Read)?;
    let (snapshot, found) = look(folder, &journal)?;
    let (source, idle, items) = match found {
        Found::Journal(idle) => (Source::Journal(redb_header(&idle.file).into()), Some(idle), None),
        Found::Feed(feed, items) => (Source::Feed(feed), None, Some(items)),
        Found::Nowhere(Fault::Stale) if can_wait => return Ok(None),
        Found::Nowhere(_) => (Source::Snapshot, None, None),
    };
    let (header, read) = (snapshot.common_header()?, FORMATS[snapshot.format as usize - 1].read);
    let Some(mut opened) = read(folder, snapshot, idle, known)? else { return Ok(None) };

    let mut is_durable = opened.tail.as_ref().is_some_and(|tail| tail.is_settled);
    if let Some(items) = items {
        let mut commit = [Commit::default()];
        for item in items {
            match item {
                Item::Commit(next) => commit[0].append(next),
                Item::Snapshot(token, _) => is_durable |= token == header.token,
            }
        }
        match complete(&opened.archive, &header, opened.saved.ledger.count, &mut commit) {
            Err(Error::Pruned { .. }) => return Ok(None),
            completed => completed?,
        }
        opened.tail = Some(Tail::of(Commit::joined(commit)));
    }
    // A killed writer may have left its last commit unsynced, and any writer its last rename. Where a
    // reader cannot sync, as on a read-only mount, it shows what it finds.
    if !is_durable {
        let _ = opened.tail.as_ref().filter(|tail| tail.crashed).map(|_| journal.sync_data());
        let _ = folder.sync();
    }
    let reader =
        ReaderCursor { folder: folder.clone(), snapshot: header, source, has_ended: false };
    Ok(Some((opened, reader)))
}

impl ReaderCursor {
    pub(crate) fn is_beside_writer(&self) -> bool {
        !matches!(self.source, Source::Journal(_))
    }

    /// Whether the reader has only the writer's last checkpoint.
    pub(crate) fn is_behind_writer(&self) -> bool {
        matches!(self.source, Source::Snapshot)
    }

    /// What follows the position `count`, for a reader that has `archive`. Unless the trail has then
    /// ended, that is all that was acknowledged before the call. After an error, it is of no use.
    pub(crate) fn news(&mut self, archive: &Archive, count: u64) -> Result<News> {
        let (folder, mut items) = (&self.folder, Vec::new());
        self.has_ended = match &mut self.source {
            // By its name, so that a store that was deleted is noticed.
            Source::Journal(header) => folder
                .try_open(JOURNAL, Access::Read)?
                .is_none_or(|journal| redb_header(&journal) != **header),
            Source::Feed(feed) => feed.read(&mut items).is_err(),
            Source::Snapshot => {
                let (snapshot, found) = look(folder, &open_journal(folder, Access::Read)?)?;
                !matches!(found, Found::Nowhere(_)) || snapshot.common_header()? != self.snapshot
            }
        };
        let (mut news, mut checkpoint) = (News::default(), None);
        for item in items {
            match item {
                Item::Commit(commit) => news.commits.push(commit),
                Item::Snapshot(token, _) if token == self.snapshot.token => {}
                Item::Snapshot(token, Change::Checkpoint) => checkpoint = Some(token),
                Item::Snapshot(_, Change::Rewrite) => {
                    self.has_ended = true;
                    break;
                }
            }
        }
        complete(archive, &self.snapshot, count, &mut news.commits)?;
        if let Some(token) = checkpoint.filter(|_| !self.has_ended) {
            let snapshot = open_snapshot(folder)?;
            let header = snapshot.common_header()?;
            // The feed will tell of any later one.
            if header.token == token {
                let (later, count) = recovery::read_archive(folder, &snapshot)?;
                later.values().take_over_from(archive.values());
                news.checkpoint = Some((later, count));
                self.snapshot = header;
            }
        }
        Ok(news)
    }
}
