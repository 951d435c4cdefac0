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

use crate::export::image::{Layout, image_file};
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

impl Geometry {
    /// That of an array, if it is an image that a PNG or a TIFF holds without loss.
    pub(super) fn of(dtype: Dtype, shape: &[usize]) -> Option<Self> {
        let Layout { height, width, channels, .. } = Layout::of(dtype, shape)?;
        matches!((dtype, channels), (Dtype::Uint8, _) | (Dtype::Uint16 | Dtype::Float32, 1))
            .then_some(Self { height, width, dtype })
    }
}

pub(super) enum Image<'a> {
    Jpeg(Cow<'a, [u8]>),
    Png(Cow<'a, [u8]>),
    Array(&'a Tensor, Layout, Geometry),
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
        match image_file(value) {
            Some((file, "jpeg")) => Some(Self::Jpeg(file)),
            Some((file, "png")) => Some(Self::Png(file)),
            _ => {
                let tensor = value.as_tensor()?;
                let (dtype, shape) = (tensor.dtype(), tensor.shape());
                Some(Self::Array(tensor, Layout::of(dtype, shape)?, Geometry::of(dtype, shape)?))
            }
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
            Self::Array(.., geometry) => return Ok(*geometry),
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
            Self::Array(tensor, layout, _) => (layout.channels, layout.interleave(tensor.data())),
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
            Self::Array(.., geometry) => {
                self.pixels()?.encode(*geometry).map(Into::into).map_err(|it| it.to_string())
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
