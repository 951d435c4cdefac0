//! What a store reports through the `log` crate.

use std::sync::Mutex;

use log::{Level, LevelFilter, Log, Metadata, Record};
use scenelog::{Retention, Store};

use crate::support::{Place, tick, unscheduled};

struct Lines(Mutex<Vec<(Level, String)>>);

impl Log for Lines {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        self.0.lock().unwrap().push((record.level(), record.args().to_string()));
    }

    fn flush(&self) {}
}

#[test]
fn recovery_checkpoints_prunes_and_their_failures_are_logged_with_the_path() {
    static LINES: Lines = Lines(Mutex::new(Vec::new()));
    log::set_logger(&LINES).unwrap();
    log::set_max_level(LevelFilter::Info);
    let first = Place::new();
    let writer = unscheduled().open(&first.path).unwrap();
    writer.append_batch((1..=5).map(tick)).unwrap();

    let place = first.killed();
    let store = unscheduled().open(&place.path).unwrap();
    std::fs::create_dir(place.path.join("snapshot.new")).unwrap();
    store.checkpoint().unwrap_err();
    store.prune(Retention::entries(2)).unwrap_err();
    std::fs::remove_dir(place.path.join("snapshot.new")).unwrap();
    store.checkpoint().unwrap();
    store.prune(Retention::entries(2)).unwrap();
    std::fs::remove_file(place.path.join("journal.redb")).unwrap();
    drop(store);
    Store::open(&place.path).unwrap_err();

    log::set_max_level(LevelFilter::Off);
    let (path, mut lines) = (format!("{:?}", place.path), LINES.0.lock().unwrap().clone());
    lines.retain(|(_, text)| text.starts_with(&path));
    let expected = [
        (Level::Info, "recovered 5 entries"),
        (Level::Warn, "a checkpoint failed"),
        (Level::Warn, "a prune failed"),
        (Level::Info, "checkpointed at entry 5"),
        (Level::Info, "pruned 3 entries and kept 2"),
        (Level::Error, "takes no more writes"),
        (Level::Error, "closing failed"),
        (Level::Error, "opening failed"),
    ];
    assert_eq!(lines.len(), expected.len(), "{lines:#?}");
    for ((level, text), (expected_level, part)) in lines.iter().zip(expected) {
        assert!(*level == expected_level && text.contains(part), "{level}: {text}");
    }
}
