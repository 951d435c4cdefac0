//! Storing a request whose replay is slow, without holding the other writers up for it.

use crate::store::engine::optimistic::retry;
use std::sync::Arc;

use foldhash::HashMap;

use super::Engine;
use super::admit::{Outcome, Request, Staging};
use super::commit::{Way, commit_alone};
use super::receipt::NoteBook;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::record::Commit;
use crate::message::ids::{IdSet, numbered_id};
use crate::message::operation::Operation;
use crate::message::otype::OpType;
use crate::message::vector_clock::VectorClock;
use crate::message::{Message, SortKey};
use crate::platform::wall_clock::now;
use crate::storage::random_token;
use crate::store::state::State;
use crate::store::state::off_lock_replay::OffLockReplay;
use crate::store::state::replay::Replayed;

/// A rehearsal of one request.
pub(super) struct Prepared {
    replay: OffLockReplay,
    /// The ids that were new, and their notes.
    ids: IdSet,
    notes: NoteBook,
    /// For each node that they insert, the last message to do so.
    inserts: HashMap<Str, SortKey>,
    /// The key of what stood in for an undo or a redo, which gets its id only when it is stored.
    stand_in: Option<SortKey>,
}

impl Prepared {
    /// `None` if the request is not one that can be rehearsed, or will be refused.
    fn of(request: &Request, head: &State) -> Result<Option<Self>> {
        let (messages, stand_in) = match request {
            Request::Append(messages) => {
                let mut staging = Staging::new(head);
                if staging.append(messages, true)?.is_err() {
                    return Ok(None);
                }
                (staging.finish().records.into_iter().map(|record| record.message).collect(), None)
            }
            Request::Author(draft) if draft.ops.iter().all(|op| op.otype.is_meta()) => {
                let session_id = Str::from(format!("{:016x}", random_token()));
                let (id, lamport_time) =
                    (numbered_id(&session_id, 1), head.ledger.lamport_time + 1);
                let (key, ops) = (SortKey { lamport_time, session_id, id }, draft.ops.clone());
                let message =
                    Message::from_parts(key.clone(), VectorClock::new(), now(), ops.into())?;
                (vec![message], Some(key))
            }
            _ => return Ok(None),
        };
        let (mut ids, mut notes) = (IdSet::default(), NoteBook::default());
        ids.extend(messages.iter().map(Message::parsed_id));
        let mut inserts = HashMap::<_, SortKey>::default();
        for message in &messages {
            for op in message.ops().iter().filter(|op| op.otype == OpType::NodeInsert) {
                if inserts.get(&op.key).is_none_or(|last| last < message.key()) {
                    inserts.insert(op.key.clone(), message.key().clone());
                }
            }
        }
        let mut replay = OffLockReplay::new(head.clone(), head.ledger.count);
        replay.take(messages, &mut notes.of(|message| ids.contains(message.parsed_id())))?;
        Ok(Some(Self { replay, ids, notes, inserts, stand_in }))
    }

    /// `head` with `commit`, which the request has become. `None` if the rehearsal is of no use.
    pub(super) fn perform(
        mut self,
        head: &State,
        commit: &Arc<Commit>,
        notes: &mut NoteBook,
    ) -> Result<Option<(State, Replayed)>> {
        if self.catch_up(head)?.is_none() {
            return Ok(None);
        }
        *notes = self.notes;
        let notes = &mut notes.of(|message| !head.ledger.ids.contains(message.parsed_id()));
        if let Some(key) = &self.stand_in {
            let authored = commit.records.iter().map(|record| record.message.clone());
            self.replay.take(authored.collect(), notes)?;
            self.replay.state.window.forget(key);
        }
        let replayed = self.replay.replayed;
        Ok(Some((self.replay.perform(head, commit.clone(), notes)?, replayed)))
    }

    /// As `OffLockReplay::catch_up`.
    fn catch_up(&mut self, head: &State) -> Result<Option<usize>> {
        // An insert's note tells whether its node was removed or elsewhere. A splice that changes
        // that does not replay the insert.
        let outdates_notes = |other: &Message| {
            let places =
                |op: &&Operation| op.otype.is_structural() && op.otype != OpType::NodeInsert;
            let mut placed = other.ops().iter().filter(places);
            placed.any(|op| self.inserts.get(&op.key).is_some_and(|insert| other.key() < insert))
        };
        let notes = &mut self.notes.of(|message| self.ids.contains(message.parsed_id()));
        self.replay.catch_up(head, outdates_notes, notes)
    }
}

impl Engine {
    pub(super) fn replay_off_lock(&self, request: &Request) -> Result<Outcome> {
        // A second one would have to repeat the first while it caught up.
        let _turn = self.off_lock.lock();
        retry(|writers_wait| {
            let prepared = if writers_wait { None } else { Prepared::of(request, &self.head())? };
            let Some(mut prepared) = prepared else {
                return Ok(Some(commit_alone(self, request, Way::Slowly)?.unwrap_or_default()));
            };
            #[cfg(test)]
            self.options.tripwire.pass("replay");
            match self.close_in(|head| prepared.catch_up(head))? {
                true => commit_alone(self, request, Way::Prepared(Box::new(prepared))),
                false => Ok(None),
            }
        })
    }
}
