//! The streams of the row `workloads`. Each is the same on every run.

use fastrand::Rng;
use scenelog::{Message, Object, OpType, Operation, Value, VectorClock, generate_message_id};

use crate::generate::{Poses, Writer, keystrokes};

pub struct Stream {
    pub name: &'static str,
    pub length: usize,
    pub generate: fn(length: usize) -> Vec<Message>,
}

pub const POSES: Stream =
    Stream { name: "poses", length: 200_001, generate: |n| Poses::new(1000).take(n).collect() };

pub const ALL: [Stream; 4] = [
    POSES,
    Stream { name: "skeleton", length: 20_000, generate: skeleton },
    Stream { name: "typing", length: 200_000, generate: |n| keystrokes(10_000).take(n).collect() },
    Stream { name: "collab", length: 20_000, generate: collab },
];

const JOINTS: usize = 15;

fn unit(quaternion: [f64; 4]) -> [f64; 4] {
    let length = quaternion.iter().map(|part| part * part).sum::<f64>().sqrt();
    quaternion.map(|part| part / length)
}

/// A chain of joints. Each frame moves the first and turns them all, by a small random step.
fn skeleton(length: usize) -> Vec<Message> {
    let (mut writer, mut random) = (Writer::new("mocap"), Rng::with_seed(1));
    let key = |joint: usize| format!("joint{joint}");
    let inserts = (0..JOINTS).map(|joint| {
        let parent = joint.checked_sub(1).map_or("scene".into(), key);
        Operation::node_insert(key(joint), "Sphere").with_parent(parent)
    });
    let mut messages = vec![writer.message(inserts)];
    let (mut position, mut turns) = ([0.0; 3], [[0.0, 0.0, 0.0, 1.0]; JOINTS]);
    let mut step = |number: f64| number + (random.f64() - 0.5) * 0.01;
    while messages.len() < length {
        position = position.map(&mut step);
        turns = turns.map(|turn| unit(turn.map(&mut step)));
        let turns = (0..JOINTS).map(|n| Operation::quaternion_set(key(n), "quaternion", turns[n]));
        let moved = Operation::vector3_set(key(0), "position", position);
        messages.push(writer.message([moved].into_iter().chain(turns)));
    }
    messages
}

#[derive(Default)]
struct Collaborator {
    clock: VectorClock,
    lamport_time: u64,
    /// How many of the stream's messages it has seen.
    seen: usize,
    /// The ids of its edits.
    edits: Vec<String>,
}

/// Four writers, each up to 20 messages behind the others, who edit at random and sometimes undo.
fn collab(length: usize) -> Vec<Message> {
    let mut writers = ["ana", "bo", "cy", "robot"].map(|name| (name, Collaborator::default()));
    let (mut random, mut keys) = (Rng::with_seed(1), vec!["scene".to_owned()]);
    let mut messages = Vec::<Message>::new();
    for index in 0..length {
        let (name, writer) = &mut writers[random.usize(..4)];
        let seen = writer.seen.max(index.saturating_sub([0, 1, 3, 20][random.usize(..4)]));
        for message in &messages[writer.seen..seen] {
            writer.clock = writer.clock.merged(message.clock());
            writer.lamport_time = writer.lamport_time.max(message.lamport_time());
        }
        writer.seen = seen;
        writer.clock = writer.clock.incremented(name);
        writer.lamport_time += 1;
        let id = generate_message_id(name, writer.clock.get(name));
        let ops = match (random.choice(writer.edits.iter().rev().take(4)), random.u8(..100)) {
            (Some(target), 0..4) => vec![Operation::meta_undo(target)],
            (Some(target), 4..6) => vec![Operation::meta_redo(target)],
            _ => {
                writer.edits.push(id.clone());
                (0..random.u8(1..=4)).map(|_| edit(&mut random, &mut keys)).collect()
            }
        };
        let (clock, time) = (writer.clock.clone(), writer.lamport_time);
        let message = Message::new(id, *name, clock, time, 1.76e12 + index as f64, ops);
        messages.push(message.expect("generated messages are well formed"));
    }
    messages
}

/// An operation of any of vuer's types but undo and redo, on a property that suits it.
fn edit(random: &mut Rng, keys: &mut Vec<String>) -> Operation {
    let key = keys[random.usize(..keys.len())].clone();
    match random.u8(..100) {
        0..4 => {
            let child = format!("k{}", keys.len());
            keys.push(child.clone());
            return Operation::node_insert(child, "Mesh").with_parent(key);
        }
        4 if key != "scene" => return Operation::node_remove(key),
        _ => {}
    }
    let word = ["a", "robot", "é", "日本", "x y"][random.usize(..5)];
    let mut number = || f64::from(random.i16(-9000..=9000)) / 1000.0;
    let (scalar, vector) = (number(), [(); 3].map(|()| number()));
    loop {
        let otype = OpType::ALL[random.usize(..OpType::ALL.len())];
        let name = otype.to_string();
        let family = name.split('.').next().unwrap_or_default();
        let operand: Value = match (family, otype) {
            ("node" | "meta", _) => continue,
            ("quaternion", _) | (_, OpType::Vector3ApplyQuaternion) => {
                unit([vector[0], vector[1], vector[2], 1.0]).into()
            }
            (_, OpType::TextDelete) => random.u8(..4).into(),
            (_, OpType::ArraySet | OpType::ArrayUnion) => [word, "tag"].into(),
            ("number", _) => scalar.into(),
            ("boolean", _) => random.bool().into(),
            ("vector3" | "euler", _) => vector.into(),
            ("color", _) => format!("#{:06x}", random.u32(..1 << 24)).into(),
            ("object", _) => Object::from([(word, vector)]).into(),
            _ => word.into(),
        };
        return Operation::new(otype, key, family, operand);
    }
}
