//! [`View`]: how the bytes of a value lie in a message, as a strided array.

use std::borrow::Cow;

use crate::export::mcap::arrays::{bytes_of, numbers};
use crate::{Dtype, Object, Value};

#[derive(Clone)]
pub(in crate::export::mcap) struct View {
    /// In bytes, as are `strides`.
    pub(in crate::export::mcap) offset: usize,
    pub(in crate::export::mcap) shape: [usize; 3],
    pub(in crate::export::mcap) strides: [usize; 3],
    /// The type of the elements in the message, and in the value.
    pub(in crate::export::mcap) stored: Dtype,
    pub(in crate::export::mcap) dtype: Dtype,
    /// What the message's elements have been multiplied by.
    pub(in crate::export::mcap) factor: f64,
}

impl View {
    /// Of that many bytes, as they are.
    pub(in crate::export::mcap) fn of_bytes(length: usize) -> Self {
        Self::of_elements(length, Dtype::Uint8, Dtype::Uint8)
    }

    /// Of that many elements, one after another.
    pub(in crate::export::mcap) fn of_elements(count: usize, dtype: Dtype, stored: Dtype) -> Self {
        let (shape, strides) = ([1, 1, count], [0, 0, stored.size()]);
        Self { offset: 0, shape, strides, stored, dtype, factor: 1.0 }
    }

    /// The value's bytes in the message's type.
    pub(in crate::export::mcap) fn convert<'a>(&self, data: &'a [u8]) -> Cow<'a, [u8]> {
        match self.stored == self.dtype {
            true => data.into(),
            false => {
                bytes_of(numbers(data, self.dtype).map(|it| it * self.factor), self.stored).into()
            }
        }
    }

    /// The value's bytes, as nearly as `message` has them. `None` if the view does not fit into it.
    pub(super) fn read<'a>(&self, message: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let stored = self.gather(message.get(self.offset..)?)?;
        let numbers = || numbers(&stored, self.stored).map(|it| it / self.factor);
        let converted = (self.stored != self.dtype).then(|| bytes_of(numbers(), self.dtype));
        Some(converted.map_or(stored, Cow::Owned))
    }

    fn gather<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let (size, [outer, rows, columns]) = (self.stored.size(), self.shape);
        let length = self.shape.iter().try_fold(size, |length, len| length.checked_mul(*len))?;
        let end = self.shape.iter().zip(self.strides).try_fold(size, |end, (len, stride)| {
            end.checked_add(len.checked_sub(1)?.checked_mul(stride)?)
        })?;
        let bytes = bytes.get(..end).filter(|_| length <= end)?;
        if (outer, rows, length) == (1, 1, end) {
            return Some(bytes.into());
        }
        let (mut gathered, [outer_step, row_step, step]) =
            (Vec::with_capacity(length), self.strides);
        for row in 0..outer * rows {
            let start = row / rows * outer_step + row % rows * row_step;
            let places = (0..columns).map(|column| start + column * step);
            match size {
                1 => gathered.extend(places.map(|at| bytes[at])),
                _ => places.for_each(|at| gathered.extend_from_slice(&bytes[at..at + size])),
            }
        }
        Some(gathered.into())
    }

    pub(super) fn write_into(&self, fields: &mut Object) {
        fields.insert("offset", self.offset);
        fields.insert("shape", self.shape);
        fields.insert("strides", self.strides);
        fields.insert("stored", self.stored.as_str());
        fields.insert("dtype", self.dtype.as_str());
        fields.insert("factor", self.factor);
    }

    pub(super) fn from_fields(fields: &Value) -> Option<Self> {
        let dtype = |name| Dtype::parse(&fields.get(name)?.as_str()?).ok();
        let three = |name| lengths(fields.get(name)?)?.try_into().ok();
        Some(Self {
            offset: fields.get("offset")?.as_i64()?.try_into().ok()?,
            shape: three("shape")?,
            strides: three("strides")?,
            stored: dtype("stored")?,
            dtype: dtype("dtype")?,
            factor: fields.get("factor")?.as_f64()?,
        })
    }
}

pub(super) fn lengths(list: &Value) -> Option<Vec<usize>> {
    list.as_array()?.iter().map(|length| length.as_i64()?.try_into().ok()).collect()
}
