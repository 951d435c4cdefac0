//! Heavy scenes: what a checkpoint writes of them, and what they take to store and to open.

use anyhow::{Result, ensure};
use scenelog::{Message, Operation, Store, VectorClock};

use super::{manual, noise, scratch};
use crate::child;
use crate::contestants::STORE;
use crate::generate::Writer;
use crate::measure::{Traffic, counted, folder_size};
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;

const MESH: usize = 2_000_000;
const MOVING: u64 = 20;
/// Thirty seconds at 100 Hz.
const FRAMES: u64 = 3000;
const CHECKPOINTS: usize = 20;

fn mesh(key: &str, seed: u64) -> Operation {
    Operation::object_set(key, "geometry", [("vertices", noise(seed, MESH))])
}

/// The bytes that a checkpoint writes on average, with [`FRAMES`] poses of each moving node before
/// it, in a scene of `nodes` nodes of which every other has a mesh until there are `meshes`.
fn written_by_a_checkpoint(settings: &Settings, nodes: usize, meshes: usize) -> Result<f64> {
    let (folder, mut writer) = (scratch(settings)?, Writer::new("sim"));
    let store = manual().open(folder.path().join(STORE))?;
    for keys in Vec::from_iter(0..nodes.max(MOVING as usize)).chunks(1000) {
        store.append(
            writer.message(keys.iter().map(|n| Operation::node_insert(format!("n{n}"), "Mesh"))),
        )?;
    }
    for n in 0..meshes as u64 {
        store.append(writer.message([mesh(&format!("n{}", 2 * n), n)]))?;
    }
    store.checkpoint()?;
    let mut written = 0.0;
    for _ in 0..CHECKPOINTS {
        let frame = |_| {
            let time = writer.sequence as f64 * 0.01;
            let pose = |n| [(time + n as f64).sin(), (time * n as f64).cos(), time];
            writer.message(
                (0..MOVING).map(|n| Operation::vector3_set(format!("n{n}"), "position", pose(n))),
            )
        };
        store.append_batch((0..FRAMES).map(frame))?;
        written += counted(Traffic::Written, || Ok(store.checkpoint()?))?.1;
    }
    let graph = store.graph();
    store.close()?;
    ensure!(Store::open(folder.path().join(STORE))?.graph() == graph, "the scene has changed");
    Ok(written / CHECKPOINTS as f64)
}

/// The store's size once one mesh has come 20 times, with checkpoints and reopens between.
fn size_after_repeats(settings: &Settings) -> Result<f64> {
    let (folder, mut writer) = (scratch(settings)?, Writer::new("sim"));
    let path = folder.path().join(STORE);
    for _ in 0..5 {
        let store = Store::open(&path)?;
        for turn in 0..4 {
            store.append(writer.message([mesh("scene", 1)]))?;
            if turn % 2 == 0 {
                store.checkpoint()?;
            }
        }
        store.close()?;
    }
    ensure!(Store::verify(&path)?.entries == 20, "entries are missing");
    folder_size(&path)
}

/// Meshes are 2 MB of noise each, and ten of them are on moving nodes. It runs once.
pub fn checkpoints_and_repeats(settings: &Settings, report: &mut Report) -> Result<()> {
    for meshes in [100, 1000].map(|meshes| settings.size(meshes)) {
        let size = Unit::Bytes.show((meshes * MESH) as f64);
        let work = format!("A checkpoint writes: {size} of meshes, and 30 s of poses");
        report.work(&work, Unit::Bytes, written_by_a_checkpoint(settings, 2 * meshes, meshes)?);
    }
    for nodes in [300_000, 3_000_000].map(|nodes| settings.size(nodes)) {
        let work = format!("A checkpoint writes: {} nodes, and 30 s of poses", grouped(nodes));
        report.work(&work, Unit::Bytes, written_by_a_checkpoint(settings, nodes, 0)?);
    }
    report.work(
        "Stored for one 2 MB mesh, sent 20 times",
        Unit::Bytes,
        size_after_repeats(settings)?,
    );
    Ok(())
}

/// The peak memory of a process that opens a store in which 1,000 sessions wrote, and then one
/// commit inserted all the nodes. It runs once.
pub fn sessions(settings: &Settings, report: &mut Report) -> Result<()> {
    for nodes in [settings.size(5000), settings.size(50_000)] {
        let folder = scratch(settings)?;
        let (path, ids) = (folder.path().join(STORE), (0..1000).map(|n| format!("visitor-{n}")));
        let store = Store::open(&path)?;
        let visit = |(time, id): (u64, String)| {
            let clock = VectorClock::from([(&*id, 1)]);
            Message::new(
                format!("{id}:1"),
                id,
                clock,
                time,
                0.0,
                [Operation::number_add("scene", "visits", 1)],
            )
        };
        store.append_batch((1..).zip(ids).map(visit).collect::<Result<Vec<_>, _>>()?)?;
        let mut editor = store.session("editor")?;
        editor.edit_batch((0..nodes).map(|n| Operation::node_insert(format!("n{n}"), "Box")))?;
        editor.commit()?;
        // Enough that the snapshot holds those nodes in its graph, rather than their message.
        let mut writer = Writer { lamport_time: 2000, ..Writer::new("sim") };
        store.append_batch(
            (0..5000).map(|n| writer.message([Operation::number_set("n0", "x", n)])),
        )?;
        store.checkpoint()?;
        store.close()?;
        let [found, memory] = child::open(&path)?;
        ensure!(found as usize == nodes + 1, "nodes are missing");
        let work =
            format!("Peak memory to open {} nodes, inserted after 1,000 sessions", grouped(nodes));
        report.work(&work, Unit::Bytes, memory);
    }
    Ok(())
}
