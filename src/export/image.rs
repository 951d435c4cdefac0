//! The one rule that tells an image from other values. The viewer and each export take what their
//! formats can hold.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

use crate::{Dtype, Value};

/// An array with no more rows or columns than this is a list of points or matrices.
const MAX_ITEM_LENGTH: usize = 16;
const MAX_CHANNELS: usize = 4;

/// How an array holds an image.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) height: usize,
    pub(crate) width: usize,
    pub(crate) channels: usize,
    pub(crate) is_channel_first: bool,
}

impl Layout {
    pub(crate) fn of(dtype: Dtype, shape: &[usize]) -> Option<Self> {
        let (height, width, channels, is_channel_first) = match *shape {
            [height, width] => (height, width, 1, false),
            [height, width, channels @ ..=MAX_CHANNELS] => (height, width, channels, false),
            [channels, height, width] => (height, width, channels, true),
            _ => return None,
        };
        let too_short = match (dtype, channels) {
            // Three or four bytes are hardly anything but a colour.
            (Dtype::Uint8, 3 | 4) => MAX_CHANNELS,
            (_, 1 | 3 | 4) => MAX_ITEM_LENGTH,
            _ => return None,
        };
        let layout = Self { height, width, channels, is_channel_first };
        (height.min(width) > too_short).then_some(layout)
    }

    /// `data`, which has a byte for each channel, with each pixel's channels together.
    pub(crate) fn interleave(self, data: &[u8]) -> Cow<'_, [u8]> {
        if !self.is_channel_first || self.channels == 1 {
            return data.into();
        }
        let mut pixels = vec![0; data.len()];
        for (channel, plane) in data.chunks_exact(self.height * self.width).enumerate() {
            let places = pixels.chunks_exact_mut(self.channels);
            places.zip(plane).for_each(|(pixel, level)| pixel[channel] = *level);
        }
        pixels.into()
    }
}

/// The number that stands for white among these colours: 1 or 255, or `None` if they are none.
/// Resizing an image overshoots a little, and NaN does not count.
#[cfg(any(feature = "mcap", feature = "record"))]
pub(crate) fn white_of(colors: impl Iterator<Item = f64>) -> Option<f64> {
    let [least, most] = colors.fold([0.0, 0.0], |[least, most], it| [it.min(least), it.max(most)]);
    let fits = |white: &f64| most <= 1.25 * white && least >= -0.25 * most;
    [1.0, 255.0].into_iter().find(fits)
}

/// The image file in `value`, and its format. The content tells that, as it does to a browser. A
/// data URL that only claims to be an image has the format `unknown`.
pub(crate) fn image_file(value: &Value) -> Option<(Cow<'_, [u8]>, &'static str)> {
    let file = match value {
        Value::Bytes(data) => data,
        // What OpenCV's `imencode` gives.
        Value::Tensor(tensor)
            if matches!((tensor.dtype(), tensor.shape()), (Dtype::Uint8, [_] | [_, 1])) =>
        {
            tensor.data()
        }
        Value::String(text) => {
            let url = Some(text.to_str()).filter(|text| text.starts_with("data:image/"))?;
            let base64 = url.split_once(";base64,").unwrap_or_default().1;
            let file = STANDARD_PAD_INDIFFERENT.decode(base64).unwrap_or_default();
            let format = format_of(&file).unwrap_or("unknown");
            return Some((file.into(), format));
        }
        _ => return None,
    };
    Some((file.into(), format_of(file)?))
}

fn format_of(file: &[u8]) -> Option<&'static str> {
    let has = |at: usize, sign: &[u8]| file.get(at..).is_some_and(|rest| rest.starts_with(sign));
    match file {
        [0xff, 0xd8, 0xff, 0xc0..=0xfe, ..] => Some("jpeg"),
        _ if has(0, b"\x89PNG\r\n\x1a\n") => Some("png"),
        _ if has(0, b"RIFF") && has(8, b"WEBP") => Some("webp"),
        _ if has(4, b"ftypavif") => Some("avif"),
        _ if has(0, b"GIF87a") || has(0, b"GIF89a") => Some("gif"),
        _ if has(0, b"II*\0") || has(0, b"MM\0*") => Some("tiff"),
        _ if has(0, b"BM") && has(2, &(file.len() as u32).to_le_bytes()) => Some("bmp"),
        _ if has(0, b"\x76\x2f\x31\x01") => Some("exr"),
        _ => None,
    }
}
