//! Folds entries into the base.

use foldhash::{HashMap, HashSet};

use crate::apply::Note;
use crate::error::Result;
use crate::ledger::{Base, Record};
use crate::message::{Message, OpType, Operation};
use crate::order::{Footprint, Touches};
use crate::scene::OpKey;
use crate::store::state::{LazyGraph, Sorted, State};

/// The base as a prune extends it.
#[derive(Clone)]
pub(crate) struct Folded<'a> {
    /// The state that is being pruned.
    pub(super) state: &'a State,
    pub(crate) graph: LazyGraph<'a>,
    pub(crate) base: Base,
    /// What the entries that this prune took have touched.
    pub(super) touches: Touches,
    /// How many it took from each part of history.
    pub(super) from_parts: Vec<u64>,
    /// Whether the free-form ids of `base` are to go, since they take too much room.
    pub(super) forgets_free_ids: bool,
    /// The messages of `base` that are to stay in their outboxes.
    pub(super) copies: Vec<Message>,
}

impl<'a> Folded<'a> {
    /// Starts from the store's base.
    pub(super) fn new(state: &'a State) -> Result<Self> {
        let graph =
            LazyGraph::new(state.log.archive().base_graph()?.with_refs(), state.log.resolver());
        Ok(Self::on(state, graph, Base::clone(&state.ledger.base)))
    }

    /// Starts from `graph`, which holds what `base` lists.
    pub(crate) fn on(state: &'a State, graph: LazyGraph<'a>, base: Base) -> Self {
        let from_parts = vec![0; state.log.archive().parts.len()];
        Self {
            state,
            graph,
            base,
            touches: Touches::default(),
            from_parts,
            forgets_free_ids: false,
            copies: Vec::new(),
        }
    }

    /// How many entries this prune took.
    pub(super) fn count(&self) -> u64 {
        self.base.entries - self.state.ledger.base.entries
    }

    /// Resolves the blobs of `message` that hide which properties it writes.
    pub(super) fn with_paths(&self, message: &Message) -> Result<Message> {
        self.state.log.resolver().message_if(message, Operation::has_paths_in_blob)
    }

    /// Drops the properties of tombstones, except where a kept, late replace brings them back.
    pub(super) fn empty_tombstones(&mut self) -> Result<()> {
        let written: HashMap<&str, &OpKey> = self.graph.unresolved().written_tombstones().collect();
        let (last, mut spared) = (written.values().copied().max(), HashSet::default());
        let mut sorted = Sorted::new(&self.state.log, None, self.state.ledger.count);
        while let Some(last) = last
            && let Some(record) = sorted.next().transpose()?.filter(|r| r.key() <= last.key())
        {
            let is_behind = |op: &&Operation| {
                op.otype == OpType::NodeReplace
                    && written.get(op.key()).is_some_and(|op_key| record.key() <= op_key.key())
                    && !self.base.holds(record.message.id())
            };
            spared.extend(record.message.ops().iter().filter(is_behind).map(|op| op.key.clone()));
        }
        self.graph.unresolved_mut().empty_tombstones(|key| spared.contains(key));
        Ok(())
    }

    /// Entries must come in message order, each as `with_paths` gives it, and with its footprint.
    pub(super) fn take(&mut self, record: &Record, uses: Footprint) -> Result<()> {
        let Record { position, message, .. } = record;
        uses.into_iter().for_each(|touch| self.touches.add(touch, message.key()));
        let mut applied = smallvec::SmallVec::<[usize; 16]>::new();
        message.ops().iter().for_each(|op| self.graph.unresolved_mut().prepare_fold(op));
        self.graph.fold(message, &self.state.undos, &mut |_, index, note| {
            applied.extend((!matches!(note, Some(Note::Skipped(_)))).then_some(index));
        })?;
        for index in applied {
            let (op, op_key) = (&message.ops()[index], OpKey::new(message.key(), index));
            self.graph.unresolved_mut().record_fold(op, &op_key);
        }
        self.base.add(record);
        let parts = &self.state.log.archive().parts;
        let part = parts.partition_point(|part| part.bounds.positions.end() < position);
        self.from_parts.get_mut(part).into_iter().for_each(|count| *count += 1);
        Ok(())
    }
}
