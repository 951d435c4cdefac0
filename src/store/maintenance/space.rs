//! What a store takes on disk, how many entries fit in a limit, and the reserve for a full disk.

use crate::error::Result;
use crate::storage::archive::{Archive, Sizes};
use crate::storage::blobs::{Pack, Spans};
use crate::storage::history::writer::values_of;
use crate::storage::io::names::{JOURNAL, RESERVE, SNAPSHOT};
use crate::storage::io::reserve::JOURNAL_SHARE;
use crate::store::engine::Engine;
use crate::store::state::Log;

/// The reserve's share for the commit that finds the disk full, and the journal's entries.
const MIN_TAIL: u64 = 1 << 20;
/// A prune copies at most this many files' worth of what it keeps.
const COPIED_FILES: u64 = 2;

/// The sizes of a store's files.
#[derive(Clone, Copy)]
pub(crate) struct Space {
    pub(crate) journal: u64,
    pub(crate) feed: u64,
    pub(crate) snapshot: u64,
    pub(crate) reserve: u64,
    pub(crate) sizes: Sizes,
}

impl Space {
    pub(crate) fn of(engine: &Engine) -> Self {
        let [journal, snapshot, reserve] =
            [JOURNAL, SNAPSHOT, RESERVE].map(|name| engine.folder.size_of(name));
        let sizes = engine.head().log.archive().refreshed().sizes();
        Self { journal, feed: engine.folder.size_of_feed(), snapshot, reserve, sizes }
    }

    pub(super) fn total(self) -> u64 {
        self.journal + self.feed + self.snapshot + self.reserve + self.sizes.total()
    }

    /// About the most that a prune writes to hold the scene: a base, a scene and a snapshot.
    pub(super) fn state(self) -> u64 {
        self.snapshot + self.sizes.scene + self.sizes.base.max(self.sizes.scene)
    }

    /// How much history may take, if the folder is to stay within `limit` until the next prune has
    /// ended. It is never so little that pruning would mostly write the scene again and again.
    pub(super) fn room(self, engine: &Engine, limit: u64) -> u64 {
        let tail = engine.options().tail_bytes().min(limit / 64);
        // redb's file takes up to four times what it holds, and that is at most three tails.
        let journal = self.journal.max(12 * tail) + self.feed.max(3 * tail);
        let copied = COPIED_FILES * engine.head().log.archive().values().file_bytes();
        // To forget some free-form ids, a prune writes the others again.
        let passing = 3 * tail + copied + self.state() + self.sizes.ids;
        let others =
            self.total() - self.sizes.history - self.journal - self.feed + journal + passing;
        limit.saturating_sub(others).max(self.state())
    }

    /// How many of the last entries can stay, for the folder to be within `limit` after one prune.
    pub(super) fn entries_to_keep_once(self, engine: &Engine, limit: u64) -> Result<u64> {
        if self.total() <= limit {
            return Ok(u64::MAX);
        }
        // The base may grow to the size of the scene, and copies compress a little differently.
        let others = self.total() - self.sizes.history + self.snapshot + self.sizes.scene;
        entries_within(&engine.head().log, limit.saturating_sub(others + limit / 32))
    }
}

/// How many bytes a prune of `archive` may copy. Copies take room beside their originals, so under
/// a limit on the folder, what counts is the size that its files really have.
pub(super) fn copy_budget(engine: &Engine, archive: &Archive) -> u64 {
    let parts = archive.parts.iter().filter_map(|part| part.len());
    let files = parts.chain(archive.resolver.packs.values().map(Pack::len));
    let largest = files.fold(archive.values().file_bytes(), u64::max);
    let limited = engine.options().share_of_limit().map_or(u64::MAX, |_| largest);
    COPIED_FILES * engine.options().file_bytes.min(limited)
}

/// Counts entries from the last one back, while they fit.
struct SpaceBudget {
    room: u64,
    values: Spans,
    entries: u64,
}

impl SpaceBudget {
    /// Counts the entries if all of them fit. Returns whether they did.
    fn take(&mut self, entries: u64, bytes: u64, values: &Spans) -> bool {
        let bytes = bytes.saturating_add(values.bytes_outside(&self.values));
        let Some(room) = self.room.checked_sub(bytes) else { return false };
        self.values.merge(values);
        (self.room, self.entries) = (room, self.entries + entries);
        true
    }
}

/// How many of the last entries history can hold in `room` bytes, with their large values and the
/// base's. It reads the index of one part, and one block.
pub(super) fn entries_within(log: &Log, room: u64) -> Result<u64> {
    let mut budget = SpaceBudget { room, values: Spans::default(), entries: 0 };
    let mut base = Spans::default();
    log.archive().base_graph()?.for_each_ref(&mut |reference| _ = base.add(reference));
    let mut tail = log.tail().rev().map(|record| record.message.size());
    if !budget.take(0, 0, &base) || !tail.all(|bytes| budget.take(1, bytes, &Spans::default())) {
        return Ok(budget.entries);
    }
    for part in log.archive().parts.iter().rev() {
        if part.len().is_some_and(|len| budget.take(part.bounds.entries, len, &part.values)) {
            continue;
        }
        let graphs = part.index()?.graphs;
        let mut graphs = graphs.iter().rev().peekable();
        for block in log.blocks_of(part, |_| true).into_iter().rev() {
            let block = block?;
            let bounds = block.bounds();
            while let Some(graph) =
                graphs.next_if(|graph| graph.position >= *bounds.positions.start())
            {
                if !budget.take(0, graph.location.len(), &graph.values) {
                    return Ok(budget.entries);
                }
            }
            // The extra bytes are for the block's entry in the index.
            let bytes = block.location.len() + 256;
            if !budget.take(bounds.entries, bytes, &block.values) {
                let each = bytes.div_ceil(bounds.entries.max(1));
                let records = log.block(&block)?;
                let _ = records.chunks(1).rev().all(|one| budget.take(1, each, &values_of(one)));
                return Ok(budget.entries);
            }
        }
    }
    Ok(budget.entries)
}

/// Under retention, makes the reserve large enough for a checkpoint and a prune. Without retention,
/// it only restores a reserve that a write has used.
pub(crate) fn fill_reserve(engine: &Engine) -> Result<()> {
    let (options, folder) = (engine.options(), &engine.folder);
    if engine.in_memory || options.read_only || engine.is_client() {
        return Ok(());
    }
    let reserve = folder.reserve();
    if options.retention.is_none() {
        return if reserve.is_depleted() { folder.resize_reserve(reserve.whole()) } else { Ok(()) };
    }
    let space = Space::of(engine);
    // The journal's file is at least as large as what it has lately held.
    let tail = space.journal.min(options.tail_bytes().saturating_mul(4)).max(MIN_TAIL);
    // A prune has to copy what it keeps of one part.
    let part = engine.head().log.archive().values().file_bytes().min(space.sizes.history);
    let needed = space.state() + tail + part + JOURNAL_SHARE;
    // Keep the room that recent large writes needed, since the next ones would add it again.
    let most = 2 * needed.max(engine.take_recent_reserve_need());
    if !reserve.is_depleted() && (needed..=most).contains(&reserve.len()) {
        return Ok(());
    }
    // The extra saves resizing it at every checkpoint.
    match folder.resize_reserve(needed + needed / 8) {
        Err(error) if error.is_disk_full() => folder.resize_reserve(needed),
        resized => resized,
    }
}
