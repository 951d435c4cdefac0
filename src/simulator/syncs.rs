//! The simulator can fail: with a sync left out, it finds a loss.

use std::collections::{BTreeMap, BTreeSet};

use super::disk::{Call, Step, Verdict};
use super::scenarios::{self, Scenario};
use super::workload::Kind::*;

/// The syncs that cannot be missed in a scenario, and why they stay.
const SPARE: &[(&str, &str)] = &[];

/// The step numbers of each sync that can be left out. redb decides how many syncs a transaction
/// has, so those of a database go together.
fn syncs<'a>(steps: impl Iterator<Item = &'a Step>) -> BTreeMap<String, Vec<u64>> {
    let (mut syncs, mut previous) = (BTreeMap::<_, Vec<_>>::new(), "the start".to_owned());
    for Step { number, call, name, .. } in steps {
        let label = match call {
            Call::Sync => name.to_string(),
            Call::SyncFolder => format!("folder {name:?} after {previous}"),
            Call::Write | Call::SetLen => continue,
            _ => {
                previous = format!("{call:?} {name}").to_lowercase();
                continue;
            }
        };
        if *call == Call::SyncFolder {
            previous = "that".into();
        }
        syncs.entry(label).or_default().push(*number);
    }
    syncs
}

fn is_missed(scenario: &Scenario, omitted: Vec<u64>) -> bool {
    let (mut world, first) = (scenario.world(), omitted[0]);
    world.disk.set_rule(move |step| {
        if omitted.contains(&step.number) { Verdict::Omit } else { Verdict::Proceed }
    });
    let next = if scenario.kind == Close { Open } else { Append };
    let runs = [scenario.kind, next, Checkpoint].map(|kind| world.succeed(kind).unwrap());
    // The cuts just after an action has returned are the likeliest to tell.
    let finds_loss =
        |from, draws, seed| runs.iter().any(|run| run.cut_from(from, draws, seed).is_err());
    finds_loss(u64::MAX, 16, 0) || (0..4).any(|seed| finds_loss(first, 1, seed))
}

#[test]
fn each_sync_is_missed_when_it_is_left_out() {
    let (mut missed, mut spare) = (0, BTreeSet::new());
    for scenario in scenarios::all() {
        let run = scenario.world().succeed(scenario.kind).unwrap();
        for (label, numbers) in syncs(run.steps()) {
            if is_missed(&scenario, numbers) {
                missed += 1;
            } else {
                spare.insert(format!("{}: {label}", scenario.name));
            }
        }
    }
    println!("{missed} missed, {} spare", spare.len());
    assert_eq!(spare, SPARE.iter().map(|(label, _)| label.to_string()).collect());
}
