//! Entries, past graphs and pruning.

use scenelog::{ChangeKind, Error, Message, Note, Operation, Options, PruneStop, Retention, Store};

use crate::support::{Place, count, eventually, files, ids, message, model, stored, tick};

/// 9,000 ticks in history, and 10 in the journal.
fn long_store(place: &Place) -> Store {
    let store = place.open();
    for first in [1, 3001, 6001] {
        store.append_batch((first..first + 3000).map(tick)).unwrap();
        store.checkpoint().unwrap();
    }
    store.append_batch((9001..=9010).map(tick)).unwrap();
    store
}

#[test]
fn entries_stream_from_saved_position_as_of_the_call() {
    let place = Place::new();
    let store = long_store(&place);
    let positions = |entries: scenelog::Entries| -> Vec<u64> {
        entries.map(|entry| entry.unwrap().position).collect()
    };
    assert_eq!(positions(store.entries(2999..3002)), [2999, 3000, 3001]);
    assert_eq!(positions(store.entries(9000..=9001)), [9000, 9001]);
    assert_eq!(positions(store.entries(0..2)), [1]);
    assert!(store.entries(..0).chain(store.entries(9011..)).next().is_none());
    let earlier = store.entries(..);
    store.append(tick(9011)).unwrap();
    store.prune(Retention::entries(0)).unwrap();
    assert!(positions(earlier).into_iter().eq(1..=9010));
}

#[test]
fn the_past_is_found_by_position_and_by_time() {
    let place = Place::new();
    let store = long_store(&place);
    for position in [0, 1, 2999, 3000, 3001, 8999, 9005, 9010] {
        assert_eq!(count(&store.graph_at(position).unwrap()), position);
        assert_eq!(count(&store.graph_at_time(position as f64 + 0.5).unwrap()), position);
    }
    assert_eq!(store.position_at_time(f64::INFINITY).unwrap(), 9010);
    assert!(matches!(store.position_at_time(f64::NAN), Err(Error::Malformed(_))));
    assert!(matches!(store.graph_at(9011), Err(Error::OutOfRange { entries: 9010, .. })));

    let kinds = |from, to| store.diff(from, to).unwrap().into_iter().map(|c| (c.kind(), c.key));
    assert!(
        kinds(0, 1).eq([(ChangeKind::Added, "box".into()), (ChangeKind::Changed, "scene".into())])
    );
    assert!(kinds(9010, 5).eq([(ChangeKind::Changed, "box".into())]));
}

#[test]
fn pruning_to_nothing_keeps_ids_clocks_and_duplicate_detection() {
    let place = Place::new();
    let store = long_store(&place);
    let free = Message::new("free", "b", Default::default(), 3, 3.0, []).unwrap();
    store.append(free.clone()).unwrap();
    let before = store.info();
    let report = store.prune(Retention::entries(0)).unwrap();
    assert_eq!((report.folded, report.kept, report.stopped_by), (9011, 0, None));
    store.close().unwrap();

    let store = place.open();
    let info = store.info();
    assert_eq!((info.entries, info.folded, info.earliest_position), (9011, 9011, 9011));
    assert_eq!((info.have, info.vector_clock), (before.have, before.vector_clock));
    assert_eq!((stored(&store), count(&store.graph())), (vec![], 9010));
    assert!(store.append_batch([tick(5), free]).unwrap().iter().all(|r| r.is_duplicate()));
    assert!(matches!(store.append(message("a", 5, 10_000, [])), Err(Error::Conflict { .. })));
    assert!(matches!(store.graph_at(9010), Err(Error::Pruned { .. })));
    assert!(matches!(store.graph_at_time(50.0), Err(Error::Pruned { .. })));

    let mut session = store.session("a").unwrap();
    assert_eq!(session.undo().unwrap(), None);
    session.edit(Operation::number_add("box", "count", 1)).unwrap();
    let receipt = session.commit().unwrap().unwrap();
    assert_eq!((receipt.message.id(), receipt.message.lamport_time()), ("a:9011", 9011));
    assert_eq!(receipt.position, Some(9012));
}

