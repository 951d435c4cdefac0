//! [`Form`]: what operands have in common once their numbers are taken out.

use foldhash::HashSet;
use smallvec::SmallVec;

use crate::collections::Str;
use crate::limits::{MAX_COUNTER, MAX_DIMENSIONS};
use crate::storage::codec::bytes::{Corrupt, Result, put_text, put_varint};
use crate::storage::codec::bytes::{take, take_text, take_varint};
use crate::value::{Dtype, Value};

/// A part that is nested deeper has no columns.
const MOST_LEVELS: usize = 8;
/// Nor has a longer list or tensor. It is more likely an image than a vector.
const MOST_NUMBERS: usize = 2048;
/// Nor has an object with more members, or a list with more items of different forms.
const MOST_PARTS: usize = 256;

type Shape = SmallVec<[usize; 2]>;

/// A number, or a block of them. Each element has a column.
#[derive(Clone, PartialEq)]
pub(crate) struct Leaf {
    pub(super) kind: Kind,
    /// The dimensions of the tensor, or of the nested lists.
    pub(crate) shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Floats, and integers that a float holds exactly.
    Number,
    Bool,
    Tensor(Dtype),
}

/// The leaves and the others are each numbered from 0, in the order of the value.
#[derive(Clone, PartialEq)]
pub(crate) enum Form {
    Leaf(usize, Leaf),
    /// Any value, stored whole.
    Other(usize),
    List(Vec<Form>),
    Object(Vec<(Str, Form)>),
}

/// How many leaves and others a form has so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Parts {
    pub(super) leaves: usize,
    pub(super) others: usize,
}

/// A form's first byte.
const OTHER: u8 = 0;
const LIST: u8 = 1;
const OBJECT: u8 = 2;
const NUMBERS: u8 = 3;
const BOOLS: u8 = 4;
const TENSOR: u8 = 5;

fn kind_of(scalar: &Value) -> Option<Kind> {
    match scalar {
        Value::Float(_) => Some(Kind::Number),
        Value::Int(int) if int.get().unsigned_abs() <= MAX_COUNTER.into() => Some(Kind::Number),
        Value::Bool(_) => Some(Kind::Bool),
        _ => None,
    }
}

fn has_shape(value: &Value, kind: Kind, shape: &[usize]) -> bool {
    match (value, shape) {
        (Value::Array(items), [len, inner @ ..]) if items.len() == *len => match items.packed() {
            Some(_) => kind == Kind::Number && inner.is_empty(),
            None => items.borrowed().all(|item| has_shape(&item, kind, inner)),
        },
        _ => shape.is_empty() && kind_of(value) == Some(kind),
    }
}

impl Leaf {
    pub(crate) fn is_tensor(&self) -> bool {
        matches!(self.kind, Kind::Tensor(_))
    }

    pub(crate) fn width(&self) -> usize {
        self.shape.iter().fold(1, |width, len| width.saturating_mul(*len))
    }

    fn is_within_limits(&self) -> bool {
        let most = if self.is_tensor() { MAX_DIMENSIONS } else { MOST_LEVELS };
        (1..=MOST_NUMBERS).contains(&self.width()) && self.shape.len() <= most
    }

    fn of(value: &Value) -> Option<Self> {
        fn first_kind(value: &Value) -> Option<Kind> {
            value.as_array().map_or_else(|| kind_of(value), |items| first_kind(&items.get(0)?))
        }
        let kind = value.as_tensor().map(|tensor| Kind::Tensor(tensor.dtype()));
        let leaf = Self { kind: kind.or_else(|| first_kind(value))?, shape: value.shape().into() };
        (leaf.is_within_limits() && leaf.fits(value)).then_some(leaf)
    }

    #[inline]
    fn fits(&self, value: &Value) -> bool {
        match value {
            Value::Tensor(it) => {
                self.kind == Kind::Tensor(it.dtype()) && *self.shape == *it.shape()
            }
            _ => has_shape(value, self.kind, &self.shape),
        }
    }
}

impl Parts {
    fn leaf(&mut self, leaf: Leaf) -> Form {
        self.leaves += 1;
        Form::Leaf(self.leaves - 1, leaf)
    }

    pub(super) fn other(&mut self) -> Form {
        self.others += 1;
        Form::Other(self.others - 1)
    }

    pub(super) fn form_of(&mut self, value: &Value, level: usize) -> Form {
        if let Some(leaf) = Leaf::of(value) {
            return self.leaf(leaf);
        }
        let room = MOST_PARTS.min((4 * MOST_PARTS).saturating_sub(self.leaves + self.others));
        let has_room = |len| level < MOST_LEVELS && (1..=room).contains(&len);
        match value {
            Value::Array(items) if has_room(items.len()) => {
                Form::List(items.iter().map(|item| self.form_of(&item, level + 1)).collect())
            }
            Value::Object(object) if has_room(object.len()) => {
                let member = |(name, it): (&Str, _)| (name.clone(), self.form_of(it, level + 1));
                Form::Object(object.0.iter().map(member).collect())
            }
            _ => self.other(),
        }
    }

