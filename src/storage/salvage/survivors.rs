//! Reading whatever is left in a damaged store's files. Changes no byte.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::finds::Finds;
use super::legacy;
use super::loose_rows::{LooseRows, read_all};
use super::values::LooseValues;
use super::volumes::{Shelf, names_in, usual_store};
use crate::error::{Error, Result};
use crate::model::graph::SceneGraph;
use crate::model::ids::Id;
use crate::model::message::Message;
use crate::model::record::{Commit, Record};
use crate::storage::FORMAT_VERSION;
use crate::storage::codec::{decode_graph, decode_messages};
use crate::storage::files::header::Header;
use crate::storage::files::journal::{self, decode_commit};
use crate::storage::files::ledger::{Saved, decode_ledger};
use crate::storage::files::snapshot::{check_format, read_format};
use crate::storage::files::stored::{decode, decode_start};
use crate::storage::history::legacy::Extent;
use crate::storage::io::db::{Db, Mode, file_error};
use crate::storage::io::disk::{Access, File};
use crate::storage::io::folder::Folder;
use crate::storage::io::memory::MemoryFile;
use crate::storage::io::names::{HISTORY, JOURNAL, Role, SNAPSHOT, new_history};
use crate::storage::io::row::Kind;
use crate::storage::io::volumes::Volumes;
use crate::storage::manifest::Manifest;
use crate::storage::migrations::first::FirstHeader;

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
}

/// A file in memory; empty if it cannot be read.
struct FileCopy {
    file: Arc<MemoryFile>,
    fault: Option<Error>,
}

impl FileCopy {
    fn of(folder: &Folder, name: &str) -> Self {
        let path = folder.path_of(name);
        let read = |file| read_all(&file).map_err(|error| file_error(&path, error));
        match folder.open(name, Access::Read).and_then(read) {
            Ok(bytes) => Self { file: Arc::new(MemoryFile::from(bytes)), fault: None },
            Err(error) => Self { file: Arc::default(), fault: Some(error) },
        }
    }

    /// Checks the pages, and that its rows are those of `store`.
    fn open(&self, path: &Path, found: Option<u64>, store: u64) -> Result<Db> {
        self.fault.clone().map_or(Ok(()), Err)?;
        if found.is_some_and(|found| found != store) {
            return Err(Error::damaged(path, "its start", "it belongs to another store"));
        }
        Db::open(path, &(self.file.clone() as File), Mode::OfflineReader, store)
    }
}

/// What a snapshot's rows hold. Any of it may be missing.
#[derive(Default)]
struct SnapshotRows {
    header: Option<Header>,
    /// Only in format 1.
    first_header: Option<FirstHeader>,
    saved: Option<Saved>,
    window: Option<Vec<Message>>,
    floor: Option<SceneGraph>,
    manifest: Option<Vec<u8>>,
}

impl SnapshotRows {
    fn of(rows: &LooseRows) -> Self {
        let header = rows.only(Kind::SnapshotHeader).unwrap_or_default();
        Self {
            header: decode_start(&header).ok().map(|(header, _)| header),
            first_header: decode(&header).ok(),
            saved: rows.only(Kind::Ledger).and_then(|bytes| decode_ledger(&bytes).ok()),
            window: rows.only(Kind::Window).and_then(|bytes| decode_messages(&bytes).ok()),
            floor: rows.only(Kind::Floor).and_then(|bytes| decode_graph(&bytes).ok()),
            manifest: rows.only(Kind::Manifest),
        }
    }

    fn manifest(&self) -> Option<Manifest<'_>> {
        decode(self.manifest.as_deref()?).ok()
    }

    /// How much of `history.redb` counts, if the store has that file.
    fn extent(&self) -> Option<Extent> {
        self.first_header.map(|header| header.history).or_else(|| self.manifest()?.legacy)
    }

    /// Whether the last thing that it counts of history is there. `extents` are `history.redb`'s.
    fn agrees_with(&self, shelf: &Shelf, extents: &[Extent]) -> bool {
        let last = self.manifest().and_then(|mut manifest| manifest.parts.pop()?.volume);
        match last {
            Some((number, end)) => {
                shelf.volumes.existing(Role::History, number).has_index(&end.index)
            }
            None => self.extent().is_none_or(|extent| extents.contains(&extent)),
        }
    }
}

