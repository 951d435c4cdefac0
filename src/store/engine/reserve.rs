//! A failed write to the journal poisons the store, and so does the loss of a deferred message. In a
//! store with retention, neither is risked unless the reserve could take it.

use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::Relaxed;

use super::Engine;
use crate::error::{Error, Result};
use crate::storage::io::reserve::JOURNAL_SHARE;

impl Engine {
    /// Why a write is refused while the reserve cannot be restored.
    pub(crate) fn lacks_room(&self) -> Error {
        self.lacks_room_for(self.folder.reserve().whole())
    }

    /// The same, while it cannot be made `len` bytes long.
    fn lacks_room_for(&self, len: u64) -> Error {
        let megabytes = len.saturating_sub(self.folder.reserve().len()) / 1_000_000 + 1;
        let cause = format!(
            "the disk is full; nothing was written, and writes work again once {megabytes} MB are free"
        );
        Error::io(self.folder.path(), io::Error::new(ErrorKind::StorageFull, cause))
    }

    /// Extends the reserve, if need be, to take that many `bytes` of messages.
    pub(super) fn cover(&self, bytes: impl FnOnce() -> u64) -> Result<()> {
        let Some(bytes) = self.options.retention.map(|_| bytes()) else { return Ok(()) };
        // The journal's pages are not full.
        let needed = bytes + bytes / 2 + JOURNAL_SHARE;
        let len = needed + needed / 8;
        // Any other failure says nothing of the journal.
        if self.folder.reserve().len() < needed
            && self.folder.extend_reserve(len).is_err_and(|error| error.is_disk_full())
        {
            return Err(self.lacks_room_for(len));
        }
        self.lately_covered.fetch_max(needed, Relaxed);
        Ok(())
    }

    /// The most of the reserve that writes have lately needed. Each call forgets a quarter of it.
    pub(crate) fn take_lately_covered(&self) -> u64 {
        let faded = self.lately_covered.fetch_update(Relaxed, Relaxed, |len| Some(len - len / 4));
        faded.unwrap_or_default()
    }
}
