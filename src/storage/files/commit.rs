//! A commit as bytes, which the journal and the feed hold alike.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::arrivals::StoredReading;
use super::link::StoredSync;
use super::stored::{Block, Decoded, counter, decode, decode_next, encode};
use crate::collections::Str;
use crate::ledger::record::Commit;
use crate::storage::codec::Packing;

#[derive(Serialize, Deserialize)]
struct StoredCommit<'a> {
    #[serde(borrow)]
    block: Block<'a>,
    unacked: Vec<&'a str>,
    acks: Vec<&'a str>,
}

/// What format 3 adds.
#[derive(Serialize, Deserialize)]
struct Circumstances<'a> {
    times: Vec<(u64, StoredReading)>,
    #[serde(borrow)]
    peers: Vec<&'a str>,
    first_commits: Vec<(&'a str, u64)>,
    sync: Option<StoredSync<'a>>,
}

/// Comes before `Circumstances`. Earlier formats may have a `StoredSync` there, which starts with 0 or 1.
const CIRCUMSTANCES: u8 = 2;

pub(crate) fn encode_commit(commit: &Commit) -> Vec<u8> {
    let mut buffer = Vec::new();
    let stored = StoredCommit {
        block: Block::of(&commit.records, Packing::Plain, &mut buffer),
        unacked: commit.unacked.iter().map(Str::as_str).collect(),
        acks: commit.acks.iter().map(Str::as_str).collect(),
    };
    let circumstances = Circumstances {
        times: commit.times.iter().map(|(last, time)| (*last, StoredReading::of(*time))).collect(),
        peers: commit.peers.iter().map(Str::as_str).collect(),
        first_commits: commit.first_commits.iter().map(|(id, n)| (id.as_str(), *n)).collect(),
        sync: commit.sync.as_deref().map(StoredSync::of),
    };
    encode(&(stored, CIRCUMSTANCES, circumstances))
}

pub(crate) fn decode_commit(mut bytes: &[u8]) -> Decoded<Commit> {
    let StoredCommit { block, unacked, acks } = decode_next(&mut bytes)?.ok_or("it is empty")?;
    let records = block.load()?;
    let Circumstances { times, peers, first_commits, sync } = match bytes {
        [CIRCUMSTANCES, rest @ ..] => decode(rest)?,
        _ => {
            let sync = (!bytes.is_empty()).then(|| decode(bytes)).transpose()?;
            // Nobody knows which sessions have a peer.
            let peers = unacked.iter().filter_map(|id| Some(id.rsplit_once(':')?.0)).collect();
            Circumstances { times: Vec::new(), peers, first_commits: Vec::new(), sync }
        }
    };
    let own = |ids: Vec<&str>| ids.into_iter().map(Str::new).collect();
    let time = |(last, time): (u64, StoredReading)| Ok((counter(last)?, time.load()));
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
