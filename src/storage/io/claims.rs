//! Claims: how the processes that write a store know of each other.
//!
//! A claim is a lock on a range of the empty file [`IDENTITY`]. So it needs no write, holds through
//! a change of owner, and ends with its process. The range starts at a slot that the claim's name
//! hashes to, and its length is the process's id, which a search then finds.

use std::ops::Bound::{Excluded, Included};
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::db::file_error;
use super::disk::{Access, File, FileResult};
use super::folder::Folder;
use super::names::IDENTITY;
use crate::error::Result;
use crate::platform::locks::Mutex;

/// The bytes of a slot. No system's process ids reach this.
const SLOT: u64 = 1 << 23;
/// How many slots each subject has.
const SLOTS: u64 = 1 << 35;

/// What a claim is about. The numbers place its slots.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    /// The process has the journal, and takes clients. The name is random.
    Owner = 0,
    /// The process wants to write through the owner.
    Client = 1,
    Session = 2,
    /// Work that one process does at a time.
    Turn = 3,
    Retention = 4,
    Remote = 5,
    /// The process is recording the episode with this id.
    Episode = 6,
}

impl Subject {
    fn range(self) -> Range<u64> {
        let start = self as u64 * SLOTS * SLOT;
        start..start + SLOTS * SLOT
    }

    fn slot(self, name: &str) -> Range<u64> {
        let hash = blake3::hash(name.as_bytes()).as_bytes().first_chunk().copied();
        let start = self.range().start + hash.map_or(0, u64::from_le_bytes) % SLOTS * SLOT;
        start..start + SLOT
    }
}

/// Who is in the way of a claim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holder {
    ThisStore,
    /// Another open of the store, by the last byte that it has locked.
    Other(u64),
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let own = u64::from(std::process::id());
        match self {
            Self::Other(last) if last % SLOT != own => write!(f, "process {}", last % SLOT),
            _ => write!(f, "this very process ({own})"),
        }
    }
}

#[derive(Default)]
struct Held {
    /// Without it, claims count only within this open of the store.
    file: Option<File>,
    counts: HashMap<(Subject, String), usize>,
}

/// The claims of one open store.
pub(crate) struct Claims {
    folder: Folder,
    held: Mutex<Held>,
}

/// It holds until it is dropped, or the store is closed.
pub(crate) struct Claim(Arc<Claims>, (Subject, String));

/// The part of `slot` that this process locks.
fn own_part(slot: &Range<u64>) -> (std::ops::Bound<u64>, std::ops::Bound<u64>) {
    (Included(slot.start), Included(slot.start + u64::from(std::process::id()) % SLOT))
}

/// Finds the last byte of `range` that another open of the store has locked.
fn find_holder(file: &File, range: Range<u64>) -> FileResult<Option<Holder>> {
    let is_locked_from = |start| file.query_lock_range(Included(start), Excluded(range.end));
    if range.is_empty() || !is_locked_from(range.start)? {
        return Ok(None);
    }
    let (mut low, mut high) = (range.start, range.end);
    while high - low > 1 {
        let middle = low.midpoint(high);
        *if is_locked_from(middle)? { &mut low } else { &mut high } = middle;
    }
    // If the holder let go during the search, the result would name nobody.
    let is_held = is_locked_from(low)? && (low + 1 == range.end || !is_locked_from(low + 1)?);
    Ok(is_held.then_some(Holder::Other(low)))
}

impl Claims {
    pub(crate) fn new(folder: &Folder) -> Arc<Self> {
        Arc::new(Self { folder: folder.clone(), held: Mutex::default() })
    }

    /// Makes later claims count between processes. Returns whether they do, which takes a folder
    /// that can have a socket, and a file system that can lock a range.
    pub(crate) fn open(&self, access: Access) -> bool {
        let mut held = self.held.lock();
        if held.file.is_none() && self.folder.socket_address().is_ok() {
            let file = self.folder.try_open(IDENTITY, access).ok().flatten();
            held.file = file.filter(|file| find_holder(file, 0..1).is_ok());
        }
        held.file.is_some()
    }

