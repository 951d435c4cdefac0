//! Sync with a remote: once, or in the background.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use pyo3::prelude::*;

use super::handle::Store;
use super::wait::{interruptible, stoppable, without_gil};
use crate::errors::OrRaise;
use crate::input::arguments::duration;
use crate::output::{Output, ToPython};

#[pyclass(frozen, module = "scenelog._native")]
pub struct Remote(scenelog::Remote);

#[pymethods]
impl Remote {
    #[new]
    fn new(url: &str, latest: bool, seconds: Option<f64>) -> PyResult<Self> {
        let remote = scenelog::Remote::new(url).or_raise()?.latest(latest);
        Ok(Self(seconds.map(duration).into_iter().fold(remote, scenelog::Remote::interval)))
    }

    #[getter]
    fn url(&self) -> &str {
        self.0.url()
    }

    /// Runs one round, which fails after `seconds`.
    fn sync<'py>(&self, py: Python<'py>, store: &Store, seconds: f64) -> Output<'py> {
        store.check_open()?;
        let (store, start, most) = (store.store()?, Instant::now(), duration(seconds));
        let synced = stoppable(py, |must_stop| {
            store.sync_with(&self.0, |_| match must_stop.load(Relaxed) || start.elapsed() > most {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            })
        });
        synced?.to_python(py)
    }
}

#[pyclass(frozen, module = "scenelog._native")]
pub struct Syncer {
    /// `None` once it has ended.
    running: Mutex<Option<scenelog::Syncer>>,
    /// The process that started it. A forked child lacks its threads, and must not wait for them.
    process: u32,
}

impl Syncer {
    fn running(&self) -> Option<MutexGuard<'_, Option<scenelog::Syncer>>> {
        let is_ours = self.process == std::process::id();
        is_ours.then(|| self.running.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn take(&self) -> Option<scenelog::Syncer> {
        self.running()?.take()
    }
}

#[pymethods]
impl Syncer {
    #[new]
    fn new(py: Python<'_>, store: &Store, remote: &Remote) -> PyResult<Self> {
        store.keep_from_children();
        let store = store.store()?;
        let running = Mutex::new(Some(without_gil(py, || store.keep_synced(&remote.0))?));
        Ok(Self { running, process: std::process::id() })
    }

    /// Whether its last round failed, and whether it has found a divergence.
    fn problems(&self) -> (bool, bool) {
        let of = |syncer: &scenelog::Syncer| {
            (syncer.error().is_some(), !syncer.totals().divergences.is_empty())
        };
        self.running().and_then(|running| running.as_ref().map(of)).unwrap_or_default()
    }

    /// Ends it with a last round, and returns the totals. `None` if it had ended.
    fn finish<'py>(&self, py: Python<'py>, seconds: f64) -> Output<'py> {
        let finish =
            |syncer: scenelog::Syncer| interruptible(py, move || syncer.finish(duration(seconds)));
        self.take().map(finish).transpose()?.to_python(py)
    }

    /// Ends it without a last round.
    fn stop(&self, py: Python<'_>) {
        let syncer = self.take();
        py.detach(|| drop(syncer));
    }
}

impl Drop for Syncer {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(std::mem::take(&mut self.running));
        }
    }
}
