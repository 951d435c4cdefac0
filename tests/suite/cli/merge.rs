//! `scenelog append` with input that is long and late.

use scenelog::{Operation, Store};

use super::{Shell, lines};
use crate::order::streams::{LONG, OURS, THEIRS};
use crate::support::{ids, message, model};

fn shell() -> Shell {
    let shell = Shell::new();
    Store::open(shell.path("s")).unwrap().append_batch(OURS.iter().cloned()).unwrap();
    shell
}

#[track_caller]
fn assert_has(shell: &Shell, count: usize) {
    let graph = Store::open_read_only(shell.path("s")).unwrap().graph();
    assert!(graph == model::graph(OURS.iter().chain(&THEIRS[..count])));
}

#[test]
fn a_late_pipe_is_merged_and_acknowledged() {
    let (shell, given) = (shell(), [&THEIRS[..], &OURS[..2]].concat());
    shell.write("in.jsonl", lines(&given));
    let ran = shell.expect(0, "cat in.jsonl | scenelog append s --ack");
    assert!(ran.out.lines().eq(ids(&given)));
    ran.says(&["stored 20,000 messages, 2 duplicates"]);
    assert_has(&shell, LONG);
}

#[test]
fn a_conflict_in_a_late_file_is_named_by_its_line() {
    let (shell, good) = (shell(), LONG - 10);
    let stray = message("stray", 1, 9, [Operation::number_add("nobody", "n", 1)]);
    let other = message("ours", 9, 9, [Operation::node_remove("x")]);
    let given = [&[stray], &THEIRS[..good], &[other], &THEIRS[good..]].concat();
    shell.write("in.jsonl", lines(&given[..100]) + "\n" + &lines(&given[100..]));
    let ran = shell.expect(1, "scenelog append s in.jsonl --ack");
    assert!(ran.out.lines().eq(ids(&given[..=good])));
    ran.says(&["line 19993", "\"ours:9\"", "message \"stray:1\": ops[0]", "1 skipped operation"]);
    assert_has(&shell, good);
}

#[test]
fn a_bad_line_in_a_late_file_keeps_what_came_before() {
    let shell = shell();
    shell.write("in.jsonl", lines(&THEIRS) + "{}\n");
    shell.expect(1, "scenelog append s in.jsonl").says(&["line 20001", "stored 20,000 messages"]);
    assert_has(&shell, LONG);
}
