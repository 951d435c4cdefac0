//! What only Rust can ask of an MCAP export. The Python tests read the file back.

#[cfg(all(feature = "cli", unix))]
#[test]
fn the_command_exports_or_says_how_to_get_the_feature() {
    let shell = crate::cli::Shell::with_store(&crate::cli::scene());
    let export = "scenelog export s --format mcap > s.mcap";
    if cfg!(feature = "mcap") {
        shell.expect(0, export).says(&["wrote 5 entries"]);
        assert!(std::fs::read(shell.path("s.mcap")).unwrap().starts_with(b"\x89MCAP"));
    } else {
        shell.expect(1, export).says(&["without MCAP", "--features sync,mcap"]);
    }
    shell.expect(2, "scenelog export s --format mcap --since '{}'").says(&["--since"]);
    shell.expect(2, "scenelog export s --format mcap --session a").says(&["--session"]);
}

#[cfg(feature = "mcap")]
mod library {
    use std::io::{self, ErrorKind, Write};

    use scenelog::{Error, OpType, Operation, Retention, Store, Value, export_mcap};

    const ENTRIES: u64 = 8;

    /// Fills a few chunks.
    fn fill(store: &Store) {
        let (mut session, mut rng) = (store.session("a").unwrap(), fastrand::Rng::with_seed(1));
        for _ in 0..ENTRIES {
            let mut noise = vec![0; 400_000];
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
            // The file goes out as it is made.
            assert!(calls != 1 || done < ENTRIES);
            assert!(matches!(
                error,
                Error::Io { source, .. } if source.kind() == ErrorKind::StorageFull
            ));
        }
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
