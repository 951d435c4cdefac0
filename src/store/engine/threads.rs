//! Who does the engine's work: its callers, and two background threads.

use std::sync::Arc;
use std::thread::JoinHandle;

use super::Engine;
use super::admit::{Outcome, Request};
use super::queue::{Chore, Turn};
use crate::error::{Error, Result};
use crate::storage::files::journal::Journal;
use crate::store::maintenance::checkpoint;
use crate::store::maintenance::prune;

/// Queues a request, and returns its outcome once that is durable.
pub(crate) fn submit(engine: &Engine, request: Request) -> Result<Outcome> {
    let turns = engine.queue.push(request)?;
    loop {
        // The leader leaves without an answer only if it panicked.
        match turns.recv().map_err(|_| Error::Closed)? {
            Turn::Done(outcome) => return outcome,
            Turn::Lead => {
                engine.lead();
                let is_ours = !engine.options.background && !engine.maintenance.is_locked();
                if is_ours && engine.schedule.is_due() {
                    // The commit stands. `Info` shows the failure.
                    let _ = maintain(engine, false);
                }
            }
        }
    }
}

/// Checkpoints, and then prunes as the options ask.
pub(crate) fn maintain(engine: &Engine, closing: bool) -> Result<()> {
    let _maintenance = engine.maintenance.lock();
    engine.writer.lock().check()?;
    let retain = || engine.options.retention.map_or(Ok(()), |keep| prune::retain(engine, keep));
    let result = checkpoint::run(engine, closing).and_then(|()| retain());
    engine.schedule.report(&result);
    result
}

fn commit_deferred(engine: &Engine) {
    loop {
        match engine.queue.next_chore() {
            Chore::Lead => engine.lead(),
            // The next write reports a failure.
            Chore::Idle => _ = engine.seal(),
            Chore::Stop => return,
        }
    }
}

fn checkpoint_on_schedule(engine: &Engine) {
    while engine.schedule.wait_until_due() {
        if maintain(engine, false).is_err() && engine.writer.lock().refusal.is_some() {
            engine.schedule.stop();
        }
    }
}

/// The background threads of an open store.
#[derive(Default)]
pub(crate) struct Threads(Vec<JoinHandle<()>>);

impl Threads {
    pub(crate) fn start(&mut self, engine: &Arc<Engine>) -> Result<()> {
        let jobs: [fn(&Engine); 2] = [commit_deferred, checkpoint_on_schedule];
        for (name, job) in ["scenelog-commit", "scenelog-checkpoint"].into_iter().zip(jobs) {
            let own = engine.clone();
            let thread = std::thread::Builder::new().name(name.into()).spawn(move || job(&own));
            self.0.push(thread.map_err(|error| Error::io(engine.folder.path(), error))?);
        }
        Ok(())
    }

    /// Drains the queue, ends the threads and closes the files. Returns the first error.
    pub(crate) fn close(self, engine: &Engine) -> Result<()> {
        let writable = !engine.options.read_only;
        engine.queue.refuse(Error::Closed);
        let drained = if writable { submit(engine, Request::Barrier).map(drop) } else { Ok(()) };
        engine.queue.stop();
        engine.schedule.stop();
        // A subscriber's waker can drop the last handle on one of these threads.
        let others = self.0.into_iter().filter(|t| t.thread().id() != std::thread::current().id());
        others.for_each(|thread| drop(thread.join()));
        let due = writable && !engine.in_memory && engine.schedule.is_due_at_close();
        let checkpointed = if due { maintain(engine, true) } else { Ok(()) };

        let _maintenance = engine.maintenance.lock();
        let mut writer = engine.writer.lock();
        let sound = if writable { writer.check() } else { Ok(()) };
        engine.refuse(&mut writer, Error::Closed);
        // History first: the journal's lock keeps the next writer out until both are closed.
        let history = engine.head().log.archive.close();
        let journal = writer.journal.take().map_or(Ok(()), Journal::close);
        engine.end_subscriptions();
        drained
            .and(sound)
            .and(engine.queue.take_refused())
            .and(checkpointed)
            .and(history)
            .and(journal)
    }
}
