//! A checkpoint: write the tail to history, publish the snapshot, and trim the journal. A crash
//! between any two steps is harmless, and writers wait only for the trim.

use std::sync::Arc;
use std::time::Instant;

use crate::error::Result;
use crate::storage::archive::Archive;
use crate::storage::blobs::UnstoredValue;
use crate::storage::files::{Change, EncodedState, Header};
use crate::storage::io::names::NEW_SNAPSHOT;
use crate::store::engine::Engine;
use crate::store::engine::guards::Maintenance;
use crate::store::engine::schedule::Backlog;
use crate::store::state::State;

/// A sweep removes at least this many large files before it gives way to a checkpoint.
const MIN_SWEPT: u32 = 8;

/// Passes on the result of preparing a snapshot, and frees the space of a failed attempt.
pub(super) fn or_clean_up<T>(engine: &Engine, result: Result<T>) -> Result<T> {
    // If this fails too, the next open removes the files.
    result.inspect_err(|_| drop(discard_unused(engine)))
}

/// Removes the files that failed or abandoned maintenance has left.
pub(super) fn discard_unused(engine: &Engine) -> Result<()> {
    let head = engine.head();
    let archive = head.log.archive();
    archive.values().abandon(&archive.resolver.packs);
    archive.volumes().discard_unused()?;
    engine.folder.remove(NEW_SNAPSHOT)
}

/// Deletes the files that the published snapshot no longer needs. Earlier states must have been
/// dropped. Large files go one at a time, between commits, since each can keep the disk busy.
/// Returns false if it gave way to a checkpoint that is due.
fn sweep(engine: &Engine) -> Result<bool> {
    warn_of_damage(engine);
    let (mut removed, mut gave_way) = (0, false);
    let is_urgent = !engine.options().background || engine.folder.reserve().is_depleted();
    engine.head().log.archive().sweep(&mut || {
        removed += 1;
        gave_way = !is_urgent && removed > MIN_SWEPT && engine.schedule.is_due();
        if !is_urgent && !gave_way {
            engine.schedule.wait_for_next_commit();
        }
        !gave_way
    })?;
    Ok(!gave_way)
}

fn warn_of_damage(engine: &Engine) {
    for damage in engine.head().log.archive().volumes().take_damage() {
        engine.warnings.add(format!("the store goes on, but {damage}"));
    }
}

/// The snapshot holds the window, and must stay a small share of a limited folder.
pub(super) fn trim_window(engine: &Engine, state: &mut State) {
    state.window.trim_within(engine.options().share_of_limit().map_or(u64::MAX, |share| share / 4));
}

/// Also encodes the state for the snapshot, unless the store is in memory.
fn write_volumes(
    engine: &Engine,
    state: &State,
    repair: bool,
) -> Result<(Archive, Option<EncodedState>)> {
    let mut archive = state.archive_tail()?;
    if engine.in_memory {
        return Ok((archive, None));
    }
    archive.scene.take_if(|_| repair);
    let unstored = if repair { UnstoredValue::Store } else { UnstoredValue::Leave };
    let (floor, new_ids) = (state.window.floor(), state.log.free_ids_in_tail());
    let (archive, encoded) = archive.with_state(&state.saved(), floor, new_ids, unstored)?;
    Ok((archive, Some(encoded)))
}

/// Does nothing if nothing changed.
pub(super) fn run(maintenance: &mut Maintenance, closing: bool) -> Result<()> {
    if publish(maintenance, closing)? { sweep_all(maintenance) } else { Ok(()) }
}

/// Sweeps to the end, with checkpoints in between, so that a long sweep holds no writer up.
pub(super) fn sweep_all(maintenance: &mut Maintenance) -> Result<()> {
    while !sweep(maintenance.engine)? {
        publish(maintenance, false)?;
    }
    Ok(())
}

/// Returns whether there was anything to do.
fn publish(maintenance: &mut Maintenance, closing: bool) -> Result<bool> {
    let (engine, start) = (maintenance.engine, Instant::now());
    maintenance.writer().check_files()?;
    let repair = engine.lacks_files()?;
    let mut writer = maintenance.writer();
    let (head, covered) = writer.begin_snapshot()?;
    if engine.schedule.backlog() == Backlog::default() && !repair {
        warn_of_damage(engine);
        return Ok(false);
    }
    let mut state = State::clone(&head);
    if closing {
        state.window.forget_rewinds();
    }
    trim_window(engine, &mut state);
    let state = Arc::new(state);
    let untrimmed = writer.replace_head(state.clone());
    drop((writer, head, untrimmed));

    let (archive, encoded) = or_clean_up(engine, write_volumes(engine, &state, repair))?;
    let (log, position) = (state.log.over(archive, &state.ledger), state.ledger.count);
    // The head switches to the new history at once, so that a later failure archives nothing twice.
    let mut writer = maintenance.writer();
    let head = engine.head();
    let mut next = State { log: log.clone(), ..State::clone(&head) };
    head.log.since(&state.log).into_iter().for_each(|commit| next.log.push(commit));
    let unarchived = writer.replace_head(Arc::new(next));
    drop((writer, head, unarchived, state));

    let header = Header::new(log.archive().volumes().store(), covered.end);
    if let Some(encoded) = encoded {
        log.archive().prepare_snapshot(&header, &encoded)?;
        log.archive().publish_snapshot()?;
    }
    let obsolete = maintenance.writer().trim_journal(covered, &header, Change::Checkpoint)?;
    drop(obsolete);
    if repair {
        log.archive().values().mark_repaired();
    }
    let path = engine.folder.path();
    log::info!("{path:?}: checkpointed at entry {position} in {:.1?}", start.elapsed());
    Ok(true)
}
