//! What a client and the owner say to each other. A client greets, and then makes one call at a
//! time. Either side checks what it decodes as it would any other input.

use std::iter::zip;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::errors::{SentError, SentNote};
use super::resend::Baseline;
use crate::error::Result;
use crate::ledger::Record;
use crate::message::{Message, VectorClock};
use crate::storage::codec::{Packing, decode_messages, encode_messages};
use crate::storage::files::link::StoredSync;
use crate::storage::files::stored::{Clock, Decoded, Ids, StoredBlock, decode, encode, ensure};
use crate::store::engine::draft::{DeferredDraft, Draft};
use crate::store::engine::receipt::Receipt;
use crate::store::engine::request::{Outcome, Request};
use crate::store::retention::{Keep, PruneReport, PruneStop, Retention};

/// Processes share a store only if this is the same. Any change to this file's bytes raises it.
const VERSION: u32 = 1;
/// In every version, a greeting starts with this and the version, and is at most so long.
const MAGIC: &[u8] = b"scenelog";
pub(crate) const MAX_GREETING: usize = 1024;

/// A client's has its own retention, and the owner's has the one in force.
pub(crate) fn encode_greeting(retention: Option<Retention>) -> Vec<u8> {
    [MAGIC, &VERSION.to_le_bytes(), &encode(&retention.map(Retention::parts))].concat()
}

pub(crate) fn decode_greeting(bytes: &[u8]) -> Decoded<Option<Retention>> {
    let version = bytes.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk);
    ensure(version == Some(&VERSION.to_le_bytes()), "it is of another version")?;
    Ok(decode::<Option<_>>(&bytes[MAGIC.len() + 4..])?.map(Retention::from_parts))
}

/// Maintenance that a client may ask for. Each is safe to ask for twice.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Upkeep {
    Checkpoint,
    Rewrite,
    /// With the parts of its retention.
    Prune((Keep, bool)),
}

pub(crate) enum Call {
    /// They are stored in one commit. There is a baseline if they were sent before.
    Write(Vec<Request>, Option<Baseline>),
    Upkeep(Upkeep),
}

#[derive(Serialize, Deserialize)]
enum SentCall<'a> {
    Write(Vec<SentRequest<'a>>, #[serde(borrow)] Option<(u64, Clock<'a>)>),
    Upkeep(Upkeep),
}

