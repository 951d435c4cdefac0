//! A large value's location: which message has it, and how to make the value from that.

use std::io::{Read, Seek};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::view::{View, lengths};
use super::{TOPIC, hash_of, payload_of, residual};
use crate::export::image::image_file;
use crate::export::mcap::arrays::{lists_of, tensor_of};
use crate::export::mcap::file::reader::{Reader, damaged};
use crate::{DictForm, Object, Result, Tensor, Value};

/// The start of any location. With no more fields, the message has the value as MessagePack.
pub(super) fn message_at(topic: &str, log_time: u64) -> Object {
    Object::from([("topic", Value::from(topic)), ("logTime", log_time.into())])
}

/// Adds to `location` how `value` is made from `message`. Returns its residual, if it has one.
/// `None` if the value cannot be made exactly.
pub(super) fn describe(
    location: &mut Object,
    value: &Value,
    view: &View,
    message: &[u8],
) -> Option<Option<Vec<u8>>> {
    let (form, data): (_, Vec<u8>) = match value {
        Value::Bytes(data) => ("bytes", data.to_vec()),
        Value::String(text) => match (image_file(value), text.to_str()) {
            (Some((file, _)), url) => {
                location.insert("prefix", url.split_inclusive(',').next()?);
                ("base64", file.into_owned())
            }
            (None, text) => ("text", text.as_bytes().into()),
        },
        _ => {
            let tensor = tensor_of(value)?;
            location.insert("dimensions", tensor.shape().to_vec());
            (if value.as_tensor().is_some() { "tensor" } else { "list" }, tensor.data().into())
        }
    };
    location.insert("form", form);
    view.write_into(location);
    let near = view.read(message).filter(|near| near.len() == data.len())?;
    // Lists may mix their types, and base64 has several spellings.
    if matches!(form, "list" | "base64") {
        let rebuilt = build(&location.clone().into(), view, data.clone())?;
        (hash_of(&rebuilt) == hash_of(value)).then_some(())?;
    }
    Some((*near != *data).then(|| residual::subtract(&data, &near, view.dtype.size())))
}

fn build(location: &Value, view: &View, data: Vec<u8>) -> Option<Value> {
    let tensor = |data| Tensor::new(view.dtype, &lengths(location.get("dimensions")?)?, data).ok();
    Some(match &*location.get("form")?.as_str()? {
        "bytes" => Value::bytes(data),
        "text" => String::from_utf8(data).ok()?.into(),
        "base64" => {
            format!("{}{}", location.get("prefix")?.as_str()?, STANDARD.encode(data)).into()
        }
        "tensor" => tensor(data)?.into(),
        "list" => lists_of(&tensor(data)?),
        _ => return None,
    })
}

/// The value with this name, which its hash is checked against.
pub(in crate::export::mcap) fn restore(
    reader: &mut Reader<impl Read + Seek>,
    name: &str,
    location: Option<&Value>,
) -> Result<Value> {
    let lost = || damaged(format_args!("it lacks the value {name:?}; has a topic been taken out?"));
    let location = location.ok_or_else(lost)?;
    let topic = location.get("topic").and_then(Value::as_str).ok_or_else(lost)?;
    let time = location.get("logTime").and_then(Value::as_i64).ok_or_else(lost)? as u64;
    let mut stored =
        || reader.find(TOPIC, time, |message| payload_of(message, name))?.ok_or_else(lost);
    let is_it = |value: &Value| super::reference(hash_of(value)).name() == name;
    let Some(view) = View::from_fields(location) else {
        return Value::from_msgpack(&stored()?).ok().filter(is_it).ok_or_else(lost);
    };
    let lost_bits = location.get("residual").map(|_| stored()).transpose()?;
    let found = reader.find(&topic, time, |message| {
        let near = view.read(message)?;
        let data = match &lost_bits {
            Some(bits) => residual::add(bits, &near, view.dtype.size())?,
            None => near.into_owned(),
        };
        build(location, &view, data).filter(is_it)
    });
    found?.ok_or_else(lost)
}
