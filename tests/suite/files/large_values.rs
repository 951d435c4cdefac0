//! Heavy scenes cost what changes: large values are stored once, and read only when needed.

use std::path::Path;

use fastrand::Rng;
use scenelog::{Dtype, Message, Object, OpType, Operation, Retention, Store, Tensor, Value};

use crate::support::{Place, files, message, model, random, stored, unscheduled};

pub const SIZE: usize = 200_000;

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn set(key: &str, path: &str, value: impl Into<Value>) -> Operation {
    Operation::new(OpType::StringSet, key, path, value)
}

/// The bytes of the files whose names start with `prefix`.
pub fn size_of(folder: &Path, prefix: &str) -> usize {
    let files = std::fs::read_dir(folder).unwrap().flatten();
    let files = files.filter(|file| file.file_name().to_string_lossy().starts_with(prefix));
    files.flat_map(|file| file.metadata()).map(|file| file.len() as usize).sum()
}

/// One of each kind that can be large. None compresses to less than half of [`SIZE`].
fn large(kind: usize, seed: u64) -> Value {
    let (bytes, mut rng) = (noise(seed, SIZE), Rng::with_seed(seed));
    match kind % 6 {
        0 => Value::bytes(bytes),
        1 => Tensor::new(Dtype::Uint16, &[SIZE / 4, 2], bytes).unwrap().into(),
        2 => String::from_iter((0..SIZE).map(|_| rng.alphanumeric())).into(),
        3 => Vec::from_iter((0..SIZE / 8).map(|_| Value::from(rng.f64()))).into(),
        4 => Vec::from_iter(bytes.chunks(100).map(Value::bytes)).into(),
        _ => {
            let members = bytes.chunks(100).enumerate();
            let members = members.map(|(n, part)| (n.to_string(), Value::bytes(part)));
            Object::from_iter(members).into()
        }
    }
}

#[test]
fn a_large_value_of_any_kind_is_stored_once_however_it_comes_again() {
    for kind in 0..6 {
        let (place, mut sent) = (Place::new(), Vec::new());
        for round in 0..3 {
            let store = unscheduled().open(&place.path).unwrap();
            let wrapped = || Object::from([("mesh", large(kind, 1)), ("round", round.into())]);
            for op in [
                set("scene", "mesh", large(kind, 1)),
                Operation::node_insert(format!("n{round}"), "Mesh").with_value(wrapped()),
                Operation::array_push("scene", "meshes", wrapped()),
            ] {
                let n = sent.len() as u64 + 1;
                sent.push(message("a", n, n, [op]));
                store.append(sent[n as usize - 1].clone()).unwrap();
                if n.is_multiple_of(2) {
                    store.checkpoint().unwrap();
                }
            }
            store.close().unwrap();
        }
        let values = size_of(&place.path, "values");
        assert!((SIZE / 2..SIZE * 11 / 10).contains(&values), "kind {kind}: {values}");
        assert!(size_of(&place.path, "") - values < 150_000, "kind {kind}");
        let store = place.open();
        assert!(stored(&store) == sent && store.graph() == model::graph(&sent), "kind {kind}");
    }
}

#[test]
fn a_checkpoint_of_a_large_scene_adds_only_what_changed() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    let node = |n| {
        let properties = Object::from([("seed", Value::bytes(noise(n, 40)))]);
        Operation::node_insert(format!("n{n}"), "Box").with_value(properties)
    };
    store.append(message("a", 1, 1, Vec::from_iter((0..20_000).map(node)))).unwrap();
    store.append(message("a", 2, 2, [set("n0", "mesh", large(0, 1))])).unwrap();
    let round = |first: u64| {
        let pose = |n| message("a", n, n, [Operation::number_set(format!("n{}", n % 20), "x", n)]);
        store.append_batch((first..first + 3000).map(pose)).unwrap();
        store.checkpoint().unwrap();
        files(&place.path)
    };
    let before = round(3);
    assert!(size_of(&place.path, "scene") > 800_000);
    let after = round(3003);
    let volumes = || after.iter().filter(|(name, _)| name.ends_with(".vol"));
    assert!(volumes().all(|(name, bytes)| bytes.starts_with(&before[name])));
    let added: usize = volumes().map(|(name, bytes)| bytes.len() - before[name].len()).sum();
    assert!(added + after["snapshot.redb"].len() < 100_000, "{added}");
    assert_eq!(place.killed().open().graph(), store.graph());
}

