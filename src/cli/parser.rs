//! Parses messages on a thread of its own, while the ones before are being stored.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, mem, thread};

use super::failure::{Failure, Outcome};
use crate::platform::locks::{Condvar, Mutex, MutexGuard};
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
    /// Whether one side has gone, so that the other must not wait for it.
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

    /// Waits for one message or the end, and takes all that is ready.
    pub fn take(&self) -> Outcome<Batch> {
        let mut forever = Duration::MAX;
        self.take_within(&mut forever)
            .ok_or_else(|| Failure::new("the parser stopped unexpectedly"))
    }

    /// As `take`, or `None` if `wait_left` runs out. The time that it waits is taken off that.
    pub fn take_within(&self, wait_left: &mut Duration) -> Option<Batch> {
        let start = Instant::now();
        let is_ready = |batch: &Batch| !batch.messages.is_empty() || batch.end.is_some();
        let batch = mem::take(&mut self.wait(*wait_left, is_ready).waiting);
        self.0.1.notify_all();
        *wait_left = wait_left.saturating_sub(start.elapsed());
        is_ready(&batch).then_some(batch)
    }

    fn parse(&self, stream: impl Read) {
        let mut reader = MessageReader::new(stream);
        let (mut parsed, mut count, mut bytes_read) = (Vec::new(), 0, 0);
        loop {
            let end = match reader.next() {
                Some(Ok(message)) => {
                    count += 1;
                    let at = reader.line().map_or(Location::Ordinal(count), Location::Line);
                    parsed.push((message, at));
                    if parsed.len() < MAX_MESSAGES && reader.is_ready() {
                        continue;
                    }
                    None
                }
                Some(Err(error)) => Some(Err(error)),
                None => Some(Ok(())),
            };
            let ended = end.is_some();
            let mut queue = self.0.0.lock();
            queue.waiting.messages.append(&mut parsed);
            queue.waiting.bytes += reader.bytes_read() - bytes_read;
            queue.waiting.end = end;
            drop(queue);
            self.0.1.notify_all();
            bytes_read = reader.bytes_read();
            if ended || self.wait(Duration::MAX, |batch| !batch.is_full()).broken {
                return;
            }
        }
    }

    fn wait(&self, timeout: Duration, until: impl Fn(&Batch) -> bool) -> MutexGuard<'_, Queue> {
        let (queue, changed) = &*self.0;
        changed.wait_while(queue.lock(), timeout, |queue| !queue.broken && !until(&queue.waiting))
    }
}

impl Drop for Parser {
    fn drop(&mut self) {
        self.0.0.lock().broken = true;
        self.0.1.notify_all();
    }
}
