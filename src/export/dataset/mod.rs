//! Datasets for training, from the episodes of any number of stores.
//!
//! The `plan` has a `survey` of every chosen episode, which reads no values and finds most faults
//! before anything is written. It gives each column its `kind`, and shares the episodes out among files.
//! `parquet` or `lerobot` then writes those files side by side, into an `output` that appears whole.

mod arrays;
mod image;
mod kind;
mod lerobot;
mod options;
mod output;
mod parquet;
mod plan;
mod report;
mod stores;
mod survey;

use std::path::Path;

pub use self::options::{DatasetFormat, DatasetOptions};
use self::output::Output;
use self::plan::Plan;
pub use self::report::{DatasetReport, Gap, LeftOut};
use crate::Column;
#[cfg(doc)]
use crate::Error;
use crate::error::Result;

/// Writes the episodes of the stores at `paths` to a new folder, whole or not at all. It has a table
/// of `columns` for each episode, in the order of the paths. Writers go on meanwhile.
///
/// An episode's rows begin once each stream has a sample of that episode. One in which a stream pauses
/// or stops is left out, and the report names it. `docs/episodes.md` has the rules.
///
/// ```
/// use scenelog::{Column, CommitOptions, DatasetFormat, DatasetOptions, Store};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let (path, out) = (folder.path().join("rig.scenelog"), folder.path().join("dataset"));
/// let robot = Store::open(&path)?.session("robot")?;
/// let id = robot.begin_episode([("task", "reach")], CommitOptions::new())?;
/// for tick in (0..100).map(f64::from) {
///     robot.log_deferred("arm", [("q", [tick, 0.0])], CommitOptions::new().timestamp(tick * 10.0))?;
/// }
/// robot.end_episode(&id, CommitOptions::new())?;
///
/// let options = DatasetOptions::new(30.0).format(DatasetFormat::LeRobot);
/// let report = scenelog::export_dataset([path], out, &[Column::new("action", "arm", "q")], &options)?;
/// assert_eq!((report.episodes, report.rows), (1, 30));
/// # Ok::<(), scenelog::Error>(())
/// ```
///
/// # Errors
/// [`Malformed`](Error::Malformed), which names the store, the episode and the column, if a shape
/// changes, an image does not decode, clocks do not overlap, or no episode is left. [`Io`](Error::Io)
/// if `destination` exists, the disk is full, or `ffmpeg` is missing or fails. Or as
/// [`Store::open_read_only`](crate::Store::open_read_only).
pub fn export_dataset(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    destination: impl AsRef<Path>,
    columns: &[Column],
    options: &DatasetOptions,
) -> Result<DatasetReport> {
    options.check(columns)?;
    let output = Output::new(options.disk.clone(), destination.as_ref())?;
    let paths = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
    let (plan, mut report) = Plan::new(paths, columns, options)?;
    match options.format {
        DatasetFormat::Parquet => parquet::write(&plan, &output)?,
        DatasetFormat::LeRobot => report.warnings.extend(lerobot::write(&plan, &output)?),
    }
    output.publish().map(|()| report)
}
