//! The dict form of each type, and how values are spelled in it.

pub mod round_trip;

pub mod reader;

pub mod limits;

pub mod forms;

pub mod tensors;

use scenelog::{
    ClientState, DictForm, EditBuffer, Error, JournalEntry, Malformed, Message, Object, Operation,
    SceneGraph, SceneNode, Snapshot, Value, VectorClock, apply_message, apply_messages,
};

pub fn json(text: &str) -> Value {
    Value::from_json(text).unwrap()
}

/// The message `a:sequence`.
pub fn message(sequence: u64, ops: impl IntoIterator<Item = Operation>) -> Message {
    let clock = VectorClock::from([("a", sequence)]);
    Message::new(format!("a:{sequence}"), "a", clock, sequence, sequence as f64, ops).unwrap()
}

#[track_caller]
pub fn refusal<T>(result: scenelog::Result<T>) -> Malformed {
    match result {
        Err(Error::Malformed(fault)) => fault,
        Err(other) => panic!("not refused as malformed: {other}"),
        Ok(_) => panic!("accepted"),
    }
}

#[track_caller]
pub fn assert_mentions(fault: &Malformed, part: &str) {
    assert!(fault.to_string().contains(part), "{part:?} is not in: {fault}");
}

#[track_caller]
pub fn assert_round_trips<T: DictForm + PartialEq + std::fmt::Debug>(original: &T) {
    assert_eq!(&T::from_json(&original.to_json()).unwrap(), original);
    assert_eq!(&T::from_msgpack(&original.to_msgpack()).unwrap(), original);
    assert_eq!(&T::from_value(&original.to_value()).unwrap(), original);
    assert_eq!(&T::read_from(original.to_json().as_bytes()).unwrap(), original);
}

const MESSAGE: &str = concat!(
    r#"{"id":"a:1","sessionId":"a","clock":{"a":1},"lamportTime":1,"timestamp":1.0,"ops":["#,
    r#"{"key":"n","otype":"node.insert","path":"","value":{"x":1},"tag":"Box","parentKey":"scene"},"#,
    r#"{"key":"_meta","otype":"meta.undo","path":"_meta","targetMsgId":"b:1"}]}"#
);

const EMPTY_GRAPH: &str = concat!(
    r#"{"nodes":{"scene":{"key":"scene","tag":"Scene","name":"Root","children":[],"clock":{},"#,
    r#""lamportTime":0,"createdAt":0.0,"updatedAt":0.0}},"rootKey":"scene"}"#
);

