//! Recording from Python: camera frames and poses beside Rerun and MCAP, dicts, and a vuer app.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use scenelog::Store;

use super::command::output;
use super::scratch;
use crate::contestants::STORE;
use crate::measure::{interleave, median, timed};
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;
use crate::streams::POSES;
use crate::workload::Workload;

/// The numbers that one of the scripts beside `Cargo.toml` prints.
pub fn run(
    settings: &Settings,
    python: &Path,
    script: &str,
    arguments: &[&str],
) -> Result<Vec<f64>> {
    let (folder, mut command) = (scratch(settings)?, Command::new(python));
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(script));
    command.envs(settings.scenelog.iter().map(|binary| ("SCENELOG_COMMAND", binary)));
    let printed = String::from_utf8(output(command.args(arguments).arg(folder.path()))?)?;
    eprintln!("  {arguments:?}: {}", printed.trim());
    Ok(printed.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
}

/// The first numbers that a script prints, if there is a Python.
pub fn figures<const N: usize>(
    settings: &Settings,
    script: &str,
    sizes: &[usize],
) -> Result<[Option<f64>; N]> {
    let Some(python) = &settings.python else { return Ok([None; N]) };
    let sizes = Vec::from_iter(sizes.iter().map(usize::to_string));
    let printed = run(settings, python, script, &Vec::from_iter(sizes.iter().map(String::as_str)))?;
    ensure!(printed.len() >= N, "{script} printed {} numbers, not {N}", printed.len());
    Ok(std::array::from_fn(|index| Some(printed[index])))
}

/// The median time of each of `recorders`, the first `ours` of which are scenelog's.
fn race<const N: usize>(
    settings: &Settings,
    script: &str,
    (recorders, ours): ([&str; N], usize),
    sizes: &[usize],
) -> Result<[Option<f64>; N]> {
    let (mut seconds, sizes) = ([None; N], Vec::from_iter(sizes.iter().map(usize::to_string)));
    let Some(python) = &settings.python else { return Ok(seconds) };
    let field = &recorders[..if settings.alone { ours } else { N }];
    let samples = interleave(settings.rounds(), field, |recorder| {
        let arguments = [*recorder].into_iter().chain(sizes.iter().map(String::as_str));
        run(settings, python, script, &Vec::from_iter(arguments))
    })?;
    seconds.iter_mut().zip(samples).for_each(|(figure, all)| *figure = Some(median(all.concat())));
    Ok(seconds)
}

/// Each frame is different noise. scenelog syncs for each frame, or defers it. Rerun and MCAP write
/// a file with their default compression, and the benchmark syncs it once at the end.
pub fn camera(settings: &Settings, report: &mut Report) -> Result<()> {
    let (frames, recorders) = (settings.size(300), ["bytes", "numpy", "deferred", "rerun", "mcap"]);
    let [bytes, numpy, deferred, rerun, mcap] =
        race(settings, "record_frames.py", (recorders, 3), &[frames])?;
    let work = "A 640x480x3 frame from Python as a numpy array, each durable";
    report.work(work, Unit::Seconds, numpy).against("As bytes", bytes);
    for (how, ours) in [("each durable", bytes), ("deferred", deferred)] {
        let work = format!("Each of {frames} such frames as bytes, through close, {how}");
        let work = report.work(&work, Unit::Seconds, ours);
        work.against("Rerun, one sync at the end", rerun);
        work.against("MCAP, one sync at the end", mcap);
    }
    Ok(())
}

/// The larger recording is about 700 MB. Ten times that would not fit in memory twice.
pub fn jpegs(settings: &Settings, report: &mut Report) -> Result<()> {
    const MEASURES: [(&str, Unit); 3] = [
        ("given to system calls, over their size", Unit::Ratio),
        ("sent to the disk, over their size", Unit::Ratio),
        ("processor time for each", Unit::Seconds),
    ];
    for count in [1500, 15_000].map(|count| settings.size(count)) {
        let [costs @ .., series, table] =
            figures::<11>(settings, "record_jpegs.py", &[count, settings.slow_rounds()])?;
        let frames = format!("{} JPEG frames", grouped(count));
        let mcap = &costs[2 * MEASURES.len()..];
        for (how, ours) in ["deferred", "each durable"].iter().zip(costs.chunks(MEASURES.len())) {
            for (index, (measure, unit)) in MEASURES.into_iter().enumerate() {
                let work = report.work(&format!("{frames}, {how}: {measure}"), unit, ours[index]);
                work.against("MCAP, one sync at the end", mcap[index]);
            }
        }
        let work = format!("`series` of {frames}: peak memory, over what it returns");
        report.work(&work, Unit::Ratio, series);
        report.work(&format!("Streaming a table of {frames}: peak memory"), Unit::Bytes, table);
    }
    Ok(())
}

