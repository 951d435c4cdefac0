//! Copying a damaged store's redb files into memory, and deciding which store the folder holds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::loose::{LooseRows, read_all};
use super::volumes::{FoundVolumes, names_in, store_in};
use crate::error::{Error, Result};
use crate::storage::files::snapshot::{check_format, read_format};
use crate::storage::files::stored::decode;
use crate::storage::io::db::file_error;
use crate::storage::io::memory::MemoryFile;
use crate::storage::io::names::{HISTORY, JOURNAL, SNAPSHOT};
use crate::storage::io::{Access, Db, File, Folder, Kind, Mode, Volumes};
use crate::storage::manifest::Manifest;
use crate::storage::migrations::format1::read::history_name;

/// A file in memory; empty if it cannot be read.
struct FileCopy {
    path: PathBuf,
    file: Arc<MemoryFile>,
    fault: Option<Error>,
}

impl FileCopy {
    fn of(folder: &Folder, name: &str) -> Self {
        let path = folder.path_of(name);
        let read = |file| read_all(&file).map_err(|error| file_error(&path, error));
        match folder.open(name, Access::Read).and_then(read) {
            Ok(bytes) => Self { path, file: Arc::new(MemoryFile::from(bytes)), fault: None },
            Err(error) => Self { path, file: Arc::default(), fault: Some(error) },
        }
    }
}

/// A redb file, and the rows that a search finds in it.
pub(crate) struct SearchedFile<'a> {
    copy: &'a FileCopy,
    pub(crate) rows: LooseRows<'a>,
    /// The store that its first row names.
    claims: Option<u64>,
}

impl<'a> SearchedFile<'a> {
    fn new(copy: &'a FileCopy, bytes: &'a [u8]) -> Self {
        let rows = LooseRows::of(bytes);
        Self { copy, claims: rows.store, rows }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.copy.path
    }

    pub(crate) fn exists(&self) -> bool {
        self.copy.fault.is_none()
    }

    /// Checks the pages, and that its rows are the store's.
    pub(crate) fn open(&self) -> Result<Db> {
        self.copy.fault.clone().map_or(Ok(()), Err)?;
        if self.claims.is_some() && self.claims != self.rows.store {
            return Err(Error::damaged(self.path(), "its start", "it belongs to another store"));
        }
        let (file, store) = (self.copy.file.clone() as File, self.rows.store.unwrap_or_default());
        Db::open(self.path(), &file, Mode::OfflineReader, store)
    }

    pub(crate) fn of_another_checkpoint(&self) -> Error {
        let cause = "it comes from another checkpoint than the other files";
        Error::damaged(self.path(), "its start", cause)
    }

    pub(super) fn outdated(&self) -> Error {
        Error::damaged(self.path(), "the ledger", "it is older than the other files")
    }
}

/// The files of one store. Rows and chunks of any other store are ignored.
pub(super) struct Files<'a> {
    pub(super) snapshot: SearchedFile<'a>,
    pub(super) journal: SearchedFile<'a>,
    /// `history.redb`, which only a store that was once in format 1 has.
    pub(super) legacy: SearchedFile<'a>,
    pub(super) volumes: FoundVolumes,
}

/// Calls `work` with the files in `folder`. `None` if no file says which store it belongs to.
pub(super) fn with_files<T>(
    folder: &Folder,
    work: impl FnOnce(&Files) -> Result<T>,
) -> Result<Option<T>> {
    let [snapshot, journal] = [SNAPSHOT, JOURNAL].map(|name| FileCopy::of(folder, name));
    let bytes = [&snapshot, &journal].map(|copy| copy.file.0.read());
    let mut snapshot = SearchedFile::new(&snapshot, &bytes[0]);
    let mut journal = SearchedFile::new(&journal, &bytes[1]);
    let header = snapshot.rows.only(Kind::SnapshotHeader).unwrap_or_default();
    if let Ok(format) = read_format(folder, &header) {
        check_format(folder, format)?;
    }
    let legacy = FileCopy::of(folder, &history_name(folder, &header));
    let legacy = FileCopy { path: folder.path_of(HISTORY), ..legacy };
    let bytes = legacy.file.0.read();
    let mut legacy = SearchedFile::new(&legacy, &bytes);

    let names = names_in(folder)?;
    let of_history = names.iter().filter_map(|name| store_in(folder, *name)).chain(legacy.claims);
    let Some(store) = majority_store(&snapshot, &journal, of_history.collect()) else {
        return Ok(None);
    };
    for file in [&mut snapshot, &mut journal, &mut legacy] {
        file.rows.store = Some(store);
    }
    let volumes = FoundVolumes { registry: Volumes::new(folder, store, 1, None), names };
    work(&Files { snapshot, journal, legacy, volumes }).map(Some)
}

/// The store that most files name, so that they outvote one that was swapped in. The snapshot wins a
/// tie, unless it lists volumes and the folder has none.
fn majority_store(
    snapshot: &SearchedFile,
    journal: &SearchedFile,
    others: Vec<u64>,
) -> Option<u64> {
    let lists_any = |bytes: Vec<u8>| decode::<Manifest>(&bytes).is_ok_and(|m| m.next > 1);
    let is_foreign = others.is_empty() && snapshot.rows.only(Kind::Manifest).is_some_and(lists_any);
    let favourite = if is_foreign { journal.claims } else { snapshot.claims };
    let mut votes = BTreeMap::<u64, usize>::new();
    for store in others.iter().copied().chain(snapshot.claims).chain(journal.claims) {
        *votes.entry(store).or_default() += 1;
    }
    let rank = |(store, count): &(u64, usize)| {
        (*count, Some(*store) == favourite, Some(*store) != journal.claims)
    };
    Some(votes.into_iter().max_by_key(rank)?.0)
}
