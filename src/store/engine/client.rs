//! Writing as a client: the queue's leader sends its group to the owner, or takes the owner's place.
//!
//! One group is under way at a time. If its answer never comes, it is sent again to the next owner,
//! which stores what the last one did not.

use std::iter::zip;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::commit::commit_at_once;
use super::ipc::connection::MAX_FRAME;
use super::ipc::dial::{Dialed, Dialer, NoAnswer, Owner};
use super::ipc::protocol::{self, Upkeep, Written};
use super::ipc::resend::{Baseline, store_once};
use super::queue::Group;
use super::request::{Outcome, Request};
use super::{Engine, OpenInfo, ReaderState};
use crate::error::{Error, Malformed, Result};
use crate::message::{Message, VectorClock};
use crate::storage::io::claims::{Claim, Subject};
use crate::storage::io::names::SOCKET;
use crate::storage::io::{Lock, RETRY_PAUSE};
use crate::storage::open;
use crate::storage::reader::ReaderCursor;
use crate::store::retention::{PruneReport, Retention};
use crate::store::state::State;

/// The most bytes of messages in one batch. Their encoding then fits a frame.
const MAX_BATCH: u64 = MAX_FRAME as u64 / 2;

pub(crate) struct Client {
    dialer: Dialer,
    owner: Option<Owner>,
    /// How many requests at the front of the queue were sent and not answered, and on what.
    unanswered: Option<(usize, Baseline)>,
    /// The position and the sequences in the owner's answers.
    answered: u64,
    sequences: VectorClock,
}

enum Failure {
    /// Nothing was stored.
    Refused(Error),
    /// It may have been stored, or may be yet.
    Unconfirmed(String),
    /// The store can take no more writes.
    Fatal(Error),
}

impl Failure {
    fn of_commit(error: Error) -> Self {
        match error {
            Error::Poisoned { cause } => Self::Fatal(Error::clone(&cause)),
            _ => Self::Refused(error),
        }
    }

    /// For a failure to reach an owner, or to take its place.
    fn of_dial(error: Error) -> Self {
        match error {
            Error::Locked { cause, .. } => Self::Unconfirmed(cause),
            _ if error.io_kind().is_some_and(|kind| kind != std::io::ErrorKind::NotFound) => {
                Self::Unconfirmed(error.to_string())
            }
            _ => Self::Fatal(error),
        }
    }
}

impl Client {
    pub(crate) fn new(dialer: Dialer, owner: Owner) -> Self {
        let (unanswered, answered, sequences) = Default::default();
        Self { dialer, owner: Some(owner), unanswered, answered, sequences }
    }

    pub(super) fn owners_retention(&self) -> Option<Retention> {
        self.owner.as_ref()?.retention
    }

    /// Also tells each deferred draft the sequence that it should get.
    fn baseline(&self, head: &State, requests: &[Request]) -> Baseline {
        let (mut sequences, mut expected) = (VectorClock::new(), VectorClock::new());
        for request in requests {
            for (index, draft) in request.all_drafts().enumerate() {
                let session = &draft.session;
                if sequences.0.get(session).is_none() {
                    let last = self.sequences.get(session).max(head.ledger.ids.highest(session));
                    sequences.set(session, last);
                    expected.set(session, last);
                }
                let next = expected.get(session) + 1;
                expected.set(session, next);
                request.deferred_forms().get(index).inspect(|draft| draft.expect_sequence(next));
            }
        }
        Baseline { position: head.ledger.count.max(self.answered), sequences }
    }
}

fn encode(requests: &[Request], baseline: Option<&Baseline>) -> Result<Vec<u8>> {
    let too_large = || {
        let cause =
            "beside another writer, a batch may take at most 512 MiB; append it as a stream";
        Err(Malformed::new("", cause).into())
    };
    let bytes = |request: &Request| match request {
        Request::Append(messages) => messages.iter().map(Message::size).sum(),
        _ => 0,
    };
    if requests.iter().map(bytes).sum::<u64>() > MAX_BATCH {
        return too_large();
    }
    let call = protocol::encode_write(requests, baseline)?;
    if call.len() > MAX_FRAME - 16 { too_large() } else { Ok(call) }
}

impl Engine {
    /// Whether another process has the journal. Only an owner that has failed becomes a client.
    pub(crate) fn is_client(&self) -> bool {
        self.is_client.load(SeqCst)
    }

    fn bad_answer(&self, cause: String) -> Error {
        let cause = format!("the owner's answer is not valid: {cause}");
        Error::io(self.folder.path_of(SOCKET), std::io::Error::other(cause))
    }

