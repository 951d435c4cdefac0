//! Throughput and size on the workload files.

use anyhow::Result;

use super::race::{Race, job};
use crate::contestants::*;
use crate::report::{Report, Target, Unit, grouped};
use crate::settings::Settings;
use crate::workload::{BATCH, Workload};

pub fn size(settings: &Settings, report: &mut Report) -> Result<()> {
    for (name, limit) in [("paper", 4.0), ("poses", 28.0)] {
        let (mut work, mut bytes) = (format!("Stored for each message of `{name}`"), None);
        if let Some(path) = settings.file_named(name) {
            let workload = Workload::read(path)?;
            let race = Race::run(settings, 1, &job(settings, &workload, BATCH), &[SCENELOG])?;
            bytes = race.outcome(SCENELOG).and_then(Outcome::bytes_each);
            work += &format!(" ({})", grouped(workload.messages.len()));
        }
        report.work(&work, Unit::Bytes, bytes).against("A limit", limit, Target::AtMost(1.0));
    }
    Ok(())
}

pub fn compare(settings: &Settings, report: &mut Report) -> Result<()> {
    let field = [SCENELOG, SQLITE, REDB, FJALL, LORO, YRS, AUTOMERGE];
    if settings.files.is_empty() {
        report.work("Workload files", Unit::PerSecond, None).against("", None, Target::None);
        return Ok(());
    }
    let names = field.iter().map(|contestant| contestant.name);
    report.files.push(["Workload", "Measure"].into_iter().chain(names).map(String::from).collect());
    for path in &settings.files {
        let workload = Workload::read(path)?;
        let name = path.file_stem().unwrap_or_default().display();
        eprintln!(" {name}");
        let job = Job { sized: true, ..job(settings, &workload, BATCH) };
        let race = Race::run(settings, settings.slow_rounds(), &job, &field)?;

        let title = format!("`{name}`, {} messages", grouped(workload.messages.len()));
        let mut rates = vec![title, "Messages".into()];
        let mut sizes = vec![String::new(), "Stored for each".into()];
        for contestant in field {
            let absent = if settings.alone { "not run" } else { "no counterpart" };
            let rate = race.rate(contestant).map(|rate| Unit::PerSecond.show(rate));
            rates.push(race.label(rate.as_deref().unwrap_or(absent), contestant));
            let bytes = race.outcome(contestant).and_then(Outcome::bytes_each);
            let size = bytes.map(|bytes| race.label(&Unit::Bytes.show(bytes), contestant));
            sizes.push(size.unwrap_or_default());
        }
        report.files.extend([rates, sizes]);
    }
    Ok(())
}
