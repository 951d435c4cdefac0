//! Ways to wait for the core without holding up Python.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::OrRaise;

thread_local! {
    static IS_STREAMING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `append`, whose stream may read the store. The core knows such reads by their thread, and
/// keeps them from waiting for the stream itself.
pub fn streaming<T>(append: impl FnOnce() -> T) -> T {
    let was_streaming = IS_STREAMING.replace(true);
    let appended = append();
    IS_STREAMING.set(was_streaming);
    appended
}

/// Runs `work` without the GIL. Ctrl-C takes effect after it, so a write is never left in doubt.
pub fn without_gil<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> scenelog::Result<T> + Send,
) -> PyResult<T> {
    py.detach(work).or_raise()
}

/// Runs a long read on a thread of its own. After Ctrl-C, that finishes unobserved.
pub fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> scenelog::Result<T> + Send + 'static,
) -> PyResult<T> {
    if IS_STREAMING.get() {
        return without_gil(py, work);
    }
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    py.detach(move || outcome(&receiver))
}

/// Runs a long write on another thread. Ctrl-C sets its flag, and takes effect once it has ended.
pub fn stoppable<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&AtomicBool) -> scenelog::Result<T> + Send,
) -> PyResult<T> {
    if IS_STREAMING.get() {
        return without_gil(py, || work(&AtomicBool::new(false)));
    }
    py.detach(|| {
        let ((sender, receiver), must_stop) = (mpsc::channel(), &AtomicBool::new(false));
        std::thread::scope(|scope| {
            let work = move || drop(sender.send(work(must_stop)));
            std::thread::Builder::new().spawn_scoped(scope, work)?;
            outcome(&receiver).inspect_err(|_| must_stop.store(true, Ordering::Relaxed))
        })
    })
}

/// Waits for a thread's result. It takes the GIL only to let in Ctrl-C.
fn outcome<T>(receiver: &Receiver<scenelog::Result<T>>) -> PyResult<T> {
    loop {
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Ok(result) => return result.or_raise(),
            Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("a thread of scenelog panicked"));
            }
        }
    }
}
