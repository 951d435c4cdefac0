//! [`Samples`]: a property's values after some entries, and how keys lead into those values.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::collections::Str;
use crate::error::{Error, Result};
use crate::storage::blobs::BlobResolver;
use crate::storage::codec::Corrupt;
use crate::storage::codec::tracks::{Columns, Form, Leaf, Numbers};
use crate::store::state::track_rows::BlockTrack;
use crate::value::{Tensor, Value};

/// The index that `key` names among `len` items. A negative one counts from the end.
fn index(key: &str, len: usize) -> Option<usize> {
    let index: isize = key.parse().ok()?;
    usize::try_from(index).ok().or(len.checked_add_signed(index)).filter(|index| *index < len)
}

pub(crate) fn item(value: &Value, key: &str) -> Option<Value> {
    match value {
        Value::Object(object) => object.get(key).cloned(),
        Value::Array(items) => items.get(index(key, items.len())?),
        Value::Tensor(tensor) => {
            let (len, shape) = tensor.shape().split_first()?;
            let (at, size) = (index(key, *len)?, tensor.data().len() / len);
            let item =
                Tensor::new(tensor.dtype(), shape, &tensor.data()[at * size..][..size]).ok()?;
            if shape.is_empty() { item.elements().next() } else { Some(item.into()) }
        }
        _ => None,
    }
}

/// The part of `value` that `keys` lead to. It reads only the large values that are on the way.
pub(crate) fn descend(
    mut value: Value,
    keys: &[Str],
    blobs: &BlobResolver,
) -> Result<Option<Value>> {
    for key in keys {
        let whole = value.reference().map(|reference| blobs.load(reference)).transpose()?;
        let Some(item) = item(whole.as_ref().unwrap_or(&value), key) else { return Ok(None) };
        value = item;
    }
    Ok(Some(value))
}

/// A number, a flag or a tensor without dimensions as a float. Anything else is NaN.
#[cfg(feature = "record")]
pub(crate) fn float(value: Option<&Value>) -> f64 {
    match value {
        Some(Value::Tensor(one)) if one.shape().is_empty() => float(one.elements().next().as_ref()),
        _ => value.and_then(crate::value::elements::number_of).unwrap_or(f64::NAN),
    }
}

/// One part of all the operands that have one form.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    source: &'a BlockTrack,
    pub(super) columns: Columns<'a>,
    pub(super) place: Place<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    /// Some of a leaf's columns, from `first` on.
    Numbers { index: usize, leaf: &'a Leaf, first: usize, shape: &'a [usize] },
    /// Anything but a leaf.
    Form(&'a Form),
}

impl<'a> Part<'a> {
    pub(super) fn at(self, form: &'a Form) -> Self {
        let place = match form {
            Form::Leaf(index, leaf) => {
                Place::Numbers { index: *index, leaf, first: 0, shape: &leaf.shape }
            }
            _ => Place::Form(form),
        };
        Self { place, ..self }
    }

    /// The part that `keys` lead to, as far as the form tells, and the keys that are left. `None` if
    /// these operands have no such part.
    pub(crate) fn find<'k>(
        source: &'a BlockTrack,
        form: usize,
        mut keys: &'k [Str],
    ) -> Option<(Self, &'k [Str])> {
        let columns = source.track.columns(form);
        let mut part =
            Self { source, columns, place: Place::Form(columns.form()) }.at(columns.form());
        while let Some(key) = keys.first().filter(|_| !part.is_opaque()) {
            part = match part.place {
                Place::Numbers { index: own, leaf, first, shape } => {
                    let (len, shape) = shape.split_first()?;
                    let first = first + index(key, *len)? * shape.iter().product::<usize>();
                    Self { place: Place::Numbers { index: own, leaf, first, shape }, ..part }
                }
                Place::Form(Form::List(items)) => part.at(&items[index(key, items.len())?]),
                Place::Form(Form::Object(all)) => part.at(&all.iter().find(|it| it.0 == *key)?.1),
                Place::Form(_) => return None,
            };
            keys = &keys[1..];
        }
        Some((part, keys))
    }

    /// Whether each operand has it as a value of its own.
    pub(crate) fn is_opaque(self) -> bool {
        matches!(self.place, Place::Form(Form::Other(_)))
    }

    pub(super) fn damaged(self, cause: Corrupt) -> Error {
        self.source.damaged(cause)
    }

    pub(super) fn numbers(self, leaf: usize) -> Result<Numbers<'a>> {
        self.columns.numbers(leaf).map_err(|cause| self.damaged(cause))
    }

    /// It may have blob references.
    #[inline]
    pub(crate) fn value(self, row: usize) -> Result<Value> {
        let value = match self.place {
            Place::Numbers { index, leaf, first, shape } => {
                self.columns.elements(index, leaf, (first, shape), row)
            }
            Place::Form(form) => self.columns.value(form, row),
        };
        value.map_err(|cause| self.damaged(cause))
    }
}

