//! Catch-up, export, import and starting from a server.

use scenelog::{ClientState, DictForm, Error, JournalEntry, Message, Note, Operation, Retention};
use scenelog::{SceneGraph, SceneNode, Snapshot, Store, Value, VectorClock};

use crate::support::{Place, count, ids, message, model, random, stored, tick};

fn since(store: &Store, have: &VectorClock) -> Vec<Message> {
    store.messages_since(have).unwrap().map(Result::unwrap).collect()
}

fn store_of(messages: impl IntoIterator<Item = Message>) -> Store {
    let store = Store::in_memory().unwrap();
    store.append_batch(messages).unwrap();
    store
}

#[test]
fn have_hides_no_gap_and_free_form_ids_are_always_sent() {
    let free = Message::new("free", "b", VectorClock::new(), 1, 0.0, []).unwrap();
    let gappy = store_of([tick(1), tick(2), tick(4), message("b", 2, 2, []), free.clone()]);
    assert_eq!(gappy.have(), [("a", 2)].into());
    let whole = store_of((1..=5).map(tick).chain([free]));
    for _ in 0..2 {
        assert_eq!(ids(&since(&whole, &gappy.have())), ["a:3", "a:4", "a:5", "free"]);
        whole.checkpoint().unwrap();
    }
}

#[test]
fn stores_that_exchange_what_each_lacks_end_equal() {
    let mut rng = fastrand::Rng::with_seed(5);
    let messages = random::messages(&mut rng, 300);
    let (some, others) = messages.iter().cloned().partition::<Vec<_>, _>(|_| rng.bool());
    let (left, right) = (store_of(some), store_of(others));
    left.checkpoint().unwrap();
    assert_ne!(left.graph().content_hash(), right.graph().content_hash());
    let (for_right, for_left) = (since(&left, &right.have()), since(&right, &left.have()));
    left.append_batch(for_left).unwrap();
    right.append_batch(for_right).unwrap();
    assert_eq!(left.graph().content_hash(), right.graph().content_hash());
    assert!(left.graph() == model::graph(&messages));
}

#[test]
fn catch_up_fails_only_if_a_needed_message_is_pruned() {
    let store = store_of((1..=5).map(tick));
    store.prune(Retention::entries(2)).unwrap();
    assert_eq!(ids(&since(&store, &[("a", 3)].into())), ["a:4", "a:5"]);
    let error = store.messages_since(&[("a", 2)].into()).unwrap_err();
    assert!(matches!(error, Error::Pruned { .. }) && error.to_string().contains("a:3"));
}

#[test]
fn a_session_s_state_survives_export_and_import() {
    let mut rng = fastrand::Rng::with_seed(8);
    let store =
        store_of(random::messages(&mut rng, 200).into_iter().filter(|m| m.id().contains(':')));
    store.prune(Retention::entries(80)).unwrap();
    let mut me = store.session("me").unwrap();
    for n in [1, 2] {
        me.edit(Operation::number_add("scene", "x", n)).unwrap();
        me.commit().unwrap();
    }
    me.ack("me:1").unwrap();
    me.undo().unwrap();
    me.edit(Operation::number_add("scene", "x", 10)).unwrap();
    let state = me.state().unwrap();

    let place = Place::new();
    let read = ClientState::from_saved(&Value::from_json(&state.to_json()).unwrap()).unwrap();
    let imported = Store::import(&place.path, read).unwrap();
    assert_eq!(imported.differences, []);
    let mut resumed = imported.store.session("me").unwrap();
    assert_eq!(ids(&resumed.outbox().unwrap()), ["me:2", "me:3", "me:4"]);
    assert!(resumed.state().unwrap().journal.starts_with(&state.journal));
    resumed.undo().unwrap();
    assert!(resumed.graph() == store.graph());
    assert!(matches!(Store::import(&place.path, state), Err(Error::AlreadyExists { .. })));
}