impl Survivors {
    /// `None` if no file says whose it is.
    pub(crate) fn read(folder: &Folder) -> Result<Option<Self>> {
        let journal = folder.open(JOURNAL, Access::Read).ok();
        let locked = || Error::Locked { path: folder.path().into() };
        let lock = journal.map(|file| folder.try_lock_shared(&file)?.ok_or_else(locked));
        let _lock = lock.transpose()?;

        let snapshot = FileCopy::of(folder, SNAPSHOT);
        let snapshot_bytes = snapshot.file.0.read();
        let mut in_snapshot = LooseRows::of(&snapshot_bytes);
        let header = in_snapshot.only(Kind::SnapshotHeader).unwrap_or_default();
        if let Ok(format) = read_format(folder, &header) {
            check_format(folder, format, FORMAT_VERSION)?;
        }
        let waiting = decode::<FirstHeader>(&header).ok().map(|header| new_history(header.epoch));
        let waiting = waiting.filter(|name| folder.size_of(name) > 0);
        let old = FileCopy::of(folder, waiting.as_deref().unwrap_or(HISTORY));
        let (journal, names) = (FileCopy::of(folder, JOURNAL), names_in(folder)?);

        let bytes = [&old, &journal].map(|copy| copy.file.0.read());
        let [mut in_old, mut in_journal] = bytes.each_ref().map(|bytes| LooseRows::of(bytes));
        let ids = [in_snapshot.store, in_old.store, in_journal.store];
        let of_history = usual_store(folder, &names).or(ids[1]);
        // Two files outvote a third that was swapped in.
        let store =
            of_history.filter(|_| of_history == ids[2]).or(ids[0]).or(of_history).or(ids[2]);
        (in_snapshot.store, in_old.store, in_journal.store) = (store, store, store);
        let Some(store) = store else { return Ok(None) };

        let shelf = Shelf { volumes: Volumes::new(folder, store, 1, None), names };
        let (path, old_path) = (folder.path_of(SNAPSHOT), folder.path_of(HISTORY));
        let mut rows = SnapshotRows::of(&in_snapshot);
        let (mut in_legacy, extents) = legacy::search(&in_old);
        let extents = Vec::from_iter(extents);
        let db = journal.open(&folder.path_of(JOURNAL), ids[2], store);

        // A copy of the store that took other writes has the same id, but other tokens. A snapshot
        // that neither history nor the journal knows comes from such a copy.
        let journal_disagrees = db.as_ref().ok().zip(rows.header).is_some_and(|(db, header)| {
            journal::start(db).is_ok_and(|start| journal::check_start(db, start, &header).is_err())
        });
        let mut faults = Faults::default();
        if journal_disagrees && !rows.agrees_with(&shelf, &extents) {
            (rows, faults.snapshot) =
                (SnapshotRows::default(), Some(from_another_checkpoint(&path)));
        }
        let first_ledger = || decode_ledger(&in_old.only(Kind::FirstLedger)?).ok();
        let (first, first_manifest) = match shelf.first_state() {
            Some(first) => (first.saved, Some(first.manifest)),
            None => (first_ledger().unwrap_or_default(), None),
        };
        // A prune that never published its snapshot leaves a newer base too.
        let is_current = !journal_disagrees && db.is_ok() && rows.header.is_some();
        let age = |saved: &Saved| (saved.ledger.base.position, saved.ledger.base.entries);
        let saved = rows.saved.take().filter(|saved| is_current || age(saved) >= age(&first));
        if saved.is_none() {
            let fault =
                faults.snapshot.take().or_else(|| snapshot.open(&path, ids[0], store).err());
            (rows, faults.snapshot) =
                (SnapshotRows::default(), fault.or_else(|| Some(outdated(&path))));
        }
        let mut saved = saved.unwrap_or(first);
        let is_listed = rows.manifest().is_some();
        let mut manifest = rows.manifest().or_else(|| decode(first_manifest.as_deref()?).ok());
        let stored_ids = manifest.as_ref().and_then(|manifest| manifest.ids.as_ref());
        faults.ids = stored_ids.and_then(|stored| shelf.ids(stored, &mut saved.ledger));
        let values = LooseValues::new(shelf.packs(manifest.as_mut()));
        let (history, tail) = Default::default();
        let mut survivors = Self { saved, floor: None, history, values, tail, faults };
        let scene = manifest.as_ref().and_then(|manifest| manifest.scene).filter(|_| is_listed);
        let floor = rows.floor.clone().or_else(|| Some(scene?.read(&shelf.volumes).ok()?.1));
        survivors.take_scene(floor, rows.window.clone())?;

        let extent = rows.extent();
        if extent.is_some() || (manifest.is_none() && old.file.0.read().len() > 0) {
            let fault = old.open(&old_path, ids[1], store).err();
            let is_foreign =
                extent.filter(|extent| !extents.contains(extent)).is_some_and(|extent| {
                    let reaches =
                        extents.last().is_some_and(|last| last.segments >= extent.segments);
                    (reaches && fault.is_none()) || survivors.disowns(&in_legacy)
                });
            if is_foreign {
                in_legacy = Finds::default();
            }
            let fault = is_foreign.then(|| from_another_checkpoint(&old_path)).or(fault);
            fault.into_iter().for_each(|error| in_legacy.blame(error, 0..=u64::MAX));
        } else if manifest.as_ref().is_none_or(|manifest| manifest.legacy.is_none()) {
            in_legacy = Finds::default();
        }
        let base = shelf.base(manifest.as_ref().and_then(|manifest| manifest.base.as_ref()));
        if manifest.as_ref().is_some_and(|manifest| manifest.base.is_some()) {
            in_legacy.graphs.retain(|graph| graph.cut.is_some());
        }
        if rows.first_header.is_none() && manifest.as_ref().is_none_or(|m| m.base.is_some()) {
            survivors.history.add(base);
        }
        survivors.history.add(in_legacy);
        match manifest.filter(|_| is_listed && is_current) {
            Some(manifest) => survivors.take_parts(&shelf, manifest),
            None => survivors.history.add(shelf.all_parts()),
        }

        // If the snapshot were merely older than the journal, history would go further than it
        // counts. If that does not, it is the journal that does not belong.
        let count = survivors.saved.ledger.count;
        let goes_further =
            survivors.history.blocks.iter().any(|block| block.first_position > count)
                || extent
                    .is_some_and(|own| extents.iter().any(|other| other.segments > own.segments));
        if journal_disagrees && rows.header.is_some() && !goes_further {
            survivors.faults.journal = Some(from_another_checkpoint(&folder.path_of(JOURNAL)));
        } else {
            survivors.take_journal(db, &in_journal, rows.header, &path);
        }
        survivors.blame_values();
        Ok(Some(survivors))
    }

