//! The stored form of the ledger and the undo flags. The snapshot has the current ones, and the
//! base's volume has a copy from when the base was made.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::link::StoredSync;
use super::stored::{
    Bitmaps, Clock, Decoded, Ids, counter, decode_start, decode_with_rest, encode, ensure,
};
use crate::collections::Str;
use crate::ledger::sessions::Sessions;
use crate::ledger::{
    Age, Arrival, Arrivals, Base, DivergenceCause, DivergenceCauses, Ledger, Reading,
};
use crate::message::vector_clock::MAX_LAMPORT_TIME;
use crate::message::{Message, SortKey};
use crate::order::{UndoFlag, UndoTarget};
use crate::storage::codec::{Packing, decode_messages, encode_messages};

/// A snapshot's contents, apart from the floor graph.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SnapshotState {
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
    undos: Cow<'a, [UndoFlag]>,
    targets: Cow<'a, [UndoTarget]>,
    cut: Option<SortKey>,
}

/// The record after the ledger. Before format 3 it may be left out.
#[derive(Serialize, Deserialize)]
struct SyncRecord<'a> {
    #[serde(borrow)]
    sync: StoredSync<'a>,
    late: Option<DivergenceCause>,
    undo: Option<DivergenceCause>,
}

/// The third record, which format 3 added.
#[derive(Serialize, Deserialize)]
struct Holdings<'a> {
    /// The numbered ids, which the ledger itself then leaves out.
    #[serde(borrow)]
    folded: Bitmaps<'a>,
    live: Bitmaps<'a>,
    unacked: Bitmaps<'a>,
    forgotten: Clock<'a>,
    has_forgotten_free: bool,
    reading: (Reading, Age),
    /// There is at least one.
    arrivals: Vec<Arrival>,
    peers: Vec<&'a str>,
    first_commits: Vec<(&'a str, u64)>,
    #[serde(with = "serde_bytes")]
    folded_outbox: &'a [u8],
    has_char_ids: bool,
    text: Option<DivergenceCause>,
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
        let (mut earlier, reading) = (self.arrivals, self.reading);
        let ascend = earlier.is_sorted_by(|a, b| a.position < b.position);
        ensure(ascend, "its arrivals are out of order")?;
        let last = earlier.pop().ok_or("it lists no arrival")?;
        counter(last.position)?;
        ledger.arrivals = Arrivals { earlier: Arc::new(earlier), last, reading };
        ledger.folded_outbox = Arc::new(decode_messages(self.folded_outbox)?);
        (ledger.has_char_ids, ledger.causes.text) = (self.has_char_ids, self.text);
        let first_commits = self.first_commits.into_iter().map(|(id, first)| (Str::new(id), first));
        let with_peer = self.peers.into_iter().map(Str::new).collect();
        ledger.sessions = Sessions { with_peer, first_commits: first_commits.collect() };
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredBase<'a> {
    entries: u64,
    position: u64,
    lamport_time: u64,
    #[serde(borrow)]
    ids: Ids<'a>,
    key: Option<SortKey>,
    timestamp: Option<f64>,
    clock: Clock<'a>,
    imported: Clock<'a>,
}

impl<'a> StoredBase<'a> {
    /// `ids` stands for the base's ids, which the caller may store elsewhere.
    pub(crate) fn of(base: &'a Base, ids: Ids<'a>) -> Self {
        Self {
            entries: base.entries,
            position: base.position,
            lamport_time: base.lamport_time,
            ids,
            key: base.key.clone(),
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
            key: self.key,
            timestamp: self.timestamp,
            clock: self.clock.load()?,
            imported: self.imported.load()?,
            lamport_time: lamport_time(self.lamport_time)?,
            ..Base::default()
        })
    }
}

/// Leaves out the free-form ids that have a volume of their own.
pub(crate) fn encode_ledger(
    SnapshotState { ledger, undos, targets, cut, .. }: &SnapshotState,
) -> Vec<u8> {
    let mut bytes = encode(&StoredLedger {
        count: ledger.count,
        lamport_time: ledger.lamport_time,
        ids: Ids::default(),
        unacked: Ids::free_of(&ledger.unacked),
        clock: Clock::of(&ledger.clock),
        held: Clock::of(&ledger.held),
        base: StoredBase::of(&ledger.base, Ids::default()),
        undos: undos.into(),
        targets: targets.into(),
        cut: cut.clone(),
    });
    let Ledger { sync, causes, base, sessions, arrivals, .. } = ledger;
    let DivergenceCauses { late, undo, text } = causes.clone();
    bytes.extend(encode(&SyncRecord { sync: StoredSync::of(sync), late, undo }));
    let live = ledger.ids.with_free_of(&Default::default()).without(&base.ids);
    bytes.extend(encode(&Holdings {
        folded: Bitmaps::of(&base.ids),
        live: Bitmaps::of(&live),
        unacked: Bitmaps::of(&ledger.unacked),
        forgotten: Clock::of(&base.forgotten),
        has_forgotten_free: base.has_forgotten_free,
        reading: arrivals.reading,
        arrivals: [&arrivals.earlier[..], &[arrivals.last]].concat(),
        peers: sessions.with_peer.iter().map(Str::as_str).collect(),
        first_commits: sessions.first_commits.iter().map(|(id, n)| (id.as_str(), *n)).collect(),
        folded_outbox: &encode_messages(ledger.copies(), Packing::Plain),
        has_char_ids: ledger.has_char_ids,
        text,
    }));
    bytes
}

/// Leaves the window empty.
pub(crate) fn decode_ledger(bytes: &[u8]) -> Decoded<SnapshotState> {
    ensure(!bytes.is_empty(), "it is empty")?;
    let (stored, rest) = decode_start::<StoredLedger>(bytes)?;
    let base = Arc::new(stored.base.load()?);
    ensure(base.entries.max(base.position) <= stored.count, "the base is past the last entry")?;
    let mut ledger = Ledger {
        count: counter(stored.count)?,
        ids: stored.ids.load()?,
        unacked: stored.unacked.load()?,
        clock: stored.clock.load()?,
        held: stored.held.load()?,
        lamport_time: lamport_time(stored.lamport_time)?,
        base,
        ..Ledger::default()
    };
    let mut holdings = None::<Holdings>;
    if !rest.is_empty() {
        let (SyncRecord { sync, late, undo }, last) = decode_with_rest(rest)?;
        ledger.causes = DivergenceCauses { late, undo, text: None };
        (ledger.sync, holdings) = (Arc::new(sync.load()?), last);
    }
    match holdings {
        Some(holdings) => holdings.load_into(&mut ledger)?,
        // Earlier formats do not record peers, so assume that every session has one.
        None => {
            ledger.sessions.with_peer = ledger.held.iter().map(|(id, _)| Str::new(id)).collect()
        }
    }
    let (undos, targets) = (stored.undos.into_owned(), stored.targets.into_owned());
    Ok(SnapshotState { ledger, undos, targets, cut: stored.cut, window: Vec::new() })
}

fn lamport_time(time: u64) -> Decoded<u64> {
    ensure(time <= MAX_LAMPORT_TIME, "a Lamport time is past 2^54").map(|()| time)
}
