//! Choosing the archived graph that a replay starts from.

use std::sync::Arc;

use super::log::Log;
use crate::error::Result;
use crate::message::SortKey;
use crate::order::undo_flags::UndoFlags;
use crate::storage::history::part::Graph;

/// What to make of a graph that an entry reaches: one that arrived after it, and sorts up to its cut.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reached {
    /// A block stands for all its entries here, so it may seem to reach further than it does.
    IsRefused,
    /// The caller deals with those entries.
    IsTaken,
}

/// The newest archived graph up to `position` that still holds, that no later one of the `undos`
/// reaches, and that `fits` accepts.
pub(crate) fn newest_graph(
    log: &Log,
    undos: &UndoFlags,
    position: u64,
    reached: Reached,
    fits: impl Fn(&Graph) -> bool,
) -> Result<Option<Arc<Graph>>> {
    let mut undos = Vec::from_iter(undos.reaches());
    undos.sort_by_key(|(at, _)| *at);
    let last_entry = if reached == Reached::IsRefused { position } else { 0 };
    // Every archived graph is older than the whole tail.
    let tail = log.tail().take_while(|record| record.position <= last_entry);
    let mut least = tail.map(|record| record.key()).min().cloned();
    let lower = |least: &mut Option<SortKey>, key: &SortKey| {
        if least.as_ref().is_none_or(|least| key < least) {
            *least = Some(key.clone());
        }
    };
    let parts = log.archive().parts.iter().rev();
    for part in parts.filter(|part| *part.bounds.positions.start() <= position) {
        let index = part.index()?;
        let blocks = index.blocks.iter().rev().map(|block| block.bounds());
        let mut blocks = blocks.filter(|block| *block.positions.start() <= last_entry).peekable();
        for graph in index.graphs.iter().rev().filter(|graph| graph.position <= position) {
            while let Some(block) = blocks.next_if(|block| *block.positions.end() > graph.position)
            {
                lower(&mut least, block.keys.start());
            }
            while let Some((_, key)) = undos.pop_if(|(at, _)| *at > graph.position) {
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
