//! Ranges of stamps or of times.

use serde::{Deserialize, Serialize};

/// In milliseconds. Times that are further apart come from different clocks.
pub(crate) const YEAR: f64 = 365.0 * 86_400_000.0;
/// In milliseconds. A sound clock may seem to go back by this much.
pub(crate) const JITTER: f64 = 1000.0;

/// Whether two times may be of one clock.
pub(crate) fn is_one_clock(a: f64, b: f64) -> bool {
    (a - b).abs() <= YEAR
}

/// The bounds of some entries' stamps, or of their times. Both are included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Span {
    pub(crate) earliest: f64,
    pub(crate) latest: f64,
    pub(crate) entries: u64,
}

impl Span {
    pub(crate) fn at(stamp: f64) -> Self {
        Self { earliest: stamp, latest: stamp, entries: 1 }
    }

    pub(super) fn joined(self, other: Self) -> Self {
        Self {
            earliest: self.earliest.min(other.earliest),
            latest: self.latest.max(other.latest),
            entries: self.entries.saturating_add(other.entries),
        }
    }

    pub(crate) fn map(self, convert: impl Fn(f64) -> f64) -> Self {
        Self { earliest: convert(self.earliest), latest: convert(self.latest), ..self }
    }

    pub(super) fn length(self) -> f64 {
        self.latest - self.earliest
    }

    pub(super) fn meets(self, earliest: f64, latest: f64) -> bool {
        self.earliest <= latest && earliest <= self.latest
    }
}

/// Sorts `spans`, and joins each to the one before it if they overlap or are `near`.
pub(crate) fn merge(spans: &mut Vec<Span>, near: impl Fn(&Span, &Span) -> bool) {
    spans.sort_by(|a, b| a.earliest.total_cmp(&b.earliest));
    spans.dedup_by(|next, last| {
        let joins = next.earliest <= last.latest || near(last, next);
        if joins {
            *last = last.joined(*next);
        }
        joins
    });
}
