//! Tells which of a client's writes were stored by an owner that went before it could answer.
//!
//! Only a draft would be stored twice, since it gets a new id each time. A session writes from one
//! process, so what it has gained since the client last heard is that client's drafts, in order.
//! They are still compared, in case another replica has used the session's id.

use std::collections::BTreeMap;
use std::iter::zip;

use crate::collections::Str;
use crate::error::{Error, Result};
use crate::message::{Id, IdSet, Message, VectorClock};
use crate::store::engine::draft::Draft;
use crate::store::engine::receipt::Receipt;
use crate::store::engine::request::{Outcome, Request};
use crate::store::state::State;

/// What a client knew when it first sent a group.
#[derive(Clone, Default)]
pub(crate) struct Baseline {
    /// The latest position that its head or an answer had.
    pub(crate) position: u64,
    /// For each session of the group, the last sequence in either.
    pub(crate) sequences: VectorClock,
}

fn is_made_of(message: &Message, draft: &Draft) -> bool {
    Some(message.timestamp()) == draft.timestamp && message.ops().ends_with(&draft.ops)
}

/// Stores a client's group through `commit`, and returns its outcomes. With a `baseline`, it was
/// sent before, and the drafts that `state` already has are left out. After an error no draft
/// is stored, unless it is `Poisoned`.
pub(crate) fn store_once(
    state: &State,
    requests: &[Request],
    baseline: Option<Baseline>,
    commit: impl FnOnce(Vec<Request>) -> Result<Vec<Result<Outcome>>>,
) -> Result<Vec<Result<Outcome>>> {
    let Some(baseline) = baseline else { return commit(requests.to_vec()) };
    let candidates = Candidates::new(state, baseline, requests);
    let mut candidates = candidates.map_err(|cause| Error::Poisoned { cause: cause.into() })?;
    let found = Vec::from_iter(requests.iter().map(|request| candidates.outcome_of(request)));
    let rest = zip(requests, &found).filter(|(_, found)| found.is_none());
    let mut rest = match commit(rest.map(|(request, _)| request.clone()).collect()) {
        Err(error) if found.iter().any(Option::is_some) => vec![Err(error); requests.len()],
        outcomes => outcomes?,
    }
    .into_iter();
    let outcomes = found.into_iter().filter_map(|found| found.map(Ok).or_else(|| rest.next()));
    let mut outcomes = Vec::from_iter(outcomes);
    candidates.restore(requests, &mut outcomes);
    Ok(outcomes)
}

/// The entries that have come since a [`Baseline`], and that its group may have added.
struct Candidates<'a> {
    state: &'a State,
    sequences: VectorClock,
    authored: BTreeMap<(Str, u64), Receipt>,
    appended: foldhash::HashMap<Str, u64>,
}

impl<'a> Candidates<'a> {
    fn new(state: &'a State, baseline: Baseline, requests: &[Request]) -> Result<Self> {
        let Baseline { position, sequences } = baseline;
        let (mut given, mut authored) = (IdSet::default(), BTreeMap::new());
        let mut appended = foldhash::HashMap::default();
        for request in requests {
            if let Request::Append(messages) = request {
                given.extend(messages.iter().map(Message::parsed_id));
            }
        }
        for record in state.log.records(position.saturating_add(1)..=u64::MAX) {
            let record = record?;
            match record.message.parsed_id() {
                id if given.contains(id) => {
                    _ = appended.insert(record.key().id.clone(), record.position)
                }
                Id::Numbered(session, sequence) if sequences.0.get(session).is_some() => {
                    let (key, record) = ((session.into(), sequence), state.log.resolved(record)?);
                    authored.insert(key, Receipt::new(record.message, Some(record.position)));
                }
                _ => {}
            }
        }
        Ok(Self { state, sequences, authored, appended })
    }

    /// The outcome of `request`, if it has drafts and they are stored. Requests must come in order.
    fn outcome_of(&mut self, request: &Request) -> Option<Outcome> {
        let receipts = request.all_drafts().map(|draft| self.receipt_of(draft));
        let receipts = receipts.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())?;
        Some(Outcome::of(receipts))
    }

    fn receipt_of(&mut self, draft: &Draft) -> Option<Receipt> {
        let (session, ledger) = (&draft.session, &self.state.ledger);
        let next = self.sequences.get(session) + 1;
        let (sequence, receipt) = if ledger.base.ids.contains(Id::Numbered(session, next)) {
            // A prune has folded it while the client was stopped, so only its id is known.
            let clock = VectorClock::from([(session, next)]);
            (next, Receipt::new(draft.message(next, clock, 0, None).ok()?, None))
        } else {
            let mut later =
                self.authored.range((session.clone(), next)..=(session.clone(), u64::MAX));
            let ((_, sequence), found) = later.find(|(_, it)| is_made_of(&it.message, draft))?;
            (*sequence, found.clone())
        };
        self.sequences.set(session, sequence);
        Some(receipt)
    }

    /// Gives back their positions to the messages that only seem to be duplicates, because the
    /// group itself has stored them.
    fn restore(&mut self, requests: &[Request], outcomes: &mut [Result<Outcome>]) {
        let appends = zip(requests, outcomes).filter(|(it, _)| matches!(it, Request::Append(_)));
        for receipt in appends.flat_map(|(_, outcome)| outcome).flat_map(|it| &mut it.receipts) {
            let position = self.appended.remove(receipt.message.id());
            receipt.position = receipt.position.or(position);
        }
    }
}
