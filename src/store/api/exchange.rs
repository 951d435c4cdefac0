//! Moving a scene between replicas: catch-up, export and import.

use std::fmt;
use std::sync::Arc;

use super::entry::Entry;
use super::shared::Shared;
#[cfg(doc)]
use crate::Store;
use crate::error::{Error, Result};
use crate::ledger::base::Base;
use crate::message::Message;
use crate::message::ids::IdSet;
use crate::message::vector_clock::VectorClock;
use crate::order::fold::fold;
use crate::scene::client_state::{ClientState, Snapshot};
use crate::scene::diff::NodeChange;
use crate::scene::graph::SceneGraph;
use crate::scene::node::SceneNode;
use crate::store::engine::draft::Draft;
use crate::store::engine::receipt::Receipt;
use crate::store::maintenance::replace_base;
use crate::store::state::State;
use crate::store::state::records::Records;
use crate::store::state::sorted::Sorted;

/// The messages from [`Store::messages_since`]. It ends after an error.
pub struct Messages {
    /// Keeps the files open.
    _store: Arc<Shared>,
    records: Records,
    wanted: IdSet,
}

impl Messages {
    pub(super) fn new(store: Arc<Shared>, have: &VectorClock) -> Result<Self> {
        let state = store.head();
        let held = IdSet::covered_by(have);
        if let Some(id) = state.ledger.base.ids.without(&held).example() {
            return Err(Error::Pruned { needed: format!("message {id:?} (which the peer lacks)") });
        }
        let wanted = state.ledger.ids.without(&held);
        let is_recent = state.log.archived_ids().without(&held).is_empty();
        let first = if is_recent { state.log.tail_start() } else { 1 };
        let (records, ids) = (state.log.records(first..=u64::MAX), wanted.clone());
        let records = records.in_blocks(move |block| Ok(block.summary.may_hold(&ids)));
        Ok(Self { _store: store, records, wanted })
    }
}

impl Iterator for Messages {
    type Item = Result<Message>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = self.records.next_resolved(|r| self.wanted.contains(r.message.parsed_id()))?;
        Some(record.map(|record| record.message))
    }
}

impl fmt::Debug for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messages").finish_non_exhaustive()
    }
}

pub(super) fn snapshot(state: &State) -> Snapshot {
    Snapshot {
        vector_clock: state.ledger.held.clone(),
        lamport_time: state.ledger.lamport_time,
        missing: state.ledger.ids.gaps(),
        ..Snapshot::new(state.graph().clone())
    }
}

fn snapshot_of(base: &Base, graph: SceneGraph) -> Snapshot {
    Snapshot {
        vector_clock: base.clock.clone(),
        lamport_time: base.lamport_time,
        missing: base.ids.gaps(),
        ..Snapshot::new(graph)
    }
}

pub(super) fn base(state: &State) -> Result<Snapshot> {
    Ok(snapshot_of(&state.ledger.base, state.base_graph()?))
}

pub(super) fn client_state(state: &State, session_id: &str) -> Result<ClientState> {
    let (ledger, mut graph) = (&state.ledger, state.base_graph()?);
    let records = Sorted::new(&state.log, None, ledger.count);
    let mut records =
        records.map(|record| state.log.resolved(record?)).collect::<Result<Vec<_>>>()?;
    // vuer's snapshot has no last writes, so it takes in the entries that need them.
    let behind = records.iter().rposition(|record| graph.needs_last_writes(&record.message));
    let mut base = Base::clone(&ledger.base);
    for record in records.drain(..behind.map_or(0, |last| last + 1)) {
        fold(&mut graph, &record.message, &state.undos, &mut |_, _, _| {});
        base.add(&record);
    }
    Ok(ClientState {
        graph: state.graph().clone(),
        journal: records.into_iter().map(|record| Entry::of(record, state).into()).collect(),
        lamport_time: ledger.lamport_time,
        vector_clock: ledger.clock.clone(),
        ..ClientState::new(session_id, snapshot_of(&base, graph))
    })
}

/// Fills an empty store with `state`. Returns the receipt of the message that its pending edits
/// became, if there were any.
pub(super) fn fill(store: &Shared, state: &ClientState) -> Result<Option<Receipt>> {
    store.maintain(|maintenance| replace_base::run(maintenance, state))?;
    let (session, ops) = (state.session_id.as_str().into(), state.edits.ops.clone());
    let edits = Draft::new(session, ops, true);
    (!edits.ops.is_empty()).then(|| store.author(edits)).transpose()
}

/// Where two graphs differ, clocks and times aside.
pub(super) fn visible_differences(before: &SceneGraph, after: &SceneGraph) -> Vec<NodeChange> {
    let mut differences = before.diff(after);
    differences.retain(|change| match (&change.before, &change.after) {
        (Some(before), Some(after)) => !look_alike(before, after),
        _ => true,
    });
    differences
}

/// Whether a viewer would show both the same. The dict form merges a string `name` into the name.
fn look_alike(a: &SceneNode, b: &SceneNode) -> bool {
    let within = |a: &SceneNode, b: &SceneNode| {
        a.properties().all(|(path, value)| {
            (path == "name" && value.as_str().is_some()) || b.property(path) == Some(value)
        })
    };
    (a.tag(), a.name(), a.is_deleted()) == (b.tag(), b.name(), b.is_deleted())
        && a.same_children(b)
        && within(a, b)
        && within(b, a)
}
