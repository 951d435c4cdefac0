//! Copies the history that earlier formats wrote into the present one.

use super::prune::{self, choose::Goal};
use super::rebase::{self, RebasedState};
use super::replace_base::{install, with_base};
use crate::error::Result;
use crate::ledger::Ledger;
use crate::storage::history::{HistoryWriter, Part};
use crate::store::engine::guards::Maintenance;
use crate::store::retention::Retention;
use crate::store::state::State;

/// Whether it has a later release's text edits. A block that cannot be read is left for a salvage.
fn has_char_ids(part: &Part) -> bool {
    let mut blocks = part.blocks(|_| true).into_iter().flatten().flat_map(|block| block.records());
    blocks.any(|records| records.iter().any(|it| it.message.may_have_char_ids()))
}

/// `state`, with no graph but what a replay of its entries gives.
fn replayed(state: &State) -> Result<RebasedState> {
    let writer = HistoryWriter::new(state.log.archive().values(), None, Vec::new(), 0);
    let history = rebase::copy(&state.log, writer, |_| true, |_| false)?;
    let (ledger, touches) =
        (Ledger { has_char_ids: true, ..state.ledger.clone() }, state.touches()?);
    with_base(state, &state.base_graph()?, Some(&touches), ledger, state.undos.clone(), history)
}

pub(super) fn run(maintenance: &mut Maintenance) -> Result<()> {
    let head = maintenance.engine.head();
    let (archive, goal) = (head.log.archive(), Goal::new(Retention::entries(u64::MAX), &head));
    let outdated = || archive.parts.iter().filter(|part| part.is_outdated());
    let is_due = archive.legacy().is_some() || outdated().next().is_some();
    // An earlier release ignored such ids, so its graphs are not those of its peers.
    let has_ignored_ids = outdated().any(|part| has_char_ids(part));
    drop(head);
    match (has_ignored_ids, is_due) {
        (true, _) => install(maintenance, |state| replayed(state).map(Some)).map(drop),
        (_, true) => prune::run(maintenance, goal, 0).map(drop),
        _ => Ok(()),
    }
}
