//! The simulated disk's folders, as a store opens them.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{Call, SimulatedDisk};
use super::handle::Handle;
use crate::simulator::machine::disk::Interlude;
use crate::storage::io::disk::{Metadata, OpenFolder};
use crate::storage::io::names::IDENTITY;
use crate::storage::io::{Access, Disk, File, RealDisk};

impl Disk for SimulatedDisk {
    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        self.on_path(Call::Create, folder, |medium| medium.create_folder(folder))
    }

    fn open_folder(&self, folder: &Path) -> io::Result<Box<dyn OpenFolder>> {
        self.on_path(Call::Read, folder, |medium| medium.list(folder))?;
        Ok(Box::new(SimulatedFolder { disk: self.clone(), path: folder.into() }))
    }

    fn rename_folder(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.on_path(Call::Rename, from, |medium| medium.rename_folder(from, to))
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        self.on_path(Call::Remove, folder, |medium| medium.remove_folder(folder))
    }
}

/// It never moves: that is tested on real folders.
struct SimulatedFolder {
    disk: SimulatedDisk,
    path: PathBuf,
}

impl OpenFolder for SimulatedFolder {
    fn list(&self) -> io::Result<Vec<OsString>> {
        let names = self.disk.on_path(Call::Read, &self.path, |medium| medium.list(&self.path))?;
        Ok(names.into_iter().map(Into::into).collect())
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.on_path(Call::SyncFolder, &self.path, |medium| medium.sync_folder(&self.path))
    }

    fn metadata(&self, name: &str) -> io::Result<Metadata> {
        let path = self.path.join(name);
        self.disk.on_path(Call::Read, &path, |medium| {
            medium.find(&path).map(|id| Metadata { len: medium.file(id).len() as u64, id })
        })
    }

    fn short_path(&self) -> io::Result<PathBuf> {
        self.disk.0.lock().real_folder.clone().ok_or(ErrorKind::Unsupported.into())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<File> {
        if let (IDENTITY, Ok(real)) = (name, self.short_path()) {
            return RealDisk.open_folder(&real)?.open(name, access);
        }
        let (disk, path) = (&self.disk, &self.path.join(name));
        if access != Access::Read && disk.0.lock().read_only {
            return Err(ErrorKind::ReadOnlyFilesystem.into());
        }
        let is_due = |(start, _): &mut Interlude| name.starts_with(*start);
        let interlude = disk.0.lock().interlude.take_if(|i| access == Access::Create && is_due(i));
        interlude.into_iter().for_each(|(_, run)| run());
        let id = match disk.on_path(Call::Open, path, |medium| medium.find(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound && access == Access::Create => {
                disk.on_path(Call::Create, path, |medium| medium.create_file(path))?
            }
            found => found?,
        };
        disk.0.lock().open_files.push(id);
        Ok(Arc::new(Handle::new(disk, id, name, access)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let (from, to) = (self.path.join(from), self.path.join(to));
        self.disk.check_not_in_use(&to)?;
        self.disk.on_path(Call::Rename, &from, |medium| medium.rename(&from, &to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.path.join(name);
        self.disk.check_not_in_use(&path)?;
        self.disk.on_path(Call::Remove, &path, |medium| medium.remove(&path))
    }
}
