//! The stored types that several files share, and the only use of bincode.
//!
//! Strings and bytes are decoded by borrowing them, so a claimed length never allocates. No stored
//! type is recursive.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::collections::Str;
use crate::collections::sequences::Run;
use crate::ledger::{Age, Arrival, DivergenceCause, LogTip, Reading, Record};
use crate::limits::MAX_COUNTER;
use crate::message::{Id, IdSet, Message, SortKey, VectorClock};
use crate::order::{UndoFlag, UndoOrder, UndoTarget};
use crate::storage::codec::{Packing, decode_messages, decode_messages_on, encode_messages};

/// The result of decoding. The error says what is wrong with the bytes.
pub(crate) type Decoded<T> = Result<T, String>;

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    // Only a sequence of unknown length or a failing writer can fail, and there is neither.
    bincode::serde::encode_to_vec(value, bincode::config::standard()).unwrap_or_default()
}

/// Decodes the record at the start of `bytes`, and returns it with the bytes that follow.
pub(crate) fn decode_start<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Decoded<(T, &'a [u8])> {
    let decoded = bincode::serde::borrow_decode_from_slice(bytes, bincode::config::standard());
    let (value, used) = decoded.map_err(|error| format!("it cannot be decoded ({error})"))?;
    Ok((value, &bytes[used..]))
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Decoded<T> {
    let (value, rest) = decode_start(bytes)?;
    ensure(rest.is_empty(), "it has bytes past its end").map(|()| value)
}

/// Decodes a record, and a second one if any bytes follow.
pub(crate) fn decode_with_rest<'a, T: Deserialize<'a>, R: Deserialize<'a>>(
    bytes: &'a [u8],
) -> Decoded<(T, Option<R>)> {
    let (value, rest) = decode_start(bytes)?;
    Ok((value, (!rest.is_empty()).then(|| decode(rest)).transpose()?))
}

pub(crate) fn ensure(holds: bool, fault: &str) -> Decoded<()> {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

/// Checks the range of a position, a sequence or a count, so that sums of them cannot overflow.
pub(crate) fn counter(count: u64) -> Decoded<u64> {
    ensure(count <= MAX_COUNTER, "a counter is past 2^53").map(|()| count)
}

/// Stores each type as the listed fields, in that order. Unlike with a derive, a change to a type
/// cannot change the stored bytes unnoticed. A `Str` is listed with `as &str`.
macro_rules! stored_as_fields {
    ($($name:ident { $($field:ident $(as $text:ty)?),* })*) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                ($(&self.$field $(as $text)?,)*).serialize(serializer)
            }
        }

        impl<'a> serde::Deserialize<'a> for $name {
            fn deserialize<D: serde::Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
                let ($($field,)*) = serde::Deserialize::deserialize(deserializer)?;
                Ok(Self { $($field: $(<Str as From<$text>>::from)?($field)),* })
            }
        }
    )*};
}
pub(crate) use stored_as_fields;

stored_as_fields! {
    SortKey { lamport_time, session_id as &str, id as &str }
    UndoOrder { message, operation }
    UndoFlag { target as &str, order, position, undone_at }
    UndoTarget { key, is_edit }
    Reading { boot, uptime, wall }
    Age { certain, between_boots }
    Arrival { position, age }
    DivergenceCause { first as &str, count }
    LogTip { number, digest, messages, until_snapshot }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Clock<'a>(#[serde(borrow)] Vec<(&'a str, u64)>);

impl<'a> Clock<'a> {
    pub(crate) fn of(clock: &'a VectorClock) -> Self {
        Self(clock.iter().collect())
    }

    pub(crate) fn load(self) -> Decoded<VectorClock> {
        self.0.into_iter().map(|(session, count)| Ok((session, counter(count)?))).collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ids<'a> {
    #[serde(borrow)]
    ranges: Vec<IdRange<'a>>,
    free: Vec<&'a str>,
}

#[derive(Serialize, Deserialize)]
struct IdRange<'a> {
    prefix: &'a str,
    first: u64,
    last: u64,
}

impl<'a> Ids<'a> {
    pub(crate) fn of(ids: &'a IdSet) -> Self {
        Self { free: ids.free().collect(), ..Self::ranges_of(ids) }
    }

    pub(crate) fn ranges_of(ids: &'a IdSet) -> Self {
        let ranges = ids.ranges().map(|(prefix, first, last)| IdRange { prefix, first, last });
        Self { ranges: ranges.collect(), free: Vec::new() }
    }

    pub(crate) fn free_of(ids: &'a IdSet) -> Self {
        Self { ranges: Vec::new(), free: ids.free().collect() }
    }

    pub(crate) fn load(self) -> Decoded<IdSet> {
        let mut ids = IdSet::default();
        for IdRange { prefix, first, last } in self.ranges {
            ensure((1..=counter(last)?).contains(&first), "a range of ids is empty")?;
            ids.insert_range(prefix, first, last);
        }
        ids.extend(self.free.into_iter().map(Id::Free));
        Ok(ids)
    }
}

/// The numbered ids of a set: for each prefix, the runs of its bitmap. Each run has the number of words
/// since the one before, its length less one, and its bits.
#[derive(Serialize, Deserialize)]
pub(crate) struct Bitmaps<'a>(#[serde(borrow)] Vec<(&'a str, Vec<[u64; 3]>)>);

