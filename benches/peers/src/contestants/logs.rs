//! The databases. They store each message's MessagePack, and apply nothing.

use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, ensure};
use redb::{ReadableDatabase, ReadableTable};
use scenelog::{DictForm, Message};

use super::{Job, Outcome, folder_bytes};

pub trait Log: Sized + Sync {
    /// Whether the files' lengths say anything: redb and fjall reserve space ahead.
    const SIZED: bool = false;

    fn create(folder: &Path) -> Result<Self>;

    /// Stores the records durably and atomically, numbered from `first`.
    fn commit(&self, first: usize, records: &[&[u8]]) -> Result<()>;

    /// Every record in order, end to end.
    fn read_all(&self) -> Result<Vec<u8>>;
}

/// Encodes inside the timed part, as scenelog must.
pub fn encoding<L: Log>(job: &Job, folder: &Path) -> Result<Outcome> {
    run::<L>(job, folder, |log, _, batch| {
        let encoded = Encoded::new(&job.workload.messages[batch.clone()]);
        log.commit(batch.start, &encoded.records(0..batch.len()))
    })
}

/// Encodes before the clock starts.
pub fn encoded<L: Log>(job: &Job, folder: &Path) -> Result<Outcome> {
    run::<L>(job, folder, |log, all, batch| log.commit(batch.start, &all.records(batch)))
}

fn run<L: Log>(
    job: &Job,
    folder: &Path,
    commit: impl Fn(&L, &Encoded, Range<usize>) -> Result<()> + Sync,
) -> Result<Outcome> {
    let all = Encoded::new(&job.workload.messages);
    let log = L::create(folder)?;
    let fed = job.feed(|batch| commit(&log, &all, batch))?;
    ensure!(log.read_all()? == all.bytes, "the records read back are not those written");
    drop(log);
    Ok(Outcome { bytes: L::SIZED.then(|| folder_bytes(folder)).transpose()?, ..fed })
}

struct Encoded {
    bytes: Vec<u8>,
    bounds: Vec<usize>,
}

impl Encoded {
    fn new(messages: &[Message]) -> Self {
        let (mut bytes, mut bounds) = (Vec::with_capacity(256 * messages.len()), vec![0]);
        bounds.extend(messages.iter().map(|message| {
            message.write_msgpack(&mut bytes);
            bytes.len()
        }));
        Self { bytes, bounds }
    }

    fn records(&self, range: Range<usize>) -> Vec<&[u8]> {
        range.map(|index| &self.bytes[self.bounds[index]..self.bounds[index + 1]]).collect()
    }
}

/// A row for each record. Threads share the connection: SQLite has one writer at a time, and a
/// mutex hands over sooner than its busy handler, which sleeps.
pub struct Sqlite(Mutex<rusqlite::Connection>);

impl Sqlite {
    fn connection(&self) -> MutexGuard<'_, rusqlite::Connection> {
        self.0.lock().expect("a writer panicked")
    }

    pub fn rows(&self) -> Result<usize> {
        let count = "SELECT count(*) FROM log WHERE length(record) > 0";
        Ok(self.connection().query_row(count, [], |row| row.get::<_, i64>(0))?.try_into()?)
    }
}

impl Log for Sqlite {
    const SIZED: bool = true;

    fn create(folder: &Path) -> Result<Self> {
        let connection = rusqlite::Connection::open(folder.join("log.sqlite"))?;
        let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |r| r.get(0))?;
        ensure!(mode == "wal", "SQLite cannot use WAL here");
        // Without `fullfsync`, SQLite alone would leave its commits in a Mac's disk cache.
        connection.execute_batch(
            "PRAGMA synchronous = FULL;
             PRAGMA fullfsync = ON;
             CREATE TABLE log (position INTEGER PRIMARY KEY, record BLOB NOT NULL);",
        )?;
        Ok(Self(Mutex::new(connection)))
    }

    fn commit(&self, first: usize, records: &[&[u8]]) -> Result<()> {
        let connection = self.connection();
        connection.prepare_cached("BEGIN")?.execute([])?;
        let mut insert = connection.prepare_cached("INSERT INTO log VALUES (?1, ?2)")?;
        for (position, record) in (first as i64..).zip(records) {
            insert.execute((position, record))?;
        }
        connection.prepare_cached("COMMIT")?.execute([])?;
        Ok(())
    }

    fn read_all(&self) -> Result<Vec<u8>> {
        let (connection, mut bytes) = (self.connection(), Vec::new());
        let mut select = connection.prepare("SELECT record FROM log ORDER BY position")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            bytes.extend_from_slice(row.get_ref(0)?.as_blob()?);
        }
        Ok(bytes)
    }
}

/// A row for each commit, which is redb's fastest way and the floor under scenelog's journal.
pub struct Redb(redb::Database);

const TABLE: redb::TableDefinition<u64, &[u8]> = redb::TableDefinition::new("log");

impl Log for Redb {
    fn create(folder: &Path) -> Result<Self> {
        Ok(Self(redb::Database::create(folder.join("log.redb"))?))
    }

    fn commit(&self, first: usize, records: &[&[u8]]) -> Result<()> {
        let row = records.concat();
        let transaction = self.0.begin_write()?;
        transaction.open_table(TABLE)?.insert(first as u64, row.as_slice())?;
        Ok(transaction.commit()?)
    }

    fn read_all(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for row in self.0.begin_read()?.open_table(TABLE)?.iter()? {
            bytes.extend_from_slice(row?.1.value());
        }
        Ok(bytes)
    }
}

/// A key for each record.
pub struct Fjall {
    log: fjall::Keyspace,
    database: fjall::Database,
}

impl Log for Fjall {
    fn create(folder: &Path) -> Result<Self> {
        let database = fjall::Database::builder(folder).open()?;
        Ok(Self { log: database.keyspace("log", fjall::KeyspaceCreateOptions::default)?, database })
    }

    fn commit(&self, first: usize, records: &[&[u8]]) -> Result<()> {
        let mut batch = self.database.batch().durability(Some(fjall::PersistMode::SyncData));
        for (position, record) in (first as u64..).zip(records) {
            batch.insert(&self.log, position.to_be_bytes(), *record);
        }
        Ok(batch.commit()?)
    }

    fn read_all(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for row in self.log.iter() {
            bytes.extend_from_slice(&row.value()?);
        }
        Ok(bytes)
    }
}
