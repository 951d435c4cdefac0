//! Message ids, and exact sets of them.

use std::ops::RangeInclusive;

use imbl::{OrdMap, OrdSet};

use super::vector_clock::VectorClock;
use crate::collections::Str;
use crate::collections::sequences::{Run, Sequences};
use crate::limits::MAX_COUNTER;

/// Roughly how many bytes one run of sequences takes in a file.
const RUN_BYTES: u64 = 11;

/// The usual id of a session's `sequence`th message: `session:sequence`.
pub fn generate_message_id(session_id: &str, sequence: u64) -> String {
    numbered_id(session_id, sequence).into()
}

/// A random (version 4) UUID, such as a new session needs.
pub fn generate_uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub(crate) fn numbered_id(prefix: &str, sequence: u64) -> Str {
    let mut id = smol_str::SmolStrBuilder::new();
    id.push_str(prefix);
    id.push_str(":");
    id.push_str(itoa::Buffer::new().format(sequence));
    id.finish()
}

/// An id, taken apart. The prefix is usually the session, but only the id's own text counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Id<'a> {
    Numbered(&'a str, u64),
    Free(&'a str),
}

/// An id is numbered only if [`numbered_id`] gives it back: `a:07` and `a:0` are free-form.
pub(crate) fn parse_id(id: &str) -> Id<'_> {
    let digits = id.bytes().rev().take_while(u8::is_ascii_digit).count();
    let (head, number) = id.split_at(id.len() - digits);
    match (head.strip_suffix(':'), number.parse()) {
        (Some(prefix), Ok(sequence @ 1..=MAX_COUNTER)) if !number.starts_with('0') => {
            Id::Numbered(prefix, sequence)
        }
        _ => Id::Free(id),
    }
}

/// A set of ids. A session without gaps costs nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct IdSet {
    /// The sequences of each prefix. No set here is empty.
    numbered: OrdMap<Str, Sequences>,
    free: OrdSet<Str>,
}

impl IdSet {
    /// Every id that `clock` has seen, assuming that it has seen no gaps.
    pub(crate) fn covered_by(clock: &VectorClock) -> Self {
        let mut set = Self::default();
        for (session, count) in clock.iter().filter(|(_, count)| *count > 0) {
            set.insert_range(session, 1, count);
        }
        set
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.numbered.is_empty() && self.free.is_empty()
    }

    pub(crate) fn len(&self) -> u64 {
        let sizes = self.numbered.values().map(Sequences::len);
        sizes.fold(self.free.len() as u64, u64::saturating_add)
    }

    pub(crate) fn contains(&self, id: Id) -> bool {
        match id {
            Id::Numbered(prefix, sequence) => {
                self.numbered.get(prefix).is_some_and(|all| all.contains(sequence))
            }
            Id::Free(id) => self.free.contains(id),
        }
    }

    /// Whether any sequence from `first` to `last` is in the set.
    pub(crate) fn overlaps(&self, prefix: &str, first: u64, last: u64) -> bool {
        let Some(all) = self.numbered.get(prefix) else { return false };
        Run::covering(first, last).any(|run| all.overlaps(run))
    }

    /// Whether every sequence from `first` to `last` is in the set.
    pub(crate) fn covers(&self, prefix: &str, first: u64, last: u64) -> bool {
        let Some(all) = self.numbered.get(prefix) else { return false };
        Run::covering(first, last).all(|run| all.covers(run))
    }

    /// This set, with the free-form ids of `other` in place of its own.
    pub(crate) fn with_free_of(&self, other: &Self) -> Self {
        Self { numbered: self.numbered.clone(), free: other.free.clone() }
    }

    pub(crate) fn insert(&mut self, id: Id) {
        match id {
            Id::Numbered(prefix, sequence) => self.insert_range(prefix, sequence, sequence),
            Id::Free(id) => drop(self.free.insert(id.into())),
        }
    }

    /// `first` is at least 1 and at most `last`.
    pub(crate) fn insert_range(&mut self, prefix: &str, first: u64, last: u64) {
        self.insert_runs(prefix, Run::covering(first, last));
    }

    /// There must be at least one run, and none may be empty.
    pub(crate) fn insert_runs(&mut self, prefix: &str, runs: impl Iterator<Item = Run>) {
        let all = match self.numbered.get_mut(prefix) {
            Some(all) => all,
            None => self.numbered.entry(prefix.into()).or_default(),
        };
        runs.for_each(|run| all.insert(run));
    }

