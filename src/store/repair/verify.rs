//! Checks a store from end to end.

use std::collections::BTreeSet;

use super::graphs;
#[cfg(doc)]
use crate::Store;
use crate::error::{Error, Result};
use crate::ledger::{Commit, Divergence, Ledger, Record};
use crate::order::Window;
use crate::order::undo_flags::undos_of;
use crate::scene::SceneGraph;
use crate::storage::audit::Audit;
use crate::storage::io::names::{JOURNAL, RESERVE, SNAPSHOT};
use crate::storage::io::{Folder, WRITER_TIMEOUT};
use crate::storage::reader;
use crate::store::state::{Floor, Sorted, State};
use crate::store::thresholds::Thresholds;

/// A writer may prune what is being checked, and the check then starts again, up to this many
/// times.
const ATTEMPTS: u32 = 3;

/// What [`Store::verify`] found to be sound.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// The position of the last entry.
    pub entries: u64,
    /// The size of the files that were checked.
    pub bytes: u64,
    /// Whether a writer had the store open, so that its feed was checked in place of the journal.
    pub beside_writer: bool,
    /// Whether that feed could not be read, so that only the last checkpoint was checked.
    pub behind_writer: bool,
    /// As [`Info::divergences`](crate::Info::divergences). They do not count as damage.
    pub divergences: Vec<Divergence>,
}

pub(crate) fn verify(folder: &Folder, thresholds: &'static Thresholds) -> Result<Verified> {
    Ok(run(folder, thresholds)?.0)
}

/// Returns the store's state too.
pub(crate) fn run(folder: &Folder, thresholds: &'static Thresholds) -> Result<(Verified, State)> {
    let mut outcomes = (1..ATTEMPTS).map(|_| attempt(folder, thresholds));
    let outcome = outcomes.find(|outcome| !matches!(outcome, Err(Error::Pruned { .. })));
    outcome.unwrap_or_else(|| attempt(folder, thresholds))
}

fn attempt(folder: &Folder, thresholds: &'static Thresholds) -> Result<(Verified, State)> {
    let (opened, reader) = reader::open(folder, WRITER_TIMEOUT)?;
    let mut state = State::load(opened.saved, opened.floor, opened.archive, thresholds);
    let in_snapshot = |place: &str| {
        Error::damaged(&folder.path_of(SNAPSHOT), place, "it disagrees with the entries in history")
    };
    let log = state.log.clone();
    let mut audit = Audit::begin(log.archive())?;
    if !ledger_agrees(&state, &mut audit)? {
        return Err(in_snapshot("the ledger"));
    }
    graphs::check(&state, &mut audit)?;
    let (count, cut) = (state.ledger.count, state.window.cut());
    let plain = Floor::of_base(&log)?.raised(&state.undos, count, |key| Some(key) <= cut)?;
    let plain = plain.into_window()?;
    if !state.window.floor().agrees_with_replay(plain.graph(), &state.ledger.base, &state.undos) {
        return Err(in_snapshot("the graph"));
    }
    let recent = Sorted::new(&log, cut, count).map(|record| Ok(log.resolved(record?)?.message));
    if recent.collect::<Result<Vec<_>>>()? != state.window.messages() {
        return Err(in_snapshot("the window"));
    }

    let (beside_writer, behind_writer) = (reader.is_beside_writer(), reader.is_behind_writer());
    if let Some(tail) = opened.tail {
        let (journal, mut ids) = (folder.path_of(JOURNAL), state.ledger.ids.clone());
        for Record { position, message, .. } in &tail.commit.records {
            if ids.contains(message.parsed_id()) {
                let place = format_args!("entry {position}");
                return Err(Error::damaged(&journal, place, "its id is stored twice"));
            }
            ids.insert(message.parsed_id());
        }
        state.apply(tail.commit)?;
        let replayed = replay_tail(&state, count, plain)?;
        if !state.graph().agrees_with_replay(&replayed, &state.ledger.base, &state.undos) {
            let cause = "it disagrees with a replay of every entry";
            return Err(Error::damaged(&journal, "the graph that it leads to", cause));
        }
    }
    let files = [SNAPSHOT, RESERVE].into_iter().chain((!beside_writer).then_some(JOURNAL));
    let volumes = log.archive().refreshed().sizes().total();
    let feed = if beside_writer { folder.size_of_feed() } else { 0 };
    let bytes = volumes + feed + files.map(|name| folder.size_of(name)).sum::<u64>();
    let (entries, divergences) = (state.ledger.count, state.ledger.divergences());
    Ok((Verified { entries, bytes, beside_writer, behind_writer, divergences }, state))
}

/// Reads every block of history, and checks the snapshot's ledger and undo flags against them.
fn ledger_agrees(State { ledger, undos, log, .. }: &State, audit: &mut Audit) -> Result<bool> {
    let mut found = Ledger { ids: ledger.base.ids.clone(), ..Ledger::default() };
    let stored: BTreeSet<_> = undos.all().map(|flag| (&flag.order, &flag.target)).collect();
    let (mut entries, mut agrees) = (0, true);
    for part in &log.archive().parts {
        let before = entries;
        for block in audit.part(part)? {
            let mut records = audit.block(part, &block)?;
            records.retain(|record| log.is_live(record));
            for record in &records {
                let id = record.message.id();
                agrees &=
                    !undos.names(id) || undos.target(id).is_some_and(|t| t.key == *record.key());
                agrees &= undos_of(record).all(|(_, flag)| {
                    stored.contains(&(&flag.order, &flag.target)) || ledger.base.holds(&flag.target)
                });
            }
            entries += records.len() as u64;
            found.add(&Commit { records, ..Commit::default() });
        }
        agrees &= entries - before == part.bounds.entries;
    }
    let live = found.ids.without(&ledger.base.ids);
    // A base, and an import, may leave the clocks ahead of the entries.
    Ok(agrees
        && (entries, live.len()) == (ledger.live(), ledger.live())
        && found.ids == ledger.ids
        && found.count <= ledger.count
        && ledger.unacked.without(&ledger.sendable()).is_empty()
        && !found.clock.leads(&ledger.clock)
        && !found.held.leads(&ledger.held)
        && found.lamport_time <= ledger.lamport_time)
}

/// The graph of `state`, by a replay of every node. `floor` is the floor as of `position`.
fn replay_tail(state: &State, position: u64, floor: Window) -> Result<SceneGraph> {
    let (log, undos) = (&state.log, &state.undos);
    let start =
        Floor::of_window(log, undos, &floor, position).map_or_else(|| Floor::of_base(log), Ok)?;
    start.raised(undos, state.ledger.count, |_| true)?.into_graph()
}
