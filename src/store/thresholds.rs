//! The sizes at which a store changes from one way of working to another. None changes a result.

use crate::order::window::LONGEST_MARGIN;

/// The simulator uses small thresholds, so that a few messages take every path.
pub(crate) struct Thresholds {
    /// A rewind is short if it replays at most this many bytes, or as many as the commit has.
    pub(crate) short_rewind: u64,
    /// A replay runs under the writer's lock up to this many bytes, or four times the commit's.
    pub(crate) quick_replay: u64,
    /// About how many times as long it takes to splice a message in as to replay it.
    pub(crate) splice_cost: u64,
    /// A batch of a stream ends at this many messages.
    pub(crate) stream_batch: usize,
    /// How many entries `Sorted` holds before it drops the blocks that are due last. Entries of
    /// writers with independent clocks share blocks but sort far apart, and would fill memory.
    pub(crate) sorted_entries: usize,
    /// How many late entries are put into an archived graph at a time.
    pub(crate) late_entry_batch: usize,
    /// A diff of positions that are further apart than this seeks to each of them.
    pub(crate) diff_distance: u64,
    /// In a scene with fewer nodes than this, a seek is as quick as a search for a few of them.
    pub(crate) diff_nodes: usize,
    /// What a seek reads for each node: an archived graph, and up to four times its bytes of
    /// entries.
    pub(crate) seek_bytes_per_node: u64,
    /// In playback, a replay of more bytes than this is worth avoiding.
    pub(crate) playback_replay: u64,
    /// Playback builds a `WriteIndex` after this many long replays, and then after each doubling.
    pub(crate) replays_before_index: u64,
    /// The bytes of entries that playback keeps for its window. Past that, a seek makes a new one.
    pub(crate) playback_kept: u64,
    /// A remote's snapshot leaves this many bytes of messages unfolded, for slightly late ones.
    #[cfg_attr(not(feature = "sync"), expect(dead_code))]
    pub(crate) snapshot_margin: u64,
}

impl Thresholds {
    pub(crate) const DEFAULT: &Self = &Self {
        short_rewind: 8 << 10,
        quick_replay: 256 << 10,
        splice_cost: 8,
        stream_batch: 16_384,
        sorted_entries: 1 << 15,
        late_entry_batch: 4096,
        diff_distance: 4096,
        diff_nodes: 1000,
        seek_bytes_per_node: 64,
        playback_replay: 4 << 10,
        replays_before_index: 4,
        playback_kept: LONGEST_MARGIN,
        snapshot_margin: 1 << 20,
    };
}
