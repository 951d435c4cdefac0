//! What a caller asks of the write path, and what comes of it.

use std::sync::Arc;

use super::draft::{DeferredDraft, Draft};
use super::receipt::Receipt;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::SyncState;
use crate::message::{IdSet, Message, VectorClock};

#[derive(Clone)]
pub(crate) enum Request {
    /// Stores all of the messages or none.
    Append(Vec<Message>),
    /// As `Append`, for the entries of another store. No client sends this.
    #[cfg(feature = "mcap")]
    Restore(Vec<Message>, Annotations),
    /// Stores each message that can be stored. Nobody waits for the outcome.
    Deferred(Vec<Message>),
    /// With the deferred commit that it becomes if a client's caller has to give up on it.
    Author(Draft, Option<Arc<DeferredDraft>>),
    /// Deferred commits of sessions. Nobody waits for the outcome.
    Drafts(Vec<Arc<DeferredDraft>>),
    Ack(Str),
    /// Acknowledges every id that the clock covers.
    AckAll(VectorClock),
    /// Records what a sync has done, and acknowledges these ids.
    Sync(Arc<SyncState>, IdSet),
    /// Records that this session has a peer.
    Peer(Str),
    /// Adds nothing, and returns when all that came before is durable.
    Barrier,
    /// A client's group, which goes into one commit. The client waits even for the deferred ones.
    Forwarded(Vec<Request>),
}

/// By id, what entries have beside their messages: any description, and whether they wait in an outbox.
#[cfg(feature = "mcap")]
#[derive(Clone, Default)]
pub(crate) struct Annotations(pub(crate) foldhash::HashMap<Str, (Option<String>, bool)>);

#[cfg(feature = "mcap")]
impl Annotations {
    pub(crate) fn add_to(&self, commit: &mut crate::ledger::Commit) {
        for record in &mut commit.records {
            let Some((description, waits)) = self.0.get(&record.key().id) else { continue };
            record.description = description.as_deref().map(Into::into);
            commit.unacked.extend(waits.then(|| record.key().id.clone()));
        }
    }
}

impl Request {
    pub(crate) fn is_deferred(&self) -> bool {
        matches!(self, Self::Deferred(_) | Self::Drafts(_))
    }

    pub(crate) fn has_messages(&self) -> bool {
        match self {
            #[cfg(feature = "mcap")]
            Self::Restore(..) => true,
            _ => self.is_deferred() || matches!(self, Self::Append(_) | Self::Author(..)),
        }
    }

    /// Whether its session's preview shows all that it does to the graph.
    pub(super) fn is_previewed(&self) -> bool {
        match self {
            Self::Author(draft, _) => !draft.has_meta(),
            Self::Drafts(drafts) => !drafts.iter().any(|deferred| deferred.draft.is_sample),
            _ => !self.has_messages(),
        }
    }

    /// The requests in a client's group, or else this one.
    pub(super) fn parts(&self) -> &[Self] {
        if let Self::Forwarded(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    pub(super) fn drafts(&self) -> &[Arc<DeferredDraft>] {
        if let Self::Drafts(drafts) = self { drafts } else { &[] }
    }

    /// As `drafts`, and the one that it may become.
    pub(super) fn deferred_forms(&self) -> &[Arc<DeferredDraft>] {
        if let Self::Author(_, deferred) = self { deferred.as_slice() } else { self.drafts() }
    }

    /// The same write, once nobody waits for it.
    pub(super) fn without_caller(self) -> Self {
        if let Self::Author(_, Some(deferred)) = self { Self::Drafts(vec![deferred]) } else { self }
    }

    /// Its drafts, whether they are deferred or not.
    pub(crate) fn all_drafts(&self) -> impl Iterator<Item = &Draft> {
        let durable = if let Self::Author(draft, _) = self { Some(draft) } else { None };
        durable.into_iter().chain(self.drafts().iter().map(|deferred| &deferred.draft))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Outcome {
    pub(crate) receipts: Vec<Receipt>,
    /// How many messages an acknowledgement found waiting.
    pub(crate) acked: u64,
    /// The outcome of each request in a client's group.
    pub(crate) parts: Vec<Result<Outcome>>,
}

impl Outcome {
    pub(crate) fn of(receipts: Vec<Receipt>) -> Self {
        Self { receipts, ..Self::default() }
    }
}
