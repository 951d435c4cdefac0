//! Stores that earlier releases wrote: their migration, and what first changes them after it.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use super::failures::{Failure, steps_of};
use super::panics::panic_at_every_change;
use super::power::cut_every_step;
use super::syncs::{Subject, missed};
use crate::simulator::cut::{Layout, Promise, STORE, folder, options};
use crate::simulator::machine::disk::{Call, SimulatedDisk};
use crate::simulator::machine::medium::Medium;
use crate::simulator::model::{Model, Stage};
use crate::simulator::recording::room_asked_for;
use crate::simulator::scenarios::{Scenario, killed_in, play};
use crate::simulator::workload::Kind::*;
use crate::simulator::world::World;
use crate::storage::FORMAT_VERSION;
use crate::storage::io::Access;
use crate::storage::io::names::{HISTORY, NEW_SNAPSHOT, SNAPSHOT};

const KILLED_IN_PRUNE: &str = "0001_create/killed_in_prune";
/// It has large values and free-form ids: folded, in history, in the snapshot and in the journal. It
/// was killed in a prune, just before the rename of the snapshot.
const LARGE: &str = "0002_volumes/from_format_1";
const STORES: [&str; 6] = [
    "0001_create/golden",
    "0001_create/imported",
    "0001_create/killed",
    "0001_create/pruned",
    KILLED_IN_PRUNE,
    LARGE,
];
const OF_FORMAT_2: [&str; 3] =
    ["0002_volumes/heavy", "0002_volumes/killed", "0002_volumes/killed_in_prune"];

/// The store owes what a reader finds in it, which the suite compares with what the release found.
fn world_of(name: &str) -> World {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("migrations/{name}.scenelog"));
    world_on(Medium::holding(&source, STORE.as_ref()).unwrap(), name)
}

fn world_on(medium: Medium, name: &str) -> World {
    let disk = SimulatedDisk::new(medium.clone(), 0);
    let reader = options(&disk).read_only(true).open(STORE).unwrap();
    assert!(reader.info().format_version < FORMAT_VERSION);
    let stages = vec![Arc::new(Stage::new(Model::of(&reader).unwrap()))];
    let layout = if name == LARGE { Layout::SmallFiles } else { Layout::Usual };
    let promise = Promise { path: STORE, layout, exists: true, stages };
    promise.stage_of(&reader).unwrap();
    World::on(medium, promise, 1)
}

/// That prune was killed one step later, so a power cut can still undo it.
fn with_an_unsynced_snapshot() -> World {
    let (before, folder) = (world_of(LARGE), Path::new(STORE));
    let mut medium = before.disk.medium();
    medium.rename(&folder.join(NEW_SNAPSHOT), &folder.join(SNAPSHOT)).unwrap();
    let mut world = world_on(medium, LARGE);
    world.promise.stages.insert(0, before.promise.stages[0].clone());
    world
}

fn scenarios_of(name: &str) -> [Scenario; 4] {
    let world = world_of(name);
    [Open, Checkpoint, Rewrite, PruneTo(20)]
        .map(|kind| Scenario::of(&format!("{name}, {kind:?}"), kind, &world))
}

static SCENARIOS: LazyLock<Vec<Scenario>> = LazyLock::new(|| {
    let mut scenarios = Vec::from_iter(STORES.into_iter().flat_map(scenarios_of));
    let opening = |name| Scenario::of(&format!("{name}, Open"), Open, &world_of(name));
    scenarios.extend(OF_FORMAT_2.map(opening));
    let name = format!("{LARGE}, recovery in its prune");
    scenarios.push(Scenario::of(&name, Open, &with_an_unsynced_snapshot()));
    for (name, call, role) in [
        (KILLED_IN_PRUNE, Call::Rename, "history.1.new"),
        (LARGE, Call::Sync, "snapshot.new"),
        (LARGE, Call::Rename, "snapshot.new"),
    ] {
        let killed = killed_in(world_of(name), Open, call, role);
        scenarios.push(Scenario::of(
            &format!("{name}, recovery after {call:?} {role}"),
            Open,
            &killed,
        ));
    }
    scenarios
});

#[test]
fn every_scene_and_outbox_stays_the_same() {
    for name in STORES {
        let mut world = world_of(name);
        for kinds in [&[Open, Edit, Checkpoint][..], &[Rewrite, Close, Open], &[Prune]] {
            play(&mut world, kinds);
            world.check_past(12).unwrap_or_else(|fault| panic!("{name}, {kinds:?}: {fault}"));
            assert_eq!(world.store().unwrap().info().format_version, FORMAT_VERSION);
            assert_eq!(world.names().contains(&HISTORY.into()), kinds[0] == Open, "{name}");
        }
    }
}

