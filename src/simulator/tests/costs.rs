//! What reading the past costs after late work, in operations applied, and that its short cuts give
//! what a fresh fold gives.

use std::path::Path;

use fastrand::Rng;

use crate::simulator::cut::{STORE, folder, options};
use crate::simulator::machine::disk::SimulatedDisk;
use crate::simulator::machine::medium::Medium;
use crate::simulator::model::Model;
use crate::simulator::seeded;
use crate::simulator::small::verify;
use crate::simulator::work::applied_by;
use crate::simulator::writers::Writers;
use crate::{
    Mark, Message, Object, OpType, Operation, Retention, SceneGraph, Snapshot, Store, Value,
    VectorClock,
};

fn open(seed: u64) -> (SimulatedDisk, Store) {
    let disk = SimulatedDisk::new(Medium::new(Path::new("/")), seed);
    let store = options(&disk).open(STORE).unwrap();
    (disk, store)
}

fn sent(session: &str, n: u64, time: u64, ops: Vec<Operation>) -> Message {
    let (id, clock) = (format!("{session}:{n}"), VectorClock::from([(session, n)]));
    Message::new(id, session, clock, time, (time + session.len() as u64 * 1000) as f64, ops)
        .unwrap()
}

/// The operations of a session's message `n`, from the second on.
type Edit = fn(session: &str, n: u64) -> Vec<Operation>;

/// Each of two replicas inserts `box`, and then edits it.
fn merged(edit: Edit, count: u64) -> Store {
    let store = open(0).1;
    for session in ["a", "bo"] {
        let first = || vec![Operation::node_insert("box", "Box")];
        let message = |n| sent(session, n, n, if n == 1 { first() } else { edit(session, n) });
        store.append_stream((1..=count).map(message).map(Ok)).unwrap();
        store.checkpoint().unwrap();
    }
    store
}

#[test]
fn playback_after_a_merge_applies_a_few_operations_for_each() {
    let edits: [(&str, Edit); 10] = [
        ("one property", |_, n| vec![Operation::number_set("box", "x", n as f64 / 10.0)]),
        ("a property each", |me, n| vec![Operation::number_set("box", me, n)]),
        ("new properties", |me, n| vec![Operation::number_set("box", format!("{me}{n}"), n)]),
        ("floats of their own", |me, _| vec![Operation::number_add("box", me, 0.1)]),
        ("a counter", |_, n| vec![Operation::number_add("box", "count", n)]),
        ("a maximum", |me, n| vec![Operation::number_max("box", "top", n * me.len() as u64)]),
        ("merges", |me, n| vec![Operation::object_merge("box", "joints", [("all", n), (me, n)])]),
        ("inserts as updates", |_, n| {
            vec![Operation::node_insert("box", "Box").with_value(Object::from([("x", n)]))]
        }),
        ("sets among new nodes", |me, n| {
            let new = Operation::node_insert(format!("{me}{n}"), "Box").with_parent("box");
            vec![new, Operation::number_set("box", "x", n)]
        }),
        ("sets that are undone", |me, n| match n % 5 {
            0 => vec![Operation::meta_undo(format!("{me}:{}", n - 1))],
            _ => vec![Operation::number_set("box", "x", n)],
        }),
    ];
    for (name, edit) in edits {
        let [small, large] = [60, 600].map(|count| {
            let store = merged(edit, count);
            let last = || store.playback(0).unwrap().last().unwrap().unwrap().graph;
            applied_by(|| assert!(last() == store.graph(), "{name}"))
        });
        assert!(large <= 13 * small, "{name}: {small}, then {large}");
    }
}

