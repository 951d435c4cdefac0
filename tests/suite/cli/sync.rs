//! `scenelog sync`, with a folder for its remote, and what other commands say of it.

use scenelog::Operation;

use super::{Shell, lines, message, scene};

/// The store `s`, pruned, and then given a message that had to come before a folded one.
fn diverge(shell: &Shell) {
    shell.ok("scenelog prune s --keep 0");
    // Its index counts the lamp, whose removal is folded.
    let [cup, pen] = ["cup", "pen"].map(|key| Operation::node_insert(key, "Box"));
    let late = message("c", 2, [cup, pen, Operation::node_move("cup").with_index(2)]);
    shell.write("late.jsonl", lines(&[late]));
    shell.ok("scenelog append s late.jsonl");
}

#[test]
fn info_and_verify_tell_of_a_message_that_came_too_late() {
    let shell = Shell::with_store(&scene());
    assert_eq!(shell.info("s")["divergences"], serde_json::json!([]));
    assert!(shell.info("s")["remote"].is_null());
    diverge(&shell);
    shell.ok("scenelog checkpoint s && scenelog prune s --keep 0 && scenelog backup s copy");
    for store in ["s", "copy"] {
        let found = &shell.info(store)["divergences"][0];
        assert!(
            found["kind"] == "late" && found["id"] == "c:2" && found["messages"] == 1,
            "{found}"
        );
        let info = shell.ok(&format!("scenelog info {store}"));
        assert!(info.contains("\"c:2\" came too late") && info.contains("scenelog sync NEW URL"));
        shell.expect(0, &format!("scenelog verify {store}")).says(&["may differ", "\"c:2\""]);
    }
}

#[test]
fn the_command_syncs_or_says_how_to_get_the_feature() {
    let shell = Shell::with_store(&scene());
    if cfg!(feature = "sync") {
        shell.expect(0, "scenelog sync s remote").says(&["sent 5 messages and took 0"]);
        shell.expect(0, "scenelog sync s --forget").says(&["forgot", "remote"]);
    } else {
        shell.expect(1, "scenelog sync s remote").says(&["without sync", "--features sync,mcap"]);
    }
    shell.expect(0, "scenelog sync s --forget").says(&["no remote"]);
}

#[cfg(feature = "sync")]
mod with_the_feature {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;
    use std::process::{Child, Command, Stdio};

    use scenelog::Store;

    use super::*;
    use crate::cli::BINARY;
    use crate::sync::site::{BUCKET, KEY, SECRET, bulk, s3_endpoint};

    fn hash(shell: &Shell, store: &str) -> serde_json::Value {
        shell.info(store)["contentHash"].clone()
    }

    fn more(number: u64) -> scenelog::Message {
        message("d", number, [Operation::node_insert(format!("box{number}"), "Box")])
    }

    #[test]
    fn the_examples_in_the_manual_work() {
        crate::cli::manual::run(include_str!("../../../docs/sync.md"), 3);
    }

    #[test]
    fn an_absent_store_becomes_a_replica_and_remembers_its_remote() {
        let shell = Shell::with_store(&scene());
        shell.ok("scenelog sync s remote");
        assert_eq!(shell.json("scenelog sync t \"file://$PWD/remote\" --json")["taken"], 5);
        shell.write("more.jsonl", lines(&[more(1)]));
        shell.ok("scenelog append t more.jsonl");
        assert_eq!(shell.info("t")["remote"]["toSend"], 1);
        shell.expect(0, "scenelog prune t --keep 0").says(&["has not reached the remote"]);
        shell.ok("mkdir elsewhere && cd elsewhere && scenelog sync ../t && scenelog sync ../s");
        assert_eq!(hash(&shell, "s"), hash(&shell, "t"));
        let idle = shell.json("scenelog sync s --json");
        assert!(idle["sent"] == 0 && idle["taken"] == 0 && idle["requests"] == 2, "{idle}");
    }

