//! A fast path for the usual message: JSON on one line, with vuer's keys in vuer's order.
//!
//! Knowing which key comes next saves about 40% of the general decoder's work. Without this,
//! `scenelog append` takes 1.3 to 1.5 times as long on small messages. It gives up on any other
//! input, including bad input, so it never has to explain a fault.

use std::sync::Arc;

use jiter::Jiter;

use super::escape::unescape;
use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::message::{Extras, Message, OpType, Operation, Ops, SortKey, VectorClock};
use crate::value::array::{Array, ArrayBuilder};
use crate::value::object::Object;
use crate::value::{Text, Value};

/// Deeper operands are rare, and are left to the general decoder.
const LEVELS: usize = 8;

/// The message that `bytes` start with, and its length, which spans no line break. Memory grows
/// with `bytes`, so the caller bounds them.
pub(super) fn message(bytes: &[u8]) -> Option<(Message, usize)> {
    let mut rest = Rest(bytes);
    Some((rest.message()?, bytes.len() - rest.0.len()))
}

/// What has not been read yet.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    #[inline(always)]
    fn take<const N: usize>(&mut self, literal: &[u8; N]) -> Option<()> {
        let (start, rest) = self.0.split_first_chunk()?;
        (start == literal).then(|| self.0 = rest)
    }

    /// Python writes a space after a comma or a colon.
    #[inline(always)]
    fn spaced<const N: usize>(&mut self, literal: &[u8; N]) -> Option<&mut Self> {
        self.take(literal)?;
        self.take(b" ");
        Some(self)
    }

    /// Moves to the value of the next field, if that has this key.
    #[inline(always)]
    fn field<const N: usize>(&mut self, key: &[u8; N]) -> Option<&mut Self> {
        self.0 = Rest(self.0).spaced(b",")?.spaced(key)?.0;
        Some(self)
    }

    /// Reads what stands between two brackets.
    #[inline(always)]
    fn list(&mut self, ends: [u8; 2], mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.take(&[ends[0]])?;
        if self.take(&[ends[1]]).is_some() {
            return Some(());
        }
        loop {
            item(self)?;
            if self.spaced(b",").is_none() {
                return self.take(&[ends[1]]);
            }
        }
    }

    #[inline(always)]
    fn map<V: Clone>(&mut self, value: impl Fn(&mut Self) -> Option<V>) -> Option<OrderedMap<V>> {
        let mut map = OrderedMap::default();
        self.list(*b"{}", |rest| {
            let key = rest.string()?;
            map.insert(key, value(rest.spaced(b":")?)?);
            Some(())
        })?;
        Some(map)
    }

    fn message(&mut self) -> Option<Message> {
        let id = self.spaced(b"{\"id\":")?.string()?;
        let session_id = self.field(b"\"sessionId\":")?.string()?;
        let clock = VectorClock(self.field(b"\"clock\":")?.map(Self::digits)?);
        let lamport_time = self.field(b"\"lamportTime\":")?.digits()?;
        let timestamp = self.field(b"\"timestamp\":")?.number()?.as_f64()?;
        let mut ops = Ops::new();
        self.field(b"\"ops\":")?.list(*b"[]", |rest| rest.operation().map(|op| ops.push(op)))?;
        self.take(b"}")?;
        Message::from_parts(SortKey { lamport_time, session_id, id }, clock, timestamp, ops).ok()
    }

    #[inline(always)]
    fn operation(&mut self) -> Option<Operation> {
        let key = self.spaced(b"{\"key\":")?.string()?;
        let otype = OpType::parse(self.field(b"\"otype\":")?.plain()?).ok()?;
        let path = self.field(b"\"path\":")?.string()?;
        let value = self.field(b"\"value\":").map_or(Some(Value::Null), |r| r.value(LEVELS))?;
        let extras = if self.take(b"}").is_some() { None } else { Some(self.extras()?) };
        Some(Operation { otype, key, path, value, extras })
    }

    fn extras(&mut self) -> Option<Arc<Extras>> {
        let optional =
            |field: Option<&mut Self>| field.map_or(Some(None), |r| r.string().map(Some));
        let tag = optional(self.field(b"\"tag\":"))?;
        let parent_key = optional(self.field(b"\"parentKey\":"))?;
        let target = optional(self.field(b"\"targetMsgId\":"))?;
        self.take(b"}").map(|()| Arc::new(Extras { tag, parent_key, target }))
    }

    fn value(&mut self, levels: usize) -> Option<Value> {
        match self.0.first()? {
            b'"' => self.string().map(|text| Text::from_flat(text).into()),
            b'[' => self.array(levels.checked_sub(1)?).map(Value::Array),
            b'{' => {
                let levels = levels.checked_sub(1)?;
                unescape(Object(Arc::new(self.map(|rest| rest.value(levels))?)), true).ok()
            }
            b't' => self.take(b"true").map(|()| true.into()),
            b'f' => self.take(b"false").map(|()| false.into()),
            b'n' => self.take(b"null").map(|()| Value::Null),
            _ => self.number(),
        }
    }

    fn array(&mut self, levels: usize) -> Option<Array> {
        let mut array = ArrayBuilder::default();
        self.list(*b"[]", |rest| rest.value(levels).map(|item| array.push(item)))?;
        Some(array.finish())
    }

    /// A string without escapes. Any other is left unread.
    #[inline(always)]
    fn plain(&mut self) -> Option<&'a str> {
        let body = self.0.strip_prefix(b"\"")?;
        let (text, rest) = body.split_at(first_special(body)?);
        let (text, rest) = (std::str::from_utf8(text).ok()?, rest.strip_prefix(b"\"")?);
        self.0 = rest;
        Some(text)
    }

    #[inline(always)]
    fn string(&mut self) -> Option<Str> {
        match self.plain() {
            Some(text) => Some(Str::new(text)),
            None => self.escaped(),
        }
    }

    #[cold]
    fn escaped(&mut self) -> Option<Str> {
        let mut jiter = Jiter::new(self.0.strip_prefix(b"\"").and(Some(self.0))?);
        let text = Str::new(jiter.known_str().ok()?);
        self.0 = self.0.get(jiter.current_index()..)?;
        Some(text)
    }

    /// A whole number that fits an `i64`, with no sign and no leading zero.
    #[inline(always)]
    fn digits(&mut self) -> Option<u64> {
        let (start, mut number) = (self.0, 0u64);
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0 {
            number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            self.0 = rest;
        }
        let len = start.len() - self.0.len();
        (len == 1 || ((2..=18).contains(&len) && start[0] != b'0')).then_some(number)
    }

    #[inline(always)]
    fn number(&mut self) -> Option<Value> {
        let start = self.0;
        let sign = if self.take(b"-").is_some() { -1 } else { 1 };
        let whole = self.digits()?;
        if !matches!(self.0, [b'.', b'0'..=b'9', ..] | [b'e' | b'E', ..]) {
            return Some((sign * whole as i64).into());
        }
        let (float, len) = fast_float2::parse_partial(start).ok()?;
        self.0 = start.get(len..)?;
        Some(Value::Float(float))
    }
}

/// The place of the first quote, backslash or control character, looking at eight bytes at once.
/// One in the last few bytes may be missed.
#[inline(always)]
fn first_special(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // Sets the top bit of the first byte that is less than `bound`, and of none before it.
    let below = |word: u64, bound: u64| word.wrapping_sub(ONES * bound) & !word & (ONES << 7);
    for (index, word) in
        bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).enumerate()
    {
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = equal(b'"') | equal(b'\\') | below(word, 0x20);
        if found != 0 {
            return Some(8 * index + found.trailing_zeros() as usize / 8);
        }
    }
    None
}
