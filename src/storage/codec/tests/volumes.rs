//! The layouts that came with volumes: patches, names, large values, references, recent clocks, and
//! reading one node's operations.

use super::damage::{damage_every_byte, refusal, sample, varint, with_operand};
use super::{PACKINGS, assert_graph_survives, assert_messages_survive, message, short_sections};
use crate::message::Ops;
use crate::scene::Patch;
use crate::storage::codec::codes::{kind, layout};
use crate::storage::codec::{
    LargeValue, Packing, decode_graph, decode_messages, decode_messages_on, decode_names,
    decode_patch, encode_graph, encode_messages, encode_names, encode_patch, uncompressed,
};
use crate::value::BlobRef;
use crate::{Dtype, Message, Object, Operation, SceneGraph, Tensor, Value, apply_messages};

pub(super) const REFERENCE: BlobRef =
    BlobRef { hash: [7; 32], size: 70_000, pack: 3, span: 24..500 };

fn scene(messages: &[Message]) -> SceneGraph {
    apply_messages(&SceneGraph::new(), messages).unwrap()
}

fn unresolved() -> Message {
    let value = Object::from([("mesh", Value::from(REFERENCE)), ("n", 1.into())]);
    let ops = Ops::from_iter([Operation::node_insert("leg", "Box").with_value(value)]);
    Message::checked(message(20, []).key().clone(), Default::default(), 0.5, ops, true).unwrap()
}

fn tensor() -> Value {
    Tensor::new(Dtype::Uint8, &[2, 2], [1, 2, 3, 4]).unwrap().into()
}

/// Message `n`, whose clock lists these sessions. One of its counts differs from the last message's.
fn with_clock(n: u64, sessions: impl Iterator<Item = u64>) -> Message {
    let clock =
        sessions.map(|session| (format!("s{session}"), if session == n % 9 { n } else { 1 }));
    let ops = [Operation::node_insert(format!("n{n}"), "Box")];
    Message::new(format!("a:{n}"), "a", clock.collect(), n, 0.0, ops).unwrap()
}

/// As `damage_every_byte`, also behind zstd, which turns most damage down.
fn damage_every_column(bytes: &[u8], decodes: impl Fn(&[u8]) -> bool) {
    damage_every_byte(bytes, &decodes);
    damage_every_byte(&uncompressed(bytes), &decodes);
}

#[test]
fn a_patch_gives_the_new_graph_in_its_order_and_no_damage_to_it_panics() {
    let (old, mut messages) = (scene(&sample()[..3]), sample()[..13].to_vec());
    let ops =
        [Operation::node_insert("hand", "Box").with_parent("arm"), Operation::node_remove("arm")];
    messages.push(message(15, ops));
    let patch = Patch::between(&old, &scene(&messages)).unwrap();
    let (bytes, mut patched) = (encode_patch(&patch), old.clone());
    assert_eq!(decode_patch(&bytes).unwrap(), patch);
    decode_patch(&bytes).unwrap().apply(&mut patched);
    assert_eq!(encode_graph(&patched), encode_graph(&scene(&messages)));
    damage_every_column(&bytes, |bytes| {
        decode_patch(bytes).map(|patch| patch.apply(&mut old.clone())).is_ok()
    });
}

#[test]
fn names_are_pinned_round_trip_and_survive_damage() {
    let mut sections: [&[u8]; 15] = Default::default();
    (sections[3], sections[6]) = (b"\x02\x01\x02", b"abc");
    assert_eq!(encode_names(&["a", "bc"]), short_sections(layout::NAMES, sections));
    let names = ["", "日本😀", &"x".repeat(300), "", "\0"];
    for names in [&names[..0], &names] {
        assert_eq!(decode_names(&encode_names(names)).unwrap(), names);
    }
    damage_every_column(&encode_names(&names), |bytes| decode_names(bytes).is_ok());

    let count = varint(1 << 60);
    sections[3] = &count;
    assert!(decode_names(&short_sections(layout::NAMES, sections)).is_err());
}

#[test]
fn large_values_round_trip_under_hashes_of_their_own() {
    let mut random = fastrand::Rng::with_seed(1);
    let values = [
        Value::bytes(Vec::from_iter((0..70_000).map(|_| random.u8(..)))),
        Value::bytes([b'a'; 70_000]),
        "a".repeat(70_000).into(),
        Tensor::new(Dtype::Uint8, &[70_000], [b'a'; 70_000]).unwrap().into(),
        Tensor::new(Dtype::Uint8, &[700, 100], [b'a'; 70_000]).unwrap().into(),
        Vec::from_iter((0..9000).map(f64::from)).into(),
        Object::from_iter((0..9000).map(|n| (format!("key{n}"), Value::from(n)))).into(),
    ];
    let mut hashes = std::collections::BTreeSet::new();
    for value in values {
        let large = LargeValue::of(&value);
        let unpacked = LargeValue::unpack(&large.pack()).unwrap();
        assert!(unpacked.value().unwrap() == value && unpacked.hash() == large.hash());
        assert!(hashes.insert(large.hash()));
    }
}

#[test]
fn damage_to_a_large_value_changes_its_hash() {
    let value = Value::from([tensor(), sample()[0].ops()[0].value.clone(), [0.5, 2.0].into()]);
    let large = LargeValue::of(&value);
    damage_every_column(&large.pack(), |bytes| {
        LargeValue::unpack(bytes).is_ok_and(|found| {
            let is_right = found.value().is_ok_and(|found| found == value);
            assert!(is_right || found.hash() != large.hash());
            is_right
        })
    });
}

