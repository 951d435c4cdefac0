//! Moves and replaces through the command, and what `export` says that vuer cannot read.

use scenelog::{DictForm, OpType, Operation};
use serde_json::json;

use super::{Shell, lines, message};
use crate::scene::moves::{insert, move_to, tangle};
use crate::wire::json as value;

/// A store whose first entry makes `table(cup plate fork)` and `hand`, and then one for each of `ops`.
fn kitchen(ops: impl IntoIterator<Item = Operation>) -> Shell {
    let cup = insert("cup", "table").with_value(value(r#"{"full": true}"#));
    let [plate, fork] = ["plate", "fork"].map(|key| insert(key, "table"));
    let first = message("a", 1, [insert("table", ""), insert("hand", ""), cup, plate, fork]);
    let rest = (2..).zip(ops).map(|(n, op)| message("a", n, [op]));
    Shell::with_store(&Vec::from_iter([first].into_iter().chain(rest)))
}

fn sphere() -> Operation {
    Operation::node_replace("cup", "Sphere").with_value(value(r#"{"mass": 2}"#))
}

#[test]
fn log_shows_where_a_node_goes() {
    let ops = [move_to("cup", "hand").with_index(0), Operation::node_move("cup")];
    let shell = kitchen(ops.into_iter().chain([sphere().with_parent("hand")]));
    let log = shell.ok("scenelog log s --from 2 --node cup");
    let rows = Vec::from_iter(log.lines().filter_map(|row| Some(&row[row.find("node.")?..])));
    let replace = r#"node.replace cup <Sphere> under hand {"mass": 2}"#;
    assert_eq!(
        rows,
        [r#"node.move cup to hand {"index": 0}"#, "node.move cup to (the root)", replace]
    );
}

#[test]
fn diff_shows_a_move_in_either_direction() {
    let shell = kitchen([move_to("cup", "hand"), move_to("cup", "table").with_index(0)]);
    let forward = "~ cup  <Box>\n    ~ moved from table to hand\n~ hand  <Box>\n    + children: cup\n\
                   ~ table  <Box>\n    - children: cup\n";
    assert_eq!(shell.ok("scenelog diff s 1 2"), forward);
    assert!(shell.ok("scenelog diff s 2 1").contains("~ moved from hand to table\n"));
    assert_eq!(shell.ok("scenelog diff s 1 3"), "");

    let rows = shell.json("scenelog diff s 1 2 --json");
    let cup = &shell.json("scenelog show s --node cup --json");
    let expected = json!({
        "key": "cup", "kind": "changed", "before": cup, "after": cup,
        "moved": {"from": "table", "to": "hand"},
        "reordered": false, "retagged": false, "revived": false,
    });
    assert_eq!((&rows[0], &rows[1]["moved"]), (&expected, &json!(null)));
}

#[test]
fn diff_shows_another_order_also_beside_a_new_child() {
    let shell = kitchen([move_to("fork", "table").with_index(1), insert("jug", "table")]);
    let order = "    ~ children in another order: plate, fork → fork, plate\n";
    assert_eq!(shell.ok("scenelog diff s 1 2"), format!("~ table  <Box>\n{order}"));
    assert!(shell.ok("scenelog diff s 1 3").ends_with(&format!("+ children: jug\n{order}")));
    assert_eq!(shell.json("scenelog diff s 1 2 --json")[0]["reordered"], true);
    assert_eq!(shell.json("scenelog diff s 2 3 --json")[1]["reordered"], false);
}

#[test]
fn diff_shows_a_new_tag_and_a_node_that_came_back() {
    let back = Operation::node_replace("cup", "Cone").with_value(value(r#"{"mass": 2}"#));
    let shell = kitchen([sphere().with_parent("table"), Operation::node_remove("cup"), back]);
    let replaced = "~ cup  <Sphere>\n    - full\n    + mass = 2\n    ~ tag was Box\n";
    assert_eq!(shell.ok("scenelog diff s 1 2"), replaced);
    let revived =
        "+ cup  <Cone>\n    (came back after a removal)\n    ~ tag was Sphere\n    + mass = 2\n";
    assert!(shell.ok("scenelog diff s 3 4").starts_with(revived));
    for (positions, expected) in [
        ("0 1", json!(["added", null, false, false])),
        ("1 2", json!(["changed", null, true, false])),
        ("3 4", json!(["added", null, true, true])),
        ("3 2", json!(["added", null, false, false])),
        ("2 4", json!(["changed", {"from": "table", "to": "scene"}, true, false])),
    ] {
        let cup = &shell.json(&format!("scenelog diff s {positions} --json"))[0];
        assert_eq!(json!(["kind", "moved", "retagged", "revived"].map(|f| &cup[f])), expected);
    }
}

#[test]
fn diff_follows_unattached_nodes_new_parents_and_shared_children() {
    let odd = "x\n\u{1b}[2J";
    let shell = kitchen([insert("stray", "absent"), insert(odd, ""), move_to("stray", odd)]);
    let (diff, log) = (shell.ok("scenelog diff s 2 4"), shell.ok("scenelog log s"));
    assert!(diff.contains(r#"~ moved from (unattached) to "x\n\u001b[2J""#), "{diff}");
    assert!(log.contains(r#"node.move stray to "x\n\u001b[2J""#), "{log}");

    shell.write("tangle", tangle().to_json());
    shell.write("move", lines(&[message("a", 1, [move_to("shared", "p")])]));
    shell.ok("scenelog import t tangle && scenelog append t move");
    assert!(shell.ok("scenelog diff t 0 1").contains("~ moved from q to p\n"));
}

#[test]
fn append_names_the_operation_to_use() {
    let shell = kitchen([Operation::node_remove("fork")]);
    let unattached = sphere().with_parent("absent");
    let ops = [insert("cup", "hand"), insert("fork", ""), move_to("table", "cup"), unattached];
    shell.write("more", lines(&[message("a", 3, ops)]));
    shell.expect(0, "scenelog append s more").says(&[
        r#"node.insert on "cup": the node exists, and keeps its parent; node.move moves it"#,
        r#"on "fork": the node was removed, and stays removed; node.replace brings it back"#,
        r#"node.move on "table": skipped: the parent is the node itself, or lies below it"#,
        r#"node.replace on "cup": replaced, but not attached: the parent does not exist"#,
        "1 skipped operation",
    ]);
}

/// The count and the first word after it, of each warning of an export.
fn unreadable(shell: &Shell, options: &str) -> Vec<String> {
    let ran = shell.expect(0, &format!("scenelog export s --quiet {options} > exported"));
    let words = |line: &str| {
        let rest = line.strip_prefix("warning: wrote ").expect(line);
        Vec::from_iter(rest.split(' ').take(2)).join(" ")
    };
    ran.err.lines().map(words).collect()
}

#[test]
fn export_counts_the_operations_that_vuer_cannot_apply() {
    let shell = kitchen([
        move_to("cup", "hand"),
        sphere(),
        move_to("cup", "table"),
        Operation::array_union("cup", "flat", [1, 2]),
        Operation::array_union("cup", "nested", [value("[1]")]),
        Operation::text_insert("cup", "label", 0, "tea"),
        Operation::new(OpType::TextDelete, "cup", "label", 2.0),
    ]);
    let all = ["2 node.move", "1 node.replace", "1 array.union", "1 text"];
    for options in ["", "--format msgpack", "--format state --session a"] {
        assert_eq!(unreadable(&shell, options), all);
    }
    assert_eq!(unreadable(&shell, r#"--since '{"a": 3}'"#), ["1 node.move", all[2], all[3]]);
    assert_eq!(unreadable(&shell, "--format snapshot"), [""; 0]);
}

#[test]
fn export_counts_the_values_that_vuer_cannot_read_in_each_form() {
    let fields = r#"{"dtype": "uint8", "shape": [1], "data": {"$bytes": "AQ=="}}"#;
    let properties = format!(
        r#"{{"deep": [{{"in": {{"$tensor": {fields}}}}}], "raw": {{"$bytes": "AQ=="}},
            "odd": {{"$$bytes": "text"}}, "odder": {{"$$tensor": {fields}}},
            "plain": [{{"$bytes": 1}}, {{"bytes": "text"}}, NaN], "name": "Cup", "tag": 1, "key": 2}}"#
    );
    let shell = kitchen([insert("cup", "").with_value(value(&properties))]);
    assert_eq!(unreadable(&shell, ""), ["1 tensor", "2 byte", "2 objects"]);
    assert_eq!(unreadable(&shell, "--format msgpack"), ["1 tensor", "1 object"]);
    let once = ["1 tensor", "2 byte", "2 objects", "2 properties"];
    assert_eq!(unreadable(&shell, "--format snapshot"), once);
    let twice = ["2 tensors", "4 byte", "4 objects", "2 properties"];
    assert_eq!(unreadable(&shell, "--format state --session a"), twice);
    // Now in the base, as well as in the current graph.
    shell.ok("scenelog prune s --keep 0");
    let state = unreadable(&shell, "--format state --session a");
    assert_eq!(state, ["2 tensors", "4 byte", "4 objects", "4 properties"]);
}
