//! Made-up messages. Each is added to the model as it is made.

use fastrand::Rng;

use super::model::{Model, RECORDED};
use super::seeded::NOW;
use crate::value::blob_ref::{LARGE, LARGE_BULK};
use crate::{CommitOptions, Message, Object, Operation, Snapshot, Store, Value, VectorClock};

const PEERS: [&str; 3] = ["ana", "bo", "cy"];
const NODES: [&str; 4] = ["scene", "arm", "hand", "lamp"];

/// Most of these give another graph if they are lost, repeated or reordered.
fn operation(rng: &mut Rng) -> Operation {
    let node = NODES[rng.usize(..NODES.len())];
    match rng.u8(..40) {
        0 => Operation::node_remove(NODES[3]),
        1 => Operation::node_move(node).with_parent(NODES[rng.usize(..NODES.len())]),
        2 if rng.bool() => Operation::node_move(node).with_index(0),
        2 => Operation::node_replace(NODES[3], "Light").with_parent(node),
        3..8 => Operation::node_insert(NODES[rng.usize(1..NODES.len())], "Box"),
        8..16 => Operation::number_add(node, "x", rng.f64()),
        16..20 => Operation::number_multiply(node, "x", 0.5),
        20..26 => Operation::vector3_set(node, "position", [rng.f64(), 0.0, 1.0]),
        // Several rows long, even when compressed.
        26 if rng.u8(..4) == 0 => {
            let noise = Vec::from_iter((0..rng.usize(..10_000)).map(|_| rng.u8(..)));
            Operation::object_set(node, "mesh", [("bytes", Value::bytes(noise))])
        }
        _ => Operation::string_concat("scene", "trail", rng.alphabetic().to_string()),
    }
}

/// The next message of `session`.
pub(super) fn next(
    model: &Model,
    session: &str,
    lamport_time: u64,
    ops: Vec<Operation>,
) -> Message {
    let clock = model.clock().incremented(session);
    let id = format!("{session}:{}", clock.get(session));
    Message::new(id, session, clock, lamport_time, NOW, ops).unwrap()
}

/// Adds `count` messages of peers to `model`. `timing` picks a Lamport time, given the greatest.
pub(super) fn from_peers(
    model: &mut Model,
    rng: &mut Rng,
    count: usize,
    timing: impl Fn(&mut Rng, u64) -> u64,
    extra: &[Operation],
) -> Vec<Message> {
    let (mut clock, mut latest) = (model.clock(), model.lamport_time());
    let message = |_| {
        let (peer, time) = (PEERS[rng.usize(..PEERS.len())], timing(rng, latest));
        (clock, latest) = (clock.incremented(peer), latest.max(time));
        let ops = (0..rng.u8(1..3)).map(|_| operation(rng)).chain(extra.iter().cloned());
        let own = VectorClock::from([(peer, clock.get(peer))]);
        Message::new(format!("{peer}:{}", own.get(peer)), peer, own, time, time as f64, ops)
            .unwrap()
    };
    let messages: Vec<Message> = (0..count).map(message).collect();
    messages.iter().for_each(|message| model.add(message, true, None));
    messages
}

pub(super) fn timely(rng: &mut Rng, latest: u64) -> u64 {
    if rng.u8(..4) == 0 { latest.saturating_sub(rng.u64(..3)) } else { latest + 1 }
}

/// After all others.
pub(super) fn last(_: &mut Rng, latest: u64) -> u64 {
    latest + 1
}

/// Large bytes that `seed` fixes, and that compress to about `period`.
fn mesh(seed: u64, period: usize) -> Value {
    let (mut rng, mut noise) = (Rng::with_seed(seed), vec![0; period]);
    rng.fill(&mut noise);
    Value::bytes(noise.repeat(LARGE / noise.len() + 1))
}

/// Of these meshes, each comes again and again, also after a prune has dropped it.
const COMMON_MESHES: u64 = 3;

/// Sets or edits a large value, in the way with this number.
fn large_operation(way: usize, rng: &mut Rng) -> Operation {
    let set = |path, value| Operation::array_set("scene", path, [value, 1.into()]);
    let text = |rng: &mut Rng| format!("{:016x}", rng.u64(..)).repeat(LARGE / 16 + 1);
    // A small pack holds several of these.
    let new = mesh(rng.u64(COMMON_MESHES..), rng.usize(500..1500));
    let common = mesh(rng.u64(..COMMON_MESHES), 1000);
    match way {
        0 => set("frame", new),
        1 => set("frame", common),
        2 => Operation::node_insert("hull", "Mesh").with_value(Object::from([("faces", new)])),
        3 => Operation::object_set("scene", "model", [("mesh", common), ("n", rng.f64().into())]),
        4 => Operation::object_merge("scene", "model", [("n", rng.f64())]),
        5 => Operation::string_set("scene", "script", text(rng)),
        6 => Operation::string_concat("scene", "script", rng.alphabetic().to_string()),
        7 => set("layers", new),
        8 => Operation::array_push("scene", "layers", rng.f64()),
        _ => set("noise", mesh(rng.u64(..), LARGE)),
    }
}

/// The way with this number, which is the last, gives a value that does not compress.
pub(super) const NOISE: usize = 9;

/// A message for each of `ways`.
pub(super) fn large(
    model: &mut Model,
    rng: &mut Rng,
    ways: impl IntoIterator<Item = usize>,
    timing: fn(&mut Rng, u64) -> u64,
) -> Vec<Message> {
    let message = |way| {
        let op = large_operation(way, rng);
        from_peers(model, rng, 1, timing, &[op])
    };
    ways.into_iter().flat_map(message).collect()
}

