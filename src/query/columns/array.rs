//! A series as one block of numbers, for numpy.

use crate::limits::MAX_DIMENSIONS;
use crate::value::{Dtype, Value};

/// Adds the elements of `value` to `data`. `None` unless it has this shape, and they fit this type.
fn append(value: &Value, shape: &[usize], dtype: Dtype, data: &mut Vec<u8>) -> Option<()> {
    match (value, shape, dtype) {
        (Value::Tensor(tensor), ..) if tensor.shape() == shape && tensor.dtype() == dtype => {
            data.extend_from_slice(tensor.data());
        }
        (Value::Tensor(tensor), _, Dtype::Int64 | Dtype::Float64) if tensor.shape() == shape => {
            tensor.elements().try_for_each(|element| append(&element, &[], dtype, data))?;
        }
        (Value::Array(items), [len, inner @ ..], _) if items.len() == *len => {
            items.iter().try_for_each(|item| append(&item, inner, dtype, data))?;
        }
        (Value::Bool(flag), [], Dtype::Bool) => data.push(u8::from(*flag)),
        (Value::Int(_), [], Dtype::Int64) => data.extend(value.as_i64()?.to_le_bytes()),
        (_, [], Dtype::Float64) => data.extend(value.as_f64()?.to_le_bytes()),
        _ => return None,
    }
    Some(())
}

impl Value {
    /// The type, the shape and the bytes of one array that holds `values` end to end, if they have a
    /// common numeric shape. Tensors of one type keep it.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn stack(values: &[Self]) -> Option<(Dtype, Vec<usize>, Vec<u8>)> {
        let shape =
            [vec![values.len()], values.first().map(Self::shape).unwrap_or_default()].concat();
        let own = values.first().map_or(Some(Dtype::Float64), |v| Some(v.as_tensor()?.dtype()));
        let stack = |dtype| {
            let mut data = Vec::new();
            values.iter().try_for_each(|value| append(value, &shape[1..], dtype, &mut data))?;
            Some((dtype, shape.clone(), data))
        };
        let dtypes = own.into_iter().chain([Dtype::Int64, Dtype::Float64, Dtype::Bool]);
        dtypes.filter(|_| shape.len() <= MAX_DIMENSIONS).find_map(stack)
    }
}
