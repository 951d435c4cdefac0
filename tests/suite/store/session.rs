//! Editing sessions, and what they keep across a kill.

use std::time::SystemTime;

use scenelog::{
    CommitOptions, Error, MAX_MESSAGE_BYTES, Message, Operation, Receipt, Session, Skip, Store,
    Value,
};

use crate::support::{Place, count, ids, message, tick, unscheduled};

fn commit(session: &mut Session, op: Operation) -> Message {
    session.edit(op).unwrap();
    session.commit().unwrap().unwrap().message
}

fn write(session: &mut Session, text: &str) -> Message {
    commit(session, Operation::string_concat("scene", "text", text))
}

fn text(session: &Session) -> String {
    session.graph().property("scene", "text").map_or("".into(), |v| v.as_str().unwrap().into())
}

#[test]
fn edits_are_private_until_they_are_one_message() {
    let store = Store::in_memory().unwrap();
    store.append(message("peer", 4, 40, [])).unwrap();
    let mut session = store.session("me").unwrap();
    assert_eq!(session.commit().unwrap(), None);
    session.edit_batch(tick(1).ops().to_vec()).unwrap();
    assert_eq!((count(&session.graph()), count(&store.graph())), (1, 0));
    assert_eq!(session.state().unwrap().edits.ops, tick(1).ops());

    let sent = session.commit_with("Add a box").unwrap().unwrap().message;
    assert_eq!((sent.id(), sent.lamport_time(), sent.ops()), ("me:1", 41, tick(1).ops()));
    assert_eq!(sent.clock(), &[("peer", 4), ("me", 1)].into());
    assert_eq!((session.pending(), count(&store.graph())), (&[][..], 1));
    store.checkpoint().unwrap();
    let entry = store.entries(2..).next().unwrap().unwrap();
    assert_eq!((entry.description.as_deref(), entry.ack), (Some("Add a box"), false));
}

#[test]
fn a_bad_edit_leaves_nothing_buffered() {
    let mut session = Store::in_memory().unwrap().session("me").unwrap();
    let good = Operation::number_set("scene", "x", 1);
    let refused = session.edit_batch([good.clone(), Operation::number_set("ghost", "x", 1)]);
    assert!(matches!(refused, Err(Error::CannotApply { reason: Skip::MissingNode, .. })));
    for bad in
        [Operation::number_add("scene", "x", 1).with_value("one"), Operation::meta_undo("me:1")]
    {
        let refused = session.edit_batch([good.clone(), bad]);
        assert!(matches!(refused, Err(Error::Malformed(fault)) if fault.operation() == Some(1)));
    }
    assert_eq!((session.pending(), session.graph().property("scene", "x")), (&[][..], None));
}

#[test]
fn a_peer_s_message_shows_under_pending_edits_and_survives_cancel() {
    let mut session = Store::in_memory().unwrap().session("me").unwrap();
    session.receive(tick(1)).unwrap();
    session.edit(Operation::number_multiply("box", "count", 10)).unwrap();
    session.receive(tick(2)).unwrap();
    assert_eq!(count(&session.graph()), 20);
    session.cancel();
    assert_eq!(count(&session.graph()), 2);
}

#[test]
fn an_id_has_one_session_at_a_time() {
    let store = Store::in_memory().unwrap();
    let first = store.session("me").unwrap();
    assert!(matches!(store.session("me"), Err(Error::SessionInUse { .. })));
    drop(first);
    assert_eq!(store.session("me").unwrap().id(), "me");
}

#[test]
fn an_ack_or_an_echo_empties_the_outbox() {
    let store = Store::in_memory().unwrap();
    let (mut me, mut other) = (store.session("me").unwrap(), store.session("other").unwrap());
    let sent = [write(&mut me, "a"), write(&mut me, "b"), write(&mut me, "c")];
    write(&mut other, "d");
    assert_eq!(me.outbox().unwrap(), sent);
    assert!(me.ack("me:1").unwrap() && !me.ack("me:1").unwrap() && !me.ack("nobody:1").unwrap());
    assert!(me.receive(sent[2].clone()).unwrap().is_duplicate());
    assert_eq!((ids(&me.outbox().unwrap()), store.info().unacknowledged), (vec!["me:2"], 2));
}

