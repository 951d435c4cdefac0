//! `scenelog show`, `log`, `diff`, `undo` and `redo`.

use scenelog::{DictForm, Message, Operation, SceneGraph, SceneNode, Store, Value, apply_messages};
use serde_json::json;

use super::{Shell, message, scene};

#[test]
fn show_draws_the_visible_scene_and_owns_up_to_the_rest() {
    let stray = Operation::node_insert("stray", "Box").with_parent("nowhere");
    let floor = Operation::node_insert("floor", "Plane");
    let shell = Shell::with_store(&[scene(), vec![message("a", 5, [stray, floor])]].concat());
    let tree = r#"scene  <Scene>  "Root"
├─ arm  <Group>
│  │    position = [0.0, 1.5, 0.0]
│  └─ hand  <Mesh>
│          label = "é🙂"
└─ floor  <Plane>
"#;
    assert_eq!(shell.expect(0, "scenelog show s").says(&["--all", "2 nodes"]).out, tree);
    let rest = "lamp  <Light>  (removed at 2025-10-09T08:53:24.000Z)\n     on = true\nstray  <Box>  (unattached)\n";
    assert_eq!(shell.ok("scenelog show s --all"), format!("{tree}{rest}"));
    assert_eq!(shell.ok("scenelog show s --depth 0"), "scene  <Scene>  \"Root\"  (+2 below)\n");
    assert_eq!(shell.ok("scenelog show s --node hand"), "hand  <Mesh>\n     label = \"é🙂\"\n");
    assert_eq!(shell.json("scenelog show s --node arm --json")["children"], json!(["hand"]));
    shell.expect(1, "scenelog show s --node leg").says(&["no node \"leg\""]);
}

#[test]
fn show_goes_back_by_count_and_by_time() {
    let shell = Shell::with_store(&scene());
    for (option, count) in [
        ("", 5),
        ("--at 0", 0),
        ("--at 2", 2),
        ("--at-time -5", 0),
        ("--at-time 1760000001999.9", 1),
        ("--at-time 1760000002000", 2),
        ("--at-time 2025-10-09T08:53:21.999Z", 1),
        ("--at-time 2025-10-09T10:53:22+02:00", 2),
        ("--at-time 1e13", 5),
    ] {
        let shown = SceneGraph::from_json(&shell.ok(&format!("scenelog show s --json {option}")));
        let mut first = scene()[..count].to_vec();
        first.sort_by_key(|message| (message.lamport_time(), message.id().to_owned()));
        assert_eq!(shown.unwrap(), apply_messages(&SceneGraph::new(), &first).unwrap(), "{option}");
    }
    shell.expect(1, "scenelog show s --at 6").says(&["5 entries"]);
}

#[test]
fn the_time_in_the_log_leads_back_to_its_entry() {
    let ops = [Operation::node_insert("n", "Box")];
    let late = Message::new("a:1", "a", Default::default(), 1, 1_760_000_000_000.25, ops).unwrap();
    let shell = Shell::with_store(&[late]);
    let log = shell.ok("scenelog log s");
    let time = log.lines().nth(1).unwrap().split_whitespace().nth(1).unwrap();
    assert!(shell.ok(&format!("scenelog show s --at-time {time}")).contains("<Box>"));
}

#[test]
fn a_deep_chain_takes_output_in_proportion() {
    const DEPTH: usize = 100_000;
    let link = |n| Operation::node_insert(format!("n{n}"), "G").with_parent(format!("n{}", n - 1));
    let ops = [Operation::node_insert("n1", "G")].into_iter().chain((2..=DEPTH).map(link));
    let tree = Shell::with_store(&[message("a", 1, ops)]).ok("scenelog show s");
    assert_eq!(tree.lines().count(), DEPTH + 1);
    assert!(tree.len() < 110 * DEPTH && tree.ends_with("[depth 100000] n100000  <G>\n"));
}

#[test]
fn a_cycle_is_drawn_once() {
    let node = |key, child| {
        let mut node = SceneNode::new(key, "G");
        node.set_children([child, "gone"]);
        node
    };
    let nodes = [node("r", "a"), node("a", "r"), node("x", "y"), node("y", "x")];
    let shell = Shell::new();
    shell.write("graph", SceneGraph::from_nodes("r", nodes).to_json());
    let tree = shell.ok("scenelog import s graph && scenelog show s --all");
    assert_eq!(tree, "r  <G>\n└─ a  <G>\nx  <G>  (unattached)\n└─ y  <G>\n");
}

#[test]
fn long_values_are_cut_unless_asked_for() {
    let set = |path, value: Value| Operation::number_set("scene", path, 0).with_value(value);
    let text = "é".repeat(5000);
    let long = [
        set("mesh", vec![7; 9000].into()),
        set("blob", Value::bytes([0; 3000])),
        set("text", (*text).into()),
    ];
    let edit = Operation::text_insert("scene", "text", 4000, "NEW");
    let shell = Shell::with_store(&[message("a", 1, long), message("a", 2, [edit])]);
    let tree = shell.ok("scenelog show s --at 1");
    for end in ["7, … 8,970 more]\n", "<3,000 bytes>\n", "é…\" (5,000 characters)\n"] {
        assert!(tree.contains(end) && tree.len() < 500, "{tree}");
    }
    assert!(shell.ok("scenelog show s --at 1 --full").contains(&text));
    let diff = shell.ok("scenelog diff s 1 2");
    assert!(diff.contains("éNEWé") && diff.len() < 600, "{diff}");
}

