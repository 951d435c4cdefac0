//! Reading whatever is left in a damaged store's files. Changes no byte.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::loose_rows::{LooseRows, Version, read_all, span_of};
use crate::error::{Error, Result};
use crate::model::graph::SceneGraph;
use crate::model::message::{Message, SortKey};
use crate::model::record::{Commit, Record};
use crate::storage::FORMAT_VERSION;
use crate::storage::codec::{decode_graph, decode_messages};
use crate::storage::files::header::{Header, SegmentId};
use crate::storage::files::journal::{self, decode_commit};
use crate::storage::files::ledger::{Saved, decode_ledger};
use crate::storage::files::segment::{Index, decode_block};
use crate::storage::files::snapshot::{check_format, read_format};
use crate::storage::files::stored::{Block, decode, decode_start};
use crate::storage::io::db::{Db, Mode, file_error};
use crate::storage::io::disk::{Access, File};
use crate::storage::io::folder::Folder;
use crate::storage::io::memory::MemoryFile;
use crate::storage::io::names::{HISTORY, JOURNAL, SNAPSHOT, new_history};
use crate::storage::io::row::Kind;

/// An archived graph, still encoded.
pub(crate) struct FoundGraph {
    pub(crate) position: u64,
    /// `None` for the base.
    pub(crate) cut: Option<SortKey>,
    pub(crate) bytes: Vec<u8>,
}

/// What is wrong with each file, where that is known.
#[derive(Default)]
pub(crate) struct Faults {
    /// Set only if the snapshot's ledger is lost or out of date. Its graph and its window can be
    /// worked out from the entries, so their loss is no fault.
    pub(crate) snapshot: Option<Error>,
    pub(crate) history: Option<Error>,
    pub(crate) journal: Option<Error>,
}

/// A block of entries, still encoded.
struct FoundBlock {
    first_position: u64,
    bytes: Vec<u8>,
}

/// The parts of a store that can still be read.
#[derive(Default)]
pub(crate) struct Survivors {
    /// The snapshot's ledger and window; failing that, the ledger that history began with.
    pub(crate) saved: Saved,
    /// Only if all of the snapshot is readable.
    pub(crate) floor: Option<SceneGraph>,
    /// The base first, then by position.
    pub(crate) graphs: Vec<FoundGraph>,
    /// By first position. They may overlap.
    blocks: Vec<FoundBlock>,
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

impl Survivors {
    /// `None` if no file has a single row.
    pub(crate) fn read(folder: &Folder) -> Result<Option<Self>> {
        let journal = folder.open(JOURNAL, Access::Read).ok();
        let locked = || Error::Locked { path: folder.path().into() };
        let lock = journal.map(|file| folder.try_lock_shared(&file)?.ok_or_else(locked));
        let lock = lock.transpose()?;

        let snapshot = FileCopy::of(folder, SNAPSHOT);
        let snapshot_bytes = snapshot.file.0.read();
        let mut in_snapshot = LooseRows::of(&snapshot_bytes);
        let header = in_snapshot.only(Kind::SnapshotHeader);
        if let Some(Ok(format)) = header.as_ref().map(|header| read_format(folder, header)) {
            check_format(folder, format, FORMAT_VERSION)?;
        }
        let header: Option<Header> = header.and_then(|header| decode(&header).ok());
        let waiting = header.map(|header| new_history(header.history.epoch));
        let waiting = waiting.filter(|name| folder.size_of(name) > 0);
        let history = FileCopy::of(folder, waiting.as_deref().unwrap_or(HISTORY));
        let journal = FileCopy::of(folder, JOURNAL);
        drop(lock);

        let bytes = [&history, &journal].map(|copy| copy.file.0.read());
        let [mut in_history, mut in_journal] = bytes.each_ref().map(|bytes| LooseRows::of(bytes));
        let ids = [in_snapshot.store, in_history.store, in_journal.store];
        // Two files outvote a third that was swapped in.
        let store = ids[1].filter(|_| ids[1] == ids[2]).or(ids.into_iter().flatten().next());
        (in_snapshot.store, in_history.store, in_journal.store) = (store, store, store);
        let Some(store) = store else { return Ok(None) };

        let mut survivors = Self::default();
        let path = folder.path_of(SNAPSHOT);
        let mut header = header.filter(|header| header.store == store);
        let history_path = folder.path_of(HISTORY);
        survivors.faults.history = history.open(&history_path, ids[1], store).err();
        let db = journal.open(&folder.path_of(JOURNAL), ids[2], store);
        let segments = survivors.take_history(&in_history);

        // A copy of the store that took other writes has the same id, but other tokens. A snapshot
        // that neither history nor the journal knows comes from such a copy.
        let history_agrees =
            header.is_some_and(|header| segments.contains(&header.history.last_segment()));
        let journal_disagrees = db.as_ref().ok().zip(header).is_some_and(|(db, header)| {
            journal::start(db).is_ok_and(|start| journal::check_start(db, start, &header).is_err())
        });
        let mut fault = None;
        if journal_disagrees && !history_agrees {
            (in_snapshot, fault) = (LooseRows::of(&[]), Some(from_another_checkpoint(&path)));
        }
        if !survivors.take_ledger(&in_snapshot, &in_history) {
            let fault = fault.or_else(|| snapshot.open(&path, ids[0], store).err());
            (header, survivors.faults.snapshot) = (None, fault.or_else(|| Some(outdated(&path))));
        }
        let last = header.map(|header| header.history.last_segment().number);
        let reaches = |segment| segments.last().is_some_and(|last| last.number >= segment);
        if let Some(last) = last.filter(|_| !history_agrees)
            && ((reaches(last) && survivors.faults.history.is_none())
                || survivors.history_differs())
        {
            (survivors.blocks, survivors.graphs) = Default::default();
            survivors.faults.history = Some(from_another_checkpoint(&history_path));
        }
        // If the snapshot were merely older than the journal, history would have later segments
        // than it counts. Without those, it is the journal that does not belong.
        if journal_disagrees && last.is_some_and(|last| !reaches(last + 1)) {
            survivors.faults.journal = Some(from_another_checkpoint(&folder.path_of(JOURNAL)));
        } else {
            survivors.take_journal(db, &in_journal, header, &path);
        }
        Ok(Some(survivors))
    }

