//! Loro. A vector is one list value, replaced whole.

use anyhow::{Context, Result, bail};
use loro::{ContainerTrait, ExportMode, LoroDoc, LoroMap, LoroText, LoroValue, VersionVector};
use scenelog::Message;

use super::crdt::{Crdt, Handles, Replica};
use crate::plain::{Edit, Property, Scene, translate};

pub struct Loro {
    document: LoroDoc,
    handles: Handles<LoroMap, LoroText>,
    saved: VersionVector,
}

impl Loro {
    fn holding(document: LoroDoc) -> Self {
        Self { document, handles: Handles::new(), saved: VersionVector::new() }
    }
}

impl Replica for Loro {
    fn fork(&mut self) -> Result<Self> {
        let mut fork = Self::holding(self.document.fork());
        for key in self.handles.keys() {
            fork.handles.add_node(key, fork.document.get_map(self.handles.node(key)?.id()));
        }
        Ok(fork)
    }

    fn merge(&mut self, other: &[u8]) -> Result<()> {
        Ok(self.document.import(other).map(drop)?)
    }

    fn updates(&mut self) -> Result<Vec<u8>> {
        Ok(self.document.export(ExportMode::all_updates())?)
    }
}

impl Crdt for Loro {
    const FORMS: &[&str] = &["Loro", "Loro, shallow (no history)"];

    fn new() -> Result<Self> {
        Ok(Self::holding(LoroDoc::new()))
    }

    fn transact(&mut self, messages: &[Message]) -> Result<()> {
        let Self { document, handles, .. } = self;
        translate(messages, |edit| {
            match edit {
                Edit::NewNode { key } => {
                    let map = document.get_map("nodes").insert_container(key, LoroMap::new())?;
                    handles.add_node(key, map);
                }
                Edit::NewText { key, path } => {
                    let text = handles.node(key)?.insert_container(path, LoroText::new())?;
                    handles.add_text(key, path, text)?;
                }
                Edit::Set { key, path, floats } => {
                    let list: Vec<LoroValue> = floats.iter().map(|&float| float.into()).collect();
                    handles.node(key)?.insert(path, LoroValue::List(list.into()))?;
                }
                Edit::Insert { key, path, place, text } => {
                    handles.text(key, path)?.insert(place, text)?;
                }
                Edit::Delete { key, path, place, length } => {
                    handles.text(key, path)?.delete(place, length)?;
                }
            }
            Ok(())
        })?;
        document.commit();
        Ok(())
    }

    fn take_update(&mut self) -> Result<Vec<u8>> {
        let update = self.document.export(ExportMode::updates(&self.saved))?;
        self.saved = self.document.oplog_vv();
        Ok(update)
    }

    fn save(&mut self, form: usize) -> Result<Vec<u8>> {
        let head = self.document.oplog_frontiers();
        let mode =
            if form == 0 { ExportMode::Snapshot } else { ExportMode::shallow_snapshot(&head) };
        Ok(self.document.export(mode)?)
    }

    fn load(_: usize, bytes: &[u8]) -> Result<Self> {
        Ok(Self::holding(LoroDoc::from_snapshot(bytes)?))
    }

    fn read(&self) -> Result<Scene> {
        let (nodes, mut scene) = (self.document.get_map("nodes").get_deep_value(), Scene::new());
        for (key, node) in nodes.as_map().context("not a map")?.iter() {
            for (path, value) in node.as_map().context("not a map")?.iter() {
                let property = match value {
                    LoroValue::String(text) => Property::Text(text.to_string()),
                    LoroValue::List(list) => Property::Floats(
                        list.iter().filter_map(|item| item.as_double().copied()).collect(),
                    ),
                    other => bail!("unexpected {other:?}"),
                };
                scene.insert((key.clone(), path.clone()), property);
            }
        }
        Ok(scene)
    }
}
