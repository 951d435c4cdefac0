//! Folding entries into the base, whichever way a prune chooses them.

use crate::error::Result;
use crate::model::footprint::{Footprint, Use};
use crate::model::graph::SceneGraph;
use crate::model::message::{Message, SortKey};
use crate::model::operation::Operation;
use crate::model::record::{Base, Record};
use crate::model::touches::Touches;
use crate::store::state::State;
use crate::store::state::thin::ThinGraph;

/// What the entries that a prune has folded touch.
pub(super) struct Touched {
    /// The graph from before the prune.
    base: SceneGraph,
    pub(super) folded: Touches,
    /// The last that was folded with any change to structure.
    last_structural: Option<SortKey>,
}

impl Touched {
    pub(super) fn new(base: SceneGraph) -> Self {
        Self { base, folded: Touches::default(), last_structural: None }
    }

    /// For entries that are folded on trial, and count only once they are [kept](Self::keep).
    pub(super) fn on_trial(&self) -> Self {
        Self::new(self.base.clone())
    }

    pub(super) fn keep(&mut self, trial: Self) {
        self.last_structural = self.last_structural.take().max(trial.last_structural);
        self.folded.join(&trial.folded);
    }

    fn add(&mut self, message: &Message, uses: Footprint) {
        if uses.iter().any(|(used, _)| *used != Use::Node) {
            self.last_structural = self.last_structural.take().max(Some(message.key().clone()));
        }
        uses.into_iter().for_each(|(used, node)| self.folded.add(used, node, message.key()));
    }

    /// Whether `message` may have had to apply before something that was folded.
    pub(super) fn follows(&self, message: &Message) -> bool {
        // The parents and ancestors of that moment are no longer known.
        let detaches = message.ops().iter().any(Operation::may_detach);
        (detaches && self.last_structural.as_ref() > Some(message.key()))
            || self.folded.follow(message, &self.base)
    }
}

/// The base as a prune extends it.
#[derive(Clone)]
pub(super) struct Folded<'a> {
    state: &'a State,
    pub(super) graph: ThinGraph<'a>,
    pub(super) base: Base,
    /// How many entries this prune took from each part of history.
    pub(super) from_parts: Vec<u64>,
    /// The id of the first entry that this prune took for old only because it is `Age::Ancient`.
    pub(super) first_ancient: Option<String>,
}

impl<'a> Folded<'a> {
    /// It has taken nothing yet.
    pub(super) fn new(state: &'a State) -> Result<Self> {
        let graph = ThinGraph::new(state.log.archive().base_graph()?, state.log.filler());
        Ok(Self::on(state, graph, Base::clone(&state.ledger.base)))
    }

    /// It goes on from `graph`, which holds what `base` lists.
    pub(super) fn on(state: &'a State, graph: ThinGraph<'a>, base: Base) -> Self {
        let from_parts = vec![0; state.log.archive().parts.len()];
        Self { state, graph, base, from_parts, first_ancient: None }
    }

    /// How many entries this prune took.
    pub(super) fn count(&self) -> u64 {
        self.base.entries - self.state.ledger.base.entries
    }

    /// Entries must come in the law's order.
    pub(super) fn take(&mut self, record: &Record, touched: &mut Touched) -> Result<()> {
        let Record { position, message, .. } = record;
        touched.add(message, message.footprint(self.graph.thin()));
        self.graph.fold(message, &self.state.marks, &mut |_, _, _| {})?;
        self.base.add(record);
        let parts = &self.state.log.archive().parts;
        let part = parts.partition_point(|part| part.outline.positions.end() < position);
        self.from_parts.get_mut(part).into_iter().for_each(|count| *count += 1);
        Ok(())
    }
}
