//! [`TrackRows`]: entries that are read from a block's track, and need not become messages.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::ledger::Record;
use crate::message::{Id, IdSet, Message, OpType, Ops, SortKey, VectorClock};
use crate::storage::codec::Corrupt;
use crate::storage::codec::tracks::Track;
use crate::storage::history::{Block, TrackPlace};

/// A track, and the block that it is from.
pub(crate) struct BlockTrack {
    pub(crate) track: Track,
    /// The checksum of its form, if it has a summary.
    pub(crate) form: Option<u32>,
    block: Arc<Block>,
}

impl BlockTrack {
    pub(crate) fn damaged(&self, cause: Corrupt) -> Error {
        self.block.damaged(cause)
    }

    #[inline]
    pub(crate) fn position(&self, row: usize) -> u64 {
        let entry = self.track.heads.entries[self.track.head_rows[row]];
        self.block.bounds().positions.start().saturating_add(entry)
    }

    pub(super) fn key(&self, row: usize) -> SortKey {
        self.track.heads.key(self.track.head_rows[row])
    }

    /// The entry with only this track's operation, and without its clock.
    pub(crate) fn record(&self, row: usize) -> Result<Record> {
        let (op, has_refs) = self.track.operation(row).map_err(|cause| self.damaged(cause))?;
        let (timestamp, ops) = (self.track.heads.timestamps[self.track.head_rows[row]], [op]);
        let message = Message::checked(
            self.key(row),
            VectorClock::new(),
            timestamp,
            Ops::from_buf(ops),
            has_refs,
        );
        let message = message.map_err(|fault| self.damaged(fault.into()))?;
        Ok(Record { position: self.position(row), message, description: None })
    }
}

/// Some rows of a track, in the message order.
pub(crate) struct TrackRows {
    pub(crate) source: Arc<BlockTrack>,
    rows: Vec<usize>,
    /// How many of them have been taken.
    taken: usize,
}

impl TrackRows {
    /// All its rows.
    pub(crate) fn read(block: Arc<Block>, names: (&str, &str), place: &TrackPlace) -> Result<Self> {
        let (track, form) = (block.track(names, place)?, place.summary.map(|it| it.form));
        let (heads, mut rows) = (&track.heads, Vec::from_iter(0..track.head_rows.len()));
        if !heads.lamport_times.is_sorted_by(|a, b| a < b) {
            let at = |row: &usize| track.head_rows[*row];
            rows.sort_by_key(|row| (heads.lamport_times[at(row)], heads.sequences[at(row)]));
        }
        Ok(Self { source: Arc::new(BlockTrack { track, form, block }), rows, taken: 0 })
    }

    pub(crate) fn rows(&self) -> &[usize] {
        &self.rows[self.taken..]
    }

    pub(super) fn retain(&mut self, keeps: impl Fn(&BlockTrack, usize) -> bool) {
        self.rows.drain(..std::mem::take(&mut self.taken));
        self.rows.retain(|row| keeps(&self.source, *row));
    }

    pub(crate) fn retain_positions(&mut self, positions: &RangeInclusive<u64>) {
        let own = &self.source.block.bounds().positions;
        if !(positions.contains(own.start()) && positions.contains(own.end())) {
            self.retain(|source, row| positions.contains(&source.position(row)));
        }
    }

    /// Leaves out the rows up to the position `last` whose ids are among `ids`, unless their type `stays`.
    pub(super) fn remove(&mut self, ids: &IdSet, last: u64, stays: fn(OpType) -> bool) {
        if !ids.is_empty() && *self.source.block.bounds().positions.start() <= last {
            self.retain(|source, row| {
                let Track { heads, head_rows, form_rows, .. } = &source.track;
                source.position(row) > last
                    || !ids.contains(Id::Numbered(&heads.session, heads.sequences[head_rows[row]]))
                    || stays(source.track.columns(form_rows[row].0).otype())
            });
        }
    }

    /// How many rows in turn have a key that `is_early` accepts.
    pub(super) fn count_keys(&self, is_early: impl Fn(&SortKey) -> bool) -> usize {
        // Where two writers take turns, the count is small.
        let (rows, is_early) = (self.rows(), |row: &usize| is_early(&self.source.key(*row)));
        match (rows.get(1), rows.last()) {
            (Some(second), _) if !is_early(second) => rows[..1].partition_point(is_early),
            (_, Some(last)) if is_early(last) => rows.len(),
            _ => rows.partition_point(is_early),
        }
    }

    pub(crate) fn pop_front(&mut self) -> Option<usize> {
        self.rows().first().copied().inspect(|_| self.taken += 1)
    }

    /// Takes the first `count` rows.
    pub(crate) fn split_off(&mut self, count: usize) -> Self {
        let (source, taken) = (self.source.clone(), self.taken);
        if count == self.rows().len() {
            self.taken = 0;
            return Self { source, rows: std::mem::take(&mut self.rows), taken };
        }
        self.taken += count;
        Self { source, rows: self.rows[taken..self.taken].into(), taken: 0 }
    }
}
