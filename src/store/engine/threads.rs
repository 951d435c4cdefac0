//! Starts the background threads, and closes the store. One thread commits deferred writes and
//! seals an idle journal. Another runs maintenance when the schedule says so. The third is the
//! server's, for the other processes that write the store.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::Engine;
use super::guards::Maintenance;
use super::lag::Shown;
use super::queue::BackgroundTask;
use super::request::Request;
use super::warnings::Topic;
use crate::error::{Error, Result};
use crate::platform::locks::{Condvar, Mutex};

/// A checkpoint and its retention. It is passed in, since `maintenance` is built on the engine.
pub(crate) type Maintain = fn(&mut Maintenance) -> Result<()>;

/// No caller hears of a failure here, so it becomes a warning.
fn maintain_or_warn(engine: &Engine, maintain: Maintain) {
    if let Err(error) = engine.maintain(maintain)
        && engine.check_writable().is_ok()
    {
        let text = format!("a checkpoint failed, and is being retried; nothing is lost: {error}");
        engine.warnings.raise(Topic::Checkpoint, text);
    }
}

/// In a store without threads, runs any maintenance that is due on the caller's thread.
pub(crate) fn maintain_if_due(engine: &Engine, maintain: Maintain) {
    if !engine.options().background && !engine.maintenance.is_locked() && engine.schedule.is_due() {
        maintain_or_warn(engine, maintain);
    }
}

#[derive(Default)]
pub(super) struct ServerSignal {
    state: Mutex<ServerState>,
    changed: Condvar,
}

#[derive(Default)]
struct ServerState {
    is_woken: bool,
    is_stopping: bool,
}

impl Engine {
    /// Pauses the server's thread. Returns false once it is to end.
    pub(crate) fn pause_server(&self, pause: Duration) -> bool {
        let ServerSignal { state, changed } = &self.server_signal;
        let mut state = state.lock();
        state = changed.wait_while(state, pause, |state| !state.is_woken && !state.is_stopping);
        state.is_woken = false;
        !state.is_stopping
    }

    fn signal_server(&self, change: impl FnOnce(&mut ServerState)) {
        change(&mut self.server_signal.state.lock());
        self.server_signal.changed.notify_one();
    }

    pub(crate) fn stop_server(&self) {
        self.signal_server(|state| state.is_stopping = true);
    }

    pub(super) fn wake_server(&self) {
        self.signal_server(|state| state.is_woken = true);
    }
}

/// The background threads of an open store.
#[derive(Default)]
pub(crate) struct Threads {
    own: Vec<JoinHandle<()>>,
    server: Option<JoinHandle<()>>,
}

fn spawn(
    name: &str,
    engine: &Arc<Engine>,
    job: impl FnOnce(&Arc<Engine>) + Send + 'static,
) -> Result<JoinHandle<()>> {
    let own = engine.clone();
    let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
        // A thread that died would otherwise leave callers waiting for its work.
        let _ = own.catch_panic(|| {
            job(&own);
            Ok(())
        });
    });
    thread.map_err(|error| Error::io(engine.folder.path(), error))
}

fn join(threads: impl IntoIterator<Item = JoinHandle<()>>) {
    // A subscriber's waker can drop the last handle on one of these threads.
    let others = threads.into_iter().filter(|t| t.thread().id() != std::thread::current().id());
    others.for_each(|thread| drop(thread.join()));
}

impl Threads {
    /// Starts none if the store is read-only. Without `Options::background`, only `serve` may run.
    pub(crate) fn start(
        &mut self,
        engine: &Arc<Engine>,
        maintain: Maintain,
        serve: fn(&Arc<Engine>),
    ) -> Result<()> {
        if engine.is_client() || engine.ownership.lock().is_some() {
            self.server = Some(spawn("scenelog-server", engine, serve)?);
        }
        if !engine.options().background || engine.options().read_only {
            return Ok(());
        }
        self.own.push(spawn("scenelog-commit", engine, |engine| {
            while let Some(task) = engine.queue.next_task() {
                match task {
                    BackgroundTask::Lead => engine.lead(),
                    // The next write reports a failure.
                    BackgroundTask::Seal => _ = engine.seal(),
                }
            }
        })?);
        self.own.push(spawn("scenelog-checkpoint", engine, move |engine| {
            while engine.schedule.wait_until_due() {
                maintain_or_warn(engine, maintain);
            }
        })?);
        Ok(())
    }

    /// Drains the queue, ends the threads, runs `last_checkpoint` if the journal is worth one, and
    /// closes the files. Returns the first error.
    /// An owner serves its clients until only the closing is left.
    pub(crate) fn close(mut self, engine: &Engine, last_checkpoint: Maintain) -> Result<()> {
        let writable = !engine.options().read_only;
        engine.queue.refuse(Error::Closed);
        let drained = if writable { engine.submit(Request::Barrier).map(drop) } else { Ok(()) };
        let mut stop_server = || {
            engine.stop_server();
            join(self.server.take());
        };
        if engine.is_client() {
            stop_server();
        }
        engine.queue.stop();
        engine.schedule.stop();
        join(self.own);
        if drained.is_ok() {
            // The last graph stays readable.
            engine.show_own_writes(Shown::All);
        }
        engine.client.lock().take();
        engine.reading.lock().take();

        let due = writable
            && !engine.in_memory
            && !engine.is_client()
            && (engine.schedule.is_due_at_close() || engine.lacks_files().unwrap_or(true));
        let checkpointed = if due { engine.maintain(last_checkpoint) } else { Ok(()) };
        let mut sound = Ok(());
        let closed = engine.with_maintenance(|_| Ok(())).and_then(|()| {
            stop_server();
            engine.with_maintenance(|maintenance| {
                let mut writer = maintenance.writer();
                if writable {
                    sound = writer.check_files();
                }
                writer.close()
            })
        });
        drained.and(sound).and(engine.take_refused()).and(checkpointed).and(closed)
    }
}
