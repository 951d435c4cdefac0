//! How much a subscriber that has stalled can keep alive.

use std::sync::{Arc, Weak};

use scenelog::{OpType, Operation, Store, Value};

use crate::support::{message, unscheduled};

const MESH: usize = 8 << 20;

/// Stores a new mesh in place of the last.
fn replace_mesh(store: &Store, n: u64) -> Weak<[u8]> {
    let mesh: Arc<[u8]> = vec![n as u8; MESH].into();
    let op = Operation::new(OpType::StringSet, "scene", "mesh", Value::Bytes(mesh.clone()));
    store.append(message("a", n, n, [op])).unwrap();
    Arc::downgrade(&mesh)
}

#[test]
fn a_stalled_subscriber_keeps_only_so_many_bytes_and_still_ends_at_the_present() {
    let store = Store::in_memory().unwrap();
    let (_, mut events) = store.subscribe();
    let meshes = Vec::from_iter((1..=20).map(|n| replace_mesh(&store, n)));
    store.checkpoint().unwrap();
    // Seven fit in 64 MiB. The store itself has the last two.
    assert_eq!(meshes.iter().filter(|mesh| mesh.strong_count() > 0).count(), 7 + 2);
    let received = Vec::from_iter(std::iter::from_fn(|| events.try_recv()));
    let summary = received.iter().map(|event| (event.position, event.lagged));
    assert!(summary.eq((1..=7).map(|n| (n, false)).chain([(20, true)])));
    assert!(received[7].graph == store.graph() && received[7].changed_keys == ["scene"]);

    (21..=22).for_each(|n| drop(replace_mesh(&store, n)));
    assert!(!events.try_recv().unwrap().lagged && !events.try_recv().unwrap().lagged);
}

#[test]
fn a_small_message_that_replays_history_counts_for_the_whole_scene() {
    let store = unscheduled().in_memory().unwrap();
    (1..=3).for_each(|n| drop(replace_mesh(&store, n)));
    let (_, mut events) = store.subscribe();
    for n in 1..=9 {
        store.checkpoint().unwrap();
        let op = Operation::number_add("scene", "n", 1);
        store.append(message(&format!("late{n}"), 1, 0, [op])).unwrap();
    }
    let lagged = Vec::from_iter(std::iter::from_fn(|| Some(events.try_recv()?.lagged)));
    assert_eq!(lagged, [[false; 7].as_slice(), &[true]].concat());
}
