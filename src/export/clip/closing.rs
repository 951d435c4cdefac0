//! Restoring the order of children at a clip's end.
//!
//! A writer that joins with a low Lamport time inserts its nodes before all the others under the root.
//! A lead-in for that would hold those inserts and all that followed them: the whole recording.

use foldhash::HashSet;

use super::opening::{Opening, UnaffectedPrefix};
use crate::error::Result;
use crate::message::ids::{generate_uuid, numbered_id};
use crate::message::{Message, Operation, VectorClock};
use crate::scene::{SceneGraph, SceneNode};
use crate::store::state::LazyGraph;

pub(super) enum Closing {
    /// The clip already ends with the store's order of children.
    Needless,
    /// This message restores the order.
    Moves(Message),
    /// No move can restore it, as when nodes form a cycle.
    Impossible,
}

/// The moves that put the children of `ours` into the order of those of `theirs`.
fn moves(ours: &SceneNode, theirs: &SceneNode) -> Vec<Operation> {
    let (mut rest, mut moved, mut moves) =
        (ours.children().peekable(), HashSet::default(), Vec::new());
    for (index, key) in (0..).zip(theirs.children()) {
        while rest.next_if(|next| moved.contains(next)).is_some() {}
        if rest.next_if_eq(&key).is_none() {
            moved.insert(key);
            moves.push(Operation::node_move(key).with_parent(theirs.key()).with_index(index));
        }
    }
    moves
}

fn all_moves(ours: &SceneGraph, theirs: &SceneGraph) -> Vec<Operation> {
    let pairs = theirs.nodes().filter_map(|node| Some((ours.node(node.key())?, node)));
    pairs.flat_map(|(ours, theirs)| moves(ours, theirs)).collect()
}

/// Finds what a clip that begins with `opening` must add in order to end in `scene`.
pub(super) fn closing(
    prefix: &UnaffectedPrefix,
    opening: &Opening,
    scene: &SceneGraph,
) -> Result<Closing> {
    let (state, base, notes) = (prefix.state, &opening.base, &mut |_: &_, _, _| {});
    let mut graph = LazyGraph::new(opening.graph.clone(), state.log.resolver());
    let (mut lamport_time, mut timestamp) = (base.lamport_time, 0.0);
    for record in prefix.rest() {
        let record = record?;
        if !base.ids.contains(record.message.parsed_id()) {
            graph.fold(&record.message, &state.undos, notes)?;
            lamport_time = lamport_time.max(record.message.lamport_time());
        }
        if record.position == state.ledger.count {
            timestamp = record.message.timestamp();
        }
    }
    let moves = all_moves(graph.unresolved(), scene);
    if moves.is_empty() {
        return Ok(Closing::Needless);
    }
    let session = format!("clip-{}", generate_uuid());
    let (id, clock) = (numbered_id(&session, 1), VectorClock::from([(&*session, 1)]));
    let Ok(message) = Message::new(id, &session, clock, lamport_time + 1, timestamp, moves) else {
        return Ok(Closing::Impossible);
    };
    graph.fold(&message, &state.undos, notes)?;
    let agrees = |node: &SceneNode| {
        graph.unresolved().node(node.key()).is_some_and(|ours| ours.children().eq(node.children()))
    };
    Ok(if scene.nodes().all(agrees) { Closing::Moves(message) } else { Closing::Impossible })
}
