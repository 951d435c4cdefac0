//! Work that changes the snapshot and history. The `Maintenance` guard lets one job run at a time.
//!
//! - `checkpoint` moves the journal into history, and `merge` writes a late stream straight there.
//! - `retention` decides when to `prune`, from the sizes that `space` measures.
//! - `replace_base` and `base_export` take a base from elsewhere. Like a prune, they use `rebase`.
//! - `backup` copies a state into a new store.

pub(crate) mod backup;
#[cfg(feature = "sync")]
pub(crate) mod base_export;
mod checkpoint;
pub(crate) mod merge;
pub(crate) mod prune;
mod rebase;
pub(crate) mod replace_base;
mod retention;
mod rewrite;
pub(crate) mod space;

use crate::error::Result;
use crate::store::engine::guards::Maintenance;
use crate::store::engine::ipc::protocol::Upkeep;
use crate::store::engine::{Engine, Request, Topic};
use crate::store::retention::{PruneReport, Retention};

/// Checkpoints, and then prunes as the options ask.
pub(crate) fn run(maintenance: &mut Maintenance) -> Result<()> {
    checkpoint_and_retain(maintenance, false)
}

/// Does what a caller has asked for, in this process or in a client. Only a prune has a report.
pub(crate) fn upkeep(maintenance: &mut Maintenance, upkeep: Upkeep) -> Result<Option<PruneReport>> {
    match upkeep {
        Upkeep::Checkpoint => run(maintenance).map(|()| None),
        Upkeep::Rewrite => rewrite::run(maintenance).and_then(|()| run(maintenance)).map(|()| None),
        Upkeep::Prune(parts) => {
            prune::on_demand(maintenance, Retention::from_parts(parts)).map(Some)
        }
    }
}

/// Once a write has used some of the reserve, refuses messages until it is restored. What is left
/// of it is needed for the prune.
pub(crate) fn ensure_room(engine: &Engine) -> Result<()> {
    let is_depleted = || engine.folder.reserve().is_depleted();
    if is_depleted() {
        match engine.submit(Request::Barrier).and_then(|_| engine.maintain(run)) {
            Err(error) if !error.is_disk_full() => return Err(error),
            _ if is_depleted() => return Err(engine.lacks_room()),
            _ => {}
        }
    }
    Ok(())
}

/// As `run`, but leaves the least for the next open to replay.
pub(crate) fn run_at_close(maintenance: &mut Maintenance) -> Result<()> {
    checkpoint_and_retain(maintenance, true)
}

fn checkpoint_and_retain(maintenance: &mut Maintenance, closing: bool) -> Result<()> {
    let engine = maintenance.engine;
    maintenance.writer().check()?;
    let checkpoint = |maintenance: &mut Maintenance| {
        checkpoint::run(maintenance, closing).inspect_err(|error| {
            log::warn!("{:?}: a checkpoint failed: {error}", engine.folder.path())
        })
    };
    let may_prune = |maintenance: &mut Maintenance| {
        engine.options().retention.is_some() && maintenance.writer().check().is_ok()
    };
    let result = match checkpoint(maintenance) {
        Ok(()) => retention::run(maintenance),
        // A prune writes less of the journal to history, and frees space.
        Err(error) if error.is_disk_full() && may_prune(maintenance) => {
            retention::run(maintenance).and_then(|()| checkpoint(maintenance))
        }
        failed => failed,
    };
    if result.is_err() && engine.folder.reserve().is_depleted() {
        // Restore what the failed work took from the reserve.
        let _ = space::fill_reserve(engine);
    }
    engine.schedule.report(&result);
    result.inspect(|()| engine.warnings.clear(Topic::Checkpoint))
}
