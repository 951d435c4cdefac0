//! Recognising a message that has crossed vuer's socket, which cuts every float to 32 bits.

use super::message::Message;
use super::value::Value;

/// Whether one of the two is the other with every float rounded to 32 bits.
pub(crate) fn is_either_rounded(a: &Message, b: &Message) -> bool {
    is_rounding_of(a, b) || is_rounding_of(b, a)
}

fn round(float: f64) -> f64 {
    (float as f32).into()
}

fn is_rounding_of(copy: &Message, exact: &Message) -> bool {
    // A whole timestamp may have travelled as an integer, which is not rounded.
    let time = exact.timestamp();
    (copy.key(), copy.clock(), copy.ops().len()) == (exact.key(), exact.clock(), exact.ops().len())
        && (copy.timestamp() == round(time) || (copy.timestamp() == time && time.fract() == 0.0))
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
        // JavaScript sends a whole float as an integer, before or after it is rounded.
        (Value::Int(_), Value::Float(_)) if copy.equivalent(exact) => true,
        (_, Value::Float(exact)) => copy.equivalent(&Value::Float(round(*exact))),
        _ => copy.equivalent(exact),
    }
}
