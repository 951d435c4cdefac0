//! Runs the async client on threads of its own, for a store that is not async. The caller waits on a plain
//! channel, so it may be inside another runtime, and can give up at any time.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;

use super::address::Address;
use super::bucket::Bucket;
use super::failure::transient;
use crate::error::{Error, Result};

/// How often a caller that waits may give up.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A remote, and the threads that talk to it.
pub(crate) struct Network {
    pub(crate) bucket: Arc<Bucket>,
    handle: Handle,
    runtime: Option<Runtime>,
}

/// Work that is under way. Dropping this cancels it.
pub(crate) struct Task<T> {
    outcome: Receiver<Result<T>>,
    work: AbortHandle,
}

impl Network {
    pub(crate) fn new(address: &Address) -> Result<Self> {
        let bucket = Arc::new(Bucket::new(address)?);
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).thread_name("scenelog-net").enable_all().build();
        let runtime = runtime.map_err(|error| transient(&address.url, error))?;
        Ok(Self { bucket, handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    pub(crate) fn start<T, F>(&self, work: impl FnOnce(Arc<Bucket>) -> F) -> Task<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let ((done, outcome), work) = (channel(), work(self.bucket.clone()));
        let work = self.handle.spawn(async move { drop(done.send(work.await)) });
        Task { outcome, work: work.abort_handle() }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // A plain drop would wait for a folder that hangs, and panic inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl<T> Task<T> {
    /// Calls `poll` while it waits, and gives up if that fails.
    pub(crate) fn wait(self, mut poll: impl FnMut() -> Result<()>) -> Result<T> {
        loop {
            poll()?;
            match self.outcome.recv_timeout(POLL_INTERVAL) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Panicked),
            }
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.work.abort();
    }
}
