//! A remote in a folder, which may be on another machine. Every call here blocks.
//!
//! `object_store`'s client for folders is not used. It makes any folder that is missing, fails where one
//! cannot be synced, believes NFS's cache, and drops the host of a UNC path.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;
use object_store::{PutMode, PutPayload};

use crate::error::{Error, Result};
use crate::platform::locks::Mutex;
use crate::storage::io::os::{rename_if_absent, sync_file};
use crate::storage::io::{Folder as StoreFolder, RealDisk};

/// The folder of the log. Once a remote has it, it never goes away.
pub(crate) const LOG: &str = "log";
/// A file that is being written has this in its name, and then digits. No release lists those.
const UNFINISHED: char = '#';

pub(super) struct Folder {
    root: PathBuf,
    /// Whether the log has been seen. If it then vanishes, what is left may be a bare mount point.
    has_log: AtomicBool,
    /// The subfolders whose names are known to be durable.
    durable: Mutex<HashSet<PathBuf>>,
}

/// Runs `call`, and again if it finds nothing. NFS trusts that a name is missing for as long as it
/// trusts the folder's attributes, by default up to a minute. Opening the folder makes it ask again.
fn uncached<T>(path: &Path, call: fn(&Path) -> io::Result<T>) -> io::Result<Option<T>> {
    let found = |answer: io::Result<T>| match answer {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        answer => answer.map(Some),
    };
    match (found(call(path))?, path.parent()) {
        (None, Some(parent)) => match uncached(parent, |parent| fs::read_dir(parent)) {
            Ok(None) => Ok(None),
            _ => found(call(path)),
        },
        (answer, _) => Ok(answer),
    }
}

/// Runs `call` with the store's own code for folders, which skips a sync that the file system lacks.
fn as_a_store(path: &Path, call: fn(&StoreFolder) -> Result<()>) -> io::Result<()> {
    let outcome = StoreFolder::new(Arc::new(RealDisk), path).and_then(|folder| call(&folder));
    outcome.map_err(|error| match error {
        Error::Io { source, .. } => io::Error::new(source.kind(), source.to_string()),
        other => io::Error::other(other),
    })
}

fn vanished() -> io::Error {
    io::Error::new(ErrorKind::NotFound, "its folder has been emptied or removed, or is not mounted")
}

/// Gives a finished file its name, unless that is taken.
fn publish_if_absent(from: &Path, to: &Path) -> io::Result<()> {
    match fs::hard_link(from, to) {
        // Each file system that has no hard links says so in its own way.
        Err(error) if error.kind() != ErrorKind::AlreadyExists => rename_if_absent(from, to)
            .map_err(|other| if other.kind() == ErrorKind::AlreadyExists { other } else { error }),
        linked => linked,
    }
}

impl Folder {
    pub(super) fn new(root: &str) -> Self {
        Self { root: root.into(), has_log: false.into(), durable: Mutex::default() }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        name.split('/').fold(self.root.clone(), |path, part| path.join(part))
    }

    /// No other call makes the remote's own folder.
    pub(super) fn create(&self) -> io::Result<()> {
        as_a_store(&self.root, StoreFolder::create)
    }

    fn check_mounted(&self) -> io::Result<()> {
        let path = if self.has_log.load(Relaxed) { self.path(LOG) } else { self.root.clone() };
        uncached(&path, |path| fs::metadata(path))?.map(drop).ok_or_else(vanished)
    }

    /// Also returns its size. `None` if there is no such object.
    pub(super) fn open(&self, name: &str) -> io::Result<Option<(File, u64)>> {
        let Some(file) = uncached(&self.path(name), |path| File::open(path))? else {
            if self.has_log.load(Relaxed) {
                self.check_mounted()?;
            }
            return Ok(None);
        };
        self.has_log.fetch_or(name.starts_with(LOG), Relaxed);
        let len = file.metadata()?.len();
        Ok(Some((file, len)))
    }

    /// Makes a folder inside the root. Whoever else has made it may not have synced its name yet.
    fn prepare(&self, folder: &Path) -> io::Result<()> {
        let Some(parent) = folder.parent().filter(|_| folder != self.root) else { return Ok(()) };
        if self.durable.lock().contains(folder) && folder.is_dir() {
            return Ok(());
        }
        self.prepare(parent)?;
        if uncached(folder, |folder| fs::read_dir(folder))?.is_none()
            && let Err(error) = fs::create_dir(folder)
            && uncached(folder, |folder| fs::read_dir(folder))?.is_none()
        {
            return Err(error);
        }
        as_a_store(parent, StoreFolder::sync)?;
        self.durable.lock().insert(folder.into());
        Ok(())
    }

    /// The object appears whole or not at all, and is durable when this returns.
    pub(super) fn put(&self, name: &str, payload: &PutPayload, mode: &PutMode) -> io::Result<()> {
        let path = self.path(name);
        let folder = path.parent().unwrap_or(&self.root);
        self.check_mounted()?;
        self.prepare(folder)?;
        let token = uuid::Uuid::new_v4().as_u64_pair().1;
        let unfinished = self.path(&format!("{name}{UNFINISHED}{token}"));
        let mut file = File::create_new(&unfinished)?;
        let written = payload.iter().try_for_each(|bytes| file.write_all(bytes));
        let written = written.and_then(|()| sync_file(&file));
        // SMB does not rename a file that is open.
        drop(file);
        let published = written.and_then(|()| match mode {
            PutMode::Create => publish_if_absent(&unfinished, &path),
            _ => fs::rename(&unfinished, &path),
        });
        let _ = fs::remove_file(&unfinished);
        published.and_then(|()| as_a_store(folder, StoreFolder::sync))
    }

    /// What is directly in `path`, and whether each is a folder.
    fn entries(path: &Path) -> io::Result<Vec<(String, bool)>> {
        let mut entries = Vec::new();
        for entry in uncached(path, |path| fs::read_dir(path))?.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let suffix = name.rsplit_once(UNFINISHED).map(|(_, suffix)| suffix);
            if suffix.is_none_or(|suffix| suffix.parse::<u64>().is_err()) {
                entries.push((name, entry.file_type().is_ok_and(|kind| kind.is_dir())));
            }
        }
        Ok(entries)
    }

    /// The last part of the name of each object under `folder` that sorts after `after`.
    pub(super) fn list_after(&self, folder: &str, after: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for (name, is_folder) in Self::entries(&self.path(folder))? {
            let whole = format!("{folder}/{name}");
            if is_folder {
                names.append(&mut self.list_after(&whole, after)?);
            } else if *whole > *after {
                names.push(name);
            }
        }
        Ok(names)
    }

    pub(super) fn list_root(&self) -> io::Result<Vec<String>> {
        Ok(Self::entries(&self.root)?.into_iter().map(|(name, _)| name).collect())
    }
}
