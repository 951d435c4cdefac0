//! What a session sees: the store's graph, then its deferred commits, then its pending edits.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::apply::dispatch::{OperationMeta, apply};
use crate::ledger::Base;
use crate::message::Operation;
use crate::scene::SceneGraph;
use crate::store::engine::DeferredDraft;
use crate::store::state::State;

const LONG_BYTES: u64 = 2 << 20;

#[derive(Default)]
pub(super) struct Preview {
    /// The deferred commits that the last state seen did not have, oldest first.
    unwritten: VecDeque<Arc<DeferredDraft>>,
    unwritten_bytes: u64,
    cached: Option<CachedGraph>,
}

/// The graph that was last worked out, and what it was worked out from.
struct CachedGraph {
    graph: SceneGraph,
    stored: SceneGraph,
    position: u64,
    base: Arc<Base>,
}

/// What a commit of `session` would be stamped with, after `earlier` others of its own.
fn meta(state: &State, session: &str, earlier: usize) -> OperationMeta {
    let (mut clock, steps) = (state.ledger.clock.clone(), earlier as u64 + 1);
    clock.set(session, clock.get(session) + steps);
    OperationMeta { clock, ..OperationMeta::new(state.ledger.lamport_time + steps, session) }
}

impl Preview {
    /// Lets go of the deferred commits that `state` has. Each call must get a state no older than
    /// the last. Returns whether any is left.
    pub(super) fn catch_up(&mut self, state: &State) -> bool {
        let (ledger, before) = (&state.ledger, self.unwritten.len());
        while let Some(first) = self.unwritten.front().filter(|first| first.is_settled_by(ledger)) {
            self.unwritten_bytes -= first.bytes();
            self.unwritten.pop_front();
        }
        let (settled, is_behind) = (before - self.unwritten.len(), !self.unwritten.is_empty());
        // If only this session's commits have arrived, the graph is still right. Working it out
        // again at each write would make a control loop replay the whole queue.
        let is_current = |cached: &CachedGraph| match settled {
            0 => cached.stored.is_same(state.graph()),
            _ => {
                is_behind
                    && cached.position + settled as u64 == ledger.count
                    && Arc::ptr_eq(&cached.base, &ledger.base)
            }
        };
        if let Some(cached) = self.cached.take().filter(is_current) {
            self.cache(state, cached.graph);
        }
        is_behind
    }

    pub(super) fn graph(
        &mut self,
        state: &State,
        session: &str,
        pending: &[Operation],
    ) -> SceneGraph {
        if !self.catch_up(state) && pending.is_empty() {
            return state.graph().clone();
        }
        if let Some(cached) = &self.cached {
            return cached.graph.clone();
        }
        let mut graph = state.graph().clone();
        // A client's threads may push theirs out of order.
        let unwritten = self.unwritten.iter().filter(|one| !one.is_settled_by(&state.ledger));
        let deferred = unwritten.map(|one| (&*one.draft.ops, one.draft.timestamp));
        for (earlier, (ops, timestamp)) in deferred.chain([(pending, None)]).enumerate() {
            let mut meta = meta(state, session, earlier);
            meta.timestamp = timestamp.unwrap_or(meta.timestamp);
            // An edit that a peer's change has made impossible is skipped, as it will be once
            // stored.
            ops.iter().for_each(|op| _ = apply(&mut graph, op, meta.context()));
        }
        self.cache(state, graph.clone());
        graph
    }

    /// What the pending edits would be stamped with. It must have caught up with `state`.
    pub(super) fn next_meta(&self, state: &State, session: &str) -> OperationMeta {
        meta(state, session, self.unwritten.len())
    }

    /// Caches `graph` as what the session sees on top of `state`.
    pub(super) fn cache(&mut self, state: &State, graph: SceneGraph) {
        let (stored, base) = (state.graph().clone(), state.ledger.base.clone());
        self.cached = Some(CachedGraph { graph, stored, position: state.ledger.count, base });
    }

    /// Drops the cached graph, after any other change to what the session sees.
    pub(super) fn forget(&mut self) {
        self.cached = None;
    }

    pub(super) fn push(&mut self, deferred: Arc<DeferredDraft>) {
        self.unwritten_bytes += deferred.bytes();
        self.unwritten.push_back(deferred);
    }

    /// Whether a client's head should catch up, so that this can let go of its commits.
    pub(super) fn is_long(&self) -> bool {
        self.unwritten_bytes > LONG_BYTES
    }
}
