//! Every format that has been released: how to read it as it is, and how to come from the one
//! before. Each has a numbered folder here, with its golden stores.
//!
//! A new store is no migration: it is created in the current format.

#[path = "0001_create/read.rs"]
pub(super) mod first;
#[path = "0002_volumes/step.rs"]
mod second;

use super::FORMAT_VERSION;
use super::files::snapshot::SnapshotFile;
use super::io::disk::File;
use super::io::folder::Folder;
use super::recovery::{self, IdleJournal, Opened};
use super::values::table::Values;
use crate::error::Result;

/// Opens a store without changing a byte, as [`recovery::read`] does for the current format.
type Read =
    fn(&Folder, SnapshotFile, Option<IdleJournal>, Option<&Values>) -> Result<Option<Opened>>;

/// Takes a store, which may have crashed, from the format before to this one, given its snapshot, its
/// journal, which the caller has locked, and the size of a volume. It refuses a damaged one.
///
/// A crash at any point must leave the store whole, in one format or the other. The snapshot holds
/// the version, so a step replaces it last. A step must write its own format for ever: once that is
/// not the current one, it may no longer use the code that writes the current one.
type Migration = fn(&Folder, SnapshotFile, &File, u64) -> Result<()>;

pub(super) struct Format {
    pub(super) read: Read,
    /// `None` for the first.
    pub(super) step: Option<Migration>,
}

/// Format N is at index N - 1.
pub(super) const FORMATS: [Format; FORMAT_VERSION as usize] = [
    Format { read: first::read, step: None },
    Format { read: recovery::read, step: Some(second::step) },
];
