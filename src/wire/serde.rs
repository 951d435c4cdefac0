//! A [`Value`] through serde, with the same escapes as in JSON and MessagePack.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, Serialize, Serializer};

use super::escape::{escape, escape_bytes, unescape};
use super::source::MAX_DEPTH;
use crate::limits::too_deep;
use crate::value::object::Object;
use crate::value::{BlobRef, Number, Value};

/// An item of an array or an object. `Value`'s own `Serialize` would clone it first.
struct Nested<'a>(&'a Value);

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize(self.0, serializer)
    }
}

pub(super) fn serialize<S: Serializer>(value: &Value, serializer: S) -> Result<S::Ok, S::Error> {
    use serde::ser::{SerializeMap, SerializeSeq};

    let is_text = serializer.is_human_readable();
    if let Some((key, value)) = escape(value, is_text) {
        return serializer.collect_map([(key, Nested(&value))]);
    }
    match value {
        Value::Null => serializer.serialize_unit(),
        Value::Bool(flag) => serializer.serialize_bool(*flag),
        Value::Int(int) => match i64::try_from(int.get()) {
            Ok(int) => serializer.serialize_i64(int),
            Err(_) => serializer.serialize_u64(int.get() as u64),
        },
        Value::Float(float) => serializer.serialize_f64(*float),
        Value::String(text) => serializer.serialize_str(&text.to_str()),
        Value::Bytes(bytes) if is_text => serializer.collect_map([escape_bytes(bytes)]),
        Value::Bytes(bytes) => serializer.serialize_bytes(bytes),
        Value::Array(array) => {
            let mut items = serializer.serialize_seq(Some(array.len()))?;
            array.iter().try_for_each(|item| items.serialize_element(&Nested(&item)))?;
            items.end()
        }
        Value::Object(object) => {
            let mut entries = serializer.serialize_map(Some(object.len()))?;
            object.iter().try_for_each(|(k, v)| entries.serialize_entry(k, &Nested(v)))?;
            entries.end()
        }
        // A tensor has been escaped above.
        Value::Blob(_) | Value::Tensor(_) => Err(serde::ser::Error::custom(BlobRef::UNRESOLVED)),
    }
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    Builder { levels: MAX_DEPTH, is_text: deserializer.is_human_readable() }
        .deserialize(deserializer)
}

#[derive(Clone, Copy)]
struct Builder {
    levels: usize,
    is_text: bool,
}

impl Builder {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        let levels = self.levels.checked_sub(1).ok_or_else(|| E::custom(too_deep("")))?;
        Ok(Self { levels, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Builder {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident($($name:ident: $type:ty)?) => $value:expr;)*) => {$(
        fn $method<E>(self $(, $name: $type)?) -> Result<Value, E> {
            Ok($value)
        }
    )*};
}

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("null, a boolean, a number, a string, bytes, an array or an object")
    }

    scalars! {
        visit_unit() => Value::Null;
        visit_none() => Value::Null;
        visit_bool(flag: bool) => flag.into();
        visit_i64(int: i64) => int.into();
        visit_u64(int: u64) => int.into();
        visit_i128(int: i128) => Number::Int(int).to_value();
        visit_u128(int: u128) => u64::try_from(int).map_or((int as f64).into(), Value::from);
        visit_f64(float: f64) => float.into();
        visit_str(text: &str) => text.into();
        visit_bytes(bytes: &[u8]) => Value::bytes(bytes);
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.deeper()?.deserialize(deserializer)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let items = std::iter::from_fn(|| items.next_element_seed(inner).transpose());
        items.collect::<Result<_, _>>().map(Value::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let (inner, mut object) = (self.deeper()?, Object::new());
        while let Some((key, value)) = entries.next_entry_seed(inner, inner)? {
            match key {
                Value::String(key) => object.insert(key.to_str(), value),
                Value::Int(key) => object.insert(key.to_string(), value),
                _ => return Err(de::Error::custom("a map's key must be a string or an integer")),
            }
        }
        unescape(object, self.is_text).map_err(de::Error::custom)
    }
}
