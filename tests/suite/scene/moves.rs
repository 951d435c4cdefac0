//! `node.move` and `node.replace`: what they do to a graph, and what a store says about them.

use scenelog::{ClientState, DictForm, Error, Message, MessageReader, Note, OpType, Operation};
use scenelog::{SceneGraph, SceneNode, Skip, Snapshot, Store, apply_message};

use crate::support::{Place, message, model};
use crate::wire::{assert_mentions, assert_round_trips, json, refusal};

pub fn insert(key: &str, parent: &str) -> Operation {
    Operation::node_insert(key, "Box").with_parent(parent)
}

pub fn move_to(key: &str, parent: &str) -> Operation {
    Operation::node_move(key).with_parent(parent)
}

fn replace(key: &str, parent: &str) -> Operation {
    Operation::node_replace(key, "Mesh").with_parent(parent)
}

/// Each node that lists children, as `parent(child child)`, in the order of creation.
fn outline(graph: &SceneGraph) -> String {
    let parents = graph.nodes().filter(|node| node.children().next().is_some());
    let parts = parents.map(|n| format!("{}({})", n.key(), Vec::from_iter(n.children()).join(" ")));
    Vec::from_iter(parts).join(" ")
}

const START: &str = "scene(a b c) a(a1) a1(a2)";

