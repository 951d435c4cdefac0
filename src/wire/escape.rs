//! How the dict form keeps users' keys apart from its own.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};

use super::tensor;
use crate::error::Malformed;
use crate::value::Value;
use crate::value::object::Object;

const BYTES: &str = "$bytes";

/// Holds the properties that are named like a node's fields.
pub(super) const PROPERTIES: &str = "$properties";

pub(super) fn is_node_field(name: &str) -> bool {
    matches!(
        name,
        "key" | "tag" | "name" | "children" | "clock" | "lamportTime" | "createdAt" | "updatedAt"
    ) || matches!(name, "deletedAt" | PROPERTIES)
}

/// The only entry of an object, if its key is `marker` after any number of `$`.
pub(super) fn marked_entry<'a>(object: &'a Object, marker: &str) -> Option<(&'a str, &'a Value)> {
    if object.len() != 1 {
        return None;
    }
    object.iter().next().filter(|(key, _)| {
        key.strip_suffix(marker).is_some_and(|rest| rest.bytes().all(|byte| byte == b'$'))
    })
}

/// The entry of an object that holds only a string, under `$bytes`, `$$bytes` and so on.
fn bytes_entry(object: &Object) -> Option<(&str, &Value)> {
    marked_entry(object, BYTES).filter(|(_, value)| matches!(value, Value::String(_)))
}

/// The one key and string that stand for `bytes` in a text format.
pub(super) fn escape_bytes(bytes: &[u8]) -> (String, String) {
    (BYTES.into(), STANDARD.encode(bytes))
}

/// The one key and string that stand for `object`, if it could be taken for bytes.
pub(super) fn escape_object(object: &Object) -> Option<(String, String)> {
    bytes_entry(object).and_then(|(key, text)| Some((format!("${key}"), text.as_str()?.into())))
}

/// What an object stands for in a text format.
pub(super) fn unescape(object: Object) -> Result<Value, Malformed> {
    match bytes_entry(&object) {
        None => tensor::unescape(object),
        Some((BYTES, text)) => {
            let bytes = STANDARD_PAD_INDIFFERENT.decode(&*text.as_str().unwrap_or_default());
            let cause = "\"$bytes\" must hold base64; write a key of your own as \"$$bytes\"";
            bytes.map(Value::bytes).map_err(|_| Malformed::new("", cause))
        }
        Some((key, text)) => Ok(Object::from([(&key[1..], text.clone())]).into()),
    }
}
