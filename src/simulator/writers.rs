//! Writers with clocks of their own, whose messages are late in every way.

use fastrand::Rng;

use crate::value::blob_ref::LARGE;
use crate::{Message, Object, Operation, SceneGraph, SceneNode, Value, VectorClock};

struct Writer {
    name: String,
    sequence: u64,
    time: u64,
    /// In a hundred of its messages: how many first catch up with the latest Lamport time.
    catches_up: u8,
    /// In a hundred keys that it names: how many are not its own.
    missing: u8,
}

/// Each seed has habits of its own. With few nodes or many moves, every late message passes
/// something; with many nodes and few moves, most take a short cut.
pub(super) struct Writers {
    rng: Rng,
    writers: Vec<Writer>,
    nodes: usize,
    /// In a hundred operations.
    structural: u8,
    metas: u8,
    /// In a hundred moves.
    indexed: u8,
    /// The messages that have been written and not sent yet.
    held: Vec<Message>,
    ids: Vec<String>,
}

impl Writers {
    pub(super) fn new(mut rng: Rng) -> Self {
        let mut pick = |choices: &[u8]| choices[rng.usize(..choices.len())];
        let (nodes, structural) = (pick(&[2, 4, 12, 40]).into(), pick(&[10, 30, 70]));
        let (metas, indexed) = (pick(&[0, 4, 15]), pick(&[0, 10, 50]));
        let writer = |name: &str| Writer {
            name: name.into(),
            sequence: 0,
            time: 0,
            catches_up: pick(&[0, 0, 3, 90]),
            missing: pick(&[0, 5, 60]),
        };
        let writers = ["fast", "b", "bo", "slow"].map(writer).into();
        Self { rng, writers, nodes, structural, metas, indexed, held: Vec::new(), ids: Vec::new() }
    }

    /// As an import can be: a child has two parents, one is missing, and a node is ahead in time.
    pub(super) fn odd_base() -> SceneGraph {
        let node = |key, children: &[&str]| {
            let mut node = SceneNode::new(key, "Group");
            node.set_children(children);
            node.data_mut().lamport_time = if key == "b 0" { 20 } else { 0 };
            node
        };
        let root = node("scene", &["fast 0", "slow 1", "b 0"]);
        SceneGraph::from_nodes("scene", [root, node("fast 0", &["b 0", "bo 1"]), node("b 0", &[])])
    }

    fn key(&mut self, writer: usize) -> String {
        let is_own = self.rng.u8(..100) >= self.writers[writer].missing;
        let owner = if is_own { writer } else { self.rng.usize(..self.writers.len()) };
        match self.rng.u8(..40) {
            0 if !is_own => "scene".into(),
            _ => format!("{} {}", self.writers[owner].name, self.rng.usize(..self.nodes)),
        }
    }

    fn structure(&mut self, writer: usize) -> Operation {
        let (key, parent, rng) = (self.key(writer), self.key(writer), &mut self.rng);
        let properties = Object::from([(format!("p{}", rng.u8(..20)), rng.u8(..))]);
        let op = match rng.u8(..12) {
            0..6 => Operation::node_insert(key, "Box").with_value(properties),
            6 => return Operation::node_remove(key),
            7 => Operation::node_replace(key, "Mesh").with_value(properties),
            _ if rng.u8(..100) < self.indexed => Operation::node_move(key).with_index(rng.u64(..4)),
            _ => Operation::node_move(key),
        };
        if rng.bool() { op.with_parent(parent) } else { op }
    }

    fn operation(&mut self, writer: usize) -> Operation {
        if self.rng.u8(..100) < self.metas {
            let recent = self.ids.len().saturating_sub([3, 30, 999][self.rng.usize(..3)]);
            let Writer { name, sequence, .. } = &self.writers[writer];
            let next = format!("{name}:{}", sequence + 2);
            let target = self.ids.get(self.rng.usize(recent..=self.ids.len())).unwrap_or(&next);
            return [Operation::meta_undo, Operation::meta_undo, Operation::meta_redo]
                [self.rng.usize(..3)](target.clone());
        }
        self.edit(writer)
    }

    /// Neither an undo nor a redo.
    pub(super) fn edit(&mut self, writer: usize) -> Operation {
        let writer = writer % self.writers.len();
        if self.rng.u8(..100) < self.structural {
            return self.structure(writer);
        }
        let (key, rng) = (self.key(writer), &mut self.rng);
        let (path, n) = (format!("p{}", rng.u8(..20).min(rng.u8(..20))), rng.i64(1..10));
        match rng.u8(..100) {
            0 => Operation::array_set(key, "list", [Value::bytes(vec![n as u8; LARGE])]),
            1 => Operation::string_set(key, "text", n.to_string().repeat(LARGE)),
            2..30 => Operation::number_set(key, path, n),
            30..55 => Operation::number_add(key, path, n as f64 / 10.0),
            55..65 => Operation::number_multiply(key, path, -1),
            65..70 => Operation::string_set(key, path, "of another type"),
            70..85 => Operation::array_push(key, "list", n),
            85..90 => Operation::text_delete(key, "text", n / 2, 2),
            _ => Operation::text_insert(key, "text", n, n.to_string()),
        }
    }

    fn write(&mut self, latest: u64) -> Message {
        let index = [0, 0, 0, 0, 1, 1, 2, 3][self.rng.usize(..8)];
        let count = [1, 1, 1, 2, 4][self.rng.usize(..5)];
        let mut ops = Vec::from_iter((0..count).map(|_| self.operation(index)));
        // A checkpoint leaves only heavy runs of messages out of the window.
        if index == 0 && self.rng.u8(..3) == 0 {
            ops.push(Operation::string_set("scene", "padding", "-".repeat(12_000)));
        }
        let (writer, rng) = (&mut self.writers[index], &mut self.rng);
        if rng.u8(..100) < writer.catches_up {
            writer.time = writer.time.max(latest.saturating_sub(rng.u64(..3)));
        }
        (writer.sequence, writer.time) = (writer.sequence + 1, writer.time + rng.u64(..20).min(1));
        let Writer { name, sequence, time, .. } = &*writer;
        let id = format!("{name}{}{sequence}", if rng.u8(..15) == 0 { '-' } else { ':' });
        self.ids.push(id.clone());
        let (clock, timestamp) = (VectorClock::from([(name, *sequence)]), self.ids.len() as f64);
        Message::new(id, name, clock, *time, timestamp, ops).unwrap()
    }

    /// Some overtake others of their own writer.
    pub(super) fn send(&mut self, count: usize, latest: u64) -> Vec<Message> {
        let next = |_| loop {
            let message = match self.rng.choice(0..self.held.len()) {
                Some(index) if self.rng.u8(..20) == 0 => self.held.remove(index),
                _ => self.write(latest),
            };
            if self.rng.u8(..16) > 0 {
                return message;
            }
            self.held.push(message);
        };
        (0..count).map(next).collect()
    }
}
