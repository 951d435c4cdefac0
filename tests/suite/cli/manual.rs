//! The command's examples: today's, and those of each release.

use super::Shell;

#[test]
fn the_examples_in_the_manual_work() {
    run(include_str!("../../../docs/cli.md"), 15);
}

#[test]
fn the_released_examples_work() {
    run(include_str!("../../released/format_1/cli.md"), 15);
    run(include_str!("../../released/format_2/cli.md"), 15);
}

/// Runs a page's `sh` blocks, and the `$` lines of its `console` blocks, in one folder. In what
/// a command should print, `...` stands for any text on one line.
pub fn run(page: &str, least_examples: usize) {
    let (shell, mut compared) = (Shell::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        if language == "sh" {
            shell.ok(&format!("set -e\n{body}"));
            continue;
        }
        assert_eq!(language, "console");
        for example in format!("\n{body}").split("\n$ ").skip(1) {
            let (command, expected) = example.split_once('\n').unwrap_or((example, ""));
            let status = match expected.contains("error: the scene may differ") {
                true => 3,
                false => i32::from(expected.contains("error: ")),
            };
            let printed = shell.expect(status, &format!("exec 2>&1; {command}")).out;
            let same = printed.lines().count() == expected.lines().count()
                && printed.lines().zip(expected.lines()).all(|(line, pattern)| fits(line, pattern));
            assert!(same, "$ {command}\n{printed}");
            compared += 1;
        }
    }
    assert!(compared >= least_examples);
}

fn fits(line: &str, pattern: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once("...") else { return line == pattern };
    let Some(rest) = line.strip_prefix(start) else { return false };
    (0..=rest.len()).filter_map(|at| rest.get(at..)).any(|rest| fits(rest, pattern))
}
