//! [`Type`]: the one rule for what a column of values is.

use super::samples::{Part, Place, Samples, Values};
use crate::collections::Str;
use crate::error::Result;
use crate::storage::blobs::BlobResolver;
use crate::storage::codec::tracks::Form;
use crate::value::{Dtype, Value};

/// Objects whose names keep changing are no table.
const MOST_MEMBERS: usize = 1024;

/// The narrowest type that holds some values. Any of them may be null, at any depth.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Type {
    #[default]
    Null,
    /// Booleans too.
    Number(Dtype),
    Text,
    Bytes,
    /// A tensor counts as nested lists.
    List(Box<List>),
    /// In the order in which the names first came.
    Object(Vec<(Str, Type)>),
    /// Numbers, booleans and texts that have no other type in common.
    Scalar,
    Any,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct List {
    pub(crate) shortest: usize,
    pub(crate) longest: usize,
    pub(crate) is_tensor: bool,
    pub(crate) item: Type,
}

impl List {
    pub(crate) fn fixed_len(&self) -> Option<usize> {
        (self.shortest == self.longest).then_some(self.longest)
    }
}

/// The type that holds numbers of both, unless only one is `Bool`.
pub(super) fn join(a: Dtype, b: Dtype) -> Option<Dtype> {
    use Dtype::*;
    let needs_float = |dtype| matches!(dtype, Float16 | Float32 | Float64 | Uint64);
    match (a, b) {
        _ if a == b => Some(a),
        (Bool, _) | (_, Bool) => None,
        _ => Some(if needs_float(a) || needs_float(b) { Float64 } else { Int64 }),
    }
}

/// The type of a number or a boolean.
pub(super) fn dtype_of(scalar: &Value) -> Option<Dtype> {
    match scalar {
        Value::Bool(_) => Some(Dtype::Bool),
        Value::Int(_) if scalar.as_i64().is_some() => Some(Dtype::Int64),
        _ => scalar.as_f64().map(|_| Dtype::Float64),
    }
}

impl Part<'_> {
    /// The type of its numbers in `rows`, if it is numbers. Where they mix integers and floats, this
    /// looks at each only if a column of type `known` would not hold them all anyway.
    pub(super) fn dtype(self, rows: &[usize], known: Option<Dtype>) -> Result<Option<Dtype>> {
        let Place::Numbers { index, leaf, first, shape } = self.place else { return Ok(None) };
        let dtype = self.columns.dtype(index);
        if leaf.is_tensor() && shape.is_empty() && !leaf.shape.is_empty() {
            // A tensor's element is a plain number.
            return Ok(join(dtype, Dtype::Int64).or(Some(dtype)));
        }
        if known != Some(Dtype::Float64)
            && let Some(flags) = self.columns.integers(index).map_err(|e| self.damaged(e))?
        {
            let columns = flags.bits.chunks(flags.rows).skip(first);
            let mut columns = columns.take(shape.iter().product());
            if columns.all(|column| rows.iter().all(|row| column[*row] != 0)) {
                return Ok(Some(Dtype::Int64));
            }
        }
        Ok(Some(dtype))
    }
}

impl Type {
    pub(crate) fn is_scalar(&self) -> bool {
        matches!(self, Self::Null | Self::Number(_) | Self::Text | Self::Scalar)
    }

    /// The lengths of its nested lists, with `None` for one that varies, and the type inside them.
    pub(crate) fn shape(&self) -> (Vec<Option<usize>>, &Self) {
        let (mut shape, mut inner) = (Vec::new(), self);
        while let Self::List(list) = inner {
            shape.push(list.fixed_len());
            inner = &list.item;
        }
        (shape, inner)
    }

    /// Whether it may hold the bytes of a file, as they are, in an array or in a data URL.
    pub(crate) fn may_be_file(&self) -> bool {
        match self.shape() {
            (shape, Self::Number(Dtype::Uint8)) => matches!(shape[..], [_] | [_, Some(1)]),
            (shape, item) => {
                shape.is_empty() && matches!(item, Self::Bytes | Self::Text | Self::Any)
            }
        }
    }

    /// Whether it is bytes or an array of those, as a camera's frames are.
    pub(crate) fn has_bytes(&self) -> bool {
        matches!(self.shape().1, Self::Bytes | Self::Number(Dtype::Uint8)) && !self.is_scalar()
    }

    /// Widens it to hold all that `other` does.
    #[cfg(feature = "parquet")]
    pub(crate) fn widen(&mut self, other: &Self) {
        match other {
            Self::Null => {}
            Self::List(list) => {
                self.fit_lists(&[list.shortest], list.is_tensor);
                self.fit_lists(&[list.longest], list.is_tensor).widen(&list.item);
            }
            Self::Object(members) => {
                for (index, (name, of)) in members.iter().enumerate() {
                    self.member(index, name).widen(of);
                }
                self.fit_object();
            }
            other => self.join(other.clone()),
        }
    }

    pub(crate) fn has_integers(&self) -> bool {
        match self.shape().1 {
            Self::Object(members) => members.iter().any(|(_, own)| own.has_integers()),
            item => *item == Self::Number(Dtype::Int64),
        }
    }

    fn dtype(&self) -> Option<Dtype> {
        if let Self::Number(dtype) = self { Some(*dtype) } else { None }
    }

    /// `other` is a number, a text or bytes.
    fn join(&mut self, other: Self) {
        let numbers = self.dtype().zip(other.dtype()).and_then(|(a, b)| join(a, b));
        *self = match numbers {
            Some(dtype) => Self::Number(dtype),
            None if *self == Self::Null || *self == other => other,
            None if self.is_scalar() && other.is_scalar() => Self::Scalar,
            None => Self::Any,
        };
    }

