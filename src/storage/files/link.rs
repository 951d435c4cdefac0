//! The stored form of a store's sync state.

use serde::{Deserialize, Serialize};

use super::stored::{Decoded, Ids, counter};
use crate::ledger::{DivergenceCause, Link, LogTip, SyncState};

/// A tip that was decoded must pass this before it is used.
pub(crate) fn checked_tip(tip: Option<LogTip>) -> Decoded<Option<LogTip>> {
    tip.map(|tip| counter(tip.number).map(|_| tip)).transpose()
}

#[derive(Serialize, Deserialize)]
struct StoredLink<'a> {
    url: &'a str,
    taken: Option<LogTip>,
    sent: u64,
    folded: u64,
    ahead: Ids<'a>,
    remote_messages: u64,
    reached_at: Option<f64>,
    error: Option<&'a str>,
    has_other_base: bool,
    common_ids: Ids<'a>,
    common_at: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredSync<'a> {
    #[serde(borrow)]
    link: Option<StoredLink<'a>>,
    conflicts: Option<DivergenceCause>,
}

impl<'a> StoredSync<'a> {
    pub(crate) fn of(SyncState { link, conflicts }: &'a SyncState) -> Self {
        let link = link.as_ref().map(|link| StoredLink {
            url: &link.url,
            taken: link.taken,
            sent: link.sent,
            folded: link.folded,
            ahead: Ids::of(&link.ahead),
            remote_messages: link.remote_messages,
            reached_at: link.reached_at,
            error: link.error.as_deref(),
            has_other_base: link.has_other_base,
            common_ids: Ids::of(&link.common_ids),
            common_at: link.common_at,
        });
        Self { link, conflicts: conflicts.clone() }
    }

    pub(crate) fn load(self) -> Decoded<SyncState> {
        let load = |link: StoredLink| -> Decoded<Link> {
            Ok(Link {
                url: link.url.into(),
                taken: checked_tip(link.taken)?,
                sent: counter(link.sent)?,
                folded: counter(link.folded)?,
                ahead: link.ahead.load()?,
                remote_messages: link.remote_messages,
                reached_at: link.reached_at,
                error: link.error.map(str::to_owned),
                has_other_base: link.has_other_base,
                common_ids: link.common_ids.load()?,
                common_at: link.common_at,
            })
        };
        Ok(SyncState { link: self.link.map(load).transpose()?, conflicts: self.conflicts })
    }
}
