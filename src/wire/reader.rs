//! Reads messages from a stream.

use std::fmt;
use std::io::Read;
use std::iter::FusedIterator;

use super::boundary::EndFinder;
use super::decode::{Decoder, state_is_no_message};
use super::fast_path;
use super::input::Input;
use super::json::JsonSource;
use super::msgpack::{Head, MsgpackSource};
use super::source::{Parsed, Source};
use crate::collections::Str;
use crate::error::{Malformed, Result};
use crate::message::Message;
use crate::scene::JournalEntry;

/// Reads messages from a file, a pipe or a socket, each as soon as it has arrived.
///
/// The input's form is detected: JSON Lines, a JSON array or objects one after another, in UTF-8 or
/// UTF-16; or a MessagePack stream or array. Journal entries give their messages. The reader
/// buffers by itself, and ends after its first error. It gives up on a message at 400 MiB of JSON
/// or 128 MiB of MessagePack, unknown fields included, and after 64 MiB of white space.
///
/// ```
/// use scenelog::MessageReader;
///
/// let input = r#"
///     {"id": "a:1", "sessionId": "a", "clock": {"a": 1}, "lamportTime": 1, "timestamp": 0,
///      "ops": [{"key": "cube", "otype": "node.insert", "tag": "Box"}]}
/// "#;
/// let mut reader = MessageReader::new(input.as_bytes());
/// assert_eq!(reader.next().unwrap()?.id(), "a:1");
/// assert_eq!(reader.line(), Some(2));
/// assert!(reader.next().is_none());
/// # Ok::<(), scenelog::Error>(())
/// ```
pub struct MessageReader<R> {
    input: Input<R>,
    array: ArrayState,
    /// Set while a message has arrived in part.
    end_finder: Option<EndFinder>,
    /// What `is_ready` decoded, for `next` to return.
    peeked: Option<Parsed<Located>>,
    line: Option<u64>,
    /// How many messages have been decoded.
    count: u64,
    /// The id and line of each entry that came with a `deletedAt`.
    flagged_undone: Vec<(Str, Option<u64>)>,
    /// The targets of every `meta.undo`.
    undo_targets: foldhash::HashSet<Str>,
    finished: bool,
}

/// A message, and the line that it starts on.
type Located = (Message, Option<u64>);

/// The outcome of decoding from the start of the buffer.
struct Attempt {
    entry: Parsed<JournalEntry>,
    /// How many bytes were read.
    len: usize,
    /// Whether they began like a graph, a snapshot or a client's state.
    saw_state: bool,
}

/// Where the reader stands in an array of messages, if the input has one.
#[derive(Clone, Copy, PartialEq)]
enum ArrayState {
    Outside,
    Opened,
    AfterItem,
    AfterComma,
    /// In a MessagePack array, with this many items to come.
    Counted(u64),
}

impl<R: Read> MessageReader<R> {
    /// Reads nothing until it is asked for a message.
    pub fn new(reader: R) -> Self {
        Self {
            input: Input::new(reader),
            array: ArrayState::Outside,
            end_finder: None,
            peeked: None,
            line: None,
            count: 0,
            flagged_undone: Vec::new(),
            undo_targets: foldhash::HashSet::default(),
            finished: false,
        }
    }

    /// The line, counted from 1, on which the message last returned starts. MessagePack has none.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    /// How many bytes have been taken from the stream, those that are still buffered included.
    pub fn bytes_read(&self) -> u64 {
        self.input.bytes_read
    }

    /// Whether `next` has a message, or an error, to return without reading. This never waits, so
    /// a caller can gather what is ready into one batch.
    pub fn is_ready(&mut self) -> bool {
        if self.peeked.is_none() && !self.finished {
            self.peeked = self.poll();
        }
        self.peeked.is_some()
    }

    /// The next message, if the buffer holds all of it.
    fn poll(&mut self) -> Option<Parsed<Located>> {
        let entry = self.decode_next().map_err(|fault| self.locate(fault));
        entry.transpose()
    }

    fn decode_next(&mut self) -> Parsed<Option<Located>> {
        if self.end_finder.is_none() {
            if !self.skip_to_message()? {
                return self.check_end().map(|()| None);
            }
            // Nearly every message is whole in the buffer, and needs no search for its end.
            if let Some((message, len)) = fast_path::message(self.input.bytes()) {
                self.input.consume_within_line(len);
                return Ok(Some(self.note_read(message, self.input.line())));
            }
            if let Attempt { entry: Ok(entry), len, .. } = self.decode(usize::MAX) {
                return Ok(Some(self.accept(entry, len)));
            }
        }
        let end_finder =
            self.end_finder.get_or_insert_with(|| EndFinder::new(self.input.line().is_some()));
        let len = match end_finder.advance(self.input.bytes(), true) {
            Ok(Some(len)) => len,
            Ok(None) if self.input.ended => usize::MAX,
            Ok(None) => return Ok(None),
            Err(fault) => {
                // Its start is decoded only to name the message, or to say that it is none.
                let Attempt { entry: start, saw_state, .. } = self.decode(1 << 16);
                return Err(match start.as_ref().err().and_then(Malformed::message_id) {
                    Some(id) => fault.in_message(id),
                    None if saw_state => state_is_no_message(),
                    None => fault,
                });
            }
        };
        self.end_finder = None;
        let Attempt { entry, len, .. } = self.decode(len);
        Ok(Some(self.accept(entry?, len)))
    }

