//! One redb file, seen as checksummed items.

use std::fmt::Display;
use std::io;
use std::ops::{Range, RangeInclusive};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use redb::{
    BackendError, Builder, CompactionMode, ConcurrencyMode, Database, DatabaseError,
    ReadOnlyDatabase, ReadOnlyTable, ReadableDatabase, ReadableTable, StorageBackend, StorageError,
    TableDefinition,
};

use super::backend::{BorrowedFile, LastRead, Overlay};
use super::disk::File;
use super::memory::MemoryFile;
use super::row::{Item, Kind, Row, RowKey};
use crate::error::{Error, Result};

const ROWS: TableDefinition<RowKey, &[u8]> = TableDefinition::new("rows");

/// Items are read once and decoded, so the cache only needs to hold the tree's upper pages.
const CACHE_BYTES: usize = 4 << 20;

/// The file format that this redb writes, and where each of the header's two commit slots has it.
const REDB_VERSION: u32 = 3;
const REDB_VERSION_OFFSETS: [usize; 2] = [64, 192];
const REDB_MAGIC: &[u8] = b"redb\x1a\x0a\xa9\x0d\x0a";

/// Who else may have a file open, and what this handle does with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Writes, and takes no lock: the caller keeps everyone else out.
    SoleWriter,
    /// Reads while a writer of format 1 may write, under redb's locks. Fails on a crashed file.
    SharedReader,
    /// Reads a file that nobody is writing, and takes no lock. A crashed one is repaired in memory.
    OfflineReader,
}

enum Handle {
    Writable(Database),
    ReadOnly(ReadOnlyDatabase),
    Closed,
}

pub(crate) struct Db {
    handle: Handle,
    path: PathBuf,
    last_read: LastRead,
    /// The id that every row must carry.
    store: u64,
}

/// Runs a call into redb, and translates its errors and panics. redb can panic on a page that was
/// damaged after the integrity check at open.
fn guard<T>(
    path: &Path,
    last_read: &LastRead,
    call: impl FnOnce() -> Result<T, redb::Error>,
) -> Result<T> {
    let damaged = |cause: &dyn Display| match last_read.load(Ordering::Relaxed) {
        0 => Error::damaged(path, "its start", cause),
        offset => Error::damaged(path, format_args!("the page at byte {offset}"), cause),
    };
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(redb::Error::Io(error))) => Err(match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::damaged(path, "its end", "it is cut short"),
            io::ErrorKind::InvalidData => damaged(&error),
            _ => Error::io(path, error),
        }),
        Ok(Err(redb::Error::DatabaseAlreadyOpen)) => {
            Err(Error::locked(path.parent().unwrap_or(path)))
        }
        Ok(Err(
            error @ (redb::Error::PreviousIo
            | redb::Error::Backend(_)
            | redb::Error::Unsupported
            | redb::Error::LockProtocolMismatch),
        )) => Err(Error::io(path, io::Error::other(error.to_string()))),
        // redb blames its header for any failed check, even one of a page far from it.
        Ok(Err(redb::Error::Corrupted(_))) if last_read.load(Ordering::Relaxed) > 0 => {
            Err(damaged(&"its checksum is wrong"))
        }
        Ok(Err(error)) => Err(damaged(&error)),
        Err(_) => Err(damaged(&"it is not a valid page")),
    }
}

/// Translates the error of a direct call on a file.
pub(crate) fn file_error(path: &Path, error: BackendError) -> Error {
    match error {
        BackendError::Io(error) => Error::io(path, error),
        other => Error::io(path, io::Error::other(other.to_string())),
    }
}

/// Catches two cases that redb misjudges. It takes an empty file for a new database, and a file
/// from a later redb for a damaged one.
pub(crate) fn check_start_of_file(path: &Path, file: &File) -> Result<()> {
    if file.len().map_err(|error| file_error(path, error))? == 0 {
        return Err(Error::damaged(path, "its start", "it is empty"));
    }
    // The version is stored twice. Damage would hardly change both copies to the same number.
    let header = redb_header(file);
    let [found, other] = REDB_VERSION_OFFSETS.map(|offset| u32::from(header[offset]));
    if header.starts_with(REDB_MAGIC) && found == other && found > REDB_VERSION {
        let path = path.parent().unwrap_or(path).into();
        let layer = "redb file format";
        return Err(Error::NewerFormat { path, layer, found, supported: REDB_VERSION });
    }
    Ok(())
}

