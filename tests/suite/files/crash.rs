//! A real process, killed at random moments: in its first open, its appends and its checkpoints.
//!
//! `SCENELOG_KILLS` sets how many times.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fastrand::Rng;
use scenelog::{Message, Options, Store};

use crate::support::{Place, model, random, setting, stored};

const BATCH: usize = 3;

/// With late messages and undos, some of which reach behind a checkpoint.
fn workload() -> Vec<Message> {
    let mut rng = Rng::with_seed(11);
    let mut messages = random::messages(&mut rng, 400 * BATCH);
    messages.chunks_mut(10).for_each(|near| rng.shuffle(near));
    messages
}

#[test]
#[ignore = "the process that the other tests here kill"]
fn writer() {
    let Some(path) = std::env::var_os("SCENELOG_VICTIM") else { return };
    let workload = workload();
    println!("\nstored 0");
    // So that a checkpoint is nearly always running.
    let store = Options::new().checkpoint_entries(1).open(path).unwrap();
    println!("stored {}", store.position());
    for batch in workload[store.position() as usize..].chunks(BATCH) {
        store.append_batch(batch.to_vec()).unwrap();
        println!("stored {}", store.position());
    }
}

/// Kills a writer after this many of its reports, and what `wait` makes of the time between the
/// last two. Returns the last position that it acknowledged.
fn kill_writer(
    path: &Path,
    reports: usize,
    wait: impl FnOnce(Duration) -> Duration,
) -> (u64, Duration) {
    let mut writer = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "files::crash::writer", "--ignored", "--nocapture"])
        .env("SCENELOG_VICTIM", path)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(writer.stdout.take().unwrap()).lines();
    let mut positions =
        lines.filter_map(|l| l.unwrap().strip_prefix("stored ")?.parse::<u64>().ok());
    let (mut last, mut heard, mut gap) = (None, Instant::now(), Duration::ZERO);
    for position in positions.by_ref().take(reports) {
        (last, gap, heard) = (Some(position), heard.elapsed(), Instant::now());
    }
    std::thread::sleep(wait(gap));
    writer.kill().unwrap();
    assert!(writer.wait().unwrap().code().is_none_or(|code| code == 0), "the writer failed");
    (positions.last().or(last).unwrap(), gap)
}

/// Returns the store's position.
fn check(store: Store, workload: &[Message], acknowledged: u64) -> u64 {
    let journal = stored(&store);
    assert!(journal.len() as u64 >= acknowledged, "{} of {acknowledged}", journal.len());
    assert!(workload.starts_with(&journal) && journal.len().is_multiple_of(BATCH));
    assert!(store.graph() == model::graph(&journal));
    journal.len() as u64
}

#[test]
fn a_kill_amid_appends_and_checkpoints_loses_nothing_acknowledged() {
    let (workload, mut rng, mut place) = (workload(), Rng::with_seed(1), Place::new());
    let mut recoveries = 0;
    for _ in 0..setting("SCENELOG_KILLS", 20) {
        let (acknowledged, _) =
            kill_writer(&place.path, rng.usize(2..12), |gap| gap.mul_f64(rng.f64()));
        let reader = Store::open_read_only(&place.path).unwrap();
        recoveries += u32::from(reader.info().recovered);
        let position = check(reader, &workload, acknowledged);
        // Otherwise the next writer does the recovery, and may be killed soon after it.
        if rng.bool() {
            assert_eq!(check(place.open(), &workload, acknowledged), position);
        }
        if position > workload.len() as u64 / 2 {
            place = Place::new();
        }
    }
    assert!(recoveries > 0);
}

#[test]
fn a_kill_amid_creation_leaves_a_path_that_opens() {
    let (workload, mut rng) = (workload(), Rng::with_seed(2));
    let (_, creation) = kill_writer(&Place::new().path, 2, |_| Duration::ZERO);
    for _ in 0..setting("SCENELOG_KILLS", 20) {
        let place = Place::new();
        let (acknowledged, _) = kill_writer(&place.path, 1, |_| creation.mul_f64(rng.f64()));
        check(place.open(), &workload, acknowledged);
    }
}
