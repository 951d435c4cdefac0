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
    py.detach(move || outcome(&receiver, |_| Ok(())))
}

/// Runs a long write on another thread. Ctrl-C sets its flag, and takes effect once it has ended.
pub fn stoppable<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&AtomicBool) -> scenelog::Result<T> + Send,
) -> PyResult<T> {
    if IS_STREAMING.get() {
        return without_gil(py, || work(&AtomicBool::new(false)));
    }
    let must_stop = &AtomicBool::new(false);
    watched(py, || work(must_stop), |_| Ok(()), || must_stop.store(true, Ordering::Relaxed))
}

/// Runs `work` on another thread, and calls `watch` now and then meanwhile. After Ctrl-C, or an
/// exception from `watch`, it calls `stop` and waits for `work` to end.
pub fn watched<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> scenelog::Result<T> + Send,
    watch: impl Fn(Python<'_>) -> PyResult<()> + Send,
    stop: impl Fn() + Send,
) -> PyResult<T> {
    py.detach(move || {
        let (sender, receiver) = mpsc::channel();
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, move || drop(sender.send(work())))?;
            outcome(&receiver, watch).inspect_err(|_| stop())
        })
    })
}

/// Waits for a thread's result. It takes the GIL only to let in Ctrl-C, and for `watch`.
fn outcome<T>(
    receiver: &Receiver<scenelog::Result<T>>,
    watch: impl Fn(Python<'_>) -> PyResult<()>,
) -> PyResult<T> {
    loop {
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Ok(result) => return result.or_raise(),
            Err(RecvTimeoutError::Timeout) => {
                Python::attach(|py| py.check_signals().and_then(|()| watch(py)))?
            }
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("a thread of scenelog panicked"));
            }
        }
    }
}
