//! A folder that is reached through its descriptor.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, RawMode};
use rustix::io::retry_on_intr;

use super::fork::{UninheritedFile, or_fsync};
use crate::storage::io::disk::{Access, File, Metadata, OpenFolder, not_a_regular_file};

pub(super) struct RealFolder(fs::File);

impl RealFolder {
    pub(super) fn at(path: &Path) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self(retry_on_intr(|| rustix::fs::open(path, flags, Mode::empty()))?.into()))
    }
}

fn of_regular_file(mode: RawMode, len: u64, id: u64) -> io::Result<Metadata> {
    let is_regular = FileType::from_raw_mode(mode) == FileType::RegularFile;
    is_regular.then_some(Metadata { len, id }).ok_or_else(not_a_regular_file)
}

impl OpenFolder for RealFolder {
    fn list(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.0)? {
            names.push(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned());
        }
        names.retain(|name| name != "." && name != "..");
        Ok(names)
    }

    fn sync(&self) -> io::Result<()> {
        or_fsync(self.0.sync_all(), || Ok(&self.0))
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn metadata(&self, name: &str) -> io::Result<Metadata> {
        // This follows every commit, so it must not ask for the file's times: Linux would then
        // update them at the next write, which makes that commit up to a third slower.
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::StatxFlags;

            let wanted = StatxFlags::TYPE | StatxFlags::SIZE | StatxFlags::INO;
            match rustix::fs::statx(&self.0, name, AtFlags::empty(), wanted) {
                Ok(found) => {
                    return of_regular_file(found.stx_mode.into(), found.stx_size, found.stx_ino);
                }
                // Before Linux 4.11.
                Err(rustix::io::Errno::NOSYS) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        let found = rustix::fs::statat(&self.0, name, AtFlags::empty())?;
        of_regular_file(found.st_mode as RawMode, found.st_size as u64, found.st_ino as u64)
    }

    fn system_metadata(&self, name: &str) -> io::Result<fs::Metadata> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = retry_on_intr(|| rustix::fs::openat(&self.0, name, flags, Mode::empty()))?;
        fs::File::from(file).metadata()
    }

    /// An address has at most 108 bytes, and this one fits whatever the folder's own path is.
    #[cfg(target_os = "linux")]
    fn short_path(&self) -> io::Result<std::path::PathBuf> {
        Ok(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.0)).into())
    }

    #[cfg(target_vendor = "apple")]
    fn short_path(&self) -> io::Result<std::path::PathBuf> {
        Ok(OsStr::from_bytes(rustix::fs::getpath(&self.0)?.as_bytes()).into())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<File> {
        match self.metadata(name) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let flags = match access {
            Access::Read => OFlags::RDONLY,
            Access::Write => OFlags::RDWR,
            Access::Create => OFlags::RDWR | OFlags::CREATE,
        };
        let (flags, mode) = (flags | OFlags::CLOEXEC, Mode::from_raw_mode(0o666));
        let open = || Ok(retry_on_intr(|| rustix::fs::openat(&self.0, name, flags, mode))?.into());
        Ok(Arc::new(UninheritedFile::new(open)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(rustix::fs::renameat(&self.0, from, &self.0, to)?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.0, name, AtFlags::empty())?)
    }

    #[cfg(target_os = "linux")]
    fn uncache(&self, name: &str) {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        if let Ok(file) = rustix::fs::openat(&self.0, name, flags, Mode::empty()) {
            let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
        }
    }
}
