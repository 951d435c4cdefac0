//! JSON, with Python's spelling of the floats that the standard leaves out.

use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, NumberAny, NumberInt, Peek};

use super::encode::{Encode, Sink};
use super::escape::escape_bytes;
use super::source::{Parsed, Source, Token};
use crate::error::Malformed;
use crate::limits::too_deep;
use crate::message::Operation;
use crate::value::number::push_python_float;
use crate::value::{Integer, Value};

/// The bytes that may begin a character that JSON output escapes. The C1 controls start with 0xc2.
static MAY_NEED_ESCAPE: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 256 {
        table[byte] = matches!(byte as u8, 0..0x20 | b'"' | b'\\' | 0x7f | 0xc2);
        byte += 1;
    }
    table
};

/// Writes compact UTF-8.
pub(super) struct JsonSink<'a> {
    out: &'a mut Vec<u8>,
    needs_comma: bool,
}

impl<'a> JsonSink<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, needs_comma: false }
    }

    /// Writes the start of the next item, after a comma if one is due.
    #[inline]
    fn put(&mut self, text: &str) {
        if std::mem::replace(&mut self.needs_comma, true) {
            self.out.push(b',');
        }
        self.out.extend_from_slice(text.as_bytes());
    }

    #[inline]
    fn float(&mut self, float: f64) {
        if float == 0.0 || (1e-4..1e16).contains(&float.abs()) {
            self.put(zmij::Buffer::new().format_finite(float));
        } else if float.is_finite() {
            let mut text = String::new();
            push_python_float(&mut text, float);
            self.put(&text);
        } else if float.is_nan() {
            self.put("NaN");
        } else {
            self.put(if float > 0.0 { "Infinity" } else { "-Infinity" });
        }
    }

    fn enclose(&mut self, open: &str, close: u8, fill: impl FnOnce(&mut Self)) {
        self.put(open);
        self.needs_comma = false;
        fill(self);
        self.out.push(close);
        self.needs_comma = true;
    }

    /// DEL and the C1 controls are escaped too, because terminals act on them.
    fn escaped(&mut self, text: &str) {
        const HEX: &[u8; 16] = b"0123456789abcdef";
        let mut written = 0;
        for (at, special) in text.match_indices(|c: char| c.is_control() || c == '"' || c == '\\') {
            self.out.extend_from_slice(&text.as_bytes()[written..at]);
            written = at + special.len();
            // Below U+00C0, the last byte of the UTF-8 is the code point.
            match text.as_bytes()[written - 1] {
                b'\n' => self.out.extend(b"\\n"),
                b'\r' => self.out.extend(b"\\r"),
                b'\t' => self.out.extend(b"\\t"),
                code @ (b'"' | b'\\') => self.out.extend(&[b'\\', code]),
                code => {
                    let [high, low] = [code >> 4, code & 15].map(|digit| HEX[usize::from(digit)]);
                    self.out.extend(&[b'\\', b'u', b'0', b'0', high, low]);
                }
            }
        }
        self.out.extend_from_slice(&text.as_bytes()[written..]);
    }
}

impl Sink for JsonSink<'_> {
    fn value(&mut self, value: &Value) {
        match value {
            Value::Null => self.put("null"),
            Value::Bool(flag) => self.put(if *flag { "true" } else { "false" }),
            Value::Int(int) => match u64::try_from(int.get()) {
                Ok(int) => self.put(itoa::Buffer::new().format(int)),
                Err(_) => self.put(itoa::Buffer::new().format(int.get() as i64)),
            },
            Value::Float(float) => self.float(*float),
            Value::String(text) => self.string(&text.to_str()),
            Value::Bytes(bytes) => {
                let (key, text) = escape_bytes(bytes);
                self.map(1, |sink| sink.entry(key, &*text));
            }
            Value::Array(array) if array.packed().is_some() => {
                let floats = array.packed().unwrap_or_default();
                self.enclose("[", b']', |sink| floats.iter().for_each(|it| sink.float(*it)));
            }
            _ => self.compound(value, true),
        }
    }

    #[inline]
    fn string(&mut self, text: &str) {
        self.put("\"");
        if text.bytes().any(|byte| MAY_NEED_ESCAPE[usize::from(byte)]) {
            self.escaped(text);
        } else {
            self.out.extend_from_slice(text.as_bytes());
        }
        self.out.push(b'"');
    }

    #[inline]
    fn key(&mut self, key: &str) {
        self.string(key);
        self.out.push(b':');
        self.needs_comma = false;
    }

    #[inline(always)]
    fn name(&mut self, name: &'static str) {
        self.put("\"");
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":");
        self.needs_comma = false;
    }

    /// An operation that differs from the last only in its node and its value copies what lies between
    /// those. That is the usual tick of a robot.
    fn operations(&mut self, ops: &[Operation]) {
        let mut middle = None::<(&Operation, Range<usize>)>;
        let is_plain = |op: &Operation| op.extras.is_none() && !op.value.is_null();
        self.enclose("[", b']', |sink| {
            for op in ops {
                if !is_plain(op) {
                    op.encode(sink);
                    continue;
                }
                sink.map(4, |sink| {
                    sink.field("key", op.key());
                    let start = sink.out.len();
                    match &middle {
                        Some((last, range)) if (last.otype, &last.path) == (op.otype, &op.path) => {
                            sink.out.extend_from_within(range.clone());
                            sink.needs_comma = false;
                        }
                        _ => {
                            sink.field("otype", op.otype.as_str());
                            sink.field("path", op.path());
                            sink.name("value");
                            middle = Some((op, start..sink.out.len()));
                        }
                    }
                    sink.value(&op.value);
                });
            }
        });
    }

    fn array(&mut self, _: usize, fill: impl FnOnce(&mut Self)) {
        self.enclose("[", b']', fill);
    }

    fn map(&mut self, _: usize, fill: impl FnOnce(&mut Self)) {
        self.enclose("{", b'}', fill);
    }
}