    /// Has the owner, which may by then be this process, commit `group`. Answers its callers.
    pub(super) fn forward(&self, mut group: Group) {
        let (mut outcomes, mut at_once) = (Vec::new(), usize::MAX);
        let stall = loop {
            let rest = &group.requests[outcomes.len()..];
            if rest.is_empty() {
                break None;
            }
            let has_caller = group.has_caller(outcomes.len());
            let mut count = rest.len().min(at_once);
            let written = self.catch_panic(|| Ok(self.write(rest, &mut count)));
            match written.unwrap_or_else(|error| Err(Failure::Fatal(error))) {
                Ok(written) => outcomes.extend(written),
                // The others may succeed without the one that failed.
                Err(Failure::Refused(_)) if count > 1 => at_once = 1,
                Err(Failure::Refused(error))
                    if has_caller || matches!(error, Error::Conflict { .. }) =>
                {
                    outcomes.push(Err(error))
                }
                // Nobody could repeat it, so it waits until the disk has room, and nothing passes it.
                Err(Failure::Refused(error @ Error::Io { .. })) => break Some(error),
                Err(Failure::Unconfirmed(cause)) => {
                    break Some(Error::Unconfirmed { path: self.folder.path().into(), cause });
                }
                Err(Failure::Refused(error) | Failure::Fatal(error)) => {
                    let failed = self.writer().or_poison(Err(error));
                    outcomes.extend(rest.iter().map(|_| failed.clone()));
                }
            }
        };
        self.lag.note_answers(&group.requests[..outcomes.len()]);
        group.wrote = !self.is_client();
        let outcomes = outcomes.into_iter().map(|outcome| outcome.map(Some)).collect();
        match stall {
            Some(error) => group.stall(outcomes, error),
            None => group.answer(outcomes),
        }
    }

    /// Stores the first `count` of `requests`, or as many as were sent before, in one commit.
    fn write(
        &self,
        requests: &[Request],
        count: &mut usize,
    ) -> Result<Vec<Result<Outcome>>, Failure> {
        self.writer().check().map_err(Failure::Fatal)?;
        let mut role = self.client.lock();
        let mut baseline = None;
        while let Some(client) = &mut *role {
            *count = client.unanswered.as_ref().map_or(*count, |(count, _)| *count);
            if client.owner.is_none() {
                baseline = client.unanswered.as_ref().map(|(_, baseline)| baseline.clone());
                self.redial(&mut role, &requests[..*count])?;
            } else if let Some(written) = self.call(client, &requests[..*count])? {
                return Ok(self.take_answer(client, &requests[..*count], written));
            }
        }
        let requests = &requests[..*count];
        let commit = |rest: Vec<_>| commit_at_once(&mut self.writer(), &rest);
        let outcomes =
            store_once(&self.head(), requests, baseline, commit).map_err(Failure::of_commit)?;
        settle(requests, &outcomes, self.head().ledger.count);
        Ok(outcomes)
    }

    /// Connects to the next owner and sends it what is unanswered, or else takes its place.
    fn redial(&self, role: &mut Option<Client>, requests: &[Request]) -> Result<(), Failure> {
        let Some(client) = role else { return Ok(()) };
        match client.dialer.dial().map_err(Failure::of_dial)? {
            Dialed::Owner(mut owner) => {
                if let Some((_, baseline)) = &client.unanswered {
                    owner.send(&encode(requests, Some(baseline)).map_err(Failure::Fatal)?);
                }
                client.owner = Some(owner);
            }
            Dialed::Lock(lock, claim) => {
                self.take_over(&client.dialer, lock, claim).map_err(Failure::of_dial)?;
                *self.retention_claim.lock() =
                    role.take().and_then(|client| client.dialer.into_retention_claim());
            }
        }
        Ok(())
    }

    /// Sends `requests` unless they have been, and waits for the answer. `None` if the owner has gone.
    fn call(&self, client: &mut Client, requests: &[Request]) -> Result<Option<Written>, Failure> {
        if client.unanswered.is_none() {
            let call = encode(requests, None).map_err(Failure::Refused)?;
            client.unanswered = Some((requests.len(), client.baseline(&self.head(), requests)));
            client.owner.iter_mut().for_each(|owner| owner.send(&call));
        }
        match client.owner.as_mut().map_or(Err(NoAnswer::Gone), Owner::answer) {
            Ok(answer) => {
                client.unanswered = None;
                let written = protocol::decode_written(requests, &answer, self.folder.path());
                let written = written.map_err(|cause| Failure::Fatal(self.bad_answer(cause)))?;
                written.map(Some).map_err(Failure::of_commit)
            }
            Err(NoAnswer::Gone) => Ok(client.owner.take().and(None)),
            Err(NoAnswer::Silent(cause)) => Err(Failure::Unconfirmed(cause)),
        }
    }

