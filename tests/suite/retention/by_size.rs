//! What a store takes on disk: under `Retention::bytes`, and after any prune.

use scenelog::{
    CommitOptions, Error, Message, Object, Operation, Options, PruneStop, Retention, Session,
    Store, Value, generate_uuid,
};

use crate::files::large_values::{noise, set, size_of};
use crate::support::{Place, count, eventually, files, message, tick, unscheduled};

const LIMIT: usize = 12 << 20;

fn frame(n: u64, bytes: usize) -> Message {
    message("a", n, n, [set("scene", "image", Value::bytes(noise(n, bytes)))])
}

#[test]
fn the_folder_stays_within_the_limit_and_most_of_it_is_history() {
    for bytes in [20_000, 100_000] {
        let (place, frames) = (Place::new(), (3 * LIMIT / bytes) as u64);
        let options = Options::new().retention(Retention::bytes(LIMIT as u64));
        let store = options.open(&place.path).unwrap();
        for n in 1..=frames {
            store.append_deferred(frame(n, bytes)).unwrap();
            assert!(size_of(&place.path, "") <= LIMIT, "frame {n}: {:?}", store.info());
        }
        store.checkpoint().unwrap();
        let info = store.info();
        assert!((frames - info.folded) as usize * bytes > LIMIT / 3, "{info:?}");
        let total = info.journal_bytes + info.snapshot_bytes + info.history_bytes;
        assert_eq!((total as usize, store.take_warnings()), (size_of(&place.path, ""), Vec::new()));
        let first = store.entries(..).next().unwrap().unwrap();
        assert_eq!(first.message, frame(info.folded + 1, bytes));
    }
}

fn limited(place: &Place) -> Store {
    Options::new().retention(Retention::bytes(LIMIT as u64)).open(&place.path).unwrap()
}

/// Commits `count` frames of 100 kB.
fn film(session: &mut Session, count: u64) {
    for n in 0..count {
        session.edit(set("scene", "image", Value::bytes(noise(n, 100_000)))).unwrap();
        session.commit_deferred(CommitOptions::new()).unwrap();
    }
    session.store().checkpoint().unwrap();
}

#[test]
fn an_outbox_gives_way_unless_its_session_has_shown_a_peer() {
    type Sign = fn(&Session);
    let signs: [(Sign, bool); 6] = [
        (|_| {}, false),
        (|session| _ = session.outbox_len().unwrap(), false),
        (|session| session.expect_peer().unwrap(), true),
        (|session| _ = session.outbox().unwrap(), true),
        (|session| _ = session.ack("me:1").unwrap(), true),
        (
            |session| {
                _ = session.receive(crate::support::stored(session.store())[0].clone()).unwrap()
            },
            true,
        ),
    ];
    for (index, (sign, has_peer)) in signs.into_iter().enumerate() {
        let place = Place::new();
        let mut session = place.open().session("me").unwrap();
        film(&mut session, 30);
        sign(&session);
        let copy = place.killed();
        let store = copy.open();
        let report = store.prune(Retention::bytes(1 << 20)).unwrap();
        assert_eq!(report.kept >= 29, has_peer, "{index}: {report:?}");
        let report = store.prune(Retention::entries(0)).unwrap();
        assert!(matches!(report.stopped_by, Some(PruneStop::Unacknowledged { .. })), "{index}");
    }
}

#[test]
fn only_what_a_peer_lacks_passes_the_limit_and_it_goes_once_acknowledged() {
    let place = Place::new();
    let mut session = limited(&place).session("me").unwrap();
    let store = session.store().clone();
    session.expect_peer().unwrap();
    film(&mut session, 1);
    (2..300).for_each(|n| store.append_deferred(frame(n, 100_000)).unwrap());
    store.checkpoint().unwrap();
    assert!(size_of(&place.path, "") <= LIMIT && session.outbox().unwrap().len() == 1);

    film(&mut session, 200);
    assert!(size_of(&place.path, "") > LIMIT && session.outbox_len().unwrap() == 201);
    store.ack_all(&store.have()).unwrap();
    eventually(|| size_of(&place.path, "") <= LIMIT);
}