#[test]
fn undo_and_redo_are_an_editor_s() {
    let store = Store::in_memory().unwrap();
    let (mut me, mut other) = (store.session("me").unwrap(), store.session("other").unwrap());
    assert_eq!(
        (me.undo().unwrap(), me.redo().unwrap(), me.can_undo().unwrap()),
        (None, None, false)
    );
    for letter in ["a", "b", "c"] {
        write(&mut me, letter);
    }
    write(&mut other, "!");
    let mut step = |step: &str| {
        match step {
            "undo" => assert!(me.can_undo().unwrap() && me.undo().unwrap().is_some()),
            "redo" => assert!(me.can_redo().unwrap() && me.redo().unwrap().is_some()),
            "no redo" => assert!(!me.can_redo().unwrap() && me.redo().unwrap().is_none()),
            letter => me.edit(Operation::string_concat("scene", "text", letter)).unwrap(),
        }
        text(&me)
    };
    let steps =
        ["undo", "undo", "undo", "redo", "redo", "d", "undo", "redo", "no redo", "undo", "undo"];
    let texts = ["ab!", "a!", "!", "a!", "ab!", "ab!d", "ab!", "ab!d", "ab!d", "ab!", "a!"];
    assert_eq!(steps.map(&mut step), texts);
}

#[test]
fn anyone_s_meta_messages_move_a_session_s_stacks() {
    let store = Store::in_memory().unwrap();
    let mut me = store.session("me").unwrap();
    write(&mut me, "a");
    write(&mut me, "b");
    let undo = store.undo_for("me").unwrap().unwrap().message;
    assert!(undo.session_id() != "me" && text(&me) == "a");
    assert_eq!(me.redo().unwrap().unwrap().message.id(), "me:3");
    assert_eq!(
        (text(&me), store.redo_for("me").unwrap(), store.info().unacknowledged),
        ("ab".into(), None, 3)
    );
}

#[test]
fn undoing_an_insert_hides_what_others_built_on_it_and_redo_brings_it_back() {
    let store = Store::in_memory().unwrap();
    let (mut me, mut other) = (store.session("me").unwrap(), store.session("other").unwrap());
    commit(&mut me, Operation::node_insert("table", "Box"));
    commit(&mut other, Operation::color_set("table", "color", "#884400"));
    commit(&mut other, Operation::node_insert("cup", "Cylinder").with_parent("table"));
    let whole = store.graph();
    me.undo().unwrap();
    assert_eq!(store.graph().walk().count(), 1);
    me.redo().unwrap();
    assert_eq!(store.graph(), whole);
}

#[test]
fn after_edit_undo_checkpoint_and_kill_a_session_resumes_everything() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    let mut me = store.session("me").unwrap();
    me.receive(message("peer", 1, 50, [])).unwrap();
    for letter in ["a", "b", "c"] {
        write(&mut me, letter);
    }
    me.ack("me:1").unwrap();
    me.undo().unwrap();
    store.checkpoint().unwrap();
    me.undo().unwrap();
    me.ack("me:3").unwrap();

    let crashed = place.killed();
    let mut resumed = crashed.open().session("me").unwrap();
    assert_eq!(resumed.state().unwrap(), me.state().unwrap());
    assert_eq!(ids(&resumed.outbox().unwrap()), ["me:2", "me:4", "me:5"]);
    let redo = resumed.redo().unwrap().unwrap().message;
    assert_eq!((redo.id(), redo.lamport_time(), redo.clock().get("peer")), ("me:6", 56, 1));
    resumed.redo().unwrap();
    assert_eq!(text(&resumed), "abc");
    (0..3).for_each(|_| _ = resumed.undo().unwrap().unwrap());
    assert_eq!((text(&resumed), resumed.undo().unwrap()), ("".into(), None));
}

#[test]
fn undo_and_the_outbox_reach_past_any_number_of_checkpoints() {
    let place = Place::new();
    let store = place.open();
    let mut me = store.session("me").unwrap();
    let mut sent = Vec::new();
    for (round, letter) in (0..).zip(["a", "b", "c", "d"]) {
        sent.push(write(&mut me, letter));
        let ticks = (1..=1500).map(|n| round * 1500 + n);
        store.append_batch(ticks.map(|n| message("a", n, 2 * n, tick(n).ops()))).unwrap();
        store.checkpoint().unwrap();
    }
    store.close().unwrap();
    let mut me = place.open().session("me").unwrap();
    assert_eq!(me.outbox().unwrap(), sent);
    for expected in ["abc", "ab", "a", ""] {
        me.undo().unwrap();
        me.store().checkpoint().unwrap();
        assert_eq!((text(&me), count(&me.graph())), (expected.into(), 6000));
    }
    for expected in ["a", "ab", "abc", "abcd"] {
        me.redo().unwrap();
        assert_eq!(text(&me), expected);
    }
}

