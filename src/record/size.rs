//! Keeps properties and operations within the limits of a message.

use crate::limits::{MAX_MESSAGE_BYTES, MAX_NESTING, Size};
use crate::value::size::{count_items, measure};
use crate::{Operation, Value};

/// The most that a property may take. The rest of a message's room is for what surrounds it.
const PROPERTY: Size = Size { bytes: MAX_MESSAGE_BYTES - (1 << 20), items: 8_000_000 };
/// The most that the operations of one message may take, which leaves room for its clock.
const MESSAGE: Size = Size { bytes: PROPERTY.bytes + (1 << 19), items: PROPERTY.items + 1000 };
/// About how much more an operation takes in the writer's queue than as MessagePack.
const OPERATION_BYTES: usize = 60;

/// Says why `value` cannot be a property, if it cannot.
pub(super) fn check_property(value: &Value) -> Result<(), &'static str> {
    // An insert holds its properties in an object, which is one more level.
    let bytes = measure(value, MAX_NESTING - 1, true).ok_or("it nests over 127 levels deep")?;
    let fits = Size { bytes, items: count_items(value) }.is_within(PROPERTY);
    if fits { Ok(()) } else { Err("it holds over 63 MiB or 8 million items") }
}

fn size_of(op: &Operation) -> Size {
    // The writer leaves out an operation that is not valid, but until then it takes memory.
    let bytes = op.validate().unwrap_or_else(|_| op.value().size());
    Size { bytes: OPERATION_BYTES + bytes, items: count_items(op.value()) }
}

pub(super) fn fits_a_message(op: &Operation) -> bool {
    size_of(op).is_within(MESSAGE)
}

/// `ops` in as few messages as the limits allow, each with its size.
pub(super) fn into_messages(ops: Vec<Operation>) -> Vec<(Vec<Operation>, Size)> {
    let mut messages: Vec<(Vec<Operation>, Size)> = Vec::new();
    for op in ops {
        let size = size_of(&op);
        match messages.last_mut() {
            Some((ops, sum)) if (*sum + size).is_within(MESSAGE) => {
                ops.push(op);
                *sum = *sum + size;
            }
            _ => messages.push((vec![op], size)),
        }
    }
    messages
}
