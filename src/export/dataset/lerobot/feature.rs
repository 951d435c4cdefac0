//! [`Feature`]: a column as LeRobot has it.

use std::sync::Arc;

use arrow_array::{ArrayRef, FixedSizeListArray, Float32Array};
use arrow_schema::Field;

use super::video::{Encoder, PIXEL_FORMAT};
use crate::export::dataset::arrays;
use crate::export::dataset::image::Geometry;
use crate::export::dataset::kind::Kind;
use crate::query::columns::cells::{Cells, Data};
use crate::query::columns::types::Type;
use crate::value::elements::{bits_of, element};
use crate::{Dtype, Object, Value};

/// A policy takes these as floats, even if every number so far was whole.
const ALWAYS_FLOATS: [&str; 2] = ["action", "observation.state"];
/// The most dimensions that LeRobot's arrays have.
const MOST_DIMENSIONS: usize = 5;
/// A camera's name is that of a folder.
const LONGEST_NAME: usize = 200;
/// The statistics of an image take about this many pixels of each frame.
pub(super) const SAMPLED_PIXELS: usize = 512;

pub(super) struct Feature {
    pub(super) name: String,
    pub(super) content: Content,
}

pub(super) enum Content {
    /// A single number has the shape `[1]`.
    Numbers {
        dtype: Dtype,
        shape: Vec<usize>,
        names: Option<Vec<String>>,
    },
    Text,
    Video(Geometry, &'static Encoder),
    /// A file for each frame, in the data.
    Depth(Geometry),
}

/// The shape and the type of numbers, if `of` is of those.
fn numbers(of: &Type) -> Option<(Vec<usize>, Dtype)> {
    let (shape, Type::Number(dtype)) = of.shape() else { return None };
    Some((Option::<Vec<_>>::from_iter(shape).filter(|shape| !shape.contains(&0))?, *dtype))
}

/// The name of each number in a dict, such as `elbow` or `position.0`.
fn member_names(prefix: &str, of: &Type, names: &mut Vec<String>) -> Option<()> {
    let join = |own: &str| if prefix.is_empty() { own.into() } else { format!("{prefix}.{own}") };
    match of {
        Type::Object(members) if !members.is_empty() => {
            members.iter().try_for_each(|(name, own)| member_names(&join(name), own, names))?;
        }
        Type::Number(_) => names.push(prefix.into()),
        _ => names
            .extend((0..numbers(of)?.0.iter().product()).map(|at: usize| join(&at.to_string()))),
    }
    Some(())
}

impl Content {
    pub(super) fn scalar(dtype: Dtype) -> Self {
        Self::Numbers { dtype, shape: vec![1], names: None }
    }

    /// `given` has the names of its numbers, if the user has given any.
    pub(super) fn of_values(
        name: &str,
        of: &Type,
        given: Option<&Vec<String>>,
    ) -> Result<Self, String> {
        let mut members = Vec::new();
        let found = match of {
            Type::Text => return Ok(Self::Text),
            Type::Object(_) => {
                member_names("", of, &mut members).map(|()| (vec![members.len()], Dtype::Float32))
            }
            _ => numbers(of).filter(|(shape, _)| shape.len() <= MOST_DIMENSIONS),
        };
        let (shape, dtype) = found.ok_or_else(|| {
            let own = Kind::Values(of.clone()).describe();
            format!("LeRobot takes numbers, dicts of numbers, text or images, but this is {own}")
        })?;
        let dtype = match dtype {
            // This may be depth, which no image file that LeRobot reads could hold exactly.
            Dtype::Float64 if Geometry::of(Dtype::Float32, &shape).is_some() => dtype,
            Dtype::Float16 | Dtype::Float64 => Dtype::Float32,
            _ if ALWAYS_FLOATS.contains(&name) => Dtype::Float32,
            _ => dtype,
        };
        let shape = if shape.is_empty() { vec![1] } else { shape };
        let names = given.cloned().or((!members.is_empty()).then_some(members));
        match (names.as_ref().map(Vec::len), shape.iter().product::<usize>()) {
            (Some(names), count) if names != count => {
                Err(format!("it has {count} numbers, but {names} names were given"))
            }
            _ => Ok(Self::Numbers { dtype, shape, names }),
        }
    }
}

impl Feature {
    /// An image gets the prefix by which policies find cameras.
    pub(super) fn new(name: &str, content: Content) -> Result<Self, String> {
        let is_image = matches!(content, Content::Video(..) | Content::Depth(_));
        let has_prefix = !is_image || name.starts_with("observation.");
        let name = if has_prefix { name.into() } else { format!("observation.images.{name}") };
        let is_plain = |c: char| c.is_alphanumeric() || "._- ".contains(c);
        if name.contains('/') {
            return Err("LeRobot takes no `/` in a name".into());
        }
        if is_image
            && (name.len() > LONGEST_NAME
                || !name.chars().all(is_plain)
                || name.ends_with(['.', ' ']))
        {
            return Err(format!(
                "a camera's name becomes a folder's, so give it up to {LONGEST_NAME} bytes of letters, \
                 digits, `.`, `_` and `-`"
            ));
        }
        Ok(Self { name, content })
    }

