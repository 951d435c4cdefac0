//! The outline of a MessagePack frame. The core's reader decodes the values inside it one by one,
//! so a value that a store cannot hold costs only itself.

use rmp::Marker;
use scenelog::{DictForm, Value};

use super::weight::Weight;

/// Exactly one MessagePack value.
#[derive(Clone, Copy)]
pub struct Packed<'a>(&'a [u8]);

impl<'a> Packed<'a> {
    /// `None` unless `bytes` are exactly one value.
    pub fn new(mut bytes: &'a [u8]) -> Option<Self> {
        take(&mut bytes).filter(|_| bytes.is_empty())
    }

    /// The items, if this is an array.
    pub fn items(self) -> Option<impl Iterator<Item = Self>> {
        let mut rest = self.0;
        rmp::decode::read_array_len(&mut rest).ok()?;
        Some(std::iter::from_fn(move || take(&mut rest)))
    }

    /// The keys and values, if this is a map.
    pub fn entries(self) -> Option<impl Iterator<Item = (Self, Self)>> {
        let mut rest = self.0;
        rmp::decode::read_map_len(&mut rest).ok()?;
        Some(std::iter::from_fn(move || take(&mut rest).zip(take(&mut rest))))
    }

    /// The values under these keys, if this is a map.
    pub fn get<const N: usize>(self, names: [&str; N]) -> Option<[Option<Self>; N]> {
        let mut found = [None; N];
        for (key, value) in self.entries()? {
            if let Some(index) = names.iter().position(|name| key.text() == Some(name)) {
                found[index] = Some(value);
            }
        }
        Some(found)
    }

    pub fn text(self) -> Option<&'a str> {
        rmp::decode::read_str_from_slice(self.0).ok().map(|(text, _)| text)
    }

    /// The value, or why it cannot be a property.
    pub fn value(self) -> Result<Value, String> {
        let value = Value::from_msgpack(self.0).map_err(|error| error.to_string())?;
        Weight::check(&value)?;
        Ok(value)
    }
}

/// Takes one value off the front of `bytes`. rmp's own `MessageLen` panics at an extension.
fn take<'a>(bytes: &mut &'a [u8]) -> Option<Packed<'a>> {
    use Marker::*;

    let (whole, mut left) = (*bytes, 1_u64);
    while left > 0 {
        let marker = Marker::from_u8(*bytes.split_off_first()?);
        let mut len = |width: usize| {
            Some(bytes.split_off(..width)?.iter().fold(0, |len, byte| len << 8 | u64::from(*byte)))
        };
        let (skipped, items) = match marker {
            Null | True | False | FixPos(_) | FixNeg(_) => (0, 0),
            U8 | I8 => (1, 0),
            U16 | I16 | FixExt1 => (2, 0),
            U32 | I32 | F32 => (4, 0),
            U64 | I64 | F64 => (8, 0),
            FixExt2 => (3, 0),
            FixExt4 => (5, 0),
            FixExt8 => (9, 0),
            FixExt16 => (17, 0),
            FixStr(len) => (len.into(), 0),
            Str8 | Bin8 => (len(1)?, 0),
            Str16 | Bin16 => (len(2)?, 0),
            Str32 | Bin32 => (len(4)?, 0),
            Ext8 => (len(1)? + 1, 0),
            Ext16 => (len(2)? + 1, 0),
            Ext32 => (len(4)? + 1, 0),
            FixArray(len) => (0, len.into()),
            Array16 => (0, len(2)?),
            Array32 => (0, len(4)?),
            FixMap(len) => (0, 2 * u64::from(len)),
            Map16 => (0, 2 * len(2)?),
            Map32 => (0, 2 * len(4)?),
            Reserved => return None,
        };
        bytes.split_off(..usize::try_from(skipped).ok()?)?;
        left = (left - 1).checked_add(items)?;
    }
    whole.get(..whole.len() - bytes.len()).map(Packed)
}
