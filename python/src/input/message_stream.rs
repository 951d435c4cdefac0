//! A Python iterable of messages, as a stream for the core.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::PyIterator;
use scenelog::Message;

use super::reader::Reader;
use crate::errors::raise;

/// How long it reads ahead. Taking the GIL back from a busy thread takes about as long.
const READ_AHEAD: Duration = Duration::from_millis(5);

/// The core iterates this without the GIL. An exception ends it.
pub struct MessageStream<'a> {
    objects: Py<PyIterator>,
    reader: Reader<'a>,
    ready: VecDeque<Message>,
    /// How many messages it has read.
    count: u64,
    end: Option<PyResult<()>>,
}

impl<'a> MessageStream<'a> {
    pub fn new(iterable: &Bound<'_, PyAny>, reader: Reader<'a>) -> PyResult<Self> {
        let objects = iterable.try_iter()?.unbind();
        Ok(Self { objects, reader, ready: VecDeque::new(), count: 0, end: None })
    }

    /// Returns whether there may be more.
    fn read_ahead(&mut self, py: Python<'_>) -> PyResult<bool> {
        py.check_signals()?;
        let start = Instant::now();
        for object in self.objects.bind(py) {
            let message = self.reader.read_message(&object?);
            self.ready.push_back(message.map_err(|error| self.with_index(py, error))?);
            self.count += 1;
            if start.elapsed() > READ_AHEAD {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Adds the message's index to the error, because a stream is too long to search for it.
    fn with_index(&self, py: Python<'_>, error: PyErr) -> PyErr {
        if error.get_type(py).name().is_ok_and(|name| name == "MalformedError") {
            raise("MalformedError", (format!("at index {}: {}", self.count, error.value(py)),))
        } else {
            error
        }
    }

    /// Raises the exception that ended it, if one did.
    pub fn finish(self) -> PyResult<()> {
        self.end.unwrap_or(Ok(()))
    }
}

impl Iterator for MessageStream<'_> {
    type Item = Message;

    fn next(&mut self) -> Option<Message> {
        if self.ready.is_empty() && self.end.is_none() {
            self.end = match Python::attach(|py| self.read_ahead(py)) {
                Ok(true) => None,
                end => Some(end.map(drop)),
            };
        }
        self.ready.pop_front()
    }
}
