//! Stores that each released format wrote, which every later release must open whole.

pub mod writers;

pub mod migration;

pub mod hash;

mod recording;

use std::path::{Path, PathBuf};

use scenelog::{DictForm, FORMAT_VERSION, Object, Receipt, Store, Value};

use self::hash::released_hash;
use crate::support::{Place, copy_folder, files, ids};

/// The stores that a format has beside `golden`.
pub fn kinds(format: u32) -> &'static [&'static str] {
    const ALL: &[&str] = &[
        "killed",
        "pruned",
        "killed_in_prune",
        "imported",
        "heavy",
        "migrated",
        "migrated_from_2",
        "recording",
    ];
    &ALL[..[4, 6, 8][format as usize - 1]]
}

/// The folder of each released format, in order.
pub fn steps() -> Vec<PathBuf> {
    let migrations = Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations");
    let paths = std::fs::read_dir(migrations).unwrap().map(|entry| entry.unwrap().path());
    let mut steps: Vec<_> = paths.filter(|path| path.is_dir()).collect();
    steps.sort();
    steps
}

/// Filler and large values would make the file large.
fn shortened(line: String, most: usize) -> String {
    if line.len() > most { format!(r#""{}""#, blake3::hash(line.as_bytes())) } else { line }
}

/// Everything that can be read from a store, a line for each thing.
pub fn contents(store: &Store) -> Vec<String> {
    let info = store.info();
    let counts = [info.entries, info.folded, info.earliest_position, info.lamport_time];
    let mut lines = vec![Value::from(counts.map(Value::from).to_vec()).to_json()];
    lines.extend([info.have, info.vector_clock].map(|clock| clock.to_json()));
    let snapshots = [store.base().unwrap(), store.snapshot()].map(|snapshot| snapshot.to_json());
    lines.extend(snapshots.map(|line| shortened(line, 64 << 10)));
    for entry in store.entries(..).map(Result::unwrap) {
        let hash = store.graph_at(entry.position).ok().map(|graph| released_hash(&graph));
        let facts = Object::from([
            ("position", entry.position.into()),
            ("description", entry.description.clone().map_or(Value::Null, Value::from)),
            ("hash", hash.map_or(Value::Null, Value::from)),
            ("entry", scenelog::JournalEntry::from(entry).to_value()),
        ]);
        lines.push(shortened(Value::from(facts).to_json(), 1000));
    }
    lines
}

#[test]
fn every_format_s_golden_store_opens_whole_and_takes_writes() {
    // A new format has none until it is released.
    assert!(steps().len() + 1 >= FORMAT_VERSION as usize);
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

/// The outbox of the session `editor`, then each scene that redoing and undoing all it can gives.
/// This writes to the store.
pub fn session_contents(store: &Store) -> Vec<String> {
    let mut editor = store.session("editor").unwrap();
    let mut lines = vec![Value::from(ids(&editor.outbox().unwrap())).to_json()];
    let mut add = |receipt: Receipt| {
        let hash = released_hash(&store.graph());
        let step = [receipt.message.id().into(), receipt.message.ops()[0].to_value(), hash.into()];
        lines.push(Value::from(step).to_json());
    };
    std::iter::from_fn(|| editor.redo().unwrap()).for_each(&mut add);
    std::iter::from_fn(|| editor.undo().unwrap()).for_each(&mut add);
    lines
}

#[test]
fn the_other_golden_stores_are_read_verified_salvaged_and_written_to() {
    let steps = steps();
    let of_format = |(format, step)| kinds(format).iter().map(move |kind| (format, step, kind));
    for (format, step, kind) in (1..).zip(&steps).flat_map(of_format) {
        let (source, place) = (step.join(format!("{kind}.scenelog")), Place::new());
        let expected = std::fs::read_to_string(source.with_extension("jsonl")).unwrap();
        let (stored, session) = expected.split_once("\n\n").unwrap();
        let [stored, session] = [stored, session].map(|part| Vec::from_iter(part.lines()));
        copy_folder(&source, &place.path);

        let reader = Store::open_read_only(&place.path).unwrap();
        assert_eq!(contents(&reader), stored, "{kind}");
        assert_eq!(reader.info().format_version, format, "{kind}");
        assert_eq!(reader.info().recovered, kind.starts_with("killed"), "{kind}");
        assert_eq!(Store::verify(&place.path).unwrap().entries, reader.position(), "{kind}");
        let salvaged = place.beside("salvaged");
        assert_eq!(Store::salvage(&place.path, &salvaged).unwrap().losses, [], "{kind}");
        assert_eq!(contents(&Store::open(salvaged).unwrap()), stored, "{kind}");
        assert!(files(&place.path) == files(&source), "{kind}");

        let store = place.open();
        assert_eq!(contents(&store), stored, "{kind}");
        store.checkpoint().unwrap();
        store.close().unwrap();
        Store::verify(&place.path).unwrap();
        let store = place.open();
        assert_eq!(contents(&store), stored, "{kind}");
        assert_eq!(session_contents(&store), session, "{kind}");
    }
}
