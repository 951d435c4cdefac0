//! Writing a clip's history.

use std::sync::Arc;

use crate::error::Result;
use crate::ledger::{Base, Commit, Ledger, Record};
use crate::message::{Message, SortKey};
use crate::order::{UndoFlag, UndoFlags};
use crate::storage::archive::Archive;
use crate::storage::blobs::UnstoredValue;
use crate::storage::history::{EncodedGraph, HistoryWriter};
use crate::store::state::rebuild::from_history;
use crate::store::state::{Floor, State};

/// A clip that is being written.
pub(super) struct ClipWriter<'a> {
    /// The store, with the count of entries and the undo flags that it had at the clip's end.
    source: &'a State,
    start: u64,
    pub(super) ledger: Ledger,
    /// The source's positions of the lead-in.
    pub(super) lead_in: Vec<u64>,
}

/// The ledger of a store that has only `base`, which is cut from `source`.
pub(super) fn opening_ledger(source: &State, base: Arc<Base>) -> Ledger {
    Ledger {
        ids: base.ids.clone(),
        clock: base.clock.clone(),
        held: base.clock.clone(),
        lamport_time: base.lamport_time,
        base,
        // If the source has diverged, so has the clip.
        causes: source.ledger.causes.clone(),
        sync: source.ledger.sync.with_link(None),
        ..Ledger::default()
    }
}

impl<'a> ClipWriter<'a> {
    pub(super) fn new(source: &'a State, start: u64, base: Base) -> Self {
        Self { source, start, ledger: opening_ledger(source, Arc::new(base)), lead_in: Vec::new() }
    }

    /// The undo flags of the entries that are copied so far, at their positions in the clip.
    fn undos(&self) -> UndoFlags {
        let kept = self.source.undos.without(|id| self.ledger.base.holds(id));
        let moved = |flag: &UndoFlag| {
            let before = self.lead_in.partition_point(|earlier| *earlier <= flag.position) as u64;
            UndoFlag { position: before + flag.position.saturating_sub(self.start), ..flag.clone() }
        };
        let undos = kept.all().map(moved).filter(|flag| flag.position <= self.ledger.count);
        UndoFlags::new(undos, kept.targets().into_iter().filter(|t| self.ledger.holds(&t.key.id)))
    }

    /// The position and the cut of each graph that the source has among the clip's entries.
    fn graphs_due(&self) -> Result<Vec<(u64, Option<SortKey>)>> {
        let (own, mut due) = (self.start + 1..=self.source.ledger.count, Vec::new());
        for part in self.source.log.archive().parts.iter().filter(|part| part.bounds.meets(&own)) {
            let graphs = part.index()?.graphs.into_iter().filter(|g| own.contains(&g.position));
            due.extend(graphs.map(|graph| (graph.position, graph.cut.clone())));
        }
        Ok(due)
    }

    /// Replays `archive` up to `cut`. The source's own graph will not do, since its children may be in
    /// another order.
    fn graph(&self, archive: &Archive, cut: Option<&SortKey>) -> Result<EncodedGraph> {
        let (log, undos) = (self.source.log.over(archive.clone(), &self.ledger), self.undos());
        let count = self.ledger.count;
        let floor = Floor::nearest(&log, &undos, count, |graph| graph.cut.as_ref() <= cut)?;
        let (_, graph) = floor.raised(&undos, count, |key| Some(key) <= cut)?.into_unresolved();
        HistoryWriter::new(archive.values(), None, Vec::new(), 0)
            .encode(&graph, UnstoredValue::Leave)
    }

    fn add(&mut self, record: Record, writer: &mut HistoryWriter) -> Result<()> {
        let record = Record { position: self.ledger.count + 1, ..record };
        writer.add_record(&record)?;
        self.ledger.add(&Commit { records: vec![record], ..Commit::default() });
        Ok(())
    }

    /// Adds to `archive` the entries from the position `first` on that its base lacks, and then
    /// `closing`. Returns the clip's state.
    pub(super) fn write(
        &mut self,
        mut archive: Archive,
        first: u64,
        closing: Option<Message>,
    ) -> Result<State> {
        let (log, values) = (&self.source.log, archive.resolver.values.clone());
        let resume = |archive: &Archive| {
            let Archive { parts, graphs, .. } = archive;
            HistoryWriter::new(&values, Some(log.resolver()), parts.clone(), graphs.since_last)
        };
        let finish = |writer: HistoryWriter, archive: &mut Archive| {
            (archive.parts, archive.graphs.since_last) = writer.finish()?;
            *archive = archive.refreshed();
            Result::<()>::Ok(())
        };
        let (mut due, mut writer) = (self.graphs_due()?.into_iter().peekable(), resume(&archive));
        for record in log.records(first..=self.source.ledger.count) {
            let record = record?;
            if record.position <= self.start {
                if self.ledger.base.ids.contains(record.message.parsed_id()) {
                    continue;
                }
                self.lead_in.push(record.position);
            }
            let Some((_, cut)) = due.next_if(|(position, _)| *position < record.position) else {
                self.add(record.with_refs(), &mut writer)?;
                continue;
            };
            finish(writer, &mut archive)?;
            let (position, graph) = (self.ledger.count, self.graph(&archive, cut.as_ref())?);
            // A graph must follow a block of its own segment.
            writer = resume(&archive);
            self.add(record.with_refs(), &mut writer)?;
            writer.add_graph(position, cut, graph)?;
        }
        if let Some(message) = closing {
            let description = Some("the order of children in the clip's source".into());
            self.add(Record { position: 0, message, description }, &mut writer)?;
        }
        finish(writer, &mut archive)?;

        let mut clip = replayed(self.source, archive, self.ledger.clone(), self.undos())?;
        clip.window.forget_rewinds();
        clip.window.trim();
        Ok(clip)
    }
}

/// The state of a store with this history, which is a copy of some of `source`'s.
pub(super) fn replayed(
    source: &State,
    archive: Archive,
    ledger: Ledger,
    undos: UndoFlags,
) -> Result<State> {
    // This key sorts after every entry, so the replay may start from any graph.
    let (log, last) =
        (source.log.over(archive, &ledger), SortKey::at_time(ledger.lamport_time + 1));
    let window = from_history(&log, &undos, ledger.count, Some(&last), &mut |_, _, _| {})?;
    Ok(State { ledger, undos, window, log })
}