/// A writer whose clock runs at a tenth of another's, with a checkpoint after each round.
fn lagging(rounds: u64, shared: fn(u64) -> Operation) -> (SimulatedDisk, Store) {
    let (disk, store) = open(0);
    let nodes = ["fast", "slow", Mark::NODE].map(|key| Operation::node_insert(key, "Box"));
    store.append(sent("first", 1, 0, nodes.into())).unwrap();
    let mut rng = Rng::with_seed(0);
    for round in 1..=8 * rounds {
        // A checkpoint leaves only heavy runs of messages out of the window.
        let fast = (20 * round..20 * round + 20).map(|n| {
            let noise = String::from_iter((0..40).map(|_| rng.alphanumeric()));
            let own = Operation::string_set("fast", "text", noise + &"-".repeat(4000));
            sent("fast", n, n, [own].into_iter().chain((n % 20 == 0).then(|| shared(n))).collect())
        });
        // And it leaves late messages in there, unless they are rare.
        let own = [Operation::number_add("slow", "x", 0.1)];
        let slow = own.into_iter().chain((round % 8 == 0).then(|| shared(round))).collect();
        store.append_batch(fast.chain([sent("slow", round, 2 * round, slow)])).unwrap();
        store.checkpoint().unwrap();
    }
    store.close().unwrap();
    let store = options(&disk).open(STORE).unwrap();
    (disk, store)
}

#[test]
fn verify_and_a_seek_beside_a_lagging_writer_apply_few_operations() {
    let mark = |n: u64| Operation::string_set(Mark::NODE, "label", n.to_string());
    let sum = |n: u64| Operation::number_add(Mark::NODE, "sum", n as f64 / 10.0);
    let stores = [lagging(2, mark), lagging(20, mark), lagging(20, sum)];
    let [small, large, with_sums] = stores
        .each_ref()
        .map(|(disk, _)| applied_by(|| drop(verify(&folder(disk, STORE)).unwrap())));
    assert!(large <= 13 * small, "{small}, then {large}");
    // Only a replay can check sums of floats.
    assert!(large < with_sums && with_sums <= 3 * large, "{with_sums} against {large}");

    let store = &stores[2].1;
    let position = 1 + 21 * 8 * 18;
    let played = store.playback(0).unwrap().nth(position as usize - 1).unwrap().unwrap().graph;
    let seek = applied_by(|| assert!(store.graph_at(position).unwrap() == played));
    assert!(seek < position / 5, "{seek}");
}

/// Mostly what an index of writes can place, on so few properties that the writes meet.
fn crowded_edit(rng: &mut Rng, usual: u8) -> Operation {
    let key = ["box", "box", "b 0", "scene"][rng.usize(..4)];
    let (path, n) = (format!("p{}", rng.u8(..6).min(rng.u8(..6))), rng.i64(-2..3));
    let number = || [Value::from(n), (n as f64).into(), n.saturating_mul(i64::MAX / 3).into()];
    let members = Object::from_iter((0..2).map(|_| (format!("p{}", rng.u8(..4)), n)));
    match if rng.u8(..12) == 0 { rng.u8(..10) } else { usual } {
        0 | 1 => Operation::number_set(key, path, n),
        2 => Operation::new(
            OpType::NumberAdd,
            key,
            path,
            number()[rng.usize(..40).saturating_sub(37)].clone(),
        ),
        3 => Operation::new(OpType::NumberMin, key, path, number()[rng.usize(..2)].clone()),
        4 => Operation::new(OpType::BooleanOr, key, path, n == 0),
        5 => Operation::new(OpType::ObjectMerge, key, path, members),
        6 => Operation::node_insert(key, "Box").with_value(members),
        7 => Operation::array_push(key, format!("list{}", rng.u8(..30)), n),
        8 if rng.u8(..4) == 0 => Operation::node_replace(key, "Mesh").with_value(members),
        _ => Operation::number_set(key, format!("q{}", rng.u8(..60)), n),
    }
}

