//! The large values of an open store: which are in memory, and where each is stored.
//!
//! There is no index of all values on disk, which would cost what the store holds. A value is
//! recognised if this process has read or written it, and it has read all that the scene holds.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::{HashMap, HashSet};

use super::packs::{Pack, Packs};
use super::spans::Spans;
use crate::error::{Error, Result};
use crate::message::{Message, Operation};
use crate::platform::locks::Mutex;
use crate::scene::SceneGraph;
use crate::storage::io::names::SNAPSHOT;
use crate::storage::io::volume::HEADER;
use crate::storage::io::{Role, Volumes};
use crate::value::visit::Visit;
use crate::value::weak::{Address, WeakValue};
use crate::value::{BlobRef, Value};

/// A weak handle keeps its value's allocation, so those of dropped values are cleared after this
/// many bytes of new ones.
const FORGET_EVERY: u64 = 8 << 20;
/// Beyond this many, the values that are no longer in memory are forgotten.
const MOST_REMEMBERED: usize = 1 << 16;
/// A pack is worth copying once 1/N of it is no longer referred to.
const WORTH_A_COPY: u64 = 8;

pub(super) type Hash = [u8; 32];

struct KnownValue {
    reference: BlobRef,
    /// The copy in memory that was seen last.
    address: Option<Address>,
}

#[derive(Default)]
pub(super) struct Table {
    pub(super) packs: Packs,
    by_address: HashMap<Address, (WeakValue, Hash)>,
    by_hash: HashMap<Hash, KnownValue>,
    /// What a new reference may point to. A prune may be about to drop the rest.
    usable: Spans,
    /// While a prune is at work, the references that were handed out since it began.
    handed_out: Option<Spans>,
    /// The packs that commits have referred to.
    in_journal: HashSet<u64>,
    /// The packs that are damaged or abandoned. Nothing new may refer to them.
    excluded: HashSet<u64>,
    /// Whether the snapshot may still refer to a damaged one.
    needs_repair: bool,
    since_forgetting: u64,
}

impl Table {
    /// As `hand_out`, for the value that is in memory at `address`.
    pub(super) fn hand_out_at(&mut self, address: &Address, to_commit: bool) -> Option<BlobRef> {
        let hash = self.by_address.get(address)?.1;
        self.hand_out(&hash, to_commit)
    }

    /// A reference to the value with `hash`, if it is stored. A prune that is under way will keep
    /// that value.
    pub(super) fn hand_out(&mut self, hash: &Hash, to_commit: bool) -> Option<BlobRef> {
        let reference = self.by_hash.get(hash)?.reference.clone();
        let is_good = self.usable.holds(reference.pack, &reference.span);
        (is_good && !self.excluded.contains(&reference.pack)).then(|| {
            self.note_use(&reference, to_commit);
            reference
        })
    }

    fn note_use(&mut self, reference: &BlobRef, by_commit: bool) {
        self.handed_out.as_mut().map(|spans| spans.add(reference));
        self.in_journal.extend(by_commit.then_some(reference.pack));
    }

    /// Records a value that has just become durable.
    pub(super) fn add(&mut self, reference: BlobRef, for_commit: bool) {
        self.usable.add(&reference);
        self.note_use(&reference, for_commit);
        self.by_hash.insert(reference.hash, KnownValue { reference, address: None });
    }

    /// The pack `id`, unless it is damaged or abandoned.
    pub(super) fn usable_pack(&self, id: u64) -> Option<Pack> {
        self.packs.get(&id).filter(|_| !self.excluded.contains(&id)).cloned()
    }

    pub(super) fn remember(&mut self, address: Address, weak: WeakValue, reference: &BlobRef) {
        let fresh = || KnownValue { reference: reference.clone(), address: None };
        self.by_hash.entry(reference.hash).or_insert_with(fresh).address = Some(address.clone());
        self.by_address.insert(address, (weak, reference.hash));
        self.since_forgetting = self.since_forgetting.saturating_add(reference.size);
        if self.since_forgetting >= FORGET_EVERY {
            self.forget_dropped();
        }
    }

    pub(super) fn forget_dropped(&mut self) {
        self.since_forgetting = 0;
        self.by_address.retain(|_, (weak, _)| weak().is_some());
        if self.by_hash.len() > MOST_REMEMBERED + 2 * self.by_address.len() {
            let held: HashSet<&Hash> = self.by_address.values().map(|(_, hash)| hash).collect();
            self.by_hash.retain(|hash, _| held.contains(hash));
        }
    }

    pub(super) fn in_memory(&self, hash: &Hash) -> Option<Value> {
        let (weak, found) = self.by_address.get(self.by_hash.get(hash)?.address.as_ref()?)?;
        // The address may have gone to another value since.
        weak().filter(|_| found == hash)
    }
}

