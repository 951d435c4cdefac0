//! Writes the files of a pruned store, beside the current ones.

use std::io;
use std::sync::Arc;

use super::fold::Folded;
use crate::error::{Error, Result};
use crate::message::{IdSet, Message};
use crate::order::Touches;
use crate::order::fold::fold;
use crate::storage::archive::Archive;
use crate::storage::blobs::UnstoredValue;
use crate::storage::history::{HistoryWriter, Part};
use crate::store::engine::Engine;
use crate::store::engine::guards::JournalPrefix;
use crate::store::maintenance::checkpoint::{discard_unused, trim_window};
use crate::store::maintenance::rebase::{PreparedRebase, RebasedArchive};
use crate::store::maintenance::space::{Space, copy_budget};
use crate::store::state::{Log, State};

/// The pruned state, with the new base but still with the old log.
fn on_base(folded: &Folded) -> State {
    let (state, mut base, graph) = (folded.state, folded.base.clone(), folded.graph.unresolved());
    let copies = Arc::new(folded.copies.clone());
    // The base includes the undos of folded messages, so the graphs from before the last of those
    // undos can no longer be built.
    let on_folded = state.undos.all().filter(|flag| base.holds(&flag.target));
    base.position = on_folded.map(|flag| flag.position).fold(base.position, u64::max);
    let undos = state.undos.without(|id| base.holds(id));

    let is_folded = |message: &Message| base.ids.contains(message.parsed_id());
    let (folded, kept): (Vec<_>, Vec<_>) = state.window.messages().into_iter().partition(is_folded);
    let has_all = kept.len() as u64 == state.ledger.count - base.entries;
    let mut floor = state.window.floor().clone();
    folded.iter().for_each(|message| fold(&mut floor, message, &state.undos, &mut |_, _, _| {}));
    if base.entries > state.ledger.base.entries {
        floor.adopt_base(graph);
    }
    let cut = state.window.cut().filter(|_| !has_all).cloned();
    let window = state.window.rebuilt(cut, floor, kept, &undos);
    let mut ledger = state.ledger.clone();
    ledger.ids = ledger.ids.union(&base.ids);
    (ledger.base, ledger.folded_outbox) = (Arc::new(base), copies);
    ledger.unacked = ledger.sendable();
    State { ledger, undos, window, log: state.log.clone() }
}

/// The parts of `log`, which has the new base. Parts with folded entries are copied without them,
/// the cheapest first, within `budget` bytes. `history.redb` is copied whatever its size, unless
/// the budget is 0. So is every part of an earlier format, if this `is_rewrite`.
fn compacted_parts(log: &Log, budget: &mut u64, is_rewrite: bool) -> Result<Vec<Arc<Part>>> {
    let archive = log.archive();
    let mut parts = Vec::from_iter(archive.parts.iter().map(|part| vec![part.clone()]));
    let is_outdated = |part: &Part| part.len().is_none() || (is_rewrite && part.is_outdated());
    let kept_bytes = |part: &Part| {
        let kept = part.bounds.entries as f64 / (part.bounds.entries + part.folded) as f64;
        part.len().filter(|_| !is_outdated(part)).map_or(0, |len| (len as f64 * kept) as u64)
    };
    let is_due = |(_, part): &(usize, &Arc<Part>)| part.folded > 0 || is_outdated(part);
    let mut due = Vec::from_iter(archive.parts.iter().enumerate().filter(is_due));
    due.sort_by_cached_key(|(_, part)| kept_bytes(part));
    for (index, part) in due {
        if kept_bytes(part) >= *budget {
            break;
        }
        *budget -= kept_bytes(part);
        let mut writer = HistoryWriter::new(archive.values(), None, Vec::new(), 0);
        match writer.copy(part, |record| log.is_live(record), |graph| log.is_valid_graph(graph)) {
            // It stays as it is, for a salvage.
            Err(Error::Damaged { .. }) if part.len().is_some() => {}
            copied => parts[index] = copied.and_then(|()| writer.finish())?.0,
        }
    }
    Ok(parts.concat())
}

