//! Copying history into a new file, which then replaces the old one or goes into a backup.

use super::checkpoint;
use crate::error::Result;
use crate::model::record::Record;
use crate::storage::codec::encode_graph;
use crate::storage::create::{Contents, create};
use crate::storage::files::header::Header;
use crate::storage::files::history::Archive;
use crate::storage::files::segment::GraphInfo;
use crate::storage::io::folder::Folder;
use crate::store::engine::Engine;
use crate::store::engine::guards::{Covered, Writer};
use crate::store::state::State;
use crate::store::state::log::Log;

/// A copy commits after this many bytes, which bounds its memory.
const SEGMENT_BYTES: usize = 4 << 20;

/// The graph that a history starts with.
pub(super) struct BaseGraph {
    pub(super) position: u64,
    pub(super) encoded: Vec<u8>,
}

/// Fills the empty `archive`: the base, then the entries of `log` that `keeps` accepts, and among
/// them those archived graphs that `still_holds` accepts.
pub(super) fn copy(
    log: &Log,
    mut archive: Archive,
    base: &BaseGraph,
    mut keeps: impl FnMut(&Record) -> bool,
    still_holds: impl Fn(&GraphInfo) -> bool,
) -> Result<Archive> {
    let graphs = log.graphs()?;
    let mut graphs = graphs.iter().filter(|g| g.cut.is_some() && still_holds(g)).peekable();
    let mut segment = archive.next_segment();
    segment.add_graph(base.position, None, &base.encoded);
    let records = log.records(1..=u64::MAX, |_| true)?.map(Some).chain([None]);
    for record in records {
        let record = record.transpose()?;
        let next = record.as_ref().map_or(u64::MAX, |record| record.position);
        while let Some(graph) = graphs.next_if(|graph| graph.position < next) {
            segment.add_graph(graph.position, graph.cut.as_ref(), &log.encoded_graph(graph)?);
        }
        record.into_iter().filter(&mut keeps).for_each(|record| segment.add_record(record));
        if segment.len() >= SEGMENT_BYTES {
            archive = archive.append(segment)?;
            segment = archive.next_segment();
        }
    }
    archive.append(segment)
}

/// Makes everything ready for `install`. The history of `state` is a successor, and holds every
/// entry.
pub(super) fn prepare(
    engine: &Engine,
    covered: Covered,
    state: &State,
    floor: &[u8],
) -> Result<Header> {
    state.log.finish_successor(&state.saved())?;
    // The snapshot must never be durable without the history that it names.
    engine.folder().sync()?;
    checkpoint::prepare_snapshot(engine, covered, state, floor)
}

/// Passes on the result of preparing, and frees the space of a failed attempt.
pub(super) fn or_clean_up<T>(engine: &Engine, result: Result<T>) -> Result<T> {
    // If this fails too, the next open removes the files.
    result.inspect_err(|_| drop(engine.folder().remove_temporaries()))
}

/// Swaps in the prepared files. The caller then replaces the head, under the same guard.
pub(super) fn install(writer: &mut Writer, covered: Covered, header: &Header) -> Result<()> {
    let engine = writer.engine();
    let published = checkpoint::publish_snapshot(engine)
        .and_then(|()| Archive::publish(engine.folder(), header.history.epoch));
    writer.or_poison(published)?;
    #[cfg(test)]
    engine.options().tripwire.pass("install");
    writer.trim_journal(covered, header)
}

/// Makes a new store in `folder` that holds exactly `state`.
pub(crate) fn back_up(state: &State, folder: &Folder) -> Result<()> {
    let mut state = state.clone();
    state.window.forget_rewinds();
    state.window.trim();
    create(folder, |empty| {
        let base = state.log.base()?;
        let base = BaseGraph { position: base.position, encoded: state.log.encoded_graph(&base)? };
        let archive = copy(&state.log, empty, &base, |_| true, |_| true)?;
        Ok(Contents { archive, saved: state.saved(), floor: encode_graph(state.window.floor()) })
    })
}
