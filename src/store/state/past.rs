//! Building a graph from history: where to start, and how much to keep as a window.

use std::collections::VecDeque;

use super::archived::{Reached, newest_graph};
use super::log::Log;
use super::sorted::Sorted;
use super::thin::{ThinGraph, edits_references};
use crate::error::Result;
use crate::model::graph::SceneGraph;
use crate::model::message::{Message, SortKey};
use crate::storage::history::part::Graph;
use crate::storage::history::summary::Outline;
use crate::timeline::by_node::Plan;
use crate::timeline::fold::Notes;
use crate::timeline::marks::Marks;
use crate::timeline::window::{HEAVY_MARGIN, LONGEST_MARGIN, Window};

/// The bytes of messages that are kept for writers who are a little late.
const SHORT_MARGIN: u64 = 256 << 10;
/// How many late entries are put into an archived graph at a time.
const MENDED_AT_ONCE: usize = 4096;

/// A graph that holds every entry up to its cut, on its way to a later one.
pub(crate) struct Floor<'a> {
    cut: Option<SortKey>,
    graph: ThinGraph<'a>,
}

impl<'a> Floor<'a> {
    fn new(log: &'a Log, cut: Option<SortKey>, mut graph: SceneGraph) -> Self {
        graph.bound_untraced(cut.as_ref());
        Self { cut, graph: ThinGraph::new(graph, log.filler()) }
    }

    pub(crate) fn of_base(log: &'a Log) -> Result<Self> {
        Ok(Self::new(log, None, log.archive().base_graph()?))
    }

    /// That of `window`, unless something that arrived after `position` reaches it.
    pub(crate) fn of_window(
        log: &'a Log,
        marks: &Marks,
        window: &Window,
        position: u64,
    ) -> Option<Self> {
        is_floor_older(log, marks, window, position).then(|| Self {
            cut: window.cut().cloned(),
            graph: ThinGraph::whole(window.floor().clone(), log.filler()),
        })
    }

    /// The latest that can lead to the graph after `position` arrivals, under the `marks` of that
    /// moment, of the base and the archived graphs that `fits` accepts.
    pub(crate) fn nearest(
        log: &'a Log,
        marks: &Marks,
        position: u64,
        fits: impl Fn(&Graph) -> bool,
    ) -> Result<Self> {
        let whole = newest_graph(log, marks, position, Reached::IsRefused, &fits)?;
        let is_newer = |graph: &Graph| whole.as_ref().is_none_or(|w| w.position < graph.position);
        let newest = newest_graph(log, marks, position, Reached::IsTaken, &fits)?;
        if let Some(graph) = newest.filter(|graph| is_newer(graph))
            && let Some(floor) = Self::mended(log, marks, position, &graph)?
        {
            return Ok(floor);
        }
        match whole {
            Some(graph) => Ok(Self::new(log, graph.cut.clone(), graph.graph()?)),
            None => Self::of_base(log),
        }
    }

    /// An archived graph, with the entries that arrived after it and sort up to its cut. `None` unless
    /// they pass nothing on their nodes, as with a writer that lags on nodes of its own.
    fn mended(log: &'a Log, marks: &Marks, position: u64, graph: &Graph) -> Result<Option<Self>> {
        let (cut, within) = (graph.cut.clone(), graph.cut.clone());
        let reaches = move |outline: &Outline| Some(outline.keys.start()) <= within.as_ref();
        let mut late = log.records_where(graph.position + 1..=position, reaches).filter(|record| {
            record.as_ref().map_or(true, |record| Some(record.key()) <= cut.as_ref())
        });
        let (mut window, notes) = (Window::new(cut.clone(), graph.graph()?), &mut |_: &_, _, _| {});
        loop {
            let messages = late.by_ref().take(MENDED_AT_ONCE).map(|record| Ok(record?.message));
            let messages = messages.collect::<Result<Vec<_>>>()?;
            if messages.is_empty() {
                return Ok(Some(Self::new(log, cut, window.graph().clone())));
            }
            let mut changes = window.take_in(messages, marks);
            changes.sort_by(|a, b| a.message.law_order(&b.message));
            if changes.is_empty() {
                continue;
            }
            let plan = Plan::new(&window, &changes, log.base(), notes);
            let plan = plan.filter(|plan| plan.outreach(&window).is_none());
            let plan = plan.filter(|_| !edits_references(window.graph(), &changes));
            match plan
                .and_then(|plan| plan.carry_out(&window, SceneGraph::from_nodes("", []), notes))
            {
                Some(mended) => window = mended,
                None => return Ok(None),
            }
        }
    }

