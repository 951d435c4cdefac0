//! A message that sorts behind what a prune has folded gives the right scene, wherever that can be known.

use fastrand::Rng;
use scenelog::{
    ClientState, CommitOptions, DictForm, Message, Object, Operation, Retention, SceneGraph, Store,
    Value,
};

use crate::support::{Place, message, model, setting, unscheduled};

fn set(key: &str, path: &str, value: u64) -> Operation {
    Operation::number_set(key, path, value)
}

fn all_but(keep: u64) -> Retention {
    Retention::entries(keep).fold_unacknowledged()
}

/// `arm` is created at the Lamport time 2, `cup` at 20, and the last write to either is at 30.
fn recording() -> Vec<Message> {
    let op = |n| match n {
        2 => Operation::node_insert("arm", "Group"),
        20 => Operation::node_insert("cup", "Mesh").with_value(Object::from([("mass", 1)])),
        25 => Operation::number_add("arm", "turns", 1),
        _ => set("arm", "x", n),
    };
    (2..=30).map(|n| message("robot", n - 1, n, [op(n)])).collect()
}

/// Returns the kinds of divergence that `ops`, at the Lamport time 10, cause behind a base.
fn arrive_late(ops: impl Into<Vec<Operation>>) -> Vec<&'static str> {
    let (place, mut all) = (Place::new(), recording());
    let store = unscheduled().open(&place.path).unwrap();
    store.append_batch(all.clone()).unwrap();
    store.prune(all_but(2)).unwrap();
    all.push(message("desk", 1, 10, ops));
    assert!(store.append(all[all.len() - 1].clone()).unwrap().behind_base);
    let kinds = Vec::from_iter(store.info().divergences.iter().map(|d| d.kind()));
    let check =
        |graph: SceneGraph| assert!(!kinds.is_empty() || graph == model::graph(&all), "{graph:?}");
    for keep in [1, 0] {
        check(store.graph());
        let copy = place.killed();
        Store::verify(&copy.path).unwrap();
        check(copy.open().graph());
        store.prune(all_but(keep)).unwrap();
    }
    check(store.graph());
    kinds
}

#[test]
fn a_set_or_a_new_node_is_no_divergence() {
    let upsert =
        Operation::node_insert("arm", "Group").with_value(Object::from([("x", 0), ("y", 0)]));
    for op in [
        set("arm", "gain", 7),
        set("arm", "x", 7),
        set("cup", "mass", 7),
        Operation::number_add("arm", "x", 7),
        Operation::number_add("arm", "other", 7),
        upsert,
        Operation::node_insert("lamp", "Light"),
        Operation::node_insert("lid", "Mesh").with_parent("cup"),
        Operation::node_insert("cup", "Box").with_value(Object::from([("mass", 2), ("size", 3)])),
        Operation::node_remove("arm"),
    ] {
        assert_eq!(arrive_late([op.clone()]), [""; 0], "{op:?}");
    }
}

#[test]
fn a_write_that_a_folded_edit_should_have_built_on_is_one() {
    for op in [set("arm", "turns", 7), Operation::node_replace("arm", "Box")] {
        assert_eq!(arrive_late([op]), ["late"]);
    }
}

#[test]
fn a_first_mark_from_a_replica_that_was_offline_is_no_divergence() {
    let [robot, desk, whole] = [(); 3].map(|()| Store::in_memory().unwrap());
    robot.append_batch(recording()).unwrap();
    let mark = |store: &Store, id| {
        store.session(id).unwrap().mark(id, CommitOptions::new()).unwrap().message
    };
    let (ours, theirs) = (mark(&robot, "robot"), mark(&desk, "desk"));
    robot.prune(all_but(0)).unwrap();
    robot.append(theirs.clone()).unwrap();
    whole.append_batch(recording().into_iter().chain([ours, theirs])).unwrap();
    assert_eq!((robot.graph(), robot.info().divergences), (whole.graph(), Vec::new()));
    assert_eq!(robot.marks().unwrap()[0].label, "desk");
}

