//! Commits that carry a time or do not wait, and acknowledging many at once.

use scenelog::{CommitOptions, Error, Operation, Retention, Session, Store, Value, VectorClock};

use crate::support::{Place, count, eventually, ids, stored, tick};

fn defer(session: &mut Session, op: Operation) {
    session.edit(op).unwrap();
    session.commit_deferred(CommitOptions::new()).unwrap();
}

fn add_one() -> Operation {
    Operation::number_add("box", "count", 1)
}

/// On disk and in memory, each with the node `box` and a count of 1.
fn stores(place: &Place) -> [Store; 2] {
    let stores = [place.open(), Store::in_memory().unwrap()];
    stores.iter().for_each(|store| drop(store.append(tick(1)).unwrap()));
    stores
}

#[test]
fn a_commit_carries_its_options_whether_it_waits_or_not() {
    let place = Place::new();
    for store in stores(&place) {
        let mut robot = store.session("robot").unwrap();
        robot.edit(add_one()).unwrap();
        robot.commit_deferred(CommitOptions::new().timestamp(5.5).description("first")).unwrap();
        robot.edit(add_one()).unwrap();
        robot.commit_with_options(CommitOptions::new().timestamp(2.0).outbox(false)).unwrap();
        let entries = Vec::from_iter(store.entries(2..).map(Result::unwrap));
        let found =
            entries.iter().map(|e| (e.message.timestamp(), e.description.as_deref(), e.ack));
        assert!(found.eq([(5.5, Some("first"), false), (2.0, None, true)]));
        assert_eq!(store.graph().node("box").unwrap().updated_at(), 2.0);
    }
}

#[test]
fn a_commit_that_could_not_be_stored_is_refused_at_once_and_stays_pending() {
    let place = Place::new();
    let store = place.open();
    let mut robot = store.session("robot").unwrap();
    robot.edit(Operation::node_insert("box", "Box")).unwrap();
    let never = || CommitOptions::new().timestamp(f64::NAN);
    assert!(matches!(robot.commit_with_options(never()), Err(Error::Malformed(_))));
    assert!(matches!(robot.commit_deferred(never()), Err(Error::Malformed(_))));
    assert_eq!((robot.pending().len(), store.position()), (1, 0));
    store.close().unwrap();
    assert!(robot.commit_deferred(CommitOptions::new()).is_err() && robot.pending().len() == 1);
}

#[test]
fn the_session_shows_each_deferred_commit_exactly_once_while_others_write() {
    let place = Place::new();
    for store in stores(&place) {
        let mut robot = store.session("robot").unwrap();
        let (receipts, mut peer) = (robot.deferred_receipts(), store.session("peer").unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                (0..300).for_each(|n| defer(&mut peer, Operation::number_set("box", "n", n)))
            });
            for n in 2..=5000 {
                robot.edit(add_one()).unwrap();
                assert_eq!(count(&robot.graph()), n);
                robot.commit_deferred(CommitOptions::new()).unwrap();
                assert_eq!(count(&robot.graph()), n);
            }
        });
        // No further call is needed.
        eventually(|| count(&store.graph()) == 5000);
        store.flush().unwrap();
        assert_eq!((robot.graph(), count(&store.graph())), (store.graph(), 5000));
        let sent = Vec::from_iter(receipts.try_iter().map(|receipt| receipt.message));
        assert!(ids(&sent).into_iter().eq((1..5000).map(|n| format!("robot:{n}"))));
        assert_eq!(robot.outbox().unwrap(), sent);
    }
}

#[test]
fn deferred_commits_keep_their_place_among_all_other_writes() {
    let place = Place::new();
    let store = place.open();
    let mut robot = store.session("robot").unwrap();
    defer(&mut robot, Operation::node_insert("box", "Box"));
    store.append_deferred(tick(2)).unwrap();
    defer(&mut robot, add_one());
    robot.edit(add_one()).unwrap();
    robot.cancel();
    assert!(robot.can_undo().unwrap() && !robot.can_redo().unwrap());
    assert_eq!(robot.undo().unwrap().unwrap().message.ops()[0].target(), Some("robot:2"));
    defer(&mut robot, add_one());
    assert!(!robot.can_redo().unwrap());
    assert_eq!(robot.state().unwrap().journal.len(), 5);
    defer(&mut robot, add_one());
    drop(robot);
    assert_eq!(count(&store.session("robot").unwrap().graph()), 3);
    drop(store);
    let expected = ["robot:1", "a:2", "robot:2", "robot:3", "robot:4", "robot:5"];
    assert_eq!(ids(&stored(&place.open())), expected);
}