#[test]
fn a_message_has_vuers_keys_in_vuers_order() {
    let insert = Operation::node_insert("n", "Box").with_parent("scene");
    let built = message(1, [insert.with_value(json(r#"{"x":1}"#)), Operation::meta_undo("b:1")]);
    assert_eq!(built.to_json(), MESSAGE);
    assert_eq!(built.to_value(), json(MESSAGE));
    assert_eq!(built.to_msgpack(), json(MESSAGE).to_msgpack());
}

#[test]
fn a_client_state_has_vuers_keys_in_vuers_order() {
    let mut state = ClientState::new("a", Snapshot::default());
    let mut entry = JournalEntry::new(Message::from_json(MESSAGE).unwrap());
    (entry.ack, entry.deleted_at) = (true, Some(2.5));
    state.journal.push(entry);
    state.edits.add(Operation::node_remove("n"));
    state.edits.start_graph = Some(SceneGraph::new());
    (state.lamport_time, state.vector_clock) = (7, VectorClock::from([("a", 1)]));
    let expected = r#"{"sessionId":"a","graph":GRAPH,
        "journal":[{"msg":MESSAGE,"ack":true,"deletedAt":2.5}],
        "edits":{"ops":[{"key":"n","otype":"node.remove","path":""}],"startGraph":GRAPH},
        "snapshot":{"graph":GRAPH,"vectorClock":{},"lamportTime":0,"journalIndex":0},
        "lamportTime":7,"vectorClock":{"a":1}}"#;
    let expected = expected.replace("GRAPH", EMPTY_GRAPH).replace("MESSAGE", MESSAGE);
    assert_eq!(state.to_json(), String::from_iter(expected.split_whitespace()));
    assert_round_trips(&state);
    assert_round_trips(&state.journal[0]);
    assert_round_trips(&state.edits);
    assert_round_trips(&state.snapshot);
    assert_round_trips(&state.vector_clock);
    assert_eq!(ClientState::read_from(&state.to_msgpack()[..]).unwrap(), state);
}

#[test]
fn a_client_state_from_asdict_reads_the_same() {
    let graph = r#"{"root_key":"r","nodes":{"r":{"key":"r","tag":"Scene","name":"","children":[],
        "clock":{},"lamport_time":2,"created_at":3,"updated_at":4,"deleted_at":null,
        "properties":{"tag":"mine","x":null}}}}"#;
    let text = r#"{"session_id":"a","graph":GRAPH,"journal":[],"edits":{"ops":[],"start_graph":null},
        "snapshot":{"graph":GRAPH,"vector_clock":{"b":1},"lamport_time":5,"journal_index":6},
        "lamport_time":7.0,"vector_clock":{"b":2}}"#;
    let state = ClientState::from_json(&text.replace("GRAPH", graph)).unwrap();
    let node = r#"{"key":"r","tag":"Scene","name":"","children":[],"clock":{},"lamportTime":2,
        "createdAt":3.0,"updatedAt":4.0,"x":null,"$properties":{"tag":"mine"}}"#;
    assert_eq!(state.graph.node(state.graph.root_key()).unwrap().to_value(), json(node));
    assert_eq!((state.lamport_time, state.vector_clock.get("b")), (7, 2));
    assert_eq!((state.snapshot.lamport_time, state.snapshot.journal_index), (5, 6));
    assert_eq!(state.edits, EditBuffer::default());
}

#[test]
fn properties_named_like_fields_are_kept_apart() {
    let mut node = SceneNode::new("n", "Box");
    let fields = ["key", "tag", "children", "clock", "lamportTime", "deletedAt", "$properties"];
    fields.into_iter().for_each(|path| node.set_property(path, 1));
    node.set_property("name", "shown");
    node.set_property("properties", Object::new());
    node.set_property("lamport_time", 9);
    let expected = r#"{"key":"n","tag":"Box","name":"shown","children":[],"clock":{},
        "lamportTime":0,"createdAt":0.0,"updatedAt":0.0,"properties":{},"lamport_time":9,
        "$properties":{"key":1,"tag":1,"children":1,"clock":1,"lamportTime":1,"deletedAt":1,
        "$properties":1,"name":"shown"}}"#;
    assert_eq!(node.to_value(), json(expected));
    assert_round_trips(&node);
}

