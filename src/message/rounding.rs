//! Recognising a message that has crossed vuer's socket, which cuts every float to 32 bits.

use super::Message;
use crate::value::Value;

/// Whether one of the two is the other with every float rounded to 32 bits.
pub(crate) fn is_either_rounded(a: &Message, b: &Message) -> bool {
    a.matches(b, is_rounding_of) || b.matches(a, is_rounding_of)
}

/// Whether the socket may carry `float` without rounding: as an integer, or as a date.
fn may_cross_unchanged(float: f64) -> bool {
    float.fract() == 0.0 || (1e11..1e14).contains(&float)
}

fn is_rounding_of(copy: &Value, exact: &Value) -> bool {
    match (copy, exact) {
        (Value::Array(copy), Value::Array(exact)) => copy.matches(exact, is_rounding_of),
        (Value::Object(copy), Value::Object(exact)) => copy.0.matches(&exact.0, is_rounding_of),
        (_, Value::Float(float)) if may_cross_unchanged(*float) && copy.equivalent(exact) => true,
        (_, Value::Float(exact)) => copy.equivalent(&Value::from(*exact as f32)),
        _ => copy.equivalent(exact),
    }
}