/// Sends again the oldest large value that `source` lists, which a prune would drop first, and
/// then a new one.
pub(super) fn old_and_new(source: &Model, model: &mut Model, rng: &mut Rng) -> Vec<Message> {
    let ops = source.entries.iter().flat_map(|entry| entry.message.ops());
    let old = ops.filter(|op| op.path() == "frame").take(1).cloned();
    let ops = Vec::from_iter(old.chain([large_operation(2, rng)]));
    from_peers(model, rng, 1, last, &ops)
}

/// A message of a new session that sorts first, and makes a node of its own under the root.
pub(super) fn newcomer(model: &mut Model) -> Vec<Message> {
    let name = format!("tab {}", model.position());
    let ops = vec![Operation::node_insert(&name, "Box"), Operation::number_add(&name, "x", 1)];
    let (id, clock) = (format!("{name}:1"), VectorClock::from([(&name, 1)]));
    let message = Message::new(id, &name, clock, 1, NOW, ops).unwrap();
    model.add(&message, true, None);
    vec![message]
}

/// What a replica wrote while it was away, and an echo.
pub(super) fn offline(model: &mut Model, rng: &mut Rng) -> Vec<Message> {
    let anywhere: fn(&mut Rng, u64) -> u64 = |rng, latest| rng.u64(..=latest);
    let known = rng.choice(&model.entries).map(|entry| entry.message.clone());
    let undo = known.as_ref().map(|message| Operation::meta_undo(message.id()));
    known.iter().for_each(|echo| model.ack(echo.id()));
    let mut messages = from_peers(model, rng, 9, anywhere, &[]);
    messages.extend(from_peers(model, rng, 1, timely, undo.as_slice()));
    messages.extend(large(model, rng, [0, 8], anywhere));
    messages.extend(free_form(model, rng, 2).into_iter().chain(known));
    messages
}

/// Three people edit the note as it stands, none of them seeing another's edits, and one undoes. The
/// messages come in any order.
pub(super) fn typing(model: &mut Model, rng: &mut Rng) -> Vec<Message> {
    let (graph, lamport_time) = (model.graph_of(|_| true), model.lamport_time());
    let (start, mut messages) = (Snapshot { lamport_time, ..Snapshot::new(graph) }, Vec::new());
    for typist in 0..3 {
        let store = Store::in_memory().unwrap();
        store.init_from_server(start.clone(), []).unwrap();
        let mut session = store.session(format!("typist {} {typist}", model.position())).unwrap();
        let options = || CommitOptions::new().timestamp(NOW);
        for _ in 0..3 {
            let op = match rng.u8(..20) {
                0 => Operation::text_init("scene", "note", "anew"),
                1..6 => Operation::text_delete("scene", "note", rng.i64(0..20), 3),
                _ => {
                    Operation::text_insert("scene", "note", rng.i64(0..20), rng.u16(..).to_string())
                }
            };
            session.edit(op).unwrap();
            messages.extend(session.commit_with_options(options()).unwrap());
        }
        messages
            .extend((typist == 0).then(|| session.undo_with_options(options()).unwrap()).flatten());
    }
    rng.shuffle(&mut messages);
    messages.iter().for_each(|receipt| model.add(&receipt.message, true, None));
    messages.into_iter().map(|receipt| receipt.message).collect()
}

/// Enough nodes that a change to a few of them is worth a patch.
pub(super) fn crowd(model: &mut Model, rng: &mut Rng) -> Vec<Message> {
    let insert = |n| {
        let seed = Vec::from_iter((0..400).map(|_| rng.u8(..)));
        let properties = Object::from([("seed", Value::bytes(seed))]);
        Operation::node_insert(format!("tree {n}"), "Tree").with_value(properties)
    };
    let ops = Vec::from_iter((0..12).map(insert));
    from_peers(model, rng, 1, timely, &ops)
}

/// Their ids make no ranges.
pub(super) fn free_form(model: &mut Model, rng: &mut Rng, count: usize) -> Vec<Message> {
    let message = |_| {
        let (id, time) = (format!("{:016x}", rng.u64(..)), timely(rng, model.lamport_time()));
        let message = Message::new(id, "free", VectorClock::new(), time, NOW, [operation(rng)]);
        message.inspect(|message| model.add(message, true, None)).unwrap()
    };
    (0..count).map(message).collect()
}

/// Enough to fill a small part with blocks that have tracks. Its frame is too small to be a blob in a
/// remote.
pub(super) fn recording(model: &mut Model, rng: &mut Rng) -> Vec<Message> {
    let (sent, latest) = (model.clock().get("robot"), model.lamport_time());
    let ([joint, door, lens], rare) = (RECORDED, rng.u64(60..90));
    let message = |n: u64| {
        let ops = match n {
            1 => RECORDED.map(|(key, _)| Operation::node_insert(key, "Box")).into(),
            2 => {
                let frame =
                    format!("{:016x}", rng.u64(..)).repeat(rng.usize(LARGE_BULK..LARGE / 2) / 16);
                vec![Operation::string_set(lens.0, lens.1, frame)]
            }
            _ if n.is_multiple_of(rare) => vec![Operation::number_set(door.0, door.1, n)],
            _ => vec![Operation::number_set(joint.0, joint.1, f64::from(rng.u8(..)) / 10.0)],
        };
        let (id, clock) = (format!("robot:{}", sent + n), [("robot", sent + n)].into());
        let message = Message::new(id, "robot", clock, latest + n, n as f64, ops);
        message.inspect(|message| model.add(message, true, None)).unwrap()
    };
    (1..=300).map(message).collect()
}
