//! What tests/fuzz needs of the record decoders.

#![allow(clippy::unwrap_used)]

mod codec;
mod sample;
mod tracks;
mod volumes;

#[cfg(feature = "_fuzzing")]
pub use self::codec::{store_graph, store_messages};
pub use self::sample::Sample;
use super::files::SnapshotState;
use super::files::commit::{decode_commit, encode_commit};
use super::files::ledger::{decode_ledger, encode_ledger};
use super::io::{Item, Kind, Row};
use crate::Message;
use crate::ledger::{Commit, Record};
use crate::order::{UndoFlag, UndoOrder};

/// Every decoder, each with an input made of `messages`.
pub fn samples(messages: &[Message]) -> Vec<Sample> {
    let record = |(position, message): (u64, &Message)| {
        let description = (position % 3 == 0).then(|| "move".into());
        Record { position, message: message.clone(), description }
    };
    let ids: Vec<_> = messages.iter().map(|message| message.id().into()).collect();
    let records: Vec<Record> = (1..).zip(messages).map(record).collect();
    let commit = Commit { records, acks: ids[..1].to_vec(), unacked: ids, ..Commit::default() };
    let (mut saved, mut row) = (SnapshotState::default(), Vec::new());
    saved.ledger.add(&commit);
    let order = UndoOrder { message: messages[0].key().clone(), operation: 0 };
    saved.undos.push(UndoFlag { target: "a:1".into(), order, position: 1, undone_at: Some(1.0) });
    Row::split(1, Item::new(Kind::Commit, 1), b"payload").for_each(|piece| piece.write(&mut row));

    let own: Vec<Sample> = vec![
        (commit_comes_back, encode_commit(&commit)),
        (ledger_comes_back, encode_ledger(&saved)),
        (|bytes| _ = Row::read(bytes), row),
    ];
    [own, codec::samples(messages), volumes::samples(&commit.records, &saved)].concat()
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

#[test]
fn every_decoder_takes_its_sample_and_some_edits_to_it() {
    let (seeds, rng) = (
        include_bytes!("../../../tests/fuzz/seeds/messages.jsonl"),
        &mut fastrand::Rng::with_seed(1),
    );
    let messages = Vec::from_iter(crate::MessageReader::new(&seeds[..]).map(Result::unwrap));
    let edits = std::env::var("SCENELOG_CASES").map_or(20, |count| count.parse().unwrap());
    for (decode, valid) in samples(&messages) {
        decode(&valid);
        for _ in 0..edits {
            let mut edited = valid.clone();
            (0..rng.u8(1..4)).for_each(|_| edited[rng.usize(..valid.len())] = rng.u8(..));
            decode(&edited);
        }
    }
}
