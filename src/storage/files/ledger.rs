//! The stored form of a store's totals and undo marks. The snapshot has the current ones, and
//! the base those that it began with.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::arrivals::StoredArrivals;
use super::link::{StoredCause, StoredSync};
use super::stored::{
    Bitmaps, Clock, Decoded, Ids, StoredKey, counter, decode_next, decode_with_rest, encode, ensure,
};
use crate::collections::Str;
use crate::ledger::Ledger;
use crate::ledger::base::Base;
use crate::ledger::divergence::DivergenceCauses;
use crate::ledger::sessions::Sessions;
use crate::message::vector_clock::MAX_LAMPORT_TIME;
use crate::message::{Message, SortKey};
use crate::order::undo_flags::{UndoFlag, UndoOrder, UndoTarget};
use crate::storage::codec::{Packing, decode_messages, encode_messages};

/// A snapshot's contents, apart from the floor graph.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Saved {
    pub(crate) ledger: Ledger,
    pub(crate) undos: Vec<UndoFlag>,
    pub(crate) targets: Vec<UndoTarget>,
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
    undos: Vec<StoredUndoFlag<'a>>,
    targets: Vec<StoredUndoTarget<'a>>,
    cut: Option<StoredKey<'a>>,
}

/// It follows the ledger. Before format 3, it may be left out.
#[derive(Serialize, Deserialize)]
struct Agreement<'a> {
    #[serde(borrow)]
    sync: StoredSync<'a>,
    late: Option<StoredCause<'a>>,
    undo: Option<StoredCause<'a>>,
}

/// It follows the agreement, from format 3 on.
#[derive(Serialize, Deserialize)]
struct Holdings<'a> {
    /// The numbered ids, which the ledger itself then leaves out.
    #[serde(borrow)]
    folded: Bitmaps<'a>,
    live: Bitmaps<'a>,
    unacked: Bitmaps<'a>,
    forgotten: Clock<'a>,
    has_forgotten_free: bool,
    arrivals: StoredArrivals,
    peers: Vec<&'a str>,
    first_commits: Vec<(&'a str, u64)>,
    #[serde(with = "serde_bytes")]
    folded_outbox: &'a [u8],
}

impl Holdings<'_> {
    fn load_into(self, ledger: &mut Ledger) -> Decoded<()> {
        let base = Arc::make_mut(&mut ledger.base);
        self.folded.load_into(&mut base.ids)?;
        base.forgotten = self.forgotten.load()?;
        base.has_forgotten_free = self.has_forgotten_free;
        ledger.ids = base.ids.union(&ledger.ids);
        self.live.load_into(&mut ledger.ids)?;
        self.unacked.load_into(&mut ledger.unacked)?;
        ledger.arrivals = self.arrivals.load()?;
        let copies = decode_messages(self.folded_outbox).map_err(|cause| cause.to_string())?;
        ledger.folded_outbox = Arc::new(copies);
        let first_commits = self.first_commits.into_iter().map(|(id, first)| (Str::new(id), first));
        let with_peer = self.peers.into_iter().map(Str::new).collect();
        ledger.sessions = Sessions { with_peer, first_commits: first_commits.collect() };
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredUndoFlag<'a> {
    target: &'a str,
    message: StoredKey<'a>,
    operation: u64,
    position: u64,
    undone_at: Option<f64>,
}

impl<'a> From<&'a UndoFlag> for StoredUndoFlag<'a> {
    fn from(UndoFlag { target, order, position, undone_at }: &'a UndoFlag) -> Self {
        let (message, operation) = (StoredKey::from(&order.message), order.operation);
        Self { target, message, operation, position: *position, undone_at: *undone_at }
    }
}