#[test]
fn a_session_never_takes_an_id_that_the_store_has_heard_of() {
    let store = Store::in_memory().unwrap();
    let clock = [("peer", 1), ("me", 7)].into();
    store.append(Message::new("peer:1", "peer", clock, 1, 0.0, []).unwrap()).unwrap();
    let mut me = store.session("me").unwrap();
    assert_eq!(write(&mut me, "a").id(), "me:8");
    store.append(Message::new("me:20", "me", Default::default(), 1, 0.0, []).unwrap()).unwrap();
    assert_eq!(write(&mut me, "b").id(), "me:21");
}

#[test]
fn undoing_for_others_takes_one_session_id() {
    let store = Store::in_memory().unwrap();
    store.append(message("a", 1, 1, [])).unwrap();
    for _ in 0..3 {
        assert!(store.undo_for("a").unwrap().and(store.redo_for("a").unwrap()).is_some());
    }
    assert_eq!(store.info().vector_clock.len(), 2);
}

fn at(timestamp: f64) -> CommitOptions {
    CommitOptions::new().timestamp(timestamp)
}

fn stamp(receipt: scenelog::Result<Option<Receipt>>) -> f64 {
    receipt.unwrap().unwrap().message.timestamp()
}

fn wall_clock() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as f64
}

#[test]
fn marks_undos_and_redos_stay_on_the_session_s_clock() {
    let (store, start) = (Store::in_memory().unwrap(), wall_clock());
    let mut me = store.session("me").unwrap();
    let edit = |me: &mut Session| me.edit(Operation::number_add("scene", "x", 1)).unwrap();
    let mark = |me: &mut Session| stamp(me.mark("here", CommitOptions::new()).map(Some));
    edit(&mut me);
    me.commit_deferred(at(10.0)).unwrap();
    assert_eq!([stamp(me.undo()), stamp(me.redo()), mark(&mut me)], [10.0; 3]);
    assert_eq!([stamp(me.undo_with_options(at(20.0))), stamp(me.redo())], [20.0; 2]);
    assert!(matches!(me.undo_with_options(at(f64::NAN)), Err(Error::Malformed(_))));

    // So does the commit that an undo makes of pending edits.
    edit(&mut me);
    me.undo().unwrap();
    let last = store.entries(store.position() - 1..).map(|e| e.unwrap().message.timestamp());
    assert!(last.eq([20.0; 2]));
    assert_eq!(stamp(store.redo_for_with_options("me", at(30.0))), 30.0);
    assert!(stamp(store.undo_for("me")) >= start);

    // A commit never takes it, and ends it.
    edit(&mut me);
    assert!(stamp(me.commit()) >= start && mark(&mut me) >= start);
    let given = wall_clock() - 5.0;
    edit(&mut me);
    me.commit_with_options(at(given)).unwrap();
    let (marked, was_prompt) = (mark(&mut me), wall_clock() < given + 1000.0);
    assert!(marked > given || !was_prompt);
}

#[test]
fn edits_that_no_message_could_hold_are_refused_at_once() {
    let mut me = Store::in_memory().unwrap().session("me").unwrap();
    let bytes = |len| Operation::array_push("scene", "x", Value::bytes(vec![0; len]));
    // Shared lists stand for 3 million items.
    let row = Value::from(vec![Value::Null; 3000]);
    let items = Operation::array_set("scene", "y", vec![row; 1000]);
    let is_refused = |edited| matches!(edited, Err(Error::Malformed(_)));

    assert!(is_refused(me.edit(bytes(MAX_MESSAGE_BYTES - 80))), "the envelope counts too");
    assert!(is_refused(me.edit_batch(std::iter::repeat(bytes(1 << 20)))));
    assert!(is_refused(me.edit_batch(std::iter::repeat(items.clone()))));
    assert!(me.pending().is_empty());

    me.edit_batch([items.clone(), items.clone()]).unwrap();
    assert!(is_refused(me.edit(items)) && me.pending().len() == 2);
    me.cancel();
    assert_eq!(commit(&mut me, bytes(MAX_MESSAGE_BYTES - 250)).id(), "me:1");
}

fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

