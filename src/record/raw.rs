//! The structure of a MessagePack frame. The values inside it are decoded one by one, so one that a
//! store cannot hold does not cost the others.

use super::size::check_property;
use crate::wire::msgpack::{Head, Walk};
use crate::{DictForm, Value};

/// The bytes of exactly one MessagePack value.
#[derive(Clone, Copy)]
pub(super) struct RawValue<'a>(&'a [u8]);

impl<'a> RawValue<'a> {
    /// `None` unless `bytes` are exactly one value.
    pub(super) fn new(mut bytes: &'a [u8]) -> Option<Self> {
        take(&mut bytes).filter(|_| bytes.is_empty())
    }

    /// The items, if this is an array.
    pub(super) fn items(self) -> Option<impl Iterator<Item = Self>> {
        let mut rest = self.0;
        rmp::decode::read_array_len(&mut rest).ok()?;
        Some(std::iter::from_fn(move || take(&mut rest)))
    }

    /// The keys and values, if this is a map.
    pub(super) fn entries(self) -> Option<impl Iterator<Item = (Self, Self)>> {
        let mut rest = self.0;
        rmp::decode::read_map_len(&mut rest).ok()?;
        Some(std::iter::from_fn(move || take(&mut rest).zip(take(&mut rest))))
    }

    /// The values under these keys, if this is a map.
    pub(super) fn get<const N: usize>(self, names: [&str; N]) -> Option<[Option<Self>; N]> {
        let mut found = [None; N];
        for (key, value) in self.entries()? {
            if let Some(index) = names.iter().position(|name| key.text() == Some(name)) {
                found[index] = Some(value);
            }
        }
        Some(found)
    }

    pub(super) fn text(self) -> Option<&'a str> {
        rmp::decode::read_str_from_slice(self.0).ok().map(|(text, _)| text)
    }

    /// The value, or why it cannot be a property.
    pub(super) fn value(self) -> Result<Value, String> {
        let value = Value::from_msgpack(self.0).map_err(|error| error.to_string())?;
        check_property(&value)?;
        Ok(value)
    }
}

/// Takes one value off the front of `bytes`.
fn take<'a>(bytes: &mut &'a [u8]) -> Option<RawValue<'a>> {
    let is_valid = |_: &Walk, head: &Head| if let Head::Reserved = head { Err(()) } else { Ok(()) };
    let len = Walk::new().advance(bytes, is_valid).ok()??;
    bytes.split_off(..len).map(RawValue)
}
