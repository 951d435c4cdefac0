//! Telling a store's folder from its copies, and from itself after it has been restored from one.

use super::disk::Access;
use super::folder::Folder;
use super::names::{IDENTITY, JOURNAL};
use crate::platform::boot;

impl Folder {
    /// A number that is the same each time the store `store_id` is opened in this folder, until the
    /// machine restarts. Moving the folder within its file system keeps it. `None` if the system
    /// cannot tell.
    ///
    /// A cloned or restored disk is used by another boot, and a copy has other inodes. A restore
    /// into the same folder either replaces the journal, or writes over every file, which changes
    /// the times of [`IDENTITY`]. That file needs no sync, since a power cut ends the boot.
    pub(crate) fn identity(&self, store_id: u64) -> Option<u64> {
        self.check_still_ours().and_then(|()| self.open(IDENTITY, Access::Create)).ok()?;
        let metadata = |name| self.on(name, |folder| folder.system_metadata(name)).ok();
        let files = describe(&metadata(IDENTITY)?, &metadata(JOURNAL)?)?;
        let mut hasher = blake3::Hasher::new();
        hasher.update(&store_id.to_le_bytes()).update(files.as_bytes());
        hasher.update(&boot::id()?.to_le_bytes());
        hasher.finalize().as_bytes().first_chunk().copied().map(u64::from_le_bytes)
    }
}

/// Inode numbers are reused, so this adds times that no program can set.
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
