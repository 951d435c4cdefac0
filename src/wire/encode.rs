//! The dict form of each type, key for key as vuer's `to_dict` gives it.

use super::escape::{BYTES, PROPERTIES, escape, is_node_field};
use crate::message::{Message, Operation, VectorClock};
use crate::scene::{ClientState, EditBuffer, JournalEntry, SceneGraph, SceneNode, Snapshot};
use crate::value::{BlobRef, Value};

/// Takes a dict form piece by piece. `fill` writes exactly `len` items, or keys with values.
pub(super) trait Sink: Sized {
    fn value(&mut self, value: &Value);
    fn string(&mut self, text: &str);
    fn key(&mut self, key: &str);
    fn array(&mut self, len: usize, fill: impl FnOnce(&mut Self));
    fn map(&mut self, len: usize, fill: impl FnOnce(&mut Self));

    /// Writes one of the dict form's own keys, which need no escaping.
    #[inline]
    fn name(&mut self, name: &'static str) {
        self.key(name);
    }

    #[inline]
    fn field(&mut self, name: &'static str, value: &(impl Encode + ?Sized)) {
        self.name(name);
        value.encode(self);
    }

    fn entry(&mut self, key: &str, value: &(impl Encode + ?Sized)) {
        self.key(key);
        value.encode(self);
    }

    /// Writes an array, an object, a tensor or a blob reference.
    fn compound(&mut self, value: &Value, is_text: bool) {
        match (escape(value, is_text), value) {
            (Some((key, value)), _) => self.map(1, |sink| sink.entry(&key, &value)),
            (_, Value::Array(array)) => {
                self.array(array.len(), |sink| array.iter().for_each(|item| sink.value(&item)));
            }
            (_, Value::Object(object)) => {
                self.map(object.len(), |sink| object.iter().for_each(|(k, v)| sink.entry(k, v)));
            }
            // That is no base64, so a reader that does not know the value refuses it.
            (_, Value::Blob(reference)) if is_text => {
                self.map(1, |sink| sink.entry(BYTES, &*reference.name()));
            }
            _ => self.string(BlobRef::UNRESOLVED),
        }
    }

    /// Writes a message's operations.
    fn operations(&mut self, ops: &[Operation]) {
        ops.encode(self);
    }

    fn optional(&mut self, key: &'static str, value: Option<&(impl Encode + ?Sized)>) {
        if let Some(value) = value {
            self.field(key, value);
        }
    }
}

pub(super) trait Encode {
    fn encode(&self, sink: &mut impl Sink);
}

impl Encode for Value {
    fn encode(&self, sink: &mut impl Sink) {
        sink.value(self);
    }
}

impl Encode for str {
    fn encode(&self, sink: &mut impl Sink) {
        sink.string(self);
    }
}

impl Encode for u64 {
    fn encode(&self, sink: &mut impl Sink) {
        sink.value(&(*self).into());
    }
}

impl Encode for f64 {
    fn encode(&self, sink: &mut impl Sink) {
        sink.value(&(*self).into());
    }
}

impl<T: Encode> Encode for [T] {
    fn encode(&self, sink: &mut impl Sink) {
        sink.array(self.len(), |sink| self.iter().for_each(|item| item.encode(sink)));
    }
}

impl Encode for VectorClock {
    fn encode(&self, sink: &mut impl Sink) {
        sink.map(self.len(), |sink| self.iter().for_each(|(id, count)| sink.entry(id, &count)));
    }
}

impl Encode for Operation {
    fn encode(&self, sink: &mut impl Sink) {
        let value = Some(self.value()).filter(|value| !value.is_null());
        let extras =
            [("tag", self.tag()), ("parentKey", self.parent_key()), ("targetMsgId", self.target())];
        let present = extras.iter().filter(|(_, text)| text.is_some()).count();
        sink.map(3 + usize::from(value.is_some()) + present, |sink| {
            sink.field("key", self.key());
            sink.field("otype", self.otype().as_str());
            sink.field("path", self.path());
            sink.optional("value", value);
            extras.into_iter().for_each(|(key, text)| sink.optional(key, text));
        });
    }
}

