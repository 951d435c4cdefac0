//! Starts the background threads, and closes the store. One thread commits deferred writes and
//! seals an idle journal. The other runs maintenance when the schedule says so.

use std::sync::Arc;
use std::thread::JoinHandle;

use super::Engine;
use super::admit::Request;
use super::guards::Maintenance;
use super::queue::BackgroundTask;
use super::warnings::Topic;
use crate::error::{Error, Result};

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
    if !engine.options.background && !engine.maintenance.is_locked() && engine.schedule.is_due() {
        maintain_or_warn(engine, maintain);
    }
}

/// The background threads of an open store.
#[derive(Default)]
pub(crate) struct Threads(Vec<JoinHandle<()>>);

impl Threads {
    /// Starts no threads if the store is read-only, or `Options::background` is off.
    pub(crate) fn start(&mut self, engine: &Arc<Engine>, maintain: Maintain) -> Result<()> {
        if !engine.options.background || engine.options.read_only {
            return Ok(());
        }
        self.spawn("scenelog-commit", engine, |engine| {
            while let Some(task) = engine.queue.next_task() {
                match task {
                    BackgroundTask::Lead => engine.lead(),
                    // The next write reports a failure.
                    BackgroundTask::Seal => _ = engine.seal(),
                }
            }
        })?;
        self.spawn("scenelog-checkpoint", engine, move |engine| {
            while engine.schedule.wait_until_due() {
                maintain_or_warn(engine, maintain);
            }
        })
    }

    fn spawn(
        &mut self,
        name: &str,
        engine: &Arc<Engine>,
        job: impl FnOnce(&Engine) + Send + 'static,
    ) -> Result<()> {
        let own = engine.clone();
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            // A thread that died would otherwise leave callers waiting for its work.
            let _ = own.catch_panic(|| {
                job(&own);
                Ok(())
            });
        });
        self.0.push(thread.map_err(|error| Error::io(engine.folder.path(), error))?);
        Ok(())
    }

    /// Drains the queue, ends the threads, runs `last_checkpoint` if the journal is worth one, and
    /// closes the files. Returns the first error.
    pub(crate) fn close(self, engine: &Engine, last_checkpoint: Maintain) -> Result<()> {
        let writable = !engine.options.read_only;
        engine.queue.refuse(Error::Closed);
        engine.reading.lock().take();
        let drained = if writable { engine.submit(Request::Barrier).map(drop) } else { Ok(()) };
        engine.queue.stop();
        engine.schedule.stop();
        // A subscriber's waker can drop the last handle on one of these threads.
        let others = self.0.into_iter().filter(|t| t.thread().id() != std::thread::current().id());
        others.for_each(|thread| drop(thread.join()));

        let due = writable
            && !engine.in_memory
            && (engine.schedule.is_due_at_close() || engine.lacks_files().unwrap_or(true));
        let checkpointed = if due { engine.maintain(last_checkpoint) } else { Ok(()) };
        let mut sound = Ok(());
        let closed = engine.maintain(|maintenance| {
            let mut writer = maintenance.writer();
            if writable {
                sound = writer.check_files();
            }
            writer.close()
        });
        drained.and(sound).and(engine.take_refused()).and(checkpointed).and(closed)
    }
}
