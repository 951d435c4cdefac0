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
    ticks: &mut Traces,
    [sessions, fields]: Tables,
    last: &LastWrites,
) {
    last.ticks().into_iter().for_each(|tick| ticks.write_tick(out, sessions, tick));
    [last.set_at, last.guard].into_iter().for_each(|time| out.varint(Column::Integers, time));
    out.count(last.overwritten.len());
    for (path, tick) in last.overwritten.iter() {
        fields.write(out, path);
        ticks.write_tick(out, sessions, &Some(tick.clone()));
    }
}

pub(super) fn read(
    input: &mut Reader,
    ticks: &mut Traces,
    [sessions, fields]: Tables,
) -> Result<LastWrites, Corrupt> {
    let mut last = LastWrites::default();
    let LastWrites { born, attached, cleared, updated, joined, shuffled, .. } = &mut last;
    for tick in [born, attached, cleared, updated, joined, shuffled] {
        *tick = ticks.read_tick(input, sessions)?;
    }
    for time in [&mut last.set_at, &mut last.guard] {
        *time = input.varint(Column::Integers)?;
        check_lamport_time("lastWrites", *time)?;
    }
    let (count, mut overwritten) = (input.count()?, OrderedMap::default());
    for _ in 0..count {
        let (path, tick) = (fields.read_name(input)?, ticks.read_tick(input, sessions)?);
        overwritten.insert(path, tick.ok_or_else(|| Corrupt::new("a last write has no tick"))?);
    }
    Corrupt::expect_distinct(overwritten.len(), count)?;
    Ok(LastWrites { overwritten, ..last })
}
