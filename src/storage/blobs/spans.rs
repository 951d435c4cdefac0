//! Sets of bytes in packs: how a store tells which values are still referred to.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::value::BlobRef;

/// Maps a pack's id and a span's start to the span's end. Spans that touch are merged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, Range<u64>)>", into = "Vec<(u64, Range<u64>)>")]
pub(crate) struct Spans(BTreeMap<(u64, u64), u64>);

impl Spans {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a span, and returns how many of its bytes were new.
    pub(crate) fn insert(&mut self, pack: u64, Range { mut start, mut end }: Range<u64>) -> u64 {
        if start >= end {
            return 0;
        }
        let mut known = 0;
        while let Some((&(_, from), &to)) = self.0.range((pack, 0)..=(pack, end)).next_back()
            && to >= start
        {
            self.0.remove(&(pack, from));
            (start, end, known) = (start.min(from), end.max(to), known + (to - from));
        }
        self.0.insert((pack, start), end);
        end - start - known
    }

    pub(crate) fn add(&mut self, reference: &BlobRef) -> u64 {
        self.insert(reference.pack, reference.span.clone())
    }

    /// Returns how many bytes were new.
    pub(crate) fn merge(&mut self, other: &Self) -> u64 {
        other.iter().map(|(pack, span)| self.insert(pack, span)).fold(0, u64::saturating_add)
    }

    /// How many of its bytes are not in `other`.
    pub(crate) fn bytes_outside(&self, other: &Self) -> u64 {
        let outside = |(pack, span): (u64, Range<u64>)| {
            let before = other.0.range((pack, 0)..(pack, span.end)).rev();
            let shared = before.take_while(|(_, end)| **end > span.start);
            let shared =
                shared.map(|((_, start), end)| span.end.min(*end) - span.start.max(*start));
            span.end - span.start - shared.sum::<u64>()
        };
        self.iter().map(outside).fold(0, u64::saturating_add)
    }

    pub(crate) fn holds(&self, pack: u64, span: &Range<u64>) -> bool {
        let before = self.0.range((pack, 0)..=(pack, span.start)).next_back();
        before.is_some_and(|(_, end)| span.end <= *end)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, Range<u64>)> {
        self.0.iter().map(|((pack, start), end)| (*pack, *start..*end))
    }

    pub(crate) fn of_pack(&self, pack: u64) -> impl Iterator<Item = Range<u64>> {
        self.0.range((pack, 0)..=(pack, u64::MAX)).map(|((_, start), end)| *start..*end)
    }
}

impl From<Vec<(u64, Range<u64>)>> for Spans {
    fn from(list: Vec<(u64, Range<u64>)>) -> Self {
        let mut spans = Self::default();
        list.into_iter().for_each(|(pack, span)| _ = spans.insert(pack, span));
        spans
    }
}

impl From<Spans> for Vec<(u64, Range<u64>)> {
    fn from(spans: Spans) -> Self {
        spans.iter().collect()
    }
}
