//! Read-only stores that keep up with a writer, on real files. `simulator::following` has every step.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use scenelog::{CommitOptions, Error, Message, Operation, Options, Retention, Store};

use crate::files::volumes::large;
use crate::support::{
    Place, copy_folder, count, eventually, files, message, setting, stored, tick, unscheduled,
};

const LONG: Duration = Duration::from_secs(120);

fn reader(place: &Place) -> Store {
    Store::open_read_only(&place.path).unwrap()
}

fn feeds(place: &Place) -> Vec<String> {
    files(&place.path).into_keys().filter(|name| name.starts_with("feed.")).collect()
}

/// Every 50th has a large value.
fn entry(n: u64) -> Message {
    let frame =
        n.is_multiple_of(50).then(|| Operation::array_set("box", "frame", [large(n, 70_000)]));
    message("a", n, n, Vec::from_iter(tick(n).ops().iter().cloned().chain(frame)))
}

#[test]
fn a_reader_stays_as_it_is_until_it_is_refreshed_and_then_tells_its_subscribers() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    let reader = reader(&place);
    let mut events = reader.subscribe().1;
    store.append(entry(1)).unwrap();
    store.append_batch((2..=60).map(entry)).unwrap();
    assert_eq!((reader.position(), events.try_recv()), (0, None));
    assert!(reader.refresh().unwrap() && !reader.refresh().unwrap() && !store.refresh().unwrap());
    let found =
        std::iter::from_fn(|| events.try_recv()).map(|e| (e.position, e.changed_keys.join(" ")));
    assert!(found.eq([(1, "box scene".into()), (60, "box".into())]));
    assert_eq!((reader.graph(), stored(&reader)), (store.graph(), stored(&store)));

    // Neither changes what it shows.
    store.checkpoint().unwrap();
    assert!(!reader.refresh().unwrap());
    let sizes = |info: scenelog::Info| (info.tail_entries, info.snapshot_bytes, info.history_bytes);
    assert_eq!((sizes(reader.info()), feeds(&place).len()), (sizes(store.info()), 1));
    store.close().unwrap();
    assert!(!reader.refresh().unwrap() && !reader.info().beside_writer && feeds(&place).is_empty());
    assert_eq!((events.try_recv(), count(&reader.graph_at(55).unwrap())), (None, 55));
    reader.close().unwrap();
    assert!(matches!(reader.refresh(), Err(Error::Closed)) && events.is_closed());
}

#[test]
fn a_checkpoint_amid_the_commits_of_one_refresh_repeats_no_entry() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    let (reader, mut robot) = (reader(&place), store.session("robot").unwrap());
    let id = robot.mark("start", CommitOptions::new()).unwrap().message.id().to_owned();
    reader.refresh().unwrap();
    // A commit without entries.
    store.ack(&id).and_then(|_| reader.refresh()).unwrap();
    store.append(tick(1)).and_then(|_| store.checkpoint()).unwrap();
    store.append(tick(2)).and_then(|_| reader.refresh()).unwrap();
    assert_eq!((stored(&reader), reader.info().tail_entries), (stored(&store), 1));
}

#[test]
fn a_reader_notices_what_no_commit_tells_of_and_writers_that_came_and_went() {
    let place = Place::new();
    drop(place.open());
    let reader = reader(&place);
    place.open().append(tick(1)).unwrap();
    assert!(reader.refresh().unwrap() && reader.position() == 1);

    let (store, server) = (place.open(), Store::in_memory().unwrap());
    assert!(!reader.refresh().unwrap() && reader.info().beside_writer);
    server.append_batch((1..=9).map(tick)).unwrap();
    let mut events = reader.subscribe().1;
    store.init_from_server(server.snapshot(), []).unwrap();
    assert!(reader.refresh().unwrap());
    assert_eq!((reader.position(), count(&events.try_recv().unwrap().graph)), (1, 9));
}

#[test]
fn a_follower_gets_what_a_prune_is_about_to_fold_and_hears_of_what_it_has_missed() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    let [mut prompt, mut tardy] = [(); 2].map(|()| reader(&place).follow(0).unwrap());
    for n in 1..=4 {
        store.append(tick(n)).unwrap();
        store.prune(Retention::entries(0)).unwrap();
        assert_eq!(prompt.recv_timeout(LONG).unwrap().unwrap().message, tick(n));
        assert!(prompt.recv_timeout(Duration::from_millis(50)).unwrap().is_none());
    }
    assert_eq!(tardy.next().unwrap().unwrap().position, 1);
    assert!(matches!(tardy.next(), Some(Err(Error::Pruned { .. }))) && tardy.next().is_none());
    assert!(matches!(store.follow(5), Err(Error::OutOfRange { .. })));
}

#[test]
fn a_follower_ends_when_its_own_store_is_closed_and_fails_when_that_is_deleted() {
    let place = Place::new();
    let store = place.open();
    let (other, abandoned) = (reader(&place), reader(&place));
    std::thread::scope(|scope| {
        let follow = |store: &Store| {
            let follower = store.follow(0).unwrap();
            scope.spawn(|| follower.map(Result::unwrap).count())
        };
        let followers = [follow(&store), follow(&other)];
        store.append(tick(1)).unwrap();
        eventually(|| other.position() == 1);
        other.close().and_then(|()| store.close()).unwrap();
        assert_eq!(followers.map(|follower| follower.join().unwrap()), [1, 1]);
    });
    abandoned.refresh().unwrap();
    std::fs::remove_dir_all(&place.path).unwrap();
    assert!(matches!(abandoned.follow(1).unwrap().next(), Some(Err(Error::NotFound { .. }))));
}

