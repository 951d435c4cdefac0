//! Reading graphs, patches and values, in the order in which encode.rs wrote their items.

use std::sync::Arc;

use smallvec::SmallVec;

use super::bytes::{Corrupt, Result};
use super::coder::Coder;
use super::codes::{kind, state};
use super::columns::{Column, Reader};
use super::float_xor::FloatXor;
use super::traces::read_missing;
use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::limits::{
    MAX_DIMENSIONS, MAX_PROPERTY_NESTING, check_counter, too_deep, too_many_dimensions,
};
use crate::message::vector_clock::check_lamport_time;
use crate::scene::{
    Edits, LastWrites, MissingNodeTraces, NodeData, NodePatch, Patch, SceneGraph, SceneNode,
    Structure,
};
use crate::value::array::Array;
use crate::value::object::Object;
use crate::value::{BlobRef, Dtype, Tensor, Value};

type Shape = SmallVec<[usize; 4]>;

pub(super) type Decoder<'a> = Coder<Reader<'a>>;

impl<'a> Decoder<'a> {
    pub(super) fn graph(mut self) -> Result<SceneGraph> {
        let mut graph = SceneGraph::from_nodes(self.keys.read_name(&mut self.io)?, []);
        let count = self.io.count()?;
        for _ in 0..count {
            graph.set_node(self.node()?);
        }
        Corrupt::expect_distinct(graph.node_count(), count)?;
        graph.set_missing(match self.traces {
            Some(_) => read_missing(&mut self.io, &mut self.keys)?,
            None => Arc::new(MissingNodeTraces::unknown()),
        });
        self.io.finish().map(|()| graph)
    }

    pub(super) fn patch(mut self) -> Result<Patch> {
        let (table, mut nodes) = (self.edits()?, Vec::new());
        for _ in 0..self.io.count()? {
            nodes.push(NodePatch {
                node: self.node()?,
                children: self.edits()?,
                properties: self.edits()?,
            });
        }
        let missing = match self.io.byte(Column::Shapes)? {
            0 => None,
            1 => Some(read_missing(&mut self.io, &mut self.keys)?),
            other => return Err(Corrupt::unknown("end of a patch", other)),
        };
        self.io.finish().map(|()| Patch { table, nodes, missing })
    }

    /// Also returns whether it has blob references.
    pub(super) fn lone_value(mut self) -> Result<(Value, bool)> {
        let field = self.fields.read(&mut self.io)?;
        let value = self.value(field, MAX_PROPERTY_NESTING, &mut FloatXor::default())?;
        self.io.finish().map(|()| (value, self.has_refs))
    }

    fn edits(&mut self) -> Result<Edits> {
        let (input, keys) = (&mut self.io, &mut self.keys);
        let removed = (0..input.count()?).map(|_| keys.read_name(input)).collect::<Result<_>>()?;
        let places = (0..input.count()?).map(|_| {
            Ok((keys.read_name(input)?, usize::try_from(input.count()?).unwrap_or(usize::MAX)))
        });
        Ok(Edits { removed, places: places.collect::<Result<_>>()? })
    }

