//! Compressed blocks: each column, and each byte plane of the floats, is a section under zstd.

use zstd::bulk::{Compressor, Decompressor};

use super::Corrupt;
use super::columns::{Columns, cut_short, expect_end, put_varint, take, take_varint};

/// A section takes at least this fraction of what it holds, padded if need be. zstd alone would
/// let a few damaged bytes stand for gigabytes.
const MAX_RATIO: u64 = 256;

const LEVEL: i32 = 1;

/// zstd's own overhead leaves nothing to gain on less.
const COMPRESS_FROM: usize = 32;

pub(super) fn split_layout(bytes: &[u8]) -> Result<(u8, &[u8]), Corrupt> {
    bytes.split_first().map(|(layout, body)| (*layout, body)).ok_or_else(cut_short)
}

fn padding(len: u64, compressed_len: u64) -> u64 {
    (len / MAX_RATIO).saturating_sub(compressed_len)
}

pub(super) fn pack(layout: u8, columns: &Columns) -> Vec<u8> {
    let [others @ .., floats] = columns;
    let mut packer =
        Packer { zstd: Compressor::new(LEVEL).ok(), compressed: Vec::new(), out: vec![layout] };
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
    compressed: Vec<u8>,
    out: Vec<u8>,
}

impl Packer {
    fn section(&mut self, content: &[u8]) {
        put_varint(&mut self.out, content.len() as u64);
        if self.compress(content) {
            let compressed_len = self.compressed.len() as u64;
            put_varint(&mut self.out, compressed_len);
            self.out.extend_from_slice(&self.compressed);
            self.out
                .resize(self.out.len() + padding(content.len() as u64, compressed_len) as usize, 0);
        } else {
            put_varint(&mut self.out, 0);
            self.out.extend_from_slice(content);
        }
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

pub(super) fn unpack(mut body: &[u8]) -> Result<Columns, Corrupt> {
    let mut zstd = Decompressor::new().map_err(Corrupt::new)?;
    let (mut columns, mut planes) = (Columns::default(), <[Vec<u8>; 8]>::default());
    let [others @ .., floats] = &mut columns;
    for content in others.iter_mut().chain(&mut planes) {
        *content = take_section(&mut body, &mut zstd)?;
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

fn take_section(body: &mut &[u8], zstd: &mut Decompressor) -> Result<Vec<u8>, Corrupt> {
    let (len, compressed_len) = (take_varint(body)?, take_varint(body)?);
    if compressed_len == 0 {
        return Ok(take(body, len)?.to_vec());
    }
    let compressed = take(body, compressed_len)?;
    if take(body, padding(len, compressed_len))?.iter().any(|byte| *byte != 0) {
        return Err(Corrupt::new("a section's padding is not zero"));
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
