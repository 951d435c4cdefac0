//! All the volumes of one store: their numbers, which are open, and when one is removed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use super::disk::{Access, File};
pub(crate) use super::file_cache::MOST_OPEN;
use super::file_cache::{FileCache, Identity};
use super::folder::{Folder, is_in_use};
use super::names::{Role, VolumeName};
use super::volume::{Appender, Volume};
use crate::error::{Error, Result};
use crate::platform::locks::Mutex;

/// How many files one sweep opens for those who still read them. The others wait for a later one.
const MOST_PINNED: usize = 64;

/// Removing a file of this size may keep the disk busy for longer than a commit takes.
const SLOW_TO_REMOVE: u64 = 4 << 20;

/// Is asked before a large file is removed, and may wait. False leaves it for a later sweep.
pub(crate) type Pace<'a> = &'a mut dyn FnMut() -> bool;

/// Whether the store's present snapshot, which another process may have written, has done with a
/// volume.
pub(crate) type IsDropped = Box<dyn Fn(VolumeName) -> bool + Send + Sync>;

struct Known {
    volume: Weak<Volume>,
    /// Whether a snapshot that may be on disk lists it, or did.
    was_listed: bool,
}

#[derive(Default)]
struct Status {
    known: BTreeMap<VolumeName, Known>,
    /// What a writer found and went round.
    damage: Vec<Error>,
    reported: BTreeSet<VolumeName>,
    is_closed: bool,
}

pub(crate) struct Volumes {
    folder: Folder,
    store: u64,
    next: AtomicU64,
    /// Only a reader has this.
    is_dropped: Option<IsDropped>,
    status: Mutex<Status>,
    open: FileCache,
}

impl Volumes {
    pub(crate) fn new(
        folder: &Folder,
        store: u64,
        next: u64,
        is_dropped: Option<IsDropped>,
    ) -> Arc<Self> {
        let (folder, next) = (folder.clone(), AtomicU64::new(next.max(1)));
        let open = FileCache::new(folder.uses_descriptors());
        Arc::new(Self { folder, store, next, is_dropped, status: Mutex::default(), open })
    }

    pub(crate) fn folder(&self) -> &Folder {
        &self.folder
    }

    pub(crate) fn store(&self) -> u64 {
        self.store
    }

    /// No volume has this number or a higher one.
    pub(crate) fn next_number(&self) -> u64 {
        self.next.load(Relaxed)
    }

    fn handle(self: &Arc<Self>, name: VolumeName, was_listed: bool) -> Arc<Volume> {
        let volume = Arc::new(Volume { volumes: self.clone(), name, pinned: OnceLock::new() });
        let known = Known { volume: Arc::downgrade(&volume), was_listed };
        self.status.lock().known.insert(name, known);
        volume
    }

    /// One that the snapshot or the journal names. A writer may ask for each only once.
    pub(crate) fn existing(self: &Arc<Self>, role: Role, number: u64) -> Arc<Volume> {
        self.next.fetch_max(number.saturating_add(1), Relaxed);
        self.handle(VolumeName { number, role }, true)
    }

    pub(crate) fn create(self: &Arc<Self>, role: Role) -> Result<Appender> {
        self.handle(VolumeName { number: self.next.fetch_add(1, Relaxed), role }, false).create()
    }

    pub(crate) fn names(&self) -> BTreeSet<VolumeName> {
        self.status.lock().known.keys().copied().collect()
    }

    pub(super) fn keep_open(&self, name: VolumeName, file: &File, identity: Option<Identity>) {
        let status = self.status.lock();
        if !status.is_closed {
            self.open.keep(name, file, identity);
        }
    }

    /// Opens the file, unless another reader in this process has. `None` if there is none.
    fn open(&self, name: VolumeName) -> Result<Option<(File, Option<Identity>)>> {
        let (folder, spelled) = (&self.folder, name.to_string());
        let found = folder.uses_descriptors().then(|| folder.metadata(&spelled).ok()?).flatten();
        let identity = found.map(|found| Identity {
            folder: folder.path().into(),
            store: self.store,
            file: found.id,
        });
        let shared = identity.as_ref().and_then(|identity| self.open.shared(name, identity));
        // One that a fork has closed, or whose disk has gone, fails this.
        let works = |file: &File| file.len().ok() >= found.map(|found| found.len);
        let file = match shared.filter(works) {
            None => folder.try_open(&spelled, Access::Read)?,
            shared => shared,
        };
        Ok(file.map(|file| (file, identity)))
    }

