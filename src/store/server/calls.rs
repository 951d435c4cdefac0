//! Stores what clients ask the owner to.

use std::iter::zip;

use crate::error::Result;
use crate::message::{Id, VectorClock};
use crate::store::engine::ipc::protocol::Written;
use crate::store::engine::ipc::resend::{Baseline, store_once};
use crate::store::engine::{Draft, Engine, Outcome, Request};
use crate::store::maintenance;

/// Whether `requests` need neither history nor a long replay.
pub(super) fn is_quick(engine: &Engine, requests: &[Request]) -> bool {
    requests.iter().all(|request| match request {
        Request::Append(messages) | Request::Deferred(messages) => {
            let head = engine.head();
            !messages.iter().any(|message| head.ledger.ids.contains(message.parsed_id()))
                && !head.needs_replay(&Vec::from_iter(messages))
        }
        _ => !request.all_drafts().any(Draft::has_meta),
    })
}

fn commit(engine: &Engine, mut requests: Vec<Request>) -> Result<Vec<Result<Outcome>>> {
    if requests.iter().any(Request::has_messages) {
        maintenance::ensure_room(engine)?;
    }
    // Only a request by itself can have its replay run off the lock.
    let is_alone = matches!(&requests[..], [only] if !only.is_deferred());
    match requests.pop_if(|_| is_alone) {
        Some(only) => engine.submit_forwarded(only).map(|outcome| vec![Ok(outcome)]),
        None => engine.submit_forwarded(Request::Forwarded(requests)).map(|outcome| outcome.parts),
    }
}

fn written(engine: &Engine, requests: &[Request], outcomes: Vec<Result<Outcome>>) -> Written {
    let mut sequences = VectorClock::new();
    for (request, outcome) in zip(requests, &outcomes) {
        let receipts = outcome.iter().flat_map(|outcome| &outcome.receipts);
        for (draft, receipt) in zip(request.all_drafts(), receipts) {
            if let Id::Numbered(_, sequence) = receipt.message.parsed_id() {
                sequences.raise(&draft.session, sequence);
            }
        }
    }
    let (position, retention) = (engine.head().ledger.count, engine.options().retention);
    Written { position, sequences, outcomes, warnings: Vec::new(), retention }
}

/// Stores one client's group.
pub(super) fn write(
    engine: &Engine,
    requests: &[Request],
    baseline: Option<Baseline>,
) -> Result<Written> {
    let outcomes = store_once(&engine.head(), requests, baseline, |rest| commit(engine, rest))?;
    Ok(written(engine, requests, outcomes))
}

/// Stores several clients' groups in one commit. If that fails, each is tried by itself.
pub(super) fn write_together(engine: &Engine, groups: &[Vec<Request>]) -> Vec<Result<Written>> {
    let Some(outcomes) = (groups.len() > 1).then(|| commit(engine, groups.concat()).ok()).flatten()
    else {
        return groups.iter().map(|requests| write(engine, requests, None)).collect();
    };
    let mut outcomes = outcomes.into_iter();
    let of_group =
        |group: &Vec<_>| Ok(written(engine, group, outcomes.by_ref().take(group.len()).collect()));
    groups.iter().map(of_group).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::engine::DeferredDraft;
    use crate::store::engine::ipc::protocol::{self, Call};
    use crate::value::BlobRef;
    use crate::{Message, Operation, Store, Value};

    fn requests(value: Value) -> Vec<Request> {
        let ops = vec![
            Operation::number_set("arm", "q", [0.5, 1.5]),
            Operation::array_push("arm", "q", 1),
        ];
        let (description, timestamp) = (Some("why".into()), Some(5.0));
        let draft = Draft {
            session: "a".into(),
            ops,
            description,
            timestamp,
            unacked: true,
            is_sample: true,
        };
        let ops =
            [Operation::number_set("scene", "x", value), Operation::number_add("arm", "q", 1)];
        let (plain, clock) = (
            Message::new("b:1", "b", VectorClock::new(), 9, 0.0, []),
            VectorClock::from([("a", 1)]),
        );
        let message = plain.unwrap().with_ops(ops.into_iter().collect()).unwrap();
        let listener = Some(std::sync::mpsc::channel().0);
        vec![
            Request::Drafts(vec![DeferredDraft::new(draft.clone(), Default::default(), listener)]),
            Request::Append(vec![message.clone()]),
            Request::Deferred(vec![message]),
            Request::Author(draft, None),
            Request::AckAll(clock),
            Request::Ack("a:2".into()),
            Request::Sync(Default::default(), Default::default()),
            Request::Peer("a".into()),
        ]
    }

    fn spoilt(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        let with = |at, byte: u8| [&bytes[..at], &[byte], &bytes[at + 1..]].concat();
        let changes = move |at: usize| [0, 0xfd, 0xff, bytes[at] ^ 1].map(|byte| with(at, byte));
        (0..bytes.len()).flat_map(move |at| changes(at).into_iter().chain([bytes[..at].to_vec()]))
    }

    #[test]
    fn no_spoilt_call_harms_the_owner_and_no_spoilt_answer_the_client() {
        let (requests, folder, store) =
            (requests(1.into()), "/".as_ref(), Store::in_memory().unwrap());
        let written = write(&store.0.engine, &requests, None);
        let answer = protocol::encode_written(&requests, &written, folder);
        let receipts = |written: Written| {
            Vec::from_iter(written.outcomes.into_iter().map(|it| it.unwrap().receipts))
        };
        let decoded = protocol::decode_written(&requests, &answer, folder).unwrap();
        assert_eq!(receipts(decoded.unwrap()), receipts(written.unwrap()));
        let refused =
            spoilt(&answer).filter(|it| protocol::decode_written(&requests, it, folder).is_err());
        assert!(refused.count() > answer.len());

        let baseline = Baseline { sequences: [("a", 0)].into(), ..Baseline::default() };
        let (call, mut taken) = (protocol::encode_write(&requests, Some(&baseline)).unwrap(), 0);
        for call in spoilt(&call).filter_map(|call| protocol::decode_call(&call).ok()) {
            let (Call::Write(requests, baseline), store) = (call, Store::in_memory().unwrap())
            else {
                continue;
            };
            let written = write(&store.0.engine, &requests, baseline);
            protocol::encode_written(&requests, &written, folder);
            store.checkpoint().unwrap();
            taken += 1;
        }
        assert!(taken > 100);
    }

    #[test]
    fn a_call_cannot_refer_to_the_owners_files() {
        let reference = BlobRef { hash: [0; 32], size: 1 << 20, pack: 1, span: 64..128 };
        let call = protocol::encode_write(&requests(reference.into()), None).unwrap();
        assert_eq!(
            protocol::decode_call(&call).err().unwrap(),
            "a message refers to a stored value"
        );
    }
}
