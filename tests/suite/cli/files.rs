//! What the command says of a store's files, and of a store that has a writer.

use scenelog::{DictForm, SceneGraph};
use serde_json::json;

use super::append::Writer;
use super::{Shell, counting, lines, scene};
use crate::support::files;

/// A store with two entries in its checkpoint, and a live writer that has added three.
fn with_writer() -> (Shell, Writer) {
    let (shell, messages) = (Shell::new(), scene());
    shell.write("in.jsonl", lines(&messages[..2]));
    shell.ok("scenelog append s in.jsonl && scenelog checkpoint s");
    let mut writer = Writer::start(&shell, &["s"]);
    messages[2..].iter().for_each(|message| writer.store(message));
    (shell, writer)
}

#[test]
fn info_counts_and_measures() {
    let shell = Shell::with_store(&scene());
    let graph = SceneGraph::from_json(&shell.ok("scenelog show s --json")).unwrap();
    let bytes: usize = files(&shell.path("s")).values().map(Vec::len).sum();
    let expected = json!({
        "entries": 5, "nodes": 4, "vectorClock": {"a": 4, "b": 3}, "lamportTime": 4, "folded": 0,
        "formatVersion": 3, "contentHash": graph.content_hash().to_string(), "bytes": bytes,
        "recovered": false, "besideWriter": false,
    });
    let info = shell.info("s");
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(&info[key], value, "{key}"));
    // b:1 and b:2 are missing.
    assert_eq!((&info["have"]["a"], info["have"]["b"].as_u64().unwrap_or(0)), (&json!(4), 0));
    assert!(shell.ok("scenelog info s").contains("4, with 1 tombstone"));
}

#[test]
fn beside_a_writer_readers_see_every_entry() {
    let (shell, _writer) = with_writer();
    for command in super::READERS {
        assert_eq!(shell.expect(0, &format!("scenelog -q {command}")).err, "", "{command}");
    }
    assert_eq!(
        [shell.ok("scenelog export s"), shell.ok("scenelog export copy")],
        [(); 2].map(|()| lines(&scene()))
    );
    assert_eq!(shell.info("s")["besideWriter"], true);

    shell.ok("for feed in s/feed.*; do : > $feed; done");
    for command in ["log s", "info s", "verify s"] {
        shell.expect(0, &format!("scenelog -q {command}")).says(&["last checkpoint"]);
    }
    let info = shell.info("s");
    assert_eq!((&info["entries"], &info["behindWriter"]), (&json!(2), &json!(true)));
}

#[test]
fn verify_finds_damage_and_salvage_lists_the_loss() {
    let (shell, writer) = with_writer();
    drop(writer);
    assert_eq!(shell.json("scenelog verify s --json")["entries"], 5);
    assert_eq!(shell.json("scenelog salvage s whole --json"), json!({"entries": 5, "losses": []}));

    shell.write("s/journal.redb", [7; 5000]);
    let before = files(&shell.path("s"));
    for command in ["verify s", "show s", "append s in.jsonl"] {
        shell.expect(1, &format!("scenelog {command}")).says(&["journal.redb", "scenelog salvage"]);
    }
    assert!(
        shell
            .expect(0, "scenelog salvage s rescued")
            .says(&["2 entries"])
            .out
            .contains("journal.redb")
    );
    let file = &shell.json("scenelog salvage s again --json")["losses"][0]["file"];
    assert!(file.as_str().unwrap().ends_with("journal.redb"));
    assert_eq!(shell.ok("scenelog export rescued"), lines(&scene()[..2]));
    assert!(files(&shell.path("s")) == before);
}

#[test]
fn append_warns_of_failing_checkpoints_and_stores_everything() {
    let shell = Shell::new();
    shell.write("in.jsonl", lines(&counting(50_001)));
    // The folder takes the snapshot's temporary name, and a checkpoint is due after 50,000 entries.
    let input = "head -n 1 in.jsonl; until [ -s acks ]; do sleep 0.01; done; mkdir s/snapshot.new
        cat in.jsonl; until [ -s err ]; do sleep 0.05; tail -n 1 in.jsonl || exit; done; rmdir s/snapshot.new";
    shell.ok(&format!("({input}) | timeout 100 scenelog append s --ack --quiet > acks 2> err"));
    let err = shell.ok("cat err");
    assert!(err.starts_with("warning: a checkpoint failed") && err.lines().count() == 1, "{err}");
    assert_eq!(shell.info("s")["entries"], 50_001);
}

#[test]
fn a_missing_part_of_history_is_named_by_verify_and_salvage() {
    let (shell, writer) = with_writer();
    drop(writer);
    let name = "history.000001.vol";
    std::fs::remove_file(shell.path("s").join(name)).unwrap();
    for command in ["verify s", "log s"] {
        shell.expect(1, &format!("scenelog {command}")).says(&[name, "scenelog salvage"]);
    }
    shell.ok("scenelog salvage s rescued");
    assert_eq!(shell.ok("scenelog export rescued"), lines(&scene()));
}
