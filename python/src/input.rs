//! Copies Python objects into the core's values.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyMapping,
    PyMemoryView, PySequence, PySet, PyString, PyTuple, PyType,
};
use scenelog::{DictForm, MAX_MESSAGE_BYTES, MAX_NESTING, Object, Value};

use crate::errors::{OrRaise, raise};
use crate::graph::Graph;

/// Leaves room for the records around the deepest property; the core applies the exact limit.
const MAX_DEPTH: usize = MAX_NESTING + 16;

/// What any item counts against the budget, apart from its text or bytes.
const ITEM_COST: usize = 4;

/// How many classes' field names are remembered. A program may make classes without end.
const MAX_CLASSES: usize = 256;

/// Reads a dict, or a dataclass with vuer's fields.
pub fn read<T: DictForm>(object: &Bound<'_, PyAny>) -> PyResult<T> {
    read_within(object, usize::MAX)
}

/// Reads a message or an operation. Lists that share their items can stand for any size, so this
/// gives up once the copy is well past what the core would take.
pub fn read_bounded<T: DictForm>(object: &Bound<'_, PyAny>) -> PyResult<T> {
    read_within(object, 2 * MAX_MESSAGE_BYTES)
}

/// Reads each item of an iterable with [`read_bounded`].
pub fn read_each<T: DictForm>(objects: &Bound<'_, PyAny>) -> PyResult<Vec<T>> {
    objects.try_iter()?.map(|object| read_bounded(&object?)).collect()
}

fn read_within<T: DictForm>(object: &Bound<'_, PyAny>, budget: usize) -> PyResult<T> {
    let mut copier = Copier::new(budget, None);
    let cause = match copier.value(object, MAX_DEPTH) {
        Ok(value) => return T::from_value(&value).or_raise(),
        Err(Fault::Python(error)) => return Err(error),
        Err(Fault::Limit(cause)) => cause.to_owned(),
        Err(Fault::At(path, cause)) if path.is_empty() => cause,
        Err(Fault::At(path, cause)) => format!("{}: {cause}", path.trim_start_matches('.')),
    };
    if copier.refused_extension
        && let Some(record) = read_past_extensions(object, budget)?
    {
        return Ok(record);
    }
    Err(raise("MalformedError", (cause,)))
}

/// The core skips unknown fields, whatever they hold. So this puts a marker in place of each
/// refused extension, and gives the record if no marker ends up in it.
fn read_past_extensions<T: DictForm>(
    object: &Bound<'_, PyAny>,
    budget: usize,
) -> PyResult<Option<T>> {
    let marker = scenelog::generate_uuid();
    match Copier::new(budget, Some(marker.as_str().into())).value(object, MAX_DEPTH) {
        Ok(value) => {
            Ok(T::from_value(&value).ok().filter(|kept| !kept.to_json().contains(&marker)))
        }
        Err(Fault::Python(error)) => Err(error),
        Err(_) => Ok(None),
    }
}

enum Fault {
    Python(PyErr),
    Limit(&'static str),
    /// A path into the value, such as `.ops[0].value`, and what is wrong there.
    At(String, String),
}

impl Fault {
    fn new(cause: impl Into<String>) -> Self {
        Self::At(String::new(), cause.into())
    }

    fn inside(self, step: std::fmt::Arguments) -> Self {
        match self {
            Self::At(path, cause) => Self::At(format!("{step}{path}"), cause),
            other => other,
        }
    }
}

impl From<PyErr> for Fault {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

type Copied<T = Value> = Result<T, Fault>;

struct Copier {
    budget: usize,
    items: usize,
    /// What to copy in place of an extension that the core refuses, instead of failing.
    marker: Option<Value>,
    refused_extension: bool,
}

impl Copier {
    fn new(budget: usize, marker: Option<Value>) -> Self {
        Self { budget, items: 0, marker, refused_extension: false }
    }

