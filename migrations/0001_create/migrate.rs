//! Migrating from format 1. The scene's large values and the free-form ids move into volumes, and a
//! new snapshot lists `history.redb` as the first part of history. The journal stays as it is: the
//! current format reads all that format 1 wrote there.

use super::read::{self, LegacyHeader, new_history};
use crate::error::{Error, Result};
use crate::storage::FORMAT_VERSION;
use crate::storage::blobs::UnstoredValue;
use crate::storage::files::{Header, SnapshotFile};
use crate::storage::io::folder::is_in_use;
use crate::storage::io::names::HISTORY;
use crate::storage::io::{File, Folder, VolumeName};
use crate::storage::recovery::Opened;

pub(crate) fn migrate(
    folder: &Folder,
    snapshot: SnapshotFile,
    journal: &File,
    file_bytes: u64,
) -> Result<()> {
    // A damaged store is refused unchanged, so that its own release can still salvage it.
    let LegacyHeader { common, epoch, .. } = snapshot.header()?;
    let Opened { saved, floor, archive, .. } =
        read::load(folder, &snapshot, Some(journal), None, file_bytes)?.all_arriving_now();
    drop(snapshot);
    let new_name = new_history(epoch);
    let waiting = folder.metadata(&new_name)?;
    let history = if waiting.is_some() { waiting } else { folder.metadata(HISTORY)? };
    if history.ok_or_else(|| folder.missing(HISTORY))?.len == 0 {
        return Err(Error::damaged(&folder.path_of(HISTORY), "its start", "it is empty"));
    }

    // All that follows builds on this snapshot, which a killed writer may have left unsynced.
    folder.sync()?;
    if waiting.is_some() {
        match folder.try_rename(&new_name, HISTORY) {
            // Where an open file cannot be replaced, move it aside first. A reader of the previous
            // snapshot looks under the name of its own epoch.
            Err(error) if is_in_use(&error) => {
                folder.rename(HISTORY, &new_history(epoch.saturating_sub(1)))?;
                folder.rename(&new_name, HISTORY)?;
            }
            renamed => renamed?,
        }
        // Later formats know only the one name.
        folder.sync()?;
    }
    let clear = || folder.remove_leftovers(|name| name == VolumeName::LEGACY);
    clear()?;

    let prepare = || {
        let (archive, encoded) =
            archive.with_state(&saved, &floor, Vec::new(), UnstoredValue::Store)?;
        // With the same token, the journal belongs to this snapshot as it did to the last.
        let header = Header { format: FORMAT_VERSION, ..common };
        archive.prepare_snapshot(&header, &encoded).map(|()| archive)
    };
    prepare().inspect_err(|_| drop(clear()))?.publish_snapshot()
}
