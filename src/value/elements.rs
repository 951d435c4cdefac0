//! A tensor's elements as values.

use super::Value;
use super::dtype::Dtype;
use super::tensor::Tensor;

impl Tensor {
    /// Each element as a boolean, an integer or a float, in the order of [`data`](Self::data).
    pub fn elements(&self) -> impl ExactSizeIterator<Item = Value> + '_ {
        let dtype = self.dtype();
        self.data()
            .chunks_exact(dtype.size())
            .map(move |bytes| element(dtype, bits_of(dtype, bytes)))
    }
}

/// One element's little-endian bytes as a number. A signed integer is extended to 64 bits.
#[inline]
pub(crate) fn bits_of(dtype: Dtype, bytes: &[u8]) -> u64 {
    let bits = match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rfold(0, |bits: u64, byte| bits << 8 | u64::from(*byte)),
    };
    match dtype {
        Dtype::Int8 => bits as i8 as u64,
        Dtype::Int16 => bits as i16 as u64,
        Dtype::Int32 => bits as i32 as u64,
        _ => bits,
    }
}

#[inline]
pub(crate) fn element(dtype: Dtype, bits: u64) -> Value {
    match dtype {
        Dtype::Bool => (bits != 0).into(),
        Dtype::Int8 => (bits as i8).into(),
        Dtype::Int16 => (bits as i16).into(),
        Dtype::Int32 => (bits as i32).into(),
        Dtype::Int64 => (bits as i64).into(),
        Dtype::Uint8 | Dtype::Uint16 | Dtype::Uint32 | Dtype::Uint64 => bits.into(),
        Dtype::Float16 => half::f16::from_bits(bits as u16).to_f64().into(),
        Dtype::Float32 => f32::from_bits(bits as u32).into(),
        Dtype::Float64 => f64::from_bits(bits).into(),
    }
}

/// A number as a float. A boolean counts as 0 or 1.
#[cfg(any(feature = "mcap", feature = "record"))]
pub(crate) fn number_of(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| Some(value.as_bool()?.into()))
}

impl Value {
    /// The dimensions of a tensor or of nested lists, going by the first item of each list.
    pub(crate) fn shape(&self) -> Vec<usize> {
        match self {
            Self::Tensor(tensor) => tensor.shape().to_vec(),
            Self::Array(items) => {
                let mut shape = items.get(0).as_ref().map(Self::shape).unwrap_or_default();
                shape.insert(0, items.len());
                shape
            }
            _ => Vec::new(),
        }
    }
}
