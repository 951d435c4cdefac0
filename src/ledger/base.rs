//! Which messages a prune or an import has folded into the base graph.

use super::record::Record;
use crate::collections::{Str, raise};
use crate::message::ids::parse_id;
use crate::message::vector_clock::MAX_PLAUSIBLE_COUNT;
use crate::message::{Id, IdSet, Message, SortKey, VectorClock};

/// What is known of the messages that a prune or an import folded into the base graph.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Base {
    pub(crate) ids: IdSet,
    /// How many of the store's positions are folded.
    pub(crate) entries: u64,
    /// The earliest position whose graph can still be built.
    pub(crate) position: u64,
    /// The greatest key and timestamp that a prune folded.
    pub(crate) key: Option<SortKey>,
    pub(crate) timestamp: Option<f64>,
    /// Each session's own count in its last folded message.
    pub(crate) clock: VectorClock,
    /// The clock of an imported snapshot, which stands in for the ids that it does not list.
    pub(crate) imported: VectorClock,
    /// For each prefix, the sequence up to which `ids` may also have some that never came.
    pub(crate) forgotten: VectorClock,
    /// Whether `ids` lacks some of the free-form ones.
    pub(crate) has_forgotten_free: bool,
    pub(crate) lamport_time: u64,
}

impl Base {
    pub(crate) fn add(&mut self, Record { position, message, .. }: &Record) {
        self.ids.insert(message.parsed_id());
        self.entries += 1;
        self.position = self.position.max(*position);
        self.timestamp = Some(message.timestamp().max(self.timestamp.unwrap_or(f64::MIN)));
        self.clock.raise(&message.key().session_id, own_count(message));
        self.lamport_time = self.lamport_time.max(message.lamport_time());
        raise(&mut self.key, message.key());
    }

    /// If the gaps between its ids take more than `bytes`, counts the ids in them as folded, except
    /// those that are `stored`. Returns whether it did.
    pub(crate) fn close_gaps_past(&mut self, bytes: u64, stored: &IdSet) -> bool {
        let gapped =
            Vec::from_iter(self.ids.gapped().map(|(prefix, size)| (Str::new(prefix), size)));
        if gapped.iter().map(|(_, size)| size).sum::<u64>() <= bytes {
            return false;
        }
        let live = stored.without(&self.ids);
        for (prefix, _) in gapped {
            let last = self.ids.highest(&prefix);
            self.ids.insert_range(&prefix, 1, last);
            self.forgotten.raise(&prefix, last);
        }
        self.ids = self.ids.without(&live);
        true
    }

    /// Whether the message with this id is folded into it.
    pub(crate) fn holds(&self, id: &str) -> bool {
        self.ids.contains(parse_id(id))
    }

    /// Whether something in the base should have applied after `key`.
    pub(crate) fn follows(&self, key: &SortKey) -> bool {
        key.lamport_time < self.lamport_time || self.key.as_ref().is_some_and(|last| key < last)
    }

    /// Whether an imported snapshot's clock claims `message`, whose id the store does not have. An
    /// id that the clock covers is among `ids`, unless the snapshot said that it lacks it.
    pub(crate) fn is_claimed_by_import(&self, message: &Message) -> bool {
        let is_gap = |id| matches!(id, Id::Numbered(prefix, n) if n <= self.imported.get(prefix));
        !self.imported.is_empty() && !is_gap(message.parsed_id()) && claims(&self.imported, message)
    }

    /// Whether `message`, whose id counts as folded, may not be the folded message: it is too
    /// recent, or its id was in a gap that has been closed.
    pub(crate) fn contradicts(&self, message: &Message) -> bool {
        matches!(message.parsed_id(), Id::Numbered(prefix, n) if n <= self.forgotten.get(prefix))
            || self.is_too_recent(message)
    }

    /// Whether `message`, whose id the store does not have, may be a folded one even so.
    pub(crate) fn may_have_forgotten(&self, message: &Message) -> bool {
        self.has_forgotten_free
            && matches!(message.parsed_id(), Id::Free(_))
            && !self.is_too_recent(message)
    }

    fn is_too_recent(&self, message: &Message) -> bool {
        own_count(message) > self.clock.get(message.session_id())
            || (self.imported.is_empty() && message.lamport_time() > self.lamport_time)
    }
}

/// The count that a message's clock gives its own session. An implausibly high one would claim all
/// that the session is yet to write, so the id's sequence is used instead.
pub(crate) fn own_count(message: &Message) -> u64 {
    match message.clock().get(message.session_id()) {
        count @ ..=MAX_PLAUSIBLE_COUNT => count,
        _ => match message.parsed_id() {
            Id::Numbered(_, sequence) => sequence,
            Id::Free(_) => 0,
        },
    }
}

/// Whether a snapshot with this clock claims to hold `message`.
pub(crate) fn claims(clock: &VectorClock, message: &Message) -> bool {
    match (own_count(message), message.parsed_id()) {
        (0, Id::Numbered(prefix, sequence)) => sequence <= clock.get(prefix),
        (0, Id::Free(_)) => false,
        (count, _) => count <= clock.get(message.session_id()),
    }
}
