//! Throughput on generated poses.

use anyhow::Result;

use super::race::{Race, job};
use crate::contestants::*;
use crate::report::Target::{self, AtLeast};
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;
use crate::workload::{BATCH, Workload};

type Peers<'a> = &'a [(Contestant, Target)];

pub fn lone(settings: &Settings, report: &mut Report) -> Result<()> {
    let workload = Workload::poses(settings.size(3000))?;
    let others = [SQLITE, FJALL, LORO, YRS, AUTOMERGE].map(|peer| (peer, Target::None));
    let peers = [&[(REDB, AtLeast(0.9))], others.as_slice()].concat();
    let job = job(settings, &workload, 1);
    versus(settings, report, "One writer, each append durable", &job, &peers)
}

pub fn threads(settings: &Settings, report: &mut Report) -> Result<()> {
    let workload = Workload::poses(settings.size(8000))?;
    let peers = [(SQLITE, AtLeast(4.0)), (REDB, Target::None), (FJALL, Target::None)];
    let job = Job { threads: 16, ..job(settings, &workload, 1) };
    versus(settings, report, "16 threads, each append durable", &job, &peers)
}

pub fn stream(settings: &Settings, report: &mut Report) -> Result<()> {
    let workload = Workload::poses(settings.size(1_000_000))?;
    let targets = [
        (SQLITE, AtLeast(1.0)),
        (SQLITE_ENCODED, AtLeast(1.0)),
        (LORO, AtLeast(2.0)),
        (YRS, AtLeast(2.0)),
        (AUTOMERGE, AtLeast(10.0)),
    ];
    let others = [REDB, FJALL, LORO_MERGED, YRS_MERGED, AUTOMERGE_MERGED];
    let peers = [targets, others.map(|peer| (peer, Target::None))].concat();
    let job = job(settings, &workload, BATCH);
    let race =
        Race::run(settings, settings.slow_rounds(), &job, &field(&[SCENELOG, DEFERRED], &peers))?;

    let poses = format!("{} poses", grouped(workload.messages.len()));
    let batches = format!("{poses} in batches of {}", grouped(BATCH));
    add_lines(report, &batches, &race, SCENELOG, &peers);
    add_lines(report, &format!("{poses}, deferred"), &race, DEFERRED, &targets);
    report.panels.push(race.panel(&batches));
    Ok(())
}

fn versus(
    settings: &Settings,
    report: &mut Report,
    work: &str,
    job: &Job,
    peers: Peers,
) -> Result<()> {
    let race = Race::run(settings, settings.rounds(), job, &field(&[SCENELOG], peers))?;
    add_lines(report, work, &race, SCENELOG, peers);
    report.panels.push(race.panel(work));
    Ok(())
}

fn field(ours: &[Contestant], peers: Peers) -> Vec<Contestant> {
    ours.iter().copied().chain(peers.iter().map(|(peer, _)| *peer)).collect()
}

fn add_lines(report: &mut Report, work: &str, race: &Race, ours: Contestant, peers: Peers) {
    let mut work = report.work(work, Unit::PerSecond, race.rate(ours));
    for &(peer, target) in peers {
        work.against(&race.label(peer.name, peer), race.rate(peer), target);
    }
}
