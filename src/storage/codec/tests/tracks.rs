//! Blocks that have tracks.

use fastrand::Rng;
use pco::wrapped::FileCompressor;
use pco::{ChunkConfig, DeltaSpec, ModeSpec};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::damage::{damage_every_byte, varint};
use super::generated::{clocks, messages, operations, values};
use super::message;
use super::volumes::REFERENCE;
use crate::limits::MAX_COUNTER;
use crate::storage::codec::codes::layout;
use crate::storage::codec::tracks::Heads;
use crate::storage::codec::{Packing, decode_messages, decode_messages_on, encode_messages};
use crate::{Dtype, MAX_NESTING, Message, Object, OpType, Operation, Tensor, Value};

/// Unlike equality, this shows the payloads of NaNs and the order of keys.
fn bits(messages: &[Message]) -> (Vec<u8>, Vec<bool>) {
    let flags = messages.iter().map(Message::has_refs).collect();
    (encode_messages(messages.iter(), Packing::Plain), flags)
}

fn assert_tracks_survive(messages: &[Message]) {
    let bytes = encode_messages(messages.iter(), Packing::ByTrack);
    assert_eq!(bytes[0], layout::TRACKS);
    let decoded = decode_messages(&bytes).unwrap();
    assert!(decoded == messages && bits(&decoded) == bits(messages));
    let last = messages.iter().flat_map(Message::ops).last().unwrap();
    for key in ["k", last.key(), "absent"] {
        let found = decode_messages_on(&bytes, &|other| other == key).unwrap();
        let expected = Vec::from_iter(messages.iter().map(|it| it.only(|op| op.key() == key)));
        assert!(found == expected, "{key}");
        let [found, expected] = [found, expected].map(|all| all.into_iter().flatten().collect());
        assert!(bits(Vec::as_slice(&found)) == bits(Vec::as_slice(&expected)), "{key}");
    }
}

fn set(key: &str, path: &str, value: impl Into<Value>) -> Operation {
    Operation::new(OpType::StringSet, key, path, value)
}

/// `head` with these operations, which may have blob references.
fn with_ops(head: &Message, ops: Vec<Operation>) -> Message {
    let (key, has_refs) = (head.key().clone(), ops.iter().any(|op| op.value.has_refs()));
    Message::checked(key, head.clock().clone(), head.timestamp(), ops.into(), has_refs).unwrap()
}

fn tensor(dtype: Dtype, shape: &[usize], rng: &mut Rng) -> Value {
    let most = if dtype == Dtype::Bool { 1 } else { u8::MAX };
    let len = dtype.size() * shape.iter().product::<usize>();
    Tensor::new(dtype, shape, Vec::from_iter((0..len).map(|_| rng.u8(..=most)))).unwrap().into()
}

/// `value` with other numbers. About one in `odd` of those is hard to keep in a column.
fn varied(value: &Value, odd: u32, rng: &mut Rng) -> Value {
    match value {
        Value::Float(_) | Value::Int(_) if rng.u32(..odd) == 0 => match rng.u8(..7) {
            0 => f64::from_bits(0x7ff0_0000_0000_0001 | rng.u64(..)).into(),
            1 => (-0.0).into(),
            2 => f64::NEG_INFINITY.into(),
            3 => (MAX_COUNTER + rng.u64(..4)).into(),
            4 => (-(MAX_COUNTER as i64) - rng.i64(0..4)).into(),
            5 => 2.0.into(),
            _ => 2.into(),
        },
        // pco stores decimals as integers and a remainder.
        Value::Float(_) => (f64::from(rng.i16(..)) / 1000.0).into(),
        Value::Int(_) => rng.i8(..).into(),
        Value::Bool(_) => rng.bool().into(),
        Value::Tensor(it) => tensor(it.dtype(), it.shape(), rng),
        Value::Array(items) => Value::Array(items.iter().map(|it| varied(&it, odd, rng)).collect()),
        Value::Object(object) => {
            Object::from_iter(object.iter().map(|(name, it)| (name, varied(it, odd, rng)))).into()
        }
        other => other.clone(),
    }
}

