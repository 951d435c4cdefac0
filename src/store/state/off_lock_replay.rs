//! A slow replay is done on a copy of the state, while other writers go on. The copy then takes what
//! they have stored. Its entries are in another order than the store's, but a graph depends only on
//! which entries there are.

use std::sync::Arc;

use super::State;
use super::replay::{Effort, Replayed, add_undos};
use crate::error::Result;
use crate::ledger::record::Commit;
use crate::message::Message;
use crate::message::ids::IdSet;
use crate::order::fold::Notes;

/// A state that has entries which the store is yet to take.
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

    /// Takes those of `messages` that it lacks. Returns false if it has another message with the id
    /// of one, even an equivalent one. It is then of no use.
    pub(crate) fn take(&mut self, messages: Vec<Message>, notes: Notes) -> Result<bool> {
        let ledger = &self.state.ledger;
        let (known, new): (Vec<_>, Vec<_>) =
            messages.into_iter().partition(|message| ledger.ids.contains(message.parsed_id()));
        let mut ids = IdSet::default();
        ids.extend(known.iter().map(Message::parsed_id));
        let [mut ours, mut theirs] = [self.state.find(ids)?, known];
        [&mut ours, &mut theirs].into_iter().for_each(|all| all.sort_by(Message::law_order));
        let commit = Arc::new(Commit::of(ledger.count, new));
        self.replayed = self.replayed.max(self.state.advance(commit, Effort::Any, notes)?);
        Ok(ours == theirs)
    }

    /// Takes what `head` has gained. Returns how many entries that is, or `None` if it cannot, or
    /// if one of them `spoils` it.
    pub(crate) fn catch_up(
        &mut self,
        head: &State,
        spoils: impl Fn(&Message) -> bool,
        notes: Notes,
    ) -> Result<Option<usize>> {
        if !Arc::ptr_eq(&head.ledger.base, &self.state.ledger.base) {
            return Ok(None);
        }
        let gained = head.log.messages_after(self.seen)?;
        if gained.iter().any(spoils) {
            return Ok(None);
        }
        let count = gained.len();
        self.seen = head.ledger.count;
        Ok(self.take(gained, notes)?.then_some(count))
    }

    /// `head` with `commit`, if those have exactly its entries.
    pub(crate) fn perform(self, head: &State, commit: Arc<Commit>, notes: Notes) -> Result<State> {
        let mut next = State { window: self.state.window, ..head.clone() };
        next.store(commit.clone())?;
        let named = add_undos(&mut next.undos, &next.ledger, &commit.records, notes);
        let targets = named.iter().filter_map(|id| self.state.undos.target(id));
        targets.for_each(|target| next.undos.know(target.clone()));
        Ok(next)
    }
}
