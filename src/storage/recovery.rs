//! Reading the three files of the current format, and checking that they belong together.

use super::files::history::Archive;
use super::files::journal::{self, Journal, Tail};
use super::files::ledger::Saved;
use super::files::snapshot::SnapshotFile;
use super::io::db::check_start_of_file;
use super::io::disk::{Access, File};
use super::io::folder::{Folder, Lock};
use super::io::names::{HISTORY, JOURNAL, new_history};
use crate::error::Result;
use crate::model::graph::SceneGraph;

/// What a store's files hold.
pub(crate) struct Opened {
    /// The format that the files have.
    pub(crate) format: u32,
    pub(crate) saved: Saved,
    pub(crate) floor: SceneGraph,
    pub(crate) archive: Archive,
    /// `None` for a reader beside a live writer.
    pub(crate) tail: Option<Tail>,
}

/// A journal that no writer is changing.
pub(super) struct IdleJournal {
    pub(super) file: File,
    /// A reader's lock, if `file` is a copy. It keeps writers out until the other files are open.
    pub(super) lock: Option<Lock>,
}

struct FoundHistory {
    file: File,
    /// Whether a crash left it under its temporary name.
    is_unpublished: bool,
}

fn find_history(folder: &Folder, epoch: u64, access: Access) -> Result<FoundHistory> {
    let unpublished = folder.try_open(&new_history(epoch), access)?;
    let is_unpublished = unpublished.is_some();
    let file = unpublished.map_or_else(|| folder.open(HISTORY, access), Ok)?;
    check_start_of_file(&folder.path_of(HISTORY), &file)?;
    Ok(FoundHistory { file, is_unpublished })
}

/// Changes no byte. Beside a live writer there is no `journal`, and the result is `None` if that
/// writer replaced files that `snapshot` needs.
pub(super) fn read(
    folder: &Folder,
    snapshot: SnapshotFile,
    journal: Option<IdleJournal>,
) -> Result<Option<Opened>> {
    let header = snapshot.header()?;
    let history = find_history(folder, header.history.epoch, Access::Read);
    let journal = journal.map(|IdleJournal { file, lock }| {
        drop(lock);
        file
    });
    if journal.is_none() {
        let latest = SnapshotFile::open(folder)?;
        if latest.format != snapshot.format
            || latest.header()?.history.epoch != header.history.epoch
        {
            return Ok(None);
        }
    }
    let archive = Archive::new(folder, history?.file, header.store, header.history, false);
    let (saved, floor) = snapshot.contents()?;
    let read = |file| journal::read(&folder.path_of(JOURNAL), &file, &header, saved.ledger.count);
    let tail = journal.map(read).transpose()?;
    Ok(Some(Opened { format: snapshot.format, saved, floor, archive, tail }))
}

/// Finishes or clears away what a crash left. Nothing is written until every check has passed.
pub(super) fn recover(
    folder: &Folder,
    snapshot: SnapshotFile,
    journal: File,
    lock: Lock,
) -> Result<(Opened, Journal)> {
    let (header, (saved, floor)) = (snapshot.header()?, snapshot.contents()?);
    let path = folder.path_of(JOURNAL);
    let tail = journal::read(&path, &journal, &header, saved.ledger.count)?;
    let history = find_history(folder, header.history.epoch, Access::Write)?;

    // A killed writer may have renamed the snapshot without syncing, and all that follows builds
    // on this one.
    folder.sync()?;
    if history.is_unpublished {
        Archive::publish(folder, header.history.epoch)?;
    }
    folder.watch(HISTORY)?;
    folder.remove_temporaries()?;
    let journal = Journal::open(&path, journal, lock, header.store, &tail)?;
    let archive = Archive::new(folder, history.file, header.store, header.history, true);
    Ok((Opened { format: snapshot.format, saved, floor, archive, tail: Some(tail) }, journal))
}
