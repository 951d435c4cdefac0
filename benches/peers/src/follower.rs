//! Followers, each in a process of its own.

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use scenelog::Store;

use crate::child;
use crate::measure::{processor_time, quantile};

/// A process that prints a line once it is ready, and another with its result.
pub struct Started(pub Child, Lines<BufReader<ChildStdout>>);

impl Started {
    pub fn new(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        lines.next().context("a process failed to start")??;
        Ok(Self(child, lines))
    }

    pub fn result<T: serde::de::DeserializeOwned>(mut self) -> Result<T> {
        let line = self.1.next().context("a process gave no result")??;
        ensure!(self.0.wait()?.success(), "a process failed");
        Ok(serde_json::from_str(&line)?)
    }
}

pub fn now_ms() -> f64 {
    1e3 * SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// Follows a store of poses up to the position `last`. Its result is the p99 and the most of the
/// seconds from an entry's timestamp until it came.
pub fn follow(store: &Path, last: usize) -> Result<Started> {
    Started::new(child::command("follow", store)?.arg(last.to_string()))
}

/// Follows a store in which nothing happens. Its result is its processor time, and the time that
/// passed.
pub fn idle(store: &Path, time: Duration) -> Result<Started> {
    Started::new(child::command("idle", store)?.arg(time.as_millis().to_string()))
}

pub fn following(path: &Path, last: u64) -> Result<[f64; 2]> {
    let store = Store::open_read_only(path)?;
    let (first, mut delays) = (store.position(), Vec::new());
    println!("ready");
    for (position, entry) in (first + 1..=last).zip(store.follow(first)?) {
        let entry = entry?;
        ensure!(entry.position == position, "entry {position} was missed");
        delays.push((now_ms() - entry.message.timestamp()) / 1e3);
    }
    ensure!(store.position() == last, "entries are missing");
    child::check_poses(&store.graph(), last)?;
    Ok([quantile(delays.clone(), 0.99), quantile(delays, 1.0)])
}

pub fn idling(path: &Path, time: Duration) -> Result<[f64; 2]> {
    let store = Store::open_read_only(path)?;
    let mut follower = store.follow(store.position())?;
    println!("ready");
    let before = processor_time()?;
    ensure!(follower.recv_timeout(time)?.is_none(), "an entry came");
    Ok([processor_time()? - before, time.as_secs_f64()])
}
