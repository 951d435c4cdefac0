//! A store that holds a scene and goes on taking poses, for the rows that time single calls.

use anyhow::{Result, ensure};
use scenelog::{Message, Operation, Options, Store};
use tempfile::TempDir;

use super::scratch;
use crate::contestants::STORE;
use crate::generate::{Poses, Writer};
use crate::measure::timed;
use crate::settings::Settings;
use crate::workload::BATCH;

pub struct Stage {
    pub store: Store,
    pub poses: Poses,
    /// At equal Lamport times its messages sort after the poses, by session id.
    tardy: Writer,
    loner: Writer,
    options: Options,
    folder: TempDir,
}

impl Stage {
    /// `nodes` nodes, then `poses` poses, then a checkpoint.
    pub fn new(settings: &Settings, options: Options, nodes: usize, poses: usize) -> Result<Self> {
        let folder = scratch(settings)?;
        let store = options.clone().open(folder.path().join(STORE))?;
        let (tardy, loner) = (Writer::new("tardy"), Writer::new("loner"));
        let mut stage = Self { store, poses: Poses::new(nodes), tardy, loner, options, folder };
        for _ in 0..(nodes.div_ceil(1000) + poses).div_ceil(BATCH) {
            stage.store.append_batch(stage.poses.by_ref().take(BATCH))?;
        }
        stage.store.checkpoint()?;
        Ok(stage)
    }

    /// Checkpoints now, so that one which a rewind has forced does not run into the next sample.
    pub fn settle(&self) -> Result<()> {
        Ok(self.store.checkpoint()?)
    }

    pub fn reopen(&mut self) -> Result<()> {
        // Freed first, as in a new process, or the allocator tidies up during the next sample.
        std::mem::replace(&mut self.store, Store::in_memory()?).close()?;
        self.store = self.options.clone().open(self.folder.path().join(STORE))?;
        Ok(())
    }

    /// Appends the next pose, and returns the seconds that it took.
    pub fn append(&mut self) -> Result<f64> {
        let message = self.poses.next().expect("the stream is endless");
        self.time_append(&message)
    }

    /// A message that sorts before the last `places` poses. It sets the scale of the node that
    /// moved last, so it takes effect only if it is applied in its place.
    pub fn late_message(&mut self, places: u64) -> Message {
        let (key, scale) = self.poses.pose(self.poses.writer.sequence);
        self.tardy.lamport_time = self.poses.writer.lamport_time - places - 1;
        self.tardy.message([Operation::vector3_set(key, "scale", scale)])
    }

    /// The same on a node of its own, which the first such message makes.
    pub fn own_message(&mut self, places: u64) -> Message {
        let (_, position) = self.poses.pose(self.poses.writer.sequence);
        let insert = (self.loner.sequence == 0).then(|| Operation::node_insert("own", "Box"));
        let time = self.poses.writer.lamport_time - places - 1;
        self.loner.lamport_time = self.loner.lamport_time.max(time);
        let ops = insert.into_iter().chain([Operation::vector3_set("own", "position", position)]);
        self.loner.message(ops)
    }

    /// Fails unless the graph shows the vector that `message` sets.
    pub fn check_applied(&self, message: &Message) -> Result<()> {
        let op = &message.ops()[message.ops().len() - 1];
        let applied = self.property(op.key(), op.path()) == op.value().as_floats();
        ensure!(applied, "{} has not taken effect", message.id());
        Ok(())
    }

    /// Appends and checks a message, and returns the seconds that appending took.
    pub fn time_append(&self, message: &Message) -> Result<f64> {
        let ((), seconds) = timed(|| self.store.append(message.clone()).map(drop))?;
        self.check_applied(message)?;
        Ok(seconds)
    }

    pub fn property(&self, key: &str, path: &str) -> Option<[f64; 3]> {
        self.store.graph().property(key, path)?.as_floats()
    }
}
