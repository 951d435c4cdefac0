//! Reading whatever is left in a damaged store's files, step by step.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::checkpoint::{Checkpoint, Standing};
use super::copies::{Files, with_files};
use super::finds::Finds;
use super::parts::{self, Witness};
use super::values::LooseValues;
use super::{journal, legacy};
use crate::error::{Error, Result};
use crate::ledger::record::{Commit, Record};
use crate::message::ids::{Id, parse_id};
use crate::scene::graph::SceneGraph;
use crate::storage::files::ledger::Saved;
use crate::storage::history::legacy::LegacyExtent;
use crate::storage::io::db::Db;
use crate::storage::io::disk::Access;
use crate::storage::io::folder::{Folder, Lock};
use crate::storage::io::names::JOURNAL;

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
    pub(crate) saved: Saved,
    /// Only if the snapshot's ledger, window and graph are all readable. It is not thin.
    pub(crate) floor: Option<SceneGraph>,
    pub(crate) history: Finds,
    pub(crate) values: LooseValues,
    /// The journal's commits, as one.
    pub(crate) tail: Commit,
    pub(crate) faults: Faults,
    /// Large values stay in their packs, so writers must stay out.
    _lock: Option<Lock>,
}

impl Survivors {
    /// `None` if no file says whose it is.
    pub(crate) fn read(folder: &Folder) -> Result<Option<Self>> {
        let journal = folder.open(JOURNAL, Access::Read).ok();
        let locked = || Error::Locked { path: folder.path().into() };
        let lock = journal.map(|file| folder.try_lock_shared(&file)?.ok_or_else(locked));
        let lock = lock.transpose()?;
        with_files(folder, |files| {
            let (journal, (in_legacy, extents)) =
                (files.journal.open(), legacy::search(&files.legacy.rows));
            let checkpoint = Checkpoint::choose(files, journal.as_ref().ok(), &extents);
            let mut survivors = Self::starting_from(&checkpoint, files, lock);
            survivors.take_scene(&checkpoint, files)?;
            survivors.take_legacy(&checkpoint, files, in_legacy, &extents);
            survivors.take_volumes(&checkpoint, files);
            survivors.take_journal(&checkpoint, files, journal, &extents);
            survivors.history.drop_overtaken(&survivors.tail.records);
            survivors.recall_folded_ids(&checkpoint);
            survivors.check_values();
            Ok(survivors)
        })
    }

    /// With the ledger, its free-form ids and the packs.
    fn starting_from(checkpoint: &Checkpoint, files: &Files, _lock: Option<Lock>) -> Self {
        let (ids, packs) = checkpoint.manifest().map(|m| (m.ids, m.packs)).unwrap_or_default();
        let (mut saved, shelf) = (checkpoint.saved.clone(), &files.shelf);
        let ids = ids.and_then(|stored| shelf.ids(&stored, &mut saved.ledger));
        let faults = Faults { snapshot: checkpoint.fault.clone(), ids, ..Faults::default() };
        let values = LooseValues::new(shelf.volumes.folder(), shelf.packs(packs));
        let (floor, history, tail) = Default::default();
        Self { saved, floor, history, values, tail, faults, _lock }
    }

    fn take_scene(&mut self, checkpoint: &Checkpoint, files: &Files) -> Result<()> {
        let Some(window) = &checkpoint.window else { return Ok(()) };
        let resolver = &self.values.archive.resolver;
        let whole = window.iter().filter(|message| self.values.fault_of(message).is_none());
        self.saved.window = whole.map(|m| resolver.message(m.clone())).collect::<Result<_>>()?;

        let scene = checkpoint.manifest().filter(|_| !checkpoint.has_first_manifest);
        let in_volume = || Some(scene?.scene?.read(&files.shelf.volumes).ok()?.1);
        if let Some(floor) = checkpoint.floor.clone().or_else(in_volume) {
            let (floor, fault) = self.values.mended(&floor)?;
            (self.floor, self.faults.floor) = (Some(resolver.graph(&floor)?), fault);
        }
        Ok(())
    }

