//! Opening, writing from threads, checkpoints and closing.

pub mod transfer;

pub mod session_ids;

pub mod session;

pub mod logging;

pub mod events;

pub mod deferred_commits;

pub mod backlog;

pub mod samples;

#[cfg(unix)]
pub mod writers;

use std::time::Duration;

use scenelog::{Error, Operation, Options, Store, Value};

use crate::support::{Place, count, eventually, files, message, model, stored, tick, unscheduled};

#[test]
fn handles_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Store, scenelog::Session, scenelog::Events, scenelog::Playback, scenelog::Messages)>(
    );
    let store = Store::in_memory().unwrap();
    let other = store.clone();
    std::thread::spawn(move || other.append(tick(1)).unwrap()).join().unwrap();
    assert_eq!(store.position(), 1);
}

#[test]
fn a_path_that_holds_something_else_is_left_alone() {
    let place = Place::new();
    std::fs::create_dir(&place.path).unwrap();
    std::fs::write(place.path.join("notes.txt"), "mine").unwrap();
    let before = files(&place.path);
    for path in [place.path.clone(), place.path.join("notes.txt")] {
        assert!(matches!(Store::open(&path), Err(Error::NotAStore { .. })));
        assert!(matches!(Store::open_read_only(&path), Err(Error::NotAStore { .. })));
    }
    assert_eq!(files(&place.path), before);
}

#[test]
fn only_a_creating_open_creates() {
    let place = Place::new();
    assert!(matches!(Store::open_read_only(&place.path), Err(Error::NotFound { .. })));
    assert!(matches!(Options::new().create(false).open(&place.path), Err(Error::NotFound { .. })));
    assert!(!place.path.exists());
}

#[test]
fn threads_share_a_store_while_it_checkpoints() {
    let place = Place::new();
    let store = Options::new().checkpoint_entries(100).open(&place.path).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let store = &store;
            scope.spawn(move || {
                for n in 1..=100 {
                    let ops = [Operation::array_push("scene", "order", thread)];
                    let message = message(&format!("t{thread}"), n, n, ops);
                    if thread < 2 {
                        store.append_deferred(message).unwrap();
                    } else {
                        let position = store.append(message).unwrap().position.unwrap();
                        assert!(store.position() >= position);
                    }
                }
            });
        }
    });
    store.close().unwrap();
    let store = place.open();
    assert_eq!(store.position(), 800);
    assert!(store.graph() == model::graph(&stored(&store)));
}

#[test]
fn a_refused_batch_leaves_the_rest_of_its_group_alone() {
    let place = Place::new();
    let store = place.open();
    store.append(tick(1)).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| (2..=200).for_each(|n| _ = store.append(tick(n)).unwrap()));
        for _ in 0..3 {
            scope.spawn(|| {
                for n in 1..=200 {
                    let batch = [message("b", n, n, []), message("a", 1, 1, [])];
                    assert!(matches!(store.append_batch(batch), Err(Error::Conflict { .. })));
                }
            });
        }
    });
    assert!(stored(&store).into_iter().eq((1..=200).map(tick)));
}

#[test]
fn a_deferred_message_is_stored_unasked_and_before_any_later_write() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    store.append_deferred(tick(1)).unwrap();
    eventually(|| store.position() == 1);
    (2..=40_000).for_each(|n| store.append_deferred(tick(n)).unwrap());
    assert!(store.append(tick(1)).unwrap().is_duplicate());
    assert_eq!(count(&place.killed().open().graph()), 40_000);
}

#[test]
fn a_deferred_conflict_is_reported_once_and_costs_no_other_message() {
    let place = Place::new();
    let store = place.open();
    // Which call reports it depends on whether the first copy is still queued.
    let results = [tick(1), message("a", 1, 1, []), tick(2)].map(|m| store.append_deferred(m));
    let errors: Vec<_> =
        results.into_iter().chain([store.flush()]).filter_map(Result::err).collect();
    assert!(matches!(&errors[..], [Error::Conflict { id, .. }] if id == "a:1"));
    store.close().unwrap();
    assert_eq!(stored(&place.open()), [tick(1), tick(2)]);
}

#[test]
fn each_limit_of_the_schedule_brings_a_checkpoint() {
    let mesh = || {
        Operation::new(
            "array.set".parse().unwrap(),
            "box",
            "mesh",
            Value::from(vec![Value::bytes(vec![7; 4 << 20])]),
        )
    };
    let meshes = (2..=6).map(|n| message("a", n, n, [mesh()])).collect();
    for (options, messages) in [
        (unscheduled().checkpoint_entries(10), (2..=10).map(tick).collect()),
        (unscheduled().checkpoint_age(Duration::from_millis(20)), vec![]),
        (Options::new().checkpoint_age(Duration::MAX), meshes),
    ] {
        let place = Place::new();
        let store = options.open(&place.path).unwrap();
        store.append_batch([tick(1)].into_iter().chain::<Vec<_>>(messages)).unwrap();
        eventually(|| store.info().tail_entries == 0);
        assert!(Store::open_read_only(&place.path).unwrap().graph() == store.graph());
    }
}

#[test]
fn close_flushes_and_ends_every_handle() {
    let place = Place::new();
    let store = place.open();
    let other = store.clone();
    store.append_deferred(tick(1)).unwrap();
    store.close().unwrap();
    assert!(matches!(other.append(tick(2)), Err(Error::Closed)));
    assert!(matches!(other.append_deferred(tick(2)), Err(Error::Closed)));
    assert!(matches!(other.flush(), Err(Error::Closed)));
    assert_eq!(count(&other.graph()), 1);
    other.close().unwrap();
    assert_eq!(place.open().position(), 1);
}

#[test]
fn close_amid_writes_keeps_exactly_those_that_succeeded() {
    let place = Place::new();
    let store = place.open();
    let write = |session: &str, deferred: bool| {
        let mut messages = (1..).map(|n| message(session, n, n, []));
        let append =
            |m| if deferred { store.append_deferred(m) } else { store.append(m).map(drop) };
        messages.position(|message| append(message).is_err()).unwrap() as u64
    };
    let written = std::thread::scope(|scope| {
        let writers = [("a", false), ("b", false), ("c", true)];
        let writers = writers.map(|(id, deferred)| (id, scope.spawn(move || write(id, deferred))));
        eventually(|| store.have().len() == 3);
        store.close().unwrap();
        writers.map(|(id, writer)| (id, writer.join().unwrap()))
    });
    assert_eq!(place.open().have(), written.into());
}

#[test]
fn the_files_stay_small_under_many_commits_and_checkpoints() {
    let place = Place::new();
    let store = Options::new().checkpoint_entries(2000).open(&place.path).unwrap();
    let mut largest = 0;
    for round in 0..100 {
        (1..=1000).for_each(|n| store.append_deferred(tick(round * 1000 + n)).unwrap());
        store.flush().unwrap();
        largest = largest.max(store.info().journal_bytes);
    }
    assert!(largest < 4 << 20, "the journal grew to {largest}");
    let size = |suffix| {
        let files = files(&place.path).into_iter().filter(|(name, _)| name.ends_with(suffix));
        files.map(|(_, bytes)| bytes.len()).sum::<usize>()
    };
    store.close().unwrap();
    let before = size(".vol");
    let store = place.open();
    store.prune(scenelog::Retention::entries(10)).unwrap();
    store.close().unwrap();
    assert!(size(".vol") < before / 4, "a prune took history from {before} to {}", size(".vol"));
    // What redb's compaction leaves varies by more than this history takes.
    assert!(size(".redb") < 512 << 10, "the databases take {}", size(".redb"));
}
