//! Messages and graphs as bytes. docs/encoding.md specifies them; they never change once released.
//!
//! The caller adds checksums and framing. Decoding takes time and memory in proportion to its
//! input, whatever that holds.

mod block;
mod columns;
mod decode;
mod encode;
mod float_xor;
mod names;
#[cfg(test)]
mod tests;

use self::columns::{Reader, Writer};
use self::decode::Decoder;
use self::encode::Encoder;
use crate::error::Malformed;
use crate::model::graph::SceneGraph;
use crate::model::message::Message;

/// A block's first byte.
mod layout {
    pub(super) const PLAIN_MESSAGES: u8 = 1;
    pub(super) const COMPRESSED_MESSAGES: u8 = 2;
    pub(super) const GRAPH: u8 = 3;
}

/// A message's first byte.
mod head {
    pub(super) const END: u8 = 0;
    pub(super) const NUMBERED_ID: u8 = 1;
    pub(super) const TEXT_ID: u8 = 2;
}

/// The bits that say which optional fields an operation has.
mod extra {
    pub(super) const TAG: u8 = 1;
    pub(super) const PARENT: u8 = 2;
    pub(super) const TARGET: u8 = 4;
}

/// A value's first byte.
mod kind {
    pub(super) const NULL: u8 = 0;
    pub(super) const FALSE: u8 = 1;
    pub(super) const TRUE: u8 = 2;
    pub(super) const SIGNED: u8 = 3;
    pub(super) const UNSIGNED: u8 = 4;
    pub(super) const FLOAT: u8 = 5;
    pub(super) const STRING: u8 = 6;
    pub(super) const BYTES: u8 = 7;
    pub(super) const ARRAY: u8 = 8;
    pub(super) const FLOATS: u8 = 9;
    pub(super) const OBJECT: u8 = 10;
    pub(super) const TENSOR: u8 = 11;
}

/// Whether to favour time or space. One decoder reads both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    Plain,
    Compressed,
}

/// What is wrong with the bytes.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Corrupt(Box<str>);

impl Corrupt {
    #[cold]
    fn new(cause: impl ToString) -> Self {
        Self(cause.to_string().into())
    }

    #[cold]
    fn unknown(what: &str, code: impl Into<u64>) -> Self {
        Self::new(format!("unknown {what} {}", code.into()))
    }
}

impl From<Malformed> for Corrupt {
    fn from(fault: Malformed) -> Self {
        Self::new(fault)
    }
}

/// The numbers that the next message or node is stored against.
#[derive(Default)]
struct Registers {
    lamport_time: u64,
    timestamp: u64,
    created_at: u64,
    updated_at: u64,
    deleted_at: u64,
}

pub(crate) fn encode_messages<'a>(
    messages: impl Iterator<Item = &'a Message>,
    packing: Packing,
) -> Vec<u8> {
    let writer = match packing {
        Packing::Plain => Writer::plain(layout::PLAIN_MESSAGES, messages.size_hint().0),
        Packing::Compressed => Writer::compressed(layout::COMPRESSED_MESSAGES),
    };
    Encoder::new(writer).messages(messages, packing)
}

pub(crate) fn decode_messages(bytes: &[u8]) -> Result<Vec<Message>, Corrupt> {
    match block::split_layout(bytes)? {
        (layout::PLAIN_MESSAGES, body) => {
            Decoder::new(Reader::plain(body)).messages(Packing::Plain)
        }
        (layout::COMPRESSED_MESSAGES, body) => {
            Decoder::new(Reader::gathered(&block::unpack(body)?)).messages(Packing::Compressed)
        }
        (other, _) => Err(Corrupt::unknown("message layout", other)),
    }
}

/// Every node must pass `SceneNode::validate`, as those that operations build do.
pub(crate) fn encode_graph(graph: &SceneGraph) -> Vec<u8> {
    Encoder::new(Writer::compressed(layout::GRAPH)).graph(graph)
}

pub(crate) fn decode_graph(bytes: &[u8]) -> Result<SceneGraph, Corrupt> {
    match block::split_layout(bytes)? {
        (layout::GRAPH, body) => Decoder::new(Reader::gathered(&block::unpack(body)?)).graph(),
        (other, _) => Err(Corrupt::unknown("graph layout", other)),
    }
}
