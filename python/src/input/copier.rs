//! Copies Python objects into the core's values.

use std::sync::Arc;

use pyo3::exceptions::PyOverflowError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyMapping,
    PyMemoryView, PySequence, PySet, PyString, PyTuple, PyType,
};
use scenelog::{DictForm, Message, Object, Value};

use super::arrays::{Arrays, Role, can_be_tensor, imported};
use super::budget::Budget;
use crate::originals::Originals;
use crate::output::Graph;
use crate::tensor::{Tensor, arrays_module};

/// What any item counts against the budget, apart from its text or bytes.
const ITEM_COST: usize = 4;

/// The most fields that a record has.
const MAX_FIELDS: usize = 16;

/// How many classes' field names are remembered. A program may make classes without end.
const MAX_CLASSES: usize = 256;

pub enum Fault {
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

pub type Copied<T = Value> = Result<T, Fault>;

/// How a call reads its arguments. The default is for calls that have no store.
#[derive(Clone, Copy, Default)]
pub struct Reader<'a> {
    pub arrays: Option<&'a Arrays>,
    /// This is set when reading edits, which are the program's own and not a peer's.
    pub edits: Option<&'a Originals>,
}

pub struct Copier<'a, 'py> {
    reader: Reader<'a>,
    pub budget: Budget,
    items: usize,
    /// What to copy in place of an extension that the core refuses, instead of failing.
    marker: Option<Value>,
    pub refused_extension: bool,
    /// Whether a dict may spell a tensor here. In a dataclass it is an ordinary dict. So it is in
    /// an edit, unless the program has asked for tensors.
    in_dict_form: bool,
    /// While a field called `value` is being copied: the possible operation, and its operand.
    operation: Option<[Bound<'py, PyAny>; 2]>,
}

impl<'a, 'py> Copier<'a, 'py> {
    pub fn new(reader: Reader<'a>, budget: Budget, marker: Option<Value>) -> Self {
        let in_dict_form =
            reader.edits.is_none() || reader.arrays.is_some_and(Arrays::are_all_tensors);
        Self {
            reader,
            budget,
            items: 0,
            marker,
            refused_extension: false,
            in_dict_form,
            operation: None,
        }
    }

    pub fn value(&mut self, object: &Bound<'py, PyAny>, levels: usize) -> Copied {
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
            let copy = Arc::from(bytes.as_bytes());
            self.reader.edits.inspect(|originals| originals.remember(&copy, bytes));
            Ok(Value::Bytes(copy))
        } else {
            let deep = "the value contains itself, or nests deeper than the limit of 128 levels";
            self.container(object, levels.checked_sub(1).ok_or(Fault::Limit(deep))?)
        }
    }

