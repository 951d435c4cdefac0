//! The two wrappers through which redb gets a file.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use redb::{BackendError, StorageBackend};

use super::disk::{File, FileResult};
use super::memory::past_the_end;
use crate::platform::locks::Mutex;

/// A file that stays open, and keeps the store's own lock, when the database on it closes.
#[derive(Debug)]
pub(crate) struct BorrowedFile {
    file: File,
    /// Whether redb does the locking. Otherwise the store holds the lock, or none is needed.
    locking: bool,
    last_read: LastRead,
}

/// The offset of a file's last read. redb stops at the first bad page without naming it, so this
/// locates the damage.
pub(crate) type LastRead = Arc<AtomicU64>;

impl BorrowedFile {
    pub(crate) fn new(file: &File, locking: bool, last_read: &LastRead) -> Self {
        Self { file: file.clone(), locking, last_read: last_read.clone() }
    }

    fn locks(&self) -> FileResult<&File> {
        if self.locking { Ok(&self.file) } else { Err(BackendError::Unsupported) }
    }
}

impl StorageBackend for BorrowedFile {
    fn len(&self) -> FileResult<u64> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> FileResult<()> {
        self.last_read.store(offset, Ordering::Relaxed);
        self.file.read(offset, out)
    }

    fn set_len(&self, len: u64) -> FileResult<()> {
        self.file.set_len(len)
    }

    fn sync_data(&self) -> FileResult<()> {
        self.file.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> FileResult<()> {
        self.file.write(offset, data)
    }

    fn close(&self) -> FileResult<()> {
        if self.locking { self.file.close() } else { Ok(()) }
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> FileResult<bool> {
        self.locks()?.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> FileResult<bool> {
        self.locks()?.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> FileResult<()> {
        self.locks()?.lock_range(start, end)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> FileResult<()> {
        self.locks()?.lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> FileResult<()> {
        self.locks()?.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> FileResult<bool> {
        self.locks()?.query_lock_range(start, end)
    }
}

const PAGE: u64 = 4096;

/// A file whose writes stay in memory, so that redb can repair it without changing it.
#[derive(Debug)]
pub(crate) struct Overlay {
    file: BorrowedFile,
    changes: Mutex<Changes>,
}

#[derive(Debug)]
struct Changes {
    len: u64,
    /// How much of the underlying file has not been hidden by a truncation.
    visible: u64,
    pages: BTreeMap<u64, Vec<u8>>,
}

impl Overlay {
    pub(crate) fn new(file: BorrowedFile) -> FileResult<Self> {
        let len = file.len()?;
        let changes = Changes { len, visible: len, pages: BTreeMap::new() };
        Ok(Self { file, changes: Mutex::new(changes) })
    }

    fn read_under(&self, visible: u64, offset: u64, out: &mut [u8]) -> FileResult<()> {
        let shown = visible.saturating_sub(offset).min(out.len() as u64);
        let (shown, hidden) = out.split_at_mut(shown as usize);
        hidden.fill(0);
        if shown.is_empty() { Ok(()) } else { self.file.read(offset, shown) }
    }
}

/// The part of `offset..end` that lies in `page`: as offsets into the page, then into the span.
fn overlap(page: u64, offset: u64, end: u64) -> [std::ops::Range<usize>; 2] {
    let (from, to) = (offset.max(page * PAGE), end.min((page + 1) * PAGE));
    [page * PAGE, offset].map(|origin| (from - origin) as usize..(to - origin) as usize)
}

impl StorageBackend for Overlay {
    fn len(&self) -> FileResult<u64> {
        Ok(self.changes.lock().len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> FileResult<()> {
        let changes = self.changes.lock();
        let end = offset.checked_add(out.len() as u64).filter(|end| *end <= changes.len);
        let end = end.ok_or_else(past_the_end)?;
        self.read_under(changes.visible, offset, out)?;
        for (page, bytes) in changes.pages.range(offset / PAGE..end.div_ceil(PAGE)) {
            let [in_page, in_span] = overlap(*page, offset, end);
            out[in_span].copy_from_slice(&bytes[in_page]);
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> FileResult<()> {
        let mut changes = self.changes.lock();
        (changes.len, changes.visible) = (len, changes.visible.min(len));
        changes.pages.split_off(&len.div_ceil(PAGE));
        if let Some(last) = changes.pages.get_mut(&(len / PAGE)) {
            last[(len % PAGE) as usize..].fill(0);
        }
        Ok(())
    }

    fn sync_data(&self) -> FileResult<()> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> FileResult<()> {
        let mut changes = self.changes.lock();
        let end = offset.checked_add(data.len() as u64).ok_or_else(past_the_end)?;
        for page in offset / PAGE..end.div_ceil(PAGE) {
            let mut bytes = changes.pages.remove(&page).unwrap_or_default();
            if bytes.is_empty() {
                bytes = vec![0; PAGE as usize];
                self.read_under(changes.visible, page * PAGE, &mut bytes)?;
            }
            let [in_page, in_span] = overlap(page, offset, end);
            bytes[in_page].copy_from_slice(&data[in_span]);
            changes.pages.insert(page, bytes);
        }
        changes.len = changes.len.max(end);
        Ok(())
    }
}