#[test]
fn a_message_that_depends_on_pruned_history_is_stored_and_says_so() {
    let store = Store::in_memory().unwrap();
    store
        .append_batch([tick(1), message("a", 2, 5, [Operation::number_set("box", "x", 1)])])
        .unwrap();
    store.prune(Retention::entries(0)).unwrap();
    let ops = [Operation::number_set("box", "x", 2), Operation::number_add("box", "count", 1)];
    let late = store.append(message("b", 1, 2, ops)).unwrap();
    assert_eq!((late.behind_base, late.notes), (true, vec![(0, Note::Superseded)]));
    let undo = store.append(message("b", 2, 9, [Operation::meta_undo("a:1")])).unwrap();
    assert_eq!((undo.behind_base, undo.notes), (false, vec![(0, Note::TargetFolded)]));
    assert_eq!(count(&store.graph()), 2);
}

#[test]
fn a_prune_stops_at_an_unacknowledged_entry_unless_told_otherwise() {
    let store = Store::in_memory().unwrap();
    let mut me = store.session("me").unwrap();
    store.append(tick(1)).unwrap();
    me.edit(Operation::number_add("box", "count", 1)).unwrap();
    me.commit().unwrap();
    store.append(tick(3)).unwrap();
    let report = store.prune(Retention::entries(0)).unwrap();
    assert!(
        matches!(report.stopped_by, Some(PruneStop::Unacknowledged { id, .. }) if id == "me:1")
    );
    assert_eq!((report.folded, ids(&me.outbox().unwrap())), (1, vec!["me:1"]));
    assert_eq!(store.prune(Retention::entries(0).fold_unacknowledged()).unwrap().folded, 2);
    assert_eq!((me.outbox().unwrap(), count(&store.graph())), (vec![], 3));
}

#[test]
fn a_prune_never_parts_an_undo_from_a_target_that_stays() {
    let store = Store::in_memory().unwrap();
    store.append_batch([tick(1), message("b", 1, 2, [Operation::meta_undo("a:4")])]).unwrap();
    store.append_batch([3, 4, 5].map(tick)).unwrap();
    let report = store.prune(Retention::entries(2)).unwrap();
    assert!(matches!(report.stopped_by, Some(PruneStop::HeldBack { id, .. }) if id == "a:4"));
    assert_eq!(ids(&stored(&store)), ["b:1", "a:4", "a:5"]);
    assert_eq!(store.prune(Retention::entries(1)).unwrap().stopped_by, None);
    assert_eq!((ids(&stored(&store)), count(&store.graph())), (vec!["a:5"], 3));
}

#[test]
fn prunes_amid_late_writes_lose_nothing() {
    let place = Place::new();
    let store = place.open();
    store.append(tick(1)).unwrap();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for n in 2..=300 {
                let time = if n % 20 == 0 { 2 } else { n };
                store.append(message("a", n, time, tick(n).ops())).unwrap();
            }
        });
        while !writer.is_finished() {
            store.prune(Retention::entries(3)).unwrap();
        }
    });
    let graph = store.graph();
    store.close().unwrap();
    assert!(count(&graph) == 300 && place.open().graph() == graph);
}

/// `SCENELOG_UPDATES=1000000` is the long form.
#[test]
fn updates_to_one_node_level_off_under_retention() {
    let tenth = crate::support::setting("SCENELOG_UPDATES", 50_000) / 10;
    let place = Place::new();
    let options = Options::new().checkpoint_entries(2000).retention(Retention::entries(1000));
    let (mut rng, mut sizes) = (fastrand::Rng::with_seed(1), Vec::new());
    let mut pose = |n| {
        let op = Operation::vector3_set("scene", "position", [rng.f64(), rng.f64(), rng.f64()]);
        message("a", n, n, [op])
    };
    let mut last = Vec::new();
    for round in 0..10 {
        let store = options.open(&place.path).unwrap();
        last = (1..=tenth).map(|n| pose(round * tenth + n)).collect();
        last.chunks(500).for_each(|batch| _ = store.append_batch(batch.to_vec()).unwrap());
        eventually(|| store.position() - store.info().folded < 4000);
        store.checkpoint().unwrap();
        store.close().unwrap();
        sizes.push(files(&place.path).values().map(Vec::len).sum::<usize>());
    }
    assert!(sizes.iter().all(|size| *size < 2 * sizes[0]), "{sizes:?}");
    assert!(place.open().graph() == model::graph(&last));
}
