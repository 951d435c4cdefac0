//! Contestants doing one job in turn.

use anyhow::{Context, Result};

use super::scratch;
use crate::contestants::{Contestant, Job, Kind, Outcome};
use crate::measure::interleave;
use crate::report::{Panel, Unit, grouped};
use crate::settings::Settings;
use crate::workload::Workload;

/// The median outcome of each contestant that ran.
pub struct Race {
    outcomes: Vec<(&'static str, Outcome)>,
    messages: usize,
}

/// One thread's job.
pub fn job<'a>(settings: &Settings, workload: &'a Workload, batch: usize) -> Job<'a> {
    Job { workload, batch, threads: 1, time_box: settings.time_box(3), sized: false }
}

impl Race {
    pub fn run(settings: &Settings, rounds: usize, job: &Job, all: &[Contestant]) -> Result<Self> {
        let mut field = all.to_vec();
        field.retain(|contestant| match contestant.kind {
            Kind::Ours => true,
            Kind::Log => !settings.alone,
            Kind::Crdt => !settings.alone && job.workload.is_plain(),
        });
        let samples = interleave(rounds, &field, |Contestant { name, run, .. }| {
            let outcome = run(job, scratch(settings)?.path()).context(*name)?;
            eprintln!("  {name}: {}", Unit::PerSecond.show(outcome.rate()));
            Ok(outcome)
        })?;
        let outcomes = field.iter().zip(samples).map(|(contestant, mut samples)| {
            samples.sort_by(|a, b| a.rate().total_cmp(&b.rate()));
            (contestant.name, samples[samples.len() / 2])
        });
        Ok(Self { outcomes: outcomes.collect(), messages: job.workload.messages.len() })
    }

    pub fn outcome(&self, contestant: Contestant) -> Option<&Outcome> {
        self.outcomes.iter().find(|(name, _)| *name == contestant.name).map(|(_, outcome)| outcome)
    }

    pub fn rate(&self, contestant: Contestant) -> Option<f64> {
        self.outcome(contestant).map(Outcome::rate)
    }

    /// `text`, and the contestant's share if its time ran out.
    pub fn label(&self, text: &str, contestant: Contestant) -> String {
        let done = self.outcome(contestant).map_or(self.messages, |outcome| outcome.messages);
        with_share(text, done, self.messages)
    }

    pub fn panel(&self, title: &str) -> Panel {
        let bars = self.outcomes.iter().map(|(name, outcome)| {
            (with_share(name, outcome.messages, self.messages), outcome.rate())
        });
        Panel { title: title.into(), unit: Unit::PerSecond, bars: bars.collect() }
    }
}

pub fn with_share(text: &str, done: usize, all: usize) -> String {
    if done < all { format!("{text} (first {} only)", grouped(done)) } else { text.into() }
}