pub(crate) struct BlobTable {
    pub(crate) volumes: Arc<Volumes>,
    /// A pack, or a part of history, ends once it has this many bytes.
    file_bytes: AtomicU64,
    /// The pack that new values go to. Only the holder of this lock may add values. It is taken
    /// before `table`.
    pub(super) active: Mutex<Option<u64>>,
    pub(super) table: Mutex<Table>,
    /// A buffer to compress the next value in. If it were freed, glibc would hand it back to the
    /// system after each frame of a camera, and fault it in again for the next.
    pub(super) buffer: Mutex<Vec<u8>>,
}

/// What a prune does to the packs: each is dropped, or replaced by a smaller one.
#[derive(Default)]
pub(crate) struct Repack(Vec<(u64, Option<Pack>)>);

impl Repack {
    pub(crate) fn apply(&self, packs: &mut Packs) {
        for (id, pack) in &self.0 {
            match pack {
                Some(pack) => packs.insert(*id, pack.clone()),
                None => packs.remove(id),
            };
        }
    }
}

impl BlobTable {
    pub(crate) fn new(volumes: Arc<Volumes>, packs: Packs, file_bytes: u64) -> Arc<Self> {
        let mut table = Table::default();
        for (id, pack) in &packs {
            pack.runs.iter().for_each(|run| _ = table.usable.insert(*id, run.clone()));
        }
        let active = packs.get_max().filter(|(id, pack)| pack.volume.name.number == *id);
        let active = Mutex::new(active.map(|(id, _)| *id));
        let table = Mutex::new(Table { packs, ..table });
        let (file_bytes, buffer) = (file_bytes.into(), Mutex::default());
        Arc::new(Self { volumes, file_bytes, active, table, buffer })
    }

    pub(crate) fn file_bytes(&self) -> u64 {
        self.file_bytes.load(Relaxed)
    }

    pub(crate) fn set_file_bytes(&self, bytes: u64) {
        self.file_bytes.store(bytes, Relaxed);
    }

    /// Takes over the values that a reader's `earlier` table knows to be in memory. Their
    /// references may be out of date, but a reader hands none out.
    pub(crate) fn take_over_from(&self, earlier: &Self) {
        let mut old = earlier.table.lock();
        let known = (std::mem::take(&mut old.by_address), std::mem::take(&mut old.by_hash));
        drop(old);
        let mut table = self.table.lock();
        (table.by_address, table.by_hash) = known;
    }

    /// The next value starts a new pack.
    pub(crate) fn end_pack(&self) {
        *self.active.lock() = None;
    }

    /// Extends the packs to cover a reference in the journal, which may be newer than the snapshot.
    pub(crate) fn extend_packs_to(&self, reference: &BlobRef) {
        let (mut active, mut table) = (self.active.lock(), self.table.lock());
        let (id, end) = (reference.pack, reference.span.end);
        let volume = match table.packs.get(&id) {
            Some(pack) if pack.volume.name.number != id || pack.len() >= end => return,
            Some(pack) => pack.volume.clone(),
            None => self.volumes.existing(Role::Values, id),
        };
        table.packs.insert(id, Pack::whole(volume, end));
        table.usable.insert(id, HEADER..end);
        table.in_journal.insert(id);
        *active = Some(id).max(*active);
    }

    /// The value with this hash, if it is in memory.
    #[cfg(feature = "sync")]
    pub(crate) fn in_memory(&self, hash: &Hash) -> Option<Value> {
        self.table.lock().in_memory(hash)
    }

    /// Frees the memory of the values that have been dropped.
    pub(crate) fn forget_dropped(&self) {
        self.table.lock().forget_dropped();
    }

    /// Starts to record the references that are handed out, for a prune. No commit may be under
    /// way.
    pub(crate) fn watch(&self) {
        self.table.lock().handed_out = Some(Spans::default());
    }

    /// Plans to drop the values that are neither in `live` nor were referred to since `watch`. It
    /// copies at most `budget` bytes of the others, from the emptiest packs first.
    pub(crate) fn repack(&self, mut live: Spans, mut budget: u64) -> Result<Repack> {
        let (mut active, mut table) = (self.active.lock(), self.table.lock());
        table.handed_out.iter().for_each(|spans| _ = live.merge(spans));
        let mut sparse = Vec::new();
        for (id, pack) in &table.packs {
            let runs = Vec::from_iter(live.of_pack(*id));
            let kept = runs.iter().map(|run| run.end - run.start).sum::<u64>();
            if pack.len().saturating_sub(kept) >= pack.len() / WORTH_A_COPY {
                active.take_if(|active| active == id);
                sparse.push((*id, pack.clone(), runs, kept));
            }
        }
        table.usable = live;
        drop((table, active));

        sparse.sort_by_key(|(_, pack, _, kept)| kept.saturating_mul(1000) / pack.len());
        let mut repack = Repack::default();
        for (id, pack, runs, kept) in sparse {
            if kept == 0 {
                repack.0.push((id, None));
            } else if kept <= budget {
                budget -= kept;
                match pack.compacted(runs, &self.volumes) {
                    Err(Error::Damaged { .. }) => self.mark_damaged(id),
                    compacted => repack.0.push((id, Some(compacted?))),
                }
            }
        }
        Ok(repack)
    }

