//! What a store knows of the sessions that write through it.

use imbl::{OrdMap, OrdSet};

use crate::collections::Str;
use crate::message::{Id, Message};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sessions {
    /// The sessions that have shown that a peer waits for their outbox.
    pub(crate) with_peer: OrdSet<Str>,
    /// For each session that has committed here, the sequence of its first such message.
    pub(crate) first_commits: OrdMap<Str, u64>,
}

impl Sessions {
    /// Whether a peer may be waiting for `message`, which is in an outbox. That is assumed of one
    /// that was imported, or that an older format stored.
    pub(crate) fn may_have_peer(&self, message: &Message) -> bool {
        self.with_peer.contains(message.session_id()) || !self.has_committed(message)
    }

    /// Whether the store saw `message` committed, rather than being given it.
    pub(crate) fn has_committed(&self, message: &Message) -> bool {
        let Id::Numbered(session, sequence) = message.parsed_id() else { return false };
        self.first_commits.get(session).is_some_and(|first| *first <= sequence)
    }
}
