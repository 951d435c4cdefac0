//! A store's folder: creating, opening, renaming, removing and locking its files, with errors that
//! name their paths.

use std::io::{self, ErrorKind};
use std::ops::Bound::Unbounded;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::db::file_error;
use super::disk::{Access, Disk, File, Metadata, OpenFolder};
use super::file_cache::retry_if_out_of_descriptors;
use super::memory::MemoryDisk;
use super::names::{
    JOURNAL, NEW_JOURNAL, RESERVE, SNAPSHOT, SOCKET, VolumeName, is_junk_file, is_temporary,
    parse_feed_name,
};
use super::reserve::{JOURNAL_SHARE, Reserve};
use crate::error::{Error, Malformed, Result};
use crate::platform::locks::Mutex;

/// How long to wait for another process to create or open the store.
pub(crate) const WRITER_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause between two attempts during that wait.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(2);
/// How long to retry a file that is in use. It is enough for a reader to read the snapshot.
const RETRY_FOR: Duration = Duration::from_secs(1);

/// The path is used only until the folder is first opened. After that this follows the folder
/// wherever it is moved, though errors still name the old path.
#[derive(Clone)]
pub(crate) struct Folder {
    disk: Arc<dyn Disk>,
    path: Arc<Path>,
    opened: Arc<OnceLock<Box<dyn OpenFolder>>>,
    /// The ids of the files that a writer has open, so that it notices if one is deleted or
    /// replaced.
    watched: Arc<Mutex<foldhash::HashMap<&'static str, u64>>>,
    reserve: Arc<Reserve>,
}

/// A lock on a whole file, until it is dropped.
pub(crate) struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // The system releases the lock with the file at the latest.
        let _ = self.0.close();
    }
}

/// Whether this is how exFAT and SMB refuse to replace or remove an open file.
pub(crate) fn is_in_use(error: &Error) -> bool {
    matches!(error.io_kind(), Some(ErrorKind::PermissionDenied | ErrorKind::ResourceBusy))
}

/// Whether the file system has no way to sync a folder.
fn cannot_sync(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported)
}

/// Turns the error for a missing file into `None`.
fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.io_kind() == Some(ErrorKind::NotFound) => Ok(None),
        found => found.map(Some),
    }
}

/// Whether `path` starts like `s3://`. A path library may have dropped the second slash, and a
/// single letter is a Windows drive.
fn is_url(path: &Path) -> bool {
    let text = path.to_string_lossy();
    text.split_once(':').is_some_and(|(scheme, rest)| {
        scheme.len() > 1
            && scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
            && rest.starts_with(['/', '\\'])
    })
}

impl Folder {
    pub(crate) fn new(disk: Arc<dyn Disk>, path: &Path) -> Result<Self> {
        if is_url(path) {
            let cause = format!(
                "{path:?} is a URL, but a store is a local folder; give a folder's path, and any \
                 URL as its remote"
            );
            return Err(Malformed::new("path", cause).into());
        }
        let path = std::path::absolute(path).map_err(|error| Error::io(path, error))?;
        Ok(Self::at(disk, &path))
    }

    fn at(disk: Arc<dyn Disk>, path: &Path) -> Self {
        let (opened, watched, reserve) = Default::default();
        Self { disk, path: path.into(), opened, watched, reserve }
    }

    /// A new, empty folder whose files are all in memory.
    pub(crate) fn in_memory() -> Self {
        Self::at(Arc::new(MemoryDisk::default()), "/in memory".as_ref())
    }

    pub(super) fn uses_descriptors(&self) -> bool {
        self.disk.uses_descriptors()
    }

    pub(crate) fn reserve(&self) -> &Arc<Reserve> {
        &self.reserve
    }

    /// Makes the reserve `len` bytes long. The first call creates its file. If the disk is too
    /// full, the reserve counts as depleted.
    pub(crate) fn resize_reserve(&self, len: u64) -> Result<()> {
        let failed = |error| file_error(&self.path_of(RESERVE), error);
        let resize = || {
            if !self.reserve.has_file() {
                self.check_still_ours()?;
                self.reserve.adopt(self.open(RESERVE, Access::Create)?).map_err(failed)?;
            }
            self.reserve.resize(len).map_err(failed)
        };
        resize().inspect_err(|error| {
            if error.is_disk_full() {
                self.reserve.fall_short_of(len);
            }
        })
    }

