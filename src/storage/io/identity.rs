//! What tells a store's folder from every copy of it, and from itself once it has been restored.

use super::disk::Access;
use super::folder::Folder;
use super::names::{IDENTITY, JOURNAL};
use crate::platform::boot;

impl Folder {
    /// A number that is the same at each open of the store `store_id` in this folder, wherever that
    /// moves within its file system, until the machine starts again. `None` if the system cannot tell.
    ///
    /// A disk that is cloned or restored is used by another boot. A copy has other files. A restore
    /// into the same folder either replaces the journal, or writes over every file, which changes the
    /// times of [`IDENTITY`]. That needs no sync, since a power cut ends the boot.
    pub(crate) fn identity(&self, store_id: u64) -> Option<u64> {
        self.check_still_ours().and_then(|()| self.open(IDENTITY, Access::Create)).ok()?;
        let (marker, journal) = (self.system_metadata(IDENTITY), self.system_metadata(JOURNAL));
        let files = describe(&marker.ok()?, &journal.ok()?)?;
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(&store_id.to_le_bytes())
            .update(files.as_bytes())
            .update(&boot::id()?.to_le_bytes());
        hasher.finalize().as_bytes().first_chunk().copied().map(u64::from_le_bytes)
    }
}

/// A file system uses an inode's number again, but no program can set these times.
#[cfg(unix)]
fn describe(marker: &std::fs::Metadata, journal: &std::fs::Metadata) -> Option<String> {
    use std::os::unix::fs::MetadataExt;

    let born = journal.created().ok().and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok());
    let marker = (marker.dev(), marker.ino(), marker.ctime(), marker.ctime_nsec());
    Some(format!("{:?}", (marker, journal.ino(), born)))
}

#[cfg(not(unix))]
fn describe(_: &std::fs::Metadata, _: &std::fs::Metadata) -> Option<String> {
    None
}
