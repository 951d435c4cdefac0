//! Checks single fields. Null stands for an absent field, as `dataclasses.asdict` writes it.

use crate::collections::Str;
use crate::error::Malformed;
use crate::limits::{MAX_COUNTER, check_timestamp};
use crate::message::vector_clock::MAX_LAMPORT_TIME;
use crate::value::Value;
use crate::wire::source::Parsed;

pub(in crate::wire) fn state_is_no_message() -> Malformed {
    let cause = "this is a graph, a snapshot or a client's state, not a message; \
                 make a store of it with `import`";
    Malformed::new("", cause)
}

#[cold]
pub(super) fn missing(field: &str) -> Malformed {
    Malformed::new(field, "missing")
}

#[cold]
pub(super) fn unexpected(field: &str, expected: &str, found: &Value) -> Malformed {
    let found = match found {
        Value::Null if !field.is_empty() => return missing(field),
        Value::Int(int) => int.to_string(),
        Value::Float(float) => format!("{float:?}"),
        other => other.kind().to_owned(),
    };
    Malformed::new(field, format!("expected {expected}, found {found}"))
}

/// Given a value that is not what was `expected`, this takes null as absent and refuses the rest.
pub(super) fn absent<T>(field: &str, expected: &str, found: &Value) -> Parsed<Option<T>> {
    if found.is_null() { Ok(None) } else { Err(unexpected(field, expected, found)) }
}

#[inline]
pub(super) fn optional<T>(
    field: &str,
    value: &Value,
    read: impl Fn(&str, &Value) -> Parsed<T>,
) -> Parsed<Option<T>> {
    if value.is_null() { Ok(None) } else { read(field, value).map(Some) }
}

#[inline]
pub(super) fn string(field: &str, value: &Value) -> Parsed<Str> {
    match value {
        Value::String(text) => Ok(text.to_flat()),
        other => Err(unexpected(field, "a string", other)),
    }
}

pub(super) fn flag(field: &str, value: &Value) -> Parsed<bool> {
    value.as_bool().ok_or_else(|| unexpected(field, "true or false", value))
}

#[inline]
fn up_to(most: u64, field: &str, value: &Value) -> Parsed<u64> {
    let whole = value.number().and_then(|number| u64::try_from(number.whole()?).ok());
    let count = whole.filter(|count| *count <= most);
    count.ok_or_else(|| {
        unexpected(field, &format!("a whole number from 0 to 2^{}", most.ilog2()), value)
    })
}

#[inline]
pub(super) fn counter(field: &str, value: &Value) -> Parsed<u64> {
    up_to(MAX_COUNTER, field, value)
}

/// A time past 2^53 is valid only if it follows another message, which only a store can tell.
#[inline]
pub(super) fn lamport(field: &str, value: &Value) -> Parsed<u64> {
    up_to(MAX_LAMPORT_TIME, field, value)
}

#[inline]
pub(super) fn timestamp(field: &str, value: &Value) -> Parsed<f64> {
    let time =
        value.as_f64().ok_or_else(|| unexpected(field, "a number of milliseconds", value))?;
    check_timestamp(field, time).map(|()| time)
}
