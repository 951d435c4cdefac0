//! The sizes and times at which a sync changes from one way of working to another. None changes a result.

use std::time::Duration;

/// The simulator gives a remote small ones, so that a few messages take every path.
pub(crate) struct SyncThresholds {
    /// A log object holds up to this many bytes of messages itself. More go ahead of it as batches.
    pub(crate) inline_bytes: u64,
    /// A batch ends at this many bytes of messages, with their blobs.
    pub(crate) batch_bytes: u64,
    /// The least and the most at which an upload ends, in the same measure.
    pub(crate) upload_bytes: (u64, u64),
    /// Past this many bytes of new messages, the rest of the log goes into the store as it is read.
    pub(crate) inbox_bytes: u64,
    /// The bytes of messages between snapshots, unless four times the scene is more.
    pub(crate) snapshot_interval: u64,
    /// A create gets at least this long before the replica looks whether another has won the race.
    pub(crate) slow_create: Duration,
    /// After this many lost races in a row, a replica takes the log for contended.
    pub(crate) contended_losses: u32,
    /// The least and the most for the unit of time in which a replica waits for its upload to be carried.
    pub(crate) pending_wait: (Duration, Duration),
    /// Without contention, one write in this many lists the pending uploads. A list costs as much as a write.
    pub(crate) list_pending_every: u64,
}

impl SyncThresholds {
    pub(super) const DEFAULT: &Self = &Self {
        inline_bytes: 256 << 10,
        batch_bytes: 4 << 20,
        upload_bytes: (512 << 10, 128 << 20),
        inbox_bytes: 4 << 20,
        snapshot_interval: 16 << 20,
        slow_create: Duration::from_millis(40),
        contended_losses: 2,
        pending_wait: (Duration::from_millis(120), Duration::from_secs(1)),
        list_pending_every: 8,
    };
}
