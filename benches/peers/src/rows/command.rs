//! `scenelog append` against vuer, on the same file.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use scenelog::{DictForm, Message, Store};
use serde::Deserialize;

use super::race::with_share;
use super::scratch;
use crate::contestants::{Outcome, STORE};
use crate::measure::{interleave, median, timed};
use crate::plain::Property;
use crate::report::{Report, Unit};
use crate::settings::Settings;
use crate::streams::POSES;
use crate::workload::Workload;

type Run = fn(&Settings, &Path, &Path, &Workload) -> Result<Outcome>;

/// Times the whole `scenelog append` process, against vuer's `json.loads`, `from_dict` and
/// `receive` of each line. Python's start and imports are not counted, and vuer stores nothing.
pub fn against_vuer(settings: &Settings, report: &mut Report) -> Result<()> {
    let python = settings.python.as_deref().filter(|_| !settings.alone);
    let programs = [(settings.scenelog.as_deref(), append as Run), (python, receive)];
    let workload = Workload::new((POSES.generate)(settings.size(POSES.length)))?;
    let folder = scratch(settings)?;
    let file = folder.path().join("poses.jsonl");
    write_lines(&file, &workload.messages)?;
    let samples = interleave(settings.slow_rounds(), &programs, |(program, run)| {
        program.map(|program| run(settings, program, &file, &workload)).transpose()
    })?;
    let [ours, theirs] = [0, 1].map(|side| {
        samples[side][0].map(|_| median(samples[side].iter().flatten().map(Outcome::rate)))
    });
    let all = workload.messages.len();
    let done = samples[1].iter().flatten().map(|outcome| outcome.messages).min().unwrap_or(all);
    let work = report.work("`scenelog append` of `poses`", Unit::PerSecond, ours);
    work.against(&with_share("vuer 0.1.6, in memory", done, all), theirs);
    Ok(())
}

/// Writes JSON Lines, and syncs them so that no sample waits for that.
pub fn write_lines(path: &Path, messages: &[Message]) -> Result<()> {
    let mut out = BufWriter::new(std::fs::File::create(path)?);
    messages.iter().try_for_each(|message| writeln!(out, "{}", message.to_json()))?;
    Ok(out.into_inner()?.sync_all()?)
}

fn append(settings: &Settings, binary: &Path, file: &Path, workload: &Workload) -> Result<Outcome> {
    let folder = scratch(settings)?;
    let store = folder.path().join(STORE);
    let (_, seconds) = timed(|| output(Command::new(binary).arg("append").arg(&store).arg(file)))?;
    workload.check_store(&Store::open_read_only(&store)?)?;
    eprintln!("  scenelog: {}", Unit::Seconds.show(seconds));
    Ok(Outcome { messages: workload.messages.len(), seconds, bytes: None })
}

fn receive(
    settings: &Settings,
    python: &Path,
    file: &Path,
    workload: &Workload,
) -> Result<Outcome> {
    #[derive(Deserialize)]
    struct Received {
        messages: usize,
        seconds: f64,
        properties: Vec<((String, String), Property)>,
    }
    let mut command = Command::new(python);
    command.args(["-c", include_str!("../../vuer_receive.py")]).arg(file);
    command.arg(settings.time_box(6).as_secs_f64().to_string());
    let Received { messages, seconds, properties } =
        serde_json::from_slice(&output(&mut command)?)?;
    workload.check_scene(&properties.into_iter().collect(), messages).context("vuer")?;
    eprintln!("  vuer: {} for {messages}", Unit::Seconds.show(seconds));
    Ok(Outcome { messages, seconds, bytes: None })
}

pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed: {}", complaint.trim());
    Ok(output.stdout)
}