    fn node(&mut self) -> Result<SceneNode> {
        let (input, last) = (&mut self.io, &mut self.last);
        let key = self.keys.read_name(input)?;
        let tag = self.fields.read_name(input)?;
        let name = input.text()?.into();
        let lamport_time = input.delta(Column::Counters, &mut last.lamport_time)?;
        let created_at = f64::from_bits(input.delta(Column::Times, &mut last.created_at)?);
        let updated_at = f64::from_bits(input.delta(Column::Times, &mut last.updated_at)?);
        let state = input.byte(Column::Shapes)?;
        if state & !(state::DELETED | state::LAST_WRITES | state::TEXTS) != 0 {
            return Err(Corrupt::unknown("state of a node", state));
        }
        let deleted =
            (state & state::DELETED != 0).then(|| input.delta(Column::Times, &mut last.deleted_at));
        let deleted_at = deleted.transpose()?.map(f64::from_bits);
        let clock = self.clocks.read(input, &mut self.sessions)?.build(&self.sessions)?;
        let traced = self.traces.as_mut().map(|traces| traces.read(input, &mut self.sessions));
        let (trace, written) = traced.transpose()?.unwrap_or_default();
        let last_writes = (state & state::LAST_WRITES != 0).then(|| self.last_writes());
        let last_writes = last_writes.transpose()?.map(Arc::new);
        let count = self.io.count()?;
        let children = self.map(count, |Self { io: input, keys, sessions, traces, .. }| {
            let child = keys.read_name(input)?;
            Ok((child, traces.as_mut().map_or(Ok(None), |t| t.read_op_key(input, sessions))?))
        })?;
        let properties = self.members(MAX_PROPERTY_NESTING, &mut FloatXor::default())?;
        let texts = (state & state::TEXTS != 0).then(|| self.texts()).transpose()?;
        let texts = texts.filter(|texts| texts.len() > 0).map(Arc::new);

        let structure = Arc::new(Structure {
            key,
            tag,
            name,
            children,
            clock,
            created_at,
            deleted_at,
            trace,
            last_writes,
        });
        let node = SceneNode(Arc::new(NodeData {
            structure,
            lamport_time,
            updated_at,
            properties,
            written,
            texts,
        }));
        node.validate_without_clock()?;
        Ok(node)
    }

    fn last_writes(&mut self) -> Result<LastWrites> {
        let Self { io: input, sessions, fields, op_keys, .. } = self;
        let (op_keys, mut last) = (op_keys.get_or_insert_default(), LastWrites::default());
        let LastWrites { born, attached, cleared, updated, joined, shuffled, .. } = &mut last;
        for op_key in [born, attached, cleared, updated, joined, shuffled] {
            *op_key = op_keys.read_op_key(input, sessions)?;
        }
        for time in [&mut last.set_at, &mut last.guard] {
            *time = input.varint(Column::Integers)?;
            check_lamport_time("lastWrites", *time)?;
        }
        let count = input.count()?;
        for _ in 0..count {
            let (path, op_key) = (fields.read_name(input)?, op_keys.read_op_key(input, sessions)?);
            let op_key = op_key.ok_or_else(|| Corrupt::new("a last write has no operation key"))?;
            last.overwritten.insert(path, op_key);
        }
        Corrupt::expect_distinct(last.overwritten.len(), count).map(|()| last)
    }

    #[inline(always)]
    pub(super) fn map<V: Clone>(
        &mut self,
        count: u64,
        mut entry: impl FnMut(&mut Self) -> Result<(Str, V)>,
    ) -> Result<OrderedMap<V>> {
        let mut map = OrderedMap::with_capacity(count as usize);
        for _ in 0..count {
            let (name, value) = entry(self)?;
            map.insert(name, value);
        }
        Corrupt::expect_distinct(map.len(), count)?;
        Ok(map)
    }

    fn members(&mut self, levels: usize, xor: &mut FloatXor) -> Result<OrderedMap<Value>> {
        let count = self.io.count()?;
        self.map(count, |this| {
            let field = this.fields.read(&mut this.io)?;
            let value = this.value(field, levels, xor)?;
            Ok((this.fields.name(field).clone(), value))
        })
    }

    /// `field` is the index of the nearest name above the value, which may nest `levels` deep.
    pub(super) fn value(
        &mut self,
        field: usize,
        levels: usize,
        xor: &mut FloatXor,
    ) -> Result<Value> {
        let inner = || levels.checked_sub(1).ok_or_else(|| too_deep("value"));
        Ok(match self.io.byte(Column::Shapes)? {
            kind::NULL => Value::Null,
            kind::FALSE => Value::Bool(false),
            kind::TRUE => Value::Bool(true),
            kind::SIGNED => (self.integer(field)? as i64).into(),
            kind::UNSIGNED => self.integer(field)?.into(),
            kind::FLOAT => Value::Float(xor.decode(self.io.floats(1)?[0])),
            kind::STRING => self.io.text()?.into(),
            kind::BYTES => Value::bytes(self.io.bytes()?),
            kind::ARRAY => Value::Array(self.array(field, inner()?, xor)?),
            kind::FLOATS => Value::Array(self.floats(xor)?),
            kind::OBJECT => Value::Object(Object(Arc::new(self.members(inner()?, xor)?))),
            kind::TENSOR => Value::Tensor(self.tensor()?),
            kind::REFERENCE => {
                self.has_refs = true;
                Value::from(self.reference()?)
            }
            other => return Err(Corrupt::unknown("kind of value", other)),
        })
    }

