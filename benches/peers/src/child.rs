//! Work that needs a process of its own: to be killed, or to have its memory measured.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use scenelog::{SceneGraph, Store};

use crate::follower::{following, idling};
use crate::generate::Poses;
use crate::measure::{peak_memory, timed};
use crate::offline::replica;
use crate::plain;
use crate::workload::{BATCH, NODES};

const FLAG: &str = "--child";
/// The entries that a killed writer leaves in its journal.
pub const TAIL: usize = 1000;

/// Fills a new store with poses. Returns the peak memory a fifth of the way in, and at the end.
pub fn ingest(store: &Path, count: usize) -> Result<[f64; 2]> {
    figures(command("ingest", store)?.arg(count.to_string()))
}

/// Merges two replicas of `count` messages in a new store. Returns its entries, and the peak memory.
pub fn merge(store: &Path, count: usize) -> Result<[f64; 2]> {
    figures(command("merge", store)?.arg(count.to_string()))
}

/// Starts a writer on a store of poses, and kills it [`TAIL`] entries after a checkpoint.
pub fn crash(store: &Path) -> Result<()> {
    let mut child = command("crash", store)?.stdin(Stdio::piped()).spawn()?;
    let mut line = String::new();
    BufReader::new(child.stdout.take().context("no pipe")?).read_line(&mut line)?;
    child.kill()?;
    child.wait()?;
    ensure!(!line.is_empty(), "the writer failed before it was killed");
    Ok(())
}

/// Reopens after [`crash`], and reads the scene. Returns the seconds and the peak memory.
pub fn recover(store: &Path) -> Result<[f64; 2]> {
    figures(&mut command("recover", store)?)
}

/// Opens a store for writing. Returns how many nodes it has, and the peak memory.
pub fn open(store: &Path) -> Result<[f64; 2]> {
    figures(&mut command("open", store)?)
}

/// Fails unless this is the graph of the stream of poses at `position`.
pub fn check_poses(graph: &SceneGraph, position: u64) -> Result<()> {
    // The nodes are inserted a thousand to a message, and the root is not among them.
    let nodes = graph.node_count() - 1;
    let poses = Poses::new(nodes);
    for sequence in (nodes.div_ceil(1000) as u64 + 1..=position).rev().take(nodes) {
        let (key, pose) = poses.pose(sequence);
        let found = graph.property(&key, "position").and_then(|value| value.as_floats());
        ensure!(found == Some(pose), "{key} is wrong at entry {position}");
    }
    Ok(())
}

pub fn command(task: &str, store: &Path) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([FLAG, task]).arg(store).stdout(Stdio::piped()).stderr(Stdio::inherit());
    Ok(command)
}

fn figures(command: &mut Command) -> Result<[f64; 2]> {
    let output = command.output()?;
    ensure!(output.status.success(), "a child process failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Does a child's task, if this process is one.
pub fn run_if_asked() -> Option<Result<()>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [flag, task, store, rest @ ..] = arguments.as_slice() else { return None };
    (flag == FLAG).then(|| {
        let figures = match (task.to_str(), rest) {
            (Some("ingest"), [count]) => {
                ingesting(store.as_ref(), count.to_string_lossy().parse()?)
            }
            (Some("merge"), [count]) => merging(store.as_ref(), count.to_string_lossy().parse()?),
            (Some("follow"), [last]) => following(store.as_ref(), last.to_string_lossy().parse()?),
            (Some("idle"), [time]) => {
                idling(store.as_ref(), Duration::from_millis(time.to_string_lossy().parse()?))
            }
            (Some("crash"), []) => crashing(store.as_ref()),
            (Some("recover"), []) => recovering(store.as_ref()),
            (Some("open"), []) => opening(store.as_ref()),
            _ => bail!("unknown task"),
        };
        println!("{:?}", figures?);
        Ok(())
    })
}

fn append(store: &Store, poses: &mut Poses, count: usize) -> Result<()> {
    for first in (0..count).step_by(BATCH) {
        store.append_batch(poses.by_ref().take(BATCH.min(count - first)))?;
    }
    Ok(())
}

fn ingesting(path: &Path, count: usize) -> Result<[f64; 2]> {
    let (store, mut poses) = (Store::open(path)?, Poses::new(NODES));
    append(&store, &mut poses, count / 5)?;
    let early = peak_memory()?;
    append(&store, &mut poses, count - count / 5)?;
    ensure!(store.position() == count as u64, "entries are missing");
    check_poses(&store.graph(), store.position())?;
    store.checkpoint()?;
    store.close()?;
    Ok([early, peak_memory()?])
}

fn merging(path: &Path, count: usize) -> Result<[f64; 2]> {
    let store = Store::open(path)?;
    for is_ours in [true, false] {
        store.append_stream(replica(is_ours, count).map(Ok))?;
    }
    ensure!(store.position() == 2 * count as u64, "entries are missing");
    store.close()?;
    Ok([store.position() as f64, peak_memory()?])
}

fn crashing(path: &Path) -> Result<[f64; 2]> {
    let (store, mut poses) = (Store::open(path)?, Poses::new(NODES));
    (poses.writer.sequence, poses.writer.lamport_time) = (store.position(), store.position());
    // A checkpoint with work to do, so that the kill finds history open as well.
    append(&store, &mut poses, TAIL)?;
    store.checkpoint()?;
    append(&store, &mut poses, TAIL)?;
    println!("ready");
    std::io::stdin().read_to_end(&mut Vec::new())?;
    bail!("the parent left without killing this process")
}

fn recovering(path: &Path) -> Result<[f64; 2]> {
    let ((store, _scene), seconds) = timed(|| {
        let store = Store::open(path)?;
        plain::read(&store.graph()).map(|scene| (store, scene))
    })?;
    let (memory, info) = (peak_memory()?, store.info());
    ensure!(info.recovered, "the store had not crashed");
    ensure!(info.tail_entries == TAIL as u64, "the tail has {} entries", info.tail_entries);
    check_poses(&store.graph(), store.position())?;
    store.checkpoint()?;
    store.close()?;
    Ok([seconds, memory])
}

fn opening(path: &Path) -> Result<[f64; 2]> {
    let store = Store::open(path)?;
    Ok([store.graph().node_count() as f64, peak_memory()?])
}
