//! The core's values as Python objects. A record becomes a tuple of its dataclass's fields.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};
use scenelog::{
    Appended, ChangeKind, ClientState, DatasetReport, Divergence, EditBuffer, Entry, Episode,
    Frame, Info, JournalEntry, Mark, McapReport, Message, NodeChange, Note, Operation, PruneReport,
    Receipt, RemoteInfo, SceneGraph, SceneNode, Snapshot, Synced, Tensor, Track, Value,
    VectorClock,
};

use crate::originals::Originals;

pub type Output<'py> = PyResult<Bound<'py, PyAny>>;

pub trait ToPython {
    fn to_python<'py>(&self, py: Python<'py>) -> Output<'py>;
}

/// A graph that stays in the core, so that Python converts only the nodes that it reads.
#[pyclass(frozen, module = "scenelog._native")]
pub struct Graph(pub SceneGraph);

/// Implements [`ToPython`] for each type, as the expression after it.
macro_rules! to_python {
    ($py:ident; $($name:ident: $type:ty => $fields:expr;)*) => {$(
        impl ToPython for $type {
            fn to_python<'py>(&self, $py: Python<'py>) -> Output<'py> {
                let $name = self;
                $fields.into_bound_py_any($py)
            }
        }
    )*};
}

to_python! { py;
    count: u64 => count;
    clock: VectorClock => dict(py, clock.iter())?;
    value: Value => Styled(value, Style::Plain).to_python(py)?;
    op: Operation => Styled(op, Style::Plain).to_python(py)?;
    message: Message => Styled(message, Style::Plain).to_python(py)?;
    graph: SceneGraph => Graph(graph.clone());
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
    track: Track => (&track.node, &track.path, &track.keys, track.dtype, &track.shape);
    receipt: Receipt => (
        receipt.message.id(), receipt.position,
        Vec::from_iter(receipt.notes.iter().map(|(op, note)| (op, kind_of(note), note.to_string()))),
        receipt.behind_base, receipt.undone, receipt.rounded,
    );
    all: Appended => (all.stored, all.duplicates, all.skipped_operations, all.behind_base);
    entry: Entry => (
        entry.message.to_python(py)?, entry.ack, entry.deleted_at,
        entry.position, &entry.description,
    );
    frame: Frame => (frame.entry.to_python(py)?, &frame.changed_keys, frame.graph.to_python(py)?);
    mark: Mark => (mark.position, mark.timestamp, &mark.label);
    episode: Episode => (
        &episode.id, episode.index, episode.start, episode.end, episode.state.as_str(),
        dict(py, episode.properties.iter())?,
    );
    report: DatasetReport => ((
        report.episodes, report.rows,
        Vec::from_iter(report.left_out.iter().map(|it| (it.store.as_os_str(), it.episode, &it.column, &it.reason))),
        Vec::from_iter(report.stalest.iter().map(|it| (&it.column, (it.milliseconds, it.store.as_os_str(), it.episode)))),
    ), Vec::from_iter(report.left_out.iter().map(|it| format!("left out {it}")).chain(report.warnings.clone())));
    report: PruneReport => (
        report.folded, report.kept, report.stopped_by.as_ref().map(ToString::to_string),
    );
    info: Info => ((
        info.entries, info.folded, info.earliest_position, info.nodes, info.unacknowledged,
        info.lamport_time, info.vector_clock.to_python(py)?,
        info.journal_bytes + info.snapshot_bytes + info.history_bytes, info.format_version,
        info.recovered, info.beside_writer, info.checkpoint_error.as_ref().map(ToString::to_string),
    ), info.behind_writer, info.store_id, info.remote.to_python(py)?, info.divergences.to_python(py)?);
    remote: RemoteInfo => (
        &remote.url, remote.to_send, remote.to_take, remote.reached_at, &remote.error,
    );
    divergence: Divergence => (
        divergence.kind(), divergence.id(), divergence.messages(), divergence.to_string(),
    );
    synced: Synced => (
        synced.sent, synced.taken, synced.to_send, synced.to_take, synced.sent_bytes,
        synced.taken_bytes, synced.requests, synced.divergences.to_python(py)?,
    );
    report: McapReport => (
        report.entries, report.transforms, report.images, report.marks, report.inputs,
        report.bytes, &report.warnings,
    );
}

