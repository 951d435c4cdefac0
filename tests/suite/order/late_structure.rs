//! Short stories of structure on a few nodes, in which nearly every operation bears on every other.
//! They meet the corners that long random runs pass by.

use fastrand::Rng;
use scenelog::{Message, Operation, Retention, SceneGraph, SceneNode, Snapshot, Store};

use crate::scene::moves::{insert, move_to};
use crate::support::{message, model, setting};

const KEYS: [&str; 4] = ["a", "b", "c", "d"];

fn story(rng: &mut Rng) -> Vec<Message> {
    let (keys, first) = (&KEYS[..rng.usize(2..=4)], rng.usize(1..=4));
    let op = |index: usize| {
        let key = keys[if index < first { index % keys.len() } else { rng.usize(..keys.len()) }];
        let op = match if index < first { 0 } else { rng.u8(..8) } {
            0 => Operation::node_insert(key, "Box"),
            1 | 2 => return Operation::node_remove(key),
            3 => Operation::node_replace(key, "Mesh"),
            4 | 5 => Operation::node_move(key).with_index(rng.u64(..3)),
            _ => Operation::node_move(key),
        };
        match keys.get(rng.usize(..=keys.len() + 1)) {
            Some(parent) => op.with_parent(*parent),
            None => op,
        }
    };
    told((0..first + 4).map(op))
}

fn told(ops: impl IntoIterator<Item = Operation>) -> Vec<Message> {
    (1..).zip(ops).map(|(n, op)| message("s", n, n, [op])).collect()
}

fn remove(key: &str) -> Operation {
    Operation::node_remove(key)
}

fn outline(graph: &SceneGraph) -> Vec<(&str, Vec<&str>)> {
    graph.nodes().map(|node| (node.key(), SceneNode::children(node).collect())).collect()
}

fn seeds() -> std::ops::Range<u64> {
    0..setting("SCENELOG_STORIES", 2000)
}

/// With this after a story, a rewind is too long to be the cheapest way.
fn ballast() -> Message {
    message("z", 1, 99, [Operation::string_set("scene", "text", "-".repeat(20_000))])
}

/// Stores `early`, and then each of the `late` batches.
#[track_caller]
fn check<'a>(mut early: Vec<Message>, late: impl Iterator<Item = &'a [Message]>, name: &str) {
    early.push(ballast());
    let (store, mut all) = (Store::in_memory().unwrap(), early);
    store.append_batch(all.clone()).unwrap();
    for batch in late {
        store.append_batch(batch.to_vec()).unwrap();
        all.extend_from_slice(batch);
        let (found, expected) = (store.graph(), model::graph(&all));
        assert_eq!(outline(&found), outline(&expected), "{name}");
        assert_eq!(found, expected, "{name}");
    }
}

fn undo(n: u64, target: u64) -> Message {
    message("u", n, 100 + n, [Operation::meta_undo(format!("s:{target}"))])
}

#[test]
fn late_operations_and_undos_give_what_a_fresh_fold_gives() {
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let (mut late, early): (Vec<_>, _) =
            story(&mut rng).into_iter().partition(|_| rng.u8(..5) == 0);
        late.extend((1..=rng.u64(..3)).map(|n| undo(n, rng.u64(1..=6))));
        rng.shuffle(&mut late);
        check(early, late.chunks(rng.usize(1..=2)), &format!("seed {seed}"));
    }
}

/// As a snapshot may be: a child can have no node, or several parents.
fn odd_base(rng: &mut Rng) -> SceneGraph {
    let node = |key| {
        let mut node = SceneNode::new(key, "Group");
        let may_hold = |child: &&str| *child > key || key == "scene";
        node.set_children(KEYS.into_iter().filter(may_hold).filter(|_| rng.bool()));
        (key == "scene" || rng.bool()).then_some(node)
    };
    SceneGraph::from_nodes("scene", ["scene"].into_iter().chain(KEYS).filter_map(node))
}

fn on_base(base: &SceneGraph, messages: &[Message]) -> Store {
    let store = Store::in_memory().unwrap();
    store.init_from_server(Snapshot::new(base.clone()), []).unwrap();
    store.append_batch(messages.to_vec()).unwrap();
    store
}

