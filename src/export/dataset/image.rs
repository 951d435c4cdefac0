//! A camera's frame: a JPEG, a PNG or an array.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io::Cursor;

use tiff::encoder::colortype::Gray32Float;
use tiff::encoder::{Compression, DeflateLevel, TiffEncoder};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::export::image_files::{MAX_ITEM_LENGTH, decode_url, format_of};
use crate::{Dtype, Tensor, Value};

/// In pixels. A few bytes can claim any size.
const LONGEST_SIDE: usize = 8192;

/// With the cause as text.
type Result<T> = std::result::Result<T, String>;

/// What must stay the same in all of a column's frames.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Geometry {
    pub(super) height: usize,
    pub(super) width: usize,
    /// `Uint8` for a picture, and `Uint16` or `Float32` for depth.
    pub(super) dtype: Dtype,
}

impl Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an image of {} x {} {}", self.width, self.height, self.dtype)
    }
}

/// How an array holds an image.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) geometry: Geometry,
    channels: usize,
    is_channel_first: bool,
}

impl Layout {
    pub(super) fn of(dtype: Dtype, shape: &[usize]) -> Option<Self> {
        let (height, width, channels, is_channel_first) = match *shape {
            [height, width] => (height, width, 1, false),
            [height, width, channels @ ..=4] => (height, width, channels, false),
            [channels, height, width] => (height, width, channels, true),
            _ => return None,
        };
        let is_image = match (dtype, channels) {
            (Dtype::Uint8, 3 | 4) => height.min(width) > 4,
            (Dtype::Uint8 | Dtype::Uint16 | Dtype::Float32, 1) => {
                height.min(width) > MAX_ITEM_LENGTH
            }
            _ => false,
        };
        is_image.then_some(Self {
            geometry: Geometry { height, width, dtype },
            channels,
            is_channel_first,
        })
    }
}

