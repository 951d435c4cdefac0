//! Writing and reading the smallest items, each in its column. In a plain block, every column is
//! the first.

use super::bytes::{
    Corrupt, Result, as_text, cut_short, expect_end, long_varint, put_varint, take, take_varint,
    unzigzag, zigzag,
};
use super::sections::{self, COLUMNS, Columns, Effort, Stream, Streams};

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

#[inline(never)]
fn streamed_varint(stream: &mut Stream) -> Result<u64> {
    long_varint(|| {
        let byte = stream.fill_buf().map_err(Corrupt::new)?.first().copied();
        byte.inspect(|_| stream.consume(1)).ok_or_else(cut_short)
    })
}

pub(super) struct Writer {
    pub(super) columns: Columns,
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
            _ => sections::pack(Vec::new(), self.layout, &self.columns, Effort::Always),
        }
    }
}

pub(super) struct Reader<'a> {
    columns: [&'a [u8]; COLUMNS],
    /// A column that is streamed is empty in `columns`. It holds only varints.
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
    pub(super) fn byte(&mut self, column: Column) -> Result<u8> {
        self.column(column).split_off_first().copied().ok_or_else(cut_short)
    }

    #[inline]
    pub(super) fn varint(&mut self, column: Column) -> Result<u64> {
        match self.streams.get_mut(column as usize) {
            Some(Some(stream)) => streamed_varint(stream),
            _ => take_varint(self.column(column)),
        }
    }

    #[inline]
    pub(super) fn delta(&mut self, column: Column, register: &mut u64) -> Result<u64> {
        *register = unzigzag(self.varint(column)?, *register);
        Ok(*register)
    }

    /// The count comes from the input, so never allocate for it. A loop over it is safe, since each
    /// item takes at least a byte.
    #[inline]
    pub(super) fn count(&mut self) -> Result<u64> {
        self.varint(Column::Shapes)
    }

    #[inline]
    pub(super) fn bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.count()?;
        take(self.column(Column::Text), len)
    }

    #[inline]
    pub(super) fn text(&mut self) -> Result<&'a str> {
        self.bytes().and_then(as_text)
    }

    #[inline]
    pub(super) fn floats(&mut self, count: u64) -> Result<&'a [[u8; 8]]> {
        Ok(take(self.column(Column::Floats), count.saturating_mul(8))?.as_chunks().0)
    }

    pub(super) fn finish(self) -> Result<()> {
        for mut stream in self.streams.into_iter().flatten() {
            expect_end(stream.fill_buf().map_err(Corrupt::new)?)?;
        }
        self.columns.into_iter().try_for_each(expect_end)
    }
}