pub(super) struct JsonSource<'a> {
    jiter: Jiter<'a>,
    text: Excerpt<'a>,
}

/// A piece of the input, and the line that it starts on.
#[derive(Clone, Copy)]
struct Excerpt<'a> {
    bytes: &'a [u8],
    line: u64,
}

impl<'a> JsonSource<'a> {
    pub(super) fn new(bytes: &'a [u8], line: u64) -> Self {
        Self { jiter: Jiter::new(bytes).with_allow_inf_nan(), text: Excerpt { bytes, line } }
    }

    #[inline]
    fn read(&mut self) -> Result<Token<bool>, JiterError> {
        let peek = self.jiter.peek()?;
        Ok(Token::Scalar(match peek {
            Peek::Array => return Ok(Token::Array(true)),
            Peek::Object => return Ok(Token::Map(true)),
            Peek::String => self.jiter.known_str()?.into(),
            Peek::Null => self.jiter.known_null().map(|()| Value::Null)?,
            Peek::True | Peek::False => self.jiter.known_bool(peek)?.into(),
            _ => match self.jiter.known_number(peek) {
                Ok(NumberAny::Float(float)) => float.into(),
                Ok(NumberAny::Int(NumberInt::Int(int))) => int.into(),
                _ => self.large_number(peek)?,
            },
        }))
    }

    /// Reads an integer that does not fit an `i64`, or finds the syntax error.
    #[cold]
    fn large_number(&mut self, peek: Peek) -> Result<Value, JiterError> {
        let start = self.jiter.current_index();
        let float = self.jiter.known_float(peek)?;
        let digits = std::str::from_utf8(self.jiter.slice_to_current(start)).unwrap_or_default();
        Ok(digits.parse().ok().and_then(Integer::new).map_or(float.into(), Value::Int))
    }
}

impl Excerpt<'_> {
    #[cold]
    fn explain(self, error: JiterError) -> Malformed {
        use JsonErrorType::*;

        let cause = match error.error_type {
            JiterErrorType::JsonError(RecursionLimitExceeded) => return too_deep(""),
            JiterErrorType::JsonError(
                EofWhileParsingList
                | EofWhileParsingObject
                | EofWhileParsingString
                | EofWhileParsingValue,
            ) => {
                return Malformed::new("", "invalid JSON: the input ends in the middle of a value");
            }
            JiterErrorType::JsonError(
                LoneLeadingSurrogateInHexEscape | UnexpectedEndOfHexEscape,
            ) => "a string holds a lone surrogate, which is not Unicode text".into(),
            JiterErrorType::JsonError(InvalidUnicodeCodePoint) => {
                "a string is not valid UTF-8 or UTF-16".into()
            }
            other => other.to_string(),
        };
        let (before, after) = self.bytes.split_at(error.index.min(self.bytes.len()));
        let on_line = match memchr::memchr_iter(b'\n', before).count() as u64 {
            0 => String::new(),
            lines => format!(" on line {}", self.line + lines),
        };
        let near = [&before[before.len().saturating_sub(20)..], &after[..after.len().min(10)]];
        let near = String::from_utf8_lossy(&near.concat()).replace(char::is_control, " ");
        Malformed::new("", format!("invalid JSON{on_line}: {cause}, near `{}`", near.trim()))
    }
}

impl Source for JsonSource<'_> {
    /// Whether the opening bracket is still to be read.
    type Cursor = bool;

    const IS_TEXT: bool = true;

    #[inline]
    fn token(&mut self) -> Parsed<Token<bool>> {
        self.read().map_err(|error| self.text.explain(error))
    }

    #[inline]
    fn item(&mut self, first: &mut bool) -> Parsed<bool> {
        let first = std::mem::take(first);
        let item = if first { self.jiter.known_array() } else { self.jiter.array_step() };
        item.map(|item| item.is_some()).map_err(|error| self.text.explain(error))
    }

    #[inline]
    fn key(&mut self, first: &mut bool) -> Parsed<Option<&str>> {
        let first = std::mem::take(first);
        let key = if first { self.jiter.known_object() } else { self.jiter.next_key() };
        key.map_err(|error| self.text.explain(error))
    }

    fn skip(&mut self) -> Parsed<()> {
        self.jiter.next_skip().map_err(|error| self.text.explain(error))
    }

    fn position(&self) -> usize {
        self.jiter.current_index()
    }
}