    /// Widens it to hold nested lists of this shape, and returns the type of what is inside them.
    fn fit_lists(&mut self, shape: &[usize], is_tensor: bool) -> &mut Self {
        let Some((&len, inner)) = shape.split_first() else { return self };
        if !matches!(self, Self::List(_)) {
            let list = List { shortest: len, longest: len, is_tensor, item: Self::Null };
            *self = if *self == Self::Null { Self::List(list.into()) } else { Self::Any };
        }
        let Self::List(list) = self else { return self };
        (list.shortest, list.longest) = (list.shortest.min(len), list.longest.max(len));
        list.is_tensor &= is_tensor;
        list.item.fit_lists(inner, is_tensor)
    }

    fn fit_object(&mut self) {
        if !matches!(self, Self::Object(members) if members.len() <= MOST_MEMBERS) {
            *self = if *self == Self::Null { Self::Object(Vec::new()) } else { Self::Any };
        }
    }

    /// The type of the member `name`, which is most likely the one at `index`.
    fn member(&mut self, index: usize, name: &Str) -> &mut Self {
        self.fit_object();
        let Self::Object(members) = self else { return self };
        let guess = members.get(index).filter(|(own, _)| own == name).map(|_| index);
        let index = guess.or_else(|| members.iter().position(|(own, _)| own == name));
        let index = index.unwrap_or_else(|| {
            members.push((name.clone(), Self::Null));
            members.len() - 1
        });
        &mut members[index].1
    }
}

/// Finds the type of values that may have blob references.
pub(crate) struct Typing<'a> {
    blobs: &'a BlobResolver,
    /// The size of the last large value that was read. `None` if each is to be read.
    last_size: Option<u64>,
    /// The size of all the large values that it has met.
    pub(crate) blob_bytes: u64,
}

impl<'a> Typing<'a> {
    pub(crate) fn exact(blobs: &'a BlobResolver) -> Self {
        Self { blobs, last_size: None, blob_bytes: 0 }
    }

    /// So as not to read a camera's frames twice, this takes a large value to be like those before it,
    /// if they were of its size, or of a type that has no fixed size.
    pub(crate) fn trusting(blobs: &'a BlobResolver) -> Self {
        Self { last_size: Some(0), ..Self::exact(blobs) }
    }

    /// Widens `own` to hold `value` too.
    pub(crate) fn fit(&mut self, own: &mut Type, value: &Value) -> Result<()> {
        match value {
            Value::Null => {}
            Value::Blob(reference) => {
                self.blob_bytes = self.blob_bytes.saturating_add(reference.size);
                let is_known = match own {
                    Type::Null => false,
                    Type::List(list) if list.fixed_len().is_none() => true,
                    Type::Bytes | Type::Text => true,
                    _ => self.last_size == Some(reference.size),
                };
                if *own != Type::Any && !(is_known && self.last_size.is_some()) {
                    self.last_size = self.last_size.and(Some(reference.size));
                    self.fit(own, &self.blobs.load(reference)?)?;
                }
            }
            Value::String(_) => own.join(Type::Text),
            Value::Bytes(_) => own.join(Type::Bytes),
            Value::Tensor(tensor) => {
                own.fit_lists(tensor.shape(), true).join(Type::Number(tensor.dtype()));
            }
            Value::Array(items) => {
                let item = own.fit_lists(&[items.len()], false);
                match items.packed() {
                    Some([_, ..]) => item.join(Type::Number(Dtype::Float64)),
                    _ => items.iter().try_for_each(|value| self.fit(item, &value))?,
                }
            }
            Value::Object(object) => {
                for (index, (name, value)) in object.0.iter().enumerate() {
                    self.fit(own.member(index, name), value)?;
                }
                own.fit_object();
            }
            scalar => own.join(dtype_of(scalar).map_or(Type::Any, Type::Number)),
        }
        Ok(())
    }

    /// The same for these rows of `part`. Numbers are not decompressed for it.
    fn fit_part(&mut self, own: &mut Type, part: Part, rows: &[usize]) -> Result<()> {
        match part.place {
            Place::Numbers { leaf, shape, .. } => {
                let item = own.fit_lists(shape, leaf.is_tensor());
                item.join(part.dtype(rows, item.dtype())?.map_or(Type::Any, Type::Number));
            }
            Place::Form(Form::List(forms)) => {
                let item = own.fit_lists(&[forms.len()], false);
                forms.iter().try_for_each(|form| self.fit_part(item, part.at(form), rows))?;
            }
            Place::Form(Form::Object(forms)) => {
                for (index, (name, form)) in forms.iter().enumerate() {
                    self.fit_part(own.member(index, name), part.at(form), rows)?;
                }
                own.fit_object();
            }
            Place::Form(_) => rows.iter().try_for_each(|row| self.fit(own, &part.value(*row)?))?,
        }
        Ok(())
    }

    /// The same for the samples with these indexes, or for all of them.
    pub(crate) fn fit_samples(
        &mut self,
        own: &mut Type,
        samples: &Samples,
        indexes: Option<&[usize]>,
    ) -> Result<()> {
        match (&samples.values, samples.part(), indexes) {
            (.., Some([])) => Ok(()),
            (Values::One(value), ..) => self.fit(own, value),
            (_, Some((part, rows)), None) => self.fit_part(own, part, rows),
            (_, Some((part, rows)), Some(indexes)) => {
                self.fit_part(own, part, &Vec::from_iter(indexes.iter().map(|at| rows[*at])))
            }
            _ => Ok(()),
        }
    }
}
