//! Fast paths for what a control loop sends: an `Operation` that sets a number or a few floats, and a
//! message as a dict of such operations. They give the same result as the copier, several times faster.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use scenelog::{Dtype, Message, OpType, Operation, Tensor, Value, VectorClock};

use super::arrays::imported;

/// A 4 x 4 matrix.
const MAX_FLOATS: usize = 16;
/// Longer names are left to the copier, which keeps to the limits.
const MAX_NAME_CHARS: usize = 4096;
/// The same for more operations, or a longer clock.
const MAX_PARTS: usize = 1024;

/// `None` if `object` is anything else, or reading it fails.
pub fn operation(object: &Bound<'_, PyAny>, makes_tensors: bool) -> Option<Operation> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = object.py();
    if !object.is_exact_instance(CLASS.import(py, "scenelog", "Operation").ok()?) {
        return None;
    }
    let field = |name| object.getattr(name).ok();
    let text = |name| text(field(name)?);
    let otype: OpType = text(intern!(py, "otype"))?.to_str().ok()?.parse().ok()?;
    let value = field(intern!(py, "value"))?;
    let value = match otype {
        OpType::NumberSet => float(&value)?.into(),
        OpType::Vector3Set | OpType::EulerSet | OpType::QuaternionSet | OpType::ArraySet => {
            floats(&value, makes_tensors)?
        }
        _ => return None,
    };
    let others = [intern!(py, "tag"), intern!(py, "parent_key"), intern!(py, "target_msg_id")];
    let is_plain = others.into_iter().all(|name| field(name).is_some_and(|other| other.is_none()));
    let (key, path) = (text(intern!(py, "key"))?, text(intern!(py, "path"))?);
    is_plain.then_some(Operation::new(otype, key.to_str().ok()?, path.to_str().ok()?, value))
}

/// The values of a dict that has just these keys.
fn fields<'py, const N: usize>(
    object: &Bound<'py, PyAny>,
    keys: [&Bound<'py, PyString>; N],
) -> Option<[Bound<'py, PyAny>; N]> {
    let dict = object.cast_exact::<PyDict>().ok().filter(|dict| dict.len() == N)?;
    let mut has_all = true;
    let values = keys.map(|key| {
        dict.get_item(key).ok().flatten().unwrap_or_else(|| {
            has_all = false;
            object.clone()
        })
    });
    has_all.then_some(values)
}

/// `None` if `object` is anything else, or is malformed.
pub fn message(object: &Bound<'_, PyAny>) -> Option<Message> {
    let py = object.py();
    let keys = [
        intern!(py, "id"),
        intern!(py, "sessionId"),
        intern!(py, "clock"),
        intern!(py, "lamportTime"),
        intern!(py, "timestamp"),
        intern!(py, "ops"),
    ];
    let [id, session, counts, lamport_time, timestamp, ops] = fields(object, keys)?;
    let (mut clock, counts) = (VectorClock::new(), counts.cast_exact::<PyDict>().ok()?);
    let ops =
        ops.cast_exact::<PyList>().ok().filter(|ops| ops.len().max(counts.len()) <= MAX_PARTS)?;
    // No Python code runs in this loop, so the dict cannot change.
    for (session, own) in counts {
        clock.set(text(session)?.to_str().ok()?, count(&own)?);
    }
    let timestamp = number(&timestamp)?.as_f64()?;
    let (len, ops) = (ops.len(), ops.iter().map_while(|op| dict_operation(&op)));
    let (id, session) = (text(id)?, text(session)?);
    let message = Message::new(
        id.to_str().ok()?,
        session.to_str().ok()?,
        clock,
        count(&lamport_time)?,
        timestamp,
        ops,
    );
    message.ok().filter(|message| message.ops().len() == len)
}

