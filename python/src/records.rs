//! The dict form of each record, and the public functions on clocks and ids.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use scenelog::{
    ClientState, ClockOrder, DictForm, EditBuffer, JournalEntry, Message, Operation, SceneGraph,
    SceneNode, Snapshot, Value, VectorClock,
};

use crate::input::reader::{read, read_bounded};
use crate::output::{Output, ToPython, dict_form};

/// Reads `object` as the record that `kind` names, and evaluates `$then` on it.
macro_rules! with_record {
    ($kind:expr, $object:expr, |$record:ident| $then:expr) => {
        with_record!(@match $kind, $object, $record, $then;
            Operation: read_bounded, Message: read_bounded, JournalEntry: read_bounded,
            SceneNode: read, SceneGraph: read, EditBuffer: read, Snapshot: read, ClientState: read)
    };
    (@match $kind:expr, $object:expr, $record:ident, $then:expr; $($type:ident: $read:ident),*) => {
        match $kind {
            $(stringify!($type) => {
                let $record: $type = $read($object)?;
                $then
            })*
            other => Err(PyValueError::new_err(format!("no record is called {other:?}"))),
        }
    };
}

#[pyfunction]
pub fn to_dict<'py>(kind: &str, object: &Bound<'py, PyAny>) -> Output<'py> {
    with_record!(kind, object, |record| dict_form(object.py(), &record.to_value()))
}

#[pyfunction]
pub fn from_dict<'py>(kind: &str, object: &Bound<'py, PyAny>) -> Output<'py> {
    with_record!(kind, object, |record| record.to_python(object.py()))
}

/// `object` as it would come back from a store.
#[pyfunction]
pub fn plain<'py>(object: &Bound<'py, PyAny>) -> Output<'py> {
    read_bounded::<Value>(object)?.to_python(object.py())
}

/// A copy of `clock`, with one more for `session_id`.
#[pyfunction]
pub fn increment_clock<'py>(clock: &Bound<'py, PyAny>, session_id: &str) -> Output<'py> {
    read::<VectorClock>(clock)?.incremented(session_id).to_python(clock.py())
}

/// The greater count of the two clocks, for each session.
#[pyfunction]
pub fn merge_clocks<'py>(clock1: &Bound<'py, PyAny>, clock2: &Bound<'py, PyAny>) -> Output<'py> {
    read::<VectorClock>(clock1)?.merged(&read(clock2)?).to_python(clock1.py())
}

/// How `clock1` stands to `clock2`: "before", "after", "concurrent" or "equal".
#[pyfunction]
pub fn compare_clocks(
    clock1: &Bound<'_, PyAny>,
    clock2: &Bound<'_, PyAny>,
) -> PyResult<&'static str> {
    Ok(match read::<VectorClock>(clock1)?.compare(&read(clock2)?) {
        ClockOrder::Before => "before",
        ClockOrder::After => "after",
        ClockOrder::Concurrent => "concurrent",
        ClockOrder::Equal => "equal",
    })
}

/// The id of a session's message: `session:sequence`.
#[pyfunction]
pub fn generate_message_id(session_id: &str, sequence: u64) -> String {
    scenelog::generate_message_id(session_id, sequence)
}

/// A random UUID.
#[pyfunction]
pub fn generate_uuid() -> String {
    scenelog::generate_uuid()
}
