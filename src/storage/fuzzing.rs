//! What tests/fuzz needs of the record decoders.

#![allow(clippy::unwrap_used)]

use super::codec::{Packing, decode_graph, decode_messages, encode_graph, encode_messages};
use super::files::journal::{decode_commit, encode_commit};
use super::files::ledger::{Saved, decode_ledger, encode_ledger};
use super::files::segment::{EncodedSegment, Index, Segment, decode_block};
use super::io::row::{Item, Kind, Row};
use crate::model::record::{Commit, Mark, MarkOrder, Record};
use crate::{Message, SceneGraph, apply_message_mut};

/// A decoder, and an input that it takes.
pub type Sample = (fn(&[u8]), Vec<u8>);

/// Panics unless the messages come back from both of their stored layouts.
pub fn store_messages(messages: &[Message]) {
    for packing in [Packing::Plain, Packing::Compressed] {
        assert_eq!(decode_messages(&encode_messages(messages.iter(), packing)).unwrap(), messages);
    }
}

/// Panics unless the graph comes back from its stored layout.
pub fn store_graph(graph: &SceneGraph) {
    assert_eq!(&decode_graph(&encode_graph(graph)).unwrap(), graph);
}

/// Every decoder, each with an input made of `messages`.
pub fn samples(messages: &[Message]) -> Vec<Sample> {
    let record = |(position, message): (u64, &Message)| {
        let description = (position % 3 == 0).then(|| "move".into());
        Record { position, message: message.clone(), description }
    };
    let ids: Vec<_> = messages.iter().map(|message| message.id().into()).collect();
    let records: Vec<Record> = (1..).zip(messages).map(record).collect();
    let commit = Commit { records: records.clone(), acks: ids[..1].to_vec(), unacked: ids };
    let mut saved = Saved::default();
    saved.ledger.add(&commit);
    let order = MarkOrder { message: messages[0].key().clone(), operation: 0 };
    saved.marks.push(Mark { target: "a:1".into(), order, position: 1, undone_at: Some(1.0) });
    let (mut graph, mut segment, mut row) = (SceneGraph::new(), Segment::default(), Vec::new());
    messages.iter().for_each(|message| drop(apply_message_mut(&mut graph, message)));
    records.into_iter().for_each(|record| segment.add_record(record));
    let EncodedSegment { index, data: block } = segment.finish(1).unwrap();
    Row::split(1, Item::new(Kind::Commit, 1), b"payload").for_each(|piece| piece.write(&mut row));

    let of_messages: fn(&[u8]) =
        |bytes| decode_messages(bytes).iter().for_each(|m| store_messages(m));
    vec![
        (of_messages, encode_messages(messages.iter(), Packing::Plain)),
        (of_messages, encode_messages(messages.iter(), Packing::Compressed)),
        (|bytes| decode_graph(bytes).iter().for_each(store_graph), encode_graph(&graph)),
        (commit_comes_back, encode_commit(&commit)),
        (ledger_comes_back, encode_ledger(&saved)),
        (|bytes| drop(Index::default().add(0, bytes)), index),
        (|bytes| drop(decode_block(bytes)), block),
        (|bytes| _ = Row::read(bytes), row),
    ]
}

fn commit_comes_back(bytes: &[u8]) {
    if let Ok(commit) = decode_commit(bytes) {
        assert_eq!(decode_commit(&encode_commit(&commit)).unwrap(), commit);
    }
}

fn ledger_comes_back(bytes: &[u8]) {
    if let Ok(bytes) = decode_ledger(bytes).map(|saved| encode_ledger(&saved)) {
        assert_eq!(encode_ledger(&decode_ledger(&bytes).unwrap()), bytes);
    }
}