/// redb's header, which every writer changes before anything else.
pub(crate) type RedbHeader = [u8; 320];

pub(crate) fn redb_header(file: &File) -> RedbHeader {
    let mut header = [0; _];
    // A file that cannot be read fails when redb reads it.
    let _ = file.read(0, &mut header);
    header
}

impl Db {
    /// Opens a file that must already be a database, and checks every page of it.
    pub(crate) fn open(path: &Path, file: &File, mode: Mode, store: u64) -> Result<Self> {
        check_start_of_file(path, file)?;
        Self::create(path, file, mode, store)
    }

    /// As `open`, but an empty file becomes a new database.
    pub(crate) fn create(path: &Path, file: &File, mode: Mode, store: u64) -> Result<Self> {
        fn writable(with: &Builder, file: impl StorageBackend) -> Result<Handle, redb::Error> {
            Ok(Handle::Writable(with.create_with_backend(file)?))
        }
        let mut builder = Builder::new();
        builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
        let is_shared = mode == Mode::SharedReader;
        if is_shared {
            builder.set_concurrency_mode(ConcurrencyMode::SingleWriter);
        }
        let last_read = LastRead::default();
        let borrowed = || BorrowedFile::new(file, is_shared, &last_read);
        let handle = guard(path, &last_read, || match mode {
            Mode::SoleWriter => writable(&builder, borrowed()),
            Mode::SharedReader | Mode::OfflineReader => {
                match builder.open_read_only_with_backend(borrowed()) {
                    // A repair marks the file clean before it replaces a torn commit. After a crash
                    // between the two, only a writer's open can tell that commit from damage.
                    Err(
                        DatabaseError::RepairAborted
                        | DatabaseError::Storage(StorageError::Corrupted(_)),
                    ) if mode == Mode::OfflineReader => {
                        writable(&builder, Overlay::new(borrowed()).map_err(StorageError::from)?)
                    }
                    opened => Ok(Handle::ReadOnly(opened?)),
                }
            }
        })?;
        Ok(Self { handle, path: path.into(), last_read, store })
    }

    /// The bytes of a closed database that holds `items`. It is built in memory, so storing it
    /// costs only one sync.
    pub(crate) fn image(path: &Path, store: u64, items: &[(Item, &[u8])]) -> Result<Vec<u8>> {
        let memory = Arc::new(MemoryFile::default());
        let mut db = Self::create(path, &(memory.clone() as File), Mode::SoleWriter, store)?;
        db.write(items, &[])?;
        db.close()?;
        Ok(std::mem::take(&mut memory.0.write()))
    }

    /// Takes the store's id from the first row of `item`, and returns it.
    pub(crate) fn adopt_id(&mut self, item: Item) -> Result<u64> {
        let found = guard(&self.path, &self.last_read, || {
            Ok(self.table()?.get(item.key(0))?.and_then(|row| Some(Row::read(row.value())?.store)))
        })?;
        self.store = found.ok_or_else(|| self.damaged(item, "it is missing"))?;
        Ok(self.store)
    }

    pub(crate) fn damaged(&self, item: Item, cause: impl Display) -> Error {
        Error::damaged(&self.path, item, cause)
    }

    /// One durable transaction: removes the items in each of `remove`, then stores `put`.
    pub(crate) fn write(&self, put: &[(Item, &[u8])], remove: &[(Kind, Range<u64>)]) -> Result<()> {
        let Handle::Writable(db) = &self.handle else { return Err(Error::ReadOnly) };
        guard(&self.path, &self.last_read, || {
            let transaction = db.begin_write()?;
            if !(put.is_empty() && remove.is_empty()) {
                let mut table = transaction.open_table(ROWS)?;
                for (kind, items) in remove {
                    let key = |number| Item::new(*kind, number).key(0);
                    table.retain_in(key(items.start)..key(items.end), |_, _| false)?;
                }
                let mut buffer = Vec::new();
                let rows =
                    put.iter().flat_map(|(item, bytes)| Row::split(self.store, *item, bytes));
                for row in rows {
                    row.write(&mut buffer);
                    table.insert(row.key, buffer.as_slice())?;
                }
            }
            Ok(transaction.commit()?)
        })
    }