    pub(super) fn is_image(&self) -> bool {
        matches!(self.content, Content::Video(..) | Content::Depth(_))
    }

    /// How many vectors each row gives the statistics, and their width. As in LeRobot, that is the
    /// length of the last axis, or 1 for depth.
    pub(super) fn vectors(&self) -> Option<(u64, usize)> {
        match &self.content {
            Content::Numbers { dtype: Dtype::Float64, shape, .. } => {
                Some((shape.iter().product::<usize>() as u64, 1))
            }
            Content::Numbers { shape, .. } => {
                let (width, outer) = shape.split_last()?;
                Some((outer.iter().product::<usize>() as u64, *width))
            }
            Content::Text => None,
            Content::Video(..) => Some((SAMPLED_PIXELS as u64, 3)),
            Content::Depth(_) => Some((SAMPLED_PIXELS as u64, 1)),
        }
    }

    /// Its entry in `info.json`.
    pub(super) fn info(&self, fps: u64) -> Value {
        let image = |Geometry { height, width, .. }: &Geometry, channels| {
            (vec![*height, *width, channels], ["height", "width", "channels"].into())
        };
        let (dtype, (shape, names), info) = match &self.content {
            Content::Numbers { dtype, shape, names } => {
                (dtype.as_str(), (shape.clone(), Value::from(names.clone())), None)
            }
            Content::Text => ("string", (vec![1], Value::Null), None),
            Content::Video(frame, encoder) => {
                let info = Object::from([
                    ("video.height", Value::from(frame.height)),
                    ("video.width", frame.width.into()),
                    ("video.codec", encoder.codec.into()),
                    ("video.pix_fmt", PIXEL_FORMAT.into()),
                    ("video.is_depth_map", false.into()),
                    ("video.fps", fps.into()),
                    ("video.channels", 3.into()),
                    ("has_audio", false.into()),
                ]);
                ("video", image(frame, 3), Some(info))
            }
            Content::Depth(frame) => {
                // LeRobot infers the same units.
                let unit = if frame.dtype == Dtype::Float32 { "m" } else { "mm" };
                let info = [("is_depth_map", Value::from(true)), ("depth_unit", unit.into())];
                ("image", image(frame, 1), Some(info.into()))
            }
        };
        let entry = [("dtype", Value::from(dtype)), ("shape", shape.into()), ("names", names)];
        Object::from_iter(entry.into_iter().chain(info.map(|info| ("info", info.into())))).into()
    }
}

pub(super) fn floats(dtype: Dtype, data: &[u8]) -> Vec<f64> {
    match dtype {
        Dtype::Float64 => data.as_chunks().0.iter().map(|it| f64::from_le_bytes(*it)).collect(),
        Dtype::Float32 => {
            data.as_chunks().0.iter().map(|it| f32::from_le_bytes(*it).into()).collect()
        }
        Dtype::Bool => data.iter().map(|flag| (*flag != 0).into()).collect(),
        _ => {
            let numbers = data.chunks(dtype.size()).map(|it| element(dtype, bits_of(dtype, it)));
            numbers.map(|number| number.as_f64().unwrap_or(f64::NAN)).collect()
        }
    }
}

/// The numbers of each cell in turn. `None` if any is null.
fn flatten(cells: &Cells) -> Option<Vec<f64>> {
    match &cells.data {
        _ if !cells.nulls.is_empty() => None,
        Data::Numbers(dtype, data) => Some(floats(*dtype, data)),
        Data::Fixed(_, items) => flatten(items),
        Data::Objects(members) => {
            let members =
                members.iter().map(|(_, own)| flatten(own)).collect::<Option<Vec<_>>>()?;
            let row = |row| {
                members.iter().flat_map(move |own| own.chunks(own.len() / cells.len).nth(row))
            };
            Some((0..cells.len).flat_map(row).flatten().copied().collect())
        }
        _ => None,
    }
}

/// The cells as an array of this type and shape, and the numbers in that.
pub(super) fn convert(
    mut cells: Cells,
    dtype: Dtype,
    shape: &[usize],
) -> Result<(ArrayRef, Vec<f64>), String> {
    let mut numbers = flatten(&cells).ok_or("a number is missing, and LeRobot has no nulls")?;
    let mut array: ArrayRef = if dtype == Dtype::Float32 {
        numbers.iter_mut().for_each(|number| *number = (*number as f32).into());
        Arc::new(Float32Array::from_iter_values(numbers.iter().map(|number| *number as f32)))
    } else {
        while let Data::Fixed(_, items) = cells.data {
            cells = *items;
        }
        arrays::of_cells(cells).map_err(|error| error.to_string())?
    };
    if dtype == Dtype::Float64 {
        numbers.retain(|number| number.is_finite());
    } else if let Some(number) = numbers.iter().find(|number| !number.is_finite()) {
        return Err(format!("it has the number {number}, which would spoil the statistics"));
    }
    for len in shape.iter().rev().filter(|_| shape != [1]) {
        let item = Field::new_list_field(array.data_type().clone(), true);
        let lists = FixedSizeListArray::try_new(item.into(), *len as i32, array, None);
        array = Arc::new(lists.map_err(|error| error.to_string())?);
    }
    Ok((array, numbers))
}
