//! Builds a sound state, in memory, from the readable parts of a damaged store.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;

use super::gaps::{gaps, joined, last_of, renumbering, size_of};
use crate::collections::Str;
use crate::error::{Error, Result};
use crate::ledger::{Base, Commit, Ledger, Record};
use crate::message::{IdSet, SortKey};
use crate::order::undo_flags::undos_of;
use crate::order::{UndoFlag, UndoFlags, Window};
use crate::scene::SceneGraph;
use crate::storage::blobs::UnstoredValue;
use crate::storage::codec::decode_graph;
use crate::storage::history::HistoryWriter;
use crate::storage::salvage::finds::FoundGraph;
use crate::storage::salvage::survivors::Survivors;
use crate::store::state::rebuild::from_history;
use crate::store::state::{Log, State};
use crate::store::thresholds::Thresholds;

/// Positions here are those of the damaged store, not of `state`.
pub(crate) struct Reconstruction {
    pub(crate) state: State,
    /// The entries that are gone, effect and all.
    pub(crate) lost: Vec<RangeInclusive<u64>>,
    /// The entries that only the snapshot's window had. It knows neither their order of arrival nor
    /// their descriptions.
    pub(crate) rescued: Vec<RangeInclusive<u64>>,
    /// The last position that was folded, if a later graph had to become the base.
    pub(crate) folded_to: Option<u64>,
    /// Whether the journal changes something in that base.
    pub(crate) reaches_base: bool,
    pub(crate) lacks_base: bool,
    /// Why the base has null in place of a large value.
    pub(crate) lost_value: Option<Error>,
    /// Why the damaged store's own base lacks a large value.
    pub(crate) lost_in_base: Option<Error>,
    /// The last position that the surviving ledger counts. Later ones were in the journal.
    pub(crate) archived: u64,
    /// The last position that is known to have existed.
    pub(crate) last: u64,
}

/// A graph that can serve as the base.
struct Candidate<'a> {
    graph: SceneGraph,
    lost_value: Option<Error>,
    /// `None` if it is the store's own base.
    cut: Option<&'a SortKey>,
}

impl<'a> Candidate<'a> {
    fn of(found: &'a FoundGraph, survivors: &Survivors) -> Option<Self> {
        let (graph, lost_value) =
            survivors.values.without_lost_values(&decode_graph(&found.bytes).ok()?).ok()?;
        Some(Self { graph, lost_value, cut: found.cut.as_ref() })
    }
}

/// The readable entries of a store.
struct ReadableEntries<'a> {
    survivors: &'a Survivors,
    /// The messages that only the snapshot's window has, with positions that lost entries had.
    rescued: Vec<Record>,
}

impl<'a> ReadableEntries<'a> {
    fn of(survivors: &'a Survivors) -> Self {
        let (saved, mut ids) = (&survivors.saved, IdSet::default());
        let mut entries = Self { survivors, rescued: Vec::new() };
        let found = entries.all().inspect(|record| ids.insert(record.message.parsed_id()));
        let gaps = gaps(found.map(|record| record.position), saved.ledger.count);
        let missing = saved.window.iter().filter(|message| !ids.contains(message.parsed_id()));
        let positions = last_of(&gaps, missing.clone().count() as u64).into_iter().flatten();
        let record = |(position, message)| Record { position, message, description: None };
        entries.rescued = positions.zip(missing.cloned()).map(record).collect();
        entries
    }

    fn is_whole(&self, position: u64) -> bool {
        !self.survivors.faults.values.contains_key(&position)
    }

    /// The entries by position, with no id twice. Some may have lost a large value.
    fn all(&self) -> impl Iterator<Item = Record> {
        let mut ids = self.survivors.saved.ledger.base.ids.clone();
        let (mut found, mut rescued) =
            (self.survivors.records().peekable(), self.rescued.iter().peekable());
        let merged = std::iter::from_fn(move || {
            let next = found.peek().map_or(u64::MAX, |record| record.position);
            rescued.next_if(|record| record.position < next).cloned().or_else(|| found.next())
        });
        merged.filter(move |record| {
            let is_new = !ids.contains(record.message.parsed_id());
            ids.insert(record.message.parsed_id());
            is_new
        })
    }