fn frame(n: u64) -> Message {
    message("a", n, n, [set("scene", "image", large(0, n)), Operation::number_add("scene", "n", 1)])
}

#[test]
fn open_a_seek_the_last_entry_and_a_checkpoint_read_no_other_frames() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    for n in 1..=100 {
        store.append(frame(n)).unwrap();
    }
    store.checkpoint().unwrap();
    store.close().unwrap();
    // Any read of these frames would now fail.
    let (name, mut pack) =
        files(&place.path).into_iter().find(|f| f.0.starts_with("values")).unwrap();
    (0..30).filter(|n| *n != 19).for_each(|n| pack[n * SIZE + SIZE / 2] ^= 1);
    std::fs::write(place.path.join(name), pack).unwrap();

    let store = place.open();
    assert_eq!(store.entries(100..).next().unwrap().unwrap().message, frame(100));
    assert_eq!(store.graph_at(20).unwrap(), model::graph(&Vec::from_iter((1..=20).map(frame))));
    assert_eq!(store.position_at_time(10.0).unwrap(), 10);
    assert!(store.graph_at(21).is_err());
    store.append(frame(101)).unwrap();
    store.checkpoint().unwrap();
    assert_eq!(store.prune(Retention::entries(50)).unwrap().folded, 51);
    Store::verify(&place.path).unwrap();
}

#[test]
fn a_prune_frees_the_values_that_only_folded_entries_had() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    store.append(message("b", 1, 0, [set("scene", "mesh", large(0, 1000))])).unwrap();
    (1..=40).for_each(|n| drop(store.append(frame(n)).unwrap()));
    let (graph, mut early) = (store.graph(), store.entries(..));
    store.prune(Retention::entries(10)).unwrap();
    // The mesh, the base's frame, and those that are kept.
    assert_eq!(size_of(&place.path, "values") / SIZE, 12);
    assert_eq!(early.nth(1).unwrap().unwrap().message, frame(1));

    // A value that the prune has dropped is stored anew.
    store.append(message("b", 2, 41, [set("scene", "old", large(0, 1))])).unwrap();
    let reopened = place.killed();
    assert_eq!(reopened.open().graph_at(41).unwrap(), graph);
    assert_eq!(reopened.open().graph(), store.graph());
    Store::verify(&reopened.path).unwrap();
}

/// Sets a large value, or edits a property that may hold one.
fn heavy_edit(rng: &mut Rng) -> Operation {
    let (key, path) = (["scene", "n0"][rng.usize(..2)], ["p", "q"][rng.usize(..2)]);
    let value = large(rng.usize(..6), rng.u64(..2));
    match rng.u8(..9) {
        0 | 1 => set(key, path, value),
        2 => Operation::node_insert(key, "Box").with_value(Object::from([(path, value)])),
        3 => Operation::node_insert(key, "Box").with_value(large(5, 0)),
        4 => Operation::array_push(key, path, if rng.bool() { value } else { 1.into() }),
        5 => Operation::array_remove(key, path, value),
        6 => Operation::object_merge(key, path, [("inner", value)]),
        7 => Operation::text_insert(key, path, 3, "é"),
        _ => Operation::new(OpType::StringConcat, key, path, large(2, 0)),
    }
}

