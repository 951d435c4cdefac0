//! Putting references in place of large values, and storing the values that are new.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::packs::Pack;
use super::table::{BlobResolver, BlobTable, Hash};
use crate::error::Result;
use crate::ledger::Commit;
use crate::message::Message;
use crate::platform::locks::MutexGuard;
use crate::scene::{Patch, SceneGraph};
use crate::storage::codec::LargeValue;
use crate::storage::io::{Appender, Content, Role, Tip, Volume};
use crate::value::blob_ref::LARGE_BULK;
use crate::value::visit::Visit;
use crate::value::weak::{Address, WeakValue};
use crate::value::{BlobRef, Value};

/// Enough for a raw frame of 1080p.
const MOST_BUFFER_BYTES: usize = 8 << 20;

/// What to do with a large value that is in no pack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnstoredValue {
    Store,
    /// In a graph, such a value was built by edits and will change again. Only a prune frees space
    /// in a pack, so it is better off in the graph.
    Leave,
}

/// Replaces large values by references, which are valid only after `flush`.
pub(crate) struct BlobWriter<'a> {
    values: &'a BlobTable,
    /// If references come from another store, where to copy their values from.
    source: Option<&'a BlobResolver>,
    open: Option<Appender>,
    /// The lock on the active pack, held from the first new value until the flush. It comes after
    /// `open`, so that after a failure the file is cut back before the lock is released.
    active: Option<MutexGuard<'a, Option<u64>>>,
    finished: Vec<(Arc<Volume>, Tip)>,
    stored: HashMap<Hash, BlobRef>,
    seen: Vec<(Address, WeakValue, BlobRef)>,
    /// The size of the values that it has met since the last flush, whose memory it holds.
    pub(crate) unflushed: u64,
    is_for_commit: bool,
}

impl<'a> BlobWriter<'a> {
    pub(crate) fn new(values: &'a BlobTable, source: Option<&'a BlobResolver>) -> Self {
        let (open, active, finished, stored, seen, unflushed, is_for_commit) = Default::default();
        Self { values, source, open, active, finished, stored, seen, unflushed, is_for_commit }
    }

    #[inline]
    pub(crate) fn message(&mut self, message: &Message) -> Result<Message> {
        if message.size() < LARGE_BULK as u64 && !(message.has_refs() && self.source.is_some()) {
            return Ok(message.clone());
        }
        message.visited(&mut |value| self.visit(value, UnstoredValue::Store))
    }