/// Sets, new nodes and removals, from writers whose Lamport times run at different speeds.
fn lagging(rng: &mut Rng, count: u64) -> Vec<Message> {
    let (mut sequences, mut keys) = ([0; 3], vec!["scene".to_owned()]);
    let next = |n| {
        let writer = rng.usize(..3);
        sequences[writer] += 1;
        let key = rng.choice(&keys).unwrap().clone();
        let op = match rng.u8(..12) {
            0 | 1 => {
                keys.push(format!("n{n}"));
                Operation::node_insert(format!("n{n}"), "Box").with_parent(key)
            }
            _ => set(&key, &format!("p{}", rng.u8(..3)), n),
        };
        let lamport_time = sequences[writer] * [1, 3, 10][writer];
        message(["a", "b", "c"][writer], sequences[writer], lamport_time, [op])
    };
    (0..count).map(next).collect()
}

#[test]
fn writers_that_lag_ever_further_never_diverge_and_hold_nothing_back_for_long() {
    for seed in 0..setting("SCENELOG_SEEDS", 10) {
        let (place, rng) = (Place::new(), &mut Rng::with_seed(seed));
        let (mut all, store) = (lagging(rng, 200), unscheduled().open(&place.path).unwrap());
        // A write that came before its node did is the one thing that a base cannot take back.
        let mut born = std::collections::HashMap::from([("scene".to_owned(), 0)]);
        all.retain(|message| {
            let op = &message.ops()[0];
            let named = op.parent_key().unwrap_or(op.key());
            let exists = born.contains_key(named);
            born.extend(
                (exists && named != op.key())
                    .then(|| (op.key().to_owned(), message.lamport_time())),
            );
            exists
        });
        for (round, batch) in all.chunks(10).enumerate() {
            store.append_batch(batch.to_vec()).unwrap();
            let count = 10 * round + batch.len();
            store.prune(all_but(rng.u64(..15))).unwrap();
            for position in [store.info().earliest_position, count as u64] {
                let expected = model::graph(&all[..position as usize]);
                assert!(store.graph_at(position).unwrap() == expected, "seed {seed}, {position}");
            }
            if rng.u8(..4) == 0 {
                let (clip, start) = (Place::new(), store.info().earliest_position);
                store.clip(&clip.path, rng.u64(start..=count as u64) + 1..).unwrap();
                assert!(clip.open().graph() == store.graph(), "seed {seed}, {count}");
            }
        }
        assert_eq!(store.info().divergences, [], "seed {seed}");
        assert!(store.info().folded + 40 > all.len() as u64, "seed {seed}");
        Store::verify(&place.killed().path).unwrap();
    }
}

#[test]
fn an_exported_state_has_the_late_sets() {
    let (store, place) = (Store::in_memory().unwrap(), Place::new());
    store.append_batch(recording()).unwrap();
    store.prune(all_but(2)).unwrap();
    store.append(message("desk", 1, 10, [set("arm", "gain", 7), set("arm", "x", 7)])).unwrap();
    let json = store.client_state("me").unwrap().to_json();
    let imported = Store::import(&place.path, ClientState::from_json(&json).unwrap()).unwrap();
    assert_eq!((imported.store.graph(), imported.differences), (store.graph(), Vec::new()));

    let client = Store::in_memory().unwrap();
    client
        .init_from_server(
            store.base().unwrap(),
            store.entries(..).map(|entry| entry.unwrap().into()),
        )
        .unwrap();
    assert_eq!(client.graph(), store.graph());
}

#[test]
fn a_node_whose_removal_is_folded_holds_nothing_and_its_children_keep_theirs() {
    let (place, mesh) =
        (Place::new(), || Object::from([("vertices", Value::bytes(vec![7; 1000]))]));
    let store = place.open();
    let ops = [
        Operation::node_insert("table", "Mesh").with_value(mesh()),
        Operation::node_insert("cup", "Mesh").with_value(mesh()).with_parent("table"),
        Operation::node_remove("table"),
    ];
    store.append_batch((1..).zip(ops).map(|(n, op)| message("a", n, n, [op]))).unwrap();
    let before = store.graph();
    store.prune(all_but(0)).unwrap();
    for graph in [store.graph(), store.base().unwrap().graph, place.killed().open().graph()] {
        let held = ["table", "cup"].map(|key| graph.node(key).unwrap().properties().count());
        assert_eq!((held, graph.content_hash(), &graph), ([0, 1], before.content_hash(), &before));
    }
    store.append(message("a", 4, 4, [Operation::node_move("cup")])).unwrap();
    assert!(store.graph().walk().any(|(_, node)| node.property("vertices").is_some()));
}

