//! Messages to store, with the result that they must give.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use scenelog::{Message, MessageReader, SceneGraph, Store};

use crate::generate::Poses;
use crate::plain::{self, Scene};

/// The size of the scene that poses move, unless a row says otherwise.
pub const NODES: usize = 1000;
/// Messages to a commit, in every row that has batches.
pub const BATCH: usize = 1000;

pub struct Workload {
    pub messages: Vec<Message>,
    expected: Expected,
}

enum Expected {
    Plain(Scene),
    /// Beyond the plain model: what an in-memory store makes of the messages.
    Graph {
        graph: SceneGraph,
        entries: u64,
    },
}

impl Workload {
    pub fn poses(count: usize) -> Result<Self> {
        Self::plain(Poses::new(NODES).take(count).collect())
    }

    pub fn plain(messages: Vec<Message>) -> Result<Self> {
        Ok(Self { expected: Expected::Plain(plain::replay(&messages)?), messages })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let messages: Vec<Message> = MessageReader::new(File::open(path)?)
            .collect::<Result<_, _>>()
            .with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!messages.is_empty(), "{} holds no messages", path.display());
        Self::new(messages)
    }

    pub fn new(messages: Vec<Message>) -> Result<Self> {
        let in_order = messages.is_sorted_by(|a, b| a.lamport_time() < b.lamport_time());
        let expected = match plain::replay(&messages) {
            Ok(scene) if in_order => Expected::Plain(scene),
            _ => {
                let store = Store::in_memory()?;
                for batch in messages.chunks(BATCH) {
                    store.append_batch(batch.iter().cloned())?;
                }
                Expected::Graph { graph: store.graph(), entries: store.position() }
            }
        };
        Ok(Self { messages, expected })
    }

    /// Whether the CRDT libraries can do the same work.
    pub fn is_plain(&self) -> bool {
        matches!(self.expected, Expected::Plain(_))
    }

    /// Fails unless `scene` is the result of the first `count` messages.
    pub fn check_scene(&self, scene: &Scene, count: usize) -> Result<()> {
        let right = match &self.expected {
            Expected::Plain(expected) if count == self.messages.len() => scene == expected,
            _ => *scene == plain::replay(&self.messages[..count])?,
        };
        ensure!(right, "the scene is wrong after {count} messages");
        Ok(())
    }

    /// Fails unless the store holds all the messages, and their result.
    pub fn check_store(&self, store: &Store) -> Result<()> {
        let count = self.messages.len();
        let entries = match &self.expected {
            Expected::Plain(_) => {
                self.check_scene(&plain::read(&store.graph())?, count)?;
                count as u64
            }
            Expected::Graph { graph, entries } => {
                ensure!(store.graph() == *graph, "the graph is wrong");
                *entries
            }
        };
        ensure!(store.position() == entries, "{} entries, not {entries}", store.position());
        Ok(())
    }
}
