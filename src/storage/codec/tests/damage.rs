//! What the decoders make of bytes that no encoder wrote.

use super::{PACKINGS, graph_with, message, setting};
use crate::storage::codec::bytes::put_varint;
use crate::storage::codec::codes::{kind, layout};
use crate::storage::codec::columns::{Column, Writer};
use crate::storage::codec::{
    Packing, decode_graph, decode_messages, encode_graph, encode_messages,
};
use crate::{Message, Object, Operation, SceneGraph, Value, apply_messages_mut};

pub(super) fn sample() -> Vec<Message> {
    let properties = Object::from([
        ("list", Value::from([Value::Null, true.into(), u64::MAX.into(), 0.5.into()])),
        ("raw", Value::bytes([1, 2, 3])),
        ("text", "é".repeat(40).into()),
    ]);
    let insert = Operation::node_insert("arm", "Box").with_parent("scene").with_value(properties);
    let pose = |at| message(at, [Operation::vector3_set("arm", "p", [at as f64, 0.0, 1.0])]);
    let last = message(14, [Operation::node_remove("arm"), Operation::meta_undo("ana:2")]);
    [message(1, [insert])].into_iter().chain((2..14).map(pose)).chain([last]).collect()
}

/// A change may go unnoticed, since checksums are the caller's, but it must not panic.
pub(super) fn damage_every_byte(bytes: &[u8], decodes: impl Fn(&[u8]) -> bool) {
    assert!(decodes(bytes));
    assert!(!decodes(&[bytes, &[0]].concat()), "a trailing byte");
    for at in 0..bytes.len() {
        assert!(!decodes(&bytes[..at]), "cut at {at}");
        for mask in (0..8).map(|bit| 1 << bit).chain([0xff]) {
            let mut damaged = bytes.to_vec();
            damaged[at] ^= mask;
            decodes(&damaged);
        }
    }
}

pub(super) fn refusal(bytes: &[u8]) -> String {
    decode_messages(bytes).unwrap_err().to_string()
}

/// A plain block of one message that sets the property `p` to what these bytes stand for.
pub(super) fn with_operand(value: &[u8]) -> Vec<u8> {
    let bytes = encode_messages([setting(Value::Null)].iter(), Packing::Plain);
    [&bytes[..bytes.len() - 2], value, &[0]].concat()
}

pub(super) fn varint(number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_varint(&mut bytes, number);
    bytes
}

#[test]
fn damaged_messages_never_panic() {
    for packing in PACKINGS {
        let bytes = encode_messages(sample().iter(), packing);
        damage_every_byte(&bytes, |bytes| decode_messages(bytes).is_ok());
    }
}

#[test]
fn damaged_graphs_never_panic() {
    let mut graph = SceneGraph::new();
    apply_messages_mut(&mut graph, &sample()[..13]).unwrap();
    damage_every_byte(&encode_graph(&graph), |bytes| decode_graph(bytes).is_ok());
}

#[test]
fn unknown_codes_are_named() {
    assert_eq!(refusal(&encode_graph(&SceneGraph::new())), "unknown message layout 7");
    assert_eq!(refusal(&[1, 4]), "unknown kind of message 4");
    assert_eq!(refusal(&with_operand(&[200])), "unknown kind of value 200");
    assert_eq!(refusal(&with_operand(&[kind::TENSOR, 12])), "unknown dtype 12");
    let chain = with_operand(&[kind::TENSOR, 0, 0, kind::TENSOR]);
    assert_eq!(refusal(&chain), "unknown kind of a tensor's data 11");
    assert_eq!(refusal(&with_operand(&[kind::OBJECT, 1, 2])), "unknown name 1");
    assert_eq!(refusal(&[1, 1, 0, 0, 2, 2, 0, 0, 1, 36]), "unknown operation type 36");
}

#[test]
fn a_claimed_count_allocates_nothing() {
    for kind in [kind::STRING, kind::BYTES, kind::ARRAY, kind::FLOATS, kind::OBJECT] {
        for count in [1 << 40, 1 << 61, u64::MAX] {
            let bytes = with_operand(&[&[kind], &varint(count)[..]].concat());
            assert_eq!(refusal(&bytes), "the data ends too soon");
        }
    }
}

#[test]
fn a_section_cannot_expand_without_bound() {
    let frame = zstd::bulk::compress(&vec![0; 1 << 20], 1).unwrap();
    let lengths = [1 << 20, frame.len() as u64].map(varint).concat();
    let bytes = [&[layout::COMPRESSED_MESSAGES], &lengths[..], &frame, &[0; 28]].concat();
    assert_eq!(refusal(&bytes), "the data ends too soon");
}

#[test]
fn a_long_name_cannot_be_referred_to() {
    let name = [&[0], &varint(256)[..], &[b'x'; 256]].concat();
    let object = [&[kind::OBJECT, 1], &name[..], &[kind::OBJECT, 1, 2, kind::NULL]].concat();
    assert_eq!(refusal(&with_operand(&object)), "unknown name 1");
}

#[test]
fn a_repeated_key_is_refused() {
    let object = [kind::OBJECT, 2, 1, kind::NULL, 1, kind::TRUE];
    assert_eq!(refusal(&with_operand(&object)), "a key is listed twice");
}

#[test]
fn endless_nesting_is_refused() {
    for level in [&[kind::ARRAY, 1][..], &[kind::OBJECT, 1, 1]] {
        assert!(refusal(&with_operand(&level.repeat(100_000))).contains("128 levels"));
    }
}

#[test]
fn limits_are_checked_on_read() {
    let late = [&[1, 1, 0, 0, 2], &varint(1 << 56)[..], &[0, 0, 0, 0]].concat();
    assert!(refusal(&late).contains("past the limit of 2^53"));

    let mut node = graph_with(1).node("k").unwrap().clone();
    node.data_mut().updated_at = f64::NAN;
    let fault = decode_graph(&encode_graph(&SceneGraph::from_nodes("k", [node]))).unwrap_err();
    assert!(fault.to_string().contains(r#"nodes["k"].updatedAt"#), "{fault}");
}

#[test]
fn an_item_left_in_a_column_is_refused() {
    let mut writer = Writer::compressed(layout::COMPRESSED_MESSAGES);
    writer.byte(Column::Sessions, 0);
    writer.floats([1].into_iter());
    assert_eq!(refusal(&writer.finish()), "8 bytes follow the end of the data");
}