    /// The entries up to the position `until` that are not in `candidate`.
    fn after(&self, candidate: &Candidate, until: u64) -> impl Iterator<Item = Record> {
        let archived = self.survivors.saved.ledger.count;
        let entries = self.all().take_while(move |record| record.position <= until);
        entries
            .filter(move |record| record.position > archived || Some(record.key()) > candidate.cut)
    }

    /// What the base must record if the graph of `candidate`, which holds the entries up to `cut`,
    /// becomes the base graph.
    fn extended_base(&self, candidate: &Candidate, cut: &SortKey) -> Base {
        let (ledger, undos) = (&self.survivors.saved.ledger, &self.survivors.saved.undos);
        let (mut kept, mut counts) = (IdSet::default(), HashMap::<Str, u64>::default());
        let records = self.after(candidate, ledger.count).inspect(|record| {
            kept.insert(record.message.parsed_id());
            *counts.entry(record.key().session_id.clone()).or_default() += 1;
        });
        let folded = gaps(records.map(|record| record.position), ledger.count);
        let mut base = Base::clone(&ledger.base);
        base.ids = ledger.ids.without(&kept);
        base.entries = size_of(&folded);
        let on_folded = undos.iter().filter(|flag| base.holds(&flag.target));
        let ends = on_folded.map(|flag| flag.position).chain(folded.last().map(|gap| *gap.end()));
        base.position = ends.fold(base.position, u64::max);
        base.key = base.key.max(Some(cut.clone()));
        // The lost messages' own clocks are unknown. Too high a guess only makes a clash of ids
        // pass for a duplicate; too low a one would refuse a true duplicate.
        base.lamport_time = ledger.lamport_time;
        for (session, held) in ledger.held.iter() {
            let before = held.saturating_sub(counts.get(session).copied().unwrap_or(0));
            base.clock.raise(&session.into(), before.max(base.ids.highest(session)).min(held));
        }
        base
    }

    /// The state after the position `until`.
    fn reconstruct(&self, candidate: &Candidate, until: u64) -> Result<Reconstruction> {
        let Survivors { saved, tail, .. } = self.survivors;
        let mut base = match candidate.cut {
            Some(cut) => self.extended_base(candidate, cut),
            None => Base::clone(&saved.ledger.base),
        };
        let positions: Vec<u64> =
            self.after(candidate, until).map(|record| record.position).collect();
        let last = positions.last().copied().unwrap_or(0).max(saved.ledger.count);
        let incomplete = Vec::from_iter(positions.iter().copied().filter(|at| !self.is_whole(*at)));
        let gaps = gaps(positions.into_iter(), last);
        let folded = base.entries.min(size_of(&gaps));
        let lost = joined(last_of(&gaps, size_of(&gaps) - folded), &incomplete);
        let renumber = renumbering(&lost);
        let folded_to = candidate.cut.map(|_| base.position);
        (base.position, base.entries) = (renumber(base.position), folded);

        let is_folded = |id: &str| base.holds(id);
        let mut undos = saved.undos.clone();
        let in_journal =
            self.all().filter(|r| (saved.ledger.count + 1..=until).contains(&r.position));
        for record in in_journal.filter(|record| self.is_whole(record.position)) {
            undos.extend(undos_of(&record).map(|(_, flag)| flag));
        }
        let is_newly_folded = |id: &str| is_folded(id) && !saved.ledger.base.holds(id);
        let reaches_base = tail.records.iter().any(|record| {
            Some(record.key()) <= candidate.cut
                || record.message.metas().any(|meta| is_newly_folded(meta.target))
        });
        let undos = undos.into_iter().filter(|flag| !is_folded(&flag.target));
        let undos = undos.map(|flag| UndoFlag { position: renumber(flag.position), ..flag });
        let mut undos = UndoFlags::new(undos, []);

        let scratch = &self.survivors.values.archive;
        let mut writer = HistoryWriter::new(scratch.values(), None, Vec::new(), 0);
        let mut ledger =
            Ledger { ids: base.ids.clone(), base: Arc::new(base), ..saved.ledger.clone() };
        for record in self.after(candidate, until).filter(|r| self.is_whole(r.position)) {
            let record = Record { position: renumber(record.position), ..record };
            undos.note_if_target(&record.message);
            ledger.add(&Commit { records: vec![record.clone()], ..Commit::default() });
            writer.add_record(&record)?;
        }
        let mut graph = candidate.graph.clone();
        graph.prepare_as_base(candidate.cut);
        let (archive, _) =
            scratch.rebased(&graph, None, UnstoredValue::Store, None, writer.finish()?.0, 0)?;
        ledger.add(&Commit { records: Vec::new(), ..tail.clone() });
        (ledger.count, ledger.unacked) = (renumber(last), ledger.sendable());
        if !lost.is_empty() || ledger.arrivals.last.position > ledger.count {
            ledger.arrivals = Default::default();
        }
        // Positions have changed, and entries may be lost, so nothing is known of the remote.
        ledger.sync = ledger.sync.with_link(None);

        let log = Log::new(archive, &ledger, Thresholds::DEFAULT);
        let window = from_history(&log, &undos, ledger.count, None, &mut |_, _, _| {})?;
        let (mut state, archived) = (State { ledger, undos, window, log }, saved.ledger.count);
        let recent = tail.records.iter().map(|record| &record.message);
        let recent = recent.filter(|message| !state.is_folded(message.id()));
        let mut causes = state.causes(recent.clone(), &mut Default::default())?;
        causes.join(&state.text_causes(recent));
        state.ledger.causes.join(&causes);
        Ok(Reconstruction {
            state,
            lost,
            rescued: joined(Vec::new(), &Vec::from_iter(self.rescued.iter().map(|r| r.position))),
            folded_to,
            reaches_base,
            lacks_base: false,
            lost_value: candidate.lost_value.clone(),
            lost_in_base: None,
            archived,
            last,
        })
    }
}

