//! Reads each type's dict form from any source: values and clocks here, and the other types in
//! `message` and `state`. `field` checks single fields.

mod field;
mod message;
mod state;

use std::sync::Arc;

pub(super) use self::field::state_is_no_message;
use super::escape::unescape;
use super::source::{MAX_DEPTH, Parsed, Source, Token};
use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::limits::{object_items, too_deep, too_many_items};
use crate::message::VectorClock;
use crate::value::Value;
use crate::value::array::ArrayBuilder;
use crate::value::object::Object;

/// An outer error, such as bad syntax, stops the reading. After an inner one, which is a bad field,
/// reading goes on. It may find the message's id, or a better explanation such as vuer-rtc's
/// dialect.
type Checked<T> = Parsed<Parsed<T>>;

pub(super) trait Decode: Sized {
    /// Whether the limit on a message's size applies.
    const SIZE_LIMITED: bool = false;

    fn decode(decoder: &mut Decoder<impl Source>) -> Parsed<Self>;
}

pub(super) struct Decoder<S> {
    pub(super) source: S,
    /// Whether what should be a message began like a graph, a snapshot or a client's state.
    pub(super) saw_state: bool,
    /// What remains of the limit on the current message's items.
    items_left: usize,
}

impl<S: Source> Decoder<S> {
    pub(super) fn new(source: S) -> Self {
        Self { source, saw_state: false, items_left: usize::MAX }
    }

    /// The value of the field `name`.
    #[inline]
    fn field(&mut self, name: &str) -> Parsed<Value> {
        self.value(MAX_DEPTH).map_err(|fault| fault.within(name))
    }

    #[inline]
    fn value(&mut self, levels: usize) -> Parsed<Value> {
        if let Some(value) = self.source.prebuilt() {
            return Ok(value);
        }
        match self.source.token()? {
            Token::Scalar(value) => Ok(value),
            container => self.value_from(container, levels),
        }
    }

    /// The value that `token` begins.
    fn value_from(&mut self, token: Token<S::Cursor>, levels: usize) -> Parsed<Value> {
        match token {
            Token::Scalar(value) => Ok(value),
            _ if levels == 0 => Err(too_deep("")),
            Token::Array(cursor) => self.array(cursor, levels - 1),
            Token::Map(cursor) => self.object(cursor, levels - 1),
        }
    }

    fn array(&mut self, mut cursor: S::Cursor, levels: usize) -> Parsed<Value> {
        let mut array = ArrayBuilder::default();
        while self.source.item(&mut cursor)? {
            self.spend(1)?;
            array.push(self.value(levels)?);
        }
        Ok(array.finish().into())
    }

    fn object(&mut self, mut cursor: S::Cursor, levels: usize) -> Parsed<Value> {
        let (mut map, items) = (OrderedMap::default(), self.items_left);
        self.spend(object_items(0))?;
        while let Some(key) = self.source.key(&mut cursor)?.map(Str::new) {
            self.spend_key(map.len())?;
            map.insert(key, self.value(levels)?);
        }
        let value = unescape(Object(Arc::new(map)), S::IS_TEXT)?;
        // An object that spells bytes or a tensor does not count as items.
        if matches!(value, Value::Bytes(_) | Value::Tensor(_)) {
            self.items_left = items;
        }
        Ok(value)
    }

    #[inline]
    fn spend(&mut self, items: usize) -> Parsed<()> {
        self.items_left = self.items_left.checked_sub(items).ok_or_else(too_many_items)?;
        Ok(())
    }

    /// Counts one more key of an object that has `keys` already.
    fn spend_key(&mut self, keys: usize) -> Parsed<()> {
        self.spend(object_items(keys + 1) - object_items(keys))
    }

    /// Enters a map. Anything else is read, and given back.
    #[inline]
    fn enter_map(&mut self) -> Parsed<Result<S::Cursor, Value>> {
        Ok(match self.source.token()? {
            Token::Map(cursor) => Ok(cursor),
            other => Err(self.value_from(other, MAX_DEPTH)?),
        })
    }

    /// Enters an array. Anything else is read, and given back.
    #[inline]
    fn enter_array(&mut self) -> Parsed<Result<S::Cursor, Value>> {
        Ok(match self.source.token()? {
            Token::Array(cursor) => Ok(cursor),
            other => Err(self.value_from(other, MAX_DEPTH)?),
        })
    }

    /// `None` for null.
    fn clock(&mut self) -> Checked<Option<VectorClock>> {
        let mut cursor = match self.enter_map()? {
            Ok(cursor) => cursor,
            Err(other) => return Ok(field::absent("", "an object of counts", &other)),
        };
        let (mut clock, mut fault) = (VectorClock::new(), None);
        while let Some(session) = self.source.key(&mut cursor)?.map(Str::new) {
            self.spend_key(clock.len())?;
            match field::counter("", &self.value(MAX_DEPTH)?) {
                Ok(count) => clock.0.insert(session, count),
                Err(cause) => fault = fault.or(Some(cause)),
            }
        }
        Ok(fault.map_or(Ok(Some(clock)), Err))
    }
}

impl Decode for Value {
    fn decode(decoder: &mut Decoder<impl Source>) -> Parsed<Self> {
        decoder.value(MAX_DEPTH)
    }
}

impl Decode for VectorClock {
    fn decode(decoder: &mut Decoder<impl Source>) -> Parsed<Self> {
        decoder.clock()??.ok_or_else(|| field::unexpected("", "a clock", &Value::Null))
    }
}
