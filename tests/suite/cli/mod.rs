//! The command as a whole, and what the other `cli_*` modules share.

pub mod upkeep;

pub mod tensors;

pub mod sync;

pub mod series;

pub mod moves;

pub mod merge;

pub mod manual;

pub mod history;

pub mod follow;

pub mod files;

pub mod exchange;

pub mod episodes;

pub mod append;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use scenelog::{DictForm, Message, Object, Operation, Value, VectorClock};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_scenelog");

/// An empty folder to run shell commands in, with `scenelog` on the path.
pub struct Shell(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Shell {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With `messages` in the file `in.jsonl` and in the store `s`.
    pub fn with_store(messages: &[Message]) -> Self {
        let shell = Self::new();
        shell.write("in.jsonl", lines(messages));
        shell.ok("scenelog append s in.jsonl");
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn run(&self, script: &str) -> Ran {
        let folder = Path::new(BINARY).parent().unwrap().display();
        let path = format!("{folder}:{}", env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", script]).env("PATH", path).env("NO_COLOR", "1");
        let output = command.current_dir(self.0.path()).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        Ran { status: output.status.code(), out, err }
    }

    #[track_caller]
    pub fn expect(&self, status: i32, script: &str) -> Ran {
        let ran = self.run(script);
        assert_eq!(ran.status, Some(status), "{script}\n{}", ran.err);
        ran
    }

    /// The standard output of a script that succeeds.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        self.expect(0, script).out
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(script)).unwrap()
    }

    #[track_caller]
    pub fn info(&self, store: &str) -> serde_json::Value {
        self.json(&format!("scenelog info {store} --json"))
    }
}

impl Ran {
    /// Asserts that standard error has each of `parts`.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        parts.iter().for_each(|part| assert!(self.err.contains(part), "{part:?} in {}", self.err));
        self
    }
}

/// Message `number` of `session`, stamped `number` seconds after 2025-10-09T08:53:20Z.
pub fn message(session: &str, number: u64, ops: impl IntoIterator<Item = Operation>) -> Message {
    let (clock, time) = (VectorClock::from([(session, number)]), 1.76e12 + 1e3 * number as f64);
    Message::new(format!("{session}:{number}"), session, clock, number, time, ops).unwrap()
}

pub fn lines(messages: &[Message]) -> String {
    messages.iter().map(|message| message.to_json() + "\n").collect()
}

pub fn scene() -> Vec<Message> {
    let hand = Operation::node_insert("hand", "Mesh").with_parent("arm");
    vec![
        message("a", 1, [Operation::node_insert("arm", "Group"), hand]),
        message(
            "a",
            2,
            [Operation::node_insert("lamp", "Light").with_value(Object::from([("on", true)]))],
        ),
        message("b", 3, [Operation::string_set("hand", "label", "é🙂")]),
        message("a", 3, [Operation::vector3_set("arm", "position", [0.0, 1.5, 0.0])]),
        message("a", 4, [Operation::node_remove("lamp")]),
    ]
}

/// An insert, and then additions of 1 to that node's `n`: `count` messages in all.
pub fn counting(count: u64) -> Vec<Message> {
    let op = |number| match number {
        1 => Operation::node_insert("c", "Box"),
        _ => Operation::number_add("c", "n", 1),
    };
    (1..=count).map(|number| message("a", number, [op(number)])).collect()
}

/// Every command but `append` and `import`, called rightly on the store `s`.
const NEED_A_STORE: [&str; 12] = [
    "show s",
    "log s",
    "diff s 0 0",
    "undo s --session a",
    "redo s --session a",
    "export s",
    "info s",
    "checkpoint s",
    "prune s --keep 1",
    "verify s",
    "backup s copy",
    "salvage s copy",
];

#[test]
fn only_append_and_import_create_a_store() {
    let shell = Shell::new();
    for command in NEED_A_STORE {
        let ran = shell.expect(1, &format!("scenelog {command}")).says(&["no store at", "hint: "]);
        assert_eq!((ran.out, shell.ok("ls")), (String::new(), String::new()), "{command}");
    }
}

#[test]
fn a_path_that_holds_something_else_is_left_alone() {
    let shell = Shell::new();
    shell.write("s", "mine");
    for command in NEED_A_STORE.iter().chain(&["append s"]) {
        shell.expect(1, &format!("scenelog {command}")).says(&["not a scenelog store"]);
        assert_eq!(shell.ok("ls; cat s"), "s\nmine", "{command}");
    }
}

#[test]
fn a_wrong_call_exits_with_2() {
    let shell = Shell::new();
    for call in [
        "",
        "frobnicate s",
        "append",
        "append s --batch 0",
        "append s --ack --json",
        "show s --at -1",
        "show s --at 1 --at-time 1",
        "show s --at-time NaN",
        "show s --at-time 2025-10-09T08:53:20",
        "diff s 1",
        "undo s",
        "export s --format yaml",
        "export s --format state",
        "export s --session a",
        "export s --format snapshot --since {}",
        "export s --since '{\"a\": -1}'",
        "export s --since '{a'",
        "prune s",
        "prune s --keep 1 --older-than 1d",
        "prune s --older-than 7",
        "prune s --older-than=-1d",
        "completions cmd",
    ] {
        let ran = shell.expect(2, &format!("scenelog {call}"));
        assert!(ran.out.is_empty() && !ran.err.is_empty(), "{call}");
    }
    assert_eq!(shell.ok("ls"), "");
}