    /// `commit` as the journal stores it, with references. Its large values are durable when this
    /// returns.
    pub(crate) fn commit<'c>(mut self, commit: &'c Commit) -> Result<Cow<'c, Commit>> {
        if commit.records.iter().all(|record| record.message.size() < LARGE_BULK as u64) {
            return Ok(Cow::Borrowed(commit));
        }
        self.is_for_commit = true;
        let mut with_refs = commit.clone();
        for record in &mut with_refs.records {
            record.message = self.message(&record.message)?;
        }
        self.flush().map(|()| Cow::Owned(with_refs))
    }

    pub(crate) fn graph(
        &mut self,
        graph: &SceneGraph,
        unstored: UnstoredValue,
    ) -> Result<SceneGraph> {
        graph.visited(&mut |value| self.visit(value, unstored))
    }

    pub(crate) fn patch(&mut self, patch: &mut Patch) -> Result<()> {
        for patch in &mut patch.nodes {
            if let Some(node) = patch.node.visited(&mut |v| self.visit(v, UnstoredValue::Leave))? {
                patch.node = node;
            }
        }
        Ok(())
    }

    /// Stores the smallest parts of `value` that are large, so that a mesh is stored once whatever
    /// it is wrapped in.
    fn visit(&mut self, value: &Value, unstored: UnstoredValue) -> Result<Visit> {
        let replace = |reference| Ok(Visit::Replace(Value::from(reference)));
        if let Some(reference) = value.reference() {
            return self.adopt(reference)?.map_or(Ok(Visit::Keep), replace);
        }
        let address = value.address();
        let known = |address| self.values.table.lock().hand_out_at(address, self.is_for_commit);
        if let Some(reference) = address.as_ref().and_then(known) {
            return replace(reference);
        }
        let size = value.size();
        if size < LARGE_BULK {
            let has_foreign = self.source.is_some() && value.has_refs();
            return Ok(if has_foreign { Visit::Enter } else { Visit::Keep });
        }
        if value.has_large_part(Value::is_large) {
            return Ok(Visit::Enter);
        }
        if !value.is_large(size) {
            return Ok(Visit::Keep);
        }
        let large = LargeValue::of(value);
        let hash = large.hash();
        let reference = match (self.find(&hash), unstored) {
            (Some(reference), _) => reference,
            (None, UnstoredValue::Store) => self.pack_and_store(hash, size as u64, &large)?,
            (None, UnstoredValue::Leave) => return Ok(Visit::Keep),
        };
        self.unflushed += size as u64;
        let weak = address.zip(value.downgrade());
        self.seen.extend(weak.map(|(address, weak)| (address, weak, reference.clone())));
        replace(reference)
    }

    fn find(&mut self, hash: &Hash) -> Option<BlobRef> {
        if let Some(reference) = self.stored.get(hash) {
            return Some(reference.clone());
        }
        let mut table = self.values.table.lock();
        let reference = table.hand_out(hash, self.is_for_commit)?;
        // If the value is not in memory, damage to it may have gone unnoticed. Check it, so that
        // the damage does not cost a new entry too.
        let is_in_doubt = self.is_for_commit && table.in_memory(hash).is_none();
        let pack = table.packs.get(&reference.pack).filter(|_| is_in_doubt).cloned();
        drop(table);
        pack.is_none_or(|pack| pack.read(&reference, |_, _| Ok(())).is_ok()).then_some(reference)
    }

    /// Copies a value from `source`. `None` if there is no source, so that the reference is this
    /// store's own.
    fn adopt(&mut self, foreign: &BlobRef) -> Result<Option<BlobRef>> {
        let Some(source) = self.source else { return Ok(None) };
        if let Some(reference) = self.find(&foreign.hash) {
            return Ok(Some(reference));
        }
        let packed = source.packed(foreign)?;
        self.store(foreign.hash, foreign.size, &packed).map(Some)
    }

    fn pack_and_store(&mut self, hash: Hash, size: u64, large: &LargeValue) -> Result<BlobRef> {
        let buffer = std::mem::take(&mut *self.values.buffer.lock());
        let packed = large.pack_into(buffer);
        let stored = self.store(hash, size, &packed);
        if packed.capacity() <= MOST_BUFFER_BYTES {
            *self.values.buffer.lock() = packed;
        }
        stored
    }

    fn store(&mut self, hash: Hash, size: u64, packed: &[u8]) -> Result<BlobRef> {
        let values = self.values;
        if self.active.is_none() {
            let active = self.active.insert(values.active.lock());
            let pack = active.and_then(|id| values.table.lock().usable_pack(id));
            if let Some(pack) = pack.filter(|pack| pack.len() < values.file_bytes()) {
                // A value's hash checks it, so a pack needs no digest.
                self.open = pack.volume.resume(Tip { len: pack.len(), digest: 0 })?;
                if self.open.is_none() {
                    values.mark_damaged(pack.volume.name.number);
                }
            }
        }
        let mut pack = match self.open.take() {
            Some(pack) => pack,
            None => values.volumes.create(Role::Values)?,
        };
        let span = pack.add(Content::Value, packed)?.span;
        let reference = BlobRef { hash, size, pack: pack.volume().name.number, span };
        if pack.len() < values.file_bytes() {
            self.open = Some(pack);
        } else {
            let (volume, tip) = pack.finish()?;
            // Otherwise a recording fills the page cache with images that nobody reads. And when a
            // prune frees much memory at once, a virtual machine may stall its disk to hand that
            // back.
            values.volumes.folder().uncache(&volume.name.to_string());
            self.finished.push((volume, tip));
        }
        self.stored.insert(hash, reference.clone());
        Ok(reference)
    }

    /// Makes the new values durable, and adds them to the table.
    pub(crate) fn flush(&mut self) -> Result<()> {
        if self.active.is_none() && self.seen.is_empty() {
            return Ok(());
        }
        self.finished.extend(self.open.take().map(Appender::finish).transpose()?);
        let (mut active, mut table) = (self.active.take(), self.values.table.lock());
        for (volume, tip) in self.finished.drain(..) {
            let id = volume.name.number;
            table.packs.insert(id, Pack::whole(volume, tip.len));
            active.as_mut().map(|active| active.replace(id));
        }
        let has_stored = !self.stored.is_empty();
        self.stored.drain().for_each(|(_, reference)| table.add(reference, self.is_for_commit));
        if has_stored && self.seen.is_empty() {
            table.forget_dropped();
        }
        for (address, weak, reference) in self.seen.drain(..) {
            table.remember(address, weak, &reference);
        }
        self.unflushed = 0;
        Ok(())
    }
}
