//! The volumes that stay open between reads. All the stores of a process share one cache, since they
//! share its limit on descriptors.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;

use super::disk::File;
use super::names::VolumeName;
use crate::platform::locks::Mutex;

/// How many files stay open for one store.
pub(crate) const MOST_OPEN: usize = 32;
/// How many stay open in the whole process: a quarter of Linux's usual limit.
const MOST_OPEN_IN_PROCESS: usize = 256;

static PROCESS_TABLE: Table = Mutex::new(VecDeque::new());

/// Identifies a file that is open for reading, so that several readers of one store can share it.
#[derive(PartialEq, Eq)]
pub(super) struct Identity {
    pub(super) folder: Arc<Path>,
    pub(super) store: u64,
    /// As in [`Metadata`](super::disk::Metadata).
    pub(super) file: u64,
}

struct Cached {
    name: VolumeName,
    file: File,
    /// `None` if it is not to be shared.
    identity: Option<Identity>,
    holders: HashSet<u64>,
}

/// Ordered from the least to the most recently used.
type Files = VecDeque<Cached>;
type Table = Mutex<Files>;

/// Runs `change` on the process's table, or on `own`, and then closes what nobody holds.
fn with_table<T>(own: Option<&Table>, change: impl FnOnce(&mut Files) -> T) -> T {
    let mut closing = Vec::new();
    #[cfg(unix)]
    let _gate = own.is_none().then(super::os::fork::hold_up_forks);
    let mut files = own.unwrap_or(&PROCESS_TABLE).lock();
    let outcome = change(&mut files);
    while let Some(index) = files.iter().position(|cached| cached.holders.is_empty()) {
        closing.extend(files.remove(index));
    }
    let excess = files.len().saturating_sub(MOST_OPEN_IN_PROCESS);
    // `closing` is dropped after the locks, so no file is closed under them.
    closing.extend(files.drain(..excess));
    outcome
}

/// Runs `call`. If that finds no descriptor left, closes all cached files and runs it again.
pub(super) fn retry_if_out_of_descriptors<T>(call: impl Fn() -> io::Result<T>) -> io::Result<T> {
    call().or_else(|error| {
        let release_all = |files: &mut Files| files.iter_mut().for_each(|c| c.holders.clear());
        is_out_of_descriptors(&error).then(|| with_table(None, release_all)).ok_or(error)?;
        call()
    })
}

#[cfg(unix)]
fn is_out_of_descriptors(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

#[cfg(not(unix))]
fn is_out_of_descriptors(_: &io::Error) -> bool {
    false
}

/// One store's use of the cache.
pub(super) struct FileCache {
    /// A private table, for simulated or in-memory files, which do not compete for descriptors.
    own: Option<Table>,
    holder: u64,
}

impl FileCache {
    pub(super) fn new(uses_descriptors: bool) -> Self {
        static HOLDERS: AtomicU64 = AtomicU64::new(0);
        let own = (!uses_descriptors).then(Table::default);
        Self { own, holder: HOLDERS.fetch_add(1, Relaxed) }
    }

    pub(super) fn get(&self, name: VolumeName) -> Option<File> {
        with_table(self.own.as_ref(), |files| {
            let is_held = |c: &Cached| c.name == name && c.holders.contains(&self.holder);
            let cached = files.remove(files.iter().rposition(is_held)?)?;
            files.push_back(cached);
            Some(files.back()?.file.clone())
        })
    }

    /// The file with this identity, if any store has it open.
    pub(super) fn shared(&self, name: VolumeName, identity: &Identity) -> Option<File> {
        with_table(self.own.as_ref(), |files| {
            let is_it = |c: &&Cached| c.name == name && c.identity.as_ref() == Some(identity);
            Some(files.iter().rfind(is_it)?.file.clone())
        })
    }

    /// Caches `file` as this store's volume `name`, in place of any other.
    pub(super) fn keep(&self, name: VolumeName, file: &File, identity: Option<Identity>) {
        with_table(self.own.as_ref(), |files| {
            self.release_in(files, |other| other == name);
            let known = files.iter().position(|cached| Arc::ptr_eq(&cached.file, file));
            let new = || Cached { name, file: file.clone(), identity, holders: HashSet::default() };
            let mut cached = known.and_then(|index| files.remove(index)).unwrap_or_else(new);
            cached.holders.insert(self.holder);
            files.push_back(cached);
            let holders = files.iter_mut().rev().map(|cached| &mut cached.holders);
            let held = holders.filter(|holders| holders.contains(&self.holder));
            held.skip(MOST_OPEN).for_each(|holders| _ = holders.remove(&self.holder));
        });
    }

    fn release_in(&self, files: &mut Files, goes: impl Fn(VolumeName) -> bool) {
        let going = files.iter_mut().filter(|cached| goes(cached.name));
        going.for_each(|cached| _ = cached.holders.remove(&self.holder));
    }

    pub(super) fn release(&self, goes: impl Fn(VolumeName) -> bool) {
        with_table(self.own.as_ref(), |files| self.release_in(files, goes));
    }
}

impl Drop for FileCache {
    fn drop(&mut self) {
        self.release(|_| true);
    }
}
