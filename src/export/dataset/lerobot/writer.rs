//! [`Writer`]: writes some episodes into the files with one number.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, StringArray, StructArray};
use arrow_schema::Field;

use super::feature::{Content, Feature, SAMPLED_PIXELS, convert, floats};
use super::meta::{Layout, numbered, write_rows};
use super::stats::{Stats, merge};
use super::video::Video;
use crate::Value;
use crate::error::{Error, Result};
use crate::export::dataset::arrays;
use crate::export::dataset::image::{Geometry, Image};
use crate::export::dataset::output::{Output, ParquetFile};
use crate::export::dataset::plan::{Plan, Planned};
use crate::query::columns::cells::Cells;

const NO_NULLS: &str = "a value is missing, and LeRobot has no nulls";

/// Some pixels of a frame, other ones in each row.
fn some_pixels(data: &[u8], frame: Geometry, row: u64) -> impl Iterator<Item = &[u8]> {
    let count = frame.height * frame.width;
    let (size, step) = (data.len() / count, count.div_ceil(SAMPLED_PIXELS) | 1);
    data.chunks_exact(size).skip(row as usize % step).step_by(step)
}

pub(super) struct Writer<'a> {
    plan: &'a Plan<'a>,
    layout: &'a Layout<'a>,
    /// The episode under way, and its statistics for each feature that has them.
    own: &'a Planned,
    stats: Vec<Option<Stats>>,
    /// Each with the index of its feature.
    videos: Vec<(usize, Video)>,
}

impl<'a> Writer<'a> {
    /// Returns the statistics of `episodes`, which must be some.
    pub(super) fn write(
        (plan, layout, output): (&'a Plan, &'a Layout, &Output),
        number: u64,
        episodes: &'a [Planned],
    ) -> Result<Vec<Option<Stats>>> {
        let file = |folder| ParquetFile::new(output, &numbered(folder, number, "parquet"));
        let (mut data, mut listed, mut all) =
            (file("data")?, Vec::new(), layout.stats(plan.rows()));
        let mut writer =
            Self { plan, layout, own: &episodes[0], stats: Vec::new(), videos: Vec::new() };
        for (at, Feature { name, content }) in layout.features.iter().enumerate() {
            if let Content::Video(frame, encoder) = content {
                let name = numbered(&format!("videos/{name}"), number, "mp4");
                writer.videos.push((at, Video::new((output, &name), encoder, *frame, layout.fps)?));
            }
        }
        for own in episodes {
            (writer.own, writer.stats) = (own, layout.stats(own.rows.end - own.rows.start));
            plan.read(own, |rows, _, cells| writer.add(rows, cells, &mut data))?;
            // As in LeRobot's own files, for readers that fetch one episode.
            data.end_row_group()?;
            listed.push(layout.row(own, (number, episodes[0].rows.start), &writer.stats));
            merge(&mut all, &writer.stats);
        }
        writer.videos.iter_mut().for_each(|(_, video)| video.end());
        data.finish()?;
        let mut meta = file("meta/episodes")?;
        write_rows(&mut meta, &listed)?;
        meta.finish()?;
        writer.videos.into_iter().try_for_each(|(_, video)| video.finish()).map(|()| all)
    }

    fn count(&mut self, at: usize, row: u64, numbers: &[f64]) {
        if let Some((stats, (vectors, _))) =
            self.stats[at].as_mut().zip(self.layout.features[at].vectors())
        {
            stats.add(numbers, (self.own.rows.start + row).wrapping_mul(vectors));
        }
    }