    /// Applies `repack`, once the snapshot that it was made for is published.
    pub(crate) fn install(&self, repack: &Repack) {
        let Table { packs, handed_out, in_journal, .. } = &mut *self.table.lock();
        repack.apply(packs);
        in_journal.retain(|id| packs.contains_key(id));
        *handed_out = None;
    }

    /// Abandons the packs that failed maintenance has written: all that are neither `listed` nor
    /// used by a commit.
    pub(crate) fn abandon(&self, listed: &Packs) {
        let (mut active, mut table) = (self.active.lock(), self.table.lock());
        let is_unused = |id: &&u64| !listed.contains_key(*id) && !table.in_journal.contains(*id);
        for id in Vec::from_iter(table.packs.keys().filter(is_unused).copied()) {
            table.packs.remove(&id);
            table.excluded.insert(id);
            active.take_if(|active| *active == id);
        }
    }

    /// Records that a pack is damaged or gone.
    pub(crate) fn mark_damaged(&self, pack: u64) {
        let table = &mut *self.table.lock();
        table.needs_repair |= table.excluded.insert(pack);
    }

    /// Whether the scene's values must be stored anew, because a pack is damaged.
    pub(crate) fn needs_repair(&self) -> bool {
        self.table.lock().needs_repair
    }

    pub(crate) fn mark_repaired(&self) {
        self.table.lock().needs_repair = false;
    }
}

/// Replaces blob references by their values. It holds the packs of one moment, so it can still read
/// those that a later prune has dropped.
#[derive(Clone)]
pub(crate) struct BlobResolver {
    pub(crate) values: Arc<BlobTable>,
    pub(crate) packs: Packs,
}

impl BlobResolver {
    pub(crate) fn new(values: Arc<BlobTable>) -> Self {
        let packs = values.table.lock().packs.clone();
        Self { packs, values }
    }

    pub(super) fn pack(&self, reference: &BlobRef) -> Result<Pack> {
        let reaches = |pack: &Pack| pack.runs.last().is_some_and(|r| r.end >= reference.span.end);
        let own = self.packs.get(&reference.pack).cloned().filter(reaches);
        let pack = own.or_else(|| self.values.table.lock().packs.get(&reference.pack).cloned());
        pack.ok_or_else(|| {
            let snapshot = self.values.volumes.folder().path_of(SNAPSHOT);
            Error::damaged(&snapshot, "the list of files", "a pack that is referred to is missing")
        })
    }

    /// Reads the value from its pack, even if it is in memory.
    pub(crate) fn read(&self, reference: &BlobRef) -> Result<Value> {
        let pack = self.pack(reference)?;
        let read = pack.read(reference, |value, _| Ok(value.value()?));
        if matches!(read, Err(Error::Damaged { .. })) {
            self.values.mark_damaged(reference.pack);
        }
        read
    }

    /// The value as it is stored, checked against its hash.
    pub(crate) fn packed(&self, reference: &BlobRef) -> Result<Vec<u8>> {
        self.pack(reference)?.read(reference, |_, packed| Ok(packed.to_vec()))
    }

    /// The value, from memory if it is there, and otherwise from its pack.
    pub(crate) fn load(&self, reference: &BlobRef) -> Result<Value> {
        if let Some(value) = self.values.table.lock().in_memory(&reference.hash) {
            return Ok(value);
        }
        let value = self.read(reference)?;
        if let Some((address, weak)) = value.address().zip(value.downgrade()) {
            self.values.table.lock().remember(address, weak, reference);
        }
        Ok(value)
    }

    fn visit(&self, value: &Value) -> Result<Visit> {
        value.reference().map_or(Ok(Visit::Enter), |at| self.load(at).map(Visit::Replace))
    }

    /// `value` with its references resolved, or `None` if it has none.
    pub(crate) fn value(&self, value: &Value) -> Result<Option<Value>> {
        value.visited(&mut |part| self.visit(part))
    }

    #[inline]
    pub(crate) fn message(&self, message: Message) -> Result<Message> {
        if message.has_refs() { message.visited(&mut |part| self.visit(part)) } else { Ok(message) }
    }

    /// `message`, resolved only if one of its operations `needs` its large values.
    pub(crate) fn message_if(
        &self,
        message: &Message,
        needs: impl Fn(&Operation) -> bool,
    ) -> Result<Message> {
        let is_needed = message.has_refs() && message.ops().iter().any(needs);
        if is_needed { self.message(message.clone()) } else { Ok(message.clone()) }
    }

    pub(crate) fn graph(&self, graph: &SceneGraph) -> Result<SceneGraph> {
        graph.visited(&mut |part| self.visit(part))
    }
}