#[test]
fn every_command_has_help_with_an_example_and_completions() {
    let shell = Shell::new();
    let scripts =
        ["bash", "zsh", "fish"].map(|name| shell.ok(&format!("scenelog completions {name}")));
    let names = NEED_A_STORE.map(|command| command.split(' ').next().unwrap());
    for name in names.iter().chain(&["append", "import", "completions"]) {
        let help = shell.ok(&format!("scenelog {name} --help"));
        let (_, examples) = help.split_once("\nExample").unwrap();
        assert!(examples.contains(&format!("scenelog {name} ")), "{help}");
        assert!(scripts.iter().all(|script| script.contains(name)), "{name}");
    }
    assert_eq!(shell.ok("scenelog --version"), format!("scenelog {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let shell = Shell::with_store(&scene());
    for command in [
        "show s",
        "show s --json",
        "log s",
        "diff s 0 5",
        "export s",
        "info s",
        "--help",
        "completions bash",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut call = Command::new(BINARY);
        let ran = call
            .args(command.split(' '))
            .current_dir(shell.path(""))
            .stdout(writer)
            .output()
            .unwrap();
        assert_eq!((ran.status.code(), &*ran.stderr), (Some(0), &b""[..]), "{command}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_a_failure() {
    let shell = Shell::with_store(&scene());
    for command in ["export s", "info s", "append s in.jsonl --ack", "--help"] {
        shell.expect(1, &format!("scenelog {command} > /dev/full")).says(&["standard output"]);
    }
    shell.ok("scenelog append s in.jsonl 2> /dev/full");
}

#[test]
fn control_characters_never_reach_the_output() {
    const NASTY: &str = "x\u{1b}[2J\u{7}\r\n\u{7f}\u{9b}\u{202e}\u{2066}\u{61c}y";
    const ESCAPED: &str = r"x\u001b[2J\u0007\r\n\u007f\u009b\u202e\u2066\u061cy";
    let value = Object::from([(NASTY, Value::from([NASTY]))]);
    let messages = [
        message(NASTY, 1, [Operation::node_insert(NASTY, NASTY).with_value(value)]),
        message(NASTY, 2, [Operation::string_set(NASTY, NASTY, NASTY)]),
        message(NASTY, 3, [Operation::number_add(NASTY, NASTY, 1)]),
    ];
    let shell = Shell::with_store(&messages);
    shell.write("name", NASTY);
    shell.write("conflict", lines(&[message(NASTY, 1, [])]));
    shell.write("garbage", NASTY);
    shell.write("type", lines(&messages[1..2]).replace("string.set", ESCAPED));
    for (status, command) in [
        (0, r#"append "$x" in.jsonl --ack"#),
        (0, "show s"),
        (0, "show s --full"),
        (0, "show s --json"),
        (0, "log s"),
        (0, "log s --full"),
        (0, "log s --json"),
        (0, "diff s 0 2"),
        (0, "diff s 1 2"),
        (0, "diff s 1 2 --json"),
        (0, "info s"),
        (0, "info s --json"),
        (0, "export s"),
        (0, r#"export s --format state --session "$x""#),
        (0, r#"undo s --session "$x""#),
        (0, r#"backup s "copy$x""#),
        (1, "undo s --session nobody"),
        (1, "append s conflict"),
        (1, "append s garbage"),
        (1, "append s type"),
        (1, r#"append s "no$x""#),
        (1, r#"show "no$x""#),
        (1, r#"show s --node "no$x""#),
        (2, r#"show s --at "$x""#),
        (2, r#"show s "--$x""#),
        (2, r#""$x""#),
    ] {
        // Colour is on, because without it clap strips some escapes by itself.
        let colour = "unset NO_COLOR; export CLICOLOR_FORCE=1";
        let ran = shell.expect(status, &format!("{colour}; x=$(cat name); scenelog {command}"));
        let text = ran.out + &ran.err;
        let raw =
            ["\u{1b}[2J", "\u{7}", "\r", "\u{7f}", "\u{9b}", "\u{202e}", "\u{2066}", "\u{61c}"];
        assert!(!raw.iter().any(|raw| text.contains(raw)), "{command}: {text:?}");
        assert!(text.contains("[2J"), "{command}: {text:?}");
    }
    let acks = shell.ok("scenelog append s in.jsonl --ack");
    assert_eq!(acks, format!("\"{ESCAPED}:1\"\n\"{ESCAPED}:2\"\n\"{ESCAPED}:3\"\n"));
    let exported = shell.ok("scenelog export s");
    let read = exported.lines().take(3).map(|line| Message::from_json(line).unwrap());
    assert_eq!(Vec::from_iter(read), messages);
}

/// The commands that only read the store `s`.
const READERS: [&str; 9] = [
    "show s",
    "show s --at 1",
    "log s",
    "diff s 0 2",
    "export s",
    "export s --format state --session a",
    "info s",
    "verify s",
    "backup s copy",
];
