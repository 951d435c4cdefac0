//! The way to a later format, tried with made-up ones that differ only in their version.

use std::cell::RefCell;
use std::path::Path;

use super::*;
use crate::storage::codec::encode_graph;
use crate::storage::files::snapshot;
use crate::storage::io::folder::Lock;
use crate::storage::io::names::SNAPSHOT;
use crate::storage::io::os::RealDisk;
use crate::{Message, Store, VectorClock};

thread_local! {
    static CALLS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

fn read<const FORMAT: u32>(
    folder: &Folder,
    snapshot: SnapshotFile,
    journal: Option<IdleJournal>,
) -> Result<Option<Opened>> {
    assert_eq!(snapshot.format, FORMAT);
    CALLS.with_borrow_mut(|calls| calls.push(format!("read {FORMAT}")));
    recovery::read(folder, snapshot, journal)
}

fn step<const FORMAT: u32>(folder: &Folder, _: &Lock) -> Result<()> {
    let rival = folder.open(JOURNAL, Access::Read)?;
    assert!(folder.try_lock_shared(&rival)?.is_none(), "the step runs without the lock");
    CALLS.with_borrow_mut(|calls| calls.push(format!("step {FORMAT}")));
    let found = SnapshotFile::open(folder)?;
    let (mut header, (saved, floor)) = (found.header()?, found.contents()?);
    assert_eq!(header.format + 1, FORMAT);
    header.format = FORMAT;
    snapshot::prepare(folder, &header, &saved, &encode_graph(&floor))?;
    snapshot::publish(folder)
}

const LATER: [Format; 3] = [
    Format { read: read::<1>, step: None },
    Format { read: read::<2>, step: Some(step::<2>) },
    Format { read: read::<3>, step: Some(step::<3>) },
];

fn folder(path: &Path) -> Folder {
    Folder::new(Arc::new(RealDisk), path).unwrap()
}

/// Has one entry in its snapshot, and one in its journal.
fn store() -> tempfile::TempDir {
    let place = tempfile::tempdir().unwrap();
    let store = Store::open(&place).unwrap();
    for n in 1..=2 {
        store.checkpoint().unwrap();
        store
            .append(Message::new(format!("a:{n}"), "a", VectorClock::new(), n, 0.0, []).unwrap())
            .unwrap();
    }
    place
}

/// The format, and the calls since the last time.
fn summary(opened: Opened) -> (u32, String) {
    assert_eq!((opened.saved.ledger.count, opened.tail.unwrap().commit.records.len()), (1, 1));
    (opened.format, CALLS.take().join(", "))
}

#[test]
fn a_reader_takes_a_store_as_it_is_and_a_writer_takes_each_step_once_under_the_lock() {
    for (stops, last_calls) in [(&[3][..], "read 1, step 2, step 3"), (&[2, 3], "read 2, step 3")] {
        let place = store();
        let read = || summary(Formats(&LATER).for_reading(&folder(place.path())).unwrap());
        let write =
            |known| summary(Formats(&LATER[..known]).for_writing(&folder(place.path())).unwrap().0);
        let snapshot = || std::fs::read(place.path().join(SNAPSHOT)).unwrap();
        let before = snapshot();
        assert_eq!(read(), (1, "read 1".into()));
        assert!(snapshot() == before);

        let migrated = Vec::from_iter(stops.iter().map(|known| write(*known)));
        assert_eq!(migrated.last().unwrap(), &(3, last_calls.into()));
        assert_eq!((read(), write(3)), ((3, "read 3".into()), (3, String::new())));
        let refusal = Store::open(&place);
        assert!(matches!(refusal, Err(Error::NewerFormat { found: 3, supported: 1, .. })));
    }
}

#[test]
fn a_store_that_is_damaged_or_has_a_writer_is_not_migrated() {
    let place = store();
    let migrate = || Formats(&LATER).for_writing(&folder(place.path())).map(drop);
    let writer = Store::open(&place).unwrap();
    assert!(matches!(migrate(), Err(Error::Locked { .. })));
    drop(writer);
    std::fs::write(place.path().join(JOURNAL), [7; 5000]).unwrap();
    assert!(matches!(migrate(), Err(Error::Damaged { .. })));
    assert_eq!(CALLS.take(), ["read 1"]);
}
