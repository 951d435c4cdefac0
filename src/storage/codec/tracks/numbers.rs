//! Columns of numbers, compressed with pco. A number is held as its bits, with signed integers
//! extended to 64.

use bytemuck::cast_slice_mut;
use pco::data_types::Number;
use pco::metadata::DeltaEncoding::{Consecutive, NoOp};
use pco::wrapped::{FileCompressor, FileDecompressor};
use pco::{ChunkConfig, DeltaSpec};

use crate::storage::codec::bytes::{
    Corrupt, Result, put_bytes, put_varint, take, take_bytes, take_varint, unzigzag, zigzag,
};
use crate::storage::codec::sections::{put_padding, take_padding};
use crate::value::Dtype;

/// Higher levels take twice as long, and save about one byte in fifty.
const LEVEL: usize = 4;
/// Each call of pco has a fixed cost, so columns that are shorter than this go end to end.
const LONG_COLUMN: usize = 1024;
/// Columns of integers are often unlike each other, as ids and counts are, and then gain more apart.
const LONG_INTEGER_COLUMN: usize = 128;
/// No piece has more numbers.
const MOST_IN_PIECE: usize = 4096;

/// A piece's first byte.
const PROGRESSION: u8 = 0;
const RAW: u8 = 1;
const PCO: u8 = 2;
/// In the low bits of the byte after pco's header. pco uses it only when asked to.
const DICTIONARY_MODE: u8 = 4;

/// The step, if each number is the one before plus that.
pub(super) fn step_of(bits: &[u64]) -> Option<u64> {
    let step = bits.get(1).map_or(0, |second| second.wrapping_sub(bits[0]));
    bits.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == step).then_some(step)
}

/// How many times to take differences, going by a few samples. pco's own search for this takes
/// longer than the compression.
fn delta_order(bits: &[u64], rows: usize, number: impl Fn(u64) -> f64) -> usize {
    const ORDERS: usize = 5;
    const RUN: usize = ORDERS + 4;
    let exponent = |number: f64| number.abs().to_bits() >> 52;
    let mut costs = [0; ORDERS];
    for start in (0..bits.len()).step_by((bits.len() / 24) | 1).filter(|at| at % rows + RUN <= rows)
    {
        let mut run: [f64; RUN] = std::array::from_fn(|at| number(bits[start + at]));
        let least = exponent(run[0]).saturating_sub(53);
        for cost in &mut costs {
            (1..RUN).rev().for_each(|at| run[at] -= run[at - 1]);
            *cost += run[ORDERS..].iter().map(|delta| exponent(*delta).max(least)).sum::<u64>();
        }
    }
    (1..=ORDERS).min_by_key(|order| costs[order - 1]).unwrap_or(1)
}

/// Whether integers stray less from their middle value than their differences do from theirs, as
/// flags and codes do. Differences would then pay twice for each odd one.
fn has_no_trend(bits: &[u64]) -> bool {
    let spread = |numbers: &mut dyn Iterator<Item = u64>| {
        let mut numbers = Vec::from_iter(numbers.map(u64::cast_signed));
        let middle = *numbers.select_nth_unstable(bits.len() / 2 - 1).1 as u64;
        numbers.iter().map(|it| 64 - zigzag(*it as u64, middle).leading_zeros()).sum::<u32>()
    };
    bits.len() > 2
        && spread(&mut bits.iter().copied())
            < spread(&mut bits.windows(2).map(|it| it[1].wrapping_sub(it[0])))
}

fn compress<T: Number>(
    bits: &[u64],
    typed: impl Fn(u64) -> T,
    delta_order: usize,
) -> Option<Vec<u8>> {
    let delta = DeltaSpec::TryConsecutive(delta_order);
    let config = ChunkConfig::default().with_compression_level(LEVEL).with_delta_spec(delta);
    let (file, numbers) =
        (FileCompressor::default(), Vec::from_iter(bits.iter().map(|b| typed(*b))));
    let mut chunk = file.chunk_compressor(&numbers, &config).ok()?;
    let out = file.write_header(Vec::with_capacity(8 * bits.len())).ok()?;
    chunk.write_meta(out).and_then(|out| chunk.write_page(0, out)).ok()
}