    fn value(&mut self, object: &Bound<'_, PyAny>, levels: usize) -> Copied {
        if self.items.is_multiple_of(4096) {
            object.py().check_signals()?;
        }
        self.items += 1;
        self.spend(ITEM_COST)?;
        if object.is_none() {
            Ok(Value::Null)
        } else if let Ok(text) = object.cast::<PyString>() {
            Ok(self.text(text)?.into())
        } else if let Ok(flag) = object.cast::<PyBool>() {
            Ok(flag.is_true().into())
        } else if object.is_instance_of::<PyInt>() {
            integer(object)
        } else if let Ok(float) = object.cast::<PyFloat>() {
            Ok(float.value().into())
        } else if let Ok(bytes) = object.cast::<PyBytes>() {
            self.spend(bytes.as_bytes().len())?;
            Ok(Value::bytes(bytes.as_bytes()))
        } else {
            let deep = "the value contains itself, or nests deeper than the limit of 128 levels";
            self.container(object, levels.checked_sub(1).ok_or(Fault::Limit(deep))?)
        }
    }

    fn container(&mut self, object: &Bound<'_, PyAny>, levels: usize) -> Copied {
        let py = object.py();
        if object.is_exact_instance_of::<PyList>() || object.is_exact_instance_of::<PyTuple>() {
            self.array(object, levels)
        } else if let Ok(dict) = object.cast_exact::<PyDict>() {
            self.object(dict.as_mapping(), levels)
        } else if object.is_instance_of::<PyType>() {
            // A class has its instances' attributes, and would pass for one.
            unsupported(object)
        } else if let Some(names) = field_names(object)? {
            self.dataclass(object, &names, levels)
        } else if object.is_instance_of::<PyTuple>() && is_msgpack(object, "ExtType")? {
            let (code, data): (i8, Bound<PyBytes>) = object.extract()?;
            self.extension(code, data.as_bytes())
        } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
            self.array(object, levels)
        } else if let Ok(dict) = object.cast::<PyDict>() {
            self.object(dict.as_mapping(), levels)
        } else if object.is_instance_of::<PyByteArray>() || object.is_instance_of::<PyMemoryView>()
        {
            self.value(&py.get_type::<PyBytes>().call1((object,))?, levels)
        } else if let Some(tolist) = object.getattr_opt(intern!(py, "tolist"))? {
            // numpy's arrays and scalars, without importing it. A longdouble gives itself back.
            let plain = tolist.call0()?;
            if plain.get_type().is(object.get_type()) {
                let is_real = plain.getattr_opt("is_integer")?.is_some();
                return if is_real {
                    Ok(plain.extract::<f64>()?.into())
                } else {
                    unsupported(object)
                };
            }
            self.value(&plain, levels)
        } else if let Ok(mapping) = object.cast::<PyMapping>() {
            match object.getattr_opt(intern!(py, "_core_graph"))? {
                Some(graph) => {
                    Ok(graph.call0()?.cast::<Graph>().map_err(PyErr::from)?.get().nodes())
                }
                None => self.object(mapping, levels),
            }
        } else if object.is_instance_of::<PySet>()
            || object.is_instance_of::<PyFrozenSet>()
            || object.cast::<PySequence>().is_ok()
        {
            self.array(object, levels)
        } else if is_msgpack(object, "Timestamp")? {
            let data = object.call_method0("to_bytes")?;
            self.extension(-1, data.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes())
        } else {
            unsupported(object)
        }
    }

    fn extension(&mut self, code: i8, data: &[u8]) -> Copied {
        Value::from_msgpack_extension(code, data).or_else(|error| {
            self.refused_extension = true;
            self.marker.clone().ok_or_else(|| Fault::new(error.to_string()))
        })
    }

    fn array(&mut self, items: &Bound<'_, PyAny>, levels: usize) -> Copied {
        let items = items.try_iter()?.enumerate().map(|(index, item)| {
            self.value(&item?, levels).map_err(|fault| fault.inside(format_args!("[{index}]")))
        });
        items.collect::<Copied<_>>().map(Value::Array)
    }

