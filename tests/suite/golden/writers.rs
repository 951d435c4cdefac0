//! Writes the golden stores of the current format. One that exists is never replaced.

use scenelog::{ClientState, Dtype, FORMAT_VERSION, Message, OpType, Operation, Retention, Tensor};
use scenelog::{Snapshot, Store, Value, VectorClock};

use super::{contents, kinds, recording, session_contents, steps};
use crate::damage::specimen::golden_of_format_1;
use crate::files::volumes::{PATCH, chunks_of, close_without_reserve, fold_in_place, large, named};
use crate::files::volumes::{noise, small_files};
use crate::support::{Place, copy_folder, files, message, unscheduled};
use crate::wire::json;

fn operand(otype: OpType) -> Value {
    let (family, verb) = otype.as_str().split_once('.').unwrap();
    json(match (family, verb) {
        ("number", _) => "2.5",
        ("string", _) | ("text", "init") => r#""é""#,
        ("boolean", _) => "true",
        ("quaternion", _) | (_, "applyQuaternion") => "[0.0, 0.6, 0.0, 0.8]",
        ("vector3" | "euler", _) => "[0.1, -2, 3.25]",
        ("color", _) => r##""#102030""##,
        ("text", "insert") => r#"{"position": 0, "value": "a🦀c"}"#,
        ("text", _) => r#"{"position": 1, "length": 1}"#,
        ("array", _) => r#"[null, 18446744073709551615, -0.0, NaN, {"$bytes": "AAE="}]"#,
        _ => r#"{"nested": {"list": [1, 1.0, "one"]}}"#,
    })
}

