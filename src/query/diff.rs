//! What differs between two positions, at a cost that follows what lies between them.

use foldhash::HashSet;

use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Record;
use crate::message::ids::parse_id;
use crate::message::{IdSet, Message, Operation, SortKey};
use crate::order::window::LONGEST_MARGIN;
use crate::scene::{NodeChange, OpKey, SceneGraph};
use crate::storage::blobs::Unresolved;
use crate::storage::history::Bounds;
use crate::store::api::Store;
use crate::store::state::node_past::creation_time;
use crate::store::state::past::is_floor_older;
use crate::store::state::{LazyGraph, Log, Replay, ReplayBudget, Sorted, SortedFilter, State};

impl Store {
    /// The nodes that differ between the graphs at two positions, sorted by key.
    ///
    /// # Errors
    /// As [`graph_at`](Self::graph_at).
    pub fn diff(&self, from: u64, to: u64) -> Result<Vec<NodeChange>> {
        let [before, after] = self.graphs_to_compare(from, to)?;
        Ok(before.diff(&after))
    }

    /// As [`diff`](Self::diff), but it also lists the nodes that have [moved](NodeChange::moved).
    ///
    /// # Errors
    /// As [`graph_at`](Self::graph_at).
    pub fn diff_with_moves(&self, from: u64, to: u64) -> Result<Vec<NodeChange>> {
        let [before, after] = self.graphs_to_compare(from, to)?;
        Ok(before.diff_with_moves(&after))
    }

    /// The graphs at two positions. Unless a node has moved, they may lack the unchanged nodes.
    fn graphs_to_compare(&self, from: u64, to: u64) -> Result<[SceneGraph; 2]> {
        let state = self.0.caught_up();
        [from, to].into_iter().try_for_each(|position| state.check_position(position))?;
        let [early, late] = state.in_order(from.min(to), from.max(to))?;
        Ok(if from > to { [late, early] } else { [early, late] })
    }
}

impl State {
    fn in_order(&self, early: u64, late: u64) -> Result<[SceneGraph; 2]> {
        let Self { log, ledger, undos, window } = self;
        let Some(between) = self.near(early, late)? else {
            return Ok([self.at(early)?.1.graph().clone(), self.at(late)?.1.graph().clone()]);
        };
        let is_recent = ledger.count - early <= log.thresholds.diff_distance
            && is_floor_older(log, undos, window, early);
        if !is_recent && let Some(graphs) = self.written_nodes([early, late], &between)? {
            return Ok(graphs);
        }
        // One graph is made from the other, so that a comparison skips what they share.
        let (mut undos, mut window) = self.at(early)?;
        let before = window.graph().clone();
        let between = between.into_iter().map(|record| log.resolved(record));
        Replay { log, ledger, undos: &mut undos, window: &mut window, budget: ReplayBudget::Any }
            .advance(&between.collect::<Result<Vec<_>>>()?, &mut |_, _, _| {})?;
        Ok([before, window.graph().clone()])
    }

    /// The entries after `early` up to `late`, unless they are many or heavy.
    fn near(&self, early: u64, late: u64) -> Result<Option<Vec<Unresolved<Record>>>> {
        if late - early > self.log.thresholds.diff_distance {
            return Ok(None);
        }
        let (mut between, mut bytes) = (Vec::new(), 0u64);
        for record in self.log.records(early + 1..=late).take((late - early) as usize) {
            let record = record?;
            bytes = bytes.saturating_add(record.message.full_size());
            if bytes > LONGEST_MARGIN && !between.is_empty() {
                return Ok(None);
            }
            between.push(record);
        }
        Ok(Some(between))
    }

    /// Builds only the nodes that the entries `between` two positions write to, by replaying their own
    /// operations. That gives no children, so those are taken from the head. Returns `None` if a node may
    /// have lost a child since, or if a seek would be quicker.
    fn written_nodes(
        &self,
        [early, late]: [u64; 2],
        between: &[Unresolved<Record>],
    ) -> Result<Option<[SceneGraph; 2]>> {
        let (Self { log, undos, ledger, .. }, head) = (self, self.graph());
        if head.node_count() < log.thresholds.diff_nodes {
            return Ok(None);
        }
        let Some(last) = greatest_key(log, late)? else { return Ok(None) };
        let first = greatest_key(log, early)?;
        let rearranges = |Record { message, .. }: &Record| {
            message.ops().iter().any(Operation::may_detach)
                || (has_structure(message) && Some(message.key()) < first.as_ref())
        };
        if between.iter().any(|record| rearranges(record)) {
            return Ok(None);
        }
        let (mut reached, mut reached_between) = (IdSet::default(), HashSet::default());
        for (position, key) in undos.reaches().filter(|(at, key)| *at > early && **key <= last) {
            reached.insert(parse_id(&key.id));
            reached_between.extend((position <= late).then_some(key.id.as_str()));
        }
        if reached.len() > log.thresholds.diff_distance {
            return Ok(None);
        }
        let targets = if reached.is_empty() { Vec::new() } else { self.find(reached)? };
        let flipped = targets.iter().filter(|target| reached_between.contains(target.id()));
        let ops = between.iter().map(|r| &r.message).chain(flipped).flat_map(Message::ops);
        let keys = HashSet::from_iter(ops.filter(|op| !op.otype.is_meta()).flat_map(|op| {
            [op.key.clone()].into_iter().chain(op.otype.may_create().then(|| op.parent_in(head)))
        }));
        let is_before = |bound: u64| bound.max(head.missing().untraced) <= last.lamport_time;
        let has_same_children =
            |key: &Str| head.node(key).is_none_or(|node| is_before(node.trace().listed));
        let has_every_child = late == ledger.count
            || (is_before(0) && keys.iter().all(has_same_children))
            || head.nodes().all(|node| is_before(node.trace().placed));
        let born = creation_time(log, head, &keys);
        let after = born.and_then(|time| time.checked_sub(1)).map(SortKey::at_time);
        let mut budget = log.thresholds.seek_bytes_per_node * head.node_count() as u64;
        if targets.iter().any(has_structure)
            || !has_every_child
            || !is_cheap_to_replay(log, &keys, after.as_ref(), late, &mut budget)?
            || may_be_restructured(log, late, &last, &mut budget)?
        {
            return Ok(None);
        }

        let mut start = SceneGraph::from_nodes("", []);
        if born.is_none() {
            let base = log.archive().cached_base_graph()?;
            keys.iter().for_each(|key| start.copy_content(key, &base));
        }
        let start = LazyGraph::new(start, log.resolver());
        let mut sides = [early, late].map(|position| (position, undos.at(position), start.clone()));
        let nodes = Some(keys.clone());
        let filter = SortedFilter { position: late, after, nodes, ..SortedFilter::default() };
        for record in Sorted::of(log, filter) {
            let (record, wanted) = (record?, |op: &Operation| keys.contains(&op.key));
            for (_, undos, graph) in sides.iter_mut().filter(|side| record.position <= side.0) {
                graph.fold_where(&record.message, undos, wanted, &mut |_, _, _| {})?;
            }
        }
        let [before, after] = sides.map(|(_, _, graph)| graph.resolved());
        let after = with_children(after?, head, Some(&last));
        Ok(Some([with_children(before?, &after, first.as_ref()), after]))
    }
}

