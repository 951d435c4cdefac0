//! What a commit records beside its entries: when it was made, and what it shows of the sessions.

use super::admit::{Outcome, Request};
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Ledger;
use crate::ledger::record::Commit;
use crate::message::ids::{Id, parse_id};

/// `commit` is what `requests` add to `ledger`, and they have had these `outcomes`.
pub(super) fn record(
    mut commit: Commit,
    ledger: &Ledger,
    requests: &[Request],
    outcomes: &[Result<Outcome>],
) -> Commit {
    let (known, mut peers) = (&ledger.sessions, Vec::<Str>::new());
    let mut has_peer = |session: &str| {
        if !known.with_peer.contains(session) && !peers.iter().any(|peer| peer == session) {
            peers.push(session.into());
        }
    };
    let has_outbox = |session: &str| known.first_commits.contains_key(session);
    let is_echo = |id| ledger.ids.contains(id);
    for (request, outcome) in requests.iter().zip(outcomes) {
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
                messages
                    .iter()
                    .map(|message| message.parsed_id())
                    .filter(|id| is_echo(*id))
                    .for_each(acknowledge);
            }
            (Request::Peer(session), _) => has_peer(session),
            (Request::Author(_) | Request::Drafts(_), Ok(Outcome { receipts, .. })) => {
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
    commit.times.extend(commit.records.last().map(|last| (last.position, ledger.arrivals.now())));
    Commit { peers, ..commit }
}
