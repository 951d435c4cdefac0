//! [`Staging`]: makes a new folder of files, whole or not at all.
//!
//! The work lies in `.NAME.partial` beside the destination, under a lock, until one rename publishes
//! it. What a kill leaves there is removed by the next attempt at the same destination.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{Access, Disk};
use super::folder::{Folder, Lock};
use crate::error::{Error, Result};

pub(crate) struct Staging {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) destination: PathBuf,
    outer: PathBuf,
    _lock: Lock,
}

fn check_unused(disk: &dyn Disk, path: &Path) -> Result<()> {
    let cause = match disk.open_folder(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Err(error) if error.kind() != ErrorKind::NotADirectory => error,
        _ => io::Error::new(ErrorKind::AlreadyExists, "it exists; choose an unused path"),
    };
    Err(Error::io(path, cause))
}

impl Staging {
    pub(crate) fn new(disk: Arc<dyn Disk>, destination: &Path) -> Result<Self> {
        let destination = Folder::new(disk.clone(), destination)?.path().to_owned();
        check_unused(&*disk, &destination)?;
        let name = destination.file_name().unwrap_or_default().to_string_lossy();
        let outer = destination.with_file_name(format!(".{name}.partial"));
        let folder = Folder::new(disk.clone(), &outer)?;
        folder.create()?;
        let Some(_lock) = folder.try_lock(&folder.open("lock", Access::Create)?)? else {
            let cause = "another export is writing it".into();
            return Err(Error::Locked { path: destination, cause });
        };
        let staging = Self { disk, destination, outer, _lock };
        match staging.disk.remove_folder(&staging.path()) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => staging.disk.create_folder(&staging.path()),
        }
        .map_err(|error| Error::io(staging.path(), error))?;
        Ok(staging)
    }

    /// The folder that becomes the destination.
    pub(crate) fn path(&self) -> PathBuf {
        self.outer.join("new")
    }

    /// All that is in the folder must be durable.
    pub(crate) fn publish(&self) -> Result<()> {
        // After this check, the rename could at worst replace a folder that is empty.
        check_unused(&*self.disk, &self.destination)?;
        let renamed = self.disk.rename_folder(&self.path(), &self.destination);
        renamed.map_err(|error| Error::io(&self.destination, error))?;
        Folder::new(self.disk.clone(), self.destination.parent().unwrap_or(&self.outer))?.sync()
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // This only frees space.
        let _ = self.disk.remove_folder(&self.outer);
    }
}