#[test]
fn a_store_that_is_opened_over_its_limit_is_pruned_without_a_write() {
    let place = Place::new();
    film(&mut place.open().session("me").unwrap(), 200);
    limited(&place).close().unwrap();
    assert!(size_of(&place.path, "") <= LIMIT);
}

#[test]
fn the_limit_holds_beside_a_writer_that_lags_on_the_same_node() {
    type Edit = fn(u64) -> Operation;
    let edits: [(Edit, bool); 2] = [
        (|n| Operation::number_set("scene", "gain", n), true),
        (|_| Operation::number_add("scene", "n", 1), false),
    ];
    for (edit, keeps_scenes) in edits {
        let place = Place::new();
        let store = limited(&place);
        for n in 1..=1000 {
            let ops = [
                set("scene", "scan", Value::bytes(noise(n, 30_000))),
                Operation::number_add("scene", "n", 1),
            ];
            store.append_deferred(message("robot", n, n, ops)).unwrap();
            if n % 50 == 0 {
                store.append_deferred(message("desk", n / 50, n / 50, [edit(n)])).unwrap();
            }
            assert!(size_of(&place.path, "") <= LIMIT, "{n}: {:?}", store.info());
        }
        store.checkpoint().unwrap();
        let (info, graph) = (store.info(), store.graph());
        assert!(info.entries - info.folded > 100, "{info:?}");
        if keeps_scenes {
            assert_eq!((info.earliest_position, info.divergences), (info.folded, Vec::new()));
            assert_eq!(graph.property("scene", "gain"), Some(&1000.into()));
        } else {
            assert_eq!(graph.property("scene", "n"), Some(&1020.into()));
        }
    }
}

#[test]
fn removed_meshes_are_freed() {
    let place = Place::new();
    let store = limited(&place);
    for n in 1..=100 {
        let mesh = Object::from([("vertices", Value::bytes(noise(n, 400_000)))]);
        let insert = Operation::node_insert(format!("mesh{n}"), "Mesh").with_value(mesh);
        store
            .append(message("a", n, n, [Operation::node_remove(format!("mesh{}", n - 1)), insert]))
            .unwrap();
    }
    store.close().unwrap();
    assert!(size_of(&place.path, "") <= LIMIT);
}

#[test]
fn gaps_in_sequence_numbers_take_little_room_and_are_forgotten_past_a_limit() {
    let step = |n| message("a", n, n, [Operation::number_set("scene", "x", n)]);
    for (stride, most_bytes) in [(2, 0), (3, 20_000)] {
        let place = Place::new();
        let store = unscheduled().open(&place.path).unwrap();
        store.append_batch((1..=20_000).map(|n| step(stride * n))).unwrap();
        store.prune(Retention::entries(10)).unwrap();
        assert!(size_of(&place.path, "base") < 2000 + most_bytes, "{stride}");
        assert!(store.append(step(stride)).unwrap().is_duplicate());
        assert!(!store.append(step(stride + 1)).unwrap().is_duplicate());

        store.prune(Retention::bytes(1000)).unwrap();
        assert!(size_of(&place.path, "base") < 2000, "{stride}");
        let copy = place.killed();
        Store::verify(&copy.path).unwrap();
        // It cannot tell any more whether it has had this one, and must not say that it has.
        let refused =
            matches!(copy.open().append(step(2 * stride + 1)), Err(Error::Conflict { .. }));
        assert_eq!((refused, store.take_warnings().len()), (stride == 3, usize::from(stride == 3)));
    }
}

#[test]
fn a_scene_that_does_not_fit_is_kept_with_a_warning() {
    let place = Place::new();
    let store = unscheduled().retention(Retention::bytes(4 << 20)).open(&place.path).unwrap();
    store.append(frame(1, 6 << 20)).unwrap();
    store.checkpoint().unwrap();
    assert!(matches!(&store.take_warnings()[..], [text] if text.contains("retention allows")));
    assert_eq!(place.killed().open().graph(), store.graph());
}

