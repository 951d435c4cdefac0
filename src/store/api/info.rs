//! [`Info`]: a store's counts and sizes.

use crate::error::Error;
use crate::ledger::Divergence;
use crate::message::VectorClock;
use crate::store::engine::Engine;
use crate::store::maintenance::space::Space;

/// A store's counts and sizes at one moment, from [`Store::info`](crate::Store::info).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// Random, and fixed when the store is made. A backup gets another; a copy of the folder does
    /// not.
    pub store_id: u64,
    /// How many entries the store has ever taken, which is also the last one's position.
    pub entries: u64,
    /// How many of them are folded into the base.
    pub folded: u64,
    /// The earliest position whose graph can still be built.
    pub earliest_position: u64,
    /// How many nodes the graph has, the root and tombstones included.
    pub nodes: usize,
    /// How many entries wait in an outbox.
    pub unacknowledged: u64,
    /// How many entries have come since the last checkpoint. Open replays these.
    pub tail_entries: u64,
    /// Their size, as [`Options::checkpoint_bytes`](crate::Options::checkpoint_bytes) counts it.
    pub tail_bytes: u64,
    /// As [`Store::have`](crate::Store::have) gives it.
    pub have: VectorClock,
    /// Every message's clock, merged.
    pub vector_clock: VectorClock,
    /// The greatest Lamport time seen.
    pub lamport_time: u64,
    /// The format of the files.
    pub format_version: u32,
    /// The size of `journal.redb`, and of its feed. Every size is 0 for a store in memory.
    pub journal_bytes: u64,
    /// The size of `snapshot.redb`, and of the files that hold its scene and its ids.
    pub snapshot_bytes: u64,
    /// The size of all the other files: history, large values, the base, and the reserve.
    pub history_bytes: u64,
    /// Whether the store's last writer ended without closing it.
    pub recovered: bool,
    /// Whether another open of the store held the journal when this one last looked.
    pub beside_writer: bool,
    /// Whether this reader could not read the writer's latest entries, and has only those of the
    /// last checkpoint. The writer's disk may be full, or the writer may be an earlier release.
    pub behind_writer: bool,
    /// Why the last checkpoint failed, if it did. Nothing is lost, and it is being retried.
    pub checkpoint_error: Option<Error>,
    /// The remote that the store syncs with, if it has one.
    pub remote: Option<RemoteInfo>,
    /// Why its scene may differ from that of a replica with the same `have`. Usually there is none.
    pub divergences: Vec<Divergence>,
}

/// How a store stands with its remote, as far as its own syncs have told it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RemoteInfo {
    /// The remote's URL, or its folder.
    pub url: String,
    /// How many entries the remote is not known to have.
    pub to_send: u64,
    /// How many of the remote's messages the store had not taken at `reached_at`.
    pub to_take: u64,
    /// When the remote last answered, in milliseconds since the Unix epoch. While nothing else
    /// changes, a sync in the background renews this only every ten minutes.
    pub reached_at: Option<f64>,
    /// Why the last sync failed, if it did.
    pub error: Option<String>,
}

impl Info {
    pub(crate) fn of(engine: &Engine) -> Self {
        let (state, backlog) = (engine.head(), engine.schedule.backlog());
        let (ledger, open_info) = (&state.ledger, engine.open_info());
        let Space { journal, feed, snapshot, reserve, sizes } = Space::of(engine);
        let size = |bytes| if engine.in_memory { 0 } else { bytes };
        Self {
            store_id: state.log.archive().volumes().store(),
            entries: ledger.count,
            folded: ledger.base.entries,
            earliest_position: ledger.base.position,
            nodes: state.graph().node_count(),
            unacknowledged: ledger.unacked.len(),
            tail_entries: backlog.entries,
            tail_bytes: backlog.bytes,
            have: ledger.ids.have(),
            vector_clock: ledger.clock.clone(),
            lamport_time: ledger.lamport_time,
            format_version: open_info.format,
            journal_bytes: size(journal + feed),
            snapshot_bytes: size(snapshot + sizes.scene + sizes.ids),
            history_bytes: size(sizes.history + sizes.base + reserve),
            recovered: open_info.has_crashed,
            beside_writer: open_info.is_beside_writer,
            behind_writer: open_info.is_behind_writer,
            checkpoint_error: engine.schedule.failure(),
            remote: ledger.sync.link.as_ref().map(|link| RemoteInfo {
                url: link.url.to_string(),
                to_send: link.to_send(ledger),
                to_take: link.to_take(),
                reached_at: link.reached_at,
                error: link.error.clone(),
            }),
            divergences: ledger.divergences(),
        }
    }
}
