//! Copies one state of a store into a new store.

use super::rebase::copy;
use crate::error::Result;
use crate::storage::archive::{Archive, BaseGraph};
use crate::storage::blobs::UnstoredValue;
use crate::storage::create::create;
use crate::storage::files::EncodedState;
use crate::storage::history::HistoryWriter;
use crate::storage::io::Folder;
use crate::storage::manifest::GraphSchedule;
use crate::store::state::State;

/// Makes a new store in `folder` that holds exactly `state`.
pub(crate) fn back_up(state: &State, folder: &Folder) -> Result<()> {
    let mut state = state.clone();
    state.window.forget_rewinds();
    state.window.trim();
    let (log, source) = (&state.log, state.log.archive());
    create(folder, |mut archive| {
        // Under retention, files must be small enough to be pruned one by one.
        archive.values().set_file_bytes(source.values().file_bytes());
        let writer = HistoryWriter::new(archive.values(), Some(log.resolver()), Vec::new(), 0);
        let (parts, since_last) = copy(log, writer, |_| true, |graph| log.is_valid_graph(graph))?;
        if matches!(source.base, BaseGraph::Empty) {
            archive.parts = parts;
        } else {
            let (graph, touches) = (source.base_graph()?, source.touches()?);
            let (touches, resolver) = (touches.as_deref(), Some(log.resolver()));
            (archive, _) =
                archive.rebased(&graph, touches, UnstoredValue::Store, resolver, parts, 0)?;
        }
        archive.graphs = GraphSchedule { since_last, size: source.graphs.size, rebased_at: 0 };
        finish(&archive, &state)
    })
}

/// Adds `state` to a new archive, which has its base and its history.
pub(crate) fn finish(archive: &Archive, state: &State) -> Result<(Archive, EncodedState)> {
    let mut saved = state.saved();
    saved.ledger.note_arrival();
    let (mut archive, encoded) =
        archive.with_state(&saved, state.window.floor(), Vec::new(), UnstoredValue::Store)?;
    archive.finish_rebase(&encoded).map(|()| (archive, encoded))
}
