//! Writing a store's history afresh: for a prune, a new base or a backup.

use super::checkpoint::{self, Start};
use crate::error::Result;
use crate::model::record::Record;
use crate::storage::codec::encode_graph;
use crate::storage::create::{Contents, create};
use crate::storage::files::header::Header;
use crate::storage::files::history::Archive;
use crate::storage::files::segment::GraphInfo;
use crate::storage::files::snapshot;
use crate::storage::io::folder::Folder;
use crate::store::engine::{Engine, Writer};
use crate::store::state::State;
use crate::store::state::log::Log;

/// A rewrite commits after this many bytes, which bounds its memory.
const SEGMENT_BYTES: usize = 4 << 20;

/// Fills the empty `archive`: the base (its position and encoded graph), then the entries of `log`
/// that `keeps` accepts, and among them those archived graphs that `still_holds` accepts.
pub(crate) fn copy(
    log: &Log,
    mut archive: Archive,
    base: (u64, &[u8]),
    mut keeps: impl FnMut(&Record) -> bool,
    still_holds: impl Fn(&GraphInfo) -> bool,
) -> Result<Archive> {
    let index = log.archive.index()?;
    let mut graphs = index.graphs.iter().filter(|g| g.cut.is_some() && still_holds(g)).peekable();
    let mut segment = archive.next_segment();
    segment.add_graph(base.0, None, base.1);
    let records = log.records(1..=u64::MAX, |_| true)?.map(Some).chain([None]);
    for record in records {
        let record = record.transpose()?;
        let next = record.as_ref().map_or(u64::MAX, |record| record.position);
        while let Some(graph) = graphs.next_if(|graph| graph.position < next) {
            segment.add_graph(
                graph.position,
                graph.cut.as_ref(),
                &log.archive.bytes(&graph.location)?,
            );
        }
        record.into_iter().filter(&mut keeps).for_each(|record| segment.add_record(record));
        if segment.len() >= SEGMENT_BYTES {
            archive = archive.append(segment)?;
            segment = archive.next_segment();
        }
    }
    archive.append(segment)
}

/// An empty history that can take the place of the store's.
pub(crate) fn successor(engine: &Engine, state: &State) -> Result<Archive> {
    let archive = &state.log.archive;
    Archive::create(&engine.folder, archive.store(), archive.extent().epoch + 1)
}

/// Makes everything ready for `install`. The history of `state` is a successor, and holds every
/// entry.
pub(crate) fn prepare(
    engine: &Engine,
    start: Start,
    state: &State,
    floor: &[u8],
) -> Result<Header> {
    state.log.archive.keep_first_ledger(&state.saved())?;
    state.log.archive.close_until_needed()?;
    // The snapshot must never be durable without the history that it names.
    engine.folder.sync()?;
    checkpoint::prepare(engine, start, state, floor)
}

/// Passes on the result of preparing, and frees the space of a failed attempt.
pub(crate) fn or_clean_up<T>(engine: &Engine, result: Result<T>) -> Result<T> {
    // The next open removes what stays.
    result.inspect_err(|_| drop(engine.folder.remove_temporaries()))
}

/// Swaps in the prepared files. The caller then replaces the head, under the same lock.
pub(crate) fn install(
    engine: &Engine,
    writer: &mut Writer,
    start: Start,
    header: &Header,
) -> Result<()> {
    let folder = &engine.folder;
    let published = if engine.in_memory { Ok(()) } else { snapshot::publish(folder) };
    let published = published.and_then(|()| Archive::publish(folder, header.history.epoch));
    engine.or_poison(writer, published)?;
    engine.write_journal(writer, |journal| journal.trim(header))?;
    engine.schedule.settle(start.claim);
    Ok(())
}

/// Makes a new store in `folder` that holds exactly `state`.
pub(crate) fn back_up(state: &State, folder: &Folder) -> Result<()> {
    let mut state = state.clone();
    state.window.forget_rewinds();
    state.window.trim();
    let source = &state.log.archive;
    create(folder, |empty| {
        let base = source.base()?;
        let base = (base.position, &*source.bytes(&base.location)?);
        let archive = copy(&state.log, empty, base, |_| true, |_| true)?;
        Ok(Contents { archive, saved: state.saved(), floor: encode_graph(state.window.floor()) })
    })
}
