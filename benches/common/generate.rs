//! Synthetic messages, for the benchmarks.

use scenelog::{Message, Operation, VectorClock};

const EPOCH_MS: f64 = 1_760_000_000_000.0;

/// One client's clocks.
pub struct Writer {
    pub session: &'static str,
    pub sequence: u64,
    /// The Lamport time of the last message.
    pub lamport_time: u64,
}

impl Writer {
    pub fn new(session: &'static str) -> Self {
        Self { session, sequence: 0, lamport_time: 0 }
    }

    pub fn message(&mut self, ops: impl IntoIterator<Item = Operation>) -> Message {
        self.sequence += 1;
        self.lamport_time += 1;
        let id = format!("{}:{}", self.session, self.sequence);
        let clock = VectorClock::from([(self.session, self.sequence)]);
        let timestamp = EPOCH_MS + self.sequence as f64;
        Message::new(id, self.session, clock, self.lamport_time, timestamp, ops)
            .expect("generated messages are well formed")
    }
}

/// An endless stream: a scene's nodes, a thousand to a message, then one pose to a message, for
/// each node in turn.
pub struct Poses {
    pub writer: Writer,
    nodes: u64,
}

impl Poses {
    pub fn new(nodes: usize) -> Self {
        Self { writer: Writer::new("sim"), nodes: nodes as u64 }
    }

    /// The node that message number `sequence` moves, and where to.
    pub fn pose(&self, sequence: u64) -> (String, [f64; 3]) {
        let time = sequence as f64 * 0.001;
        (format!("n{}", sequence % self.nodes), [time.sin(), time.cos(), time])
    }
}

impl Iterator for Poses {
    type Item = Message;

    fn next(&mut self) -> Option<Message> {
        let first = self.writer.sequence * 1000;
        if first < self.nodes {
            let keys = (first..self.nodes.min(first + 1000)).map(|node| format!("n{node}"));
            return Some(self.writer.message(keys.map(|key| Operation::node_insert(key, "Box"))));
        }
        let (key, position) = self.pose(self.writer.sequence + 1);
        Some(self.writer.message([Operation::vector3_set(key, "position", position)]))
    }
}

/// An endless stream: a text of `length` letters, then keystrokes at random places. They insert
/// and delete in turn, so that the length stays.
pub fn keystrokes(length: usize) -> impl Iterator<Item = Message> {
    let (mut writer, mut random) = (Writer::new("author"), fastrand::Rng::with_seed(1));
    let text: String = (0..length).map(|_| random.lowercase()).collect();
    let start = [Operation::node_insert("doc", "Text"), Operation::text_init("doc", "text", text)];
    let start = writer.message(start);
    std::iter::once(start).chain([true, false].into_iter().cycle().map(move |insert| {
        let place = random.i64(0..length as i64);
        writer.message([if insert {
            Operation::text_insert("doc", "text", place, random.lowercase().to_string())
        } else {
            Operation::text_delete("doc", "text", place, 1)
        }])
    }))
}
