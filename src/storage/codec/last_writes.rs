//! A node's last writes.

use super::Corrupt;
use super::columns::{Column, Reader, Writer};
use super::names::Names;
use super::traces::Traces;
use crate::collections::ordered_map::OrderedMap;
use crate::message::vector_clock::check_lamport_time;
use crate::scene::last_writes::LastWrites;

/// The tables of sessions and of fields.
type Tables<'a> = [&'a mut Names; 2];

pub(super) fn write(
    out: &mut Writer,
    op_keys: &mut Traces,
    [sessions, fields]: Tables,
    last: &LastWrites,
) {
    last.op_keys().into_iter().for_each(|op_key| op_keys.write_op_key(out, sessions, op_key));
    [last.set_at, last.guard].into_iter().for_each(|time| out.varint(Column::Integers, time));
    out.count(last.overwritten.len());
    for (path, op_key) in last.overwritten.iter() {
        fields.write(out, path);
        op_keys.write_op_key(out, sessions, &Some(op_key.clone()));
    }
}

pub(super) fn read(
    input: &mut Reader,
    op_keys: &mut Traces,
    [sessions, fields]: Tables,
) -> Result<LastWrites, Corrupt> {
    let mut last = LastWrites::default();
    let LastWrites { born, attached, cleared, updated, joined, shuffled, .. } = &mut last;
    for op_key in [born, attached, cleared, updated, joined, shuffled] {
        *op_key = op_keys.read_op_key(input, sessions)?;
    }
    for time in [&mut last.set_at, &mut last.guard] {
        *time = input.varint(Column::Integers)?;
        check_lamport_time("lastWrites", *time)?;
    }
    let (count, mut overwritten) = (input.count()?, OrderedMap::default());
    for _ in 0..count {
        let (path, op_key) = (fields.read_name(input)?, op_keys.read_op_key(input, sessions)?);
        overwritten.insert(path, op_key.ok_or_else(|| Corrupt::new("a last write has no tick"))?);
    }
    Corrupt::expect_distinct(overwritten.len(), count)?;
    Ok(LastWrites { overwritten, ..last })
}