fn dict_operation(object: &Bound<'_, PyAny>) -> Option<Operation> {
    let py = object.py();
    let keys =
        [intern!(py, "otype"), intern!(py, "key"), intern!(py, "path"), intern!(py, "value")];
    let [otype, key, path, value] = fields(object, keys)?;
    let otype: OpType = text(otype)?.to_str().ok()?.parse().ok()?;
    let value = match value.cast_exact::<PyList>() {
        Ok(items) if items.len() <= MAX_PARTS => {
            Value::Array(items.iter().map(|item| number(&item)).collect::<Option<_>>()?)
        }
        _ => number(&value)?,
    };
    let is_plain = !otype.is_structural() && !otype.is_meta();
    is_plain.then_some(Operation::new(
        otype,
        text(key)?.to_str().ok()?,
        text(path)?.to_str().ok()?,
        value,
    ))
}

fn text(object: Bound<'_, PyAny>) -> Option<Bound<'_, PyString>> {
    let is_short = |text: &Bound<'_, PyString>| text.len().is_ok_and(|len| len <= MAX_NAME_CHARS);
    object.cast_into::<PyString>().ok().filter(is_short)
}

fn count(object: &Bound<'_, PyAny>) -> Option<u64> {
    object.cast_exact::<PyInt>().ok()?.extract().ok()
}

fn number(object: &Bound<'_, PyAny>) -> Option<Value> {
    match object.cast_exact::<PyInt>() {
        Ok(int) => int.extract::<i64>().ok().map(Value::from),
        Err(_) => float(object).map(Value::from),
    }
}

fn float(object: &Bound<'_, PyAny>) -> Option<f64> {
    Some(object.cast::<PyFloat>().ok()?.value())
}

fn floats(object: &Bound<'_, PyAny>, makes_tensors: bool) -> Option<Value> {
    let is_sequence =
        object.is_exact_instance_of::<PyList>() || object.is_exact_instance_of::<PyTuple>();
    if !is_sequence {
        return numpy_floats(object, makes_tensors);
    }
    (object.len().ok()? <= MAX_FLOATS).then_some(())?;
    let items = object.try_iter().ok()?.map(|item| float(&item.ok()?));
    items.collect::<Option<_>>().map(Value::Array)
}

fn numpy_floats(array: &Bound<'_, PyAny>, makes_tensors: bool) -> Option<Value> {
    /// The class of arrays, and little-endian float64 and float32.
    static NUMPY: PyOnceLock<[Py<PyAny>; 3]> = PyOnceLock::new();
    let py = array.py();
    let find = || {
        let numpy = imported(py, "numpy").ok().flatten().ok_or(())?;
        let dtype = |name| numpy.call_method1("dtype", (name,)).map_err(drop);
        let class = numpy.getattr("ndarray").map_err(drop)?;
        Ok::<_, ()>([class, dtype("<f8")?, dtype("<f4")?].map(Bound::unbind))
    };
    let [class, float64, float32] = NUMPY.get_or_try_init(py, find).ok()?;
    let ndim = || array.getattr(intern!(py, "ndim")).ok()?.extract::<u8>().ok();
    (array.is_exact_instance(class.bind(py)) && ndim()? == 1).then_some(())?;
    let (len, dtype) = (array.len().ok()?, array.getattr(intern!(py, "dtype")).ok()?);
    (len <= MAX_FLOATS && (dtype.is(float64) || dtype.is(float32))).then_some(())?;
    let bytes = array.call_method0(intern!(py, "tobytes")).ok()?.cast_into::<PyBytes>().ok()?;
    let (bytes, is_wide) = (bytes.as_bytes(), dtype.is(float64));
    Some(match (makes_tensors, is_wide) {
        (true, true) => Tensor::copy_of(Dtype::Float64, &[len], bytes).ok()?.into(),
        (true, false) => Tensor::copy_of(Dtype::Float32, &[len], bytes).ok()?.into(),
        (false, true) => {
            Value::Array(bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect())
        }
        (false, false) => Value::Array(
            bytes.as_chunks().0.iter().map(|b| f64::from(f32::from_le_bytes(*b))).collect(),
        ),
    })
}