    /// Like `insert` for each, but a run of consecutive ids costs one update.
    pub(crate) fn extend<'a>(&mut self, ids: impl IntoIterator<Item = Id<'a>>) {
        let mut ids = ids.into_iter().peekable();
        while let Some(id) = ids.next() {
            let Id::Numbered(prefix, first) = id else {
                self.insert(id);
                continue;
            };
            let mut last = first;
            while ids.next_if_eq(&Id::Numbered(prefix, last + 1)).is_some() {
                last += 1;
            }
            self.insert_range(prefix, first, last);
        }
    }

    pub(crate) fn remove(&mut self, id: Id) {
        match id {
            Id::Numbered(prefix, sequence) => self.shrink(prefix, |all| {
                Run::covering(sequence, sequence).for_each(|run| all.remove(run))
            }),
            Id::Free(id) => drop(self.free.remove(id)),
        }
    }

    fn shrink(&mut self, prefix: &str, remove: impl FnOnce(&mut Sequences)) {
        let Some(all) = self.numbered.get_mut(prefix) else { return };
        remove(all);
        if all.is_empty() {
            self.numbered.remove(prefix);
        }
    }

    pub(crate) fn union(&self, other: &Self) -> Self {
        let mut set = self.clone();
        other.prefixes().for_each(|(prefix, all)| set.insert_runs(prefix, all.runs()));
        set.extend(other.free().map(Id::Free));
        set
    }

    pub(crate) fn without(&self, other: &Self) -> Self {
        let mut set = self.clone();
        for (prefix, theirs) in other.prefixes() {
            set.shrink(prefix, |all| all.remove_all(theirs));
        }
        // Either may hold millions.
        let fewer = if self.free.len() < other.free.len() { self } else { other };
        let shared = fewer.free().filter(|id| other.free.contains(*id));
        shared.for_each(|id| set.remove(Id::Free(id)));
        set
    }

    /// The ids that both sets have.
    #[cfg(feature = "sync")]
    pub(crate) fn within(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    /// Each unbroken range, in order: its prefix, and its first and last sequence.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = (&str, u64, u64)> {
        self.prefixes().flat_map(|(prefix, all)| all.ranges().map(move |(a, b)| (prefix, a, b)))
    }

    pub(crate) fn prefixes(&self) -> impl Iterator<Item = (&str, &Sequences)> {
        self.numbered.iter().map(|(prefix, all)| (prefix.as_str(), all))
    }

    /// The prefixes with many gaps, and about how many bytes each takes in a file.
    pub(crate) fn gapped(&self) -> impl Iterator<Item = (&str, u64)> {
        let runs = self.prefixes().map(|(prefix, all)| (prefix, all.runs().len() as u64));
        runs.filter(|(_, runs)| *runs > 16).map(|(prefix, runs)| (prefix, RUN_BYTES * runs))
    }

    pub(crate) fn free(&self) -> impl Iterator<Item = &str> {
        self.free.iter().map(Str::as_str)
    }

    /// Unlike `extend`, this shares the ids' text.
    pub(crate) fn extend_free(&mut self, ids: impl IntoIterator<Item = Str>) {
        self.free.extend(ids);
    }

    pub(crate) fn highest(&self, prefix: &str) -> u64 {
        self.numbered.get(prefix).and_then(Sequences::highest).unwrap_or(0)
    }

    /// As `highest`, but only the ranges that begin at or before `start` count.
    pub(crate) fn highest_begun_by(&self, prefix: &str, start: u64) -> u64 {
        let Some(all) = self.numbered.get(prefix) else { return 0 };
        let begun = || all.ranges().take_while(|(first, _)| *first <= start).last();
        all.highest().filter(|last| *last <= start).or_else(|| Some(begun()?.1)).unwrap_or(0)
    }

    /// For each prefix, the sequence up to which there is no gap.
    pub(crate) fn have(&self) -> VectorClock {
        let unbroken = |(prefix, all): (_, &Sequences)| match all.ranges().next()? {
            (1, last) => Some((prefix, last)),
            _ => None,
        };
        self.prefixes().filter_map(unbroken).collect()
    }

    /// For each prefix, the runs of sequences that are not in the set, though a higher one is.
    pub(crate) fn gaps(&self) -> Vec<(String, RangeInclusive<u64>)> {
        let mut gaps = Vec::new();
        for (prefix, ranges) in &self.numbered {
            let mut next = 1;
            for (first, last) in ranges.ranges() {
                gaps.extend((next < first).then(|| (prefix.to_string(), next..=first - 1)));
                next = last + 1;
            }
        }
        gaps
    }

    /// Some member, to name in an error.
    pub(crate) fn example(&self) -> Option<String> {
        let numbered = self.ranges().next().map(|(p, first, _)| generate_message_id(p, first));
        numbered.or_else(|| self.free().next().map(str::to_owned))
    }
}
