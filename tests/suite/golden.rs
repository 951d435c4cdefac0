//! A store of each released format, which every later release must open whole.

use std::path::{Path, PathBuf};

use scenelog::{
    ClientState, DictForm, FORMAT_VERSION, Message, Object, OpType, Operation, Retention,
};
use scenelog::{Snapshot, Store, Value, VectorClock};

use crate::support::{Place, copy_folder, files, message, unscheduled};
use crate::wire::json;

/// The folder of each format's step, in order.
fn steps() -> Vec<PathBuf> {
    let migrations = Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations");
    let paths = std::fs::read_dir(migrations).unwrap().map(|entry| entry.unwrap().path());
    let mut steps: Vec<_> = paths.filter(|path| path.is_dir()).collect();
    steps.sort();
    steps
}

/// Everything that can be read from a store, a line for each thing.
fn contents(store: &Store) -> Vec<String> {
    let info = store.info();
    let counts = [info.entries, info.folded, info.earliest_position, info.lamport_time];
    let mut lines = vec![Value::from(counts.map(Value::from).to_vec()).to_json()];
    lines.extend([info.have, info.vector_clock].map(|clock| clock.to_json()));
    lines.extend([store.base().unwrap(), store.snapshot()].map(|snapshot| snapshot.to_json()));
    for entry in store.entries(..).map(Result::unwrap) {
        let hash =
            store.graph_at(entry.position).ok().map(|graph| graph.content_hash().to_string());
        let facts = Object::from([
            ("position", entry.position.into()),
            ("description", entry.description.clone().map_or(Value::Null, Value::from)),
            ("hash", hash.map_or(Value::Null, Value::from)),
            ("entry", scenelog::JournalEntry::from(entry).to_value()),
        ]);
        let line = Value::from(facts).to_json();
        // The filler would make the file large.
        let digest = || format!(r#""{}""#, blake3::hash(line.as_bytes()));
        lines.push(if line.len() > 1000 { digest() } else { line });
    }
    lines
}

#[test]
fn every_format_s_golden_store_opens_whole_and_takes_writes() {
    assert_eq!(steps().len(), FORMAT_VERSION as usize);
    for step in steps() {
        let expected = std::fs::read_to_string(step.join("golden.jsonl")).unwrap();
        let (expected, place): (Vec<&str>, _) = (expected.lines().collect(), Place::new());
        copy_folder(&step.join("golden.scenelog"), &place.path);
        assert_eq!(contents(&Store::open_read_only(&place.path).unwrap()), expected);
        assert!(files(&place.path) == files(&step.join("golden.scenelog")));

        let store = place.open();
        assert_eq!(contents(&store), expected);
        store.checkpoint().unwrap();
        store.close().unwrap();
        let mut session = place.open().session("editor").unwrap();
        assert_eq!(contents(session.store()), expected);
        assert_eq!(session.redo().unwrap().unwrap().message.id(), "editor:5");
        assert_eq!(session.graph().property("scene", "edits"), Some(&3.into()));
    }
}

fn operand(otype: OpType) -> Value {
    let (family, verb) = otype.as_str().split_once('.').unwrap();
    json(match (family, verb) {
        ("number", _) => "2.5",
        ("string", _) | ("text", "init") => r#""é""#,
        ("boolean", _) => "true",
        ("quaternion", _) | (_, "applyQuaternion") => "[0.0, 0.6, 0.0, 0.8]",
        ("vector3" | "euler", _) => "[0.1, -2, 3.25]",
        ("color", _) => r##""#102030""##,
        ("text", "insert") => r#"{"position": 0, "value": "a🦀c"}"#,
        ("text", _) => r#"{"position": 1, "length": 1}"#,
        ("array", _) => r#"[null, 18446744073709551615, -0.0, NaN, {"$bytes": "AAE="}]"#,
        _ => r#"{"nested": {"list": [1, 1.0, "one"]}}"#,
    })
}

#[test]
#[ignore = "writes the golden store of a format that has none yet"]
fn write_the_current_format_s_golden_store() {
    let step = steps().pop().unwrap();
    if step.join("golden.scenelog").exists() {
        return;
    }
    let (place, source) = (Place::new(), Store::in_memory().unwrap());
    source.append(message("origin", 1, 1, [Operation::node_insert("imported", "Box")])).unwrap();
    let snapshot: Snapshot = source.snapshot();
    Store::import(&place.path, ClientState::new("", snapshot)).unwrap().store.close().unwrap();
    let store = unscheduled().open(&place.path).unwrap();

    let free = |id, time| Message::new(id, "free", VectorClock::new(), time, 0.5, []).unwrap();
    let insert = |key| Operation::node_insert(key, "Box").with_parent("imported");
    store
        .append_batch([free("folded", 2), message("a", 1, 3, [insert("box"), insert("gone")])])
        .unwrap();
    store.prune(Retention::entries(0)).unwrap();
    let ops = OpType::ALL.iter().map(|otype| match otype {
        OpType::NodeInsert => insert("child").with_value(operand(*otype)),
        OpType::NodeRemove => Operation::node_remove("gone"),
        OpType::MetaUndo => Operation::meta_undo("a:3"),
        OpType::MetaRedo => Operation::meta_redo("absent:1"),
        _ => Operation::new(
            *otype,
            "box",
            otype.as_str().split('.').next().unwrap(),
            operand(*otype),
        ),
    });
    store.append_batch((2..).zip(ops).map(|(n, op)| message("a", n, n + 2, [op]))).unwrap();
    // Enough weight that the snapshot has a cut, and history a graph.
    let filler = |n: u64| Operation::node_remove("absent").with_value(n.to_string().repeat(1000));
    store.append_batch((50..130).map(|n| message("b", n, n, [filler(n)]))).unwrap();

    let mut editor = store.session("editor").unwrap();
    for n in 1..=3 {
        editor.edit(Operation::number_add("scene", "edits", 1)).unwrap();
        editor.commit_with(format!("Edit {n}")).unwrap();
        if n == 2 {
            editor.ack("editor:1").unwrap();
            store.checkpoint().unwrap();
        }
    }
    editor.undo().unwrap();
    editor.ack("editor:2").unwrap();
    store.append(free("late", 128)).unwrap();
    store.close().unwrap();
    copy_folder(&place.path, &step.join("golden.scenelog"));
    std::fs::write(step.join("golden.jsonl"), contents(&place.open()).join("\n") + "\n").unwrap();
}
