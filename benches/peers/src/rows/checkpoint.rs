//! What a running checkpoint does to appends.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::Result;

use super::manual;
use super::stage::Stage;
use crate::measure::{interleave, median, quantile};
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;

/// Lone appends while another thread checkpoints without a pause, against some with checkpoints
/// off.
pub fn latency(settings: &Settings, report: &mut Report) -> Result<()> {
    let (nodes, count) = (settings.size(100_000), settings.size(3000));
    // The quiet samples must be quiet.
    let mut stage = Stage::new(settings, manual(), nodes, nodes)?;
    let samples = interleave(settings.rounds(), &[true, false], |&checkpointing| {
        let seconds = match checkpointing {
            true => during_checkpoints(&mut stage, count)?,
            false => (0..count).map(|_| stage.append()).collect::<Result<_>>()?,
        };
        let figures = [0.99, 1.0].map(|share| quantile(seconds.iter().copied(), share));
        eprintln!("  checkpointing {checkpointing}: {:?}", figures.map(|f| Unit::Seconds.show(f)));
        Ok(figures)
    })?;
    for (index, what) in [(0, "p99"), (1, "slowest")] {
        let [busy, quiet] = [0, 1].map(|side| median(samples[side].iter().map(|s| s[index])));
        let work = format!("Append while a {}-node scene checkpoints: {what}", grouped(nodes));
        report.work(&work, Unit::Seconds, busy).against("With no checkpoint", quiet);
    }
    Ok(stage.store.close()?)
}

/// Times at least `count` appends, over at least two checkpoints that run back to back.
fn during_checkpoints(stage: &mut Stage, count: usize) -> Result<Vec<f64>> {
    let (store, done, checkpoints) =
        (stage.store.clone(), AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let checkpointer = scope.spawn(|| -> Result<()> {
            let mut covered = store.position();
            while !done.load(Relaxed) {
                // With nothing new a checkpoint is skipped, and must not count.
                if store.position() > covered {
                    store.checkpoint()?;
                    checkpoints.fetch_add(1, Relaxed);
                    covered = store.position();
                }
                std::thread::yield_now();
            }
            Ok(())
        });
        let mut append = || -> Result<Vec<f64>> {
            let mut seconds = Vec::new();
            while (seconds.len() < count || checkpoints.load(Relaxed) < 2)
                && !checkpointer.is_finished()
            {
                seconds.push(stage.append()?);
            }
            Ok(seconds)
        };
        let seconds = append();
        done.store(true, Relaxed);
        checkpointer.join().expect("the checkpointer panicked")?;
        seconds
    })
}
