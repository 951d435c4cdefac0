//! The calls on the core's recorder, none of which holds the GIL while it waits.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use scenelog::record::{self, Command};

use crate::errors::OrRaise;
use crate::output::Graph;
use crate::store::handle::Store;

#[pyclass(frozen, module = "scenelog._native")]
pub struct Recorder {
    #[pyo3(get)]
    session_id: String,
    core: record::Recorder,
}

impl Recorder {
    fn submit(&self, py: Python<'_>, command: Command) {
        if let Some(wait) = self.core.submit(command) {
            py.detach(wait);
        }
    }
}

#[pymethods]
impl Recorder {
    #[new]
    fn new(store: &Store, queue_bytes: usize, restoring: Option<&[u8]>) -> PyResult<Self> {
        let session = store.store()?.local_session("recorder").or_raise()?;
        let (session_id, restoring) = (session.id().into(), restoring.map(Vec::from));
        Ok(Self { session_id, core: record::Recorder::new(session, queue_bytes, restoring)? })
    }

    fn start_from(&self, graph: &Graph, restoring: Option<&[u8]>) {
        self.core.submit(Command::StartFrom(graph.0.clone(), restoring.map(Vec::from)));
    }

    fn begin(&self, connection: u64, restore: bool) {
        self.core.begin(connection, restore);
    }

    fn restoring_frame(&self, py: Python<'_>, connection: u64) -> Option<Vec<u8>> {
        py.detach(|| self.core.restoring_frame(connection))
    }

    fn sent(&self, py: Python<'_>, connection: u64, frame: PyBackedBytes) {
        self.submit(py, Command::Sent(connection, Box::new(frame)));
    }

    fn received(&self, py: Python<'_>, connection: u64, frame: PyBackedBytes) {
        self.submit(py, Command::Received(connection, Box::new(frame)));
    }

    fn end(&self, connection: u64) {
        self.core.end(connection);
    }

    fn mark(&self, py: Python<'_>, label: String) {
        self.submit(py, Command::Mark(label));
    }

    /// Waits until all that came before is durable. Returns what keeps it back, if anything does.
    fn flush(&self, py: Python<'_>) -> PyResult<Option<String>> {
        let (ticket, status) = (self.core.start_flush(), self.core.status());
        loop {
            match py.detach(|| status.wait_for_flush(ticket, Duration::from_millis(50))) {
                Some(outcome) => return Ok(outcome.err()),
                None => py.check_signals()?,
            }
        }
    }

    fn wait_for_attention(&self, py: Python<'_>) -> bool {
        py.detach(|| self.core.status().wait_for_attention())
    }

    fn take_warnings(&self) -> Vec<String> {
        self.core.status().take_warnings()
    }

    fn must_reopen(&self) -> Option<bool> {
        self.core.status().must_reopen()
    }

    fn resume(&self, store: &Store) -> PyResult<()> {
        store.store().map(|store| self.core.status().resume(store.clone()))
    }

    fn stop(&self, py: Python<'_>) {
        py.detach(|| self.core.stop());
    }
}
