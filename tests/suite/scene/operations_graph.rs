//! Operations on nodes, the functions over whole messages, and the rest of the model.

use std::collections::HashSet;

use scenelog::{
    ChangeKind, ClockOrder, DictForm, Error, JournalEntry, Object, OpType, Operation,
    OperationMeta, SceneGraph, SceneNode, Skip, Value, VectorClock, apply_message,
    apply_message_mut, apply_messages, apply_messages_mut, apply_operation, generate_message_id,
    generate_uuid, rebuild_graph,
};

use crate::wire::{json, message};

/// Applies each operation as a message of its own, at the times 1, 2, 3 and so on.
fn graph_of(ops: impl IntoIterator<Item = Operation>) -> SceneGraph {
    let messages = Vec::from_iter((1..).zip(ops).map(|(time, op)| message(time, [op])));
    apply_messages(&SceneGraph::new(), &messages).unwrap()
}

fn insert(key: &str, parent: &str) -> Operation {
    Operation::node_insert(key, "Box").with_parent(parent)
}

fn walked(graph: &SceneGraph) -> String {
    graph.walk().map(|(depth, node)| format!("{depth}{} ", node.key())).collect()
}

#[test]
fn a_node_takes_its_clock_and_times_from_messages() {
    let graph = graph_of([
        Operation::node_insert("n", "").with_parent("").with_value(Object::from([("a", 1)])),
        Operation::number_set("n", "a.b", 2),
        Operation::number_add("n", "a", 2),
        Operation::node_remove("n"),
    ]);
    let expected = r#"{"key":"n","tag":"Group","name":"","children":[],"clock":{"a":1},
        "lamportTime":2,"createdAt":1.0,"updatedAt":3.0,"a":3,"a.b":2,"deletedAt":4.0}"#;
    assert_eq!(graph.node("n").unwrap().to_value(), json(expected));
    assert_eq!(graph.node("scene"), SceneGraph::new().node("scene"));
}

#[test]
fn inserting_an_existing_key_only_merges_properties() {
    let again = Operation::node_insert("n", "Sphere").with_parent("p");
    let graph = graph_of([
        insert("p", "scene"),
        insert("n", "scene").with_value(Object::from([("a", 1), ("b", 1)])),
        again.with_value(Object::from([("b", 2)])),
    ]);
    let node = graph.node("n").unwrap();
    assert_eq!((node.tag(), node.lamport_time()), ("Box", 2));
    assert_eq!(Vec::from_iter(node.properties()), [("a", &1.into()), ("b", &2.into())]);
    assert_eq!(walked(&graph), "0scene 1p 1n ");
}

#[test]
fn a_tombstone_takes_edits_and_stays_removed() {
    let graph = graph_of([
        insert("n", "scene"),
        insert("child", "n"),
        Operation::node_remove("n"),
        insert("n", "scene"),
        Operation::number_add("n", "a", 1),
        Operation::node_remove("never there"),
    ]);
    assert_eq!(graph.property("n", "a"), Some(&1.into()));
    assert_eq!(graph.node("n").unwrap().deleted_at(), Some(3.0));
    assert!(!graph.node("child").unwrap().is_deleted());
    assert_eq!((walked(&graph), graph.node_count()), ("0scene ".into(), 3));
}

#[test]
fn a_node_under_a_missing_parent_stays_unattached() {
    let graph = graph_of([insert("n", "p"), insert("p", "scene")]);
    assert!(graph.has_node("n"));
    assert_eq!(walked(&graph), "0scene 1p ");
}

#[test]
fn children_keep_their_order_through_removals() {
    let keys = Vec::from_iter((0..100).map(|n| format!("n{n}")));
    let inserts = keys.iter().map(|key| insert(key, "scene"));
    let removals = keys[1..98].iter().map(Operation::node_remove);
    let graph = graph_of(inserts.chain(removals).chain([insert("last", "scene")]));
    assert_eq!(walked(&graph), "0scene 1n0 1n98 1n99 1last ");
}

#[test]
fn the_guard_on_sets_is_per_node_and_lets_a_tie_through() {
    let sets = OpType::ALL.iter().filter(|otype| otype.as_str().ends_with(".set"));
    for &otype in sets {
        let operand = if otype == OpType::ObjectSet { json("{}") } else { json("[]") };
        let set =
            |time, path| message(time, [Operation::new(otype, "scene", path, operand.clone())]);
        let add = message(1, [Operation::number_add("scene", "sum", 1)]);
        let messages = [set(5, "first"), set(4, "late"), set(5, "tie"), add];
        let graph = apply_messages(&SceneGraph::new(), &messages).unwrap();
        let paths = graph.node("scene").unwrap().properties().map(|(path, _)| path);
        assert_eq!(Vec::from_iter(paths), ["first", "tie", "sum"], "{otype}");
    }
}

#[test]
fn meta_operations_change_no_graph() {
    let graph = graph_of([Operation::meta_undo("a:1"), Operation::meta_redo("a:1")]);
    assert_eq!(graph, SceneGraph::new());
}

#[test]
fn messages_apply_whole_or_not_at_all() {
    let good = message(1, [insert("n", "scene")]);
    let bad = message(2, [insert("m", "scene"), Operation::number_add("absent", "a", 1)]);
    let mut graph = SceneGraph::new();
    for result in
        [apply_message_mut(&mut graph, &bad), apply_messages_mut(&mut graph, [&good, &bad])]
    {
        assert!(matches!(result, Err(Error::CannotApply { reason: Skip::MissingNode, .. })));
    }
    let after = apply_message(&graph, &good).unwrap();
    assert_eq!(graph, SceneGraph::new());
    apply_message_mut(&mut graph, &good).unwrap();
    assert_eq!((walked(&graph), &graph), ("0scene 1n ".into(), &after));
}