    /// Makes a reserve, if there is one, at least `len` bytes long, or leaves it as it was.
    pub(crate) fn extend_reserve(&self, len: u64) -> Result<()> {
        self.reserve.extend_to(len).map_err(|error| file_error(&self.path_of(RESERVE), error))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Only for error messages, since the folder may have moved.
    pub(crate) fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn opened(&self) -> io::Result<&dyn OpenFolder> {
        if let Some(opened) = self.opened.get() {
            return Ok(&**opened);
        }
        let opened = retry_if_out_of_descriptors(|| self.disk.open_folder(&self.path))?;
        Ok(&**self.opened.get_or_init(|| opened))
    }

    /// Runs `call`, and names the file `name` in its error.
    pub(super) fn on<T>(
        &self,
        name: &str,
        call: impl Fn(&dyn OpenFolder) -> io::Result<T>,
    ) -> Result<T> {
        retry_if_out_of_descriptors(|| call(self.opened()?))
            .map_err(|error| Error::io(self.path_of(name), error))
    }

    /// The names of the folder's entries, or `None` if there is no folder.
    pub(crate) fn names(&self) -> Result<Option<Vec<String>>> {
        match retry_if_out_of_descriptors(|| self.opened()?.list()) {
            Ok(names) => Ok(Some(names.iter().map(|n| n.to_string_lossy().into()).collect())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == ErrorKind::NotADirectory => Err(self.not_a_store()),
            Err(error) => Err(Error::io(&self.path, error)),
        }
    }

    fn not_a_store(&self) -> Error {
        Error::NotAStore { path: self.path().into() }
    }

    /// Whether any of a store's files is here. It is false if the folder is missing or empty, or if
    /// the creation of its store never finished. A folder with only other files is an error.
    pub(crate) fn has_store(&self) -> Result<bool> {
        let mut names = self.names()?.unwrap_or_default();
        names.retain(|name| !is_junk_file(name));
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        let is_stored = |name: &String| name == SNAPSHOT || VolumeName::parse(name).is_some();
        let ours = |name: &String| is_temporary(name) || is_stored(name);
        if names.is_empty() || (has(NEW_JOURNAL) && names.iter().all(ours)) {
            Ok(false)
        } else if has(JOURNAL) || names.iter().any(is_stored) {
            Ok(true)
        } else {
            Err(self.not_a_store())
        }
    }

    /// Creates the folder and its missing parents, durably.
    pub(crate) fn create(&self) -> Result<()> {
        self.create_unsynced(&self.path)?;
        // Whoever made the folders that were there may not have synced them either.
        for parent in self.path.ancestors().skip(1) {
            let Err(error) = retry_if_out_of_descriptors(|| self.disk.open_folder(parent)?.sync())
            else {
                continue;
            };
            // This process cannot have created an entry in a folder that it may not read or write.
            let is_foreign =
                matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem);
            if !is_foreign && !cannot_sync(&error) {
                return Err(Error::io(parent, error));
            }
        }
        Ok(())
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

    /// Where a folder cannot be synced, its entries are as durable as that file system makes them.
    pub(crate) fn sync(&self) -> Result<()> {
        match self.opened().and_then(OpenFolder::sync) {
            Err(error) if cannot_sync(&error) => {
                log::debug!("{:?} is on a file system that cannot sync a folder", self.path);
                Ok(())
            }
            synced => synced.map_err(|error| Error::io(&self.path, error)),
        }
    }

    /// Remembers which file `name` stands for now. The caller must keep that file open.
    pub(crate) fn watch(&self, name: &'static str) -> Result<()> {
        let id = self.on(name, |folder| folder.metadata(name))?.id;
        self.watched.lock().insert(name, id);
        Ok(())
    }

    /// Fails if `name` is gone, or is not the file that is being watched.
    pub(crate) fn check_in_place(&self, name: &str) -> Result<()> {
        let watched = self.watched.lock().get(name).copied();
        let is_gone = match self.opened().and_then(|folder| folder.metadata(name)) {
            Ok(found) => watched.is_some_and(|id| id != found.id),
            // Other errors do not show that the file is gone.
            Err(error) => error.kind() == ErrorKind::NotFound,
        };
        let cause = "it was deleted or replaced while the store was open";
        let error = || Error::io(self.path_of(name), io::Error::new(ErrorKind::NotFound, cause));
        if is_gone { Err(error()) } else { Ok(()) }
    }

    /// Fails if a writer's journal is gone. Its lock is on that file, so the folder may now hold
    /// another store.
    pub(super) fn check_still_ours(&self) -> Result<()> {
        let is_writer = self.watched.lock().contains_key(JOURNAL);
        if is_writer { self.check_in_place(JOURNAL) } else { Ok(()) }
    }

    /// `None` if there is no such file.
    pub(crate) fn try_open(&self, name: &str, access: Access) -> Result<Option<File>> {
        let opened = self.on(name, |folder| folder.open(name, access));
        if access == Access::Create { opened.map(Some) } else { if_found(opened) }
    }

    pub(crate) fn open(&self, name: &str, access: Access) -> Result<File> {
        self.try_open(name, access)?.ok_or_else(|| self.missing(name))
    }

    /// Creates an empty file, whose writes may use the reserve. An existing file of that name is
    /// unlinked rather than emptied, since a reader may have it open.
    pub(crate) fn replace(&self, name: &str) -> Result<File> {
        self.remove(name)?;
        let create = || self.open(name, Access::Create);
        let created = self.reserve.retry(JOURNAL_SHARE, Error::is_disk_full, create);
        Ok(self.reserve.backing(created?, JOURNAL_SHARE))
    }

    /// Makes `bytes` the durable contents of the open file `name`.
    pub(crate) fn fill(&self, name: &str, file: &File, bytes: &[u8]) -> Result<()> {
        let written = file.set_len(0).and_then(|()| file.write(0, bytes));
        written.and_then(|()| file.sync_data()).map_err(|e| file_error(&self.path_of(name), e))
    }

    pub(crate) fn try_rename(&self, from: &str, to: &str) -> Result<()> {
        self.check_still_ours()?;
        self.on(to, |folder| folder.rename(from, to))
    }

    /// Where an open file cannot be replaced, waits a little for readers to close `to`.
    pub(crate) fn rename(&self, from: &str, to: &str) -> Result<()> {
        let start = Instant::now();
        loop {
            match self.try_rename(from, to) {
                Err(error) if is_in_use(&error) && start.elapsed() < RETRY_FOR => {
                    std::thread::sleep(Duration::from_millis(2));
                }
                outcome => return outcome,
            }
        }
    }

    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        self.check_still_ours()?;
        if_found(self.on(name, |folder| folder.remove(name))).map(drop)
    }

    /// Removes the temporary files, and the volumes that are not listed. A file stays if the file
    /// system refuses because a reader has it open.
    pub(crate) fn remove_leftovers(&self, is_listed: impl Fn(VolumeName) -> bool) -> Result<()> {
        let is_leftover = |name: &&String| {
            is_temporary(name) || VolumeName::parse(name).is_some_and(|name| !is_listed(name))
        };
        for name in self.names()?.unwrap_or_default().iter().filter(is_leftover) {
            self.remove(name).or_else(|e| if is_in_use(&e) { Ok(()) } else { Err(e) })?;
        }
        Ok(())
    }

    pub(crate) fn socket_address(&self) -> io::Result<PathBuf> {
        self.opened()?.short_path().map(|path| path.join(SOCKET))
    }

    pub(crate) fn uncache(&self, name: &str) {
        self.opened().iter().for_each(|folder| folder.uncache(name));
    }

    /// `None` if there is no such file.
    pub(crate) fn metadata(&self, name: &str) -> Result<Option<Metadata>> {
        if_found(self.on(name, |folder| folder.metadata(name)))
    }

    pub(crate) fn missing(&self, name: &str) -> Error {
        Error::damaged(&self.path_of(name), "its start", "the file is missing")
    }

    /// The length of a file, or 0 after any error.
    pub(crate) fn size_of(&self, name: &str) -> u64 {
        self.on(name, |folder| folder.metadata(name)).map_or(0, |found| found.len)
    }

    /// The length of all the feed's files, or 0 after any error.
    pub(crate) fn size_of_feed(&self) -> u64 {
        let names = self.names().ok().flatten().unwrap_or_default();
        names.iter().filter(|name| parse_feed_name(name).is_some()).map(|n| self.size_of(n)).sum()
    }

    /// Takes the writer's lock. `None` if somebody else has a lock on the file.
    pub(crate) fn try_lock(&self, file: &File) -> Result<Option<Lock>> {
        let locked = file.try_lock_range(Unbounded, Unbounded);
        Ok(locked.map_err(|error| file_error(&self.path, error))?.then(|| Lock(file.clone())))
    }

    /// Takes a reader's lock. `None` if a writer has the file locked.
    pub(crate) fn try_lock_shared(&self, file: &File) -> Result<Option<Lock>> {
        let locked = file.try_lock_shared_range(Unbounded, Unbounded);
        Ok(locked.map_err(|error| file_error(&self.path, error))?.then(|| Lock(file.clone())))
    }
}
