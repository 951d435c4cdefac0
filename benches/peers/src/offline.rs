//! Streams whose writers keep clocks of their own.

use scenelog::{Message, Operation, SceneGraph};

use crate::generate::Writer;

/// How many nodes each writer edits.
pub const NODES: u64 = 100;

/// An endless stream: one message inserts the nodes `{prefix}0` and so on, and the others set each one's
/// position in turn. If it `adds`, every other round adds to its count instead.
pub fn edits(
    session: &'static str,
    prefix: &'static str,
    adds: bool,
) -> impl Iterator<Item = Message> {
    let (mut writer, key) = (Writer::new(session), move |n: u64| format!("{prefix}{}", n % NODES));
    let first = writer.message((0..NODES).map(|n| Operation::node_insert(key(n), "Box")));
    std::iter::once(first).chain((0..).map(move |n| {
        let time = n as f64 * 0.001 + session.len() as f64;
        writer.message([match adds && n / NODES % 2 == 1 {
            true => Operation::number_add(key(n), "count", 1),
            false => Operation::vector3_set(key(n), "position", [time.sin(), time.cos(), time]),
        }])
    }))
}

/// The stream of one of two replicas that edit the same nodes.
pub fn replica(is_ours: bool, count: usize) -> impl Iterator<Item = Message> {
    edits(if is_ours { "here" } else { "there" }, "n", true).take(count)
}

/// Two writers on nodes of their own, one a hundred times as fast as the other.
pub fn two_rates(count: usize) -> Vec<Message> {
    let (mut fast, mut slow) = (edits("fast", "f", false), edits("slow", "s", false));
    (0..count).filter_map(|n| if n % 101 == 100 { slow.next() } else { fast.next() }).collect()
}

/// The scene that `messages` give, by sorting them.
pub fn folded(mut messages: Vec<Message>) -> anyhow::Result<SceneGraph> {
    messages.sort_by(Message::law_order);
    Ok(scenelog::apply_messages(&SceneGraph::new(), &messages)?)
}
