//! `scenelog append`: input forms, refusals, acks and kills.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use scenelog::{DictForm, JournalEntry, Message, Operation, Value};
use serde_json::json;

use super::{BINARY, Shell, counting, lines, message, scene};

/// A running `append --ack`, which is killed when dropped.
pub struct Writer {
    child: Child,
    acks: Lines<BufReader<ChildStdout>>,
}

impl Writer {
    pub fn start(shell: &Shell, args: &[&str]) -> Self {
        let mut command = Command::new(BINARY);
        command.args(["append", "--ack", "--quiet"]).args(args).current_dir(shell.path(""));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { acks: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// Sends one message, and waits for its ack while the input stays open.
    pub fn store(&mut self, message: &Message) {
        self.child.stdin.as_ref().unwrap().write_all(message.to_json().as_bytes()).unwrap();
        assert_eq!(self.acks.next().unwrap().unwrap(), message.id());
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn every_input_form_gives_what_the_clean_file_gives() {
    let (messages, shell) = (scene(), Shell::with_store(&scene()));
    let clean = lines(&messages);
    let dicts = Vec::from_iter(
        clean.lines().map(|l| serde_json::from_str::<serde_json::Value>(l).unwrap()),
    );
    let pretty = Vec::from_iter(dicts.iter().map(|d| serde_json::to_string_pretty(d).unwrap()));
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let snake_case =
        (clean.replace("sessionId", "session_id").replace("lamportTime", "lamport_time"))
            .replace("parentKey", "parent_key")
            .replace("\"otype\"", "\"target_msg_id\":null,\"otype\"");
    let wrapped = messages.iter().map(|message| JournalEntry::new(message.clone()).to_json());
    let forms: [(&str, Vec<u8>); 16] = [
        ("no last line break", clean.trim_end().into()),
        ("array", serde_json::to_vec(&dicts).unwrap()),
        ("pretty array", serde_json::to_vec_pretty(&dicts).unwrap()),
        ("pretty objects", pretty.join("\n").into()),
        ("msgpack", messages.iter().flat_map(Message::to_msgpack).collect()),
        (
            "msgpack array",
            Value::from(Vec::from_iter(messages.iter().map(Message::to_value))).to_msgpack(),
        ),
        ("bom", format!("\u{feff}{clean}").into()),
        ("crlf", clean.replace('\n', "\r\n").into()),
        ("blank lines", format!("\n{}", clean.replace('\n', "\n \n\n")).into()),
        ("utf-16le", utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes)),
        ("utf-16be", utf16(&format!("\u{feff}{clean}"), u16::to_be_bytes)),
        ("utf-16le, no bom", utf16(&clean, u16::to_le_bytes)),
        (
            "float counters",
            clean.replace("},\"lamportTime\":3,", ".0},\"lamportTime\":3.0,").into(),
        ),
        ("asdict", snake_case.into()),
        ("journal entries", Vec::from_iter(wrapped).join("\n").into()),
        ("log --json", shell.ok("scenelog log s --json").into()),
    ];
    for (name, bytes) in forms {
        assert_ne!(bytes, clean.as_bytes(), "{name}");
        shell.write("form", bytes);
        let script = "rm -rf file pipe; scenelog append file form && cat form | scenelog append pipe \
                      && scenelog export file && scenelog export pipe";
        assert_eq!(shell.ok(script), clean.repeat(2), "{name}");
    }
}

#[test]
fn the_summary_counts_stored_duplicate_and_skipped() {
    let shell = Shell::with_store(&scene()[..2]);
    let strays = (1..=7).map(|n| message("c", n, [Operation::number_add("ghost", "n", 1)]));
    shell.write("more", lines(&[scene(), strays.collect()].concat()));
    let ran = shell.expect(0, "cp -R s t; cp -R s u; scenelog append s more").says(&[
        "warning: line 6: message \"c:1\": ops[0]: number.add on \"ghost\": skipped: there is no such node",
        "and 2 more",
        "stored 10 messages, 2 duplicates, 7 skipped operations; the store has 12 entries",
    ]);
    assert_eq!(ran.out, "");
    let summary = json!({"stored": 10, "duplicates": 2, "skippedOperations": 7, "entries": 12});
    assert_eq!(shell.json("scenelog append t more --json"), summary);
    assert_eq!(shell.run("scenelog append u more --verbose --quiet").err.lines().count(), 7);
}

#[test]
fn a_bad_message_is_named_and_those_before_it_stay() {
    let good = counting(4);
    let third = lines(&good[2..3]);
    let conflict = lines(&[message("a", 1, [])]);
    for (bad, parts) in [
        (third.replace("number.add", "number.ad"), &["\"a:3\"", "ops[0].otype", "number.ad"][..]),
        (third.replace("\"value\":1", "\"value\":[]"), &["\"a:3\"", "ops[0].value"]),
        (third.replace("lamportTime", "time"), &["lamportTime"]),
        (third.replace("]}", "]"), &["invalid JSON"]),
        (third.replace("\"otype\"", "\"ot\""), &["vuer-rtc"]),
        (third.replace("sessionId", "client"), &["vuer-rtc"]),
        (conflict, &["\"a:1\"", "new session id"]),
    ] {
        for batch in ["", "--batch 1"] {
            let shell = Shell::new();
            shell.write("in", lines(&good[..2]) + &bad + &lines(&good[3..]));
            let ran = shell.expect(1, &format!("scenelog append s in --ack {batch}"));
            let ran = ran.says(parts).says(&["error: in: line 3: ", "stored 2 messages"]);
            assert_eq!(ran.out, "a:1\na:2\n");
            assert_eq!(shell.ok("scenelog export s"), lines(&good[..2]));
        }
    }
}

#[test]
fn a_conflict_far_into_the_input_is_placed_exactly() {
    let mut messages = counting(20_000);
    messages[18_999] = message("a", 7, []);
    let shell = Shell::new();
    shell.write("json", lines(&messages));
    shell.write("msgpack", Vec::from_iter(messages.iter().flat_map(Message::to_msgpack)));
    for (file, place) in [("json", "line 19000: "), ("msgpack", "item 19000: ")] {
        shell.expect(1, &format!("scenelog append {file}.s {file}")).says(&[place, "\"a:7\""]);
        assert_eq!(shell.info(&format!("{file}.s"))["entries"], 18_999);
    }
}

#[test]
fn a_conflict_ends_the_command_while_its_input_stays_open() {
    let shell = Shell::with_store(&counting(1));
    let mut writer = Writer::start(&shell, &["s"]);
    let conflict = lines(&[message("a", 1, [])]);
    writer.child.stdin.as_ref().unwrap().write_all(conflict.as_bytes()).unwrap();
    assert!(writer.acks.next().is_none());
    assert_eq!(writer.child.wait().unwrap().code(), Some(1));
}

#[test]
fn the_wrong_file_makes_no_store_and_an_empty_one_does() {
    let shell = Shell::new();
    shell.write("graph", scenelog::SceneGraph::new().to_json());
    shell.expect(1, "scenelog append s missing").says(&["cannot read missing"]);
    shell.expect(1, "scenelog append s .").says(&["folder"]);
    shell.expect(1, "scenelog append s graph").says(&["`import`"]);
    assert_eq!(shell.ok("ls"), "graph\n");
    shell.ok(": | scenelog append s");
    assert_eq!(shell.info("s")["entries"], 0);
}

#[test]
fn an_undo_mark_that_nothing_explains_points_to_import() {
    let (shell, mut entry) = (Shell::new(), JournalEntry::new(counting(1).remove(0)));
    entry.deleted_at = Some(5.0);
    shell.write("in", entry.to_json());
    shell.expect(1, "scenelog append s in").says(&["deletedAt", "`import`"]);
}

#[test]
fn each_message_is_acknowledged_without_waiting_for_the_next() {
    let (shell, messages) = (Shell::new(), counting(3));
    let mut writer = Writer::start(&shell, &["s"]);
    [0, 1, 0, 2].iter().for_each(|index| writer.store(&messages[*index]));
    drop(writer.child.stdin.take());
    assert!(writer.child.wait().unwrap().success());
    assert_eq!(shell.ok("scenelog export s"), lines(&messages));
}

#[test]
fn input_is_still_stored_when_nobody_reads_the_acks() {
    let shell = Shell::new();
    shell.write("in", lines(&counting(50)));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(BINARY);
    command.args(["append", "s", "in", "--ack", "--batch", "10"]).current_dir(shell.path(""));
    let ran = command.stdout(writer).output().unwrap();
    assert!(ran.status.success());
    assert!(String::from_utf8(ran.stderr).unwrap().contains("standard output is closed"));
    assert_eq!(shell.info("s")["entries"], 50);
}

#[test]
fn after_a_kill_the_acknowledged_are_there_and_a_rerun_finishes() {
    // The acks outgrow a pipe's buffer, so the writer cannot finish before it is killed.
    let (shell, messages) = (Shell::new(), counting(20_000));
    let all = lines(&messages);
    shell.write("in", &all);
    for wanted in [1, 700, 4000] {
        let mut writer = Writer::start(&shell, &["s", "in", "--batch", "50"]);
        assert_eq!(writer.acks.nth(wanted - 1).unwrap().unwrap(), messages[wanted - 1].id());
        writer.child.kill().unwrap();
        let acknowledged = wanted + writer.acks.by_ref().count();
        assert_eq!(writer.child.wait().unwrap().code(), None);
        let stored = shell.ok("scenelog export s");
        assert!(all.starts_with(&stored) && stored.lines().count() >= acknowledged);
    }
    shell.ok("scenelog append s in");
    assert!(shell.ok("scenelog export s") == all);
    assert_eq!(shell.json("scenelog show s --json")["nodes"]["c"]["n"], 19_999);
}

#[test]
#[cfg(target_os = "linux")]
fn input_past_the_limits_is_refused_within_1_gib() {
    let shell = Shell::new();
    let good = counting(2);
    let text = lines(&good[..1]);
    let start = lines(&good[1..]).replace("1}]}\n", "");
    let packed = good[0].to_msgpack();
    shell.write("string", format!("{text}{start}\""));
    shell.write("deep", format!("{text}{start}"));
    shell.write(
        "129",
        format!("{text}{start}{}{}}}]}}", "[".repeat(129), "]".repeat(129))
            .replace("number.add", "array.set"),
    );
    for (name, head) in [("str", 0xdb), ("bin", 0xc6), ("array", 0xdd), ("map", 0xdf)] {
        shell.write(name, [&packed[..], b"\x81\xa3ops", &[head, 0xff, 0xff, 0xff, 0xff]].concat());
    }
    shell.write("nested", [&packed[..], b"\x81\xa1x", &[0x91; 100_000]].concat());
    for (input, cause) in [
        ("cat string; tr '\\0' x < /dev/zero", "limit of 64 MiB"),
        ("cat deep; tr '\\0' '[' < /dev/zero", "limit of 128 levels"),
        ("cat 129", "limit of 128 levels"),
        ("cat nested", "limit of 128 levels"),
        ("cat str /dev/zero", "limit of 64 MiB"),
        ("cat bin /dev/zero", "limit of 64 MiB"),
        ("cat array /dev/zero", "limit of 64 MiB"),
        ("cat map /dev/zero", "limit of 64 MiB"),
    ] {
        let script = format!("rm -rf s; ({input}) | (ulimit -v 1048576; scenelog append s)");
        shell.expect(1, &script).says(&[cause]);
        assert_eq!(shell.ok("scenelog export s"), text, "{input}");
    }
}
