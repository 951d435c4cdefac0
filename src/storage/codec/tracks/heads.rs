//! The heads of some of one session's messages in a block, as columns.

use super::numbers;
use crate::collections::Str;
use crate::limits::MAX_COUNTER;
use crate::message::ids::numbered_id;
use crate::message::{Id, Message, SortKey};
use crate::storage::codec::bytes::{Corrupt, Result, expect_end, put_varint, take, take_varint};
use crate::value::Dtype;

/// The columns are equally long.
#[derive(Default)]
pub(crate) struct Heads {
    pub(crate) session: Str,
    /// Each message's index in the block.
    pub(crate) entries: Vec<u64>,
    pub(crate) sequences: Vec<u64>,
    pub(crate) lamport_times: Vec<u64>,
    pub(crate) timestamps: Vec<f64>,
}

/// The message's sequence, if its id is `session:sequence`.
pub(crate) fn sequence_of(message: &Message) -> Option<u64> {
    match message.parsed_id() {
        Id::Numbered(prefix, sequence) if prefix == message.session_id() => Some(sequence),
        _ => None,
    }
}

impl Heads {
    pub(crate) fn key(&self, row: usize) -> SortKey {
        let id = numbered_id(&self.session, self.sequences[row]);
        SortKey { lamport_time: self.lamport_times[row], session_id: self.session.clone(), id }
    }

    pub(super) fn push(&mut self, entry: usize, sequence: u64, message: &Message) {
        self.entries.push(entry as u64);
        self.sequences.push(sequence);
        self.lamport_times.push(message.lamport_time());
        self.timestamps.push(message.timestamp());
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let (mut out, rows) = (Vec::new(), self.entries.len());
        put_varint(&mut out, rows as u64);
        numbers::put(&mut out, &self.entries, rows, Dtype::Int64);
        for counts in [&self.sequences, &self.lamport_times] {
            // A count goes up either with each of these messages, or with each of the block's.
            let less_entries = counts.iter().zip(&self.entries).map(|(n, at)| n.wrapping_sub(*at));
            let is_relative = numbers::step_of(counts).is_none();
            let counts = if is_relative { less_entries.collect() } else { counts.clone() };
            out.push(is_relative.into());
            numbers::put(&mut out, &counts, rows, Dtype::Int64);
        }
        let stamps = Vec::from_iter(self.timestamps.iter().map(|stamp| stamp.to_bits()));
        numbers::put(&mut out, &stamps, rows, Dtype::Float64);
        out
    }

    pub(crate) fn decode(session: &str, mut bytes: &[u8]) -> Result<Self> {
        let input = &mut bytes;
        let rows = usize::try_from(take_varint(input)?).map_err(Corrupt::new)?;
        let entries = numbers::get(input, 1, rows, Dtype::Int64)?;
        let mut counts = || -> Result<_> {
            let is_relative = take(input, 1)?[0] != 0;
            let mut counts = numbers::get(input, 1, rows, Dtype::Int64)?;
            if is_relative {
                counts.iter_mut().zip(&entries).for_each(|(n, at)| *n = n.wrapping_add(*at));
            }
            Ok(counts)
        };
        let (sequences, lamport_times) = (counts()?, counts()?);
        let stamps = numbers::get(input, 1, rows, Dtype::Float64)?;
        let timestamps = Vec::from_iter(stamps.into_iter().map(f64::from_bits));
        // With no early exit, the compiler checks several at a time.
        let is_valid = |all, (stamp, sequence): (&f64, &u64)| {
            all & stamp.is_finite() & (sequence.wrapping_sub(1) < MAX_COUNTER)
        };
        if !timestamps.iter().zip(&sequences).fold(true, is_valid) {
            return Err(Corrupt::new("a timestamp or a sequence is out of range"));
        }
        expect_end(input)?;
        Ok(Self { session: session.into(), entries, sequences, lamport_times, timestamps })
    }
}
