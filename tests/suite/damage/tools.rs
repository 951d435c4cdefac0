//! The tools for the bad day: verify and backup, and what salvage refuses.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use scenelog::{Error, Options, Retention, Store};

use super::specimen::{CLOSED, JOURNAL, LEGACY, MIGRATED, all};
use crate::support::{Place, count, eventually, files, stored, tick, unscheduled};

#[test]
fn verify_passes_a_closed_or_killed_store_and_changes_no_byte() {
    for specimen in all() {
        let path = &specimen.with("", None).place;
        let verified = Store::verify(&path.path).unwrap();
        assert_eq!(verified.entries, specimen.entries.last().unwrap().position);
        let counted = specimen.files.iter().filter(|(name, _)| !name.starts_with("feed."));
        assert_eq!(verified.bytes as usize, counted.map(|(_, bytes)| bytes.len()).sum::<usize>());
        assert!(!verified.beside_writer && files(&path.path) == specimen.files);
    }
}

#[test]
fn beside_a_writer_verify_checks_every_entry_and_salvage_refuses() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    store.append(tick(1)).unwrap();
    store.checkpoint().unwrap();
    store.append(tick(2)).unwrap();
    let verified = Store::verify(&place.path).unwrap();
    assert_eq!((verified.entries, verified.beside_writer), (2, true));
    let refusal = Store::salvage(&place.path, place.beside("new"));
    assert!(matches!(refusal, Err(Error::Locked { path, .. }) if path == place.path));
}

#[test]
fn a_locked_journal_is_reported_with_the_folder() {
    let place = MIGRATED.with("", None).place;
    let _other = redb::Database::open(place.path.join(JOURNAL)).unwrap();
    let refusal = Store::open(&place.path);
    assert!(matches!(refusal, Err(Error::Locked { path, .. }) if path == place.path));
}

#[test]
fn a_migrated_store_neither_locks_its_old_history_nor_needs_it_for_a_checkpoint() {
    let place = MIGRATED.with("", None).place;
    let store = place.open();
    assert_eq!(stored(&store).len(), MIGRATED.entries.len());
    let _other = redb::Database::open(place.path.join(LEGACY)).unwrap();
    store.checkpoint().unwrap();
}

#[test]
fn salvage_needs_a_store_and_an_unused_path() {
    let (place, wreck) = (Place::new(), CLOSED.with(JOURNAL, None));
    let source = &wreck.place.path;
    assert!(matches!(Store::salvage(&place.path, place.beside("x")), Err(Error::NotFound { .. })));
    assert!(matches!(Store::verify(&place.path), Err(Error::NotFound { .. })));
    assert!(matches!(Store::salvage(source, source), Err(Error::AlreadyExists { .. })));
    assert!(Store::salvage(source, source.join("x")).is_err() && !source.join("x").exists());
    for name in files(source).keys() {
        std::fs::write(source.join(name), "nothing of use").unwrap();
    }
    assert!(matches!(Store::salvage(source, &place.path), Err(Error::Damaged { .. })));
    assert!(!place.path.exists());
}

#[test]
fn a_backup_during_writes_checkpoints_and_prunes_is_an_exact_prefix() {
    let place = Place::new();
    let options = Options::new().checkpoint_entries(20).retention(Retention::entries(100));
    let store = options.open(&place.path).unwrap();
    let (acknowledged, done) = (AtomicU64::new(0), AtomicBool::new(false));
    let copies = std::thread::scope(|scope| {
        scope.spawn(|| {
            for first in (1..).step_by(3).take_while(|_| !done.load(SeqCst)) {
                store.append_batch((first..first + 3).map(tick)).unwrap();
                acknowledged.store(first + 2, SeqCst);
            }
        });
        let copy = |round: u64| {
            eventually(|| acknowledged.load(SeqCst) > 50 * round);
            let (least, path) = (acknowledged.load(SeqCst), place.beside(&round.to_string()));
            (least, store.backup(&path), path)
        };
        let copies: Vec<_> = (0..10).map(copy).collect();
        done.store(true, SeqCst);
        copies
    });
    for (least, position, path) in copies {
        let (position, copy) = (position.unwrap(), Store::open_read_only(&path).unwrap());
        assert!(position >= least && position % 3 == 0);
        assert_eq!(
            (Store::verify(&path).unwrap().entries, count(&copy.graph())),
            (position, position)
        );
        assert_eq!(stored(&copy), Vec::from_iter((copy.info().folded + 1..=position).map(tick)));
    }
    assert!(store.info().folded > 0);
}