    /// Ends every claim.
    pub(crate) fn close(&self) {
        let _ = self.held.lock().file.take().map(|file| file.close());
    }

    /// Takes a claim that nobody else may have.
    pub(crate) fn take(self: &Arc<Self>, subject: Subject, name: &str) -> Result<Claimed> {
        self.claim(subject, name, true, |file, slot| {
            let (start, end) = own_part(&slot);
            while !file.try_lock_range(start, end)? {
                if let holder @ Some(_) = find_holder(file, slot.clone())? {
                    return Ok(holder);
                }
            }
            Ok(None)
        })
    }

    /// Takes a claim that others may have too, as long as all give the subject the same name.
    pub(crate) fn share(self: &Arc<Self>, subject: Subject, name: &str) -> Result<Claimed> {
        self.claim(subject, name, false, |file, slot| {
            let ((start, end), all) = (own_part(&slot), subject.range());
            // Lock first, so that of two who come at once, at least one sees the other.
            file.try_lock_shared_range(start, end)?;
            let other = find_holder(file, all.start..slot.start)?;
            let other = other.or(find_holder(file, slot.end..all.end)?);
            other.map(|_| file.unlock_range(start, end)).transpose()?;
            Ok(other)
        })
    }

    fn claim(
        self: &Arc<Self>,
        subject: Subject,
        name: &str,
        is_exclusive: bool,
        lock: impl FnOnce(&File, Range<u64>) -> FileResult<Option<Holder>>,
    ) -> Result<Claimed> {
        let (mut held, key) = (self.held.lock(), (subject, name.to_owned()));
        let holder = match (held.counts.contains_key(&key), &held.file) {
            (true, _) => is_exclusive.then_some(Holder::ThisStore),
            (false, Some(file)) => self.checked(lock(file, subject.slot(name)))?,
            (false, None) => None,
        };
        Ok(holder.map(Err).unwrap_or_else(|| {
            *held.counts.entry(key.clone()).or_default() += 1;
            Ok(Claim(self.clone(), key))
        }))
    }

    fn checked<T>(&self, result: FileResult<T>) -> Result<T> {
        result.map_err(|error| file_error(&self.folder.path_of(IDENTITY), error))
    }

    fn is_locked(&self, range: Range<u64>) -> bool {
        let query = |file: &File| file.query_lock_range(Included(range.start), Excluded(range.end));
        self.held.lock().file.as_ref().is_some_and(|file| query(file).unwrap_or(false))
    }

    /// Whether another open of the store has a claim on `subject`.
    pub(crate) fn is_claimed(&self, subject: Subject) -> bool {
        self.is_locked(subject.range())
    }

    /// Whether this or another open of the store has that claim.
    pub(crate) fn is_taken(&self, subject: Subject, name: &str) -> bool {
        let is_own = self.held.lock().counts.contains_key(&(subject, name.into()));
        is_own || self.is_locked(subject.slot(name))
    }

    /// As `is_claimed`, and says who.
    pub(crate) fn holder(&self, subject: Subject) -> Option<Holder> {
        find_holder(self.held.lock().file.as_ref()?, subject.range()).ok()?
    }

    /// Whether `holder` still has the claim by which it was found.
    pub(crate) fn still_holds(&self, holder: Holder) -> bool {
        matches!(holder, Holder::Other(last) if self.is_locked(last..last + 1))
    }
}

pub(crate) type Claimed = Result<Claim, Holder>;

impl Drop for Claim {
    fn drop(&mut self) {
        let (Held { file, counts }, key) = (&mut *self.0.held.lock(), &self.1);
        counts.get_mut(key).into_iter().for_each(|count| *count -= 1);
        if counts.get(key) == Some(&0) {
            counts.remove(key);
            let (start, end) = own_part(&key.0.slot(&key.1));
            // The system releases it with the file at the latest.
            let _ = file.as_ref().map(|file| file.unlock_range(start, end));
        }
    }
}
