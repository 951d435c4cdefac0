//! Which files a store has, what it writes to them, and what a reader beside a writer sees.

pub mod volumes;

pub mod readers;

pub mod large_values;

pub mod folders;

pub mod crash;

pub mod costs;

use scenelog::{Error, Operation, Store};

use self::volumes::named;
use crate::support::{Place, count, eventually, files, message, stored, tick, unscheduled};

#[test]
fn open_creates_missing_folders_and_takes_an_empty_one() {
    let place = Place::new();
    std::fs::create_dir(&place.path).unwrap();
    for path in [place.beside("a/b/c"), place.path.clone()] {
        Store::open(&path).unwrap().append(tick(1)).unwrap();
        assert!(files(&path).keys().eq(["identity", "journal.redb", "snapshot.redb"]));
        let store = Store::open(&path).unwrap();
        assert_eq!((count(&store.graph()), store.info().recovered), (1, false));
    }
}

/// Sets the version in the snapshot's header, by the rules of docs/format.md.
fn set_format(place: &Place, version: u8) {
    let rows = redb::TableDefinition::<(u8, u64, u32), &[u8]>::new("rows");
    let database = redb::Database::open(place.path.join("snapshot.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    let mut table = transaction.open_table(rows).unwrap();
    let mut row = redb::ReadableTable::get(&table, (0, 0, 0)).unwrap().unwrap().value().to_vec();
    row[39] = version;
    for (field, covered) in [(33, 39), (4, 8)] {
        let checksum = crc32fast::hash(&row[covered..]);
        row[field..field + 4].copy_from_slice(&checksum.to_le_bytes());
    }
    table.insert((0, 0, 0), &*row).unwrap();
    drop(table);
    transaction.commit().unwrap();
}

/// The error from each way of opening a store. All must fail, and change no byte.
#[track_caller]
pub fn refusals(place: &Place) -> [Error; 4] {
    let before = files(&place.path);
    let write = Store::open(&place.path).unwrap_err();
    assert!(files(&place.path) == before);
    let [read, verify, salvage] = refusals_to_read(place);
    [write, read, verify, salvage]
}

#[track_caller]
pub fn refusals_to_read(place: &Place) -> [Error; 3] {
    let before = files(&place.path);
    let errors = [
        Store::open_read_only(&place.path).unwrap_err(),
        Store::verify(&place.path).unwrap_err(),
        Store::salvage(&place.path, place.beside("new")).unwrap_err(),
    ];
    assert!(files(&place.path) == before);
    errors
}

#[test]
fn a_newer_format_is_refused_as_such_even_if_its_files_differ() {
    let place = Place::new();
    let store = place.open();
    store.append(tick(1)).unwrap();
    store.checkpoint().and_then(|()| store.close()).unwrap();
    set_format(&place, 200);
    for missing in ["", "history.000001.vol", "journal.redb"] {
        let _ = std::fs::remove_file(place.path.join(missing));
        for error in refusals(&place) {
            assert!(matches!(error, Error::NewerFormat { found: 200, .. }), "{error:?}");
        }
    }
}

#[test]
fn a_reader_sees_a_live_store_and_a_crashed_one_whole() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    store.append_batch((1..=5000).map(tick)).unwrap();
    store.checkpoint().unwrap();
    store.append(tick(5001)).unwrap();

    let beside = Store::open_read_only(&place.path).unwrap();
    assert_eq!((beside.info().beside_writer, stored(&beside).len()), (true, 5001));
    assert!(matches!(beside.append(tick(5002)), Err(Error::ReadOnly)));
    assert!(matches!(beside.append_deferred(tick(5002)), Err(Error::ReadOnly)));
    assert!(matches!(beside.checkpoint(), Err(Error::ReadOnly)));

    let crashed = place.killed();
    let before = files(&crashed.path);
    let reader = Store::open_read_only(&crashed.path).unwrap();
    assert_eq!((reader.info().recovered, stored(&reader).len()), (true, 5001));
    assert!(files(&crashed.path) == before);
    // The reader keeps no writer out, and keeps its own view.
    let writer = crashed.open();
    writer.append_batch((5002..=9000).map(tick)).unwrap();
    writer.checkpoint().unwrap();
    assert_eq!(count(&reader.graph_at(10).unwrap()), 10);
    assert_eq!(stored(&reader).len(), 5001);
    reader.close().unwrap();
}

#[test]
fn a_checkpoint_with_nothing_new_writes_nothing() {
    let place = Place::new();
    let store = place.open();
    store.append(tick(1)).unwrap();
    store.checkpoint().unwrap();
    let snapshot = || std::fs::read(place.path.join("snapshot.redb")).unwrap();
    let before = snapshot();
    store.checkpoint().unwrap();
    assert!(snapshot() == before);
}

#[test]
fn open_reads_no_history_even_after_a_deep_rewind() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    store.append_batch((1..=5000).map(tick)).unwrap();
    store.checkpoint().unwrap();
    store.append(message("b", 1, 6000, [Operation::meta_undo("a:2")])).unwrap();
    eventually(|| store.info().tail_entries == 0);
    store.append(tick(5001)).unwrap();
    let crashed = place.killed();
    let parts = named(&files(&crashed.path), "history");
    assert!(!parts.is_empty());
    parts.iter().for_each(|name| std::fs::write(crashed.path.join(name), "unreadable").unwrap());
    assert_eq!(count(&crashed.open().graph()), 5000);
}
