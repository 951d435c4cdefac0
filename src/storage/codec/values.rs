//! Blocks that hold one value.

use super::bytes::{Corrupt, Result};
use super::codes::layout;
use super::columns::{Reader, Writer};
use super::decode::Decoder;
use super::encode::Encoder;
use super::sections::{self, Columns, Effort};
use crate::value::Value;
use crate::value::array::Array;

/// A large value that is encoded but not yet compressed. Its hash may show that it is stored
/// already.
pub(crate) struct LargeValue(Columns);

impl LargeValue {
    /// `value` must have no blob references.
    pub(crate) fn of(value: &Value) -> Self {
        Self(Encoder::new(Writer::compressed(layout::VALUE)).lone_value(value))
    }

    pub(crate) fn unpack(bytes: &[u8]) -> Result<Self> {
        sections::unpack(bytes, layout::VALUE, "value").map(Self)
    }

    /// The hash covers the uncompressed columns, so it does not depend on zstd's version.
    pub(crate) fn hash(&self) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        // The long columns come first, since BLAKE3 is quickest on aligned input.
        self.0.iter().rev().for_each(|column| _ = hasher.update(column));
        self.0.iter().for_each(|column| _ = hasher.update(&(column.len() as u64).to_le_bytes()));
        hasher.finalize().into()
    }

    #[cfg(any(test, feature = "sync", feature = "_fuzzing"))]
    pub(crate) fn pack(&self) -> Vec<u8> {
        self.pack_into(Vec::new())
    }

    /// Reuses the memory of `buffer`.
    pub(crate) fn pack_into(&self, buffer: Vec<u8>) -> Vec<u8> {
        sections::pack(buffer, layout::VALUE, &self.0, Effort::IfSamplesShrink)
    }

    pub(crate) fn value(&self) -> Result<Value> {
        match Decoder::new(Reader::gathered(&self.0)).lone_value()? {
            (value, false) => Ok(value),
            (_, true) => Err(Corrupt::new("a large value refers to another")),
        }
    }
}

/// The parts of a track's operands that are not numbers. They may have blob references.
pub(super) fn encode_values(values: Vec<Value>) -> Vec<u8> {
    sections::pack(Vec::new(), layout::VALUE, &LargeValue::of(&values.into()).0, Effort::Always)
}

pub(super) fn decode_values(bytes: &[u8]) -> Result<Array> {
    match Decoder::new(Reader::gathered(&LargeValue::unpack(bytes)?.0)).lone_value()? {
        (Value::Array(values), _) => Ok(values),
        _ => Err(Corrupt::new("a track's values are no array")),
    }
}
