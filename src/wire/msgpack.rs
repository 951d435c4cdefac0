//! Writes, walks and reads MessagePack, and gives its extensions their meaning.

use rmp::Marker;
use rmp::encode::{self, ByteBuf};

use super::encode::Sink;
use super::source::{Parsed, Source, Token};
use crate::error::{Malformed, Result};
use crate::value::{Value, canonical};

/// The JavaScript package msgpackr writes `undefined` and its records with these types.
const UNDEFINED: i8 = 0;
const RECORD: i8 = b'r' as i8;

/// MessagePack's own type, which a JavaScript `Date` becomes.
const TIMESTAMP: i8 = -1;

/// Writing to memory cannot fail, so the results are dropped.
pub(super) struct MsgpackSink(pub(super) ByteBuf);

impl Sink for MsgpackSink {
    fn value(&mut self, value: &Value) {
        let out = &mut self.0;
        match value {
            Value::Null => _ = encode::write_nil(out),
            Value::Bool(flag) => _ = encode::write_bool(out, *flag),
            Value::Int(int) => match u64::try_from(int.get()) {
                Ok(int) => _ = encode::write_uint(out, int),
                Err(_) => _ = encode::write_sint(out, int.get() as i64),
            },
            Value::Float(float) => _ = encode::write_f64(out, canonical(*float)),
            Value::String(text) => self.string(&text.to_str()),
            Value::Bytes(bytes) => _ = encode::write_bin(out, bytes),
            _ => self.compound(value, false),
        }
    }

    fn string(&mut self, text: &str) {
        _ = encode::write_str(&mut self.0, text);
    }

    fn key(&mut self, key: &str) {
        self.string(key);
    }

    fn array(&mut self, len: usize, fill: impl FnOnce(&mut Self)) {
        _ = encode::write_array_len(&mut self.0, len as u32);
        fill(self);
    }

    fn map(&mut self, len: usize, fill: impl FnOnce(&mut Self)) {
        _ = encode::write_map_len(&mut self.0, len as u32);
        fill(self);
    }
}

/// What the first bytes of an item say. A length may be false, so nothing is allocated for it.
pub(crate) enum Head {
    Scalar(Value),
    Str(u64),
    Bin(u64),
    /// The length includes the extension's type.
    Ext(u64),
    Array(u64),
    Map(u64),
    Reserved,
}

impl Head {
    /// Takes a head off the front of `bytes`, or returns `None` if they end too soon.
    #[inline]
    pub(super) fn take(bytes: &mut &[u8]) -> Option<Self> {
        let marker = Marker::from_u8(*bytes.split_off_first()?);
        let mut uint = |width: usize| {
            let digits = bytes.split_off(..width)?.iter();
            Some(digits.fold(0, |uint: u64, digit| uint << 8 | u64::from(*digit)))
        };
        Some(Self::Scalar(match marker {
            Marker::Null => Value::Null,
            Marker::False => false.into(),
            Marker::True => true.into(),
            Marker::FixPos(int) => int.into(),
            Marker::FixNeg(int) => int.into(),
            Marker::U8 => uint(1)?.into(),
            Marker::U16 => uint(2)?.into(),
            Marker::U32 => uint(4)?.into(),
            Marker::U64 => uint(8)?.into(),
            Marker::I8 => (uint(1)? as i8).into(),
            Marker::I16 => (uint(2)? as i16).into(),
            Marker::I32 => (uint(4)? as i32).into(),
            Marker::I64 => (uint(8)? as i64).into(),
            Marker::F32 => f32::from_bits(uint(4)? as u32).into(),
            Marker::F64 => f64::from_bits(uint(8)?).into(),
            Marker::FixStr(len) => return Some(Self::Str(len.into())),
            Marker::Str8 => return uint(1).map(Self::Str),
            Marker::Str16 => return uint(2).map(Self::Str),
            Marker::Str32 => return uint(4).map(Self::Str),
            Marker::Bin8 => return uint(1).map(Self::Bin),
            Marker::Bin16 => return uint(2).map(Self::Bin),
            Marker::Bin32 => return uint(4).map(Self::Bin),
            Marker::FixArray(len) => return Some(Self::Array(len.into())),
            Marker::Array16 => return uint(2).map(Self::Array),
            Marker::Array32 => return uint(4).map(Self::Array),
            Marker::FixMap(len) => return Some(Self::Map(len.into())),
            Marker::Map16 => return uint(2).map(Self::Map),
            Marker::Map32 => return uint(4).map(Self::Map),
            Marker::FixExt1 => return Some(Self::Ext(2)),
            Marker::FixExt2 => return Some(Self::Ext(3)),
            Marker::FixExt4 => return Some(Self::Ext(5)),
            Marker::FixExt8 => return Some(Self::Ext(9)),
            Marker::FixExt16 => return Some(Self::Ext(17)),
            Marker::Ext8 => return Some(Self::Ext(uint(1)? + 1)),
            Marker::Ext16 => return Some(Self::Ext(uint(2)? + 1)),
            Marker::Ext32 => return Some(Self::Ext(uint(4)? + 1)),
            Marker::Reserved => return Some(Self::Reserved),
        }))
    }

