//! The core's values as Python objects. A record becomes a tuple of its dataclass's fields.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};
use scenelog::{
    ChangeKind, ClientState, EditBuffer, JournalEntry, Message, NodeChange, Operation, SceneNode,
    Snapshot, Value, VectorClock,
};

pub type Output<'py> = PyResult<Bound<'py, PyAny>>;

pub trait ToPython {
    fn to_python<'py>(&self, py: Python<'py>) -> Output<'py>;
}

/// Implements [`ToPython`] for each type, as the expression after it.
macro_rules! to_python {
    ($py:ident; $($name:ident: $type:ty => $fields:expr;)*) => {$(
        impl $crate::output::ToPython for $type {
            fn to_python<'py>(&self, $py: pyo3::Python<'py>) -> $crate::output::Output<'py> {
                let $name = self;
                pyo3::IntoPyObjectExt::into_bound_py_any($fields, $py)
            }
        }
    )*};
}
pub(crate) use to_python;

to_python! { py;
    count: u64 => count;
    clock: VectorClock => dict(py, clock.iter())?;
    op: Operation => (
        op.key(), op.otype().as_str(), op.path(), op.value().to_python(py)?,
        op.tag(), op.parent_key(), op.target(),
    );
    message: Message => (
        message.id(), message.session_id(), message.clock().to_python(py)?,
        message.lamport_time(), message.timestamp(), list(py, message.ops())?,
    );
    node: SceneNode => (
        node.key(), node.tag(), node.name(), Vec::from_iter(node.children()),
        node.clock().to_python(py)?, node.lamport_time(),
        node.created_at(), node.updated_at(), node.deleted_at(), dict(py, node.properties())?,
    );
    entry: JournalEntry => (entry.message.to_python(py)?, entry.ack, entry.deleted_at);
    edits: EditBuffer => (list(py, &edits.ops)?, edits.start_graph.to_python(py)?);
    snapshot: Snapshot => (
        snapshot.graph.to_python(py)?, snapshot.vector_clock.to_python(py)?,
        snapshot.lamport_time, snapshot.journal_index,
        Vec::from_iter(snapshot.missing.iter().map(|(id, run)| (id, run.start(), run.end()))),
    );
    state: ClientState => (
        &state.session_id, state.graph.to_python(py)?, list(py, &state.journal)?,
        state.edits.to_python(py)?, state.snapshot.to_python(py)?,
        state.lamport_time, state.vector_clock.to_python(py)?,
    );
    change: NodeChange => (
        &change.key,
        match change.kind() {
            ChangeKind::Added => "added",
            ChangeKind::Removed => "removed",
            _ => "changed",
        },
        change.before.to_python(py)?, change.after.to_python(py)?,
        Vec::from_iter(change.properties().map(|(path, ..)| path)),
    );
}

impl ToPython for Value {
    fn to_python<'py>(&self, py: Python<'py>) -> Output<'py> {
        match self {
            Value::Null => Ok(py.None().into_bound(py)),
            Value::Bool(flag) => flag.into_bound_py_any(py),
            Value::Int(int) => match self.as_i64() {
                Some(small) => small.into_bound_py_any(py),
                None => int.get().into_bound_py_any(py),
            },
            Value::Float(float) => float.into_bound_py_any(py),
            Value::String(text) => text.to_str().into_bound_py_any(py),
            Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
            Value::Array(array) => list(py, array.iter()),
            Value::Object(object) => dict(py, object.iter()),
            other => Err(PyTypeError::new_err(format!("{other:?} has no Python form"))),
        }
    }
}

impl<T: ToPython + ?Sized> ToPython for &T {
    fn to_python<'py>(&self, py: Python<'py>) -> Output<'py> {
        (*self).to_python(py)
    }
}

impl<T: ToPython> ToPython for Option<T> {
    fn to_python<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.as_ref().map_or_else(|| Ok(py.None().into_bound(py)), |some| some.to_python(py))
    }
}

impl<T: ToPython> ToPython for Vec<T> {
    fn to_python<'py>(&self, py: Python<'py>) -> Output<'py> {
        list(py, self)
    }
}

pub fn list<'py>(py: Python<'py>, items: impl IntoIterator<Item: ToPython>) -> Output<'py> {
    let list = PyList::empty(py);
    for (index, item) in items.into_iter().enumerate() {
        heed_signals(py, index)?;
        list.append(item.to_python(py)?)?;
    }
    Ok(list.into_any())
}

fn dict<'py, 'a>(
    py: Python<'py>,
    entries: impl Iterator<Item = (&'a str, impl ToPython)>,
) -> Output<'py> {
    let dict = PyDict::new(py);
    for (index, (key, item)) in entries.enumerate() {
        heed_signals(py, index)?;
        dict.set_item(key, item.to_python(py)?)?;
    }
    Ok(dict.into_any())
}

/// Lets Ctrl-C stop a long conversion.
fn heed_signals(py: Python<'_>, index: usize) -> PyResult<()> {
    if index % 1024 == 1023 { py.check_signals() } else { Ok(()) }
}
