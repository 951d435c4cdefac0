//! The footprints of the messages in a base, which tell whether a late one had to precede them.

use foldhash::HashMap;

use super::footprint::{Touch, Use, conflicting_touches};
use crate::collections::raise;
use crate::ledger::Base;
use crate::message::{Message, Operation, SortKey};
use crate::scene::SceneGraph;

/// For each way of using each node, an upper bound on the keys of the folded messages that did so.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Touches {
    /// A bound for every use of every node, where no more is known.
    pub(crate) all: Option<SortKey>,
    by_use: HashMap<Touch, SortKey>,
    /// The greatest bound for `Use::Moved`.
    last_move: Option<SortKey>,
}

impl Touches {
    /// The touches to assume for a base that came without any.
    pub(crate) fn unknown(base: &Base) -> Self {
        // Without a key, nobody knows how the messages of the last Lamport time sort.
        let is_exact = base.imported.is_empty()
            && base.key.as_ref().is_some_and(|key| key.lamport_time == base.lamport_time);
        let after_all = || SortKey::at_time(base.lamport_time + 1);
        let all = if is_exact { base.key.clone() } else { Some(after_all()) };
        Self { all: all.filter(|_| !base.ids.is_empty()), ..Self::default() }
    }

    pub(crate) fn add(&mut self, touch: Touch, key: &SortKey) {
        if !touch.0.is_stored() {
            return;
        }
        if touch.0 == Use::Moved {
            raise(&mut self.last_move, key);
        }
        let last = self.by_use.entry(touch).or_insert_with(|| key.clone());
        if *last < *key {
            *last = key.clone();
        }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        self.all = self.all.take().max(other.all.clone());
        other.iter().for_each(|(touch, key)| self.add(touch.clone(), key));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Touch, &SortKey)> {
        self.by_use.iter()
    }

    /// The coarser touches that the base needs once it has lost its last writes.
    #[cfg(feature = "sync")]
    pub(crate) fn without_last_writes(&self) -> Self {
        let mut touches = Self { all: self.all.clone(), ..Self::default() };
        for ((used, node, _), key) in self.iter() {
            let uses: &[Use] = match used {
                Use::Joined => &[Use::Children],
                Use::Created | Use::Missed => &[Use::Node, Use::Children],
                Use::Placed | Use::Written | Use::Edited | Use::Merged => &[Use::Node],
                other => &[*other],
            };
            uses.iter().for_each(|used| touches.add((*used, node.clone(), "".into()), key));
        }
        touches
    }

    /// Whether `message` may have had to apply before a folded message. `base` is their graph,
    /// and `uses` is its footprint there.
    pub(crate) fn conflicts_with(
        &self,
        message: &Message,
        uses: &[Touch],
        base: &SceneGraph,
    ) -> bool {
        let is_later = |key: Option<&SortKey>| key > Some(message.key());
        // The way up from a parent that is not folded yet may lead anywhere.
        let climbs_blindly =
            |op: &Operation| op.checks_for_cycle() && !base.has_node(&op.parent_in(base));
        is_later(self.all.as_ref())
            || (is_later(self.last_move.as_ref()) && message.ops().iter().any(climbs_blindly))
            || conflicting_touches(uses).any(|touch| is_later(self.by_use.get(&touch)))
    }

    /// Adds what the traces of `graph` tell. They are coarser than footprints, but cost no reading
    /// of history.
    #[cfg(feature = "sync")]
    pub(crate) fn add_traces(&mut self, graph: &SceneGraph) {
        let missing = graph.missing();
        let bound = missing.untraced.max(missing.all.written).max(missing.all.named);
        self.all = self.all.take().max((bound > 0).then(|| SortKey::at_time(bound)));
        let mut add = |used, node: &str, bound| {
            if bound > 0 {
                self.add((used, node.into(), "".into()), &SortKey::at_time(bound));
            }
        };
        let placed = graph.nodes().map(|node| node.trace().placed);
        let named = missing.by_key.iter().map(|(_, trace)| trace.named);
        let last_placed = placed.chain(named).max().unwrap_or(0);
        for (key, trace) in missing.by_key.iter() {
            add(Use::Node, key, trace.written.max(trace.named));
            add(Use::Children, key, trace.named);
        }
        for node in graph.nodes() {
            let (key, trace) = (node.key(), node.trace());
            let born = trace.born.as_ref().map_or(0, |op_key| op_key.key().lamport_bound());
            add(Use::Node, key, node.0.written.max(trace.placed));
            add(Use::Children, key, trace.listed.max(born));
            add(Use::Moved, key, trace.placed);
            add(Use::Left, key, trace.listed);
            add(Use::Counted, key, trace.shuffled);
            let was_parent = trace.listed > 0 || node.children().next().is_some();
            add(Use::Climbed, key, if was_parent { last_placed } else { 0 });
        }
    }
}