    #[test]
    fn a_wrong_call_leaves_no_store() {
        let shell = Shell::with_store(&scene());
        shell.expect(1, "scenelog sync t nowhere").says(&["no store at", "no scene at"]);
        shell.expect(1, "scenelog sync t s").says(&["is a store", "third folder"]);
        shell.expect(1, "scenelog sync t").says(&["no store"]);
        shell.expect(2, "scenelog sync t ftp://host/x").says(&["s3://BUCKET/PREFIX"]);
        shell.expect(2, "scenelog sync s").says(&["give a URL"]);
        shell.expect(2, "scenelog sync t remote --watch --interval 0s").says(&["above zero"]);
        assert!(!shell.path("t").exists() && !shell.path("nowhere").exists());
    }

    #[test]
    fn info_shows_the_last_error_without_the_keys() {
        let shell = Shell::with_store(&scene());
        let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let keys = "AWS_ACCESS_KEY_ID=some-key-id AWS_SECRET_ACCESS_KEY=some-secret";
        let offline =
            format!("{keys} AWS_ENDPOINT_URL=http://{closed} scenelog sync s s3://lab/run");
        let ran = shell.expect(1, &offline).says(&["s3://lab/run", "--watch"]);
        assert!(!ran.err.contains("some-"), "{}", ran.err);

        shell.ok("scenelog sync s remote && mv remote unmounted");
        shell.expect(1, "scenelog sync s").says(&["is missing"]);
        assert!(shell.ok("scenelog info s").contains("last error      its object log/"));
        shell.ok("mv unmounted remote && scenelog sync s");
        assert!(shell.info("s")["remote"]["error"].is_null());
    }

    #[test]
    fn append_undo_prune_and_sync_work_beside_a_writer() {
        let shell = Shell::with_store(&scene());
        let writer = Store::open(shell.path("s")).unwrap();
        shell.expect(0, "scenelog sync s remote").says(&["sent 5 messages"]);
        shell.write("more.jsonl", lines(&[more(1)]));
        shell.ok("scenelog sync t remote && scenelog append t more.jsonl && scenelog sync t");
        assert_eq!(shell.json("scenelog sync s --json")["taken"], 1);
        shell.write("more.jsonl", lines(&[more(2)]));
        let session = more(2).session_id().to_owned();
        shell.ok(&format!("scenelog append s more.jsonl && scenelog undo s --session {session}"));
        shell.ok("scenelog sync s && scenelog sync t && scenelog prune s --keep 2");
        assert_eq!((writer.position(), writer.info().folded), (8, 6));
        assert_eq!(hash(&shell, "s"), hash(&shell, "t"));
    }

    #[test]
    fn a_new_replica_is_the_way_back_to_agreement() {
        let shell = Shell::with_store(&scene());
        shell.ok("scenelog sync s remote && scenelog sync t remote");
        diverge(&shell);
        shell.expect(3, "scenelog sync s").says(&["sent 1 message", "\"c:2\"", "sync NEW URL"]);
        shell.ok("scenelog sync t && scenelog sync new remote");
        assert_eq!(shell.info("s")["have"], shell.info("t")["have"]);
        assert_ne!(hash(&shell, "s"), hash(&shell, "t"));
        assert_eq!(hash(&shell, "new"), hash(&shell, "t"));
    }

    #[test]
    fn a_store_with_another_base_fails_and_its_entries_can_be_carried_over() {
        let shell = Shell::with_store(&scene());
        shell.write("more.jsonl", lines(&[more(1), more(2)]));
        shell.ok("scenelog sync s remote && scenelog append old more.jsonl");
        shell.ok("scenelog prune old --keep 1");
        shell.expect(1, "scenelog sync old remote").says(&["another base"]);
        assert!(shell.ok("scenelog info old").contains("its base does not carry over"));
        shell.ok("scenelog sync new remote && scenelog export old | scenelog append new");
        shell.ok("scenelog sync new && scenelog sync s");
        assert_eq!(hash(&shell, "s"), hash(&shell, "new"));
        let shown = shell.ok("scenelog show s");
        assert!(shown.contains("box2") && !shown.contains("box1"), "{shown}");
    }

