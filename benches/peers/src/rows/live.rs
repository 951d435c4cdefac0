//! Followers in other processes: their delay, their cost when idle, and their cost to the writer.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use scenelog::{Message, Options, Store};

use super::scratch;
use crate::child::check_poses;
use crate::contestants::STORE;
use crate::follower::{self, Started, now_ms};
use crate::generate::Poses;
use crate::measure::{interleave, median};
use crate::report::{Report, Target, Unit, grouped};
use crate::settings::Settings;
use crate::workload::{BATCH, NODES};

/// The p99 and the most of the delays, for a commit of `poses` messages each millisecond.
fn delays(settings: &Settings, nodes: usize, poses: usize) -> Result<[f64; 2]> {
    let (folder, commits) = (scratch(settings)?, settings.size(5000));
    let (path, mut stream) = (folder.path().join(STORE), Poses::new(nodes));
    let store = Options::new().checkpoint_age(Duration::from_secs(1)).open(&path)?;
    store.append_batch(stream.by_ref().take(nodes.div_ceil(1000)))?;
    let follower = follower::follow(&path, store.position() as usize + commits * poses)?;
    let start = Instant::now();
    for commit in 0..commits {
        std::thread::sleep(Duration::from_millis(commit as u64).saturating_sub(start.elapsed()));
        let stamped = |m: Message| {
            let (clock, ops) = (m.clock().clone(), m.ops().to_vec());
            Message::new(m.id(), m.session_id(), clock, m.lamport_time(), now_ms(), ops)
        };
        let batch = stream.by_ref().take(poses).map(stamped);
        store.append_batch(batch.collect::<Result<Vec<_>, _>>()?)?;
    }
    follower.result()
}

pub fn delay_and_idling(settings: &Settings, report: &mut Report) -> Result<()> {
    for (nodes, poses) in [(NODES, 1), (10 * NODES, 10)] {
        let samples = (0..settings.slow_rounds()).map(|_| delays(settings, nodes, poses));
        let samples = samples.collect::<Result<Vec<_>>>()?;
        let [p99, most] = [0, 1].map(|index| median(samples.iter().map(|both| both[index])));
        let work = format!("Commit to follower at 1 kHz, {poses} of {} poses each", grouped(nodes));
        report.work(&format!("{work}: p99"), Unit::Seconds, p99).against(
            "A limit",
            0.02,
            Target::Below(1.0),
        );
        report.work(&format!("{work}: slowest"), Unit::Seconds, most).against(
            "Its p99",
            p99,
            Target::None,
        );
    }
    let folder = scratch(settings)?;
    let path = folder.path().join(STORE);
    let store = Store::open(&path)?;
    store.append_batch(Poses::new(NODES).take(10_000))?;
    for beside in ["beside a writer", "with no writer"] {
        let [used, passed]: [f64; 2] = follower::idle(&path, settings.time_box(10))?.result()?;
        let work = format!("An idle follower's processor time, {beside}");
        report.work(&work, Unit::Seconds, used).against(
            "The time that passed",
            passed,
            Target::Below(0.01),
        );
        store.close()?;
    }
    Ok(())
}

/// The rate of the build `writer` of `timed_writer.rs`.
fn rate(settings: &Settings, writer: &Path, [count, batch, followers]: [usize; 3]) -> Result<f64> {
    let folder = scratch(settings)?;
    let path = folder.path().join(STORE);
    let arguments = [count, batch].map(|number| number.to_string());
    let mut writer = Started::new(Command::new(writer).arg(&path).args(arguments))?;
    let followers = (0..followers).map(|_| follower::follow(&path, count));
    let followers = followers.collect::<Result<Vec<_>>>()?;
    writer.0.stdin.take().context("no pipe")?.write_all(b"\n")?;
    let seconds: f64 = writer.result()?;
    followers.into_iter().try_for_each(|follower| follower.result::<[f64; 2]>().map(drop))?;
    let store = Store::open_read_only(&path)?;
    ensure!(store.position() == count as u64, "entries are missing");
    check_poses(&store.graph(), store.position()).map(|()| count as f64 / seconds)
}

pub fn against_the_release(settings: &Settings, report: &mut Report) -> Result<()> {
    for (how, count, batch, least) in [
        ("Lone appends".into(), settings.size(5000), 1, 0.95),
        (format!("Batches of {}", grouped(BATCH)), settings.size(1_000_000), BATCH, 0.9),
    ] {
        let mut rates = [None; 4];
        if let [ours, release] = &settings.writers[..] {
            let entrants = [(ours, 4), (ours, 1), (ours, 0), (release, 0)];
            let samples = interleave(settings.rounds(), &entrants, |(writer, followers)| {
                let rate = rate(settings, writer, [count, batch, *followers])?;
                eprintln!(
                    "  {} with {followers}: {}",
                    writer.display(),
                    Unit::PerSecond.show(rate)
                );
                Ok(rate)
            })?;
            rates.iter_mut().zip(samples).for_each(|(rate, all)| *rate = Some(median(all)));
        }
        let [four, one, none, release] = rates;
        for (with, rate, target) in [
            ("four followers", four, Target::AtLeast(least)),
            ("one follower", one, Target::None),
            ("no follower", none, Target::None),
        ] {
            let work = format!("{how}, with the feed and {with}");
            report.work(&work, Unit::PerSecond, rate).against(
                "The release, alone",
                release,
                target,
            );
        }
    }
    Ok(())
}
