//! The smallest items, and the columns that they go to.
//!
//! A plain block is the special case in which every column is the first.

use super::Corrupt;
use super::block::{self, Effort, Stream, Streams};

/// Items that resemble each other, and so compress well together.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Sessions,
    Counters,
    Times,
    Shapes,
    Keys,
    Integers,
    Text,
    Floats,
}

pub(super) const COLUMNS: usize = 8;

pub(super) type Columns = [Vec<u8>; COLUMNS];

/// The difference from `base`, modulo 2^64, folded so that small ones of either sign are small.
pub(super) fn zigzag(number: u64, base: u64) -> u64 {
    let difference = number.wrapping_sub(base) as i64;
    ((difference << 1) ^ (difference >> 63)) as u64
}

pub(super) fn unzigzag(folded: u64, base: u64) -> u64 {
    base.wrapping_add((folded >> 1) ^ (folded & 1).wrapping_neg())
}

#[inline]
pub(super) fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub(super) fn take_varint(input: &mut &[u8]) -> Result<u64, Corrupt> {
    match **input {
        [byte @ 0..0x80, ref rest @ ..] => {
            *input = rest;
            Ok(byte.into())
        }
        _ => long_varint(|| input.split_off_first().copied().ok_or_else(cut_short)),
    }
}

#[inline(never)]
fn streamed_varint(stream: &mut Stream) -> Result<u64, Corrupt> {
    long_varint(|| {
        let byte = stream.fill_buf().map_err(Corrupt::new)?.first().copied();
        byte.inspect(|_| stream.consume(1)).ok_or_else(cut_short)
    })
}

#[inline(never)]
fn long_varint(mut next: impl FnMut() -> Result<u8, Corrupt>) -> Result<u64, Corrupt> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = next()?;
        if shift == 63 && byte > 1 {
            break;
        }
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Corrupt::new("a number is longer than 64 bits"))
}

#[inline]
pub(super) fn take<'a>(input: &mut &'a [u8], len: u64) -> Result<&'a [u8], Corrupt> {
    usize::try_from(len).ok().and_then(|len| input.split_off(..len)).ok_or_else(cut_short)
}

pub(super) fn cut_short() -> Corrupt {
    Corrupt::new("the data ends too soon")
}

pub(super) fn expect_end(input: &[u8]) -> Result<(), Corrupt> {
    match input.len() {
        0 => Ok(()),
        extra => Err(Corrupt::new(format!("{extra} bytes follow the end of the data"))),
    }
}

pub(super) struct Writer {
    columns: Columns,
    /// Turns a [`Column`] into its index.
    mask: usize,
    layout: u8,
}

impl Writer {
    pub(super) fn plain(layout: u8, messages: usize) -> Self {
        let mut columns = Columns::default();
        columns[0].reserve(128 + 48 * messages.min(1 << 16));
        columns[0].push(layout);
        Self { columns, mask: 0, layout }
    }

    pub(super) fn compressed(layout: u8) -> Self {
        Self { columns: Columns::default(), mask: COLUMNS - 1, layout }
    }

    #[inline]
    fn column(&mut self, column: Column) -> &mut Vec<u8> {
        &mut self.columns[column as usize & self.mask]
    }

    #[inline]
    pub(super) fn byte(&mut self, column: Column, byte: u8) {
        self.column(column).push(byte);
    }

    #[inline]
    pub(super) fn varint(&mut self, column: Column, number: u64) {
        put_varint(self.column(column), number);
    }

    #[inline]
    pub(super) fn delta(&mut self, column: Column, register: &mut u64, number: u64) {
        self.varint(column, zigzag(number, std::mem::replace(register, number)));
    }

    #[inline]
    pub(super) fn count(&mut self, count: usize) {
        self.varint(Column::Shapes, count as u64);
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.column(Column::Text).extend_from_slice(bytes);
    }

    #[inline]
    pub(super) fn floats(&mut self, bits: impl Iterator<Item = u64>) {
        let column = self.column(Column::Floats);
        bits.for_each(|bits| column.extend_from_slice(&bits.to_le_bytes()));
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        match self.mask {
            0 => std::mem::take(&mut self.columns[0]),
            _ => block::pack(self.layout, &self.columns, Effort::Always),
        }
    }

    pub(super) fn into_columns(self) -> Columns {
        self.columns
    }
}

pub(super) struct Reader<'a> {
    columns: [&'a [u8]; COLUMNS],
    /// A column that is here is empty above, and holds only varints.
    streams: Streams<'a>,
    /// Turns a [`Column`] into its index.
    mask: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn plain(body: &'a [u8]) -> Self {
        let mut columns: [&[u8]; COLUMNS] = Default::default();
        columns[0] = body;
        Self { columns, streams: Streams::default(), mask: 0 }
    }

    pub(super) fn gathered(columns: &'a Columns) -> Self {
        let columns = columns.each_ref().map(Vec::as_slice);
        Self { columns, streams: Streams::default(), mask: COLUMNS - 1 }
    }

    pub(super) fn with_streams(self, streams: Streams<'a>) -> Self {
        Self { streams, ..self }
    }

    #[inline]
    fn column(&mut self, column: Column) -> &mut &'a [u8] {
        &mut self.columns[column as usize & self.mask]
    }

    #[inline]
    pub(super) fn byte(&mut self, column: Column) -> Result<u8, Corrupt> {
        self.column(column).split_off_first().copied().ok_or_else(cut_short)
    }

    #[inline]
    pub(super) fn varint(&mut self, column: Column) -> Result<u64, Corrupt> {
        match self.streams.get_mut(column as usize) {
            Some(Some(stream)) => streamed_varint(stream),
            _ => take_varint(self.column(column)),
        }
    }

    #[inline]
    pub(super) fn delta(&mut self, column: Column, register: &mut u64) -> Result<u64, Corrupt> {
        *register = unzigzag(self.varint(column)?, *register);
        Ok(*register)
    }

    /// Only a claim: never allocate for it. Looping over it is safe, as each item takes a byte.
    #[inline]
    pub(super) fn count(&mut self) -> Result<u64, Corrupt> {
        self.varint(Column::Shapes)
    }

    #[inline]
    pub(super) fn bytes(&mut self) -> Result<&'a [u8], Corrupt> {
        let len = self.count()?;
        take(self.column(Column::Text), len)
    }

    #[inline]
    pub(super) fn text(&mut self) -> Result<&'a str, Corrupt> {
        str::from_utf8(self.bytes()?).map_err(|_| Corrupt::new("a string is not UTF-8"))
    }

    #[inline]
    pub(super) fn floats(&mut self, count: u64) -> Result<&'a [[u8; 8]], Corrupt> {
        Ok(take(self.column(Column::Floats), count.saturating_mul(8))?.as_chunks().0)
    }

    pub(super) fn finish(self) -> Result<(), Corrupt> {
        for mut stream in self.streams.into_iter().flatten() {
            expect_end(stream.fill_buf().map_err(Corrupt::new)?)?;
        }
        self.columns.into_iter().try_for_each(expect_end)
    }
}
