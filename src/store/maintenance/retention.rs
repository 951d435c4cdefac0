//! Retention: whether to prune after a checkpoint, and how much.

use super::prune;
use super::prune::choose::Goal;
use super::space::{Space, entries_within, fill_reserve};
use crate::error::{Error, Result};
use crate::platform::wall_clock::now;
use crate::store::engine::guards::Maintenance;
use crate::store::engine::{Engine, Topic};
use crate::store::retention::{PruneReport, PruneStop, Retention};
use crate::store::state::State;

/// For how many milliseconds after an answer the remote counts as reachable.
const REACHABLE_FOR: f64 = 120_000.0;

/// Prunes as the options ask, and sizes the reserve and the next files.
pub(super) fn run(maintenance: &mut Maintenance) -> Result<()> {
    let engine = maintenance.engine;
    engine.drop_unclaimed_retention();
    let options = engine.options();
    let outcome = match options.retention.filter(|_| options.prunes) {
        None => Ok(()),
        Some(retention) => match retention.max_bytes() {
            Some(limit) => by_size(maintenance, retention, limit),
            None => by_count_or_age(maintenance, retention),
        },
    };
    match outcome.and_then(|()| make_room(maintenance)) {
        // Damage stops retention, but must not fail the checkpoint.
        Err(damage @ Error::Damaged { .. }) => stalled(engine, &damage.to_string()),
        outcome => outcome?,
    }
    let file_bytes = options.file_bytes_for(engine.head().log.archive().sizes().history);
    engine.head().log.archive().values().set_file_bytes(file_bytes);
    Ok(())
}

fn stalled(engine: &Engine, why: &str) {
    let text = format!("retention has stalled, so the store grows: {why}");
    engine.warnings.raise(Topic::Retention, text);
}

/// Whether the remote has answered lately, so that what it lacks is probably on its way.
fn is_syncing(state: &State) -> bool {
    let link = state.ledger.sync.link.as_ref().filter(|link| link.error.is_none());
    link.and_then(|link| link.reached_at).is_some_and(|then| now() - then < REACHABLE_FOR)
}

/// Warns if the prune was stopped before it folded anything.
fn warn_if_stalled(engine: &Engine, report: &PruneReport) {
    let Some(stop) = report.stopped_by.as_ref().filter(|_| report.folded == 0) else {
        return engine.warnings.clear(Topic::Retention);
    };
    let advice = match stop {
        PruneStop::NotSent { .. } if is_syncing(&engine.head()) => return,
        PruneStop::NotSent { .. } => "; sync the store, or make it forget its remote",
        PruneStop::Unacknowledged { .. } => "; acknowledge it, or set fold_unacknowledged",
        PruneStop::HeldBack { .. } | PruneStop::WouldGrow { .. } => "",
    };
    stalled(engine, &format!("{stop}{advice}"));
}

fn prune(maintenance: &mut Maintenance, retention: Retention, least: u64) -> Result<PruneReport> {
    let goal = Goal::new(retention, &maintenance.engine.head());
    prune::run(maintenance, goal, least)
        .inspect(|report| warn_if_stalled(maintenance.engine, report))
}

/// Prunes if a quarter of the entries can go, so that writing the scene costs little for each.
fn by_count_or_age(maintenance: &mut Maintenance, retention: Retention) -> Result<()> {
    let ledger = maintenance.engine.head().ledger.clone();
    let least = ledger.live().div_ceil(4).max(1);
    let held = retention.max_age().map_or(u64::MAX, |age| ledger.arrivals.held_for(age, false));
    if retention.most_to_fold(ledger.live()).min(held.saturating_sub(ledger.base.entries)) < least
        || ledger.count < maintenance.next_prune.position
    {
        return Ok(());
    }
    let PruneReport { folded, stopped_by, .. } = prune(maintenance, retention, least)?;
    if let (0, Some(PruneStop::HeldBack { .. } | PruneStop::WouldGrow { .. })) =
        (folded, stopped_by)
    {
        // The prune read all those entries in vain. It would again at every checkpoint, so let the
        // store grow first.
        maintenance.next_prune.position = ledger.count + least;
    }
    Ok(())
}

/// Prunes history to about `bytes`. If it stays above `max_bytes`, the prune is forced.
fn shrink_to(
    maintenance: &mut Maintenance,
    retention: Retention,
    bytes: u64,
    max_bytes: u64,
) -> Result<PruneReport> {
    let state = maintenance.engine.head();
    // If all seem to fit, the space is taken by values that only a prune frees.
    let most = state.ledger.live().saturating_sub(entries_within(&state.log, bytes)?).max(1);
    let goal = Goal { most, ..Goal::new(retention, &state) };
    drop(state);
    let is_too_large = |engine: &Engine| Space::of(engine).sizes.history > max_bytes;
    prune::run_to_fit(maintenance, goal, is_too_large)
        .inspect(|report| warn_if_stalled(maintenance.engine, report))
}

/// Once history has filled its room, frees an eighth of that.
fn by_size(maintenance: &mut Maintenance, retention: Retention, limit: u64) -> Result<()> {
    let engine = maintenance.engine;
    let space = Space::of(engine);
    let room = space.room(engine, limit);
    if engine.schedule.take_release() {
        maintenance.next_prune.history_bytes = 0;
    }
    if space.sizes.history > room && space.sizes.history >= maintenance.next_prune.history_bytes {
        // Set before the prune, so that no acknowledgement goes unnoticed.
        engine.schedule.await_release(true);
        shrink_to(maintenance, retention, room - room / 8, room)?;
        // What could not go now is worth another prune only once history has grown, or a replica
        // has taken some of it.
        let left = Space::of(engine).sizes.history;
        maintenance.next_prune.history_bytes = if left > room { left + left / 16 } else { 0 };
        engine.schedule.await_release(left > room);
    }
    match Space::of(engine).total() {
        total if total <= limit => engine.warnings.clear(Topic::Size),
        total => {
            let text = format!(
                "the store takes {total} bytes, and retention allows {limit}; the scene, the \
                 journal and the entries that must stay do not fit in less"
            );
            engine.warnings.raise(Topic::Size, text);
        }
    }
    Ok(())
}

/// Fills the reserve. If the disk is too full for that, prunes all that retention allows; by size,
/// that is a quarter of history at a time, down to a quarter of its room.
fn make_room(maintenance: &mut Maintenance) -> Result<()> {
    let engine = maintenance.engine;
    loop {
        match fill_reserve(engine) {
            Err(error) if error.is_disk_full() => {}
            filled => return filled,
        }
        let Some(retention) = engine.options().retention else { return Ok(()) };
        let text = "the disk is full, so the store prunes all that its retention allows";
        engine.warnings.raise(Topic::Disk, text.into());
        let space = Space::of(engine);
        let history = space.sizes.history;
        let has_folded = match retention.max_bytes().map(|limit| space.room(engine, limit) / 4) {
            Some(least) if history <= least + least / 8 => false,
            Some(least) => {
                let bytes = least.max(history - history / 4);
                shrink_to(maintenance, retention, bytes, history - 1)?.folded > 0
            }
            None => prune(maintenance, retention, 1)?.folded > 0,
        };
        if !has_folded {
            return Ok(());
        }
    }
}
