//! Messages that get their ids and clocks when they are committed.

use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use super::receipt::Receipt;
use crate::collections::Str;
use crate::message::Operation;

pub(crate) struct Draft {
    pub(crate) session: Str,
    pub(crate) ops: Vec<Operation>,
    pub(crate) description: Option<Arc<str>>,
    /// `None` for the time of the commit.
    pub(crate) timestamp: Option<f64>,
    /// Whether it waits in its session's outbox.
    pub(crate) unacked: bool,
}

/// A draft that nobody waits for. Its session shows it until the head has it.
pub(crate) struct DeferredDraft {
    pub(crate) draft: Draft,
    /// About the size of its message.
    pub(super) bytes: u64,
    listener: Option<Sender<Receipt>>,
    /// The last position of the first state that has it.
    settled_at: OnceLock<u64>,
}

impl DeferredDraft {
    pub(crate) fn new(draft: Draft, bytes: u64, listener: Option<Sender<Receipt>>) -> Arc<Self> {
        Arc::new(Self { draft, bytes, listener, settled_at: OnceLock::new() })
    }

    /// Call this before that state is published, so that no session applies the draft twice.
    pub(super) fn settle(&self, position: u64) {
        self.settled_at.get_or_init(|| position);
    }

    pub(crate) fn is_settled_by(&self, position: u64) -> bool {
        self.settled_at.get().is_some_and(|settled| *settled <= position)
    }

    pub(super) fn announce(&self, receipt: &Receipt) {
        // The listener may have gone.
        let _ = self.listener.as_ref().map(|listener| listener.send(receipt.clone()));
    }
}
