//! Messages, nodes and values as items. `decode` reads them in the same order.

use super::clocks::Clocks;
use super::columns::{Column, Columns, Writer};
use super::float_xor::{FloatXor, LastFloats};
use super::names::Names;
use super::traces::{Traces, write_missing};
use super::{Packing, Registers, extra, head, kind, last_writes, state};
use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::message::Message;
use crate::message::ids::Id;
use crate::message::operation::{Extras, Operation};
use crate::scene::graph::SceneGraph;
use crate::scene::node::SceneNode;
use crate::scene::patch::{Edits, Patch};
use crate::value::Value;
use crate::value::array::Array;
use crate::value::blob_ref::BlobRef;

pub(super) struct Encoder {
    out: Writer,
    sessions: Names,
    keys: Names,
    fields: Names,
    clocks: Clocks,
    last: Registers,
    /// `None` if the layout has none.
    traces: Option<Box<Traces>>,
    /// The ticks of last writes, once a node has any.
    last_writes: Option<Box<Traces>>,
}

impl Encoder {
    pub(super) fn new(out: Writer) -> Self {
        let [sessions, keys, fields] = Names::tables();
        Self {
            out,
            sessions,
            keys,
            fields,
            clocks: Clocks::default(),
            last: Registers::default(),
            traces: None,
            last_writes: None,
        }
    }

    pub(super) fn traced(self) -> Self {
        Self { traces: Some(Box::default()), ..self }
    }