    /// How many bytes follow the head, and then how many items.
    #[inline]
    pub(super) fn extent(&self) -> (u64, u64) {
        match *self {
            Self::Scalar(_) | Self::Reserved => (0, 0),
            Self::Str(len) | Self::Bin(len) | Self::Ext(len) => (len, 0),
            Self::Array(len) => (0, len),
            Self::Map(len) => (0, 2 * len),
        }
    }
}

/// Finds the end of one value without building it, in bytes that may arrive in pieces.
pub(crate) struct Walk {
    /// The offset of the next item. While a string is arriving, it lies past the bytes at hand.
    pub(super) at: u64,
    /// How many items are still to come.
    pub(super) items_left: u64,
}

impl Walk {
    pub(crate) fn new() -> Self {
        Self { at: 0, items_left: 1 }
    }

    /// The length of the value, or `None` if more must arrive. Each call takes the bytes of the
    /// last call, and any new ones. `check` is called after each item's head, and can stop the
    /// walk.
    #[inline]
    pub(crate) fn advance<E>(
        &mut self,
        bytes: &[u8],
        mut check: impl FnMut(&Self, &Head) -> Result<(), E>,
    ) -> Result<Option<usize>, E> {
        while let Some(mut rest) = usize::try_from(self.at).ok().and_then(|at| bytes.get(at..)) {
            if self.items_left == 0 {
                return Ok(Some(self.at as usize));
            }
            let Some(head) = Head::take(&mut rest) else { break };
            let (body, items) = head.extent();
            self.at = (bytes.len() - rest.len()) as u64 + body;
            self.items_left = (self.items_left - 1).saturating_add(items);
            check(self, &head)?;
        }
        Ok(None)
    }
}

#[cold]
fn invalid(cause: &str) -> Malformed {
    Malformed::new("", format!("invalid MessagePack: {cause}"))
}

#[cold]
fn cut_short() -> Malformed {
    invalid("the input ends in the middle of a value")
}

pub(super) struct MsgpackSource<'a> {
    rest: &'a [u8],
    len: usize,
    /// The last key that was an integer, in decimal.
    key: String,
}

impl<'a> MsgpackSource<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, len: bytes.len(), key: String::new() }
    }

    #[inline]
    fn head(&mut self) -> Parsed<Head> {
        Head::take(&mut self.rest).ok_or_else(cut_short)
    }

    #[inline]
    fn bytes(&mut self, len: u64) -> Parsed<&'a [u8]> {
        usize::try_from(len).ok().and_then(|len| self.rest.split_off(..len)).ok_or_else(cut_short)
    }

    #[inline]
    fn text(&mut self, len: u64) -> Parsed<&'a str> {
        std::str::from_utf8(self.bytes(len)?).map_err(|_| invalid("a string is not valid UTF-8"))
    }
}

/// Refuses a bare timestamp: no dict form is one, and callers rely on the error.
pub(super) fn refuse_bare_timestamp(mut bytes: &[u8]) -> Parsed<()> {
    match (Head::take(&mut bytes), bytes) {
        (Some(Head::Ext(_)), [code, ..]) if *code as i8 == TIMESTAMP => {
            let cause = "MessagePack extension -1, a timestamp, must stand in a map or an array";
            Err(Malformed::new("", cause))
        }
        _ => Ok(()),
    }
}

