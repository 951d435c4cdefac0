//! Stored messages, and the commits that add them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::arrivals::{Age, Reading};
use super::link::SyncState;
use crate::collections::Str;
use crate::message::{Message, SortKey};

/// A stored message. Positions count arrivals from 1.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub(crate) position: u64,
    pub(crate) message: Message,
    pub(crate) description: Option<Arc<str>>,
}

impl Record {
    pub(crate) fn key(&self) -> &SortKey {
        self.message.key()
    }
}

/// What one journal transaction adds.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Commit {
    pub(crate) records: Vec<Record>,
    /// The ids, among `records`, that go into an outbox.
    pub(crate) unacked: Vec<Str>,
    /// The ids that leave an outbox.
    pub(crate) acks: Vec<Str>,
    /// The sync state that replaces the ledger's.
    pub(crate) sync: Option<Arc<SyncState>>,
    /// The last position of each commit that this one joins, and when that was made.
    pub(crate) times: SmallVec<[(u64, (Reading, Age)); 1]>,
    /// The sessions that now show that they have a peer.
    pub(crate) peers: Vec<Str>,
    /// The sessions that commit here for the first time, each with its sequence.
    pub(crate) first_commits: Vec<(Str, u64)>,
}

impl Commit {
    /// A commit of only `messages`, at the positions after `count`.
    pub(crate) fn of(count: u64, messages: impl IntoIterator<Item = Message>) -> Self {
        let record = |(position, message)| Record { position, message, description: None };
        Self { records: (count + 1..).zip(messages).map(record).collect(), ..Self::default() }
    }

    /// Joins successive commits into one.
    pub(crate) fn joined(commits: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        commits.into_iter().for_each(|commit| all.append(commit));
        all
    }

    /// Adds the commit that follows this one.
    pub(crate) fn append(&mut self, next: Self) {
        self.records.extend(next.records);
        self.unacked.extend(next.unacked);
        self.acks.extend(next.acks);
        self.times.extend(next.times);
        self.peers.extend(next.peers);
        self.first_commits.extend(next.first_commits);
        self.sync = next.sync.or(self.sync.take());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty()
            && self.acks.is_empty()
            && self.sync.is_none()
            && self.peers.is_empty()
    }

    /// The size that the checkpoint schedule counts.
    pub(crate) fn weight(&self) -> u64 {
        let record = |record: &Record| {
            record.message.size() + record.description.as_deref().map_or(0, str::len) as u64
        };
        let acks = self.acks.iter().chain(&self.peers).map(|id| id.len() as u64 + 32);
        let sync = self.sync.iter().map(|_| 256);
        self.records.iter().map(record).chain(acks).chain(sync).sum()
    }
}
