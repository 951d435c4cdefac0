//! Opening a store of any format: take the lock, find the version, and read or migrate.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::create::create_empty;
use super::files::journal::Journal;
use super::files::snapshot::{SnapshotFile, check_format};
use super::io::db::file_error;
use super::io::disk::{Access, File};
use super::io::folder::{Folder, Survey};
use super::io::memory::{MemoryFile, resize};
use super::io::names::JOURNAL;
use super::migrations::{FORMATS, Format};
use super::recovery::{self, IdleJournal, Opened};
use crate::error::{Error, Result};

/// Takes the writer's lock, migrates a store of an older format, and recovers.
pub(crate) fn for_writing(folder: &Folder, create: bool) -> Result<(Opened, Journal)> {
    if create && folder.survey()? != Survey::Store {
        match create_empty(folder) {
            Ok(()) | Err(Error::AlreadyExists { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Formats(&FORMATS).for_writing(folder)
}

/// Reads a store in the format that it has. Changes no byte, and holds no lock that would keep a
/// writer out once it returns.
pub(crate) fn for_reading(folder: &Folder) -> Result<Opened> {
    Formats(&FORMATS).for_reading(folder)
}

/// The known formats, the current one last. Tests make up later ones.
struct Formats<'a>(&'a [Format]);

impl Formats<'_> {
    /// Also returns the known formats from the snapshot's own on, of which there is at least one.
    fn snapshot(&self, folder: &Folder) -> Result<(SnapshotFile, &[Format])> {
        let snapshot = SnapshotFile::open(folder)?;
        check_format(folder, snapshot.format, self.0.len() as u32)?;
        let formats = &self.0[snapshot.format as usize - 1..];
        Ok((snapshot, formats))
    }

    fn journal(&self, folder: &Folder, access: Access) -> Result<File> {
        if folder.survey()? != Survey::Store {
            return Err(Error::NotFound { path: folder.path().into() });
        }
        // A newer format may have other files.
        folder.open(JOURNAL, access).map_err(|error| match self.snapshot(folder) {
            Err(newer @ Error::NewerFormat { .. }) => newer,
            _ => error,
        })
    }

    fn for_writing(&self, folder: &Folder) -> Result<(Opened, Journal)> {
        let journal = self.journal(folder, Access::Write)?;
        folder.watch(JOURNAL)?;
        let lock = folder.lock(&journal)?;
        let (mut snapshot, formats) = self.snapshot(folder)?;
        if let [found, later @ ..] = formats
            && !later.is_empty()
        {
            // A damaged store is refused as it is, and so stays one that its own release can salvage.
            (found.read)(
                folder,
                snapshot,
                Some(IdleJournal { file: journal.clone(), lock: None }),
            )?;
            // The steps build on this snapshot, which a killed writer may have left unsynced.
            folder.sync()?;
            later
                .iter()
                .filter_map(|format| format.step)
                .try_for_each(|step| step(folder, &lock))?;
            snapshot = SnapshotFile::open(folder)?;
            log::info!("{:?}: migrated to format {}", folder.path(), snapshot.format);
            debug_assert_eq!(snapshot.format as usize, self.0.len(), "a step left the old version");
        }
        recovery::recover(folder, snapshot, journal, lock)
    }

    fn for_reading(&self, folder: &Folder) -> Result<Opened> {
        let journal = self.journal(folder, Access::Read)?;
        loop {
            let idle = match folder.try_lock_shared(&journal)? {
                None => None,
                lock => Some(IdleJournal { file: copy_of(folder, &journal)?, lock }),
            };
            let (snapshot, formats) = self.snapshot(folder)?;
            if let Some(opened) = (formats[0].read)(folder, snapshot, idle)? {
                return Ok(opened);
            }
        }
    }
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