impl Encode for Message {
    fn encode(&self, sink: &mut impl Sink) {
        sink.map(6, |sink| {
            sink.field("id", self.id());
            sink.field("sessionId", self.session_id());
            sink.field("clock", self.clock());
            sink.field("lamportTime", &self.lamport_time());
            sink.field("timestamp", &self.timestamp());
            sink.name("ops");
            sink.operations(self.ops());
        });
    }
}

impl Encode for SceneNode {
    fn encode(&self, sink: &mut impl Sink) {
        let properties =
            |clashing| self.properties().filter(move |(path, _)| is_node_field(path) == clashing);
        let clashes = properties(true).count();
        let optional = usize::from(clashes > 0) + usize::from(self.is_deleted());
        sink.map(8 + self.0.properties.len() - clashes + optional, |sink| {
            sink.field("key", self.key());
            sink.field("tag", self.tag());
            sink.field("name", &*self.name());
            sink.name("children");
            sink.array(self.0.structure.children.len(), |sink| {
                self.children().for_each(|child| sink.string(child));
            });
            sink.field("clock", self.clock());
            sink.field("lamportTime", &self.lamport_time());
            sink.field("createdAt", &self.created_at());
            sink.field("updatedAt", &self.updated_at());
            properties(false).for_each(|(path, value)| sink.entry(path, value));
            if clashes > 0 {
                sink.name(PROPERTIES);
                sink.map(clashes, |sink| properties(true).for_each(|(k, v)| sink.entry(k, v)));
            }
            sink.optional("deletedAt", self.deleted_at().as_ref());
        });
    }
}

impl Encode for SceneGraph {
    fn encode(&self, sink: &mut impl Sink) {
        sink.map(2, |sink| {
            sink.name("nodes");
            sink.map(self.node_count(), |sink| {
                self.nodes().for_each(|node| sink.entry(node.key(), node));
            });
            sink.field("rootKey", self.root_key());
        });
    }
}

impl Encode for JournalEntry {
    fn encode(&self, sink: &mut impl Sink) {
        sink.map(2 + usize::from(self.is_deleted()), |sink| {
            sink.field("msg", &self.message);
            sink.field("ack", &Value::Bool(self.ack));
            sink.optional("deletedAt", self.deleted_at.as_ref());
        });
    }
}

impl Encode for EditBuffer {
    fn encode(&self, sink: &mut impl Sink) {
        sink.map(1 + usize::from(self.start_graph.is_some()), |sink| {
            sink.field("ops", &self.ops[..]);
            sink.optional("startGraph", self.start_graph.as_ref());
        });
    }
}

impl Encode for Snapshot {
    fn encode(&self, sink: &mut impl Sink) {
        let texts = Some(self.graph.texts()).filter(|all| !all.is_empty()).map(Value::from);
        sink.map(
            4 + usize::from(!self.missing.is_empty()) + usize::from(texts.is_some()),
            |sink| {
                sink.field("graph", &self.graph);
                sink.field("vectorClock", &self.vector_clock);
                sink.field("lamportTime", &self.lamport_time);
                sink.field("journalIndex", &self.journal_index);
                if !self.missing.is_empty() {
                    let runs = self.missing.iter().map(|(session, run)| {
                        [Value::from(&**session), (*run.start()).into(), (*run.end()).into()]
                    });
                    sink.field("missing", &Value::Array(runs.collect()));
                }
                sink.optional("texts", texts.as_ref());
            },
        );
    }
}

impl Encode for ClientState {
    fn encode(&self, sink: &mut impl Sink) {
        sink.map(7, |sink| {
            sink.field("sessionId", &*self.session_id);
            sink.field("graph", &self.graph);
            sink.field("journal", &self.journal[..]);
            sink.field("edits", &self.edits);
            sink.field("snapshot", &self.snapshot);
            sink.field("lamportTime", &self.lamport_time);
            sink.field("vectorClock", &self.vector_clock);
        });
    }
}