fn decompress<T: Number>(bytes: &[u8], out: &mut [T]) -> Result<()> {
    // With a dictionary or a lookback, pco allocates whatever size the input claims.
    let unused = || Corrupt::new("its numbers have a coding of pco that is not used here");
    let (file, rest) = FileDecompressor::new(bytes).map_err(Corrupt::new)?;
    if rest.first().is_some_and(|mode| mode & 0xf == DICTIONARY_MODE) {
        return Err(unused());
    }
    let (mut chunk, rest) = file.chunk_decompressor::<T, _>(rest).map_err(Corrupt::new)?;
    if !matches!(chunk.meta().delta_encoding, NoOp | Consecutive { .. }) {
        return Err(unused());
    }
    let page = chunk.page_decompressor(rest, out.len());
    page.and_then(|mut page| page.read(out)).map(drop).map_err(Corrupt::new)
}

fn piece_len(rows: usize, dtype: Dtype) -> usize {
    let long = if dtype == Dtype::Int64 { LONG_INTEGER_COLUMN } else { LONG_COLUMN };
    if rows < long { MOST_IN_PIECE / rows * rows } else { rows.min(MOST_IN_PIECE) }
}

/// Writes columns of `rows` numbers each, which `bits` has one after another.
pub(super) fn put(out: &mut Vec<u8>, bits: &[u64], rows: usize, dtype: Dtype) {
    for piece in bits.chunks(piece_len(rows.max(1), dtype)) {
        let start = out.len();
        let single = |bits| f32::from_bits(bits as u32);
        let compressed = || match dtype {
            Dtype::Float64 => {
                compress(piece, f64::from_bits, delta_order(piece, rows, f64::from_bits))
            }
            Dtype::Float32 => {
                compress(piece, single, delta_order(piece, rows, |it| single(it).into()))
            }
            _ if has_no_trend(piece) => compress(piece, u64::cast_signed, 0),
            _ => compress(piece, u64::cast_signed, delta_order(piece, rows, |it| it as i64 as f64)),
        };
        if let Some(step) = step_of(piece) {
            out.push(PROGRESSION);
            [piece[0], step].into_iter().for_each(|number| put_varint(out, zigzag(number, 0)));
        } else if let Some(bytes) = compressed().filter(|bytes| bytes.len() < 8 * piece.len()) {
            out.push(PCO);
            put_bytes(out, &bytes);
        } else {
            out.push(RAW);
            out.extend(piece.iter().flat_map(|bits| bits.to_le_bytes()));
        }
        put_padding(out, piece.len(), out.len() - start);
    }
}

/// Reads `columns` columns of `rows` numbers each.
pub(super) fn get(
    input: &mut &[u8],
    columns: usize,
    rows: usize,
    dtype: Dtype,
) -> Result<Vec<u64>> {
    let total = columns.saturating_mul(rows);
    // Each piece is padded, so no true count is far above the input's length.
    let mut bits = Vec::with_capacity(total.min(input.len().saturating_mul(512)));
    while bits.len() < total {
        let (count, before) = (piece_len(rows, dtype).min(total - bits.len()), input.len());
        match take(input, 1)?[0] {
            PROGRESSION => {
                let (first, step) = (take_varint(input)?, take_varint(input)?);
                let step = unzigzag(step, 0);
                let mut next = unzigzag(first, 0).wrapping_sub(step);
                bits.extend((0..count).map(|_| {
                    next = next.wrapping_add(step);
                    next
                }));
            }
            RAW => {
                let raw = take(input, 8 * count as u64)?.as_chunks().0;
                bits.extend(raw.iter().map(|bytes| u64::from_le_bytes(*bytes)));
            }
            PCO => {
                let (bytes, start) = (take_bytes(input)?, bits.len());
                if dtype == Dtype::Float32 {
                    let mut floats = vec![0.0_f32; count];
                    decompress(bytes, &mut floats)?;
                    bits.extend(floats.into_iter().map(|float| u64::from(float.to_bits())));
                } else {
                    bits.resize(start + count, 0);
                    match dtype {
                        Dtype::Float64 => {
                            decompress::<f64>(bytes, cast_slice_mut(&mut bits[start..]))
                        }
                        _ => decompress::<i64>(bytes, cast_slice_mut(&mut bits[start..])),
                    }?;
                }
            }
            other => return Err(Corrupt::unknown("coding of numbers", other)),
        }
        take_padding(input, count as u64, (before - input.len()) as u64)?;
    }
    Ok(bits)
}
