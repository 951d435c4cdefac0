//! A [`Value`] through serde. Text formats spell bytes as JSON does, and all spell tensors so.

use crate::value::blob_ref::BlobRef;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, Serialize, Serializer};

use super::escape::{escape_bytes, escape_object, unescape};
use super::{MAX_DEPTH, tensor};
use crate::limits::too_deep;
use crate::value::Value;
use crate::value::number::Number;
use crate::value::object::Object;

/// An item of an array or an object. `Value`'s own `Serialize` would clone it first.
struct Nested<'a>(&'a Value);

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize(self.0, serializer)
    }
}

pub(super) fn serialize<S: Serializer>(value: &Value, serializer: S) -> Result<S::Ok, S::Error> {
    use serde::ser::{SerializeMap, SerializeSeq};

    let escape_entry = match value {
        _ if !serializer.is_human_readable() => None,
        Value::Bytes(bytes) => Some(escape_bytes(bytes)),
        Value::Object(object) => escape_object(object),
        _ => None,
    };
    if let Some(entry) = escape_entry {
        return serializer.collect_map([entry]);
    }
    match value {
        Value::Null => serializer.serialize_unit(),
        Value::Blob(_) => Err(serde::ser::Error::custom(BlobRef::UNRESOLVED)),
        Value::Bool(flag) => serializer.serialize_bool(*flag),
        Value::Int(int) => match i64::try_from(int.get()) {
            Ok(int) => serializer.serialize_i64(int),
            Err(_) => serializer.serialize_u64(int.get() as u64),
        },
        Value::Float(float) => serializer.serialize_f64(*float),
        Value::String(text) => serializer.serialize_str(&text.to_str()),
        Value::Bytes(bytes) => serializer.serialize_bytes(bytes),
        Value::Array(array) => {
            let mut items = serializer.serialize_seq(Some(array.len()))?;
            array.iter().try_for_each(|item| items.serialize_element(&Nested(&item)))?;
            items.end()
        }
        Value::Tensor(tensor) => only_entry(tensor::spell(tensor), serializer),
        Value::Object(object) => {
            if let Some(entry) = tensor::escape_object(object) {
                return only_entry(entry, serializer);
            }
            let mut entries = serializer.serialize_map(Some(object.len()))?;
            object
                .iter()
                .try_for_each(|(key, item)| entries.serialize_entry(key, &Nested(item)))?;
            entries.end()
        }
    }
}

fn only_entry<S: Serializer>(
    (key, value): (String, Value),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map([(key, Nested(&value))])
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    Builder { levels: MAX_DEPTH, escaped: deserializer.is_human_readable() }
        .deserialize(deserializer)
}

#[derive(Clone, Copy)]
struct Builder {
    levels: usize,
    escaped: bool,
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
        let value = if self.escaped { unescape(object) } else { tensor::unescape(object) };
        value.map_err(de::Error::custom)
    }
}
