//! Opening a store of any format for writing: find the version, migrate, and recover.

use super::archive::Archive;
use super::blobs::UnstoredValue;
use super::files::snapshot::check_format;
use super::files::{Journal, SnapshotFile, SnapshotState};
use super::io::names::JOURNAL;
use super::io::{Access, File, Folder, Lock};
use super::migrations::FORMATS;
use super::recovery::{self, Opened};
use super::{FORMAT_VERSION, create};
use crate::error::{Error, Result};
use crate::scene::SceneGraph;

/// Opens the journal for writing, without a lock. If there is no store, it may `create` one.
pub(crate) fn journal(folder: &Folder, create: bool) -> Result<File> {
    if create && !folder.has_store()? {
        let (saved, graph) = (SnapshotState::default(), SceneGraph::new());
        let empty =
            |archive: Archive| archive.with_state(&saved, &graph, Vec::new(), UnstoredValue::Store);
        match create::create(folder, empty) {
            Ok(()) | Err(Error::AlreadyExists { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    let journal = open_journal(folder, Access::Write)?;
    folder.watch(JOURNAL).map(|()| journal)
}

/// Migrates a store of an older format, and recovers. Its volumes will end at about `file_bytes`.
pub(crate) fn with_lock(
    folder: &Folder,
    journal: File,
    lock: Lock,
    file_bytes: u64,
) -> Result<(Opened, Journal)> {
    let mut snapshot = open_snapshot(folder)?;
    if let Some(migrate) = FORMATS[snapshot.format as usize - 1].migrate {
        migrate(folder, snapshot, &journal, file_bytes)?;
        snapshot = open_snapshot(folder)?;
        log::info!("{:?}: migrated to format {}", folder.path(), snapshot.format);
    }
    debug_assert_eq!(snapshot.format, FORMAT_VERSION, "a migration left the old version");
    recovery::recover(folder, snapshot, journal, lock, file_bytes)
}

/// Opens the snapshot, and checks that its format is one of `FORMATS`.
pub(super) fn open_snapshot(folder: &Folder) -> Result<SnapshotFile> {
    let snapshot = SnapshotFile::open(folder)?;
    check_format(folder, snapshot.format).map(|()| snapshot)
}

pub(super) fn open_journal(folder: &Folder, access: Access) -> Result<File> {
    if !folder.has_store()? {
        return Err(Error::NotFound { path: folder.path().into() });
    }
    // A newer format may have other files.
    folder.open(JOURNAL, access).map_err(|error| match open_snapshot(folder) {
        Err(newer @ Error::NewerFormat { .. }) => newer,
        _ => error,
    })
}
