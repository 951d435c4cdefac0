//! What a prune must do. Which entries it may hold back is its own affair, so the model
//! learns that from a trial on a copy, and then holds the outcome to the promise.

use super::cut::{STORE, options};
use super::machine::disk::SimulatedDisk;
use super::model::Model;
use crate::{Message, PruneStop, Retention};

/// Folds in `model` what the store on `disk` would, if it kept the last `keep` arrivals.
pub(super) fn prune(model: &mut Model, keep: usize, disk: &SimulatedDisk) {
    let retention = Retention::entries(keep as u64).fold_unacknowledged();
    let copy = SimulatedDisk::new(disk.medium(), 0);
    let trial = options(&copy).open(STORE).unwrap();
    let unstored = model.entries.iter().filter(|entry| entry.position > trial.position());
    trial.append_batch(Vec::from_iter(unstored.map(|entry| entry.message.clone()))).unwrap();
    let report = trial.prune(retention).unwrap();
    let left = Vec::from_iter(trial.entries(..).map(|entry| entry.unwrap().message));
    let base = trial.base().unwrap().graph;
    copy.unplug();

    let before = model.clone();
    let goes = |message: &Message| left.iter().all(|stays| stays.id() != message.id());
    assert!(base == model.graph_of(goes), "the base is not what was folded");
    model.fold(base, goes);

    let (older, kept) = before.entries.split_at(before.entries.len().saturating_sub(keep));
    assert!(kept.iter().all(|entry| !goes(&entry.message)), "an entry that was to stay is gone");
    let held_back = match report.stopped_by {
        Some(PruneStop::HeldBack { entries, .. }) => entries as usize,
        _ => 0,
    };
    assert_eq!(left.len(), kept.len() + held_back, "it keeps more than it says");
    let last_older = older.last().map_or(0, |entry| entry.position);
    assert!(model.earliest <= before.earliest.max(last_older), "a kept entry has lost its scene");
    for position in model.some_positions(4).into_iter().chain([model.position()]) {
        assert!(model.graph_at(position) == before.graph_at(position), "{position} has changed");
    }
}
