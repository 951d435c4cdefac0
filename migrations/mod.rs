//! Every format: how to read it as it is, and how to come from it to the current one. Each that has
//! been released has a numbered folder here, with its golden stores.
//!
//! A new store is no migration: it is created in the current format.

#[path = "0001_create/read.rs"]
pub(super) mod first;
#[path = "0001_create/migrate.rs"]
mod from_first;
#[path = "0002_volumes/migrate.rs"]
mod from_second;

use super::FORMAT_VERSION;
use super::blobs::table::BlobTable;
use super::files::snapshot::SnapshotFile;
use super::io::disk::File;
use super::io::folder::Folder;
use super::recovery::{self, IdleJournal, Opened};
use crate::error::Result;

/// Opens a store without changing a byte, as [`recovery::read`] does for the current format.
type Read =
    fn(&Folder, SnapshotFile, Option<IdleJournal>, Option<&BlobTable>) -> Result<Option<Opened>>;

/// Takes a store, which may have crashed, to the current format, given its snapshot, its journal,
/// which the caller has locked, and the size of a volume. It refuses a damaged one.
///
/// A crash at any point must leave the store whole, in one format or the other. The snapshot holds
/// the version, so it is replaced last.
type Migration = fn(&Folder, SnapshotFile, &File, u64) -> Result<()>;

pub(super) struct Format {
    pub(super) read: Read,
    /// `None` for the current one.
    pub(super) migrate: Option<Migration>,
}

/// Format N is at index N - 1.
pub(super) const FORMATS: [Format; FORMAT_VERSION as usize] = [
    Format { read: first::read, migrate: Some(from_first::migrate) },
    Format { read: recovery::read, migrate: Some(from_second::migrate) },
    Format { read: recovery::read, migrate: None },
];

/// No earlier format tells when its entries came.
fn held_from_now(mut opened: Opened) -> Opened {
    let (ledger, tail) = (&mut opened.saved.ledger, opened.tail.as_ref());
    let count = ledger.count + tail.map_or(0, |tail| tail.commit.records.len() as u64);
    ledger.arrivals.add(count, ledger.arrivals.now());
    opened
}
