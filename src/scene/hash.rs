//! A graph's content hash. Peers compare it, so docs/format.md fixes the bytes.

use std::fmt;

use super::graph::SceneGraph;
use super::last_writes::LastWrites;
use super::node::SceneNode;
use super::run_tree::TextRun;
use super::text_runs::TextRuns;
use super::trace::OpKey;
use crate::collections::ordered_map::OrderedMap;
use crate::value::{Value, canonical};

/// A 256-bit hash of a [`SceneGraph`]. It prints as 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ContentHash([u8; 32]);

impl ContentHash {
    /// The hash's bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for ContentHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for ContentHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl SceneGraph {
    /// A hash that is the same for equal graphs, on every platform. It reads the whole graph, but
    /// for what tombstones hold.
    pub fn content_hash(&self) -> ContentHash {
        self.hash(false)
    }

    /// As `content_hash`, but it also covers what tombstones hold, and any last writes and runs. For a
    /// graph without those it must stay the hash of formats 1 and 2, which remotes have stored.
    #[cfg(feature = "sync")]
    pub(crate) fn exact_hash(&self) -> ContentHash {
        self.hash(true)
    }

    fn hash(&self, is_exact: bool) -> ContentHash {
        let mut hasher = GraphHasher(blake3::Hasher::new());
        let mut nodes: Vec<_> = self.nodes().collect();
        nodes.sort_unstable_by_key(|node| node.key());
        hasher.bytes(self.root_key());
        hasher.count(nodes.len() as u64);
        let empty = SceneNode::new("", "");
        for node in nodes {
            hasher.node(node, if is_exact || !node.is_deleted() { node } else { &empty });
            node.last_writes().filter(|_| is_exact).inspect(|last| hasher.last_writes(last));
            node.0
                .texts
                .iter()
                .filter(|_| is_exact)
                .for_each(|all| hasher.map(all, GraphHasher::runs));
        }
        ContentHash(hasher.0.finalize().into())
    }
}

struct GraphHasher(blake3::Hasher);

impl GraphHasher {
    fn count(&mut self, count: u64) {
        self.0.update(&count.to_le_bytes());
    }

    fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.count(bytes.as_ref().len() as u64);
        self.0.update(bytes.as_ref());
    }

    fn map<V: Clone>(&mut self, map: &OrderedMap<V>, each: impl Fn(&mut Self, &V)) {
        let mut entries: Vec<_> = map.iter().collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        self.count(entries.len() as u64);
        for (key, value) in entries {
            self.bytes(key.as_str());
            each(self, value);
        }
    }

    fn node(&mut self, node: &SceneNode, content: &SceneNode) {
        for text in [node.key(), node.tag(), &content.name()] {
            self.bytes(text);
        }
        self.count(node.0.structure.children.len() as u64);
        node.children().for_each(|child| self.bytes(child));
        self.map(&node.clock().0, |hasher, count| hasher.count(*count));
        self.count(node.lamport_time());
        for time in [Some(node.created_at()), Some(content.updated_at()), node.deleted_at()] {
            self.value(&time.into());
        }
        self.map(&content.0.properties, Self::value);
    }

    fn op_key(&mut self, op_key: Option<&OpKey>) {
        self.bytes(op_key.map_or("", |op_key| &op_key.key().id));
        self.count(op_key.map_or(0, |op_key| op_key.0.1));
    }

    fn last_writes(&mut self, last: &LastWrites) {
        last.op_keys().into_iter().for_each(|op_key| self.op_key(op_key.as_ref()));
        [last.set_at, last.guard].into_iter().for_each(|time| self.count(time));
        self.map(&last.overwritten, |hasher, op_key| hasher.op_key(Some(op_key)));
    }

    fn runs(&mut self, runs: &TextRuns) {
        let runs = runs.to_vec();
        self.count(runs.len() as u64);
        for TextRun { id, depth, len, is_deleted } in runs {
            let numbers = [id.author.into(), id.counter, depth, len, is_deleted.into()];
            numbers.into_iter().for_each(|number| self.count(number));
        }
    }

    fn tag(&mut self, tag: u8) -> &mut Self {
        self.0.update(&[tag]);
        self
    }

    fn value(&mut self, value: &Value) {
        match value {
            Value::Null => _ = self.tag(0),
            Value::Bool(flag) => _ = self.tag(1 + u8::from(*flag)),
            Value::Int(int) => _ = self.tag(3).0.update(&int.get().to_le_bytes()),
            Value::Float(float) => self.tag(4).count(canonical(*float).to_bits()),
            Value::String(text) => self.tag(5).bytes(&*text.to_str()),
            Value::Bytes(bytes) => self.tag(6).bytes(bytes),
            Value::Array(array) => {
                self.tag(7).count(array.len() as u64);
                array.iter().for_each(|item| self.value(&item));
            }
            Value::Blob(reference) => self.tag(10).bytes(reference.hash),
            Value::Object(object) => self.tag(8).map(&object.0, Self::value),
            Value::Tensor(tensor) => {
                self.tag(9).tag(tensor.dtype().code()).count(tensor.shape().len() as u64);
                tensor.shape().iter().for_each(|len| self.count(*len as u64));
                self.bytes(tensor.data());
            }
        }
    }
}
