//! Replays a few nodes from history, without the rest of the graph.

use foldhash::HashSet;

use super::lazy_graph::LazyGraph;
use super::log::{LateEntries, Log};
use super::sorted::{PropertyFilter, Sorted, SortedFilter};
use crate::collections::Str;
use crate::error::Result;
use crate::message::{Message, Operation, SortKey};
use crate::order::by_node::{content_notes, writes_content};
use crate::order::{NodesNeedingHistory, Notes, UndoFlags, Window};
use crate::scene::SceneGraph;
use crate::storage::blobs::Unresolved;
use crate::storage::history::Graph;

/// A replay stops looking for an archived graph after this many that lack a late entry.
const MAX_STALE: usize = 3;

/// The Lamport time at which the first of the nodes is created; `None` if one may be in the base.
pub(crate) fn creation_time(log: &Log, head: &SceneGraph, keys: &HashSet<Str>) -> Option<u64> {
    keys.iter().filter_map(|key| head.node(key)).try_fold(u64::MAX, |first, node| {
        let born = node.trace().born.as_ref().filter(|_| node.last_writes().is_none())?.key();
        (!log.base().holds(&born.id)).then(|| first.min(born.lamport_time))
    })
}

/// A replay of a few nodes that has not begun.
pub(crate) struct NodeReplay<'a> {
    pub(crate) log: &'a Log,
    pub(crate) undos: &'a UndoFlags,
    pub(crate) head: &'a SceneGraph,
    pub(crate) keys: &'a HashSet<Str>,
    /// It takes the entries up to this position that sort up to `up_to`.
    pub(crate) position: u64,
    pub(crate) up_to: Option<SortKey>,
    /// If this is given, only that property will be right.
    pub(crate) property: Option<PropertyFilter>,
}

impl<'a> NodeReplay<'a> {
    /// Before this key, none of the nodes exists in the head.
    pub(crate) fn origin(&self) -> Option<SortKey> {
        creation_time(self.log, self.head, self.keys).map(SortKey::at_time)
    }

    /// Returns a graph of only these nodes from before the key `reach`, and the entries to apply to
    /// it. It uses no graph that was archived after the position `latest`.
    pub(crate) fn start(self, mut reach: SortKey, latest: u64) -> Result<(LazyGraph<'a>, Sorted)> {
        let Self { log, undos, head, keys, position, up_to, property } = self;
        let all = SortedFilter {
            position,
            up_to,
            nodes: Some(keys.clone()),
            property,
            ..SortedFilter::default()
        };
        let origin = creation_time(log, head, keys).map(|time| time.min(reach.lamport_time));
        let mut start = None;
        let tries = if origin == Some(reach.lamport_time) { 0 } else { MAX_STALE };
        for _ in 0..tries {
            let fits = |graph: &Graph| graph.cut.as_ref() < Some(&reach);
            let graph = log.newest_graph(undos, latest, LateEntries::Allow, fits)?;
            let saves_time = |graph: &Graph| graph.cut.as_ref().map(|c| c.lamport_time) >= origin;
            let Some(graph) = graph.filter(|graph| saves_time(graph)) else { break };
            let (after, or_later_than) = (graph.cut.clone(), Some(graph.position));
            let mut rest = Sorted::of(log, SortedFilter { after, or_later_than, ..all.clone() });
            match rest.peek()? {
                Some(late) if Some(late) <= graph.cut.as_ref() => reach = late.clone(),
                _ => {
                    let source = match &all.property {
                        Some(property) => log.cached_node(&graph, &property.key)?,
                        None => graph.graph()?.with_refs(),
                    };
                    start = Some((Some(source), rest));
                    break;
                }
            }
        }
        let (source, rest) = match start {
            Some(start) => start,
            None => {
                let base = origin.is_none().then(|| log.archive().base_graph()).transpose()?;
                let after = origin.and_then(|time| time.checked_sub(1)).map(SortKey::at_time);
                (base.map(Unresolved::with_refs), Sorted::of(log, SortedFilter { after, ..all }))
            }
        };
        let mut scratch = SceneGraph::from_nodes("", []);
        source.iter().for_each(|from| keys.iter().for_each(|key| scratch.copy_content(key, from)));
        Ok((LazyGraph::new(scratch, log.resolver()), rest))
    }
}

/// A graph of only the nodes that need history, with their content at the window's cut as of
/// `position`. Only entries in the tail get notes.
pub(super) fn content_at_cut(
    log: &Log,
    undos: &UndoFlags,
    window: &Window,
    position: u64,
    needing_history: &NodesNeedingHistory,
    notes: Notes,
) -> Result<SceneGraph> {
    let NodesNeedingHistory { keys, reach, lamport_bound } = needing_history;
    let up_to = window.cut().cloned().min(Some(SortKey::at_time(*lamport_bound)));
    let replay =
        NodeReplay { log, undos, head: window.graph(), keys, position, up_to, property: None };
    let (mut scratch, rest) = replay.start(reach.clone(), position)?;
    let mut notes = content_notes(notes);
    for record in rest {
        let (record, wanted) =
            (record?, |op: &Operation| writes_content(op) && keys.contains(&op.key));
        // An entry from history may lack some operations, so its indexes would be wrong.
        let is_whole = record.position >= log.tail_start();
        let mut notes =
            |message: &Message, index, note| _ = is_whole.then(|| notes(message, index, note));
        scratch.fold_where(&record.message, undos, wanted, &mut notes)?;
    }
    scratch.resolved()
}