fn operands() -> impl Strategy<Value = Value> {
    let tensors = (select(Dtype::ALL), vec(0..4_usize, 0..3));
    let scalars = select(vec![Value::from(0.5), 1.into(), true.into()]);
    let nest = |value: Value, len| vec![value; len].into();
    let parts = prop_oneof![
        3 => values(),
        3 => tensors.prop_map(|(dtype, shape)| tensor(dtype, &shape, &mut Rng::with_seed(0))),
        3 => (scalars, vec(1..3_usize, 0..4))
            .prop_map(move |(scalar, shape)| shape.into_iter().fold(scalar, nest)),
        1 => Just(Value::from(REFERENCE)),
    ];
    (vec(parts, 2), 0..4).prop_map(|(parts, way)| match way {
        0 => parts.into(),
        1 => Object::from_iter(["right", "left"].into_iter().zip(parts)).into(),
        _ => parts[0].clone(),
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn generated_tracks_round_trip(
        forms in prop_oneof![vec(operands(), 1..3), vec(operands(), 30)],
        repeated in vec(operations(), 0..4),
        strays in vec(messages(), 0..3),
        clock in clocks(),
        seed: u64,
    ) {
        let (rng, mut all) = (&mut Rng::with_seed(seed), Vec::new());
        let (odd, sessions) = ([2, 30, u32::MAX][rng.usize(..3)], rng.usize(1..=2));
        for n in 1..=64 {
            let session = ["ana", "robot:7"][rng.usize(..sessions)];
            let id = format!("{}:{n}", if rng.u8(..16) == 0 { "free" } else { session });
            let (clock, time) = (clock.merged(&[(session, n)].into()), n + rng.u64(..3));
            let head = Message::new(id, session, clock, time, rng.f64(), []).unwrap();
            let writes = 1 + usize::from(rng.u8(..8) == 0);
            let write = |_| set("k", "p", varied(&forms[rng.usize(..forms.len())], odd, rng));
            let mut ops = Vec::from_iter((0..writes).map(write));
            ops.extend(repeated.iter().filter(|_| rng.u8(..4) > 0).cloned());
            rng.shuffle(&mut ops);
            all.push(with_ops(&head, ops));
            all.extend(strays.get(rng.usize(..32)).cloned());
        }
        assert_tracks_survive(&all);
    }
}

fn track_of(values: impl Iterator<Item = Value>) -> Vec<Message> {
    (1..).zip(values).map(|(n, value)| message(n, [set("k", "p", value)])).collect()
}

#[test]
fn every_dtype_round_trips_as_noise_and_where_it_compresses() {
    let rng = &mut Rng::with_seed(1);
    for dtype in Dtype::ALL {
        let noise = Vec::from_iter((0..64).map(|_| tensor(*dtype, &[2, 3], rng)));
        assert_tracks_survive(&track_of((0..64).map(|_| noise[rng.usize(..2)].clone())));
        assert_tracks_survive(&track_of(noise.into_iter()));
    }
}

#[test]
fn columns_round_trip_at_the_lengths_where_their_pieces_change() {
    let rng = &mut Rng::with_seed(1);
    for (rows, width) in [(16, 2048), (16, 2049), (1023, 5), (1024, 2), (4097, 2)] {
        let row = Value::from(vec![Value::from(0.5); width]);
        let odd = if width > 5 { u32::MAX } else { 200 };
        let kept = |value: &Value| {
            value.as_array().unwrap().iter().all(|it| it.as_i64().is_none_or(|n| n.abs() < 9))
        };
        let values = std::iter::repeat_with(|| varied(&row, odd, rng));
        // An integer past 2^53 would give its row another form.
        assert_tracks_survive(&track_of(values.filter(|it| width > 5 || kept(it)).take(rows)));
    }
}

#[test]
fn the_deepest_values_round_trip_in_a_track_that_has_room_for_their_form_or_none() {
    let deepest = (0..MAX_NESTING).fold(Value::from(0.5), |value, _| [value].into());
    for forms in [1, 20] {
        let others = (0..20).map(|n| vec![Value::from(0.5); 1 + n % forms].into());
        assert_tracks_survive(&track_of(others.chain([deepest.clone()])));
    }
}

#[test]
fn damaged_tracks_never_panic() {
    let rng = &mut Rng::with_seed(1);
    let pose = |n: u64| {
        let (small, mixed) =
            (rng.u8(..4), if n.is_multiple_of(4) { Value::from(1) } else { 0.5.into() });
        let weight = Tensor::new(Dtype::Float32, &[], (f32::from(small) / 10.0).to_le_bytes());
        let value = match n {
            7 => Object::from([("mesh", Value::from(REFERENCE)), ("on", true.into())]).into(),
            _ => Value::from([mixed, weight.unwrap().into()]),
        };
        with_ops(
            &message(n, []),
            vec![set("k", "p", value), Operation::number_add("j", "n", small)],
        )
    };
    let insert = message(17, [Operation::node_insert("k", "Box")]);
    let messages = Vec::from_iter((1..=16).map(pose).chain([insert]));
    assert_tracks_survive(&messages);
    damage_every_byte(&encode_messages(messages.iter(), Packing::ByTrack), |bytes| {
        let on_node = decode_messages_on(bytes, &|key| key == "absent");
        decode_messages(bytes).is_ok() && on_node.is_ok()
    });
}

/// Heads that claim `rows` messages, and have these bytes for their first column.
fn heads(rows: u64, entries: &[u8]) -> Vec<u8> {
    [&varint(rows), entries, &[0, 0, 2, 2, 0, 0, 2, 2, 0, 0, 0]].concat()
}

#[test]
fn a_claimed_count_of_rows_allocates_nothing() {
    assert_eq!(Heads::decode("a", &heads(9, &[0, 0, 2])).unwrap().entries.len(), 9);
    for rows in [1 << 40, 1 << 61, u64::MAX] {
        assert!(Heads::decode("a", &heads(rows, &[0, 0, 2])).is_err());
    }
}

/// pco allocates a dictionary, or a window to look back in, at whatever size a piece claims. That is
/// up to 256 MiB.
#[test]
fn the_codings_with_which_pco_would_allocate_a_claimed_size_are_refused() {
    let is_taken = |mode, delta| {
        let config = ChunkConfig::default().with_mode_spec(mode).with_delta_spec(delta);
        // pco keeps to a dictionary only where that pays.
        let numbers = Vec::from_iter((0..64_i64).map(|n| (n % 3).pow(30) + n % 2));
        let file = FileCompressor::default();
        let mut chunk = file.chunk_compressor(&numbers, &config).unwrap();
        let piece = chunk.write_meta(file.write_header(Vec::new()).unwrap()).unwrap();
        let piece = chunk.write_page(0, piece).unwrap();
        let column = [vec![2], varint(piece.len() as u64), piece].concat();
        Heads::decode("a", &heads(64, &column)).is_ok()
    };
    let taken = [
        is_taken(ModeSpec::Classic, DeltaSpec::TryConsecutive(1)),
        is_taken(ModeSpec::TryDict, DeltaSpec::NoOp),
        is_taken(ModeSpec::Classic, DeltaSpec::TryLookback),
    ];
    assert_eq!(taken, [true, false, false]);
}
