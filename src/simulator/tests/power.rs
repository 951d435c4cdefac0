//! Power cuts: at every step of each scenario, and throughout random workloads.

use std::io::ErrorKind;

use crate::simulator::cut::{Judged, Layout};
use crate::simulator::machine::disk::{Call, Verdict};
use crate::simulator::scenarios::{self, HEAVY, PLAIN, Scenario};
use crate::simulator::workload::Kind::{self, *};
use crate::simulator::world::{Run, World};

/// The kinds of action on an open store, each with its share.
const MIX: [(Kind, usize); 22] = [
    (Append, 8),
    (Group, 3),
    (Edit, 4),
    (DeferredEdits, 2),
    (Undo, 2),
    (Ack, 2),
    (AckAll, 1),
    (Echo, 1),
    (Meta, 3),
    (Late, 2),
    (Newcomer, 2),
    (Typing, 4),
    (Merge, 1),
    (BusyMerge, 1),
    (Seal, 2),
    (Checkpoint, 2),
    (BusyCheckpoint, 2),
    (BusyPrune, 2),
    (Prune, 2),
    (InitFromServer, 1),
    (Close, 1),
    (Bulk, 1),
];

/// What is added to the mix, in the workloads whose stores are to have every kind of file.
const HEAVY_MIX: [(Kind, usize); 11] = [
    (Large, 10),
    (EveryLarge, 1),
    (FreeForm, 4),
    (Crowd, 2),
    (Bulk, 1),
    (Checkpoint, 2),
    (HeavyCheckpoint, 1),
    (Rewrite, 1),
    (Prune, 3),
    (HeavyPrune("base."), 1),
    (HeavyPrune("snapshot.new"), 1),
];

/// A layout, and the kinds to draw from. Every third seed keeps to small messages.
pub(super) fn mix_of(seed: u64) -> (Layout, Vec<Kind>) {
    let (layout, more) = match seed % 9 {
        0 | 3 | 6 => (Layout::Usual, &[][..]),
        4 => (Layout::Usual, &HEAVY_MIX[..]),
        8 => (Layout::Reserve, &HEAVY_MIX[..]),
        _ => (Layout::SmallFiles, &HEAVY_MIX[..]),
    };
    (layout, MIX.iter().chain(more).flat_map(|(kind, share)| vec![*kind; *share]).collect())
}

/// Thirty actions. Some meet a failing step; after some, the workload goes on from a kill or a
/// power cut in their midst. `visit` sees each.
fn random_workload(seed: u64, mut visit: impl FnMut(&Run, u64) -> Judged) -> Judged {
    let (layout, mix) = mix_of(seed);
    let mut world = World::with(layout, seed);
    let (bulk_at, backup_at) = (world.rng.usize(1..6), world.rng.usize(..60));
    let mut is_usable = false;
    for turn in 0..30 {
        world.checkpoint_entries = [4, 16, u64::MAX, u64::MAX][world.rng.usize(..4)];
        let kind = match world.store() {
            None => Open,
            Some(_) if !is_usable => Close,
            Some(_) if turn == bulk_at && seed % 2 == 1 => Bulk,
            Some(_) if turn == backup_at => Backup,
            Some(_) => mix[world.rng.usize(..mix.len())],
        };
        let within = 4 << world.rng.u8(..6);
        let failing =
            (world.rng.u8(..8) == 0).then(|| world.disk.steps() + world.rng.u64(..within));
        world.disk.set_rule(move |step| match failing {
            Some(number) if number == step.number => Verdict::Fail(ErrorKind::Other),
            _ => Verdict::Proceed,
        });
        let is_sound = failing.is_none() && (is_usable || kind == Open);
        let run = if is_sound { world.succeed(kind) } else { world.run(kind) };
        let run = run.map_err(|fault| format!("seed {seed}, turn {turn}: {fault}"))?;
        world.disk.set_rule(|_| Verdict::Proceed);
        visit(&run, world.rng.u64(..))
            .map_err(|fault| format!("seed {seed}, turn {turn}: {fault}"))?;
        is_usable = world.is_usable()?;
        if is_usable && kind.prunes() {
            world.check_past(4).map_err(|fault| format!("seed {seed}, turn {turn}: {fault}"))?;
        }

        if let Some(moment) = world.rng.choice(&run.moments)
            && world.rng.usize(..8) < 1 + run.moments.len().min(24) / 12
        {
            world = world.killed_at(&run, moment);
            if world.rng.bool() {
                let medium = moment.medium.after_power_cut(&mut world.rng);
                world = World::on(medium, world.promise.clone(), world.rng.u64(..));
            }
        }
    }
    Ok(())
}

/// Cuts every step of the workloads of `seeds`, until there have been `least` cuts.
fn cut_random_workloads(seeds: impl Iterator<Item = u64>, least: u64) {
    let mut cuts = 0;
    for seed in seeds {
        let cut = |run: &Run, seed| run.cut_from(0, 1, seed).map(|made| cuts += made);
        random_workload(seed, cut).unwrap_or_else(|fault| panic!("{fault}"));
        println!("up to seed {seed}: {cuts} cuts");
        if cuts >= least {
            break;
        }
    }
}

