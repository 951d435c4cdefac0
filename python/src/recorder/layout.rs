//! How one element is spelled as a node. docs/recorder.md specifies it, and `view/_page.py` reads it.

use scenelog::{Object, OpType, Operation, Value};

use super::event::Key;
use super::page::{Content, Element};

/// Every operation repeats its node's key, so a longer key or tag is stored as a property.
const MAX_NAME_BYTES: usize = 1024;

/// Whether a key or a tag may be a node's as it is. Those with a `$` are the recorder's.
pub fn is_plain(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('$') && name.len() <= MAX_NAME_BYTES
}

/// The tag of the element's node.
pub fn tag(element: &Element) -> String {
    match &element.content {
        Content::List(_) => "$list".into(),
        Content::Bare(_) => "$text".into(),
        Content::Fields(fields) => {
            let tag = fields.get("tag").and_then(Value::as_str);
            tag.filter(|tag| is_plain(tag)).map_or("$untagged".into(), String::from)
        }
    }
}

/// The properties of the element's node, whose key is `node`.
pub fn properties(element: &Element, node: &str, is_root: bool) -> Object {
    let fields = match &element.content {
        Content::List(_) => return Object::new(),
        Content::Bare(value) => return Object::from([("text", value.clone())]),
        Content::Fields(fields) => fields,
    };
    let mut properties = Object::new();
    for (name, value) in fields {
        match name.as_str() {
            "tag" if value.as_str().is_some_and(|tag| is_plain(&tag)) => {}
            "key" if matches!(&element.key, Key::Text(key) if **key == *node) => {}
            "key" => properties.insert("$key", value.clone()),
            _ => properties.insert(path(name), value.clone()),
        }
    }
    if !is_root && !fields.contains_key("key") {
        properties.insert("$keyless", true);
    }
    properties
}

/// The property that holds the field `name`.
pub fn path(name: &str) -> String {
    if name.is_empty() || name.starts_with('$') { format!("${name}") } else { name.into() }
}

/// The one of vuer's sets that suits the value.
pub fn set(node: &str, path: &str, value: &Value) -> Operation {
    let otype = match (path, value) {
        (_, Value::Int(_) | Value::Float(_)) => OpType::NumberSet,
        (_, Value::Bool(_)) => OpType::BooleanSet,
        (_, Value::Object(_)) => OpType::ObjectSet,
        ("position" | "scale", _) if value.as_floats::<3>().is_some() => OpType::Vector3Set,
        ("rotation", _) if value.as_floats::<3>().is_some() => OpType::EulerSet,
        ("quaternion", _) if value.as_floats::<4>().is_some() => OpType::QuaternionSet,
        (_, Value::Array(_) | Value::Tensor(_)) => OpType::ArraySet,
        _ => OpType::StringSet,
    };
    Operation::new(otype, node, path, value.clone())
}
