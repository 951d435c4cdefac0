//! Clipping by time where stamps are out of order. The entries are first put, in memory, into an order
//! of arrival in which the clip is a run of positions. Large values stay where they are.

use std::sync::Arc;

use super::copy::{opening_ledger, replayed};
use super::opening::UnaffectedPrefix;
use crate::error::Result;
use crate::ledger::{Base, Commit, Ledger, Record};
use crate::order::UndoFlags;
use crate::order::undo_flags::undos_of;
use crate::query::scene_at_time::SceneEntries;
use crate::storage::archive::Archive;
use crate::storage::blobs::UnstoredValue;
use crate::storage::history::HistoryWriter;
use crate::store::state::State;

/// A state that has only the entries of `end`, first those that `start` has too. Also returns how many
/// of those it has.
pub(super) fn regroup(state: &State, [start, end]: &[SceneEntries; 2]) -> Result<(State, u64)> {
    let prefix = start.prefix.min(end.prefix);
    state.check_position(prefix)?;
    let ledger = Ledger { count: end.last, ..state.ledger.clone() };
    let source = &State { ledger, undos: end.undos(state)?, ..state.clone() };
    let UnaffectedPrefix { graph, base, first, .. } = UnaffectedPrefix::new(source, prefix)?;
    let base = Base { entries: 0, position: 0, timestamp: None, ..base };
    let mut ledger = opening_ledger(source, Arc::new(base));

    let archive = Archive::scratch(state.log.resolver().packs.clone());
    archive.values().set_file_bytes(state.log.archive().values().file_bytes());
    let mut archive = archive.rebased(&graph, None, UnstoredValue::Leave, None, Vec::new(), 0)?.0;
    let mut writer = HistoryWriter::new(archive.values(), None, Vec::new(), 0);
    let (mut undos, mut before) = (Vec::new(), 0);
    for (is_before, positions) in [(true, first..=start.last), (false, prefix + 1..=end.last)] {
        before = ledger.count;
        for record in state.log.records(positions) {
            let record = record?;
            let is_due = end.has(&record) && start.has(&record) == is_before;
            if is_due && !ledger.base.holds(record.message.id()) {
                let record = Record { position: ledger.count + 1, ..record.with_refs() };
                writer.add_record(&record)?;
                undos.extend(undos_of(&record).map(|(_, flag)| flag));
                ledger.add(&Commit { records: vec![record], ..Commit::default() });
            }
        }
    }
    archive.parts = writer.finish()?.0;

    undos.retain(|flag| !ledger.base.holds(&flag.target));
    let is_entry = |id: &str| ledger.holds(id) && !ledger.base.holds(id);
    let undos =
        UndoFlags::new(undos, state.undos.targets().into_iter().filter(|t| is_entry(&t.key.id)));
    Ok((replayed(state, archive.refreshed(), ledger, undos)?, before))
}
