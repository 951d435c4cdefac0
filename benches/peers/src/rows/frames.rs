//! Long recordings of camera frames: reading a little of one, pruning one, and bounding one.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use scenelog::{Message, OpType, Operation, Options, Retention, SceneGraph, Store};

use super::{noise, scratch};
use crate::contestants::STORE;
use crate::generate::Writer;
use crate::measure::{Traffic, counted, folder_size, median, quantile, timed};
use crate::report::{Report, Unit};
use crate::settings::Settings;

const FRAME: usize = 1_000_000;
const PERIOD: Duration = Duration::from_micros(33_333);
/// A disk may answer a deletion with a stall some seconds later.
const WATCHED: usize = 150;

struct Camera {
    writer: Writer,
    bytes: usize,
}

impl Camera {
    fn new(bytes: usize) -> Self {
        Self { writer: Writer::new("camera"), bytes }
    }

    fn frame(&mut self) -> Message {
        let image = noise(self.writer.sequence + 1, self.bytes);
        self.writer.message([Operation::new(OpType::StringSet, "scene", "image", image)])
    }

    fn record(&mut self, store: &Store, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| Ok(store.append(self.frame()).map(drop)?))
    }

    fn check(&self, graph: &SceneGraph, position: u64) -> Result<()> {
        let is_right = graph.property("scene", "image") == Some(&noise(position, self.bytes));
        ensure!(is_right, "frame {position} is wrong");
        Ok(())
    }

    /// The slowest `write` of a frame at 30 Hz, over at least [`WATCHED`] and until `is_done`.
    fn slowest(
        &mut self,
        mut write: impl FnMut(Message) -> Result<()>,
        is_done: impl Fn() -> bool,
    ) -> Result<f64> {
        let mut seconds = Vec::new();
        while seconds.len() < WATCHED || !is_done() {
            let (start, frame) = (Instant::now(), self.frame());
            seconds.push(timed(|| write(frame))?.1);
            std::thread::sleep(PERIOD.saturating_sub(start.elapsed()));
        }
        Ok(quantile(seconds, 1.0))
    }
}

/// The bytes read, from `open` on, by listing the last entry, by a first checkpoint and by a seek.
fn reads(path: &Path, camera: &mut Camera) -> Result<[f64; 3]> {
    let last = counted(Traffic::Read, || {
        let store = Store::open_read_only(path)?;
        Ok(store.entries(store.position()..).next().context("there is no last entry")??)
    })?;
    let checkpoint = counted(Traffic::Read, || {
        let store = Store::open(path)?;
        camera.record(&store, 1)?;
        Ok(store.checkpoint()?)
    })?;
    let middle = last.0.position / 2;
    let seek = counted(Traffic::Read, || Ok(Store::open_read_only(path)?.graph_at(middle)?))?;
    camera.check(&seek.0, middle)?;
    Ok([last.1, checkpoint.1, seek.1])
}

/// The slowest append while a quarter of the store is pruned, the slowest over as many frames
/// without a prune, and what the prune wrote.
fn prune_beside_appends(store: &Store, camera: &mut Camera, frames: usize) -> Result<[f64; 3]> {
    let live = store.info().entries - store.info().folded;
    camera.record(store, frames.saturating_sub(live as usize))?;
    let append = |frame| Ok(store.append(frame).map(drop)?);
    let (quiet, before) = (camera.slowest(append, || true)?, store.position());
    let retention = Retention::entries(frames as u64 * 3 / 4);
    let (busy, pruned) = std::thread::scope(|scope| {
        let prune = scope.spawn(|| {
            std::thread::sleep(10 * PERIOD);
            counted(Traffic::WrittenByThisThread, || Ok(store.prune(retention)?))
        });
        (camera.slowest(append, || prune.is_finished()), prune.join().expect("the prune panicked"))
    });
    let (report, written) = pruned?;
    ensure!(report.folded >= frames as u64 / 4, "the prune folded too little");
    camera.check(&store.graph_at(before)?, before)?;
    Ok([busy?, quiet, written])
}

