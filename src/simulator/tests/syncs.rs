//! The simulator can fail: with any sync left out, it finds a loss.

use std::collections::BTreeMap;

use crate::simulator::machine::disk::{Call, Step, Verdict};
use crate::simulator::scenarios::{self, Scenario};
use crate::simulator::workload::Kind::*;
use crate::simulator::world::Run;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    Usual,
    /// It writes several volumes in a row, and of the syncs of the folder that follow their creation,
    /// only the last could be missed by itself. So those go together.
    Migration,
}

/// The step numbers of each sync, under a name for its place in the code. redb decides how many
/// syncs a transaction has, so those that an action makes of one file go together.
fn syncs(run: &Run, subject: Subject) -> BTreeMap<String, Vec<u64>> {
    let (mut syncs, mut last_named) = (BTreeMap::<_, Vec<_>>::new(), None);
    let kind = if run.kind.prunes() && run.kind != Rewrite { Prune } else { run.kind };
    let last_rename = run.steps().filter(|step| step.call == Call::Rename).last();
    for step @ Step { number, call, .. } in run.steps() {
        let name = step.role();
        let label = match (call, name) {
            (Call::Sync, _) => format!("{name} in {kind:?}"),
            (Call::SyncFolder, "" | "data") => format!("the parent /{name}"),
            (Call::SyncFolder, _) => match last_named.take() {
                Some(step) => format!("the folder after {step}"),
                None if subject == Subject::Migration => match last_rename {
                    Some(rename) if rename.number > *number => {
                        "the folder before a migration".into()
                    }
                    // That one is no part of it.
                    _ => continue,
                },
                None => "the folder at open".into(),
            },
            (Call::Create | Call::Rename, _) => {
                let name = match name {
                    _ if subject == Subject::Migration && step.name.ends_with(".vol") => "a volume",
                    _ if name.starts_with("history.") => "a new history",
                    _ => name,
                };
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
    // The cuts just after a rename, and after an action has returned, are the likeliest to tell.
    let is_rename = |step: &Step| step.call == Call::Rename && step.number >= first;
    runs.iter().any(|run| run.cut_where(is_rename, 16, 0).is_err())
        || (0..4).any(|seed| runs.iter().any(|run| run.cut_from(first, 1, seed).is_err()))
}

/// Whether each sync is missed in any of `scenarios`. Open's, say, matter only after some crashes.
pub(super) fn missed<'a>(
    scenarios: impl Iterator<Item = &'a Scenario>,
    subject: Subject,
) -> BTreeMap<String, bool> {
    let mut places = BTreeMap::<String, Vec<_>>::new();
    for scenario in scenarios {
        let run = scenario.run();
        for (label, numbers) in syncs(&run, subject) {
            let is_later = |step: &&Step| step.number > numbers[numbers.len() - 1];
            let later = run.steps().filter(is_later).filter(|s| s.call == Call::SyncFolder).count();
            // A search in vain is slow, and is least likely after a crash, or where few syncs follow.
            let is_of_open = label.ends_with("migration") || label.ends_with("at open");
            let rank =
                if is_of_open { usize::from(!scenario.name.contains("recovery")) } else { later };
            places.entry(label).or_default().push((rank, scenario, numbers));
        }
    }
    let mut missed = BTreeMap::new();
    for (label, mut places) in places {
        places.sort_by_key(|(rank, ..)| *rank);
        let found = places.into_iter().any(|(_, scenario, numbers)| is_missed(scenario, numbers));
        missed.insert(label, found);
    }
    println!("{} syncs: {missed:#?}", missed.len());
    missed
}

#[test]
fn each_sync_is_missed_when_it_is_left_out() {
    // A seal holds nothing to lose, and the busy kinds make the syncs of the quiet ones.
    let is_repeat = |kind| {
        matches!(kind, Seal | BusyCheckpoint | HeavyCheckpoint | HeavyPrune(_))
            || matches!(kind, BusyPrune | ReachedPrune)
    };
    let missed =
        missed(scenarios::all().rev().filter(|scenario| !is_repeat(scenario.kind)), Subject::Usual);
    assert!(missed.len() >= 45 && missed.values().all(|found| *found));
}
