//! How long a store has held its entries, through steps of the wall clock, restarts and power cuts.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;

use crate::ledger::Reading;
use crate::simulator::cut::{STORE, options};
use crate::simulator::machine::disk::SimulatedDisk;
use crate::simulator::machine::medium::Medium;
use crate::simulator::seeded::{self, CLOCKS};
use crate::simulator::small::in_memory;
use crate::{CommitOptions, Operation, Retention, Store};

const HOUR: u64 = 3_600_000;

fn day() -> Retention {
    Retention::age(Duration::from_millis(24 * HOUR))
}

fn wait(hours: u64) {
    let Reading { boot, uptime, wall } = CLOCKS.get();
    CLOCKS.set(Reading { boot, uptime: uptime + hours * HOUR, wall: wall + hours * HOUR });
}

fn step_wall_clock(hours: u64) {
    CLOCKS.set(Reading { wall: CLOCKS.get().wall + hours * HOUR, ..CLOCKS.get() });
}

fn reboot() {
    CLOCKS.set(Reading { boot: CLOCKS.get().boot + 1, uptime: 0, ..CLOCKS.get() });
}

fn commit(store: &Store) {
    let mut session = store.session("me").unwrap();
    session.edit(Operation::number_add("scene", "n", 1)).unwrap();
    session.commit_with_options(CommitOptions::new().outbox(false)).unwrap();
}

/// What retention and an explicit prune fold of the store on `disk`, after a power cut.
fn folded(disk: &SimulatedDisk) -> [u64; 2] {
    let cut = || SimulatedDisk::new(disk.medium().after_power_cut(&mut Rng::with_seed(0)), 0);
    let retaining = options(&cut()).retention(day()).open(STORE).unwrap();
    retaining.checkpoint().unwrap();
    [retaining.info().folded, options(&cut()).open(STORE).unwrap().prune(day()).unwrap().folded]
}

fn start() -> (SimulatedDisk, Store) {
    seeded::start(0);
    let disk = SimulatedDisk::new(Medium::new(Path::new("/")), 0);
    let store = options(&disk).open(STORE).unwrap();
    (disk, store)
}

#[test]
fn each_entry_ages_from_its_commit_whether_or_not_a_checkpoint_follows() {
    for checkpoints in [false, true] {
        let (disk, store) = start();
        for _ in 0..4 {
            commit(&store);
            wait(10);
        }
        checkpoints.then(|| store.checkpoint().unwrap());
        assert_eq!(folded(&disk), [2, 2]);
        wait(5);
        assert_eq!(folded(&disk), [3, 3]);
    }
}

#[test]
fn a_step_of_the_wall_clock_ages_nothing() {
    let (disk, store) = start();
    commit(&store);
    step_wall_clock(1000);
    assert_eq!(folded(&disk), [0, 0]);
    commit(&store);
    wait(25);
    assert_eq!(folded(&disk), [2, 2]);
}

#[test]
fn only_an_explicit_prune_believes_the_wall_clock_between_boots() {
    let (disk, store) = start();
    commit(&store);
    step_wall_clock(1000);
    reboot();
    assert_eq!(folded(&disk), [0, 1]);

    // A clock that had not been set tells nothing.
    let (wall, (disk, store)) = (CLOCKS.get().wall, start());
    CLOCKS.set(Reading { wall: 52_000, ..CLOCKS.get() });
    commit(&store);
    CLOCKS.set(Reading { wall, ..CLOCKS.get() });
    reboot();
    assert_eq!(folded(&disk), [0, 0]);
}

#[test]
fn a_merge_is_held_from_when_it_came() {
    let ((disk, store), other) = (start(), in_memory());
    commit(&store);
    wait(20);
    let mut session = other.session("other").unwrap();
    session.edit(Operation::number_add("scene", "n", 1)).unwrap();
    store.merge(&[session.commit().unwrap().unwrap().message]).unwrap();
    wait(20);
    assert_eq!(folded(&disk), [1, 1]);
    wait(5);
    assert_eq!(folded(&disk), [2, 2]);
}

#[test]
fn the_entries_of_an_older_format_are_held_since_its_migration() {
    for name in ["0001_create/killed", "0002_volumes/killed"] {
        seeded::start(0);
        let source =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("migrations/{name}.scenelog"));
        let disk = SimulatedDisk::new(Medium::holding(&source, STORE.as_ref()).unwrap(), 0);
        options(&disk).open(STORE).unwrap().close().unwrap();
        for (hours, is_old) in [(20, false), (5, true)] {
            wait(hours);
            let store = options(&disk).retention(day().fold_unacknowledged()).open(STORE).unwrap();
            store.checkpoint().unwrap();
            assert_eq!(store.info().folded, if is_old { store.position() } else { 0 }, "{name}");
        }
    }
}

#[test]
fn a_long_life_takes_little_room_and_no_entry_seems_older_than_it_is() {
    let (_disk, store) = start();
    let mut arrivals = store.0.head().ledger.arrivals.clone();
    for position in 1..=20_000 {
        arrivals.add(position, arrivals.now());
        wait(1);
    }
    assert!(arrivals.earlier.len() < 500, "{}", arrivals.earlier.len());
    for hours in [1, 50, 1000, 15_000] {
        let (old, held) =
            (20_001 - hours, arrivals.held_for(Duration::from_millis(hours * HOUR), false));
        assert!((old - hours / 16..=old).contains(&held), "{hours}: {held}");
    }
}
