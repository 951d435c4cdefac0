//! What is known of a run of entries without reading them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::collections::Str;
use crate::ledger::record::Record;
use crate::message::SortKey;
use crate::message::ids::{Id, IdSet};
use crate::storage::files::stored::{Decoded, StoredKey, counter, ensure};

/// The bounds of a block or of a whole part. They may be too wide, but never too narrow.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bounds {
    pub(crate) entries: u64,
    pub(crate) positions: RangeInclusive<u64>,
    pub(crate) keys: RangeInclusive<SortKey>,
    pub(crate) latest_timestamp: f64,
}

impl Bounds {
    /// This, followed by `next`.
    pub(crate) fn joined(&self, next: &Self) -> Self {
        let least = self.keys.start().min(next.keys.start());
        Self {
            entries: self.entries + next.entries,
            positions: *self.positions.start()..=*next.positions.end(),
            keys: least.clone()..=self.keys.end().max(next.keys.end()).clone(),
            latest_timestamp: self.latest_timestamp.max(next.latest_timestamp),
        }
    }

    pub(crate) fn meets(&self, positions: &RangeInclusive<u64>) -> bool {
        self.positions.start().max(positions.start()) <= self.positions.end().min(positions.end())
    }

    pub(crate) fn bounds(&self, inner: &Self) -> bool {
        let (outer, keys) = (&self.positions, &self.keys);
        [inner.positions.start(), inner.positions.end()].iter().all(|at| outer.contains(at))
            && [inner.keys.start(), inner.keys.end()].iter().all(|key| keys.contains(key))
            && inner.latest_timestamp <= self.latest_timestamp
    }
}

/// What a block holds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Summary {
    pub(crate) bounds: Bounds,
    /// Sorted.
    pub(crate) sessions: Vec<Str>,
    /// One for each prefix of a numbered id.
    sequences: Vec<Sequences<Str>>,
    has_free_ids: bool,
}

/// The least and the greatest number that follow a prefix in a block's ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sequences<S> {
    prefix: S,
    least: u64,
    greatest: u64,
}

impl<S> Sequences<S> {
    fn with_prefix<T>(&self, prefix: T) -> Sequences<T> {
        Sequences { prefix, least: self.least, greatest: self.greatest }
    }
}

impl Summary {
    /// `None` if there are no records.
    pub(crate) fn of(records: &[Record]) -> Option<Self> {
        let (mut sessions, mut sequences) = (BTreeSet::new(), BTreeMap::new());
        let mut has_free_ids = false;
        for run in records.chunk_by(|a, b| a.key().session_id == b.key().session_id) {
            sessions.insert(&run[0].key().session_id);
        }
        for record in records {
            if let Id::Numbered(prefix, sequence) = record.message.parsed_id() {
                let first = Sequences { prefix, least: sequence, greatest: sequence };
                let seen = sequences.entry(prefix).or_insert(first);
                seen.least = seen.least.min(sequence);
                seen.greatest = seen.greatest.max(sequence);
            } else {
                has_free_ids = true;
            }
        }
        let keys = || records.iter().map(Record::key);
        let bounds = Bounds {
            entries: records.len() as u64,
            positions: records.first()?.position..=records.last()?.position,
            keys: keys().min()?.clone()..=keys().max()?.clone(),
            latest_timestamp: records.iter().map(|r| r.message.timestamp()).reduce(f64::max)?,
        };
        Some(Self {
            bounds,
            sessions: sessions.into_iter().cloned().collect(),
            sequences: sequences.values().map(|s| s.with_prefix(s.prefix.into())).collect(),
            has_free_ids,
        })
    }

    /// The block's ids, each run as a prefix with its first and last number, if this tells them all.
    pub(crate) fn id_runs(&self) -> Option<Vec<(&str, u64, u64)>> {
        let runs = Vec::from_iter(self.sequences.iter().map(|s| (&*s.prefix, s.least, s.greatest)));
        let add = |sum: u64, (_, first, last): &(&str, u64, u64)| {
            sum.checked_add(last.checked_sub(*first)?)?.checked_add(1)
        };
        let is_exact = runs.iter().try_fold(0, add) == Some(self.bounds.entries);
        (is_exact && !self.has_free_ids).then_some(runs)
    }

    /// False only if the block holds none of `ids`.
    pub(crate) fn may_hold(&self, ids: &IdSet) -> bool {
        (self.has_free_ids && ids.free().next().is_some())
            || self.sequences.iter().any(|s| ids.overlaps(&s.prefix, s.least, s.greatest))
    }

    /// True only if all that the block holds is among `ids`.
    pub(crate) fn is_within(&self, ids: &IdSet) -> bool {
        !self.has_free_ids
            && self.sequences.iter().all(|s| ids.covers(&s.prefix, s.least, s.greatest))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredBounds<'a> {
    entries: u64,
    first_position: u64,
    last_position: u64,
    #[serde(borrow)]
    least_key: StoredKey<'a>,
    greatest_key: StoredKey<'a>,
    latest_timestamp: f64,
}

impl<'a> StoredBounds<'a> {
    pub(crate) fn of(bounds: &'a Bounds) -> Self {
        Self {
            entries: bounds.entries,
            first_position: *bounds.positions.start(),
            last_position: *bounds.positions.end(),
            least_key: bounds.keys.start().into(),
            greatest_key: bounds.keys.end().into(),
            latest_timestamp: bounds.latest_timestamp,
        }
    }

    pub(crate) fn load(self) -> Decoded<Bounds> {
        let positions = self.first_position..=counter(self.last_position)?;
        ensure((1..=self.last_position).contains(&self.first_position), "it has no positions")?;
        Ok(Bounds {
            entries: counter(self.entries)?,
            positions,
            keys: self.least_key.into()..=self.greatest_key.into(),
            latest_timestamp: self.latest_timestamp,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredSummary<'a> {
    #[serde(borrow)]
    bounds: StoredBounds<'a>,
    sessions: Vec<&'a str>,
    sequences: Vec<Sequences<&'a str>>,
    has_free_ids: bool,
}

impl<'a> StoredSummary<'a> {
    pub(crate) fn of(summary: &'a Summary) -> Self {
        Self {
            bounds: StoredBounds::of(&summary.bounds),
            sessions: summary.sessions.iter().map(Str::as_str).collect(),
            sequences: summary.sequences.iter().map(|s| s.with_prefix(s.prefix.as_str())).collect(),
            has_free_ids: summary.has_free_ids,
        }
    }

    pub(crate) fn load(self) -> Decoded<Summary> {
        Ok(Summary {
            bounds: self.bounds.load()?,
            sessions: self.sessions.into_iter().map(Str::new).collect(),
            sequences: self.sequences.iter().map(|s| s.with_prefix(s.prefix.into())).collect(),
            has_free_ids: self.has_free_ids,
        })
    }
}
