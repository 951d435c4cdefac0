//! Getting data out with the command: `series`, `clip`, the filters of `log`, and `view`.

use scenelog::{Dtype, Object, Operation, Tensor, Value};
use serde_json::json;

use super::{Shell, message};
use crate::files::large_values::set;

/// With a store in which entry N sets the root's `path` to the Nth of `values`.
fn csv(path: &str, values: impl IntoIterator<Item = Value>) -> Vec<Vec<String>> {
    let sets = (1..).zip(values).map(|(n, value)| message("a", n, [set("scene", path, value)]));
    let printed =
        Shell::with_store(&Vec::from_iter(sets)).ok(&format!("scenelog series s scene {path}"));
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(printed.as_bytes());
    reader.records().map(|row| row.unwrap().iter().skip(2).map(Into::into).collect()).collect()
}

fn episode() -> Shell {
    let mark = |label| [Operation::string_set("$marks", "label", label)];
    let step = || {
        [
            Operation::vector3_add("hand", "position", [0.5, 0.0, -1.0]),
            Operation::number_add("arm", "n", 1),
        ]
    };
    Shell::with_store(&[
        message("a", 1, ["arm", "hand", "$marks"].map(|key| Operation::node_insert(key, "Group"))),
        message("a", 2, step()),
        message("a", 3, mark("grasp")),
        message("a", 4, step()),
        message("a", 5, mark("release")),
        message("a", 6, step()),
        message("a", 7, [Operation::number_set("hand", "n", 1)]),
    ])
}

#[test]
fn a_trajectory_has_a_header_and_a_row_for_each_write() {
    let shell = episode();
    assert_eq!(
        shell.ok("scenelog series s hand position --from 3"),
        "position,time,x,y,z\n4,1760000004000.0,1.0,0.0,-2.0\n6,1760000006000.0,1.5,0.0,-3.0\n"
    );
    let expected = json!({"position": 4, "time": 1_760_000_004_000.0, "value": 2});
    for ends in [
        "--from-mark grasp --to-mark release",
        "--from-time 1760000004000 --to-time 2025-10-09T08:53:24Z",
    ] {
        assert_eq!(shell.json(&format!("scenelog series s arm n --json {ends}")), expected);
    }
    shell.expect(0, "scenelog series s hnad position").says(&["no node \"hnad\""]);
    shell.expect(0, "scenelog series s hand pos").says(&["include position, n"]);
    shell.expect(1, "scenelog series s hand n --from-mark x").says(&["label \"x\""]);
    shell.expect(2, "scenelog series s hand n --from 1 --from-mark grasp");
}

#[test]
fn the_columns_hold_every_value() {
    let dict = |members: &[(&str, i64)]| Value::from(Object::from_iter(members.iter().copied()));
    let joints = [dict(&[("hip", -1)]), dict(&[("=knee", 2), ("hip", 3)])];
    assert_eq!(csv("j", joints), [["hip", "'=knee"], ["-1", ""], ["3", "2"]]);
    assert_eq!(csv("j", [dict(&[("time", 1)])]), [["value_time"], ["1"]]);

    let tensor = Value::from(Tensor::new(Dtype::Uint8, &[2], vec![7, 8]).unwrap());
    let lists = [Value::from([f64::NAN]), tensor];
    assert_eq!(csv("l", lists), [["value_0", "value_1"], ["NaN", ""], ["7", "8"]]);
    let square = Value::from(Tensor::new(Dtype::Uint8, &[2, 2], vec![1, 2, 3, 4]).unwrap());
    assert_eq!(csv("matrix", [square])[1], ["1", "2", "3", "4"]);
    let euler = Value::from([1.into(), 2.into(), Value::Null, Value::from("ZYX")]);
    assert_eq!(csv("rotation", [euler]), [["x", "y", "z", "order"], ["1", "2", "", "ZYX"]]);
    let mixed = [Value::from([1, 2]), dict(&[("a", 1)]), true.into(), (-2).into()];
    assert_eq!(csv("m", mixed), [["value"], ["[1,2]"], ["{\"a\":1}"], ["true"], ["-2"]]);
}

#[test]
fn text_stays_text_in_a_spreadsheet_and_a_terminal() {
    let texts = [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2", "'-2"),
        ("\r+1", "'\\r+1"),
        ("a,\"b\"\r\nc\té", "a,\"b\"\r\nc\té"),
        ("\u{1b}[2J", "\\u001b[2J"),
    ];
    let rows = csv("label", texts.map(|(text, _)| text.into()));
    assert_eq!(rows[1..].concat(), texts.map(|(_, cell)| cell));
}

#[test]
fn the_log_filters_by_property_and_leaves_out_other_operations() {
    let shell = episode();
    let listed = |options: &str| {
        let table = shell.ok(&format!("scenelog log s {options}"));
        Vec::from_iter(table.lines().skip(1).map(|row| row[..5].trim().parse::<u64>().unwrap()))
    };
    assert_eq!(listed("--path n"), [2, 4, 6, 7]);
    assert_eq!(listed("--path n --node hand"), [7]);
    assert_eq!(listed("--path position --path label --last 2"), [5, 6]);
    assert!(shell.ok("scenelog log s --node arm -n 1").contains("(+1 more)"));
    assert!(!shell.ok("scenelog log s --node arm -n 1 -o").contains("more"));

    let line = shell.json("scenelog log s --node arm --last 1 --only-matching --json");
    assert_eq!((&line["id"], line["ops"].as_array().unwrap().len()), (&json!("a:6"), 1));
    assert_eq!(line["ops"][0]["key"], "arm");
    shell.expect(1, "scenelog log s --node arm -o --json | scenelog append t");
}

#[test]
fn a_clip_goes_from_the_scene_before_one_mark_to_that_at_another() {
    let shell = episode();
    let made = shell.json("scenelog clip s c --from-mark grasp --to-mark release --json");
    assert_eq!(made, json!({"entries": 3, "leadIn": 0}));
    for (own, source) in [(0, 2), (3, 5)] {
        let show = |store, at| shell.ok(&format!("scenelog show {store} --json --at {at}"));
        assert_eq!(show("c", own), show("s", source));
    }
    shell.ok("scenelog verify c");
    shell.expect(1, "scenelog clip s c").says(&["already a store"]);

    shell.ok("scenelog undo s --session a");
    let ran =
        shell.expect(0, "scenelog -q clip s d --from 8").says(&["warning", "behind the start"]);
    assert_eq!(ran.out, "2\n");
    assert_eq!(shell.ok("scenelog show d --json"), shell.ok("scenelog show s --json"));
}

#[test]
fn view_hands_its_arguments_to_python_or_says_what_is_missing() {
    let shell = Shell::new();
    shell.write("has", "#!/bin/sh\n[ \"$1\" = -c ] || { echo \"$@\"; exit 7; }\n");
    let ran = shell.expect(7, "chmod +x has; SCENELOG_PYTHON=./has scenelog view s --up z --help");
    assert_eq!(ran.out, "-m scenelog.view s --up z --help\n");
    shell.expect(1, "SCENELOG_PYTHON=false scenelog view s").says(&["lacks", "install"]);
    shell.expect(1, "SCENELOG_PYTHON=./absent scenelog view s").says(&["cannot run", "install"]);
}