#[test]
fn a_shared_session_commits_by_thread() {
    let set = |key, path| Operation::number_set(key, path, 1);
    let insert = |key| Operation::node_insert(key, "Box");
    // An edit of this thread, a later one of another, and whether that depends on the first.
    for (earlier, later, depends) in [
        (set("a", "x"), set("a", "y"), false),
        (set("a", "x"), set("b", "x"), false),
        (insert("c"), insert("d"), false),
        (set("a", "x"), insert("c").with_parent("a"), false),
        (Operation::node_remove("a"), Operation::node_remove("b"), false),
        (set("a", "x"), Operation::number_add("a", "x", 1), true),
        (insert("c"), set("c", "x"), true),
        (insert("c"), insert("d").with_parent("c"), true),
        (insert("d").with_parent("c"), insert("c"), true),
        (set("a", "x"), Operation::node_replace("a", "Box"), true),
        (Operation::node_move("a").with_parent("b"), Operation::node_move("b"), true),
    ] {
        let mut me = Store::in_memory().unwrap().session("me").unwrap().by_thread();
        me.edit_batch([insert("a"), insert("b")]).unwrap();
        // A thread that has no edits takes all.
        assert_eq!(on_another_thread(|| me.commit()).unwrap().unwrap().message.ops().len(), 2);
        me.edit(earlier.clone()).unwrap();
        let sent = on_another_thread(|| commit(&mut me, later.clone()));
        let both = [earlier, later];
        let (left, taken) = both.split_at(usize::from(!depends));
        assert_eq!((me.pending(), sent.ops()), (left, taken));
    }
}

#[test]
fn commits_by_thread_give_the_scene_that_was_shown() {
    let look = |graph: scenelog::SceneGraph| {
        let mut nodes = Vec::from_iter(graph.nodes().map(|node| {
            let parent = graph.parent(node.key()).map(|parent| parent.key());
            let values = ["x", "y"].map(|path| node.property(path));
            format!("{:?}", (node.key(), node.is_deleted(), parent, values))
        }));
        nodes.sort();
        nodes
    };
    for seed in 0..300 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut me = Store::in_memory().unwrap().session("me").unwrap().by_thread();
        for n in 0..16 {
            let [key, parent] = [0, 1].map(|_| ["a", "b", "c", "d", "scene"][rng.usize(..5)]);
            let op = match (rng.u8(..8), ["x", "y"][rng.usize(..2)]) {
                (0 | 1, _) => Operation::node_insert(key, "Box").with_parent(parent),
                (2, _) => Operation::node_move(key).with_parent(parent),
                (3, _) if seed % 2 == 0 => Operation::node_replace(key, "Box").with_parent(parent),
                (3, _) => Operation::node_remove(key),
                (4 | 5, path) => Operation::number_add(key, path, 1),
                (_, path) => Operation::number_set(key, path, n),
            };
            // Some cannot apply.
            let _ = if rng.bool() { me.edit(op) } else { on_another_thread(|| me.edit(op)) };
        }
        let shown = look(me.graph());
        for _ in 0..2 {
            me.commit_deferred(CommitOptions::new()).unwrap();
        }
        assert_eq!((look(me.store().graph()), me.pending()), (shown, &[][..]), "seed {seed}");
    }
}

#[test]
fn a_thread_cancels_and_undoes_only_its_own_edits() {
    let mut me = Store::in_memory().unwrap().session("me").unwrap().by_thread();
    let ours = [Operation::number_set("scene", "ours", 1)];
    me.edit_batch(ours.clone()).unwrap();
    on_another_thread(|| {
        me.edit(Operation::number_set("scene", "theirs", 1)).unwrap();
        me.cancel();
        me.edit(Operation::number_set("scene", "theirs", 2)).unwrap();
        me.undo().unwrap().unwrap();
    });
    assert_eq!((me.pending(), me.graph().property("scene", "theirs")), (&ours[..], None));
}

#[test]
fn a_session_that_only_moves_between_threads_commits_all() {
    let mut me = Store::in_memory().unwrap().session("me").unwrap();
    me.edit(Operation::number_set("scene", "x", 1)).unwrap();
    assert_eq!(on_another_thread(|| write(&mut me, "a")).ops().len(), 2);
}

#[test]
fn a_label_or_a_description_past_the_limit_is_refused() {
    let mut me = Store::in_memory().unwrap().session("me").unwrap();
    let long = "a".repeat(MAX_MESSAGE_BYTES + 1);
    assert!(matches!(me.mark(&long, CommitOptions::new()), Err(Error::Malformed(_))));
    me.edit(Operation::number_set("scene", "x", 1)).unwrap();
    assert!(matches!(me.commit_with(&long), Err(Error::Malformed(_))));
    assert_eq!(me.commit_with("short").unwrap().unwrap().message.id(), "me:1");
}
