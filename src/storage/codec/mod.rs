//! Messages, graphs, patches and large values as blocks of bytes, which docs/encoding.md specifies.
//! The caller adds checksums and framing. Decoding takes memory in proportion to its input,
//! whatever that holds.
//!
//! This file has the entry points. `encode` and `decode` mirror each other, over the state in
//! `coder`. They put items into `columns`, which `sections` compresses. `names`, `clocks`, `traces`
//! and `float_xor` each avoid repeating one kind of item.

mod bytes;
mod clocks;
mod coder;
mod codes;
mod columns;
mod decode;
mod encode;
mod float_xor;
mod names;
mod sections;
#[cfg(test)]
mod tests;
mod touches;
mod traces;

pub(crate) use self::bytes::Corrupt;
use self::bytes::Result;
pub(crate) use self::codes::Packing;
use self::codes::layout;
use self::columns::{Reader, Writer};
use self::decode::Decoder;
use self::encode::Encoder;
use self::sections::{Columns, Effort};
pub(crate) use self::touches::{decode_touches, encode_touches};
use crate::collections::Str;
use crate::message::Message;
use crate::scene::{Patch, SceneGraph};
use crate::value::Value;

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
fn with_messages<T>(bytes: &[u8], read: impl FnOnce(Decoder, Packing) -> Result<T>) -> Result<T> {
    match sections::split_layout(bytes)? {
        (layout::PLAIN_MESSAGES, body) => read(Decoder::new(Reader::plain(body)), Packing::Plain),
        (layout::COMPRESSED_MESSAGES, body) => {
            let columns = sections::unpack_body(body, &mut [])?;
            read(Decoder::new(Reader::gathered(&columns)), Packing::Compressed)
        }
        (other, _) => Err(Corrupt::unknown("message layout", other)),
    }
}

pub(crate) fn decode_messages(bytes: &[u8]) -> Result<Vec<Message>> {
    with_messages(bytes, |decoder, packing| decoder.messages(packing))
}

/// Decodes only the operations on the nodes that are `wanted`. A message that has none is `None`.
pub(crate) fn decode_messages_on(
    bytes: &[u8],
    wanted: &dyn Fn(&str) -> bool,
) -> Result<Vec<Option<Message>>> {
    with_messages(bytes, |decoder, packing| decoder.messages_on(packing, wanted))
}

/// Every node must pass `SceneNode::validate`, as those that operations build do.
pub(crate) fn encode_graph(graph: &SceneGraph) -> Vec<u8> {
    Encoder::new(Writer::compressed(layout::TRACED_GRAPH)).traced().graph(graph)
}

/// The base needs no traces, since every entry applies on top of it, wherever it sorts.
pub(crate) fn encode_base(graph: &SceneGraph) -> Vec<u8> {
    Encoder::new(Writer::compressed(layout::GRAPH)).graph(graph)
}

pub(crate) fn decode_graph(bytes: &[u8]) -> Result<SceneGraph> {
    let is_traced = bytes.first() == Some(&layout::TRACED_GRAPH);
    let layout = if is_traced { layout::TRACED_GRAPH } else { layout::GRAPH };
    // The columns of a graph's clocks can be many times larger than the graph is in memory.
    let mut streams = sections::Streams::default();
    let columns = sections::unpack_body(sections::body(bytes, layout, "graph")?, &mut streams)?;
    let decoder = Decoder::new(Reader::gathered(&columns).with_streams(streams));
    if is_traced { decoder.traced() } else { decoder }.graph()
}

pub(crate) fn encode_patch(patch: &Patch) -> Vec<u8> {
    Encoder::new(Writer::compressed(layout::PATCH)).traced().patch(patch)
}

pub(crate) fn decode_patch(bytes: &[u8]) -> Result<Patch> {
    let columns = sections::unpack(bytes, layout::PATCH, "patch")?;
    Decoder::new(Reader::gathered(&columns)).traced().patch()
}

pub(crate) fn encode_names(names: &[impl AsRef<str>]) -> Vec<u8> {
    let mut out = Writer::compressed(layout::NAMES);
    out.count(names.len());
    names.iter().for_each(|name| out.bytes(name.as_ref().as_bytes()));
    out.finish()
}

pub(crate) fn decode_names(bytes: &[u8]) -> Result<Vec<Str>> {
    let mut names = Vec::new();
    visit_names(bytes, |name| names.push(name.into())).map(|()| names)
}

/// Calls `visit` with each name. If this fails, the caller must discard what it has seen.
pub(crate) fn visit_names(bytes: &[u8], mut visit: impl FnMut(&str)) -> Result<()> {
    let columns = sections::unpack(bytes, layout::NAMES, "names")?;
    let mut input = Reader::gathered(&columns);
    (0..input.count()?).try_for_each(|_| input.text().map(&mut visit))?;
    input.finish()
}

/// Rewrites a valid block that has sections, so that none of them is compressed.
#[cfg(any(test, feature = "_fuzzing"))]
pub(crate) fn uncompressed(bytes: &[u8]) -> Vec<u8> {
    let columns = sections::unpack_body(&bytes[1..], &mut []).unwrap_or_default();
    sections::pack(Vec::new(), bytes[0], &columns, Effort::Never)
}

/// A large value that is encoded but not yet compressed. Its hash may show that it is stored
/// already.
pub(crate) struct LargeValue(Columns);

impl LargeValue {
    /// `value` must have no blob references.
    pub(crate) fn of(value: &Value) -> Self {
        Self(Encoder::new(Writer::compressed(layout::VALUE)).lone_value(value))
    }

    pub(crate) fn unpack(bytes: &[u8]) -> Result<Self> {
        sections::unpack(bytes, layout::VALUE, "value").map(Self)
    }

    /// The hash covers the uncompressed columns, so it does not depend on zstd's version.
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

    /// Reuses the memory of `buffer`.
    pub(crate) fn pack_into(&self, buffer: Vec<u8>) -> Vec<u8> {
        sections::pack(buffer, layout::VALUE, &self.0, Effort::IfSamplesShrink)
    }

    pub(crate) fn value(&self) -> Result<Value> {
        Decoder::new(Reader::gathered(&self.0)).lone_value()
    }
}
