//! Failing I/O at every step of each scenario.

use std::io::ErrorKind;
use std::sync::Arc;

use crate::Error;
use crate::platform::locks::Mutex;
use crate::simulator::cut::{Judged, Layout};
use crate::simulator::machine::disk::{Call, Step, Verdict};
use crate::simulator::scenarios::{HEAVY, PLAIN, Scenario};
use crate::simulator::workload::Kind::*;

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
        // `info`, and opening files ahead of their use, can do without.
        None if !first.call.changes() => {}
        // The feed is for readers alone.
        None if first.role() == "feed" => {}
        // Open can do without the reserve, which it tries again to fill before the first write.
        None if (run.kind, first.role()) == (Open, "reserve") => {}
        // The new base stands, and a later checkpoint removes the old files.
        None if (run.kind, first.call) == (InitFromServer, Call::Remove) => {}
        // A prune tries again, copying less. Any other write draws on the reserve, if there is one.
        None if kind == ErrorKind::StorageFull
            && (run.kind.prunes() || world.promise.layout == Layout::Reserve) =>
        {
            return run.cut_from(u64::MAX, 2, first.number).map(drop);
        }
        other => return Err(format!("the failure shows as {other:?}")),
    }
    let is_usable = world.is_usable()?;
    let hit_journal = first.call.changes() && &*first.name == "journal.redb";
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

/// The ways in which a step can fail.
#[derive(Clone, Copy)]
pub(super) enum Failure {
    Change,
    /// One in this many is tried, but every open.
    Read(u64),
    DiskFillsUp,
    DiskFullForAMoment,
}

impl Failure {
    fn steps(self, scenario: &Scenario) -> Vec<Step> {
        let mut steps = steps_of(scenario);
        match self {
            Self::Change => steps.retain(|step| step.call.changes()),
            Self::DiskFillsUp | Self::DiskFullForAMoment => steps.retain(|step| step.grows),
            Self::Read(stride) => {
                let is_tried = |step: &Step| step.number.is_multiple_of(stride);
                steps.retain(|s| s.call == Call::Open || (s.call == Call::Read && is_tried(s)));
            }
        }
        steps
    }

    fn strike(self, scenario: &Scenario, first: &Step) -> Judged {
        let (number, full) = (first.number, ErrorKind::StorageFull);
        let once = move |step: &Step| step.number == number;
        match self {
            Self::Change | Self::Read(_) => withstands(scenario, first, ErrorKind::TimedOut, once),
            Self::DiskFullForAMoment => withstands(scenario, first, full, once),
            Self::DiskFillsUp => {
                withstands(scenario, first, full, move |step| step.grows && step.number >= number)
            }
        }
    }

    /// Returns how many failures that made.
    pub(super) fn at_every_step<'a>(self, of: impl IntoIterator<Item = &'a Scenario>) -> usize {
        let mut count = 0;
        for scenario in of {
            for step in self.steps(scenario) {
                self.strike(scenario, &step)
                    .unwrap_or_else(|fault| panic!("{}, {step:?}: {fault}", scenario.name));
                count += 1;
            }
        }
        println!("{count} failures");
        count
    }
}

#[test]
fn a_failed_write_sync_or_rename_is_reported_and_loses_nothing() {
    assert!(Failure::Change.at_every_step(&*PLAIN) >= 100);
}

#[test]
fn a_failed_change_to_any_kind_of_file_is_reported_and_loses_nothing() {
    assert!(Failure::Change.at_every_step(&*HEAVY) >= 100);
}

#[test]
fn a_failed_read_is_not_taken_for_damage_and_loses_nothing() {
    assert!(Failure::Read(1).at_every_step(&*PLAIN) >= 100);
}

#[test]
fn a_failed_read_of_any_kind_of_file_is_not_taken_for_damage_and_loses_nothing() {
    assert!(Failure::Read(13).at_every_step(&*HEAVY) >= 100);
}

#[test]
fn a_disk_that_fills_up_is_reported_and_loses_nothing() {
    assert!(Failure::DiskFillsUp.at_every_step(PLAIN.iter().chain(&*HEAVY)) >= 100);
}

/// The second attempt must know of all that came during the first.
#[test]
fn a_prune_that_tries_again_on_a_full_disk_loses_nothing() {
    let prunes = HEAVY.iter().filter(|scenario| scenario.kind.prunes());
    assert!(Failure::DiskFullForAMoment.at_every_step(prunes) >= 40);
}

#[test]
#[ignore = "every read of every scenario"]
fn long_run_of_failures() {
    for failure in [Failure::Read(1), Failure::DiskFullForAMoment] {
        failure.at_every_step(PLAIN.iter().chain(&*HEAVY));
    }
}
