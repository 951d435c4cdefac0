//! An image as a file for a browser.

use std::borrow::Cow;

use crate::export::image::{Layout, image_file};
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

/// A byte for each number. Colours run from 0 to 1, or else to 255. Anything else, such as depth, is
/// stretched over its own range, and what is not finite is black.
fn levels(tensor: &Tensor, layout: Layout) -> (Cow<'_, [u8]>, Option<[f64; 2]>) {
    if tensor.dtype() == Dtype::Uint8 {
        return (tensor.data().into(), None);
    }
    let numbers = tensor.elements().map(|it| crate::query::columns::samples::float(Some(&it)));
    let numbers = Vec::from_iter(numbers.map(|it| if it.is_finite() { it } else { f64::NAN }));
    let [least, most] =
        [f64::min, f64::max].map(|pick| numbers.iter().copied().fold(f64::NAN, pick));
    let is_color = layout.channels > 1 && least >= 0.0;
    let usual = [1.0, 255.0].into_iter().find(|white| is_color && most <= *white);
    let [black, white] = usual.map_or([least, most], |white| [0.0, white]);
    let scale = 255.0 / (white - black);
    let levels = numbers.iter().map(|number| ((number - black) * scale + 0.5) as u8);
    (levels.collect(), (usual.is_none() && least <= most).then_some([least, most]))
}
