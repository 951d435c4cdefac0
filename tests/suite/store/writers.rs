//! Several writers of one store. Two opens in one process are as far apart as two processes, but
//! for kills and stops, which Python's tests and the simulator have.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use fastrand::Rng;
use scenelog::{CommitOptions, Error, Operation, Options, Retention, Session, Store};

use crate::support::{
    Place, count, eventually, files, message, model, random, setting, stored, tick, unscheduled,
};

fn add_one(session: &mut Session) {
    session.edit(Operation::node_insert("box", "Box")).unwrap();
    session.edit(Operation::number_add("box", "count", 1)).unwrap();
}

#[track_caller]
fn assert_locked<T: std::fmt::Debug>(result: scenelog::Result<T>, words: &[&str]) {
    let Err(error @ Error::Locked { .. }) = result else { panic!("{result:?}") };
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
}

#[test]
fn a_client_gets_what_a_lone_writer_would() {
    for seed in 0..setting("SCENELOG_SEEDS", 12) {
        let (places, rng) = ([Place::new(), Place::new()], &mut Rng::with_seed(seed));
        let _owner = places[1].open();
        let stores = places.each_ref().map(Place::open);
        let mut sessions = stores.each_ref().map(|store| store.session("own").unwrap());
        let messages = random::messages(rng, 60);
        for (step, batch) in random::arrivals(rng, &messages).chunks(3).enumerate() {
            let (choice, op, options) = (rng.u8(..10), random::edit(rng), CommitOptions::new());
            let options = options.timestamp(step as f64).description(step.to_string());
            let outcomes = sessions.each_mut().map(|session| {
                let (store, options) = (session.store().clone(), options.clone());
                let appended = store.append_batch(batch.to_vec());
                let edited = session.edit(op.clone());
                let done = match choice {
                    0 => format!("{:?}", session.undo_with_options(options)),
                    1 => format!("{:?}", session.redo_with_options(options)),
                    2 => format!("{:?}", session.commit_deferred(options)),
                    3 => format!("{:?}", session.mark("here", options)),
                    4 => format!("{:?}", session.log(op.key(), [("x", 1)], options)),
                    5 => format!("{:?}", (store.ack("own:1"), store.checkpoint())),
                    6 => format!("{:?}", store.prune(Retention::entries(9).fold_unacknowledged())),
                    _ => format!("{:?}", session.commit_with_options(options)),
                };
                // Edits that are not stored yet have the time of the preview.
                store.flush().unwrap();
                let seen = session.graph();
                let seen = BTreeMap::from_iter(
                    seen.nodes().map(|it| (it.key(), BTreeMap::from_iter(it.properties()))),
                );
                let (position, graph) = (store.position(), store.graph().content_hash());
                let done = format!("{done} {seen:?}");
                format!("{appended:?} {edited:?} {done} {position} {graph} {:?}", session.outbox())
            });
            assert_eq!(outcomes[0], outcomes[1], "seed {seed}, step {step}");
        }
        let entries = |store: &Store| Vec::from_iter(store.entries(..).map(Result::unwrap));
        assert_eq!(entries(&stores[0]), entries(&stores[1]));
    }
}

#[test]
fn each_sees_the_others_writes_once_they_have_returned() {
    let place = Place::new();
    let stores = [place.open(), place.open(), place.open()];
    let (_, mut events) = stores[2].subscribe();
    let mut sessions = stores.each_ref().map(|store| store.local_session("run").unwrap());
    for n in 1..=30 {
        let (writer, key) = (&mut sessions[n % 3], format!("n{n}"));
        let parent = if n == 1 { "scene".into() } else { format!("n{}", n - 1) };
        writer.edit(Operation::number_set(&parent, "child", n as u64)).unwrap();
        writer.edit(Operation::node_insert(&key, "Box")).unwrap();
        writer.commit().unwrap();
        assert!(n % 2 == 0 || stores.iter().all(|store| store.graph().has_node(&key)));
    }
    assert_eq!(stores[0].have().len(), 3);
    assert!(
        stores.iter().all(|store| store.position() == 30 && store.graph() == stores[0].graph())
    );
    assert!(events.any(|event| event.position == 30));
}

