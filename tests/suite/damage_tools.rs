//! The tools for the bad day: verify, backup and salvage.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use scenelog::{
    ClientState, Error, JournalEntry, Operation, Options, Retention, SceneGraph, Snapshot, Store,
    Value, apply_messages,
};

use crate::damage::{CLOSED, KILLED};
use crate::damage_specimen::{HISTORY, JOURNAL, SNAPSHOT, Specimen, entries, step};
use crate::support::{Place, count, eventually, files, ids, message, stored, tick, unscheduled};

#[test]
fn verify_passes_a_closed_or_killed_store_and_changes_no_byte() {
    for specimen in [&*CLOSED, &KILLED] {
        let path = &specimen.with("", None).place;
        let verified = Store::verify(&path.path).unwrap();
        assert_eq!(verified.entries, specimen.entries.last().unwrap().position);
        assert_eq!(verified.bytes as usize, specimen.files.values().map(Vec::len).sum::<usize>());
        assert!(!verified.beside_writer && files(&path.path) == specimen.files);
    }
}

#[test]
fn beside_a_writer_verify_checks_the_last_checkpoint_and_salvage_refuses() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    store.append(tick(1)).unwrap();
    store.checkpoint().unwrap();
    store.append(tick(2)).unwrap();
    let verified = Store::verify(&place.path).unwrap();
    assert_eq!((verified.entries, verified.beside_writer), (1, true));
    let refusal = Store::salvage(&place.path, place.beside("new"));
    assert!(matches!(refusal, Err(Error::Locked { path, .. }) if path == place.path));
}

#[test]
fn a_locked_history_is_reported_with_the_folder() {
    let place = Place::new();
    place.open().append(tick(1)).unwrap();
    let _other = redb::Database::open(place.path.join(HISTORY)).unwrap();
    let refusal = place.open().checkpoint();
    assert!(matches!(refusal, Err(Error::Locked { path, .. }) if path == place.path));
}

#[test]
fn salvage_needs_a_store_and_an_unused_path() {
    let (place, wreck) = (Place::new(), CLOSED.with(JOURNAL, None));
    let source = &wreck.place.path;
    assert!(matches!(Store::salvage(&place.path, place.beside("x")), Err(Error::NotFound { .. })));
    assert!(matches!(Store::verify(&place.path), Err(Error::NotFound { .. })));
    assert!(matches!(Store::salvage(source, source), Err(Error::AlreadyExists { .. })));
    assert!(Store::salvage(source, source.join("x")).is_err() && !source.join("x").exists());
    for name in [SNAPSHOT, HISTORY] {
        std::fs::write(source.join(name), "nothing of use").unwrap();
    }
    assert!(matches!(Store::salvage(source, &place.path), Err(Error::Damaged { .. })));
    assert!(!place.path.exists());
}

#[test]
fn salvage_of_a_sound_store_is_a_copy() {
    let wreck = KILLED.with("", None);
    let (store, report) = wreck.salvage();
    assert!(report.losses.is_empty() && entries(&store).unwrap() == KILLED.entries);
}

#[test]
fn without_its_snapshot_a_store_loses_only_older_outboxes() {
    let wreck = CLOSED.with(SNAPSHOT, None);
    let (store, report) = wreck.salvage();
    assert_eq!(report.losses.len(), 1);
    assert!(report.losses[0].to_string().contains("the file is missing, so outboxes"));
    assert_eq!(ids(&store.session("own").unwrap().outbox().unwrap()), ["own:3"]);
    assert_eq!((store.info().folded, store.have().get("a")), (5, 70));
    assert!(store.append(step(1, 100)).unwrap().is_duplicate());
}

#[test]
fn without_its_snapshot_an_imported_store_keeps_its_base_and_undo_marks() {
    let graph = apply_messages(&SceneGraph::new(), [&tick(1)]).unwrap();
    let mut state = ClientState::new("a", Snapshot::new(graph));
    state.journal = [2, 3].map(tick).map(JournalEntry::new).into();
    state.journal[0].deleted_at = Some(9.0);
    let place = Place::new();
    let specimen = Specimen::closed(&place, Store::import(&place.path, state).unwrap().store);
    let wreck = specimen.with(SNAPSHOT, None);
    let (store, _) = wreck.salvage();
    assert!(count(&store.graph()) == 2 && entries(&store).unwrap() == specimen.entries);
}