/// Starts from the earliest graph that leads to the snapshot's scene, so as to fold the least.
pub(crate) fn reconstruct(survivors: &Survivors) -> Result<Reconstruction> {
    let (entries, saved) = (ReadableEntries::of(survivors), &survivors.saved);
    let mut bases = survivors.history.graphs.iter().filter(|graph| graph.cut.is_none());
    let base = bases.find_map(|found| Candidate::of(found, survivors));
    // A store that has had no prune and no import has no file for its base.
    let has_base =
        base.is_some() || !survivors.history.faults.iter().any(|f| f.positions.contains(&0));
    let own = base.unwrap_or(Candidate { graph: SceneGraph::new(), lost_value: None, cut: None });
    let finish = |candidate: &Candidate, lacks_base| {
        let (made, lost_in_base) = (entries.reconstruct(candidate, u64::MAX)?, &own.lost_value);
        Ok(Reconstruction { lacks_base, lost_in_base: lost_in_base.clone(), ..made })
    };
    let Some(floor) = &survivors.floor else { return finish(&own, !has_base) };
    let mut window = Window::new(saved.cut.clone(), floor.clone());
    let undos = UndoFlags::new(saved.undos.iter().cloned(), []);
    window.extend(saved.window.clone(), &undos, &mut |_, _, _| {});

    let on_own_base = entries.reconstruct(&own, saved.ledger.count)?;
    if on_own_base.state.graph() == window.graph() {
        return finish(&own, !has_base && saved.ledger.base.entries > 0);
    }
    // The window already lacks its entries that lost a large value, so no graph need hold those.
    let recent = entries.all().filter(|record| Some(record.key()) > saved.cut.as_ref());
    let recent = BTreeSet::from_iter(recent.map(|record| record.position));
    let mut lost = on_own_base.lost.iter().rev().flat_map(|lost| lost.clone().rev());
    let needed = lost.find(|position| !recent.contains(position)).unwrap_or(0);
    let later = survivors.history.graphs.iter().filter(|graph| {
        graph.cut > saved.ledger.base.key && (needed..=saved.ledger.count).contains(&graph.position)
    });
    for candidate in later.filter_map(|found| Candidate::of(found, survivors)) {
        if entries.reconstruct(&candidate, saved.ledger.count)?.state.graph() == window.graph() {
            return finish(&candidate, false);
        }
    }
    let (graph, lost_value) = (floor.clone(), survivors.faults.floor.clone());
    finish(&Candidate { graph, lost_value, cut: saved.cut.as_ref() }, false)
}
