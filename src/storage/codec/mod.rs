//! Messages, graphs, patches and large values as blocks of bytes, which docs/encoding.md specifies.
//! The caller adds checksums and framing. Decoding takes memory in proportion to its input,
//! whatever that holds.
//!
//! The entry points are here, in `messages` and in `values`. `encode` and `decode` mirror each other,
//! over the state in `coder`. They put items into `columns`, which `sections` compresses. `names`,
//! `clocks`, `traces` and `float_xor` each avoid repeating one kind of item. `tracks` stores a block's
//! busy properties apart from its messages.

mod bytes;
mod clocks;
mod coder;
mod codes;
mod columns;
mod decode;
mod encode;
mod float_xor;
mod messages;
mod names;
mod sections;
#[cfg(test)]
mod tests;
mod text_runs;
mod touches;
mod traces;
pub(crate) mod tracks;
mod values;

pub(crate) use self::bytes::Corrupt;
use self::bytes::Result;
pub(crate) use self::codes::Packing;
use self::codes::layout;
use self::columns::{Reader, Writer};
use self::decode::Decoder;
use self::encode::Encoder;
pub(crate) use self::messages::{decode_messages, decode_messages_on, encode_messages};
pub(crate) use self::touches::{decode_touches, encode_touches};
pub(crate) use self::values::LargeValue;
use crate::collections::Str;
use crate::scene::{Patch, SceneGraph};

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
    sections::pack(Vec::new(), bytes[0], &columns, sections::Effort::Never)
}
