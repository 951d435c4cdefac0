//! What a store remembers of its remote, as plain data.

use std::sync::Arc;

use super::divergence::DivergenceCause;
use crate::collections::Str;
use crate::message::IdSet;

pub(crate) type Digest = [u8; 32];

/// What a sync records. A commit replaces all of it, so it is always in step with the entries.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SyncState {
    pub(crate) link: Option<Link>,
    /// The stored messages whose ids a remote has with other contents.
    pub(crate) conflicts: Option<DivergenceCause>,
}

impl SyncState {
    /// The last position that a prune may fold.
    pub(crate) fn most_to_fold(&self) -> u64 {
        self.link.as_ref().map_or(u64::MAX, |link| link.sent)
    }

    pub(crate) fn with_link(&self, link: Option<Link>) -> Arc<Self> {
        Arc::new(Self { link, conflicts: self.conflicts.clone() })
    }
}

/// One object of a remote's log, and the totals up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LogTip {
    pub(crate) number: u64,
    /// Each object holds the digest of the one before, so this stands for the whole log so far.
    pub(crate) digest: Digest,
    pub(crate) messages: u64,
    /// How many more bytes of messages make a snapshot due.
    pub(crate) until_snapshot: u64,
}

/// How far a store and its remote have got.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Link {
    pub(crate) url: Str,
    /// The last object whose messages the store has. `None` until their bases are known to agree.
    pub(crate) taken: Option<LogTip>,
    /// The remote has every entry up to this position.
    pub(crate) sent: u64,
    /// How many positions after `sent` were folded before the store first reached the remote.
    pub(crate) folded: u64,
    /// The ids after the position `sent` that the remote already has.
    pub(crate) ahead: IdSet,
    /// How many messages the remote's log had when it was last reached, and when that was.
    pub(crate) remote_messages: u64,
    pub(crate) reached_at: Option<f64>,
    /// Why the last sync failed, if it did.
    pub(crate) error: Option<String>,
    pub(crate) has_other_base: bool,
    /// The numbered ids in the remote's own base. Every replica applies all else after that base,
    /// so no message can be late for it.
    pub(crate) common_ids: IdSet,
    /// The value of `Base::entries` while the store's base was the remote's.
    pub(crate) common_at: Option<u64>,
}

impl Link {
    pub(crate) fn to_take(&self) -> u64 {
        self.remote_messages.saturating_sub(self.taken.map_or(0, |tip| tip.messages))
    }
}
