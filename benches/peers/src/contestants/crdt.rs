//! What the CRDT libraries share: a map for each node, and updates kept in SQLite.
//!
//! Each commit's update is one row of SQLite. A library stores no tags, parents, ids or timestamps.
//! It takes part only where messages are in order, and do no more than insert nodes, set vectors
//! and edit ASCII text. When its time box ends, its figure covers only the start of the stream.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use scenelog::Message;

use super::logs::{Log, Sqlite};
use super::{Job, Outcome};
use crate::measure::timed;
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

/// A library whose documents can be edited apart, and merged.
pub trait Replica: Crdt {
    /// Another peer's copy, whose nodes can be edited.
    fn fork(&mut self) -> Result<Self>;

    /// Takes in another's `updates`.
    fn merge(&mut self, other: &[u8]) -> Result<()>;

    /// All that it has, for a peer.
    fn updates(&mut self) -> Result<Vec<u8>>;
}

/// The seconds that it takes to import `theirs` after `ours`, and read the scene. Both start by
/// inserting the same nodes, which is done once.
pub fn merge<R: Replica>(ours: &[Message], theirs: &[Message]) -> Result<f64> {
    let mut here = R::new()?;
    here.transact(&ours[..1])?;
    let mut there = here.fork()?;
    for (document, messages) in [(&mut here, ours), (&mut there, theirs)] {
        messages[1..].chunks(1).try_for_each(|message| document.transact(message))?;
    }
    let (updates, last) = (there.updates()?, [here.read()?, there.read()?]);
    let (scene, seconds) = timed(|| here.merge(&updates).and_then(|()| here.read()))?;
    let is_either = |(place, value)| last.iter().any(|side| side.get(place) == Some(value));
    ensure!(scene.len() == last[0].len() && scene.iter().all(is_either), "the merge is wrong");
    Ok(seconds)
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

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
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
