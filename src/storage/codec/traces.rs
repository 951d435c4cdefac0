//! The traces of a graph. A tick is spelled once, and shares its memory when it is read again.

use std::sync::Arc;

use foldhash::HashMap;

use super::Corrupt;
use super::columns::{Column, Reader, Writer, unzigzag, zigzag};
use super::names::Names;
use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::limits::check_counter;
use crate::message::SortKey;
use crate::message::ids::{Id, numbered_id, parse_id};
use crate::message::vector_clock::check_lamport_time;
use crate::scene::trace::{MissingNodeTrace, MissingNodeTraces, OpKey, Trace};

/// A tick's first number. From `FIRST_KNOWN` on, it names an earlier tick.
const NONE: u64 = 0;
const NUMBERED_ID: u64 = 1;
const TEXT_ID: u64 = 2;
const FIRST_KNOWN: u64 = 3;

/// The ticks so far, and the numbers that the next are stored against.
#[derive(Default)]
pub(super) struct Traces {
    /// Writing only: each tick's index, by its message's id and its operation.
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
    ) -> Result<Option<OpKey>, Corrupt> {
        let text = match input.varint(Column::Integers)? {
            NONE => return Ok(None),
            NUMBERED_ID => input.delta(Column::Integers, &mut self.sequence).map(|_| None)?,
            TEXT_ID => Some(input.text()?.into()),
            known => {
                self.last_index = unzigzag(known - FIRST_KNOWN, self.last_index);
                let op_key =
                    usize::try_from(self.last_index).ok().and_then(|at| self.known.get(at));
                return Ok(Some(
                    op_key.ok_or_else(|| Corrupt::unknown("tick", self.last_index))?.clone(),
                ));
            }
        };
        let session_id = sessions.read_name(input)?;
        let id = text.unwrap_or_else(|| numbered_id(&session_id, self.sequence));
        let lamport_time = input.delta(Column::Integers, &mut self.lamport_time)?;
        check_lamport_time("tick", lamport_time)?;
        check_counter("tick", self.sequence)?;
        let operation = input.delta(Column::Integers, &mut self.operation)?;
        self.known.push(OpKey(Arc::new((SortKey { lamport_time, session_id, id }, operation))));
        Ok(self.known.last().cloned())
    }

    /// `written` is the since of operations on the node's properties.
    pub(super) fn write(
        &mut self,
        out: &mut Writer,
        sessions: &mut Names,
        trace: &Trace,
        written: u64,
    ) {
        self.write_op_key(out, sessions, &trace.born);
        out.delta(Column::Integers, &mut self.written, written);
        for since in [trace.placed, trace.listed, trace.shuffled] {
            out.varint(Column::Integers, since);
        }
    }

    pub(super) fn read(
        &mut self,
        input: &mut Reader,
        sessions: &mut Names,
    ) -> Result<(Trace, u64), Corrupt> {
        let born = self.read_op_key(input, sessions)?;
        let written = input.delta(Column::Integers, &mut self.written)?;
        let mut since = || input.varint(Column::Integers);
        Ok((Trace { born, placed: since()?, listed: since()?, shuffled: since()? }, written))
    }
}

pub(super) fn write_missing(out: &mut Writer, keys: &mut Names, missing: &MissingNodeTraces) {
    let write = |out: &mut Writer, absent: &MissingNodeTrace| {
        [absent.written, absent.named]
            .iter()
            .for_each(|since| out.varint(Column::Integers, *since));
    };
    out.varint(Column::Integers, missing.untraced);
    write(out, &missing.all);
    out.count(missing.by_key.len());
    for (key, absent) in missing.by_key.iter() {
        keys.write(out, key);
        write(out, absent);
    }
}

pub(super) fn read_missing(
    input: &mut Reader,
    keys: &mut Names,
) -> Result<Arc<MissingNodeTraces>, Corrupt> {
    let read = |input: &mut Reader| -> Result<MissingNodeTrace, Corrupt> {
        Ok(MissingNodeTrace {
            written: input.varint(Column::Integers)?,
            named: input.varint(Column::Integers)?,
        })
    };
    let (untraced, all) = (input.varint(Column::Integers)?, read(input)?);
    let (count, mut by_key) = (input.count()?, OrderedMap::default());
    for _ in 0..count {
        by_key.insert(keys.read_name(input)?, read(input)?);
    }
    Corrupt::expect_distinct(by_key.len(), count)?;
    Ok(Arc::new(MissingNodeTraces { untraced, all, by_key }))
}
