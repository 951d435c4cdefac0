//! A folder that is reached by its path. On Windows that is safe, because a folder cannot be moved
//! while a file in it is open.
//!
//! The code for Windows follows Microsoft's documentation, and has never been run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use redb::backends::FileBackend;

use crate::storage::io::disk::{Access, File, Metadata, OpenFolder, not_a_regular_file};

/// Lets `CreateFileW` open a folder.
#[cfg(windows)]
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
const ERROR_INVALID_FUNCTION: i32 = 1;
const ERROR_SHARING_VIOLATION: i32 = 32;
const ERROR_NOT_SUPPORTED: i32 = 50;

pub(super) struct RealFolder(PathBuf);

/// Gives a kind to the Windows errors that a store acts on.
fn classify(error: io::Error) -> io::Error {
    let kind = match error.raw_os_error().filter(|_| cfg!(windows)) {
        Some(ERROR_INVALID_FUNCTION | ERROR_NOT_SUPPORTED) => io::ErrorKind::Unsupported,
        Some(ERROR_SHARING_VIOLATION) => io::ErrorKind::ResourceBusy,
        _ => return error,
    };
    io::Error::new(kind, error)
}

impl RealFolder {
    pub(super) fn at(path: &Path) -> io::Result<Self> {
        if !fs::metadata(path)?.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        Ok(Self(path.into()))
    }
}

impl OpenFolder for RealFolder {
    fn list(&self) -> io::Result<Vec<OsString>> {
        fs::read_dir(&self.0)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    #[cfg(windows)]
    fn sync(&self) -> io::Result<()> {
        use std::os::windows::fs::OpenOptionsExt;

        // `FlushFileBuffers` needs write access.
        let mut options = fs::OpenOptions::new();
        options.write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
        options.open(&self.0).and_then(|folder| folder.sync_all()).map_err(|error| {
            // A share, or a folder's permissions, may allow new files and yet refuse this handle.
            match error.kind() {
                io::ErrorKind::PermissionDenied => {
                    io::Error::new(io::ErrorKind::Unsupported, error)
                }
                _ => classify(error),
            }
        })
    }

    #[cfg(not(windows))]
    fn sync(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The standard library has no stable file id here, so a file that was deleted is noticed, but
    /// not one that was replaced.
    fn metadata(&self, name: &str) -> io::Result<Metadata> {
        let found = fs::metadata(self.0.join(name))?;
        found
            .is_file()
            .then_some(Metadata { len: found.len(), id: 0 })
            .ok_or_else(not_a_regular_file)
    }

    fn open(&self, name: &str, access: Access) -> io::Result<File> {
        let mut options = fs::OpenOptions::new();
        options.read(true).write(access != Access::Read).create(access == Access::Create);
        Ok(Arc::new(FileBackend::new(options.open(self.0.join(name))?)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to)).map_err(classify)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name)).map_err(classify)
    }
}
