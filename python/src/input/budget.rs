//! Stops a copy once it is past what a message can hold. The core applies the exact limits, but
//! only to a finished copy, and a short Python value can stand for any size.

use scenelog::{MAX_MESSAGE_BYTES, Message, Operation};

const TOO_LARGE: &str = "the message is larger than the limit of 64 MiB";
const TOO_MANY: &str = "the message holds more than the limit of 8,388,608 items; send bulk data \
                        as a tensor, which arrays=\"numpy\" makes of an array, or as bytes";

/// What a copy may still take.
#[derive(Clone, Copy)]
pub struct Budget {
    bytes: usize,
    /// The items that are left outside operands, and inside them.
    items: [usize; 2],
    /// The bytes that are left for a batch of operations, apart from their operands.
    operation_bytes: usize,
}

impl Budget {
    /// A graph has no limit.
    pub const UNLIMITED: Self =
        Self { bytes: usize::MAX, items: [usize::MAX; 2], operation_bytes: usize::MAX };
    /// A dataclass, or its dict, has more fields than the message that it spells.
    pub const MESSAGE: Self = Self {
        bytes: 2 * MAX_MESSAGE_BYTES,
        items: [Message::MAX_ITEMS; 2],
        operation_bytes: MAX_MESSAGE_BYTES,
    };

    pub fn spend_bytes(&mut self, bytes: usize) -> Result<(), &'static str> {
        self.bytes = self.bytes.checked_sub(bytes).ok_or(TOO_LARGE)?;
        Ok(())
    }

    pub fn spend_items(&mut self, items: usize, in_operand: bool) -> Result<(), &'static str> {
        let left = &mut self.items[usize::from(in_operand)];
        *left = left.checked_sub(items).ok_or(TOO_MANY)?;
        Ok(())
    }

    /// Counts one more operation of a batch, as the least that its names take.
    pub fn spend_operation(&mut self, op: &Operation) -> Result<(), &'static str> {
        let names = [op.key(), op.otype().as_str(), op.path(), "key", "otype", "path"];
        let bytes = names.iter().map(|name| 1 + name.len()).sum();
        self.operation_bytes = self.operation_bytes.checked_sub(bytes).ok_or(TOO_LARGE)?;
        Ok(())
    }

    /// Takes back the items that were spent since `before`.
    pub fn refund_items(&mut self, before: Self) {
        self.items = before.items;
    }
}
