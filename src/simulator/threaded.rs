//! A store with its background threads, on the simulated disk.

use std::path::Path;
use std::time::{Duration, Instant};

use super::cut::{STORE, options};
use super::machine::disk::SimulatedDisk;
use super::machine::medium::Medium;
use super::tripwire::Tripwire;
use crate::{Message, Operation, Store, VectorClock};

/// With its threads, and a checkpoint due after `entries`.
pub(super) fn threaded(entries: u64) -> (SimulatedDisk, Store, Tripwire) {
    let disk = SimulatedDisk::new(Medium::new(Path::new("/")), 0);
    let mut options = options(&disk).checkpoint_entries(entries);
    options.background = true;
    (disk, options.open(STORE).unwrap(), options.tripwire)
}

pub(super) fn ticks(first: u64, count: u64) -> impl Iterator<Item = Message> {
    (first..first + count).map(|n| {
        let (clock, op) = (VectorClock::from([("a", n)]), Operation::number_add("scene", "n", 1));
        Message::new(format!("a:{n}"), "a", clock, n, 0.0, [op]).unwrap()
    })
}

/// The limit only ends a test that would hang.
#[track_caller]
pub(super) fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}
