//! Integers, and arithmetic that follows Python's.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};

/// A whole number from -2^63 to 2^64-1.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Integer {
    // Not an i128, whose alignment would make every `Value` larger.
    bits: u64,
    negative: bool,
}

impl Integer {
    /// The integer, if `value` is in range.
    pub fn new(value: i128) -> Option<Self> {
        (i128::from(i64::MIN)..=i128::from(u64::MAX))
            .contains(&value)
            .then_some(Self { bits: value as u64, negative: value < 0 })
    }

    /// The number itself.
    pub fn get(self) -> i128 {
        if self.negative { i128::from(self.bits as i64) } else { i128::from(self.bits) }
    }
}

impl From<i64> for Integer {
    fn from(value: i64) -> Self {
        Self { bits: value as u64, negative: value < 0 }
    }
}

impl From<u64> for Integer {
    fn from(bits: u64) -> Self {
        Self { bits, negative: false }
    }
}

impl fmt::Display for Integer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

impl fmt::Debug for Integer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A number in mid-calculation. Integers may leave the range of [`Integer`] and come back.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Int(i128),
    Float(f64),
}

#[cold]
#[inline(never)]
fn wide_to_f64(int: i128) -> f64 {
    int as f64
}

impl Number {
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            // The wide conversion is a slow library call.
            Self::Int(int) => {
                i64::try_from(int).map_or_else(|_| wide_to_f64(int), |int| int as f64)
            }
            Self::Float(float) => float,
        }
    }

    /// The same number as an integer, if it is whole.
    pub(crate) fn whole(self) -> Option<i128> {
        match self {
            Self::Int(int) => Some(int),
            Self::Float(float) => (float.fract() == 0.0).then_some(float as i128),
        }
    }

    /// Exact, also between an integer and a float that cannot hold it.
    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        match (self.to_f64().partial_cmp(&other.to_f64())?, self.whole(), other.whole()) {
            (Ordering::Equal, Some(a), Some(b)) => Some(a.cmp(&b)),
            (order, ..) => Some(order),
        }
    }
}

macro_rules! arithmetic {
    ($($name:ident $method:ident $checked:ident),*) => {$(
        impl $name for Number {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                if let (Self::Int(a), Self::Int(b)) = (self, other)
                    && let Some(exact) = a.$checked(b)
                {
                    return Self::Int(exact);
                }
                Self::Float(self.to_f64().$method(other.to_f64()))
            }
        }
    )*};
}
arithmetic!(Add add checked_add, Sub sub checked_sub, Mul mul checked_mul);

impl Neg for Number {
    type Output = Self;

    fn neg(self) -> Self {
        match self {
            Self::Int(_) => Self::Int(0) - self,
            Self::Float(float) => Self::Float(-float),
        }
    }
}

/// Appends `float` as Python's `repr` spells it: `1.0`, `1e+16`, `1e-05`, `nan`, `inf`.
pub(crate) fn push_python_float(out: &mut String, float: f64) {
    if float.is_nan() {
        out.push_str("nan");
    } else if float.is_infinite() {
        out.push_str(if float > 0.0 { "inf" } else { "-inf" });
    } else if float == 0.0 || (1e-4..1e16).contains(&float.abs()) {
        out.push_str(zmij::Buffer::new().format_finite(float));
    } else {
        let scientific = format!("{float:e}");
        let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
        let (sign, exponent) = exponent.strip_prefix('-').map_or(('+', exponent), |e| ('-', e));
        out.push_str(&format!("{digits}e{sign}{exponent:0>2}"));
    }
}