    pub(super) fn file(&self, volume: &Volume) -> Result<File> {
        let (name, status) = (volume.name, self.status.lock());
        if status.is_closed {
            return Err(Error::Closed);
        }
        if let Some(file) = volume.pinned.get() {
            return Ok(file.clone());
        }
        if let Some(file) = self.open.get(name) {
            return Ok(file);
        }
        drop(status);
        match (self.open(name)?, volume.pinned.get()) {
            // A sweep has come between.
            (_, Some(file)) => Ok(file.clone()),
            (Some((file, identity)), _) => {
                self.keep_open(name, &file, identity);
                Ok(file)
            }
            _ if self.is_dropped.as_ref().is_some_and(|is_dropped| is_dropped(name)) => {
                Err(Error::Pruned { needed: format!("what {name} held when the store was opened") })
            }
            _ => Err(self.folder.missing(&name.to_string())),
        }
    }

    pub(super) fn report(&self, name: VolumeName, damage: Error) {
        let mut status = self.status.lock();
        if status.reported.insert(name) {
            status.damage.push(damage);
        }
    }

    /// Those of `names` that have no file. Each is reported as damage.
    pub(crate) fn missing(&self, mut names: BTreeSet<VolumeName>) -> Result<BTreeSet<VolumeName>> {
        let found = self.folder.names()?.unwrap_or_default();
        found.iter().filter_map(|name| VolumeName::parse(name)).for_each(|n| _ = names.remove(&n));
        names.iter().for_each(|name| self.report(*name, self.folder.missing(&name.to_string())));
        Ok(names)
    }

    /// The damage that the writer has found and gone round, since the last call.
    pub(crate) fn take_damage(&self) -> Vec<Error> {
        std::mem::take(&mut self.status.lock().damage)
    }

    /// Comes before a snapshot that lists `names` is published, since even a failure may leave it
    /// on disk.
    pub(crate) fn protect(&self, names: &BTreeSet<VolumeName>) {
        let known = &mut self.status.lock().known;
        known.iter_mut().for_each(|(name, known)| known.was_listed |= names.contains(name));
    }

    /// Removes the volumes of work that has failed, which nobody holds and no snapshot lists.
    pub(crate) fn discard_unused(&self) -> Result<()> {
        self.remove(|_, known| !known.was_listed && known.volume.strong_count() == 0, &mut || true)
    }

    /// Removes what the published snapshot, which lists `names`, has done with. Whoever still holds
    /// such a volume can go on reading it.
    pub(crate) fn sweep(&self, names: &BTreeSet<VolumeName>, pace: Pace) -> Result<()> {
        // One that is held and was never listed is newer than the snapshot.
        let goes = |name: &VolumeName, known: &Known| {
            !names.contains(name) && (known.was_listed || known.volume.strong_count() == 0)
        };
        self.remove(goes, pace)
    }

    fn remove(&self, goes: impl Fn(&VolumeName, &Known) -> bool, pace: Pace) -> Result<()> {
        let status = self.status.lock();
        let going = status.known.iter().filter(|(name, known)| goes(name, known));
        let going = Vec::from_iter(going.map(|(name, known)| (*name, known.volume.upgrade())));
        drop(status);
        let mut pinned = 0;
        for (name, holder) in going {
            if self.folder.size_of(&name.to_string()) >= SLOW_TO_REMOVE && !pace() {
                break;
            }
            if let Some(volume) = holder {
                pinned += 1;
                if pinned > MOST_PINNED {
                    continue;
                }
                match volume.file() {
                    Ok(file) => volume.pin(file),
                    Err(Error::Damaged { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            self.open.release(|open| open == name);
            match self.folder.remove(&name.to_string()) {
                Ok(()) => drop(self.status.lock().known.remove(&name)),
                // A later sweep tries again.
                Err(error) if is_in_use(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// From now on, reads fail.
    pub(crate) fn close(&self) {
        let mut status = self.status.lock();
        status.is_closed = true;
        self.open.release(|_| true);
    }
}
