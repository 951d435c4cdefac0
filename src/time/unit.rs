//! The unit that each of a store's clocks counts, and [`Time`], which a query asks for.

use std::time::{SystemTime, UNIX_EPOCH};

use super::span::{Span, YEAR, merge};
use crate::platform::wall_clock::{band, looks_like_date};

/// A stamp belongs to a clock if it is at most this many times that clock's latest stamp.
const SAME_CLOCK: f64 = 1.1;
/// In milliseconds. A date is known to the microsecond, and a stamp in another unit is rounded.
const DATE_SLACK: f64 = 0.0005;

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
    /// Whether a number that was given as a position looks like a recent date, in some unit.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn looks_like_date(number: u64) -> bool {
        looks_like_date(number)
    }

    /// Whether `stamp` can be shown as a date without a look at its clock's other stamps.
    #[cfg(any(feature = "cli", feature = "record"))]
    pub(crate) fn is_date(stamp: f64) -> bool {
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
    /// The unit of a clock that starts at `stamp`.
    fn of(stamp: f64) -> Self {
        match band(stamp) {
            1 => Self::Seconds,
            3 => Self::Milliseconds,
            5 => Self::Microseconds,
            7 => Self::Nanoseconds,
            _ => Self::Undated,
        }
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

/// The time of `stamp` if its clock started there, which is all that a block's summary can know.
pub(crate) fn likely_time(stamp: f64) -> f64 {
    Unit::of(stamp).time(stamp)
}

/// A store's clocks, told apart by the size of their stamps. A clock's earliest stamp decides its unit.
#[derive(Clone, Debug)]
pub(crate) struct Clocks(Vec<(Span, Unit)>);

impl Clocks {
    pub(super) fn new(stamps: impl Iterator<Item = Span>) -> Self {
        let mut stamps = Vec::from_iter(stamps);
        merge(&mut stamps, |last, next| {
            band(last.latest) == band(next.earliest) || next.earliest <= last.latest * SAME_CLOCK
        });
        Self(stamps.into_iter().map(|span| (span, Unit::of(span.earliest))).collect())
    }

    /// The unit of the clock that has `stamp`, or else of the one whose stamps are nearest in size.
    #[inline]
    pub(super) fn unit(&self, stamp: f64) -> Unit {
        if let [(_, only)] = self.0[..] {
            return only;
        }
        let next = self.0.partition_point(|(span, _)| span.earliest <= stamp);
        match (self.0[..next].last(), self.0.get(next)) {
            (Some((below, unit)), Some((above, other))) if stamp > below.latest => {
                let is_nearer = stamp * stamp < below.latest.max(1.0) * above.earliest;
                let is_below = band(stamp) == band(below.latest) || is_nearer;
                if is_below { *unit } else { *other }
            }
            (Some((_, unit)), _) | (_, Some((_, unit))) => *unit,
            (None, None) => Unit::of(stamp),
        }
    }

    pub(super) fn is_one_clock(&self, earliest: f64, latest: f64) -> bool {
        self.0.iter().any(|(span, _)| span.earliest <= earliest && latest <= span.latest)
    }

    /// The stamp in milliseconds.
    #[inline]
    pub(crate) fn time(&self, stamp: f64) -> f64 {
        self.unit(stamp).time(stamp)
    }

    /// An entry's stamp in milliseconds since the epoch, if it is sure enough to delete by. Seconds that
    /// are years before `now` may well be milliseconds from a boot.
    pub(crate) fn sure_date(&self, stamp: f64, now: f64) -> Option<f64> {
        let (unit, date) = (self.unit(stamp), self.time(stamp));
        let is_doubtful = unit == Unit::Seconds && now - date > 3.0 * YEAR;
        (unit != Unit::Undated && !is_doubtful).then_some(date)
    }

    /// The earliest and the latest time that count as `asked`.
    pub(crate) fn bounds(&self, asked: Time) -> (f64, f64) {
        match asked {
            Time::Stamp(stamp) => (self.time(stamp), self.time(stamp)),
            Time::Date(date) => (date - DATE_SLACK, date + DATE_SLACK),
        }
    }
}
