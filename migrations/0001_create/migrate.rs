//! From format 1. The scene's large values and the free-form ids move into volumes, and a new
//! snapshot lists `history.redb` as the first part of history. The journal stays as it is: the current
//! format reads all that format 1 wrote there.

use super::first::{self, FirstHeader};
use super::held_from_now;
use crate::error::{Error, Result};
use crate::storage::FORMAT_VERSION;
use crate::storage::blobs::writer::Unknown;
use crate::storage::files::header::Header;
use crate::storage::files::snapshot::SnapshotFile;
use crate::storage::io::disk::File;
use crate::storage::io::folder::Folder;
use crate::storage::io::names::{HISTORY, VolumeName, new_history};
use crate::storage::recovery::Opened;

pub(super) fn migrate(
    folder: &Folder,
    snapshot: SnapshotFile,
    journal: &File,
    file_bytes: u64,
) -> Result<()> {
    // A damaged store is refused as it is, and so stays one that its own release can salvage.
    let FirstHeader { common, epoch, .. } = snapshot.header()?;
    let Opened { saved, floor, archive, .. } =
        held_from_now(first::load(folder, &snapshot, Some(journal), None, file_bytes)?);
    drop(snapshot);
    let waiting = folder.len_of(&new_history(epoch))?;
    match waiting.map_or_else(|| folder.len_of(HISTORY), |len| Ok(Some(len)))? {
        None => return Err(folder.missing(HISTORY)),
        Some(0) => {
            return Err(Error::damaged(&folder.path_of(HISTORY), "its start", "it is empty"));
        }
        Some(_) => {}
    }

    // All that follows builds on this snapshot, which a killed writer may have left unsynced.
    folder.sync()?;
    if waiting.is_some() {
        // A reader of the snapshot before looks under the name of its own epoch first.
        folder.rename_over_open(
            &new_history(epoch),
            HISTORY,
            &new_history(epoch.saturating_sub(1)),
        )?;
        // Later formats know only the one name.
        folder.sync()?;
    }
    let clear = || folder.remove_leftovers(|name| name == VolumeName::LEGACY);
    clear()?;

    let prepare = || {
        let (archive, image) = archive.with_state(&saved, &floor, Vec::new(), Unknown::Store)?;
        // With the same token, the journal belongs to this snapshot as it did to the last.
        archive
            .prepare_snapshot(&Header { format: FORMAT_VERSION, ..common }, &image)
            .map(|()| archive)
    };
    prepare().inspect_err(|_| drop(clear()))?.publish_snapshot()
}
