//! The types of a tensor's elements.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Malformed};

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $size:literal;)*) => {
        /// The type of a [`Tensor`](crate::Tensor)'s elements. It prints and parses as numpy
        /// spells it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Dtype {
            $($(#[$doc])* $variant,)*
        }

        impl Dtype {
            /// Every type.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name in the dict form, such as `float32`.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// How many bytes one element takes.
            pub fn size(self) -> usize {
                match self {
                    $(Self::$variant => $size,)*
                }
            }
        }
    };
}

// A type's index in this list is its code in the stored format and the content hash: add new ones
// at the end.
dtypes! {
    /// One byte: 0 or 1.
    Bool = "bool", 1;
    /// `i8`.
    Int8 = "int8", 1;
    /// `i16`.
    Int16 = "int16", 2;
    /// `i32`.
    Int32 = "int32", 4;
    /// `i64`.
    Int64 = "int64", 8;
    /// `u8`.
    Uint8 = "uint8", 1;
    /// `u16`.
    Uint16 = "uint16", 2;
    /// `u32`.
    Uint32 = "uint32", 4;
    /// `u64`.
    Uint64 = "uint64", 8;
    /// IEEE 754's binary16.
    Float16 = "float16", 2;
    /// `f32`.
    Float32 = "float32", 4;
    /// `f64`.
    Float64 = "float64", 8;
}

impl Dtype {
    pub(crate) fn code(self) -> u8 {
        self as u8
    }

    pub(crate) fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }

    pub(crate) fn parse(name: &str) -> Result<Self, Malformed> {
        Self::ALL.iter().copied().find(|dtype| dtype.as_str() == name).ok_or_else(|| {
            let name: String = name.chars().take(80).collect();
            let known = Vec::from_iter(Self::ALL.iter().map(|dtype| dtype.as_str())).join(", ");
            Malformed::new("dtype", format!("expected one of {known}, found {name:?}"))
        })
    }
}

impl FromStr for Dtype {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Ok(Self::parse(name)?)
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
