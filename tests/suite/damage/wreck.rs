//! A specimen with one file changed, and the judgement of what each tool makes of it.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use scenelog::{Entry, Error, Loss, Salvaged, Store, Value, apply_messages};

use super::specimen::{JOURNAL, SNAPSHOT, Specimen, entries, past};
use crate::support::{Place, files, unscheduled};

pub struct Wreck<'a> {
    specimen: &'a Specimen,
    pub place: Place,
    pub file: PathBuf,
    name: String,
}

impl Specimen {
    /// Lays the files out, with `bytes` for the one called `name`; `None` leaves it out.
    pub fn with(&self, name: &str, bytes: Option<&[u8]>) -> Wreck<'_> {
        let place = Place::new();
        fs::create_dir(&place.path).unwrap();
        for (file, own) in &self.files {
            if let Some(bytes) = if file == name { bytes } else { Some(&**own) } {
                fs::write(place.path.join(file), bytes).unwrap();
            }
        }
        Wreck { specimen: self, file: place.path.join(name), place, name: name.into() }
    }

    pub fn with_flip(&self, name: &str, offset: usize, bit: usize) -> Wreck<'_> {
        let mut bytes = self.files[name].clone();
        bytes[offset] ^= 1 << bit;
        self.with(name, Some(&bytes))
    }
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
        let listed = entries(&store).map(|all| assert!(all == self.specimen.entries, "entries"));
        listed.and(past(&store).map(|past| assert!(past == self.specimen.past, "a wrong past")))
    }

    /// The place of the damage, which must be in the changed file. Of a snapshot that does not fit
    /// the journal, no reader can tell which of the two is wrong, so the error names both.
    #[track_caller]
    fn place_of(&self, error: Error) -> String {
        let text = error.to_string();
        let (file, place) = blame(error);
        let names_both =
            self.name == SNAPSHOT && file.ends_with(JOURNAL) && text.contains(SNAPSHOT);
        assert!(file == self.file || names_both, "{} is not named: {text}", self.name);
        place
    }

    /// The place of the damage, if verify notices any. It must notice all that a reader does.
    pub fn read(&self) -> Option<String> {
        let read = self.judge(Store::open_read_only(&self.place.path));
        let [read, verified] = [read, Store::verify(&self.place.path).map(drop)]
            .map(|outcome| outcome.err().map(|error| self.place_of(error)));
        assert!(read.is_none() || verified.is_some(), "verify misses {read:?}");
        verified
    }

    /// As `read`, for a writer. If it refuses to open, it must have changed nothing.
    pub fn write(self) -> Option<String> {
        let before = files(&self.place.path);
        let opened = unscheduled().open(&self.place.path);
        assert!(opened.is_ok() || files(&self.place.path) == before, "a refused open wrote");
        self.judge(opened).err().map(|error| self.place_of(error))
    }

    /// Does all three. Returns whether the damage was noticed.
    pub fn try_all(self) -> bool {
        let is_noticed = self.read().is_some();
        let losses = self.salvage().1.losses;
        assert!(self.write().is_none() || is_noticed, "verify misses what a writer notices");
        assert!(losses.is_empty() || is_noticed);
        is_noticed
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

        let by_id = HashMap::<_, _>::from_iter(found.iter().map(|e| (e.message.id(), e)));
        let (kept, gone): (Vec<&Entry>, Vec<_>) =
            self.specimen.entries.iter().partition(|e| by_id.contains_key(e.message.id()));
        assert_eq!(kept.len(), found.len(), "an entry was made up");
        for (old, new) in kept.iter().map(|old| (old, by_id[old.message.id()])) {
            assert!(old.message == new.message, "entry {} has changed", old.position);
            let is_same = (old.ack, &old.description) == (new.ack, &new.description);
            assert!(is_same || !losses.is_empty());
        }
        let is_sorted = kept.iter().map(|old| by_id[old.message.id()].position).is_sorted();
        assert!(is_sorted || losses.iter().any(|loss| loss.cause.contains("arrival order")));
        let in_journal = self.name == JOURNAL;
        for entry in &gone {
            let is_listed = losses.iter().any(|loss| match &loss.positions {
                Some(positions) => positions.contains(&entry.position),
                None => in_journal && kept.last().is_none_or(|last| entry.position > last.position),
            });
            assert!(is_listed, "entry {} is gone, but not in {losses:?}", entry.position);
        }
        if losses.is_empty() {
            assert!(past(&store).unwrap() == self.specimen.past, "the past has changed unreported");
        }
        if store.graph() != self.specimen.graph && (!in_journal || gone.is_empty()) {
            assert!(self.name.starts_with("values"), "a wrong graph: {losses:?}");
            self.judge_without_values(&store, losses);
        }
        (store, report)
    }

    /// The scene must be that of the entries that are not lost, but for null in place of values.
    fn judge_without_values(&self, store: &Store, losses: &[Loss]) {
        let lost = losses.iter().filter(|loss| loss.cause.ends_with("lost"));
        let lost = Vec::from_iter(lost.flat_map(|loss| loss.positions.clone()).flatten());
        let counts = |entry: &&Entry| entry.deleted_at.is_none() && !lost.contains(&entry.position);
        let mut messages =
            Vec::from_iter(self.specimen.entries.iter().filter(counts).map(|e| &e.message));
        messages.sort_by_key(|m| (m.lamport_time(), m.session_id(), m.id()));
        let expected = apply_messages(&self.specimen.past[0], messages).unwrap();
        let (graph, null) = (store.graph(), Value::from([Value::Null]));
        let is_told = losses.iter().any(|loss| loss.cause.contains("null"));
        for path in ["trail", "visits", "mesh", "frame", "last"] {
            let [found, expected] = [&graph, &expected].map(|graph| graph.property("scene", path));
            assert!(found == expected || (found == Some(&null) && is_told), "{path}: {losses:?}");
        }
    }
}
