//! Opening a store of any format: take the lock, find the version, and read or migrate.

use std::sync::Arc;

use super::FORMAT_VERSION;
use super::create::create_empty;
use super::files::journal::Journal;
use super::files::snapshot::{SnapshotFile, check_format};
use super::io::db::file_error;
use super::io::disk::{Access, File};
use super::io::folder::{Folder, Survey};
use super::io::memory::{MemoryFile, resize};
use super::io::names::JOURNAL;
use super::migrations::FORMATS;
use super::recovery::{self, IdleJournal, Opened};
use crate::error::{Error, Result};

/// Takes the writer's lock, migrates a store of an older format, and recovers. Its volumes will end
/// at about `file_bytes`.
pub(crate) fn for_writing(
    folder: &Folder,
    create: bool,
    file_bytes: u64,
) -> Result<(Opened, Journal)> {
    if create && folder.survey()? != Survey::Store {
        match create_empty(folder) {
            Ok(()) | Err(Error::AlreadyExists { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    let journal = open_journal(folder, Access::Write)?;
    folder.watch(JOURNAL)?;
    let lock = folder.lock(&journal)?;
    let mut snapshot = open_snapshot(folder)?;
    for step in FORMATS[snapshot.format as usize..].iter().filter_map(|format| format.step) {
        step(folder, snapshot, &journal, file_bytes)?;
        snapshot = open_snapshot(folder)?;
        log::info!("{:?}: migrated to format {}", folder.path(), snapshot.format);
    }
    debug_assert_eq!(snapshot.format, FORMAT_VERSION, "a step left the old version");
    recovery::recover(folder, snapshot, journal, lock, file_bytes)
}

/// Reads a store in the format that it has. Changes no byte, and holds no lock that would keep a
/// writer out once it returns.
pub(crate) fn for_reading(folder: &Folder) -> Result<Opened> {
    let journal = open_journal(folder, Access::Read)?;
    loop {
        let idle = match folder.try_lock_shared(&journal)? {
            None => None,
            Some(lock) => Some(IdleJournal { file: copy_of(folder, &journal)?, lock }),
        };
        let snapshot = open_snapshot(folder)?;
        if let Some(opened) = (FORMATS[snapshot.format as usize - 1].read)(folder, snapshot, idle)?
        {
            return Ok(opened);
        }
    }
}

/// Its format is one of `FORMATS`.
fn open_snapshot(folder: &Folder) -> Result<SnapshotFile> {
    let snapshot = SnapshotFile::open(folder)?;
    check_format(folder, snapshot.format, FORMAT_VERSION).map(|()| snapshot)
}

fn open_journal(folder: &Folder, access: Access) -> Result<File> {
    if folder.survey()? != Survey::Store {
        return Err(Error::NotFound { path: folder.path().into() });
    }
    // A newer format may have other files.
    folder.open(JOURNAL, access).map_err(|error| match open_snapshot(folder) {
        Err(newer @ Error::NewerFormat { .. }) => newer,
        _ => error,
    })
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
