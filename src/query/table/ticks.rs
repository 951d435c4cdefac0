//! [`Ticks`]: the times of a table's rows at a fixed rate.

use crate::error::{Malformed, Result};

/// A rate that gives more rows is a mistake, or the samples have more than one clock.
const MOST: f64 = 1e9;
/// In milliseconds.
pub(super) const LEAST_SLACK: f64 = 0.001;

#[derive(Clone, Copy)]
pub(super) struct Ticks {
    first: f64,
    rate: f64,
    pub(super) count: u64,
    /// A sample this soon after a tick counts as at it. Both times are rounded, so without this a
    /// stream at the table's own rate would have some samples twice, and others not at all.
    pub(super) slack: f64,
}

impl Ticks {
    pub(super) fn new(rate: f64, [first, last]: [f64; 2]) -> Result<Self> {
        let rounding = 4.0 * f64::EPSILON * first.abs().max(last.abs());
        let slack = rounding.max(LEAST_SLACK).min(1000.0 / rate / 4.0);
        let periods = (last - first + slack) / 1000.0 * rate;
        if periods <= MOST {
            return Ok(Self { first, rate, count: periods as u64 + 1, slack });
        }
        let cause = format!(
            "the samples reach from {first} to {last} ms, which at {rate} Hz is over the limit of a \
             billion rows; if they have several clocks, give a start and an end"
        );
        Err(Malformed::new("rate", cause).into())
    }

    pub(super) fn time(&self, tick: u64) -> f64 {
        self.first + tick as f64 * 1000.0 / self.rate
    }
}