#[test]
fn without_its_journal_a_store_goes_back_to_its_checkpoint() {
    let wreck = CLOSED.with(JOURNAL, None);
    let (store, report) = wreck.salvage();
    assert_eq!(store.graph(), CLOSED.with("", None).place.open().graph_at(73).unwrap());
    assert!(report.losses[0].cause.contains("any entries after 73 are lost"));
}

#[test]
fn without_its_history_a_store_keeps_its_scene_and_its_recent_entries() {
    let wreck = CLOSED.with(HISTORY, None);
    let (store, _) = wreck.salvage();
    assert!(stored(&store).len() > 32);
    assert_eq!((store.position(), store.have().get("a")), (78, 70));
    assert_eq!(ids(&store.session("own").unwrap().outbox().unwrap()), ["own:2", "own:3"]);
    assert!(store.append(step(10, 100)).unwrap().is_duplicate());
    store.undo_for("a").unwrap().unwrap();
}

/// Six checkpoints of 50 entries, and a flipped bit in entry 60 wherever history has it.
fn with_a_bad_second_block(step: impl Fn(u64) -> scenelog::Message) -> (Specimen, Vec<u8>) {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    for first in (1..300).step_by(50) {
        store.append_batch((first..first + 50).map(&step)).unwrap();
        store.checkpoint().unwrap();
    }
    let specimen = Specimen::closed(&place, store);
    let (mut bytes, mut rng) = (specimen.files[HISTORY].clone(), fastrand::Rng::with_seed(60));
    let noise = Vec::from_iter((0..200).map(|_| rng.u8(..)));
    let has_noise = |at: &usize| noise.chunks(20).any(|part| bytes[*at..].starts_with(part));
    let places = Vec::from_iter((0..bytes.len()).filter(has_noise));
    places.into_iter().for_each(|at| bytes[at] ^= 1);
    (specimen, bytes)
}

#[test]
fn lost_entries_that_still_show_are_folded_with_as_few_others_as_can_be() {
    let (mut specimen, history) = with_a_bad_second_block(|n| step(n, 200));
    let wreck = specimen.with(HISTORY, Some(&history));
    let (store, report) = wreck.salvage();
    let folded = store.info().folded;
    assert!((100..=150).contains(&folded), "{folded}");
    assert_eq!((report.entries, &report.losses[0].positions), (300, &Some(1..=folded)));
    assert_eq!(
        store.graph_at(200).unwrap(),
        specimen.with("", None).place.open().graph_at(200).unwrap()
    );

    // Without the snapshot there is no scene to keep, so every readable entry stays.
    specimen.files.remove(SNAPSHOT);
    let place = specimen.with(HISTORY, Some(&history)).place;
    let report = Store::salvage(&place.path, place.beside("new")).unwrap();
    assert_eq!(Store::verify(place.beside("new")).unwrap().entries, 250);
    assert!(report.losses.iter().any(|loss| loss.positions == Some(51..=100)));
}

#[test]
fn lost_entries_that_no_longer_show_cost_no_others_and_can_be_sent_again() {
    let overwritten = |n| message("a", n, n, &step(n, 200).ops()[1..]);
    let (specimen, history) = with_a_bad_second_block(overwritten);
    let wreck = specimen.with(HISTORY, Some(&history));
    let (store, report) = wreck.salvage();
    assert_eq!((report.entries, &report.losses[0].positions), (250, &Some(51..=100)));
    assert_eq!(store.have().get("a"), 50);
    store.append_batch((51..=100).map(overwritten)).unwrap();
    assert_eq!((store.have().get("a"), store.graph()), (300, specimen.graph.clone()));
}

#[test]
fn a_value_that_holds_a_store_s_file_is_not_taken_for_rows() {
    let place = Place::new();
    let store = place.open();
    store.append(tick(1)).unwrap();
    let journal = Value::bytes(files(&place.path).remove(JOURNAL).unwrap());
    let other = Place::new();
    let store = other.open();
    store.append(message("b", 1, 1, [Operation::array_push("scene", "files", journal)])).unwrap();
    let specimen = Specimen::closed(&other, store);
    assert_eq!(specimen.with_flip(JOURNAL, 0, 0).salvage().1.entries, 1);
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