impl<'a> Bitmaps<'a> {
    pub(crate) fn of(ids: &'a IdSet) -> Self {
        let stored = |next: &mut u64, Run { first, last, bits }| {
            Some([first - std::mem::replace(next, last + 1), last - first, bits])
        };
        let runs = ids.prefixes().map(|(prefix, all)| (prefix, all.runs().scan(0, stored)));
        Self(runs.map(|(prefix, runs)| (prefix, runs.collect())).collect())
    }

    /// Adds them to `ids`.
    pub(crate) fn load_into(self, ids: &mut IdSet) -> Decoded<()> {
        for (prefix, runs) in self.0 {
            let mut next = 0;
            for [gap, more, bits] in runs {
                let first = counter(next + counter(gap)?)?;
                let last = counter(first + counter(more)?)?;
                ensure(bits != 0 && (first > 0 || bits & 1 == 0), "a run of ids has none")?;
                counter(64 * last + u64::from(bits.ilog2()))?;
                ids.insert_runs(prefix, [Run { first, last, bits }].into_iter());
                next = last + 1;
            }
        }
        Ok(())
    }
}

/// A run of consecutive positions.
#[derive(Serialize, Deserialize)]
struct PositionRun {
    first: u64,
    count: u64,
}

/// Records in arrival order.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredBlock<'a> {
    /// The records' positions. There is one run, unless a prune has left gaps.
    runs: Vec<PositionRun>,
    /// By position.
    descriptions: Vec<(u64, &'a str)>,
    #[serde(with = "serde_bytes")]
    pub(crate) messages: &'a [u8],
}

impl<'a> StoredBlock<'a> {
    /// `buffer` receives the encoded messages.
    pub(crate) fn of(records: &'a [Record], packing: Packing, buffer: &'a mut Vec<u8>) -> Self {
        *buffer = encode_messages(records.iter().map(|record| &record.message), packing);
        let runs = records.chunk_by(|a, b| a.position + 1 == b.position);
        let runs = runs.map(|run| PositionRun { first: run[0].position, count: run.len() as u64 });
        let described = |r: &'a Record| Some((r.position, r.description.as_deref()?));
        let descriptions = records.iter().filter_map(described).collect();
        Self { runs: runs.collect(), descriptions, messages: buffer }
    }

    pub(crate) fn shifted(mut self, shift: u64) -> Self {
        let runs = self.runs.iter_mut().map(|run| &mut run.first);
        let positions = runs.chain(self.descriptions.iter_mut().map(|(position, _)| position));
        positions.for_each(|position| *position = position.saturating_add(shift));
        self
    }

    pub(crate) fn load(self) -> Decoded<Vec<Record>> {
        let messages = decode_messages(self.messages)?;
        self.numbered(messages.into_iter().map(Some))
    }

    /// The records that have operations on the nodes that are `wanted`, with only those operations.
    pub(crate) fn load_on(self, wanted: &dyn Fn(&str) -> bool) -> Decoded<Vec<Record>> {
        let messages = decode_messages_on(self.messages, wanted)?;
        self.numbered(messages.into_iter())
    }

    fn numbered(
        self,
        mut messages: impl ExactSizeIterator<Item = Option<Message>>,
    ) -> Decoded<Vec<Record>> {
        let descriptions: HashMap<u64, &str> = self.descriptions.into_iter().collect();
        let (mut records, mut next) = (Vec::with_capacity(messages.len()), 1);
        for PositionRun { first, count } in self.runs {
            ensure(first >= next, "its positions are out of order")?;
            next = counter(first)? + counter(count)?;
            for position in first..next {
                let message = messages.next().ok_or("it has more positions than messages")?;
                let description = descriptions.get(&position).map(|text| (*text).into());
                records.extend(message.map(|message| Record { position, message, description }));
            }
        }
        ensure(messages.len() == 0, "it has more messages than positions")?;
        Ok(records)
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;

    fn assert_stored_as<'a, T>(value: T, bytes: &'a [u8])
    where
        T: Serialize + Deserialize<'a> + PartialEq + Debug,
    {
        assert_eq!(encode(&value), bytes);
        assert_eq!(decode(bytes), Ok(value));
    }

    #[test]
    fn listed_fields_keep_their_order() {
        let key = SortKey { lamport_time: 1, session_id: "s".into(), id: "id".into() };
        let order = UndoOrder { message: key.clone(), operation: 2 };
        let flag = UndoFlag { target: "t".into(), order, position: 3, undone_at: None };
        assert_stored_as(flag, b"\x01t\x01\x01s\x02id\x02\x03\x00");
        assert_stored_as(UndoTarget { key, is_edit: true }, b"\x01\x01s\x02id\x01");
        assert_stored_as(Reading { boot: 1, uptime: 2, wall: 3 }, &[1, 2, 3]);
        let age = Age { certain: 2, between_boots: 3 };
        assert_stored_as(Arrival { position: 1, age }, &[1, 2, 3]);
        assert_stored_as(DivergenceCause { first: "a".into(), count: 2 }, b"\x01a\x02");
        let tip = LogTip { number: 1, digest: [9; 32], messages: 2, until_snapshot: 3 };
        assert_stored_as(tip, &[&[1][..], &[9; 32], &[2, 3]].concat());
    }
}
