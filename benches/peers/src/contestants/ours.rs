//! scenelog, with its default options.

use std::path::Path;

use anyhow::Result;
use scenelog::{Message, Store};

use super::{Job, Outcome, folder_bytes};
use crate::measure::timed;

/// The store's name within the folder that it is given.
pub const STORE: &str = "bench.scenelog";

pub fn durable(job: &Job, folder: &Path) -> Result<Outcome> {
    run(job, folder, |store, batch| match batch {
        [message] => store.append(message.clone()).map(drop),
        _ => store.append_batch(batch.iter().cloned()).map(drop),
    })
}

pub fn deferred(job: &Job, folder: &Path) -> Result<Outcome> {
    run(job, folder, |store, batch| {
        batch.iter().try_for_each(|message| store.append_deferred(message.clone()))
    })
}

fn run(
    job: &Job,
    folder: &Path,
    append: impl Fn(&Store, &[Message]) -> scenelog::Result<()> + Sync,
) -> Result<Outcome> {
    let path = folder.join(STORE);
    let store = Store::open(&path)?;
    let fed = job.feed(|batch| Ok(append(&store, &job.workload.messages[batch])?))?;
    let ((), closing) = timed(|| {
        store.flush()?;
        store.checkpoint()?;
        store.close()
    })?;
    let bytes = Some(folder_bytes(&path)?);
    job.workload.check_store(&Store::open_read_only(&path)?)?;
    Ok(Outcome { seconds: fed.seconds + closing, bytes, ..fed })
}
