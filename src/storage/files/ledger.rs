//! The stored form of a store's totals and undo marks. The snapshot has the current ones, and
//! the base those that it began with.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stored::{Clock, Decoded, Ids, StoredKey, counter, decode, encode, ensure};
use crate::model::message::{Message, SortKey};
use crate::model::record::{Base, Ledger, Mark, MarkOrder, Target};

/// A snapshot's contents, apart from the floor graph.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Saved {
    pub(crate) ledger: Ledger,
    pub(crate) marks: Vec<Mark>,
    pub(crate) targets: Vec<Target>,
    /// The floor graph holds every entry up to this key; `window` has the rest, in order.
    pub(crate) cut: Option<SortKey>,
    pub(crate) window: Vec<Message>,
}

#[derive(Serialize, Deserialize)]
struct StoredLedger<'a> {
    count: u64,
    lamport_time: u64,
    #[serde(borrow)]
    ids: Ids<'a>,
    unacked: Ids<'a>,
    clock: Clock<'a>,
    held: Clock<'a>,
    base: StoredBase<'a>,
    marks: Vec<StoredMark<'a>>,
    targets: Vec<StoredTarget<'a>>,
    cut: Option<StoredKey<'a>>,
}

#[derive(Serialize, Deserialize)]
struct StoredMark<'a> {
    target: &'a str,
    message: StoredKey<'a>,
    operation: u64,
    position: u64,
    undone_at: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct StoredTarget<'a> {
    #[serde(borrow)]
    key: StoredKey<'a>,
    is_edit: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredBase<'a> {
    entries: u64,
    position: u64,
    lamport_time: u64,
    #[serde(borrow)]
    ids: Ids<'a>,
    key: Option<StoredKey<'a>>,
    timestamp: Option<f64>,
    clock: Clock<'a>,
    imported: Clock<'a>,
}

/// Leaves out the free-form ids that have a volume of their own.
pub(crate) fn encode_ledger(Saved { ledger, marks, targets, cut, .. }: &Saved) -> Vec<u8> {
    let base = &*ledger.base;
    let marks = marks.iter().map(|mark| StoredMark {
        target: &mark.target,
        message: StoredKey::from(&mark.order.message),
        operation: mark.order.operation,
        position: mark.position,
        undone_at: mark.undone_at,
    });
    let targets =
        targets.iter().map(|t| StoredTarget { key: StoredKey::from(&t.key), is_edit: t.is_edit });
    encode(&StoredLedger {
        count: ledger.count,
        lamport_time: ledger.lamport_time,
        ids: Ids::ranges_of(&ledger.ids),
        unacked: Ids::of(&ledger.unacked),
        clock: Clock::of(&ledger.clock),
        held: Clock::of(&ledger.held),
        base: StoredBase {
            entries: base.entries,
            position: base.position,
            lamport_time: base.lamport_time,
            ids: Ids::ranges_of(&base.ids),
            key: base.key.as_ref().map(StoredKey::from),
            timestamp: base.timestamp,
            clock: Clock::of(&base.clock),
            imported: Clock::of(&base.imported),
        },
        marks: marks.collect(),
        targets: targets.collect(),
        cut: cut.as_ref().map(StoredKey::from),
    })
}

/// Leaves the window empty.
pub(crate) fn decode_ledger(bytes: &[u8]) -> Decoded<Saved> {
    let stored: StoredLedger = decode(bytes)?;
    let base = stored.base;
    ensure(base.entries.max(base.position) <= stored.count, "the base is past the last entry")?;
    let base = Arc::new(Base {
        ids: base.ids.load()?,
        entries: base.entries,
        position: base.position,
        key: base.key.map(Into::into),
        timestamp: base.timestamp,
        clock: base.clock.load()?,
        imported: base.imported.load()?,
        lamport_time: counter(base.lamport_time)?,
    });
    let marks = stored.marks.into_iter().map(|mark| Mark {
        target: mark.target.into(),
        order: MarkOrder { message: mark.message.into(), operation: mark.operation },
        position: mark.position,
        undone_at: mark.undone_at,
    });
    let target = |StoredTarget { key, is_edit }| Target { key: key.into(), is_edit };
    Ok(Saved {
        ledger: Ledger {
            count: counter(stored.count)?,
            ids: stored.ids.load()?,
            unacked: stored.unacked.load()?,
            clock: stored.clock.load()?,
            held: stored.held.load()?,
            lamport_time: counter(stored.lamport_time)?,
            base,
        },
        marks: marks.collect(),
        targets: stored.targets.into_iter().map(target).collect(),
        cut: stored.cut.map(Into::into),
        window: Vec::new(),
    })
}
