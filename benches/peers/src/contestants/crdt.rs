//! What the CRDT libraries share: a map for each node, and updates kept in SQLite.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use scenelog::Message;

use super::logs::{Log, Sqlite};
use super::{Job, Outcome};
use crate::plain::Scene;

pub trait Crdt: Sized {
    /// The names of its snapshot forms. The first keeps the most history in the least space.
    const FORMS: &[&str];

    fn new() -> Result<Self>;

    /// Applies the messages as one transaction.
    fn transact(&mut self, messages: &[Message]) -> Result<()>;

    /// What has changed since the last call.
    fn take_update(&mut self) -> Result<Vec<u8>>;

    /// The document in one of [`Self::FORMS`].
    fn save(&mut self, form: usize) -> Result<Vec<u8>>;

    /// A document to read, not to edit.
    fn load(form: usize, bytes: &[u8]) -> Result<Self>;

    fn read(&self) -> Result<Scene>;
}

/// A transaction for each message, so that each stays a step of history, as in scenelog.
pub fn by_message<C: Crdt>(job: &Job, folder: &Path) -> Result<Outcome> {
    run::<C>(job, folder, 1)
}

pub fn by_batch<C: Crdt>(job: &Job, folder: &Path) -> Result<Outcome> {
    run::<C>(job, folder, job.batch)
}

fn run<C: Crdt>(job: &Job, folder: &Path, transaction: usize) -> Result<Outcome> {
    let (mut document, log) = (C::new()?, Sqlite::create(folder)?);
    let fed = job.feed_boxed(|batch| {
        for messages in job.workload.messages[batch.clone()].chunks(transaction) {
            document.transact(messages)?;
        }
        log.commit(batch.start, &[&document.take_update()?])
    })?;
    job.workload.check_scene(&document.read()?, fed.messages)?;
    ensure!(log.rows()? == fed.messages.div_ceil(job.batch), "an update is missing");
    let snapshot = job.sized.then(|| document.save(0)).transpose()?;
    Ok(Outcome { bytes: snapshot.map(|bytes| bytes.len() as u64), ..fed })
}

/// Each node's map and texts, kept so that an edit need not look for them in the document.
pub struct Handles<Map, Text>(HashMap<String, (Map, HashMap<String, Text>)>);

impl<Map, Text> Handles<Map, Text> {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    pub fn add_node(&mut self, key: &str, map: Map) {
        self.0.insert(key.into(), (map, HashMap::new()));
    }

    pub fn add_text(&mut self, key: &str, path: &str, text: Text) -> Result<()> {
        self.0.get_mut(key).context("no such node")?.1.insert(path.into(), text);
        Ok(())
    }

    pub fn node(&self, key: &str) -> Result<&Map> {
        Ok(&self.0.get(key).context("no such node")?.0)
    }

    pub fn text(&self, key: &str, path: &str) -> Result<&Text> {
        self.0.get(key).and_then(|node| node.1.get(path)).context("no such text")
    }
}
