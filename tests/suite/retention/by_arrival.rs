//! A prune keeps what it was to keep within reach.

use fastrand::Rng;
use scenelog::{Message, Operation, Options, PruneStop, Retention, Store};

use crate::support::{Place, message, model, random, setting, stored, tick, unscheduled};

fn last(count: u64) -> Retention {
    Retention::entries(count)
}

fn held_back(stop: Option<PruneStop>) -> (String, u64) {
    match stop {
        Some(PruneStop::HeldBack { id, entries, .. }) => (id, entries),
        other => panic!("{other:?}"),
    }
}

/// A hundred ticks, and then a message that sorts second.
fn with_late(op: Operation) -> Store {
    let store = Store::in_memory().unwrap();
    store.append_batch((1..=100).map(tick).chain([message("late", 1, 1, [op])])).unwrap();
    store
}

#[test]
fn a_late_message_on_a_node_of_its_own_costs_nothing() {
    let store = with_late(Operation::node_insert("lamp", "Light"));
    let before = Vec::from_iter((91..=101).map(|position| store.graph_at(position).unwrap()));
    let report = store.prune(last(10)).unwrap();
    assert_eq!((report.folded, report.kept, report.stopped_by), (91, 10, None));
    assert!((91..=101).map(|position| store.graph_at(position).unwrap()).eq(before));
    assert!(store.take_warnings().is_empty());
}

#[test]
fn a_late_set_holds_nothing_back() {
    let store = with_late(Operation::number_set("box", "gain", 7));
    let before = store.graph_at(95).unwrap();
    let report = store.prune(last(10)).unwrap();
    assert_eq!((report.kept, report.stopped_by, store.graph_at(95).unwrap()), (10, None, before));
    assert_eq!(store.graph().property("box", "gain"), Some(&7.into()));
}

#[test]
fn a_late_message_holds_back_what_sorts_after_it_on_its_node_until_it_is_old_itself() {
    let store = with_late(Operation::number_multiply("box", "count", 7));
    let report = store.prune(last(10)).unwrap();
    assert_eq!((report.folded, held_back(report.stopped_by)), (1, ("late:1".into(), 90)));
    store.append_batch((101..=110).map(tick)).unwrap();
    let (graph, report) = (store.graph(), store.prune(last(10)).unwrap());
    assert_eq!((report.kept, report.stopped_by, store.graph_at(111).unwrap()), (10, None, graph));
}

#[test]
fn an_undo_that_stays_holds_its_target_back() {
    let store = Store::in_memory().unwrap();
    store.append_batch((1..=20).map(tick)).unwrap();
    store.append(message("b", 1, 21, [Operation::meta_undo("a:11")])).unwrap();
    let report = store.prune(last(5)).unwrap();
    assert_eq!((report.folded, held_back(report.stopped_by)), (10, ("b:1".into(), 6)));
    assert_eq!(store.graph_at(20).unwrap(), model::graph(&Vec::from_iter((1..=20).map(tick))));
}

#[test]
fn an_undo_that_sorts_before_its_target_goes_when_the_target_does() {
    let ops = [Operation::meta_undo("a:11"), Operation::number_multiply("box", "count", 7)];
    let all = Vec::from_iter([message("b", 1, 5, ops)].into_iter().chain((1..=20).map(tick)));
    let store = Store::in_memory().unwrap();
    store.append_batch(all.clone()).unwrap();
    let report = store.prune(last(10)).unwrap();
    assert_eq!((report.folded, held_back(report.stopped_by)), (5, ("a:11".into(), 6)));
    let report = store.prune(last(9)).unwrap();
    assert_eq!((report.kept, report.stopped_by), (9, None));
    assert_eq!(store.graph_at(12).unwrap(), model::graph(&all[..12]));
}

#[test]
fn a_writer_that_always_lags_on_its_own_node_does_not_stop_retention() {
    let store = Options::new().retention(last(100)).in_memory().unwrap();
    let mut all = vec![message("slow", 1, 1, [Operation::node_insert("sensor", "Box")])];
    for round in 0..20 {
        all.extend((1..=50).map(|n| tick(50 * round + n)));
        all.push(message("slow", round + 2, round + 2, [Operation::number_add("sensor", "n", 1)]));
        store.append_batch(all[store.position() as usize..].to_vec()).unwrap();
        store.checkpoint().unwrap();
        assert!(store.position() - store.info().folded < 190);
    }
    assert_eq!((store.graph(), store.take_warnings()), (model::graph(&all), Vec::new()));
}

#[test]
fn whatever_the_arrivals_every_entry_that_was_to_be_kept_is_listed_and_has_its_scene() {
    let mut folded = 0;
    for seed in 0..setting("SCENELOG_SEEDS", 12) {
        let (place, rng) = (Place::new(), &mut Rng::with_seed(seed));
        let (messages, store) =
            (random::messages(rng, 120), unscheduled().open(&place.path).unwrap());
        for batch in random::arrivals(rng, &messages).chunks(25) {
            store.checkpoint().unwrap();
            store.append_batch(batch.to_vec()).unwrap();
        }
        let arrived: Vec<Message> = stored(&store);
        for keep in [rng.usize(60..120), rng.usize(5..60), rng.usize(..5)] {
            let report = store.prune(last(keep as u64)).unwrap();
            assert!(report.kept == keep as u64 || report.stopped_by.is_some(), "seed {seed}");
            let copy = place.killed();
            Store::verify(&copy.path).unwrap();
            for store in [&store, &copy.open()] {
                assert!(stored(store).ends_with(&arrived[120 - keep..]), "seed {seed}");
                for position in (120 - keep..=120).step_by(7).chain([120]) {
                    let graph = store.graph_at(position as u64).unwrap();
                    assert!(graph == model::graph(&arrived[..position]), "{seed}, {position}");
                }
            }
        }
        folded += store.info().folded;
        assert_eq!(store.prune(last(0)).unwrap().kept, 0, "seed {seed}");
        assert!(store.graph() == model::graph(&arrived), "seed {seed}");
    }
    assert!(folded > 300, "{folded}");
}
