//! The reserve: disk space that is held in a file, and released when a write finds the disk full.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use redb::{BackendError, StorageBackend};

use super::disk::{File, FileResult};
use super::memory::BLANK_PAGE;
use crate::error::means_disk_full;
use crate::platform::locks::Mutex;

/// How much is released, or written, at a time.
const STEP: u64 = 256 << 10;
/// Only the journal may use this last part of the reserve. Any other write can fail without harm.
pub(crate) const JOURNAL_SHARE: u64 = 256 << 10;

#[derive(Debug, Default)]
struct Status {
    file: Option<File>,
    /// The length that the reserve should have.
    whole: u64,
}

/// The reserve is empty until it is given a file. That file's contents never matter, so it is never
/// synced.
#[derive(Debug, Default)]
pub(crate) struct Reserve {
    status: Mutex<Status>,
    /// These two change only under the lock. Every write reads them, and must not wait while the
    /// file grows.
    len: AtomicU64,
    is_depleted: AtomicBool,
}

/// How many bytes of `file` come before its first blank page, which may be a hole.
fn solid_len(file: &File, len: u64) -> FileResult<u64> {
    for offset in (0..len).step_by(STEP as usize) {
        let mut bytes = vec![0; STEP.min(len - offset) as usize];
        file.read(offset, &mut bytes)?;
        if let Some(page) = bytes.chunks(BLANK_PAGE.len()).position(|page| page == BLANK_PAGE) {
            return Ok(offset + (page * BLANK_PAGE.len()) as u64);
        }
    }
    Ok(len)
}

impl Reserve {
    /// Takes `file` as the reserve. A power cut may have kept its length but lost its blocks, so it
    /// is cut at the first hole.
    pub(crate) fn adopt(&self, file: File) -> FileResult<()> {
        let whole = file.len()?;
        let len = solid_len(&file, whole)?;
        if len < whole {
            file.set_len(len)?;
        }
        *self.status.lock() = Status { file: Some(file), whole };
        self.len.store(len, Relaxed);
        self.is_depleted.store(len < whole, Relaxed);
        Ok(())
    }

    pub(crate) fn has_file(&self) -> bool {
        self.status.lock().file.is_some()
    }

    pub(crate) fn release_file(&self) {
        *self.status.lock() = Status::default();
        self.len.store(0, Relaxed);
        self.is_depleted.store(false, Relaxed);
    }

    pub(crate) fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    /// The length that the reserve should have.
    pub(crate) fn whole(&self) -> u64 {
        self.status.lock().whole
    }

    /// Whether a full disk has left the reserve shorter than it should be.
    pub(crate) fn is_depleted(&self) -> bool {
        self.is_depleted.load(Relaxed)
    }

    /// Takes note that the disk had no room to make it `whole` bytes long.
    pub(super) fn fall_short_of(&self, whole: u64) {
        let mut status = self.status.lock();
        status.whole = whole;
        self.is_depleted.store(self.len() < whole, Relaxed);
    }

    /// If growing fails part of the way, the reserve keeps what was written.
    fn set_len(&self, file: &File, len: u64) -> FileResult<()> {
        if len < self.len() {
            file.set_len(len)?;
        }
        // A hole or a run of zeros may take no space.
        let mut noise = blake3::Hasher::new().finalize_xof();
        noise.set_position(self.len());
        for offset in (self.len()..len).step_by(STEP as usize) {
            let mut bytes = vec![0; STEP.min(len - offset) as usize];
            noise.fill(&mut bytes);
            let gained = |_: &_| self.len.store(file.len().unwrap_or(offset), Relaxed);
            file.write(offset, &bytes).inspect_err(gained)?;
        }
        self.len.store(len, Relaxed);
        Ok(())
    }

    /// Makes the reserve `len` bytes long. On a full disk it takes all the space that there is.
    /// Otherwise another program could take what a checkpoint has borrowed and then freed.
    pub(crate) fn resize(&self, len: u64) -> FileResult<()> {
        let mut status = self.status.lock();
        let Some(file) = &status.file else { return Ok(()) };
        self.set_len(file, len)?;
        status.whole = len;
        self.is_depleted.store(false, Relaxed);
        Ok(())
    }

    /// Makes the reserve at least `len` bytes long, or leaves it as it was.
    pub(super) fn extend_to(&self, len: u64) -> FileResult<()> {
        let (mut status, before) = (self.status.lock(), self.len());
        let Some(file) = status.file.as_ref().filter(|_| before < len) else { return Ok(()) };
        self.set_len(file, len).inspect_err(|_| drop(self.set_len(file, before)))?;
        status.whole = status.whole.max(len);
        self.is_depleted.store(len < status.whole, Relaxed);
        Ok(())
    }

    /// Releases one step, but never the last `spared` bytes. Returns whether it released anything.
    fn draw(&self, spared: u64) -> bool {
        let (status, before) = (self.status.lock(), self.len());
        let shrinks = |file| self.set_len(file, before.saturating_sub(STEP).max(spared)).is_ok();
        let drew = before > spared && status.file.as_ref().is_some_and(shrinks);
        self.is_depleted.fetch_or(drew, Relaxed);
        drew
    }

    /// Repeats `attempt` while it finds the disk full, releasing more of the reserve each time.
    pub(super) fn retry<T, E>(
        &self,
        spared: u64,
        is_full: impl Fn(&E) -> bool,
        attempt: impl Fn() -> Result<T, E>,
    ) -> Result<T, E> {
        loop {
            match attempt() {
                Err(error) if is_full(&error) && self.draw(spared) => {}
                outcome => return outcome,
            }
        }
    }

    /// Wraps `file` so that its writes may use all but the last `spared` bytes of the reserve. The
    /// wrapper cannot be locked.
    pub(crate) fn backing(self: &Arc<Self>, file: File, spared: u64) -> File {
        Arc::new(ReserveBackedFile { file, reserve: self.clone(), spared })
    }
}

#[derive(Debug)]
struct ReserveBackedFile {
    file: File,
    reserve: Arc<Reserve>,
    spared: u64,
}

fn is_full(error: &BackendError) -> bool {
    matches!(error, BackendError::Io(error) if means_disk_full(error.kind()))
}

impl StorageBackend for ReserveBackedFile {
    fn len(&self) -> FileResult<u64> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> FileResult<()> {
        self.file.read(offset, out)
    }

    fn set_len(&self, len: u64) -> FileResult<()> {
        self.reserve.retry(self.spared, is_full, || self.file.set_len(len))
    }

    /// A sync is never retried: the second would report success for pages that the first has lost.
    fn sync_data(&self) -> FileResult<()> {
        self.file.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> FileResult<()> {
        self.reserve.retry(self.spared, is_full, || self.file.write(offset, data))
    }
}
