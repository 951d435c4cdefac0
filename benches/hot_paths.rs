//! scenelog's hot paths, through its public API: `cargo bench`.

#[path = "common/generate.rs"]
mod generate;

use std::hint::black_box;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use scenelog::{
    DictForm, Message, MessageReader, Operation, SceneGraph, Store, apply_messages_mut,
};
use tempfile::TempDir;

use crate::generate::{Poses, Writer, keystrokes};

const NODES: usize = 1000;
const BATCH: usize = 1000;

/// 100,000 entries, or few when `cargo test` only checks that each benchmark runs.
const HISTORY: usize = if cfg!(debug_assertions) { 2 * BATCH } else { 100 * BATCH };

fn parse(c: &mut Criterion) {
    let (mut json, mut msgpack) = (Vec::new(), Vec::new());
    for message in Poses::new(NODES).skip(1).take(BATCH) {
        message.write_json(&mut json);
        json.push(b'\n');
        message.write_msgpack(&mut msgpack);
    }
    let mut group = c.benchmark_group("parse");
    group.throughput(Throughput::Elements(BATCH as u64));
    for (name, bytes) in [("json", json), ("msgpack", msgpack)] {
        group.bench_function(name, |b| {
            b.iter(|| {
                MessageReader::new(black_box(&bytes[..])).collect::<Result<Vec<_>, _>>().unwrap()
            });
        });
    }
}

fn apply(c: &mut Criterion) {
    let poses: Vec<Message> = Poses::new(NODES).take(1 + BATCH).collect();
    let typing: Vec<Message> = keystrokes(100_000).take(1 + BATCH).collect();
    let mut group = c.benchmark_group("apply");
    group.throughput(Throughput::Elements(BATCH as u64));
    for (name, messages) in [("poses", poses), ("keystrokes", typing)] {
        let (setup, edits) = messages.split_at(1);
        // Built anew each time: a clone would share its nodes, and the edits would copy them.
        let start = || {
            let mut graph = SceneGraph::new();
            apply_messages_mut(&mut graph, setup).unwrap();
            graph
        };
        group.bench_function(name, |b| {
            b.iter_batched_ref(
                start,
                |graph| apply_messages_mut(graph, edits).unwrap(),
                BatchSize::PerIteration,
            );
        });
    }
}

/// Fills a store with poses, and returns the rest of their stream.
fn fill(store: &Store) -> Poses {
    let mut poses = Poses::new(NODES);
    for _ in 0..HISTORY / BATCH {
        store.append_batch(poses.by_ref().take(BATCH)).unwrap();
    }
    store.checkpoint().unwrap();
    poses
}

/// On the disk that holds the build: the system's temporary folder may be in memory.
fn folder() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn append(c: &mut Criterion) {
    let mut group = c.benchmark_group("append");
    let folder = folder();
    let store = Store::open(folder.path().join("store")).unwrap();
    let mut poses = fill(&store);
    group.throughput(Throughput::Elements(BATCH as u64)).bench_function("batch", |b| {
        b.iter_batched(
            || poses.by_ref().take(BATCH).collect::<Vec<_>>(),
            |batch| store.append_batch(batch).unwrap(),
            BatchSize::PerIteration,
        );
    });
    store.close().unwrap();

    // In memory, since a sync would hide the rewind.
    let store = Store::in_memory().unwrap();
    let (mut poses, mut tardy) = (fill(&store), Writer::new("tardy"));
    group.throughput(Throughput::Elements(1)).bench_function("10 places late", |b| {
        b.iter_batched(
            || {
                store.append_batch(poses.by_ref().take(10)).unwrap();
                tardy.lamport_time = poses.writer.lamport_time - 11;
                tardy.message([Operation::vector3_set("n0", "scale", [2.0; 3])])
            },
            |late| store.append(late).unwrap(),
            BatchSize::PerIteration,
        );
    });
}

fn read(c: &mut Criterion) {
    let folder = folder();
    let path = folder.path().join("store");
    let store = Store::open(&path).unwrap();
    fill(&store);
    let mut random = fastrand::Rng::with_seed(1);
    c.bench_function("graph_at", |b| {
        b.iter(|| store.graph_at(random.u64(1..=HISTORY as u64)).unwrap());
    });
    store.close().unwrap();
    // Criterion drops, and so closes, each store after it stops the clock.
    c.bench_function("open", |b| {
        b.iter_batched(|| (), |()| Store::open(&path).unwrap(), BatchSize::PerIteration);
    });
}

criterion_group!(benches, parse, apply, append, read);
criterion_main!(benches);