    #[test]
    fn a_replica_starts_from_a_snapshot_on_a_real_server_and_keeps_no_key() {
        let Some(endpoint) = s3_endpoint() else { return };
        let shell = Shell::with_store(&scene());
        let sync = |store: &str| {
            let keys = format!("AWS_ACCESS_KEY_ID={KEY} AWS_SECRET_ACCESS_KEY={SECRET}");
            let url = format!("s3://{BUCKET}/command-{}", std::process::id());
            shell.json(&format!(
                "{keys} AWS_ENDPOINT_URL={endpoint} scenelog sync {store} {url} --json"
            ))
        };
        Store::open(shell.path("s")).unwrap().append_batch(bulk(100)).unwrap();
        assert_eq!(sync("s")["sent"], 7);
        assert_eq!(sync("all")["taken"], 7);
        // A snapshot holds its most recent messages as entries.
        assert_eq!(sync("last --latest")["taken"], 2);
        assert_eq!(hash(&shell, "last"), hash(&shell, "s"));
        shell.expect(1, &format!("(scenelog info s; cat s/*.redb) | grep -q {SECRET}"));
    }

    struct Running(Child);

    impl Running {
        /// `sync --watch` with the folder `remote`, and the lines of its standard error.
        fn watch(shell: &Shell, store: &str) -> (Self, impl Iterator<Item = String> + use<>) {
            let mut command = Command::new(BINARY);
            command.arg("sync").args([shell.path(store), shell.path("remote")]);
            command.args(["--watch", "--interval", "20ms"]).stderr(Stdio::piped());
            let mut watch = Self(command.spawn().unwrap());
            let told = BufReader::new(watch.0.stderr.take().unwrap()).lines();
            (watch, told.map(Result::unwrap))
        }
    }

    impl Drop for Running {
        fn drop(&mut self) {
            let _ = (self.0.kill(), self.0.wait());
        }
    }

    #[test]
    fn watch_names_a_new_remote() {
        let shell = Shell::with_store(&scene());
        let (_watch, mut told) = Running::watch(&shell, "s");
        assert!(told.next().unwrap().starts_with("the store's remote is now"));
        assert!(told.next().unwrap().starts_with("sent 5 messages"));
    }

    #[test]
    fn watch_beside_a_writer_outlasts_an_outage() {
        let shell = Shell::with_store(&scene());
        let writer = Store::open(shell.path("s")).unwrap();
        let (_watch, mut told) = Running::watch(&shell, "s");
        assert!(told.any(|line| line.starts_with("sent 5 messages")));
        shell.ok("mv remote unmounted");
        writer.append(more(1)).unwrap();
        assert!(told.any(|line| line.contains("so does the trying")));
        // A mount hides what was written to the bare folder.
        shell.ok("test ! -e remote/log && rm -rf remote && mv unmounted remote");
        assert!(told.any(|line| line == "the sync works again"));
        assert_eq!(shell.json("scenelog sync t remote --json")["taken"], 6);
    }

    #[test]
    fn watch_waits_for_a_scene_and_then_follows_it() {
        let shell = Shell::with_store(&scene());
        let mut command = Command::new(BINARY);
        command.arg("sync").args([shell.path("t"), shell.path("remote")]);
        command.args(["--watch", "--interval", "20ms", "--json"]).stdout(Stdio::piped());
        let mut watch = Running(command.spawn().unwrap());
        let reports = BufReader::new(watch.0.stdout.take().unwrap()).lines();
        let mut taken = reports.map(|line| {
            serde_json::from_str::<serde_json::Value>(&line.unwrap()).unwrap()["taken"].as_u64()
        });
        assert_eq!(taken.next(), Some(Some(0)));
        shell.ok("scenelog sync s remote");
        assert_eq!(taken.next(), Some(Some(5)));
        shell.write("more.jsonl", lines(&[more(1)]));
        shell.ok("scenelog append s more.jsonl && scenelog sync s");
        assert_eq!(taken.next(), Some(Some(1)));
        // The count runs a little ahead of the commit.
        let reader = Store::open_read_only(shell.path("t")).unwrap();
        assert_eq!(reader.follow(5).unwrap().next().unwrap().unwrap().message, more(1));
    }
}
