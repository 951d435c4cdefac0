//! [`Floor`]: finds the graph that a replay of the past starts from, and advances it.

use foldhash::HashSet;

use super::lazy_graph::{LazyGraph, edits_refs};
use super::log::{LateEntries, Log};
use super::node_past::content_at_cut;
use super::sorted::Sorted;
use crate::collections::lower;
use crate::error::Result;
use crate::message::{Message, SortKey};
use crate::order::{NodesNeedingHistory, Notes, Plan, UndoFlags, Window};
use crate::scene::SceneGraph;
use crate::storage::history::{Bounds, Graph};

/// If more late writes than this go to nodes that were written later, every node is replayed.
const MAX_CONTESTED: usize = 1024;

/// A graph that holds every entry up to its cut, and can be advanced to a later cut.
pub(crate) struct Floor<'a> {
    pub(super) log: &'a Log,
    pub(crate) cut: Option<SortKey>,
    graph: LazyGraph<'a>,
}

impl<'a> Floor<'a> {
    pub(crate) fn new(log: &'a Log, cut: Option<SortKey>, mut graph: SceneGraph) -> Self {
        graph.bound_untraced(cut.as_ref());
        Self { log, cut, graph: LazyGraph::new(graph, log.resolver()) }
    }

    pub(crate) fn of_base(log: &'a Log) -> Result<Self> {
        Ok(Self::new(log, None, log.archive().base_graph()?.with_refs()))
    }

    /// Starts from an archived graph, or from the base if there is none.
    pub(crate) fn of_archived(log: &'a Log, graph: Option<&Graph>) -> Result<Self> {
        match graph {
            Some(graph) => Ok(Self::new(log, graph.cut.clone(), graph.graph()?.with_refs())),
            None => Self::of_base(log),
        }
    }

    /// Starts from the floor of `window`, unless something that arrived after `position` changes
    /// it.
    pub(crate) fn of_window(
        log: &'a Log,
        undos: &UndoFlags,
        window: &Window,
        position: u64,
    ) -> Option<Self> {
        is_floor_older(log, undos, window, position).then(|| Self {
            log,
            cut: window.cut().cloned(),
            graph: LazyGraph::from_resolved(window.floor().clone(), log.resolver()),
        })
    }

    /// The latest start for a replay to `position`: an archived graph that `fits` accepts, or else
    /// the base. `undos` must be as of `position`. A graph that lacks late entries is used only if
    /// those can be applied to it in place.
    pub(crate) fn nearest(
        log: &'a Log,
        undos: &UndoFlags,
        position: u64,
        fits: impl Fn(&Graph) -> bool,
    ) -> Result<Self> {
        let complete = log.newest_graph(undos, position, LateEntries::Refuse, &fits)?;
        let is_newer =
            |graph: &Graph| complete.as_ref().is_none_or(|c| c.position < graph.position);
        let newest = log.newest_graph(undos, position, LateEntries::Allow, &fits)?;
        if let Some(graph) = newest.filter(|graph| is_newer(graph))
            && let Some(floor) = Self::with_late_entries(log, undos, position, &graph)?
        {
            return Ok(floor);
        }
        Self::of_archived(log, complete.as_deref())
    }

    /// An archived graph, plus the entries that arrived after it and sort up to its cut. That is
    /// cheap if few of them have later writes to their nodes, as when a writer lags on nodes of its
    /// own. The nodes of those few are replayed. Returns `None` if there are too many.
    fn with_late_entries(
        log: &'a Log,
        undos: &UndoFlags,
        position: u64,
        graph: &Graph,
    ) -> Result<Option<Self>> {
        let (cut, within) = (graph.cut.clone(), graph.cut.clone());
        let reaches = move |bounds: &Bounds| Some(bounds.keys.start()) <= within.as_ref();
        let mut late =
            log.records(graph.position + 1..=position).within(reaches).filter(|record| {
                record.as_ref().map_or(true, |record| Some(record.key()) <= cut.as_ref())
            });
        let mut window = Window::new(cut.clone(), graph.graph()?.with_refs());
        let notes: Notes = &mut |_, _, _| {};
        let (mut contested, mut least, mut count) = (HashSet::default(), None, 0);
        loop {
            let batch = late.by_ref().take(log.thresholds.late_entry_batch);
            let batch = batch.map(|record| Ok(record?.with_refs().message));
            let messages = batch.collect::<Result<Vec<_>>>()?;
            if messages.is_empty() {
                break;
            }
            let mut changes = window.add_arrived(messages, undos);
            changes.sort_by(|a, b| a.message.law_order(&b.message));
            if changes.is_empty() {
                continue;
            }
            let plan = Plan::new(&window, &changes, log.base(), notes);
            let Some(plan) = plan.filter(|_| !edits_refs(window.graph(), &changes)) else {
                return Ok(None);
            };
            // These nodes keep their content until all the late entries are known.
            let mut scratch = SceneGraph::from_nodes("", []);
            if let Some(NodesNeedingHistory { keys, reach, .. }) = plan.needing_history(&window) {
                keys.iter().for_each(|key| scratch.copy_content(key, window.graph()));
                let ops = changes.iter().flat_map(|change| change.message.ops());
                count += ops.filter(|op| keys.contains(&op.key)).count();
                contested.extend(keys);
                lower(&mut least, &reach);
            }
            match plan.execute(&window, scratch, notes).filter(|_| count <= MAX_CONTESTED) {
                Some(updated) => window = updated,
                None => return Ok(None),
            }
        }
        let mut updated = window.graph().clone();
        if let Some(reach) = least {
            let all = NodesNeedingHistory { keys: contested, reach, lamport_bound: u64::MAX };
            let content = content_at_cut(log, undos, &window, position, &all, notes)?;
            if all.keys.iter().try_for_each(|key| updated.replace_content(key, &content)).is_none()
            {
                return Ok(None);
            }
        }
        Ok(Some(Self::new(log, cut, updated)))
    }

