//! What calls cost, in bytes read or written and in open files. `src/simulator/tests/costs.rs` counts operations.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::path::Path;
use std::process::Command;

use scenelog::{Operation, Retention, Store, Value};

use super::large_values::{SIZE, noise, set, size_of};
use super::volumes::{BLOCK, NODE_INDEX, chunks_of};
use crate::damage::tracks::{PART, TRACKED};
use crate::support::{Place, message, unscheduled};

fn bytes_read_by(call: impl FnOnce()) -> u64 {
    counted("/proc/thread-self/io", "rchar: ", call)
}

fn counted(file: &str, label: &str, call: impl FnOnce()) -> u64 {
    let total = || {
        let counts = std::fs::read_to_string(file).unwrap();
        counts.lines().find_map(|line| line.strip_prefix(label)?.parse::<u64>().ok()).unwrap()
    };
    let before = total();
    call();
    total() - before
}

#[test]
fn a_diff_of_neighbours_reads_no_more_in_a_larger_scene() {
    let [small, large] = [2_000, 20_000].map(|nodes| {
        let place = Place::new();
        let store = unscheduled().open(&place.path).unwrap();
        let insert = |n: u64| Operation::node_insert(format!("{:x}", n.pow(3)), "Box");
        let inserts =
            (0..nodes / 100).map(|n| Vec::from_iter((100 * n..100 * n + 100).map(insert)));
        store.append_batch((1..).zip(inserts).map(|(n, ops)| message("a", n, n, ops))).unwrap();
        store.checkpoint().unwrap();
        let edit = |n: u64| match n {
            1 => Operation::node_insert("arm", "Box"),
            ..10 => Operation::number_add("arm", "x", 1),
            _ => Operation::string_set("scene", "text", "-".repeat(1000)),
        };
        store.append_batch((1..300).map(|n| message("b", n, 1000 + n, [edit(n)]))).unwrap();
        store.checkpoint().unwrap();
        store.close().unwrap();

        let (store, at) = (Store::open_read_only(&place.path).unwrap(), nodes / 100 + 5);
        let expected = store.graph_at(at).unwrap().diff(&store.graph_at(at + 1).unwrap());
        assert_eq!(expected.len(), 1);
        bytes_read_by(|| assert_eq!(store.diff(at, at + 1).unwrap(), expected))
    });
    assert!(large <= small + small / 4, "{small}, then {large}");
}

/// The bytes that a store which was just opened reads for a series of `count` samples.
fn cost_of_series(path: &Path, key: &str, count: usize) -> usize {
    let store = Store::open_read_only(path).unwrap();
    let samples = || store.series(key, "x", ..).unwrap().map(Result::unwrap).count();
    counted("/proc/self/io", "rchar: ", || assert_eq!(samples(), count)) as usize
}

#[test]
fn a_series_of_one_of_37_tracks_reads_about_its_share() {
    alone(|| {
        let (place, mut rng) = (Place::new(), fastrand::Rng::with_seed(1));
        let store = unscheduled().open(&place.path).unwrap();
        let inserts = (0..37).map(|n| Operation::node_insert(format!("n{n}"), "Box"));
        store.append(message("a", 1, 1, Vec::from_iter(inserts))).unwrap();
        // A block that inserts the node is read whole.
        store.checkpoint().unwrap();
        let pose = |n: u64| {
            let value = [(); 3].map(|()| rng.f64());
            message("a", n, n, [Operation::vector3_set(format!("n{}", n % 37), "x", value)])
        };
        store.append_batch((2..2 + 37 * 220).map(pose)).unwrap();
        store.checkpoint().and_then(|()| store.close()).unwrap();
        let (read, all) = (cost_of_series(&place.path, "n5", 220), size_of(&place.path, "history"));
        assert!((all / 74..2 * all / 37).contains(&read), "{read} of {all}");
    });
}

#[test]
fn a_series_of_a_rare_node_reads_no_block_of_a_full_part() {
    alone(|| {
        let lens =
            |content| chunks_of(&TRACKED.files[PART], content).into_iter().map(|at| at.len());
        let (index, block) = (lens(NODE_INDEX).sum::<usize>(), lens(BLOCK).min().unwrap());
        let read = cost_of_series(&TRACKED.with("", None).place.path, "door", 2);
        assert!((index..index + block).contains(&read), "{read}, with an index of {index}");
    });
}

