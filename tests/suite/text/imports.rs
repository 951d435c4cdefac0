//! Replicas that start from a snapshot, with or without the ids of its texts.

use fastrand::Rng;
use scenelog::{DictForm, JournalEntry, Message, Operation, Retention, Session, Snapshot, Store};

use super::cases::{merged, set};
use super::{delete, init, insert, note, replicas, write};
use crate::support::{Place, message, setting};

#[test]
fn a_replica_that_starts_from_a_snapshot_knows_its_characters() {
    let [mut old] = replicas(["a"], init("hello"));
    write(&mut old, insert(5, " wide world"));
    write(&mut old, delete(5, 5));
    let start = |snapshot: Snapshot| {
        let store = Store::in_memory().unwrap();
        store.init_from_server(snapshot, []).unwrap();
        store.session("b").unwrap()
    };
    let snapshot = old.store().snapshot();
    let mut new = start(Snapshot::from_json(&snapshot.to_json()).unwrap());
    // vuer's has the text alone. Edits then go by position, which is right while they take turns.
    let mut bare = start(through_vuer(&old));

    let ours = write(&mut old, insert(0, "Oh, "));
    new.receive(ours.clone()).unwrap();
    let theirs = write(&mut new, delete(9, 6));
    new.receive(write(&mut old, insert(7, "l"))).unwrap();
    old.receive(theirs).unwrap();
    assert_eq!([note(&old.graph()), note(&new.graph())], ["Oh, helllo"; 2]);

    let [mut old] = [start(snapshot)].map(|session| session.store().session("c").unwrap());
    bare.receive(write(&mut old, delete(3, 4))).unwrap();
    old.receive(write(&mut bare, delete(0, 2))).unwrap();
    old.receive(write(&mut bare, insert(1, "-"))).unwrap();
    assert_eq!([note(&old.graph()), note(&bare.graph())], ["l-orld"; 2]);
    assert_eq!([&new, &bare].map(|it| it.store().info().divergences.len()), [0, 1]);
}

/// The snapshot of `session`'s store as vuer passes it on, without `texts`.
fn through_vuer(session: &Session) -> Snapshot {
    let mut snapshot = session.store().snapshot();
    snapshot.graph = DictForm::from_json(&snapshot.graph.to_json()).unwrap();
    snapshot
}

#[test]
fn a_replica_that_lacks_the_ids_of_an_imported_text_says_so_however_the_edit_arrives() {
    let [mut old] = replicas(["a"], init("hello"));
    write(&mut old, insert(5, " world"));
    let (snapshot, edit) = (through_vuer(&old), write(&mut old, insert(0, "Oh, ")));
    // Enough that the edit is late for the window, and that a stream of them is merged.
    let filler = || Operation::node_remove("absent").with_value("-".repeat(10_000));
    let many = |name| (1..=3000).map(move |n| message(name, n, 10 + n, [filler()]));
    let ways: [&dyn Fn(&Store); 5] = [
        &|store| {
            write(&mut store.session("b").unwrap(), insert(11, "!"));
            store.prune(Retention::entries(0).fold_unacknowledged()).unwrap();
            let (id, clock) = (edit.id(), edit.clock().clone());
            store
                .append(Message::new(id, "a", clock, 9, 0.0, edit.ops().to_vec()).unwrap())
                .unwrap();
        },
        &|store| drop(store.append(edit.clone()).unwrap()),
        &|store| {
            drop(
                store
                    .init_from_server(snapshot.clone(), [JournalEntry::new(edit.clone())])
                    .unwrap(),
            )
        },
        &|store| {
            store.append_batch(many("b")).unwrap();
            store.checkpoint().unwrap();
            store.append(edit.clone()).unwrap();
        },
        &|store| {
            store.append_batch(many("b")).unwrap();
            store.checkpoint().unwrap();
            store.append_stream([edit.clone()].into_iter().chain(many("c")).map(Ok)).unwrap();
        },
    ];
    for (index, way) in ways.iter().enumerate() {
        let place = Place::new();
        let store = place.open();
        store.init_from_server(snapshot.clone(), []).unwrap();
        way(&store);
        let killed = place.killed();
        store.checkpoint().unwrap();
        store.close().unwrap();
        for store in [place.open(), killed.open()] {
            let found = store.info().divergences;
            let found = Vec::from_iter(found.iter().map(|it| (it.kind(), it.id(), it.messages())));
            assert_eq!(found, [("text", Some("a:3"), 1)], "{index}");
        }
    }
}

