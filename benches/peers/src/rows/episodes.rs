//! Episodes and datasets, beside lerobot and ffmpeg. An episode has 30 rows a second.

use anyhow::Result;

use super::python::run;
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;

/// What `export_episodes.py` prints for `work`.
fn figures<const N: usize>(
    settings: &Settings,
    work: &str,
    sizes: [usize; 3],
) -> Result<[Option<f64>; N]> {
    let Some(python) = &settings.python else { return Ok([None; N]) };
    let [a, b, rounds] = sizes.map(|size| size.to_string());
    let printed = run(settings, python, "export_episodes.py", &[work, &a, &b, &rounds])?;
    Ok(std::array::from_fn(|at| printed.get(at).copied().filter(|figure| !figure.is_nan())))
}

/// lerobot would take half an hour over the longer one.
pub fn end(settings: &Settings, report: &mut Report) -> Result<()> {
    for (length, rows, has_peer) in [("a minute", 1800, true), ("ten minutes", 18_000, false)] {
        let sizes =
            [settings.size(rows), usize::from(has_peer && !settings.alone), settings.rounds()];
        let [ours, commit, lerobot] = figures(settings, "end", sizes)?;
        let work = format!("Ending an episode of {length} with two cameras");
        let work = report.work(&work, Unit::Seconds, ours);
        work.against("One durable `log`", commit);
        work.against("lerobot's `save_episode`", lerobot);
    }
    Ok(())
}

pub fn listing(settings: &Settings, report: &mut Report) -> Result<()> {
    for (stores, seconds) in [(50, 20), (50, 200), (500, 20)] {
        let sizes = [settings.size(stores), 30 * seconds, settings.rounds()];
        let [command, python] = figures(settings, "listing", sizes)?;
        let (episodes, stores) = (grouped(20 * sizes[0]), sizes[0]);
        let work = format!("`scenelog episodes`: {episodes} of {seconds} s, in {stores} stores");
        report.work(&work, Unit::Seconds, command).against("From Python", python);
    }
    Ok(())
}

pub fn rows_only(settings: &Settings, report: &mut Report) -> Result<()> {
    for episodes in [100, 1000].map(|count| settings.size(count)) {
        let [ours, lerobot, parquet] =
            figures(settings, "rows_only", [episodes, 600, settings.rounds()])?;
        let work = format!("{} episodes of 20 s without cameras, to LeRobot", grouped(episodes));
        let work = report.work(&work, Unit::Seconds, ours);
        work.against("lerobot's writer", lerobot);
        work.against("To Parquet", parquet);
    }
    Ok(())
}

/// Encoding is slow, so this is one round of short episodes.
pub fn cameras(settings: &Settings, report: &mut Report) -> Result<()> {
    for episodes in [10, 100].map(|count| settings.size(count)) {
        let [ours, memory, ffmpeg, its_memory] = figures(settings, "cameras", [episodes, 150, 1])?;
        let work = format!("{episodes} episodes of 5 s with two cameras, to LeRobot");
        report.work(&work, Unit::Seconds, ours).against("ffmpeg alone", ffmpeg);
        let work = format!("Exporting those {episodes}: peak memory, with ffmpeg's");
        report.work(&work, Unit::Bytes, memory).against("ffmpeg alone", its_memory);
    }
    Ok(())
}
