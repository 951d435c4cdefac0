//! `scenelog export` and `import`.

use scenelog::{ClientState, DictForm, JournalEntry, Message, Operation, Snapshot};
use serde_json::json;

use super::{Shell, counting, lines, message, scene};

#[test]
fn export_pipes_into_append() {
    let messages = counting(3000);
    let shell = Shell::with_store(&messages);
    for format in ["jsonl", "msgpack"] {
        let ran = shell.expect(
            0,
            &format!("scenelog export s --format {format} | scenelog append {format} -q"),
        );
        assert_eq!(ran.err, "");
        assert!(shell.ok(&format!("scenelog export {format}")) == lines(&messages));
    }
    shell.ok("scenelog export s --format msgpack > packed");
    let packed = Vec::from_iter(messages.iter().flat_map(Message::to_msgpack));
    assert!(std::fs::read(shell.path("packed")).unwrap() == packed);
}

#[test]
fn since_takes_a_clock_or_the_whole_info_in_any_way() {
    let shell = Shell::with_store(&scene());
    shell.ok("head -n 2 in.jsonl | scenelog append peer && scenelog info peer --json > info");
    shell.write("clock", r#"{"a": 2, "have": 1}"#);
    for have in [r#"' {"a": 2}'"#, "clock", "info", r#""$(cat info)""#, "- < info"] {
        assert_eq!(shell.ok(&format!("scenelog export s --since {have}")), lines(&scene()[2..]));
    }
    assert_eq!(shell.ok("scenelog export s --since {}"), lines(&scene()));
    shell.expect(1, "scenelog export s --since absent").says(&["cannot read absent", "HAVE is"]);
    shell.expect(1, "scenelog export s --since in.jsonl").says(&["in.jsonl", "HAVE is"]);
}

#[test]
fn two_stores_that_exchange_what_they_lack_end_equal() {
    let shell = Shell::with_store(&scene());
    shell.write("other", lines(&[message("c", 1, [Operation::node_insert("desk", "Box")])]));
    shell.ok("scenelog append t other");
    assert_ne!(shell.info("s")["contentHash"], shell.info("t")["contentHash"]);
    for (from, to) in [("s", "t"), ("t", "s")] {
        shell.ok(&format!(r#"scenelog export {from} --since "$(scenelog info {to} --json)" | scenelog append {to}"#));
    }
    assert_eq!(shell.info("s")["contentHash"], shell.info("t")["contentHash"]);
}

#[test]
fn import_takes_all_three_dicts() {
    let shell = Shell::with_store(&scene());
    for (store, source, entries) in [
        ("graph", "show s --json", 0),
        ("snapshot", "export s --format snapshot 2> warnings", 0),
        ("state", "export s --format state --session a", 5),
    ] {
        let ran = shell.expect(0, &format!("scenelog {source} | scenelog import {store} - --json"));
        let summary =
            json!({"entries": entries, "nodes": 4, "unacknowledged": 0, "differingNodes": []});
        assert_eq!((serde_json::from_str(&ran.out).ok(), &*ran.err), (Some(summary), ""));
        assert_eq!(shell.info(store)["contentHash"], shell.info("s")["contentHash"]);
    }
    shell.expect(0, "scenelog export snapshot").says(&["warning", "--format snapshot"]);
    assert_eq!(shell.expect(0, "scenelog export state").err, "");
}

#[test]
fn import_warns_when_the_result_is_not_the_files_graph() {
    let (shell, mut state) = (Shell::new(), ClientState::new("a", Snapshot::default()));
    state.journal = counting(2).into_iter().map(JournalEntry::new).collect();
    shell.write("state", state.to_msgpack());
    shell.expect(0, "scenelog import s state").says(&[
        "warning",
        "2 nodes: c, scene",
        "2 unacknowledged",
    ]);
}

#[test]
fn a_refused_import_changes_nothing() {
    let shell = Shell::with_store(&scene());
    shell.write("graph", scenelog::SceneGraph::new().to_json());
    shell.write("dialect", r#"{"graph": {"nodes": {}}, "client": "a", "lt": 1}"#);
    shell.expect(1, "scenelog import s graph").says(&["already a store"]);
    assert_eq!(shell.info("s")["entries"], 5);
    shell.expect(1, "scenelog import t in.jsonl").says(&["in.jsonl", "`append`"]);
    shell.expect(1, "head -n 1 in.jsonl | scenelog import t -").says(&["`append`"]);
    shell.expect(1, "scenelog import t dialect").says(&["vuer-rtc"]);
    shell.expect(1, "scenelog import t absent").says(&["cannot read absent"]);
    assert!(!shell.path("t").exists());
}

#[test]
fn export_warns_of_what_vuer_would_misread() {
    let shell = Shell::with_store(&counting(3)[1..]);
    let snapshot = shell.expect(0, "scenelog export s --format snapshot").says(&["lacks \"a:1\""]);
    assert!(snapshot.out.contains(r#""missing":[["a",1,1]]"#));
    shell.expect(0, "scenelog export s --format state --session a").says(&["no such node", "vuer"]);
}

#[test]
fn import_names_a_repeated_id_and_a_pending_edit_that_cannot_apply() {
    let (shell, mut state) = (Shell::new(), ClientState::new("a", Default::default()));
    state.edits.add(Operation::number_add("absent", "x", 1));
    shell.write("pending.json", state.to_json());
    shell.expect(0, "scenelog import s pending.json").says(&["pending edit", "no such node"]);

    state.journal = [&scene()[0], &counting(1)[0]].map(|m| JournalEntry::new(m.clone())).into();
    shell.write("twice.json", state.to_json());
    shell.expect(1, "scenelog import t twice.json").says(&["journal[1]", "\"a:1\""]);
}
