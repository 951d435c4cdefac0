//! Operations on strings and texts. Positions count code points.

use std::borrow::Cow;

use super::property::{EditResult, refuse_tensor, wrong_type};
use crate::message::Operation;
use crate::value::number::push_python_float;
use crate::value::{Text, Value};

const END: i128 = i128::MAX;

fn in_place(current: Option<&mut Value>, change: impl FnOnce(&mut Text)) -> EditResult {
    let mut new = None;
    match current.unwrap_or_else(|| new.insert(Text::default().into())) {
        Value::String(text) => change(text),
        other => return Err(wrong_type("a string", other)),
    }
    Ok(new)
}

/// The operand as Python's `str` spells it, or its member `value`.
fn piece(operand: &Value) -> Cow<'_, str> {
    match operand.get("value").unwrap_or(operand) {
        Value::String(text) => text.to_str(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Int(int) => int.to_string().into(),
        Value::Float(float) => {
            let mut spelled = String::new();
            push_python_float(&mut spelled, *float);
            spelled.into()
        }
        _ => "".into(),
    }
}

pub(super) fn concat(op: &Operation, current: Option<&mut Value>) -> EditResult {
    in_place(current, |text| {
        if let Some(separator) = op.value.get("separator").filter(|_| !text.is_empty()) {
            text.splice(END, 0, &piece(separator));
        }
        text.splice(END, 0, &piece(&op.value));
    })
}

pub(super) fn init(op: &Operation, current: Option<&mut Value>) -> EditResult {
    refuse_tensor(current.as_deref(), "a string")?;
    Ok(Some(if op.value.is_null() { "".into() } else { op.value.clone() }))
}

pub(super) fn insert(op: &Operation, current: Option<&mut Value>) -> EditResult {
    let position = op.value.get("position").and_then(Value::whole).unwrap_or(END);
    in_place(current, |text| text.splice(position, 0, &piece(&op.value)))
}

pub(super) fn delete(op: &Operation, current: Option<&mut Value>) -> EditResult {
    let position = op.value.get("position").and_then(Value::whole).unwrap_or(0);
    let length = op.value.get("length").unwrap_or(&op.value).whole().unwrap_or(1);
    in_place(current, |text| text.splice(position, length, ""))
}
