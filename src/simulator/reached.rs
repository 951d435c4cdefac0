//! Counts the situations that seeds reach, since a simulation proves nothing about the others.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::cut::Judged;
use crate::sync::Mutex;

/// Clones share their counts.
#[derive(Clone, Default)]
pub(super) struct Reached(Arc<Mutex<BTreeMap<&'static str, u64>>>);

impl Reached {
    pub(super) fn note(&self, situation: &'static str) {
        *self.0.lock().entry(situation).or_default() += 1;
    }

    pub(super) fn note_if(&self, is_so: bool, situation: &'static str) {
        if is_so {
            self.note(situation);
        }
    }

    /// Runs every seed, and fails if any does.
    pub(super) fn by(seeds: Range<u64>, run: impl Fn(u64, &Self) -> Judged) -> Self {
        let reached = Self::default();
        let fault = |seed| run(seed, &reached).err().map(|fault| format!("seed {seed}: {fault}"));
        let faults =
            Vec::from_iter(seeds.filter_map(fault).inspect(|fault| println!("{fault}")).take(10));
        println!("{:#?}", *reached.0.lock());
        assert!(faults.is_empty(), "{} seeds have failed", faults.len());
        reached
    }

    #[track_caller]
    pub(super) fn assert_has(&self, situations: &[&str]) {
        let counts = self.0.lock();
        let missed = Vec::from_iter(situations.iter().filter(|name| !counts.contains_key(*name)));
        assert!(missed.is_empty(), "no seed reaches {missed:?}");
    }
}

/// Those of a long run.
pub(super) fn many_seeds(usual_count: u64) -> Range<u64> {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let first = setting("SCENELOG_SEED", 1000);
    first..first + setting("SCENELOG_SEEDS", usual_count)
}
