//! Threads that compress chunks, and give them back in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SendError, Sender, SyncSender, channel, sync_channel};
use std::thread::{self, JoinHandle};

use super::chunk::{Chunk, Compressed, Scratch};
use crate::platform::locks::Mutex;
use crate::platform::parallel::cores;
use crate::{Error, Result};

/// Enough that no thread waits while another is slow with one.
const CHUNKS_PER_THREAD: usize = 3;

type Job = (Chunk, SyncSender<Result<Compressed>>);

pub(super) struct Compressors {
    /// `None` only while this is dropped.
    jobs: Option<Sender<Job>>,
    results: VecDeque<Receiver<Result<Compressed>>>,
    threads: Vec<JoinHandle<()>>,
}

fn run((chunk, result): Job, scratch: &mut Scratch) {
    // After an error, nobody waits for it.
    let _ = result.send(chunk.compress(scratch));
}

impl Compressors {
    pub(super) fn start() -> Self {
        let (jobs, queue) = channel();
        let queue = Arc::new(Mutex::new(queue));
        let spawn = |queue: Arc<Mutex<Receiver<Job>>>| {
            thread::Builder::new().name("mcap".into()).spawn(move || {
                let mut scratch = Scratch::default();
                let jobs = std::iter::from_fn(|| queue.lock().recv().ok());
                jobs.for_each(|job| run(job, &mut scratch));
            })
        };
        let threads = (0..cores()).filter_map(|_| spawn(queue.clone()).ok()).collect();
        Self { jobs: Some(jobs), results: VecDeque::new(), threads }
    }

    /// Whether a chunk should be taken before another is given, so that memory stays bounded.
    pub(super) fn are_busy(&self) -> bool {
        self.results.len() >= CHUNKS_PER_THREAD * self.threads.len()
    }

    /// Where no thread can be had, the work is done on the caller's.
    pub(super) fn give(&mut self, chunk: Chunk) {
        let (result, receiver) = sync_channel(1);
        self.results.push_back(receiver);
        if let Some(jobs) = &self.jobs
            && let Err(SendError(job)) = jobs.send((chunk, result))
        {
            run(job, &mut Scratch::default());
        }
    }

    /// Waits for the oldest chunk.
    pub(super) fn take(&mut self) -> Option<Result<Compressed>> {
        Some(self.results.pop_front()?.recv().unwrap_or(Err(Error::Panicked)))
    }
}

impl Drop for Compressors {
    fn drop(&mut self) {
        self.jobs = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
