//! Operations on arrays and objects.

use super::property::{EditResult, refuse_tensor, wrong_type};
use crate::message::Operation;
use crate::value::Value;
use crate::value::array::Array;

fn in_place(current: Option<&mut Value>, change: impl FnOnce(&mut Array)) -> EditResult {
    let mut new = None;
    match current.unwrap_or_else(|| new.insert(Array::default().into())) {
        Value::Array(array) => change(array),
        other => return Err(wrong_type("an array", other)),
    }
    Ok(new)
}

pub(super) fn push(op: &Operation, current: Option<&mut Value>) -> EditResult {
    in_place(current, |array| array.push(op.value.clone()))
}

pub(super) fn remove(op: &Operation, current: Option<&mut Value>) -> EditResult {
    in_place(current, |array| array.remove(&op.value))
}

pub(super) fn union(op: &Operation, current: Option<&mut Value>) -> EditResult {
    let added =
        op.value.as_array().cloned().unwrap_or_else(|| [op.value.clone()].into_iter().collect());
    in_place(current, |array| array.union(&added))
}

pub(super) fn merge(op: &Operation, current: Option<&mut Value>) -> EditResult {
    refuse_tensor(current.as_deref(), "an object")?;
    let (Some(Value::Object(object)), Value::Object(changes)) = (current, &op.value) else {
        return Ok(Some(op.value.clone()));
    };
    for (key, value) in changes.iter() {
        object.insert(key, value.clone());
    }
    Ok(None)
}