#[derive(Serialize, Deserialize)]
enum SentRequest<'a> {
    Append(&'a Bytes),
    Deferred(&'a Bytes),
    Author(SentDrafts<'a>),
    /// With whether anybody listens for their receipts.
    Drafts(SentDrafts<'a>, bool),
    Ack(&'a str),
    AckAll(Clock<'a>),
    Sync(Box<StoredSync<'a>>, Ids<'a>),
    Peer(&'a str),
    Barrier,
}

/// Each as a message whose id and clock mean nothing, and as `(unacked, is_sample)`.
#[derive(Serialize, Deserialize)]
struct SentDrafts<'a>(#[serde(borrow)] StoredBlock<'a>, Vec<(bool, bool)>);

/// A reference would name bytes of the store's files that the sender never sent.
fn without_refs(message: &Message) -> Decoded<()> {
    ensure(!message.has_refs(), "a message refers to a stored value")
}

fn load_messages(bytes: &Bytes) -> Decoded<Vec<Message>> {
    let messages = decode_messages(bytes)?;
    messages.iter().try_for_each(without_refs).map(|()| messages)
}

impl SentDrafts<'_> {
    fn load(self) -> Decoded<impl Iterator<Item = Draft> + use<>> {
        let (records, flags) = (self.0.load()?, self.1);
        ensure(records.len() == flags.len(), "its drafts and their flags differ in number")?;
        records.iter().try_for_each(|record| without_refs(&record.message))?;
        Ok(zip(records, flags).map(
            |(Record { message, description, .. }, (unacked, is_sample))| {
                let (session, timestamp) =
                    (message.key().session_id.clone(), Some(message.timestamp()));
                let ops = message.into_ops();
                Draft { session, ops, description, timestamp, unacked, is_sample }
            },
        ))
    }
}

impl<'a> SentRequest<'a> {
    /// `records` are the request's drafts, and `buffer` receives its messages.
    fn of(request: &'a Request, records: &'a [Record], buffer: &'a mut Vec<u8>) -> Self {
        let flags = request.all_drafts().map(|draft| (draft.unacked, draft.is_sample));
        let drafts =
            |buffer| SentDrafts(StoredBlock::of(records, Packing::Plain, buffer), flags.collect());
        let block = |messages: &[Message], buffer: &'a mut Vec<u8>| {
            *buffer = encode_messages(messages.iter(), Packing::Plain);
            Bytes::new(buffer)
        };
        match request {
            Request::Append(messages) => Self::Append(block(messages, buffer)),
            #[cfg(feature = "mcap")]
            Request::Restore(messages, _) => Self::Append(block(messages, buffer)),
            Request::Deferred(messages) => Self::Deferred(block(messages, buffer)),
            Request::Author(..) => Self::Author(drafts(buffer)),
            Request::Drafts(_) => Self::Drafts(drafts(buffer), needs_receipts(request)),
            Request::Ack(id) => Self::Ack(id),
            Request::AckAll(have) => Self::AckAll(Clock::of(have)),
            Request::Sync(sync, acks) => Self::Sync(StoredSync::of(sync).into(), Ids::of(acks)),
            Request::Peer(session) => Self::Peer(session),
            // Only an owner has forwarded requests.
            Request::Barrier | Request::Forwarded(_) => Self::Barrier,
        }
    }

    fn load(self) -> Decoded<Request> {
        Ok(match self {
            Self::Append(bytes) => Request::Append(load_messages(bytes)?),
            Self::Deferred(bytes) => Request::Deferred(load_messages(bytes)?),
            Self::Author(drafts) => {
                Request::Author(drafts.load()?.next().ok_or("it has no draft")?, None)
            }
            Self::Drafts(drafts, has_listener) => {
                let deferred = |draft| DeferredDraft::forwarded(draft, has_listener);
                Request::Drafts(drafts.load()?.map(deferred).collect())
            }
            Self::Ack(id) => Request::Ack(id.into()),
            Self::AckAll(have) => Request::AckAll(have.load()?),
            Self::Sync(sync, acks) => Request::Sync(Arc::new(sync.load()?), acks.load()?),
            Self::Peer(session) => Request::Peer(session.into()),
            Self::Barrier => Request::Barrier,
        })
    }
}

fn needs_receipts(request: &Request) -> bool {
    !request.is_deferred() || request.drafts().iter().any(|draft| draft.has_listener)
}

pub(crate) fn encode_write(requests: &[Request], baseline: Option<&Baseline>) -> Result<Vec<u8>> {
    let record = |(position, draft): (u64, &Draft)| -> Result<Record> {
        let message = draft.message(1, VectorClock::new(), 0, None)?;
        Ok(Record { position, message, description: draft.description.clone() })
    };
    let records =
        requests.iter().map(|request| zip(1.., request.all_drafts()).map(record).collect());
    let records = records.collect::<Result<Vec<Vec<_>>>>()?;
    let mut buffers = vec![Vec::new(); requests.len()];
    let parts = zip(requests, zip(&records, &mut buffers));
    let sent = parts.map(|(request, (records, buffer))| SentRequest::of(request, records, buffer));
    let baseline = baseline.map(|it| (it.position, Clock::of(&it.sequences)));
    Ok(encode(&SentCall::Write(sent.collect(), baseline)))
}

pub(crate) fn encode_upkeep(upkeep: Upkeep) -> Vec<u8> {
    encode(&SentCall::Upkeep(upkeep))
}

pub(crate) fn decode_call(bytes: &[u8]) -> Decoded<Call> {
    let (requests, baseline) = match decode(bytes)? {
        SentCall::Write(requests, baseline) => (requests, baseline),
        SentCall::Upkeep(upkeep) => return Ok(Call::Upkeep(upkeep)),
    };
    let load = |(position, sequences): (u64, Clock)| -> Decoded<Baseline> {
        Ok(Baseline { position, sequences: sequences.load()? })
    };
    let requests = requests.into_iter().map(SentRequest::load).collect::<Decoded<_>>()?;
    Ok(Call::Write(requests, baseline.map(load).transpose()?))
}

/// The answer to a write that was stored.
pub(crate) struct Written {
    /// The owner's position afterwards.
    pub(crate) position: u64,
    /// The last sequence that the write gave each session.
    pub(crate) sequences: VectorClock,
    pub(crate) outcomes: Vec<Result<Outcome>>,
    /// The owner's warnings that are about the store as a whole.
    pub(crate) warnings: Vec<String>,
    /// The one in force, which sizes a client's groups.
    pub(crate) retention: Option<Retention>,
}

#[derive(Serialize, Deserialize)]
struct SentWritten<'a> {
    position: u64,
    #[serde(borrow)]
    sequences: Clock<'a>,
    outcomes: Vec<Result<SentOutcome, SentError>>,
    /// Each draft's message, with only the operations that the owner put before the draft's.
    heads: &'a Bytes,
    warnings: Vec<&'a str>,
    retention: Option<(Keep, bool)>,
}

#[derive(Serialize, Deserialize)]
struct SentOutcome {
    receipts: Vec<SentReceipt>,
    acked: u64,
}

#[derive(Serialize, Deserialize)]
struct SentReceipt {
    position: Option<u64>,
    notes: Vec<(usize, SentNote)>,
    /// `behind_base`, `undone` and `rounded`.
    flags: [bool; 3],
}

pub(crate) fn encode_written(
    requests: &[Request],
    written: &Result<Written>,
    folder: &Path,
) -> Vec<u8> {
    let Written { position, sequences, outcomes, warnings, retention } = match written {
        Ok(written) => written,
        Err(error) => return encode(&Err::<(), _>(SentError::of(error, folder))),
    };
    let mut heads = Vec::new();
    let outcome = |(request, outcome): (&Request, &Result<Outcome>)| {
        let outcome = outcome.as_ref().map_err(|error| SentError::of(error, folder))?;
        let receipts = if needs_receipts(request) { &outcome.receipts[..] } else { &[] };
        for (draft, Receipt { message, .. }) in zip(request.all_drafts(), receipts) {
            let first = message.ops().len().saturating_sub(draft.ops.len());
            heads.extend(message.with_ops(message.ops()[..first].into()));
        }
        let receipt = |it: &Receipt| SentReceipt {
            position: it.position,
            notes: it.notes.iter().map(|(index, note)| (*index, SentNote::of(*note))).collect(),
            flags: [it.behind_base, it.undone, it.rounded],
        };
        Ok(SentOutcome { receipts: receipts.iter().map(receipt).collect(), acked: outcome.acked })
    };
    let outcomes = zip(requests, outcomes).map(outcome).collect();
    encode(&Ok::<_, ()>(SentWritten {
        position: *position,
        sequences: Clock::of(sequences),
        outcomes,
        heads: Bytes::new(&encode_messages(heads.iter(), Packing::Plain)),
        warnings: warnings.iter().map(String::as_str).collect(),
        retention: retention.map(Retention::parts),
    }))
}

pub(crate) fn decode_written(
    requests: &[Request],
    bytes: &[u8],
    folder: &Path,
) -> Decoded<Result<Written>> {
    let SentWritten { position, sequences, outcomes, heads, warnings, retention } =
        match decode::<Result<_, SentError>>(bytes)? {
            Ok(written) => written,
            Err(error) => return Ok(Err(error.load(folder))),
        };
    ensure(outcomes.len() == requests.len(), "it answers other requests")?;
    let mut heads = load_messages(heads)?.into_iter();
    let load = |(request, outcome): (&Request, Result<SentOutcome, SentError>)| {
        let SentOutcome { receipts, acked } = match outcome {
            Ok(outcome) => outcome,
            Err(error) => return Ok(Err(error.load(folder))),
        };
        let whole = |draft: &Draft| {
            heads.next().and_then(|head| {
                head.with_ops(head.ops().iter().chain(&draft.ops).cloned().collect()).ok()
            })
        };
        let messages = match request {
            Request::Append(messages) => Some(messages.clone()),
            _ if needs_receipts(request) => request.all_drafts().map(whole).collect(),
            _ => Some(Vec::new()),
        };
        let messages = messages.filter(|messages| messages.len() == receipts.len());
        let receipt = |(message, sent): (Message, SentReceipt)| {
            let notes = sent.notes.into_iter().map(|(index, note)| Some((index, note.load()?)));
            let notes = notes.collect::<Option<Vec<_>>>()?;
            let (position, [behind_base, undone, rounded]) = (sent.position, sent.flags);
            let is_sound = notes.iter().all(|(index, _)| *index < message.ops().len());
            is_sound.then_some(Receipt { message, position, notes, behind_base, undone, rounded })
        };
        let receipts = messages.and_then(|messages| zip(messages, receipts).map(receipt).collect());
        let receipts = receipts.ok_or("its receipts do not fit the messages")?;
        Ok(Ok(Outcome { receipts, acked, ..Outcome::default() }))
    };
    let outcomes = zip(requests, outcomes).map(load).collect::<Decoded<_>>()?;
    let warnings = warnings.into_iter().map(Into::into).collect();
    let retention = retention.map(Retention::from_parts);
    Ok(Ok(Written { position, sequences: sequences.load()?, outcomes, warnings, retention }))
}

/// A prune's `folded` and `kept`, and its stop as a kind, an id and a number.
type SentReport<'a> = (u64, u64, Option<(u8, &'a str, u64)>);

