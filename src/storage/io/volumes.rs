//! The registry of one store's volumes: their numbers, their open files, and when each is removed.
//! volume.rs adds the methods that return a `Volume`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use super::disk::{Access, File};
pub(crate) use super::file_cache::MOST_OPEN;
use super::file_cache::{FileCache, Identity};
use super::folder::{Folder, is_in_use};
use super::names::VolumeName;
use crate::error::{Error, Result};
use crate::platform::locks::Mutex;

/// How many removed files one sweep keeps open for their readers. The others wait for a later
/// sweep.
const MOST_PINNED: usize = 64;

/// Removing a file of this size may keep the disk busy for longer than a commit takes.
const SLOW_TO_REMOVE: u64 = 4 << 20;

/// Called before a large file is removed, and may wait. If it returns false, the sweep stops there.
pub(crate) type Pace<'a> = &'a mut dyn FnMut() -> bool;

/// Tells whether the store's latest snapshot, which another process may have written, has dropped a
/// volume.
pub(crate) type IsDropped = Box<dyn Fn(VolumeName) -> bool + Send + Sync>;

/// Holds a volume's file open once its name may be removed or reused. Only the volume's handle owns
/// this, so it also shows whether the volume is still in use.
pub(crate) type PinnedFile = OnceLock<File>;

struct Known {
    pinned: Weak<PinnedFile>,
    /// Whether any snapshot that may have reached the disk has listed it.
    was_listed: bool,
}

#[derive(Default)]
struct Status {
    known: BTreeMap<VolumeName, Known>,
    /// Damage that the writer has worked around, and that has not been taken yet.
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

    pub(super) fn take_number(&self) -> u64 {
        self.next.fetch_add(1, Relaxed)
    }

    /// Starts to track a volume. It is in use until the result is dropped.
    pub(super) fn register(&self, name: VolumeName, was_listed: bool) -> Arc<PinnedFile> {
        self.next.fetch_max(name.number.saturating_add(1), Relaxed);
        let pinned = Arc::default();
        let known = Known { pinned: Arc::downgrade(&pinned), was_listed };
        self.status.lock().known.insert(name, known);
        pinned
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
        let identify = |file| Identity { folder: folder.path().into(), store: self.store, file };
        let identity = found.map(|found| identify(found.id));
        let shared = identity.as_ref().and_then(|identity| self.open.shared(name, identity));
        // A cached file is useless if a fork has closed it, or its disk has gone.
        let works = |file: &File| file.len().ok() >= found.map(|found| found.len);
        let file = match shared.filter(works) {
            None => folder.try_open(&spelled, Access::Read)?,
            shared => shared,
        };
        Ok(file.map(|file| (file, identity)))
    }

    pub(super) fn file(&self, name: VolumeName, pinned: &PinnedFile) -> Result<File> {
        let status = self.status.lock();
        if status.is_closed {
            return Err(Error::Closed);
        }
        if let Some(file) = pinned.get() {
            return Ok(file.clone());
        }
        if let Some(file) = self.open.get(name) {
            return Ok(file);
        }
        drop(status);
        match (self.open(name)?, pinned.get()) {
            // A sweep has pinned the file meanwhile.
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

    /// Returns those of `names` that have no file, and reports each as damage.
    pub(crate) fn missing(&self, mut names: BTreeSet<VolumeName>) -> Result<BTreeSet<VolumeName>> {
        let found = self.folder.names()?.unwrap_or_default();
        found.iter().filter_map(|name| VolumeName::parse(name)).for_each(|n| _ = names.remove(&n));
        names.iter().for_each(|name| self.report(*name, self.folder.missing(&name.to_string())));
        Ok(names)
    }

    /// The damage that the writer has found and worked around since the last call.
    pub(crate) fn take_damage(&self) -> Vec<Error> {
        std::mem::take(&mut self.status.lock().damage)
    }

    /// Keeps `names` from being discarded. Call it before publishing a snapshot that lists them,
    /// since even a failed attempt may leave that snapshot on disk.
    pub(crate) fn protect(&self, names: &BTreeSet<VolumeName>) {
        let known = &mut self.status.lock().known;
        known.iter_mut().for_each(|(name, known)| known.was_listed |= names.contains(name));
    }

    /// Removes the volumes of work that has failed, which nobody holds and no snapshot lists.
    pub(crate) fn discard_unused(&self) -> Result<()> {
        self.remove(|_, known| !known.was_listed && known.pinned.strong_count() == 0, &mut || true)
    }

    /// Removes the volumes that are not among `names`, the published snapshot's. Whoever still
    /// holds such a volume can go on reading it.
    pub(crate) fn sweep(&self, names: &BTreeSet<VolumeName>, pace: Pace) -> Result<()> {
        // One that is held and was never listed is newer than the snapshot.
        let goes = |name: &VolumeName, known: &Known| {
            !names.contains(name) && (known.was_listed || known.pinned.strong_count() == 0)
        };
        self.remove(goes, pace)
    }

    fn remove(&self, goes: impl Fn(&VolumeName, &Known) -> bool, pace: Pace) -> Result<()> {
        let status = self.status.lock();
        let going = status.known.iter().filter(|(name, known)| goes(name, known));
        let going = Vec::from_iter(going.map(|(name, known)| (*name, known.pinned.upgrade())));
        drop(status);
        let mut pinned = 0;
        for (name, holder) in going {
            if self.folder.size_of(&name.to_string()) >= SLOW_TO_REMOVE && !pace() {
                break;
            }
            if let Some(holder) = holder {
                pinned += 1;
                if pinned > MOST_PINNED {
                    continue;
                }
                match self.file(name, &holder) {
                    Ok(file) => drop(holder.set(file)),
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
