//! The calls that an app makes on its recording.

use std::collections::HashMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::options::Options;
use super::queue::Queue;
use super::shared::{Command, Shared};
use super::size::check_property;
use super::status::Status;
use super::tracker::Tracker;
use super::writer::Writer;
use crate::platform::locks::Mutex;
use crate::platform::wall_clock;
use crate::storage::io::claims::{Claim, Subject};
use crate::{Result, Session, Store, Value};

/// Past this, the event loop waits for the tracker, which needs only the processor.
const MAX_COMMAND_BYTES: usize = 64 << 20;
/// How long a restored page waits for the store to show its scene, which the app may read there.
const MAX_RESTORE_WAIT: Duration = Duration::from_millis(500);

/// Records what a vuer app and its pages send each other.
pub struct Recorder {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    flushes: AtomicU64,
    /// Where the frame that restores each connection's page will arrive.
    restores: Mutex<HashMap<u64, Receiver<Vec<u8>>>>,
    /// This is held while a page is open.
    scene: Mutex<Option<Claim>>,
}

impl Recorder {
    /// Starts both threads. `options.queue_bytes` must be above 0.
    pub fn new(session: Session, options: Options) -> io::Result<Self> {
        let (commands, jobs, status) = (Queue::new(), Queue::new(), Status::default());
        let shared = Arc::new(Shared { commands, jobs, options, status });
        let threads = Mutex::new(vec![
            spawn(&shared, "scenelog-pages", |shared| Tracker::new(shared).run())?,
            spawn(&shared, "scenelog-record", |shared| Writer::new(shared, session).run())?,
        ]);
        let (flushes, restores, scene) = Default::default();
        Ok(Self { shared, threads, flushes, restores, scene })
    }

    pub fn status(&self) -> &Status {
        &self.shared.status
    }

    /// Stamps and queues a command, without waiting. If the tracker is too far behind, this returns
    /// a function that waits for it, which a caller with a frame or a mark must run.
    pub fn submit(&self, command: Command) -> Option<impl FnOnce() + Send> {
        self.submit_at(command, None)
    }

    /// The same for what has waited since `time`.
    pub fn submit_at(&self, command: Command, time: Option<f64>) -> Option<impl FnOnce() + Send> {
        let bytes = match &command {
            Command::Sent(_, frame) | Command::Received(_, frame) => (**frame).as_ref().len(),
            Command::Mark(label) => label.len(),
            _ => 0,
        };
        // However large one frame is, it need not wait for itself.
        let (bound, commands) = (MAX_COMMAND_BYTES + bytes, &self.shared.commands);
        let queued = commands.push((time.unwrap_or_else(wall_clock::now), command), bytes);
        (queued > bound).then_some(move || commands.wait_until_within(bound))
    }

    /// Says that this recorder has a page open. False if another on this machine has said so.
    pub fn claim_scene(&self, store: &Store) -> Result<bool> {
        let mut scene = self.scene.lock();
        if scene.is_none() {
            *scene = store.0.engine.claims.take(Subject::Turn, "recorded scene")?.ok();
        }
        Ok(scene.is_some())
    }

    pub fn release_scene(&self) {
        *self.scene.lock() = None;
    }

    /// If it `is_late`, its frames since its socket `opened` are to follow with their own times.
    pub fn begin(&self, connection: u64, peer: String, opened: f64, restore: bool, is_late: bool) {
        let reply = restore.then(|| {
            let (reply, frame) = channel();
            self.restores.lock().insert(connection, frame);
            reply
        });
        self.submit_at(Command::Begin(connection, peer, opened, reply), is_late.then_some(opened));
    }

    /// Waits for the frame that restores a page which has begun. `None` if it needs none.
    pub fn restoring_frame(&self, connection: u64) -> Option<Vec<u8>> {
        let reply = self.restores.lock().remove(&connection)?;
        let frame = reply.recv().ok();
        self.status().wait_for_flush(self.start_flush(), MAX_RESTORE_WAIT);
        frame
    }

    pub fn end(&self, connection: u64) {
        self.restores.lock().remove(&connection);
        self.submit(Command::End(connection));
    }

    /// Stores a file that the scene named at `time`, and waits until it is durable, or the recording
    /// has ended. So only one is in memory, and none takes the room of events.
    pub fn store_file(&self, name: String, data: &[u8], time: f64) {
        let data = Value::Bytes(data.into());
        if let Err(why) = check_property(&data) {
            return self.status().warn(format!("the recording lacks the file {name:?}: {why}"));
        }
        self.submit(Command::File(name, data, time));
        self.status().wait_through_failures(self.start_flush());
    }

    /// Returns the ticket to give to `Status::wait_for_flush`.
    pub fn start_flush(&self) -> u64 {
        let ticket = self.flushes.fetch_add(1, Relaxed) + 1;
        self.submit(Command::Flush(ticket));
        ticket
    }

    /// Ends both threads, and drops what is not written.
    pub fn stop(&self) {
        self.shared.end("the recorder is closed", false);
        let threads = std::mem::take(&mut *self.threads.lock());
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

fn spawn(
    shared: &Arc<Shared>,
    name: &str,
    work: impl FnOnce(&Shared) + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let own = shared.clone();
    let spawned = thread::Builder::new().name(name.into()).spawn(move || {
        let _ = catch_unwind(AssertUnwindSafe(|| work(&own)));
        // Only the first cause counts, and any other end has already given its own.
        own.end("scenelog panicked, which is a bug in it", true);
    });
    spawned.inspect_err(|_| shared.end("a thread could not be started", false))
}