#[test]
fn on_an_odd_base_late_operations_and_prunes_give_what_one_batch_gives() {
    for seed in seeds().step_by(4) {
        let mut rng = Rng::with_seed(seed);
        let (base, story) = (odd_base(&mut rng), story(&mut rng));
        // Without its first inserts, more keys have no node.
        let story = story.into_iter().skip(rng.usize(..4));
        let (mut late, mut all): (Vec<_>, Vec<_>) = story.partition(|_| rng.u8(..4) == 0);
        late.extend((1..=rng.u64(..2)).map(|n| undo(n, rng.u64(1..=6))));
        rng.shuffle(&mut late);
        all.push(ballast());
        let (store, mut graphs) = (on_base(&base, &all), Vec::new());
        for message in late {
            store.append(message.clone()).unwrap();
            all.push(message);
            let (found, expected) = (store.graph(), on_base(&base, &all).graph());
            assert_eq!(outline(&found), outline(&expected), "seed {seed}");
            graphs.push((store.position(), expected));
        }
        store.prune(Retention::entries(graphs.len() as u64)).unwrap();
        for (position, expected) in graphs {
            assert_eq!(store.graph_at(position).unwrap(), expected, "seed {seed}");
        }
    }
}

#[test]
fn a_late_replacement_of_a_child_without_a_node_shifts_a_later_index() {
    let mut root = SceneNode::new("scene", "Group");
    root.set_children(["a"]);
    let (replace, shuffle) = (Operation::node_replace("a", "Mesh"), move_to("c", "").with_index(1));
    let mut early = told([insert("b", ""), insert("c", ""), replace.with_parent("b"), shuffle]);
    let late = std::mem::replace(&mut early[2], ballast());
    let store = on_base(&SceneGraph::from_nodes("scene", [root]), &early);
    store.append(late).unwrap();
    assert_eq!(outline(&store.graph())[0], ("scene", vec!["b", "c"]));
}

#[test]
fn a_late_removal_lets_a_later_move_through() {
    let ops = [insert("a", ""), insert("b", "a"), insert("c", "b"), remove("b"), move_to("a", "c")];
    let mut early = told(ops);
    let late = [early.remove(3)];
    check(early, late.chunks(1), "");
}

#[test]
fn once_its_creation_is_undone_the_next_insert_creates_a_node() {
    let mut early = told([insert("a", ""), insert("b", ""), insert("a", "b"), insert("a", "")]);
    let late = [early.remove(3), undo(1, 1)];
    check(early, late.chunks(2), "");
}

#[test]
fn a_removal_outlasts_the_undoing_of_a_creation() {
    let mut early = told([insert("a", ""), insert("a", ""), remove("a")]);
    let late = [undo(1, 1), early.remove(1)];
    check(early, late.chunks(1), "");
}

/// The last `kept` of `all` to arrive stay.
#[track_caller]
fn check_prune(all: &[Message], kept: usize, name: &str) {
    let store = Store::in_memory().unwrap();
    store.append_batch(all.to_vec()).unwrap();
    store.prune(Retention::entries(kept as u64)).unwrap();
    for count in all.len() - kept..=all.len() {
        assert_eq!(store.graph_at(count as u64).unwrap(), model::graph(&all[..count]), "{name}");
    }
}

#[test]
fn a_prune_by_arrival_changes_no_scene_that_it_keeps() {
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let (mut all, kept) = (story(&mut rng), rng.usize(1..=3));
        for moved in 0..kept {
            let late = all.remove(rng.usize(..all.len() - moved));
            all.push(late);
        }
        check_prune(&all, kept, &format!("seed {seed}"));
    }
}

#[test]
fn a_prune_keeps_a_move_on_which_a_staying_ones_cycle_depends() {
    let first = [insert("a", ""), insert("b", "a"), insert("c", "b")];
    // The move of `a` is refused, but would not be after that of `b`.
    let (created, refused) = (insert("d", "c"), move_to("a", "d"));
    let rest = [created.clone(), refused.clone(), move_to("b", "")];
    let mut all = told(first.into_iter().chain(rest));
    all[3..].rotate_left(2);
    check_prune(&all, 2, "apart");
    all.splice(4.., [message("s", 4, 4, [created, refused])]);
    check_prune(&all, 1, "in one message");
}
