//! Finds where a value ends while it arrives in pieces, looking at each byte once and building
//! nothing. This is what bounds the memory that bad input can take.

use super::msgpack::Walk;
use crate::error::Malformed;
use crate::limits::{MAX_MESSAGE_BYTES, too_deep, too_large};

/// This is deeper than any parser goes, in a value that it builds or in one that it skips.
const MAX_SCAN_DEPTH: usize = 256;

/// At worst, each byte of a message is a control character, which takes six in JSON.
const MAX_JSON_BYTES: usize = 6 * MAX_MESSAGE_BYTES + (16 << 20);

/// JSON's weight estimates its size as MessagePack, so that hopeless input is refused early. A byte
/// within a string weighs 2, white space 0, and any other byte 1. Valid JSON then weighs under 4
/// times that size: 2 for text, 2.7 for base64, 2.8 for floats, 3.5 for operations full of nulls.
const MAX_JSON_WEIGHT: usize = 4 * MAX_MESSAGE_BYTES;

/// This leaves room for a wrapper, nulls, and integers written wider than they need be.
const MAX_MSGPACK_BYTES: u64 = 2 * MAX_MESSAGE_BYTES as u64;

/// The search for the end of one value.
pub(super) enum EndFinder {
    Json(JsonEndFinder),
    /// The list has, for each open container, what the walk's `items_left` will be at its end.
    Msgpack(Walk, Vec<u64>),
}

impl EndFinder {
    pub(super) fn new(is_json: bool) -> Self {
        if is_json {
            Self::Json(Default::default())
        } else {
            Self::Msgpack(Walk::new(), Vec::new())
        }
    }

    /// How many of `bytes` the parser needs, to read the value or to explain its fault; `None` if
    /// more must arrive. Each call takes the bytes of the last call, and any new ones.
    pub(super) fn advance(
        &mut self,
        bytes: &[u8],
        size_limited: bool,
    ) -> Result<Option<usize>, Malformed> {
        match self {
            Self::Json(json) => {
                let len = json.advance(bytes);
                let is_over =
                    json.at > MAX_JSON_BYTES || json.weight > MAX_JSON_WEIGHT + json.escape_weight;
                if size_limited && is_over { Err(too_large()) } else { Ok(len) }
            }
            Self::Msgpack(walk, container_ends) => walk.advance(bytes, |walk, head| {
                let (_, items) = head.extent();
                let after = walk.items_left - items;
                while container_ends.pop_if(|end| *end > after).is_some() {}
                if items > 0 {
                    container_ends.push(after);
                }
                if container_ends.len() > MAX_SCAN_DEPTH {
                    return Err(too_deep(""));
                }
                // Every item takes a byte at least.
                let is_over = walk.at + walk.items_left > MAX_MSGPACK_BYTES;
                if size_limited && is_over { Err(too_large()) } else { Ok(()) }
            }),
        }
    }
}

#[derive(Default)]
pub(super) struct JsonEndFinder {
    at: usize,
    depth: usize,
    in_string: bool,
    /// Whether a value has just ended, so that no other may begin.
    after_value: bool,
    weight: usize,
    /// The part of `weight` that is the hex digits of `\u` escapes, and does not count.
    escape_weight: usize,
}

impl JsonEndFinder {
    fn advance(&mut self, bytes: &[u8]) -> Option<usize> {
        loop {
            if self.in_string && !self.skip_string(bytes)? {
                return Some(bytes.len());
            }
            let byte = *bytes.get(self.at)?;
            self.at += 1;
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'"' => self.in_string = true,
                // Without this, a line that lacks its closing brace would swallow all that follow.
                b'{' | b'[' if self.after_value => return Some(bytes.len()),
                b'{' | b'[' if self.depth == MAX_SCAN_DEPTH => return Some(bytes.len()),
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

    /// Returns whether a quote ended the string, rather than a line break; `None` if nothing has.
    fn skip_string(&mut self, bytes: &[u8]) -> Option<bool> {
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
                    self.escape_weight += if escaped == b'u' { 8 } else { 0 };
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
