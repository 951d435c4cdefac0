//! A [`Session`]'s exchange with its peer: what it receives, and its outbox.

use super::session::Session;
use crate::error::Result;
use crate::message::{Id, IdSet, Message};
use crate::store::engine::{Receipt, Request};
use crate::store::state::State;

impl Session {
    /// Stores a peer's message, as [`Store::append`](crate::Store::append) does. An echo of this
    /// session's own message acknowledges it.
    ///
    /// # Errors
    /// As `Store::append`.
    pub fn receive(&self, message: Message) -> Result<Receipt> {
        self.logger.store.append(message)
    }

    /// Takes a message out of the outbox, as [`Store::ack`](crate::Store::ack) does.
    ///
    /// # Errors
    /// As `Store::ack`.
    pub fn ack(&self, message_id: &str) -> Result<bool> {
        self.logger.store.ack(message_id)
    }

    /// This session's messages that no peer has acknowledged, oldest first. Undone ones are among
    /// them, since a peer needs them for a redo. Asking for them shows that [there is a
    /// peer](Self::expect_peer).
    ///
    /// # Errors
    /// A failure to read history.
    pub fn outbox(&self) -> Result<Vec<Message>> {
        // A store that takes no writes prunes nothing, and can still be read.
        let _ = self.expect_peer();
        self.read_outbox()
    }

    /// Says that a peer waits for this session's messages, so that
    /// [`Retention::bytes`](crate::Retention::bytes) drops none of its outbox. The store remembers
    /// that. Reading the outbox has the same effect, and so does an acknowledgement. Outboxes from
    /// older formats are assumed to have a peer.
    ///
    /// # Errors
    /// [Those of every write](crate::Store#errors-of-every-write).
    pub fn expect_peer(&self) -> Result<()> {
        let shared = &self.logger.store.0;
        if !shared.head().ledger.sessions.with_peer.contains(&self.logger.id) {
            shared.submit(Request::Peer(self.logger.id.clone()))?;
        }
        Ok(())
    }

    fn read_outbox(&self) -> Result<Vec<Message>> {
        let state = self.logger.store.0.caught_up();
        let mut messages = state.find(self.waiting(&state).without(&state.ledger.base.ids))?;
        messages.extend(state.ledger.copies().cloned());
        messages.retain(|message| message.session_id() == self.logger.id);
        messages.sort_by(|a, b| a.key().cmp(b.key()));
        Ok(messages)
    }

    /// How many messages [`outbox`](Self::outbox) has, usually without reading them.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn outbox_len(&self) -> Result<usize> {
        let ids = self.waiting(&self.logger.store.0.caught_up());
        let is_own = ids.free().next().is_none()
            && ids.ranges().all(|(prefix, ..)| prefix == self.logger.id);
        Ok(if is_own { ids.len() as usize } else { self.read_outbox()?.len() })
    }

    /// The unacknowledged ids that may be this session's.
    fn waiting(&self, state: &State) -> IdSet {
        let (ledger, mut ids) = (&state.ledger, IdSet::default());
        // Only an import brings ids that do not start with their session's.
        for (prefix, first, last) in ledger.unacked.ranges() {
            if prefix == self.logger.id || !ledger.has_session(prefix) {
                ids.insert_range(prefix, first, last);
            }
        }
        ids.extend(ledger.unacked.free().map(Id::Free));
        ids
    }
}