#[test]
fn frames_of_30_to_60_kb_are_written_about_once() {
    alone(|| {
        let (place, len) = (Place::new(), |n: u64| 30_000 + 300 * n as usize);
        let frame = |n| message("a", n, n, [set("scene", "image", Value::bytes(noise(n, len(n))))]);
        let (store, frames) = (place.open(), Vec::from_iter((1..=100).map(frame)));
        let written = counted("/proc/self/io", "wchar: ", || {
            frames.chunks(5).for_each(|batch| drop(store.append_batch(batch.to_vec()).unwrap()));
            store.checkpoint().and_then(|()| store.close()).unwrap();
        }) as usize;
        let sent: usize = (1..=100).map(len).sum();
        assert!((sent..sent * 13 / 10).contains(&written), "{written} for {sent}");
    });
}

/// For a count that takes in every thread of the store, and no other test.
fn alone(test: impl FnOnce()) {
    with_descriptors(1024, test);
}

/// Runs the calling test again in a process that may have `limit` files open, and there runs `test`.
fn with_descriptors(limit: u32, test: impl FnOnce()) {
    const LIMITED: &str = "SCENELOG_TEST_LIMITED";
    if std::env::var_os(LIMITED).is_some() {
        return test();
    }
    let output = Command::new("sh")
        .args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" --exact "$1""#)])
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap())
        .env(LIMITED, "1")
        .output()
        .unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(out.contains("1 passed"), "{out}{err}");
}

fn open_files() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

fn add_image(store: &Store) {
    let n = store.position() + 1;
    store
        .append(message("a", n, n, [set("scene", "image", Value::bytes(noise(n, SIZE)))]))
        .unwrap();
    store.checkpoint().unwrap();
}

/// Under a limit in bytes, each image fills a volume.
fn with_many_volumes(path: &Path) -> Store {
    let store = unscheduled().retention(Retention::bytes(6 << 20)).open(path).unwrap();
    (0..12).for_each(|_| add_image(&store));
    store
}

fn read_all(store: &Store) {
    assert_eq!(store.entries(..).map(Result::unwrap).last().unwrap().position, store.position());
}

#[test]
fn readers_of_one_store_share_its_open_files_and_close_them() {
    with_descriptors(1024, || {
        let (place, before) = (Place::new(), open_files());
        with_many_volumes(&place.path).close().unwrap();
        let open = |_| Store::open_read_only(&place.path).unwrap();
        let mut readers = vec![open(0)];
        let with_one = open_files();
        readers.extend((0..100).map(open));
        let with_all = open_files();
        assert!(with_one > before + 6 && with_all <= with_one + 100, "{with_one}, then {with_all}");
        // Each still has what it opened with.
        let last = readers.pop().unwrap();
        drop(readers);
        std::fs::remove_dir_all(&place.path).unwrap();
        read_all(&last);
        drop(last);
        assert_eq!(open_files(), before);
    });
}

#[test]
fn readers_of_many_stores_keep_few_files_open() {
    with_descriptors(1024, || {
        let place = Place::new();
        with_many_volumes(&place.path).close().unwrap();
        let open = |n: u32| {
            // By another path, it passes for another store.
            std::os::unix::fs::symlink(&place.path, place.beside(&n.to_string())).unwrap();
            Store::open_read_only(place.beside(&n.to_string())).unwrap()
        };
        let readers = Vec::from_iter((0..100).map(open));
        assert!(open_files() < 400, "{}", open_files());
        read_all(&readers[0]);
    });
}

#[test]
fn a_writer_that_is_short_of_descriptors_closes_its_cached_files() {
    with_descriptors(128, || {
        let place = Place::new();
        let store = with_many_volumes(&place.path);
        let _all = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
        (0..8).for_each(|_| add_image(&store));
        store.prune(Retention::entries(5)).unwrap();
        read_all(&store);
        store.close().unwrap();
    });
}