    pub(super) fn messages<'a>(
        mut self,
        messages: impl Iterator<Item = &'a Message>,
        packing: Packing,
    ) -> Vec<u8> {
        let mut last_floats = LastFloats::new(packing);
        messages.for_each(|message| self.message(message, &mut last_floats));
        self.out.byte(Column::Sessions, head::END);
        self.out.finish()
    }

    pub(super) fn graph(mut self, graph: &SceneGraph) -> Vec<u8> {
        self.keys.reserve(graph.node_count());
        self.keys.write(&mut self.out, &graph.root_key().into());
        self.out.count(graph.node_count());
        graph.nodes().for_each(|node| self.node(node));
        if self.traces.is_some() {
            write_missing(&mut self.out, &mut self.keys, graph.missing());
        }
        self.out.finish()
    }

    pub(super) fn patch(mut self, patch: &Patch) -> Vec<u8> {
        self.edits(&patch.table);
        self.out.count(patch.nodes.len());
        for node in &patch.nodes {
            self.node(&node.node);
            self.edits(&node.children);
            self.edits(&node.properties);
        }
        self.out.byte(Column::Shapes, patch.missing.is_some().into());
        patch
            .missing
            .iter()
            .for_each(|missing| write_missing(&mut self.out, &mut self.keys, missing));
        self.out.finish()
    }

    pub(super) fn lone_value(mut self, value: &Value) -> Columns {
        let field = self.fields.write(&mut self.out, &Str::default());
        self.value(value, field, &mut FloatXor::default());
        self.out.into_columns()
    }

    fn edits(&mut self, Edits { removed, places }: &Edits) {
        self.out.count(removed.len());
        removed.iter().for_each(|key| _ = self.keys.write(&mut self.out, key));
        self.out.count(places.len());
        for (key, index) in places {
            self.keys.write(&mut self.out, key);
            self.out.count(*index);
        }
    }

    fn message(&mut self, message: &Message, last_floats: &mut LastFloats) {
        let (out, key) = (&mut self.out, message.key());
        match message.parsed_id() {
            Id::Numbered(prefix, sequence) if prefix == key.session_id => {
                out.byte(Column::Sessions, head::NUMBERED_ID);
                let session = self.sessions.write(out, &key.session_id);
                out.delta(Column::Counters, self.sessions.register(session), sequence);
            }
            _ => {
                out.byte(Column::Sessions, head::TEXT_ID);
                self.sessions.write(out, &key.session_id);
                out.bytes(key.id.as_bytes());
            }
        }
        out.delta(Column::Counters, &mut self.last.lamport_time, key.lamport_time);
        out.delta(Column::Times, &mut self.last.timestamp, message.timestamp().to_bits());
        self.clocks.write(out, &mut self.sessions, message.clock());
        self.out.count(message.ops().len());
        message.ops().iter().for_each(|op| self.operation(op, last_floats));
    }

    fn operation(&mut self, op: &Operation, last_floats: &mut LastFloats) {
        self.out.varint(Column::Shapes, op.otype as u64);
        let key = self.keys.write(&mut self.out, &op.key);
        let path = self.fields.write(&mut self.out, &op.path);
        match &op.extras {
            Some(extras) => self.extras(extras),
            None => self.out.byte(Column::Shapes, 0),
        }
        self.value(&op.value, path, &mut last_floats.of(key, path));
    }

    fn extras(&mut self, Extras { tag, parent_key, target }: &Extras) {
        let fields = [(tag, extra::TAG), (parent_key, extra::PARENT), (target, extra::TARGET)];
        let present = fields.iter().filter(|(field, _)| field.is_some()).map(|(_, bit)| bit);
        self.out.byte(Column::Shapes, present.sum());
        if let Some(tag) = tag {
            self.fields.write(&mut self.out, tag);
        }
        if let Some(key) = parent_key {
            self.keys.write(&mut self.out, key);
        }
        if let Some(id) = target {
            self.out.bytes(id.as_bytes());
        }
    }

    fn node(&mut self, node: &SceneNode) {
        let (out, last, structure) = (&mut self.out, &mut self.last, &*node.0.structure);
        self.keys.write(out, &structure.key);
        self.fields.write(out, &structure.tag);
        out.bytes(structure.name.as_bytes());
        out.delta(Column::Counters, &mut last.lamport_time, node.lamport_time());
        out.delta(Column::Times, &mut last.created_at, structure.created_at.to_bits());
        out.delta(Column::Times, &mut last.updated_at, node.updated_at().to_bits());
        let deleted = if node.is_deleted() { state::DELETED } else { 0 };
        out.byte(Column::Shapes, deleted | node.last_writes().map_or(0, |_| state::LAST_WRITES));
        if let Some(time) = structure.deleted_at {
            out.delta(Column::Times, &mut last.deleted_at, time.to_bits());
        }
        self.clocks.write(out, &mut self.sessions, &structure.clock);
        if let Some(traces) = &mut self.traces {
            traces.write(out, &mut self.sessions, &structure.trace, node.0.written);
        }
        if let Some(last) = node.last_writes() {
            let op_keys = self.last_writes.get_or_insert_default();
            last_writes::write(out, op_keys, [&mut self.sessions, &mut self.fields], last);
        }
        out.count(structure.children.len());
        for (child, op_key) in structure.children.iter() {
            self.keys.write(out, child);
            if let Some(traces) = &mut self.traces {
                traces.write_op_key(out, &mut self.sessions, op_key);
            }
        }
        self.members(&node.0.properties, &mut FloatXor::default());
    }

    fn members(&mut self, members: &OrderedMap<Value>, xor: &mut FloatXor) {
        self.out.count(members.len());
        for (name, value) in members.iter() {
            let field = self.fields.write(&mut self.out, name);
            self.value(value, field, xor);
        }
    }

    /// `field` is the index of the nearest name above the value.
    fn value(&mut self, value: &Value, field: usize, xor: &mut FloatXor) {
        match value {
            Value::Null => self.kind(kind::NULL),
            Value::Bool(false) => self.kind(kind::FALSE),
            Value::Bool(true) => self.kind(kind::TRUE),
            Value::Int(int) => {
                self.kind(if value.as_i64().is_some() { kind::SIGNED } else { kind::UNSIGNED });
                self.out.delta(Column::Integers, self.fields.register(field), int.get() as u64);
            }
            Value::Float(float) => {
                self.kind(kind::FLOAT);
                self.out.floats([xor.encode(*float)].into_iter());
            }
            Value::String(text) => {
                self.kind(kind::STRING);
                self.out.bytes(text.to_str().as_bytes());
            }
            Value::Bytes(bytes) => {
                self.kind(kind::BYTES);
                self.out.bytes(bytes);
            }
            Value::Array(array) => self.array(array, field, xor),
            Value::Blob(reference) => self.reference(reference),
            Value::Object(object) => {
                self.kind(kind::OBJECT);
                self.members(&object.0, xor);
            }
            Value::Tensor(tensor) => {
                self.kind(kind::TENSOR);
                self.out.byte(Column::Shapes, tensor.dtype().code());
                self.out.count(tensor.shape().len());
                tensor.shape().iter().for_each(|len| self.out.count(*len));
                self.value(&Value::Bytes(tensor.shared_data().clone()), field, xor);
            }
        }
    }

    fn array(&mut self, array: &Array, field: usize, xor: &mut FloatXor) {
        let packed = array.packed();
        let all_floats = packed.is_some() || array.iter().all(|v| matches!(v, Value::Float(_)));
        self.kind(if all_floats { kind::FLOATS } else { kind::ARRAY });
        self.out.count(array.len());
        if let Some(floats) = packed {
            self.out.floats(floats.iter().map(|float| xor.encode(*float)));
        } else if all_floats {
            self.out.floats(array.iter().filter_map(|item| Some(xor.encode(item.as_f64()?))));
        } else {
            array.iter().for_each(|item| self.value(&item, field, xor));
        }
    }

    fn reference(&mut self, BlobRef { hash, size, pack, span }: &BlobRef) {
        self.kind(kind::REFERENCE);
        self.out.bytes(hash);
        for number in [*size, *pack, span.start, span.end - span.start] {
            self.out.varint(Column::Integers, number);
        }
    }

    fn kind(&mut self, kind: u8) {
        self.out.byte(Column::Shapes, kind);
    }
}
