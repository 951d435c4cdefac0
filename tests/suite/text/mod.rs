//! Text edits land where their authors meant, whatever others do meanwhile.

mod cases;
mod ids;
mod imports;
mod typists;

use scenelog::{Message, Operation, SceneGraph, Session, Store};

pub fn insert(position: usize, text: impl AsRef<str>) -> Operation {
    Operation::text_insert("scene", "note", position as i64, text)
}

pub fn delete(position: usize, length: usize) -> Operation {
    Operation::text_delete("scene", "note", position as i64, length as u64)
}

pub fn init(text: impl AsRef<str>) -> Operation {
    Operation::text_init("scene", "note", text)
}

pub fn note(graph: &SceneGraph) -> String {
    graph.property("scene", "note").map_or(String::new(), |text| text.as_str().unwrap().into())
}

/// Commits one edit.
pub fn write(session: &mut Session, op: Operation) -> Message {
    session.edit(op).unwrap();
    session.commit().unwrap().unwrap().message
}

/// A session on a replica of its own for each name. All have `first`, which the first of them wrote.
pub fn replicas<const N: usize>(names: [&str; N], first: Operation) -> [Session; N] {
    let mut all = names.map(|name| Store::in_memory().unwrap().session(name).unwrap());
    let first = write(&mut all[0], first);
    all[1..].iter_mut().for_each(|session| drop(session.receive(first.clone()).unwrap()));
    all
}
