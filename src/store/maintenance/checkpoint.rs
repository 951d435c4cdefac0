//! A checkpoint: commit history, publish the snapshot, trim the journal. A crash between any two
//! is harmless, and writers wait only for the trim.

use std::sync::Arc;
use std::time::Instant;

use crate::error::Result;
use crate::storage::codec::encode_graph;
use crate::storage::files::header::Header;
use crate::storage::files::snapshot;
use crate::store::engine::Engine;
use crate::store::engine::guards::{Covered, Maintenance};
use crate::store::engine::schedule::Backlog;
use crate::store::state::State;

/// Writes the snapshot of a state whose history holds every entry, under its temporary name.
pub(super) fn prepare_snapshot(
    engine: &Engine,
    covered: Covered,
    state: &State,
    floor: &[u8],
) -> Result<Header> {
    let header = state.log.header(covered.end);
    if !engine.is_in_memory() {
        snapshot::prepare(engine.folder(), &header, &state.saved(), floor)?;
    }
    Ok(header)
}

pub(super) fn publish_snapshot(engine: &Engine) -> Result<()> {
    if engine.is_in_memory() { Ok(()) } else { snapshot::publish(engine.folder()) }
}

/// Does nothing if nothing changed.
pub(super) fn run(maintenance: &mut Maintenance, closing: bool) -> Result<()> {
    let (engine, start) = (maintenance.engine(), Instant::now());
    let mut writer = maintenance.writer();
    let (head, covered) = writer.begin_snapshot()?;
    if engine.schedule().backlog() == Backlog::default() && !engine.lacks_snapshot() {
        return Ok(());
    }
    let mut state = State::clone(&head);
    if closing {
        state.window.forget_rewinds();
    }
    state.window.trim();
    let state = Arc::new(state);
    let untrimmed = writer.replace_head(state.clone());
    drop((writer, head, untrimmed));

    let floor = encode_graph(state.window.floor());
    let log = state.archive_tail(&floor)?;
    // The head follows history at once, so that a later failure archives nothing twice.
    let mut writer = maintenance.writer();
    let head = engine.head();
    let mut next = State { log: log.clone(), ..State::clone(&head) };
    head.log.since(&state.log).into_iter().for_each(|commit| next.log.push(commit));
    let unarchived = writer.replace_head(Arc::new(next));
    drop((writer, head, unarchived));

    let header = prepare_snapshot(engine, covered, &State { log, ..State::clone(&state) }, &floor)?;
    // The snapshot must not count on a history that was deleted meanwhile.
    maintenance.writer().check_files()?;
    publish_snapshot(engine)?;
    maintenance.writer().trim_journal(covered, &header)?;
    let (path, position) = (engine.folder().path(), state.ledger.count);
    log::info!("{path:?}: checkpointed at entry {position} in {:.1?}", start.elapsed());
    Ok(())
}
