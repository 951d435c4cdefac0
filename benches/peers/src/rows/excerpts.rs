//! Getting data back out: a trajectory, a table, a clip, an MCAP file, and the viewer.

use std::path::Path;

use anyhow::{Result, ensure};
use scenelog::{Operation, Store};

use super::python::figures;
use super::scratch;
use crate::contestants::STORE;
use crate::generate::Writer;
use crate::measure::{interleave, median, timed};
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;
use crate::workload::NODES;

/// How often each of the rare nodes is written.
const WRITES: [usize; 3] = [10, 100, 1000];
const CLIPPED: u64 = 10_000;

/// An hour at 100 Hz, and a tenth of it. Ten hours would take too long to write.
pub fn trajectory(settings: &Settings, report: &mut Report) -> Result<()> {
    for ticks in [36_000, 360_000].map(|ticks| settings.size(ticks)) {
        let [ours, open, command, pyarrow] =
            figures(settings, "read_series.py", &[ticks, settings.rounds()])?;
        let what = format!("one of 37 nodes, in {} messages", grouped(ticks));
        let work = report.work(&format!("`series` from Python: {what}"), Unit::Seconds, ours);
        work.against("pyarrow, from those three columns alone", pyarrow);
        work.against("On an open store", open);
        report.work(&format!("`scenelog series` as CSV: {what}"), Unit::Seconds, command);
    }
    Ok(())
}

pub fn table(settings: &Settings, report: &mut Report) -> Result<()> {
    for seconds in [360, 3600].map(|seconds| settings.size(seconds)) {
        let [ours, command, pandas, rerun] =
            figures(settings, "read_table.py", &[seconds, settings.slow_rounds()])?;
        for (how, ours) in
            [("`table` into pyarrow", ours), ("`scenelog table` as Parquet", command)]
        {
            let work = format!("{how}: {} s of 10 streams, at 30 Hz", grouped(seconds));
            let work = report.work(&work, Unit::Seconds, ours);
            work.against("pandas, `merge_asof` from Parquet", pandas);
            work.against("Rerun, a dataframe query", rerun);
        }
    }
    Ok(())
}

pub fn hand(settings: &Settings, report: &mut Report) -> Result<()> {
    for count in [10_000, 100_000].map(|count| settings.size(count)) {
        let [ours, mcap] = figures(settings, "read_hand.py", &[count, settings.rounds()])?;
        let work = format!("A hand's 400 floats inside a dict, from {} messages", grouped(count));
        report.work(&work, Unit::Seconds, ours).against("MCAP, that hand's raw bytes", mcap);
    }
    Ok(())
}

/// Poses of nodes at random, among which the rare nodes' are evenly spread.
fn fill(path: &Path, entries: usize) -> Result<()> {
    let (store, mut writer) = (Store::open(path)?, Writer::new("sim"));
    let keys = (0..NODES).map(|n| format!("n{n}")).chain(WRITES.map(|n| format!("rare{n}")));
    store.append(writer.message(keys.map(|key| Operation::node_insert(key, "Box"))))?;
    let mut random = fastrand::Rng::with_seed(1);
    store.append_stream((1..entries).map(|n| {
        let rare = (1..).zip(WRITES).find(|(offset, writes)| n % (entries / writes) == *offset);
        let key =
            rare.map_or_else(|| format!("n{}", random.usize(..NODES)), |r| format!("rare{}", r.1));
        let time = n as f64 * 0.001;
        Ok(writer.message([Operation::vector3_set(
            key,
            "position",
            [time.sin(), time.cos(), time],
        )]))
    }))?;
    Ok(store.close()?)
}

/// Each call is the first after an open. A clip is taken from the middle, and is durable.
pub fn rare_nodes_and_clips(settings: &Settings, report: &mut Report) -> Result<()> {
    let (folder, sizes) = (scratch(settings)?, [10_000_000, 1_000_000].map(|n| settings.size(n)));
    let paths = sizes.map(|entries| folder.path().join(entries.to_string()));
    paths.iter().zip(sizes).try_for_each(|(path, entries)| fill(path, entries))?;
    let mut compare = |work: String, call: &dyn Fn(&Store) -> Result<f64>| -> Result<()> {
        let samples = interleave(settings.rounds(), &paths, |p| call(&Store::open_read_only(p)?))?;
        let [long, short] = [0, 1].map(|side| median(samples[side].iter().copied()));
        let work = format!("{work}, in {} entries", grouped(sizes[0]));
        report.work(&work, Unit::Seconds, long).against("In a tenth as many", short);
        Ok(())
    };
    for writes in WRITES {
        compare(format!("`series` of a node with {} writes", grouped(writes)), &|store| {
            let series = || store.series(format!("rare{writes}"), "position", ..)?.collect();
            let (samples, seconds): (Vec<_>, _) = timed::<_, scenelog::Error>(series)?;
            ensure!(samples.len() == writes, "{} samples, not {writes}", samples.len());
            Ok(seconds)
        })?;
    }
    for count in [CLIPPED, 10 * CLIPPED].map(|count| settings.size(count as usize) as u64) {
        compare(format!("`clip` of {}", grouped(count as usize)), &|store| {
            let (spare, start) = (scratch(settings)?, store.position() / 2);
            let path = spare.path().join(STORE);
            let (_, seconds) = timed(|| store.clip(&path, start + 1..=start + count))?;
            let is_right = Store::open_read_only(path)?.graph() == store.graph_at(start + count)?;
            ensure!(is_right, "the clip ends in another scene");
            Ok(seconds)
        })?;
    }
    Ok(())
}

pub fn mcap(settings: &Settings, report: &mut Report) -> Result<()> {
    let ticks = settings.size(360_000);
    let [seconds, bytes, stored] = figures(settings, "export_mcap.py", &[ticks])?;
    let [tenth] = figures(settings, "export_mcap.py", &[ticks / 10])?;
    let work = format!("MCAP of {} messages that each move 37 nodes", grouped(ticks));
    let time = report.work(&format!("{work}: time"), Unit::Seconds, seconds);
    time.against("A tenth as many", tenth);
    let size = report.work(&format!("{work}: size"), Unit::Bytes, bytes);
    size.against("The store", stored);
    let length = settings.size(250);
    let [ratio] = figures(settings, "export_cameras.py", &[length])?;
    let work = format!("MCAP of a rig with {} JPEG frames, over the store", grouped(60 * length));
    report.work(&work, Unit::Ratio, ratio);
    Ok(())
}

pub fn viewer(settings: &Settings, report: &mut Report) -> Result<()> {
    let sizes =
        [("an hour", 360_000, 1), ("ten hours", 3_600_000, 1), ("two merged hours", 360_000, 2)];
    for (hours, entries, robots) in sizes {
        let mut tell = |work: &str, [usual, worst]: [Option<f64>; 2]| {
            for (which, milliseconds) in [("median", usual), ("slowest", worst)] {
                let seconds = milliseconds.map(|milliseconds| milliseconds / 1000.0);
                report.work(&format!("{work} {hours} at 100 Hz: {which}"), Unit::Seconds, seconds);
            }
        };
        let entries = settings.size(entries);
        tell(
            "A seek in the viewer, in",
            figures(settings, "view_seek.py", &[entries, robots, 300])?,
        );
        if robots == 1 {
            tell("A plot drawn in the viewer, of", figures(settings, "view_plot.py", &[entries])?);
        }
    }
    Ok(())
}
