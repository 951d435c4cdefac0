//! The real file system: `unix` with its files in `fork`, or else `by_path`; and the `socket`.

#[cfg(not(unix))]
mod by_path;
#[cfg(unix)]
pub(crate) mod fork;
pub(crate) mod socket;
#[cfg(unix)]
mod unix;

use std::io;
use std::path::Path;

#[cfg(not(unix))]
use self::by_path::RealFolder;
#[cfg(unix)]
use self::unix::RealFolder;
use super::disk::{Disk, OpenFolder};

pub(crate) struct RealDisk;

impl Disk for RealDisk {
    fn create_folder(&self, path: &Path) -> io::Result<()> {
        std::fs::create_dir(path)
    }

    fn open_folder(&self, path: &Path) -> io::Result<Box<dyn OpenFolder>> {
        Ok(Box::new(RealFolder::at(path)?))
    }

    fn rename_folder(&self, from: &Path, to: &Path) -> io::Result<()> {
        std::fs::rename(from, to)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        std::fs::remove_dir_all(path)
    }

    fn uses_descriptors(&self) -> bool {
        true
    }
}

#[cfg(feature = "sync")]
pub(crate) fn sync_file(file: &std::fs::File) -> io::Result<()> {
    let synced = file.sync_data();
    #[cfg(unix)]
    let synced = fork::or_fsync(synced, || Ok(file));
    synced
}

/// Fails with `AlreadyExists` if there is a file `to`.
#[cfg(all(feature = "sync", any(target_os = "linux", target_vendor = "apple")))]
pub(crate) fn rename_if_absent(from: &Path, to: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};

    Ok(renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?)
}

#[cfg(all(feature = "sync", not(any(target_os = "linux", target_vendor = "apple"))))]
pub(crate) fn rename_if_absent(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
