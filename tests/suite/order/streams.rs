//! `append_stream`, with streams that are long enough to be merged.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use scenelog::{Appended, DictForm, Error, Message, Note, Operation, Options, Retention, Store};

use crate::support::{Place, files, message, model, stored, unscheduled};

/// More than one batch.
pub const LONG: usize = 20_000;

/// Sets and adds on three nodes, so that the order matters.
fn replica(session: &str, count: usize) -> Vec<Message> {
    let entry = |n: u64| {
        let key = ["x", "y", "z"][n as usize % 3];
        let op = match n {
            ..=3 => Operation::node_insert(key, "Box"),
            _ if n.is_multiple_of(7) => Operation::number_set(key, "n", n),
            _ => Operation::number_add(key, "n", session.len() as u64),
        };
        message(session, n, n, [op])
    };
    (1..=count as u64).map(entry).collect()
}

pub static OURS: LazyLock<Vec<Message>> = LazyLock::new(|| replica("ours", LONG + 5000));
pub static THEIRS: LazyLock<Vec<Message>> = LazyLock::new(|| replica("theirs", LONG));

fn ours(place: &Place, options: Options) -> Store {
    let store = options.open(&place.path).unwrap();
    store.append_batch(OURS.iter().cloned()).unwrap();
    store.checkpoint().unwrap();
    store
}

fn stream(messages: &[Message]) -> impl Iterator<Item = scenelog::Result<Message>> {
    messages.iter().cloned().map(Ok)
}

fn counts(appended: Appended) -> [u64; 4] {
    [appended.stored, appended.duplicates, appended.skipped_operations, appended.behind_base]
}

/// It has exactly our messages and then these, also after a kill.
#[track_caller]
fn assert_has(place: &Place, store: &Store, theirs: &[Message]) {
    let (all, killed) = ([&OURS[..], theirs].concat(), place.killed());
    assert!(store.graph() == model::graph(&all) && stored(store) == all);
    assert_eq!(Store::verify(&killed.path).unwrap().entries, all.len() as u64);
}

#[test]
fn a_merge_counts_and_notes_what_receipts_would() {
    let (place, mut notes) = (Place::new(), Vec::new());
    let store = ours(&place, unscheduled());
    let stray = message("stray", 1, 9, [Operation::number_add("nobody", "n", 1)]);
    let new = [&THEIRS[..], &[stray]].concat();
    let given = [&OURS[..10], &new, &THEIRS[..5]].concat();
    let appended = store.append_stream_with(stream(&given), |message, index, note| {
        notes.push((message.id().to_owned(), index, note));
    });
    assert_eq!(counts(appended.unwrap()), [LONG as u64 + 1, 15, 1, 0]);
    assert!(matches!(&notes[..], [(id, 0, Note::Skipped(_))] if id == "stray:1"), "{notes:?}");
    assert_has(&place, &store, &new);
    assert_eq!(counts(store.append_stream(stream(&new)).unwrap()), [0, LONG as u64 + 1, 0, 0]);
}

#[test]
fn what_comes_before_a_fault_is_stored() {
    let (place, good) = (Place::new(), &THEIRS[..LONG - 100]);
    let store = ours(&place, unscheduled());
    let faulty = stream(good).chain([Message::from_json("{}")]).chain(stream(&THEIRS));
    assert!(matches!(store.append_stream(faulty), Err(Error::Malformed(_))));
    assert_has(&place, &store, good);
}

#[test]
fn what_comes_before_a_conflict_is_stored() {
    let (place, good) = (Place::new(), &THEIRS[..LONG - 100]);
    let store = ours(&place, unscheduled());
    let other = message("ours", 9, 9, [Operation::node_remove("x")]);
    let given = [&OURS[..3], good, &[other], &THEIRS].concat();
    let error = store.append_stream(stream(&given)).unwrap_err();
    assert!(matches!(error, Error::Conflict { index, .. } if index == 3 + good.len()), "{error:?}");
    assert_has(&place, &store, good);
}

#[test]
fn a_panic_in_the_stream_is_the_callers_own() {
    let (place, good) = (Place::new(), &THEIRS[..LONG - 100]);
    let store = ours(&place, unscheduled());
    let panicking = stream(good).chain(std::iter::from_fn(|| panic!("mine")));
    let panic = catch_unwind(AssertUnwindSafe(|| store.append_stream(panicking))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"mine"));
    assert_has(&place, &store, good);
    store.append(THEIRS[LONG - 1].clone()).unwrap();
}

