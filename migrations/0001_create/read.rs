//! Reading a store in format 1: the snapshot, the journal, and all of history in `history.redb`.

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::message::SortKey;
use crate::storage::archive::{Archive, FILE_BYTES};
use crate::storage::blobs::packs::Packs;
use crate::storage::blobs::table::BlobTable;
use crate::storage::files::header::Header;
use crate::storage::files::journal;
use crate::storage::files::ledger::Saved;
use crate::storage::files::snapshot::SnapshotFile;
use crate::storage::history::legacy::{LegacyExtent, LegacyHistory};
use crate::storage::history::summary::Bounds;
use crate::storage::io::db::check_start_of_file;
use crate::storage::io::disk::{Access, File};
use crate::storage::io::folder::Folder;
use crate::storage::io::names::{HISTORY, JOURNAL, Role, SNAPSHOT, new_history};
use crate::storage::io::volumes::Volumes;
use crate::storage::recovery::{IdleJournal, Opened};

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct FirstHeader {
    pub(crate) common: Header,
    /// How many times history has been replaced by a new file.
    pub(crate) epoch: u64,
    pub(crate) history: LegacyExtent,
    since_graph: u64,
}

/// What the snapshot tells of history's entries; `None` if there are none.
fn bounds(saved: &Saved) -> Option<Bounds> {
    let greatest = saved.window.last().map(|message| message.key()).or(saved.cut.as_ref())?;
    let least = SortKey { lamport_time: 0, session_id: "".into(), id: "".into() };
    Some(Bounds {
        entries: saved.ledger.live(),
        positions: 1..=saved.ledger.count,
        keys: least..=greatest.clone(),
        latest_timestamp: f64::INFINITY,
    })
    .filter(|bounds| bounds.entries > 0)
}

/// A reader passes `history`, which a writer of format 1 may go on changing. Without it, that file
/// stays unopened.
pub(crate) fn load(
    folder: &Folder,
    snapshot: &SnapshotFile,
    journal: Option<&File>,
    history: Option<File>,
    file_bytes: u64,
) -> Result<Opened> {
    let header: FirstHeader = snapshot.header()?;
    let (saved, floor) = (snapshot.saved()?, snapshot.floor()?);
    let path = folder.path_of(JOURNAL);
    let tail = journal.map(|file| journal::read(&path, file, &header.common, saved.ledger.count));
    let tail = tail.transpose()?;
    // The migration keeps the token, so until the next checkpoint only this tells the snapshots apart.
    if tail.iter().flat_map(|tail| &tail.commit.records).any(|record| record.message.has_refs()) {
        let cause = "it is from before the migration, and the journal is not";
        return Err(Error::damaged(&folder.path_of(SNAPSHOT), "its start", cause));
    }

    let volumes = Volumes::new(folder, header.common.store, 1, None);
    let legacy =
        LegacyHistory::new(volumes.existing(Role::History, 0), header.history, history.is_some());
    history.into_iter().for_each(|file| legacy.volume.pin(file));
    let mut archive =
        Archive::new(volumes, Packs::new(), file_bytes).with_legacy(legacy, bounds(&saved));
    // A prune in this format dropped every graph that it outdated.
    archive.graphs.since_last = header.since_graph;
    Ok(Opened { format: 1, saved, floor, archive, tail })
}

/// A crash may have left it under its temporary name.
fn find_history(folder: &Folder, epoch: u64) -> Result<File> {
    let unpublished = folder.try_open(&new_history(epoch), Access::Read)?;
    let file = unpublished.map_or_else(|| folder.open(HISTORY, Access::Read), Ok)?;
    check_start_of_file(&folder.path_of(HISTORY), &file).map(|()| file)
}

pub(in crate::storage) fn read(
    folder: &Folder,
    snapshot: SnapshotFile,
    journal: Option<IdleJournal>,
    _known: Option<&BlobTable>,
) -> Result<Option<Opened>> {
    let epoch = snapshot.header::<FirstHeader>()?.epoch;
    let history = find_history(folder, epoch);
    let journal = journal.map(|IdleJournal { file, lock }| {
        drop(lock);
        file
    });
    if journal.is_none() {
        let latest = SnapshotFile::open(folder)?;
        if latest.format != snapshot.format || latest.header::<FirstHeader>()?.epoch != epoch {
            return Ok(None);
        }
    }
    // A snapshot that does not fit the journal may be why history seems to be missing.
    let opened = load(folder, &snapshot, journal.as_ref(), history.clone().ok(), FILE_BYTES)?;
    history.map(|_| Some(opened))
}
