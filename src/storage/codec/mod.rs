//! Messages and graphs as bytes. docs/encoding.md specifies them; they never change once released.
//!
//! The caller adds checksums and framing. Decoding takes memory in proportion to its input,
//! whatever that holds.

mod block;
mod clocks;
mod columns;
mod decode;
mod encode;
mod float_xor;
mod last_writes;
mod names;
#[cfg(test)]
mod tests;
mod touches;
mod traces;

use self::block::Effort;
use self::columns::{Columns, Reader, Writer};
use self::decode::Decoder;
use self::encode::Encoder;
pub(crate) use self::touches::{decode_touches, encode_touches};
use crate::collections::Str;
use crate::error::Malformed;
use crate::message::Message;
use crate::scene::graph::SceneGraph;
use crate::scene::patch::Patch;
use crate::value::Value;

/// A block's first byte.
mod layout {
    pub(super) const PLAIN_MESSAGES: u8 = 1;
    pub(super) const COMPRESSED_MESSAGES: u8 = 2;
    pub(super) const GRAPH: u8 = 3;
    pub(super) const PATCH: u8 = 4;
    pub(super) const VALUE: u8 = 5;
    pub(super) const NAMES: u8 = 6;
    pub(super) const TRACED_GRAPH: u8 = 7;
    pub(super) const TOUCHES: u8 = 8;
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

/// The bits that say what a node has beside its usual fields.
mod state {
    pub(super) const DELETED: u8 = 1;
    pub(super) const LAST_WRITES: u8 = 2;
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
    pub(super) const REFERENCE: u8 = 12;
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

    #[inline]
    fn expect_distinct(distinct: usize, count: u64) -> Result<(), Self> {
        if distinct as u64 == count { Ok(()) } else { Err(Self::new("a key is listed twice")) }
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

/// Runs `read` on a block of messages in either layout.
fn with_messages<T>(
    bytes: &[u8],
    read: impl FnOnce(Decoder, Packing) -> Result<T, Corrupt>,
) -> Result<T, Corrupt> {
    match block::split_layout(bytes)? {
        (layout::PLAIN_MESSAGES, body) => read(Decoder::new(Reader::plain(body)), Packing::Plain),
        (layout::COMPRESSED_MESSAGES, body) => {
            read(Decoder::new(Reader::gathered(&block::unpack(body)?)), Packing::Compressed)
        }
        (other, _) => Err(Corrupt::unknown("message layout", other)),
    }
}

pub(crate) fn decode_messages(bytes: &[u8]) -> Result<Vec<Message>, Corrupt> {
    with_messages(bytes, |decoder, packing| decoder.messages(packing))
}

/// Each message with only its operations on the nodes that are `wanted`, or `None` if it has none.
/// The other operations are not built.
pub(crate) fn decode_messages_on(
    bytes: &[u8],
    wanted: &dyn Fn(&str) -> bool,
) -> Result<Vec<Option<Message>>, Corrupt> {
    with_messages(bytes, |decoder, packing| decoder.messages_on(packing, wanted))
}

/// The sections of a block that must have the layout `expected`.
fn body<'a>(bytes: &'a [u8], expected: u8, name: &str) -> Result<&'a [u8], Corrupt> {
    match block::split_layout(bytes)? {
        (layout, body) if layout == expected => Ok(body),
        (other, _) => Err(Corrupt::unknown(&format!("{name} layout"), other)),
    }
}

/// Every node must pass `SceneNode::validate`, as those that operations build do.
pub(crate) fn encode_graph(graph: &SceneGraph) -> Vec<u8> {
    Encoder::new(Writer::compressed(layout::TRACED_GRAPH)).traced().graph(graph)
}

/// Without traces, since every entry applies on top of the base, wherever it sorts.
pub(crate) fn encode_base(graph: &SceneGraph) -> Vec<u8> {
    Encoder::new(Writer::compressed(layout::GRAPH)).graph(graph)
}

pub(crate) fn decode_graph(bytes: &[u8]) -> Result<SceneGraph, Corrupt> {
    let is_traced = bytes.first() == Some(&layout::TRACED_GRAPH);
    let layout = if is_traced { layout::TRACED_GRAPH } else { layout::GRAPH };
    let (columns, streams) = block::unpack_streaming(body(bytes, layout, "graph")?)?;
    let decoder = Decoder::new(Reader::gathered(&columns).with_streams(streams));
    if is_traced { decoder.traced() } else { decoder }.graph()
}

pub(crate) fn encode_patch(patch: &Patch) -> Vec<u8> {
    Encoder::new(Writer::compressed(layout::PATCH)).traced().patch(patch)
}

pub(crate) fn decode_patch(bytes: &[u8]) -> Result<Patch, Corrupt> {
    let columns = block::unpack(body(bytes, layout::PATCH, "patch")?)?;
    Decoder::new(Reader::gathered(&columns)).traced().patch()
}

pub(crate) fn encode_names(names: &[impl AsRef<str>]) -> Vec<u8> {
    let mut out = Writer::compressed(layout::NAMES);
    out.count(names.len());
    names.iter().for_each(|name| out.bytes(name.as_ref().as_bytes()));
    out.finish()
}

pub(crate) fn decode_names(bytes: &[u8]) -> Result<Vec<Str>, Corrupt> {
    let mut names = Vec::new();
    visit_names(bytes, |name| names.push(name.into())).map(|()| names)
}

/// What `visit` makes of them counts only if this succeeds.
pub(crate) fn visit_names(bytes: &[u8], mut visit: impl FnMut(&str)) -> Result<(), Corrupt> {
    let columns = block::unpack(body(bytes, layout::NAMES, "names")?)?;
    let mut input = Reader::gathered(&columns);
    (0..input.count()?).try_for_each(|_| input.text().map(&mut visit))?;
    input.finish()
}

/// A sound block of any layout with sections, with none of them under zstd.
#[cfg(any(test, feature = "_fuzzing"))]
pub(crate) fn uncompressed(bytes: &[u8]) -> Vec<u8> {
    block::pack(bytes[0], &block::unpack(&bytes[1..]).unwrap_or_default(), Effort::Never)
}

/// A large value, not compressed yet: its hash may show that it need not be.
pub(crate) struct LargeValue(Columns);

impl LargeValue {
    /// `value` must not be thin.
    pub(crate) fn of(value: &Value) -> Self {
        Self(Encoder::new(Writer::compressed(layout::VALUE)).lone_value(value))
    }

    pub(crate) fn unpack(bytes: &[u8]) -> Result<Self, Corrupt> {
        block::unpack(body(bytes, layout::VALUE, "value")?).map(Self)
    }

    /// It covers the columns, and so does not depend on zstd's version.
    pub(crate) fn hash(&self) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        // The long columns come first, since BLAKE3 is quickest on aligned input.
        self.0.iter().rev().for_each(|column| _ = hasher.update(column));
        self.0.iter().for_each(|column| _ = hasher.update(&(column.len() as u64).to_le_bytes()));
        hasher.finalize().into()
    }

    #[cfg(any(test, feature = "sync", feature = "_fuzzing"))]
    pub(crate) fn pack(&self) -> Vec<u8> {
        self.pack_into(Vec::new())
    }

    /// Reuses the memory of `spare`.
    pub(crate) fn pack_into(&self, spare: Vec<u8>) -> Vec<u8> {
        block::pack_into(spare, layout::VALUE, &self.0, Effort::IfSamplesShrink)
    }

    pub(crate) fn value(&self) -> Result<Value, Corrupt> {
        Decoder::new(Reader::gathered(&self.0)).lone_value()
    }
}