    /// Skips a value. Its integers and names must still be read, since other nodes' are stored
    /// relative to them.
    pub(super) fn skip_value(&mut self, field: usize, levels: usize) -> Result<()> {
        let inner = || levels.checked_sub(1).ok_or_else(|| too_deep("value"));
        match self.io.byte(Column::Shapes)? {
            kind::NULL | kind::FALSE | kind::TRUE => Ok(()),
            kind::SIGNED | kind::UNSIGNED => self.integer(field).map(drop),
            kind::FLOAT => self.io.floats(1).map(drop),
            kind::STRING | kind::BYTES => self.io.bytes().map(drop),
            kind::ARRAY => (0..self.io.count()?).try_for_each(|_| self.skip_value(field, inner()?)),
            kind::FLOATS => self.io.count().and_then(|count| self.io.floats(count)).map(drop),
            kind::OBJECT => (0..self.io.count()?).try_for_each(|_| {
                let field = self.fields.read(&mut self.io)?;
                self.skip_value(field, inner()?)
            }),
            kind::TENSOR => self.tensor_parts().map(drop),
            kind::REFERENCE => self.reference().map(drop),
            other => Err(Corrupt::unknown("kind of value", other)),
        }
    }

    fn reference(&mut self) -> Result<BlobRef> {
        let hash = self.io.bytes()?.try_into();
        let hash = hash.map_err(|_| Corrupt::new("a hash is not 32 bytes long"))?;
        let mut number = || -> Result<u64> {
            let number = self.io.varint(Column::Integers)?;
            Ok(check_counter("reference", number).map(|()| number)?)
        };
        let (size, pack, start) = (number()?, number()?, number()?);
        Ok(BlobRef { hash, size, pack, span: start..start + number()? })
    }

    fn tensor(&mut self) -> Result<Tensor> {
        let (dtype, shape, data) = self.tensor_parts()?;
        Ok(Tensor::copy_of(dtype, &shape, data)?)
    }

    fn tensor_parts(&mut self) -> Result<(Dtype, Shape, &'a [u8])> {
        let code = self.io.byte(Column::Shapes)?;
        let dtype = Dtype::from_code(code).ok_or_else(|| Corrupt::unknown("dtype", code))?;
        let dimensions = self.io.count()?;
        if dimensions > MAX_DIMENSIONS as u64 {
            return Err(too_many_dimensions(dimensions).into());
        }
        let length = |_| Ok(usize::try_from(self.io.count()?).unwrap_or(usize::MAX));
        let shape = (0..dimensions).map(length).collect::<Result<_>>()?;
        // Calling `value` here could recurse without limit, since a tensor is no level of nesting.
        match self.io.byte(Column::Shapes)? {
            kind::BYTES => Ok((dtype, shape, self.io.bytes()?)),
            other => Err(Corrupt::unknown("kind of a tensor's data", other)),
        }
    }

    fn integer(&mut self, field: usize) -> Result<u64> {
        self.io.delta(Column::Integers, self.fields.register(field))
    }

    fn array(&mut self, field: usize, levels: usize, xor: &mut FloatXor) -> Result<Array> {
        (0..self.io.count()?).map(|_| self.value(field, levels, xor)).collect()
    }

    fn floats(&mut self, xor: &mut FloatXor) -> Result<Array> {
        let count = self.io.count()?;
        let floats = self.io.floats(count)?.iter().map(|stored| xor.decode(*stored));
        Ok(Array::from_packed(floats.collect()))
    }
}
