//! The graph depends only on the set of stored messages.

use std::collections::HashSet;

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use scenelog::{Error, Message, Note, Operation, Retention, SceneGraph, Skip, Store, VectorClock};

use crate::support::{Place, count, message, model, random, setting, stored, tick, unscheduled};

#[derive(Clone, Copy, Debug)]
enum Step {
    Append(usize),
    Defer(usize),
    Checkpoint,
    Reopen,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        4 => Just(Step::Append(1)),
        4 => (2..40usize).prop_map(Step::Append),
        1 => (1..10usize).prop_map(Step::Defer),
        3 => Just(Step::Checkpoint),
        1 => Just(Step::Reopen),
    ];
    prop::collection::vec(step, 1..60)
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: setting("SCENELOG_CASES", 24) as u32,
        rng_seed: RngSeed::Fixed(setting("SCENELOG_SEED", 1)),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..ProptestConfig::default()
    }
}

/// Takes `steps`, checking the graph after each. Returns the store and what it took, in order.
fn run(place: &Place, seed: u64, steps: &[Step]) -> (Store, Vec<Message>) {
    let mut rng = Rng::with_seed(seed);
    let messages = random::messages(&mut rng, 250);
    let mut arrivals = random::arrivals(&mut rng, &messages).into_iter();
    let open = || unscheduled().open(&place.path).unwrap();
    let (mut store, mut taken, mut seen) = (open(), Vec::new(), HashSet::new());
    for step in steps {
        let mut take = |message: &Message| {
            let is_new = seen.insert(message.id().to_owned());
            taken.extend(is_new.then(|| message.clone()));
            is_new.then_some(taken.len() as u64)
        };
        match *step {
            Step::Append(count) => {
                for receipt in store.append_batch(arrivals.by_ref().take(count)).unwrap() {
                    assert_eq!(receipt.position, take(&receipt.message));
                }
            }
            Step::Defer(count) => {
                for message in arrivals.by_ref().take(count) {
                    take(&message);
                    store.append_deferred(message).unwrap();
                }
                store.flush().unwrap();
            }
            Step::Checkpoint => store.checkpoint().unwrap(),
            Step::Reopen => {
                store.close().unwrap();
                store = open();
            }
        }
        assert!(store.graph() == model::graph(&taken), "after {step:?}");
    }
    (store, taken)
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_arrival_order_gives_the_model_s_graph_entries_and_past(seed: u64, steps in steps()) {
        let place = Place::new();
        let (store, taken) = run(&place, seed, &steps);
        assert!(stored(&store) == taken);
        let undone = model::undone(&model::sorted(&taken));
        for entry in store.entries(..).map(Result::unwrap) {
            assert_eq!(entry.deleted_at, undone.get(entry.message.id()).copied());
        }
        let from = seed as usize % (taken.len() + 1);
        let mut before = store.graph_at(from as u64).unwrap();
        assert!(before == model::graph(&taken[..from]));
        for frame in store.playback(from as u64).unwrap().take(30).map(Result::unwrap) {
            let position = frame.entry.position;
            assert!(frame.graph == model::graph(&taken[..position as usize]), "at {position}");
            assert!(frame.graph == store.graph_at(position).unwrap(), "at {position}");
            let changed: Vec<_> = before.diff(&frame.graph).into_iter().map(|c| c.key).collect();
            assert_eq!(frame.changed_keys, changed);
            before = frame.graph;
        }
    }

    #[test]
    fn a_prune_changes_no_graph_that_can_still_be_built(seed: u64, steps in steps()) {
        let place = Place::new();
        let (store, taken) = run(&place, seed, &steps);
        let (have, count) = (store.have(), taken.len() as u64);
        let keep = seed % (count + 1);
        let report = store.prune(Retention::entries(keep)).unwrap();
        assert_eq!(report.folded + report.kept, count);
        assert_eq!(report.kept > keep, report.stopped_by.is_some());
        // A prune empties tombstones, and may change the order of nodes and of properties.
        assert_eq!(store.graph(), SceneGraph::clone(&model::graph(&taken)));
        store.close().unwrap();

        let store = place.open();
        assert_eq!(store.graph(), SceneGraph::clone(&model::graph(&taken)));
        assert_eq!(store.have(), have);
        let kept = stored(&store);
        assert!(kept.ends_with(&taken[(count - keep) as usize..]));
        let earliest = store.info().earliest_position;
        for position in (earliest..=count).step_by(7) {
            let expected = SceneGraph::clone(&model::graph(&taken[..position as usize]));
            assert_eq!(store.graph_at(position).unwrap(), expected, "at {position}");
        }
        assert!(store.append_batch(taken).unwrap().iter().all(|receipt| receipt.is_duplicate()));
    }
}