    pub(super) fn read(&mut self, input: &mut &[u8], level: usize) -> Result<Form> {
        let count = |input: &mut _| match take_varint(input)? {
            count @ 1.. if level < MOST_LEVELS => Ok(count),
            _ => Err(Corrupt::new("a form is empty, or nests too deep")),
        };
        let kind = match take(input, 1)?[0] {
            OTHER => return Ok(self.other()),
            LIST => {
                let items = (0..count(input)?).map(|_| self.read(input, level + 1));
                return items.collect::<Result<_>>().map(Form::List);
            }
            OBJECT => {
                let count = count(input)?;
                let member = |_| Ok((take_text(input)?.into(), self.read(input, level + 1)?));
                let members = (0..count).map(member).collect::<Result<Vec<(Str, _)>>>()?;
                let names = HashSet::from_iter(members.iter().map(|(name, _)| name)).len();
                return Corrupt::expect_distinct(names, count).map(|()| Form::Object(members));
            }
            NUMBERS => Kind::Number,
            BOOLS => Kind::Bool,
            code => {
                let dtype = Dtype::from_code(code - TENSOR);
                Kind::Tensor(dtype.ok_or_else(|| Corrupt::unknown("form", code))?)
            }
        };
        let dimensions = take_varint(input)?;
        let length = |_| Ok(usize::try_from(take_varint(input)?).unwrap_or(usize::MAX));
        let leaf = Leaf { kind, shape: (0..dimensions).map(length).collect::<Result<_>>()? };
        match leaf.is_within_limits() {
            true => Ok(self.leaf(leaf)),
            false => Err(Corrupt::new("a form has too many numbers, or none")),
        }
    }
}

impl Form {
    /// A quick test that `value` has this form. It may miss one that has.
    pub(super) fn fits(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Leaf(_, leaf), _) => leaf.fits(value),
            (Self::List(forms), Value::Array(items)) => {
                forms.len() == items.len()
                    && forms.iter().zip(items.iter()).all(|(form, item)| form.fits(&item))
            }
            (Self::Object(forms), Value::Object(object)) => {
                let mut members = forms.iter().zip(object.0.iter());
                forms.len() == object.len()
                    && members.all(|((name, form), (own, item))| name == own && form.fits(item))
            }
            (_, Value::Array(_) | Value::Object(_) | Value::Tensor(_)) => false,
            _ => matches!(self, Self::Other(_)) && kind_of(value).is_none(),
        }
    }

    /// Shows `visit` each leaf and each other, with that part of `value`, which has this form.
    pub(super) fn take_apart(&self, value: &Value, visit: &mut impl FnMut(&Self, &Value)) {
        match (self, value) {
            (Self::List(forms), Value::Array(items)) => {
                forms.iter().zip(items.iter()).for_each(|(form, it)| form.take_apart(&it, visit));
            }
            (Self::Object(forms), Value::Object(object)) => {
                let members = forms.iter().zip(object.iter());
                members.for_each(|((_, form), (_, item))| form.take_apart(item, visit));
            }
            _ => visit(self, value),
        }
    }

    /// Shows `visit` each leaf, in order.
    pub(super) fn for_each_leaf(&self, visit: &mut impl FnMut(&Leaf)) {
        match self {
            Self::Leaf(_, leaf) => visit(leaf),
            Self::Other(_) => {}
            Self::List(forms) => forms.iter().for_each(|form| form.for_each_leaf(visit)),
            Self::Object(forms) => forms.iter().for_each(|(_, form)| form.for_each_leaf(visit)),
        }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let mut begin = |code, count: usize| {
            out.push(code);
            put_varint(out, count as u64);
        };
        match self {
            Self::Other(_) => out.push(OTHER),
            Self::List(forms) => {
                begin(LIST, forms.len());
                forms.iter().for_each(|form| form.write(out));
            }
            Self::Object(forms) => {
                begin(OBJECT, forms.len());
                for (name, form) in forms {
                    put_text(out, name);
                    form.write(out);
                }
            }
            Self::Leaf(_, Leaf { kind, shape }) => {
                let code = match kind {
                    Kind::Number => NUMBERS,
                    Kind::Bool => BOOLS,
                    Kind::Tensor(dtype) => TENSOR + dtype.code(),
                };
                begin(code, shape.len());
                shape.iter().for_each(|len| put_varint(out, *len as u64));
            }
        }
    }
}
