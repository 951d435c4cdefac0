//! A dataset as LeRobotDataset v3.0.
//!
//! Each column is a `feature`, which `meta` describes. An `episode`'s rows go into a data file, its
//! cameras into a `video` each, and its `stats` into the file of episodes with the same number.

mod episode;
mod feature;
mod meta;
mod stats;
mod video;

use self::episode::EpisodeWriter;
use self::meta::{Layout, numbered, write_rows};
use self::stats::Stats;
use super::output::{Output, ParquetFile};
use super::plan::{LEAST_FILE_BYTES, Plan};
use crate::error::{Error, Result};
use crate::platform::parallel::{all_cores, map_on};

fn merge(all: &mut [Option<Stats>], other: &[Option<Stats>]) {
    all.iter_mut().flatten().zip(other.iter().flatten()).for_each(|(all, other)| all.merge(other));
}

/// Returns any warning.
pub(super) fn write(plan: &Plan, output: &Output) -> Result<Option<String>> {
    let layout = Layout::new(plan)?;
    let no_stats = || Vec::from_iter(layout.features.iter().map(|it| it.stats(plan.rows())));
    let (threads, least_bytes) = match layout.cameras().count() {
        0 => (all_cores(), LEAST_FILE_BYTES),
        // An encoder keeps nearly two cores busy, and takes much memory.
        cameras => ((all_cores() / 2).max(2).div_ceil(cameras), 0),
    };
    let of_files = map_on(threads, &plan.files(least_bytes), |&(number, episodes)| {
        let file = |folder| ParquetFile::new(output, &numbered(folder, number, "parquet"));
        let (mut data, mut rows, mut stats) = (file("data")?, Vec::new(), no_stats());
        for own in episodes {
            let own_stats = EpisodeWriter::write((plan, &layout, output), own, &mut data)?;
            rows.push(layout.row(own, number, &own_stats));
            merge(&mut stats, &own_stats);
        }
        data.finish()?;
        let mut meta = file("meta/episodes")?;
        write_rows(&mut meta, &rows)?;
        meta.finish()?;
        Ok::<_, Error>(stats)
    })?;
    let mut stats = no_stats();
    of_files.into_iter().for_each(|own| merge(&mut stats, &own));
    layout.finish(plan, output, &stats)
}
