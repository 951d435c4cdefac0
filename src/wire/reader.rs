//! Messages from a stream.

use std::fmt;
use std::io::Read;
use std::iter::FusedIterator;

use super::decode::{Decoder, Parsed, Source, state_given};
use super::express;
use super::frame::Framer;
use super::input::Input;
use super::json::JsonSource;
use super::msgpack::{Head, MsgpackSource};
use crate::error::{Malformed, Result};
use crate::model::Str;
use crate::model::message::Message;
use crate::model::otype::OpType;
use crate::model::state::JournalEntry;

/// Reads messages from a file, a pipe or a socket, each as soon as it has arrived.
///
/// The input's form is detected: JSON Lines, a JSON array or objects one after another, in UTF-8
/// or UTF-16; or a MessagePack stream or array. Journal entries give their messages. The reader
/// buffers by itself, and ends after its first error.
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
    place: Place,
    /// Set while a message has arrived in part.
    framer: Option<Framer>,
    /// What `is_ready` found.
    ahead: Option<Parsed<Located>>,
    line: Option<u64>,
    /// How many messages have been decoded.
    count: u64,
    /// The entries that came marked as undone.
    marks: Vec<(Str, Option<u64>)>,
    /// The targets of every `meta.undo`.
    undone: foldhash::HashSet<Str>,
    finished: bool,
}

/// A message, and the line that it starts on.
type Located = (Message, Option<u64>);

/// Where the reader stands between two messages.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    ArrayStart,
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
            place: Place::Top,
            framer: None,
            ahead: None,
            line: None,
            count: 0,
            marks: Vec::new(),
            undone: foldhash::HashSet::default(),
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
        if self.ahead.is_none() && !self.finished {
            self.ahead = self.poll();
        }
        self.ahead.is_some()
    }

    /// The next message, if the buffer holds all of it.
    fn poll(&mut self) -> Option<Parsed<Located>> {
        let entry = self.decode_next().map_err(|fault| self.locate(fault));
        entry.transpose()
    }

    fn decode_next(&mut self) -> Parsed<Option<Located>> {
        if self.framer.is_none() {
            if !self.seek()? {
                return self.check_end().map(|()| None);
            }
            // Nearly every message is whole in the buffer, and needs no search for its end.
            if let Some((message, len)) = express::message(self.input.bytes()) {
                self.input.consume_within_line(len);
                return Ok(Some(self.count_in(message, self.input.line())));
            }
            if let (Ok(entry), len, _) = self.decode(usize::MAX) {
                return Ok(Some(self.accept(entry, len)));
            }
        }
        let framer = self.framer.get_or_insert_with(|| Framer::new(self.input.line().is_some()));
        let len = match framer.advance(self.input.bytes(), true) {
            Ok(Some(len)) => len,
            Ok(None) if self.input.ended => usize::MAX,
            Ok(None) => return Ok(None),
            Err(fault) => {
                let (start, _, saw_state) = self.decode(1 << 16);
                return Err(match start.as_ref().err().and_then(Malformed::message_id) {
                    Some(id) => fault.in_message(id),
                    None if saw_state => state_given(),
                    None => fault,
                });
            }
        };
        self.framer = None;
        let (entry, len, _) = self.decode(len);
        Ok(Some(self.accept(entry?, len)))
    }

    /// Decodes from at most `limit` bytes. Also returns how many it took, and whether they began
    /// like a whole state.
    fn decode(&self, limit: usize) -> (Parsed<JournalEntry>, usize, bool) {
        fn run(source: impl Source) -> (Parsed<JournalEntry>, usize, bool) {
            let mut decoder = Decoder::new(source);
            (decoder.entry(), decoder.source.position(), decoder.saw_state)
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
            self.marks.push((message.id().into(), line));
        }
        self.count_in(message, line)
    }

    fn count_in(&mut self, message: Message, line: Option<u64>) -> Located {
        self.count += 1;
        self.place = match self.place {
            Place::Top | Place::Counted(1) => Place::Top,
            Place::Counted(left) => Place::Counted(left - 1),
            _ => Place::AfterItem,
        };
        let undos = message.metas().filter(|(_, op, _)| op.otype == OpType::MetaUndo);
        self.undone.extend(undos.map(|(.., target)| target.into()));
        (message, line)
    }

    /// Moves to the start of the next message, and returns whether that has arrived.
    fn seek(&mut self) -> Parsed<bool> {
        while let Some(byte) = self.input.peek()? {
            let (place, len) = match (self.place, byte) {
                _ if self.input.line().is_none() => {
                    let mut rest = self.input.bytes();
                    let head = Head::take(&mut rest);
                    let len = self.input.bytes().len() - rest.len();
                    match (self.place, head) {
                        (_, None) => return Ok(self.input.ended),
                        (Place::Top, Some(Head::Array(0))) => (Place::Top, len),
                        (Place::Top, Some(Head::Array(items))) => (Place::Counted(items), len),
                        (_, Some(Head::Map(_) | Head::Ext(2))) => return Ok(true),
                        _ => return Err(self.not_a_message("a message")),
                    }
                }
                (Place::Top, b'[') => (Place::ArrayStart, 1),
                (Place::ArrayStart | Place::AfterItem, b']') => (Place::Top, 1),
                (Place::AfterItem, b',') => (Place::AfterComma, 1),
                (Place::AfterItem, _) => return Err(self.not_a_message("`,` or `]`")),
                (_, b'{') => return Ok(true),
                _ => return Err(self.not_a_message("a message")),
            };
            self.place = place;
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

    /// What can be judged only once the input has ended.
    fn check_end(&self) -> Parsed<()> {
        if !self.input.ended {
            return Ok(());
        }
        if self.place != Place::Top {
            return Err(Malformed::new("", "the input ends before its array of messages does"));
        }
        let Some((id, line)) = self.marks.iter().find(|(id, _)| !self.undone.contains(id)) else {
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
            let error = match self.ahead.take().or_else(|| self.poll()) {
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
