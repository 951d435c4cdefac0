//! Failing I/O at every step of each scenario.

use std::io::ErrorKind;
use std::sync::Arc;

use super::cut::Judged;
use super::disk::{Call, Step, Verdict};
use super::scenarios::{self, Scenario};
use super::workload::Kind::*;
use crate::Error;
use crate::sync::Mutex;

/// Every step of the scenario's action, reads too.
pub(super) fn steps_of(scenario: &Scenario) -> Vec<Step> {
    let (mut world, steps) = (scenario.world(), Arc::new(Mutex::new(Vec::new())));
    let seen = steps.clone();
    world.disk.set_rule(move |step| {
        seen.lock().push(step.clone());
        Verdict::Proceed
    });
    world.succeed(scenario.kind).unwrap();
    steps.lock().clone()
}

/// Runs the action while the steps that `fails` accepts fail with `kind`. The disk then works again.
fn withstands(
    scenario: &Scenario,
    first: &Step,
    kind: ErrorKind,
    fails: impl Fn(&Step) -> bool + Send + Sync + 'static,
) -> Judged {
    let mut world = scenario.world();
    world
        .disk
        .set_rule(move |step| if fails(step) { Verdict::Fail(kind) } else { Verdict::Proceed });
    let run = world.run(scenario.kind)?;
    world.disk.set_rule(|_| Verdict::Proceed);
    let hidden = world.store().and_then(|store| store.info().checkpoint_error);
    match run.result.as_ref().err().or(hidden.as_ref()) {
        Some(Error::Io { source, .. }) if source.kind() == kind => {}
        // A reader of a crashed history, or `info`, can do without.
        None if first.call == Call::Read => {}
        // Nor does it matter how a history closes that has been replaced.
        None if [Prune, BusyPrune, ReachedPrune, InitFromServer].contains(&run.kind)
            && &*first.name == "history.redb" => {}
        other => return Err(format!("the failure shows as {other:?}")),
    }
    let is_usable = world.is_usable()?;
    let hit_journal = first.call != Call::Read && &*first.name == "journal.redb";
    if is_usable && hit_journal {
        return Err("the store takes writes after its journal failed".into());
    }
    if is_usable {
        world.succeed(Checkpoint)?.cut_from(u64::MAX, 1, first.number)?;
    } else {
        if world.store().is_some() && world.run(Close)?.result.is_ok() {
            return Err("close hides the failure".into());
        }
        world.succeed(Open)?.cut_from(u64::MAX, 1, first.number)?;
    }
    Ok(())
}

fn at_every_step(wanted: impl Fn(&Step) -> bool, test: impl Fn(&Scenario, &Step) -> Judged) {
    let mut count = 0;
    for scenario in scenarios::all() {
        for step in steps_of(&scenario).iter().filter(|step| wanted(step)) {
            test(&scenario, step)
                .unwrap_or_else(|fault| panic!("{}, {step:?}: {fault}", scenario.name));
            count += 1;
        }
    }
    println!("{count} failures");
    assert!(count >= 100);
}

fn once(scenario: &Scenario, first: &Step) -> Judged {
    let number = first.number;
    withstands(scenario, first, ErrorKind::TimedOut, move |step| step.number == number)
}

#[test]
fn a_failed_write_sync_or_rename_is_reported_and_loses_nothing() {
    at_every_step(|step| step.call != Call::Read, once);
}

#[test]
fn a_failed_read_is_not_taken_for_damage_and_loses_nothing() {
    at_every_step(|step| step.call == Call::Read, once);
}

#[test]
fn a_disk_that_fills_up_is_reported_and_loses_nothing() {
    at_every_step(
        |step| step.grows,
        |scenario, first| {
            let from = first.number;
            let fails = move |step: &Step| step.grows && step.number >= from;
            withstands(scenario, first, ErrorKind::StorageFull, fails)
        },
    );
}
