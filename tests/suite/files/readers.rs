//! Readers beside a writer whose prunes delete files: each gets the right data or `Error::Pruned`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use scenelog::{Error, Message, Operation, Retention, SceneGraph, Store, Value};

use super::volumes::{add_unacknowledged, large, named, noise};
use crate::damage::specimen::{MIGRATED, entries};
use crate::support::{Place, count, eventually, files, message, setting, tick, unscheduled};

/// How many files a store keeps open.
const MOST_OPEN: usize = 32;

/// Its large value fills a pack, and a few such messages fill a part.
fn frame(n: u64) -> Message {
    let small = |seed| Value::bytes(noise(3 * n + seed, 13_500));
    let values = [large(n, 132_000), small(0), small(1), small(2)];
    message(
        "a",
        n,
        n + 1,
        [tick(n).ops(), &[Operation::array_set("box", "frame", values)]].concat(),
    )
}

/// Files end at 128 KiB, and only the test prunes.
fn open_writer(path: &Path) -> Store {
    let store =
        unscheduled().retention(Retention::bytes(4 << 20)).without_prunes().open(path).unwrap();
    add_unacknowledged(&store);
    store
}

/// Frame `n` is entry `n + 1`.
fn add_frames(store: &Store, frames: u64) {
    let first = store.position();
    store.append_batch((first..first + frames).map(frame)).unwrap();
    store.checkpoint().unwrap();
}

fn prune_to(store: &Store, entries: u64) {
    store.prune(Retention::entries(entries).fold_unacknowledged()).unwrap();
}

fn check_graph(graph: &SceneGraph, position: u64) {
    let n = position.saturating_sub(1);
    assert_eq!(count(graph), n);
    let expected = (n > 0).then(|| frame(n).ops().last().unwrap().value().clone());
    assert!(graph.property("box", "frame") == expected.as_ref(), "a wrong frame at {position}");
}

/// Counts the reads that gave the right data, and those that were too late.
#[derive(Debug, Default)]
struct Tally {
    right: u64,
    pruned: u64,
}

impl Tally {
    #[track_caller]
    fn take<T>(&mut self, outcome: Result<T, Error>, check: impl FnOnce(T)) {
        match outcome.map(check) {
            Ok(()) => self.right += 1,
            Err(Error::Pruned { .. }) => self.pruned += 1,
            Err(error) => panic!("{error}"),
        }
    }

    /// Reads in every way. `scratch` gets a backup.
    fn read(&mut self, reader: &Store, scratch: &Path) {
        let (info, last) = (reader.info(), reader.position());
        check_graph(&reader.graph(), last);
        let first = info.folded.max(1) + 1;
        for position in first..=last {
            let entry = reader.entries(position..=position).next().unwrap();
            self.take(entry, |entry| assert!(entry.message == frame(position - 1)));
        }
        let listed = reader.entries(first..).map(|entry| Ok(entry?.position));
        self.take(listed.collect(), |all: Vec<u64>| assert!(all.into_iter().eq(first..=last)));
        let on_box = reader.operations("box", first..).collect::<Result<Vec<_>, _>>();
        self.take(on_box, |ops| assert!(ops.len() as u64 >= last + 1 - first));
        for position in [info.earliest_position, (info.earliest_position + last) / 2] {
            self.take(reader.graph_at(position), |graph| check_graph(&graph, position));
        }
        self.take(reader.base(), |base| check_graph(&base.graph, info.folded));
        let backup = reader.backup(scratch);
        assert!(backup.is_ok() || matches!(Store::verify(scratch), Err(Error::NotFound { .. })));
        self.take(backup, |_| assert_eq!(Store::verify(scratch).unwrap().entries, last));
        let _ = std::fs::remove_dir_all(scratch);
    }
}

#[test]
fn a_reader_survives_the_deletion_of_more_files_than_it_keeps_open() {
    let place = Place::new();
    let store = open_writer(&place.path);
    add_frames(&store, 70);
    prune_to(&store, 68);
    let before = files(&place.path);
    assert!(named(&before, "values").len() > 2 * MOST_OPEN && named(&before, "history").len() > 9);
    let reader = Store::open_read_only(&place.path).unwrap();
    let [mut whole, mut some, mut none] = <[Tally; 3]>::default();
    whole.read(&reader, &place.beside("copy"));
    prune_to(&store, 40);
    some.read(&reader, &place.beside("copy"));
    add_frames(&store, 2);
    prune_to(&store, 0);
    none.read(&reader, &place.beside("copy"));
    assert!(whole.pruned == 0 && some.right >= 30 && none.pruned > 0, "{some:?}, {none:?}");
}