    /// Adds messages that it lacks, wherever they sort. None may be an undo or a redo. Returns `None`
    /// if a late one needs a replay.
    #[cfg(feature = "record")]
    pub(crate) fn with(mut self, mut all: Vec<Message>, undos: &UndoFlags) -> Result<Option<Self>> {
        let notes: Notes = &mut |_, _, _| {};
        all.sort_by(Message::law_order);
        let in_order = all.split_off(all.partition_point(|it| Some(it.key()) <= self.cut.as_ref()));
        if !all.is_empty() {
            let mut window = Window::new(self.cut.clone(), self.graph.unresolved().clone());
            let changes = window.add_arrived(all, undos);
            let plan = Plan::new(&window, &changes, self.log.base(), notes).filter(|plan| {
                plan.needing_history(&window).is_none() && !edits_refs(window.graph(), &changes)
            });
            match plan.and_then(|it| it.execute(&window, SceneGraph::from_nodes("", []), notes)) {
                Some(changed) => self = Self::new(self.log, self.cut, changed.graph().clone()),
                None => return Ok(None),
            }
        }
        in_order.iter().try_for_each(|message| self.take(message, undos, notes))?;
        Ok(Some(self))
    }

    /// Its cut and its graph, which may have blob references.
    pub(crate) fn into_unresolved(self) -> (Option<SortKey>, SceneGraph) {
        (self.cut, self.graph.unresolved().clone())
    }

    /// Its graph, resolved.
    pub(crate) fn into_graph(self) -> Result<SceneGraph> {
        self.graph.resolved()
    }

    /// A window with this floor, resolved, and no messages.
    pub(crate) fn into_window(self) -> Result<Window> {
        Ok(Window::new(self.cut, self.graph.resolved()?))
    }

    pub(crate) fn take(
        &mut self,
        message: &Message,
        undos: &UndoFlags,
        notes: Notes,
    ) -> Result<()> {
        self.cut = Some(message.key().clone());
        self.graph.fold(message, undos, notes)
    }

    /// Applies the entries after the cut that had arrived by `position`, in message order, up to
    /// the first whose key `is_within` refuses.
    pub(crate) fn raised(
        mut self,
        undos: &UndoFlags,
        position: u64,
        is_within: impl Fn(&SortKey) -> bool,
    ) -> Result<Self> {
        for record in Sorted::new(self.log, self.cut.as_ref(), position) {
            let message = record?.with_refs().message;
            if !is_within(message.key()) {
                break;
            }
            self.take(&message, undos, &mut |_, _, _| {})?;
        }
        Ok(self)
    }
}

/// Whether no entry or undo that arrived after `position` changes the floor of `window`.
pub(crate) fn is_floor_older(log: &Log, undos: &UndoFlags, window: &Window, position: u64) -> bool {
    let tail = log.tail().rev().take_while(|record| record.position > position);
    let tail = tail.map(|record| (record.position, record.key()));
    let mut reaching =
        log.blocks(|block| *block.positions.end() > position && !window.covers(block.keys.start()));
    tail.chain(undos.reaches()).all(|(at, key)| at <= position || window.covers(key))
        // This opens no file if the position is in an earlier part.
        && log.archive().parts.iter().all(|part| {
            *part.bounds.positions.start() <= position || window.covers(part.bounds.keys.start())
        })
        && reaching.next().is_none()
}
