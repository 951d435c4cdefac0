//! Replay from history: for a past position, or for a change that the window does not cover.

use std::sync::Arc;

use super::log::Log;
use super::sorted::Sorted;
use crate::error::Result;
use crate::model::message::{Message, SortKey};
use crate::storage::files::segment::GraphInfo;
use crate::timeline::marks::Marks;
use crate::timeline::window::{Notes, Window};

/// How many messages a replay applies between two checks of its memory.
const STRIDE: usize = 4096;

/// Each arrival after `from` and up to `to`, with the least key that it changes; the latest first.
/// A block stands for all its entries, so a key may be too low, but never too high.
fn reaches(log: &Log, marks: &Marks, from: u64, to: u64) -> Result<Vec<(u64, SortKey)>> {
    let positions = from + 1..=to;
    let blocks = log.blocks(&positions)?;
    let blocks = blocks.iter().map(|b| (*b.summary.positions.end(), b.summary.keys.start()));
    let tail = log.tail().filter(|record| positions.contains(&record.position));
    // Every archived graph is older than the whole tail.
    let tail = tail.map(|record| record.key()).min().map(|key| (to, key));
    let marks = marks.reaches().filter(|(position, _)| positions.contains(position));
    let mut reaches: Vec<_> = blocks.chain(tail).chain(marks).collect();
    reaches.sort_by_key(|(position, _)| std::cmp::Reverse(*position));
    Ok(reaches.into_iter().map(|(position, key)| (position, key.clone())).collect())
}

/// The newest archived graph that no later arrival, up to `position`, reaches, among those that
/// `fits` accepts.
pub(crate) fn usable_graph(
    log: &Log,
    marks: &Marks,
    position: u64,
    fits: impl Fn(&GraphInfo) -> bool,
) -> Result<Arc<GraphInfo>> {
    let mut reaches = reaches(log, marks, 0, position)?.into_iter().peekable();
    let mut least: Option<SortKey> = None;
    for graph in log.archive.index()?.graphs.iter().rev().filter(|g| g.position <= position) {
        while let Some((_, key)) = reaches.next_if(|(arrival, _)| *arrival > graph.position) {
            least = least.into_iter().chain([key]).min();
        }
        if fits(graph) && (least.is_none() || graph.cut < least) {
            return Ok(graph.clone());
        }
    }
    log.archive.base()
}

/// Brings `window`, which has no messages yet, up to `position`. Returns the weight of the
/// messages from `reach` on.
fn fill(
    window: &mut Window,
    log: &Log,
    marks: &Marks,
    position: u64,
    reach: Option<&SortKey>,
    notes: Notes,
) -> Result<u64> {
    let mut merge = Sorted::new(log, window.cut(), position)?;
    let mut depth = 0;
    loop {
        let stride = merge.by_ref().take(STRIDE).map(|record| Ok(record?.message));
        let stride: Vec<Message> = stride.collect::<Result<_>>()?;
        if stride.is_empty() {
            return Ok(depth);
        }
        let changed = stride.iter().filter(|message| reach.is_some_and(|r| message.key() >= r));
        depth += changed.map(Message::size).sum::<u64>();
        window.extend(stride, marks, notes);
        window.bound();
    }
}

/// The window after `position` arrivals, under the `marks` of that moment. `reach` is the place of
/// the change that calls for it, if any.
pub(crate) fn replay(
    log: &Log,
    marks: &Marks,
    position: u64,
    reach: Option<&SortKey>,
    notes: Notes,
) -> Result<Window> {
    let graph = usable_graph(log, marks, position, |_| true)?;
    let mut window = Window::new(graph.cut.clone(), log.archive.graph(&graph)?);
    let depth = fill(&mut window, log, marks, position, reach, notes)?;
    window.remember_rewind(depth);
    Ok(window)
}

/// The marks and the window after `position` arrivals, given those after all `count` of them.
pub(crate) fn rewind(
    log: &Log,
    (marks, window): (&Marks, &Window),
    count: u64,
    position: u64,
) -> Result<(Marks, Window)> {
    if position == count {
        return Ok((marks.clone(), window.clone()));
    }
    let then = marks.at(position);
    if !reaches(log, marks, position, count)?.iter().all(|(_, key)| window.covers(key)) {
        let window = replay(log, &then, position, None, &mut |_, _, _| {})?;
        return Ok((then, window));
    }
    let mut window = Window::new(window.cut().cloned(), window.floor().clone());
    fill(&mut window, log, &then, position, None, &mut |_, _, _| {})?;
    Ok((then, window))
}

/// Adds the `fresh` messages, which end at `position`, and replays from `reach`. Returns whether
/// that needed history.
pub(crate) fn advance(
    window: &mut Window,
    (log, marks): (&Log, &Marks),
    position: u64,
    fresh: Vec<Message>,
    reach: &SortKey,
    notes: Notes,
) -> Result<bool> {
    let deep = !window.covers(reach);
    if deep {
        *window = replay(log, marks, position, Some(reach), notes)?;
    } else {
        window.advance(fresh, reach, marks, notes);
    }
    Ok(deep)
}
