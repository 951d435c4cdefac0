//! Writing graphs, patches and values as items. decode.rs reads them in the same order.

use super::coder::Coder;
use super::codes::{kind, state};
use super::columns::{Column, Writer};
use super::float_xor::FloatXor;
use super::sections::Columns;
use super::traces::write_missing;
use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::scene::{Edits, LastWrites, Patch, SceneGraph, SceneNode};
use crate::value::array::Array;
use crate::value::{BlobRef, Value};

pub(super) type Encoder = Coder<Writer>;

impl Encoder {
    pub(super) fn graph(mut self, graph: &SceneGraph) -> Vec<u8> {
        self.keys.reserve(graph.node_count());
        self.keys.write(&mut self.io, &graph.root_key().into());
        self.io.count(graph.node_count());
        graph.nodes().for_each(|node| self.node(node));
        if self.traces.is_some() {
            write_missing(&mut self.io, &mut self.keys, graph.missing());
        }
        self.io.finish()
    }

    pub(super) fn patch(mut self, patch: &Patch) -> Vec<u8> {
        self.edits(&patch.table);
        self.io.count(patch.nodes.len());
        for node in &patch.nodes {
            self.node(&node.node);
            self.edits(&node.children);
            self.edits(&node.properties);
        }
        self.io.byte(Column::Shapes, patch.missing.is_some().into());
        if let Some(missing) = &patch.missing {
            write_missing(&mut self.io, &mut self.keys, missing);
        }
        self.io.finish()
    }

    pub(super) fn lone_value(mut self, value: &Value) -> Columns {
        let field = self.fields.write(&mut self.io, &Str::default());
        self.value(value, field, &mut FloatXor::default());
        self.io.columns
    }

    fn edits(&mut self, Edits { removed, places }: &Edits) {
        self.io.count(removed.len());
        removed.iter().for_each(|key| _ = self.keys.write(&mut self.io, key));
        self.io.count(places.len());
        for (key, index) in places {
            self.keys.write(&mut self.io, key);
            self.io.count(*index);
        }
    }

    fn node(&mut self, node: &SceneNode) {
        let (out, last, structure) = (&mut self.io, &mut self.last, &*node.0.structure);
        self.keys.write(out, &structure.key);
        self.fields.write(out, &structure.tag);
        out.bytes(structure.name.as_bytes());
        out.delta(Column::Counters, &mut last.lamport_time, node.lamport_time());
        out.delta(Column::Times, &mut last.created_at, structure.created_at.to_bits());
        out.delta(Column::Times, &mut last.updated_at, node.updated_at().to_bits());
        let deleted = if node.is_deleted() { state::DELETED } else { 0 };
        let texts = node.0.texts.as_ref().map_or(0, |_| state::TEXTS);
        out.byte(
            Column::Shapes,
            deleted | texts | node.last_writes().map_or(0, |_| state::LAST_WRITES),
        );
        if let Some(time) = structure.deleted_at {
            out.delta(Column::Times, &mut last.deleted_at, time.to_bits());
        }
        self.clocks.write(out, &mut self.sessions, &structure.clock);
        if let Some(traces) = &mut self.traces {
            traces.write(out, &mut self.sessions, &structure.trace, node.0.written);
        }
        if let Some(last) = node.last_writes() {
            self.last_writes(last);
        }
        let out = &mut self.io;
        out.count(structure.children.len());
        for (child, op_key) in structure.children.iter() {
            self.keys.write(out, child);
            if let Some(traces) = &mut self.traces {
                traces.write_op_key(out, &mut self.sessions, op_key);
            }
        }
        self.members(&node.0.properties, &mut FloatXor::default());
        node.0.texts.iter().for_each(|texts| self.texts(texts));
    }

    fn last_writes(&mut self, last: &LastWrites) {
        let Self { io: out, sessions, fields, op_keys, .. } = self;
        let op_keys = op_keys.get_or_insert_default();
        last.op_keys().into_iter().for_each(|op_key| op_keys.write_op_key(out, sessions, op_key));
        [last.set_at, last.guard].into_iter().for_each(|time| out.varint(Column::Integers, time));
        out.count(last.overwritten.len());
        for (path, op_key) in last.overwritten.iter() {
            fields.write(out, path);
            op_keys.write_op_key(out, sessions, &Some(op_key.clone()));
        }
    }

    fn members(&mut self, members: &OrderedMap<Value>, xor: &mut FloatXor) {
        self.io.count(members.len());
        for (name, value) in members.iter() {
            let field = self.fields.write(&mut self.io, name);
            self.value(value, field, xor);
        }
    }

    /// `field` is the index of the nearest name above the value.
    pub(super) fn value(&mut self, value: &Value, field: usize, xor: &mut FloatXor) {
        match value {
            Value::Null => self.kind(kind::NULL),
            Value::Bool(false) => self.kind(kind::FALSE),
            Value::Bool(true) => self.kind(kind::TRUE),
            Value::Int(int) => {
                self.kind(if value.as_i64().is_some() { kind::SIGNED } else { kind::UNSIGNED });
                self.io.delta(Column::Integers, self.fields.register(field), int.get() as u64);
            }
            Value::Float(float) => {
                self.kind(kind::FLOAT);
                self.io.floats([xor.encode(*float)].into_iter());
            }
            Value::String(text) => {
                self.kind(kind::STRING);
                self.io.bytes(text.to_str().as_bytes());
            }
            Value::Bytes(bytes) => {
                self.kind(kind::BYTES);
                self.io.bytes(bytes);
            }
            Value::Array(array) => self.array(array, field, xor),
            Value::Blob(reference) => self.reference(reference),
            Value::Object(object) => {
                self.kind(kind::OBJECT);
                self.members(&object.0, xor);
            }
            Value::Tensor(tensor) => {
                self.kind(kind::TENSOR);
                self.io.byte(Column::Shapes, tensor.dtype().code());
                self.io.count(tensor.shape().len());
                tensor.shape().iter().for_each(|len| self.io.count(*len));
                self.kind(kind::BYTES);
                self.io.bytes(tensor.data());
            }
        }
    }

    fn array(&mut self, array: &Array, field: usize, xor: &mut FloatXor) {
        let packed = array.packed();
        let all_floats =
            packed.is_some() || array.borrowed().all(|v| matches!(*v, Value::Float(_)));
        self.kind(if all_floats { kind::FLOATS } else { kind::ARRAY });
        self.io.count(array.len());
        if let Some(floats) = packed {
            self.io.floats(floats.iter().map(|float| xor.encode(*float)));
        } else if all_floats {
            self.io.floats(array.iter().filter_map(|item| Some(xor.encode(item.as_f64()?))));
        } else {
            array.borrowed().for_each(|item| self.value(&item, field, xor));
        }
    }

    fn reference(&mut self, BlobRef { hash, size, pack, span }: &BlobRef) {
        self.kind(kind::REFERENCE);
        self.io.bytes(hash);
        for number in [*size, *pack, span.start, span.end - span.start] {
            self.io.varint(Column::Integers, number);
        }
    }

    fn kind(&mut self, kind: u8) {
        self.io.byte(Column::Shapes, kind);
    }
}