#[test]
fn a_snapshot_or_a_bare_graph_becomes_the_base() {
    let source = store_of((1..=3).map(tick).chain([message(
        "b",
        1,
        70,
        [Operation::number_set("box", "x", 1)],
    )]));
    for (dict, knows_ids) in
        [(source.snapshot().to_value(), true), (source.graph().to_value(), false)]
    {
        let place = Place::new();
        let store =
            Store::import(&place.path, ClientState::from_saved(&dict).unwrap()).unwrap().store;
        assert_eq!((store.graph(), store.position()), (source.graph(), 0));
        assert_eq!(store.append(tick(2)).unwrap().is_duplicate(), knows_ids);
        // The base's Lamport time is at least every node's, so a new edit wins.
        let mut me = store.session("me").unwrap();
        me.edit(Operation::number_set("box", "x", 2)).unwrap();
        assert_eq!(me.commit().unwrap().unwrap().notes, []);
    }
    assert!(matches!(ClientState::from_saved(&tick(1).to_value()), Err(Error::Malformed(_))));
}

#[test]
fn import_replays_the_whole_journal_keeps_undo_marks_and_reports_a_difference() {
    // As vuer leaves it after `compact`: the clock and the index count what is still in the journal.
    let mut snapshot = store_of([tick(1)]).snapshot();
    (snapshot.vector_clock, snapshot.journal_index) = ([("a", 3)].into(), 1);
    let mut state = ClientState::new("a", snapshot);
    state.journal = vec![JournalEntry::new(tick(2)), JournalEntry::new(tick(3))];
    (state.journal[0].ack, state.journal[1].deleted_at) = (true, Some(9.0));

    let place = Place::new();
    let imported = Store::import(&place.path, state.clone()).unwrap();
    assert!(imported.differences.iter().map(|change| &change.key).eq(["box"]));
    let mut session = imported.store.session("a").unwrap();
    assert_eq!((session.state().unwrap().journal, count(&session.graph())), (state.journal, 2));
    assert_eq!(session.redo().unwrap().unwrap().message.id(), "a:4");
    assert_eq!(count(&session.graph()), 3);
}

#[test]
fn a_state_past_the_limits_makes_no_store() {
    let mut node = SceneNode::new("deep", "Group");
    node.set_property("x", (0..200).fold(Value::Null, |inner, _| vec![inner].into()));
    let state = ClientState::new("me", Snapshot::new(SceneGraph::from_nodes("deep", [node])));
    let place = Place::new();
    assert!(matches!(Store::import(&place.path, state), Err(Error::Malformed(_))));
    assert!(!place.path.exists());
}

#[test]
fn init_from_server_keeps_the_local_messages_that_the_server_lacks() {
    let place = Place::new();
    let store = place.open();
    let mut me = store.session("me").unwrap();
    store.append(tick(1)).unwrap();
    let mut add = |amount| {
        me.edit(Operation::number_add("box", "count", amount)).unwrap();
        me.commit().unwrap().unwrap().message
    };
    let sent = [add(10), add(100), add(1000)];
    me.edit(Operation::number_add("box", "count", 10_000)).unwrap();
    let snapshot = store_of([tick(1), sent[0].clone(), tick(2)]).snapshot();
    let journal = [sent[1].clone(), tick(3)].map(JournalEntry::new);

    let (_, mut events) = store.subscribe();
    store.init_from_server(snapshot, journal).unwrap();
    assert_eq!((count(&events.try_recv().unwrap().graph), count(&me.graph())), (1113, 11_113));
    let crashed = place.killed();
    for store in [store.clone(), crashed.open()] {
        assert_eq!(ids(&stored(&store)), ["me:2", "me:3", "a:3"]);
        assert_eq!((store.info().unacknowledged, store.have()), (1, [("a", 3), ("me", 3)].into()));
        assert!(store.append(tick(2)).unwrap().is_duplicate());
        store.undo_for("me").unwrap();
        assert_eq!(count(&store.graph()), 113);
    }
    assert_eq!(ids(&me.outbox().unwrap()), ["me:3"]);
}

