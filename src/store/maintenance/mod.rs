//! Work that changes the snapshot and history. Its guard lets only one piece of it run at a time.

pub(crate) mod backup;
#[cfg(feature = "sync")]
pub(crate) mod base_export;
mod checkpoint;
pub(crate) mod merge;
pub(crate) mod prune;
mod rebase;
pub(crate) mod replace_base;
mod retention;
pub(crate) mod space;

use crate::error::Result;
use crate::store::engine::guards::Maintenance;
use crate::store::engine::warnings::Topic;

/// Checkpoints, and then prunes as the options ask.
pub(crate) fn run(maintenance: &mut Maintenance) -> Result<()> {
    checkpoint_and_retain(maintenance, false)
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
            log::warn!("{:?}: a checkpoint failed: {error}", engine.folder().path())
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
    if result.is_err() && engine.folder().reserve().is_drawn() {
        // It takes back what the failed work had drawn.
        let _ = space::fill_reserve(engine);
    }
    engine.schedule().report(&result);
    result.inspect(|()| engine.warnings().clear(Topic::Checkpoint))
}
