//! The stored form of a commit, which is the same in the journal and in the feed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::link::StoredSync;
use super::stored::{Decoded, StoredBlock, counter, decode, decode_start, encode, ensure};
use crate::collections::Str;
use crate::ledger::{Age, Commit, Reading};
use crate::storage::codec::Packing;

#[derive(Serialize, Deserialize)]
struct StoredCommit<'a> {
    #[serde(borrow)]
    block: StoredBlock<'a>,
    unacked: Vec<&'a str>,
    acks: Vec<&'a str>,
}

/// The part of a commit that format 3 added.
#[derive(Serialize, Deserialize)]
struct CommitExtras<'a> {
    times: Vec<(u64, (Reading, Age))>,
    #[serde(borrow)]
    peers: Vec<&'a str>,
    first_commits: Vec<(&'a str, u64)>,
    sync: Option<StoredSync<'a>>,
}

/// The byte before the extras. Earlier formats may have a `StoredSync` there, which starts with 0
/// or 1.
const EXTRAS: u8 = 2;

pub(crate) fn encode_commit(commit: &Commit) -> Vec<u8> {
    let mut buffer = Vec::new();
    let stored = StoredCommit {
        block: StoredBlock::of(&commit.records, Packing::Plain, &mut buffer),
        unacked: commit.unacked.iter().map(Str::as_str).collect(),
        acks: commit.acks.iter().map(Str::as_str).collect(),
    };
    let extras = CommitExtras {
        times: commit.times.to_vec(),
        peers: commit.peers.iter().map(Str::as_str).collect(),
        first_commits: commit.first_commits.iter().map(|(id, n)| (id.as_str(), *n)).collect(),
        sync: commit.sync.as_deref().map(StoredSync::of),
    };
    encode(&(stored, EXTRAS, extras))
}

pub(crate) fn decode_commit(bytes: &[u8]) -> Decoded<Commit> {
    ensure(!bytes.is_empty(), "it is empty")?;
    let (StoredCommit { block, unacked, acks }, bytes) = decode_start(bytes)?;
    let records = block.load()?;
    let CommitExtras { times, peers, first_commits, sync } = match bytes {
        [EXTRAS, rest @ ..] => decode(rest)?,
        _ => {
            let sync = (!bytes.is_empty()).then(|| decode(bytes)).transpose()?;
            // Earlier formats do not record peers, so assume that every session with an outbox has
            // one.
            let peers = unacked.iter().filter_map(|id| Some(id.rsplit_once(':')?.0)).collect();
            CommitExtras { times: Vec::new(), peers, first_commits: Vec::new(), sync }
        }
    };
    let own = |ids: Vec<&str>| ids.into_iter().map(Str::new).collect();
    let time = |(last, time)| Ok((counter(last)?, time));
    Ok(Commit {
        records,
        unacked: own(unacked),
        acks: own(acks),
        sync: sync.map(StoredSync::load).transpose()?.map(Arc::new),
        times: times.into_iter().map(time).collect::<Decoded<_>>()?,
        peers: own(peers),
        first_commits: first_commits.into_iter().map(|(id, n)| (id.into(), n)).collect(),
    })
}