    fn take_scene(
        &mut self,
        floor: Option<SceneGraph>,
        window: Option<Vec<Message>>,
    ) -> Result<()> {
        let (Some(window), filler) = (window, &self.values.archive.filler) else { return Ok(()) };
        let readable = window.into_iter().filter(|message| self.values.fault_of(message).is_none());
        self.saved.window =
            readable.map(|message| filler.message(message)).collect::<Result<_>>()?;
        if let Some((floor, fault)) = floor.map(|floor| self.values.mended(&floor)).transpose()? {
            (self.floor, self.faults.floor) = (Some(filler.graph(&floor)?), fault);
        }
        Ok(())
    }

    fn take_parts(&mut self, shelf: &Shelf, manifest: Manifest) {
        for part in manifest.parts {
            let positions = part.outline.load().map_or(1..=u64::MAX, |outline| outline.positions);
            let Some((number, end)) = part.volume else { continue };
            let volume = shelf.volumes.existing(Role::History, number);
            let mut finds = shelf.part(&volume, Some(&end));
            if let Err(error) = volume.scan(end.tip, |_| Ok(())) {
                let is_elsewhere = |record: Record| !positions.contains(&record.position);
                if volume.is_of_a_copy(end.tip)
                    || self.disowns(&finds)
                    || finds.records().any(is_elsewhere)
                {
                    finds = Finds::default();
                }
                finds.blame(error, positions);
            }
            self.history.add(finds);
        }
    }

