//! Compressing a block: each column, and each byte plane of the floats, is one zstd section.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Read};
use std::thread::LocalKey;

use zstd::bulk::{Compressor, Decompressor};

use super::bytes::{
    Corrupt, Result, cut_short, expect_end, put_bytes, put_varint, take, take_varint,
};

pub(super) const COLUMNS: usize = 8;

pub(super) type Columns = [Vec<u8>; COLUMNS];

/// A section is padded so that it expands by at most this factor. zstd alone would let a few
/// damaged bytes stand for gigabytes.
const MAX_RATIO: u64 = 256;

const LEVEL: i32 = 1;

/// Below this length, zstd's overhead outweighs any gain.
const COMPRESS_FROM: usize = 32;

/// How many samples are taken of a long section. Together they are a sixteenth of it, within bounds.
const SAMPLES: usize = 8;
const LEAST_SAMPLE_BYTES: usize = 256;
const MOST_SAMPLE_BYTES: usize = 2048;

thread_local! {
    // A new context asks the processor for its features, which is slow in a virtual machine.
    static COMPRESSOR: Cell<Option<Compressor<'static>>> = const { Cell::new(None) };
    static DECOMPRESSOR: Cell<Option<Decompressor<'static>>> = const { Cell::new(None) };
}

/// Swaps `context` with the thread's own. A thread that is ending has none.
fn swap<T>(own: &'static LocalKey<Cell<Option<T>>>, context: Option<T>) -> Option<T> {
    own.try_with(|own| own.replace(context)).ok().flatten()
}

/// A section of a graph that is longer than this is decompressed as a stream.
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

pub(super) fn split_layout(bytes: &[u8]) -> Result<(u8, &[u8])> {
    bytes.split_first().map(|(layout, body)| (*layout, body)).ok_or_else(cut_short)
}

fn padding(len: u64, compressed_len: u64) -> u64 {
    (len / MAX_RATIO).saturating_sub(compressed_len)
}

/// Follows `compressed_len` bytes that stand for `len` items.
pub(super) fn put_padding(out: &mut Vec<u8>, len: usize, compressed_len: usize) {
    out.resize(out.len() + padding(len as u64, compressed_len as u64) as usize, 0);
}

pub(super) fn take_padding(input: &mut &[u8], len: u64, compressed_len: u64) -> Result<()> {
    match take(input, padding(len, compressed_len))?.iter().all(|byte| *byte == 0) {
        true => Ok(()),
        false => Err(Corrupt::new("a section's padding is not zero")),
    }
}

/// Returns the block, in the memory of `out`.
pub(super) fn pack(mut out: Vec<u8>, layout: u8, columns: &Columns, effort: Effort) -> Vec<u8> {
    out.clear();
    out.push(layout);
    let [others @ .., floats] = columns;
    let zstd = swap(&COMPRESSOR, None).or_else(|| Compressor::new(LEVEL).ok());
    let mut packer = Packer { zstd, effort, compressed: Vec::new(), out };
    others.iter().for_each(|column| packer.section(column));
    let (floats, mut plane) = (floats.as_chunks::<8>().0, Vec::new());
    for byte in 0..8 {
        plane.clear();
        plane.extend(floats.iter().map(|float| float[byte]));
        packer.section(&plane);
    }
    swap(&COMPRESSOR, packer.zstd);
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
            put_bytes(&mut self.out, &self.compressed);
            put_padding(&mut self.out, content.len(), self.compressed.len());
        } else {
            put_varint(&mut self.out, 0);
            // Leave room for the sections that follow, so that they do not reallocate a long one.
            self.out.reserve(content.len() + 64);
            self.out.extend_from_slice(content);
        }
    }

    fn is_promising(&mut self, content: &[u8]) -> bool {
        #[cfg(any(test, feature = "_fuzzing"))]
        if self.effort == Effort::Never {
            return false;
        }
        if self.effort == Effort::Always || content.len() < 4 * SAMPLES * LEAST_SAMPLE_BYTES {
            return true;
        }
        let len = (content.len() / 16 / SAMPLES).clamp(LEAST_SAMPLE_BYTES, MOST_SAMPLE_BYTES);
        let slices = content.chunks_exact(content.len() / SAMPLES);
        let samples = Vec::from_iter(slices.map(|slice| &slice[..len])).concat();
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

/// A long section, decompressed as it is read.
pub(super) type Stream<'a> = Box<dyn BufRead + 'a>;

/// Only the first two columns, Sessions and Counters, can be streams.
pub(super) type Streams<'a> = [Option<Stream<'a>>; 2];

/// What follows the first byte of a block, which must be `layout`. `name` is for the error.
pub(super) fn body<'a>(bytes: &'a [u8], layout: u8, name: &str) -> Result<&'a [u8]> {
    match split_layout(bytes)? {
        (found, body) if found == layout => Ok(body),
        (other, _) => Err(Corrupt::unknown(&format!("{name} layout"), other)),
    }
}

pub(super) fn unpack(bytes: &[u8], layout: u8, name: &str) -> Result<Columns> {
    unpack_body(body(bytes, layout, name)?, &mut [])
}

/// A long column that has a place in `streams` goes there, and is left empty in the result.
pub(super) fn unpack_body<'a>(
    mut body: &'a [u8],
    streams: &mut [Option<Stream<'a>>],
) -> Result<Columns> {
    let zstd = swap(&DECOMPRESSOR, None).map_or_else(Decompressor::new, Ok);
    let mut zstd = zstd.map_err(Corrupt::new)?;
    let (mut columns, mut planes) = (Columns::default(), <[Vec<u8>; 8]>::default());
    let [others @ .., floats] = &mut columns;
    for (index, content) in others.iter_mut().chain(&mut planes).enumerate() {
        *content = take_section(&mut body, &mut zstd, streams.get_mut(index))?;
    }
    swap(&DECOMPRESSOR, Some(zstd));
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

fn take_section<'a>(
    body: &mut &'a [u8],
    zstd: &mut Decompressor,
    stream: Option<&mut Option<Stream<'a>>>,
) -> Result<Vec<u8>> {
    let (len, compressed_len) = (take_varint(body)?, take_varint(body)?);
    if compressed_len == 0 {
        return Ok(take(body, len)?.to_vec());
    }
    let compressed = take(body, compressed_len)?;
    take_padding(body, len, compressed_len)?;
    if let Some(stream) = stream.filter(|_| len > STREAM_FROM) {
        let decoder = zstd::stream::read::Decoder::with_buffer(compressed).map_err(Corrupt::new)?;
        *stream = Some(Box::new(BufReader::new(decoder.take(len))));
        return Ok(Vec::new());
    }
    // The padding is there, so `len` is at most `MAX_RATIO` times the input's length.
    let (len, mut content) = (usize::try_from(len).map_err(Corrupt::new)?, Vec::new());
    content.try_reserve_exact(len).map_err(Corrupt::new)?;
    match zstd.decompress_to_buffer(compressed, &mut content) {
        Ok(found) if found == len => Ok(content),
        Ok(found) => Err(Corrupt::new(format!("a section of {len} bytes holds {found}"))),
        Err(cause) => Err(Corrupt::new(format!("a section does not decompress: {cause}"))),
    }
}
