//! Throughput on generated poses.

use anyhow::Result;

use super::race::{Race, job};
use crate::contestants::*;
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;
use crate::workload::{BATCH, Workload};

pub fn lone(settings: &Settings, report: &mut Report) -> Result<()> {
    let workload = Workload::poses(settings.size(3000))?;
    let peers = [SQLITE, REDB, FJALL, LORO, YRS, AUTOMERGE];
    let job = job(settings, &workload, 1);
    versus(settings, report, "One writer, each append durable", &job, &peers)
}

/// Each thread takes the next pose when it is free, so poses arrive slightly out of order. scenelog
/// lets the threads share a sync, while SQLite has no group commit.
pub fn threads(settings: &Settings, report: &mut Report) -> Result<()> {
    let workload = Workload::poses(settings.size(8000))?;
    let peers = [SQLITE, REDB, FJALL];
    let job = Job { threads: 16, ..job(settings, &workload, 1) };
    versus(settings, report, "16 threads, each append durable", &job, &peers)
}

pub fn stream(settings: &Settings, report: &mut Report) -> Result<()> {
    let workload = Workload::poses(settings.size(1_000_000))?;
    let peers = [
        [SQLITE, SQLITE_ENCODED, LORO, YRS, AUTOMERGE],
        [REDB, FJALL, LORO_MERGED, YRS_MERGED, AUTOMERGE_MERGED],
    ]
    .concat();
    let job = job(settings, &workload, BATCH);
    let race = Race::run(
        settings,
        settings.slow_rounds(),
        &job,
        &[&[SCENELOG, DEFERRED], &peers[..]].concat(),
    )?;

    let poses = format!("{} poses", grouped(workload.messages.len()));
    let batches = format!("{poses} in batches of {}", grouped(BATCH));
    add_lines(report, &batches, &race, &peers);
    report.work(&format!("{poses}, deferred"), Unit::PerSecond, race.rate(DEFERRED));
    report.panels.push(race.panel(&batches));
    Ok(())
}

fn versus(
    settings: &Settings,
    report: &mut Report,
    work: &str,
    job: &Job,
    peers: &[Contestant],
) -> Result<()> {
    let race = Race::run(settings, settings.rounds(), job, &[&[SCENELOG], peers].concat())?;
    add_lines(report, work, &race, peers);
    report.panels.push(race.panel(work));
    Ok(())
}

fn add_lines(report: &mut Report, work: &str, race: &Race, peers: &[Contestant]) {
    let work = report.work(work, Unit::PerSecond, race.rate(SCENELOG));
    for &peer in peers {
        work.against(&race.label(peer.name, peer), race.rate(peer));
    }
}
