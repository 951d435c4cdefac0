//! Checking a store from end to end.

use std::collections::BTreeSet;
use std::sync::Arc;

#[cfg(doc)]
use crate::Store;
use crate::error::{Error, Result};
use crate::model::graph::SceneGraph;
use crate::model::ids::IdSet;
use crate::model::message::SortKey;
use crate::model::record::{Commit, Ledger, Record};
use crate::storage::files::segment::{GraphInfo, Summary};
use crate::storage::io::folder::Folder;
use crate::storage::io::names::{HISTORY, JOURNAL, SNAPSHOT};
use crate::storage::open;
use crate::store::state::State;
use crate::store::state::replay;
use crate::store::state::sorted::Sorted;
use crate::timeline::marks::marks_of;
use crate::timeline::window::fold;

/// What [`Store::verify`] found to be sound.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// The position of the last entry.
    pub entries: u64,
    /// The size of the files that were checked.
    pub bytes: u64,
    /// Whether a writer had the store open, so that only its last checkpoint was checked.
    pub beside_writer: bool,
}

pub(crate) fn verify(folder: &Folder) -> Result<Verified> {
    Ok(run(folder)?.0)
}

/// Returns the store's state too.
pub(crate) fn run(folder: &Folder) -> Result<(Verified, State)> {
    let opened = open::for_reading(folder)?;
    let mut state = State::load(opened.saved, opened.floor, opened.archive);
    let in_snapshot = |place: &str| {
        Error::damaged(&folder.path_of(SNAPSHOT), place, "it disagrees with the entries in history")
    };
    let log = state.log.clone();
    log.check_first_ledger()?;
    if !ledger_agrees(&state)? {
        return Err(in_snapshot("the ledger"));
    }
    log.graph(&*log.base()?)?;
    let graphs = log.graphs()?;
    for graph in graphs.iter().skip(1) {
        let is_checked = |earlier: &GraphInfo| earlier.location.precedes(&graph.location);
        let replayed = replay(&state, graph.position, graph.cut.as_ref(), is_checked)?;
        if graph.cut.is_none() || replayed != log.graph(graph)? {
            let place = format_args!("the graph at entry {}", graph.position);
            return Err(log.damaged(place, "it disagrees with the entries before it"));
        }
    }
    let (count, cut) = (state.ledger.count, state.window.cut());
    if replay(&state, count, cut, |_| true)? != *state.window.floor() {
        return Err(in_snapshot("the graph"));
    }
    let recent = Sorted::new(&state.log, cut, count)?.map(|record| Ok(record?.message));
    if !recent.collect::<Result<Vec<_>>>()?.iter().eq(state.window.messages()) {
        return Err(in_snapshot("the window"));
    }

    let beside_writer = opened.tail.is_none();
    if let Some(tail) = opened.tail {
        if let Some(position) = repeated(&mut state.ledger.ids.clone(), &tail.commit.records) {
            let place = format_args!("entry {position}");
            return Err(Error::damaged(&folder.path_of(JOURNAL), place, "its id is stored twice"));
        }
        state.advance(Arc::new(tail.commit), &mut |_, _, _| {})?;
    }
    let files = [SNAPSHOT, HISTORY].into_iter().chain((!beside_writer).then_some(JOURNAL));
    let bytes = files.map(|name| folder.size_of(name)).sum();
    Ok((Verified { entries: state.ledger.count, bytes, beside_writer }, state))
}

/// Adds the ids of `records` to `ids`. Returns the position of the first that was there.
fn repeated(ids: &mut IdSet, records: &[Record]) -> Option<u64> {
    let is_repeated = |record: &&Record| {
        let is_known = ids.contains(record.message.parsed_id());
        ids.insert(record.message.parsed_id());
        is_known
    };
    Some(records.iter().find(is_repeated)?.position)
}

/// Reads every block of history, and works out the snapshot's totals and marks again.
fn ledger_agrees(State { ledger, marks, log, .. }: &State) -> Result<bool> {
    let mut found = Ledger { ids: ledger.base.ids.clone(), ..Ledger::default() };
    let stored: BTreeSet<_> = marks.all().map(|mark| (&mark.order, &mark.target)).collect();
    let (mut entries, mut agrees) = (0, true);
    for block in &log.blocks(&(1..=u64::MAX))? {
        let records = log.block(block)?;
        let (first, last) = block.summary.positions.clone().into_inner();
        let damaged = |cause| log.damaged(format_args!("entries {first} to {last}"), cause);
        if Summary::of(&records).as_ref() != Some(&block.summary) {
            return Err(damaged("they disagree with their index"));
        }
        for record in &records {
            let id = record.message.id();
            agrees &= !marks.names(id) || marks.target(id).is_some_and(|t| t.key == *record.key());
            agrees &= marks_of(record).all(|(_, mark)| {
                stored.contains(&(&mark.order, &mark.target)) || ledger.base.holds(&mark.target)
            });
        }
        entries += records.len() as u64;
        found.add(&Commit { records, ..Commit::default() });
    }
    let live = found.ids.without(&ledger.base.ids);
    // A base, and an import, may leave the clocks ahead of the entries.
    Ok(agrees
        && (entries, live.len()) == (ledger.live(), ledger.live())
        && found.ids == ledger.ids
        && found.count <= ledger.count
        && ledger.unacked.without(&live).is_empty()
        && !found.clock.leads(&ledger.clock)
        && !found.held.leads(&ledger.held)
        && found.lamport_time <= ledger.lamport_time)
}

/// Folds those of the first `position` entries that sort up to `cut`, from a graph that `is_checked`.
fn replay(
    state: &State,
    position: u64,
    cut: Option<&SortKey>,
    is_checked: impl Fn(&GraphInfo) -> bool,
) -> Result<SceneGraph> {
    let (log, marks) = (&state.log, state.marks.at(position));
    let fits = |graph: &GraphInfo| graph.cut.as_ref() <= cut && is_checked(graph);
    let start = replay::usable_graph(log, &marks, position, fits)?;
    let mut graph = log.graph(&start)?;
    for record in Sorted::new(log, start.cut.as_ref(), position)? {
        let record = record?;
        if Some(record.key()) > cut {
            break;
        }
        fold(&mut graph, &record.message, &marks, &mut |_, _, _| {});
    }
    Ok(graph)
}
