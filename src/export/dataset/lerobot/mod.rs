//! A dataset as LeRobotDataset v3.0.
//!
//! Each column is a `feature`, which `meta` describes. A `writer` puts some episodes into files that
//! share a number: one of their rows, a `video` for each camera, and one that lists them with their
//! `stats`.

mod feature;
mod meta;
mod stats;
mod video;
mod writer;

use self::meta::Layout;
use self::writer::Writer;
use super::output::Output;
use super::plan::Plan;
use crate::error::Result;
use crate::platform::parallel::{all_cores, map_on};

/// A video takes no more episodes after this. LeRobot finds a frame by a float32, within 0.1 ms.
const VIDEO_SECONDS: u64 = 240;

/// Returns any warning.
pub(super) fn write(plan: &Plan, output: &Output) -> Result<Option<String>> {
    let (layout, rows) = (Layout::new(plan)?, plan.rows_for_a_file(|kind| !kind.is_camera()));
    let (threads, rows) = match layout.cameras().count() {
        0 => (all_cores(), rows),
        cameras => {
            // An encoder keeps nearly two cores busy, and takes much memory.
            let threads = (all_cores() / 2).max(2).div_ceil(cameras);
            let share = plan.rows() / (2 * threads as u64 - 1);
            (threads, rows.min(VIDEO_SECONDS * layout.fps).min(share))
        }
    };
    let write = |&(number, episodes): &_| Writer::write((plan, &layout, output), number, episodes);
    let mut all = layout.stats(plan.rows());
    map_on(threads, &plan.files(rows), write)?
        .into_iter()
        .for_each(|own| stats::merge(&mut all, &own));
    layout.finish(plan, output, &all)
}
