//! An open file on the simulated disk.

use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use redb::StorageBackend;

use super::disk::{Call, SimulatedDisk};
use super::inode::PAGE;
use super::medium::Medium;
use crate::storage::io::Access;
use crate::storage::io::disk::FileResult;

/// A lock covers the whole file.
pub(super) struct Handle {
    disk: SimulatedDisk,
    id: u64,
    name: Arc<str>,
    access: Access,
    holds_lock: AtomicBool,
}

impl Drop for Handle {
    fn drop(&mut self) {
        let _ = self.close();
        self.disk.close_file(self.id);
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Handle {
    pub(super) fn new(disk: &SimulatedDisk, id: u64, name: &str, access: Access) -> Self {
        Self { disk: disk.clone(), id, name: name.into(), access, holds_lock: false.into() }
    }

    fn read_step<T: Default>(
        &self,
        read: impl FnOnce(&mut Medium) -> io::Result<T>,
    ) -> FileResult<T> {
        Ok(self.disk.step((Call::Read, self.name.clone(), false), |m, _| read(m), |_, _| {})?)
    }

    fn change(
        &self,
        call: Call,
        grows: bool,
        succeed: impl FnOnce(&mut Medium, &[u64]) -> io::Result<()>,
        fail: impl FnOnce(&mut Medium, &mut Rng),
    ) -> FileResult<()> {
        assert!(
            self.access != Access::Read || call == Call::Sync,
            "{call:?} on read-only {self:?}"
        );
        Ok(self.disk.step((call, self.name.clone(), grows), succeed, fail)?)
    }
}

impl StorageBackend for Handle {
    fn len(&self) -> FileResult<u64> {
        self.read_step(|medium| Ok(medium.file(self.id).len() as u64))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> FileResult<()> {
        self.read_step(|medium| medium.file(self.id).read(offset as usize, out))
    }

    fn set_len(&self, len: u64) -> FileResult<()> {
        let succeed = |medium: &mut Medium, _: &[u64]| {
            medium.file_mut(self.id).set_len(len as usize);
            Ok(())
        };
        self.change(Call::SetLen, false, succeed, |_, _| {})
    }

    fn sync_data(&self) -> FileResult<()> {
        let succeed = |medium: &mut Medium, _: &[u64]| {
            medium.file_mut(self.id).sync();
            Ok(())
        };
        self.change(Call::Sync, false, succeed, |m, rng| m.file_mut(self.id).fail_sync(rng))
    }

    fn write(&self, offset: u64, data: &[u8]) -> FileResult<()> {
        let (offset, len) = (offset as usize, data.len());
        let grows = self.disk.look(|medium| medium.file(self.id).fitting(offset, len, 0)) < len;
        let succeed = |medium: &mut Medium, open: &[u64]| {
            let room = if grows { medium.room(open) } else { usize::MAX };
            let fitting = medium.file(self.id).fitting(offset, len, room);
            medium.file_mut(self.id).write(offset, &data[..fitting]);
            if fitting < len { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        };
        let fail = |medium: &mut Medium, rng: &mut Rng| {
            // The system copies whole pages into its cache.
            medium.file_mut(self.id).write(offset, &data[..rng.usize(..=len) / PAGE * PAGE]);
        };
        self.change(Call::Write, grows, succeed, fail)
    }

    fn close(&self) -> FileResult<()> {
        if self.holds_lock.swap(false, Relaxed) {
            self.disk.unlock(self.id);
        }
        Ok(())
    }

    fn try_lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> FileResult<bool> {
        Ok(self.holds_lock.load(Relaxed) || {
            self.holds_lock.store(self.disk.try_lock(self.id), Relaxed);
            self.holds_lock.load(Relaxed)
        })
    }

    /// It keeps no writer out, but the disk counts it.
    fn try_lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> FileResult<bool> {
        let is_granted = !self.disk.is_locked(self.id);
        if is_granted {
            self.disk.note_shared_lock(&self.name);
        }
        Ok(is_granted)
    }

    fn lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> FileResult<()> {
        Ok(())
    }

    fn lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> FileResult<()> {
        Ok(())
    }

    fn unlock_range(&self, _: Bound<u64>, _: Bound<u64>) -> FileResult<()> {
        Ok(())
    }

    fn query_lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> FileResult<bool> {
        Ok(self.disk.is_locked(self.id) && !self.holds_lock.load(Relaxed))
    }
}