#[test]
fn init_from_server_changes_nothing_if_it_would_lose_or_contradict_a_message() {
    let store = store_of((1..=3).map(tick));
    store.prune(Retention::entries(1)).unwrap();
    let behind = store_of([tick(1)]).snapshot();
    assert!(matches!(store.init_from_server(behind.clone(), []), Err(Error::Pruned { .. })));
    let other = [tick(2), message("a", 3, 3, [])].map(JournalEntry::new);
    let refused = store.init_from_server(behind.clone(), other);
    assert!(matches!(refused, Err(Error::Conflict { index: 1, .. })));
    assert_eq!((ids(&stored(&store)), count(&store.graph())), (vec!["a:3"], 3));
    // The server's journal may bring back what was folded here.
    store.init_from_server(behind, [JournalEntry::new(tick(2))]).unwrap();
    assert_eq!((ids(&stored(&store)), count(&store.graph())), (vec!["a:3", "a:2"], 3));
}

#[test]
fn a_backup_saves_a_store_from_memory() {
    let store = store_of((1..=5000).map(tick));
    store.checkpoint().unwrap();
    store.prune(Retention::entries(4000)).unwrap();
    store.undo_for("a").unwrap();
    let place = Place::new();
    assert_eq!(store.backup(&place.path).unwrap(), 5001);
    assert!(place.open().client_state("a").unwrap() == store.client_state("a").unwrap());
    assert!(matches!(store.backup(&place.path), Err(Error::AlreadyExists { .. })));
}

#[test]
fn a_snapshot_with_a_gap_costs_no_message() {
    for pruned in [false, true] {
        let (server, client) = (Store::in_memory().unwrap(), Store::in_memory().unwrap());
        let add = |n| message("a", n, n, [Operation::number_add("scene", "sum", 1 << n)]);
        client.append_batch((1..=5).map(add)).unwrap();
        server.append_batch([2, 5].map(add)).unwrap();
        let mut snapshot = server.snapshot();
        if pruned {
            server.prune(Retention::entries(0)).unwrap();
            snapshot = server.base().unwrap();
        }
        let snapshot = Snapshot::from_json(&snapshot.to_json()).unwrap();
        assert_eq!(snapshot.missing, [("a".into(), 1..=1), ("a".into(), 3..=4)]);

        let kept = client.init_from_server(snapshot.clone(), []).unwrap();
        assert_eq!(Vec::from_iter(kept.iter().map(|r| r.message.id())), ["a:1", "a:3", "a:4"]);
        let place = Place::new();
        let imported = Store::import(&place.path, ClientState::new("b", snapshot)).unwrap().store;
        assert_eq!((imported.have().get("a"), imported.snapshot().missing.len()), (0, 2));
        imported.append_batch((1..=5).map(add)).unwrap();
        for store in [client, imported] {
            assert_eq!(store.graph().property("scene", "sum"), Some(&62.into()));
        }
    }
}

#[test]
fn init_from_server_says_which_local_messages_lose_their_effect() {
    let (server, client) = (Store::in_memory().unwrap(), Store::in_memory().unwrap());
    let set = |path| [Operation::number_set("box", path, 1)];
    server.append_batch([tick(1), message("b", 1, 9, set("x"))]).unwrap();
    let undo = message("a", 3, 10, [Operation::meta_undo("a:1")]);
    client.append_batch([tick(1), message("a", 2, 2, set("y")), undo]).unwrap();

    let kept = client.init_from_server(server.snapshot(), []).unwrap();
    let found = Vec::from_iter(kept.iter().map(|receipt| (receipt.behind_base, &*receipt.notes)));
    assert_eq!(found, [(true, &[(0, Note::Superseded)][..]), (false, &[(0, Note::TargetFolded)])]);
}