impl Source for MsgpackSource<'_> {
    /// How many items or entries are left.
    type Cursor = u64;

    #[inline]
    fn token(&mut self) -> Parsed<Token<u64>> {
        Ok(Token::Scalar(match self.head()? {
            Head::Array(len) => return Ok(Token::Array(len)),
            Head::Map(len) => return Ok(Token::Map(len)),
            Head::Scalar(value) => value,
            Head::Str(len) => self.text(len)?.into(),
            Head::Bin(len) => Value::bytes(self.bytes(len)?),
            Head::Ext(len) => {
                let (code, data) = self.bytes(len)?.split_first().ok_or_else(cut_short)?;
                extension(*code as i8, data)?
            }
            Head::Reserved => return Err(invalid("the byte 0xc1 begins no value")),
        }))
    }

    #[inline]
    fn item(&mut self, left: &mut u64) -> Parsed<bool> {
        Ok(left.checked_sub(1).map(|fewer| *left = fewer).is_some())
    }

    #[inline]
    fn key(&mut self, left: &mut u64) -> Parsed<Option<&str>> {
        if !self.item(left)? {
            return Ok(None);
        }
        match self.head()? {
            Head::Str(len) => self.text(len).map(Some),
            // Python's `json` makes strings of them too, so both forms of a message agree.
            Head::Scalar(Value::Int(int)) => {
                self.key = int.to_string();
                Ok(Some(&self.key))
            }
            _ => Err(Malformed::new("", "a map's key must be a string or an integer")),
        }
    }

    fn skip(&mut self) -> Parsed<()> {
        let len = Walk::new().advance(self.rest, |_, _| Parsed::Ok(()))?.ok_or_else(cut_short)?;
        self.bytes(len as u64).map(drop)
    }

    fn position(&self) -> usize {
        self.len - self.rest.len()
    }
}

impl Value {
    /// What a MessagePack extension of type `code` means in a message, for one that another
    /// library has unpacked. JavaScript's `undefined` is null, and a timestamp is a float of
    /// milliseconds since the Unix epoch.
    ///
    /// ```
    /// use scenelog::Value;
    ///
    /// assert_eq!(Value::from_msgpack_extension(-1, &[0, 0, 0, 2])?, Value::from(2000.0));
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) for any other extension, or an invalid timestamp.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn from_msgpack_extension(code: i8, data: &[u8]) -> Result<Self> {
        Ok(extension(code, data)?)
    }
}

fn extension(code: i8, data: &[u8]) -> Parsed<Value> {
    let cause = match (code, data) {
        (UNDEFINED, [0]) => return Ok(Value::Null),
        // msgpackr's `Invalid Date`, whose `getTime()` is NaN.
        (TIMESTAMP, [0xff]) => return Ok(f64::NAN.into()),
        (TIMESTAMP, _) => match milliseconds(data) {
            Some(time) => return Ok(time.into()),
            None => "MessagePack extension -1 does not hold a valid timestamp".into(),
        },
        (RECORD, _) => "msgpackr's records cannot be read; pack with `useRecords: false`".into(),
        _ => format!("MessagePack extension {code} cannot be stored; send a plain value or bytes"),
    };
    Err(Malformed::new("", cause))
}

fn milliseconds(timestamp: &[u8]) -> Option<f64> {
    let (seconds, nanoseconds) = match timestamp.len() {
        4 => (u32::from_be_bytes(timestamp.try_into().ok()?).into(), 0),
        8 => {
            let both = u64::from_be_bytes(timestamp.try_into().ok()?);
            ((both & ((1 << 34) - 1)) as i64, (both >> 34) as u32)
        }
        _ => {
            let (nanoseconds, seconds) = timestamp.split_first_chunk()?;
            (i64::from_be_bytes(seconds.try_into().ok()?), u32::from_be_bytes(*nanoseconds))
        }
    };
    (nanoseconds < 1_000_000_000).then(|| seconds as f64 * 1e3 + f64::from(nanoseconds) / 1e6)
}
