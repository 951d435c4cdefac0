//! `scenelog episodes` and `scenelog episode`, and episodes as ranges.

use scenelog::{CommitOptions, Store};
use serde_json::json;

use super::Shell;

/// The store `s`, with three episodes of two samples. The last has no end.
fn recorded() -> Shell {
    let shell = Shell::new();
    let robot = Store::open(shell.path("s")).unwrap().session("robot").unwrap();
    for (number, task) in (0..).zip(["pick", "=cmd()\u{1b}[2J", "place"]) {
        let id = robot.begin_episode([("task", task)], CommitOptions::new()).unwrap();
        for tick in [0, 1500] {
            let stamp = 1.7e12 + f64::from(number * 60_000 + tick);
            robot.log("arm", [("q", number)], CommitOptions::new().timestamp(stamp)).unwrap();
        }
        if number < 2 {
            robot.end_episode(&id, CommitOptions::new()).unwrap();
        }
    }
    shell
}

fn listed(shell: &Shell, arguments: &str, field: &str) -> serde_json::Value {
    let lines = shell.ok(&format!("scenelog episodes {arguments} --json"));
    let field = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()[field].take();
    lines.lines().map(field).collect()
}

#[test]
fn episodes_are_listed_as_a_table_as_json_and_as_csv() {
    let shell = recorded();
    let table = r#"EPISODE  STATE        START                     SECONDS  PROPERTIES
      0  complete     2023-11-14T22:13:20.000Z      1.5  task="pick"
      1  complete     2023-11-14T22:14:20.000Z      1.5  task="=cmd()\u001b[2J"
      2  interrupted  2023-11-14T22:15:20.000Z      1.5  task="place"
"#;
    assert_eq!(shell.ok("scenelog episodes s"), table);
    shell.ok("cp -r s t");
    assert_eq!(listed(&shell, "s t --state interrupted", "store"), json!(["s", "t"]));
    assert_eq!(listed(&shell, "s --where task=pick", "end"), json!([1.7e12 + 1500.0]));
    let csv = shell.ok("scenelog episodes s --csv | cut -d, -f1,2,4,7-");
    let rows = [
        "store,index,state,seconds,task",
        "s,0,complete,1.5,pick",
        r"s,1,complete,1.5,'=cmd()\u001b[2J",
    ];
    assert_eq!(Vec::from_iter(csv.lines().take(3)), rows);
    shell.expect(1, "scenelog episodes s absent").says(&["no store", "absent"]);
}

#[test]
fn episodes_are_changed_and_copied() {
    let shell = recorded();
    shell.ok("scenelog episode set s 0 success=True by=me n=2 && scenelog episode end s 2");
    shell.ok("scenelog episode discard s 0 1 && scenelog episode restore s 0");
    assert_eq!(listed(&shell, "s", "state"), json!(["complete", "discarded", "complete"]));
    let properties = json!([{"task": "pick", "success": true, "by": "me", "n": 2}]);
    assert_eq!(listed(&shell, "s --where success=true", "properties"), properties);
    shell.expect(1, "scenelog episode discard s 0 3").says(&["no episode 3"]);

    shell.ok("scenelog episode copy s kept && scenelog episode copy s one 2");
    assert_eq!(listed(&shell, "kept", "id"), listed(&shell, "s --state complete", "id"));
    assert_eq!(shell.ok("scenelog series one arm q | cut -d, -f3"), "value\n2\n2\n");
    shell.expect(1, "scenelog episode copy s kept").says(&["exists"]);
}

#[test]
fn the_command_records_an_episode_until_a_line_comes() {
    let shell = recorded();
    assert_eq!(shell.ok("echo | scenelog episode begin s task=wave"), "3\n");
    shell.expect(1, "scenelog episode begin s </dev/null").says(&["interrupted"]);
    let states = json!(["complete", "complete", "interrupted", "complete", "interrupted"]);
    assert_eq!(listed(&shell, "s", "state"), states);
}

#[test]
fn an_episode_is_a_range() {
    let shell = recorded();
    for (range, values) in [
        ("--episode 1", "11"),
        ("--from-episode 1", "1122"),
        ("--to-episode 1", "0011"),
        ("--from-time 1700000001000 --to-episode 1", "011"),
    ] {
        for command in ["series s arm q", "table s -c q arm q"] {
            let csv = shell.ok(&format!("scenelog {command} {range}"));
            let last = csv.lines().skip(1).filter_map(|row| row.rsplit(',').next());
            assert_eq!(String::from_iter(last), values, "{command} {range}");
        }
    }
    shell.ok("scenelog clip s part --episode 1");
    assert_eq!(listed(&shell, "part", "index"), json!([1]));
}

#[test]
fn a_dataset_needs_the_feature() {
    let (shell, command) = (recorded(), "scenelog dataset s -o out --rate 2 -c q arm q --json");
    if cfg!(feature = "parquet") {
        let stalest = json!([{"store": "s", "episode": 0, "column": "q", "milliseconds": 1500.0}]);
        let report = json!({"episodes": 2, "rows": 8, "leftOut": [], "stalest": stalest});
        assert_eq!(shell.json(command), report);
    } else {
        shell.expect(1, command).says(&["built without Parquet"]);
    }
}
