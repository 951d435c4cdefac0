//! Decides what requests add to a store: whether a message is new, a duplicate or a conflict, and
//! which id a draft gets.

use foldhash::HashMap;

use super::draft::Draft;
use super::receipt::Receipt;
use super::request::{Outcome, Request};
use crate::collections::Str;
use crate::error::{Error, Malformed, Result};
use crate::ledger::{Commit, Record};
use crate::limits::MAX_COUNTER;
use crate::message::ids::{numbered_id, parse_id};
use crate::message::operation::NOWHERE;
use crate::message::rounding::is_either_rounded;
use crate::message::vector_clock::{MAX_PLAUSIBLE_COUNT, check_lamport_jump};
use crate::message::{Id, IdSet, Message, OpType, Operation, VectorClock};
use crate::store::state::State;

/// The tag of a node that a sample has created.
const SAMPLE_TAG: &str = "$log";

enum Verdict {
    /// New, with its position.
    Stored(u64),
    Duplicate,
    /// A duplicate of this message, but for float32 rounding.
    Rounded(Message),
    Conflict,
    Refused(Malformed),
}

impl Verdict {
    /// Judges a message that has the same id as `stored`.
    fn against(stored: &Message, message: &Message) -> Self {
        if stored.equivalent(message) {
            Self::Duplicate
        } else if is_either_rounded(stored, message) {
            Self::Rounded(stored.clone())
        } else {
            Self::Conflict
        }
    }

    fn is_duplicate(&self) -> bool {
        matches!(self, Self::Duplicate | Self::Rounded(_))
    }

    /// The error for the first of `messages` that cannot be taken.
    fn first_refusal(verdicts: &[Self], messages: &[Message]) -> Option<Error> {
        verdicts.iter().zip(messages).enumerate().find_map(|(index, pair)| match pair {
            (Self::Conflict, message) => Some(Error::Conflict { id: message.id().into(), index }),
            (Self::Refused(fault), _) => Some(fault.clone().into()),
            _ => None,
        })
    }
}

/// The store's Lamport time after it takes `message`. Fails if that leaps too far from `latest`.
pub(crate) fn lamport_time_after(latest: u64, message: &Message) -> Result<u64, Malformed> {
    check_lamport_jump(latest, message.lamport_time())
        .map_err(|fault| fault.in_message(message.id()))?;
    Ok(latest.max(message.lamport_time()))
}

/// A commit that is being put together on top of a state.
pub(crate) struct Staging<'a> {
    state: &'a State,
    commit: Commit,
    /// For each prefix met, its highest sequence. A message above it is new without any search.
    highest: HashMap<Str, u64>,
    /// The index of each staged record, by id. It is updated only when a search needs it.
    by_id: HashMap<Str, usize>,
    unacked: IdSet,
    lamport_time: u64,
    /// How many staged records `clock` includes. Only a draft needs it.
    clocked: usize,
    clock: VectorClock,
    /// The state's ids, and those of this many staged records. Only implausible sequences need it.
    ids: Option<(IdSet, usize)>,
    /// Whether each node that this many staged records create or remove is live, and whether one of
    /// them is an undo or a redo. Only a sample needs these.
    nodes: (HashMap<Str, bool>, usize),
    has_undo: bool,
}

impl<'a> Staging<'a> {
    pub(crate) fn new(state: &'a State) -> Self {
        Self {
            state,
            commit: Commit::default(),
            highest: HashMap::default(),
            by_id: HashMap::default(),
            unacked: state.ledger.unacked.clone(),
            clocked: 0,
            clock: state.ledger.clock.clone(),
            lamport_time: state.ledger.lamport_time,
            ids: None,
            nodes: Default::default(),
            has_undo: false,
        }
    }

    pub(crate) fn finish(self) -> Commit {
        self.commit
    }

