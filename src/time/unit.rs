//! The unit that a stamp counts, judged by its size; and [`Time`], which a query asks for.

use std::time::{SystemTime, UNIX_EPOCH};

/// A time to look for. A number converts to a [`Stamp`](Self::Stamp), and a `SystemTime` to a
/// [`Date`](Self::Date).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Time {
    /// A number in the unit of the messages' own timestamps.
    Stamp(f64),
    /// Milliseconds since the Unix epoch, whatever unit the timestamps count.
    Date(f64),
}

impl Time {
    /// Whether a number that was given as a position is a date of our time, in some unit.
    #[doc(hidden)] // For the command and the Python package; not part of the API.
    pub fn is_plain(number: u64) -> bool {
        Unit::of(number as f64) != Unit::Undated
    }

    /// Whether `stamp` can be shown as a date without a look at its clock's other stamps.
    #[doc(hidden)] // For the command; not part of the API.
    pub fn is_date(stamp: f64) -> bool {
        Unit::of(stamp) == Unit::Milliseconds
    }
}

impl From<f64> for Time {
    fn from(stamp: f64) -> Self {
        Self::Stamp(stamp)
    }
}

impl From<SystemTime> for Time {
    fn from(date: SystemTime) -> Self {
        Self::Date(match date.duration_since(UNIX_EPOCH) {
            Ok(since) => since.as_micros() as f64 / 1e3,
            Err(before) => before.duration().as_micros() as f64 / -1e3,
        })
    }
}

/// Where each band of stamps begins, and what a clock that starts in it counts. Dates are from 2001
/// to 2100. In seconds they are from 2014 to 2039, since a clock that counts milliseconds from a boot
/// gets there within weeks.
const BANDS: [(f64, Unit); 9] = [
    (f64::NEG_INFINITY, Unit::Undated),
    (1.4e9, Unit::Seconds),
    (2.2e9, Unit::Undated),
    (1e12, Unit::Milliseconds),
    (4.1e12, Unit::Undated),
    (1e15, Unit::Microseconds),
    (4.1e15, Unit::Undated),
    (1e18, Unit::Nanoseconds),
    (4.1e18, Unit::Undated),
];
/// What a clock counts, since the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    /// Milliseconds from anywhere else, such as a boot or the start of a simulation.
    Undated,
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

impl Unit {
    /// Of a clock that starts at `stamp`.
    pub(super) fn of(stamp: f64) -> Self {
        BANDS[band(stamp)].1
    }

    pub(super) fn time(self, stamp: f64) -> f64 {
        match self {
            Self::Undated | Self::Milliseconds => stamp,
            Self::Seconds => stamp * 1e3,
            Self::Microseconds => stamp / 1e3,
            Self::Nanoseconds => stamp / 1e6,
        }
    }
}

/// Stamps of one band are always read in one unit.
pub(super) fn band(stamp: f64) -> usize {
    BANDS[1..].iter().filter(|(start, _)| *start <= stamp).count()
}

/// The time of `stamp` if its clock started there. A block's summary knows no better.
pub(crate) fn likely_time(stamp: f64) -> f64 {
    Unit::of(stamp).time(stamp)
}
