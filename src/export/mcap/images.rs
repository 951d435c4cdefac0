//! Image files and arrays of pixels, as Foxglove's images.

use std::rc::Rc;

use foldhash::HashMap;
use foxglove::bytes::Bytes;
use foxglove::messages::{CompressedImage, RawImage};

use super::arrays::color_factor;
use super::clock::LogTime;
use super::file::File;
use super::frames::frame_name;
use super::samples::Track;
use super::topics::{Kind, Topic};
use super::values::Held;
use super::values::view::View;
use crate::collections::Str;
use crate::export::image::Layout;
use crate::{Dtype, Result, Tensor, Value};

#[derive(Default)]
pub(super) struct Images {
    pub(super) count: u64,
    /// Each track's last image, which need not be written again.
    last: HashMap<(Str, Str), Value>,
}

impl Images {
    pub(super) fn write_file(
        &mut self,
        file: &mut File,
        at: LogTime,
        track @ (key, path): Track,
        value: &Value,
        (data, format): (&[u8], &str),
    ) -> Result<()> {
        if !matches!(format, "jpeg" | "png" | "webp" | "avif") {
            file.omissions.add(
                "images are not JPEG, PNG, WebP or AVIF, and have no topic",
                key,
                path,
            );
            return Ok(());
        }
        let Some(topic) = self.begin(file, Kind::CompressedImage, track, value) else {
            return Ok(());
        };
        let image = CompressedImage {
            timestamp: at.timestamp(),
            frame_id: frame_name(key),
            data: Bytes::copy_from_slice(data),
            format: format.into(),
        };
        file.protobuf(&topic, at, &image)?;
        file.locate(&topic, at, [Held { value, field: data, view: View::of_bytes(data.len()) }])
    }

    pub(super) fn write_array(
        &mut self,
        file: &mut File,
        at: LogTime,
        track @ (key, path): Track,
        value: &Value,
        (tensor, layout): (&Tensor, Layout),
    ) -> Result<()> {
        let Some((encoding, view)) = encoding_of(tensor, layout) else {
            let kind = "arrays look like images, but have no topic since their colours do not \
                        run from 0 to 1 or to 255";
            file.omissions.add(kind, key, path);
            return Ok(());
        };
        let Some(topic) = self.begin(file, Kind::RawImage, track, value) else { return Ok(()) };
        let data = Bytes::from(layout.interleave(&view.convert(tensor.data())).into_owned());
        // Even in a wider type, an image is within what a message may hold, so these fit.
        let (width, height) = (layout.width as u32, layout.height as u32);
        let image = RawImage {
            timestamp: at.timestamp(),
            frame_id: frame_name(key),
            width,
            height,
            encoding: encoding.into(),
            step: (data.len() / layout.height) as u32,
            data,
        };
        file.protobuf(&topic, at, &image)?;
        file.locate(&topic, at, [Held { value, field: &image.data, view }])
    }

    /// The topic for `value`, unless that is its last image.
    fn begin(
        &mut self,
        file: &mut File,
        kind: Kind,
        (key, path): Track,
        value: &Value,
    ) -> Option<Rc<Topic>> {
        let topic = file.topic(kind, key, path)?;
        let is_new =
            self.last.insert((key.into(), path.into()), value.clone()).as_ref() != Some(value);
        self.count += u64::from(is_new);
        is_new.then_some(topic)
    }
}

/// The nearest of Foxglove's encodings, and how the tensor will lie in it.
fn encoding_of(tensor: &Tensor, layout: Layout) -> Option<(&'static str, View)> {
    let (dtype, Layout { height, width, channels, .. }) = (tensor.dtype(), layout);
    let (encoding, stored) = match (channels, dtype) {
        (1, Dtype::Uint8 | Dtype::Bool) => ("mono8", Dtype::Uint8),
        (1, Dtype::Uint16) => ("16UC1", dtype),
        (1, _) => ("32FC1", Dtype::Float32),
        (3, _) => ("rgb8", Dtype::Uint8),
        _ => ("rgba8", Dtype::Uint8),
    };
    let mut view = View::of_elements(height * width * channels, dtype, stored);
    if stored == Dtype::Uint8 {
        view.factor = color_factor(tensor)?;
    }
    if layout.is_channel_first && channels > 1 {
        (view.shape, view.strides) = ([1, channels, height * width], [0, 1, channels]);
    }
    Some((encoding, view))
}