#[test]
fn ties_break_by_session_then_id_length_then_id() {
    let push = |id: &str, session: &str| {
        let ops = [Operation::array_push("scene", "order", id)];
        Message::new(id, session, VectorClock::new(), 5, 0.0, ops).unwrap()
    };
    let store = Store::in_memory().unwrap();
    for (id, session) in [("a:1", "b"), ("z:10", "a"), ("z:9", "a"), ("z:8", "a")] {
        store.append(push(id, session)).unwrap();
    }
    let order = crate::wire::json(r#"["z:8", "z:9", "z:10", "a:1"]"#);
    assert_eq!(store.graph().property("scene", "order"), Some(&order));
}

#[test]
fn a_skipped_operation_is_reported_and_applies_when_a_late_message_allows() {
    let store = Store::in_memory().unwrap();
    let ops = [Operation::number_set("scene", "x", 1), Operation::number_add("box", "count", 1)];
    let receipt = store.append(message("a", 2, 2, ops)).unwrap();
    assert_eq!(
        (receipt.position, receipt.notes),
        (Some(1), vec![(1, Note::Skipped(Skip::MissingNode))])
    );
    assert_eq!(store.append(tick(1)).unwrap().notes, []);
    assert_eq!(count(&store.graph()), 2);
}

#[test]
fn an_undo_may_arrive_before_its_target() {
    let store = Store::in_memory().unwrap();
    store.append(message("b", 1, 9, [Operation::meta_undo("a:2")])).unwrap();
    let receipts = store.append_batch([tick(1), tick(2)]).unwrap();
    assert_eq!((receipts[0].undone, receipts[1].undone, count(&store.graph())), (false, true, 1));
    // This redo sorts before the undo, so the undo stands.
    store.append(message("c", 1, 8, [Operation::meta_redo("a:2")])).unwrap();
    assert_eq!(count(&store.graph()), 1);
    store.append(message("c", 2, 10, [Operation::meta_redo("a:2")])).unwrap();
    assert_eq!(count(&store.graph()), 2);
}

#[test]
fn the_same_id_is_a_duplicate_or_a_conflict_however_old_the_first_copy() {
    let place = Place::new();
    let store = place.open();
    store.append_batch((1..=10_000).map(tick)).unwrap();
    store.close().unwrap();
    let store = place.open();
    for n in [2, 5000, 10_000] {
        let by_value = message("a", n, n, [Operation::number_add("box", "count", 1.0)]);
        assert!(store.append(by_value).unwrap().is_duplicate());
        for time in [n, 20_000] {
            let other = message("a", n, time, [Operation::number_add("box", "count", 2)]);
            let error = store.append_batch([tick(10_001), other]).unwrap_err();
            assert!(
                matches!(&error, Error::Conflict { id, index: 1, .. } if *id == format!("a:{n}"))
            );
            assert!(error.to_string().contains("new session id"));
        }
    }
    assert_eq!((store.position(), count(&store.graph())), (10_000, 10_000));
}

#[test]
fn a_batch_is_judged_against_itself() {
    let store = Store::in_memory().unwrap();
    let receipts = store.append_batch([tick(1), tick(2), tick(1)]).unwrap();
    assert_eq!(receipts.iter().map(|r| r.position).collect::<Vec<_>>(), [Some(1), Some(2), None]);
    let refused = store.append_batch([tick(3), message("a", 3, 3, [])]);
    assert!(matches!(refused, Err(Error::Conflict { index: 1, .. })));
    assert_eq!(store.position(), 2);
}