#[test]
fn a_key_or_name_that_vuer_overwrote_is_read_as_a_property() {
    let graph = SceneGraph::from_json(r#"{"nodes":{"n":{"key":"C#","tag":"Note","name":5}}}"#);
    let graph = graph.unwrap();
    assert_eq!(graph.property("n", "key"), Some(&"C#".into()));
    assert_eq!(graph.property("n", "name"), Some(&5.into()));
}

#[test]
fn a_bad_state_is_refused_with_the_path_to_its_fault() {
    for (graph, field) in [
        ("null", "graph"),
        ("{}", "graph.nodes"),
        (r#"{"nodes":{"n":{}}}"#, r#"graph.nodes["n"].tag"#),
        (r#"{"nodes":{"n":{"tag":"","children":[1]}}}"#, r#"graph.nodes["n"].children"#),
        (r#"{"nodes":{"n":{"tag":"","createdAt":NaN}}}"#, r#"graph.nodes["n"].createdAt"#),
        (r#"{"nodes":{"n":{"tag":"","clock":{"a":-1}}}}"#, r#"graph.nodes["n"].clock"#),
    ] {
        let fault = refusal(Snapshot::from_json(&format!(r#"{{"graph":{graph}}}"#)));
        assert_eq!(fault.field(), Some(field));
    }
    assert_mentions(&refusal(Snapshot::from_json(r#"{"lt":1}"#)), "vuer-rtc");
}

#[test]
fn values_are_spelled_as_python_spells_them() {
    let own = |key| Value::from(Object::from([(key, "AA==")]));
    for (value, text) in [
        (3.into(), "3"),
        (3.0.into(), "3.0"),
        ((-0.0).into(), "-0.0"),
        (1e16.into(), "1e+16"),
        (1.5e-5.into(), "1.5e-05"),
        (u64::MAX.into(), "18446744073709551615"),
        (i64::MIN.into(), "-9223372036854775808"),
        ([f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into(), "[NaN,Infinity,-Infinity]"),
        ("\"\\\n\x1b\x7f\u{9b}©🙂".into(), r#""\"\\\n\u001b\u007f\u009b©🙂""#),
        (Value::bytes([0]), r#"{"$bytes":"AA=="}"#),
        (own("$bytes"), r#"{"$$bytes":"AA=="}"#),
        (own("$$bytes"), r#"{"$$$bytes":"AA=="}"#),
        (Object::from([("$bytes", 1)]).into(), r#"{"$bytes":1}"#),
        (Object::from([("$bytes", ""), ("a", "")]).into(), r#"{"$bytes":"","a":""}"#),
    ] {
        assert_eq!(value.to_json(), text);
        assert_round_trips(&value);
    }
}

#[test]
fn an_integer_literal_out_of_range_is_a_float() {
    assert_eq!(json("18446744073709551616"), 2f64.powi(64).into());
    assert_eq!(json("-9223372036854775809"), (-2f64.powi(63)).into());
    assert_eq!(json(&"9".repeat(5000)), f64::INFINITY.into());
}

#[test]
fn json_that_is_not_one_value_is_refused() {
    for (text, cause) in [
        (r#""\ud800""#, "lone surrogate"),
        (r#""\ud800\u0041""#, "lone surrogate"),
        (r#""\udc00""#, "lone surrogate"),
        (r#"{"$bytes":"?"}"#, "base64"),
        ("[1,\n'a']", "invalid JSON on line 2: expected value"),
        ("[01]", "invalid JSON"),
        ("[1", "the input ends"),
        ("{} {}", "more follows"),
    ] {
        assert_mentions(&refusal(Value::from_json(text)), cause);
        assert_mentions(&refusal(Value::read_from(text.as_bytes())), cause);
    }
    assert_mentions(&refusal(Value::read_from(&b" "[..])), "empty");
}

#[test]
fn other_writers_messagepack_is_understood() {
    for (bytes, text) in [
        (&b"\xd4\0\0"[..], "null"),
        (b"\xca\x3f\xc0\0\0", "1.5"),
        (b"\xd3\0\0\0\0\0\0\0\x05", "5"),
        (b"\x81\x07\xc3", r#"{"7":true}"#),
        (b"\xc6\0\0\0\x01\0", r#"{"$bytes":"AA=="}"#),
    ] {
        assert_eq!(Value::from_msgpack(bytes).unwrap(), json(text));
    }
    for (bytes, cause) in [
        (&b"\x81\x90\x01"[..], "key must be a string"),
        (b"\xa3\xed\xa0\x80", "UTF-8"),
        (b"\xd6\xff\0\0\0\0", "extension -1"),
        (b"\xd4r@", "useRecords"),
        (b"\xc1", "0xc1"),
        (b"\xdd\xff\xff\xff\xff", "the input ends"),
        (b"\x01\x02", "more follows"),
    ] {
        assert_mentions(&refusal(Value::from_msgpack(bytes)), cause);
    }
}

#[test]
fn writing_appends_to_the_buffer() {
    let mut out = b"x".to_vec();
    Value::from([1]).write_json(&mut out);
    Value::from([1]).write_msgpack(&mut out);
    assert_eq!(out, b"x[1]\x91\x01");
}

#[test]
fn edited_texts_and_arrays_and_tombstones_round_trip() {
    let start = apply_message(&SceneGraph::new(), &Message::from_json(MESSAGE).unwrap()).unwrap();
    let edit =
        [Operation::text_insert("n", "t", 1, "é\n".repeat(20)), Operation::array_push("n", "a", 1)];
    let mut edits = vec![message(2, edit); 100];
    edits.push(message(3, [Operation::node_remove("n")]));
    assert_round_trips(&apply_messages(&start, &edits).unwrap());
}
