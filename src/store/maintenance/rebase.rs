//! Gives a store a new base: the steps that a prune and `init_from_server` have in common.

use std::sync::Arc;

use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Record;
use crate::storage::archive::Archive;
use crate::storage::blobs::{Repack, Spans, UnstoredValue};
use crate::storage::files::{Change, Header};
use crate::storage::history::{Graph, HistoryWriter, Part};
use crate::store::engine::Engine;
use crate::store::engine::guards::{JournalPrefix, Writer};
use crate::store::state::{Log, State};

/// A state on a new base that no snapshot lists yet, and the large values of that base.
pub(super) type RebasedState = (State, Spans);

/// Copies into `writer` the entries of `log` that `keeps` accepts, and the archived graphs that
/// `holds` accepts. Returns what `HistoryWriter::finish` does.
pub(super) fn copy(
    log: &Log,
    mut writer: HistoryWriter,
    mut keeps: impl FnMut(&Record) -> bool,
    holds: impl Fn(&Graph) -> bool,
) -> Result<(Vec<Arc<Part>>, u64)> {
    for part in &log.archive().parts {
        writer.copy(part, |record| log.is_live(record) && keeps(record), &holds)?;
    }
    log.tail().filter(|record| keeps(record)).try_for_each(|record| writer.add_record(record))?;
    writer.finish()
}

/// As `Writer::begin_snapshot`, for a snapshot that may drop blobs.
pub(super) fn begin(writer: &mut Writer) -> Result<(Arc<State>, JournalPrefix)> {
    writer.begin_snapshot().inspect(|(state, _)| state.log.archive().values().watch())
}

/// An archive on a new base, which holds every entry.
pub(super) struct RebasedArchive {
    pub(super) archive: Archive,
    /// The large values that the base refers to.
    pub(super) base_values: Spans,
    /// The free-form ids that the archive does not have yet.
    pub(super) new_ids: Vec<Str>,
    /// How many bytes of large values may be copied, to free the packs that they are in.
    pub(super) budget: u64,
}

/// A new base whose files are all written. Its snapshot waits under a temporary name.
pub(super) struct PreparedRebase {
    pub(super) state: State,
    covered: JournalPrefix,
    header: Header,
    repack: Repack,
}

impl RebasedArchive {
    /// Writes the snapshot of `state`, whose log it replaces with one on this archive.
    pub(super) fn prepare(
        self,
        engine: &Engine,
        covered: JournalPrefix,
        state: State,
    ) -> Result<PreparedRebase> {
        let Self { mut archive, base_values, new_ids, budget } = self;
        let header = Header::new(archive.volumes().store(), covered.end);
        let mut encoded = None;
        if !engine.in_memory {
            let saved = state.saved();
            let written =
                archive.with_state(&saved, state.window.floor(), new_ids, UnstoredValue::Leave)?;
            (archive, encoded) = (written.0, Some(written.1));
        }
        let repack = archive.repack(base_values, budget)?;
        if let Some(encoded) = encoded {
            archive.finish_rebase(&encoded)?;
            archive.prepare_snapshot(&header, &encoded)?;
        }
        let state = State { log: state.log.over(archive, &state.ledger), ..state };
        Ok(PreparedRebase { state, covered, header, repack })
    }
}

impl PreparedRebase {
    pub(super) fn volumes_size(&self) -> u64 {
        self.state.log.archive().sizes().total()
    }

    /// Publishes the snapshot. The caller then makes the result the head, under the same guard.
    pub(super) fn install(self, writer: &mut Writer) -> Result<Arc<State>> {
        let (engine, archive) = (writer.engine, self.state.log.archive());
        if !engine.in_memory {
            writer.or_poison(archive.publish_snapshot())?;
        }
        #[cfg(test)]
        engine.options().tripwire.pass("install");
        writer.trim_journal(self.covered, &self.header, Change::Rewrite)?;
        archive.values().install(&self.repack);
        Ok(Arc::new(self.state))
    }
}