    fn object(&mut self, mapping: &Bound<'_, PyMapping>, levels: usize) -> Copied {
        let mut object = Object::new();
        // `items` is a list of its own, so another thread may change the mapping meanwhile.
        for entry in mapping.items()? {
            let (key, item): (Bound<PyAny>, Bound<PyAny>) = entry.extract()?;
            let key = match self.value(&key, levels)? {
                Value::String(key) => key.to_string(),
                Value::Int(key) => key.to_string(),
                _ => return Err(Fault::new(format!("the key {key:?} is not a string"))),
            };
            let item = self.value(&item, levels);
            object.insert(&key, item.map_err(|fault| fault.inside(format_args!(".{key}")))?);
        }
        Ok(object.into())
    }

    /// What `dataclasses.asdict` gives, which the core reads as it reads the dict form.
    fn dataclass(
        &mut self,
        record: &Bound<'_, PyAny>,
        names: &Bound<'_, PyTuple>,
        levels: usize,
    ) -> Copied {
        let mut object = Object::new();
        for name in names {
            let name = name.cast_into::<PyString>().map_err(PyErr::from)?;
            let field = self.value(&record.getattr(&name)?, levels);
            let field = field.map_err(|fault| fault.inside(format_args!(".{name}")))?;
            object.insert(name.to_str()?, field);
        }
        Ok(object.into())
    }

    fn text<'a>(&mut self, text: &'a Bound<'_, PyString>) -> Copied<&'a str> {
        let text = text.to_str().map_err(|_| Fault::new("the string holds a lone surrogate"))?;
        self.spend(text.len()).map(|()| text)
    }

    fn spend(&mut self, cost: usize) -> Copied<()> {
        let large = "the message is larger than the limit of 64 MiB";
        self.budget = self.budget.checked_sub(cost).ok_or(Fault::Limit(large))?;
        Ok(())
    }
}

/// The names that `dataclasses.fields` gives, if `object` is a dataclass. That call is slow, so its
/// answers are kept.
fn field_names<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyTuple>>> {
    static KNOWN: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let py = object.py();
    let attribute = intern!(py, "__dataclass_fields__");
    // Some subclasses of these answer to any attribute, so their class is asked.
    let is_collection = object.is_instance_of::<PyDict>()
        || object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>();
    let declared = match is_collection {
        true => object.get_type().getattr_opt(attribute)?,
        false => object.getattr_opt(attribute)?,
    };
    let Some(declared) = declared else { return Ok(None) };

    let known = KNOWN.get_or_init(py, || PyDict::new(py).unbind()).bind(py);
    let address = declared.as_ptr() as usize;
    if let Some(entry) = known.get_item(address)? {
        return Ok(Some(entry.cast::<PyTuple>()?.get_item(0)?.cast_into()?));
    }
    let fields = py.import("dataclasses")?.call_method1("fields", (object,))?;
    let names = fields.try_iter()?.map(|field| field?.getattr("name"));
    let names = PyTuple::new(py, names.collect::<PyResult<Vec<_>>>()?)?;
    if known.len() >= MAX_CLASSES {
        known.clear();
    }
    // The entry keeps `declared` alive, so that nothing else gets its address.
    known.set_item(address, (&names, declared))?;
    Ok(Some(names))
}

/// Whether `object` is of this class of the package msgpack. It cannot be, unless the program has
/// imported that.
fn is_msgpack(object: &Bound<'_, PyAny>, class: &str) -> PyResult<bool> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let py = object.py();
    let msgpack = MODULES.import(py, "sys", "modules")?.get_item(intern!(py, "msgpack"))?;
    let Some(msgpack) = msgpack else { return Ok(false) };
    msgpack.getattr_opt(class)?.map_or(Ok(false), |class| object.is_instance(&class))
}

/// As in JSON, an integer out of range becomes a float.
fn integer(int: &Bound<'_, PyAny>) -> Copied {
    (int.extract::<i64>().map(Value::from))
        .or_else(|_| int.extract::<u64>().map(Value::from))
        .or_else(|_| int.extract::<f64>().map(Value::from))
        .map_err(|_| Fault::new("the integer is too large even for a float"))
}

fn unsupported(object: &Bound<'_, PyAny>) -> Copied {
    let name = object.get_type().fully_qualified_name()?;
    Err(Fault::new(format!("a value of type {name} cannot be stored")))
}
