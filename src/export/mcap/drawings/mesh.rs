//! A `TriMesh` as a binary glTF model, which takes a quarter of the bytes of Foxglove's triangles.

use glam::DVec3;

use super::points::{Points, Views, buffer, point_in};
use crate::export::mcap::arrays::numbers;
use crate::export::mcap::pose::Distortion;
use crate::export::mcap::values::view::View;
use crate::{Dtype, Value};

/// The file, and how the arrays lie in it. `None` unless they make triangles.
pub(super) fn glb([vertices, colors, faces]: &[Value; 3]) -> Option<(Vec<u8>, Views<'_>)> {
    let Points { data, count, stride, color_offset, mut views } =
        Points::new(vertices, colors, Distortion::default())?;
    let corners = buffer(faces, Dtype::Uint32)?;
    let corner_count = corners.data().len() / corners.dtype().size();
    let is_vertex = |index: f64| (0.0..count as f64).contains(&index);
    if corner_count == 0
        || corner_count % 3 != 0
        || !numbers(corners.data(), corners.dtype()).all(is_vertex)
    {
        return None;
    }
    let view = View::of_elements(corner_count, corners.dtype(), Dtype::Uint32);
    let indices = view.convert(corners.data());
    let finite = data.chunks_exact(stride).map(point_in).filter(|point| point.is_finite());
    let (min, max) =
        finite.fold((DVec3::MAX, DVec3::MIN), |(min, max), it| (min.min(it), max.max(it)));

    // The numbers are glTF's codes for a float, an unsigned integer and an unsigned byte.
    let (attribute, accessor) = color_offset.map_or_else(Default::default, |offset| {
        let fields = r#""componentType":5121,"normalized":true,"type":"VEC3""#;
        (
            r#","COLOR_0":2"#,
            format!(r#",{{"bufferView":0,"byteOffset":{offset},"count":{count},{fields}}}"#),
        )
    });
    let (split, rest) = (data.len(), indices.len());
    let mut json = format!(
        r#"{{"asset":{{"version":"2.0"}},"scene":0,"scenes":[{{"nodes":[0]}}],"nodes":[{{"mesh":0}}],
"meshes":[{{"primitives":[{{"attributes":{{"POSITION":0{attribute}}},"indices":1,"material":0}}]}}],
"materials":[{{"doubleSided":true,"pbrMetallicRoughness":{{"metallicFactor":0}}}}],
"accessors":[{{"bufferView":0,"componentType":5126,"type":"VEC3","count":{count},"min":{:?},"max":{:?}}},
{{"bufferView":1,"componentType":5125,"type":"SCALAR","count":{corner_count}}}{accessor}],
"bufferViews":[{{"buffer":0,"byteLength":{split},"byteStride":{stride}}},
{{"buffer":0,"byteOffset":{split},"byteLength":{rest}}}],"buffers":[{{"byteLength":{}}}]}}"#,
        min.to_array(),
        max.to_array(),
        split + rest,
    )
    .into_bytes();
    json.resize(json.len().next_multiple_of(4), b' ');

    // The file has a header of 12 bytes, and each of its two chunks one of 8.
    let (start, word) = (12 + 8 + json.len() + 8, |number: usize| (number as u32).to_le_bytes());
    let header = [*b"glTF", word(2), word(start + split + rest), word(json.len()), *b"JSON"];
    let file =
        [header.as_flattened(), &json, &word(split + rest), b"BIN\0", &data, &indices].concat();
    views.push((faces, View { offset: split, ..view }));
    views.iter_mut().for_each(|(_, view)| view.offset += start);
    Some((file, views))
}
