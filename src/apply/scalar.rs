//! Operations on numbers, booleans and colours.

use std::cmp::Ordering::{self, Greater, Less};

use super::property::{EditResult, read_both, refuse_tensor};
use crate::error::Skip;
use crate::message::Operation;
use crate::value::{Number, Value};

/// What stands in for an absent property, and how the property and the operand combine.
pub(super) type Arithmetic = (Number, fn(Number, Number) -> Number);

pub(super) const ADD: Arithmetic = (Number::Int(0), |a, b| a + b);
pub(super) const MULTIPLY: Arithmetic = (Number::Int(1), |a, b| a * b);
pub(super) const MIN: Arithmetic = (Number::Float(f64::INFINITY), |a, b| pick(a, b, Less));
pub(super) const MAX: Arithmetic = (Number::Float(f64::NEG_INFINITY), |a, b| pick(a, b, Greater));

/// As in Python, a tie or a NaN keeps the property.
fn pick(property: Number, operand: Number, wins_if: Ordering) -> Number {
    if operand.compare(property) == Some(wins_if) { operand } else { property }
}

pub(super) fn number(
    op: &Operation,
    current: Option<&mut Value>,
    arithmetic: Arithmetic,
) -> EditResult {
    let (current, operand) = read_both(op, current, arithmetic.0, "a number", Value::number)?;
    Ok(Some(arithmetic.1(current, operand).to_value()))
}

/// `winner` is the value that decides the result: true for or, false for and.
pub(super) fn boolean(op: &Operation, current: Option<&mut Value>, winner: bool) -> EditResult {
    let (current, operand) = read_both(op, current, !winner, "a boolean", Value::as_bool)?;
    Ok(Some(Value::Bool(if current == winner { winner } else { operand })))
}

pub(super) fn blend(op: &Operation, current: Option<&mut Value>) -> EditResult {
    refuse_tensor(current.as_deref(), "a colour")?;
    let Some(current) = current.filter(|current| !current.is_null()) else {
        return Ok(Some(op.value.clone()));
    };
    let (a, b) = channels(current).zip(channels(&op.value)).ok_or(Skip::NotHexColor)?;
    let [_, red, green, blue] = std::array::from_fn(|i| a[i].midpoint(b[i]));
    Ok(Some(format!("#{red:02x}{green:02x}{blue:02x}").into()))
}

/// As in vuer, the `#` is optional and whatever follows six digits is dropped.
fn channels(color: &Value) -> Option<[u8; 4]> {
    let Value::String(color) = color else { return None };
    let mut digits = color.chars().skip_while(|char| *char == '#');
    let rgb = (0..6).try_fold(0, |rgb, _| Some(rgb * 16 + digits.next()?.to_digit(16)?))?;
    Some(rgb.to_be_bytes())
}
