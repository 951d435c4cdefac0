//! What a value counts against the limits of a message.

use super::Value;
use super::tensor::Tensor;
use crate::limits::{MAX_MESSAGE_BYTES, MAX_PROPERTY_NESTING, object_items};

/// How many of a message's items `value` takes. Its size and depth must be within the limits.
pub(crate) fn count_items(value: &Value) -> usize {
    match value {
        Value::Array(array) if array.packed().is_some() => array.len(),
        Value::Array(array) => array.borrowed().map(|item| 1 + count_items(&item)).sum(),
        Value::Object(object) => {
            object_items(object.len()) + object.iter().map(|(_, v)| count_items(v)).sum::<usize>()
        }
        _ => 0,
    }
}

/// The MessagePack size of `value`, or `None` if it nests more than `levels` deep. Counting stops
/// past [`MAX_MESSAGE_BYTES`] unless `whole`, since shared parts can stand for any size.
pub(crate) fn measure(value: &Value, levels: usize, whole: bool) -> Option<usize> {
    let within = |size: usize| whole || size <= MAX_MESSAGE_BYTES;
    Some(match value {
        Value::Null | Value::Bool(_) => 1,
        Value::Int(int) => int_size(int.get()),
        Value::Float(_) => 9,
        Value::String(text) => str_size(text.len()),
        Value::Bytes(bytes) => bytes_size(bytes.len()),
        Value::Tensor(tensor) => tensor_size(tensor),
        // A blob reference may stand for a string or bytes, so it does not count as a level.
        Value::Blob(_) => 1,
        Value::Array(array) => {
            let (levels, mut size) = (levels.checked_sub(1)?, header_size(array.len()));
            if array.packed().is_some() {
                return Some(size + 9 * array.len());
            }
            let mut items = array.borrowed();
            while let Some(item) = items.next().filter(|_| within(size)) {
                size += measure(&item, levels, whole)?;
            }
            size
        }
        Value::Object(object) => {
            let (levels, mut size) = (levels.checked_sub(1)?, header_size(object.len()));
            let mut entries = object.iter();
            while let Some((key, item)) = entries.next().filter(|_| within(size)) {
                size += str_size(key.len()) + measure(item, levels, whole)?;
            }
            size
        }
    })
}

fn bytes_size(len: usize) -> usize {
    str_size(len).max(len + 2)
}

fn tensor_size(tensor: &Tensor) -> usize {
    const KEYS: usize =
        str_size("$tensor".len()) + str_size("shape".len()) + str_size("data".len());
    let shape = tensor.shape();
    let shape =
        header_size(shape.len()) + shape.iter().map(|len| int_size(*len as i128)).sum::<usize>();
    let maps = header_size(1) + header_size(3);
    maps + KEYS
        + field_size("dtype", tensor.dtype().as_str())
        + shape
        + bytes_size(tensor.data().len())
}

pub(crate) fn int_size(int: i128) -> usize {
    match int {
        -32..=127 => 1,
        -128..=0xff => 2,
        -0x8000..=0xffff => 3,
        -0x8000_0000..=0xffff_ffff => 5,
        _ => 9,
    }
}

pub(crate) const fn str_size(len: usize) -> usize {
    len + match len {
        0..32 => 1,
        32..0x100 => 2,
        0x100..0x1_0000 => 3,
        _ => 5,
    }
}

/// The size of a string under a short key.
pub(crate) const fn field_size(name: &str, text: &str) -> usize {
    str_size(name.len()) + str_size(text.len())
}

/// The size of an array's or a map's header.
pub(crate) fn header_size(len: usize) -> usize {
    match len {
        0..16 => 1,
        16..0x1_0000 => 3,
        _ => 5,
    }
}

impl Value {
    /// Its size as MessagePack, in which a blob reference counts as one byte.
    pub(crate) fn size(&self) -> usize {
        measure(self, MAX_PROPERTY_NESTING, true).unwrap_or(usize::MAX)
    }
}
