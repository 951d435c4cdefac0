//! The unit that each of a store's clocks counts.

use super::span::{Span, YEAR, merge};
use super::unit::{Time, Unit, band};

/// A clock has run on to a stamp that is at most this many times its latest.
const SAME_CLOCK: f64 = 1.1;
/// In milliseconds. A date is known to the microsecond, and a stamp in another unit is rounded.
const DATE_SLACK: f64 = 0.0005;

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

    /// That of the clock that has `stamp`, or else of the one whose stamps are nearest in size.
    fn unit(&self, stamp: f64) -> Unit {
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

    /// The stamp in milliseconds.
    pub(crate) fn time(&self, stamp: f64) -> f64 {
        self.unit(stamp).time(stamp)
    }

    /// How many nanoseconds the unit of `stamp` has.
    #[cfg(feature = "mcap")]
    pub(super) fn op_key(&self, stamp: f64) -> f64 {
        self.unit(stamp).time(1e6)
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
