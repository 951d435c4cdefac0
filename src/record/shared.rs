//! What the recorder and its two threads share: two queues, and the status.

use std::sync::mpsc::Sender;

use super::clock::Timestamp;
use super::options::Options;
use super::queue::Queue;
use super::status::Status;
use crate::{CommitOptions, Operation, SceneGraph, Value};

/// The bytes of a WebSocket frame, in whatever holds them, so that they need no copy.
pub(super) type Frame = Box<dyn AsRef<[u8]> + Send>;

/// Work for the tracker. Connections are numbered in the order that they begin.
pub enum Command {
    /// The stored graph, and the frame that restores its scene. It must come once, before the first
    /// connection.
    StartFrom(SceneGraph, Option<Vec<u8>>),
    /// The text tells the page's device from others, and the time is when its socket opened. With a
    /// sender, the new page is restored: any frame that it needs is sent there.
    Begin(u64, String, Timestamp, Option<Sender<Vec<u8>>>),
    /// The app has sent this frame to the page.
    Sent(u64, Frame),
    Received(u64, Frame),
    End(u64),
    EndAll,
    Mark(String),
    /// A file's name and bytes, and when the scene named it.
    File(String, Value, Timestamp),
    Flush(u64),
    /// The writer's queue has room again.
    Room,
}

/// Work for the writer.
pub(super) enum Job {
    StartFrom(SceneGraph, Timestamp),
    Commit(Vec<Operation>, CommitOptions, Timestamp),
    Mark(String, CommitOptions),
    /// Reports this ticket once all before it is durable.
    Flush(u64),
}

pub(super) fn options(timestamp: Timestamp) -> CommitOptions {
    CommitOptions::new().timestamp(timestamp).outbox(false)
}

pub(super) struct Shared {
    pub(super) commands: Queue<(Timestamp, Command)>,
    pub(super) jobs: Queue<Job>,
    pub(super) options: Options,
    pub(super) status: Status,
}

impl Shared {
    /// Whether merging can end, with `bytes` of jobs waiting.
    pub(super) fn has_room(&self, bytes: usize) -> bool {
        bytes <= self.options.queue_bytes / 2
    }

    /// Ends the recording, and wakes everyone who waits for either thread.
    pub(super) fn end(&self, cause: &str, warns: bool) {
        self.status.end(cause, warns);
        self.commands.close();
        self.jobs.close();
    }
}