    /// Whether history has an entry that the snapshot should know, and does not.
    fn history_differs(&self) -> bool {
        let Saved { ledger, window, .. } = &self.saved;
        let recent: HashMap<&str, &Message> = window.iter().map(|m| (m.id(), m)).collect();
        self.records().take_while(|record| record.position <= ledger.count).any(|record| {
            !ledger.ids.contains(record.message.parsed_id())
                || recent.get(record.message.id()).is_some_and(|m| **m != record.message)
        })
    }

    /// Takes the snapshot's ledger, unless it is unreadable or older than history's first one.
    /// Returns whether it was the snapshot's.
    fn take_ledger(&mut self, snapshot: &LooseRows, history: &LooseRows) -> bool {
        let ledger = |rows: &LooseRows, kind| decode_ledger(&rows.only(kind)?).ok();
        let age = |saved: &Saved| (saved.ledger.base.position, saved.ledger.base.entries);
        self.saved = ledger(history, Kind::FirstLedger).unwrap_or_default();
        let Some(saved) =
            ledger(snapshot, Kind::Ledger).filter(|saved| age(saved) >= age(&self.saved))
        else {
            return false;
        };
        let window = snapshot.only(Kind::Window).and_then(|bytes| decode_messages(&bytes).ok());
        let floor = snapshot.only(Kind::Floor).and_then(|bytes| decode_graph(&bytes).ok());
        self.floor = floor.filter(|_| window.is_some());
        self.saved = Saved { window: window.unwrap_or_default(), ..saved };
        true
    }

    /// A segment that an interrupted checkpoint left is as true as any other, so all count.
    /// Returns those whose index is readable.
    fn take_history(&mut self, history: &LooseRows) -> BTreeSet<SegmentId> {
        let (mut indexes, mut segments) = (BTreeMap::new(), BTreeSet::new());
        for (segment, bytes) in history.whole(Kind::SegmentIndex) {
            let mut index = Index::default();
            if let Ok(token) = index.add(segment, &bytes) {
                segments.insert(SegmentId { number: segment, token });
                let block = index.blocks.front().map(|block| block.location.digest);
                let digest = block.or(index.graphs.front().map(|graph| graph.location.digest));
                indexes.insert((segment, digest), index);
            }
        }
        for (&Version { number: segment, digest, .. }, data) in history.versions(Kind::SegmentData)
        {
            let stretches = data.stretches();
            let Some(index) = indexes.get(&(segment, Some(digest))) else {
                stretches
                    .iter()
                    .for_each(|part| self.search(&part.bytes, segment == 0 && part.offset == 0));
                continue;
            };
            self.blocks.extend(index.blocks.iter().filter_map(|block| {
                let bytes = span_of(&stretches, &block.location.span)?;
                Some(FoundBlock {
                    first_position: *block.summary.positions.start(),
                    bytes: bytes.to_vec(),
                })
            }));
            self.graphs.extend(index.graphs.iter().filter_map(|graph| {
                let bytes = span_of(&stretches, &graph.location.span)?.to_vec();
                Some(FoundGraph { position: graph.position, cut: graph.cut.clone(), bytes })
            }));
        }
        self.blocks.sort_by_key(|block| block.first_position);
        self.graphs.sort_by_key(|graph| (graph.cut.is_some(), graph.position));
        segments
    }

    /// Finds the blocks in a stretch of a segment that has lost its index.
    fn search(&mut self, bytes: &[u8], starts_with_base: bool) {
        let (mut at, mut first_block) = (0, bytes.len());
        while at < bytes.len() {
            let block = decode_start::<Block>(&bytes[at..]).ok();
            match block.and_then(|(block, len)| Some((block.load().ok()?.first()?.position, len))) {
                Some((first, len)) => {
                    self.blocks.push(FoundBlock {
                        first_position: first,
                        bytes: bytes[at..at + len].to_vec(),
                    });
                    (first_block, at) = (first_block.min(at), at + len);
                }
                None => at += 1,
            }
        }
        if starts_with_base {
            self.graphs.push(FoundGraph {
                position: 0,
                cut: None,
                bytes: bytes[..first_block].into(),
            });
        }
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

    /// Every readable entry, by ascending position.
    pub(crate) fn records(&self) -> impl Iterator<Item = Record> {
        let archived =
            self.blocks.iter().flat_map(|block| decode_block(&block.bytes).unwrap_or_default());
        let mut last = 0;
        archived.chain(self.tail.records.iter().cloned()).filter(move |record| {
            let is_new = record.position > last;
            last = last.max(record.position);
            is_new
        })
    }
}

fn outdated(snapshot: &Path) -> Error {
    Error::damaged(snapshot, "the ledger", "it is older than the other files")
}

fn from_another_checkpoint(file: &Path) -> Error {
    Error::damaged(file, "its start", "it comes from another checkpoint than the other files")
}