    fn fault(&self, at: usize, row: u64) -> impl Fn(String) -> Error + use<'a> {
        let Self { plan, own, .. } = *self;
        move |cause| plan.fault_in_row(own, at, row, cause)
    }

    /// The frames as LeRobot's images, which are structs of a file's bytes and a path.
    fn depth(
        &mut self,
        at: usize,
        first: u64,
        frames: &[Value],
        frame: Geometry,
    ) -> Result<ArrayRef> {
        for (row, value) in (first..).zip(frames) {
            let pixels = Image::like(value, frame)
                .and_then(|it| it.pixels())
                .map_err(self.fault(at, row))?;
            let some = Vec::from_iter(some_pixels(&pixels.data, frame, row).flatten().copied());
            let mut numbers = floats(frame.dtype, &some);
            numbers.retain(|number| number.is_finite());
            self.count(at, row, &numbers);
        }
        let files = arrays::of_frames(frames, frame);
        let files = files.map_err(|(row, cause)| self.fault(at, first + row as u64)(cause))?;
        let paths: ArrayRef = Arc::new(StringArray::new_null(frames.len()));
        let field =
            |(name, it): (_, ArrayRef)| (Field::new(name, it.data_type().clone(), true).into(), it);
        Ok(Arc::new(StructArray::from(Vec::from([("bytes", files), ("path", paths)].map(field)))))
    }

    /// The cameras take turns, so that their encoders all have work.
    fn encode(&mut self, rows: Range<u64>, cameras: &[(Geometry, Vec<Value>)]) -> Result<()> {
        for (index, row) in rows.enumerate() {
            for (number, (frame, values)) in cameras.iter().enumerate() {
                let pixels = Image::like(&values[index], *frame).and_then(|image| image.pixels());
                let (at, video) = &mut self.videos[number];
                let fault = |cause| self.plan.fault_in_row(self.own, *at, row, cause);
                let (rgb, at) = (pixels.map_err(fault)?.into_rgb(), *at);
                video.write(&rgb)?;
                let some =
                    some_pixels(&rgb, *frame, row).flatten().map(|it| f64::from(*it) / 255.0);
                self.count(at, row, &Vec::from_iter(some));
                self.plan.advance(0)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, rows: Range<u64>, cells: Vec<Cells>, file: &mut ParquetFile) -> Result<()> {
        let (Self { plan, own, layout, .. }, first) = (&*self, rows.start);
        let (plan, own, layout, count) = (*plan, *own, *layout, cells.len());
        let (mut columns, mut cameras) = (Vec::new(), Vec::new());
        for (at, (feature, cells)) in layout.features.iter().zip(cells).enumerate() {
            let fault = |cause| plan.fault(own, at, cause);
            let array = match &feature.content {
                _ if !cells.nulls.is_empty() => return Err(fault(NO_NULLS.into())),
                Content::Numbers { dtype, shape, .. } => {
                    let (array, numbers) = convert(cells, *dtype, shape).map_err(fault)?;
                    self.count(at, first, &numbers);
                    array
                }
                Content::Text => arrays::of_cells(cells)?,
                Content::Depth(frame) => self.depth(at, first, &cells.into_values(), *frame)?,
                Content::Video(frame, _) => {
                    cameras.push((*frame, cells.into_values()));
                    continue;
                }
            };
            columns.push(array);
        }
        self.encode(rows.clone(), &cameras)?;

        // These are in the order of `OWN_FEATURES`.
        let seconds =
            Vec::from_iter(rows.clone().map(|row| (row as f64 / layout.fps as f64) as f32));
        self.count(count, first, &Vec::from_iter(seconds.iter().copied().map(f64::from)));
        columns.push(Arc::new(Float32Array::from(seconds)));
        for (at, (start, step)) in (count + 1..).zip([
            (0, 1),
            (own.number, 0),
            (own.rows.start, 1),
            (layout.task_of(own), 0),
        ]) {
            let numbers = || rows.clone().map(|row| start + step * row);
            self.count(at, first, &Vec::from_iter(numbers().map(|number| number as f64)));
            columns.push(arrays::of_integers(numbers()));
        }
        let stored = layout.features.iter().filter(|it| !matches!(it.content, Content::Video(..)));
        file.write(stored.map(|feature| &*feature.name).zip(columns))
    }
}
