//! Open files on Unix, which a forked child can close.
//!
//! A lock belongs to the open file, which a child shares with its parent, so a child that outlives
//! a killed writer would keep its store locked. Locks that belong to the process would not help:
//! any `close` of the same file, anywhere in the program, silently drops them.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};
use rustix::io::{Errno, retry_on_intr};

use crate::platform::locks::{Mutex, RwLock, RwLockWriteGuard};
use crate::storage::io::disk::FileResult;

/// `None` in a child that has closed it.
type Slot = Arc<RwLock<Option<FileBackend>>>;

/// Every use of `OPEN_FILES` or of a slot holds this shared, and a fork holds it exclusively. So a
/// child never finds one of their locks held by a thread that it does not have.
static GATE: RwLock<()> = RwLock::new(());
/// Every open file of the process, under the address of its slot.
static OPEN_FILES: Mutex<BTreeMap<usize, Slot>> = Mutex::new(BTreeMap::new());

/// Delays forks until the result is dropped. A process-wide lock that is taken only under this is
/// therefore always free in a child. The holder must neither use nor drop a file.
pub(crate) fn hold_up_forks() -> impl Sized {
    GATE.read()
}

/// Closes the descriptor without unlocking, which would unlock for the parent too.
fn empty(slot: &Slot) {
    slot.write().take();
}

/// Keeps a forked child from holding this process's stores locked.
///
/// Only a program that calls `fork` and does not then `exec` needs it; the Python package uses it
/// by itself. Acquire it just before the fork, and call no store while you hold it. The parent
/// then drops it, and the child calls [`close_inherited_files`](Self::close_inherited_files).
#[derive(Debug)]
#[must_use]
pub struct ForkGuard {
    _gate: RwLockWriteGuard<'static, ()>,
}

impl ForkGuard {
    /// Waits for the reads, writes and syncs that are under way, and holds up further ones.
    pub fn acquire() -> Self {
        Self { _gate: GATE.write() }
    }

    /// Closes the files of every store that is open. The child may open stores of its own, but it
    /// must neither use nor drop the handles that it inherited, whose threads it lacks.
    pub fn close_inherited_files(self) {
        OPEN_FILES.lock().values().for_each(empty);
    }
}

#[derive(Debug)]
pub(super) struct UninheritedFile(Slot, RawFd);

impl UninheritedFile {
    pub(super) fn new(open: impl FnOnce() -> io::Result<fs::File>) -> io::Result<Self> {
        let _gate = GATE.read();
        let file = open()?;
        let descriptor = file.as_raw_fd();
        let slot = Arc::new(RwLock::new(Some(FileBackend::new(file))));
        OPEN_FILES.lock().insert(Arc::as_ptr(&slot).addr(), slot.clone());
        Ok(Self(slot, descriptor))
    }

    fn with<T>(&self, call: impl FnOnce(&FileBackend) -> FileResult<T>) -> FileResult<T> {
        let _gate = GATE.read();
        let file = self.0.read();
        let forked = || io::Error::other("it was opened before this process was forked");
        call(file.as_ref().ok_or_else(forked)?)
    }
}

/// Waits for a lock without holding `GATE`. Otherwise a fork would wait for this call, while the
/// thread that has the lock waited for the fork.
fn poll(try_lock: impl Fn() -> FileResult<bool>) -> FileResult<()> {
    while !try_lock()? {
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}

fn is_unsupported(error: &io::Error) -> bool {
    let codes = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::INVAL, Errno::NOTTY];
    Errno::from_io_error(error).is_some_and(|errno| codes.contains(&errno))
}

/// Falls back to plain fsync. On macOS the standard library uses F_FULLFSYNC, which SMB and some
/// other file systems lack.
pub(super) fn or_fsync<F: AsFd>(
    synced: io::Result<()>,
    file: impl FnOnce() -> io::Result<F>,
) -> io::Result<()> {
    if !synced.as_ref().is_err_and(is_unsupported) {
        return synced;
    }
    let file = file()?;
    retry_on_intr(|| rustix::fs::fsync(&file)).map_err(|errno| match io::Error::from(errno) {
        error if is_unsupported(&error) => io::Error::new(io::ErrorKind::Unsupported, error),
        error => error,
    })
}

impl Drop for UninheritedFile {
    fn drop(&mut self) {
        let _gate = GATE.read();
        OPEN_FILES.lock().remove(&Arc::as_ptr(&self.0).addr());
        empty(&self.0);
    }
}

impl StorageBackend for UninheritedFile {
    fn len(&self) -> FileResult<u64> {
        self.with(FileBackend::len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> FileResult<()> {
        self.with(|file| file.read(offset, out))
    }

    fn set_len(&self, len: u64) -> FileResult<()> {
        self.with(|file| file.set_len(len))
    }

    fn sync_data(&self) -> FileResult<()> {
        // redb does not lend its descriptor, and a second one for each file would halve the limit.
        let reopen = || fs::File::open(format!("/dev/fd/{}", self.1));
        self.with(|file| match file.sync_data() {
            Err(BackendError::Io(error)) => Ok(or_fsync(Err(error), reopen)?),
            synced => synced,
        })
    }

    fn write(&self, offset: u64, data: &[u8]) -> FileResult<()> {
        self.with(|file| file.write(offset, data))
    }

    fn close(&self) -> FileResult<()> {
        self.with(FileBackend::close)
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> FileResult<bool> {
        self.with(|file| file.try_lock_range(start, end))
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> FileResult<bool> {
        self.with(|file| file.try_lock_shared_range(start, end))
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> FileResult<()> {
        poll(|| self.try_lock_range(start, end))
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> FileResult<()> {
        poll(|| self.try_lock_shared_range(start, end))
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> FileResult<()> {
        self.with(|file| file.unlock_range(start, end))
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> FileResult<bool> {
        self.with(|file| file.query_lock_range(start, end))
    }
}
