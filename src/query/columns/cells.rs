//! [`Cells`]: a column of one type, laid out as Arrow and numpy have it.

use super::samples::{Part, Place, Samples, Values};
use super::types::{Type, dtype_of, join};
use crate::collections::Str;
use crate::error::Error;
use crate::storage::blobs::BlobResolver;
use crate::storage::codec::tracks::{Form, Numbers};
use crate::value::elements::{bits_of, element};
use crate::value::{Dtype, Value};

/// Why a value was not added. The cells are of no use afterwards.
pub(crate) enum Unfit {
    /// It is of another type.
    Type,
    Read(Error),
}

impl From<Error> for Unfit {
    fn from(error: Error) -> Self {
        Self::Read(error)
    }
}

type Result<T = ()> = std::result::Result<T, Unfit>;

pub(crate) struct Cells {
    pub(crate) len: usize,
    /// The indexes of the cells that are null.
    pub(crate) nulls: Vec<usize>,
    pub(crate) data: Data,
}

/// Each `ends` says where each cell's bytes or items end.
pub(crate) enum Data {
    Null,
    /// Little-endian. A null is NaN, or else 0.
    Numbers(Dtype, Vec<u8>),
    Bytes {
        is_text: bool,
        ends: Vec<usize>,
        bytes: Vec<u8>,
    },
    /// Lists of one length.
    Fixed(usize, Box<Cells>),
    Lists {
        ends: Vec<usize>,
        items: Box<Cells>,
    },
    Objects(Vec<(Str, Cells)>),
    Values(Vec<Value>),
}

/// A number's bits in a type that holds it.
fn converted(number: &Value, dtype: Dtype) -> u64 {
    match (dtype, number) {
        (Dtype::Float64, _) => number.as_f64().unwrap_or_default().to_bits(),
        (_, Value::Bool(flag)) => (*flag).into(),
        _ => number.as_i64().unwrap_or(number.as_f64().unwrap_or_default() as i64) as u64,
    }
}

/// Adds these rows of `columns` to `out`, one row after another.
fn gather<const SIZE: usize>(
    out: &mut Vec<u8>,
    columns: std::slice::Chunks<u64>,
    rows: &[usize],
    convert: impl Fn(u64) -> u64,
) {
    let (start, width) = (out.len(), columns.len());
    out.resize(start + rows.len() * width * SIZE, 0);
    let cells = out[start..].as_chunks_mut::<SIZE>().0;
    for (index, column) in columns.enumerate() {
        for (cells, row) in cells.chunks_exact_mut(width).zip(rows) {
            cells[index].copy_from_slice(&convert(column[*row]).to_le_bytes()[..SIZE]);
        }
    }
}

impl Cells {
    pub(crate) fn new(of: &Type) -> Self {
        let bytes = |is_text| Data::Bytes { is_text, ends: Vec::new(), bytes: Vec::new() };
        let data = match of {
            Type::Null => Data::Null,
            Type::Number(dtype) => Data::Numbers(*dtype, Vec::new()),
            Type::Text => bytes(true),
            Type::Bytes => bytes(false),
            Type::List(list) => match (list.fixed_len(), Self::new(&list.item).into()) {
                (Some(len), items) => Data::Fixed(len, items),
                (None, items) => Data::Lists { ends: Vec::new(), items },
            },
            // Parquet has no struct without fields.
            Type::Object(members) if !members.is_empty() => Data::Objects(
                members.iter().map(|(name, of)| (name.clone(), Self::new(of))).collect(),
            ),
            Type::Object(_) | Type::Scalar | Type::Any => Data::Values(Vec::new()),
        };
        Self { len: 0, nulls: Vec::new(), data }
    }

    /// Adds cells that only take up room.
    fn pad(&mut self, count: usize) {
        self.len += count;
        match &mut self.data {
            Data::Null => {}
            Data::Numbers(dtype, bytes) => {
                let bits = match dtype {
                    Dtype::Float64 => f64::NAN.to_bits(),
                    Dtype::Float32 => f32::NAN.to_bits().into(),
                    Dtype::Float16 => half::f16::NAN.to_bits().into(),
                    _ => 0,
                };
                (0..count).for_each(|_| bytes.extend(&bits.to_le_bytes()[..dtype.size()]));
            }
            Data::Bytes { ends, bytes, .. } => ends.resize(self.len, bytes.len()),
            Data::Fixed(len, items) => items.pad(count * *len),
            Data::Lists { ends, items } => ends.resize(self.len, items.len),
            Data::Objects(members) => members.iter_mut().for_each(|(_, own)| own.push_nulls(count)),
            Data::Values(values) => values.resize(self.len, Value::Null),
        }
    }

    pub(crate) fn push_nulls(&mut self, count: usize) {
        self.nulls.extend(self.len..self.len + count);
        self.pad(count);
    }

