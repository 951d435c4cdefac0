//! `scenelog log`, on marks and beside a writer.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use scenelog::{CommitOptions, Store};

use super::append::Writer;
use super::{BINARY, Shell, scene};

#[test]
fn log_follow_lists_the_entries_and_then_each_new_one_at_once() {
    let messages = scene();
    let shell = Shell::with_store(&messages[..2]);
    let mut log = Command::new(BINARY)
        .args(["log", "--follow", "--last", "1", "--session", "a", "--to", "5"])
        .arg(shell.path("s"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(log.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut id = || Some(lines.next()?.split_whitespace().nth(2)?.to_owned());
    assert_eq!([id(), id()].map(Option::unwrap), ["ID", "a:2"]);
    let mut writer = Writer::start(&shell, &["s"]);
    messages[2..4].iter().for_each(|message| writer.store(message));
    assert_eq!(id().unwrap(), "a:3");
    writer.store(&messages[4]);
    assert_eq!([id(), id()], [Some("a:4".into()), None]);
    assert!(log.wait().unwrap().success());
}

#[test]
#[cfg(unix)]
fn log_follow_of_an_idle_store_ends_with_its_reader() {
    let shell = Shell::with_store(&scene());
    let mut log = Command::new(BINARY)
        .args(["log", "--follow"])
        .arg(shell.path("s"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(log.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let has_ended = (0..600).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        log.try_wait().unwrap().is_some()
    });
    if !has_ended {
        log.kill().unwrap();
    }
    assert!(log.wait().unwrap().success());
}

#[test]
fn marks_are_listed_as_text_and_travel_through_export() {
    let shell = Shell::with_store(&scene());
    let mut robot = Store::open(shell.path("s")).unwrap().session("robot").unwrap();
    for label in ["episode 3", "\u{1b}[2J\n"] {
        robot.mark(label, CommitOptions::new().outbox(false)).unwrap();
    }
    assert_eq!(shell.expect(0, "scenelog -q export s | scenelog -q append copy").err, "");
    let listed = shell.ok("scenelog log copy --marks");
    let rows = listed.lines().skip(1).map(|row| row.split_once("  mark ").unwrap().1);
    assert!(rows.eq([r#""episode 3""#, r#""\u001b[2J\n""#]), "{listed}");
    assert!(shell.ok("scenelog log s").contains(r#"mark "episode 3""#));
}
