//! Yrs. A vector is one array value, replaced whole. As by default, old values are discarded.

use anyhow::{Context, Result, bail};
use scenelog::Message;
use yrs::types::ToJson;
use yrs::updates::decoder::Decode;
use yrs::{
    Any, Doc, Map, MapPrelim, MapRef, Number, ReadTxn, StateVector, Text, TextPrelim, TextRef,
    Transact, Update,
};

use super::crdt::{Crdt, Handles, Replica};
use crate::plain::{Edit, Property, Scene, translate};

pub struct Yrs {
    document: Doc,
    nodes: MapRef,
    handles: Handles<MapRef, TextRef>,
    /// Each transaction's update, end to end. A diff would repeat every deletion so far.
    updates: Vec<u8>,
}

impl Replica for Yrs {
    fn fork(&mut self) -> Result<Self> {
        let mut fork = Self::load(1, &self.save(1)?)?;
        for (key, node) in fork.nodes.iter(&fork.document.transact()) {
            fork.handles.add_node(key, node.cast().ok().context("not a map")?);
        }
        Ok(fork)
    }

    fn merge(&mut self, other: &[u8]) -> Result<()> {
        Ok(self.document.transact_mut().apply_update(Update::decode_v1(other)?)?)
    }

    fn updates(&mut self) -> Result<Vec<u8>> {
        self.save(1)
    }
}

impl Crdt for Yrs {
    const FORMS: &[&str] = &["Yrs, v2 (no history)", "Yrs, v1 (no history)"];

    fn new() -> Result<Self> {
        let document = Doc::new();
        let nodes = document.get_or_insert_map("nodes");
        Ok(Self { document, nodes, handles: Handles::new(), updates: Vec::new() })
    }

    fn transact(&mut self, messages: &[Message]) -> Result<()> {
        let Self { document, nodes, handles, updates } = self;
        let txn = &mut document.transact_mut();
        translate(messages, |edit| {
            match edit {
                Edit::NewNode { key } => {
                    handles.add_node(key, nodes.insert(txn, key, MapPrelim::default()));
                }
                Edit::NewText { key, path } => {
                    let text = handles.node(key)?.insert(txn, path, TextPrelim::new(""));
                    handles.add_text(key, path, text)?;
                }
                Edit::Set { key, path, floats } => {
                    let items = floats.iter().map(|&float| Any::Number(Number::Float(float)));
                    handles.node(key)?.insert(txn, path, Any::Array(items.collect()));
                }
                Edit::Insert { key, path, place, text } => {
                    handles.text(key, path)?.insert(txn, place as u32, text);
                }
                Edit::Delete { key, path, place, length } => {
                    handles.text(key, path)?.remove_range(txn, place as u32, length as u32);
                }
            }
            Ok(())
        })?;
        updates.extend(txn.encode_update_v1());
        Ok(())
    }

    fn take_update(&mut self) -> Result<Vec<u8>> {
        Ok(std::mem::take(&mut self.updates))
    }

    fn save(&mut self, form: usize) -> Result<Vec<u8>> {
        let (txn, start) = (self.document.transact(), StateVector::default());
        Ok(match form {
            0 => txn.encode_state_as_update_v2(&start),
            _ => txn.encode_state_as_update_v1(&start),
        })
    }

    fn load(form: usize, bytes: &[u8]) -> Result<Self> {
        let update = if form == 0 { Update::decode_v2(bytes) } else { Update::decode_v1(bytes) }?;
        let loaded = Self::new()?;
        loaded.document.transact_mut().apply_update(update)?;
        Ok(loaded)
    }

    fn read(&self) -> Result<Scene> {
        let (txn, mut scene) = (self.document.transact(), Scene::new());
        for (key, node) in self.nodes.iter(&txn) {
            let Any::Map(node) = node.to_json(&txn) else { bail!("not a map") };
            for (path, value) in node.iter() {
                let property = match value {
                    Any::String(text) => Property::Text(text.to_string()),
                    Any::Array(items) => Property::Floats(items.iter().filter_map(float).collect()),
                    other => bail!("unexpected {other:?}"),
                };
                scene.insert((key.into(), path.clone()), property);
            }
        }
        Ok(scene)
    }
}

fn float(item: &Any) -> Option<f64> {
    match item {
        Any::Number(Number::Float(float)) => Some(*float),
        Any::Number(Number::Int(whole)) => Some(*whole as f64),
        _ => None,
    }
}
