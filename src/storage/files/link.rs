//! The stored form of a store's sync state, and of its causes of divergence.

use serde::{Deserialize, Serialize};

use super::stored::{Decoded, Ids, counter};
use crate::ledger::{Digest, DivergenceCause, Link, LogTip, SyncState};

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredCause<'a> {
    first: &'a str,
    count: u64,
}

impl<'a> From<&'a DivergenceCause> for StoredCause<'a> {
    fn from(DivergenceCause { first, count }: &'a DivergenceCause) -> Self {
        Self { first, count: *count }
    }
}

impl From<StoredCause<'_>> for DivergenceCause {
    fn from(StoredCause { first, count }: StoredCause) -> Self {
        Self { first: first.into(), count }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredTip {
    number: u64,
    digest: Digest,
    messages: u64,
    until_snapshot: u64,
}

impl StoredTip {
    pub(crate) fn of(LogTip { number, digest, messages, until_snapshot }: LogTip) -> Self {
        Self { number, digest, messages, until_snapshot }
    }

    pub(crate) fn load(self) -> Decoded<LogTip> {
        let Self { number, digest, messages, until_snapshot } = self;
        Ok(LogTip { number: counter(number)?, digest, messages, until_snapshot })
    }
}

#[derive(Serialize, Deserialize)]
struct StoredLink<'a> {
    url: &'a str,
    taken: Option<StoredTip>,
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
    conflicts: Option<StoredCause<'a>>,
}

impl<'a> StoredSync<'a> {
    pub(crate) fn of(SyncState { link, conflicts }: &'a SyncState) -> Self {
        let link = link.as_ref().map(|link| StoredLink {
            url: &link.url,
            taken: link.taken.map(StoredTip::of),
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
        Self { link, conflicts: conflicts.as_ref().map(Into::into) }
    }

    pub(crate) fn load(self) -> Decoded<SyncState> {
        let load = |link: StoredLink| -> Decoded<Link> {
            Ok(Link {
                url: link.url.into(),
                taken: link.taken.map(StoredTip::load).transpose()?,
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
        let conflicts = self.conflicts.map(Into::into);
        Ok(SyncState { link: self.link.map(load).transpose()?, conflicts })
    }
}
