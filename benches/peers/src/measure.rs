//! Clocks, rounds and medians.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};

/// What `work` gave, and the seconds that it took.
pub fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<(T, f64), E> {
    let start = Instant::now();
    let value = work()?;
    Ok((value, start.elapsed().as_secs_f64()))
}

/// Samples each entrant once a round, and returns each one's samples. A round starts one entrant
/// later than the last, so that nobody always comes first.
pub fn interleave<E, T>(
    rounds: usize,
    entrants: &[E],
    mut sample: impl FnMut(&E) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut samples: Vec<Vec<T>> = entrants.iter().map(|_| Vec::new()).collect();
    for round in 0..rounds {
        for turn in 0..entrants.len() {
            let index = (round + turn) % entrants.len();
            samples[index].push(sample(&entrants[index])?);
        }
    }
    Ok(samples)
}

/// The value below which `share` of the values lie.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share) as usize).min(values.len() - 1)]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// This process's peak resident memory, in bytes.
pub fn peak_memory() -> Result<f64> {
    let kibibytes = proc_field("/proc/self/status", "VmHWM").context("peak memory needs /proc")?;
    Ok(kibibytes.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
}

/// The seconds that this thread has run for.
pub fn processor_time() -> Result<f64> {
    let text = std::fs::read_to_string("/proc/thread-self/schedstat").context("it needs /proc")?;
    Ok(text.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
}

/// Whose reads or writes to count. They are the bytes of system calls, whatever the cache holds.
#[derive(Clone, Copy)]
pub enum Traffic {
    Read,
    Written,
    WrittenByThisThread,
}

/// What `work` gave, and the bytes that it moved.
pub fn counted<T>(traffic: Traffic, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let (path, name) = match traffic {
        Traffic::Read => ("/proc/self/io", "rchar"),
        Traffic::Written => ("/proc/self/io", "wchar"),
        Traffic::WrittenByThisThread => ("/proc/thread-self/io", "wchar"),
    };
    let total =
        || -> Result<f64> { Ok(proc_field(path, name).context("counting needs /proc")?.parse()?) };
    let before = total()?;
    Ok((work()?, total()? - before))
}

/// The lengths of the files in a folder, leaving out any that goes meanwhile.
pub fn folder_size(folder: &Path) -> Result<f64> {
    let files = std::fs::read_dir(folder)?.flatten().flat_map(|file| file.metadata());
    Ok(files.map(|file| file.len()).sum::<u64>() as f64)
}

/// The first `name: value` line of a file under /proc.
pub fn proc_field(path: &str, name: &str) -> Option<String> {
    let text = std::fs::read_to_string(path).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}