    fn take_answer(
        &self,
        client: &mut Client,
        requests: &[Request],
        written: Written,
    ) -> Vec<Result<Outcome>> {
        let Written { position, sequences, outcomes, warnings, retention } = written;
        self.take_retention(retention);
        client.answered = position;
        client.sequences.merge(&sequences);
        warnings.into_iter().for_each(|text| self.warnings.add(text));
        settle(requests, &outcomes, position);
        outcomes
    }

    /// Recovers the store, which this process has just locked, and goes on as its owner.
    fn take_over(&self, dialer: &Dialer, lock: Lock, claim: Option<Claim>) -> Result<()> {
        // The last owner's retention may have ended with it.
        self.take_retention(None);
        let (options, file) = (self.options(), dialer.journal.clone());
        let (opened, journal) = open::with_lock(&self.folder, file, lock, options.file_bytes)?;
        let open_info = OpenInfo::of(&opened, None);
        let (mut state, needed_history) = State::of(opened, options.thresholds)?;
        state.ledger.note_arrival();
        let mut reading = self.reading.lock();
        let mut writer = self.writer();
        self.schedule.resume(state.log.commits(), needed_history);
        writer.replace_reopened(Arc::new(state));
        writer.take_journal(journal);
        (*reading, *self.open_info.lock(), *self.ownership.lock()) = (None, open_info, claim);
        self.is_client.store(false, SeqCst);
        drop((writer, reading));
        self.warn_if_behind();
        self.apply_retention();
        self.wake_server();
        log::info!("{:?}: this process now holds the journal", self.folder.path());
        Ok(())
    }

    /// Lets a client recover the store, and so find out what a failed write has left. This process
    /// goes on to follow that one, but still refuses writes.
    pub(crate) fn give_way(&self) {
        let _ = self.with_maintenance(|maintenance| maintenance.writer().give_up_journal());
        self.retention_claim.lock().take();
        let reader = ReaderCursor::ended(&self.folder);
        *self.reading.lock() = Some(ReaderState { reader, waiting_since: None });
        self.is_client.store(true, SeqCst);
    }

    /// Whether the owner has gone, and no write is under way that would notice.
    pub(super) fn lacks_owner(&self) -> bool {
        let is_alive = |client: &Client| client.owner.as_ref().is_some_and(Owner::is_alive);
        !self.queue.is_stalled()
            && self.check_writable().is_ok()
            && self
                .client
                .try_lock()
                .is_some_and(|role| role.as_ref().is_some_and(|it| !is_alive(it)))
    }

    /// Has the owner do `upkeep`, on a connection of its own so that writes go on. `None` if this
    /// process is the owner, or has become it.
    pub(crate) fn ask_owner(&self, upkeep: Upkeep) -> Result<Option<Option<PruneReport>>> {
        loop {
            self.check_writable()?;
            // This finds the next owner, if the last has gone.
            self.submit(Request::Barrier)?;
            let owner = match (&*self.client.lock(), self.claims.holder(Subject::Owner)) {
                (None, _) => return Ok(None),
                (Some(client), holder) => holder.map(|it| client.dialer.greet(it)).transpose()?,
            };
            if let Some(mut owner) = owner.flatten() {
                owner.send(&protocol::encode_upkeep(upkeep));
                match owner.answer() {
                    Ok(answer) => {
                        self.lag.note_unpreviewed();
                        let report = protocol::decode_report(&answer, self.folder.path());
                        return report.map_err(|cause| self.bad_answer(cause))?.map(Some);
                    }
                    Err(NoAnswer::Silent(cause)) => {
                        return Err(Error::Unconfirmed { path: self.folder.path().into(), cause });
                    }
                    Err(NoAnswer::Gone) => {}
                }
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }
}

/// Tells the sessions that their deferred drafts are stored, by `position` at the latest.
fn settle(requests: &[Request], outcomes: &[Result<Outcome>], position: u64) {
    for (request, outcome) in zip(requests, outcomes) {
        let mut receipts = outcome.iter().flat_map(|outcome| &outcome.receipts);
        for draft in request.drafts() {
            draft.settle(position);
            receipts.next().inspect(|receipt| draft.announce(receipt));
        }
    }
}