pub(super) enum Image<'a> {
    Jpeg(Cow<'a, [u8]>),
    Png(Cow<'a, [u8]>),
    Array(&'a Tensor, Layout),
}

/// Row by row, with each pixel's channels together. Numbers are little-endian.
pub(super) struct Pixels<'a> {
    channels: usize,
    pub(super) data: Cow<'a, [u8]>,
}

fn undecodable(cause: impl Display) -> String {
    format!("an image does not decode: {}", cause.to_string().trim())
}

fn jpeg(file: &[u8]) -> JpegDecoder<ZCursor<&[u8]>> {
    // Otherwise the part that a damaged frame lacks would be grey.
    let options = DecoderOptions::default().set_strict_mode(true);
    JpegDecoder::new_with_options(
        ZCursor::new(file),
        options.jpeg_set_out_colorspace(ColorSpace::RGB),
    )
}

/// It gives 8 bits for each channel, unless the image is `deep`: one channel of 16 bits.
fn png(file: &[u8]) -> Result<(png::Reader<Cursor<&[u8]>>, bool)> {
    let mut decoder = png::Decoder::new(Cursor::new(file));
    let header = decoder.read_header_info().map_err(undecodable)?;
    let is_deep = (header.color_type, header.bit_depth)
        == (png::ColorType::Grayscale, png::BitDepth::Sixteen);
    if !is_deep {
        decoder.set_transformations(png::Transformations::normalize_to_color8());
    }
    Ok((decoder.read_info().map_err(undecodable)?, is_deep))
}

fn swap_bytes(data: &mut [u8]) {
    data.as_chunks_mut::<2>().0.iter_mut().for_each(|pair| pair.reverse());
}

impl<'a> Image<'a> {
    pub(super) fn of(value: &'a Value) -> Option<Self> {
        let file = match value {
            Value::Bytes(data) => Cow::Borrowed(&**data),
            Value::String(text) => {
                decode_url(&Some(text.to_str()).filter(|it| it.starts_with("data:image/"))?)?
                    .0
                    .into()
            }
            Value::Tensor(tensor) => match (tensor.dtype(), tensor.shape()) {
                // What OpenCV's `imencode` gives.
                (Dtype::Uint8, [_] | [_, 1]) => tensor.data().into(),
                (dtype, shape) => return Some(Self::Array(tensor, Layout::of(dtype, shape)?)),
            },
            _ => return None,
        };
        match format_of(&file)? {
            "jpeg" => Some(Self::Jpeg(file)),
            "png" => Some(Self::Png(file)),
            _ => None,
        }
    }

    /// `value` as an image like the others of its column.
    pub(super) fn like(value: &'a Value, others: Geometry) -> Result<Self> {
        let image = Self::of(value);
        let image = image.ok_or_else(|| undecodable("it is no JPEG, PNG or array of pixels"))?;
        match image.geometry()? {
            own if own == others => Ok(image),
            own => Err(format!("its shape changes from {others} to {own}")),
        }
    }

    /// Of a file, this reads only the header.
    pub(super) fn geometry(&self) -> Result<Geometry> {
        let (height, width, dtype) = match self {
            Self::Array(_, layout) => return Ok(layout.geometry),
            Self::Jpeg(file) => {
                let mut decoder = jpeg(file);
                decoder.decode_headers().map_err(undecodable)?;
                let info = decoder.info().unwrap_or_default();
                (info.height.into(), info.width.into(), Dtype::Uint8)
            }
            Self::Png(file) => {
                let (reader, is_deep) = png(file)?;
                let (width, height) = reader.info().size();
                (
                    height as usize,
                    width as usize,
                    if is_deep { Dtype::Uint16 } else { Dtype::Uint8 },
                )
            }
        };
        match height.max(width) {
            ..=LONGEST_SIDE => Ok(Geometry { height, width, dtype }),
            _ => Err(format!(
                "an image of {width} x {height} passes the limit of {LONGEST_SIDE} a side"
            )),
        }
    }

    pub(super) fn pixels(&self) -> Result<Pixels<'a>> {
        let (channels, data) = match *self {
            Self::Jpeg(ref file) => (3, jpeg(file).decode().map_err(undecodable)?.into()),
            Self::Png(ref file) => {
                let (mut reader, is_deep) = png(file)?;
                let mut data = vec![0; reader.output_buffer_size().unwrap_or(0)];
                let frame = reader.next_frame(&mut data).map_err(undecodable)?;
                if is_deep {
                    swap_bytes(&mut data);
                }
                (frame.color_type.samples(), data.into())
            }
            Self::Array(
                tensor,
                Layout { channels: channels @ 2.., is_channel_first: true, .. },
            ) => {
                let (planes, len) = (tensor.data(), tensor.data().len() / channels);
                let pixel = |at| (0..channels).map(move |channel| planes[channel * len + at]);
                (channels, (0..len).flat_map(pixel).collect())
            }
            Self::Array(tensor, layout) => (layout.channels, tensor.data().into()),
        };
        Ok(Pixels { channels, data })
    }

    /// A file stays as it is. An array becomes a PNG, or a TIFF if it has floats, and loses nothing.
    pub(super) fn to_file(&self) -> Result<Cow<'_, [u8]>> {
        let whole = |file: &[u8], last: &[u8]| match memchr::memmem::rfind(file, last) {
            // A thumbnail has an end too, but a camera's padding has no start of a scan.
            Some(end) if memchr::memmem::find(&file[end..], b"\xff\xda").is_none() => Ok(()),
            _ => Err(undecodable("it is cut short")),
        };
        match self {
            Self::Jpeg(file) => whole(file, b"\xff\xd9").map(|()| Cow::Borrowed(&**file)),
            Self::Png(file) => whole(file, b"IEND").map(|()| Cow::Borrowed(&**file)),
            Self::Array(_, layout) => {
                self.pixels()?.encode(layout.geometry).map(Into::into).map_err(|it| it.to_string())
            }
        }
    }
}

impl<'a> Pixels<'a> {
    /// Three bytes for each pixel of a picture.
    pub(super) fn into_rgb(self) -> Cow<'a, [u8]> {
        let pixels = self.data.chunks_exact(self.channels);
        match self.channels {
            3 => self.data,
            4 => Vec::from_iter(pixels.map(|it| [it[0], it[1], it[2]])).into_flattened().into(),
            _ => Vec::from_iter(pixels.map(|it| [it[0]; 3])).into_flattened().into(),
        }
    }

    fn encode(
        mut self,
        geometry: Geometry,
    ) -> std::result::Result<Vec<u8>, Box<dyn std::error::Error>> {
        // A tensor is under 2 GiB, so these fit.
        let (width, height, mut file) = (geometry.width as u32, geometry.height as u32, Vec::new());
        if geometry.dtype == Dtype::Float32 {
            let floats =
                Vec::from_iter(self.data.as_chunks().0.iter().map(|it| f32::from_le_bytes(*it)));
            let encoder = TiffEncoder::new(Cursor::new(&mut file))?;
            let mut encoder = encoder.with_compression(Compression::Deflate(DeflateLevel::Fast));
            encoder.write_image::<Gray32Float>(width, height, &floats)?;
            return Ok(file);
        }
        let mut encoder = png::Encoder::new(&mut file, width, height);
        encoder.set_compression(png::Compression::Fast);
        encoder.set_color(match self.channels {
            1 => png::ColorType::Grayscale,
            3 => png::ColorType::Rgb,
            _ => png::ColorType::Rgba,
        });
        if geometry.dtype == Dtype::Uint16 {
            encoder.set_depth(png::BitDepth::Sixteen);
            swap_bytes(self.data.to_mut());
        }
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&self.data)?;
        writer.finish()?;
        Ok(file)
    }
}
