//! Recognising a message that has crossed vuer's socket, which cuts every float to 32 bits.

use super::Message;
use crate::value::Value;

/// Whether one of the two is the other with every float rounded to 32 bits.
pub(crate) fn is_either_rounded(a: &Message, b: &Message) -> bool {
    is_rounding_of(a, b) || is_rounding_of(b, a)
}

fn round(float: f64) -> f64 {
    (float as f32).into()
}

/// Whether it can cross as something that is not rounded: an integer, or a date in milliseconds.
fn may_cross_unchanged(float: f64) -> bool {
    float.fract() == 0.0 || (1e11..1e14).contains(&float)
}

fn is_rounding_of(copy: &Message, exact: &Message) -> bool {
    (copy.key(), copy.clock(), copy.ops().len()) == (exact.key(), exact.clock(), exact.ops().len())
        && value_is_rounding_of(&copy.timestamp().into(), &exact.timestamp().into())
        && copy
            .ops()
            .iter()
            .zip(exact.ops())
            .all(|(copy, exact)| copy.matches(exact, value_is_rounding_of))
}

fn value_is_rounding_of(copy: &Value, exact: &Value) -> bool {
    match (copy, exact) {
        (Value::Array(copy), Value::Array(exact)) => {
            copy.len() == exact.len()
                && copy
                    .iter()
                    .zip(exact.iter())
                    .all(|(copy, exact)| value_is_rounding_of(&copy, &exact))
        }
        (Value::Object(copy), Value::Object(exact)) => {
            copy.0.matches(&exact.0, value_is_rounding_of)
        }
        (_, Value::Float(float)) if may_cross_unchanged(*float) && copy.equivalent(exact) => true,
        (_, Value::Float(exact)) => copy.equivalent(&Value::Float(round(*exact))),
        _ => copy.equivalent(exact),
    }
}
