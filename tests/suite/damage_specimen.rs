//! Stores to damage, and the judgement of what each tool then makes of one.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use scenelog::{Entry, Error, Message, Operation, Retention, Salvaged, SceneGraph, Store, Value};

use crate::support::{Place, files, message, unscheduled};

pub const JOURNAL: &str = "journal.redb";
pub const SNAPSHOT: &str = "snapshot.redb";
pub const HISTORY: &str = "history.redb";
pub const FILES: [&str; 3] = [JOURNAL, SNAPSHOT, HISTORY];

/// Message `n` adds its number to a text, so that no loss is without effect. `noise` bytes of it
/// do not compress.
pub fn step(n: u64, noise: usize) -> Message {
    let mut rng = fastrand::Rng::with_seed(n);
    let noise = Value::bytes(Vec::from_iter((0..noise).map(|_| rng.u8(..))));
    let ops = [
        Operation::string_concat("scene", "trail", format!("{n} ")),
        Operation::array_set("scene", "load", [noise, "-".repeat(1700).into()]),
    ];
    message("a", n, n, ops)
}

pub fn entries(store: &Store) -> Result<Vec<Entry>, Error> {
    store.entries(..).collect()
}

/// A store's files, and what they hold.
#[derive(Clone)]
pub struct Specimen {
    pub files: BTreeMap<String, Vec<u8>>,
    pub entries: Vec<Entry>,
    pub graph: SceneGraph,
}

impl Specimen {
    /// As a kill would leave `store`.
    pub fn killed(place: &Place, store: &Store) -> Self {
        Self { entries: entries(store).unwrap(), graph: store.graph(), files: files(&place.path) }
    }

    pub fn closed(place: &Place, store: Store) -> Self {
        let open = Self::killed(place, &store);
        store.close().unwrap();
        Self { files: files(&place.path), ..open }
    }

    /// Open, with a pruned base, undone and unacknowledged entries, three segments and a tail.
    pub fn varied(place: &Place) -> Store {
        let store = unscheduled().open(&place.path).unwrap();
        let append = |from, to| store.append_batch((from..=to).map(|n| step(n, 100))).unwrap();
        append(1, 20);
        store.prune(Retention::entries(15)).unwrap();
        append(21, 65);
        store.append(message("b", 1, 65, [Operation::meta_undo("a:60")])).unwrap();
        store.checkpoint().unwrap();
        append(66, 70);
        let mut session = store.session("own").unwrap();
        for round in 0..3 {
            session.edit(Operation::number_add("scene", "edits", 1)).unwrap();
            session.commit_with("count").unwrap();
            if round == 1 {
                store.checkpoint().unwrap();
            }
        }
        store.ack("own:1").unwrap();
        (80..84).for_each(|n| drop(store.append(step(n, 100)).unwrap()));
        store.clone()
    }

    /// Lays the files out, with `bytes` for the one called `name`; `None` leaves it out.
    pub fn with(&self, name: &'static str, bytes: Option<&[u8]>) -> Wreck<'_> {
        let place = Place::new();
        fs::create_dir(&place.path).unwrap();
        for (file, own) in &self.files {
            if let Some(bytes) = if file == name { bytes } else { Some(&**own) } {
                fs::write(place.path.join(file), bytes).unwrap();
            }
        }
        Wreck { specimen: self, file: place.path.join(name), place }
    }

    pub fn with_flip(&self, name: &'static str, offset: usize, bit: usize) -> Wreck<'_> {
        let mut bytes = self.files[name].clone();
        bytes[offset] ^= 1 << bit;
        self.with(name, Some(&bytes))
    }
}

/// A specimen with one file changed.
pub struct Wreck<'a> {
    specimen: &'a Specimen,
    pub place: Place,
    pub file: PathBuf,
}

/// The file and the place that an error names.
#[track_caller]
pub fn blame(error: Error) -> (PathBuf, String) {
    match error {
        Error::Damaged { file, place, .. } => (file, place),
        other => panic!("not reported as damage: {other}"),
    }
}

impl Wreck<'_> {
    /// Whatever a store shows must be right.
    fn judge(&self, opened: Result<Store, Error>) -> Result<(), Error> {
        let store = opened?;
        assert!(store.graph() == self.specimen.graph, "a wrong graph");
        assert!(entries(&store)? == self.specimen.entries, "wrong entries");
        Ok(())
    }

    /// The file and place of the damage, if a reader notices any. Verify must notice it too.
    pub fn read(&self) -> Option<(PathBuf, String)> {
        let read = self.judge(Store::open_read_only(&self.place.path)).err().map(blame);
        let verified = Store::verify(&self.place.path).err().map(blame);
        assert!(read.is_none() || verified.is_some(), "verify misses {read:?}");
        verified
    }

    /// As `read`, for a writer. If it refuses to open, it must have changed nothing.
    pub fn write(self) -> Option<(PathBuf, String)> {
        let before = files(&self.place.path);
        let opened = unscheduled().open(&self.place.path);
        assert!(opened.is_ok() || files(&self.place.path) == before, "a refused open wrote");
        self.judge(opened).err().map(blame)
    }

    /// The new store must be sound, hold nothing that the old one did not, and lack nothing that
    /// the report does not list.
    pub fn salvage(&self) -> (Store, Salvaged) {
        let (before, path) = (files(&self.place.path), self.place.beside("salvaged"));
        let report = Store::salvage(&self.place.path, &path).unwrap();
        assert!(files(&self.place.path) == before, "salvage changed its source");
        assert_eq!(Store::verify(&path).unwrap().entries, report.entries);
        let store = Store::open(&path).unwrap();
        let (losses, found) = (&report.losses, entries(&store).unwrap());
        assert!(losses.iter().all(|loss| loss.file == self.file), "{losses:?}");
        if losses.is_empty() {
            let same = |a: &Entry, b: &Entry| (&a.message, a.ack) == (&b.message, b.ack);
            assert!(found.iter().all(|a| self.specimen.entries.iter().any(|b| same(a, b))));
        }
        let in_journal = self.file.ends_with(JOURNAL);
        let last = found
            .iter()
            .filter_map(|a| self.specimen.entries.iter().find(|b| a.message == b.message));
        let last = Vec::from_iter(last.map(|entry| entry.position));
        assert_eq!(last.len(), found.len(), "an entry was made up");
        assert!(last.is_sorted(), "the order changed");
        for entry in self.specimen.entries.iter().filter(|entry| !last.contains(&entry.position)) {
            let is_listed = losses.iter().any(|loss| match &loss.positions {
                Some(positions) => positions.contains(&entry.position),
                None => in_journal && Some(&entry.position) > last.last(),
            });
            assert!(is_listed, "entry {} is gone, but not in {losses:?}", entry.position);
        }
        let is_whole = found.len() == self.specimen.entries.len();
        assert!(store.graph() == self.specimen.graph || (in_journal && !is_whole), "{losses:?}");
        (store, report)
    }
}