/// Both start from messages in memory, and are timed from open to close. Ten million dicts would
/// take about 10 GB.
pub fn dicts(settings: &Settings, report: &mut Report) -> Result<()> {
    for count in [100_000, 1_000_000].map(|count| settings.size(count)) {
        let workload = Workload::new((POSES.generate)(count))?;
        let from_python = || Ok(figures::<1>(settings, "append_dicts.py", &[count, 1])?[0]);
        let from_rust = || {
            let (folder, messages) = (scratch(settings)?, workload.messages.clone());
            let path = folder.path().join(STORE);
            let ((), seconds) = timed(|| {
                let store = Store::open(&path)?;
                store.append_stream(messages.into_iter().map(Ok))?;
                store.close()
            })?;
            workload.check_store(&Store::open_read_only(&path)?)?;
            Ok(Some(seconds))
        };
        let ways: [&dyn Fn() -> Result<Option<f64>>; 2] = [&from_python, &from_rust];
        let samples = interleave(settings.slow_rounds(), &ways, |way| way())?;
        let [python, rust] = [0, 1]
            .map(|side| samples[side][0].map(|_| median(samples[side].iter().flatten().copied())));
        let work = format!("`append_stream` of {} dicts from Python", grouped(count));
        report.work(&work, Unit::Seconds, python).against("The same poses from Rust", rust);
    }
    Ok(())
}

/// scenelog builds two operations for each pose, and applies them. MCAP takes a message for each
/// pose, as the arrays' bytes or as JSON, and Rerun takes a `Transform3D`. Both sync once, at the
/// end.
pub fn control_loop(settings: &Settings, report: &mut Report) -> Result<()> {
    let recorders = ["deferred", "durable", "mcap-bytes", "mcap-json", "rerun"];
    for (ticks, poses) in [(5000, 15), (1000, 150)] {
        let [deferred, durable, bytes, json, rerun] =
            race(settings, "record_poses.py", (recorders, 2), &[settings.size(ticks), poses])?;
        let work = format!("A tick of {poses} numpy poses from Python, deferred, through close");
        let work = report.work(&work, Unit::Seconds, deferred);
        work.against("MCAP, raw bytes, one sync at the end", bytes);
        work.against("MCAP, JSON, one sync at the end", json);
        work.against("Rerun, one sync at the end", rerun);
        work.against("Each tick durable", durable);
    }
    Ok(())
}

/// MCAP takes a message for each pose, as the arrays' bytes, and syncs once.
pub fn log(settings: &Settings, report: &mut Report) -> Result<()> {
    let recorders = ["log", "log-client", "log-each", "log-each-client", "mcap-bytes"];
    for ticks in [5000, 50_000].map(|ticks| settings.size(ticks)) {
        let [ours @ .., mcap] = race(settings, "record_poses.py", (recorders, 4), &[ticks, 15])?;
        for (calls, ours) in ["in one call", "in a call each"].iter().zip(ours.chunks(2)) {
            let work = format!(
                "`log` of 15 numpy poses {calls}, deferred, {} times through close",
                grouped(ticks)
            );
            let work = report.work(&work, Unit::Seconds, ours[0]);
            work.against("From a second process", ours[1]);
            work.against("MCAP, raw bytes, one sync at the end", mcap);
        }
    }
    Ok(())
}

pub fn processes(settings: &Settings, report: &mut Report) -> Result<()> {
    let sizes = [settings.size(2000), settings.slow_rounds()];
    let [lone, owner, client, crowd, sqlite, idle, busy] =
        figures(settings, "write_together.py", &sizes)?;
    let work = report.work("A durable commit from a second process", Unit::Seconds, client);
    work.against("From the owner", owner);
    work.against("From a lone writer", lone);
    report
        .work("16 processes, each commit durable", Unit::PerSecond, crowd)
        .against("SQLite", sqlite);
    let work = report.work(
        "From the owner's kill to another's next commit, with a full journal",
        Unit::Seconds,
        busy,
    );
    work.against("With an empty one", idle);
    Ok(())
}

pub fn rig(settings: &Settings, report: &mut Report) -> Result<()> {
    let [share, bare, growth, slowest] = figures(settings, "record_rig.py", &[settings.size(600)])?;
    let work =
        report.work("A rig in two processes for ten minutes: cores in use", Unit::Ratio, share);
    work.against("With nothing stored", bare);
    report.work("Its peak memory in the last third, over that in the middle", Unit::Ratio, growth);
    report.work("Its `log(wait=False)`, p99", Unit::Seconds, slowest);
    Ok(())
}

/// The recorder's own threads are not counted.
pub fn recorder(settings: &Settings, report: &mut Report) -> Result<()> {
    for (kind, size, what) in [
        ("poses", "15", "an update of 15 poses"),
        ("poses", "150", "an update of 150 poses"),
        ("image", "100000", "a 100 kB image"),
        ("image", "1000000", "a 1 MB image"),
    ] {
        let count = settings.size(1000).to_string();
        let sample = |python| run(settings, python, "record_events.py", &[kind, size, &count]);
        let samples = (0..settings.slow_rounds()).flat_map(|_| settings.python.as_deref());
        let samples = samples.map(sample).collect::<Result<Vec<_>>>()?;
        let [ours, vuers] = [0, 1]
            .map(|index| (!samples.is_empty()).then(|| median(samples.iter().map(|s| s[index]))));
        let work = format!("The recorder's time on the event loop, for {what}");
        let work = report.work(&work, Unit::Seconds, ours);
        work.against("vuer, to serialise and send it", vuers);
    }
    Ok(())
}
