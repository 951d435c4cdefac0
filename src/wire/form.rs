//! The public trait through which each type is written and read as its dict form.

use std::io::Read;

use rmp::encode::ByteBuf;

use super::boundary::EndFinder;
use super::decode::{Decode, Decoder};
use super::encode::Encode;
use super::input::Input;
use super::json::{JsonSink, JsonSource};
use super::msgpack::{MsgpackSink, MsgpackSource, refuse_bare_timestamp};
use super::serde::{deserialize, serialize};
use super::source::{Parsed, Source};
use super::tree::{TreeSink, TreeSource};
use crate::error::{Malformed, Result};
use crate::message::{Message, Operation, VectorClock};
use crate::scene::{ClientState, EditBuffer, JournalEntry, SceneGraph, SceneNode, Snapshot};
use crate::value::Value;

mod sealed {
    pub trait Sealed {}
}

/// vuer's dict form: what its `to_dict` gives and its `from_dict` takes.
///
/// Values round-trip exactly. In JSON, bytes are `{"$bytes": "<base64>"}`, and `NaN`, `Infinity`
/// and `-Infinity` are spelled as Python spells them. In JSON and MessagePack, a tensor is
/// `{"$tensor": {"dtype": …, "shape": […], "data": <bytes>}}`. Reading ignores unknown fields, and
/// also takes the snake_case names and nulls of `dataclasses.asdict`.
///
/// Each of these types has the same form through serde, in any self-describing format. Mind that
/// `serde_json` writes NaN and the infinities as null.
///
/// ```
/// use scenelog::{DictForm, Operation};
///
/// let op = Operation::number_add("lamp", "intensity", 0.5);
/// let json = r#"{"key":"lamp","otype":"number.add","path":"intensity","value":0.5}"#;
/// assert_eq!(op.to_json(), json);
/// assert_eq!(Operation::from_json(json)?, op);
/// # Ok::<(), scenelog::Error>(())
/// ```
pub trait DictForm: Sized + sealed::Sealed {
    /// Appends one line of JSON to `out`, without a line break.
    fn write_json(&self, out: &mut Vec<u8>);

    /// Appends MessagePack to `out`.
    fn write_msgpack(&self, out: &mut Vec<u8>);

    /// The dict itself.
    fn to_value(&self) -> Value;

    /// One line of JSON.
    fn to_json(&self) -> String {
        let mut out = Vec::new();
        self.write_json(&mut out);
        String::from_utf8(out).unwrap_or_default()
    }

    /// MessagePack.
    fn to_msgpack(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_msgpack(&mut out);
        out
    }

    /// Reads JSON.
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) unless `json` is exactly one valid dict.
    fn from_json(json: &str) -> Result<Self>;

    /// Reads MessagePack.
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) unless `bytes` are exactly one valid dict.
    fn from_msgpack(bytes: &[u8]) -> Result<Self>;

    /// Reads the dict itself.
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) if `value` is not a valid dict.
    fn from_value(value: &Value) -> Result<Self>;

    /// Reads a stream to its end: MessagePack, or JSON in UTF-8 or UTF-16. A stream that starts
    /// with an ASCII byte is JSON. For many messages, use [`MessageReader`](crate::MessageReader).
    ///
    /// # Errors
    /// [`Io`](crate::Error::Io) if the stream fails, and [`Malformed`](crate::Error::Malformed)
    /// unless it holds exactly one valid dict.
    fn read_from(reader: impl Read) -> Result<Self>;
}

macro_rules! dict_forms {
    ($($name:ident),*) => {$(
        impl sealed::Sealed for $name {}

        impl DictForm for $name {
            fn write_json(&self, out: &mut Vec<u8>) {
                self.encode(&mut JsonSink::new(out));
            }

            fn write_msgpack(&self, out: &mut Vec<u8>) {
                let mut sink = MsgpackSink(ByteBuf::from_vec(std::mem::take(out)));
                self.encode(&mut sink);
                *out = sink.0.into_vec();
            }

            fn to_value(&self) -> Value {
                let mut sink = TreeSink::default();
                self.encode(&mut sink);
                sink.finish()
            }

            fn from_json(json: &str) -> Result<Self> {
                Ok(decode_all(json.trim_start_matches('\u{feff}').as_bytes(), Some(1))?)
            }

            fn from_msgpack(bytes: &[u8]) -> Result<Self> {
                Ok(decode_all(bytes, None)?)
            }

            fn from_value(value: &Value) -> Result<Self> {
                Ok(Self::decode(&mut Decoder::new(TreeSource::new(value)))?)
            }

            fn read_from(mut reader: impl Read) -> Result<Self> {
                read_one(&mut reader)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serialize(&self.to_value(), serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::from_value(&deserialize(deserializer)?).map_err(serde::de::Error::custom)
            }
        }
    )*};
}
dict_forms!(Value, VectorClock, Operation, Message, SceneNode, SceneGraph);
dict_forms!(JournalEntry, EditBuffer, Snapshot, ClientState);

impl ClientState {
    /// Reads whichever of vuer's three saved forms `dict` is: a `ClientState`, a `Snapshot` or a
    /// `SceneGraph`. The last two give a state with no session id and no journal.
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) if it is none of them.
    pub fn from_saved(dict: &Value) -> Result<Self> {
        let has = |key| dict.get(key).is_some();
        if has("snapshot") || has("journal") {
            Self::from_value(dict)
        } else if has("graph") {
            Ok(Self::new("", Snapshot::from_value(dict)?))
        } else if has("nodes") {
            Ok(Self::new("", Snapshot::new(SceneGraph::from_value(dict)?)))
        } else {
            let cause = "expected a ClientState (with `journal`), a Snapshot (with `graph`) or a \
                         SceneGraph (with `nodes`)";
            Err(Malformed::new("", cause).into())
        }
    }
}

fn excess_input() -> Malformed {
    Malformed::new("", "more follows the end of the first value; expected only one")
}

/// Decodes all of `bytes`: JSON that starts on `line`, or else MessagePack.
fn decode_all<T: Decode>(bytes: &[u8], line: Option<u64>) -> Parsed<T> {
    fn run<T: Decode>(source: impl Source, len: usize) -> Parsed<T> {
        let mut decoder = Decoder::new(source);
        let decoded = T::decode(&mut decoder)?;
        if decoder.source.position() < len { Err(excess_input()) } else { Ok(decoded) }
    }
    match line {
        Some(line) => run(JsonSource::new(bytes, line), bytes.trim_ascii_end().len()),
        None => {
            refuse_bare_timestamp(bytes)?;
            run(MsgpackSource::new(bytes), bytes.len())
        }
    }
}

fn read_one<T: Decode>(reader: &mut dyn Read) -> Result<T> {
    let mut input = Input::new(reader);
    if !has_more(&mut input)? {
        return Err(Malformed::new("", "the input is empty").into());
    }
    let mut end_finder = EndFinder::new(input.line().is_some());
    let len = loop {
        match end_finder.advance(input.bytes(), T::SIZE_LIMITED)? {
            Some(len) => break len,
            None if input.ended => break input.bytes().len(),
            None => input.fill()?,
        }
    };
    let decoded = decode_all(&input.bytes()[..len], input.line())?;
    input.consume(len);
    if has_more(&mut input)? { Err(excess_input().into()) } else { Ok(decoded) }
}

/// Waits for the start of a value, or for the end.
fn has_more(input: &mut Input<impl Read>) -> Result<bool> {
    while input.peek()?.is_none() {
        if input.ended {
            return Ok(false);
        }
        input.fill()?;
    }
    Ok(true)
}
