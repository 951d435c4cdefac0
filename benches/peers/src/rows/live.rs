//! Followers in other processes: their delay, their cost when idle, and their cost to the writer.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use scenelog::{Message, Options, Store};

use super::scratch;
use crate::child::check_poses;
use crate::contestants::STORE;
use crate::follower::{self, Started, now_ms};
use crate::generate::Poses;
use crate::measure::{interleave, median};
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;
use crate::workload::{BATCH, NODES};

const WITHOUT_FEED: &str = "Format 1's writer, which has no feed";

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

/// Commits are durable, with a checkpoint each second. A delay runs from before the writer's call
/// until a follower in another process has the entry.
pub fn delay_and_idling(settings: &Settings, report: &mut Report) -> Result<()> {
    for (nodes, poses) in [(NODES, 1), (10 * NODES, 10)] {
        let samples = (0..settings.slow_rounds()).map(|_| delays(settings, nodes, poses));
        let samples = samples.collect::<Result<Vec<_>>>()?;
        let [p99, most] = [0, 1].map(|index| median(samples.iter().map(|both| both[index])));
        let work = format!("Commit to follower at 1 kHz, {poses} of {} poses each", grouped(nodes));
        report.work(&format!("{work}: p99"), Unit::Seconds, p99);
        report.work(&format!("{work}: slowest"), Unit::Seconds, most);
    }
    let folder = scratch(settings)?;
    let path = folder.path().join(STORE);
    let store = Store::open(&path)?;
    store.append_batch(Poses::new(NODES).take(10_000))?;
    for beside in ["beside a writer", "with no writer"] {
        let [used, passed]: [f64; 2] = follower::idle(&path, settings.time_box(10))?.result()?;
        let work = format!("An idle follower's processor time, {beside}");
        report.work(&work, Unit::Seconds, used).against("The time that passed", passed);
        store.close()?;
    }
    Ok(())
}

/// What runs beside a writer.
#[derive(Clone, Copy, Debug)]
enum Company {
    Followers(usize),
    /// Threads that only take processor time.
    Spinners(usize),
}

fn spin_until(is_done: &AtomicBool) {
    while !is_done.load(Relaxed) {
        std::hint::spin_loop();
    }
}

/// The rate of the build `writer` of `timed_writer.rs`.
fn rate(settings: &Settings, writer: &Path, sizes: [usize; 2], company: Company) -> Result<f64> {
    let (folder, [count, _], is_done) = (scratch(settings)?, sizes, AtomicBool::new(false));
    let (path, arguments) = (folder.path().join(STORE), sizes.map(|size| size.to_string()));
    let mut writer = Started::new(Command::new(writer).arg(&path).args(arguments))?;
    let (followers, spinners) = match company {
        Company::Followers(followers) => (followers, 0),
        Company::Spinners(spinners) => (0, spinners),
    };
    let followers = (0..followers).map(|_| follower::follow(&path, count));
    let followers = followers.collect::<Result<Vec<_>>>()?;
    writer.0.stdin.take().context("no pipe")?.write_all(b"\n")?;
    let seconds: f64 = std::thread::scope(|scope| {
        (0..spinners).for_each(|_| drop(scope.spawn(|| spin_until(&is_done))));
        let seconds = writer.result();
        is_done.store(true, Relaxed);
        seconds
    })?;
    followers.into_iter().try_for_each(|follower| follower.result::<[f64; 2]>().map(drop))?;
    let store = Store::open_read_only(&path)?;
    ensure!(store.position() == count as u64, "entries are missing");
    check_poses(&store.graph(), store.position()).map(|()| count as f64 / seconds)
}

/// Each follower is a process that applies and checks every entry, on the same cores as the writer.
/// Format 1's writer is the same program built from git's history, so this row needs a git
/// checkout.
pub fn against_the_release(settings: &Settings, report: &mut Report) -> Result<()> {
    use Company::{Followers, Spinners};
    for (how, count, batch) in [
        ("Lone appends".into(), settings.size(3000), 1),
        (format!("Batches of {}", grouped(BATCH)), settings.size(1_000_000), BATCH),
    ] {
        let mut rates = [None; 4];
        if let [ours, release] = &settings.writers[..] {
            let mut entrants =
                vec![(ours, Followers(4)), (ours, Followers(0)), (release, Followers(0))];
            // Followers of batches are always busy.
            entrants.extend((batch > 1).then_some((release, Spinners(4))));
            let samples = interleave(3 * settings.rounds(), &entrants, |(writer, company)| {
                let rate = rate(settings, writer, [count, batch], *company)?;
                eprintln!("  {}, {company:?}: {}", writer.display(), Unit::PerSecond.show(rate));
                Ok(rate)
            })?;
            rates.iter_mut().zip(samples).for_each(|(rate, all)| *rate = Some(median(all)));
        }
        let [followed, alone, release, crowded] = rates;
        let work = report.work(
            &format!("{how}, with the feed and four followers"),
            Unit::PerSecond,
            followed,
        );
        work.against(WITHOUT_FEED, release);
        if batch > 1 {
            work.against("That writer, beside four busy loops", crowded);
        }
        let work = report.work(&format!("{how}, with the feed alone"), Unit::PerSecond, alone);
        work.against(WITHOUT_FEED, release);
    }
    Ok(())
}
