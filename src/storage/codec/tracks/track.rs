//! Reading one track's section, which gather.rs wrote. A column is decompressed at its first use.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::form::{Form, Kind, Leaf, Parts};
use super::heads::Heads;
use super::numbers;
use crate::collections::Str;
use crate::message::{OpType, Operation};
use crate::storage::codec::bytes::{Corrupt, Result, expect_end, take, take_bytes, take_varint};
use crate::storage::codec::values::decode_values;
use crate::storage::get_or_try_init;
use crate::value::array::Array;
use crate::value::elements::element;
use crate::value::object::Object;
use crate::value::{Dtype, Tensor, Value};

/// The first byte of a leaf of numbers, which says what they all are.
pub(super) const FLOATS: u8 = 0;
pub(super) const INTEGERS: u8 = 1;
pub(super) const MIXED: u8 = 2;

/// A part of a section, and what it holds once that has been read.
struct Lazy<T> {
    span: Range<usize>,
    value: OnceLock<T>,
}

impl<T> Lazy<T> {
    /// `part` is a slice of `section`.
    fn new(section: &[u8], part: &[u8]) -> Self {
        let start = part.as_ptr().addr() - section.as_ptr().addr();
        Self { span: start..start + part.len(), value: OnceLock::new() }
    }

    #[inline]
    fn get(&self, section: &[u8], read: impl FnOnce(&[u8]) -> Result<T>) -> Result<&T> {
        get_or_try_init(&self.value, || read(&section[self.span.clone()]))
    }
}

struct LeafColumns {
    dtype: Dtype,
    width: usize,
    bits: Lazy<Vec<u64>>,
    /// If floats and integers are mixed: 1 for each integer. Its bits are then those of a float.
    integers: Option<Lazy<Vec<u64>>>,
}

struct FormColumns {
    otype: OpType,
    form: Form,
    rows: usize,
    leaves: Vec<LeafColumns>,
    /// How many others the form has, and all their values, column after column.
    others: (usize, Lazy<Array>),
}

/// One session's operations on one property, in one block.
pub(crate) struct Track {
    pub(crate) key: Str,
    pub(crate) path: Str,
    pub(crate) heads: Arc<Heads>,
    /// For each operation, its message's row in `heads`.
    pub(crate) head_rows: Vec<usize>,
    /// For each operation, the index of its form, and its row among the operations of that form.
    pub(crate) form_rows: Vec<(usize, usize)>,
    forms: Vec<FormColumns>,
    section: Vec<u8>,
}

/// The operands of one form.
#[derive(Clone, Copy)]
pub(crate) struct Columns<'a> {
    section: &'a [u8],
    own: &'a FormColumns,
}

/// The numbers of one leaf.
pub(crate) struct Numbers<'a> {
    pub(crate) dtype: Dtype,
    /// How long each column is.
    pub(crate) rows: usize,
    /// Column after column. Signed integers are extended to 64 bits.
    pub(crate) bits: &'a [u64],
}

impl LeafColumns {
    fn read(section: &[u8], input: &mut &[u8], leaf: &Leaf) -> Result<Self> {
        let bytes = &mut take_bytes(input)?;
        let (dtype, integers) = match leaf.kind {
            Kind::Tensor(dtype) => (dtype, None),
            Kind::Bool => (Dtype::Bool, None),
            Kind::Number => match take(bytes, 1)?[0] {
                FLOATS => (Dtype::Float64, None),
                INTEGERS => (Dtype::Int64, None),
                MIXED => (Dtype::Float64, Some(Lazy::new(section, take_bytes(bytes)?))),
                other => return Err(Corrupt::unknown("kind of numbers", other)),
            },
        };
        Ok(Self { dtype, width: leaf.width(), bits: Lazy::new(section, bytes), integers })
    }
}

impl FormColumns {
    fn read(section: &[u8], input: &mut &[u8]) -> Result<Self> {
        let code = take_varint(input)?;
        let otype = usize::try_from(code).ok().and_then(|code| OpType::CODES.get(code));
        let otype = otype.filter(|otype| !otype.is_structural() && !otype.is_meta());
        let otype = *otype.ok_or_else(|| Corrupt::unknown("operation type of a track", code))?;
        let (mut parts, mut leaves) = (Parts::default(), Vec::new());
        let form = parts.read(input, 0)?;
        form.for_each_leaf(&mut |leaf| leaves.push(LeafColumns::read(section, input, leaf)));
        let leaves = leaves.into_iter().collect::<Result<_>>()?;
        let others = if parts.others > 0 { take_bytes(input)? } else { &input[..0] };
        Ok(Self {
            otype,
            form,
            rows: 0,
            leaves,
            others: (parts.others, Lazy::new(section, others)),
        })
    }
}

impl Track {
    pub(crate) fn decode(
        (key, path): (&str, &str),
        heads: Arc<Heads>,
        section: Vec<u8>,
    ) -> Result<Self> {
        let (input, most) = (&mut &section[..], heads.entries.len() as u64);
        let rows = take_varint(input)?.min(most) as usize;
        let head_rows = numbers::get(input, 1, rows, Dtype::Int64)?;
        if !head_rows.is_sorted_by(|a, b| a < b) || head_rows.last().is_none_or(|at| *at >= most) {
            return Err(Corrupt::new("a track's rows are not among its heads"));
        }
        let (row_forms, mut forms) = (numbers::get(input, 1, rows, Dtype::Int64)?, Vec::new());
        while !input.is_empty() {
            forms.push(FormColumns::read(&section, input)?);
        }
        if row_forms.iter().any(|form| *form >= forms.len() as u64) {
            return Err(Corrupt::new("a track lacks a form"));
        }
        let form_rows = Vec::from_iter(row_forms.into_iter().map(|form| {
            let rows = &mut forms[form as usize].rows;
            (form as usize, std::mem::replace(rows, *rows + 1))
        }));
        let head_rows = head_rows.into_iter().map(|row| row as usize).collect();
        Ok(Self { key: key.into(), path: path.into(), heads, head_rows, form_rows, forms, section })
    }

