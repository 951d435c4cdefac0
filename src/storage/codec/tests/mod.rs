mod damage;
mod generated;
mod tracks;
mod volumes;

use super::{Packing, decode_graph, decode_messages, encode_base, encode_graph, encode_messages};
use crate::message::SortKey;
use crate::scene::{MissingNodeTrace, OpKey, Trace};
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
    for packing in PACKINGS.into_iter().chain([Packing::ByTrack]) {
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
    assert!(
        decoded.nodes().zip(graph.nodes()).all(|(a, b)| a.0.structure.name == b.0.structure.name)
    );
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

/// A block whose sections are too short for zstd, so that its version does not matter.
fn short_sections(layout: u8, sections: [&[u8]; 15]) -> Vec<u8> {
    let sections = sections.map(|content| [&[content.len() as u8, 0], content].concat());
    [vec![layout], sections.concat()].concat()
}

#[test]
fn compressed_bytes_are_pinned() {
    let ops = [Operation::number_set("a", "p", 1.0), Operation::number_set("a", "p", 1.5)];
    let insert = Operation::node_insert("b", "T").with_parent("a").with_target("t").with_value(7);
    let messages =
        [Message::new("id", "s", [("s", 3)].into(), 5, 0.0, ops.into_iter().chain([insert]))
            .unwrap()];
    let shapes = b"\x01\x02\x03\0\x01\0\x01\0\x05\0\x01\0\x05\x1e\x01\0\0\x07\0\x01\x01\x03";
    let zeros = b"\0\0";
    let expected = short_sections(
        2,
        [
            b"\x02\0\x01\x01\0",
            b"\x0a\x06",
            b"\0",
            shapes,
            b"\0\x01\0\x01",
            b"\x0e",
            b"sidapbTt",
            zeros,
            zeros,
            zeros,
            zeros,
            zeros,
            zeros,
            b"\xf0\x08",
            b"\x3f\0",
        ],
    );
    assert_eq!(encode_messages(messages.iter(), Packing::Compressed), expected);
    assert_eq!(decode_messages(&expected).unwrap(), messages);
}

#[test]
fn graph_bytes_are_pinned() {
    let mut node = SceneNode::new("k", "T");
    node.set_name("N");
    node.set_children(["c"]);
    node.set_property("p", -1);
    let (structure, time) = (node.structure_mut(), f64::from_bits);
    (structure.clock, structure.created_at, structure.deleted_at) =
        ([("s", 4)].into(), time(1), Some(time(3)));
    (node.data_mut().lamport_time, node.data_mut().updated_at) = (5, time(2));
    let graph = SceneGraph::from_nodes("k", [node]);
    let mut sections: [&[u8]; 15] = Default::default();
    sections[..7].copy_from_slice(&[
        b"\x01\0",
        b"\x0a\x08",
        b"\x02\x04\x06",
        b"\x01\x01\0\x01\x01\x01\x01\x01\x01\x01\0\x01\x03",
        b"\0\x01\0",
        b"\x01",
        b"kTNscp",
    ]);
    assert_eq!(encode_base(&graph), short_sections(3, sections));
    assert_eq!(decode_graph(&short_sections(3, sections)).unwrap(), graph);

    let mut graph = graph;
    let key = SortKey { lamport_time: 2, session_id: "s".into(), id: "s:7".into() };
    let (node, born) = (graph.node_mut("k").unwrap(), Some(OpKey::new(&key, 1)));
    node.structure_mut().children.insert("c".into(), born.clone());
    node.structure_mut().trace = Trace { born, placed: 3, listed: 4, shuffled: 5 };
    node.data_mut().written = 6;
    graph.trace_missing(&"c".into(), MissingNodeTrace { written: 8, named: 9 });
    sections[0] = b"\x01\0\x01";
    sections[3] = b"\x01\x01\0\x01\x01\x01\x01\x01\x01\x01\0\x01\x03\x01";
    sections[4] = b"\0\x01\0\x03";
    sections[5] = b"\x01\x0e\x04\x02\x0c\x03\x04\x05\x03\x01\0\0\0\x08\x09";
    assert_eq!(encode_graph(&graph), short_sections(7, sections));
    assert_graph_survives(&graph);
}

#[test]
fn operation_codes_are_those_of_the_manual() {
    let rows =
        include_str!("../../../../docs/encoding.md").lines().filter(|row| row.contains(".` `"));
    let documented = rows.flat_map(|row| {
        let words = Vec::from_iter(row.split('`').skip(1).step_by(2));
        Vec::from_iter(words[1..].iter().map(|verb| [words[0], verb].concat()))
    });
    assert_eq!(
        Vec::from_iter(documented),
        Vec::from_iter(OpType::CODES.iter().map(OpType::to_string))
    );
    assert!(OpType::CODES.iter().enumerate().all(|(code, otype)| *otype as usize == code));
}

#[test]
fn bytes_do_not_depend_on_how_a_value_is_held() {
    let flat = "é".repeat(2000);
    let mut rope = Text::from(&flat[2..]);
    rope.splice(700..700, "é");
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
