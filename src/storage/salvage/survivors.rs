//! Reading whatever is left in a damaged store's files, step by step.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::checkpoint::{Checkpoint, JournalVerdict};
use super::copies::{Files, with_files};
use super::finds::FoundHistory;
use super::parts::{self, KnownEntries};
use super::values::LooseValues;
use crate::error::{Error, Result};
use crate::ledger::{Commit, Record};
use crate::message::Id;
use crate::message::ids::parse_id;
use crate::scene::SceneGraph;
use crate::storage::files::commit::decode_commit;
use crate::storage::files::{Header, SnapshotState, journal};
use crate::storage::io::names::JOURNAL;
use crate::storage::io::{Access, Db, Folder, Kind, Lock};
use crate::storage::migrations::format1::salvage::FoundLegacy;

/// What is wrong with the files other than history's, where that is known.
#[derive(Default)]
pub(crate) struct Faults {
    /// Set only if the snapshot's ledger is lost or out of date. Its graph and its window can be
    /// worked out from the entries, so their loss is no fault.
    pub(crate) snapshot: Option<Error>,
    pub(crate) journal: Option<Error>,
    pub(crate) ids: Option<Error>,
    /// Why the snapshot's graph lacks a large value.
    pub(crate) floor: Option<Error>,
    /// By position, why an entry lacks a large value.
    pub(crate) values: BTreeMap<u64, Error>,
}

/// The parts of a store that can still be read.
pub(crate) struct Survivors {
    /// The snapshot's ledger and window; failing that, the ledger that the base began with.
    pub(crate) saved: SnapshotState,
    /// The snapshot's graph, resolved, if its ledger, window and graph are all readable.
    pub(crate) floor: Option<SceneGraph>,
    pub(crate) history: FoundHistory,
    pub(crate) values: LooseValues,
    /// The journal's commits, as one.
    pub(crate) tail: Commit,
    pub(crate) faults: Faults,
    /// Large values are still read from their packs later, so writers must stay out.
    _lock: Option<Lock>,
}

impl Survivors {
    /// `None` if no file says which store it belongs to.
    pub(crate) fn read(folder: &Folder) -> Result<Option<Self>> {
        let journal = folder.open(JOURNAL, Access::Read).ok();
        let locked = || Error::locked(folder.path());
        let lock = journal.map(|file| folder.try_lock_shared(&file)?.ok_or_else(locked));
        let lock = lock.transpose()?;
        with_files(folder, |files| {
            let (journal, legacy) = (files.journal.open(), FoundLegacy::search(&files.legacy));
            let checkpoint = Checkpoint::choose(files, journal.as_ref().ok(), &legacy);
            let legacy_goes_further =
                checkpoint.header_extent.is_some_and(|own| legacy.goes_past(own));
            let mut survivors = Self::starting_from(&checkpoint, files, lock);
            survivors.take_scene(&checkpoint, files)?;
            survivors.take_history(&checkpoint, files, legacy);

            // If the snapshot were merely older than the journal, history would go further than the
            // snapshot counts. If it does not, it is the journal that does not belong.
            let (blocks, count) = (&survivors.history.blocks, survivors.saved.ledger.count);
            let goes_further =
                legacy_goes_further || blocks.iter().any(|b| b.first_position > count);
            if checkpoint.verdict == JournalVerdict::Disputed && !goes_further {
                survivors.faults.journal = Some(files.journal.of_another_checkpoint());
            } else {
                survivors.take_journal(files, journal, checkpoint.header);
            }
            survivors.history.drop_overtaken(&survivors.tail.records);
            survivors.recall_folded_ids(&checkpoint);
            survivors.check_values();
            Ok(survivors)
        })
    }

    /// Starts with the ledger, its free-form ids and the packs.
    fn starting_from(checkpoint: &Checkpoint, files: &Files, _lock: Option<Lock>) -> Self {
        let (ids, packs) = checkpoint.manifest().map(|m| (m.ids, m.packs)).unwrap_or_default();
        let (mut saved, volumes) = (checkpoint.saved.clone(), &files.volumes);
        let ids = ids.and_then(|stored| volumes.ids(&stored, &mut saved.ledger));
        let faults = Faults { snapshot: checkpoint.fault.clone(), ids, ..Faults::default() };
        let values = LooseValues::new(volumes.registry.folder(), volumes.packs(packs));
        let (floor, history, tail) = Default::default();
        Self { saved, floor, history, values, tail, faults, _lock }
    }

    fn take_scene(&mut self, checkpoint: &Checkpoint, files: &Files) -> Result<()> {
        let Some(window) = &checkpoint.window else { return Ok(()) };
        let resolver = &self.values.archive.resolver;
        let whole = window.iter().filter(|message| self.values.fault_of(message).is_none());
        self.saved.window = whole.map(|m| resolver.message(m.clone())).collect::<Result<_>>()?;

        let scene = checkpoint.manifest().filter(|_| !checkpoint.has_base_manifest);
        let in_volume = || Some(scene?.scene?.read(&files.volumes.registry).ok()?.1);
        if let Some(floor) = checkpoint.floor.clone().or_else(in_volume) {
            let (floor, fault) = self.values.without_lost_values(&floor)?;
            (self.floor, self.faults.floor) = (Some(resolver.graph(&floor)?), fault);
        }
        Ok(())
    }