#[test]
fn writers_go_on_as_each_owner_closes_and_each_keeps_its_order() {
    let (place, commits) = (Place::new(), 150);
    let write = |name: usize| {
        let store = Options::new().checkpoint_entries(100).open(&place.path).unwrap();
        let mut session = store.session(name.to_string()).unwrap();
        for n in 1..=commits * (name + 1) {
            add_one(&mut session);
            let options = CommitOptions::new().timestamp(n as f64);
            match n % 5 {
                0 => drop(session.commit_with_options(options).unwrap()),
                _ => session.commit_deferred(options).unwrap(),
            }
        }
        store.close().unwrap();
        assert!(count(&store.graph()) >= (commits * (name + 1)) as u64);
    };
    std::thread::scope(|scope| (0..4).for_each(|name| drop(scope.spawn(move || write(name)))));
    let all = stored(&place.open());
    assert_eq!(all.len(), 10 * commits);
    assert!(all.iter().all(|it| it.id() == format!("{}:{}", it.session_id(), it.timestamp())));
    assert!(files(&place.path).keys().all(|name| name != "socket"));
    Store::verify(&place.path).unwrap();
}

#[test]
fn a_session_is_in_use_in_one_place_even_across_a_change_of_owner() {
    let place = Place::new();
    let (owner, client) = (place.open(), place.open());
    let mut robot = client.session("robot").unwrap();
    let process = format!("this very process ({})", std::process::id());
    assert_locked(owner.session("robot"), &["session \"robot\"", &process]);
    owner.close().unwrap();
    let third = place.open();
    assert_locked(third.session("robot"), &[&process]);
    add_one(&mut robot);
    robot.commit_deferred(CommitOptions::new()).unwrap();
    client.close().unwrap();
    let mut robot = third.session("robot").unwrap();
    assert_eq!(robot.undo().unwrap().unwrap().message.id(), "robot:2");
}

#[test]
fn a_clients_retention_holds_until_it_closes_and_another_is_refused() {
    let (place, keep) = (Place::new(), Retention::entries(5));
    let with = |retention| unscheduled().retention(retention).open(&place.path);
    let fill = |store: &Store| {
        let first = store.position() + 1;
        store.append_batch((first..first + 40).map(tick)).unwrap();
        store.checkpoint().unwrap();
        store.info().entries - store.info().folded
    };
    let (owner, client) = (place.open(), with(keep).unwrap());
    assert_locked(with(Retention::entries(6)), &["another retention"]);
    assert_eq!(fill(&owner), 5);
    with(keep).unwrap().close().unwrap();
    assert_eq!(fill(&client), 5);

    owner.close().unwrap();
    let next = place.open();
    client.flush().unwrap();
    assert_eq!(fill(&next), 5);
    client.close().unwrap();
    assert_eq!(fill(&next), 45);
    assert_eq!(fill(&with(Retention::entries(6)).unwrap()), 6);
}

#[test]
fn two_processes_never_undo_the_same_edit() {
    let place = Place::new();
    let stores = [place.open(), place.open(), place.open()];
    stores[0].append_batch((1..=30).map(tick)).unwrap();
    let session = tick(1).session_id().to_owned();
    let undo =
        |store: &Store| (0..10).for_each(|_| drop(store.undo_for(&session).unwrap().unwrap()));
    std::thread::scope(|scope| stores.iter().for_each(|store| drop(scope.spawn(|| undo(store)))));
    assert_eq!(count(&stores[1].graph()), 0);
}

#[test]
fn a_client_takes_a_late_stream_but_no_other_base() {
    let place = Place::new();
    let (owner, client) = (place.open(), place.open());
    let typed = |session: &'static str| {
        (1..=20_000).map(move |n| {
            message(session, n, n, [Operation::string_concat("scene", "text", session)])
        })
    };
    owner.append_stream(typed("a").map(Ok)).unwrap();
    assert_eq!(client.append_stream(typed("b").map(Ok)).unwrap().stored, 20_000);
    let expected = model::graph(&Vec::from_iter(typed("a").chain(typed("b"))));
    assert!(client.graph() == expected && owner.graph() == expected);

    assert_locked(client.init_from_server(owner.snapshot(), []), &["to itself"]);
    owner.init_from_server(client.snapshot(), []).unwrap();
    assert_eq!(client.info().folded, 40_000);
}

#[test]
fn a_long_path_and_a_moved_folder_make_no_difference() {
    let place = Place::new();
    let deep = place.beside(&"a long name ".repeat(20)).join("b".repeat(200));
    let (owner, client) =
        (Store::open(deep.join("s")).unwrap(), Store::open(deep.join("s")).unwrap());
    client.append(tick(1)).unwrap();
    std::fs::rename(deep.join("s"), &place.path).unwrap();
    let (unrelated, third) = (Store::open(deep.join("s")).unwrap(), place.open());
    owner.close().unwrap();
    client.append(tick(2)).unwrap();
    third.append(tick(3)).unwrap();
    assert_eq!((count(&client.graph()), client.position(), unrelated.position()), (3, 3, 0));

    std::fs::remove_dir_all(&place.path).unwrap();
    assert!(client.append(tick(4)).is_err() && third.append(tick(4)).is_err());
}

