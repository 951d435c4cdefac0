//! Migrating from format 2. Only the snapshot is written again: the current format reads format 2's
//! journal and volumes as they are.

use crate::error::Result;
use crate::storage::files::ledger::encode_ledger;
use crate::storage::files::stored::decode;
use crate::storage::files::{Header, SnapshotFile, snapshot};
use crate::storage::io::{File, Folder};
use crate::storage::manifest::Manifest;
use crate::storage::{FORMAT_VERSION, recovery};

pub(super) fn migrate(
    folder: &Folder,
    snapshot: SnapshotFile,
    journal: &File,
    file_bytes: u64,
) -> Result<()> {
    let header = snapshot.header::<Header>()?;
    let (manifest, has_floor) = snapshot
        .manifest(|bytes| Ok((bytes.to_vec(), decode::<Manifest>(bytes)?.scene.is_none())))?;
    let mut encoded = snapshot.encoded_state(has_floor)?;
    // A damaged store is refused unchanged, so that its own release can still salvage it.
    let opened = recovery::load(folder, snapshot, Some(journal), file_bytes, None, None)?;
    encoded.ledger = encode_ledger(&opened.all_arriving_now().saved);

    // All that follows builds on this snapshot, which a killed writer may have left unsynced.
    folder.sync()?;
    recovery::adopt_reserve(folder)?;
    // With the same token, the journal belongs to this snapshot as it did to the last.
    snapshot::prepare(folder, &Header { format: FORMAT_VERSION, ..header }, &encoded, &manifest)?;
    snapshot::publish(folder)
}
