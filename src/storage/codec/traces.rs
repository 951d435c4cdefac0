//! The traces of a graph's nodes. An operation key is spelled once, and later uses share its
//! memory.

use std::sync::Arc;

use foldhash::HashMap;

use super::bytes::{Corrupt, Result, unzigzag, zigzag};
use super::columns::{Column, Reader, Writer};
use super::names::Names;
use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::limits::check_counter;
use crate::message::ids::{numbered_id, parse_id};
use crate::message::vector_clock::check_lamport_time;
use crate::message::{Id, SortKey};
use crate::scene::{MissingNodeTrace, MissingNodeTraces, OpKey, Trace};

/// An operation key's first number. From `FIRST_KNOWN` on, it refers to an earlier key.
const NONE: u64 = 0;
const NUMBERED_ID: u64 = 1;
const TEXT_ID: u64 = 2;
const FIRST_KNOWN: u64 = 3;

/// The operation keys so far, and the numbers that the next ones are stored as differences from.
#[derive(Default)]
pub(super) struct Traces {
    /// Writing only: each key's index, by its message's id and the operation's index there.
    indexes: HashMap<(Str, u64), u64>,
    /// Reading only.
    known: Vec<OpKey>,
    last_index: u64,
    lamport_time: u64,
    sequence: u64,
    operation: u64,
    written: u64,
}

impl Traces {
    pub(super) fn write_op_key(
        &mut self,
        out: &mut Writer,
        sessions: &mut Names,
        op_key: &Option<OpKey>,
    ) {
        let Some((key, operation)) = op_key.as_ref().map(|op_key| &*op_key.0) else {
            return out.varint(Column::Integers, NONE);
        };
        let count = self.indexes.len() as u64;
        let index = *self.indexes.entry((key.id.clone(), *operation)).or_insert(count);
        if index < count {
            let base = std::mem::replace(&mut self.last_index, index);
            return out.varint(Column::Integers, FIRST_KNOWN + zigzag(index, base));
        }
        match parse_id(&key.id) {
            Id::Numbered(prefix, sequence) if prefix == key.session_id => {
                out.varint(Column::Integers, NUMBERED_ID);
                out.delta(Column::Integers, &mut self.sequence, sequence);
            }
            _ => {
                out.varint(Column::Integers, TEXT_ID);
                out.bytes(key.id.as_bytes());
            }
        }
        sessions.write(out, &key.session_id);
        out.delta(Column::Integers, &mut self.lamport_time, key.lamport_time);
        out.delta(Column::Integers, &mut self.operation, *operation);
    }

    pub(super) fn read_op_key(
        &mut self,
        input: &mut Reader,
        sessions: &mut Names,
    ) -> Result<Option<OpKey>> {
        let text = match input.varint(Column::Integers)? {
            NONE => return Ok(None),
            NUMBERED_ID => input.delta(Column::Integers, &mut self.sequence).map(|_| None)?,
            TEXT_ID => Some(input.text()?.into()),
            known => {
                self.last_index = unzigzag(known - FIRST_KNOWN, self.last_index);
                let index = usize::try_from(self.last_index).unwrap_or(usize::MAX);
                let unknown = || Corrupt::unknown("operation key", self.last_index);
                return self.known.get(index).cloned().ok_or_else(unknown).map(Some);
            }
        };
        let session_id = sessions.read_name(input)?;
        let id = text.unwrap_or_else(|| numbered_id(&session_id, self.sequence));
        let lamport_time = input.delta(Column::Integers, &mut self.lamport_time)?;
        check_lamport_time("operation key", lamport_time)?;
        check_counter("operation key", self.sequence)?;
        let operation = input.delta(Column::Integers, &mut self.operation)?;
        self.known.push(OpKey(Arc::new((SortKey { lamport_time, session_id, id }, operation))));
        Ok(self.known.last().cloned())
    }

    /// `written` is the Lamport bound of the operations on the node's properties.
    pub(super) fn write(
        &mut self,
        out: &mut Writer,
        sessions: &mut Names,
        trace: &Trace,
        written: u64,
    ) {
        self.write_op_key(out, sessions, &trace.born);
        out.delta(Column::Integers, &mut self.written, written);
        for bound in [trace.placed, trace.listed, trace.shuffled] {
            out.varint(Column::Integers, bound);
        }
    }

    pub(super) fn read(
        &mut self,
        input: &mut Reader,
        sessions: &mut Names,
    ) -> Result<(Trace, u64)> {
        let born = self.read_op_key(input, sessions)?;
        let written = input.delta(Column::Integers, &mut self.written)?;
        let mut bound = || input.varint(Column::Integers);
        Ok((Trace { born, placed: bound()?, listed: bound()?, shuffled: bound()? }, written))
    }
}

pub(super) fn write_missing(out: &mut Writer, keys: &mut Names, missing: &MissingNodeTraces) {
    let write = |out: &mut Writer, trace: &MissingNodeTrace| {
        out.varint(Column::Integers, trace.written);
        out.varint(Column::Integers, trace.named);
    };
    out.varint(Column::Integers, missing.untraced);
    write(out, &missing.all);
    out.count(missing.by_key.len());
    for (key, trace) in missing.by_key.iter() {
        keys.write(out, key);
        write(out, trace);
    }
}

pub(super) fn read_missing(input: &mut Reader, keys: &mut Names) -> Result<Arc<MissingNodeTraces>> {
    let read = |input: &mut Reader| -> Result<MissingNodeTrace> {
        let mut bound = || input.varint(Column::Integers);
        Ok(MissingNodeTrace { written: bound()?, named: bound()? })
    };
    let (untraced, all) = (input.varint(Column::Integers)?, read(input)?);
    let (count, mut by_key) = (input.count()?, OrderedMap::default());
    for _ in 0..count {
        by_key.insert(keys.read_name(input)?, read(input)?);
    }
    Corrupt::expect_distinct(by_key.len(), count)?;
    Ok(Arc::new(MissingNodeTraces { untraced, all, by_key }))
}
