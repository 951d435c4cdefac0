//! Round trips of generated messages and graphs.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{assert_graph_survives, assert_messages_survive};
use crate::limits::MAX_COUNTER;
use crate::scene::Patch;
use crate::storage::codec::{LargeValue, decode_patch, encode_graph, encode_patch};
use crate::{Message, Object, OpType, Operation, SceneGraph, SceneNode, Value, VectorClock};

fn names() -> impl Strategy<Value = String> {
    let odd = ["", "name", "ana", "robot:7", "日本😀", "\0"].map(String::from);
    prop_oneof![
        8 => select(odd.to_vec()),
        8 => (0..40).prop_map(|n| format!("n{n}")),
        1 => (254..258_usize).prop_map(|len| "x".repeat(len)),
    ]
}

fn counters() -> impl Strategy<Value = u64> {
    prop_oneof![0..5_u64, Just(MAX_COUNTER), 0..=MAX_COUNTER]
}

fn floats() -> impl Strategy<Value = f64> {
    let special = vec![0.0, -0.0, 0.1, f64::NAN, f64::INFINITY, f64::MIN, f64::MAX, 5e-324];
    prop_oneof![select(special), any::<u64>().prop_map(f64::from_bits)]
}

fn times() -> impl Strategy<Value = f64> {
    floats().prop_map(|time| if time.is_finite() { time } else { 1_760_000_000_000.25 })
}

pub(super) fn clocks() -> impl Strategy<Value = VectorClock> {
    vec((names(), counters()), 0..24).prop_map(VectorClock::from_iter)
}

pub(super) fn values() -> impl Strategy<Value = Value> {
    let extremes = vec![u64::MAX.into(), (1_u64 << 63).into(), i64::MAX.into(), i64::MIN.into()];
    let leaves = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        select::<Value>(extremes),
        any::<i64>().prop_map(Value::from),
        any::<i8>().prop_map(Value::from),
        floats().prop_map(Value::from),
        names().prop_map(Value::from),
        vec(any::<u8>(), 0..9).prop_map(Value::bytes),
        vec(floats(), 0..7).prop_map(Value::from),
    ];
    leaves.prop_recursive(3, 40, 8, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..5).prop_map(Value::from),
            vec((names(), inner), 0..24).prop_map(|entries| Object::from_iter(entries).into()),
        ]
    })
}

pub(super) fn operations() -> impl Strategy<Value = Operation> {
    let extras = [(); 3].map(|()| option::weighted(0.3, names()));
    let parts = (select(OpType::CODES), names(), names(), values(), extras);
    parts.prop_map(|(otype, key, path, value, extras)| {
        let mut op = Operation::new(otype, key, path, value);
        let setters = [Operation::with_tag, Operation::with_parent, Operation::with_target];
        for (set, text) in setters.into_iter().zip(extras) {
            op = text.into_iter().fold(op, set);
        }
        if op.validate().is_err() {
            op.otype = OpType::ArrayPush;
        }
        op
    })
}

pub(super) fn messages() -> impl Strategy<Value = Message> {
    let parts = (names(), 0..6, counters(), clocks(), counters(), times(), vec(operations(), 0..4));
    parts.prop_map(|(session, form, sequence, clock, lamport_time, timestamp, ops)| {
        let id = match form {
            0 => session.clone(),
            1 => format!("{session}:0{sequence}"),
            2 => format!("other:{sequence}"),
            _ => format!("{session}:{sequence}"),
        };
        Message::new(id, session, clock, lamport_time, timestamp, ops).unwrap()
    })
}

fn nodes() -> impl Strategy<Value = SceneNode> {
    let stamps = (clocks(), counters(), times(), times(), option::of(times()));
    let labels = [(); 3].map(|()| names());
    let parts = (labels, vec(names(), 0..24), vec((names(), values()), 0..4), stamps);
    parts.prop_map(|([key, tag, name], children, properties, stamps)| {
        let mut node = SceneNode::new(key, tag);
        node.set_name(name);
        node.set_children(children);
        properties.into_iter().for_each(|(path, value)| node.set_property(path, value));
        let structure = node.structure_mut();
        (structure.clock, structure.created_at, structure.deleted_at) =
            (stamps.0, stamps.2, stamps.4);
        let data = node.data_mut();
        (data.lamport_time, data.updated_at) = (stamps.1, stamps.3);
        node
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn messages_round_trip(messages in vec(messages(), 0..12)) {
        assert_messages_survive(&messages);
    }

    #[test]
    fn patches_round_trip(old in vec(nodes(), 0..12), new in vec(nodes(), 0..12)) {
        let [mut old, new] = [old, new].map(|nodes| SceneGraph::from_nodes("n0", nodes));
        let bytes = encode_patch(&Patch::between(&old, &new).unwrap());
        decode_patch(&bytes).unwrap().apply(&mut old);
        assert_eq!(encode_graph(&old), encode_graph(&new));
    }

    #[test]
    fn lone_values_round_trip(value in values()) {
        let found = LargeValue::unpack(&LargeValue::of(&value).pack()).unwrap().value().unwrap();
        assert_eq!(format!("{found:?}"), format!("{value:?}"));
    }

    #[test]
    fn graphs_round_trip(root in names(), nodes in vec(nodes(), 0..24)) {
        assert_graph_survives(&SceneGraph::from_nodes(root, nodes));
    }
}