#[test]
fn any_damage_to_a_live_feed_leaves_the_last_checkpoint_and_a_warning() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    store.append(tick(1)).and_then(|_| store.checkpoint()).unwrap();
    (2..=3).for_each(|n| drop(store.append(tick(n)).unwrap()));
    let path = place.path.join(&feeds(&place)[0]);
    let sound = std::fs::read(&path).unwrap();
    for index in 0..sound.len() {
        let mut bytes = sound.clone();
        bytes[index] ^= 1 << (index % 8);
        std::fs::write(&path, bytes).unwrap();
        let reader = reader(&place);
        let found = (reader.position(), reader.info().behind_writer, reader.take_warnings().len());
        assert_eq!(found, (1, true, 1), "byte {index}");
    }
    assert!(Store::verify(&place.path).unwrap().behind_writer);
    assert_eq!(place.killed().open().position(), 3);
}

#[test]
fn a_follower_of_a_store_in_format_1_goes_on_through_its_migration() {
    let place = Place::new();
    let golden = concat!(env!("CARGO_MANIFEST_DIR"), "/migrations/0001_create/golden.scenelog");
    copy_folder(golden.as_ref(), &place.path);
    let reader = reader(&place);
    let mut follower = reader.follow(reader.position()).unwrap();
    assert_eq!(reader.info().format_version, 1);
    let store = place.open();
    let late = message("late", 1, 0, [Operation::node_insert("late", "Box")]);
    store.append(late.clone()).unwrap();
    assert_eq!(follower.recv_timeout(LONG).unwrap().unwrap().message, late);
    assert_eq!(
        (reader.info().format_version, reader.graph()),
        (scenelog::FORMAT_VERSION, store.graph())
    );
}

#[test]
#[ignore = "the process that another test here follows"]
fn writer() {
    let Some(path) = std::env::var_os("SCENELOG_FOLLOWED") else { return };
    // Its input ends when the test that started it does.
    let input = std::thread::spawn(|| std::io::stdin().lines().count());
    let options = Options::new().checkpoint_entries(40).retention(Retention::entries(400));
    let store = options.open(path).unwrap();
    while !input.is_finished() {
        let first = store.position() + 1;
        store.append_batch((first..first + 1 + first % 7).map(entry)).unwrap();
        println!("\nacknowledged {}", store.position());
    }
}

/// Follows until `is_done`. Returns the last position, and how many entries it got.
fn follow(place: &Place, is_done: &AtomicBool) -> (u64, u64) {
    let reader = reader(place);
    let (mut follower, mut got) = (reader.follow(0).unwrap(), 0);
    loop {
        let (due, is_last) = (follower.position() + 1, is_done.load(SeqCst));
        is_last.then(|| reader.refresh().unwrap());
        match follower.recv_timeout(Duration::from_millis(20)) {
            Ok(Some(found)) => {
                assert!((found.position, found.message) == (due, entry(due)), "entry {due}");
                assert_eq!(count(&reader.graph()), reader.position());
                got += 1;
            }
            Ok(None) if is_last => return (follower.position(), got),
            Ok(None) => {}
            // A busy machine may hold this thread up.
            Err(Error::Pruned { .. }) => {
                assert!(reader.info().folded >= due);
                follower = reader.follow(reader.info().folded).unwrap();
            }
            Err(error) => panic!("{error}"),
        }
    }
}

/// `SCENELOG_KILLS` sets how many writers there are.
#[test]
fn followers_outlast_writers_that_checkpoint_prune_and_are_killed() {
    let (place, is_done, mut rng) = (Place::new(), AtomicBool::new(false), fastrand::Rng::new());
    drop(place.open());
    let kill_one = |rng: &mut fastrand::Rng| {
        let mut writer = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "query::followers::writer", "--ignored", "--nocapture"])
            .env("SCENELOG_FOLLOWED", &place.path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(writer.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut positions = lines.filter_map(|l| l.strip_prefix("acknowledged ")?.parse().ok());
        for _ in 0..3 {
            let acknowledged: u64 = positions.nth(rng.usize(..40)).unwrap();
            let reader = reader(&place);
            assert!(reader.position() >= acknowledged && !reader.info().behind_writer);
        }
        writer.kill().and_then(|()| writer.wait()).unwrap();
    };
    let followed = std::thread::scope(|scope| {
        let followers = [(); 2].map(|()| scope.spawn(|| follow(&place, &is_done)));
        let killer =
            scope.spawn(|| (0..setting("SCENELOG_KILLS", 8)).for_each(|_| kill_one(&mut rng)));
        let killed = killer.join();
        is_done.store(true, SeqCst);
        killed.map(|()| followers.map(|follower| follower.join().unwrap())).unwrap()
    });
    let info = place.open().info();
    println!("{} entries; followers: {followed:?}", info.entries);
    assert!(followed.iter().all(|(last, got)| *last == info.entries && *got >= 400.min(*last)));
}
