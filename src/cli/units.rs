//! Counts, sizes and times, as people read and type them.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use jiff::{Span, SpanRelativeTo, Timestamp};

use crate::Time;

pub fn number(count: u64) -> String {
    HumanCount(count).to_string()
}

/// `1 entry`, `1,200 entries`.
pub fn count(count: u64, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "entry") => format!("{} entries", number(count)),
        (_, "property") => format!("{} properties", number(count)),
        _ => format!("{} {noun}s", number(count)),
    }
}

pub fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

/// A message's timestamp. It is rounded up, so that `--at-time` with this text includes the message.
pub fn time(timestamp: f64) -> String {
    match Timestamp::from_millisecond(timestamp.ceil() as i64) {
        Ok(date) if Time::is_date(timestamp) => format!("{date:.3}"),
        _ => format!("{timestamp:?}"),
    }
}

/// A timestamp to give a message.
pub fn parse_time(text: &str) -> Result<f64, String> {
    if let Some(number) = text.parse().ok().filter(|number: &f64| !number.is_nan()) {
        return Ok(number);
    }
    let expected = "expected a number as in the messages' `timestamp`, or a time with its zone, \
                    such as 2026-03-01T14:30:00Z or 2026-03-01T15:30:00+01:00";
    let nanoseconds = text.parse::<Timestamp>().map_err(|_| expected)?.as_nanosecond();
    // In two parts, because a float cannot hold that many nanoseconds exactly.
    Ok((nanoseconds / 1_000_000) as f64 + (nanoseconds % 1_000_000) as f64 / 1e6)
}

/// A time to look for.
pub fn parse_query_time(text: &str) -> Result<Time, String> {
    parse_time(text).map(if text.parse::<f64>().is_ok() { Time::Stamp } else { Time::Date })
}

pub fn parse_age(text: &str) -> Result<Duration, String> {
    let span = text.parse::<Span>().ok();
    let age = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    let expected = "expected an age in weeks or less, such as 90s, 15m, 12h, 7d or 2w";
    age.and_then(|age| age.try_into().ok()).ok_or_else(|| expected.into())
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    parse_size::parse_size(text).map_err(|_| "expected a size, such as 500MB or 2GiB".into())
}
