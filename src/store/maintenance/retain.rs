//! Retention: whether to prune after a checkpoint, and how much.

use super::prune::{self, explain};
use super::space::{Space, entries_within, fill_reserve};
use crate::error::{Error, Result};
use crate::model::now;
use crate::storage::history::summary::Outline;
use crate::store::engine::guards::Maintenance;
use crate::store::engine::warnings::Topic;
use crate::store::retention::{Age, PruneReport, PruneStop, Retention};
use crate::store::state::State;

/// In milliseconds.
const LATELY: f64 = 120_000.0;

/// Prunes as the options ask, and sizes the reserve and the next files.
pub(super) fn run(maintenance: &mut Maintenance) -> Result<()> {
    let engine = maintenance.engine();
    let options = engine.options();
    let outcome = match options.retention {
        None => Ok(()),
        Some(retention) => match retention.most_bytes() {
            Some(limit) => by_size(maintenance, retention, limit),
            None => by_count_or_age(maintenance, retention),
        },
    };
    match outcome.and_then(|()| make_room(maintenance)) {
        // Checkpoints go on.
        Err(damage @ Error::Damaged { .. }) => stalled(maintenance, &damage.to_string()),
        outcome => outcome?,
    }
    let file_bytes = options.file_bytes_for(engine.head().log.archive().sizes().history);
    engine.head().log.archive().values().set_file_bytes(file_bytes);
    Ok(())
}

fn stalled(maintenance: &Maintenance, why: &str) {
    let text = format!("retention has stalled, so the store grows: {why}");
    maintenance.engine().warnings().raise(Topic::Retention, text);
}

/// Whether the remote has answered lately, so that what it lacks is probably on its way.
fn is_syncing(state: &State) -> bool {
    let link = state.ledger.sync.link.as_ref().filter(|link| link.error.is_none());
    link.and_then(|link| link.reached_at).is_some_and(|then| now() - then < LATELY)
}

fn prune(maintenance: &mut Maintenance, retention: Retention, least: u64) -> Result<PruneReport> {
    let report = prune::run(maintenance, retention, least)?;
    match report.stopped_by.as_ref().filter(|_| report.folded == 0) {
        Some(PruneStop::NotSent { .. }) if is_syncing(&maintenance.engine().head()) => {}
        Some(stop) => stalled(maintenance, &explain(stop, retention)),
        None => maintenance.engine().warnings().clear(Topic::Retention),
    }
    Ok(report)
}

/// Whether `least` entries may be old, as far as the outlines of parts and blocks tell.
fn may_be_old(state: &State, retention: Retention, least: u64) -> Result<bool> {
    let now = now();
    let is_young =
        |outline: &Outline| retention.age_of(outline.latest_timestamp, now) == Age::Young;
    let mut young = state.log.archive().parts.iter().filter(|part| is_young(&part.outline));
    // The first young part may be old in part, and so may its first young block.
    let first = young.next().map(|part| state.log.blocks_of(part, is_young)).unwrap_or_default();
    let blocks = first.into_iter().skip(1).map(|block| Ok(block?.outline().entries));
    let young = blocks.chain(young.map(|part| Ok(part.outline.entries))).sum::<Result<u64>>()?;
    Ok(state.ledger.live().saturating_sub(young) >= least)
}

/// Prunes if a quarter of the entries can go, so that writing the scene costs little for each.
fn by_count_or_age(maintenance: &mut Maintenance, retention: Retention) -> Result<()> {
    let (state, now) = (maintenance.engine().head(), now());
    let (position, live) = (state.ledger.count, state.ledger.live());
    let least = live.div_ceil(4).max(1);
    if retention.most_to_fold(live) < least
        || position < maintenance.next_prune().position
        || !may_be_old(&state, retention, least)?
    {
        return Ok(());
    }
    let outlines = state.log.archive().parts.iter().map(|part| &part.outline);
    let future = outlines.filter(|o| retention.age_of(o.latest_timestamp, now) == Age::InFuture);
    let in_future: u64 = future.map(|outline| outline.entries).sum();
    drop(state);
    let PruneReport { folded, stopped_by, .. } = prune(maintenance, retention, least)?;
    let has_read_all = (retention.pass_future_timestamps && in_future >= least)
        || matches!(stopped_by, Some(PruneStop::HeldBack { .. } | PruneStop::WouldGrow { .. }));
    if folded == 0 && has_read_all {
        // The prune read all those entries in vain. It would again at every checkpoint, so let the
        // store grow first.
        maintenance.next_prune().position = position + least;
    }
    Ok(())
}

/// Prunes history to about `bytes`. Returns whether it folded anything.
fn shrink_to(maintenance: &mut Maintenance, retention: Retention, bytes: u64) -> Result<bool> {
    let state = maintenance.engine().head();
    let (live, fit) = (state.ledger.live(), entries_within(&state.log, bytes)?);
    drop(state);
    // If all seem to fit, the space is taken by values that only a prune frees.
    Ok(live > 0 && prune(maintenance, retention.keeping(fit.min(live - 1)), 1)?.folded > 0)
}

/// Once history has filled its room, frees an eighth of that.
fn by_size(maintenance: &mut Maintenance, retention: Retention, limit: u64) -> Result<()> {
    let engine = maintenance.engine();
    let space = Space::of(engine);
    let room = space.room(engine, limit);
    if space.sizes.history > room && space.sizes.history >= maintenance.next_prune().history_bytes {
        shrink_to(maintenance, retention, room - room / 8)?;
        // What could not go now is worth another prune only once history has grown.
        let left = Space::of(engine).sizes.history;
        maintenance.next_prune().history_bytes = if left > room { left + left / 16 } else { 0 };
    }
    match Space::of(engine).total() {
        total if total <= limit => engine.warnings().clear(Topic::Size),
        total => {
            let text = format!(
                "the store takes {total} bytes, and retention allows {limit}; the scene, the \
                 journal and the entries that must stay do not fit in less"
            );
            engine.warnings().raise(Topic::Size, text);
        }
    }
    Ok(())
}

/// Fills the reserve. If the disk is too full for that, prunes all that retention allows; by size,
/// that is a quarter of history at a time, down to a quarter of its room.
fn make_room(maintenance: &mut Maintenance) -> Result<()> {
    let engine = maintenance.engine();
    loop {
        match fill_reserve(engine) {
            Err(error) if error.is_disk_full() => {}
            filled => return filled,
        }
        let Some(retention) = engine.options().retention else { return Ok(()) };
        let text = "the disk is full, so the store prunes all that its retention allows";
        engine.warnings().raise(Topic::Disk, text.into());
        let space = Space::of(engine);
        let history = space.sizes.history;
        let has_folded = match retention.most_bytes().map(|limit| space.room(engine, limit) / 4) {
            Some(least) if history <= least + least / 8 => false,
            Some(least) => shrink_to(maintenance, retention, least.max(history - history / 4))?,
            None => prune(maintenance, retention, 1)?.folded > 0,
        };
        if !has_folded {
            return Ok(());
        }
    }
}