    /// Adds `count` nested lists of this shape, and returns the cells that must get their items.
    fn open_lists(&mut self, shape: &[usize], count: usize) -> Result<&mut Self> {
        let Some((&len, inner)) = shape.split_first() else { return Ok(self) };
        self.len += count;
        match &mut self.data {
            Data::Fixed(own, items) if *own == len => items.open_lists(inner, count * len),
            Data::Lists { ends, items } => {
                ends.extend((1..=count).map(|lists| items.len + lists * len));
                items.open_lists(inner, count * len)
            }
            _ => Err(Unfit::Type),
        }
    }

    /// Counts numbers of type `dtype` as added. Returns the type to add them as, and where.
    fn open_numbers(&mut self, dtype: Dtype, count: usize) -> Result<(Dtype, &mut Vec<u8>)> {
        self.len += count;
        match &mut self.data {
            Data::Numbers(own, bytes) if join(*own, dtype) == Some(*own) => Ok((*own, bytes)),
            _ => Err(Unfit::Type),
        }
    }

    /// Whether the values that are `levels` lists deep are kept as they are.
    fn has_values_within(&self, levels: usize) -> bool {
        match &self.data {
            Data::Values(_) => true,
            Data::Fixed(_, items) | Data::Lists { items, .. } if levels > 0 => {
                items.has_values_within(levels - 1)
            }
            _ => false,
        }
    }

    pub(crate) fn push(&mut self, value: &Value, blobs: &BlobResolver) -> Result {
        match (value, &mut self.data) {
            (Value::Null, _) => self.push_nulls(1),
            (_, Data::Values(values)) => {
                values.push(blobs.value(value)?.unwrap_or_else(|| value.clone()));
                self.len += 1;
            }
            (Value::Blob(reference), _) => self.push(&blobs.load(reference)?, blobs)?,
            (Value::String(_), Data::Bytes { is_text: true, ends, bytes })
            | (Value::Bytes(_), Data::Bytes { is_text: false, ends, bytes }) => {
                let text = value.as_str().unwrap_or_default();
                bytes.extend_from_slice(value.as_bytes().unwrap_or(text.as_bytes()));
                ends.push(bytes.len());
                self.len += 1;
            }
            (Value::Tensor(tensor), _) => {
                let (dtype, shape) = (tensor.dtype(), tensor.shape());
                if self.has_values_within(shape.len()) {
                    let items = self.open_lists(&shape[..1], 1)?;
                    let item = |at: usize| super::samples::item(value, &at.to_string());
                    return (0..shape[0])
                        .filter_map(item)
                        .try_for_each(|it| items.push(&it, blobs));
                }
                let count = tensor.elements().len();
                let (own, bytes) = self.open_lists(shape, 1)?.open_numbers(dtype, count)?;
                if own == dtype {
                    bytes.extend_from_slice(tensor.data());
                } else {
                    let numbers = tensor.data().chunks(dtype.size()).map(|it| bits_of(dtype, it));
                    bytes.extend(
                        numbers.flat_map(|n| converted(&element(dtype, n), own).to_le_bytes()),
                    );
                }
            }
            (Value::Array(array), _) => {
                let items = self.open_lists(&[array.len()], 1)?;
                match (array.packed(), &mut items.data) {
                    (Some(floats), Data::Numbers(Dtype::Float64, bytes)) => {
                        bytes.extend(floats.iter().flat_map(|float| float.to_le_bytes()));
                        items.len += floats.len();
                    }
                    _ => array.iter().try_for_each(|item| items.push(&item, blobs))?,
                }
            }
            (Value::Object(object), Data::Objects(members)) => {
                let mut left = object.len();
                for (name, cells) in members {
                    cells.push(
                        object.get(name).inspect(|_| left -= 1).unwrap_or(&Value::Null),
                        blobs,
                    )?;
                }
                self.len += 1;
                (left == 0).then_some(()).ok_or(Unfit::Type)?;
            }
            _ => {
                let (dtype, bytes) = self.open_numbers(dtype_of(value).ok_or(Unfit::Type)?, 1)?;
                bytes.extend(&converted(value, dtype).to_le_bytes()[..dtype.size()]);
            }
        }
        Ok(())
    }

