//! What a store keeps about its messages, apart from the scene. A `record` is one stored message.
//!
//! The [`Ledger`] has the totals over all of them, and the other files are its parts: what is
//! folded (`base`), when entries came (`arrivals`), who writes (`sessions`), how far sync has got
//! (`link`), and how the store may differ from its peers (`divergence`).

pub(crate) mod arrivals;
pub(crate) mod base;
pub(crate) mod divergence;
pub(crate) mod link;
pub(crate) mod record;
pub(crate) mod sessions;

use std::sync::Arc;

pub(crate) use self::arrivals::{Age, Arrival, Arrivals, Reading};
pub(crate) use self::base::Base;
use self::base::own_count;
pub(crate) use self::divergence::{Divergence, DivergenceCause, DivergenceCauses};
pub(crate) use self::link::{Link, LogTip, SyncState};
pub(crate) use self::record::{Commit, Record};
use self::sessions::Sessions;
use crate::collections::Str;
use crate::message::ids::parse_id;
use crate::message::{Id, IdSet, Message, VectorClock};

/// The totals over every message that the store has ever taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ledger {
    /// The last position.
    pub(crate) count: u64,
    /// Every id, folded ones included.
    pub(crate) ids: IdSet,
    pub(crate) unacked: IdSet,
    /// Copies of the folded messages in `unacked`. Some may have been acknowledged since.
    pub(crate) folded_outbox: Arc<Vec<Message>>,
    /// Every message's clock, merged. It may count messages that never came.
    pub(crate) clock: VectorClock,
    /// Each session's own count in its last message, which is the most that a snapshot may claim.
    pub(crate) held: VectorClock,
    pub(crate) lamport_time: u64,
    pub(crate) base: Arc<Base>,
    pub(crate) causes: DivergenceCauses,
    pub(crate) sync: Arc<SyncState>,
    pub(crate) arrivals: Arrivals,
    pub(crate) sessions: Sessions,
    /// Whether any message has had character ids, which need remote format 2.
    pub(crate) has_char_ids: bool,
}

impl Ledger {
    pub(crate) fn add(&mut self, commit: &Commit) {
        for Record { position, message, .. } in &commit.records {
            self.count = *position;
            self.clock.merge(message.clock());
            self.held.raise(&message.key().session_id, own_count(message));
            self.lamport_time = self.lamport_time.max(message.lamport_time());
            self.has_char_ids = self.has_char_ids || message.may_have_char_ids();
        }
        self.ids.extend(commit.records.iter().map(|record| record.message.parsed_id()));
        self.unacked.extend(commit.unacked.iter().map(|id| parse_id(id)));
        commit.acks.iter().for_each(|id| self.unacked.remove(parse_id(id)));
        commit.sync.iter().for_each(|sync| self.sync = sync.clone());
        commit.times.iter().for_each(|(position, reading)| self.arrivals.add(*position, *reading));
        self.sessions.with_peer.extend(commit.peers.iter().cloned());
        self.sessions.first_commits.extend(commit.first_commits.iter().cloned());
    }

    /// Records the present as the arrival time of the entries that came without a commit.
    pub(crate) fn note_arrival(&mut self) {
        self.arrivals.add(self.count, self.arrivals.now());
    }

    /// Adds the totals of other entries, the last of which takes the position `count`.
    pub(crate) fn join(&mut self, other: &Self, count: u64) {
        (self.count, self.ids) = (count, self.ids.union(&other.ids));
        self.unacked = self.unacked.union(&other.unacked);
        self.clock.merge(&other.clock);
        self.held.merge(&other.held);
        self.lamport_time = self.lamport_time.max(other.lamport_time);
        self.causes.join(&other.causes);
        self.has_char_ids |= other.has_char_ids;
        self.note_arrival();
    }

    /// The folded messages that still wait in an outbox.
    pub(crate) fn copies(&self) -> impl Iterator<Item = &Message> {
        self.folded_outbox.iter().filter(|message| self.unacked.contains(message.parsed_id()))
    }

    /// The unacknowledged ids whose messages the store still has.
    pub(crate) fn sendable(&self) -> IdSet {
        let unknown = self.unacked.without(&self.ids);
        let mut ids = self.unacked.without(&unknown).without(&self.base.ids);
        ids.extend(self.copies().map(Message::parsed_id));
        ids
    }

    /// Drops the folded free-form ids, except those in `kept`.
    pub(crate) fn forget_free_ids(&mut self, kept: &IdSet) {
        let base = Arc::make_mut(&mut self.base);
        let mut gone = IdSet::default().with_free_of(&base.ids).without(kept);
        // One stays, to show that a peer's clock cannot cover the base.
        base.ids.free().take(1).for_each(|id| gone.remove(Id::Free(id)));
        (base.ids, base.has_forgotten_free) = (base.ids.without(&gone), true);
        self.ids = self.ids.without(&gone);
    }

    pub(crate) fn holds(&self, id: &str) -> bool {
        self.ids.contains(parse_id(id))
    }

    pub(crate) fn has_session(&self, session: &str) -> bool {
        self.held.0.get(session).is_some()
    }

    /// How many entries are not folded.
    pub(crate) fn live(&self) -> u64 {
        self.count.saturating_sub(self.base.entries)
    }

    /// Every way in which the store is known to differ from its peers.
    pub(crate) fn divergences(&self) -> Vec<Divergence> {
        let Self { sync, causes, .. } = self;
        let parts = |cause: &Option<DivergenceCause>| {
            cause.as_ref().map(|cause| (cause.first.to_string(), cause.count))
        };
        let all = [
            sync.link.as_ref().filter(|link| link.has_other_base).map(|_| Divergence::Base),
            parts(&sync.conflicts).map(|(id, messages)| Divergence::Conflict { id, messages }),
            parts(&causes.late).map(|(id, messages)| Divergence::Late { id, messages }),
            parts(&causes.undo).map(|(id, messages)| Divergence::Undo { id, messages }),
            parts(&causes.text).map(|(id, messages)| Divergence::Text { id, messages }),
        ];
        all.into_iter().flatten().collect()
    }
}

impl Link {
    /// A link to a remote that has not been reached yet.
    pub(crate) fn new(url: Str, ledger: &Ledger) -> Self {
        Self { url, folded: ledger.base.entries, ..Self::default() }
    }

    /// How many of the entries that `ledger` counts the remote is not known to have.
    pub(crate) fn to_send(&self, ledger: &Ledger) -> u64 {
        let stored = self.ahead.len() - self.ahead.without(&ledger.ids).len();
        ledger.count.saturating_sub(self.sent).saturating_sub(self.folded).saturating_sub(stored)
    }
}