    /// Takes the base and the entries, from `history.redb` and from the volumes.
    fn take_history(
        &mut self,
        checkpoint: &Checkpoint,
        Files { volumes, .. }: &Files,
        legacy: FoundLegacy,
    ) {
        let knows_free_ids = self.faults.ids.is_none() && !checkpoint.has_base_manifest;
        let known = KnownEntries { saved: &self.saved, knows_free_ids };
        self.history.add(legacy.select(checkpoint.extent(), checkpoint.manifest(), &known));

        let manifest = checkpoint.manifest();
        let has_base = self.history.graphs.iter().any(|graph| graph.cut.is_none());
        let base = match &manifest {
            Some(manifest) => manifest.base.as_ref().map(|base| volumes.base(base)),
            None if has_base || checkpoint.header_extent.is_some() => None,
            None => volumes.unlisted_base(),
        };
        self.history.add(base.unwrap_or_default());
        self.history.add(parts::all(volumes, manifest, checkpoint.may_be_behind(), &known));
    }

    /// Takes the commits that follow the snapshot with `header`. Only redb's tree tells committed
    /// rows from others, so loose rows are used only if the tree fails.
    fn take_journal(&mut self, files: &Files, db: Result<Db>, header: Option<Header>) {
        let mut commits = BTreeMap::new();
        let read = db.and_then(|db| {
            let start = journal::start(&db)?;
            let end = db.scan(Kind::Commit, start.commit..=u64::MAX, |item, bytes| {
                let commit = decode_commit(&bytes).map_err(|cause| db.damaged(item, cause))?;
                commits.insert(item.number, commit);
                Ok(())
            })?;
            let Some(header) = header else { return Ok(()) };
            if start.commit > header.journal.commit {
                self.faults.snapshot = Some(files.snapshot.outdated());
                return Ok(());
            }
            journal::check_start(&db, start, &header).and(journal::check_end(&db, end, &header))
        });
        if let Err(fault) = read {
            self.faults.journal = Some(fault);
            for (number, bytes) in files.journal.rows.whole(Kind::Commit).into_iter().rev() {
                if let Ok(commit) = decode_commit(&bytes) {
                    commits.entry(number).or_insert(commit);
                }
            }
        }
        let first = header.map_or(0, |header| header.journal.commit);
        self.tail = Commit::joined(commits.split_off(&first).into_values());
    }

    /// If free-form ids are lost, works out from other signs which of them were folded.
    fn recall_folded_ids(&mut self, checkpoint: &Checkpoint) {
        if self.faults.ids.is_none() {
            return;
        }
        let SnapshotState { ledger, window, undos, .. } = &mut self.saved;
        let parts = checkpoint.manifest().map(|manifest| manifest.parts).unwrap_or_default();
        let mixed = parts.into_iter().filter(|part| part.folded > 0);
        let mixed = Vec::from_iter(mixed.filter_map(|part| part.bounds.checked().ok().cloned()));
        let recent: HashSet<&str> = window.iter().map(|message| message.id()).collect();
        let flagged: HashSet<&str> = undos.iter().map(|flag| flag.target.as_str()).collect();
        let (base, count) = (ledger.base.clone(), ledger.count);
        let archived = self.history.records().filter(|record| record.position <= count);
        for Record { position, message, .. } in archived {
            // A part may still hold folded entries, which must not count twice. Assume that an
            // entry is folded if the base is past it both by position and by key. If the prune had
            // only held it back, a stored graph has its effect.
            let seems_folded = position <= base.position
                && Some(message.key()) <= base.key.as_ref()
                && mixed.iter().any(|part| part.positions.contains(&position))
                && !recent.contains(message.id());
            // An undo or a redo loses its undo flag only when its target is folded.
            let spent = message.metas().map(|meta| meta.target).filter(|id| !flagged.contains(id));
            for id in spent.chain(seems_folded.then(|| message.id())).map(parse_id) {
                if matches!(id, Id::Free(_)) && !ledger.ids.contains(id) {
                    ledger.ids.insert(id);
                    Arc::make_mut(&mut ledger.base).ids.insert(id);
                }
            }
        }
    }

    fn check_values(&mut self) {
        let folded = &self.saved.ledger.base.ids;
        let live = self.records().filter(|record| !folded.contains(record.message.parsed_id()));
        let faults = live.filter_map(|r| Some((r.position, self.values.fault_of(&r.message)?)));
        self.faults.values = faults.collect();
    }

    /// Every readable entry, by ascending position. They may have blob references. Folded entries
    /// may be among them, and so are those in `faults.values`.
    pub(crate) fn records(&self) -> impl Iterator<Item = Record> {
        let mut last = 0;
        self.history.records().chain(self.tail.records.iter().cloned()).filter(move |record| {
            let is_new = record.position > last;
            last = last.max(record.position);
            is_new
        })
    }
}
