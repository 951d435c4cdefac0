//! Messages whose ids make no ranges, so that a store must remember each.

use anyhow::{Result, ensure};
use scenelog::{Message, Retention, Store, generate_uuid};

use super::scratch;
use crate::child::check_poses;
use crate::contestants::STORE;
use crate::generate::Poses;
use crate::measure::{Traffic, counted, folder_size};
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;
use crate::workload::{BATCH, NODES};

fn with_uuid(pose: Message) -> Result<Message> {
    let (clock, time, ops) = (pose.clock().clone(), pose.lamport_time(), pose.ops().to_vec());
    Ok(Message::new(generate_uuid(), pose.session_id(), clock, time, pose.timestamp(), ops)?)
}

/// The bytes written for each of `count` messages, and the folder's size before and after a prune.
fn measure(settings: &Settings, count: usize) -> Result<[f64; 3]> {
    let (folder, mut poses) = (scratch(settings)?, Poses::new(NODES));
    let path = folder.path().join(STORE);
    let ((), written) = counted(Traffic::Written, || {
        let store = Store::open(&path)?;
        for _ in 0..count / BATCH {
            store.append_batch(
                poses.by_ref().take(BATCH).map(with_uuid).collect::<Result<Vec<_>>>()?,
            )?;
        }
        Ok(store.close()?)
    })?;
    let (before, store) = (folder_size(&path)?, Store::open(&path)?);
    ensure!(store.prune(Retention::entries(100))?.kept == 100, "too much was kept");
    check_poses(&store.graph(), store.position())?;
    store.close()?;
    Ok([written / count as f64, before, folder_size(&path)?])
}

/// The bytes written count from open to close, and include the journal. It runs once.
pub fn written_and_pruned(settings: &Settings, report: &mut Report) -> Result<()> {
    let count = settings.size(2_000_000);
    let ([few, ..], [many, before, after]) =
        (measure(settings, count / 10)?, measure(settings, count)?);
    let work = format!("Written for each of {} messages with UUID ids", grouped(count));
    report.work(&work, Unit::Bytes, many).against("A tenth as many", few);
    let work = report.work("That store, pruned to 100 entries", Unit::Bytes, after);
    work.against("Before the prune", before);
    Ok(())
}