    /// Decodes from at most `limit` bytes.
    fn decode(&self, limit: usize) -> Attempt {
        fn run(source: impl Source) -> Attempt {
            let mut decoder = Decoder::new(source);
            let entry = decoder.entry();
            Attempt { entry, len: decoder.source.position(), saw_state: decoder.saw_state }
        }
        let bytes = self.input.bytes();
        let bytes = bytes.get(..limit).unwrap_or(bytes);
        match self.input.line() {
            Some(line) => run(JsonSource::new(bytes, line)),
            None => run(MsgpackSource::new(bytes)),
        }
    }

    fn accept(&mut self, entry: JournalEntry, len: usize) -> Located {
        let (message, line) = (entry.message, self.input.line());
        self.input.consume(len);
        if entry.deleted_at.is_some() {
            self.flagged_undone.push((message.id().into(), line));
        }
        self.note_read(message, line)
    }

    /// Notes that a message has been consumed.
    fn note_read(&mut self, message: Message, line: Option<u64>) -> Located {
        self.count += 1;
        self.array = match self.array {
            ArrayState::Outside | ArrayState::Counted(1) => ArrayState::Outside,
            ArrayState::Counted(left) => ArrayState::Counted(left - 1),
            _ => ArrayState::AfterItem,
        };
        let undos = message.metas().filter(|meta| meta.is_undo);
        self.undo_targets.extend(undos.map(|meta| meta.target.into()));
        (message, line)
    }

    /// Moves to the start of the next message, and returns whether that has arrived.
    fn skip_to_message(&mut self) -> Parsed<bool> {
        while let Some(byte) = self.input.peek()? {
            let (array, len) = match (self.array, byte) {
                _ if self.input.line().is_none() => {
                    let mut rest = self.input.bytes();
                    let head = Head::take(&mut rest);
                    let len = self.input.bytes().len() - rest.len();
                    match (self.array, head) {
                        (_, None) => return Ok(self.input.ended),
                        (ArrayState::Outside, Some(Head::Array(0))) => (ArrayState::Outside, len),
                        (ArrayState::Outside, Some(Head::Array(items))) => {
                            (ArrayState::Counted(items), len)
                        }
                        // The extension may be a record of msgpackr, which the decoder explains.
                        (_, Some(Head::Map(_) | Head::Ext(2))) => return Ok(true),
                        _ => return Err(self.not_a_message("a message")),
                    }
                }
                (ArrayState::Outside, b'[') => (ArrayState::Opened, 1),
                (ArrayState::Opened | ArrayState::AfterItem, b']') => (ArrayState::Outside, 1),
                (ArrayState::AfterItem, b',') => (ArrayState::AfterComma, 1),
                (ArrayState::AfterItem, _) => return Err(self.not_a_message("`,` or `]`")),
                (_, b'{') => return Ok(true),
                _ => return Err(self.not_a_message("a message")),
            };
            self.array = array;
            self.input.consume(len);
        }
        Ok(false)
    }

    fn not_a_message(&self, expected: &str) -> Malformed {
        let line = self.input.bytes().iter().take(20).take_while(|byte| **byte != b'\n');
        let found = Vec::from_iter(line.copied());
        let cause = format!(
            "expected {expected}, found `{}`; messages are JSON objects or MessagePack maps",
            found.escape_ascii()
        );
        Malformed::new("", cause)
    }

    /// Once the input has ended, refuses an unclosed array, and a `deletedAt` without its undo.
    fn check_end(&self) -> Parsed<()> {
        if !self.input.ended {
            return Ok(());
        }
        if self.array != ArrayState::Outside {
            return Err(Malformed::new("", "the input ends before its array of messages does"));
        }
        let Some((id, line)) =
            self.flagged_undone.iter().find(|(id, _)| !self.undo_targets.contains(id))
        else {
            return Ok(());
        };
        let cause = "the entry is marked as undone, but no meta.undo in the input targets it; \
                     to keep such marks, `import` the whole client state";
        let fault = Malformed::new("deletedAt", cause).in_message(id);
        Err(line.iter().fold(fault, |fault, line| fault.at_line(*line)))
    }

    fn locate(&self, fault: Malformed) -> Malformed {
        match self.input.line() {
            Some(line) if fault.line().is_none() => fault.at_line(line),
            None if fault.message_id().is_none() => {
                fault.noting(format_args!("after {} messages", self.count))
            }
            _ => fault,
        }
    }
}

impl<R: Read> Iterator for MessageReader<R> {
    type Item = Result<Message>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.finished {
            let error = match self.peeked.take().or_else(|| self.poll()) {
                Some(Ok((message, line))) => {
                    self.line = line;
                    return Some(Ok(message));
                }
                Some(Err(fault)) => Some(fault.into()),
                None if self.input.ended => None,
                None => match self.input.fill() {
                    Ok(()) => continue,
                    Err(error) => Some(error),
                },
            };
            self.finished = true;
            return error.map(Err);
        }
        None
    }
}

impl<R: Read> FusedIterator for MessageReader<R> {}

impl<R> fmt::Debug for MessageReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MessageReader").field("line", &self.line).finish_non_exhaustive()
    }
}
