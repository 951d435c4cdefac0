//! One sync from start to end: its rounds, and the order of the steps in each.

use std::ops::ControlFlow;
use std::time::Instant;

use super::receive::Receiver;
use super::round::{Context, Progress, Round, STOPPED};
use super::send::Sender;
use super::{join, log_check};
use crate::Store;
use crate::error::{Error, Result};
use crate::remote::settings::Remote;
use crate::remote::transport::{POLL_INTERVAL, permanent, transient};
use crate::storage::io::claims::{Claim, Holder, Subject};

/// A round is repeated at most this often because a local writer got in its way.
const MOST_REPEATS: u32 = 8;
/// Another process's round is waited for this many times as long as a silent owner.
const PATIENCE: u32 = 6;

/// What a sync keeps from one round to the next. The store records the rest.
pub(crate) struct SyncSession {
    pub(crate) context: Context,
    steps: Steps,
    /// Whether the store has had a remote since this sync began.
    was_linked: bool,
    _claim: Claim,
}

#[derive(Default)]
struct Steps {
    receiver: Receiver,
    sender: Sender,
}

impl SyncSession {
    pub(crate) fn new(store: &Store, remote: &Remote) -> Result<Self> {
        let context = Context::new(store, remote)?;
        store.0.engine.check_writable()?;
        let claim = store.0.claim_remote(remote.url())?;
        Ok(Self { context, steps: Steps::default(), was_linked: false, _claim: claim })
    }

    /// Makes this the remote of a store that has not joined one yet, without a request.
    pub(crate) fn link_store(&mut self) -> Result<()> {
        let store = self.context.store.clone();
        if let Ok(_turn) = store.0.engine.claims.take(Subject::Turn, "sync")?
            && store.0.latest().is_ok()
            && self.context.recorded().link.as_ref().is_none_or(|link| link.taken.is_none())
        {
            Round::new(&mut self.context, &mut |_| ControlFlow::Continue(())).link_store()?;
            self.was_linked = true;
        }
        Ok(())
    }

    /// Runs one round, after which the remote has all that the store had, and the other way round. Unless it
    /// `is_thorough`, it trusts that the remote is as it was a moment ago. If it `is_last`, its time is recorded.
    pub(crate) fn run(
        &mut self,
        progress: Progress,
        is_thorough: bool,
        is_last: bool,
    ) -> Result<()> {
        let (store, context) = (self.context.store.clone(), &mut self.context);
        let shared = store.0;
        let (start, patience) = (Instant::now(), PATIENCE * shared.engine.options().owner_timeout);
        let _turn = shared.take_turn("sync", |holder| match progress(&context.totals) {
            ControlFlow::Break(()) => Err(transient(context.remote.url(), STOPPED)),
            _ if holder != Holder::ThisStore && start.elapsed() > patience => {
                let cause = format!("{holder} has not finished its sync, and may be stopped");
                Err(transient(context.remote.url(), cause))
            }
            ControlFlow::Continue(()) => {
                std::thread::sleep(POLL_INTERVAL);
                Ok(())
            }
        })?;
        shared.latest()?;
        if self.was_linked && context.recorded().link.is_none() {
            return Err(permanent(context.remote.url(), "the store has forgotten it"));
        }
        self.was_linked = context.recorded().link.is_some();
        let mut repeats = 0;
        loop {
            let mut round = Round::new(context, progress);
            let outcome = self.steps.exchange(&mut round, is_thorough || repeats > 0);
            let stored = self.steps.receiver.flush(&mut round);
            let outcome = round.finish(outcome.and(stored), is_last);
            // In a client, the owner's prune may have moved the entries to other files.
            let must_repeat = round.must_repeat || matches!(outcome, Err(Error::Pruned { .. }));
            self.was_linked |= context.recorded().link.is_some();
            if !must_repeat || repeats == MOST_REPEATS {
                return outcome;
            }
            repeats += 1;
            shared.latest()?;
        }
    }
}

impl Steps {
    fn exchange(&mut self, round: &mut Round, is_thorough: bool) -> Result<()> {
        let Self { receiver, sender } = self;
        let is_new = round.link.taken.is_none();
        if is_new {
            if !join::join(round, &mut sender.race)? {
                return Ok(());
            }
            // Until the store knows that its base is everyone's, it takes what sorts before that base for late.
            receiver.commit(round)?;
        }
        if is_thorough || is_new || !round.is_valid {
            let end = log_check::find_end(round)?;
            round.update_totals();
            // This lets `info` tell of a long download.
            if round.link.to_take() > 1000 {
                receiver.commit(round)?;
            }
            receiver.receive(round, Some(end))?;
        } else if round.link.to_send(&round.head().ledger) == 0 {
            receiver.receive(round, None)?;
        }
        receiver.flush(round)?;
        round.update_totals();
        sender.send(round, receiver)?;
        sender.snapshots.publish(round, receiver.take_snapshot_request())
    }
}
