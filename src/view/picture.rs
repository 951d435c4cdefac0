//! An image as a file for a browser.

use std::borrow::Cow;

use crate::export::image::{Layout, image_file, white_of};
use crate::query::columns::samples::float;
use crate::{Dtype, Tensor, Value};

/// An image file.
#[derive(Debug)]
pub struct Picture {
    /// As in a media type, such as `jpeg`.
    pub format: &'static str,
    /// The file.
    pub data: Vec<u8>,
    /// The numbers that black and white stand for, if they are not the usual ones.
    pub range: Option<[f64; 2]>,
}

fn array_of(value: &Value) -> Option<(&Tensor, Layout)> {
    value.as_tensor().and_then(|it| Some((it, Layout::of(it.dtype(), it.shape())?)))
}

impl Picture {
    pub(super) fn is_image(value: &Value) -> bool {
        array_of(value).is_some() || image_file(value).is_some()
    }

    /// A file stays as it is, and an array becomes a PNG. `None` if `value` is no image.
    pub fn of(value: &Value) -> Option<Self> {
        let Some((tensor, layout)) = array_of(value) else {
            let (data, format) = image_file(value)?;
            return Some(Self { format, data: data.into(), range: None });
        };
        let ((levels, range), mut data) = (levels(tensor, layout), Vec::new());
        // A tensor is under 2 GiB, so these fit.
        let mut encoder = png::Encoder::new(&mut data, layout.width as u32, layout.height as u32);
        encoder.set_compression(png::Compression::Fastest);
        encoder.set_color(match layout.channels {
            1 => png::ColorType::Grayscale,
            3 => png::ColorType::Rgb,
            _ => png::ColorType::Rgba,
        });
        let mut writer = encoder.write_header().ok()?;
        writer.write_image_data(&layout.interleave(&levels)).and_then(|()| writer.finish()).ok()?;
        Some(Self { format: "png", data, range })
    }
}

/// A byte for each number. Colours run from 0 to 1, or else to 255. Anything else, such as depth or
/// a mask, is stretched over its own range. What is not finite is black.
fn levels(tensor: &Tensor, layout: Layout) -> (Cow<'_, [u8]>, Option<[f64; 2]>) {
    let is_mask = || layout.channels == 1 && tensor.data().iter().all(|level| *level <= 1);
    if tensor.dtype() == Dtype::Uint8 && !is_mask() {
        return (tensor.data().into(), None);
    }
    let numbers = tensor.elements().map(|it| float(Some(&it)));
    let numbers = Vec::from_iter(numbers.map(|it| if it.is_finite() { it } else { f64::NAN }));
    let all = || [f64::min, f64::max].map(|pick| numbers.iter().copied().fold(f64::NAN, pick));
    let usual = white_of(numbers.iter().copied()).filter(|_| layout.channels > 1);
    let range =
        usual.map_or_else(|| main_range(&numbers).unwrap_or_else(all), |white| [0.0, white]);
    let scale = 255.0 / (range[1] - range[0]);
    let levels = numbers.iter().map(|number| ((number - range[0]) * scale + 0.5) as u8);
    (levels.collect(), Some(range).filter(|_| usual.is_none() && range[0] <= range[1]))
}

/// From the 1st to the 99th percentile, unless those are equal. A depth camera gives 0 or its greatest
/// number where it sees nothing.
fn main_range(numbers: &[f64]) -> Option<[f64; 2]> {
    // A prime, so that the sample is not a few columns.
    let sample = numbers.iter().copied().step_by(if numbers.len() > 10_000 { 61 } else { 1 });
    let is_seen = |it: &f64| it.is_finite() && *it != 0.0 && *it != f64::from(u16::MAX);
    let mut seen = Vec::from_iter(sample.filter(is_seen));
    seen.sort_by(f64::total_cmp);
    let inner = seen.get(seen.len() / 100..seen.len() - seen.len() / 100)?;
    Some([*inner.first()?, *inner.last()?]).filter(|[least, most]| least < most)
}
