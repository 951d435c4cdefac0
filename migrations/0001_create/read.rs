//! Reading a store in format 1: the snapshot, the journal, and all of history in `history.redb`.

use std::sync::Arc;

use serde::Deserialize;

use super::history::{LegacyExtent, LegacyHistory};
use crate::error::{Error, Result};
use crate::message::SortKey;
use crate::storage::archive::{Archive, BaseGraph, FILE_BYTES};
use crate::storage::blobs::{BlobTable, Packs};
use crate::storage::files::stored::decode;
use crate::storage::files::{Header, SnapshotFile, SnapshotState, journal};
use crate::storage::history::{Bounds, Part, PartFile};
use crate::storage::io::db::check_start_of_file;
use crate::storage::io::names::{HISTORY, JOURNAL, SNAPSHOT};
use crate::storage::io::{Access, File, Folder, Volumes};
use crate::storage::recovery::{IdleJournal, Opened};

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct LegacyHeader {
    pub(crate) common: Header,
    /// How many times history has been replaced by a new file.
    pub(crate) epoch: u64,
    pub(crate) history: LegacyExtent,
    since_graph: u64,
}

/// Where a new history waited until the snapshot that names its epoch was published. A crash may
/// have left it there.
pub(super) fn new_history(epoch: u64) -> String {
    format!("history.{epoch}.new")
}

/// The file in which a salvage should look for the history of the snapshot with `header`.
pub(crate) fn history_name(folder: &Folder, header: &[u8]) -> String {
    let waiting = decode::<LegacyHeader>(header).ok().map(|header| new_history(header.epoch));
    waiting.filter(|name| folder.size_of(name) > 0).unwrap_or_else(|| HISTORY.into())
}

/// The bounds of history, as far as the snapshot tells them. `None` if it has no entries.
fn bounds(saved: &SnapshotState) -> Option<Bounds> {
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

/// A reader passes `history`, which a writer of format 1 may go on changing. A migration passes
/// `None`, and that file stays unopened.
pub(super) fn load(
    folder: &Folder,
    snapshot: &SnapshotFile,
    journal: Option<&File>,
    history: Option<File>,
    file_bytes: u64,
) -> Result<Opened> {
    let header: LegacyHeader = snapshot.header()?;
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
    let legacy = LegacyHistory::new(&volumes, header.history, history);
    let mut archive = Archive::new(volumes, Packs::new(), file_bytes);
    let part = |bounds| Arc::new(Part::new(PartFile::Legacy(legacy.clone()), bounds));
    archive.parts.extend(bounds(&saved).map(part));
    archive.base = BaseGraph::Legacy(legacy);
    // A prune in this format dropped every graph that it outdated.
    archive.graphs.since_last = header.since_graph;
    Ok(Opened { format: 1, saved, floor, archive, tail })
}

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
    let epoch = snapshot.header::<LegacyHeader>()?.epoch;
    let history = find_history(folder, epoch);
    // This releases the lock, now that the history is open.
    let journal = journal.map(|IdleJournal { file, .. }| file);
    if journal.is_none() {
        let latest = SnapshotFile::open(folder)?;
        if latest.format != snapshot.format || latest.header::<LegacyHeader>()?.epoch != epoch {
            return Ok(None);
        }
    }
    // A snapshot that does not fit the journal may be why history seems to be missing.
    let opened = load(folder, &snapshot, journal.as_ref(), history.clone().ok(), FILE_BYTES)?;
    history.map(|_| Some(opened))
}
