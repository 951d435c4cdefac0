//! Building a graph from history: where to start, and how much to keep as a window.

use std::collections::VecDeque;
use std::sync::Arc;

use super::log::Log;
use super::sorted::Sorted;
use super::thin::ThinGraph;
use crate::error::Result;
use crate::model::graph::SceneGraph;
use crate::model::message::{Message, SortKey};
use crate::storage::history::part::Graph;
use crate::timeline::marks::Marks;
use crate::timeline::window::{HEAVY_MARGIN, LONGEST_MARGIN, Notes, Window};

/// The newest archived graph that no later arrival, up to `position`, reaches, among those that
/// `fits` accepts; `None` for the base. A block stands for all its entries, so it may seem to reach
/// further than it does.
fn usable_graph(
    log: &Log,
    marks: &Marks,
    position: u64,
    fits: impl Fn(&Graph) -> bool,
) -> Result<Option<Arc<Graph>>> {
    let mut marks = Vec::from_iter(marks.reaches().filter(|(at, _)| *at <= position));
    marks.sort_by_key(|(at, _)| *at);
    // Every archived graph is older than the whole tail.
    let tail = log.tail().take_while(|record| record.position <= position);
    let mut least = tail.map(|record| record.key()).min().cloned();
    let lower = |least: &mut Option<SortKey>, key: &SortKey| {
        if least.as_ref().is_none_or(|least| key < least) {
            *least = Some(key.clone());
        }
    };
    let parts = log.archive().parts.iter().rev();
    for part in parts.filter(|part| *part.outline.positions.start() <= position) {
        let index = part.index()?;
        let blocks = index.blocks.iter().rev().map(|block| block.outline());
        let mut blocks = blocks.filter(|block| *block.positions.start() <= position).peekable();
        for graph in index.graphs.iter().rev().filter(|graph| graph.position <= position) {
            while let Some(block) = blocks.next_if(|block| *block.positions.end() > graph.position)
            {
                lower(&mut least, block.keys.start());
            }
            while let Some((_, key)) = marks.pop_if(|(at, _)| *at > graph.position) {
                lower(&mut least, key);
            }
            if log.still_holds(graph) && fits(graph) && (least.is_none() || graph.cut < least) {
                return Ok(Some(graph.clone()));
            }
        }
        if let Some((_, damage)) = &index.lost {
            return Err(damage.clone());
        }
        blocks.for_each(|block| lower(&mut least, block.keys.start()));
    }
    Ok(None)
}

/// A graph that holds every entry up to its cut, on its way to a later one.
pub(crate) struct Floor<'a> {
    cut: Option<SortKey>,
    graph: ThinGraph<'a>,
}

impl<'a> Floor<'a> {
    /// The latest that can lead to the graph after `position` arrivals, under the `marks` of that
    /// moment, of the base and the archived graphs that `fits` accepts.
    pub(crate) fn nearest(
        log: &'a Log,
        marks: &Marks,
        position: u64,
        fits: impl Fn(&Graph) -> bool,
    ) -> Result<Self> {
        let (cut, graph) = match usable_graph(log, marks, position, fits)? {
            Some(graph) => (graph.cut.clone(), graph.graph()?),
            None => (None, log.archive().base_graph()?),
        };
        Ok(Self { cut, graph: ThinGraph::new(graph, log.filler()) })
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
/// the change that calls for it, if any.
pub(crate) fn from_history(
    log: &Log,
    marks: &Marks,
    position: u64,
    reach: Option<&SortKey>,
    notes: Notes,
) -> Result<Window> {
    let mut floor = Floor::nearest(log, marks, position, |_| true)?;
    let is_changed = |message: &Message| reach.is_some_and(|reach| message.key() >= reach);
    // The window's messages must be whole, so it keeps few that have large values still to be read.
    let (mut margin, mut weight, mut unread, mut depth) = (VecDeque::new(), 0, 0, 0u64);
    for record in Sorted::new(log, floor.cut.as_ref(), position) {
        let message = record?.message;
        let size = message.full_size().min(u32::MAX.into());
        (weight, unread) = (weight + size, unread + size - message.size().min(size));
        depth += if is_changed(&message) { size } else { 0 };
        margin.push_back((message, size));
        while let Some((first, size)) = margin.front()
            && (weight > LONGEST_MARGIN || (unread > HEAVY_MARGIN && !is_changed(first)))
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
    let floor = if is_floor_older(log, marks, window, position) {
        let graph = ThinGraph::whole(SceneGraph::clone(window.floor()), log.filler());
        Floor { cut: window.cut().cloned(), graph }
    } else {
        Floor::nearest(log, &then, position, |_| true)?
    };
    let window = floor.raised(log, &then, position, |_| true)?;
    Ok((then, window))
}
