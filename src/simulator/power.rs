//! Power cuts: at every step of each scenario, and throughout random workloads.

use std::io::ErrorKind;

use super::cut::Judged;
use super::disk::{Call, Verdict};
use super::scenarios;
use super::workload::Kind::{self, *};
use super::world::{Run, World};

/// The kinds of action on an open store, each with its share.
const MIX: [(Kind, usize); 16] = [
    (Append, 8),
    (Group, 3),
    (Edit, 4),
    (Undo, 2),
    (Ack, 2),
    (Echo, 1),
    (Meta, 3),
    (Late, 2),
    (Seal, 2),
    (Checkpoint, 2),
    (BusyCheckpoint, 2),
    (BusyPrune, 1),
    (Prune, 1),
    (InitFromServer, 1),
    (Close, 1),
    (Bulk, 1),
];

/// Thirty actions. Some meet a failing step; after some, the workload goes on from a kill or a
/// power cut in their midst. `visit` sees each.
fn random_workload(seed: u64, mut visit: impl FnMut(&Run, u64) -> Judged) -> Judged {
    let mut world = World::new(seed);
    let mix = Vec::from_iter(MIX.iter().flat_map(|(kind, share)| vec![*kind; *share]));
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

/// Cuts every step of workloads from `first_seed` on, until there have been `least` cuts.
fn cut_random_workloads(first_seed: u64, least: u64) {
    let mut cuts = 0;
    for seed in first_seed.. {
        let cut = |run: &Run, seed| run.cut_from(0, 1, seed).map(|made| cuts += made);
        random_workload(seed, cut).unwrap_or_else(|fault| panic!("{fault}"));
        println!("seeds {first_seed} to {seed}: {cuts} cuts");
        if cuts >= least {
            break;
        }
    }
}

#[test]
fn every_step_of_every_scenario_survives_a_cut() {
    let mut total = 0;
    for scenario in scenarios::all() {
        let run = scenario.world().succeed(scenario.kind).unwrap();
        let cuts =
            run.cut_from(0, 4, 0).unwrap_or_else(|fault| panic!("{}: {fault}", scenario.name));
        println!("{}: {} steps, {cuts} cuts", scenario.name, run.moments.len());
        total += cuts;
    }
    println!("{total} cuts");
    assert!(total >= 2_000);
}

#[test]
fn the_scenarios_reach_the_steps_that_they_are_named_for() {
    let scenarios = scenarios::all();
    let run = |name: &str| {
        let scenario = scenarios.iter().find(|scenario| scenario.name == name).unwrap();
        scenario.world().succeed(scenario.kind).unwrap()
    };
    let count = |name: &str, call: Call, file: &str| {
        run(name).steps().filter(|step| (step.call, &*step.name) == (call, file)).count()
    };
    assert_eq!(count("append", Call::Sync, "journal.redb"), 1);
    assert_eq!(count("group commit", Call::Sync, "journal.redb"), 1);
    assert_eq!(count("deep rewind", Call::Rename, "snapshot.new"), 1);
    for name in ["prune", "init_from_server", "recovery in a prune"] {
        assert_eq!(count(name, Call::Rename, "history.1.new"), 1, "{name}");
    }
    for name in ["checkpoint amid writes", "prune amid writes"] {
        let steps = Vec::from_iter(run(name).steps().map(|step| (step.call, step.name.clone())));
        let first = |call, file: &str| steps.iter().position(|step| *step == (call, file.into()));
        let commit = first(Call::Sync, "journal.redb").unwrap();
        assert!(Some(commit) < first(Call::Rename, "snapshot.new"), "{name}");
    }
    assert_eq!(count("prune that starts again", Call::Create, "history.1.new"), 2);
    assert!(count("close", Call::SetLen, "journal.redb") > 0);
}

#[test]
fn random_workloads_survive_a_cut_at_every_step() {
    cut_random_workloads(0, 4_000);
}

#[test]
fn more_random_workloads_survive_a_cut_at_every_step() {
    cut_random_workloads(500, 4_000);
}

/// `SCENELOG_SEED=n SCENELOG_CUTS=1` replays the one workload `n`.
#[test]
#[ignore = "a million cuts"]
fn long_run() {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    cut_random_workloads(setting("SCENELOG_SEED", 1000), setting("SCENELOG_CUTS", 1_000_000));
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
