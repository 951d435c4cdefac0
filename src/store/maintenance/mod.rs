//! Work that changes the snapshot and history. Its guard lets only one piece of it run at a time.

mod checkpoint;
mod fold;
pub(crate) mod new_history;
pub(crate) mod prune;
pub(crate) mod replace_base;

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
    let engine = maintenance.engine();
    maintenance.writer().check()?;
    let result = checkpoint::run(maintenance, closing)
        .inspect_err(|error| {
            log::warn!("{:?}: a checkpoint failed: {error}", engine.folder().path())
        })
        .and_then(|()| {
            engine.options().retention.map_or(Ok(()), |keep| prune::retain(maintenance, keep))
        });
    engine.schedule().report(&result);
    result.inspect(|()| engine.warnings().clear(Topic::Checkpoint))
}
