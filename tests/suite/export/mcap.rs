//! What only Rust can ask of an MCAP export. The Python tests read the file back.

#[cfg(all(feature = "cli", unix))]
#[test]
fn the_command_exports_or_says_how_to_get_the_feature() {
    let shell = crate::cli::Shell::with_store(&crate::cli::scene());
    let export = "scenelog export s --format mcap > s.mcap";
    if cfg!(feature = "mcap") {
        shell.expect(0, export).says(&["wrote 5 entries"]);
        shell.expect(0, "scenelog import copy s.mcap").says(&["5 entries"]);
        shell.expect(1, "scenelog import copy s.mcap").says(&["copy", "exists"]);
        shell.expect(2, "cat s.mcap | scenelog import piped -").says(&["path"]);
        let cut = "head -c 500 s.mcap > cut.mcap; scenelog import cut cut.mcap";
        shell.expect(1, cut).says(&["cut.mcap", "cut short"]);
    } else {
        shell.expect(1, export).says(&["without MCAP", "--features sync,mcap"]);
        std::fs::write(shell.path("s.mcap"), b"\x89MCAP0\r\n").unwrap();
        shell.expect(1, "scenelog import copy s.mcap").says(&["without MCAP"]);
    }
    shell.expect(2, "scenelog export s --format mcap --since '{}'").says(&["--since"]);
    shell.expect(2, "scenelog export s --format mcap --session a").says(&["--session"]);
}

#[cfg(feature = "mcap")]
mod library {
    use std::io::{self, Cursor, ErrorKind, Write};

    use scenelog::{Error, OpType, Operation, Retention, Store, Value, export_mcap, import_mcap};

    const ENTRIES: u64 = 48;

    /// Fills more chunks than are compressed at a time.
    fn fill(store: &Store) {
        let (mut session, mut rng) = (store.session("a").unwrap(), fastrand::Rng::with_seed(1));
        for _ in 0..ENTRIES {
            let mut noise = vec![0; 300_000];
            rng.fill(&mut noise);
            let set = Operation::new(OpType::StringSet, "scene", "noise", Value::bytes(noise));
            session.edit(set).unwrap();
            session.commit().unwrap();
        }
    }

    /// Fails once, at one of its calls.
    struct Faulty {
        calls_left: isize,
        taken: Vec<u8>,
    }

    impl Write for Faulty {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.calls_left -= 1;
            if self.calls_left == -1 {
                return Err(ErrorKind::StorageFull.into());
            }
            self.taken.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn any_failed_write_ends_the_export_without_a_footer() {
        let store = Store::in_memory().unwrap();
        fill(&store);
        for calls in 0.. {
            let (mut out, mut done) = (Faulty { calls_left: calls, taken: Vec::new() }, 0);
            let result = export_mcap(&store, &mut out, |entries| done = entries);
            let is_whole = mcap::Summary::read(&out.taken).is_ok();
            let Err(error) = result else {
                assert!(is_whole && done == ENTRIES && calls > 3);
                break;
            };
            assert!(!is_whole && out.calls_left == -1, "after {calls} writes");
            // The file goes out as it is made. Its header and its base come before any chunk.
            assert!(calls != 2 || done < ENTRIES);
            assert!(matches!(
                error,
                Error::Io { source, .. } if source.kind() == ErrorKind::StorageFull
            ));
        }
    }

    #[test]
    fn a_damaged_file_is_refused_or_gives_the_same_store() {
        let (store, folder) = (Store::in_memory().unwrap(), tempfile::tempdir().unwrap());
        let mut session = store.session("a").unwrap();
        for level in 0..3 {
            session
                .edit(Operation::new(
                    OpType::StringSet,
                    "scene",
                    "data",
                    Value::bytes([level; 20_000]),
                ))
                .unwrap();
            session.commit().unwrap();
        }
        store.prune(Retention::entries(2).fold_unacknowledged()).unwrap();
        let (mut file, mut refused) = (Vec::new(), 0);
        export_mcap(&store, &mut file, |_| {}).unwrap();
        let messages =
            |store: &Store| Vec::from_iter(store.entries(..).map(|it| it.unwrap().message));
        for at in (0..file.len()).step_by(23) {
            let (mut flipped, path) = (file.clone(), folder.path().join(at.to_string()));
            flipped[at] ^= 1 << (at % 8);
            for bytes in [&file[..at], &flipped] {
                match import_mcap(&path, Cursor::new(bytes), |_, _| {}) {
                    Ok(copy) => assert!(
                        messages(&copy) == messages(&store) && copy.graph() == store.graph()
                    ),
                    Err(Error::Malformed(_)) if !path.exists() => refused += 1,
                    Err(error) => panic!("at byte {at}: {error}"),
                }
            }
        }
        assert!(refused > file.len() / 23 * 3 / 2);
    }

    #[test]
    fn a_long_late_recording_comes_back_with_its_descriptions_and_its_outbox() {
        let (store, other) = (Store::in_memory().unwrap(), Store::in_memory().unwrap());
        fill(&store);
        let mut late = other.session("b").unwrap();
        for count in 0..ENTRIES {
            let data = Value::bytes(vec![count as u8; 200_000]);
            late.edit(Operation::new(OpType::StringSet, "scene", "noise", data)).unwrap();
            store.append(late.commit().unwrap().unwrap().message).unwrap();
            let mut own = store.session("c").unwrap();
            own.edit(Operation::number_add("scene", "count", 1)).unwrap();
            own.commit_with(format!("step {count}")).unwrap();
        }
        let (folder, mut file) = (tempfile::tempdir().unwrap(), Vec::new());
        export_mcap(&store, &mut file, |_| {}).unwrap();
        let copy = import_mcap(folder.path().join("copy"), Cursor::new(file), |_, _| {}).unwrap();
        assert!(copy.entries(..).map(Result::unwrap).eq(store.entries(..).map(Result::unwrap)));
        assert!(copy.graph() == store.graph());
    }

    #[test]
    fn writes_and_prunes_during_an_export_do_not_show_in_it() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path().join("s")).unwrap();
        fill(&store);
        store.checkpoint().unwrap();
        let (mut calm, mut busy) = (Vec::new(), Vec::new());
        export_mcap(&store, &mut calm, |_| {}).unwrap();
        let disturb = |done| {
            if done == 1 {
                fill(&store);
                let pruned = store.prune(Retention::entries(1).fold_unacknowledged()).unwrap();
                assert!(pruned.folded > ENTRIES);
            }
        };
        export_mcap(&store, &mut busy, disturb).unwrap();
        assert!(calm == busy);
    }
}
