//! A commit as bytes, which the journal and the feed hold alike.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::link::StoredSync;
use super::stored::{Block, Decoded, decode_with_rest, encode};
use crate::model::Str;
use crate::model::record::Commit;
use crate::storage::codec::Packing;

#[derive(Serialize, Deserialize)]
struct StoredCommit<'a> {
    #[serde(borrow)]
    block: Block<'a>,
    unacked: Vec<&'a str>,
    acks: Vec<&'a str>,
}

pub(crate) fn encode_commit(commit: &Commit) -> Vec<u8> {
    let mut buffer = Vec::new();
    let mut bytes = encode(&StoredCommit {
        block: Block::of(&commit.records, Packing::Plain, &mut buffer),
        unacked: commit.unacked.iter().map(Str::as_str).collect(),
        acks: commit.acks.iter().map(Str::as_str).collect(),
    });
    commit.sync.iter().for_each(|sync| bytes.extend(encode(&StoredSync::of(sync))));
    bytes
}

pub(crate) fn decode_commit(bytes: &[u8]) -> Decoded<Commit> {
    let (StoredCommit { block, unacked, acks }, sync) = decode_with_rest(bytes)?;
    let sync = sync.map(StoredSync::load).transpose()?.map(Arc::new);
    let own = |ids: Vec<&str>| ids.into_iter().map(Str::new).collect();
    Ok(Commit { records: block.load()?, unacked: own(unacked), acks: own(acks), sync })
}
