//! [`Value`], which a property or an operand holds, and a file for each kind of it. `size` measures
//! values. `blob_ref`, `visit` and `weak` serve to swap large values for references and back.

pub(crate) mod array;
pub(crate) mod blob_ref;
pub(crate) mod dtype;
pub(crate) mod elements;
pub(crate) mod list;
pub(crate) mod named_enum;
pub(crate) mod number;
pub(crate) mod object;
pub(crate) mod size;
pub(crate) mod tensor;
pub(crate) mod text;
pub(crate) mod visit;
pub(crate) mod weak;

use std::borrow::{Borrow, Cow};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use self::array::Array;
pub(crate) use self::blob_ref::BlobRef;
pub(crate) use self::dtype::Dtype;
pub(crate) use self::number::{Integer, Number};
use self::object::Object;
pub(crate) use self::tensor::Tensor;
pub(crate) use self::text::Text;

/// A property's value or an operation's operand. Clones are cheap.
///
/// Equality is exact: `3` is not `3.0`, `0.0` is not `-0.0`, and NaN equals NaN.
///
/// ```
/// use scenelog::{Object, Value};
///
/// let material = Value::from(Object::from([("color", "#ff8800")]));
/// assert_eq!(material.get("color"), Some(&Value::from("#ff8800")));
/// assert_eq!(Value::from([1, 2, 3]).as_floats(), Some([1.0, 2.0, 3.0]));
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Value {
    /// Python's `None`.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A whole number.
    Int(Integer),
    /// A float, NaN and the infinities included.
    Float(f64),
    /// Unicode text.
    String(Text),
    /// Raw bytes.
    Bytes(Arc<[u8]>),
    /// A list of values.
    Array(Array),
    /// Values under string keys.
    Object(Object),
    /// A block of numbers with a type and a shape.
    Tensor(Tensor),
    /// A large value that has not been read. No call returns one.
    #[doc(hidden)]
    Blob(Arc<BlobRef>),
}

impl Value {
    /// Raw bytes. (`From<Vec<u8>>` would give an array of integers.)
    pub fn bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bytes(bytes.as_ref().into())
    }

    /// Whether this is null.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = self { Some(*flag) } else { None }
    }

    /// The integer, if this is one that fits.
    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Int(int) = self { int.get().try_into().ok() } else { None }
    }

    /// The number, if this is a float or an integer.
    pub fn as_f64(&self) -> Option<f64> {
        self.number().map(Number::to_f64)
    }

    /// The string, if this is one.
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        if let Self::String(text) = self { Some(text.to_str()) } else { None }
    }

    /// The bytes, if this is bytes.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    /// The array, if this is one.
    pub fn as_array(&self) -> Option<&Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    /// The object, if this is one.
    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// The tensor, if this is one.
    pub fn as_tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// The numbers, if this is an array or a 1-D tensor of exactly `N`: a position or a
    /// quaternion, say.
    pub fn as_floats<const N: usize>(&self) -> Option<[f64; N]> {
        Some(self.components()?.map(Number::to_f64))
    }

    /// As [`as_floats`](Self::as_floats), but integers stay exact.
    pub(crate) fn components<const N: usize>(&self) -> Option<[Number; N]> {
        match self {
            Self::Tensor(tensor) if tensor.shape() == [N] => {
                Self::Array(tensor.elements().collect()).numbers()
            }
            _ => self.numbers(),
        }
    }

    /// The value under `key`, if this is an object that has one.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.as_object()?.get(key)
    }

    /// The type's name, for error messages.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::String(_) => "a string",
            Self::Bytes(_) => "bytes",
            Self::Array(_) => "an array",
            Self::Object(_) => "an object",
            Self::Tensor(_) => "a tensor",
            Self::Blob(_) => "a large value",
        }
    }

    pub(crate) fn number(&self) -> Option<Number> {
        match self {
            Self::Int(int) => Some(Number::Int(int.get())),
            Self::Float(float) => Some(Number::Float(*float)),
            _ => None,
        }
    }

    /// The number as an integer, if it is whole.
    pub(crate) fn whole(&self) -> Option<i128> {
        self.number()?.whole()
    }

    /// The items of an array of exactly `N` numbers.
    pub(crate) fn numbers<const N: usize>(&self) -> Option<[Number; N]> {
        self.as_array().filter(|array| array.len() == N).and_then(|_| self.leading_numbers())
    }

    /// The first `N` items of an array, if they are numbers.
    pub(crate) fn leading_numbers<const N: usize>(&self) -> Option<[Number; N]> {
        let array = self.as_array()?;
        let mut numbers = [Number::Int(0); N];
        for (index, number) in numbers.iter_mut().enumerate() {
            *number = array.get(index)?.number()?;
        }
        Some(numbers)
    }

    /// Equality with numbers taken by value: `1` is `1.0`, but not `true`. Tensors must be equal.
    pub(crate) fn equivalent(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Array(a), Self::Array(b)) => a.matches(b, Self::equivalent),
            (Self::Object(a), Self::Object(b)) => a.0.matches(&b.0, Self::equivalent),
            _ => match (self.number(), other.number()) {
                (Some(a), Some(b)) => a.compare(b).map_or_else(|| self == other, |o| o.is_eq()),
                _ => self == other,
            },
        }
    }
}