fn first_message() -> Message {
    let a = insert("a", "").with_value(json(r#"{"x": 1, "y": 2}"#));
    message("s", 1, 1, [a, insert("b", ""), insert("c", ""), insert("a1", "a"), insert("a2", "a1")])
}

fn started() -> Store {
    let store = Store::in_memory().unwrap();
    store.append(first_message()).unwrap();
    store
}

/// The notes on `ops`, as the next message.
fn send(store: &Store, ops: impl Into<Vec<Operation>>) -> Vec<Note> {
    let next = store.position() + 1;
    let receipt = store.append(message("s", next, next, ops)).unwrap();
    receipt.notes.into_iter().map(|(_, note)| note).collect()
}

#[track_caller]
fn check(ops: impl Into<Vec<Operation>>, expected: &str, notes: &[Note]) -> SceneGraph {
    let store = started();
    assert_eq!(send(&store, ops), notes);
    assert_eq!(outline(&store.graph()), expected);
    store.graph()
}

#[test]
fn a_move_puts_the_node_last_and_changes_nothing_in_it() {
    let graph = check([move_to("a1", "b"), move_to("a", "b")], "scene(b c) b(a1 a) a1(a2)", &[]);
    assert_eq!(graph.node("a1"), started().graph().node("a1"));
    assert_eq!(graph.property("a", "x"), Some(&1.into()));
    check([Operation::node_move("a2"), move_to("a1", "")], "scene(a b c a2 a1)", &[]);
    check([Operation::node_move("a")], "scene(b c a) a(a1) a1(a2)", &[]);
}

#[test]
fn the_index_counts_without_the_node_and_is_clamped() {
    for (key, index, order) in [
        ("a", "0", "a b c"),
        ("a", "1", "b a c"),
        ("a", "2", "b c a"),
        ("a", "3", "b c a"),
        ("a", "18446744073709551615", "b c a"),
        ("a", "null", "b c a"),
        ("c", "1.0", "a c b"),
        ("c", "-1", "c a b"),
    ] {
        let op = Operation::node_move(key).with_value(json(&format!(r#"{{"index": {index}}}"#)));
        check([op], &format!("scene({order}) a(a1) a1(a2)"), &[]);
    }
    check([Operation::node_move("a2").with_index(1)], "scene(a a2 b c) a(a1)", &[]);
    check([move_to("c", "b").with_index(7)], "scene(a b) a(a1) b(c) a1(a2)", &[]);
}

#[test]
fn an_impossible_move_is_skipped_in_a_store_and_an_error_elsewhere() {
    for (op, reason) in [
        (move_to("absent", "a"), Skip::MissingNode),
        (move_to("a", "absent"), Skip::MissingParent),
        (move_to("gone", "a"), Skip::Removed),
        (move_to("scene", "stray"), Skip::Root),
        (Operation::node_move("scene"), Skip::Root),
        (move_to("b", "b"), Skip::Cycle),
        (move_to("a", "a1"), Skip::Cycle),
        (move_to("a", "a2").with_index(0), Skip::Cycle),
    ] {
        let store = started();
        send(&store, [insert("gone", ""), Operation::node_remove("gone"), insert("stray", "none")]);
        let before = store.graph();
        let edited = store.session("editor").unwrap().edit(op.clone());
        let applied = apply_message(&before, &message("t", 1, 9, [op.clone()])).map(drop);
        for outcome in [edited, applied] {
            assert!(matches!(outcome, Err(Error::CannotApply { reason: r, .. }) if r == reason));
        }
        assert_eq!(send(&store, [op]), [Note::Skipped(reason)]);
        assert_eq!(store.graph(), before);
    }
}

#[test]
fn a_tombstone_is_a_valid_parent_and_brings_its_children_back() {
    let hide = [Operation::node_remove("a"), move_to("b", "a"), replace("c", "a")];
    assert_eq!(check(hide.clone(), "a(a1 b c) a1(a2)", &[]).walk().count(), 1);
    let back = [&hide[..], &[replace("a", "")]].concat();
    assert_eq!(check(back, "scene(a) a(a1 b c) a1(a2)", &[]).walk().count(), 6);
}

#[test]
fn a_move_attaches_an_unattached_node() {
    let ops = [insert("stray", "absent"), move_to("stray", "a2")];
    check(ops, &format!("{START} a2(stray)"), &[Note::Unattached]);
}

#[test]
fn a_cycle_that_an_insert_made_is_survived_and_can_be_left() {
    let store = started();
    send(&store, [insert("loop", "loop"), insert("inside", "loop")]);
    assert_eq!(send(&store, [move_to("a", "inside")]), []);
    assert_eq!(outline(&store.graph()), "scene(b c) a(a1) a1(a2) loop(loop inside) inside(a)");
    assert_eq!(send(&store, [move_to("loop", "a2")]), [Note::Skipped(Skip::Cycle)]);
    assert_eq!(send(&store, [Operation::node_move("loop")]), []);
    assert_eq!(outline(&store.graph()), "scene(b c loop) a(a1) a1(a2) loop(inside) inside(a)");
}

/// A graph that no operations give: `shared` has two parents, and `x` and `y` hold each other.
pub fn tangle() -> SceneGraph {
    let node = |(key, children): (&str, &str)| {
        let mut node = SceneNode::new(key, "Group");
        node.set_children(children.split_whitespace());
        node
    };
    let nodes = [("scene", "p q"), ("p", "shared"), ("q", "shared"), ("shared", "")];
    SceneGraph::from_nodes("scene", nodes.into_iter().chain([("x", "y"), ("y", "x")]).map(node))
}

#[test]
fn an_imported_node_leaves_all_of_its_parents() {
    let untouched = "scene(p q) p(shared) q(shared) x(y) y(x)";
    for (op, expected, notes) in [
        (move_to("shared", ""), "scene(p q shared) x(y) y(x)", &[][..]),
        (move_to("shared", "q"), "scene(p q) q(shared) x(y) y(x)", &[]),
        (replace("shared", "x"), "scene(p q) x(y shared) y(x)", &[]),
        (replace("shared", "q"), untouched, &[]),
        (insert("shared", "q"), untouched, &[]),
        (move_to("p", "shared"), untouched, &[Note::Skipped(Skip::Cycle)]),
        (move_to("q", "shared"), untouched, &[Note::Skipped(Skip::Cycle)]),
        (move_to("p", "y"), "scene(q) p(shared) q(shared) x(y) y(x p)", &[]),
        (move_to("x", "shared"), "scene(p q) p(shared) q(shared) shared(x) x(y)", &[]),
    ] {
        let (place, state) = (Place::new(), ClientState::new("", Snapshot::new(tangle())));
        let store = Store::import(&place.path, state).unwrap().store;
        assert_eq!(send(&store, [op]), notes);
        store.close().unwrap();
        assert_eq!(outline(&place.open().graph()), expected);
    }
}

#[test]
fn a_replace_gives_exactly_its_tag_and_properties_and_keeps_the_rest() {
    let graph = check([replace("a", "").with_value(json(r#"{"z": 3, "y": 4}"#))], START, &[]);
    let (old, new) = (started().graph().node("a").cloned().unwrap(), graph.node("a").unwrap());
    assert!(new.properties().eq([("z", &3.into()), ("y", &4.into())]));
    assert_eq!((new.tag(), new.lamport_time(), new.updated_at()), ("Mesh", 2, 2.0));
    assert_eq!((new.clock(), new.created_at()), (old.clock(), old.created_at()));

    let graph = check([Operation::new(OpType::NodeReplace, "a", "", json("null"))], START, &[]);
    let bare = graph.node("a").unwrap();
    assert_eq!((bare.tag(), bare.properties().count()), ("Group", 0));
}

#[test]
fn a_replace_creates_moves_or_revives() {
    let created = |op| apply_message(&SceneGraph::new(), &message("s", 1, 1, [op])).unwrap();
    assert_eq!(created(replace("n", "")), created(Operation::node_insert("n", "Mesh")));
    check([replace("a", "c")], "scene(b c) a(a1) c(a) a1(a2)", &[]);
    check([Operation::node_replace("a1", "Mesh")], "scene(a b c a1) a1(a2)", &[]);
    let ops = [Operation::node_remove("a"), replace("a", "")];
    assert!(!check(ops, "scene(b c a) a(a1) a1(a2)", &[]).node("a").unwrap().is_deleted());
}

#[test]
fn a_replace_that_cannot_attach_still_replaces() {
    for (key, parent, reason) in [
        ("a", "absent", Skip::MissingParent),
        ("new", "absent", Skip::MissingParent),
        ("a", "a", Skip::Cycle),
        ("a", "a2", Skip::Cycle),
        ("scene", "a", Skip::Root),
    ] {
        let graph = check([replace(key, parent)], START, &[Note::NotAttached(reason)]);
        assert_eq!(graph.node(key).unwrap().tag(), "Mesh");
    }
    let graph = check([Operation::node_remove("scene"), replace("scene", "")], START, &[]);
    assert_eq!(graph.walk().count(), 6);
}

#[test]
fn a_replace_drops_the_name_also_in_a_replica_that_started_from_a_snapshot() {
    let store = started();
    send(&store, ["a", "scene"].map(|key| Operation::string_set(key, "name", "Old")));
    let copy = SceneGraph::from_json(&store.graph().to_json()).unwrap();
    let replaces = message("s", 3, 3, [replace("a", ""), replace("scene", "")]);
    store.append(replaces.clone()).unwrap();
    assert_eq!(apply_message(&copy, &replaces).unwrap(), store.graph());
    assert_eq!(store.graph().node("a").unwrap().name(), "");
}

#[test]
fn concurrent_moves_make_no_cycle_and_lose_no_node() {
    let keys = ["a", "b", "a1"];
    let moves = Vec::from_iter(keys.iter().flat_map(|key| keys.map(|parent| move_to(key, parent))));
    for choice in 0..moves.len().pow(3) {
        let sent = [("p", 1), ("q", 9), ("r", 81)]
            .map(|(session, unit)| message(session, 1, 2, [moves[choice / unit % 9].clone()]));
        let expected = model::graph(sent.iter().chain([&first_message()]));
        assert_eq!(expected.walk().count(), 6);
        assert_eq!(expected.nodes().flat_map(SceneNode::children).count(), 5);
        for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
            let store = started();
            order.into_iter().for_each(|at| drop(store.append(sent[at].clone()).unwrap()));
            assert_eq!(store.graph(), expected, "{sent:?} in the order {order:?}");
        }
    }
}

#[test]
fn undoing_a_move_wakes_the_one_that_it_blocked() {
    let store = started();
    send(&store, [move_to("b", "c")]);
    assert_eq!(send(&store, [move_to("c", "b")]), [Note::Skipped(Skip::Cycle)]);
    send(&store, [Operation::meta_undo("s:2")]);
    assert_eq!(outline(&store.graph()), "scene(a b) a(a1) b(c) a1(a2)");
    send(&store, [Operation::meta_redo("s:2")]);
    assert_eq!(outline(&store.graph()), "scene(a c) a(a1) c(b) a1(a2)");
}

#[test]
fn undo_and_redo_restore_each_scene_after_a_reopen() {
    let place = Place::new();
    let mut editor = place.open().session("editor").unwrap();
    editor.receive(first_message()).unwrap();
    let mut graphs = vec![editor.graph()];
    let (reorder, remove) = (move_to("c", "").with_index(0), Operation::node_remove("a"));
    for op in [reorder, move_to("a", "b"), replace("a", "c"), remove, replace("a", "")] {
        editor.edit(op).unwrap();
        editor.commit().unwrap();
        editor.store().checkpoint().unwrap();
        graphs.push(editor.graph());
    }
    drop(editor);
    let mut editor = place.open().session("editor").unwrap();
    for graph in graphs.iter().rev().skip(1) {
        editor.undo().unwrap();
        assert_eq!(editor.graph().to_json(), graph.to_json());
    }
    for graph in &graphs[1..] {
        editor.redo().unwrap();
        assert_eq!(editor.graph().to_json(), graph.to_json());
    }
}

#[test]
fn an_insert_that_cannot_move_or_revive_has_a_note_that_names_what_can() {
    let graph =
        check([insert("a1", "b").with_value(json(r#"{"x": 5}"#))], START, &[Note::NotMoved]);
    assert_eq!(graph.property("a1", "x"), Some(&5.into()));
    check([insert("a1", "a"), insert("a1", ""), Operation::node_insert("a1", "Box")], START, &[]);
    let ops = [Operation::node_remove("c"), insert("c", "b")];
    check(ops, "scene(a b) a(a1) a1(a2)", &[Note::StillRemoved]);
    assert!(Note::NotMoved.to_string().contains("node.move"));
    assert!(Note::StillRemoved.to_string().contains("node.replace"));
}

#[test]
fn such_an_edit_succeeds_and_warns_once_for_each_kind() {
    let store = started();
    send(&store, [Operation::node_remove("c"), insert("c", ""), insert("a", "b")]);
    let mut editor = store.session("editor").unwrap();
    editor.edit_batch([insert("a1", "a"), insert("stray", "absent"), replace("b", "")]).unwrap();
    editor.edit_batch([insert("a", "b"), Operation::node_move("absent")]).unwrap_err();
    assert_eq!(store.take_warnings(), [""; 0]);

    for (op, expected) in [
        (
            insert("a", "b"),
            r#"node.insert on "a": the node exists, and keeps its parent; node.move"#,
        ),
        (insert("c", ""), "stays removed; node.replace"),
        (replace("a", "a2"), "not attached"),
    ] {
        editor.edit(op.clone()).unwrap();
        assert!(matches!(&store.take_warnings()[..], [text] if text.contains(expected)));
        assert_eq!(editor.pending().last(), Some(&op));
        editor.commit().unwrap();
        editor.edit_batch(vec![op; 100]).unwrap();
        assert_eq!(store.take_warnings(), [""; 0]);
    }
}

#[test]
fn both_go_through_every_wire_form() {
    let ops = [
        Operation::node_move("a"),
        move_to("a", "b").with_index(3),
        Operation::node_replace("é\n", "Box"),
        replace("a", "b").with_value(json(r#"{"key": [1.0, {"$bytes": "AAE="}]}"#)),
    ];
    ops.iter().for_each(assert_round_trips);
    let sent = message("s", 1, 1, ops);
    assert_round_trips(&sent);
    let text = sent.to_json();
    let spelled =
        r#"{"key":"a","otype":"node.move","path":"","value":{"index":3},"parentKey":"b"}"#;
    assert!(text.contains(spelled));
    assert_eq!(serde_json::from_str::<Message>(&text).unwrap(), sent);
    assert_eq!(Message::from_msgpack(&rmp_serde::to_vec(&sent).unwrap()).unwrap(), sent);
    // The reader has a short cut for the first of these.
    let loose = text.replace(r#""path":"","#, "").replace("parentKey", "parent_key");
    for form in [text.into_bytes(), loose.into_bytes(), sent.to_msgpack()] {
        let stream = form.repeat(3);
        let read = Vec::from_iter(MessageReader::new(&stream[..]).map(Result::unwrap));
        assert_eq!(read, vec![sent.clone(); 3]);
    }
    for otype in [OpType::NodeMove, OpType::NodeReplace] {
        assert_eq!(otype.as_str().parse::<OpType>().unwrap(), otype);
        assert!(otype.is_structural() && !OpType::ALL.contains(&otype));
    }
}

#[test]
fn a_bad_operand_and_the_successor_s_move_are_refused() {
    let successor = r#"{"nodeKey":"cup","newParent":"hand"}"#;
    for (otype, path, operand, cause) in [
        (OpType::NodeMove, "", r#""hand""#, "takes {index}"),
        (OpType::NodeMove, "", r#"{"index":0.5}"#, "value.index"),
        (OpType::NodeMove, "", r#"{"index":"0"}"#, "a whole number"),
        (OpType::NodeReplace, "", "[]", "an object of properties"),
        (OpType::NodeMove, "children", successor, "vuer-rtc"),
        (OpType::NodeMove, "", successor, "vuer-rtc"),
    ] {
        let op = Operation::new(otype, "table", path, json(operand));
        let good = message("s", 1, 1, []).to_json() + "\n";
        let stream = good.clone() + &good.replace("[]", &format!("[{}]", op.to_json())) + &good;
        assert_mentions(&refusal(MessageReader::new(stream.as_bytes()).nth(1).unwrap()), cause);
        assert_mentions(&refusal(Operation::from_msgpack(&op.to_msgpack())), cause);
        assert_mentions(&refusal(started().session("editor").unwrap().edit(op)), cause);
    }
    let theirs = format!(r#"{{"ot":"node.move","key":"a","path":"children","value":{successor}}}"#);
    assert_mentions(&refusal(Operation::from_json(&theirs)), "vuer-rtc");
}

#[test]
fn an_index_on_a_replace_is_refused() {
    let mut session = scenelog::Store::in_memory().unwrap().session("a").unwrap();
    let refused = session.edit(Operation::node_replace("cup", "Mesh").with_index(0));
    assert!(matches!(refused, Err(scenelog::Error::Malformed(_))), "{refused:?}");
}