#[test]
fn whatever_is_announced_of_a_deferred_commit_is_durable() {
    let place = Place::new();
    let [store, _] = stores(&place);
    let (mut robot, mut events) = (store.session("robot").unwrap(), store.subscribe().1);
    let receipts = robot.deferred_receipts();
    let durable = || Store::open_read_only(&place.path).unwrap().position();
    for round in 0..30 {
        let frame = Value::bytes(vec![round; if round < 3 { 100_000 } else { 10 }]);
        defer(&mut robot, Operation::array_set("box", "frame", [frame]));
        let announced = match round % 3 {
            0 => receipts.iter().nth(if round == 0 { 0 } else { 2 }).unwrap().position.unwrap(),
            1 => events.find(|event| event.position == u64::from(round) + 2).unwrap().position,
            _ => {
                eventually(|| robot.outbox_len().unwrap() > round.into());
                store.position()
            }
        };
        assert_eq!((announced, durable()), (u64::from(round) + 2, announced));
    }
}

#[test]
fn a_session_without_an_outbox_does_not_stop_a_prune() {
    let store = Store::in_memory().unwrap();
    let mut robot = store.session("robot").unwrap();
    robot.edit(Operation::node_insert("box", "Box")).unwrap();
    robot.commit_deferred(CommitOptions::new().outbox(false)).unwrap();
    assert_eq!(store.prune(Retention::entries(0)).unwrap().folded, 1);
}

#[test]
fn all_that_a_peer_holds_is_acknowledged_at_once_and_for_good() {
    let place = Place::new();
    let [store, _] = stores(&place);
    let [mut robot, mut camera] = ["robot", "camera"].map(|id| store.session(id).unwrap());
    (0..501).for_each(|_| defer(&mut robot, add_one()));
    (0..3).for_each(|_| defer(&mut camera, add_one()));
    assert!(store.ack("robot:7").unwrap());
    let have = VectorClock::from([("robot", 500), ("camera", u64::MAX), ("a", 1), ("nobody", 9)]);
    assert_eq!((store.ack_all(&have).unwrap(), store.ack_all(&have).unwrap()), (502, 0));
    let recovered = place.killed();
    let recovered = recovered.open();
    assert_eq!(ids(&recovered.session("robot").unwrap().outbox().unwrap()), ["robot:501"]);
    assert_eq!(recovered.info().unacknowledged, 1);
}

#[test]
fn every_read_sees_the_deferred_commits_before_it() {
    let place = Place::new();
    let store = place.open();
    let mut robot = store.session("robot").unwrap();
    let reads: [fn(&Store, &Session) -> u64; 12] = [
        |store, _| store.position(),
        |store, _| store.info().entries,
        |store, _| store.have().get("robot"),
        |store, _| store.snapshot().lamport_time,
        |store, _| store.entries(..).count() as u64,
        |store, _| store.series("scene", "n", ..).unwrap().count() as u64,
        |store, _| store.playback(0).unwrap().count() as u64,
        |store, _| store.messages_since(&VectorClock::new()).unwrap().count() as u64,
        |store, _| store.client_state("robot").unwrap().journal.len() as u64,
        |_, robot| robot.outbox().unwrap().len() as u64,
        |_, robot| robot.outbox_len().unwrap() as u64,
        |store, _| {
            let mut seen = 0;
            let stream = std::iter::from_fn(|| {
                seen = store.position();
                None
            });
            store.append_stream(stream).map(|_| seen).unwrap()
        },
    ];
    for (read, n) in reads.into_iter().zip(1..) {
        defer(&mut robot, Operation::number_set("scene", "n", n));
        assert_eq!(read(&store, &robot), n);
    }
    defer(&mut robot, Operation::number_set("scene", "n", 0));
    assert_eq!(store.follow(13).unwrap().position(), 13);
}
