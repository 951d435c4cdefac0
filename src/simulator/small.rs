//! Thresholds that are small enough for a few messages to take every path.

use crate::storage::io::Folder;
use crate::store::repair::verify;
use crate::store::thresholds::Thresholds;
use crate::{Options, Result, Store, Verified};

pub(crate) const SMALL: &Thresholds = &Thresholds {
    short_rewind: 1 << 8,
    quick_replay: 2 << 10,
    splice_cost: 1,
    stream_batch: 8,
    sorted_entries: 8,
    late_entry_batch: 16,
    diff_distance: 8,
    diff_nodes: 1,
    seek_bytes_per_node: 4096,
    playback_replay: 1 << 8,
    replays_before_index: 1,
    playback_kept: 8 << 10,
    snapshot_margin: 1 << 10,
};

pub(crate) fn in_memory() -> Store {
    Options { thresholds: SMALL, ..Options::new() }.in_memory().unwrap()
}

pub(crate) fn verify(folder: &Folder) -> Result<Verified> {
    verify::verify(folder, SMALL)
}