#[test]
fn a_stream_can_read_its_store_but_not_write_to_it() {
    let (place, other) = (Place::new(), Store::in_memory().unwrap());
    let store = ours(&place, unscheduled());
    let last = std::iter::once_with(|| {
        assert_eq!(store.graph_at(3)?.nodes().count(), 4);
        other.append(OURS[0].clone())?;
        let refusals = [
            store.append(OURS[0].clone()).map(drop),
            store.append_deferred(THEIRS[0].clone()),
            store.append_stream([]).map(drop),
            store.undo_for("ours").map(drop),
            store.checkpoint(),
            store.close(),
        ];
        assert!(refusals.iter().all(|one| matches!(one, Err(Error::WithinStream))), "{refusals:?}");
        Ok(THEIRS[LONG - 1].clone())
    });
    store.append_stream(stream(&THEIRS[..LONG - 1]).chain(last)).unwrap();
    assert_has(&place, &store, &THEIRS);
}

#[test]
fn a_crash_in_a_merge_costs_no_other_writer_an_entry_even_without_the_snapshot() {
    let (place, mut killed) = (Place::new(), None);
    let store = ours(&place, unscheduled());
    let own = message("other", 1, 99_999, [Operation::node_insert("mine", "Box")]);
    let (more, all) = (replica("more", LONG), [&OURS[..], std::slice::from_ref(&own)].concat());
    let last = std::iter::from_fn(|| {
        std::thread::scope(|scope| scope.spawn(|| store.append(own.clone())).join().unwrap())
            .unwrap();
        killed = Some(place.killed());
        None
    });
    store.append_stream(stream(&THEIRS).chain(stream(&more)).chain(last)).unwrap();
    assert!(stored(&store) == [&all[..], &THEIRS, &more].concat());

    let killed = killed.unwrap();
    assert!(stored(&Store::open_read_only(&killed.path).unwrap()) == all);
    std::fs::remove_file(killed.path.join("snapshot.redb")).unwrap();
    Store::salvage(&killed.path, killed.beside("new")).unwrap();
    assert!(stored(&Store::open(killed.beside("new")).unwrap()) == all);
}

#[test]
fn a_stream_may_wait_for_a_thread_that_writes_more_than_a_checkpoint_holds() {
    let place = Place::new();
    let store = ours(&place, Options::new().checkpoint_entries(100));
    let (sender, receiver) = std::sync::mpsc::sync_channel(0);
    let own = |n| message("other", n, 99_999 + n, [Operation::number_add("scene", "n", 1)]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (sender, (most, rest)) = (sender, THEIRS.split_at(LONG - 10));
            most.iter().for_each(|message| sender.send(Ok(message.clone())).unwrap());
            for (n, message) in (0..).zip(rest) {
                store.append_batch((1000 * n + 1..=1000 * n + 1000).map(own)).unwrap();
                sender.send(Ok(message.clone())).unwrap();
            }
        });
        assert_eq!(store.append_stream(receiver).unwrap().stored, LONG as u64);
    });
    assert!(
        store.position() == 2 * LONG as u64 + 15_000
            && store.graph() == model::graph(&stored(&store))
    );
}

#[test]
fn a_long_run_of_late_inserts_is_merged() {
    let (store, insert) = (Store::in_memory().unwrap(), |session: &str, n: u64| {
        message(session, n, n, [Operation::node_insert(format!("{session}{n}"), "Box")])
    });
    store.append_batch((1..=LONG as u64).map(|n| insert("a", n))).unwrap();
    let late = Vec::from_iter((1..=2000).map(|n| insert("b", n)));
    assert!(store.needs_replay(&late) && !store.needs_replay(&late[..10]));
}

#[test]
fn a_merge_stays_within_a_limit_on_size() {
    let (place, limit, mut rng) = (Place::new(), 16 << 20, fastrand::Rng::with_seed(1));
    let store = ours(&place, Options::new().retention(Retention::bytes(limit)));
    let size = || {
        let entries = std::fs::read_dir(&place.path).unwrap().flatten();
        entries.flat_map(|entry| entry.metadata()).map(|file| file.len()).sum::<u64>()
    };
    let heavy = (1..=1000).map(|n| {
        assert!(size() <= limit, "{:?}", files(&place.path).keys());
        let mut noise = vec![0; 30_000];
        rng.fill(&mut noise);
        Ok(message(
            "camera",
            n,
            n + 3,
            [Operation::array_set("x", "frame", [scenelog::Value::bytes(noise)])],
        ))
    });
    assert_eq!(store.append_stream(heavy).unwrap().stored, 1000);
    assert!(size() <= limit && store.info().folded > 0);
}
