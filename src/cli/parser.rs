//! Parses messages on a thread of its own, while the ones before are being stored.

use std::io::{self, Read};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, mem, thread};

use crate::{Error, Message, MessageReader};

/// The parser pauses once this much waits. That bounds memory, and the size of a commit.
const MAX_MESSAGES: usize = 16_384;
const MAX_BYTES: u64 = 4 << 20;

/// Where a message stands in the input.
#[derive(Clone, Copy, PartialEq)]
pub enum Location {
    Line(u64),
    /// MessagePack has no lines.
    Ordinal(u64),
}

impl Location {
    pub fn plus(self, count: u64) -> Self {
        match self {
            Self::Line(line) => Self::Line(line + count),
            Self::Ordinal(ordinal) => Self::Ordinal(ordinal + count),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Ordinal(ordinal) => write!(f, "item {ordinal}"),
        }
    }
}

/// All that has been parsed since the last batch.
#[derive(Default)]
pub struct Batch {
    pub messages: Vec<(Message, Location)>,
    /// How much input it took.
    pub bytes: u64,
    /// How the input ends after these messages, if it does.
    pub end: Option<Result<(), Error>>,
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.messages.len() >= MAX_MESSAGES || self.bytes >= MAX_BYTES
    }

    pub fn extend(&mut self, mut next: Self) {
        self.messages.append(&mut next.messages);
        (self.bytes, self.end) = (self.bytes + next.bytes, next.end);
    }
}

#[derive(Default)]
struct Queue {
    waiting: Batch,
    /// One side has gone, and the other must not wait for it.
    broken: bool,
}

/// A handle to the queue. The parser's thread has one, and the command the other.
pub struct Parser(Arc<(Mutex<Queue>, Condvar)>);

impl Parser {
    /// The thread is never joined, because it may be waiting for input that does not come.
    pub fn start(stream: impl Read + Send + 'static) -> io::Result<Self> {
        let parser = Self(Arc::default());
        let other = Self(parser.0.clone());
        thread::Builder::new().name("parser".into()).spawn(move || other.parse(stream))?;
        Ok(parser)
    }

    /// Waits for one message or the end, and takes all that is ready. `None` if the parser died.
    pub fn take(&self) -> Option<Batch> {
        self.take_within(Duration::MAX)
    }

    /// As `take`, but also `None` if the time runs out.
    pub fn take_within(&self, timeout: Duration) -> Option<Batch> {
        let is_ready = |batch: &Batch| !batch.messages.is_empty() || batch.end.is_some();
        let batch = mem::take(&mut self.wait_within(timeout, is_ready).waiting);
        self.0.1.notify_all();
        is_ready(&batch).then_some(batch)
    }

    fn parse(&self, stream: impl Read) {
        let mut reader = MessageReader::new(stream);
        let (mut parsed, mut count, mut bytes_read) = (Vec::new(), 0, 0);
        loop {
            let end = match reader.next() {
                Some(Ok(message)) => {
                    count += 1;
                    parsed.push((
                        message,
                        reader.line().map_or(Location::Ordinal(count), Location::Line),
                    ));
                    if parsed.len() < MAX_MESSAGES && reader.is_ready() {
                        continue;
                    }
                    None
                }
                Some(Err(error)) => Some(Err(error)),
                None => Some(Ok(())),
            };
            let ended = end.is_some();
            let mut queue = self.wait_until(|_| true);
            queue.waiting.messages.append(&mut parsed);
            queue.waiting.bytes += reader.bytes_read() - bytes_read;
            queue.waiting.end = end;
            drop(queue);
            self.0.1.notify_all();
            bytes_read = reader.bytes_read();
            if ended || self.wait_until(|batch| !batch.is_full()).broken {
                return;
            }
        }
    }

    fn wait_until(&self, holds: impl Fn(&Batch) -> bool) -> MutexGuard<'_, Queue> {
        self.wait_within(Duration::MAX, holds)
    }

    fn wait_within(&self, most: Duration, holds: impl Fn(&Batch) -> bool) -> MutexGuard<'_, Queue> {
        let (queue, changed) = &*self.0;
        let queue = queue.lock().unwrap_or_else(PoisonError::into_inner);
        let queue = changed
            .wait_timeout_while(queue, most, |queue| !queue.broken && !holds(&queue.waiting));
        queue.unwrap_or_else(PoisonError::into_inner).0
    }
}

impl Drop for Parser {
    fn drop(&mut self) {
        self.wait_until(|_| true).broken = true;
        self.0.1.notify_all();
    }
}
