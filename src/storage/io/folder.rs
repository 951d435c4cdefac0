//! A store's folder: the names in it, and whole-file steps that report their path.

use std::io::ErrorKind;
use std::ops::Bound::Unbounded;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::db::file_error;
use super::disk::{Access, Disk, File};
use super::memory::MemoryDisk;
use crate::error::{Error, Result};

pub(crate) const JOURNAL: &str = "journal.redb";
pub(crate) const SNAPSHOT: &str = "snapshot.redb";
pub(crate) const HISTORY: &str = "history.redb";
/// While a store is being made, this is its lock, and the sign that nothing in it counts yet.
pub(crate) const NEW_JOURNAL: &str = "journal.new";
pub(crate) const NEW_SNAPSHOT: &str = "snapshot.new";

/// What file managers and file systems leave in a folder that is empty to its user.
const LITTER: [&str; 3] = [".DS_Store", "Thumbs.db", "lost+found"];

/// How a sync fails where there is nothing of ours to sync: we may not read the folder, or its file
/// system takes no writes.
const CANNOT_SYNC: [ErrorKind; 4] = [
    ErrorKind::PermissionDenied,
    ErrorKind::ReadOnlyFilesystem,
    ErrorKind::InvalidInput,
    ErrorKind::Unsupported,
];

/// Long enough for a reader to copy the journal.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// Where a rewritten history waits until the snapshot that names its epoch is published.
pub(crate) fn new_history(epoch: u64) -> String {
    format!("history.{epoch}.new")
}

fn is_temporary(name: &str) -> bool {
    let epoch = name.strip_prefix("history.").and_then(|rest| rest.strip_suffix(".new"));
    [NEW_JOURNAL, NEW_SNAPSHOT].contains(&name) || epoch.is_some_and(|n| n.parse::<u64>().is_ok())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Survey {
    /// There is no folder.
    Absent,
    /// The folder is empty, or holds a store whose creation never finished.
    Vacant,
    /// It holds at least one of a store's files.
    Store,
}

#[derive(Clone)]
pub(crate) struct Folder {
    disk: Arc<dyn Disk>,
    path: PathBuf,
}

/// A lock on a whole file, until it is dropped.
pub(crate) struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // The system releases the lock with the file at the latest.
        let _ = self.0.close();
    }
}

impl Folder {
    pub(crate) fn new(disk: Arc<dyn Disk>, path: &Path) -> Result<Self> {
        // Files are opened long after this, when the working folder may be another.
        let path = std::path::absolute(path).map_err(|error| Error::io(path, error))?;
        Ok(Self { disk, path })
    }

    /// A new one that has no files on disk.
    pub(crate) fn in_memory() -> Self {
        Self { disk: Arc::new(MemoryDisk::default()), path: "/in memory".into() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// `None` if there is no folder.
    fn names(&self) -> Result<Option<Vec<String>>> {
        match self.disk.list(&self.path) {
            Ok(names) => Ok(Some(names.iter().map(|n| n.to_string_lossy().into()).collect())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == ErrorKind::NotADirectory => Err(self.not_a_store()),
            Err(error) => Err(Error::io(&self.path, error)),
        }
    }

    fn not_a_store(&self) -> Error {
        Error::NotAStore { path: self.path.clone() }
    }

    pub(crate) fn survey(&self) -> Result<Survey> {
        let Some(mut names) = self.names()? else { return Ok(Survey::Absent) };
        names.retain(|name| !LITTER.contains(&name.as_str()));
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        let ours = |name: &String| is_temporary(name) || [SNAPSHOT, HISTORY].contains(&&**name);
        if names.is_empty() || (has(NEW_JOURNAL) && names.iter().all(ours)) {
            Ok(Survey::Vacant)
        } else if has(JOURNAL) || has(SNAPSHOT) || has(HISTORY) {
            Ok(Survey::Store)
        } else {
            Err(self.not_a_store())
        }
    }

    /// Creates the folder and its missing parents, durably.
    pub(crate) fn create(&self) -> Result<()> {
        self.create_unsynced(&self.path)?;
        // Whoever made the folders that were there may not have synced them either.
        self.path.ancestors().skip(1).try_for_each(|parent| match self.disk.sync_folder(parent) {
            Err(error) if !CANNOT_SYNC.contains(&error.kind()) => Err(Error::io(parent, error)),
            _ => Ok(()),
        })
    }

    fn create_unsynced(&self, path: &Path) -> Result<()> {
        let mut created = self.disk.create_folder(path);
        if let Some(parent) = path.parent()
            && created.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        {
            self.create_unsynced(parent)?;
            created = self.disk.create_folder(path);
        }
        match created {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(Error::io(path, error)),
            _ => Ok(()),
        }
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.disk.sync_folder(&self.path).map_err(|error| Error::io(&self.path, error))
    }

    pub(crate) fn try_open(&self, name: &str, access: Access) -> Result<Option<File>> {
        match self.disk.open(&self.path_of(name), access) {
            Ok(file) => Ok(Some(file)),
            Err(error) if error.kind() == ErrorKind::NotFound && access != Access::Create => {
                Ok(None)
            }
            Err(error) => Err(Error::io(self.path_of(name), error)),
        }
    }

    pub(crate) fn open(&self, name: &str, access: Access) -> Result<File> {
        let missing = || Error::damaged(&self.path_of(name), "its start", "the file is missing");
        self.try_open(name, access)?.ok_or_else(missing)
    }

    /// A new, empty file. One of that name is unlinked, not emptied: a reader may have it open.
    pub(crate) fn replace(&self, name: &str) -> Result<File> {
        self.remove(name)?;
        self.open(name, Access::Create)
    }

    /// Makes `bytes` the durable contents of the open file `name`.
    pub(crate) fn fill(&self, name: &str, file: &File, bytes: &[u8]) -> Result<()> {
        let written = file.set_len(0).and_then(|()| file.write(0, bytes));
        written.and_then(|()| file.sync_data()).map_err(|e| file_error(&self.path_of(name), e))
    }

    pub(crate) fn rename(&self, from: &str, to: &str) -> Result<()> {
        let to = self.path_of(to);
        self.disk.rename(&self.path_of(from), &to).map_err(|error| Error::io(to, error))
    }

    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        match self.disk.remove(&self.path_of(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(Error::io(self.path_of(name), error))
            }
            _ => Ok(()),
        }
    }

    /// Removes what an interrupted checkpoint or rewrite left.
    pub(crate) fn remove_temporaries(&self) -> Result<()> {
        let names = self.names()?.unwrap_or_default();
        names.iter().filter(|name| is_temporary(name)).try_for_each(|name| self.remove(name))
    }

    /// The length of a file; 0 if it cannot be had.
    pub(crate) fn size_of(&self, name: &str) -> u64 {
        self.open(name, Access::Read).ok().and_then(|file| file.len().ok()).unwrap_or(0)
    }

    /// The writer's lock.
    pub(crate) fn lock(&self, file: &File) -> Result<Lock> {
        let start = Instant::now();
        while !file.try_lock_range(Unbounded, Unbounded).map_err(|e| file_error(&self.path, e))? {
            if start.elapsed() > LOCK_PATIENCE {
                return Err(Error::Locked { path: self.path.clone() });
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(Lock(file.clone()))
    }

    /// A reader's lock; `None` beside a writer.
    pub(crate) fn try_lock_shared(&self, file: &File) -> Result<Option<Lock>> {
        let locked = file.try_lock_shared_range(Unbounded, Unbounded);
        Ok(locked.map_err(|error| file_error(&self.path, error))?.then(|| Lock(file.clone())))
    }
}