    /// As `finish`, and also records when the commit was made, which sessions the `requests` show
    /// to have a peer, and which sessions commit here for the first time.
    pub(super) fn finish_group<'r>(
        self,
        requests: impl Iterator<Item = &'r Request>,
        outcomes: &[Result<Outcome>],
    ) -> Commit {
        let (mut commit, ledger) = (self.commit, &self.state.ledger);
        let (known, mut peers) = (&ledger.sessions, Vec::<Str>::new());
        let mut has_peer = |session: &str| {
            if !known.with_peer.contains(session) && !peers.iter().any(|peer| peer == session) {
                peers.push(session.into());
            }
        };
        let has_outbox = |session: &str| known.first_commits.contains_key(session);
        for (request, outcome) in requests.zip(outcomes) {
            let mut acknowledge = |id| match id {
                Id::Numbered(session, _) if has_outbox(session) => has_peer(session),
                _ => {}
            };
            match (request, outcome) {
                (Request::Ack(id), _) => acknowledge(parse_id(id)),
                (Request::AckAll(have), _) => {
                    have.iter().for_each(|(id, n)| acknowledge(Id::Numbered(id, n)))
                }
                (Request::Append(messages) | Request::Deferred(messages), _)
                    if !commit.acks.is_empty() =>
                {
                    let ids = messages.iter().map(Message::parsed_id);
                    ids.filter(|id| ledger.ids.contains(*id)).for_each(acknowledge);
                }
                (Request::Peer(session), _) => has_peer(session),
                (Request::Author(..) | Request::Drafts(_), Ok(Outcome { receipts, .. })) => {
                    for receipt in receipts {
                        if let Id::Numbered(session, sequence) = receipt.message.parsed_id()
                            && !has_outbox(session)
                            && commit.first_commits.iter().all(|(other, _)| other != session)
                        {
                            commit.first_commits.push((session.into(), sequence));
                        }
                    }
                }
                _ => {}
            }
        }
        let arrival = commit.records.last().map(|last| (last.position, ledger.arrivals.now()));
        commit.times.extend(arrival);
        Commit { peers, ..commit }
    }

    /// The inner error refuses only this request. The outer one means that history could not be
    /// read, or that a deferred draft was refused; the staging must then be dropped.
    pub(crate) fn admit(&mut self, request: &Request) -> Result<Result<Outcome>> {
        let acked = |acked| Ok(Outcome { acked, ..Outcome::default() });
        Ok(match request {
            Request::Append(messages) => self.append(messages, true)?.map(|receipts| {
                let echoes = receipts.iter().filter(|receipt| receipt.is_duplicate());
                echoes.for_each(|receipt| _ = self.ack(receipt.message.id()));
                Outcome::of(receipts)
            }),
            #[cfg(feature = "mcap")]
            Request::Restore(messages, annotations) => {
                let receipts = self.append(messages, true)?;
                annotations.add_to(&mut self.commit);
                receipts.map(Outcome::of)
            }
            Request::Deferred(messages) => {
                let verdicts = self.judge(messages)?;
                let echoes =
                    messages.iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_duplicate());
                echoes.for_each(|(message, _)| _ = self.ack(message.id()));
                match Verdict::first_refusal(&verdicts, messages) {
                    Some(Error::Conflict { id, .. }) => Err(Error::Conflict { id, index: 0 }),
                    refusal => refusal.map_or(Ok(Outcome::default()), Err),
                }
            }
            Request::Author(draft, _) => {
                self.author(draft).map(|receipt| Outcome::of(vec![receipt]))
            }
            Request::Drafts(drafts) => {
                let receipts = drafts.iter().map(|deferred| self.author(&deferred.draft));
                // Each passed when it was queued. Later ones may build on it, so a refusal is
                // fatal.
                Ok(Outcome::of(receipts.collect::<Result<_>>()?))
            }
            Request::Ack(id) => acked(self.ack(id).into()),
            Request::AckAll(have) => acked(self.ack_all(&IdSet::covered_by(have))),
            Request::Sync(sync, acks) => {
                self.commit.sync = Some(sync.clone());
                acked(self.ack_all(acks))
            }
            Request::Peer(_) | Request::Barrier | Request::Forwarded(_) => Ok(Outcome::default()),
        })
    }

    /// Stages all of `messages` or none. The new ones go into an outbox unless `acked`.
    pub(crate) fn append(
        &mut self,
        messages: &[Message],
        acked: bool,
    ) -> Result<Result<Vec<Receipt>>> {
        let start = self.commit.records.len();
        let verdicts = self.judge(messages)?;
        if let Some(refusal) = Verdict::first_refusal(&verdicts, messages) {
            self.roll_back(start);
            return Ok(Err(refusal));
        }
        if !acked {
            (start..self.commit.records.len()).for_each(|index| self.await_ack(index));
        }
        let receipts = messages.iter().zip(verdicts).map(|(message, verdict)| match verdict {
            Verdict::Stored(position) => Receipt::new(message.clone(), Some(position)),
            Verdict::Rounded(stored) => Receipt::of_rounded(message.clone(), &stored),
            _ => Receipt::new(message.clone(), None),
        });
        Ok(Ok(receipts.collect()))
    }

    pub(crate) fn ack(&mut self, id: &str) -> bool {
        let waiting = !self.unacked.is_empty() && self.unacked.contains(parse_id(id));
        if waiting {
            self.unacked.remove(parse_id(id));
            self.commit.acks.push(id.into());
        }
        waiting
    }

    fn ack_all(&mut self, ids: &IdSet) -> u64 {
        let left = self.unacked.without(ids);
        let acked = std::mem::replace(&mut self.unacked, left).without(&self.unacked);
        for (prefix, first, last) in acked.ranges() {
            self.commit.acks.extend((first..=last).map(|sequence| numbered_id(prefix, sequence)));
        }
        self.commit.acks.extend(acked.free().map(Str::from));
        acked.len()
    }

    fn await_ack(&mut self, index: usize) {
        let message = &self.commit.records[index].message;
        self.unacked.insert(message.parsed_id());
        self.commit.unacked.push(message.key().id.clone());
    }

    pub(super) fn author(&mut self, draft: &Draft) -> Result<Receipt> {
        for record in &self.commit.records[self.clocked..] {
            self.clock.merge(record.message.clock());
        }
        self.clocked = self.commit.records.len();
        let session_id = draft.session.clone();
        let sequence = self.last_sequence(&session_id) + 1;
        if sequence > MAX_COUNTER {
            let cause = format!(
                "a snapshot has claimed every id of session {session_id:?}; use another session id"
            );
            return Err(Malformed::new("", cause).into());
        }
        let mut clock = self.clock.clone();
        clock.set(&session_id, sequence);
        let creation = if draft.is_sample { self.creation(&draft.ops) } else { None };
        let message = draft.message(sequence, clock, self.lamport_time + 1, creation)?;
        self.raise(message.parsed_id());
        let (index, position) = (self.commit.records.len(), self.push(&message));
        self.commit.records[index].description = draft.description.clone();
        if draft.unacked {
            self.await_ack(index);
        }
        Ok(Receipt::new(message, Some(position)))
    }

    /// The operation that a sample needs before its sets, if its node may be missing or removed.
    fn creation(&mut self, sample: &[Operation]) -> Option<Operation> {
        let (graph, key) = (self.state.graph(), &sample.last()?.key);
        let stored = |key: &str| graph.node(key).map(|node| !node.is_deleted());
        let (nodes, scanned) = &mut self.nodes;
        for op in self.commit.records[*scanned..].iter().flat_map(|record| record.message.ops()) {
            let before = || nodes.get(&op.key).copied().or_else(|| stored(&op.key));
            let is_live = match op.otype {
                OpType::NodeInsert => Some(before().unwrap_or(true)),
                OpType::NodeReplace => Some(true),
                OpType::NodeRemove => before().map(|_| false),
                _ => None,
            };
            self.has_undo |= op.otype.is_meta();
            nodes.extend(is_live.map(|is_live| (op.key.clone(), is_live)));
        }
        *scanned = self.commit.records.len();
        let create = match nodes.get(key).copied().or_else(|| stored(key)) {
            // An undo may take the node away, and an insert does nothing to one that is there.
            Some(true) if !self.has_undo => return None,
            Some(false) => Operation::node_replace,
            _ if sample.first()?.otype == OpType::NodeInsert => return None,
            _ => Operation::node_insert,
        };
        Some(create(key, SAMPLE_TAG).with_parent(NOWHERE))
    }

    /// The last sequence that `session` may have used, here or on another replica. Implausibly high
    /// ones are ignored, since going on from there would leave the session no ids.
    fn last_sequence(&mut self, session: &str) -> u64 {
        let seen = Some(self.clock.get(session)).filter(|count| *count <= MAX_PLAUSIBLE_COUNT);
        let mut highest = self.highest_of(session);
        if highest > MAX_PLAUSIBLE_COUNT {
            let (ids, count) = self.ids.get_or_insert_with(|| (self.state.ledger.ids.clone(), 0));
            let staged = &self.commit.records;
            ids.extend(staged[*count..].iter().map(|record| record.message.parsed_id()));
            *count = staged.len();
            highest = ids.highest_begun_by(session, MAX_PLAUSIBLE_COUNT + 1);
        }
        highest.max(seen.unwrap_or(0))
    }

    /// Stages those of `messages` that are new.
    fn judge(&mut self, messages: &[Message]) -> Result<Vec<Verdict>> {
        let (mut verdicts, mut old) = (Vec::with_capacity(messages.len()), Vec::new());
        self.commit.records.reserve(messages.len());
        for (index, message) in messages.iter().enumerate() {
            verdicts.push(self.judge_from_memory(message).unwrap_or_else(|| {
                old.push(index);
                Verdict::Conflict
            }));
        }
        let keys = || old.iter().map(|index| messages[*index].key());
        if let Some((least, greatest)) = keys().min().zip(keys().max()) {
            let mut ids = IdSet::default();
            ids.extend(old.iter().map(|index| messages[*index].parsed_id()));
            let stored = self.state.log.find(&ids, Some(least..=greatest))?;
            let stored: HashMap<&str, &Message> =
                stored.iter().map(|record| (record.message.id(), &record.message)).collect();
            for index in old {
                let message = &messages[index];
                verdicts[index] = stored
                    .get(message.id())
                    .map_or(Verdict::Conflict, |stored| Verdict::against(stored, message));
            }
        }
        Ok(verdicts)
    }

    /// `None` if the id is stored, and only the log has the message.
    fn judge_from_memory(&mut self, message: &Message) -> Option<Verdict> {
        let (State { ledger, window, .. }, id) = (self.state, message.parsed_id());
        let base = &ledger.base;
        if !self.is_above_all(id) {
            if ledger.ids.contains(id) {
                if base.ids.contains(id) {
                    let is_other = base.contradicts(message);
                    return Some(if is_other { Verdict::Conflict } else { Verdict::Duplicate });
                }
                return window.get(message.key()).map(|stored| Verdict::against(stored, message));
            }
            if let Some(staged) = self.staged(message.id()) {
                return Some(Verdict::against(staged, message));
            }
        }
        if base.is_claimed_by_import(message) {
            return Some(Verdict::Duplicate);
        }
        if base.may_have_forgotten(message) {
            return Some(Verdict::Conflict);
        }
        if let Err(fault) = lamport_time_after(self.lamport_time, message) {
            return Some(Verdict::Refused(fault));
        }
        self.raise(id);
        Some(Verdict::Stored(self.push(message)))
    }

    fn push(&mut self, message: &Message) -> u64 {
        let position = self.state.ledger.count + self.commit.records.len() as u64 + 1;
        self.commit.records.push(Record { position, message: message.clone(), description: None });
        self.lamport_time = self.lamport_time.max(message.lamport_time());
        position
    }

    fn highest_of(&self, prefix: &str) -> u64 {
        self.highest.get(prefix).copied().unwrap_or_else(|| self.state.ledger.ids.highest(prefix))
    }

    fn is_above_all(&self, id: Id) -> bool {
        matches!(id, Id::Numbered(prefix, sequence) if sequence > self.highest_of(prefix))
    }

    fn raise(&mut self, id: Id) {
        let Id::Numbered(prefix, sequence) = id else { return };
        match self.highest.get_mut(prefix) {
            Some(highest) => *highest = sequence.max(*highest),
            None => _ = self.highest.insert(prefix.into(), sequence.max(self.highest_of(prefix))),
        }
    }

    fn staged(&mut self, id: &str) -> Option<&Message> {
        let unlisted = self.commit.records.iter().enumerate().skip(self.by_id.len());
        self.by_id.extend(unlisted.map(|(index, record)| (record.key().id.clone(), index)));
        Some(&self.commit.records[*self.by_id.get(id)?].message)
    }

    /// Keeps only the first `len` records.
    fn roll_back(&mut self, len: usize) {
        let mut records = std::mem::take(&mut self.commit.records);
        records.truncate(len);
        (self.highest, self.by_id) = Default::default();
        records.iter().for_each(|record| self.raise(record.message.parsed_id()));
        let times = records.iter().map(|record| record.message.lamport_time());
        self.lamport_time = times.fold(self.state.ledger.lamport_time, u64::max);
        self.commit.records = records;
    }
}