impl From<StoredUndoFlag<'_>> for UndoFlag {
    fn from(
        StoredUndoFlag { target, message, operation, position, undone_at }: StoredUndoFlag,
    ) -> Self {
        let order = UndoOrder { message: message.into(), operation };
        Self { target: target.into(), order, position, undone_at }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredUndoTarget<'a> {
    #[serde(borrow)]
    key: StoredKey<'a>,
    is_edit: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredBase<'a> {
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

impl<'a> StoredBase<'a> {
    /// With these of its ids.
    pub(crate) fn of(base: &'a Base, ids: Ids<'a>) -> Self {
        Self {
            entries: base.entries,
            position: base.position,
            lamport_time: base.lamport_time,
            ids,
            key: base.key.as_ref().map(StoredKey::from),
            timestamp: base.timestamp,
            clock: Clock::of(&base.clock),
            imported: Clock::of(&base.imported),
        }
    }

    pub(crate) fn load(self) -> Decoded<Base> {
        Ok(Base {
            ids: self.ids.load()?,
            entries: self.entries,
            position: self.position,
            key: self.key.map(Into::into),
            timestamp: self.timestamp,
            clock: self.clock.load()?,
            imported: self.imported.load()?,
            lamport_time: lamport_time(self.lamport_time)?,
            ..Base::default()
        })
    }
}

/// Leaves out the free-form ids that have a volume of their own.
pub(crate) fn encode_ledger(Saved { ledger, undos, targets, cut, .. }: &Saved) -> Vec<u8> {
    let targets = targets
        .iter()
        .map(|t| StoredUndoTarget { key: StoredKey::from(&t.key), is_edit: t.is_edit });
    let mut bytes = encode(&StoredLedger {
        count: ledger.count,
        lamport_time: ledger.lamport_time,
        ids: Ids::default(),
        unacked: Ids::free_of(&ledger.unacked),
        clock: Clock::of(&ledger.clock),
        held: Clock::of(&ledger.held),
        base: StoredBase::of(&ledger.base, Ids::default()),
        undos: undos.iter().map(Into::into).collect(),
        targets: targets.collect(),
        cut: cut.as_ref().map(StoredKey::from),
    });
    let Ledger { sync, causes, base, sessions, .. } = ledger;
    let [late, undo] = [&causes.late, &causes.undo].map(|cause| cause.as_ref().map(Into::into));
    bytes.extend(encode(&Agreement { sync: StoredSync::of(sync), late, undo }));
    let live = ledger.ids.with_free_of(&Default::default()).without(&base.ids);
    bytes.extend(encode(&Holdings {
        folded: Bitmaps::of(&base.ids),
        live: Bitmaps::of(&live),
        unacked: Bitmaps::of(&ledger.unacked),
        forgotten: Clock::of(&base.forgotten),
        has_forgotten_free: base.has_forgotten_free,
        arrivals: StoredArrivals::of(&ledger.arrivals),
        peers: sessions.with_peer.iter().map(Str::as_str).collect(),
        first_commits: sessions
            .first_commits
            .iter()
            .map(|(id, first)| (id.as_str(), *first))
            .collect(),
        folded_outbox: &encode_messages(ledger.copies(), Packing::Plain),
    }));
    bytes
}

/// Leaves the window empty.
pub(crate) fn decode_ledger(mut bytes: &[u8]) -> Decoded<Saved> {
    let stored: StoredLedger = decode_next(&mut bytes)?.ok_or("it is empty")?;
    let (agreement, holdings) = match bytes.is_empty() {
        true => (None, None::<Holdings>),
        false => decode_with_rest(bytes).map(|(agreement, rest)| (Some(agreement), rest))?,
    };
    let base = Arc::new(stored.base.load()?);
    ensure(base.entries.max(base.position) <= stored.count, "the base is past the last entry")?;
    let (sync, causes) = match agreement {
        Some(Agreement { sync, late, undo }) => (
            sync.load()?,
            DivergenceCauses { late: late.map(Into::into), undo: undo.map(Into::into) },
        ),
        None => Default::default(),
    };
    let target = |StoredUndoTarget { key, is_edit }| UndoTarget { key: key.into(), is_edit };
    let mut saved = Saved {
        ledger: Ledger {
            count: counter(stored.count)?,
            ids: stored.ids.load()?,
            unacked: stored.unacked.load()?,
            clock: stored.clock.load()?,
            held: stored.held.load()?,
            lamport_time: lamport_time(stored.lamport_time)?,
            base,
            causes,
            sync: Arc::new(sync),
            ..Ledger::default()
        },
        undos: stored.undos.into_iter().map(Into::into).collect(),
        targets: stored.targets.into_iter().map(target).collect(),
        cut: stored.cut.map(Into::into),
        window: Vec::new(),
    };
    match holdings {
        Some(holdings) => holdings.load_into(&mut saved.ledger)?,
        // Nobody knows which sessions have a peer.
        None => {
            saved.ledger.sessions.with_peer =
                saved.ledger.held.iter().map(|(id, _)| Str::new(id)).collect()
        }
    }
    Ok(saved)
}

fn lamport_time(time: u64) -> Decoded<u64> {
    ensure(time <= MAX_LAMPORT_TIME, "a Lamport time is past 2^54").map(|()| time)
}
