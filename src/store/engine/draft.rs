//! Messages that get their ids and clocks when they are committed.

use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use super::receipt::Receipt;
use crate::collections::Str;
use crate::error::Malformed;
use crate::ledger::Ledger;
use crate::limits::Size;
use crate::message::ids::numbered_id;
use crate::message::vector_clock::MAX_PLAUSIBLE_COUNT;
use crate::message::{Message, Operation, SortKey, VectorClock};
use crate::platform::locks::Mutex;
use crate::platform::wall_clock::now;

#[derive(Clone)]
pub(crate) struct Draft {
    pub(crate) session: Str,
    pub(crate) ops: Vec<Operation>,
    pub(crate) description: Option<Arc<str>>,
    /// `None` for the time of the commit.
    pub(crate) timestamp: Option<f64>,
    /// Whether it waits in its session's outbox.
    pub(crate) unacked: bool,
    /// Whether it ends by setting properties of one node, which is to be created if need be.
    pub(crate) is_sample: bool,
}

impl Draft {
    /// Whether it is an undo or a redo.
    pub(crate) fn has_meta(&self) -> bool {
        self.ops.iter().any(|op| op.otype.is_meta())
    }

    /// Its message, with `first` before its own operations.
    pub(super) fn message(
        &self,
        sequence: u64,
        clock: VectorClock,
        lamport_time: u64,
        first: Option<Operation>,
    ) -> Result<Message, Malformed> {
        let (session_id, id) = (self.session.clone(), numbered_id(&self.session, sequence));
        let ops = first.into_iter().chain(self.ops.iter().cloned()).collect();
        let timestamp = self.timestamp.unwrap_or_else(now);
        Message::from_parts(SortKey { lamport_time, session_id, id }, clock, timestamp, ops)
    }
}

/// A draft that nobody waits for. Its session shows it until the head has it.
pub(crate) struct DeferredDraft {
    pub(crate) draft: Draft,
    /// About the size of its message.
    size: Size,
    /// It is taken when it gets the receipt.
    listener: Mutex<Option<Sender<Receipt>>>,
    /// Whether it has a listener, here or in the client that sent it.
    pub(super) has_listener: bool,
    /// The last position of a state that has it.
    settled_at: OnceLock<u64>,
    /// The sequence that a client expects for it. The feed may bring it before the answer does.
    sequence: OnceLock<u64>,
}

impl DeferredDraft {
    pub(crate) fn new(draft: Draft, size: Size, listener: Option<Sender<Receipt>>) -> Arc<Self> {
        Self::with(draft, size, listener.is_some(), listener)
    }

    /// The deferred form of a durable commit. It may have been sent as that, and so gets a receipt.
    pub(crate) fn unconfirmed(draft: Draft, listener: Option<Sender<Receipt>>) -> Arc<Self> {
        Self::with(draft, Size::default(), true, listener)
    }

    pub(super) fn forwarded(draft: Draft, has_listener: bool) -> Arc<Self> {
        Self::with(draft, Size::default(), has_listener, None)
    }

    /// One that stands for a message which is stored already.
    pub(crate) fn stored(Receipt { message, position, .. }: &Receipt) -> Arc<Self> {
        let (session, ops) = (message.key().session_id.clone(), message.ops().to_vec());
        let (timestamp, description) = (Some(message.timestamp()), None);
        let draft =
            Draft { session, ops, description, timestamp, unacked: false, is_sample: false };
        let stored = Self::new(draft, Size::of_bytes(message.size() as usize), None);
        stored.settle(position.unwrap_or(0));
        stored
    }

    fn with(
        draft: Draft,
        size: Size,
        has_listener: bool,
        listener: Option<Sender<Receipt>>,
    ) -> Arc<Self> {
        let (listener, (settled_at, sequence)) = (Mutex::new(listener), Default::default());
        Arc::new(Self { draft, size, listener, has_listener, settled_at, sequence })
    }

    pub(crate) fn bytes(&self) -> u64 {
        (self.size.bytes + self.draft.description.as_deref().map_or(0, str::len)) as u64
    }

    /// Whether its message is sure to be valid, so that it need not be built twice.
    pub(super) fn is_far_from_limits(&self, ledger: &Ledger) -> bool {
        let session = &self.draft.session;
        let size = self.size + ledger.clock.size() + Size::of_bytes(3 * session.len());
        (size + size).check().is_ok()
            && ledger.lamport_time.max(ledger.ids.highest(session)) < MAX_PLAUSIBLE_COUNT
    }

    /// Call this before that state is published, so that no session applies the draft twice.
    pub(super) fn settle(&self, position: u64) {
        self.settled_at.get_or_init(|| position);
    }

    pub(super) fn expect_sequence(&self, sequence: u64) {
        self.sequence.get_or_init(|| sequence);
    }

    pub(crate) fn is_settled_by(&self, ledger: &Ledger) -> bool {
        self.settled_at.get().is_some_and(|settled| *settled <= ledger.count)
            || self
                .sequence
                .get()
                .is_some_and(|own| *own <= ledger.ids.highest(&self.draft.session))
    }

    pub(super) fn announce(&self, receipt: &Receipt) {
        // The listener may have gone.
        let _ = self.listener.lock().take().map(|listener| listener.send(receipt.clone()));
    }
}
