//! The rounds of one background sync, each run on demand and over a connection of its own.

use std::ops::ControlFlow;

use crate::remote::protocol::session::SyncSession;
use crate::{Remote, Result, Store, Synced};

pub(super) struct Rounds {
    session: SyncSession,
    has_succeeded: bool,
}

impl Rounds {
    pub(super) fn new(store: &Store, remote: &Remote) -> Result<Self> {
        Ok(Self { session: SyncSession::new(store, remote)?, has_succeeded: false })
    }

    /// As in the background, only the first round and one after a failure are thorough.
    pub(super) fn next(
        &mut self,
        remote: &Remote,
        progress: &mut dyn FnMut(&Synced) -> ControlFlow<()>,
    ) -> Result<Synced> {
        self.session.context.reconnect(remote)?;
        let outcome = self.session.run(progress, !self.has_succeeded, false);
        self.has_succeeded = outcome.is_ok();
        outcome.map(|()| self.session.context.totals.clone())
    }
}
