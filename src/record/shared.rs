//! What the recorder and its two threads share: two queues, and the status.

use std::sync::mpsc::Sender;

use super::queue::Queue;
use super::status::Status;
use crate::{CommitOptions, Operation, SceneGraph};

/// Milliseconds since the Unix epoch.
pub(super) type Timestamp = f64;

/// The bytes of a WebSocket frame, in whatever holds them, so that they need no copy.
type Frame = Box<dyn AsRef<[u8]> + Send>;

/// Work for the tracker. Connections are numbered in the order that they begin.
pub enum Command {
    /// Replaces the graph and the frame that the recorder was made with. It must come before the
    /// first connection.
    StartFrom(SceneGraph, Option<Vec<u8>>),
    /// With a sender, the new page is restored: any frame that it needs is sent there.
    Begin(u64, Option<Sender<Vec<u8>>>),
    /// The app has sent this frame to the page.
    Sent(u64, Frame),
    Received(u64, Frame),
    End(u64),
    Mark(String),
    Flush(u64),
    /// The writer's queue has room again.
    Room,
}

/// Work for the writer.
pub(super) enum Job {
    Commit(Vec<Operation>, CommitOptions),
    Mark(String, CommitOptions),
    /// Reports this ticket once all before it is durable.
    Flush(u64),
}

pub(super) struct Shared {
    pub(super) commands: Queue<(Timestamp, Command)>,
    pub(super) jobs: Queue<Job>,
    /// The bound on `jobs`. It is above 0.
    pub(super) queue_bytes: usize,
    pub(super) status: Status,
}

impl Shared {
    /// Whether merging can end, with `bytes` of jobs waiting.
    pub(super) fn has_room(&self, bytes: usize) -> bool {
        bytes <= self.queue_bytes / 2
    }

    /// Ends the recording, and wakes everyone who waits for either thread.
    pub(super) fn end(&self, cause: &str, warns: bool) {
        self.status.end(cause, warns);
        self.commands.close();
        self.jobs.close();
    }
}
