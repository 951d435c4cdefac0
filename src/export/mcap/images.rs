//! Finding the images among a node's properties.

use foxglove::messages::{CompressedImage, RawImage};

use super::clock::LogTime;
use super::file::File;
use super::frames::frame_name;
use super::topics::Kind;
use crate::export::image_files::{MAX_ITEM_LENGTH, decode_url, format_of};
use crate::{Dtype, Result, SceneNode, Tensor, Value};

/// vuer's flat buffers, which may begin like an image file by chance.
const BUFFERS: [&str; 4] = ["vertices", "colors", "faces", "uv"];

#[derive(Default)]
pub(super) struct Images {
    pub(super) count: u64,
    /// How many data URLs held nothing that Foxglove shows.
    unfit: u64,
}

/// A value that looks like an image. Telling this reads only its start.
enum Image<'a> {
    File(&'a [u8], &'static str),
    DataUrl(String),
    Pixels(&'a Tensor, &'static str),
}

impl Images {
    /// Writes the images that `node` has, and did not have `before`.
    pub(super) fn write(
        &mut self,
        file: &mut File,
        at: LogTime,
        before: Option<&SceneNode>,
        node: &SceneNode,
    ) -> Result<()> {
        for (path, value) in node.properties().filter(|(path, _)| !BUFFERS.contains(path)) {
            let old = || before?.property(path);
            if let Some(image) = Image::new(value, old) {
                self.write_one(file, at, node.key(), path, image)?;
            }
            // Such as a material's `map`, or the `frame` that a page has rendered.
            for (name, field) in value.as_object().into_iter().flat_map(|fields| fields.iter()) {
                if let Some(image) = Image::new(field, || old()?.get(name)) {
                    self.write_one(file, at, node.key(), &format!("{path}.{name}"), image)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn warning(&self) -> Option<String> {
        (self.unfit > 0).then(|| {
            format!(
                "some data URLs ({}) hold no JPEG, PNG, WebP or AVIF in base64, so they are only in \
                 /messages",
                self.unfit
            )
        })
    }

    fn write_one(
        &mut self,
        file: &mut File,
        at: LogTime,
        key: &str,
        path: &str,
        image: Image,
    ) -> Result<()> {
        let (timestamp, frame_id) = (at.timestamp(), frame_name(key));
        let (data, format) = match image {
            Image::File(data, format) => (data.to_vec(), format),
            Image::DataUrl(url) => {
                let Some(decoded) = decode_url(&url) else {
                    self.unfit += 1;
                    return Ok(());
                };
                decoded
            }
            Image::Pixels(tensor, encoding) => {
                let Some(topic) = file.topics.of(Kind::RawImage, key, path) else { return Ok(()) };
                // A tensor is under 2 GiB, so these fit.
                let (height, width) = (tensor.shape()[0] as u32, tensor.shape()[1] as u32);
                let (step, data) = (tensor.data().len() as u32 / height, tensor.data().to_vec());
                let (encoding, data) = (encoding.into(), data.into());
                let image = RawImage { timestamp, frame_id, width, height, encoding, step, data };
                self.count += 1;
                return file.protobuf(&topic, at, &image);
            }
        };
        let Some(topic) = file.topics.of(Kind::CompressedImage, key, path) else { return Ok(()) };
        let image =
            CompressedImage { timestamp, frame_id, data: data.into(), format: format.into() };
        self.count += 1;
        file.protobuf(&topic, at, &image)
    }
}

impl<'a> Image<'a> {
    /// `None` also if `value` is the `old` one.
    fn new<'b>(value: &'a Value, old: impl Fn() -> Option<&'b Value>) -> Option<Self> {
        let file = |data| Some(Self::File(data, format_of(data)?));
        let image = match value {
            Value::Bytes(data) => file(data),
            Value::String(text) => {
                let url = Some(text.to_str()).filter(|text| text.starts_with("data:image/"))?;
                return (old() != Some(value)).then(|| Self::DataUrl(url.into_owned()));
            }
            Value::Tensor(tensor) => match (tensor.dtype(), tensor.shape()) {
                // What OpenCV's `imencode` gives.
                (Dtype::Uint8, [_] | [_, 1]) => file(tensor.data()),
                _ => Some(Self::Pixels(tensor, encoding_of(tensor)?)),
            },
            _ => None,
        };
        image.filter(|_| old() != Some(value))
    }
}

fn encoding_of(tensor: &Tensor) -> Option<&'static str> {
    let channels = match *tensor.shape() {
        [height, width] if height.min(width) > MAX_ITEM_LENGTH => 1,
        [height, width, channels] if height.min(width) > 0 => channels,
        _ => return None,
    };
    match (tensor.dtype(), channels) {
        (Dtype::Uint8, 1) => Some("mono8"),
        (Dtype::Uint8, 3) => Some("rgb8"),
        (Dtype::Uint8, 4) => Some("rgba8"),
        (Dtype::Uint16, 1) => Some("16UC1"),
        (Dtype::Float32, 1) => Some("32FC1"),
        _ => None,
    }
}