fn has_structure(message: &Message) -> bool {
    message.ops().iter().any(|op| op.otype.is_structural())
}

/// Gives each node the children that it has in `later`, less those that it gained after `last`. The
/// graph's own lists of parents stay as they are.
fn with_children(mut graph: SceneGraph, later: &SceneGraph, last: Option<&SortKey>) -> SceneGraph {
    let nodes = Vec::from_iter(graph.nodes().filter_map(|node| later.node(node.key())));
    for source in nodes {
        let mut children = source.0.structure.children.clone();
        if source.trace().listed > last.map_or(0, |last| last.lamport_time) {
            let is_later = |op_key: &OpKey| Some(op_key.key()) > last;
            let links = source.0.structure.children.iter();
            let gained = links.filter(|(_, link)| link.as_ref().is_some_and(is_later));
            gained.for_each(|(key, _)| _ = children.remove(key));
        }
        if let Some(node) = graph.node_mut(source.key()) {
            let structure = node.structure_mut();
            (structure.children, structure.trace.listed) = (children, source.trace().listed);
        }
    }
    graph
}

/// The greatest key among the first `position` entries.
fn greatest_key(log: &Log, position: u64) -> Result<Option<SortKey>> {
    let arrived = |record: &&Record| record.position <= position;
    let mut greatest = log.tail().take_while(arrived).map(Record::key).max().cloned();
    let is_whole = |bounds: &Bounds| *bounds.positions.end() <= position;
    for part in log.archive().parts.iter().filter(|p| *p.bounds.positions.start() <= position) {
        if is_whole(&part.bounds) {
            greatest = greatest.max(Some(part.bounds.keys.end().clone()));
            continue;
        }
        for block in log.blocks_of(part, |bounds| *bounds.positions.start() <= position) {
            let block = block?;
            greatest = greatest.max(match is_whole(block.bounds()) {
                true => Some(block.bounds().keys.end().clone()),
                false => {
                    log.cached_block(&block)?.iter().filter(arrived).map(Record::key).max().cloned()
                }
            });
        }
    }
    Ok(greatest)
}

/// Takes `bytes` from the `budget`. Returns whether it had them.
fn spend(budget: &mut u64, bytes: u64) -> bool {
    budget.checked_sub(bytes).map(|left| *budget = left).is_some()
}

/// Whether the blocks up to `position` that touch these nodes fit the `budget`.
fn is_cheap_to_replay(
    log: &Log,
    keys: &HashSet<Str>,
    after: Option<&SortKey>,
    position: u64,
    budget: &mut u64,
) -> Result<bool> {
    let wanted = |o: &Bounds| *o.positions.start() <= position && Some(o.keys.end()) > after;
    // A part's node index may name every node, so reading one is not free.
    let index_cost = *budget / 16;
    for part in log.archive().parts.iter().filter(|part| wanted(&part.bounds)) {
        if !spend(budget, index_cost) {
            return Ok(false);
        }
        for block in log.blocks_on(part, Some(keys), true, wanted) {
            let block = block?;
            if block.may_touch(|key| keys.contains(key))? && !spend(budget, block.location.len()) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// False only if no entry after `position` changes structure before the key `last`.
fn may_be_restructured(log: &Log, position: u64, last: &SortKey, budget: &mut u64) -> Result<bool> {
    let does = |r: &Record| r.position > position && r.key() < last && has_structure(&r.message);
    for block in log.blocks(|o| *o.positions.end() > position && o.keys.start() < last) {
        let block = block?;
        if !spend(budget, block.location.len()) || log.cached_block(&block)?.iter().any(does) {
            return Ok(true);
        }
    }
    Ok(log.tail().any(does))
}
