//! A store, with the one session that a `GraphStore` edits through.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pyo3::prelude::*;
use scenelog::{Logger, Receipt, Session};

use super::wait::{interruptible, without_gil};
use crate::errors::{OrRaise, raise, warn};
use crate::input::arrays::Arrays;
use crate::input::reader::Reader;
use crate::originals::Originals;

#[pyclass(frozen, module = "scenelog._native")]
pub struct Store {
    /// This is `None` only while dropping.
    open: Option<Open>,
    /// The process that has the store's files or its sync, if it has either.
    process: OnceLock<u32>,
    pub closed: AtomicBool,
    pub arrays: Arrays,
    pub originals: Originals,
}

struct Open {
    store: scenelog::Store,
    /// This is never waited for with the GIL held, and never held while Python code runs.
    session: Mutex<Session>,
    logger: Arc<Logger>,
    /// The receipts of the deferred commits that have become durable.
    receipts: Mutex<Receiver<Receipt>>,
}

impl Store {
    pub fn new(
        store: scenelog::Store,
        session_id: Option<&str>,
        on_disk: bool,
        arrays: Arrays,
    ) -> PyResult<Self> {
        let session = session_id.map_or_else(|| store.local_session("run"), |id| store.session(id));
        let mut session = session.or_raise()?.by_thread();
        let logger = session.logger();
        let (receipts, session) = (Mutex::new(session.deferred_receipts()), Mutex::new(session));
        let process = if on_disk { std::process::id().into() } else { OnceLock::new() };
        let closed = AtomicBool::new(false);
        let open = Some(Open { store, session, logger, receipts });
        Ok(Self { open, process, closed, arrays, originals: Originals::default() })
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader::new(&self.arrays)
    }

    /// A forked child shares the files but not the threads, so its writes would damage the store.
    pub fn forked(&self) -> bool {
        self.process.get().is_some_and(|process| *process != std::process::id())
    }

    /// Treats a store in memory like one on disk, since a thread may hold its locks at a fork.
    pub fn keep_from_children(&self) {
        self.process.get_or_init(std::process::id);
    }

    fn open(&self) -> PyResult<&Open> {
        let cause = "the store was opened before this process was forked, and only a read-only one \
                     works without its parent's threads; open it again here, with a session id of \
                     its own or none";
        let open = self.open.as_ref().filter(|_| !self.forked());
        open.ok_or_else(|| raise("ClosedError", (cause,)))
    }

    pub fn store(&self) -> PyResult<&scenelog::Store> {
        Ok(&self.open()?.store)
    }

    pub fn logger(&self) -> PyResult<&Logger> {
        self.open().map(|open| &*open.logger)
    }

    pub fn take_receipts(&self) -> PyResult<Vec<Receipt>> {
        let receipts = self.open()?.receipts.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(receipts.try_iter().collect())
    }

    /// Runs `work`, which may wait for the disk.
    pub fn on_store<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&scenelog::Store) -> scenelog::Result<T> + Send,
    ) -> PyResult<T> {
        let store = self.store()?;
        without_gil(py, || work(store))
    }

    /// Runs `work`, which may read any amount of history.
    pub fn on_history<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&scenelog::Store) -> scenelog::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        self.check_open()?;
        let store = self.store()?.clone();
        let read = interruptible(py, move || work(&store))?;
        self.pass_on_warnings(py).map(|()| read)
    }

    pub fn pass_on_warnings(&self, py: Python<'_>) -> PyResult<()> {
        self.store()?.take_warnings().iter().try_for_each(|text| warn(py, text))
    }

    /// Runs `work`, which may wait for the disk.
    pub fn on_session<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Session) -> scenelog::Result<T> + Send,
    ) -> PyResult<T> {
        let session = &self.open()?.session;
        without_gil(py, || work(&mut session.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Runs `work`, which is brief, with the GIL held if the session is free. Taking the GIL back
    /// from a busy thread would cost far more than the work.
    pub fn on_session_briefly<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Session) -> scenelog::Result<T> + Send,
    ) -> PyResult<T> {
        let Ok(mut session) = self.open()?.session.try_lock() else {
            return self.on_session(py, work);
        };
        let result = work(&mut session);
        drop(session);
        result.or_raise()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.forked() {
            std::mem::forget(self.open.take());
        }
    }
}