/// What the disk allows: the slowest synced append of a frame's bytes to a plain file, while another
/// thread deletes `frames` frames' worth of plain files.
fn plain_files(settings: &Settings, frames: usize) -> Result<f64> {
    let (folder, bytes) = (scratch(settings)?, noise(0, FRAME));
    let bytes = bytes.as_bytes().context("no bytes")?;
    let append = |file: &mut File| file.write_all(bytes).and_then(|()| file.sync_data());
    let old = Vec::from_iter((0..frames.div_ceil(32)).map(|n| folder.path().join(n.to_string())));
    for path in &old {
        let mut file = File::create(path)?;
        (0..32).try_for_each(|_| append(&mut file))?;
    }
    let mut file = File::create(folder.path().join("new"))?;
    std::thread::scope(|scope| {
        let deleter = scope.spawn(|| {
            std::thread::sleep(10 * PERIOD);
            old.iter().try_for_each(std::fs::remove_file)
        });
        let slowest =
            Camera::new(FRAME).slowest(|_| Ok(append(&mut file)?), || deleter.is_finished());
        deleter.join().expect("the deleter panicked")?;
        slowest
    })
}

/// Frames are 1 MB of noise each. The bytes read are measured once.
pub fn long_recording(settings: &Settings, report: &mut Report) -> Result<()> {
    let (folder, frames) = (scratch(settings)?, settings.size(2000));
    let (path, mut camera) = (folder.path().join(STORE), Camera::new(FRAME));
    let mut after = |count| {
        camera.record(&Store::open(&path)?, count)?;
        reads(&path, &mut camera)
    };
    let (short, long) = (after(frames / 10)?, after(frames - frames / 10)?);
    let size = Unit::Bytes.show((frames * FRAME) as f64);
    for (index, what) in ["list the last entry", "append and checkpoint", "seek"].iter().enumerate()
    {
        let work = format!("Read to open {size} of 1 MB frames, and {what}");
        let work = report.work(&work, Unit::Bytes, long[index]);
        work.against("A tenth as many frames", short[index]);
    }

    let store = Store::open(&path)?;
    let rounds =
        (0..settings.slow_rounds()).map(|_| prune_beside_appends(&store, &mut camera, frames));
    let samples = rounds.collect::<Result<Vec<_>>>()?;
    eprintln!("  busy, quiet, written: {samples:?}");
    let [busy, quiet, written] = [0, 1, 2].map(|index| median(samples.iter().map(|s| s[index])));
    let work = "The slowest append at 30 Hz, while that store is pruned to three quarters";
    let plain = (0..settings.slow_rounds()).map(|_| plain_files(settings, frames / 4));
    let plain = median(plain.collect::<Result<Vec<_>>>()?);
    let work = report.work(work, Unit::Seconds, busy);
    work.against("With no prune", quiet);
    work.against("To a plain file, while as many bytes are deleted", plain);
    report.work("Written by that prune", Unit::Bytes, written);
    Ok(store.close()?)
}

/// The folder's size after each append, while a store takes twice its limit. It runs once.
pub fn bounded(settings: &Settings, report: &mut Report) -> Result<()> {
    for limit in [55_000_000, 550_000_000] {
        let (folder, mut camera) = (scratch(settings)?, Camera::new(20_000));
        let path = folder.path().join(STORE);
        let store = Options::new().retention(Retention::bytes(limit)).open(&path)?;
        let (frames, mut largest) = (settings.size(2 * limit as usize / camera.bytes), 0.0);
        for _ in 0..frames {
            camera.record(&store, 1)?;
            largest = folder_size(&path)?.max(largest);
        }
        camera.check(&store.graph(), frames as u64)?;
        let kept = (store.info().entries - store.info().folded) as usize * camera.bytes;
        let [taken, kept] =
            [frames * camera.bytes, kept].map(|bytes| Unit::Bytes.show(bytes as f64));
        let work =
            format!("The largest folder while taking {taken} of 20 kB frames, and keeping {kept}");
        let work = report.work(&work, Unit::Bytes, largest);
        work.against("`Retention::bytes`", limit as f64);
        store.close()?;
    }
    Ok(())
}
