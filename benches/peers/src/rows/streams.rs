//! Throughput and size on each kind of stream, and on the files that were given.
//!
//! Each is stored in batches. scenelog's size is that of its files after a checkpoint and `close`,
//! and SQLite's is that of its file. A CRDT library's is that of one snapshot: Loro's with history,
//! and Yrs's in the v2 encoding, without history.

use anyhow::Result;

use super::race::{Race, job};
use crate::contestants::*;
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;
use crate::streams;
use crate::workload::{BATCH, Workload};

const FIELD: [Contestant; 7] = [SCENELOG, SQLITE, REDB, FJALL, LORO, YRS, AUTOMERGE];

pub fn compare(settings: &Settings, report: &mut Report) -> Result<()> {
    let names = FIELD.iter().map(|contestant| contestant.name);
    report
        .workloads
        .push(["Workload", "Measure"].into_iter().chain(names).map(String::from).collect());
    for stream in streams::ALL {
        let workload = Workload::new((stream.generate)(settings.size(stream.length)))?;
        add_lines(settings, report, stream.name, &workload)?;
    }
    for path in &settings.files {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        add_lines(settings, report, &name, &Workload::read(path)?)?;
    }
    Ok(())
}

fn add_lines(settings: &Settings, report: &mut Report, name: &str, work: &Workload) -> Result<()> {
    eprintln!(" {name}");
    let job = Job { sized: true, ..job(settings, work, BATCH) };
    let race = Race::run(settings, settings.slow_rounds(), &job, &FIELD)?;

    let title = format!("`{name}`, {} messages", grouped(work.messages.len()));
    let mut rates = vec![title, "Messages".into()];
    let mut sizes = vec![String::new(), "Stored for each".into()];
    for contestant in FIELD {
        let absent = if settings.alone { "not run" } else { "no counterpart" };
        let rate = race.rate(contestant).map(|rate| Unit::PerSecond.show(rate));
        rates.push(race.label(rate.as_deref().unwrap_or(absent), contestant));
        let bytes = race.outcome(contestant).and_then(Outcome::bytes_each);
        let size = bytes.map(|bytes| race.label(&Unit::Bytes.show(bytes), contestant));
        sizes.push(size.unwrap_or_default());
    }
    report.workloads.extend([rates, sizes]);
    Ok(())
}