    fn take(&mut self, message: &Message, marks: &Marks, notes: Notes) -> Result<()> {
        self.cut = Some(message.key().clone());
        self.graph.fold(message, marks, notes)
    }

    /// Takes those of the first `position` entries that `is_within` accepts, up to the first that it
    /// does not. The result has no messages.
    pub(crate) fn raised(
        mut self,
        log: &Log,
        marks: &Marks,
        position: u64,
        is_within: impl Fn(&SortKey) -> bool,
    ) -> Result<Window> {
        for record in Sorted::new(log, self.cut.as_ref(), position) {
            let message = record?.message;
            if !is_within(message.key()) {
                break;
            }
            self.take(&message, marks, &mut |_, _, _| {})?;
        }
        Ok(Window::new(self.cut, self.graph.filled()?))
    }
}

/// The window after `position` arrivals, under the `marks` of that moment. `reach` is the key of
/// the change that calls for it. Without one, it starts from the base.
pub(crate) fn from_history(
    log: &Log,
    marks: &Marks,
    position: u64,
    reach: Option<&SortKey>,
    notes: Notes,
) -> Result<Window> {
    let mut floor = Floor::nearest(log, marks, position, |graph| graph.cut.as_ref() < reach)?;
    let is_changed = |message: &Message| reach.is_some_and(|reach| message.key() >= reach);
    // The window's messages must be whole, so it keeps few that have large values still to be read.
    let (mut margin, mut weight, mut unread, mut depth) = (VecDeque::new(), 0, 0, 0u64);
    for record in Sorted::new(log, floor.cut.as_ref(), position) {
        let message = record?.message;
        let size = message.full_size().min(u32::MAX.into());
        (weight, unread) = (weight + size, unread + size - message.size().min(size));
        depth += if is_changed(&message) { size } else { 0 };
        margin.push_back((message, size));
        // No window could cover a change that deep.
        let most = if depth > LONGEST_MARGIN { SHORT_MARGIN } else { LONGEST_MARGIN };
        while let Some((first, size)) = margin.front()
            && (weight > most || (unread > HEAVY_MARGIN && !is_changed(first)))
        {
            (weight, unread) = (weight - size, unread - (size - first.size().min(*size)));
            floor.take(first, marks, notes)?;
            margin.pop_front();
        }
    }
    let mut window = Window::new(floor.cut, floor.graph.filled()?);
    let margin = margin.into_iter().map(|(message, _)| log.filler().message(message));
    window.extend(margin.collect::<Result<_>>()?, marks, notes);
    window.remember_rewind(depth);
    reach.inspect(|_| window.remember_outreach());
    Ok(window)
}

/// Whether nothing that arrived after `position` reaches the floor of `window`.
fn is_floor_older(log: &Log, marks: &Marks, window: &Window, position: u64) -> bool {
    let tail = log.tail().map(|record| (record.position, record.key()));
    let mut reaching =
        log.blocks(|block| *block.positions.end() > position && !window.covers(block.keys.start()));
    tail.chain(marks.reaches()).all(|(at, key)| at <= position || window.covers(key))
        // This opens no file if the position is in an earlier part.
        && log.archive().parts.iter().all(|part| {
            *part.outline.positions.start() <= position || window.covers(part.outline.keys.start())
        })
        && reaching.next().is_none()
}

/// The marks and a window after `position` arrivals, given those after all `count` of them.
pub(super) fn rewind(
    log: &Log,
    marks: &Marks,
    window: &Window,
    count: u64,
    position: u64,
) -> Result<(Marks, Window)> {
    if position == count {
        return Ok((marks.clone(), window.clone()));
    }
    let then = marks.at(position);
    let floor = match Floor::of_window(log, marks, window, position) {
        Some(floor) => floor,
        None => Floor::nearest(log, &then, position, |_| true)?,
    };
    let window = floor.raised(log, &then, position, |_| true)?;
    Ok((then, window))
}