    /// Adds these rows of `part`. Numbers go from column to column, and never become values.
    fn extend_part(&mut self, part: Part, rows: &[usize], blobs: &BlobResolver) -> Result {
        let is_whole = |levels| self.has_values_within(levels);
        match part.place {
            Place::Numbers { index, first, shape, .. } if !is_whole(shape.len()) => {
                let items = self.open_lists(shape, rows.len())?;
                let known = if let Data::Numbers(own, _) = items.data { Some(own) } else { None };
                let width = shape.iter().product::<usize>();
                let dtype = part.dtype(rows, known)?.ok_or(Unfit::Type)?;
                let (own, out) = items.open_numbers(dtype, rows.len() * width)?;
                let Numbers { dtype: stored, rows: len, bits } = part.numbers(index)?;
                let columns = bits[first * len..][..width * len].chunks(len);
                match own.size() {
                    _ if own != stored => {
                        gather::<8>(out, columns, rows, |bits| {
                            converted(&element(stored, bits), own)
                        });
                    }
                    1 => gather::<1>(out, columns, rows, |bits| bits),
                    2 => gather::<2>(out, columns, rows, |bits| bits),
                    4 => gather::<4>(out, columns, rows, |bits| bits),
                    _ => gather::<8>(out, columns, rows, |bits| bits),
                }
                Ok(())
            }
            Place::Form(Form::Object(forms)) if !is_whole(0) => {
                let Data::Objects(members) = &mut self.data else { return Err(Unfit::Type) };
                let mut left = forms.len();
                for (name, cells) in members {
                    match forms.iter().find(|(own, _)| own == name).inspect(|_| left -= 1) {
                        Some((_, form)) => cells.extend_part(part.at(form), rows, blobs)?,
                        None => cells.push_nulls(rows.len()),
                    }
                }
                self.len += rows.len();
                (left == 0).then_some(()).ok_or(Unfit::Type)
            }
            _ => rows.iter().try_for_each(|row| self.push(&part.value(*row)?, blobs)),
        }
    }

    /// Adds the samples with these indexes, or all of them.
    pub(crate) fn extend(
        &mut self,
        samples: &Samples,
        indexes: Option<&[usize]>,
        blobs: &BlobResolver,
    ) -> Result {
        let count = indexes.map_or(samples.len(), <[_]>::len);
        match (&samples.values, samples.part(), indexes) {
            (Values::One(value), ..) if count > 1 => {
                let resolved = blobs.value(value)?;
                (0..count).try_for_each(|_| self.push(resolved.as_ref().unwrap_or(value), blobs))
            }
            (Values::One(value), ..) => self.push(value, blobs),
            (_, Some((part, rows)), None) => self.extend_part(part, rows, blobs),
            (_, Some((part, rows)), Some(indexes)) => {
                self.extend_part(part, &Vec::from_iter(indexes.iter().map(|at| rows[*at])), blobs)
            }
            _ => {
                self.push_nulls(count);
                Ok(())
            }
        }
    }

    pub(crate) fn has_nulls(&self) -> bool {
        !self.nulls.is_empty() || matches!(&self.data, Data::Fixed(_, items) if items.has_nulls())
    }

    /// The cells as one array, if they are numbers of one shape. If some are null, integers and booleans
    /// become floats, so that those can be NaN.
    pub(crate) fn into_array(mut self) -> Option<Stacked> {
        // For each level of lists, its length and its nulls.
        let (mut shape, mut nulls) = (vec![self.len], vec![self.nulls]);
        while let Data::Fixed(len, items) = self.data {
            self = *items;
            shape.push(len);
            nulls.push(self.nulls);
        }
        let (dtype, data) = match self.data {
            Data::Numbers(dtype, data) => (dtype, data),
            Data::Null if self.len == 0 => (Dtype::Float64, Vec::new()),
            _ => return None,
        };
        let is_float = matches!(dtype, Dtype::Float16 | Dtype::Float32 | Dtype::Float64);
        if is_float || nulls.iter().all(Vec::is_empty) {
            return Some(Stacked { dtype, shape, data });
        }
        let numbers = data.chunks(dtype.size()).map(|bytes| element(dtype, bits_of(dtype, bytes)));
        let float = |it: Value| it.as_f64().unwrap_or((it == true.into()).into()).to_le_bytes();
        let mut floats = Vec::from_iter(numbers.map(float));
        for (level, nulls) in nulls.iter().enumerate() {
            let width = shape[level + 1..].iter().product::<usize>();
            nulls.iter().for_each(|at| floats[at * width..][..width].fill(f64::NAN.to_le_bytes()));
        }
        Some(Stacked { dtype: Dtype::Float64, shape, data: floats.into_flattened() })
    }

    /// The values of cells whose type is [`Type::Any`].
    pub(crate) fn into_values(self) -> Vec<Value> {
        if let Data::Values(values) = self.data { values } else { Vec::new() }
    }
}

/// Values of one numeric shape, end to end. Unlike a tensor, this may have any size.
#[doc(hidden)] // For the Python package; not part of the API.
#[derive(Debug, PartialEq)]
pub struct Stacked {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// Little-endian, in C order.
    pub data: Vec<u8>,
}

impl Type {
    /// Whether cells of this type make one array.
    pub(crate) fn is_array(&self) -> bool {
        let (shape, item) = self.shape();
        let has_numbers = matches!(item, Self::Number(_)) || shape.contains(&Some(0));
        has_numbers && !shape.contains(&None) && shape.len() < crate::limits::MAX_DIMENSIONS
    }
}
