//! One property over time.

use fastrand::Rng;
use scenelog::{Object, Operation, Retention, Store, Value};

use super::excerpts::rows;
use crate::files::large_values::{SIZE, noise, set};
use crate::files::volumes::{
    INDEX, NODE_INDEX, add_unacknowledged, chunks_of, close_without_reserve, named, small_files,
};
use crate::support::{Place, files, message, unscheduled};

#[test]
fn inserts_and_replacements_write_only_the_properties_that_they_have() {
    let store = Store::in_memory().unwrap();
    let with = |op: Operation, x: i64| op.with_value(Object::from([("x", Value::from(x))]));
    let ops = [
        Operation::number_set("a", "x", 9),
        with(Operation::node_insert("a", "Box"), 1),
        Operation::node_insert("a", "Box"),
        Operation::number_add("a", "x", 2),
        Operation::array_push("a", "x", 2),
        Operation::node_replace("a", "Box"),
        Operation::number_add("a", "x", 5),
        with(Operation::node_replace("a", "Box"), 7),
        Operation::node_remove("a"),
    ];
    (1..).zip(ops).for_each(|(n, op)| _ = store.append(message("s", n, n, [op])).unwrap());
    let expected = [(2, 1), (4, 3), (7, 5), (8, 7)].map(|(n, x)| (n, n as f64, Value::from(x)));
    assert_eq!(rows(&store, "a", "x", 0..=9), expected);
    assert_eq!(rows(&store, "a", "y", 0..=9), []);
    assert_eq!(rows(&store, "b", "x", 0..=9), []);
    let named = store.entries(..).on_paths(["x"]).map(|entry| entry.unwrap().position);
    assert_eq!(Vec::from_iter(named), [1, 2, 4, 5, 7, 8]);
}

#[test]
fn a_set_that_the_base_supersedes_is_the_sample_that_it_is_without_a_prune() {
    let store = Store::in_memory().unwrap();
    store.append(message("a", 1, 50, [Operation::number_set("scene", "x", 1)])).unwrap();
    store.prune(Retention::entries(0)).unwrap();
    store.append(message("b", 1, 10, [Operation::number_set("scene", "x", 2)])).unwrap();
    store.append(message("b", 2, 60, [Operation::number_add("scene", "x", 4)])).unwrap();
    assert_eq!(rows(&store, "scene", "x", 0..=9), [(2, 10.0, 2.into()), (3, 60.0, 5.into())]);
}

#[test]
fn a_path_is_found_among_properties_that_are_one_large_value() {
    let store = unscheduled().in_memory().unwrap();
    for (n, key) in (1..).zip(["a", "b"]) {
        let many = Object::from_iter((0..9000).map(|n| (format!("{key}{n}"), Value::from(0.5))));
        store
            .append(message("s", n, n, [Operation::node_insert("n", "Box").with_value(many)]))
            .unwrap();
    }
    store.checkpoint().unwrap();
    assert_eq!(rows(&store, "n", "b7", 0..=9), [(2, 2.0, 0.5.into())]);
    assert!(store.entries(..).on_paths(["b7"]).map(|entry| entry.unwrap().position).eq([2]));
}

#[test]
fn only_the_large_values_that_it_returns_are_read() {
    let (place, frame) = (Place::new(), |n| Value::bytes(noise(n, SIZE)));
    let store = unscheduled().open(&place.path).unwrap();
    for n in 1..=60 {
        let ops = [set("scene", "image", frame(n)), Operation::number_add("scene", "x", 1)];
        store.append(message("a", n, n, ops)).unwrap();
    }
    store.checkpoint().unwrap();
    store.close().unwrap();
    let (name, mut pack) =
        files(&place.path).into_iter().find(|f| f.0.starts_with("values")).unwrap();
    pack[4 * SIZE + SIZE / 2] ^= 1;
    std::fs::write(place.path.join(name), pack).unwrap();

    let store = Store::open_read_only(&place.path).unwrap();
    assert_eq!(rows(&store, "scene", "x", 0..=60).len(), 60);
    assert_eq!(rows(&store, "scene", "image", 6..=7), [(6, 6.0, frame(6)), (7, 7.0, frame(7))]);
    let whole = Vec::from_iter(store.series("scene", "image", ..).unwrap().map(|s| s.is_ok()));
    assert_eq!(whole, [true, true, true, true, false]);
}

#[test]
fn blocks_without_the_node_and_those_long_before_the_start_stay_unread() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    let nodes = ["arm", "door"].map(|key| Operation::node_insert(key, "Group"));
    store.append(message("a", 1, 1, nodes)).unwrap();
    let rng = &mut Rng::with_seed(1);
    for stretch in 0..10 {
        store.checkpoint().unwrap();
        let tick = |n| {
            let key = if n == 19_000 { "door" } else { "arm" };
            let pad = Operation::string_set(key, "pad", format!("{:0200}", rng.u64(..)));
            message("a", n, n, [Operation::number_add(key, "x", 1), pad])
        };
        store.append_batch((2 + 2000 * stretch..2002 + 2000 * stretch).map(tick)).unwrap();
    }
    store.checkpoint().unwrap();
    store.close().unwrap();
    let (name, mut part) =
        files(&place.path).into_iter().find(|f| f.0.starts_with("history")).unwrap();
    let within_the_third_block = part.len() / 4;
    part[within_the_third_block] ^= 1;
    std::fs::write(place.path.join(name), part).unwrap();

    let store = Store::open_read_only(&place.path).unwrap();
    assert_eq!(rows(&store, "door", "x", 0..=u64::MAX), [(19_000, 19_000.0, 1.into())]);
    assert_eq!(rows(&store, "arm", "x", 18_000..=18_000), [(18_000, 18_000.0, 17_999.into())]);
    assert!(store.series("arm", "pad", ..).unwrap().any(|sample| sample.is_err()));
}

#[test]
fn a_full_part_s_directory_spares_its_index_and_can_be_done_without() {
    let place = Place::new();
    let store = small_files().open(&place.path).unwrap();
    add_unacknowledged(&store);
    let nodes = ["arm", "door"].map(|key| Operation::node_insert(key, "Group"));
    store.append(message("a", 1, 2, nodes)).unwrap();
    for n in 2..100 {
        let key = if n % 45 == 0 { "door" } else { "arm" };
        let ops =
            [Operation::number_add(key, "x", 1), set(key, "pad", Value::bytes(noise(n, 1500)))];
        store.append(message("a", n, n + 1, ops)).unwrap();
        store.checkpoint().unwrap();
    }
    close_without_reserve(&place, store);
    let sound = files(&place.path);
    let door = || {
        let store = Store::open_read_only(&place.path).unwrap();
        let entries = store.entries(3..).on_nodes(["door"]).map(|entry| entry.unwrap().position);
        assert_eq!(Vec::from_iter(entries), [46, 91]);
        assert_eq!(rows(&store, "door", "x", 0..=99), [(46, 46.0, 1.into()), (91, 91.0, 2.into())]);
        store.series("arm", "x", ..).and_then(|all| all.collect::<Result<Vec<_>, _>>())
    };
    // The door is not in the second part.
    let name = &named(&sound, "history")[1];
    for (content, reads_the_arm) in [(INDEX, false), (NODE_INDEX, true)] {
        let mut bytes = sound[name].clone();
        bytes[chunks_of(&sound[name], content).pop().unwrap().end - 1] ^= 1;
        std::fs::write(place.path.join(name), bytes).unwrap();
        assert_eq!(door().ok().map(|arm| arm.len()), reads_the_arm.then_some(96));
        assert!(Store::verify(&place.path).is_err());
    }
}