#[test]
fn a_replacement_behind_a_folded_removal_leaves_the_node_removed() {
    let store = Store::in_memory().unwrap();
    store.append(message("a", 1, 3, [Operation::node_insert("cup", "Box")])).unwrap();
    store.append(message("a", 2, 17, [Operation::node_remove("cup")])).unwrap();
    store.prune(Retention::entries(0)).unwrap();
    store.append(message("b", 1, 8, [Operation::node_replace("cup", "Sphere")])).unwrap();
    assert!(store.graph().node("cup").unwrap().is_deleted());
}

#[test]
fn a_tombstone_keeps_the_writes_that_a_late_replacement_brings_back() {
    let (store, set) = (Store::in_memory().unwrap(), Operation::number_set("cup", "x", 1));
    store.append(message("a", 1, 1, [Operation::node_insert("cup", "Box")])).unwrap();
    store.append(message("a", 2, 9, [set])).unwrap();
    store.prune(Retention::entries(0)).unwrap();
    store.append(message("b", 1, 2, [Operation::node_remove("cup")])).unwrap();
    store.append(message("b", 2, 3, [Operation::node_replace("cup", "Box")])).unwrap();
    assert_eq!(store.prune(Retention::entries(1)).unwrap().folded, 1);
    assert_eq!(store.graph().property("cup", "x"), Some(&1.into()));
}

#[test]
fn a_prune_keeps_the_order_of_late_children_behind_a_move_to_an_index() {
    let (store, insert) = (Store::in_memory().unwrap(), |key| Operation::node_insert(key, "Box"));
    store
        .append(message("a", 1, 9, [insert("a"), Operation::node_move("a").with_index(0)]))
        .unwrap();
    store.prune(Retention::entries(0)).unwrap();
    store
        .append_batch([message("b", 1, 2, [insert("b")]), message("c", 1, 1, [insert("c")])])
        .unwrap();
    let before = store.graph();
    store.prune(Retention::entries(1)).unwrap();
    store.append(message("d", 1, 10, [insert("d")])).unwrap();
    assert_eq!(store.graph_at(3).unwrap(), before);
    store.prune(Retention::entries(0)).unwrap();
    assert_eq!(store.base().unwrap().graph, store.graph());
}

#[test]
fn a_clip_of_a_pruned_store_puts_a_late_child_before_a_folded_one() {
    let (store, insert) = (Store::in_memory().unwrap(), |key| [Operation::node_insert(key, "Box")]);
    store.append(message("a", 1, 9, insert("last"))).unwrap();
    store.prune(Retention::entries(0)).unwrap();
    for (n, key) in (1..).zip(["first", "second", "third"]) {
        store.append(message("b", n, n, insert(key))).unwrap();
    }
    for first in 2..=4 {
        let place = Place::new();
        store.clip(&place.path, first..=4).unwrap();
        let graph = place.open().graph();
        let children = Vec::from_iter(graph.node("scene").unwrap().children());
        assert_eq!(children, ["first", "second", "third", "last"], "{first}");
    }
}

#[test]
fn a_clip_of_a_clip_keeps_the_order_behind_a_late_move_to_an_index() {
    let (store, insert) = (Store::in_memory().unwrap(), |key| Operation::node_insert(key, "Box"));
    let all = [
        message("a", 1, 9, [insert("c")]),
        message("a", 2, 10, [insert("d")]),
        message("b", 1, 1, [insert("a")]),
        message("b", 2, 2, [Operation::node_move("a").with_index(2)]),
        message("b", 3, 3, [insert("b")]),
    ];
    store.append_batch(all.clone()).unwrap();
    let [first, second] = [Place::new(), Place::new()];
    store.clip(&first.path, 3..).unwrap();
    first.open().clip(&second.path, 3..).unwrap();
    assert_eq!(second.open().graph(), model::graph(&all));
}
