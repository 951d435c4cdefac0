//! How the dict form keeps users' keys apart from its own.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};

use crate::error::Malformed;
use crate::model::object::Object;
use crate::model::value::Value;

const BYTES: &str = "$bytes";

/// Holds the properties that are named like a node's fields.
pub(super) const PROPERTIES: &str = "$properties";

pub(super) fn is_node_field(name: &str) -> bool {
    matches!(
        name,
        "key" | "tag" | "name" | "children" | "clock" | "lamportTime" | "createdAt" | "updatedAt"
    ) || matches!(name, "deletedAt" | PROPERTIES)
}

/// The entry of an object that holds only a string, under `$bytes`, `$$bytes` and so on.
fn bytes_entry(object: &Object) -> Option<(&str, &Value)> {
    if object.len() != 1 {
        return None;
    }
    object.iter().next().filter(|(key, value)| {
        matches!(value, Value::String(_))
            && key.strip_suffix(BYTES).is_some_and(|rest| rest.bytes().all(|byte| byte == b'$'))
    })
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
        None => Ok(object.into()),
        Some((BYTES, text)) => {
            let bytes = STANDARD_PAD_INDIFFERENT.decode(&*text.as_str().unwrap_or_default());
            let cause = "\"$bytes\" must hold base64; write a key of your own as \"$$bytes\"";
            bytes.map(Value::bytes).map_err(|_| Malformed::new("", cause))
        }
        Some((key, text)) => Ok(Object::from([(&key[1..], text.clone())]).into()),
    }
}
