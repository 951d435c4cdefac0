//! Keeps the reserve large enough for each write. A failed write to the journal poisons the store,
//! as does the loss of a deferred message. So under retention, a write is refused before it
//! starts if the disk is full and the reserve is too small for it.

use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::Relaxed;

use super::Engine;
use crate::error::{Error, Result};
use crate::storage::io::reserve::JOURNAL_SHARE;

impl Engine {
    /// The error for a write while the reserve cannot be restored.
    pub(crate) fn lacks_room(&self) -> Error {
        self.lacks_room_for(self.folder.reserve().whole())
    }

    /// The error for a write while the reserve cannot be made `len` bytes long.
    fn lacks_room_for(&self, len: u64) -> Error {
        let megabytes = len.saturating_sub(self.folder.reserve().len()) / 1_000_000 + 1;
        let cause = format!(
            "the disk is full; nothing was written, and writes work again once {megabytes} MB are free"
        );
        Error::io(self.folder.path(), io::Error::new(ErrorKind::StorageFull, cause))
    }

    /// Extends the reserve, if need be, so that it could take `bytes` more in the journal.
    pub(super) fn reserve_room_for(&self, bytes: impl FnOnce() -> u64) -> Result<()> {
        let Some(bytes) = self.options().retention.filter(|_| !self.is_client()).map(|_| bytes())
        else {
            return Ok(());
        };
        // The journal's pages are not full.
        let needed = bytes + bytes / 2 + JOURNAL_SHARE;
        let len = needed + needed / 8;
        // Only a full disk predicts that the journal's write would fail.
        if self.folder.reserve().len() < needed
            && self.folder.extend_reserve(len).is_err_and(|error| error.is_disk_full())
        {
            return Err(self.lacks_room_for(len));
        }
        self.recent_reserve_need.fetch_max(needed, Relaxed);
        Ok(())
    }

    /// The most reserve that a recent write has needed. Each call lowers it by a quarter.
    pub(crate) fn take_recent_reserve_need(&self) -> u64 {
        let faded =
            self.recent_reserve_need.fetch_update(Relaxed, Relaxed, |len| Some(len - len / 4));
        faded.unwrap_or_default()
    }
}
