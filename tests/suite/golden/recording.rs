//! The golden store with what format 3 added: tracks, copies of a rare node, stamps, episodes, last
//! writes and the runs of a text.

use scenelog::{Column, CommitOptions, Dtype, Object, Operation, Retention, Store, TableOptions};
use scenelog::{DictForm, Tensor, Value};

use super::hash::released_hash;
use super::steps;
use crate::files::volumes::{
    NODE_INDEX, chunks_of, close_without_reserve, named, noise, small_files,
};
use crate::support::{Place, copy_folder, files, message};
use crate::text::{delete, init, insert, note, write};

const START: f64 = 1_760_000_000_000.0;
/// The samples of each episode, which are those of one block.
const TICKS: u32 = 20;

/// A value of each form that a track has.
fn sample(n: u32) -> [(&'static str, Value); 5] {
    let x = f64::from(n).sin();
    let pose = Tensor::new(Dtype::Float32, &[2], [x as f32, 0.5].map(f32::to_le_bytes).concat());
    let hand = Object::from([("is_open", Value::from(x > 0.0)), ("side", "left".into())]);
    let mixed = if n.is_multiple_of(3) { n.into() } else { x.into() };
    [
        ("q", [x, 2.0 * x, 1.0].into()),
        ("pose", pose.unwrap().into()),
        ("hand", hand.into()),
        ("count", n.into()),
        ("mixed", mixed),
    ]
}

pub(super) fn record(place: &Place) {
    let store = small_files().open(&place.path).unwrap();
    let (mut editor, mut robot) =
        (store.session("editor").unwrap(), store.session("robot").unwrap());
    let set = |path, n: u32| Operation::number_set("door", path, n);
    store.append(message("a", 1, 5, [Operation::node_insert("door", "Box")])).unwrap();
    store.append(message("a", 2, 7, [set("x", 1)])).unwrap();
    for op in [init("hello"), insert(5, " wide world"), delete(5, 5)] {
        write(&mut editor, op);
    }
    store.prune(Retention::entries(0).fold_unacknowledged()).unwrap();
    // The base's last writes drop the first, and let the second through.
    store.append(message("late", 1, 6, [set("x", 2), set("y", 3)])).unwrap();

    for round in 0..8 {
        // The clock is reset for the last two.
        let at =
            |tick| CommitOptions::new().timestamp(START + f64::from(round % 6 * 1000 + 10 * tick));
        let id = robot.begin_episode([("task", "reach")], at(0)).unwrap();
        for tick in 0..TICKS {
            robot.log("arm", sample(round * TICKS + tick), at(tick)).unwrap();
        }
        match round {
            0 | 2 | 4 => drop(robot.log("door", [("angle", round)], at(TICKS)).unwrap()),
            1 => drop(robot.mark("grasp", at(TICKS)).unwrap()),
            3 => drop(robot.log("camera", [("frame", Value::bytes(vec![7; 17_000]))], at(TICKS))),
            _ => {
                let pad = Value::bytes(noise(round.into(), if round > 5 { 12_000 } else { 1 }));
                robot.log("pad", [("bytes", pad)], at(TICKS)).unwrap();
            }
        }
        if round != 2 {
            robot.end_episode(&id, at(TICKS)).unwrap();
        }
        if round == 3 {
            robot.discard_episode(&id, at(TICKS)).unwrap();
        }
        store.checkpoint().unwrap();
    }
    // One edit goes to history, and the others stay in the journal.
    write(&mut editor, insert(0, "Oh, "));
    store.checkpoint().unwrap();
    write(&mut editor, insert(2, "h"));
    write(&mut editor, delete(10, 6));
    editor.undo().unwrap();
    close_without_reserve(place, store);
    let all = files(&place.path);
    assert!(
        named(&all, "history").iter().any(|part| !chunks_of(&all[part], NODE_INDEX).is_empty())
    );
}

/// What the queries that rely on those additions give.
pub(super) fn answers(store: &Store) -> Vec<String> {
    let digest = |all: Vec<Value>| {
        format!("{} {}", all.len(), blake3::hash(Value::from(all).to_json().as_bytes()))
    };
    let mut lines = vec![note(&store.graph()), Value::from(store.graph().texts()).to_json()];
    let arm = sample(0).map(|(path, _)| ("arm", path));
    for (key, path) in arm.into_iter().chain([("door", "angle"), ("camera", "frame")]) {
        let samples = store.series(key, path, ..).unwrap().map(Result::unwrap);
        let samples = samples.map(|it| [it.position.into(), it.timestamp.into(), it.value].into());
        lines.push(format!("{key} {path} {}", digest(samples.collect())));
    }
    for mark in store.marks().unwrap() {
        lines.push(format!("{} {} {}", mark.label, mark.position, mark.timestamp));
    }
    for episode in store.episodes().unwrap() {
        let end = Some(scenelog::Moment::Episode(episode.id));
        let options = TableOptions::new().between(end.clone(), end);
        let table = store.table(&[Column::new("q", "arm", "q")], options).unwrap();
        let rows = table.rows().unwrap().map(Result::unwrap);
        let rows =
            digest(rows.map(|row| [row.time.into(), Value::from(row.cells)].into()).collect());
        lines.push(format!("{:?} {} {:?} {rows}", episode.state, episode.start, episode.end));
    }
    for time in [100.0, 2050.0, 5100.0] {
        lines.push(released_hash(&store.graph_at_time(START + time).unwrap()));
    }
    lines
}

#[test]
fn the_golden_recordings_answer_queries_as_they_did() {
    for step in &steps()[2..] {
        let (place, source) = (Place::new(), step.join("recording.scenelog"));
        let expected = std::fs::read_to_string(source.with_extension("txt")).unwrap();
        let expected = Vec::from_iter(expected.lines());
        copy_folder(&source, &place.path);
        assert_eq!(answers(&Store::open_read_only(&place.path).unwrap()), expected);
        let store = place.open();
        store.rewrite().unwrap();
        assert_eq!(answers(&store), expected);

        let q = store.series("arm", "q", ..).unwrap().map(|sample| sample.unwrap().value);
        assert!(q.eq((0..8 * TICKS).map(|n| sample(n)[0].1.clone())));
        let door = ["x", "y"].map(|path| store.graph().property("door", path).cloned());
        assert_eq!(door, [Some(1.into()), Some(3.into())]);
        assert_eq!(note(&store.graph()), "Ohh, hello world");
    }
}