#[test]
fn a_rebuild_leaves_out_undone_entries_and_adds_pending_edits() {
    let add = |amount: u64| Operation::number_add("scene", "sum", amount);
    let mut entries = [1, 2, 4].map(|amount| JournalEntry::new(message(amount, [add(amount)])));
    entries[1].deleted_at = Some(9.0);
    let graph = rebuild_graph(&SceneGraph::new(), &entries, &[add(8)], &OperationMeta::new(9, "a"));
    assert_eq!(graph.unwrap().property("scene", "sum"), Some(&13.into()));
}

#[test]
fn a_walk_visits_each_node_once_despite_cycles_and_shared_children() {
    let links =
        [("r", &["a", "absent", "b"][..]), ("a", &["a", "c", "r"]), ("b", &["c"]), ("c", &[])];
    let nodes = links.map(|(key, children)| {
        let mut node = SceneNode::new(key, "Box");
        node.set_children(children);
        node
    });
    let mut graph = SceneGraph::from_nodes("r", nodes);
    assert_eq!(walked(&graph), "0r 1a 2c 1b ");
    apply_operation(&mut graph, &Operation::node_remove("c"), &OperationMeta::new(1, "a")).unwrap();
    assert!(graph.nodes().flat_map(SceneNode::children).all(|child| child != "c"));
}

#[test]
fn a_deep_chain_is_walked_and_written_without_recursion() {
    let key = |depth: usize| if depth == 0 { "scene".into() } else { depth.to_string() };
    let graph = graph_of((0..10_000).map(|depth| insert(&key(depth + 1), &key(depth))));
    let graph = SceneGraph::from_msgpack(&graph.to_msgpack()).unwrap();
    assert_eq!(
        graph.walk().last().map(|(depth, node)| (depth, node.key())),
        Some((10_000, "10000"))
    );
}

#[test]
fn a_diff_lists_what_came_went_and_changed() {
    let properties = Object::from([("same", 1), ("x", 1)]);
    let before = graph_of(
        ["kept", "gone", "edited"].map(|key| insert(key, "scene").with_value(properties.clone())),
    );
    let ops = [
        insert("added", "scene"),
        Operation::node_remove("gone"),
        Operation::number_set("edited", "x", 1.0),
        Operation::number_set("edited", "y", 2),
    ];
    let changes = before.diff(&apply_message(&before, &message(9, ops)).unwrap());
    let kinds = Vec::from_iter(changes.iter().map(|change| (&*change.key, change.kind())));
    use ChangeKind::{Added, Changed, Removed};
    assert_eq!(
        kinds,
        [("added", Added), ("edited", Changed), ("gone", Removed), ("scene", Changed)]
    );
    let [old, new, added] = [1.into(), 1.0.into(), Value::from(2)];
    let expected = [("x", Some(&old), Some(&new)), ("y", None, Some(&added))];
    assert_eq!(Vec::from_iter(changes[1].properties()), expected);
    assert!(before.diff(&before).is_empty());
}

#[test]
fn the_content_hash_follows_equality() {
    let hash = |fields: &str| {
        let graph = format!(r#"{{"nodes":{{"n":{{"tag":"Box",{fields}}}}}}}"#);
        SceneGraph::from_json(&graph).unwrap().content_hash()
    };
    assert_eq!(hash(r#""a":{"x":1,"y":NaN},"b":2"#), hash(r#""b":2,"a":{"y":NaN,"x":1}"#));
    let variants = r#""a":0 "b":0 "a":0.0 "a":-0.0 "a":false "a":null "a":"" "a":{"$bytes":""}
        "a":[] "a":{} "a":[[],0] "a":[[0]] "name":"x" "children":["x","y"] "children":["y","x"]
        "children":["xy"] "clock":{"a":1} "lamportTime":1 "createdAt":1 "updatedAt":1 "deletedAt":1"#;
    let hashes: HashSet<_> = variants.split_whitespace().map(hash).collect();
    assert_eq!(hashes.len(), variants.split_whitespace().count());
}

#[test]
fn clocks_increment_merge_and_compare() {
    let one = VectorClock::new().incremented("a");
    let (two, other) = (one.incremented("a"), VectorClock::from([("a", 1), ("b", 3)]));
    assert_eq!((one.get("a"), two.get("a"), two.get("b")), (1, 2, 0));
    assert_eq!(two.merged(&other), VectorClock::from([("a", 2), ("b", 3)]));
    assert_eq!(one.compare(&two), ClockOrder::Before);
    assert_eq!(other.compare(&one), ClockOrder::After);
    assert_eq!(two.compare(&other), ClockOrder::Concurrent);
    assert_eq!(one.compare(&VectorClock::from([("a", 1), ("b", 0)])), ClockOrder::Equal);
}

#[test]
fn ids_have_vuers_shapes() {
    assert_eq!(generate_message_id("robot:7", 12), "robot:7:12");
    let uuid = generate_uuid();
    assert_eq!(Vec::from_iter(uuid.split('-').map(str::len)), [8, 4, 4, 4, 12]);
    assert_eq!(&uuid[14..15], "4");
    assert_ne!(uuid, generate_uuid());
}
