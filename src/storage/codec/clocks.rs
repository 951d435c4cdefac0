//! Vector clocks. A long one is stored as its changes from a recent one, and shares that one's
//! memory when it is read.

use smallvec::SmallVec;

use super::bytes::{Corrupt, Result};
use super::columns::{Column, Reader, Writer};
use super::names::Names;
use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::limits::check_counter;
use crate::message::VectorClock;

/// A clock with more entries than this is long.
const SHORT: u64 = 16;
/// How many long clocks are remembered. Each writer lists the sessions in an order of its own.
const RECENT: usize = 8;
/// A count of entries from this value up is instead the index of a recent clock.
const FIRST_RECENT: u64 = 1 << 32;

struct Recent {
    clock: VectorClock,
    /// If it was read in full: each session's index among the names, and its count.
    entries: Vec<(usize, u64)>,
}

/// A clock as it was read. It is built only if its message is not skipped.
pub(super) enum LazyClock {
    /// Each session's index among the names, and its count.
    Short(SmallVec<[(usize, u64); 4]>),
    Long(VectorClock),
}

impl LazyClock {
    #[inline(always)]
    pub(super) fn build(self, sessions: &Names) -> Result<VectorClock> {
        let entries = match self {
            Self::Short(entries) => entries,
            Self::Long(clock) => return Ok(clock),
        };
        let mut clock = OrderedMap::with_capacity(entries.len());
        entries.iter().for_each(|(at, count)| clock.insert(sessions.name(*at).clone(), *count));
        Corrupt::expect_distinct(clock.len(), entries.len() as u64)?;
        Ok(VectorClock(clock))
    }
}

/// The long clocks so far, the latest first.
#[derive(Default)]
pub(super) struct Clocks(Vec<Recent>);

fn write_entry(out: &mut Writer, sessions: &mut Names, session: &Str, count: u64) {
    let session = sessions.write(out, session);
    out.delta(Column::Counters, sessions.register(session), count);
}

#[inline(always)]
fn read_entry(input: &mut Reader, sessions: &mut Names) -> Result<(usize, u64)> {
    let session = sessions.read(input)?;
    let count = input.delta(Column::Counters, sessions.register(session))?;
    check_counter("clock", count)?;
    Ok((session, count))
}

impl Clocks {
    fn remember(&mut self, clock: &VectorClock, entries: Vec<(usize, u64)>) {
        self.0.truncate(RECENT - 1);
        self.0.insert(0, Recent { clock: clock.clone(), entries });
    }

    #[inline]
    pub(super) fn write(&mut self, out: &mut Writer, sessions: &mut Names, clock: &VectorClock) {
        let is_long = clock.len() as u64 > SHORT;
        if !is_long || !self.write_changes(out, sessions, clock) {
            out.varint(Column::Sessions, clock.len() as u64);
            clock.0.iter().for_each(|(session, count)| write_entry(out, sessions, session, *count));
        }
        if is_long {
            self.remember(clock, Vec::new());
        }
    }

    /// Returns false if no recent clock lists the sessions that `clock` starts with.
    fn write_changes(
        &mut self,
        out: &mut Writer,
        sessions: &mut Names,
        clock: &VectorClock,
    ) -> bool {
        let first = |clock: &VectorClock| clock.0.iter().next().map(|(session, _)| session.clone());
        for index in 0..self.0.len() {
            let recent = &self.0[index].clock;
            if recent.len() > clock.len() || first(recent) != first(clock) {
                continue;
            }
            let changes = clock.0.changes_from(&recent.0, u64::eq);
            if changes.removed.is_empty() && changes.places.is_empty() {
                out.varint(Column::Sessions, FIRST_RECENT + index as u64);
                out.varint(Column::Sessions, changes.put.len() as u64);
                changes.put.iter().for_each(|put| write_entry(out, sessions, put.key, *put.new));
                self.0.remove(index);
                return true;
            }
        }
        false
    }

    #[inline(always)]
    pub(super) fn read(&mut self, input: &mut Reader, sessions: &mut Names) -> Result<LazyClock> {
        let len = input.varint(Column::Sessions)?;
        if len > SHORT {
            return self.read_long(len, input, sessions).map(LazyClock::Long);
        }
        let mut entries = SmallVec::new();
        for _ in 0..len {
            entries.push(read_entry(input, sessions)?);
        }
        Ok(LazyClock::Short(entries))
    }

    #[inline(never)]
    fn read_long(
        &mut self,
        len: u64,
        input: &mut Reader,
        sessions: &mut Names,
    ) -> Result<VectorClock> {
        if let Some(index) = len.checked_sub(FIRST_RECENT) {
            if index >= self.0.len() as u64 {
                return Err(Corrupt::unknown("recent clock", index));
            }
            let mut clock = self.0.remove(index as usize).clock;
            for _ in 0..input.varint(Column::Sessions)? {
                let (session, count) = read_entry(input, sessions)?;
                clock.0.insert(sessions.name(session).clone(), count);
            }
            self.remember(&clock, Vec::new());
            return Ok(clock);
        }
        // Format 1 spells out every clock, even one that 50,000 nodes have in common.
        let entries = (0..len).map(|_| read_entry(input, sessions));
        let entries = entries.collect::<Result<Vec<_>>>()?;
        let starts_alike = |recent: &&Recent| {
            (1..=entries.len()).contains(&recent.entries.len())
                && recent.entries.iter().zip(&entries).all(|(old, new)| old.0 == new.0)
        };
        let alike = self.0.iter().find(starts_alike);
        let mut clock = alike.map(|recent| recent.clock.clone()).unwrap_or_default();
        let old = alike.map_or(&[][..], |recent| &recent.entries);
        for (index, entry) in entries.iter().enumerate() {
            if old.get(index) != Some(entry) {
                clock.0.insert(sessions.name(entry.0).clone(), entry.1);
            }
        }
        Corrupt::expect_distinct(clock.len(), len)?;
        self.remember(&clock, entries);
        Ok(clock)
    }
}
