//! What a late message reads, and what it does to the graphs that are stored.

use scenelog::{Error, Operation, Store};

use crate::support::{Place, copy_folder, files, message, model, stored, unscheduled};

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
        message("grower", n, n, ops)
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
    let text = Operation::string_set("sign", "text", "-".repeat(100_000));
    let ops = [Operation::node_insert("sign", "Box"), text];
    store.append(message("b", 1, 1, ops)).unwrap();
    grow(&store, 2..4000);
    store.append(message("b", 2, 2, [Operation::string_concat("sign", "text", "!")])).unwrap();
    let position = store.position();
    store.append(message("b", 3, 3, [Operation::number_set("sign", "n", 1)])).unwrap();
    let expected = model::graph(&stored(&store)[..position as usize]);
    assert!(store.graph_at(position).unwrap() == expected);
}

#[test]
fn a_migrated_store_takes_late_messages_although_its_graphs_have_no_traces() {
    let place = Place::new();
    let golden = "/migrations/0002_volumes/from_format_1.scenelog";
    copy_folder([env!("CARGO_MANIFEST_DIR"), golden].concat().as_ref(), &place.path);
    let store = unscheduled().open(&place.path).unwrap();
    let base = store.base().unwrap();
    let first = base.lamport_time + 1;
    grow(&store, 10_000..10_500);
    let keys = Vec::from_iter(base.graph.nodes().map(|node| node.key()));
    let ops = [Operation::node_insert("mine", "Box"), Operation::number_set("mine", "n", 1)];
    let edits = keys.iter().map(|key| Operation::number_set(key, "new", 1));
    for (n, op) in (1..).zip(ops.into_iter().chain(edits)) {
        store.append(message("tab", n, first, [op])).unwrap();
        let copy = Store::in_memory().unwrap();
        copy.init_from_server(base.clone(), []).unwrap();
        copy.append_batch(stored(&store)).unwrap();
        assert!(store.graph() == copy.graph() && children(&store) == children(&copy));
    }
    store.close().unwrap();
    Store::verify(&place.path).unwrap();
}
