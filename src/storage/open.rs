//! Opening the three files, and checking that they belong together.

use std::sync::Arc;

use super::FORMAT_VERSION;
use super::files::ledger::Saved;
use super::migrations;
use crate::error::{Error, Result};
use crate::model::graph::SceneGraph;
use crate::storage::files::history::Archive;
use crate::storage::files::journal::{self, Journal, Tail};
use crate::storage::files::snapshot::SnapshotFile;
use crate::storage::io::db::{check_start_of_file, file_error};
use crate::storage::io::disk::{Access, File};
use crate::storage::io::folder::{Folder, Survey};
use crate::storage::io::memory::{MemoryFile, resize};
use crate::storage::io::names::{HISTORY, JOURNAL, SNAPSHOT, new_history};

/// What a store's files hold.
pub(crate) struct Opened {
    pub(crate) saved: Saved,
    pub(crate) floor: SceneGraph,
    pub(crate) archive: Archive,
    /// `None` for a reader beside a live writer.
    pub(crate) tail: Option<Tail>,
}

fn snapshot(folder: &Folder) -> Result<SnapshotFile> {
    SnapshotFile::open(folder, &folder.open(SNAPSHOT, Access::Read)?)
}

fn journal_file(folder: &Folder, access: Access) -> Result<File> {
    if folder.survey()? != Survey::Store {
        return Err(Error::NotFound { path: folder.path().into() });
    }
    // A newer format may have other files.
    folder.open(JOURNAL, access).map_err(|error| match snapshot(folder) {
        Err(newer @ Error::NewerFormat { .. }) => newer,
        _ => error,
    })
}

/// The history of `epoch`, and whether a crash left it under its temporary name.
fn history_file(folder: &Folder, epoch: u64, access: Access) -> Result<(File, bool)> {
    let (file, waiting) = match folder.try_open(&new_history(epoch), access)? {
        Some(file) => (file, true),
        None => (folder.open(HISTORY, access)?, false),
    };
    check_start_of_file(&folder.path_of(HISTORY), &file)?;
    Ok((file, waiting))
}

/// Takes the writer's lock and recovers. Nothing is written until every check has passed.
pub(crate) fn for_writing(folder: &Folder, create: bool) -> Result<(Opened, Journal)> {
    if create && folder.survey()? != Survey::Store {
        match migrations::upgrade(folder, 0) {
            Ok(()) | Err(Error::AlreadyExists { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    let file = journal_file(folder, Access::Write)?;
    folder.watch(JOURNAL)?;
    let lock = folder.lock(&file)?;
    let mut found = snapshot(folder)?;
    if found.format < FORMAT_VERSION {
        migrations::upgrade(folder, found.format)?;
        found = snapshot(folder)?;
    }
    let (header, (saved, floor)) = (found.header()?, found.contents()?);
    let path = folder.path_of(JOURNAL);
    let tail = journal::read(&path, &file, &header, saved.ledger.count)?;
    let (history, waiting) = history_file(folder, header.history.epoch, Access::Write)?;

    // A killed writer may have renamed the snapshot without syncing, and all that follows builds
    // on this one.
    folder.sync()?;
    if waiting {
        Archive::publish(folder, header.history.epoch)?;
    }
    folder.watch(HISTORY)?;
    folder.remove_temporaries()?;
    let journal = Journal::open(&path, file, lock, header.store, &tail)?;
    let archive = Archive::new(folder, history, header.store, header.history, true);
    Ok((Opened { saved, floor, archive, tail: Some(tail) }, journal))
}

/// Changes no byte, and holds no lock that would keep a writer out once it returns.
pub(crate) fn for_reading(folder: &Folder) -> Result<Opened> {
    let file = journal_file(folder, Access::Read)?;
    let lock = folder.try_lock_shared(&file)?;
    let copy = lock.as_ref().map(|_| copy_of(folder, &file)).transpose()?;
    let (found, header, history) = loop {
        let found = snapshot(folder)?;
        let header = found.header()?;
        let (history, _) = history_file(folder, header.history.epoch, Access::Read)?;
        // A live writer may have pruned between the two opens.
        if lock.is_some() || snapshot(folder)?.header()?.history.epoch == header.history.epoch {
            break (found, header, history);
        }
    };
    drop(lock);
    let (saved, floor) = found.contents()?;
    let read = |copy| journal::read(&folder.path_of(JOURNAL), &copy, &header, saved.ledger.count);
    let tail = copy.map(read).transpose()?;
    let archive = Archive::new(folder, history, header.store, header.history, false);
    Ok(Opened { saved, floor, archive, tail })
}

fn copy_of(folder: &Folder, journal: &File) -> Result<File> {
    let copy = || {
        let mut bytes = Vec::new();
        resize(&mut bytes, journal.len()?)?;
        journal.read(0, &mut bytes)?;
        Ok(Arc::new(MemoryFile(bytes.into())) as File)
    };
    copy().map_err(|error| file_error(&folder.path_of(JOURNAL), error))
}
