//! The limits of the format, and the errors for input that is past them.

use std::fmt::Display;
use std::ops::Add;

use crate::error::Malformed;

/// The most bytes that a message may take, measured as MessagePack.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// The most items that a message's operands and clock may hold. An item can take one byte as
/// MessagePack and dozens in memory, so with only a limit on bytes a message could take gigabytes.
/// Floats reach the limit on bytes first.
pub(crate) const MAX_MESSAGE_ITEMS: usize = 1 << 23;

/// The most arrays and objects that an operand may nest, one inside another.
pub const MAX_NESTING: usize = 128;

/// A property may nest one level deeper, because `array.push` puts its operand into an array.
pub(crate) const MAX_PROPERTY_NESTING: usize = MAX_NESTING + 1;

/// The largest Lamport time, clock count or sequence: what a JavaScript peer holds exactly.
pub(crate) const MAX_COUNTER: u64 = 1 << 53;

/// The most dimensions that a tensor may have: what every version of numpy takes.
pub(crate) const MAX_DIMENSIONS: usize = 32;

/// The most bytes that a tensor's shape may span: what a 32-bit machine can index.
pub(crate) const MAX_TENSOR_BYTES: usize = i32::MAX as usize;

/// What a part of a message counts against its limits.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub(crate) bytes: usize,
    pub(crate) items: usize,
}

impl Size {
    pub(crate) fn of_bytes(bytes: usize) -> Self {
        Self { bytes, items: 0 }
    }

    #[cfg(feature = "record")]
    pub(crate) fn is_within(self, limit: Self) -> bool {
        self.bytes <= limit.bytes && self.items <= limit.items
    }

    /// Fails if a message cannot hold this much.
    pub(crate) fn check(self) -> Result<Self, Malformed> {
        if self.bytes > MAX_MESSAGE_BYTES {
            Err(too_large())
        } else if self.items > MAX_MESSAGE_ITEMS {
            Err(too_many_items())
        } else {
            Ok(self)
        }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, items: self.items + other.items }
    }
}

pub(crate) fn too_many_dimensions(count: u64) -> Malformed {
    Malformed::new("shape", format!("{count} dimensions are past the limit of 32"))
}

pub(crate) fn too_large() -> Malformed {
    Malformed::new("", "the message is larger than the limit of 64 MiB")
}

pub(crate) fn too_many_items() -> Malformed {
    let cause = "the message holds more than the limit of 8,388,608 items; send bulk data as a \
                 tensor or as bytes";
    Malformed::new("", cause)
}

/// How many items an object counts as, apart from what its values hold. The keys of a large one
/// count more, because it has an index.
pub(crate) const fn object_items(keys: usize) -> usize {
    keys.saturating_mul(if keys > 16 { 4 } else { 1 }).saturating_add(4)
}

pub(crate) fn too_deep(field: impl Display) -> Malformed {
    Malformed::new(field.to_string(), "the value nests deeper than the limit of 128 levels")
}

pub(crate) fn check_counter(field: impl Display, count: u64) -> Result<(), Malformed> {
    if count > MAX_COUNTER {
        let cause = format!("{count} is past the limit of 2^53");
        return Err(Malformed::new(field.to_string(), cause));
    }
    Ok(())
}

pub(crate) fn check_timestamp(field: impl Display, timestamp: f64) -> Result<(), Malformed> {
    if !timestamp.is_finite() {
        let cause = format!("expected a finite number, found {timestamp}");
        return Err(Malformed::new(field.to_string(), cause));
    }
    Ok(())
}