#[test]
fn a_migration_from_format_2_writes_no_volume_and_changes_no_scene() {
    for name in OF_FORMAT_2 {
        let mut world = world_of(name);
        let run = world.succeed(Open).unwrap();
        assert!(!run.steps().any(|step| step.call == Call::Write && step.name.ends_with(".vol")));
        assert_eq!(world.store().unwrap().info().format_version, FORMAT_VERSION);
        play(&mut world, &[Edit, Checkpoint, Prune, Close, Open]);
        world.check_past(12).unwrap_or_else(|fault| panic!("{name}: {fault}"));
    }
}

#[test]
fn neither_migration_nor_a_checkpoint_opens_or_changes_the_old_history() {
    let of_format_1 =
        SCENARIOS.iter().filter(|s| !OF_FORMAT_2.iter().any(|n| s.name.starts_with(n)));
    for scenario in of_format_1.filter(|s| [Open, Checkpoint].contains(&s.kind)) {
        let steps = steps_of(scenario);
        for step in steps.iter().filter(|step| step.role().starts_with("history.")) {
            // Without an open, a read can only ask for its length. A prune's new history takes the
            // old one's name if the snapshot calls for it, and is removed otherwise.
            let settles_a_prune =
                step.name.ends_with(".new") && matches!(step.call, Call::Rename | Call::Remove);
            let is_harmless = step.call == Call::Read || settles_a_prune;
            assert!(is_harmless, "{}: {step:?}", scenario.name);
        }
    }
}

#[test]
fn large_values_the_scene_and_free_form_ids_move_into_volumes() {
    let run = world_of(LARGE).succeed(Open).unwrap();
    for role in ["values", "scene", "ids"] {
        assert!(run.steps().any(|step| step.is(Call::Create, role)), "{role}");
    }
}

#[test]
fn an_unfinished_prune_is_finished_where_an_open_file_cannot_be_replaced() {
    let mut world = world_of(KILLED_IN_PRUNE);
    world.disk.keep_open_files();
    let held = folder(&world.disk, STORE).open(HISTORY, Access::Read).unwrap();
    let run = world.succeed(Open).unwrap();
    assert!(run.steps().any(|step| step.is(Call::Rename, HISTORY)));
    run.cut_where(|step| step.call == Call::Rename, 16, 0).unwrap();
    drop(held);
    play(&mut world, &[Close, Open, Close]);
    assert_eq!(world.names(), [HISTORY, "journal.redb", "snapshot.redb"]);
}

#[test]
fn on_a_full_disk_a_rewrite_says_how_much_room_it_needs() {
    for name in STORES {
        let mut world = world_of(name);
        play(&mut world, &[Open]);
        world.disk.fill(0);
        let error = world.run(Rewrite).unwrap().result.unwrap_err();
        assert!(world.is_usable().unwrap());
        world.disk.fill(room_asked_for(&error));
        play(&mut world, &[Rewrite]);
        assert!(!world.names().contains(&HISTORY.into()));
    }
}

#[test]
fn every_step_survives_a_cut() {
    assert!(cut_every_step(&SCENARIOS, 1) >= 500);
}

#[test]
fn a_failed_write_sync_or_rename_is_reported_and_loses_nothing() {
    assert!(Failure::Change.at_every_step(&*SCENARIOS) >= 300);
}

#[test]
fn a_failed_read_a_full_disk_or_a_panic_loses_nothing() {
    let is_telling =
        |s: &&Scenario| s.name.starts_with(LARGE) || s.name.starts_with(KILLED_IN_PRUNE);
    let telling = || SCENARIOS.iter().filter(is_telling);
    assert!(Failure::Read(13).at_every_step(telling()) >= 50);
    assert!(Failure::DiskFillsUp.at_every_step(telling()) >= 50);
    assert!(panic_at_every_change(telling()) >= 20);
}

#[test]
fn each_sync_is_missed_when_it_is_left_out() {
    let missed =
        missed(SCENARIOS.iter().filter(|s| [Open, Rewrite].contains(&s.kind)), Subject::Migration);
    assert!(missed.contains_key("the folder before a migration"));
    assert!(missed.len() >= 15 && missed.values().all(|found| *found));
}

#[test]
#[ignore = "every failure and every scene of every store"]
fn long_run() {
    cut_every_step(&SCENARIOS, 16);
    for failure in [Failure::Read(1), Failure::DiskFillsUp, Failure::DiskFullForAMoment] {
        failure.at_every_step(&*SCENARIOS);
    }
    panic_at_every_change(SCENARIOS.iter());
    for scenario in SCENARIOS.iter() {
        let mut world = scenario.world();
        play(&mut world, &[scenario.kind]);
        world.check_past(1000).unwrap_or_else(|fault| panic!("{}: {fault}", scenario.name));
    }
}
