//! What values count against the limits of a message, never less than the core counts.

use std::ops::Add;

use scenelog::{MAX_MESSAGE_BYTES, MAX_NESTING, Operation, Value};

/// The most that a value may weigh. The rest of a message's room is for what surrounds it.
const VALUE: Weight = Weight { bytes: MAX_MESSAGE_BYTES - (1 << 20), items: 8_000_000 };
/// The most that the operations of one message may weigh, beside its clock.
const MESSAGE: Weight = Weight { bytes: VALUE.bytes + (1 << 19), items: VALUE.items + 1000 };

#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub bytes: usize,
    items: usize,
}

impl Weight {
    pub fn of(op: &Operation) -> Self {
        let names = [Some(op.key()), Some(op.path()), op.tag(), op.parent_key()];
        let bytes = 96 + names.into_iter().flatten().map(str::len).sum::<usize>();
        Self { bytes, items: 0 } + Self::of_value(op.value(), usize::MAX).unwrap_or_default()
    }

    /// Says why `value` cannot be a property, if it cannot.
    pub fn check(value: &Value) -> Result<(), &'static str> {
        // An insert holds its properties in an object.
        let weight =
            Self::of_value(value, MAX_NESTING - 1).ok_or("it nests over 127 levels deep")?;
        match weight.is_within(VALUE) {
            true => Ok(()),
            false => Err("it holds over 63 MiB or 8 million items"),
        }
    }

    pub fn bytes_of(value: &Value) -> usize {
        Self::of_value(value, usize::MAX).unwrap_or_default().bytes
    }

    pub fn fits_a_message(self) -> bool {
        self.is_within(MESSAGE)
    }

    fn is_within(self, limit: Self) -> bool {
        self.bytes <= limit.bytes && self.items <= limit.items
    }

    /// `None` if it nests more than `levels` deep.
    fn of_value(value: &Value, levels: usize) -> Option<Self> {
        let flat = |bytes| Some(Self { bytes, items: 0 });
        match value {
            Value::Null | Value::Bool(_) => flat(1),
            Value::Int(int) if (-32..128).contains(&int.get()) => flat(1),
            Value::Int(int) if int.get().abs() < 1 << 15 => flat(3),
            Value::String(text) => flat(5 + text.len()),
            Value::Bytes(bytes) => flat(5 + bytes.len()),
            Value::Tensor(tensor) => flat(512 + tensor.data().len()),
            Value::Array(array) => {
                let levels = levels.checked_sub(1)?;
                let own = Self { bytes: 5, items: array.len() };
                array.iter().try_fold(own, |sum, item| Some(sum + Self::of_value(&item, levels)?))
            }
            Value::Object(object) => {
                let levels = levels.checked_sub(1)?;
                let own = Self { bytes: 5, items: 4 + 4 * object.len() };
                object.iter().try_fold(own, |sum, (key, item)| {
                    Some(sum + flat(5 + key.len())? + Self::of_value(item, levels)?)
                })
            }
            _ => flat(9),
        }
    }
}

impl Add for Weight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, items: self.items + other.items }
    }
}

/// `ops` in as few messages as the limits allow, each with its size in bytes.
pub fn into_messages(ops: Vec<Operation>) -> Vec<(Vec<Operation>, usize)> {
    let mut messages: Vec<(Vec<Operation>, Weight)> = Vec::new();
    for op in ops {
        let weight = Weight::of(&op);
        match messages.last_mut() {
            Some((ops, sum)) if (*sum + weight).fits_a_message() => {
                ops.push(op);
                *sum = *sum + weight;
            }
            _ => messages.push((vec![op], weight)),
        }
    }
    messages.into_iter().map(|(ops, weight)| (ops, weight.bytes)).collect()
}