    /// Whether `finds` have an entry that the snapshot should know, and does not.
    fn disowns(&self, finds: &Finds) -> bool {
        let Saved { ledger, window, .. } = &self.saved;
        let recent: HashMap<&str, &Message> = window.iter().map(|m| (m.id(), m)).collect();
        finds.records().filter(|record| record.position <= ledger.count).any(|record| {
            let (id, message) = (record.message.parsed_id(), &record.message);
            let is_listed =
                ledger.ids.contains(id) || (self.faults.ids.is_some() && matches!(id, Id::Free(_)));
            !is_listed
                || recent.get(message.id()).is_some_and(|m| !message.is_thin() && *m != message)
        })
    }

    /// Notes, for each entry that goes with a lost value, the pack that is at fault.
    fn blame_values(&mut self) {
        let fault =
            |record: Record| Some((self.values.fault_of(&record.message)?, record.position));
        let faults = Vec::from_iter(self.found().filter_map(fault));
        faults
            .into_iter()
            .for_each(|(error, position)| self.history.blame(error, position..=position));
    }

    /// Only the tree tells committed rows from others, so loose rows are the second choice.
    fn take_journal(
        &mut self,
        db: Result<Db>,
        rows: &LooseRows,
        header: Option<Header>,
        snapshot: &Path,
    ) {
        let mut commits = BTreeMap::new();
        let read = db.and_then(|db| {
            let start = journal::start(&db)?;
            let end = db.scan(Kind::Commit, start.commit..=u64::MAX, |item, bytes| {
                commits
                    .insert(item.number, decode_commit(&bytes).map_err(|e| db.damaged(item, e))?);
                Ok(())
            })?;
            match header {
                Some(header) if start.commit > header.journal.commit => {
                    self.faults.snapshot = Some(outdated(snapshot));
                    Ok(())
                }
                Some(header) => journal::check_start(&db, start, &header)
                    .and(journal::check_end(&db, end, &header)),
                None => Ok(()),
            }
        });
        if let Err(fault) = read {
            self.faults.journal = Some(fault);
            for (number, bytes) in rows.whole(Kind::Commit).into_iter().rev() {
                if let Ok(commit) = decode_commit(&bytes) {
                    commits.entry(number).or_insert(commit);
                }
            }
        }
        let first = header.map_or(0, |header| header.journal.commit);
        self.tail = Commit::joined(commits.split_off(&first).into_values());
    }

    fn found(&self) -> impl Iterator<Item = Record> {
        let mut last = 0;
        self.history.records().chain(self.tail.records.iter().cloned()).filter(move |record| {
            let is_new = record.position > last;
            last = last.max(record.position);
            is_new
        })
    }

    /// Every readable entry, by ascending position. They may be thin, and folded ones may be among
    /// them.
    pub(crate) fn records(&self) -> impl Iterator<Item = Record> {
        self.found().filter(|record| self.values.fault_of(&record.message).is_none())
    }
}

fn outdated(snapshot: &Path) -> Error {
    Error::damaged(snapshot, "the ledger", "it is older than the other files")
}

fn from_another_checkpoint(file: &Path) -> Error {
    Error::damaged(file, "its start", "it comes from another checkpoint than the other files")
}
