//! The types of a tensor's elements.

use super::named_enum::named_enum;
use crate::error::Malformed;

// The codes are part of the content hash too.
named_enum! {
    /// The type of a [`Tensor`](crate::Tensor)'s elements. It prints and parses as numpy spells it,
    /// such as `float32`.
    pub enum Dtype {
        /// One byte: 0 or 1.
        Bool = "bool",
        /// `i8`.
        Int8 = "int8",
        /// `i16`.
        Int16 = "int16",
        /// `i32`.
        Int32 = "int32",
        /// `i64`.
        Int64 = "int64",
        /// `u8`.
        Uint8 = "uint8",
        /// `u16`.
        Uint16 = "uint16",
        /// `u32`.
        Uint32 = "uint32",
        /// `u64`.
        Uint64 = "uint64",
        /// IEEE 754's binary16.
        Float16 = "float16",
        /// `f32`.
        Float32 = "float32",
        /// `f64`.
        Float64 = "float64",
    }
}

impl Dtype {
    /// Every type.
    pub const ALL: &'static [Self] = Self::CODES;

    /// How many bytes one element takes.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::Int8 | Self::Uint8 => 1,
            Self::Int16 | Self::Uint16 | Self::Float16 => 2,
            Self::Int32 | Self::Uint32 | Self::Float32 => 4,
            Self::Int64 | Self::Uint64 | Self::Float64 => 8,
        }
    }

    pub(crate) fn code(self) -> u8 {
        self as u8
    }

    pub(crate) fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }

    fn unknown(name: String) -> Malformed {
        let known = Vec::from_iter(Self::ALL.iter().map(|dtype| dtype.as_str())).join(", ");
        Malformed::new("dtype", format!("expected one of {known}, found {name:?}"))
    }
}
