//! `scenelog info`, `checkpoint`, `prune`, `verify`, `backup` and `salvage`, and what reading
//! does to a store.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::time::SystemTime;

use scenelog::{Operation, Store};
use serde_json::json;

use super::append::Writer;
use super::{READERS, Shell, counting, lines, scene};

fn files(shell: &Shell) -> BTreeMap<OsString, (SystemTime, Vec<u8>)> {
    let files = fs::read_dir(shell.path("s")).unwrap().map(Result::unwrap);
    let modified = |file: &fs::DirEntry| file.metadata().unwrap().modified().unwrap();
    files
        .map(|file| (file.file_name(), (modified(&file), fs::read(file.path()).unwrap())))
        .collect()
}

/// A store with two entries in its checkpoint, and a live writer that has added three.
fn with_writer() -> (Shell, Writer) {
    let shell = Shell::with_store(&scene()[..2]);
    shell.ok("scenelog checkpoint s");
    let mut writer = Writer::start(&shell, &["s"]);
    scene()[2..].iter().for_each(|message| writer.store(message));
    (shell, writer)
}

#[test]
fn reading_a_killed_store_in_a_read_only_folder_changes_no_byte() {
    let (shell, writer) = with_writer();
    drop(writer);
    let before = files(&shell);
    for mode in ["u+w", "a-w"] {
        shell.ok(&format!("chmod -R {mode} s"));
        for command in READERS.iter().chain(&["salvage s copy"]) {
            assert_eq!(shell.expect(0, &format!("scenelog -q {command} && rm -rf copy")).err, "");
            assert!(files(&shell) == before, "{command}");
        }
        assert_eq!(shell.ok("scenelog export s"), lines(&scene()));
    }
    shell.ok("chmod -R u+w s");

    let state = || ["entriesSinceCheckpoint", "recovered"].map(|key| shell.info("s")[key].clone());
    assert_eq!(state(), [json!(3), json!(true)]);
    shell.expect(0, "scenelog checkpoint s").says(&["5 entries"]);
    assert_eq!(state(), [json!(0), json!(false)]);
}

#[test]
fn prune_keeps_the_scene_and_the_ids() {
    let shell = Shell::with_store(&counting(500));
    let hash = shell.info("s")["contentHash"].clone();
    let report = shell.json("scenelog prune s --keep 10 --json");
    assert_eq!((&report["folded"], &report["kept"]), (&json!(490), &json!(10)));
    assert_eq!(
        shell.expect(0, "scenelog export s").says(&["base"]).out,
        lines(&counting(500)[490..])
    );
    assert_eq!(shell.ok("scenelog log s --last 99 --json").lines().count(), 10);
    for command in ["show s --at 5", "export s --since {}"] {
        shell.expect(1, &format!("scenelog {command}")).says(&["folded", "hint: "]);
    }
    shell.expect(0, "scenelog prune s --older-than 5200w").says(&["folded 0 entries and kept 10"]);
    shell.expect(0, "scenelog prune s --older-than 1h30m").says(&["folded 10 entries and kept 0"]);
    assert_eq!(shell.json("scenelog append s in.jsonl --json")["duplicates"], 500);
    assert_eq!(shell.info("s")["contentHash"], hash);
}

#[test]
fn prune_stops_at_the_outbox_unless_told_otherwise() {
    let shell = Shell::with_store(&counting(3));
    let store = Store::open(shell.path("s")).unwrap();
    let mut session = store.session("me").unwrap();
    session.edit(Operation::number_add("c", "n", 1)).unwrap();
    session.commit().unwrap();
    store.close().unwrap();
    shell.expect(0, "scenelog prune s --keep 0").says(&["me:1", "--fold-unacknowledged", "kept 1"]);
    shell.expect(0, "scenelog prune s --keep 0 --fold-unacknowledged").says(&["kept 0"]);
}

#[test]
fn a_backup_is_a_whole_store_and_overwrites_nothing() {
    let shell = Shell::with_store(&scene());
    assert_eq!(shell.ok("scenelog backup s copy"), "5\n");
    assert_eq!(shell.ok("scenelog export copy"), lines(&scene()));
    assert!(shell.ok("scenelog verify copy").starts_with("ok: 5 entries in "));
    assert_eq!(shell.json("scenelog backup s other --json"), json!({"entries": 5}));
    for command in ["backup", "salvage"] {
        shell.expect(1, &format!("scenelog {command} s copy")).says(&["already a store"]);
    }
}