    fn container(&mut self, object: &Bound<'py, PyAny>, levels: usize) -> Copied {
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
        } else if object.is_instance_of::<PyTuple>() && is_of(object, "msgpack", "ExtType")? {
            let (code, data): (i8, Bound<PyBytes>) = object.extract()?;
            self.extension(code, data.as_bytes())
        } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
            self.array(object, levels)
        } else if let Ok(dict) = object.cast::<PyDict>() {
            self.object(dict.as_mapping(), levels)
        } else if object.is_instance_of::<PyByteArray>() || object.is_instance_of::<PyMemoryView>()
        {
            let view = PyMemoryView::from(object)?;
            self.check_bytes(view.getattr(intern!(py, "nbytes"))?.extract()?)?;
            self.value(&py.get_type::<PyBytes>().call1((object,))?, levels)
        } else if let Ok(tensor) = object.cast::<Tensor>() {
            let tensor = &tensor.get().0;
            self.spend(tensor.data().len()).map(|()| tensor.clone().into())
        } else if is_of(object, "numpy", "ndarray")? {
            match self.becomes_tensor(object, self.role(object)?)? {
                true => self.numpy_tensor(object),
                false => self.lists(object, levels),
            }
        } else if is_foreign_array(object)? {
            self.foreign_array(object, levels)
        } else if object.hasattr(intern!(py, "tolist"))? {
            self.lists(object, levels)
        } else if let Ok(mapping) = object.cast::<PyMapping>() {
            match object.getattr_opt(intern!(py, "_core_graph"))? {
                Some(graph) => {
                    let arrays = self.reader.arrays.map_or(Some("lists"), Arrays::keyword);
                    let graph = graph.call1((py.None(), arrays))?;
                    let dict = graph.cast::<Graph>().map_err(PyErr::from)?.get().0.to_value();
                    Ok(dict.get("nodes").cloned().unwrap_or_default())
                }
                None => self.object(mapping, levels),
            }
        } else if object.is_instance_of::<PySet>()
            || object.is_instance_of::<PyFrozenSet>()
            || object.cast::<PySequence>().is_ok()
        {
            self.array(object, levels)
        } else if is_of(object, "msgpack", "Timestamp")? {
            let data = object.call_method0("to_bytes")?;
            self.extension(-1, data.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes())
        } else {
            unsupported(object)
        }
    }

    /// Applies the keyword `arrays`. What was a tensor stays one wherever a message can hold it, or
    /// replicas would differ.
    fn becomes_tensor(&self, array: &Bound<'py, PyAny>, role: Role) -> PyResult<bool> {
        let may_stay = match role {
            Role::Property => true,
            Role::Operand | Role::Items => self.reader.edits.is_none(),
            Role::Numbers => false,
        };
        if may_stay && is_of(array, "scenelog.arrays", "TensorArray")? {
            return Ok(true);
        }
        self.reader.arrays.map_or(Ok(false), |arrays| arrays.choose_tensor(array, role))
    }

    fn foreign_array(&mut self, object: &Bound<'py, PyAny>, levels: usize) -> Copied {
        let py = object.py();
        // It may be on a disk or another device, and far larger than memory.
        self.check_bytes(shape(object).into_iter().fold(1, usize::saturating_mul))?;
        let Some(module) = arrays_module(py)? else { return self.lists(object, levels) };
        let array = module.call_method1(intern!(py, "_from_foreign"), (object,))?;
        // Such libraries have no scalars of their own, so an array without dimensions is a number.
        if !shape(&array).is_empty()
            && can_be_tensor(&array)?
            && self.becomes_tensor(&array, self.role(object)?)?
        {
            return self.numpy_tensor(&array);
        }
        // The library's own `tolist` also reads element types that numpy lacks.
        self.lists(if object.hasattr(intern!(py, "tolist"))? { object } else { &array }, levels)
    }

    /// What `tolist` gives, of an array or a scalar.
    fn lists(&mut self, object: &Bound<'py, PyAny>, levels: usize) -> Copied {
        let Some(tolist) = object.getattr_opt(intern!(object.py(), "tolist"))? else {
            return unsupported(object);
        };
        // Each row is an item too.
        let count = |items: usize, len: usize| items.saturating_add(1).saturating_mul(len);
        self.check_items(shape(object).into_iter().rev().fold(fields(object), count))?;
        let plain = tolist.call0()?;
        if !plain.get_type().is(object.get_type()) {
            self.value(&plain, levels)
        } else if is_of(&plain, "numpy", "floating")? {
            // A longdouble's `tolist` returns another longdouble.
            Ok(plain.extract::<f64>()?.into())
        } else {
            unsupported(object)
        }
    }

    fn role(&self, array: &Bound<'py, PyAny>) -> PyResult<Role> {
        let Some([operation, operand]) = &self.operation else { return Ok(Role::Property) };
        let name = intern!(array.py(), "otype");
        let otype = match operation.cast::<PyMapping>() {
            Ok(dict) => dict.contains(name)?.then(|| dict.get_item(name)).transpose()?,
            Err(_) => operation.getattr_opt(name)?,
        };
        // Without a type it is no operation, but a node with a property called `value`.
        let otype = otype.and_then(|otype| otype.extract::<String>().ok());
        Ok(otype.map_or(Role::Property, |otype| Role::in_operand(&otype, operand.is(array))))
    }

    fn numpy_tensor(&mut self, array: &Bound<'py, PyAny>) -> Copied {
        let py = array.py();
        // A broadcast array can stand for any size, so it is paid for before it is copied.
        self.spend(array.getattr(intern!(py, "nbytes"))?.extract()?)?;
        let Some(module) = arrays_module(py)? else { return unsupported(array) };
        let tensor = module.call_method1(intern!(py, "_to_tensor"), (array,))?;
        match tensor.cast::<Tensor>() {
            Ok(tensor) => Ok(tensor.get().0.clone().into()),
            Err(_) => Err(Fault::new(tensor.extract::<String>()?)),
        }
    }

    /// Copies the `item` that `holder` has under `key`.
    fn member(
        &mut self,
        holder: &Bound<'py, PyAny>,
        key: &str,
        item: &Bound<'py, PyAny>,
        levels: usize,
    ) -> Copied {
        let is_operand = key == "value" && self.operation.is_none();
        if is_operand {
            self.operation = Some([holder.clone(), item.clone()]);
        }
        let item = self.value(item, levels);
        if is_operand {
            self.operation = None;
        }
        item.map_err(|fault| fault.inside(format_args!(".{key}")))
    }

    fn extension(&mut self, code: i8, data: &[u8]) -> Copied {
        Value::from_msgpack_extension(code, data).or_else(|error| {
            self.refused_extension = true;
            self.marker.clone().ok_or_else(|| Fault::new(error.to_string()))
        })
    }

    fn array(&mut self, items: &Bound<'py, PyAny>, levels: usize) -> Copied {
        self.check_items(length(items)?)?;
        let items = items.try_iter()?.enumerate().map(|(index, item)| {
            self.spend_items(1)?;
            self.value(&item?, levels).map_err(|fault| fault.inside(format_args!("[{index}]")))
        });
        items.collect::<Copied<_>>().map(Value::Array)
    }

    fn object(&mut self, mapping: &Bound<'py, PyMapping>, levels: usize) -> Copied {
        let (mut object, before) = (Object::new(), self.budget);
        self.spend_object(length(mapping)?)?;
        // `items` is a list of its own, so another thread may change the mapping meanwhile.
        for entry in mapping.items()? {
            let (key, item): (Bound<PyAny>, Bound<PyAny>) = entry.extract()?;
            let key = match self.value(&key, levels)? {
                Value::String(key) => key.to_string(),
                Value::Int(key) => key.to_string(),
                _ => return Err(Fault::new(format!("the key {key:?} is not a string"))),
            };
            object.insert(&key, self.member(mapping, &key, &item, levels)?);
        }
        if !self.in_dict_form {
            return Ok(object.into());
        }
        let value = scenelog::Tensor::unescape(object).map_err(|e| Fault::new(e.to_string()))?;
        if matches!(value, Value::Tensor(_)) {
            self.budget.refund_items(before);
        }
        Ok(value)
    }

    /// What `dataclasses.asdict` gives, which the core reads as it reads the dict form.
    fn dataclass(
        &mut self,
        record: &Bound<'py, PyAny>,
        names: &Bound<'py, PyTuple>,
        levels: usize,
    ) -> Copied {
        self.spend_object(names.len())?;
        let mut object = Object::new();
        let in_dict_form = std::mem::replace(&mut self.in_dict_form, false);
        for name in names {
            let name = name.cast_into::<PyString>().map_err(PyErr::from)?;
            let (key, field) = (name.to_str()?, record.getattr(&name)?);
            object.insert(key, self.member(record, key, &field, levels)?);
        }
        self.in_dict_form = in_dict_form;
        Ok(object.into())
    }

    fn text<'t>(&mut self, text: &'t Bound<'py, PyString>) -> Copied<&'t str> {
        self.check_bytes(text.len()?)?;
        let text = text.to_str().map_err(|_| Fault::new("the string holds a lone surrogate"))?;
        self.spend(text.len()).map(|()| text)
    }

    fn spend(&mut self, bytes: usize) -> Copied<()> {
        self.budget.spend_bytes(bytes).map_err(Fault::Limit)
    }

    fn spend_items(&mut self, items: usize) -> Copied<()> {
        self.budget.spend_items(items, self.operation.is_some()).map_err(Fault::Limit)
    }

    fn spend_object(&mut self, keys: usize) -> Copied<()> {
        // The few fields of each record around the operands count only as bytes.
        let is_record = self.operation.is_none() && keys <= MAX_FIELDS;
        self.spend_items(if is_record { 0 } else { Message::items_of_object(keys) })
    }

    /// Fails now if spending this much would, before Python builds it.
    fn check_bytes(&self, bytes: usize) -> Copied<()> {
        { self.budget }.spend_bytes(bytes).map_err(Fault::Limit)
    }

    /// The same for items.
    fn check_items(&self, items: usize) -> Copied<()> {
        { self.budget }.spend_items(items, self.operation.is_some()).map_err(Fault::Limit)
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

/// Whether `object` is of this class, which it can be only if the program has imported the module.
fn is_of(object: &Bound<'_, PyAny>, module: &str, class: &str) -> PyResult<bool> {
    let Some(module) = imported(object.py(), module)? else { return Ok(false) };
    module.getattr_opt(class)?.map_or(Ok(false), |class| object.is_instance(&class))
}

/// Whether `object` is an array of another library, such as torch, pandas or Pillow.
fn is_foreign_array(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    // Some objects answer to any attribute, so their class is asked.
    let (py, class) = (object.py(), object.get_type());
    Ok(!is_of(object, "numpy", "generic")?
        && (class.hasattr(intern!(py, "__array__"))?
            || class.hasattr(intern!(py, "__array_interface__"))?)
        && object.cast::<PyMapping>().is_err())
}

fn length(collection: &Bound<'_, PyAny>) -> PyResult<usize> {
    match collection.len() {
        Err(error) if error.is_instance_of::<PyOverflowError>(collection.py()) => Ok(usize::MAX),
        length => length,
    }
}

/// The lengths of an array's dimensions, as far as it tells them.
fn shape(array: &Bound<'_, PyAny>) -> Vec<usize> {
    let shape = array.getattr(intern!(array.py(), "shape")).and_then(|shape| shape.extract());
    shape.unwrap_or_else(|_| Vec::from_iter(array.len()))
}

/// How many items each element of a structured array holds.
fn fields(array: &Bound<'_, PyAny>) -> usize {
    fn of(dtype: &Bound<'_, PyAny>) -> PyResult<usize> {
        let names: Option<Vec<String>> = dtype.getattr(intern!(dtype.py(), "names"))?.extract()?;
        names.into_iter().flatten().map(|name| Ok(1 + of(&dtype.get_item(name)?)?)).sum()
    }
    array.getattr(intern!(array.py(), "dtype")).and_then(|dtype| of(&dtype)).unwrap_or(0)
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