#[test]
fn edits_of_large_values_follow_the_law_through_late_arrivals_seeks_and_reopens() {
    for seed in 0..4 {
        let (place, rng) = (Place::new(), &mut Rng::with_seed(seed));
        let heavier = |m: Message| {
            let ops = m.ops().iter().cloned().chain([heavy_edit(rng)]);
            let (clock, time) = (m.clock().clone(), m.lamport_time());
            Message::new(m.id(), m.session_id(), clock, time, m.timestamp(), ops).unwrap()
        };
        let messages = random::messages(&mut Rng::with_seed(seed), 50);
        let messages = Vec::from_iter(messages.into_iter().map(heavier));
        for batch in random::arrivals(rng, &messages).chunks(10) {
            let store = unscheduled().open(&place.path).unwrap();
            store.append_batch(batch.to_vec()).unwrap();
            store.checkpoint().unwrap();
        }
        let store = place.open();
        let arrived = stored(&store);
        for position in (0..=50).step_by(10) {
            let expected = model::graph(&arrived[..position]);
            assert!(store.graph_at(position as u64).unwrap() == expected, "{seed}, {position}");
        }
        store.prune(Retention::entries(20)).unwrap();
        store.close().unwrap();
        assert!(place.open().graph() == model::graph(&messages), "seed {seed}");
        Store::verify(&place.path).unwrap();
    }
}

#[test]
fn a_large_value_may_lie_as_deep_as_any_other() {
    let place = Place::new();
    let deep = (0..scenelog::MAX_NESTING).fold(large(0, 1), |inner, _| vec![inner].into());
    let store = unscheduled().open(&place.path).unwrap();
    store.append(message("a", 1, 1, [Operation::array_push("scene", "deep", deep)])).unwrap();
    store.prune(Retention::entries(0)).unwrap();
    assert!(place.killed().open().graph() == store.graph());
}

#[test]
#[cfg(unix)]
fn what_the_scene_needs_of_a_deleted_volume_is_written_again_from_memory() {
    let node = |n| {
        Operation::node_insert(format!("n{n}"), "Box")
            .with_value(Object::from([("seed", Value::bytes(noise(n, 60)))]))
    };
    let free = Message::new(
        "free",
        "b",
        scenelog::VectorClock::new(),
        0,
        0.0,
        Vec::from_iter((0..2000).map(node)),
    );
    for (prefix, write) in ["values", "scene", "ids"]
        .into_iter()
        .flat_map(|p| [(p, Store::checkpoint as fn(&Store) -> _), (p, Store::close)])
    {
        let place = Place::new();
        let store = unscheduled().open(&place.path).unwrap();
        store
            .append_batch([
                free.clone().unwrap(),
                message("a", 1, 1, [set("scene", "mesh", large(0, 1))]),
            ])
            .unwrap();
        store.append_batch((2..2000).map(|n| message("a", n, n, [set("scene", "n", n)]))).unwrap();
        store.checkpoint().unwrap();
        let name = files(&place.path).into_keys().find(|name| name.starts_with(prefix)).unwrap();
        std::fs::remove_file(place.path.join(&name)).unwrap();
        store.append(message("a", 2000, 2000, [set("scene", "again", large(0, 1))])).unwrap();

        write(&store).unwrap();
        assert!(matches!(&store.take_warnings()[..], [text] if text.contains(&name)), "{name}");
        let copy = place.killed();
        assert!(copy.open().graph() == store.graph(), "{name}");
        assert!(
            copy.open().append(free.clone().unwrap()).is_ok_and(|r| r.is_duplicate()),
            "{name}"
        );
    }
}

#[test]
fn a_value_that_is_sent_again_never_counts_on_a_damaged_copy_in_history() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    (1..=60).for_each(|n| drop(store.append(frame(n)).unwrap()));
    store.checkpoint().unwrap();
    let (name, mut pack) =
        files(&place.path).into_iter().find(|f| f.0.starts_with("values")).unwrap();
    pack[SIZE / 2] ^= 1;
    std::fs::write(place.path.join(name), pack).unwrap();
    store.append(message("a", 61, 61, frame(1).ops())).unwrap();
    assert!(place.killed().open().graph() == store.graph());
}