    fn table(&self) -> Result<ReadOnlyTable<RowKey, &'static [u8]>, redb::Error> {
        let transaction = match &self.handle {
            Handle::Writable(db) => db.begin_read()?,
            Handle::ReadOnly(db) => db.begin_read()?,
            Handle::Closed => return Err(redb::Error::DatabaseClosed),
        };
        Ok(transaction.open_table(ROWS)?)
    }

    /// Calls `visit` with each row in `keys`, after checking its checksum, its key and its store.
    pub(crate) fn rows(
        &self,
        kind: Kind,
        keys: RangeInclusive<RowKey>,
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        guard(&self.path, &self.last_read, || {
            for found in self.table()?.range(keys)? {
                let (key, bytes) = found?;
                let (_, number, _) = key.value();
                let damaged = |cause| Err(self.damaged(Item::new(kind, number), cause));
                let visited = match Row::read(bytes.value()).filter(|row| row.key == key.value()) {
                    None => damaged("its checksum is wrong"),
                    Some(row) if row.store != self.store => {
                        damaged("it and snapshot.redb belong to different stores")
                    }
                    Some(row) => visit(row),
                };
                if visited.is_err() {
                    return Ok(visited);
                }
            }
            Ok(Ok(()))
        })?
    }

    /// Calls `visit` with the items of one kind, in order. They must begin at the start of
    /// `numbers` and have no gaps, but may end early. Returns the number after the last.
    pub(crate) fn scan(
        &self,
        kind: Kind,
        numbers: RangeInclusive<u64>,
        mut visit: impl FnMut(Item, Vec<u8>) -> Result<()>,
    ) -> Result<u64> {
        let (mut item, mut piece, mut bytes) = (Item::new(kind, *numbers.start()), 0, Vec::new());
        self.rows(kind, item.key(0)..=Item::new(kind, *numbers.end()).key(u32::MAX), |row| {
            if row.key != item.key(piece) {
                return Err(self.damaged(item, "it is missing"));
            }
            bytes.extend(row.payload);
            piece += 1;
            if piece == row.pieces {
                if crc32fast::hash(&bytes) != row.digest {
                    return Err(self.damaged(item, "its pieces do not belong together"));
                }
                visit(item, std::mem::take(&mut bytes))?;
                (item.number, piece) = (item.number.saturating_add(1), 0);
            }
            Ok(())
        })?;
        if piece == 0 { Ok(item.number) } else { Err(self.damaged(item, "its end is missing")) }
    }

    pub(crate) fn read(&self, item: Item) -> Result<Vec<u8>> {
        let mut found = None;
        self.scan(item.kind, item.number..=item.number, |_, bytes| {
            found = Some(bytes);
            Ok(())
        })?;
        found.ok_or_else(|| self.damaged(item, "it is missing"))
    }

    /// Reads an item, and reports a failure of `decode` as damage to it.
    pub(crate) fn decode<T, E: Display>(
        &self,
        item: Item,
        decode: impl FnOnce(&[u8]) -> Result<T, E>,
    ) -> Result<T> {
        decode(&self.read(item)?).map_err(|cause| self.damaged(item, cause))
    }

    /// Gives free pages back to the file system.
    pub(crate) fn compact(&mut self) -> Result<()> {
        let Handle::Writable(db) = &mut self.handle else { return Ok(()) };
        guard(&self.path, &self.last_read, || Ok(db.compact(CompactionMode::Balanced).map(drop)?))
    }

    pub(crate) fn close(&mut self) -> Result<()> {
        guard(&self.path, &self.last_read, || {
            match std::mem::replace(&mut self.handle, Handle::Closed) {
                Handle::Writable(db) => Ok(db.close()?),
                Handle::ReadOnly(db) => Ok(db.close()?),
                Handle::Closed => Ok(()),
            }
        })
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        // Every commit is durable already, and the next open repairs an unclean file.
        let _ = self.close();
    }
}