#[test]
fn one_prune_brings_a_store_just_under_a_size() {
    for bytes in [20_000, 100_000] {
        let place = Place::new();
        let store = place.open();
        (1..=(LIMIT / bytes) as u64).for_each(|n| store.append_deferred(frame(n, bytes)).unwrap());
        store.close().unwrap();
        let store = place.open();
        assert_eq!(store.prune(Retention::bytes(10 * LIMIT as u64)).unwrap().folded, 0);
        store.prune(Retention::bytes(LIMIT as u64 / 2)).unwrap();
        let size = size_of(&place.path, "");
        assert!((LIMIT / 3..=LIMIT / 2).contains(&size), "{bytes}: {size}");
    }
}

#[test]
fn free_form_ids_are_written_once_and_a_prune_only_shrinks_their_store() {
    let with_uuid = |n| {
        let (clock, ops) = (tick(n).clock().clone(), tick(n).ops().to_vec());
        Message::new(generate_uuid(), "a", clock, n, n as f64, ops).unwrap()
    };
    let (place, messages) = (Place::new(), Vec::from_iter((1..=20_000).map(with_uuid)));
    let store = unscheduled().open(&place.path).unwrap();
    for batch in messages.chunks(2000) {
        store.append_batch(batch.to_vec()).unwrap();
        store.checkpoint().unwrap();
    }
    store.close().unwrap();
    let [snapshot, ids, before] = ["snapshot", "ids", ""].map(|name| size_of(&place.path, name));
    assert!(snapshot < 150_000 && ids < 20_000 * 30, "{snapshot}, {ids}");
    place.open().prune(Retention::entries(100)).unwrap();
    assert!(size_of(&place.path, "") < before && size_of(&place.path, "ids") == ids);

    let store = place.open();
    let receipts = store.append_batch([0, 19_999].map(|n| messages[n].clone())).unwrap();
    assert!(receipts.iter().all(|receipt| receipt.is_duplicate()));
    assert_eq!((count(&store.graph()), store.entries(..).count()), (20_000, 100));
    assert_eq!(Store::verify(&place.path).unwrap().entries, 20_000);
}

#[test]
#[cfg(all(feature = "cli", unix))]
fn the_command_prunes_to_a_size_and_says_if_it_cannot() {
    let shell = crate::cli::Shell::with_store(&Vec::from_iter((1..=50).map(|n| frame(n, 100_000))));
    let report = shell.json("scenelog prune s --max-size 2MB --json");
    assert!((1_500_000..=2_000_000).contains(&report["bytes"].as_u64().unwrap()), "{report}");
    shell.expect(0, "scenelog prune s --max-size 1kB").says(&["what has to stay takes"]);
    shell.expect(2, "scenelog prune s --max-size lots").says(&["500MB"]);
}

#[test]
fn prunes_leave_no_old_versions_of_a_list_that_grows() {
    let place = Place::new();
    let (store, mut rng) = (place.open(), fastrand::Rng::with_seed(1));
    store.append(frame(1, 8 << 20)).unwrap();
    let mut push = |_| Operation::array_push("scene", "trail", rng.f64());
    store
        .append_batch(
            (2..=400).map(|n| message("a", n, n, Vec::from_iter((0..100).map(&mut push)))),
        )
        .unwrap();
    for keep in [100, 90, 80] {
        assert_eq!(store.prune(Retention::entries(keep)).unwrap().kept, keep);
        assert!(size_of(&place.path, "values") < (8 << 20) + 1000);
    }
}