#[test]
fn log_lists_and_filters() {
    let shell = Shell::with_store(&scene());
    let table = r#"ENTRY  TIME                      ID   OPERATIONS
    1  2025-10-09T08:53:21.000Z  a:1  node.insert arm <Group>  (+1 more)
    2  2025-10-09T08:53:22.000Z  a:2  node.insert lamp <Light> {"on": true}
    3  2025-10-09T08:53:23.000Z  b:3  string.set hand label "é🙂"
    4  2025-10-09T08:53:23.000Z  a:3  vector3.set arm position [0.0, 1.5, 0.0]
    5  2025-10-09T08:53:24.000Z  a:4  node.remove lamp
"#;
    assert_eq!(shell.ok("scenelog log s"), table);
    assert!(shell.ok("scenelog log s --full").contains("  node.insert hand <Mesh> under arm\n"));
    for (options, positions) in [
        ("--node hand", &[1, 3][..]),
        ("--node hand --node lamp", &[1, 2, 3, 5]),
        ("--session b", &[3]),
        ("--session a --node hand", &[1]),
        ("--from 2 --to 3", &[2, 3]),
        ("--from 0 --to 99", &[1, 2, 3, 4, 5]),
        ("--from 6", &[]),
        ("--last 2", &[4, 5]),
        ("--last 0", &[]),
        ("--last 1 --to 3", &[3]),
        ("--last 1 --node hand", &[3]),
        ("--session nobody", &[]),
    ] {
        let log = shell.ok(&format!("scenelog log s --json {options}"));
        let position = |line| Value::from_json(line).unwrap().get("position").unwrap().as_i64();
        assert_eq!(Vec::from_iter(log.lines().filter_map(position)), positions, "{options}");
    }
}

#[test]
fn log_shows_descriptions_undo_marks_and_the_outbox() {
    let shell = Shell::new();
    let store = Store::open(shell.path("s")).unwrap();
    let mut session = store.session("me").unwrap();
    session.edit(Operation::node_insert("n", "Box")).unwrap();
    session.commit_with("a box\u{1b}").unwrap();
    session.undo().unwrap();
    store.close().unwrap();
    let log = shell.ok("scenelog log s");
    assert!(log.contains("<Box>  [undone]  [unacknowledged]  # a box\\u001b\n"), "{log}");
    assert!(log.contains("meta.undo me:1  [unacknowledged]"), "{log}");
    let entry = shell.json("scenelog log s --to 1 --json");
    assert_eq!((&entry["description"], &entry["ack"]), (&json!("a box\u{1b}"), &json!(false)));
    assert!(entry["deletedAt"].is_f64());
}

#[test]
fn diff_says_what_came_went_and_changed() {
    let shell = Shell::with_store(&scene());
    let forward = "~ arm  <Group>\n    + position = [0.0, 1.5, 0.0]\n- lamp  <Light>\n~ scene  <Scene>\n    - children: lamp\n";
    assert_eq!(shell.ok("scenelog diff s 3 5"), forward);
    let back = "+ lamp  <Light>\n    + on = true\n~ scene  <Scene>\n    + children: lamp\n";
    assert_eq!(shell.ok("scenelog diff s 5 4"), back);
    let changes = shell.json("scenelog diff s 1 2 --json");
    assert_eq!((&changes[0]["key"], &changes[0]["kind"]), (&json!("lamp"), &json!("added")));
    assert_eq!((&changes[0]["before"], &changes[0]["after"]["on"]), (&json!(null), &json!(true)));
    assert_eq!(shell.ok("scenelog diff s 2 2; scenelog diff s 2 2 --json"), "[]\n");
    shell.expect(1, "scenelog diff s 0 6").says(&["5 entries"]);
}

#[test]
fn undo_and_redo_write_under_a_fresh_session() {
    let shell = Shell::with_store(&scene());
    let step = |verb| {
        let printed = shell.ok(&format!("scenelog {verb} s --session a"));
        assert!(shell.ok("scenelog export s").ends_with(&printed));
        let message = Message::from_json(&printed).unwrap();
        assert!(!["a", "b"].contains(&message.session_id()));
        format!("{} {}", message.ops()[0].otype(), message.ops()[0].target().unwrap())
    };
    shell.expect(1, "scenelog redo s --session a").says(&["nothing to redo"]);
    assert_eq!([step("undo"), step("undo")], ["meta.undo a:4", "meta.undo a:3"]);
    assert_eq!(shell.ok("scenelog show s --json"), shell.ok("scenelog show s --json --at 3"));
    assert_eq!([step("redo"), step("redo")], ["meta.redo a:3", "meta.redo a:4"]);
    assert_eq!(shell.ok("scenelog show s --json"), shell.ok("scenelog show s --json --at 5"));
    let ran = shell.expect(1, "scenelog undo s --session typo").says(&["nothing to undo", "knows"]);
    assert_eq!((&*ran.out, &shell.info("s")["entries"]), ("", &json!(9)));
}
