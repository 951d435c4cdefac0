//! What a format must offer to be read.

use crate::error::Malformed;
use crate::limits::MAX_NESTING;
use crate::value::Value;

/// Parsers stop at this depth, to protect the stack. It leaves room for the containers around the
/// deepest property. Each type applies its exact limit afterwards.
pub(super) const MAX_DEPTH: usize = MAX_NESTING + 16;

pub(super) type Parsed<T> = Result<T, Malformed>;

pub(super) enum Token<C> {
    Scalar(Value),
    Array(C),
    Map(C),
}

/// Gives a dict form piece by piece.
pub(super) trait Source {
    /// How far one array or map has been read.
    type Cursor;

    /// Whether the format is text, in which bytes are spelled `{"$bytes": …}`.
    const IS_TEXT: bool = false;

    fn token(&mut self) -> Parsed<Token<Self::Cursor>>;

    /// Whether the array has another item.
    fn item(&mut self, cursor: &mut Self::Cursor) -> Parsed<bool>;

    /// The map's next key.
    fn key(&mut self, cursor: &mut Self::Cursor) -> Parsed<Option<&str>>;

    /// Passes over one value without building it.
    fn skip(&mut self) -> Parsed<()>;

    /// How many bytes have been read.
    fn position(&self) -> usize {
        0
    }

    /// Takes the next value whole, if the source is a tree of values already.
    fn prebuilt(&mut self) -> Option<Value> {
        None
    }
}