pub(crate) fn same_float(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// Processors disagree on a NaN's sign and payload; replay must not.
pub(crate) fn canonical(float: f64) -> f64 {
    if float.is_nan() { f64::from_bits(0x7ff8_0000_0000_0000) } else { float }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => same_float(*a, *b),
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Bytes(a), Self::Bytes(b)) => Arc::ptr_eq(a, b) || a == b,
            (Self::Array(a), Self::Array(b)) => a == b,
            (Self::Object(a), Self::Object(b)) => a == b,
            (Self::Tensor(a), Self::Tensor(b)) => a == b,
            (Self::Blob(a), Self::Blob(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value {}

/// A value as a set member under [`Value::equivalent`].
pub(crate) struct Equivalent<V>(pub(crate) V);

impl<V: Borrow<Value>> PartialEq for Equivalent<V> {
    fn eq(&self, other: &Self) -> bool {
        self.0.borrow().equivalent(other.0.borrow())
    }
}

impl<V: Borrow<Value>> Eq for Equivalent<V> {}

impl<V: Borrow<Value>> Hash for Equivalent<V> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        hash_equivalent(self.0.borrow(), state);
    }
}

/// Kinds and lengths go in too, or all arrays with the same leaves would collide.
fn hash_equivalent(value: &Value, state: &mut impl Hasher) {
    match value {
        Value::Null => 0u8.hash(state),
        Value::Bool(flag) => (1u8, flag).hash(state),
        Value::Int(int) => (2u8, int.get()).hash(state),
        Value::Float(float) => match Number::Float(*float).whole() {
            Some(whole) if float.abs() < 1e30 => (2u8, whole).hash(state),
            _ => (3u8, canonical(*float).to_bits()).hash(state),
        },
        Value::String(text) => (4u8, text.to_str()).hash(state),
        Value::Bytes(bytes) => (5u8, bytes).hash(state),
        Value::Tensor(tensor) => (6u8, tensor).hash(state),
        Value::Blob(reference) => (9u8, reference.hash).hash(state),
        Value::Array(array) => {
            (7u8, array.len()).hash(state);
            array.iter().for_each(|item| hash_equivalent(&item, state));
        }
        Value::Object(object) => {
            let hasher = foldhash::quality::FixedState::default();
            let entries = object.iter().map(|(key, v)| hasher.hash_one((key, Equivalent(v))));
            (8u8, entries.fold(0, u64::wrapping_add)).hash(state);
        }
    }
}

impl Number {
    /// An integer out of range becomes a float.
    pub(crate) fn to_value(self) -> Value {
        match self {
            Self::Int(int) => Integer::new(int).map_or(Value::Float(int as f64), Value::Int),
            Self::Float(float) => Value::Float(canonical(float)),
        }
    }
}

macro_rules! conversions {
    ($($($source:ty),+ => |$name:ident| $value:expr;)*) => {$($(
        impl From<$source> for Value {
            fn from($name: $source) -> Self {
                $value
            }
        }
    )+)*};
}
conversions! {
    bool => |flag| Self::Bool(flag);
    i8, i16, i32, u8, u16, u32 => |int| Self::from(i64::from(int));
    i64, u64 => |int| Self::Int(int.into());
    usize => |int| Self::from(int as u64);
    Integer => |int| Self::Int(int);
    f32 => |float| Self::Float(float.into());
    f64 => |float| Self::Float(float);
    &str, String => |text| Self::String(text.into());
    Text => |text| Self::String(text);
    Array => |array| Self::Array(array);
    Object => |object| Self::Object(object);
    Tensor => |tensor| Self::Tensor(tensor);
    BlobRef => |reference| Self::Blob(Arc::new(reference));
}

impl<T: Into<Value>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        Self::Array(items.into_iter().collect())
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::Array(items.into_iter().collect())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