#[test]
fn a_prune_that_would_make_the_store_larger_folds_nothing() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    // A block has each of these once. A graph has them by node, too far apart to compress.
    let nodes = (1..=3).map(|n| Operation::node_insert(format!("n{n}"), "Box"));
    store.append(message("b", 1, 0, Vec::from_iter(nodes))).unwrap();
    let everywhere = |n: u64| {
        (1..=3)
            .map(move |k| set(&format!("n{k}"), &format!("p{n}"), Value::bytes(noise(n, 15_000))))
    };
    store
        .append_batch((1..=120).map(|n| message("a", n, n, Vec::from_iter(everywhere(n)))))
        .unwrap();
    store.checkpoint().unwrap();
    let before = files(&place.path);
    let report = store.prune(Retention::entries(30)).unwrap();
    assert!(matches!(report.stopped_by, Some(PruneStop::WouldGrow { .. })), "{report:?}");
    assert!(report.folded == 0 && files(&place.path).keys().eq(before.keys()));
}

#[test]
fn free_form_ids_are_forgotten_past_a_limit() {
    let with_uuid = |session: &str, count, time| {
        let (clock, add) = ([(session, count)].into(), Operation::number_add("scene", session, 1));
        Message::new(generate_uuid(), session, clock, time, 0.0, vec![add]).unwrap()
    };
    let (place, messages) =
        (Place::new(), Vec::from_iter((1..=60_000).map(|n| with_uuid("a", n, n))));
    let store = unscheduled().open(&place.path).unwrap();
    store.append_batch(messages.clone()).unwrap();
    store.checkpoint().unwrap();
    let before = size_of(&place.path, "ids");
    let report = store.prune(Retention::bytes(1000)).unwrap();
    assert!(size_of(&place.path, "ids") < before / 20, "{report:?}");
    assert!(matches!(&store.take_warnings()[..], [text] if text.contains("forgotten")));

    let copy = place.killed();
    Store::verify(&copy.path).unwrap();
    let store = copy.open();
    assert_eq!(store.entries(..).count() as u64, report.kept);
    for repeat in messages.iter().step_by(1000) {
        match store.append(repeat.clone()) {
            Ok(receipt) => assert!(receipt.is_duplicate()),
            Err(error) => assert!(matches!(error, Error::Conflict { .. })),
        }
    }
    // Their clocks show that these are new, although one is late.
    store.append_batch([with_uuid("a", 60_001, 60_001), with_uuid("b", 1, 5)]).unwrap();
    let sum = |path| store.graph().property("scene", path).cloned();
    assert_eq!([sum("a"), sum("b")], [Some(60_001.into()), Some(1.into())]);
    assert_eq!((store.info().divergences.len(), store.take_warnings().len()), (0, 0));
    let target = messages[..2].iter().map(Message::id).max().unwrap();
    store.append(message("c", 1, 60_002, [Operation::meta_undo(target)])).unwrap();
    assert_eq!(store.info().divergences[0].kind(), "undo");
    assert!(matches!(&store.take_warnings()[..], [text] if text.contains("may differ")));
}

#[test]
fn what_builds_on_a_message_that_a_peer_lacks_is_folded_and_the_outbox_keeps_a_copy() {
    let place = Place::new();
    let mut session = limited(&place).session("me").unwrap();
    session.expect_peer().unwrap();
    session.edit(Operation::node_insert("camera", "Group")).unwrap();
    let waiting = session.commit().unwrap().unwrap().message;
    for n in 0..250 {
        session.edit(set("camera", "image", Value::bytes(noise(n, 100_000)))).unwrap();
        session.commit_deferred(CommitOptions::new().outbox(false)).unwrap();
    }
    session.store().checkpoint().unwrap();
    assert!(size_of(&place.path, "") <= LIMIT);

    let copy = place.killed();
    Store::verify(&copy.path).unwrap();
    let session = copy.open().session("me").unwrap();
    assert!(session.store().prune(Retention::entries(1)).unwrap().folded > 0);
    assert_eq!((session.outbox_len().unwrap(), session.outbox().unwrap()), (1, vec![waiting]));
    session.ack("me:1").unwrap();
    assert_eq!(session.outbox().unwrap(), []);
}
