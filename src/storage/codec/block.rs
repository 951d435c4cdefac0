//! Compressed blocks: each column, and each byte plane of the floats, is a section under zstd.

use std::io::{BufRead, BufReader, Read};

use zstd::bulk::{Compressor, Decompressor};

use super::Corrupt;
use super::columns::{Columns, cut_short, expect_end, put_varint, take, take_varint};

/// A section takes at least this fraction of what it holds, padded if need be. zstd alone would
/// let a few damaged bytes stand for gigabytes.
const MAX_RATIO: u64 = 256;

const LEVEL: i32 = 1;

/// zstd's own overhead leaves nothing to gain on less.
const COMPRESS_FROM: usize = 32;

/// How many samples are taken of a long section, and how long each is.
const SAMPLES: usize = 8;
const SAMPLE_BYTES: usize = 2048;

/// A section of a graph that holds more than this is not unpacked at once.
const STREAM_FROM: u64 = 1 << 20;

/// When a section is compressed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    Always,
    /// Encoded images and noise are not worth the time. Samples miss repeats that are far apart.
    IfSamplesShrink,
    #[cfg(any(test, feature = "_fuzzing"))]
    Never,
}

pub(super) fn split_layout(bytes: &[u8]) -> Result<(u8, &[u8]), Corrupt> {
    bytes.split_first().map(|(layout, body)| (*layout, body)).ok_or_else(cut_short)
}

fn padding(len: u64, compressed_len: u64) -> u64 {
    (len / MAX_RATIO).saturating_sub(compressed_len)
}

pub(super) fn pack(layout: u8, columns: &Columns, effort: Effort) -> Vec<u8> {
    pack_into(Vec::new(), layout, columns, effort)
}

/// Reuses the memory of `out`.
pub(super) fn pack_into(
    mut out: Vec<u8>,
    layout: u8,
    columns: &Columns,
    effort: Effort,
) -> Vec<u8> {
    out.clear();
    out.push(layout);
    let [others @ .., floats] = columns;
    let zstd = Compressor::new(LEVEL).ok();
    let mut packer = Packer { zstd, effort, compressed: Vec::new(), out };
    others.iter().for_each(|column| packer.section(column));
    let (floats, mut plane) = (floats.as_chunks::<8>().0, Vec::new());
    for byte in 0..8 {
        plane.clear();
        plane.extend(floats.iter().map(|float| float[byte]));
        packer.section(&plane);
    }
    packer.out
}

struct Packer {
    zstd: Option<Compressor<'static>>,
    effort: Effort,
    compressed: Vec<u8>,
    out: Vec<u8>,
}

impl Packer {
    fn section(&mut self, content: &[u8]) {
        put_varint(&mut self.out, content.len() as u64);
        if self.is_promising(content) && self.compress(content) {
            let compressed_len = self.compressed.len() as u64;
            put_varint(&mut self.out, compressed_len);
            self.out.extend_from_slice(&self.compressed);
            self.out
                .resize(self.out.len() + padding(content.len() as u64, compressed_len) as usize, 0);
        } else {
            put_varint(&mut self.out, 0);
            // The sections that follow must not make a long one move.
            self.out.reserve(content.len() + 64);
            self.out.extend_from_slice(content);
        }
    }

    fn is_promising(&mut self, content: &[u8]) -> bool {
        #[cfg(any(test, feature = "_fuzzing"))]
        if self.effort == Effort::Never {
            return false;
        }
        if self.effort == Effort::Always || content.len() < 2 * SAMPLES * SAMPLE_BYTES {
            return true;
        }
        let stretches = content.chunks_exact(content.len() / SAMPLES);
        let samples = Vec::from_iter(stretches.map(|stretch| &stretch[..SAMPLE_BYTES])).concat();
        self.compress(&samples) && self.compressed.len() < samples.len() * 15 / 16
    }

    /// Returns whether `compressed` now holds `content`, in less space.
    fn compress(&mut self, content: &[u8]) -> bool {
        let Some(zstd) = self.zstd.as_mut().filter(|_| content.len() >= COMPRESS_FROM) else {
            return false;
        };
        self.compressed.clear();
        self.compressed.reserve(zstd::zstd_safe::compress_bound(content.len()));
        zstd.compress_to_buffer(content, &mut self.compressed).is_ok_and(|len| len < content.len())
    }
}

/// What a long section holds, a piece at a time.
pub(super) type Stream<'a> = Box<dyn BufRead + 'a>;

/// Those of the first two columns, Sessions and Counters, that are read as streams.
pub(super) type Streams<'a> = [Option<Stream<'a>>; 2];

pub(super) fn unpack(body: &[u8]) -> Result<Columns, Corrupt> {
    unpack_with(body, &mut [])
}

/// The columns of a graph's clocks can hold many times what the graph takes in memory.
pub(super) fn unpack_streaming(body: &[u8]) -> Result<(Columns, Streams<'_>), Corrupt> {
    let mut streams = Streams::default();
    Ok((unpack_with(body, &mut streams)?, streams))
}

fn unpack_with<'a>(
    mut body: &'a [u8],
    streams: &mut [Option<Stream<'a>>],
) -> Result<Columns, Corrupt> {
    let mut zstd = Decompressor::new().map_err(Corrupt::new)?;
    let (mut columns, mut planes) = (Columns::default(), <[Vec<u8>; 8]>::default());
    let [others @ .., floats] = &mut columns;
    for (index, content) in others.iter_mut().chain(&mut planes).enumerate() {
        *content = take_section(&mut body, &mut zstd, streams.get_mut(index))?;
    }
    expect_end(body)?;

    let count = planes[0].len();
    if planes.iter().any(|plane| plane.len() != count) {
        return Err(Corrupt::new("the byte planes of the floats differ in length"));
    }
    let planes = planes.each_ref().map(|plane| &plane[..count]);
    let joined: Vec<[u8; 8]> =
        (0..count).map(|index| std::array::from_fn(|byte| planes[byte][index])).collect();
    *floats = joined.into_flattened();
    Ok(columns)
}

/// A long section goes to `stream` instead, if there is one.
fn take_section<'a>(
    body: &mut &'a [u8],
    zstd: &mut Decompressor,
    stream: Option<&mut Option<Stream<'a>>>,
) -> Result<Vec<u8>, Corrupt> {
    let (len, compressed_len) = (take_varint(body)?, take_varint(body)?);
    if compressed_len == 0 {
        return Ok(take(body, len)?.to_vec());
    }
    let compressed = take(body, compressed_len)?;
    if take(body, padding(len, compressed_len))?.iter().any(|byte| *byte != 0) {
        return Err(Corrupt::new("a section's padding is not zero"));
    }
    if let Some(stream) = stream.filter(|_| len > STREAM_FROM) {
        let decoder = zstd::stream::read::Decoder::with_buffer(compressed).map_err(Corrupt::new)?;
        *stream = Some(Box::new(BufReader::new(decoder.take(len))));
        return Ok(Vec::new());
    }
    // The compressed bytes and their padding are there, so the input backs `len`.
    let (len, mut content) = (usize::try_from(len).map_err(Corrupt::new)?, Vec::new());
    content.try_reserve_exact(len).map_err(Corrupt::new)?;
    match zstd.decompress_to_buffer(compressed, &mut content) {
        Ok(found) if found == len => Ok(content),
        Ok(found) => Err(Corrupt::new(format!("a section of {len} bytes holds {found}"))),
        Err(cause) => Err(Corrupt::new(format!("a section does not decompress: {cause}"))),
    }
}
