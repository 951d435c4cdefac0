//! `feed.N`: a copy of the journal's commits for other processes, which cannot open the journal
//! while a writer has it. This file has the format that `writer` and `reader` share.
//!
//! The feed is written after each sync of the journal, and is never synced itself, so it has no
//! part in recovery. The writer's lock on the last file tells a live feed from one that a crash has
//! left.

pub(crate) mod reader;
pub(crate) mod writer;

use std::ops::Bound;

/// An event's head: its kind, the payload's length and checksum, and a checksum of those. Without
/// the last, a damaged length would pass for an event that is still being written.
const HEAD: usize = 17;

/// The range that the writer locks. On Windows it lies past the end, since nobody else could read
/// locked bytes.
const LOCKED: (Bound<u64>, Bound<u64>) = match cfg!(windows) {
    true => (Bound::Included(1 << 61), Bound::Included(1 << 61)),
    false => (Bound::Unbounded, Bound::Unbounded),
};

/// How a snapshot differs from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// It only holds more of the commits.
    Checkpoint,
    /// It has changes that are in no commit: another base, or the entries of a merge.
    Rewrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Event<'a> {
    /// First in a file, with a random id.
    Start(u64),
    Commit(&'a [u8]),
    /// The snapshot with this token is durable.
    Snapshot(u64, Change),
    /// The feed goes on in the file with this id. A later writer's file of that name has another.
    End(u64),
}

/// Why a reader cannot follow the feed up to the present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FeedError {
    /// Its writer has gone, or has removed the file that comes next.
    Stale,
    /// Its writer has given it up, or it cannot be read.
    Broken,
}

/// The initial value of every checksum in one file.
fn seed(store: u64, first_commit: u64) -> u32 {
    crc32fast::hash([store.to_le_bytes(), first_commit.to_le_bytes()].as_flattened())
}

fn checksum(seed: u32, bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

impl<'a> Event<'a> {
    fn encode(self, seed: u32, out: &mut Vec<u8>) {
        let (kind, payload): (u8, &[u8]) = match self {
            Self::Start(id) => (0, &id.to_le_bytes()),
            Self::Commit(bytes) => (1, bytes),
            Self::Snapshot(token, Change::Checkpoint) => (2, &token.to_le_bytes()),
            Self::Snapshot(token, Change::Rewrite) => (3, &token.to_le_bytes()),
            Self::End(id) => (4, &id.to_le_bytes()),
        };
        let start = out.len();
        out.reserve(HEAD + payload.len());
        out.push(kind);
        out.extend((payload.len() as u64).to_le_bytes());
        out.extend(checksum(seed, payload));
        out.extend(checksum(seed, &out[start..]));
        out.extend_from_slice(payload);
    }

    /// The event at the start of `bytes`, and its length. `None` if it is still being written.
    fn parse(seed: u32, bytes: &'a [u8]) -> Result<Option<(Self, usize)>, FeedError> {
        let Some((head, rest)) = bytes.split_first_chunk::<HEAD>() else { return Ok(None) };
        let number = |bytes: &[u8]| bytes.try_into().ok().map(u64::from_le_bytes);
        if checksum(seed, &head[..13]) != head[13..] {
            return Err(FeedError::Broken);
        }
        let len = number(&head[1..9]).and_then(|len| usize::try_from(len).ok());
        let Some(payload) = len.and_then(|len| rest.get(..len)) else { return Ok(None) };
        let event = match (head[0], number(payload)) {
            _ if checksum(seed, payload) != head[9..13] => return Err(FeedError::Broken),
            (0, Some(id)) => Self::Start(id),
            (1, _) => Self::Commit(payload),
            (2, Some(token)) => Self::Snapshot(token, Change::Checkpoint),
            (3, Some(token)) => Self::Snapshot(token, Change::Rewrite),
            (4, Some(id)) => Self::End(id),
            _ => return Err(FeedError::Broken),
        };
        Ok(Some((event, HEAD + payload.len())))
    }
}
