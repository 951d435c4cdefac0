//! Vertices and their colours, as the records of a point cloud.

use foxglove::bytes::Bytes;
use foxglove::messages::packed_element_field::NumericType;
use foxglove::messages::{PackedElementField, PointCloud};
use glam::DVec3;

use super::part::pose_message;
use crate::export::mcap::arrays::{bytes_of, color_factor, numbers, tensor_of};
use crate::export::mcap::clock::LogTime;
use crate::export::mcap::file::File;
use crate::export::mcap::pose::{Distortion, Pose};
use crate::export::mcap::samples::Track;
use crate::export::mcap::topics::Kind;
use crate::export::mcap::values::Held;
use crate::export::mcap::values::view::View;
use crate::{Dtype, Result, Tensor, Value};

/// Some values, and how they lie in the bytes that were made of them.
pub(super) type Views<'a> = Vec<(&'a Value, View)>;

/// Each record has three or four floats, and then four bytes of colour if there are colours.
#[derive(Default)]
pub(in crate::export::mcap) struct Points<'a> {
    pub(super) data: Bytes,
    pub(super) count: usize,
    pub(super) stride: usize,
    /// Where in a record the colour is.
    pub(super) color_offset: Option<usize>,
    /// The values that `data` holds.
    pub(super) views: Views<'a>,
}

/// An array, or one of vuer's buffers, which are bytes of the type `flat`.
pub(super) fn buffer(value: &Value, flat: Dtype) -> Option<Tensor> {
    match value {
        Value::Bytes(data) => Tensor::new(flat, &[data.len() / flat.size()], data.clone()).ok(),
        Value::Null => None,
        _ => tensor_of(value),
    }
}

/// How `tensor` will lie in records, but for their stride. A fourth column is an intensity or an opacity.
fn rows_of(tensor: &Tensor, stored: Dtype) -> Option<View> {
    let length = tensor.data().len() / tensor.dtype().size();
    let columns = if let [_, .., columns] = *tensor.shape() { columns } else { 3 };
    let view = View::of_elements(length, tensor.dtype(), stored);
    (matches!(columns, 3 | 4) && length.is_multiple_of(columns))
        .then(|| View { shape: [1, length / columns, columns], ..view })
}

impl<'a> Points<'a> {
    /// `None` if the vertices cannot be read. A cloud has no scale, so `distortion` moves its points.
    pub(in crate::export::mcap) fn new(
        vertices: &'a Value,
        colors: &'a Value,
        distortion: Distortion,
    ) -> Option<Self> {
        let places = buffer(vertices, Dtype::Float16)?;
        let view = rows_of(&places, Dtype::Float32)?;
        let [_, count, columns] = view.shape;
        let levels = buffer(colors, Dtype::Uint8).and_then(|levels| {
            let mut view = rows_of(&levels, Dtype::Uint8).filter(|view| view.shape[1] == count)?;
            view.offset = 4 * columns;
            view.factor = color_factor(&levels).unwrap_or(1.0);
            Some((levels, view))
        });
        let color_offset = levels.as_ref().map(|(_, view)| view.offset);
        let stride = 4 * (columns + usize::from(levels.is_some()));

        let (mut data, mut views) = (vec![u8::MAX; count * stride], Vec::new());
        let colored = levels.map(|(levels, view)| (colors, levels, view));
        for (value, tensor, mut view) in [(vertices, places, view)].into_iter().chain(colored) {
            let (converted, row) =
                (view.convert(tensor.data()), view.shape[2] * view.stored.size());
            for (record, row) in data.chunks_exact_mut(stride).zip(converted.chunks_exact(row)) {
                record[view.offset..][..row.len()].copy_from_slice(row);
            }
            view.strides[1] = stride;
            views.push((value, view));
        }
        if !distortion.is_near(&Distortion::default()) {
            for record in data.chunks_exact_mut(stride) {
                let moved = distortion.apply(point_in(record)).to_array();
                record[..12].copy_from_slice(&bytes_of(moved.into_iter(), Dtype::Float32));
            }
        }
        Some(Self { data: data.into(), count, stride, color_offset, views })
    }
}

pub(super) fn point_in(record: &[u8]) -> DVec3 {
    let mut numbers = numbers(record, Dtype::Float32);
    [0; 3].map(|_| numbers.next().unwrap_or_default()).into()
}

pub(in crate::export::mcap) fn write_cloud(
    file: &mut File,
    at: LogTime,
    (key, path): Track,
    frame_id: String,
    points: &Points,
) -> Result<()> {
    let Some(topic) = file.topic(Kind::Points, key, path) else { return Ok(()) };
    let field = |name: &str, offset: usize, of: NumericType| PackedElementField {
        name: name.into(),
        offset: offset as u32,
        r#type: of.into(),
    };
    // Even an empty cloud needs its coordinates.
    let stride = points.stride.max(12);
    let floats =
        (0..points.color_offset.unwrap_or(stride)).step_by(4).zip(["x", "y", "z", "intensity"]);
    let levels = points
        .color_offset
        .into_iter()
        .flat_map(|at| (at..).zip(["red", "green", "blue", "alpha"]));
    let floats = floats.map(|(offset, name)| field(name, offset, NumericType::Float32));
    let cloud = PointCloud {
        timestamp: at.timestamp(),
        frame_id,
        pose: pose_message(Pose::default()),
        point_stride: stride as u32,
        fields: floats
            .chain(levels.map(|(at, name)| field(name, at, NumericType::Uint8)))
            .collect(),
        data: points.data.clone(),
    };
    file.protobuf(&topic, at, &cloud)?;
    let held = points.views.iter();
    let held = held.map(|(value, view)| Held { value, field: &points.data, view: view.clone() });
    file.locate(&topic, at, held)
}
