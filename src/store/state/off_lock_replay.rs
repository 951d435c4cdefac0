//! Runs a slow replay on a copy of the state while other writers go on, and then catches up with
//! them. The copy has the entries in another order of arrival, which does not affect the graph.

use std::sync::Arc;

use super::State;
use super::replay::{ReplayBudget, Replayed, add_undos};
use crate::error::Result;
use crate::ledger::Commit;
use crate::message::{IdSet, Message};
use crate::order::Notes;

/// A copy of the state, with entries that the store does not have yet.
pub(crate) struct OffLockReplay {
    /// Its positions after `seen` are not the store's.
    pub(crate) state: State,
    /// The last of the store's positions that it has.
    seen: u64,
    pub(crate) replayed: Replayed,
}

impl OffLockReplay {
    pub(crate) fn new(state: State, seen: u64) -> Self {
        Self { seen, state, replayed: Replayed::InMemory }
    }

    /// Adds those of `messages` that it lacks. Returns false, and must be dropped, if it has a
    /// different message under one of their ids, even an equivalent one.
    pub(crate) fn take(&mut self, messages: Vec<Message>, notes: Notes) -> Result<bool> {
        let ledger = &self.state.ledger;
        let (known, new): (Vec<_>, Vec<_>) =
            messages.into_iter().partition(|message| ledger.ids.contains(message.parsed_id()));
        let mut ids = IdSet::default();
        ids.extend(known.iter().map(Message::parsed_id));
        let [mut ours, mut theirs] = [self.state.find(ids)?, known];
        [&mut ours, &mut theirs].into_iter().for_each(|all| all.sort_by(Message::law_order));
        let commit = Arc::new(Commit::of(ledger.count, new));
        self.replayed = self.replayed.max(self.state.advance(commit, ReplayBudget::Any, notes)?);
        Ok(ours == theirs)
    }

    /// Adds the entries that `head` has gained, and returns their number. Returns `None` if the
    /// base has changed, an id clashes, or one of the entries `invalidates` the replay.
    pub(crate) fn catch_up(
        &mut self,
        head: &State,
        invalidates: impl Fn(&Message) -> bool,
        notes: Notes,
    ) -> Result<Option<usize>> {
        if !Arc::ptr_eq(&head.ledger.base, &self.state.ledger.base) {
            return Ok(None);
        }
        let gained = head.log.messages_after(self.seen)?;
        if gained.iter().any(invalidates) {
            return Ok(None);
        }
        let count = gained.len();
        self.seen = head.ledger.count;
        Ok(self.take(gained, notes)?.then_some(count))
    }

    /// Returns `head` with `commit` added. Together they must have exactly the copy's entries.
    pub(crate) fn finish(self, head: &State, commit: Arc<Commit>, notes: Notes) -> Result<State> {
        let mut next = State { window: self.state.window, ..head.clone() };
        next.store(commit.clone())?;
        next.note_text_causes(&commit);
        let named = add_undos(&mut next.undos, &next.ledger, &commit.records, notes);
        let targets = named.iter().filter_map(|id| self.state.undos.target(id));
        targets.for_each(|target| next.undos.add_target(target.clone()));
        Ok(next)
    }
}
