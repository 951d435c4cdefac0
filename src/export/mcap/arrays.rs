//! Tensors from lists and back, and their bytes in another type.

use half::f16;

use crate::export::image::white_of;
use crate::value::elements::{bits_of, element, number_of};
use crate::{Dtype, Tensor, Value};

/// What 1.0 is as a level of one byte.
pub(super) const FULL_LEVEL: f64 = 255.0;

/// A tensor as it is, or even lists of numbers in the narrowest type that suits them. A null, which
/// a tracker may send for a lost sample, becomes NaN.
pub(super) fn tensor_of(value: &Value) -> Option<Tensor> {
    if let Value::Tensor(tensor) = value {
        return Some(tensor.clone());
    }
    let (shape, mut numbers, mut are_whole) = (value.shape(), Vec::new(), true);
    flatten(value, &shape, &mut numbers, &mut are_whole)?;
    let fits = |most: f64| are_whole && numbers.iter().all(|it| (0.0..=most).contains(it));
    let dtype = [(Dtype::Uint8, u8::MAX.into()), (Dtype::Uint16, u16::MAX.into())]
        .into_iter()
        .find(|(_, most)| fits(*most))
        .map_or(if are_whole { Dtype::Int64 } else { Dtype::Float64 }, |(dtype, _)| dtype);
    Tensor::copy_of(dtype, &shape, &bytes_of(numbers.into_iter(), dtype)).ok()
}

fn flatten(value: &Value, shape: &[usize], all: &mut Vec<f64>, are_whole: &mut bool) -> Option<()> {
    let number = match (value, shape) {
        (Value::Array(items), [len, rest @ ..]) if items.len() == *len => {
            match items.packed().filter(|_| rest.is_empty()) {
                Some(floats) => all.extend(floats),
                None => return items.iter().try_for_each(|it| flatten(&it, rest, all, are_whole)),
            }
            *are_whole = false;
            return Some(());
        }
        (Value::Null, []) => f64::NAN,
        (_, []) => number_of(value)?,
        _ => return None,
    };
    *are_whole &= matches!(value, Value::Int(_) | Value::Bool(_));
    all.push(number);
    Some(())
}

/// The tensor as nested lists. It must have elements.
pub(super) fn lists_of(tensor: &Tensor) -> Value {
    fn nest(shape: &[usize], elements: &mut impl Iterator<Item = Value>) -> Value {
        match shape {
            [len, rest @ ..] => Value::Array((0..*len).map(|_| nest(rest, elements)).collect()),
            [] => elements.next().unwrap_or_default(),
        }
    }
    nest(tensor.shape(), &mut tensor.elements())
}

/// What makes bytes of these colours. `None` if they are none.
pub(super) fn color_factor(colors: &Tensor) -> Option<f64> {
    let white = || white_of(numbers(colors.data(), colors.dtype()));
    match colors.dtype() {
        Dtype::Uint8 => Some(1.0),
        dtype if is_float(dtype) || dtype == Dtype::Bool => white().map(|white| FULL_LEVEL / white),
        _ => white().map(|_| 1.0),
    }
}

pub(super) fn is_float(dtype: Dtype) -> bool {
    matches!(dtype, Dtype::Float16 | Dtype::Float32 | Dtype::Float64)
}

pub(super) fn numbers(data: &[u8], dtype: Dtype) -> impl ExactSizeIterator<Item = f64> {
    data.chunks_exact(dtype.size()).map(move |bytes| match (dtype, bits_of(dtype, bytes)) {
        (Dtype::Float64, bits) => f64::from_bits(bits),
        (Dtype::Float32, bits) => f32::from_bits(bits as u32).into(),
        (Dtype::Uint8, bits) => (bits as u8).into(),
        (_, bits) => number_of(&element(dtype, bits)).unwrap_or_default(),
    })
}

/// Each is rounded to the nearest that `dtype` has. A NaN gets the same bits on any processor.
pub(super) fn bytes_of(numbers: impl ExactSizeIterator<Item = f64>, dtype: Dtype) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(numbers.len() * dtype.size());
    for number in numbers {
        match dtype {
            Dtype::Float64 if number.is_nan() => bytes.extend((0x7ff8_u64 << 48).to_le_bytes()),
            Dtype::Float32 if number.is_nan() => bytes.extend((0x7fc0_u32 << 16).to_le_bytes()),
            Dtype::Float16 if number.is_nan() => bytes.extend(f16::NAN.to_le_bytes()),
            Dtype::Float64 => bytes.extend(number.to_le_bytes()),
            Dtype::Float32 => bytes.extend((number as f32).to_le_bytes()),
            Dtype::Float16 => bytes.extend(f16::from_f32(number as f32).to_le_bytes()),
            Dtype::Uint8 => bytes.push((number + 0.5) as u8),
            _ => bytes.extend(&(number.round() as i64).to_le_bytes()[..dtype.size()]),
        }
    }
    bytes
}
