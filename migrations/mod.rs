//! Every format: how to read it as it is, and how to migrate it to the current one. Each released
//! format has a numbered folder here, with its golden stores and the code that only it needs.
//!
//! A new store needs no migration, since it is created in the current format.

#[path = "0001_create/mod.rs"]
pub(super) mod format1;
#[path = "0002_volumes/migrate.rs"]
mod format2;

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

/// Migrates a store, which may have crashed, to the current format. It gets the snapshot, the
/// journal, which the caller has locked, and the size at which a volume ends. It refuses a damaged
/// store.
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
    Format { read: format1::read::read, migrate: Some(format1::migrate::migrate) },
    Format { read: recovery::read, migrate: Some(format2::migrate) },
    Format { read: recovery::read, migrate: None },
];
