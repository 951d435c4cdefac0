//! Finds where a value ends while it arrives in pieces, looking at each byte once and building
//! nothing. This is what bounds the memory that bad input can take.

use super::msgpack::Head;
use crate::error::Malformed;
use crate::model::limits::{MAX_MESSAGE_BYTES, too_deep, too_large};

/// Deeper than any parser goes, in a value that it builds or in one that it skips.
const MAX_FRAME_DEPTH: usize = 256;

/// A control character takes six bytes in JSON.
const MAX_JSON_BYTES: usize = 6 * MAX_MESSAGE_BYTES + (16 << 20);

/// A byte of a string weighs 2, and any other but white space 1. Against its size as MessagePack,
/// a string then weighs 2, base64 2.7, a float up to 2.8, and an operation with every null 3.5.
const MAX_JSON_WEIGHT: usize = 4 * MAX_MESSAGE_BYTES;

/// Leaves room for a wrapper, nulls, and integers written wider than they need be.
const MAX_MSGPACK_BYTES: u64 = 2 * MAX_MESSAGE_BYTES as u64;

/// The search for the end of one value.
pub(super) enum Framer {
    Json(JsonFramer),
    Msgpack(MsgpackFramer),
}

impl Framer {
    pub(super) fn new(is_json: bool) -> Self {
        if is_json { Self::Json(JsonFramer::default()) } else { Self::Msgpack(Default::default()) }
    }

    /// How many of `bytes` the parser needs, to read the value or to explain its fault; `None` if
    /// more must arrive. Each call takes the bytes of the last call, and any new ones.
    pub(super) fn advance(
        &mut self,
        bytes: &[u8],
        bounded: bool,
    ) -> Result<Option<usize>, Malformed> {
        match self {
            Self::Json(json) => {
                let len = json.advance(bytes);
                let past = json.at > MAX_JSON_BYTES || json.weight > MAX_JSON_WEIGHT + json.rebate;
                if bounded && past { Err(too_large()) } else { Ok(len) }
            }
            Self::Msgpack(msgpack) => {
                msgpack.advance(bytes, if bounded { MAX_MSGPACK_BYTES } else { u64::MAX })
            }
        }
    }
}

#[derive(Default)]
pub(super) struct JsonFramer {
    at: usize,
    depth: usize,
    in_string: bool,
    /// Whether a value has just ended, so that no other may begin.
    after_value: bool,
    weight: usize,
    /// What the hex digits of `\u` escapes added to `weight`.
    rebate: usize,
}

impl JsonFramer {
    fn advance(&mut self, bytes: &[u8]) -> Option<usize> {
        loop {
            if self.in_string && !self.pass_string(bytes)? {
                return Some(bytes.len());
            }
            let byte = *bytes.get(self.at)?;
            self.at += 1;
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'"' => self.in_string = true,
                // Without this, a line that lacks its closing brace would swallow all that follow.
                b'{' | b'[' if self.after_value => return Some(bytes.len()),
                b'{' | b'[' if self.depth == MAX_FRAME_DEPTH => return Some(bytes.len()),
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth <= 1 => return Some(self.at),
                b'}' | b']' => self.depth -= 1,
                0..0x20 | 0x7f.. => return Some(bytes.len()),
                _ => {}
            }
            self.after_value = !matches!(byte, b'[' | b',' | b':');
            self.weight += 1;
        }
    }

    /// Returns whether the string ended as it should, not with its line.
    fn pass_string(&mut self, bytes: &[u8]) -> Option<bool> {
        loop {
            let rest = &bytes[self.at..];
            let plain = memchr::memchr3(b'"', b'\\', b'\n', rest).unwrap_or(rest.len());
            self.at += plain;
            self.weight += 2 * plain;
            match rest[plain..] {
                [] | [b'\\'] => return None,
                [b'\\', escaped, ..] => {
                    self.at += 2;
                    self.weight += 2;
                    self.rebate += if escaped == b'u' { 8 } else { 0 };
                }
                [end, ..] => {
                    self.at += 1;
                    self.in_string = false;
                    return Some(end == b'"');
                }
            }
        }
    }
}

pub(super) struct MsgpackFramer {
    /// May lie past the bytes at hand, within a string.
    at: u64,
    /// How many items are still to come.
    left: u64,
    /// For each open container, what `left` will be at its end.
    ends: Vec<u64>,
}

impl Default for MsgpackFramer {
    fn default() -> Self {
        Self { at: 0, left: 1, ends: Vec::new() }
    }
}

impl MsgpackFramer {
    fn advance(&mut self, bytes: &[u8], limit: u64) -> Result<Option<usize>, Malformed> {
        while let Some(mut rest) = usize::try_from(self.at).ok().and_then(|at| bytes.get(at..)) {
            if self.left == 0 {
                return Ok(Some(self.at as usize));
            }
            let Some(head) = Head::take(&mut rest) else { break };
            let (body, items) = head.extent();
            self.at = (bytes.len() - rest.len()) as u64 + body;
            while self.ends.pop_if(|end| *end >= self.left).is_some() {}
            self.left -= 1;
            if items > 0 {
                self.ends.push(self.left);
                self.left += items;
            }
            if self.ends.len() > MAX_FRAME_DEPTH {
                return Err(too_deep(""));
            }
            // Every item takes a byte at least.
            if self.at + self.left > limit {
                return Err(too_large());
            }
        }
        Ok(None)
    }
}
