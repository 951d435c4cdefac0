mod damage;
mod generated;

use super::{Packing, decode_graph, decode_messages, encode_graph, encode_messages};
use crate::{
    Array, MAX_MESSAGE_BYTES, MAX_NESTING, Message, Object, OpType, Operation, SceneGraph,
    SceneNode, Text, Value, VectorClock,
};

const PACKINGS: [Packing; 2] = [Packing::Plain, Packing::Compressed];

fn message(sequence: u64, ops: impl IntoIterator<Item = Operation>) -> Message {
    let clock = VectorClock::from([("ana", sequence)]);
    let timestamp = 1_760_000_000_000.0 + sequence as f64;
    Message::new(format!("ana:{sequence}"), "ana", clock, sequence, timestamp, ops).unwrap()
}

fn setting(value: impl Into<Value>) -> Message {
    message(1, [Operation::number_set("k", "p", value)])
}

fn graph_with(value: impl Into<Value>) -> SceneGraph {
    let mut node = SceneNode::new("k", "Box");
    node.set_property("p", value);
    SceneGraph::from_nodes("k", [node])
}

/// Equality ignores the order of keys, which the debug form shows.
fn assert_messages_survive(messages: &[Message]) {
    for packing in PACKINGS {
        let bytes = encode_messages(messages.iter(), packing);
        let decoded = decode_messages(&bytes).unwrap();
        assert_eq!(decoded, messages);
        assert_eq!(format!("{decoded:?}"), format!("{messages:?}"));
        assert_eq!(encode_messages(decoded.iter(), packing), bytes);
    }
}

fn assert_graph_survives(graph: &SceneGraph) {
    let bytes = encode_graph(graph);
    let decoded = decode_graph(&bytes).unwrap();
    assert_eq!(&decoded, graph);
    assert_eq!(format!("{decoded:?}"), format!("{graph:?}"));
    assert!(decoded.nodes().zip(graph.nodes()).all(|(a, b)| a.0.frame.name == b.0.frame.name));
    assert_eq!(encode_graph(&decoded), bytes);
}

#[test]
fn plain_bytes_are_pinned() {
    let messages = [
        message(1, [Operation::vector3_set("arm", "p", [1.0, 0.0, -2.0])]),
        message(2, [Operation::number_add("arm", "p", -3)]),
    ];
    let expected = [
        &b"\x01"[..],
        b"\x01\x00\x03ana\x02\x02\x80\xc0\x80\xc0\xd9\xa0\xce\xf9\x84\x01\x01\x01\x00\x01",
        b"\x0d\x00\x03arm\x00\x01p\x00\x09\x03",
        b"\0\0\0\0\0\0\xf0\x3f\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\xc0",
        b"\x01\x01\x02\x02\x80\x40\x01\x01\x00\x01",
        b"\x01\x01\x01\x00\x03\x05",
        b"\x00",
    ];
    assert_eq!(encode_messages(messages.iter(), Packing::Plain), expected.concat());
    assert_eq!(decode_messages(&expected.concat()).unwrap(), messages);
}

#[test]
fn an_operation_code_is_its_place_in_the_list() {
    assert!(OpType::ALL.iter().enumerate().all(|(code, otype)| *otype as usize == code));
}

#[test]
fn bytes_do_not_depend_on_how_a_value_is_held() {
    let flat = "é".repeat(2000);
    let mut rope = Text::from(&flat[2..]);
    rope.splice(700, 0, "é");
    let mut tree = Array::from_iter([0.5; 40]);
    tree.push(0.5.into());
    let pairs: [(Value, Value); 3] = [
        (flat.into(), rope.into()),
        ([0.5; 41].into(), tree.into()),
        (Array::default().into(), Array::from_floats(&[]).into()),
    ];
    for (a, b) in pairs {
        assert_eq!(encode_graph(&graph_with(a.clone())), encode_graph(&graph_with(b.clone())));
        for packing in PACKINGS {
            let encode = |value: &Value| encode_messages([setting(value.clone())].iter(), packing);
            assert_eq!(encode(&a), encode(&b));
        }
    }
}

#[test]
fn the_deepest_values_round_trip() {
    let wrappers: [fn(Value) -> Value; 2] = [|v| [v].into(), |v| Object::from([("k", v)]).into()];
    for wrap in wrappers {
        let deepest = (0..MAX_NESTING).fold(Value::Null, |value, _| wrap(value));
        assert_messages_survive(&[setting(deepest.clone())]);
        assert_graph_survives(&graph_with(wrap(deepest)));
    }
}

#[test]
fn the_largest_message_round_trips() {
    let messages = [setting(Value::bytes(vec![0; MAX_MESSAGE_BYTES - 200]))];
    for packing in PACKINGS {
        assert!(decode_messages(&encode_messages(messages.iter(), packing)).unwrap() == messages);
    }
}

#[test]
fn a_long_chain_with_large_values_round_trips() {
    let mut graph = graph_with(Object::from([
        ("mesh", Value::from(Vec::from_iter((0..500_000).map(f64::from)))),
        ("text", "lorem ipsum ".repeat(90_000).into()),
    ]));
    for depth in 0..20_000 {
        let mut node = SceneNode::new(format!("n{depth}"), "Group");
        node.set_children([format!("n{}", depth + 1)]);
        graph.set_node(node);
    }
    assert!(decode_graph(&encode_graph(&graph)).unwrap() == graph);
}

#[test]
fn a_keystroke_takes_under_two_bytes() {
    let mut random = fastrand::Rng::with_seed(1);
    let keystroke = |at| {
        message(
            at,
            [Operation::text_insert("doc", "text", at as i64, random.lowercase().to_string())],
        )
    };
    let messages = Vec::from_iter((1..=4096).map(keystroke));
    assert_messages_survive(&messages);
    assert!(encode_messages(messages.iter(), Packing::Compressed).len() < 2 * 4096);
}

#[test]
fn floats_that_did_not_change_take_almost_no_space() {
    let mut random = fastrand::Rng::with_seed(1);
    let heights = Vec::from_iter((0..50).map(|_| [random.f64(), random.f64()]));
    let pose = |at: u64| {
        let [y, z] = heights[at as usize % 50];
        let position = [random.f64(), y, z];
        message(at, [Operation::vector3_set(format!("n{}", at % 50), "position", position)])
    };
    let messages = Vec::from_iter((1..=4096).map(pose));
    assert_messages_survive(&messages);
    assert!(encode_messages(messages.iter(), Packing::Compressed).len() < 12 * 4096);
}