#[test]
fn a_lone_writer_has_no_socket_and_only_who_may_write_can_use_one() {
    let mode =
        |path: std::path::PathBuf| std::fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let cases = [
        (0o755, 0o666, 0o600),
        (0o777, 0o644, 0o600),
        (0o775, 0o664, 0o660),
        (0o777, 0o666, 0o666),
    ];
    for (folder, journal, socket) in cases {
        let place = Place::new();
        let _owner = place.open();
        for (path, mode) in
            [(place.path.clone(), folder), (place.path.join("journal.redb"), journal)]
        {
            std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
        }
        assert!(!place.path.join("socket").exists());
        let client = place.open();
        assert_eq!(mode(place.path.join("socket")), socket);
        // Programs that clean temporary folders remove sockets.
        std::fs::remove_file(place.path.join("socket")).unwrap();
        client.checkpoint().unwrap();
    }
}

fn frame(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes(), payload].concat()
}

/// Sends `greeting`, and after any answer `call`. Returns all that the owner says until it hangs up.
fn talk(place: &Place, greeting: &[u8], call: &[u8]) -> Vec<u8> {
    let (mut socket, mut said) =
        (UnixStream::connect(place.path.join("socket")).unwrap(), Vec::new());
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket.write_all(greeting).unwrap();
    (&socket).take(17).read_to_end(&mut said).unwrap();
    let _ = socket.write_all(call).and_then(|()| socket.shutdown(std::net::Shutdown::Write));
    socket.read_to_end(&mut said).unwrap();
    // A heartbeat may come at any time.
    said.retain(|byte| *byte != 0);
    said
}

#[test]
fn the_owner_greets_another_release_and_hangs_up_on_what_it_cannot_read() {
    let place = Place::new();
    let (owner, client) = (place.open(), place.open());
    let hello = frame(b"scenelog\x01\0\0\0\0");
    let said = Vec::from_iter(hello.iter().copied().filter(|byte| *byte != 0));
    assert_eq!(talk(&place, &frame(b"scenelog\x02\0\0\0 and more"), b""), said);
    assert_eq!(talk(&place, b"GET / HTTP/1.1\r\n\r\n", b""), b"");
    let halves = [frame(&[0; 99])[..50].into(), frame(&[0; 99_999])[..50_000].into()];
    for call in [frame(b"\xff\xff\xff"), u32::MAX.to_le_bytes().into()].into_iter().chain(halves) {
        assert_eq!(talk(&place, &hello, &call), said);
    }
    // One that falls silent within a call holds nobody up.
    let mut silent = UnixStream::connect(place.path.join("socket")).unwrap();
    silent.write_all(&hello).and_then(|()| silent.read_exact(&mut [0; 17])).unwrap();
    silent.write_all(&[9, 0, 0, 0, 1]).unwrap();
    client.append(tick(1)).unwrap();
    assert_eq!(owner.position(), 1);
}

#[test]
fn a_writer_that_takes_no_clients_or_is_of_another_release_is_named_as_such() {
    let place = Place::new();
    place.open().close().unwrap();
    let earlier = redb::Database::open(place.path.join("journal.redb")).unwrap();
    assert_locked(Store::open(&place.path), &["earlier release"]);
    drop(earlier);

    let _stores = (place.open(), place.open());
    let later = std::os::unix::net::UnixListener::bind(place.beside("socket")).unwrap();
    std::fs::rename(place.beside("socket"), place.path.join("socket")).unwrap();
    let greet = std::thread::spawn(move || {
        let (mut socket, _) = later.accept().unwrap();
        socket.write_all(&frame(b"scenelog\x02\0\0\0")).map(|()| socket)
    });
    assert_locked(Store::open(&place.path), &["another release"]);
    greet.join().unwrap().unwrap();
}

#[test]
fn an_idle_client_takes_over_and_checkpoints() {
    let place = Place::new();
    let owner = unscheduled().open(&place.path).unwrap();
    let client = Options::new().checkpoint_entries(5).open(&place.path).unwrap();
    owner.append_batch((1..=9).map(tick)).unwrap();
    assert_eq!(client.info().tail_entries, 9);
    owner.close().unwrap();
    eventually(|| client.info().tail_entries == 0);
    assert_eq!(count(&client.graph()), 9);
}