/// The work of three replicas: one after another, or in turns by clocks that run apart.
fn crowded(rng: &mut Rng) -> Vec<Message> {
    let (usual, undos, mut all) = (rng.u8(..10), [0, 3, 15][rng.usize(..3)], Vec::new());
    for (session, pace) in [("a", 3), ("bo", 2), ("cat", 1)] {
        let (mut time, usual) =
            (rng.u64(..30), if rng.u8(..3) == 0 { rng.u8(..10) } else { usual });
        for n in 1..=50 {
            let mut ops = Vec::from_iter((0..rng.u8(1..3)).map(|_| crowded_edit(rng, usual)));
            if n == 1 {
                ops.insert(0, Operation::node_insert("box", "Box"));
            } else if rng.u8(..100) < undos {
                let target = format!("{session}:{}", n - rng.u64(1..n).min(rng.u64(1..4)));
                ops =
                    vec![[Operation::meta_undo, Operation::meta_redo][rng.usize(..3) / 2](target)];
            } else if session == "a" && n % 2 == 0 {
                ops.push(Operation::string_set("padding", "text", "-".repeat(12_000)));
            }
            time += rng.u64(..=pace);
            all.push((n, sent(session, n, time, ops)));
        }
    }
    if rng.bool() {
        all.sort_by_key(|(n, _)| *n);
    }
    all.into_iter().map(|(_, message)| message).collect()
}

/// `==` ignores the order of properties and of members.
fn spelled(graph: &SceneGraph) -> Vec<String> {
    let spell = |(path, value): (&str, &Value)| match value {
        Value::Object(_) => format!("{path} {value:?}"),
        _ => path.into(),
    };
    let mut nodes = Vec::from_iter(graph.nodes());
    nodes.sort_by_key(|node| node.key());
    nodes.iter().flat_map(|node| node.properties().map(spell)).collect()
}

fn check_past_against_the_model(seed: u64) {
    seeded::start(seed);
    let ((disk, mut store), mut rng) = (open(seed), Rng::with_seed(seed));
    let mut model = Model::default();
    if rng.u8(..3) == 0 {
        model.base = Writers::odd_base();
        store.init_from_server(Snapshot::new(model.base.clone()), []).unwrap();
    }
    let messages = match seed % 4 {
        0 => Writers::new(rng.fork()).send(150, 0),
        _ => crowded(&mut rng),
    };
    for batch in messages.chunks(10) {
        store.append_batch(batch.to_vec()).unwrap();
        batch.iter().for_each(|message| model.add(message, true, None));
        if rng.bool() {
            store.checkpoint().unwrap();
        } else if rng.bool() {
            // That forgets how far back the window was needed.
            store.checkpoint().unwrap();
            store.close().unwrap();
            store = options(&disk).open(STORE).unwrap();
        }
    }
    let is_pruned = rng.u8(..4) == 0;
    if is_pruned {
        store.prune(Retention::entries(rng.u64(100..150))).unwrap();
        let left = Vec::from_iter(store.entries(..).map(|entry| entry.unwrap().message));
        let goes = |message: &Message| !left.contains(message);
        model.fold(store.base().unwrap().graph, goes);
    }
    let from = model.earliest.max(if rng.bool() { 0 } else { rng.u64(..100) });
    let mut graphs = vec![model.graph_at(from)];
    for frame in store.playback(from).unwrap().map(Result::unwrap) {
        let (position, expected) = (frame.entry.position, model.graph_at(frame.entry.position));
        assert!(
            frame.graph == expected,
            "seed {seed}, at {position}: {:?}",
            frame.graph.diff(&expected)
        );
        // A prune may change the order of properties.
        assert!(
            is_pruned || spelled(&frame.graph) == spelled(&expected),
            "seed {seed}, at {position}"
        );
        graphs.push(expected);
    }
    for _ in 0..20 {
        let a = rng.usize(..graphs.len());
        let b = (a + rng.usize(..6)).saturating_sub(2).min(graphs.len() - 1);
        assert!(store.graph_at(from + a as u64).unwrap() == graphs[a], "seed {seed}, {from} + {a}");
        let found = store.diff(from + a as u64, from + b as u64).unwrap();
        let [found, expected] = [found, graphs[a].diff(&graphs[b])].map(|mut changes| {
            changes.retain(|change| !is_pruned || change.before != change.after);
            changes
        });
        assert!(found == expected, "seed {seed}, from {from} + {a} to {b}");
    }
    store.close().unwrap();
    verify(&folder(&disk, STORE)).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
}

#[test]
fn frames_and_diffs_are_those_of_a_fresh_fold() {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let first = setting("SCENELOG_SEED", 0);
    (first..first + setting("SCENELOG_SEEDS", 16)).for_each(check_past_against_the_model);
}
