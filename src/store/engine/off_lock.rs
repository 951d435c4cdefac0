//! Slow work that other writers need not wait for: a long replay, a merge or a prune. It runs on a
//! copy of the state, which then catches up with them. If their commits invalidate it, it starts
//! again.

use std::sync::Arc;

use foldhash::HashMap;

use super::Engine;
use super::admit::Staging;
use super::receipt::NotesById;
use super::request::Request;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Commit;
use crate::message::ids::numbered_id;
use crate::message::{IdSet, Message, OpType, Operation, SortKey, VectorClock};
use crate::platform::wall_clock::now;
use crate::storage::random_token;
use crate::store::state::off_lock_replay::OffLockReplay;
use crate::store::state::{Replayed, State};

/// After this many invalidated attempts, writers wait, so that the work is sure to end.
const ATTEMPTS: u32 = 2;
/// Catching up goes on off the lock until a round brings at most this many entries, or for
/// `ROUNDS`.
const FEW_ENTRIES: usize = 16;
const ROUNDS: u32 = 8;

/// Calls `attempt` until it gives a result. Its argument says whether writers must wait for it.
pub(crate) fn retry<T>(mut attempt: impl FnMut(bool) -> Result<Option<T>>) -> Result<T> {
    let mut failed = 0;
    loop {
        match attempt(failed >= ATTEMPTS)? {
            Some(done) => return Ok(done),
            None => failed += 1,
        }
    }
}

impl Engine {
    /// Catches up until little is left to do under the writer's lock. Returns false if that fails.
    pub(crate) fn catch_up_off_lock(
        &self,
        mut catch_up: impl FnMut(&State) -> Result<Option<usize>>,
    ) -> Result<bool> {
        for _ in 0..ROUNDS {
            match catch_up(&self.head())? {
                None => return Ok(false),
                Some(count) if count <= FEW_ENTRIES => break,
                Some(_) => {}
            }
        }
        Ok(true)
    }
}

/// The replay of one request, done off the lock.
pub(super) struct PreparedReplay {
    replay: OffLockReplay,
    /// The ids that were new, and their notes.
    ids: IdSet,
    notes: NotesById,
    /// For each node that they insert, the last message to do so.
    inserts: HashMap<Str, SortKey>,
    /// The key of the placeholder for an undo or a redo, which gets its id only when it is stored.
    placeholder: Option<SortKey>,
}

impl PreparedReplay {
    /// Returns `None` if the request cannot be replayed off the lock, or will be refused.
    pub(super) fn of(request: &Request, head: &State) -> Result<Option<Self>> {
        let (messages, placeholder) = match request {
            Request::Append(messages) => {
                let mut staging = Staging::new(head);
                if staging.append(messages, true)?.is_err() {
                    return Ok(None);
                }
                (staging.finish().records.into_iter().map(|record| record.message).collect(), None)
            }
            Request::Author(draft, _) if draft.ops.iter().all(|op| op.otype.is_meta()) => {
                let session_id = Str::from(format!("{:016x}", random_token()));
                let id = numbered_id(&session_id, 1);
                let key = SortKey { lamport_time: head.ledger.lamport_time + 1, session_id, id };
                let (clock, ops) = (VectorClock::new(), draft.ops.clone().into());
                (vec![Message::from_parts(key.clone(), clock, now(), ops)?], Some(key))
            }
            _ => return Ok(None),
        };
        let (mut ids, mut notes) = (IdSet::default(), NotesById::default());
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
        Ok(Some(Self { replay, ids, notes, inserts, placeholder }))
    }

    /// Returns `head` with the request's `commit`, or `None` if the replay has become invalid.
    pub(super) fn finish(
        mut self,
        head: &State,
        commit: &Arc<Commit>,
        notes: &mut NotesById,
    ) -> Result<Option<(State, Replayed)>> {
        if self.catch_up(head)?.is_none() {
            return Ok(None);
        }
        *notes = self.notes;
        let notes = &mut notes.of(|message| !head.ledger.ids.contains(message.parsed_id()));
        if let Some(key) = &self.placeholder {
            let authored = commit.records.iter().map(|record| record.message.clone());
            self.replay.take(authored.collect(), notes)?;
            self.replay.state.window.forget(key);
        }
        let replayed = self.replay.replayed;
        Ok(Some((self.replay.finish(head, commit.clone(), notes)?, replayed)))
    }

    /// As `OffLockReplay::catch_up`.
    pub(super) fn catch_up(&mut self, head: &State) -> Result<Option<usize>> {
        // An insert's note says whether its node was removed or had another parent. A splice can
        // change that without replaying the insert, and would leave the note wrong.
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
