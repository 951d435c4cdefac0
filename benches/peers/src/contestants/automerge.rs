//! Automerge. A vector is packed into bytes: as a list it would cost an operation for each item.

use anyhow::{Result, bail};
use automerge::transaction::Transactable;
use automerge::{AutoCommit, ObjId, ObjType, ROOT, ReadDoc, ScalarValueRef, ValueRef};
use scenelog::Message;

use super::crdt::{Crdt, Handles};
use crate::plain::{Edit, Property, Scene, translate};

pub struct Automerge {
    document: AutoCommit,
    handles: Handles<ObjId, ObjId>,
}

impl Crdt for Automerge {
    const FORMS: &[&str] = &["Automerge"];

    fn new() -> Result<Self> {
        Ok(Self { document: AutoCommit::new(), handles: Handles::new() })
    }

    fn transact(&mut self, messages: &[Message]) -> Result<()> {
        let Self { document, handles } = self;
        translate(messages, |edit| {
            match edit {
                Edit::NewNode { key } => {
                    handles.add_node(key, document.put_object(ROOT, key, ObjType::Map)?);
                }
                Edit::NewText { key, path } => {
                    let text = document.put_object(handles.node(key)?, path, ObjType::Text)?;
                    handles.add_text(key, path, text)?;
                }
                Edit::Set { key, path, floats } => {
                    let bytes: Vec<u8> = floats.iter().flat_map(|f| f.to_le_bytes()).collect();
                    document.put(handles.node(key)?, path, bytes)?;
                }
                Edit::Insert { key, path, place, text } => {
                    document.splice_text(handles.text(key, path)?, place, 0, text)?;
                }
                Edit::Delete { key, path, place, length } => {
                    document.splice_text(handles.text(key, path)?, place, length as isize, "")?;
                }
            }
            Ok(())
        })?;
        document.commit();
        Ok(())
    }

    fn take_update(&mut self) -> Result<Vec<u8>> {
        Ok(self.document.save_incremental())
    }

    fn save(&mut self, _: usize) -> Result<Vec<u8>> {
        Ok(self.document.save())
    }

    fn load(_: usize, bytes: &[u8]) -> Result<Self> {
        Ok(Self { document: AutoCommit::load(bytes)?, handles: Handles::new() })
    }

    fn read(&self) -> Result<Scene> {
        let mut scene = Scene::new();
        for node in self.document.map_range(ROOT, ..) {
            for item in self.document.map_range(node.id(), ..) {
                let property = match &item.value {
                    ValueRef::Object(ObjType::Text) => {
                        Property::Text(self.document.text(item.id())?)
                    }
                    ValueRef::Scalar(ScalarValueRef::Bytes(bytes)) => Property::Floats(
                        bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect(),
                    ),
                    other => bail!("unexpected {other:?}"),
                };
                scene.insert((node.key.to_string(), item.key.to_string()), property);
            }
        }
        Ok(scene)
    }
}
