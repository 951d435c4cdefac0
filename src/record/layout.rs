//! How a page is laid out in a graph, written and read. docs/recorder.md has the table.

use super::event::{Key, LISTS};
use super::page::{Content, Element};
use crate::{Object, OpType, Operation, SceneGraph, SceneNode, Value};

/// The keys of the nodes that stand for the [`LISTS`] after the first, which is the root itself.
pub const LIST_KEYS: [&str; 3] = ["$rawChildren", "$bgChildren", "$htmlChildren"];

/// The node that says which vuer the app ran, and which connection's page is stored.
pub(super) const RECORDER: &str = "$recorder";
pub(super) const CONNECTION: &str = "connection";

const LIST_TAG: &str = "$list";
pub(super) const TEXT_TAG: &str = "$text";
const NO_TAG: &str = "$untagged";
const KEY: &str = "$key";
const KEYLESS: &str = "$keyless";

/// Every operation repeats its node's key, so a longer key or tag is stored as a property.
const MAX_NAME_BYTES: usize = 1024;

/// Whether a node may have this key or tag as it is. Those that begin with `$` are the recorder's.
pub(super) fn is_plain(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('$') && name.len() <= MAX_NAME_BYTES
}

/// The tag of the element's node.
pub(super) fn tag(element: &Element) -> String {
    match &element.content {
        Content::List => LIST_TAG.into(),
        Content::Bare(_) => TEXT_TAG.into(),
        Content::Fields(fields) => {
            let tag = fields.get("tag").and_then(Value::as_str);
            tag.filter(|tag| is_plain(tag)).map_or(NO_TAG.into(), String::from)
        }
    }
}

/// The properties of the element's node, whose key is `node`.
pub(super) fn properties(element: &Element, node: &str, is_root: bool) -> Object {
    let fields = match &element.content {
        Content::List => return Object::new(),
        Content::Bare(value) => return Object::from([("text", value.clone())]),
        Content::Fields(fields) => fields,
    };
    let mut properties = Object::new();
    for (name, value) in fields {
        match name.as_str() {
            "tag" if value.as_str().is_some_and(|tag| is_plain(&tag)) => {}
            "key" if matches!(&element.key, Key::Text(key) if **key == *node) => {}
            "key" => properties.insert(KEY, value.clone()),
            _ => properties.insert(path(name), value.clone()),
        }
    }
    if !is_root && !fields.contains_key("key") {
        properties.insert(KEYLESS, true);
    }
    properties
}

/// The properties of the node `key`, for a node with another key to hold the same element.
pub(super) fn with_key(properties: &Value, key: &str) -> Value {
    let mut properties = properties.as_object().cloned().unwrap_or_default();
    if properties.get(KEY).or(properties.get(KEYLESS)).is_none() {
        properties.insert(KEY, key);
    }
    properties.into()
}

/// Whether the node [`RECORDER`] says that its last connection has ended.
pub(super) fn has_no_connection(recorder: &SceneNode) -> bool {
    recorder.property(CONNECTION) == Some(&Value::Null)
}

pub(super) fn is_recorder(session: &str) -> bool {
    session.starts_with("recorder-")
}

/// Whether `session` is that of a recorder which, unlike the processes beside `own`, writes to
/// another copy of the store. A local session's id is its name, its place and perhaps a number.
pub fn is_remote_recorder(session: &str, own: &str) -> bool {
    is_recorder(session) && session.split('-').nth(1) != own.split('-').nth(1)
}

/// The property that holds the field `name`.
pub(super) fn path(name: &str) -> String {
    if name.is_empty() || name.starts_with('$') { format!("${name}") } else { name.into() }
}

/// The operation that sets a property, of the type that suits its value.
pub(super) fn set(node: &str, path: &str, value: &Value) -> Operation {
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

/// Whether a recorder has laid a page out in `graph`.
pub fn is_recorded(graph: &SceneGraph) -> bool {
    graph.node(LIST_KEYS[1]).is_some_and(|node| node.tag() == LIST_TAG && !node.is_deleted())
}

/// The element that `node` holds, without its children. This undoes `tag` and `properties`.
pub fn element(graph: &SceneGraph, node: &SceneNode) -> Value {
    if node.tag() == TEXT_TAG {
        return node.property("text").cloned().unwrap_or("".into());
    }
    let mut element = Object::new();
    if node.tag() != NO_TAG {
        element.insert("tag", node.tag());
    }
    // A node that stands in for another keeps that one's key when it is reused.
    let is_keyless = node.property(KEYLESS).is_some();
    if node.key() != graph.root_key() && !is_keyless {
        element.insert("key", node.key());
    }
    let is_field = |path| path != KEYLESS && !(is_keyless && path == KEY);
    for (path, value) in node.properties().filter(|(path, _)| is_field(*path)) {
        element.insert(path.strip_prefix('$').unwrap_or(path), value.clone());
    }
    element.into()
}

/// The nodes of the root and of each element, parents first. Each comes after the root's list that
/// it lies in, and after its parent's key, unless it is at the top of that list.
pub fn elements(graph: &SceneGraph) -> impl Iterator<Item = (&str, Option<&str>, &SceneNode)> {
    // For each ancestor, the list and the parent that its children get.
    let mut above = Vec::new();
    graph.walk().filter_map(move |(depth, node)| {
        above.truncate(depth);
        if let Some(index) = LIST_KEYS.iter().position(|key| *key == node.key()) {
            above.push((LISTS[index + 1], None));
            return None;
        }
        let (list, parent) = above.last().copied().unwrap_or((LISTS[0], None));
        above.push((list, (depth > 0).then(|| node.key())));
        Some((list, parent, node))
    })
}