/// Each form of the two operations that vuer lacks, on new nodes whose keys end in `suffix`.
fn rearrangement(suffix: u64) -> [Operation; 9] {
    let [hand, cup, lid] = ["hand", "cup", "lid"].map(|name| format!("{name}{suffix}"));
    [
        Operation::node_replace(&hand, "Group"),
        Operation::node_insert(&cup, "Mesh").with_value(json(r#"{"full": true}"#)),
        Operation::node_insert(&lid, "Mesh").with_parent(&cup),
        Operation::node_move(&cup).with_parent(&hand),
        // Skipped, since it would make a cycle.
        Operation::node_move(&hand).with_parent(&lid),
        Operation::node_remove(&cup),
        Operation::node_replace(&cup, "Box").with_parent(&hand).with_value(json(r#"{"mass": 2}"#)),
        Operation::node_move(&lid).with_parent(&hand).with_index(0),
        Operation::node_move(&hand).with_index(0),
    ]
}

#[test]
#[ignore = "writes the golden store of a format that has none yet"]
fn write_the_current_format_s_golden_store() {
    let step = steps().pop().unwrap();
    if step.join("golden.scenelog").exists() {
        return;
    }
    let (place, source) = (Place::new(), Store::in_memory().unwrap());
    source.append(message("origin", 1, 1, [Operation::node_insert("imported", "Box")])).unwrap();
    let snapshot: Snapshot = source.snapshot();
    Store::import(&place.path, ClientState::new("", snapshot)).unwrap().store.close().unwrap();
    let store = unscheduled().open(&place.path).unwrap();

    let free = |id, time| Message::new(id, "free", VectorClock::new(), time, 0.5, []).unwrap();
    let insert = |key| Operation::node_insert(key, "Box").with_parent("imported");
    store
        .append_batch([free("folded", 2), message("a", 1, 3, [insert("box"), insert("gone")])])
        .unwrap();
    store.prune(Retention::entries(0)).unwrap();
    let ops = OpType::ALL.iter().map(|otype| match otype {
        OpType::NodeInsert => insert("child").with_value(operand(*otype)),
        OpType::NodeRemove => Operation::node_remove("gone"),
        OpType::MetaUndo => Operation::meta_undo("a:3"),
        OpType::MetaRedo => Operation::meta_redo("absent:1"),
        _ => Operation::new(
            *otype,
            "box",
            otype.as_str().split('.').next().unwrap(),
            operand(*otype),
        ),
    });
    let ops = ops.chain(rearrangement(0));
    store.append_batch((2..).zip(ops).map(|(n, op)| message("a", n, n + 2, [op]))).unwrap();
    // Enough weight that the snapshot has a cut, and history a graph.
    let filler = |n: u64| Operation::node_remove("absent").with_value(n.to_string().repeat(1000));
    store.append_batch((50..130).map(|n| message("b", n, n, [filler(n)]))).unwrap();

    let mut editor = store.session("editor").unwrap();
    for n in 1..=3 {
        editor.edit(Operation::number_add("scene", "edits", 1)).unwrap();
        editor.commit_with(format!("Edit {n}")).unwrap();
        if n == 2 {
            editor.ack("editor:1").unwrap();
            store.checkpoint().unwrap();
        }
    }
    editor.undo().unwrap();
    editor.ack("editor:2").unwrap();
    store.append(free("late", 128)).unwrap();
    store.close().unwrap();
    copy_folder(&place.path, &step.join("golden.scenelog"));
    std::fs::write(step.join("golden.jsonl"), contents(&place.open()).join("\n") + "\n").unwrap();
}

/// Heavy enough that a few dozen outgrow the window, and with an effect that depends on its order.
fn step(session: &str, sequence: u64, time: u64) -> Message {
    let word = Operation::string_concat("scene", "words", format!("{session}{sequence} "));
    let filler = Operation::node_remove("absent").with_value("-".repeat(2000));
    message(session, sequence, time, [word, filler])
}

/// Two checkpoints and a tail, with late messages, moves, a gap, an outbox and undos on either side.
fn record(store: &Store) {
    let mut editor = store.session("editor").unwrap();
    for round in 0..3 {
        store.checkpoint().unwrap();
        let first = 1 + 50 * round;
        store.append_batch((first..first + 50).map(|n| step("a", n, 2 * n))).unwrap();
        store.append(step("late", 1 + 2 * round, 2 * first + 80)).unwrap();
        store.append(message("mover", 1 + round, 2 * first + 90, rearrangement(round))).unwrap();
        for n in 0..3 {
            editor.edit(Operation::array_push("scene", "edits", 10 * round + n)).unwrap();
            let id = editor.commit_with("An edit").unwrap().unwrap().message.id().to_owned();
            if round == 0 || n == 0 {
                editor.ack(&id).unwrap();
            }
        }
        editor.undo().unwrap();
    }
}

/// The message at `time` of the session `camera`, which sets a property of the root.
fn setting(path: &str, time: u64, value: impl Into<Value>) -> Message {
    message("camera", time, time, [Operation::number_set("scene", path, value)])
}

/// A free-form id, and a clock that is long enough to be stored as changes from the last.
fn guest(time: u64) -> Message {
    let clock = (0..20).map(|n| (format!("peer{n}"), if n == time % 20 { time } else { 1 }));
    let ops = [Operation::node_insert(format!("guest{time}"), "Avatar")];
    Message::new(format!("guest-{time}"), "guest", clock.collect(), time, 0.5, ops).unwrap()
}

/// Every kind of large value, a carried pack, a part that holds folded entries, free-form ids on both
/// sides of the base, a scene's volume with a patch that reorders children, and a large value that
/// only the journal knows.
fn record_heavy(place: &Place) {
    let store = small_files().open(&place.path).unwrap();
    let add = |first: u64, others: Vec<Message>| {
        let steps = (first..first + 40).map(|n| step("a", n, n));
        store.append_batch(others.into_iter().chain(steps)).unwrap();
        store.checkpoint().unwrap();
    };
    let pixels = Vec::from_iter((0..160 * 160 * 3).map(|at| (at % 3) as u8));
    let image = Tensor::new(Dtype::Uint8, &[160, 160, 3], pixels).unwrap();
    let points = Value::from(Vec::from_iter((0..8000).map(|at| f64::from(at % 4))));
    let (dropped, mesh) = (setting("mesh", 1, large(1, 2000)), setting("mesh", 2, large(2, 40)));
    add(1, vec![dropped, mesh, setting("image", 3, image), guest(4), guest(5)]);
    add(41, vec![setting("points", 41, points), guest(42), guest(70), guest(71)]);
    let first_pack = named(&files(&place.path), "values");
    store.prune(Retention::entries(50)).unwrap();
    assert_ne!(named(&files(&place.path), "values"), first_pack);
    fold_in_place(place, &store, 3);

    let pose = Tensor::new(Dtype::Float32, &[2], [0, 0, 128, 63, 0, 0, 0, 192]).unwrap();
    let text = setting("text", 82, "é".repeat(40_000));
    add(81, vec![setting("ballast", 81, Value::bytes(noise(1, 9000))), text, guest(83)]);
    let mesh = setting("mesh", 121, large(2, 40));
    let moves = message("mover", 1, 124, rearrangement(0));
    add(121, vec![mesh, setting("pose", 122, pose), guest(123), moves]);
    add(161, vec![message("b", 1, 161, [Operation::node_remove("guest4")])]);
    close_without_reserve(place, store);

    let store = unscheduled().open(&place.path).unwrap();
    let mut editor = store.session("editor").unwrap();
    for n in 3..5 {
        editor.edit(Operation::number_set("scene", "frame", large(n, 40))).unwrap();
        editor.commit().unwrap();
    }
    editor.undo().unwrap();
    let all = files(&place.path);
    assert!(!chunks_of(&all[&named(&all, "scene")[0]], PATCH).is_empty());
}

fn store_of(kind: &str) -> Place {
    let place = Place::new();
    let open = || unscheduled().open(&place.path).inspect(record).unwrap();
    let prune = |store: &Store| {
        let report = store.prune(Retention::entries(90).fold_unacknowledged()).unwrap();
        assert!(report.folded > 50);
    };
    match kind {
        "killed" => {
            let _open = open();
            return place.killed();
        }
        "pruned" => {
            let store = open();
            prune(&store);
            store.append(step("behind", 1, 1)).unwrap();
        }
        // The new snapshot is published, and nothing else has happened yet.
        "killed_in_prune" => {
            let store = open();
            let before = place.killed();
            prune(&store);
            for (name, bytes) in files(&place.path) {
                if name != "journal.redb" {
                    std::fs::write(before.path.join(name), bytes).unwrap();
                }
            }
            return before;
        }
        "heavy" => record_heavy(&place),
        "recording" => recording::record(&place),
        // One part gets blocks of both formats.
        "migrated_from_2" => {
            copy_folder(&steps()[1].join("pruned.scenelog"), &place.path);
            let store = unscheduled().open(&place.path).unwrap();
            store.append_batch((1000..1040).map(|n| setting("angle", n, n as f64 / 7.0))).unwrap();
            store.checkpoint().unwrap();
            store.append(setting("frame", 1200, large(2, 40))).unwrap();
        }
        "migrated" => {
            let place = golden_of_format_1("pruned");
            let store = unscheduled().open(&place.path).unwrap();
            store.append_batch([setting("mesh", 1000, large(1, 40)), guest(1001)]).unwrap();
            store.append(message("mover", 1, 1002, rearrangement(0))).unwrap();
            store.append_batch((151..200).map(|n| step("a", n, 1000 + n))).unwrap();
            store.checkpoint().unwrap();
            store.append(setting("frame", 1200, large(2, 40))).unwrap();
            return place;
        }
        _ => {
            let source = Store::in_memory().unwrap();
            record(&source);
            prune(&source);
            let mut editor = source.session("editor").unwrap();
            editor.edit(Operation::node_insert("pending", "Box")).unwrap();
            let mut state = editor.state().unwrap();
            // vuer can mark an entry as undone with no message that says so.
            state.journal[3].deleted_at = Some(5.0);
            Store::import(&place.path, state).unwrap();
        }
    }
    place
}

#[test]
#[ignore = "writes the golden stores of a format that has none yet"]
fn write_the_current_format_s_other_golden_stores() {
    for kind in kinds(FORMAT_VERSION) {
        let path = steps().pop().unwrap().join(format!("{kind}.scenelog"));
        if !path.exists() {
            let place = store_of(kind);
            copy_folder(&place.path, &path);
            let store = place.open();
            if *kind == "recording" {
                let answers = recording::answers(&store).join("\n") + "\n";
                std::fs::write(path.with_extension("txt"), answers).unwrap();
            }
            let parts = [contents(&store), session_contents(&store)].map(|l| l.join("\n") + "\n");
            std::fs::write(path.with_extension("jsonl"), parts.join("\n")).unwrap();
        }
    }
}