#[test]
fn a_large_value_cannot_refer_to_another() {
    let fault = LargeValue::of(&[Value::from(REFERENCE)].into()).value().unwrap_err();
    assert_eq!(fault.to_string(), "a large value refers to another");
}

#[test]
fn references_come_back_and_flag_only_their_own_message() {
    let messages = [sample().remove(0), unresolved(), sample().remove(1)];
    for packing in PACKINGS {
        let bytes = encode_messages(messages.iter(), packing);
        let (decoded, mut found) = (decode_messages(&bytes).unwrap(), Vec::new());
        assert_eq!(Vec::from_iter(decoded.iter().map(Message::has_refs)), [false, true, false]);
        decoded[1].for_each_ref(&mut |reference| found.push(reference.clone()));
        let graph = decode_graph(&encode_graph(&scene(&decoded))).unwrap();
        graph.for_each_ref(&mut |reference| found.push(reference.clone()));
        assert_eq!(found, [REFERENCE; 2]);
        damage_every_byte(&bytes, |bytes| decode_messages(bytes).is_ok());
    }
}

#[test]
fn a_reference_is_checked() {
    assert_eq!(refusal(&with_operand(&[kind::REFERENCE, 1, 0])), "a hash is not 32 bytes long");
    let endless = [&[kind::REFERENCE, 32][..], &[0; 32], &[1, 1, 1], &varint(u64::MAX)].concat();
    assert!(refusal(&with_operand(&endless)).contains("2^53"));
}

#[test]
fn one_node_s_operations_are_those_that_a_whole_read_gives() {
    let both = |n: i64| {
        let on =
            |key| Operation::array_set(key, "p", [n.into(), (0.1 * n as f64).into(), tensor()]);
        message(30 + n as u64, [on("leg"), on("arm"), Operation::number_add("leg", "p", n)])
    };
    let messages = [sample(), vec![unresolved(), both(1), both(2)]].concat();
    for packing in PACKINGS {
        let bytes = encode_messages(messages.iter(), packing);
        for key in ["arm", "leg", "absent"] {
            let parts = decode_messages_on(&bytes, &|other| other == key).unwrap();
            assert_eq!(parts.len(), messages.len());
            for (whole, part) in messages.iter().zip(parts) {
                let expected = Vec::from_iter(whole.ops().iter().filter(|op| op.key() == key));
                assert_eq!(part.is_some(), !expected.is_empty());
                assert!(part.iter().flat_map(Message::ops).eq(expected));
                assert!(
                    part.is_none_or(|p| p.key() == whole.key() && p.has_refs() == whole.has_refs())
                );
            }
        }
        damage_every_byte(&bytes, |bytes| decode_messages_on(bytes, &|key| key == "leg").is_ok());
    }
}

#[test]
fn endless_nesting_is_refused_in_a_value_that_is_passed_over() {
    let bytes = with_operand(&[kind::ARRAY, 1].repeat(100_000));
    assert!(decode_messages_on(&bytes, &|_| false).unwrap_err().to_string().contains("128 levels"));
}

#[test]
fn long_clocks_come_back_in_their_order_however_they_change() {
    let shapes: [fn(u64) -> Message; 4] = [
        |n| with_clock(n, 0..17 + n),
        |n| with_clock(n, 0..60 - n),
        // More writers than are remembered, each with an order of its own.
        |n| with_clock(n, (0..20).map(|session| (session + n % 11) % 20)),
        |n| with_clock(n, [0].into_iter().chain((0..20).map(|session| 1 + (session + n) % 20))),
    ];
    for shape in shapes {
        let messages = Vec::from_iter((1..50).map(shape));
        assert_messages_survive(&messages);
        assert_graph_survives(&scene(&messages));
    }
}

#[test]
fn a_long_clock_costs_its_changes() {
    let size = |count| {
        let messages = Vec::from_iter((1..=count).map(|n| with_clock(n, 0..1000)));
        encode_messages(messages.iter(), Packing::Plain).len()
    };
    assert!(size(101) - size(1) < 100 * 40);
}

#[test]
fn damaged_recent_clocks_never_panic() {
    let messages = Vec::from_iter((1..4).map(|n| with_clock(n, 0..17 + n / 2)));
    let bytes = encode_messages(messages.iter(), Packing::Plain);
    damage_every_byte(&bytes, |bytes| decode_messages(bytes).is_ok());
    let unknown = [&[1, 1, 0, 0, 2, 2, 0], &varint(1 << 32)[..], &[0, 0, 0]].concat();
    assert_eq!(refusal(&unknown), "unknown recent clock 0");
}

#[test]
fn no_layout_passes_for_another() {
    let graph = scene(&sample()[..2]);
    let blocks = [
        encode_graph(&graph),
        encode_patch(&Patch::between(&SceneGraph::new(), &graph).unwrap()),
        encode_names(&["a"]),
        LargeValue::of(&tensor()).pack(),
    ];
    for (own, bytes) in blocks.iter().enumerate() {
        let takes = [
            decode_graph(bytes).is_ok(),
            decode_patch(bytes).is_ok(),
            decode_names(bytes).is_ok(),
            LargeValue::unpack(bytes).is_ok(),
            decode_messages(bytes).is_ok(),
        ];
        assert_eq!(takes, std::array::from_fn(|layout| layout == own));
    }
}
