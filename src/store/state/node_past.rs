//! Replaying a few nodes from history.

use super::archived::{Reached, newest_graph};
use super::log::Log;
use super::sorted::{Selection, Sorted};
use super::thin::ThinGraph;
use crate::error::Result;
use crate::model::Str;
use crate::model::graph::SceneGraph;
use crate::model::message::{Message, SortKey};
use crate::model::operation::Operation;
use crate::storage::history::part::Graph;
use crate::timeline::by_node::{Outreach, content_notes, writes_content};
use crate::timeline::fold::Notes;
use crate::timeline::marks::Marks;
use crate::timeline::window::Window;

/// After this many archived graphs that turn out to be stale for the nodes, a replay starts afresh.
const MOST_STALE: usize = 3;

/// Sorts after every key with a lower Lamport time, and before those with a higher one.
fn at_time(lamport_time: u64) -> SortKey {
    SortKey { lamport_time, session_id: Str::default(), id: Str::default() }
}

/// A Lamport time before which none of the nodes exists; `None` if one may be in the base.
fn origin(log: &Log, head: &SceneGraph, Outreach { keys, reach, .. }: &Outreach) -> Option<u64> {
    let mut births = keys.iter().filter_map(|key| head.node(key)).map(|node| &node.trace().born);
    births.try_fold(reach.lamport_time, |origin, born| {
        let born = born.as_ref()?.key();
        (!log.base().holds(&born.id)).then(|| origin.min(born.lamport_time))
    })
}

/// A graph of only the nodes of `outreach`, with their content at the window's cut after `position`
/// arrivals. Only the entries in the log's tail get notes.
pub(super) fn content_at_cut(
    log: &Log,
    marks: &Marks,
    window: &Window,
    position: u64,
    outreach: &Outreach,
    notes: Notes,
) -> Result<SceneGraph> {
    let Outreach { keys, reach, since } = outreach;
    let up_to = window.cut().cloned().min(Some(at_time(*since)));
    let all = Selection { position, up_to, nodes: Some(keys.clone()), ..Selection::default() };
    let origin = origin(log, window.graph(), outreach);
    let (mut reach, mut start) = (reach.clone(), None);
    for _ in 0..MOST_STALE {
        let fits = |graph: &Graph| graph.cut.as_ref() < Some(&reach);
        let graph = newest_graph(log, marks, position, Reached::IsTaken, fits)?;
        let saves_time = |graph: &Graph| graph.cut.as_ref().map(|cut| cut.lamport_time) >= origin;
        let Some(graph) = graph.filter(|graph| saves_time(graph)) else { break };
        let (after, or_later_than) = (graph.cut.clone(), Some(graph.position));
        let mut rest =
            Sorted::of(log, Selection { after, or_later_than, ..all.clone() }).peekable();
        match rest.peek() {
            Some(Ok(late)) if Some(late.key()) <= graph.cut.as_ref() => reach = late.key().clone(),
            _ => {
                start = Some((Some(graph.graph()?), rest));
                break;
            }
        }
    }
    let (source, rest) = match start {
        Some(start) => start,
        None => {
            let base = origin.is_none().then(|| log.archive().base_graph()).transpose()?;
            let after = origin.and_then(|time| time.checked_sub(1)).map(at_time);
            (base, Sorted::of(log, Selection { after, ..all }).peekable())
        }
    };
    let mut scratch = SceneGraph::from_nodes("", []);
    source.iter().for_each(|source| keys.iter().for_each(|key| scratch.copy_content(key, source)));
    let (mut scratch, mut notes) = (ThinGraph::new(scratch, log.filler()), content_notes(notes));
    for record in rest {
        let (record, wanted) =
            (record?, |op: &Operation| writes_content(op) && keys.contains(&op.key));
        // The others may lack operations, which throws the indexes off.
        let is_whole = record.position >= log.tail_start();
        let mut notes =
            |message: &Message, index, note| _ = is_whole.then(|| notes(message, index, note));
        scratch.fold_where(&record.message, marks, wanted, &mut notes)?;
    }
    scratch.filled()
}
