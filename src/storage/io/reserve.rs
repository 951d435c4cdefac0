//! Space that is set aside in a file, and given up when a write finds the disk full.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redb::{BackendError, StorageBackend};

use super::disk::{Answer, File};
use crate::error::means_disk_full;
use crate::sync::Mutex;

/// How much is given up, or written, at a time.
const STEP: u64 = 256 << 10;

#[derive(Debug, Default)]
struct Status {
    file: Option<File>,
    len: u64,
    /// Its length before a write drew on it.
    whole: u64,
}

/// It is empty until it is given a file. What that holds never matters, so it is never synced.
#[derive(Debug, Default)]
pub(crate) struct Reserve {
    status: Mutex<Status>,
    /// Every write asks for this, and must not wait while the file grows.
    is_drawn: AtomicBool,
}

impl Reserve {
    pub(crate) fn adopt(&self, file: File) -> Answer<()> {
        let len = file.len()?;
        *self.status.lock() = Status { file: Some(file), len, whole: len };
        Ok(())
    }

    pub(crate) fn has_file(&self) -> bool {
        self.status.lock().file.is_some()
    }

    pub(crate) fn release_file(&self) {
        *self.status.lock() = Status::default();
        self.is_drawn.store(false, Relaxed);
    }

    /// Whether a write has drawn on it since it was last resized.
    pub(crate) fn is_drawn(&self) -> bool {
        self.is_drawn.load(Relaxed)
    }

    /// Makes it `len` bytes long, or leaves it as it was.
    pub(crate) fn resize(&self, len: u64) -> Answer<()> {
        let mut status = self.status.lock();
        let Some(file) = status.file.clone() else { return Ok(()) };
        let before = status.len;
        if len < before {
            file.set_len(len)?;
        }
        // A hole or a run of zeros may take no space.
        let mut noise = blake3::Hasher::new().finalize_xof();
        noise.set_position(before);
        for offset in (before..len).step_by(STEP as usize) {
            let mut bytes = vec![0; STEP.min(len - offset) as usize];
            noise.fill(&mut bytes);
            file.write(offset, &bytes).inspect_err(|_| drop(file.set_len(before)))?;
        }
        (status.len, status.whole) = (len, len);
        self.is_drawn.store(false, Relaxed);
        Ok(())
    }

    /// Its length when it lacks nothing.
    pub(crate) fn whole(&self) -> u64 {
        self.status.lock().whole
    }

    /// Returns whether there was anything to give up.
    fn draw(&self) -> bool {
        let mut status = self.status.lock();
        let len = status.len.saturating_sub(STEP);
        let drew = status.len > 0 && status.file.as_ref().is_some_and(|f| f.set_len(len).is_ok());
        if drew {
            status.len = len;
            self.is_drawn.store(true, Relaxed);
        }
        drew
    }

    /// Repeats `attempt` with more room, while it finds the disk full and there is some to give.
    pub(super) fn retry<T, E>(
        &self,
        is_full: impl Fn(&E) -> bool,
        attempt: impl Fn() -> Result<T, E>,
    ) -> Result<T, E> {
        loop {
            match attempt() {
                Err(error) if is_full(&error) && self.draw() => {}
                outcome => return outcome,
            }
        }
    }

    /// `file`, with writes that draw on this reserve. It takes no locks.
    pub(crate) fn backing(self: &Arc<Self>, file: File) -> File {
        Arc::new(Backed { file, reserve: self.clone() })
    }
}

#[derive(Debug)]
struct Backed {
    file: File,
    reserve: Arc<Reserve>,
}

fn is_full(error: &BackendError) -> bool {
    matches!(error, BackendError::Io(error) if means_disk_full(error.kind()))
}

impl StorageBackend for Backed {
    fn len(&self) -> Answer<u64> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Answer<()> {
        self.file.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Answer<()> {
        self.reserve.retry(is_full, || self.file.set_len(len))
    }

    /// A second sync would report success for pages that the first has lost.
    fn sync_data(&self) -> Answer<()> {
        self.file.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Answer<()> {
        self.reserve.retry(is_full, || self.file.write(offset, data))
    }
}
