//! The interface between a store and the file system, which the simulator also implements.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use redb::{BackendError, StorageBackend};

/// An open file. Closing it releases its locks, and leaves it usable.
pub(crate) type File = Arc<dyn StorageBackend>;

/// The result of a call on a file.
pub(crate) type FileResult<T> = Result<T, BackendError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// As `Write`, but a missing file is created.
    Create,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Metadata {
    pub(crate) len: u64,
    /// Differs from the id of every other file in its folder, for as long as somebody has the file
    /// open.
    pub(crate) id: u64,
}

/// A file system. Only folders are reached by their paths.
pub(crate) trait Disk: Send + Sync {
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    fn open_folder(&self, path: &Path) -> io::Result<Box<dyn OpenFolder>>;
    /// Atomically. It may replace an empty folder, but no other.
    fn rename_folder(&self, _from: &Path, _to: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// With all that is in it.
    fn remove_folder(&self, _path: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Whether its open files count towards the process's limit on descriptors.
    fn uses_descriptors(&self) -> bool {
        false
    }
}

/// A handle on a folder, which still reaches it after it has been moved or renamed.
pub(crate) trait OpenFolder: Send + Sync {
    fn list(&self) -> io::Result<Vec<OsString>>;
    /// Makes its entries durable. Fails with `InvalidInput` or `Unsupported` on a file system that
    /// has no such call.
    fn sync(&self) -> io::Result<()>;
    fn metadata(&self, name: &str) -> io::Result<Metadata>;
    /// The operating system's full metadata, which only a real file has.
    fn system_metadata(&self, _name: &str) -> io::Result<std::fs::Metadata> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// A path at which the folder is now, for the address of a socket in it.
    fn short_path(&self) -> io::Result<PathBuf> {
        Err(io::ErrorKind::Unsupported.into())
    }
    fn open(&self, name: &str, access: Access) -> io::Result<File>;
    /// Replaces `to`, atomically. Some file systems refuse while it is open.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Tells the system that it need not keep a synced file in memory. This is only advice.
    fn uncache(&self, _name: &str) {}
}

/// The error for a pipe or a device under a store's name. Opening a pipe would wait forever.
pub(super) fn not_a_regular_file() -> io::Error {
    io::Error::other("it is not a regular file")
}
