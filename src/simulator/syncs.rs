//! The simulator can fail: with any sync left out, it finds a loss.

use std::collections::BTreeMap;

use super::disk::{Call, Step, Verdict};
use super::scenarios::{self, Scenario};
use super::workload::Kind::{self, *};

/// The step numbers of each sync, under a name for its place in the code. redb decides how many
/// syncs a transaction has, so those that an action makes of one file go together.
fn syncs<'a>(kind: Kind, steps: impl Iterator<Item = &'a Step>) -> BTreeMap<String, Vec<u64>> {
    let (mut syncs, mut last_named) = (BTreeMap::<_, Vec<_>>::new(), None);
    for Step { number, call, name, .. } in steps {
        let label = match (call, &**name) {
            (Call::Sync, _) => format!("{name} in {kind:?}"),
            (Call::SyncFolder, "" | "data") => format!("the parent /{name}"),
            (Call::SyncFolder, _) => match last_named.take() {
                Some(step) => format!("the folder after {step}"),
                None => "the folder at open".into(),
            },
            (Call::Create | Call::Rename, _) => {
                last_named = Some(format!("{call:?} {name}"));
                continue;
            }
            _ => continue,
        };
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

/// Not in every scenario: open's syncs, say, matter only after some crashes.
#[test]
fn each_sync_is_missed_when_it_is_left_out() {
    let mut missed = BTreeMap::<String, bool>::new();
    // A seal holds nothing to lose, and the busy kinds make the syncs of the quiet ones.
    let repeats = [Seal, BusyCheckpoint, BusyPrune, ReachedPrune];
    for scenario in scenarios::all().iter().rev().filter(|s| !repeats.contains(&s.kind)) {
        let run = scenario.world().succeed(scenario.kind).unwrap();
        for (label, numbers) in syncs(scenario.kind, run.steps()) {
            let found = missed.entry(label).or_default();
            *found = *found || is_missed(scenario, numbers);
        }
    }
    println!("{} syncs: {missed:#?}", missed.len());
    assert!(missed.len() >= 30 && missed.values().all(|found| *found));
}
