//! Shortens the pauses of a recording that is too long for Foxglove.

use std::collections::BTreeMap;

use super::clock::{Clock, SECOND};
use crate::store::state::State;
use crate::{Axis, Result};

const MINUTE: u64 = 60 * SECOND as u64;
const DAY: u64 = 24 * 60 * MINUTE;
/// Foxglove's `BlockLoader` refuses a span of over 0.9 x 2^53 nanoseconds, which is 93.8 days.
pub(super) const LONGEST_SPAN: u64 = 93 * DAY;
/// The pauses over the first of these that is enough are shortened.
const THRESHOLDS: [(u64, &str); 3] =
    [(DAY, "a day"), (60 * MINUTE, "an hour"), (MINUTE, "a minute")];
const SHORTENED: u64 = SECOND as u64;

#[derive(Default)]
pub(super) struct Pauses {
    /// When each ends, and how much time has been taken out by then.
    ends: Vec<(u64, u64)>,
    threshold: &'static str,
}

impl Pauses {
    /// This reads all of history, but only if the axis is too long.
    pub(super) fn find(state: &State, axis: &Axis) -> Result<Self> {
        if axis.length() * 1e6 <= LONGEST_SPAN as f64 {
            return Ok(Self::default());
        }
        // The first and the last time in each minute that has entries.
        let (mut minutes, mut clock) = (BTreeMap::new(), Clock::new(axis.clone(), Self::default()));
        for record in state.log.records(1..=u64::MAX) {
            let time = clock.advance(&record?.message, 0).log_time;
            let (first, last) = minutes.entry(time / MINUTE).or_insert((time, time));
            (*first, *last) = (time.min(*first), time.max(*last));
        }
        let busy = Vec::from_iter(minutes.into_values());
        let span = busy.first().zip(busy.last()).map_or(0, |(first, last)| last.1 - first.0);
        let closing = |(longest, threshold): (u64, &'static str)| {
            let pauses = busy.windows(2).map(|pair| (pair[1].0, pair[1].0 - pair[0].1));
            let ends =
                pauses.filter(|(_, length)| *length > longest).scan(0, |taken, (end, length)| {
                    *taken += length - SHORTENED;
                    Some((end, *taken))
                });
            Self { ends: ends.collect(), threshold }
        };
        let mut choices = [Self::default()].into_iter().chain(THRESHOLDS.into_iter().map(closing));
        let is_enough = |own: &Self| span - own.ends.last().map_or(0, |end| end.1) <= LONGEST_SPAN;
        Ok(choices.find(is_enough).unwrap_or_default())
    }

    pub(super) fn shortened(&self, time: u64) -> u64 {
        let passed = &self.ends[..self.ends.partition_point(|(end, _)| *end <= time)];
        time - passed.last().map_or(0, |(_, taken)| *taken)
    }

    pub(super) fn warning(&self) -> Option<String> {
        let (count, threshold) = (self.ends.len(), self.threshold);
        (count > 0).then(|| {
            format!(
                "Foxglove plots no more than 93 days, so the pauses of over {threshold} ({count}) \
                 are shortened to a second; each publish_time is unchanged"
            )
        })
    }
}