#[test]
#[cfg(unix)]
fn a_reader_of_a_few_files_keeps_them_all() {
    let place = Place::new();
    let store = open_writer(&place.path);
    add_frames(&store, 10);
    let (reader, mut tally) = (Store::open_read_only(&place.path).unwrap(), Tally::default());
    add_frames(&store, 2);
    prune_to(&store, 0);
    tally.read(&reader, &place.beside("copy"));
    assert_eq!(tally.pruned, 0);
}

#[test]
fn a_file_that_no_prune_took_is_damage_to_a_reader_too() {
    let place = Place::new();
    let store = open_writer(&place.path);
    add_frames(&store, 60);
    let reader = Store::open_read_only(&place.path).unwrap();
    prune_to(&store, 55);
    let name = named(&files(&place.path), "values").swap_remove(20);
    std::fs::remove_file(place.path.join(&name)).unwrap();
    let error = reader.entries(10..).find_map(Result::err).unwrap();
    assert!(matches!(&error, Error::Damaged { file, .. } if file.ends_with(name)), "{error}");
}

#[test]
fn an_iterator_in_the_writer_s_process_survives_prunes() {
    let place = Place::new();
    let store = open_writer(&place.path);
    add_frames(&store, 90);
    let (mut entries, operations) = (store.entries(2..), store.operations("box", ..));
    let (playback, messages) = (store.playback(0), store.messages_since(&Default::default()));
    assert!(entries.next().unwrap().unwrap().message == frame(1));
    for kept in [50, 0] {
        add_frames(&store, 1);
        prune_to(&store, kept);
    }
    assert!(entries.map(|entry| entry.unwrap().message).eq((2..=90).map(frame)));
    assert!(messages.unwrap().skip(1).map(Result::unwrap).eq((1..=90).map(frame)));
    assert!(operations.map(Result::unwrap).count() >= 90);
    for (position, shown) in (1..).zip(playback.unwrap()) {
        check_graph(&shown.unwrap().graph, position);
    }
    // Once nothing reads them, the files go.
    add_frames(&store, 1);
    assert!(files(&place.path).len() < 12);
}

/// Keeps between 36 and 48 entries, in more files than stay open.
fn write_and_prune(path: &Path, goes_on: impl Fn() -> bool) {
    let store = open_writer(path);
    while goes_on() {
        add_frames(&store, if store.position() == 1 { 48 } else { 12 });
        prune_to(&store, 36);
    }
}

/// `SCENELOG_READS` sets how many readers there are.
fn read_meanwhile(place: &Place) {
    let folded = || Store::open_read_only(&place.path).map(|reader| reader.info().folded);
    eventually(|| folded().is_ok_and(|folded| folded > 0));
    let mut tally = Tally::default();
    for round in 0..setting("SCENELOG_READS", 4) {
        let reader = Store::open_read_only(&place.path).unwrap();
        if round % 2 == 1 {
            eventually(|| folded().unwrap() > reader.info().folded + 24);
        }
        tally.read(&reader, &place.beside("copy"));
        tally.take(Store::verify(&place.path), |verified| assert!(verified.beside_writer));
    }
    assert!(tally.right > 0 && tally.pruned > 0, "{tally:?}");
}

/// Runs when the test ends, even by a panic.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[test]
#[ignore = "the process that another test here reads beside"]
fn pruner() {
    let Some(path) = std::env::var_os("SCENELOG_PRUNED") else { return };
    // Its input ends when the test that started it does.
    let input = std::thread::spawn(|| std::io::stdin().lines().count());
    write_and_prune(path.as_ref(), || !input.is_finished());
}

#[test]
fn reads_verify_and_backup_survive_the_prunes_of_another_process() {
    let place = Place::new();
    let mut writer = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "files::readers::pruner", "--ignored"])
        .env("SCENELOG_PRUNED", &place.path)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    read_meanwhile(&place);
    assert!(writer.wait().unwrap().success());
    Store::verify(&place.path).unwrap();
}

#[test]
fn reads_verify_and_backup_survive_the_prunes_of_another_thread() {
    let (place, is_done) = (Place::new(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let _stop = Finally(|| is_done.store(true, SeqCst));
        scope.spawn(|| write_and_prune(&place.path, || !is_done.load(SeqCst)));
        read_meanwhile(&place);
    });
}

#[test]
fn a_reader_of_a_migrated_store_survives_the_removal_of_its_old_history() {
    for has_read in [false, true] {
        let place = MIGRATED.with("", None).place;
        let (reader, mut tally) = (Store::open_read_only(&place.path).unwrap(), Tally::default());
        if has_read {
            entries(&reader).unwrap();
        }
        place.open().rewrite().unwrap();
        tally.take(entries(&reader), |all| assert!(all == MIGRATED.entries));
        assert!(tally.right == 1 || !has_read);
    }
}
