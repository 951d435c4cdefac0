//! Random values, messages and graphs come back exactly, through every format.

use std::fmt::Debug;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use scenelog::{
    DictForm, Message, MessageReader, OpType, Operation, SceneGraph, Value, apply_message,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{assert_round_trips, message};

fn text() -> impl Strategy<Value = String> {
    let special = ["", "$bytes", "$$bytes", "$properties", "name", "key", "deletedAt", "AA=="];
    let random = vec(any::<char>(), 0..40).prop_map(String::from_iter);
    prop_oneof![select(special.to_vec()).prop_map(String::from), random]
}

fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        (any::<i64>(), 0..64u32).prop_map(|(int, shift)| (int >> shift).into()),
        any::<u64>().prop_map(Value::from),
        proptest::num::f64::ANY.prop_map(Value::from),
        (-1e6..1e6).prop_map(Value::Float),
        text().prop_map(Value::from),
        vec(any::<u8>(), 0..300).prop_map(Value::bytes),
    ];
    scalar.prop_recursive(3, 40, 4, |inner| {
        let object = |keys| {
            vec((text(), inner.clone()), keys)
                .prop_map(|all| Value::Object(all.into_iter().collect()))
        };
        prop_oneof![vec(inner.clone(), 0..20).prop_map(Value::from), object(0..2), object(0..40)]
    })
}

fn operation() -> impl Strategy<Value = Operation> {
    let key = || select(vec!["scene", "a", "$bytes"]);
    let types = vec![OpType::NumberSet, OpType::ArrayPush, OpType::NodeRemove];
    prop_oneof![
        (select(types), key(), text(), value()).prop_map(|(t, k, p, v)| Operation::new(t, k, p, v)),
        (key(), text(), key(), value()).prop_map(|(key, tag, parent, properties)| {
            Operation::node_insert(key, tag).with_parent(parent).with_value(properties)
        }),
        text().prop_map(Operation::meta_undo),
    ]
}

fn is_finite(value: &Value) -> bool {
    match value {
        Value::Float(float) => float.is_finite(),
        Value::Array(array) => array.iter().all(|item| is_finite(&item)),
        Value::Object(object) => object.iter().all(|(_, item)| is_finite(item)),
        _ => true,
    }
}

/// The serde formats are also independent checks of our own JSON and MessagePack.
fn check<T: DictForm + Serialize + DeserializeOwned + PartialEq + Debug>(original: &T) {
    assert_round_trips(original);
    let packed = rmp_serde::to_vec(original).unwrap();
    assert_eq!(packed.len(), original.to_msgpack().len());
    assert_eq!(&T::from_msgpack(&packed).unwrap(), original);
    assert_eq!(&rmp_serde::from_slice::<T>(&original.to_msgpack()).unwrap(), original);
    if is_finite(&original.to_value()) {
        assert_eq!(&T::from_json(&serde_json::to_string(original).unwrap()).unwrap(), original);
        assert_eq!(&serde_json::from_str::<T>(&original.to_json()).unwrap(), original);
    }
    assert!(!original.to_json().contains(char::is_control));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn values_round_trip(value in value()) {
        check(&value);
    }

    #[test]
    fn messages_round_trip(
        (id, session) in (text(), text()),
        clock in vec((text(), 0..=1u64 << 53), 0..20),
        (lamport_time, timestamp) in (0..=1u64 << 53, -1e15..1e15),
        ops in vec(operation(), 0..3),
    ) {
        let clock = clock.into_iter().collect();
        let message = Message::new(id, session, clock, lamport_time, timestamp, ops).unwrap();
        check(&message);
        let whole = MessageReader::new(message.to_json().as_bytes()).next().unwrap();
        prop_assert_eq!(&whole.unwrap(), &message);
        for bytes in [message.to_json().into_bytes(), message.to_msgpack()] {
            let (front, back) = bytes.split_at(bytes.len() / 2);
            let mut reader = MessageReader::new(std::io::Read::chain(front, back));
            prop_assert_eq!(&reader.next().unwrap().unwrap(), &message);
        }
    }

    #[test]
    fn graphs_round_trip(ops in vec(operation(), 0..8)) {
        let graph = (1..).zip(ops).fold(SceneGraph::new(), |graph, (sequence, op)| {
            apply_message(&graph, &message(sequence, [op])).unwrap_or(graph)
        });
        check(&graph);
    }
}
