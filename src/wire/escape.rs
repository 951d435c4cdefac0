//! How the dict form spells bytes and tensors, and keeps users' keys apart from its own.
//!
//! A tensor is `{"$tensor": {"dtype": …, "shape": […], "data": <bytes>}}`, and in a text format
//! bytes are `{"$bytes": "<base64>"}`. A user's object with exactly such keys and types gets one
//! more `$`. Any other use of these keys is read and written as it is.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};

use crate::error::{Malformed, Result};
use crate::limits::{MAX_DIMENSIONS, object_items, too_many_dimensions};
use crate::value::array::Array;
use crate::value::object::Object;
use crate::value::{Dtype, Tensor, Text, Value};

pub(super) const BYTES: &str = "$bytes";
const TENSOR: &str = "$tensor";

/// Holds the properties that are named like a node's fields.
pub(super) const PROPERTIES: &str = "$properties";

/// The most items that a tensor counts as while it is read: in JSON, three objects and a shape.
pub(super) const MAX_ESCAPE_ITEMS: usize = 2 * object_items(1) + object_items(3) + MAX_DIMENSIONS;

pub(crate) fn is_node_field(name: &str) -> bool {
    matches!(
        name,
        "key" | "tag" | "name" | "children" | "clock" | "lamportTime" | "createdAt" | "updatedAt"
    ) || matches!(name, "deletedAt" | PROPERTIES)
}

/// The one key and string that stand for `bytes` in a text format.
pub(super) fn escape_bytes(bytes: &[u8]) -> (&'static str, String) {
    (BYTES, STANDARD.encode(bytes))
}

/// The one key and value that stand for a tensor, or for an object that looks like an escape.
#[inline]
pub(crate) fn escape(value: &Value, is_text: bool) -> Option<(String, Value)> {
    match value {
        Value::Tensor(tensor) => {
            let fields = Object::from([
                ("dtype", tensor.dtype().as_str().into()),
                ("shape", Value::Array(tensor.shape().iter().copied().collect())),
                ("data", Value::Bytes(tensor.shared_data())),
            ]);
            Some((TENSOR.into(), fields.into()))
        }
        Value::Object(object) => {
            escape_entry(object, is_text).map(|(key, value)| (format!("${key}"), value.clone()))
        }
        _ => None,
    }
}

/// What an object that has been read stands for. This undoes both kinds of escape.
pub(super) fn unescape(object: Object, is_text: bool) -> Result<Value, Malformed> {
    let Some((key, value)) = escape_entry(&object, is_text) else { return Ok(object.into()) };
    match (key, TensorFields::of(value)) {
        (BYTES, _) => {
            let bytes = STANDARD_PAD_INDIFFERENT.decode(&*value.as_str().unwrap_or_default());
            let cause = "\"$bytes\" must hold base64; write a key of your own as \"$$bytes\"";
            bytes.map(Value::bytes).map_err(|_| Malformed::new("", cause))
        }
        (TENSOR, Some(fields)) => fields.build().map(Value::Tensor).map_err(|fault| {
            fault.within(TENSOR).noting("write a key of your own as \"$$tensor\"")
        }),
        _ => Ok(Object::from([(&key[1..], value.clone())]).into()),
    }
}

/// The only entry of an object that has the form of bytes or a tensor, with any number of `$`.
fn escape_entry(object: &Object, is_text: bool) -> Option<(&str, &Value)> {
    if object.len() != 1 {
        return None;
    }
    object.iter().next().filter(|(key, value)| {
        match key.strip_prefix('$').map(|rest| rest.trim_start_matches('$')) {
            Some("bytes") => is_text && matches!(value, Value::String(_)),
            Some("tensor") => TensorFields::of(value).is_some(),
            _ => false,
        }
    })
}

/// What stands under `$tensor`, `$$tensor` and so on, not yet checked.
struct TensorFields<'a> {
    dtype: &'a Text,
    shape: &'a Array,
    data: &'a Arc<[u8]>,
}

impl<'a> TensorFields<'a> {
    fn of(value: &'a Value) -> Option<Self> {
        let object = value.as_object().filter(|object| object.len() == 3)?;
        match ["dtype", "shape", "data"].map(|name| object.get(name)) {
            [Some(Value::String(dtype)), Some(Value::Array(shape)), Some(Value::Bytes(data))] => {
                Some(Self { dtype, shape, data })
            }
            _ => None,
        }
    }

    fn build(self) -> Result<Tensor, Malformed> {
        let dtype = Dtype::parse(&self.dtype.to_str())?;
        if self.shape.len() > MAX_DIMENSIONS {
            return Err(too_many_dimensions(self.shape.len() as u64));
        }
        let length = |item: Value| usize::try_from(item.number()?.whole()?).ok();
        let shape: Option<Vec<_>> = self.shape.iter().map(length).collect();
        let cause = "expected an array of whole numbers from 0 up";
        let shape = shape.ok_or_else(|| Malformed::new("shape", cause))?;
        Tensor::from_shared(dtype, &shape, self.data.clone())
    }
}

impl Tensor {
    /// The object that stands for `value` in JSON and MessagePack, if it is a tensor or could be
    /// taken for one. This is for a dict form that another library will pack. It does not look
    /// inside arrays and objects.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn escape(value: &Value) -> Option<Object> {
        escape(value, false).map(|entry| Object::from([entry]))
    }

    /// What an object that another library has unpacked stands for: a tensor, an object with one
    /// `$` less, or itself. It undoes [`escape`](Self::escape).
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) if it spells a tensor that is not valid.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn unescape(object: Object) -> Result<Value> {
        Ok(unescape(object, false)?)
    }
}
