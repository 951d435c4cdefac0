//! Merging a long stream of late messages. In commits of a bounded size, each would replay what sorts
//! after it. So they all go straight into history, are replayed once, and count when a snapshot
//! lists them. Other writers go on meanwhile, and their entries come first.

use super::checkpoint::{or_clean_up, sweep_all};
use super::retention;
use super::spill::{Batches, Spill};
use crate::collections::Str;
use crate::error::{Error, Result};
use crate::message::Message;
use crate::store::engine::Engine;
use crate::store::engine::guards::Maintenance;
use crate::store::engine::optimistic::retry;
use crate::store::engine::tally::{Appended, Tally};
use crate::store::state::off_lock_replay::OffLockReplay;

/// Returns the spill, and whether it was published. `acks` are those of an earlier attempt.
fn attempt(
    maintenance: &mut Maintenance,
    batches: Batches,
    acks: &[Str],
    tally: &mut Tally,
    writers_wait: bool,
) -> Result<(Spill, bool)> {
    let engine = maintenance.engine();
    let (mut writer, (spill, replay)) = maintenance.prepare(
        writers_wait,
        |writer| writer.begin_snapshot(),
        |(start, _)| {
            let mut spill = Spill::new(start, acks.to_vec())?;
            spill.fill(batches, tally)?;
            #[cfg(test)]
            engine.options().tripwire.pass("merge");
            let mut replay = OffLockReplay::new(spill.state.clone(), spill.start.ledger.count);
            let has_caught_up = engine.close_in(|head| spill.catch_up(&mut replay, head))?;
            Ok((spill, has_caught_up.then_some(replay)))
        },
    )?;
    let is_published = replay.map_or(Ok(false), |done| spill.publish(&mut writer, done))?;
    Ok((spill, is_published))
}

/// `batches`, until the other writers need a checkpoint, or a limit on the folder's size a prune.
fn until_due(engine: &Engine, batches: Batches) -> impl Iterator<Item = Result<Vec<Message>>> {
    let most = engine.options().share_of_limit().map_or(u64::MAX, |share| 2 * share);
    let (schedule, mut weight) = (engine.schedule(), None);
    std::iter::from_fn(move || {
        if weight.is_some_and(|weight| weight >= most || schedule.is_pressed()) {
            return None;
        }
        let batch = schedule.await_stream(|| batches.next())?;
        *weight.get_or_insert(0) += batch.iter().flatten().map(Message::size).sum::<u64>();
        Some(batch)
    })
}

/// Stores batches until they end, or other maintenance is due. If one is at fault, what came before
/// the fault is stored.
pub(crate) fn run(
    maintenance: &mut Maintenance,
    batches: Batches,
    tally: &mut Tally,
) -> Result<()> {
    let (engine, before) = (maintenance.engine(), tally.appended);
    let patience = engine.schedule().stretch();
    let batches = &mut until_due(engine, batches);
    // The stream can be read only once, so later attempts read what the first has stored.
    let mut first: Option<Spill> = None;
    let fault = retry(|writers_wait| {
        let Some(first) = &first else {
            let (spill, is_published) = attempt(maintenance, batches, &[], tally, writers_wait)?;
            return Ok(is_published.then_some(first.insert(spill).fault.clone()));
        };
        let entries = &mut first.read_back();
        let again =
            |tally: &mut Tally| attempt(maintenance, entries, &first.acks, tally, writers_wait);
        let (spill, true) = tally.recount(before, again)? else { return Ok(None) };
        // This attempt did not see the duplicates.
        let Appended { stored, duplicates, .. } = &mut tally.appended;
        *duplicates +=
            first.duplicates_before(*stored + *duplicates - before.stored - before.duplicates);
        Ok(Some(match spill.fault {
            Some(Error::Conflict { id, .. }) => Some(tally.conflict(id)),
            fault => fault.or(first.fault.clone()),
        }))
    });
    drop(first);
    let fault = or_clean_up(engine, fault)?;
    drop(patience);
    sweep_all(maintenance)?;
    retention::run(maintenance)?;
    fault.map_or(Ok(()), Err)
}
