//! Files that live in memory.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::ops::{Bound, Range};
use std::path::Path;
use std::sync::Arc;

use redb::{BackendError, StorageBackend};

use super::disk::{Access, Disk, File, FileResult, Metadata, OpenFolder};
use crate::platform::locks::{Mutex, RwLock};

/// A disk that is private to one store. Every path leads to the same folder.
#[derive(Clone, Default)]
pub(crate) struct MemoryDisk(Arc<Mutex<HashMap<String, Arc<MemoryFile>>>>);

impl Disk for MemoryDisk {
    fn create_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn open_folder(&self, _: &Path) -> io::Result<Box<dyn OpenFolder>> {
        Ok(Box::new(self.clone()))
    }
}

impl OpenFolder for MemoryDisk {
    fn list(&self) -> io::Result<Vec<OsString>> {
        Ok(self.0.lock().keys().map(Into::into).collect())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn metadata(&self, name: &str) -> io::Result<Metadata> {
        let file = self.0.lock().get(name).cloned().ok_or(io::ErrorKind::NotFound)?;
        Ok(Metadata { len: file.0.read().len() as u64, id: Arc::as_ptr(&file).addr() as u64 })
    }

    fn open(&self, name: &str, access: Access) -> io::Result<File> {
        let mut files = self.0.lock();
        if access == Access::Create {
            files.entry(name.into()).or_default();
        }
        Ok(files.get(name).ok_or(io::ErrorKind::NotFound)?.clone())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.0.lock();
        let file = files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(self.0.lock().remove(name).map(drop).ok_or(io::ErrorKind::NotFound)?)
    }
}

/// No other process can reach this file, so every attempt to lock it succeeds.
#[derive(Debug, Default)]
pub(crate) struct MemoryFile(pub(crate) RwLock<Vec<u8>>);

impl From<Vec<u8>> for MemoryFile {
    fn from(bytes: Vec<u8>) -> Self {
        Self(RwLock::new(bytes))
    }
}

fn span(offset: u64, len: usize) -> Range<usize> {
    let start = usize::try_from(offset).unwrap_or(usize::MAX);
    start..start.saturating_add(len)
}

pub(crate) fn past_the_end() -> BackendError {
    BackendError::Io(io::ErrorKind::UnexpectedEof.into())
}

pub(crate) static BLANK_PAGE: [u8; 4096] = [0; _];

/// Like `Vec::resize` with zeros, but returns an error when memory runs out.
pub(crate) fn resize(bytes: &mut Vec<u8>, len: u64) -> io::Result<()> {
    let len = usize::try_from(len).unwrap_or(usize::MAX);
    bytes.try_reserve_exact(len.saturating_sub(bytes.len()))?;
    bytes.truncate(len);
    // Unlike `resize`, this is quick in a debug build too.
    while bytes.len() < len {
        bytes.extend_from_slice(&BLANK_PAGE[..BLANK_PAGE.len().min(len - bytes.len())]);
    }
    Ok(())
}

/// Reads `len` bytes of `file` into new memory.
pub(crate) fn read_vec(file: &File, offset: u64, len: u64) -> FileResult<Vec<u8>> {
    let mut bytes = Vec::new();
    resize(&mut bytes, len)?;
    file.read(offset, &mut bytes).map(|()| bytes)
}

impl StorageBackend for MemoryFile {
    fn len(&self) -> FileResult<u64> {
        Ok(self.0.read().len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> FileResult<()> {
        out.copy_from_slice(self.0.read().get(span(offset, out.len())).ok_or_else(past_the_end)?);
        Ok(())
    }

    fn set_len(&self, len: u64) -> FileResult<()> {
        Ok(resize(&mut self.0.write(), len)?)
    }

    fn sync_data(&self) -> FileResult<()> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> FileResult<()> {
        let (mut bytes, span) = (self.0.write(), span(offset, data.len()));
        if span.end > bytes.len() {
            resize(&mut bytes, span.end as u64)?;
        }
        bytes[span].copy_from_slice(data);
        Ok(())
    }

    fn try_lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> FileResult<bool> {
        Ok(true)
    }

    fn try_lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> FileResult<bool> {
        Ok(true)
    }

    fn query_lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> FileResult<bool> {
        Ok(false)
    }
}
