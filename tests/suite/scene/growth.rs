//! Shapes that tend to break stores, at sizes below the limits. `benches/growth.rs` times them.

use scenelog::{DictForm, MAX_MESSAGE_BYTES, Message, Object, Operation, SceneGraph, Value};

use crate::support::{Place, message};

/// The graph after a checkpoint and a reopen, which must be the one before.
fn survives(messages: impl IntoIterator<Item = Message>) -> SceneGraph {
    let place = Place::new();
    let store = place.open();
    store.append_batch(messages).unwrap();
    let graph = store.graph();
    store.checkpoint().unwrap();
    store.close().unwrap();
    assert!(place.open().graph() == graph);
    graph
}

fn numbered(ops: impl Iterator<Item = Operation>) -> impl Iterator<Item = Message> {
    (1..).zip(ops).map(|(n, op)| message("a", n, n, [op]))
}

#[test]
fn a_deep_chain_overflows_no_stack() {
    let link =
        |n: u32| Operation::node_insert(n.to_string(), "Group").with_parent((n - 1).to_string());
    let ops = [Operation::node_insert("0", "Group")].into_iter().chain((1..30_000).map(link));
    let graph = survives(numbered(ops));
    assert_eq!(graph.walk().last().map(|(depth, _)| depth), Some(30_000));
    assert_eq!(
        SceneGraph::from_json(&graph.to_json()).unwrap().content_hash(),
        graph.content_hash()
    );
}

#[test]
fn ten_thousand_sessions_keep_their_ids() {
    let push = |n: u64| message(&format!("s{n}"), 1, n, [Operation::array_push("scene", "all", n)]);
    let place = Place::new();
    place.open().append_batch((1..=10_000).map(push)).unwrap();
    let store = place.open();
    assert_eq!((store.have().len(), store.info().vector_clock.len()), (10_000, 10_000));
    assert!(store.append(push(77)).unwrap().is_duplicate());
}

#[test]
fn a_value_that_merges_made_larger_than_any_message_is_read_back() {
    let part = |n: u8| {
        let bytes = Value::bytes(vec![n; MAX_MESSAGE_BYTES / 3]);
        Operation::object_merge("scene", "mesh", Object::from([(n.to_string(), bytes)]))
    };
    let graph = survives(numbered((0..4).map(part)));
    let packed = graph.to_msgpack();
    assert!(
        packed.len() > MAX_MESSAGE_BYTES && SceneGraph::from_msgpack(&packed).unwrap() == graph
    );
}

#[test]
fn a_value_that_pushes_nested_deeper_than_any_operand_is_read_back() {
    let nested = |depth| (0..depth).fold(Value::Null, |inner, _| vec![inner].into());
    let push = |depth| {
        let op = Operation::array_push("scene", "deep", nested(depth));
        Message::new("a:1", "a", Default::default(), 1, 0.0, [op]).ok()
    };
    let graph = survives((0..=scenelog::MAX_NESTING).rev().find_map(push));
    assert!(SceneGraph::from_json(&graph.to_json()).unwrap() == graph);
}