/// Returns how many cuts that made.
pub(super) fn cut_every_step(scenarios: &[Scenario], draws: u64) -> u64 {
    let cut = |(seed, scenario): (u64, &Scenario)| {
        let (name, run) = (&scenario.name, scenario.run());
        let cuts = run.cut_from(0, draws, seed).unwrap_or_else(|fault| panic!("{name}: {fault}"));
        println!("{name}: {} steps, {cuts} cuts", run.moments.len());
        cuts
    };
    let total = (0..).zip(scenarios).map(cut).sum();
    println!("{total} cuts");
    total
}

#[test]
fn every_step_of_every_scenario_survives_a_cut() {
    assert!(cut_every_step(&PLAIN, 4) >= 2_000);
}

#[test]
fn every_step_on_every_kind_of_file_survives_a_cut() {
    assert!(cut_every_step(&HEAVY, 1) >= 500);
}

#[test]
#[ignore = "many cuts at each step"]
fn long_run_of_the_scenarios() {
    cut_every_step(&PLAIN, 16);
    cut_every_step(&HEAVY, 16);
}

#[test]
fn the_scenarios_reach_the_steps_that_they_are_named_for() {
    use Call::{Create, Remove, Rename, SetLen, Sync, Write};
    let steps = |name: &str| {
        let scenario = scenarios::all().find(|scenario| scenario.name == name).unwrap();
        Vec::from_iter(scenario.run().steps().cloned())
    };
    let count = |name, call, role| steps(name).iter().filter(|step| step.is(call, role)).count();
    let (none, one, some, several) = (0..=0, 1..=1, 1..=usize::MAX, 2..=usize::MAX);
    for (name, call, role, expected) in [
        ("append", Sync, "journal.redb", &one),
        ("group commit", Sync, "journal.redb", &one),
        ("deferred commits", Sync, "journal.redb", &one),
        ("append", Write, "feed", &one),
        ("checkpoint", Remove, "feed", &one),
        ("deep rewind", Rename, "snapshot.new", &one),
        ("first checkpoint", Create, "history", &one),
        ("checkpoint", Create, "history", &none),
        ("prune", Remove, "history", &some),
        ("init_from_server", Remove, "history", &some),
        ("recovery in a prune", Remove, "history", &some),
        ("prune that starts again", Create, "base", &(2..=2)),
        ("close", SetLen, "journal.redb", &some),
        ("first large values", Create, "values", &one),
        ("large values in a used pack", Create, "values", &none),
        ("large values in a used pack", Sync, "values", &one),
        ("large values in several packs", Create, "values", &some),
        ("large values in several packs", Sync, "values", &several),
        ("first scene volume", Create, "scene", &one),
        ("first scene volume", Create, "history", &several),
        ("first free-form ids", Create, "ids", &one),
        ("patched scene", Create, "scene", &none),
        ("patched scene", Write, "scene", &one),
        ("checkpoint of every file", Remove, "scene", &one),
        ("checkpoint of every file", Write, "ids", &one),
        ("checkpoint of every file", Create, "history", &some),
        ("deep rewind over large values", Rename, "snapshot.new", &one),
        ("prune that carries values", Create, "values", &some),
        ("prune that carries values", Remove, "values", &some),
        ("prune that carries values", Remove, "scene", &one),
        ("second prune", Remove, "base", &one),
        ("second prune", Remove, "values", &some),
        ("backup of every file", Create, "values", &several),
        ("backup of every file", Create, "scene", &one),
        ("backup of every file", Create, "ids", &one),
        ("recovery in a sweep", Remove, "values", &some),
        ("creation with a reserve", Write, "reserve", &some),
    ] {
        let found = count(name, call, role);
        assert!(expected.contains(&found), "{name}: {found} of {call:?} {role}");
    }
    let is_busy = |name: &str| name.contains(" amid ") || name.ends_with("a repack");
    for Scenario { name, .. } in scenarios::all().filter(|scenario| is_busy(&scenario.name)) {
        let steps = steps(name);
        let first = |call, role| steps.iter().position(|step| step.is(call, role)).unwrap();
        assert!(first(Sync, "journal.redb") < first(Rename, "snapshot.new"), "{name}");
    }
}

#[test]
fn random_workloads_survive_a_cut_at_every_step() {
    cut_random_workloads((0..).step_by(3), 4_000);
}

#[test]
fn more_random_workloads_survive_a_cut_at_every_step() {
    cut_random_workloads((501..).step_by(3), 4_000);
}

#[test]
fn random_workloads_on_every_kind_of_file_survive_a_cut_at_every_step() {
    cut_random_workloads((0..).filter(|seed| seed % 3 != 0), 2_000);
}

/// `SCENELOG_SEED=n SCENELOG_CUTS=1` replays the one workload `n`.
#[test]
#[ignore = "a million cuts"]
fn long_run() {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    cut_random_workloads(setting("SCENELOG_SEED", 1000).., setting("SCENELOG_CUTS", 1_000_000));
}

#[test]
fn a_seed_fixes_every_byte() {
    let trace = |seed| {
        let mut trace = Vec::new();
        let record = |run: &Run, seed| {
            let last = run.moments.last().map(|moment| &moment.medium);
            let after =
                last.map(|medium| medium.after_power_cut(&mut fastrand::Rng::with_seed(seed)));
            trace.push((Vec::from_iter(run.steps().cloned()), after.map(|medium| medium.digest())));
            Ok(())
        };
        random_workload(seed, record).unwrap();
        trace
    };
    assert!(trace(1) == trace(1) && trace(2) == trace(2) && trace(1) != trace(2));
}