pub(crate) enum Values {
    /// The value of a single sample. It may have blob references.
    One(Value),
    /// Each sample's row among the operands of one form, and the keys into those.
    Columns { source: Arc<BlockTrack>, form: usize, keys: Arc<[Str]>, rows: Vec<usize> },
    /// No samples: after these entries there is no value.
    Absent,
}

#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(crate) position: u64,
    pub(crate) lamport_time: u64,
    pub(crate) timestamp: f64,
}

/// What is special about an entry.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    /// It is what it seems.
    Plain,
    /// It created the node.
    Created,
    /// The scene never shows it, because the base has a later write.
    Superseded,
    /// It removed the node, or brought it back, and that is all that these samples say.
    Removal,
}

/// Entries of one session that follow each other in the message order, and the value after each.
pub(crate) struct Samples {
    pub(crate) session: Str,
    pub(crate) heads: SmallVec<[Head; 1]>,
    pub(crate) values: Values,
    pub(crate) effect: Effect,
    /// Whether the node is removed after them.
    pub(crate) is_removed: bool,
}

impl Samples {
    pub(crate) fn len(&self) -> usize {
        self.heads.len()
    }

    pub(crate) fn has_values(&self) -> bool {
        !matches!(self.values, Values::Absent)
    }

    /// Its values as columns, with each sample's row there, if that is how it has them.
    pub(super) fn part(&self) -> Option<(Part<'_>, &[usize])> {
        let Values::Columns { source, form, keys, rows } = &self.values else { return None };
        Some((Part::find(source, *form, keys)?.0, rows))
    }

    /// It may have blob references.
    pub(crate) fn value(&self, index: usize) -> Result<Value> {
        match (&self.values, self.part()) {
            (Values::One(value), _) => Ok(value.clone()),
            (_, Some((part, rows))) => part.value(rows[index]),
            _ => Ok(Value::Null),
        }
    }

    /// The number that the keys `inner` lead to in each, or NaN where there is none.
    #[cfg(feature = "record")]
    pub(crate) fn floats(&self, inner: &[Str], blobs: &BlobResolver) -> Result<Vec<f64>> {
        let within = |value, keys: &[Str]| Ok(float(descend(value, keys, blobs)?.as_ref()));
        let Values::Columns { source, form, keys, rows } = &self.values else {
            return (0..self.len()).map(|index| within(self.value(index)?, inner)).collect();
        };
        match Part::find(source, *form, &[keys, inner].concat()) {
            None => Ok(vec![f64::NAN; rows.len()]),
            Some((
                part @ Part { place: Place::Numbers { index, first, shape: [], .. }, .. },
                _,
            )) => {
                let Numbers { dtype, rows: len, bits } = part.numbers(index)?;
                let column = rows.iter().map(|row| bits[first * len + row]);
                Ok(match dtype {
                    crate::Dtype::Float64 => column.map(f64::from_bits).collect(),
                    _ => {
                        let numbers = column.map(|it| crate::value::elements::element(dtype, it));
                        numbers.map(|number| float(Some(&number))).collect()
                    }
                })
            }
            Some((part, keys)) => rows.iter().map(|row| within(part.value(*row)?, keys)).collect(),
        }
    }

    /// About how much memory each takes, without its large values.
    pub(crate) fn bytes_each(&self) -> usize {
        size_of::<Head>()
            + match &self.values {
                Values::One(value) => size_of::<Self>() + value.size(),
                Values::Columns { source, form, .. } => source.track.columns(*form).row_bytes(),
                Values::Absent => 0,
            }
    }

    pub(crate) fn retain(&mut self, keeps: impl Fn(&Head) -> bool) {
        if let Values::Columns { rows, .. } = &mut self.values {
            let mut heads = self.heads.iter();
            rows.retain(|_| heads.next().is_some_and(&keeps));
        }
        self.heads.retain(|head| keeps(head));
    }
}
