//! Recording camera frames from Python, beside Rerun and MCAP.

use std::process::Command;

use anyhow::Result;

use super::command::output;
use super::scratch;
use crate::measure::{interleave, median};
use crate::report::{Report, Target, Unit};
use crate::settings::Settings;

/// The names that `record_frames.py` has for them.
const RECORDERS: [&str; 5] = ["bytes", "numpy", "deferred", "rerun", "mcap"];

pub fn from_python(settings: &Settings, report: &mut Report) -> Result<()> {
    let (frames, recorders) =
        (settings.size(300), &RECORDERS[..if settings.alone { 3 } else { 5 }]);
    let mut seconds = [None; RECORDERS.len()];
    if let Some(python) = &settings.python {
        let samples = interleave(settings.rounds(), recorders, |recorder| {
            let (folder, mut command) = (scratch(settings)?, Command::new(python));
            command.args(["-c", include_str!("../../record_frames.py"), recorder]);
            command.arg(frames.to_string()).arg(folder.path());
            let each: f64 = serde_json::from_slice(&output(&mut command)?)?;
            eprintln!("  {recorder}: {}", Unit::Seconds.show(each));
            Ok(each)
        })?;
        seconds.iter_mut().zip(samples).for_each(|(figure, all)| *figure = Some(median(all)));
    }
    let [bytes, numpy, deferred, rerun, mcap] = seconds;
    let work = "A 640x480x3 frame from Python as a numpy array, each durable";
    report.work(work, Unit::Seconds, numpy).against("As bytes", bytes, Target::AtMost(1.5));
    for (how, ours) in [("each durable", bytes), ("deferred", deferred)] {
        let work = format!("Each of {frames} such frames as bytes, through close, {how}");
        let mut work = report.work(&work, Unit::Seconds, ours);
        work.against("Rerun, one sync at the end", rerun, Target::AtMost(2.0));
        work.against("MCAP, one sync at the end", mcap, Target::AtMost(2.0));
    }
    Ok(())
}