/// A session on a replica that starts from what vuer makes of `from`'s snapshot.
fn joined(from: &Session, name: &str) -> Session {
    let store = Store::in_memory().unwrap();
    store.init_from_server(through_vuer(from), []).unwrap();
    store.session(name).unwrap()
}

#[test]
fn the_others_take_the_ids_that_an_importer_derives() {
    for names in [["b", "c"], ["c", "b"]] {
        let [mut a] = replicas(["a"], init("hello"));
        write(&mut a, insert(5, " world"));
        let [mut b, mut c] = names.map(|name| joined(&a, name));
        let edits = [write(&mut b, insert(0, "Oh, ")), write(&mut c, delete(5, 6))];
        for session in [&a, &b, &c] {
            edits.iter().for_each(|edit| drop(session.store().append(edit.clone()).unwrap()));
            assert_eq!(note(&session.graph()), "Oh, hello");
        }
        let edits = [write(&mut a, insert(2, "h")), write(&mut b, delete(4, 1))];
        for session in [&a, &b, &c] {
            session.store().append_batch(edits.clone()).unwrap();
            assert_eq!(note(&session.graph()), "Ohh, ello");
            assert_eq!(session.store().info().divergences, []);
        }
    }
}

#[test]
fn replicas_that_join_through_vuer_agree_or_report() {
    let mut agreed = 0;
    let runs = setting("SCENELOG_RUNS", 200);
    for seed in 0..runs {
        let (mut rng, mut letters) = (Rng::with_seed(seed), ('\u{100}'..).map(String::from));
        let mut all = Vec::from(replicas(["0"], init("hello")));
        for _ in 0..5 {
            if rng.bool() {
                all.push(joined(&all[rng.usize(..all.len())], &all.len().to_string()));
            }
            let mut edits = Vec::new();
            for session in all.iter_mut() {
                for _ in 0..rng.usize(..3) {
                    let at = rng.usize(..=note(&session.graph()).chars().count());
                    let op = if rng.u8(..3) > 0 {
                        insert(at, letters.next().unwrap())
                    } else {
                        delete(at, 2)
                    };
                    edits.push(write(session, op));
                }
            }
            all.iter()
                .for_each(|session| drop(session.store().append_batch(edits.clone()).unwrap()));
        }
        if all.iter().all(|session| session.store().info().divergences.is_empty()) {
            assert!(
                all.iter().all(|session| note(&session.graph()) == note(&all[0].graph())),
                "{seed}"
            );
            agreed += u64::from(all.len() > 1);
        }
    }
    assert!(agreed > runs / 50, "{agreed}");
}

#[test]
fn replicas_that_import_one_text_without_ids_report_nothing() {
    // The longer text is stored as a large value.
    for rest in [String::new(), ".".repeat(20_000)] {
        let [origin] = replicas(["vuer"], set(&format!("hello world{rest}")));
        let places = [(); 3].map(|()| Place::new());
        let [mut a, mut b, c] = [0, 1, 2].map(|index| {
            places[index].open().init_from_server(through_vuer(&origin), []).unwrap();
            places[index].open().session(index.to_string()).unwrap()
        });
        let typed = [insert(0, "Oh"), insert(2, ", "), delete(1, 1)].map(|op| write(&mut a, op));
        write(&mut b, delete(5, 6));
        // An edit may come before the characters that it names.
        typed.into_iter().rev().for_each(|message| drop(b.receive(message).unwrap()));
        assert_eq!(merged(&[&a, &b, &c]), format!("O, hello{rest}"));
        write(&mut a, set("new"));
        write(&mut b, insert(1, "!"));
        write(&mut b, insert(4, "?"));
        merged(&[&a, &b, &c]);
        assert!([a, b, c].iter().all(|it| it.store().info().divergences.is_empty()));
    }
}
