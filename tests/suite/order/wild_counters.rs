//! Messages and snapshots whose Lamport time, clock or sequence is at its limit.

use scenelog::{
    ClientState, CommitOptions, DictForm, Error, JournalEntry, Message, Operation, Retention,
    SceneGraph, Snapshot, Store, VectorClock,
};

use crate::support::{Place, ids, message, stored, tick};

const LIMIT: u64 = 1 << 53;
/// The highest Lamport time that an empty store takes.
const HIGHEST: u64 = LIMIT + (1 << 32);

fn set(value: i64) -> Operation {
    Operation::number_set("scene", "x", value)
}

/// Its session sorts last, so it would win any tie.
fn wild(time: u64) -> Message {
    message("zed", 1, time, [set(-1)])
}

fn snapshot(lamport_time: u64, vector_clock: VectorClock) -> Snapshot {
    let mut snapshot = Snapshot::new(SceneGraph::new());
    (snapshot.lamport_time, snapshot.vector_clock) = (lamport_time, vector_clock);
    snapshot
}

/// Each of these sessions in turn can set the property that all before it have set.
#[track_caller]
fn assert_goes_on(store: &Store) {
    for (value, id) in (1..).zip(["me", "ana", "me"]) {
        let mut session = store.session(id).unwrap();
        session.edit(set(value)).unwrap();
        session.commit().unwrap();
        assert_eq!(store.graph().property("scene", "x"), Some(&value.into()));
    }
}

fn is_malformed<T>(outcome: scenelog::Result<T>) -> bool {
    matches!(outcome, Err(Error::Malformed(_)))
}

#[test]
fn sessions_go_on_after_a_wild_lamport_time_through_restarts_prunes_and_exports() {
    for time in [LIMIT - 1, LIMIT, HIGHEST] {
        let place = Place::new();
        let store = place.open();
        store.append(wild(time)).unwrap();
        assert_goes_on(&store);
        let mut session = store.session("me").unwrap();
        session.edit(Operation::node_insert("arm", "Group")).unwrap();
        session.commit().unwrap();
        session.edit(set(9)).unwrap();
        session.commit().unwrap();
        session.undo().unwrap();
        assert_eq!(store.graph().property("scene", "x"), Some(&3.into()));
        assert_goes_on(&place.killed().open());

        let replica = Store::in_memory().unwrap();
        let copies = stored(&store).into_iter().map(|it| Message::from_json(&it.to_json()));
        replica.append_stream(copies).unwrap();
        assert_eq!(replica.graph(), store.graph());

        store.ack_all(&store.have()).unwrap();
        store.prune(Retention::entries(0)).unwrap();
        assert!(stored(&store).is_empty());
        store.close().unwrap();
        assert_goes_on(&place.open());
    }
}

#[test]
fn replicas_agree_whether_the_wild_message_comes_first_last_or_in_a_snapshot() {
    let (store, backwards) = (Store::in_memory().unwrap(), Store::in_memory().unwrap());
    store.append(wild(LIMIT)).unwrap();
    assert_goes_on(&store);
    for message in stored(&store).into_iter().rev() {
        backwards.append(message).unwrap();
    }
    assert_eq!(backwards.graph(), store.graph());

    let state = ClientState::new("me", store.snapshot());
    let state = ClientState::from_msgpack(&state.to_msgpack()).unwrap();
    let (place, joined) = (Place::new(), Store::in_memory().unwrap());
    joined.init_from_server(state.snapshot.clone(), []).unwrap();
    assert_goes_on(&joined);
    assert_goes_on(&Store::import(&place.path, state).unwrap().store);
}

#[test]
fn no_way_in_lets_one_message_use_up_the_room_after_the_limit() {
    for time in [HIGHEST + 1, 2 * LIMIT] {
        let (place, store) = (Place::new(), Store::in_memory().unwrap());
        assert!(is_malformed(store.append(wild(time))));
        assert!(is_malformed(store.append_batch([tick(1), wild(time)])));
        assert!(is_malformed(store.init_from_server(snapshot(time, VectorClock::new()), [])));
        let mut state = ClientState::new("me", snapshot(0, VectorClock::new()));
        state.journal.push(JournalEntry::new(wild(time)));
        assert!(is_malformed(Store::import(&place.path, state)));
        assert_eq!((store.position(), store.info().lamport_time), (0, 0));

        assert!(is_malformed(store.append_stream([tick(1), wild(time), tick(2)].map(Ok))));
        let deferred = [wild(time), tick(2)].map(|message| store.append_deferred(message));
        assert!(deferred.into_iter().chain([store.flush()]).any(is_malformed));
        assert_eq!(ids(&stored(&store)), ["a:1", "a:2"]);
        assert_goes_on(&store);
    }
}

#[test]
fn a_wild_count_or_sequence_leaves_a_session_its_ids() {
    let half = LIMIT / 2;
    for (count, next) in [(LIMIT, 1), (LIMIT - 1, 1), (half + 2, 1), (half, half + 1), (7, 8)] {
        let clock = VectorClock::from([("peer", 1), ("me", count)]);
        let seen = Message::new("peer:1", "peer", clock, 1, 0.0, []).unwrap();
        for first in [seen, message("me", count, 1, [])] {
            let place = Place::new();
            let store = place.open();
            store.append(first).unwrap();
            let mut session = store.session("me").unwrap();
            for value in 0..5 {
                session.edit(set(value)).unwrap();
                session.commit_deferred(CommitOptions::new()).unwrap();
            }
            store.flush().unwrap();
            let expected = Vec::from_iter((next..next + 5).map(|n| format!("me:{n}")));
            assert_eq!(ids(&stored(&store)[1..]), expected);
        }
    }
}

#[test]
fn a_wild_count_in_a_snapshot_swallows_no_messages() {
    let (store, joined) = (Store::in_memory().unwrap(), Store::in_memory().unwrap());
    let clock = VectorClock::from([("a", LIMIT)]);
    store.append(Message::new("a:1", "a", clock, 1, 0.0, tick(1).ops().to_vec()).unwrap()).unwrap();
    joined.init_from_server(store.snapshot(), []).unwrap();
    assert!(!joined.append(tick(2)).unwrap().is_duplicate());

    let claim = |session| snapshot(1, VectorClock::from([(session, LIMIT)]));
    assert!(is_malformed(store.init_from_server(claim("a"), [])));
    assert!(is_malformed(Store::import(&Place::new().path, ClientState::new("me", claim("me")))));
    store.init_from_server(claim("stranger"), []).unwrap();
    assert_goes_on(&store);
    let mut stranger = store.session("stranger").unwrap();
    stranger.edit(set(0)).unwrap();
    assert!(stranger.commit().unwrap_err().to_string().contains("use another session id"));
}

#[cfg(feature = "sync")]
#[test]
fn a_remote_that_holds_a_wild_message_or_base_goes_on() {
    for (time, is_base) in [(LIMIT, false), (HIGHEST, false), (HIGHEST, true)] {
        let (site, store) = (crate::sync::site::Site::folder(), Store::in_memory().unwrap());
        match is_base {
            true => drop(store.init_from_server(snapshot(time, VectorClock::new()), []).unwrap()),
            false => drop(store.append(wild(time)).unwrap()),
        }
        let mut session = store.session("first").unwrap();
        session.edit(set(0)).unwrap();
        session.commit().unwrap();
        site.sync(&store);
        let replica = site.replica();
        assert_goes_on(&replica);
        site.sync(&replica);
        assert_eq!(site.sync(&store).taken, 3);
        assert_eq!((store.graph(), site.replica().graph()), (replica.graph(), replica.graph()));
    }
}
