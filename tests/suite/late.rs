//! What a late message reads, and what it does to the graphs that are stored.

use scenelog::{Error, Message, Operation, Store, Value};

use crate::damage_specimen::FORMAT_1;
use crate::support::{Place, files, message, model, stored, unscheduled};

/// Each entry gives the root a child, and adds to `n` there. They fill several checkpoints.
fn grow(store: &Store, times: std::ops::Range<u64>) {
    let entry = |n: u64| {
        let ops = [
            Operation::node_insert(format!("child {}", n / 100), "Box"),
            Operation::number_add("scene", "n", 1),
            Operation::string_set(
                "scene",
                "noise",
                format!("{:x}", n.wrapping_mul(!0 / 7)).repeat(30),
            ),
        ];
        message("a", n, n, ops)
    };
    for part in Vec::from_iter(times).chunks(500) {
        store.append_batch(part.iter().copied().map(entry)).unwrap();
        store.checkpoint().unwrap();
    }
}

fn children(store: &Store) -> Vec<String> {
    store.graph().node("scene").unwrap().children().map(String::from).collect()
}

#[test]
fn a_fresh_client_on_a_node_of_its_own_reads_no_history() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    grow(&store, 1..4000);
    store.close().unwrap();
    for (name, bytes) in files(&place.path).iter().filter(|(name, _)| name.starts_with("history")) {
        let spoilt = [&bytes[..100], &vec![0; bytes.len() - 100]].concat();
        std::fs::write(place.path.join(name), spoilt).unwrap();
    }

    let store = unscheduled().open(&place.path).unwrap();
    store.append(message("tab", 1, 150, [Operation::node_insert("mine", "Box")])).unwrap();
    store.append(message("tab", 2, 151, [Operation::number_add("mine", "n", 2)])).unwrap();
    assert_eq!(children(&store)[..4], ["child 0", "child 1", "mine", "child 2"]);
    assert_eq!(store.graph().property("mine", "n"), Some(&2.into()));

    let shared = store.append(message("tab", 3, 152, [Operation::number_add("scene", "n", 1)]));
    assert!(matches!(shared, Err(Error::Damaged { .. })), "{shared:?}");
}

#[test]
fn a_past_scene_has_a_late_edit_of_a_large_value() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    let points = [Value::bytes(vec![7; 100_000])];
    let ops =
        [Operation::node_insert("scan", "Box"), Operation::array_set("scan", "points", points)];
    store.append(message("b", 1, 1, ops)).unwrap();
    grow(&store, 2..4000);
    store.append(message("b", 2, 2, [Operation::array_push("scan", "points", 1)])).unwrap();
    let position = store.position();
    store.append(message("b", 3, 3, [Operation::number_set("scan", "n", 1)])).unwrap();
    let expected = model::graph(&stored(&store)[..position as usize]);
    assert!(store.graph_at(position).unwrap() == expected);
}

#[test]
fn a_migrated_store_takes_late_messages_although_its_graphs_have_no_traces() {
    let wreck = FORMAT_1.with("", None);
    let store = wreck.place.open();
    let (base, first) = (store.base().unwrap(), store.base().unwrap().lamport_time + 1);
    let key = store.graph().nodes().last().unwrap().key().to_owned();
    let ops = [
        Operation::node_insert("mine", "Box"),
        Operation::string_set(&key, "count", "of another type"),
        Operation::node_move(&key).with_parent("mine"),
        Operation::number_set("mine", "n", 1),
    ];
    for (n, op) in (1..).zip(ops) {
        store.append(message("tab", n, first + n, [op])).unwrap();
        let copy = Store::in_memory().unwrap();
        let mut journal = Vec::<Message>::from_iter(stored(&store));
        journal.sort_by(Message::law_order);
        copy.init_from_server(base.clone(), []).unwrap();
        copy.append_batch(journal).unwrap();
        assert!(store.graph() == copy.graph() && children(&store) == children(&copy));
    }
    store.close().unwrap();
    Store::verify(&wreck.place.path).unwrap();
}
