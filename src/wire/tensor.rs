//! A tensor in the dict form: `{"$tensor": {"dtype": …, "shape": […], "data": <bytes>}}`.
//!
//! Only an object with exactly these keys and types is taken for one. Programs may have used the
//! key `$tensor` for something else, and that reads and writes as any other object does.

use std::sync::Arc;

use super::escape::marked_entry;
use crate::error::{Malformed, Result};
use crate::limits::{MAX_DIMENSIONS, object_items, too_many_dimensions};
use crate::value::Value;
use crate::value::array::Array;
use crate::value::dtype::Dtype;
use crate::value::object::Object;
use crate::value::tensor::Tensor;
use crate::value::text::Text;

const TENSOR: &str = "$tensor";

/// The most items that a tensor counts as while it is read: in JSON, three objects and a shape.
pub(super) const SPELLED_ITEMS: usize = 2 * object_items(1) + object_items(3) + MAX_DIMENSIONS;

/// What stands under `$tensor`, `$$tensor` and so on, not yet checked.
struct Fields<'a> {
    dtype: &'a Text,
    shape: &'a Array,
    data: &'a Arc<[u8]>,
}

impl<'a> Fields<'a> {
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
    #[doc(hidden)] // For the Python package and the command; not part of the API.
    pub fn escape(value: &Value) -> Option<Object> {
        let entry = match value {
            Value::Tensor(tensor) => spell(tensor),
            other => escape_object(other.as_object()?)?,
        };
        Some(Object::from([entry]))
    }

    /// What an object that another library has unpacked stands for: a tensor, an object with one
    /// `$` less, or itself. It undoes [`escape`](Self::escape).
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) if it spells a tensor that is not valid.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn unescape(object: Object) -> Result<Value> {
        Ok(unescape(object)?)
    }
}

/// The one key and value that stand for `tensor`.
pub(super) fn spell(tensor: &Tensor) -> (String, Value) {
    let fields = Object::from([
        ("dtype", tensor.dtype().as_str().into()),
        ("shape", Value::Array(tensor.shape().iter().copied().collect())),
        ("data", Value::Bytes(tensor.shared_data().clone())),
    ]);
    (TENSOR.into(), fields.into())
}

/// The one key and value that stand for `object`, if it could be taken for a tensor.
pub(super) fn escape_object(object: &Object) -> Option<(String, Value)> {
    let (key, fields) = marked_entry(object, TENSOR)?;
    Fields::of(fields).map(|_| (format!("${key}"), fields.clone()))
}

/// What an object stands for in any format, once its bytes have been read.
pub(super) fn unescape(object: Object) -> Result<Value, Malformed> {
    let entry = marked_entry(&object, TENSOR);
    match entry.and_then(|(key, value)| Some((key, value, Fields::of(value)?))) {
        None => Ok(object.into()),
        Some((TENSOR, _, fields)) => fields.build().map(Value::Tensor).map_err(|fault| {
            fault.within(TENSOR).noting("write a key of your own as \"$$tensor\"")
        }),
        Some((key, value, _)) => Ok(Object::from([(&key[1..], value.clone())]).into()),
    }
}
