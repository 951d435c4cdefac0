//! The calls on the core's recorder, none of which holds the GIL while it waits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use scenelog::record::{self, Command, Options, Patterns, Quirks, layout};
use scenelog::{DictForm, Value};

use crate::output::Graph;
use crate::store::handle::Store;

/// A `Client` of the table of versions.
#[derive(FromPyObject)]
struct Client {
    version: Option<String>,
    start_json: String,
    ts_unit: f64,
    quirks: Vec<String>,
}

impl Client {
    fn into_core(self) -> PyResult<Arc<record::Client>> {
        let Self { version, start_json, ts_unit, quirks } = self;
        let start = Value::from_json(&start_json).ok().map(|set| set.to_msgpack());
        let (start, quirks) = (start.zip(Quirks::named(&quirks)))
            .ok_or_else(|| PyValueError::new_err("the table of vuer's versions has a fault"))?;
        Ok(Arc::new(record::Client { version, start, ts_unit, quirks }))
    }
}

/// The `Settings` of a recording.
#[derive(FromPyObject)]
struct Settings {
    queue_bytes: usize,
    vuer: Option<String>,
    shipped: Client,
    named: Client,
    file_prefix: Option<String>,
    skip: Vec<String>,
}

#[pyclass(frozen, module = "scenelog._native")]
pub struct Recorder {
    session_id: String,
    core: Arc<record::Recorder>,
    process: u32,
}

impl Drop for Recorder {
    /// A forked child lacks the threads, and any lock may have been held at the fork.
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.core.clone());
        }
    }
}

impl Recorder {
    fn submit(&self, py: Python<'_>, command: Command, time: Option<f64>) {
        if let Some(wait) = self.core.submit_at(command, time) {
            py.detach(wait);
        }
    }
}

/// Waits for what `poll` waits for, and lets signals in. Returns what keeps it back.
fn wait(
    py: Python<'_>,
    deadline: Option<Instant>,
    poll: impl Fn(Duration) -> Option<Result<(), String>> + Sync,
) -> PyResult<Option<String>> {
    while deadline.is_none_or(|deadline| Instant::now() < deadline) {
        match py.detach(|| poll(Duration::from_millis(50))) {
            Some(outcome) => return Ok(outcome.err()),
            None => py.check_signals()?,
        }
    }
    Ok(Some("the disk takes too long".into()))
}

#[pymethods]
impl Recorder {
    #[new]
    fn new(py: Python<'_>, store: &Store, settings: Settings) -> PyResult<Self> {
        let Settings { queue_bytes, vuer, shipped, named, file_prefix, skip } = settings;
        let (shipped, named, skip) = (shipped.into_core()?, named.into_core()?, Patterns(skip));
        let options = Options { queue_bytes, vuer, shipped, named, file_prefix, skip };
        let session = store.on_store(py, |store| store.local_session("recorder"))?;
        let session_id = session.id().into();
        let core = Arc::new(record::Recorder::new(session, options)?);
        Ok(Self { session_id, core, process: std::process::id() })
    }

    fn is_remote_recorder(&self, session_id: &str) -> bool {
        layout::is_remote_recorder(session_id, &self.session_id)
    }

    fn claim_scene(&self, py: Python<'_>, store: &Store) -> PyResult<bool> {
        store.on_store(py, |store| self.core.claim_scene(store))
    }

    fn release_scene(&self) {
        self.core.release_scene();
    }

    fn start_from(&self, graph: &Graph, restoring: Option<&[u8]>) {
        self.core.submit(Command::StartFrom(graph.0.clone(), restoring.map(Vec::from)));
    }

    fn begin(&self, connection: u64, peer: String, opened: f64, restore: bool, is_late: bool) {
        self.core.begin(connection, peer, opened, restore, is_late);
    }

    fn restoring_frame(&self, py: Python<'_>, connection: u64) -> Option<Vec<u8>> {
        py.detach(|| self.core.restoring_frame(connection))
    }

    #[pyo3(signature = (connection, frame, time=None))]
    fn sent(&self, py: Python<'_>, connection: u64, frame: PyBackedBytes, time: Option<f64>) {
        self.submit(py, Command::Sent(connection, Box::new(frame)), time);
    }

    #[pyo3(signature = (connection, frame, time=None))]
    fn received(&self, py: Python<'_>, connection: u64, frame: PyBackedBytes, time: Option<f64>) {
        self.submit(py, Command::Received(connection, Box::new(frame)), time);
    }

    fn end(&self, connection: u64) {
        self.core.end(connection);
    }

    fn end_all(&self) {
        self.core.submit(Command::EndAll);
    }

    fn mark(&self, py: Python<'_>, label: String) {
        self.submit(py, Command::Mark(label), None);
    }

    fn next_address(&self, py: Python<'_>) -> Option<(String, f64)> {
        py.detach(|| self.core.status().next_address())
    }

    fn store_file(&self, py: Python<'_>, name: String, data: &[u8], time: f64) {
        py.detach(|| self.core.store_file(name, data, time));
    }

    fn finish_address(&self) {
        self.core.status().finish_address();
    }

    /// Waits until all that came before is durable, with the files that it names. Returns what
    /// keeps it back, if anything does.
    fn flush(&self, py: Python<'_>, seconds: f64) -> PyResult<Option<String>> {
        let deadline = Duration::try_from_secs_f64(seconds).ok().map(|most| Instant::now() + most);
        let (ticket, status) = (self.core.start_flush(), self.core.status());
        if let Some(cause) = wait(py, deadline, |most| status.wait_for_flush(ticket, most))? {
            return Ok(Some(cause));
        }
        let ticket = status.files_ticket();
        wait(py, deadline, |most| status.wait_for_files(ticket, most))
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