    fn witness(&self, checkpoint: &Checkpoint) -> Witness<'_> {
        let knows_free_ids = self.faults.ids.is_none() && !checkpoint.has_first_manifest;
        Witness { saved: &self.saved, knows_free_ids }
    }

    /// Takes the `finds` in `history.redb`, unless the store has done with it or it is a copy's.
    fn take_legacy(
        &mut self,
        checkpoint: &Checkpoint,
        files: &Files,
        mut finds: Finds,
        extents: &BTreeSet<LegacyExtent>,
    ) {
        let (extent, manifest) = (checkpoint.extent(), checkpoint.manifest());
        if extent.is_none() && (manifest.is_some() || !files.legacy.exists()) {
            return;
        }
        let mut fault = files.legacy.open().err();
        if let Some(extent) = extent.filter(|extent| !extents.contains(extent)) {
            let reaches = extents.last().is_some_and(|last| last.segments >= extent.segments);
            if (reaches && fault.is_none()) || self.witness(checkpoint).disowns(&finds) {
                (finds, fault) = (Finds::default(), Some(files.legacy.of_another_checkpoint()));
            }
            let older = "it is older than the other files";
            fault.get_or_insert_with(|| Error::damaged(files.legacy.path(), "its end", older));
        }
        // After a migration, volumes have what follows it, and perhaps the base.
        let positions = manifest.map_or(0..=u64::MAX, |manifest| {
            let own = manifest.parts.into_iter().find(|part| part.volume.is_none());
            let last = own.and_then(|part| Some(*part.bounds.load().ok()?.positions.end()));
            u64::from(manifest.base.is_some())..=last.unwrap_or(0)
        });
        finds.blocks.retain(|block| positions.contains(&block.first_position));
        finds.graphs.retain(|graph| match graph.cut {
            None => positions.contains(&0),
            Some(_) => positions.contains(&graph.position),
        });
        fault.into_iter().for_each(|error| finds.blame(error, positions.clone()));
        self.history.add(finds);
    }

    /// Takes the base, and the parts of history.
    fn take_volumes(&mut self, checkpoint: &Checkpoint, Files { shelf, .. }: &Files) {
        let manifest = checkpoint.manifest();
        let has_base = self.history.graphs.iter().any(|graph| graph.cut.is_none());
        let base = match &manifest {
            Some(manifest) => manifest.base.as_ref().map(|base| shelf.base(base)),
            None if has_base || checkpoint.first_extent.is_some() => None,
            None => shelf.unlisted_base(),
        };
        let may_be_behind = checkpoint.may_be_behind();
        let parts = parts::all(shelf, manifest, may_be_behind, &self.witness(checkpoint));
        self.history.add(base.unwrap_or_default());
        self.history.add(parts);
    }

    fn take_journal(
        &mut self,
        checkpoint: &Checkpoint,
        files: &Files,
        db: Result<Db>,
        extents: &BTreeSet<LegacyExtent>,
    ) {
        // If the snapshot were merely older than the journal, history would go further than it
        // counts. If that does not, it is the journal that does not belong.
        let is_passed =
            |own: LegacyExtent| extents.iter().any(|other| other.segments > own.segments);
        let goes_further = checkpoint.first_extent.is_some_and(is_passed)
            || self.history.blocks.iter().any(|b| b.first_position > self.saved.ledger.count);
        if checkpoint.standing == Standing::Disputed && !goes_further {
            self.faults.journal = Some(files.journal.of_another_checkpoint());
        } else {
            self.tail = journal::tail(files, db, checkpoint.header, &mut self.faults);
        }
    }

    /// Where free-form ids are lost, tells from other signs which of them were folded.
    fn recall_folded_ids(&mut self, checkpoint: &Checkpoint) {
        if self.faults.ids.is_none() {
            return;
        }
        let Saved { ledger, window, undos, .. } = &mut self.saved;
        let parts = checkpoint.manifest().map(|manifest| manifest.parts).unwrap_or_default();
        let mixed = parts.into_iter().filter(|part| part.folded > 0);
        let mixed = Vec::from_iter(mixed.filter_map(|part| part.bounds.load().ok()));
        let recent: HashSet<&str> = window.iter().map(|message| message.id()).collect();
        let marked: HashSet<&str> = undos.iter().map(|flag| flag.target.as_str()).collect();
        let (base, count) = (ledger.base.clone(), ledger.count);
        for Record { position, message, .. } in
            self.history.records().filter(|r| r.position <= count)
        {
            // In a part that still holds folded entries, one that the base has passed in both orders
            // must not count twice. If it was only held back, a stored graph brings its effect.
            let seems_folded = position <= base.position
                && Some(message.key()) <= base.key.as_ref()
                && mixed.iter().any(|part| part.positions.contains(&position))
                && !recent.contains(message.id());
            // An undo or a redo loses its mark only when its target is folded.
            let spent = message.metas().map(|meta| meta.target).filter(|id| !marked.contains(id));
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

    /// Every readable entry, by ascending position. They may be thin. Folded ones may be among them,
    /// and so are those in `faults.values`.
    pub(crate) fn records(&self) -> impl Iterator<Item = Record> {
        let mut last = 0;
        self.history.records().chain(self.tail.records.iter().cloned()).filter(move |record| {
            let is_new = record.position > last;
            last = last.max(record.position);
            is_new
        })
    }
}
