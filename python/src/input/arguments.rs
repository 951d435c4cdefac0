//! Times, moments and retention, as the Python modules pass them.

use std::time::Duration;

use pyo3::prelude::*;

/// A number in the timestamps' own unit, or a date in milliseconds, which comes in a tuple.
#[derive(FromPyObject)]
pub enum Time {
    Stamp(f64),
    Date((f64,)),
}

impl From<Time> for scenelog::Time {
    fn from(time: Time) -> Self {
        match time {
            Time::Stamp(stamp) => Self::Stamp(stamp),
            Time::Date((date,)) => Self::Date(date),
        }
    }
}

#[derive(FromPyObject)]
pub enum Moment {
    Entry(u64),
    Time(Time),
    Mark(String),
    Episode { id: String },
}

impl From<Moment> for scenelog::Moment {
    fn from(moment: Moment) -> Self {
        match moment {
            Moment::Entry(position) => Self::Entry(position),
            Moment::Time(time) => scenelog::Time::from(time).into(),
            Moment::Mark(label) => Self::Mark(label),
            Moment::Episode { id } => Self::Episode(id),
        }
    }
}

/// The dataclass `scenelog.Retention`, which has checked its fields.
#[derive(FromPyObject)]
pub struct Retention {
    entries: Option<u64>,
    seconds: Option<f64>,
    fold_unacknowledged: bool,
    bytes: Option<u64>,
}

impl From<Retention> for scenelog::Retention {
    fn from(given: Retention) -> Self {
        let retention = match (given.entries, given.bytes) {
            (Some(entries), _) => Self::entries(entries),
            (_, Some(bytes)) => Self::bytes(bytes),
            _ => Self::age(duration(given.seconds.unwrap_or_default())),
        };
        if given.fold_unacknowledged { retention.fold_unacknowledged() } else { retention }
    }
}

pub fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}
