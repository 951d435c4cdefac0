//! Export to MCAP, into a Python file.

use std::io::{self, Write};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use scenelog::McapReport;

use super::handle::Store;

/// A buffered binary file, whose `write` takes all that it is given.
struct PythonFile {
    file: Py<PyAny>,
    raised: Option<PyErr>,
}

impl Write for PythonFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Each chunk is also the chance for Ctrl-C to stop the export.
        let written = Python::attach(|py| {
            py.check_signals()?;
            self.file.call_method1(py, "write", (PyBytes::new(py, bytes),)).map(drop)
        });
        self.raised = written.err();
        if self.raised.is_some() { Err(io::ErrorKind::Other.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn export(store: &Store, file: Bound<'_, PyAny>) -> PyResult<McapReport> {
    let (py, mut out) = (file.py(), PythonFile { file: file.unbind(), raised: None });
    store.check_open()?;
    let report = store.on_store(py, |store| scenelog::export_mcap(store, &mut out, |_| {}));
    out.raised.map_or(report, Err)
}