fn kind_of(note: &Note) -> &'static str {
    match note {
        Note::Skipped(_) => "skipped",
        Note::Superseded => "superseded",
        Note::StillRemoved => "still_removed",
        Note::Unattached => "unattached",
        Note::TargetFolded => "target_folded",
        Note::Rounded => "rounded",
        Note::NotMoved => "not_moved",
        Note::NotAttached(_) => "not_attached",
        _ => "other",
    }
}

/// How values come out.
#[derive(Clone, Copy)]
pub enum Style<'a> {
    Plain,
    /// With tensors spelled as in MessagePack, so that any library can pack the result.
    DictForm,
    /// With these objects in place of copies of them.
    Reusing(&'a Originals),
}

pub struct Styled<'a, T>(pub T, pub Style<'a>);

pub fn dict_form<'py>(py: Python<'py>, record: &Value) -> Output<'py> {
    Styled(record, Style::DictForm).to_python(py)
}

impl ToPython for Styled<'_, &Message> {
    fn to_python<'py>(&self, py: Python<'py>) -> Output<'py> {
        let Self(message, style) = *self;
        let ops = list(py, message.ops().iter().map(|op| Styled(op, style)))?;
        let (id, session_id, clock) =
            (message.id(), message.session_id(), message.clock().to_python(py)?);
        (id, session_id, clock, message.lamport_time(), message.timestamp(), ops)
            .into_bound_py_any(py)
    }
}

impl ToPython for Styled<'_, &Operation> {
    fn to_python<'py>(&self, py: Python<'py>) -> Output<'py> {
        let Self(op, style) = *self;
        let value = Styled(op.value(), style).to_python(py)?;
        (op.key(), op.otype().as_str(), op.path(), value, op.tag(), op.parent_key(), op.target())
            .into_bound_py_any(py)
    }
}

impl ToPython for Styled<'_, Value> {
    fn to_python<'py>(&self, py: Python<'py>) -> Output<'py> {
        Styled(&self.0, self.1).to_python(py)
    }
}

impl ToPython for Styled<'_, &Value> {
    fn to_python<'py>(&self, py: Python<'py>) -> Output<'py> {
        let Self(value, style) = *self;
        let entries = |object: &scenelog::Object| {
            dict(py, object.iter().map(|(key, item)| (key, Styled(item, style))))
        };
        match style {
            Style::Plain => {}
            Style::DictForm => {
                if let Some(escaped) = Tensor::escape(value) {
                    return entries(&escaped);
                }
            }
            Style::Reusing(originals) => {
                if let Some(original) = originals.find(py, value) {
                    return Ok(original);
                }
            }
        }
        match value {
            Value::Null => Ok(py.None().into_bound(py)),
            Value::Bool(flag) => flag.into_bound_py_any(py),
            Value::Int(int) => match value.as_i64() {
                Some(small) => small.into_bound_py_any(py),
                None => int.get().into_bound_py_any(py),
            },
            Value::Float(float) => float.into_bound_py_any(py),
            Value::String(text) => text.to_str().into_bound_py_any(py),
            Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
            Value::Array(array) => list(py, array.iter().map(|item| Styled(item, style))),
            Value::Object(object) => entries(object),
            Value::Tensor(tensor) => tensor.to_python(py),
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
        check_signals(py, index)?;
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
        check_signals(py, index)?;
        dict.set_item(key, item.to_python(py)?)?;
    }
    Ok(dict.into_any())
}

/// Lets Ctrl-C stop a long conversion.
fn check_signals(py: Python<'_>, index: usize) -> PyResult<()> {
    if index % 1024 == 1023 { py.check_signals() } else { Ok(()) }
}