    pub(crate) fn columns(&self, form: usize) -> Columns<'_> {
        Columns { section: &self.section, own: &self.forms[form] }
    }

    /// How many of `rows` in turn are sets.
    pub(crate) fn count_sets(&self, rows: &[usize]) -> usize {
        let is_set = |form: &FormColumns| form.otype.is_set();
        match self.forms.iter().all(is_set) {
            true => rows.len(),
            false => {
                rows.iter().take_while(|at| is_set(&self.forms[self.form_rows[**at].0])).count()
            }
        }
    }

    /// The operation in this row, and whether it has blob references.
    #[inline]
    pub(crate) fn operation(&self, row: usize) -> Result<(Operation, bool)> {
        let (form, row) = self.form_rows[row];
        let columns = self.columns(form);
        let (otype, value) = (columns.otype(), columns.value(columns.form(), row)?);
        let has_refs = columns.own.others.0 > 0 && value.has_refs();
        let (key, path) = (self.key.clone(), self.path.clone());
        Ok((Operation { otype, key, path, value, extras: None }, has_refs))
    }
}

impl<'a> Columns<'a> {
    pub(crate) fn otype(self) -> OpType {
        self.own.otype
    }

    pub(crate) fn form(self) -> &'a Form {
        &self.own.form
    }

    /// The type that the leaf's numbers are stored as.
    pub(crate) fn dtype(self, leaf: usize) -> Dtype {
        self.own.leaves[leaf].dtype
    }

    /// About how much memory one operand takes.
    pub(crate) fn row_bytes(self) -> usize {
        let numbers: usize = self.own.leaves.iter().map(|leaf| leaf.width).sum();
        8 * numbers + self.own.others.1.span.len().div_ceil(self.own.rows.max(1))
    }

    #[inline]
    fn read(self, lazy: &'a Lazy<Vec<u64>>, width: usize, dtype: Dtype) -> Result<Numbers<'a>> {
        let rows = self.own.rows;
        let bits = lazy.get(self.section, |mut bytes| {
            let bits = numbers::get(&mut bytes, width, rows, dtype)?;
            expect_end(bytes).map(|()| bits)
        })?;
        Ok(Numbers { dtype, rows, bits })
    }

    #[inline]
    pub(crate) fn numbers(self, leaf: usize) -> Result<Numbers<'a>> {
        let LeafColumns { dtype, width, bits, .. } = &self.own.leaves[leaf];
        self.read(bits, *width, *dtype)
    }

    /// If the leaf mixes floats and integers: 1 for each of its numbers that is an integer.
    #[inline]
    pub(crate) fn integers(self, leaf: usize) -> Result<Option<Numbers<'a>>> {
        let LeafColumns { width, integers, .. } = &self.own.leaves[leaf];
        integers.as_ref().map(|flags| self.read(flags, *width, Dtype::Bool)).transpose()
    }

    /// The part of an operand that `form` stands for. It may have blob references.
    pub(crate) fn value(self, form: &Form, row: usize) -> Result<Value> {
        Ok(match form {
            Form::Leaf(index, leaf) => self.elements(*index, leaf, (0, &leaf.shape), row)?,
            Form::Other(index) => {
                let (rows, others) = (self.own.rows, &self.own.others.1);
                let value = others.get(self.section, decode_values)?.get(index * rows + row);
                value.ok_or_else(|| Corrupt::new("a track lacks a value"))?
            }
            Form::List(forms) => {
                Value::Array(forms.iter().map(|it| self.value(it, row)).collect::<Result<_>>()?)
            }
            Form::Object(forms) => {
                let members =
                    forms.iter().map(|(name, it)| Ok((name.clone(), self.value(it, row)?)));
                Object(Arc::new(members.collect::<Result<_>>()?)).into()
            }
        })
    }

    /// The part of a leaf that has this `shape`, and starts at the column `first`.
    pub(crate) fn elements(
        self,
        index: usize,
        leaf: &Leaf,
        (first, shape): (usize, &[usize]),
        row: usize,
    ) -> Result<Value> {
        let (Numbers { dtype, rows, bits }, integers) =
            (self.numbers(index)?, self.integers(index)?);
        let at = |column: usize| column * rows + row;
        let scalar = |column| match &integers {
            Some(flags) if flags.bits[at(column)] != 0 => {
                (f64::from_bits(bits[at(column)]) as i64).into()
            }
            _ => element(dtype, bits[at(column)]),
        };
        Ok(match *shape {
            _ if leaf.is_tensor() && (!shape.is_empty() || leaf.shape.is_empty()) => {
                let width = shape.iter().product::<usize>();
                let mut data = Vec::with_capacity(width * dtype.size() + 8);
                for column in first..first + width {
                    data.extend(bits[at(column)].to_le_bytes());
                    data.truncate(data.len() + dtype.size() - 8);
                }
                Tensor::copy_of(dtype, shape, &data)?.into()
            }
            [] => scalar(first),
            [len] if dtype == Dtype::Float64 && integers.is_none() => {
                let floats = (first..first + len).map(|column| f64::from_bits(bits[at(column)]));
                Array::from_packed(floats.collect()).into()
            }
            [len] => Value::Array((first..first + len).map(scalar).collect()),
            [len, ref inner @ ..] => {
                let step = inner.iter().product::<usize>();
                let item = |item| self.elements(index, leaf, (first + item * step, inner), row);
                Value::Array((0..len).map(item).collect::<Result<_>>()?)
            }
        })
    }
}
