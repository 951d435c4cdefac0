//! Seeded edits whose order matters.

use fastrand::Rng;
use scenelog::{Message, Operation, VectorClock};

pub fn edit(rng: &mut Rng) -> Operation {
    let mut key = || format!("n{}", rng.u8(..6));
    let (key, other) = (key(), key());
    let n = rng.i64(1..10);
    match rng.u8(..16) {
        0..=2 => Operation::node_insert(key, "Group"),
        3 => Operation::node_insert(key, "Box").with_parent(other),
        4 if rng.bool() => Operation::node_remove(key),
        4 | 5 => Operation::number_set(key, "x", n),
        6 => Operation::number_add(key, "x", n),
        7 => Operation::number_multiply(key, "x", -1),
        8 => Operation::string_set(key, "x", "of another type"),
        9 => Operation::vector3_add(key, "position", [0.1, n as f64, 0.3]),
        10 => Operation::array_push(key, "list", n),
        11 => Operation::array_remove(key, "list", n),
        12 => Operation::text_insert(key, "text", n, format!("é{n}")),
        13 => Operation::text_delete(key, "text", n, 2),
        // Heavy, so that a short history does not fit in a snapshot's window.
        _ => Operation::string_set(key, "blob", n.to_string().repeat(20_000)),
    }
}

/// Messages of three concurrent sessions, about in the message order. Undos and redos name any of
/// them, earlier or later, and some name none.
pub fn messages(rng: &mut Rng, count: usize) -> Vec<Message> {
    let mut clock = VectorClock::new();
    let heads: Vec<(&str, String, VectorClock)> = (0..count)
        .map(|index| {
            let session = ["ana", "bo", "b"][rng.usize(..3)];
            clock = clock.incremented(session);
            let numbered = format!("{session}:{}", clock.get(session));
            (
                session,
                if rng.u8(..12) == 0 { format!("free-{index}") } else { numbered },
                clock.clone(),
            )
        })
        .collect();
    let message = |(index, (session, id, clock)): (usize, &(&str, String, VectorClock))| {
        let op = |_| {
            let near = rng.usize(index.saturating_sub(4)..index + 3);
            let target = if rng.bool() { near } else { rng.usize(..=index) };
            let target = heads.get(target).map_or("nobody:1", |head| &head.1);
            match rng.u8(..20) {
                0 | 1 => Operation::meta_undo(target),
                2 => Operation::meta_redo(target),
                _ => edit(rng),
            }
        };
        let ops: Vec<_> = (0..1 + index % 3).map(op).collect();
        let time = index as u64 / 2 + rng.u64(1..4);
        Message::new(id, session, clock.clone(), time, 1000.0 + index as f64, ops).unwrap()
    };
    heads.iter().enumerate().map(message).collect()
}

/// An order of arrival: some messages a little late, some very, and some twice.
pub fn arrivals(rng: &mut Rng, messages: &[Message]) -> Vec<Message> {
    let (spread, mut arrivals) = ([1, 8, 1000][rng.usize(..3)], Vec::new());
    for (index, message) in messages.iter().enumerate() {
        let delay = if rng.u8(..20) == 0 { rng.usize(..300) } else { rng.usize(..spread) };
        arrivals.push((index + delay, message));
        if rng.u8(..8) == 0 {
            arrivals.push((index + rng.usize(..300), message));
        }
    }
    arrivals.sort_by_key(|(time, _)| *time);
    arrivals.into_iter().map(|(_, message)| message.clone()).collect()
}
