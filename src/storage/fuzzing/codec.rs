//! The codec's layouts. What one decodes must be usable, and come back when it is stored again.

use super::sample::Sample;
use super::tracks::{self, with_refs_and_long_clocks};
use crate::ledger::Record;
use crate::scene::Patch;
use crate::storage::codec::{
    LargeValue, Packing, decode_graph, decode_messages, decode_messages_on, decode_names,
    decode_patch, encode_graph, encode_messages, encode_names, encode_patch, uncompressed,
};
use crate::storage::history::writer::values_of;
use crate::{Message, SceneGraph, Value, apply_message_mut};

/// Panics unless the messages come back from each of their stored layouts: whole, node by node, and
/// track by track.
pub fn store_messages(messages: &[Message]) {
    // Only a property that is written this often gets a track, which few inputs would reach.
    let repeats = if messages.len() < tracks::ROWS { tracks::ROWS } else { 1 };
    let busy = Vec::from_iter(messages.iter().cycle().take(repeats * messages.len()).cloned());
    let bytes = encode_messages(busy.iter(), Packing::ByTrack);
    assert_eq!(decode_messages(&bytes).unwrap(), busy);
    read_by_node(&bytes, &busy);
    tracks::read_by_track(&bytes, &busy);
    for packing in [Packing::Plain, Packing::Compressed] {
        let bytes = encode_messages(messages.iter(), packing);
        assert_eq!(decode_messages(&bytes).unwrap(), messages);
        read_by_node(&bytes, messages);
    }
}

/// Panics unless the graph comes back from its stored layout, and from a patch to the empty scene.
pub fn store_graph(graph: &SceneGraph) {
    assert_eq!(&decode_graph(&encode_graph(graph)).unwrap(), graph);
    store_patch(SceneGraph::new(), graph);
}

fn store_patch(mut old: SceneGraph, new: &SceneGraph) {
    if let Some(patch) = Patch::between(&old, new) {
        decode_patch(&encode_patch(&patch)).unwrap().apply(&mut old);
        assert_eq!(encode_graph(&old), encode_graph(new));
    }
}

/// `bytes` hold `messages`.
fn read_by_node(bytes: &[u8], messages: &[Message]) {
    let Some(key) = messages.last().and_then(|last| Some(last.ops().last()?.key())) else { return };
    for (whole, part) in
        messages.iter().zip(decode_messages_on(bytes, &|other| other == key).unwrap())
    {
        let on_node = whole.ops().iter().filter(|op| op.key() == key);
        assert!(on_node.eq(part.iter().flat_map(Message::ops)));
    }
}

fn of_messages(bytes: &[u8]) {
    let Ok(messages) = decode_messages(bytes) else {
        return drop(decode_messages_on(bytes, &|key| key == "k"));
    };
    read_by_node(bytes, &messages);
    store_messages(&messages);
    for message in messages {
        let _ = message.full_size();
        values_of(&[Record { position: 1, message, description: None }]);
    }
}

fn of_patch(bytes: &[u8]) {
    let Ok(patch) = decode_patch(bytes) else { return };
    let old = scene(&with_refs_and_long_clocks()[..2]);
    let mut new = old.clone();
    patch.apply(&mut new);
    assert!(new.walk().count() <= new.node_count());
    store_graph(&new);
    store_patch(old, &new);
}

fn of_names(bytes: &[u8]) {
    if let Ok(names) = decode_names(bytes) {
        assert_eq!(decode_names(&encode_names(&names)).unwrap(), names);
    }
}

fn of_large_value(bytes: &[u8]) {
    if let Ok(value) = LargeValue::unpack(bytes).and_then(|large| large.value()) {
        let large = LargeValue::of(&value);
        let again = LargeValue::unpack(&large.pack()).unwrap();
        assert!(again.hash() == large.hash() && again.value().unwrap() == value);
    }
}

pub(super) fn scene(messages: &[Message]) -> SceneGraph {
    let mut graph = SceneGraph::new();
    messages.iter().for_each(|message| drop(apply_message_mut(&mut graph, message)));
    graph
}

pub(super) fn samples(messages: &[Message]) -> Vec<Sample> {
    let (unresolved, mut samples) = (with_refs_and_long_clocks(), Vec::<Sample>::new());
    for messages in [messages, &unresolved] {
        samples.push((of_messages, encode_messages(messages.iter(), Packing::Plain)));
    }
    let bytes = encode_messages(tracks::messages().iter(), Packing::ByTrack);
    samples.push((of_messages, tracks::with_uncompressed_skeleton(&bytes)));
    samples.push((tracks::of_sections, bytes));
    let ops = messages.iter().flat_map(Message::ops);
    let value = Value::from(Vec::from_iter(ops.map(|op| op.value.clone())));
    let patch = Patch::between(&scene(&unresolved[..2]), &scene(&unresolved)).unwrap();
    let of_graph: fn(&[u8]) = |bytes| decode_graph(bytes).iter().for_each(store_graph);
    let compressed: [Sample; 7] = [
        (of_messages, encode_messages(messages.iter(), Packing::Compressed)),
        (of_messages, encode_messages(unresolved.iter(), Packing::Compressed)),
        (of_graph, encode_graph(&scene(messages))),
        (of_graph, encode_graph(&scene(&unresolved))),
        (of_patch, encode_patch(&patch)),
        (of_names, encode_names(&Vec::from_iter(messages.iter().map(Message::id)))),
        (of_large_value, LargeValue::of(&value).pack()),
    ];
    // zstd turns most edits down, so that few would reach the columns.
    for (decode, bytes) in compressed {
        samples.extend([(decode, uncompressed(&bytes)), (decode, bytes)]);
    }
    samples
}