/// The ids in the parts that still hold folded entries. They must not be forgotten, since only its
/// id shows that an entry is folded. Returns `None` if damage hides some.
fn ids_beside_folded_entries(archive: &Archive) -> Result<Option<IdSet>> {
    let mut ids = IdSet::default();
    let parts = archive.parts.iter().filter(|part| part.folded > 0);
    for block in parts.flat_map(|part| part.blocks(|_| true)) {
        match block.and_then(|block| block.records()) {
            Err(Error::Damaged { .. }) => return Ok(None),
            records => ids.extend(records?.iter().map(|record| record.message.parsed_id())),
        }
    }
    Ok(Some(ids))
}

/// What a prune may copy of the things that it keeps, so as to free the files that they are in.
#[derive(Clone, Copy, PartialEq)]
enum Copying {
    PartsAndPacks,
    /// A part is often small beside the packs that it keeps alive.
    Parts,
    Nothing,
}

fn try_write(
    engine: &Engine,
    covered: JournalPrefix,
    folded: &Folded,
    touches: &Touches,
    copying: Copying,
) -> Result<PreparedRebase> {
    let (state, graph) = (folded.state, folded.graph.unresolved());
    let most = copy_budget(engine, state.log.archive());
    let mut budget = if copying == Copying::Nothing { 0 } else { most };
    let (mut pruned, count) = (on_base(folded), state.ledger.count);
    trim_window(engine, &mut pruned);
    let mut archive = state.log.archive().clone();
    let parts = archive.parts.iter().zip(&folded.from_parts).map(|(part, n)| part.with_folded(*n));
    archive.parts = parts.filter(|part| part.bounds.entries > 0).map(Arc::new).collect();
    archive.graphs.rebased_at = count;
    let log = pruned.log.over(archive, &pruned.ledger);
    let parts = compacted_parts(&log, &mut budget, folded.count() == 0)?;
    let (archive, base_values) =
        log.archive().rebased(graph, Some(touches), UnstoredValue::Leave, None, parts, count)?;
    let mut archive = archive.with_entries(state.log.tail().filter(|r| log.is_live(r)), None)?;
    if folded.forgets_free_ids
        && let Some(kept) = ids_beside_folded_entries(&archive)?
    {
        pruned.ledger.forget_free_ids(&kept);
        archive.free_ids = None;
    }
    archive.free_ids.iter_mut().for_each(|ids| ids.fold(&pruned.ledger.base));
    let new_ids = state.log.free_ids_in_tail();
    let budget = if copying == Copying::PartsAndPacks { budget } else { 0 };
    RebasedArchive { archive, base_values, new_ids, budget }.prepare(engine, covered, pruned)
}

/// Writes the files of the pruned store. On a full disk it copies less, if that frees anything.
pub(super) fn write(
    engine: &Engine,
    covered: JournalPrefix,
    folded: &Folded,
) -> Result<PreparedRebase> {
    let (state, mut touches) = (folded.state, Arc::unwrap_or_clone(folded.state.touches()?));
    touches.join(&folded.touches);
    // A copy of a pack would use up the reserve.
    let skipped = usize::from(engine.folder.reserve().is_depleted());
    let (space, mut kind) = (Space::of(engine), io::ErrorKind::StorageFull);
    for &copying in &[Copying::PartsAndPacks, Copying::Parts, Copying::Nothing][skipped..] {
        match try_write(engine, covered, folded, &touches, copying) {
            Err(error) if error.is_disk_full() => kind = error.io_kind().unwrap_or(kind),
            Ok(lean)
                if copying != Copying::PartsAndPacks
                    && lean.volumes_size() >= space.sizes.total() => {}
            outcome => return outcome,
        }
        discard_unused(engine)?;
    }
    let copied = match state.log.archive().legacy() {
        Some(_) => space.sizes.history,
        None => space.sizes.history.min(copy_budget(engine, state.log.archive())),
    };
    let megabytes = (space.state() + engine.schedule.backlog().bytes + copied) / 1_000_000 + 1;
    let cause = format!("the disk is full, and this prune needs up to {megabytes} MB of room");
    Err(Error::io(engine.folder.path(), io::Error::new(kind, cause)))
}
