//! Gives each image, cloud and number in a property's value the topic of its kind.

use foldhash::HashMap;
use prost_types::field_descriptor_proto::{Label, Type};

use super::arrays::{is_float, numbers, tensor_of};
use super::clock::LogTime;
use super::drawings::points::{Points, write_cloud};
use super::file::File;
use super::frames::{WORLD, frame_name};
use super::images::Images;
use super::pose::Distortion;
use super::protobuf;
use super::topics::{INPUT, Kind};
use crate::collections::Str;
use crate::export::image::{Layout, image_file};
use crate::time::{episodes, marks};
use crate::value::elements::number_of;
use crate::{Result, Value};

/// vuer's flat buffers, which may begin like an image file by chance.
const BUFFERS: [&str; 4] = ["vertices", "colors", "faces", "uv"];

/// Fewer rows are more likely the joints of a hand, which is worth a plot.
const FEWEST_POINTS: usize = 256;

/// A node's key, and the path of a property or of a part of one.
pub(super) type Track<'a> = (&'a str, &'a str);

/// Where a value is from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// A node that has no frame, such as `log` makes.
    Logged,
    /// A node of the scene that came with this value.
    NewNode,
    Node,
}

#[derive(Default)]
pub(super) struct Samples {
    pub(super) images: Images,
    /// The settings that nodes came with, and that have not changed since. A large scene has very
    /// many, and each would take a topic.
    unchanged: HashMap<(Str, Str), (LogTime, Value)>,
}

/// Whether the numbers in this property are the user's, and not the store's or the recorder's.
fn is_data((key, path): Track) -> bool {
    match key.starts_with(INPUT) {
        true => path.split('.').next() == Some("value"),
        false => !(episodes::is_node(key) || key == marks::NODE || key == "$recorder"),
    }
}

impl Samples {
    pub(super) fn write(
        &mut self,
        file: &mut File,
        at: LogTime,
        track @ (key, path): Track,
        value: &Value,
        origin: Origin,
    ) -> Result<()> {
        let may_be_image = !BUFFERS.contains(&path);
        if let Some((data, format)) = image_file(value).filter(|_| may_be_image) {
            return self.images.write_file(file, at, track, value, (&data, format));
        }
        let mut part = |name: &dyn std::fmt::Display, part: &Value| {
            self.write(file, at, (key, &format!("{path}.{name}")), part, origin)
        };
        let tensor = match (value, value.as_array().and_then(|items| items.packed())) {
            (Value::Object(fields), _) => {
                return fields.iter().try_for_each(|(name, it)| part(&name, it));
            }
            (Value::Array(_), Some(_)) if !value.is_large(value.size()) => None,
            (Value::Array(items), _) => match tensor_of(value) {
                None => return items.iter().enumerate().try_for_each(|(n, it)| part(&n, &it)),
                tensor => tensor,
            },
            (Value::Tensor(tensor), _) => Some(tensor.clone()),
            _ if number_of(value).is_some() => None,
            _ => return Ok(()),
        };
        if let Some(tensor) = tensor {
            let is_large = value.is_large(value.size());
            if let Some(layout) =
                Layout::of(tensor.dtype(), tensor.shape()).filter(|_| may_be_image)
            {
                self.images.write_array(file, at, track, value, (&tensor, layout))?;
                // A small array of floats may as well be a matrix.
                if is_large || !is_float(tensor.dtype()) {
                    return Ok(());
                }
            } else if let &[rows, 3 | 4] = tensor.shape()
                && is_float(tensor.dtype())
                && (rows >= FEWEST_POINTS || file.topics.has(Kind::Points, key, path))
                && let Some(points) = Points::new(value, &Value::Null, Distortion::default())
            {
                let frame = if origin == Origin::Logged { WORLD.into() } else { frame_name(key) };
                return write_cloud(file, at, track, frame, &points);
            } else if is_large {
                file.omissions.add("arrays are too large to plot", key, path);
                return Ok(());
            } else if tensor.data().is_empty() {
                return Ok(());
            }
        }
        match is_data(track) {
            true => self.write_if_changing(file, at, track, value, origin == Origin::NewNode),
            false => Ok(()),
        }
    }

    /// Numbers that `may_be_constant` are held back until they change.
    fn write_if_changing(
        &mut self,
        file: &mut File,
        at: LogTime,
        track @ (key, path): Track,
        value: &Value,
        may_be_constant: bool,
    ) -> Result<()> {
        if !file.topics.has(kind_of(value), key, path) {
            let name = (key.into(), path.into());
            match self.unchanged.remove(&name) {
                Some((then, first)) if !may_be_constant || first != *value => {
                    self.write_numbers(file, then, track, &first)?;
                }
                held if may_be_constant => {
                    self.unchanged.insert(name, held.unwrap_or((at, value.clone())));
                    return Ok(());
                }
                _ => {}
            }
        }
        self.write_numbers(file, at, track, value)
    }

    fn write_numbers(
        &mut self,
        file: &mut File,
        at: LogTime,
        (key, path): Track,
        value: &Value,
    ) -> Result<()> {
        let Some(topic) = file.topic(kind_of(value), key, path) else { return Ok(()) };
        if let Some(number) = number_of(value) {
            let schema = || protobuf::schema("Number", &[(Label::Optional, Type::Double, "value")]);
            return file.write(&topic, at, schema, |out| protobuf::double(out, 1, number));
        }
        let schema = || protobuf::schema("Numbers", &[(Label::Repeated, Type::Double, "values")]);
        file.write(&topic, at, schema, |out| {
            let mut pack = |numbers: &mut dyn ExactSizeIterator<Item = f64>| {
                protobuf::begin(out, 1, 8 * numbers.len());
                numbers.for_each(|number| out.extend(number.to_le_bytes()));
            };
            match value.as_array().and_then(|items| items.packed()) {
                Some(floats) => pack(&mut floats.iter().copied()),
                None => {
                    tensor_of(value).iter().for_each(|it| pack(&mut numbers(it.data(), it.dtype())))
                }
            }
        })
    }
}

fn kind_of(value: &Value) -> Kind {
    if number_of(value).is_some() { Kind::Number } else { Kind::Numbers }
}
