//! A stream's bytes, buffered: MessagePack as it is, and text as UTF-8.

use std::io::{self, Read};

use encoding_rs::{Decoder, DecoderResult, UTF_16BE, UTF_16LE};

use crate::error::{Error, Malformed, Result};
use crate::limits::MAX_MESSAGE_BYTES;

/// The most bytes that one read asks for. That also bounds a batch of the messages that are ready.
const CHUNK: usize = 1 << 20;

/// Reads start small, so that a short input needs no large buffer.
const FIRST_CHUNK: usize = 1 << 16;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// Stands for invalid UTF-16. It is never valid UTF-8, so the parser refuses it in its place.
const INVALID: u8 = 0xff;

enum Encoding {
    /// Too few bytes have arrived to tell.
    Unknown,
    Msgpack,
    Utf8,
    Utf16(Decoder),
}

impl Encoding {
    /// JSON starts with ASCII, and a MessagePack map or array never does.
    fn of(start: &[u8]) -> Self {
        match start {
            [0xff, 0xfe, ..] | [1..0x80, 0, ..] => {
                Self::Utf16(UTF_16LE.new_decoder_without_bom_handling())
            }
            [0xfe, 0xff, ..] | [0, 1..0x80, ..] => {
                Self::Utf16(UTF_16BE.new_decoder_without_bom_handling())
            }
            [0x80..=0xff, ..] if !start.starts_with(BOM) => Self::Msgpack,
            _ => Self::Utf8,
        }
    }
}

pub(super) struct Input<R> {
    reader: R,
    encoding: Encoding,
    /// Only `start..end` holds input.
    buffer: Vec<u8>,
    /// What the next read asks for.
    chunk: usize,
    start: usize,
    end: usize,
    /// How much white space has been skipped since the last value.
    white_space: usize,
    pub(super) ended: bool,
    pub(super) bytes_read: u64,
    /// The line that `start` is on.
    line: u64,
}

impl<R: Read> Input<R> {
    pub(super) fn new(reader: R) -> Self {
        Self {
            reader,
            encoding: Encoding::Unknown,
            buffer: Vec::new(),
            chunk: FIRST_CHUNK,
            start: 0,
            end: 0,
            white_space: 0,
            ended: false,
            bytes_read: 0,
            line: 1,
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// The line that `bytes` start on; `None` in MessagePack.
    pub(super) fn line(&self) -> Option<u64> {
        (!matches!(self.encoding, Encoding::Msgpack)).then_some(self.line)
    }

    pub(super) fn consume(&mut self, len: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.bytes()[..len]).count() as u64;
        self.consume_within_line(len);
    }

    pub(super) fn consume_within_line(&mut self, len: usize) {
        self.start += len;
        self.white_space = 0;
    }

    /// Skips white space and byte order marks, and returns the next byte if it has arrived.
    pub(super) fn peek(&mut self) -> Result<Option<u8>, Malformed> {
        if matches!(self.encoding, Encoding::Unknown) {
            return Ok(None);
        }
        while self.line().is_some() {
            let len = match *self.bytes() {
                [b'\n', ..] => {
                    self.line += 1;
                    1
                }
                [b' ' | b'\t' | b'\r', ..] => 1,
                [0xef, 0xbb, 0xbf, ..] => BOM.len(),
                [0xef] | [0xef, 0xbb] if !self.ended => return Ok(None),
                _ => break,
            };
            self.start += len;
            self.white_space += len;
            if self.white_space > MAX_MESSAGE_BYTES {
                return Err(Malformed::new("", "more than 64 MiB of nothing but white space"));
            }
        }
        Ok(self.bytes().first().copied())
    }

    /// Reads once, waiting if nothing has arrived.
    pub(super) fn fill(&mut self) -> Result<()> {
        self.try_fill().map_err(|error| Error::io("-", error))
    }

    fn try_fill(&mut self) -> io::Result<()> {
        // A decoder panics if it is used after the end.
        if self.ended {
            return Ok(());
        }
        self.make_room()?;
        let count = self.read()?;
        self.ended = count == 0;
        if count == self.chunk {
            self.chunk = CHUNK;
        }
        self.bytes_read += count as u64;
        let mut undecoded = self.end;
        self.end += count;
        if matches!(self.encoding, Encoding::Unknown) && (self.ended || self.end >= BOM.len()) {
            (self.encoding, undecoded) = (Encoding::of(self.bytes()), 0);
        }
        self.transcode(undecoded)
    }

    /// If the input is UTF-16, turns the buffer into UTF-8 from the index `from` on.
    fn transcode(&mut self, from: usize) -> io::Result<()> {
        let Encoding::Utf16(_) = self.encoding else { return Ok(()) };
        let utf16 = self.buffer[from..self.end].to_vec();
        let mut rest = &utf16[..];
        self.end = from;
        while let Encoding::Utf16(decoder) = &mut self.encoding {
            let room = &mut self.buffer[self.end..];
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(rest, room, self.ended);
            rest = &rest[read..];
            self.end += written;
            if result == DecoderResult::InputEmpty {
                break;
            }
            self.make_room()?;
            if result != DecoderResult::OutputFull {
                self.buffer[self.end] = INVALID;
                self.end += 1;
            }
        }
        Ok(())
    }

    fn read(&mut self) -> io::Result<usize> {
        loop {
            match self.reader.read(&mut self.buffer[self.end..][..self.chunk]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }

    fn make_room(&mut self) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            // Frees the memory that a large message needed.
            self.buffer.truncate(self.end + 4 * CHUNK);
            self.buffer.shrink_to(8 * CHUNK);
        }
        while self.buffer.len() < self.end + self.chunk {
            // Grows by a quarter: for a large message, doubling would waste hundreds of megabytes.
            if self.buffer.capacity() < self.buffer.len() + FIRST_CHUNK {
                self.buffer.try_reserve_exact(2 * self.chunk + self.buffer.len() / 4)?;
            }
            self.buffer.extend_from_slice(&[0; FIRST_CHUNK]);
        }
        Ok(())
    }
}
