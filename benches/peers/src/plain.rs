//! The edits that every CRDT library can express, and a plain model of them to check results by.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use scenelog::{Message, OpType, SceneGraph, Value};
use serde::Deserialize;

/// Every property, by node key and path.
pub type Scene = BTreeMap<(String, String), Property>;

#[derive(Debug, Deserialize, PartialEq)]
#[serde(untagged)]
pub enum Property {
    Floats(Vec<f64>),
    Text(String),
}

pub enum Edit<'a> {
    NewNode { key: &'a str },
    NewText { key: &'a str, path: &'a str },
    Set { key: &'a str, path: &'a str, floats: &'a [f64] },
    Insert { key: &'a str, path: &'a str, place: usize, text: &'a str },
    Delete { key: &'a str, path: &'a str, place: usize, length: usize },
}

/// Hands `apply` the edits that the messages stand for, or fails at an operation that has none.
pub fn translate(messages: &[Message], mut apply: impl FnMut(Edit) -> Result<()>) -> Result<()> {
    let mut buffer = [0.0; 4];
    for op in messages.iter().flat_map(Message::ops) {
        let (key, path, value) = (op.key(), op.path(), op.value());
        match op.otype() {
            OpType::NodeInsert => {
                apply(Edit::NewNode { key })?;
                for (path, value) in value.as_object().into_iter().flat_map(|all| all.iter()) {
                    apply(Edit::Set { key, path, floats: floats(value, &mut buffer)? })?;
                }
            }
            OpType::Vector3Set | OpType::EulerSet | OpType::QuaternionSet => {
                apply(Edit::Set { key, path, floats: floats(value, &mut buffer)? })?;
            }
            OpType::TextInit => {
                let text = value.as_str().context("not a text")?;
                apply(Edit::NewText { key, path })?;
                apply(Edit::Insert { key, path, place: 0, text: &text })?;
            }
            OpType::TextInsert => {
                let text = value.get("value").and_then(Value::as_str).context("not a text")?;
                apply(Edit::Insert { key, path, place: count(value, "position")?, text: &text })?;
            }
            OpType::TextDelete => {
                let (place, length) = (count(value, "position")?, count(value, "length")?);
                apply(Edit::Delete { key, path, place, length })?;
            }
            other => bail!("{other} has no counterpart"),
        }
    }
    Ok(())
}

fn floats<'a>(value: &Value, buffer: &'a mut [f64; 4]) -> Result<&'a [f64]> {
    if let Some(vector) = value.as_floats::<3>() {
        buffer[..3].copy_from_slice(&vector);
        return Ok(&buffer[..3]);
    }
    *buffer = value.as_floats().context("not a vector")?;
    Ok(buffer)
}

fn count(operand: &Value, field: &str) -> Result<usize> {
    Ok(operand.get(field).and_then(Value::as_i64).context("not a count")?.try_into()?)
}

/// The scene after these messages, in the order given, worked out without scenelog's help.
pub fn replay(messages: &[Message]) -> Result<Scene> {
    let (mut scene, mut nodes) = (Scene::new(), HashSet::new());
    translate(messages, |edit| {
        let (key, path, property) = match edit {
            Edit::NewNode { key } => {
                ensure!(nodes.insert(key.to_owned()), "{key} is inserted twice");
                return Ok(());
            }
            Edit::NewText { key, path } => (key, path, Property::Text(String::new())),
            Edit::Set { key, path, floats } => (key, path, Property::Floats(floats.to_vec())),
            Edit::Insert { key, path, place, text } => {
                return splice(&mut scene, (key, path), place, 0, text);
            }
            Edit::Delete { key, path, place, length } => {
                return splice(&mut scene, (key, path), place, length, "");
            }
        };
        ensure!(nodes.contains(key), "{key} was never inserted");
        scene.insert((key.into(), path.into()), property);
        Ok(())
    })?;
    Ok(scene)
}

fn splice(scene: &mut Scene, at: (&str, &str), place: usize, cut: usize, new: &str) -> Result<()> {
    let Some(Property::Text(text)) = scene.get_mut(&(at.0.into(), at.1.into())) else {
        bail!("{at:?} is not a text");
    };
    // The libraries count positions in different units, which agree on ASCII.
    ensure!(new.is_ascii() && place + cut <= text.len(), "not an ASCII edit within the text");
    text.replace_range(place..place + cut, new);
    Ok(())
}

/// Reads every property of a graph.
pub fn read(graph: &SceneGraph) -> Result<Scene> {
    let mut scene = Scene::new();
    for node in graph.nodes() {
        for (path, value) in node.properties() {
            let property = match value.as_str() {
                Some(text) => Property::Text(text.into_owned()),
                None => Property::Floats(floats(value, &mut [0.0; 4])?.to_vec()),
            };
            scene.insert((node.key().into(), path.into()), property);
        }
    }
    Ok(scene)
}