pub(crate) fn encode_report(report: &Result<Option<PruneReport>>, folder: &Path) -> Vec<u8> {
    fn sent(PruneReport { folded, kept, stopped_by }: &PruneReport) -> SentReport<'_> {
        let stop = stopped_by.as_ref().map(|stop| match stop {
            PruneStop::Unacknowledged { id } => (0, &**id, 0),
            PruneStop::NotSent { id } => (1, &**id, 0),
            PruneStop::HeldBack { id, entries } => (2, &**id, *entries),
            PruneStop::WouldGrow { bytes } => (3, "", *bytes),
        });
        (*folded, *kept, stop)
    }
    let report = report.as_ref().map(|report| report.as_ref().map(sent));
    encode(&report.map_err(|error| SentError::of(error, folder)))
}

pub(crate) fn decode_report(bytes: &[u8], folder: &Path) -> Decoded<Result<Option<PruneReport>>> {
    let load = |(folded, kept, stop): SentReport| {
        let stopped_by = stop.map(|(kind, id, number)| match kind {
            0 => PruneStop::Unacknowledged { id: id.into() },
            1 => PruneStop::NotSent { id: id.into() },
            2 => PruneStop::HeldBack { id: id.into(), entries: number },
            _ => PruneStop::WouldGrow { bytes: number },
        });
        PruneReport { folded, kept, stopped_by }
    };
    let report = decode::<Result<Option<SentReport>, SentError>>(bytes)?;
    Ok(report.map(|report| report.map(load)).map_err(|error| error.load(folder)))
}
