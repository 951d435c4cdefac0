//! What an index knows about a run of entries without reading them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::collections::Str;
use crate::ledger::Record;
use crate::message::{Id, IdSet, SortKey};
use crate::storage::files::stored::{Decoded, counter, ensure, stored_as_fields};

/// The bounds of a block or of a whole part. They may be too wide, but never too narrow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub(crate) entries: u64,
    pub(crate) positions: RangeInclusive<u64>,
    pub(crate) keys: RangeInclusive<SortKey>,
    pub(crate) latest_timestamp: f64,
}

impl Bounds {
    /// Bounds that were decoded must pass this before they are used.
    pub(crate) fn checked(&self) -> Decoded<&Self> {
        let (first, last) = self.positions.clone().into_inner();
        ensure((1..=counter(last)?).contains(&first), "it has no positions")?;
        counter(self.entries).map(|_| self)
    }

    /// The bounds of these entries followed by those of `next`.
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

    pub(crate) fn contains(&self, inner: &Self) -> bool {
        let (outer, keys) = (&self.positions, &self.keys);
        [inner.positions.start(), inner.positions.end()].iter().all(|at| outer.contains(at))
            && [inner.keys.start(), inner.keys.end()].iter().all(|key| keys.contains(key))
            && inner.latest_timestamp <= self.latest_timestamp
    }
}

/// What a block holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(crate) bounds: Bounds,
    /// Sorted.
    #[serde(serialize_with = "write_strings", deserialize_with = "read_strings")]
    pub(crate) sessions: Vec<Str>,
    /// One for each prefix of a numbered id.
    sequences: Vec<Sequences>,
    has_free_ids: bool,
}

/// The least and the greatest number that follow a prefix in a block's ids.
#[derive(Clone, Debug, PartialEq)]
struct Sequences {
    prefix: Str,
    least: u64,
    greatest: u64,
}

stored_as_fields!(Sequences { prefix as &str, least, greatest });

fn write_strings<S: Serializer>(strings: &[Str], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(strings.iter().map(Str::as_str))
}

fn read_strings<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Vec<Str>, D::Error> {
    Ok(Vec::<&str>::deserialize(deserializer)?.into_iter().map(Str::new).collect())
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
                let first =
                    || Sequences { prefix: prefix.into(), least: sequence, greatest: sequence };
                let seen = sequences.entry(prefix).or_insert_with(first);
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
        let sessions = sessions.into_iter().cloned().collect();
        Some(Self { bounds, sessions, sequences: sequences.into_values().collect(), has_free_ids })
    }

    /// The block's ids as runs, each a prefix with its first and last number. `None` if the summary
    /// does not determine them exactly.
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
