//! Counts the situations that seeds reach, since a simulation proves nothing about the others.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::cut::Judged;
use crate::platform::locks::Mutex;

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

    fn lacking<'a>(&self, situations: &[&'a str]) -> Vec<&'a str> {
        let counts = self.0.lock();
        situations.iter().copied().filter(|name| !counts.contains_key(name)).collect()
    }
}

/// Runs every seed, and fails if any does, or if they miss one of `situations`. Any change to the code
/// changes what a seed reaches, so up to five times as many may be tried for that.
pub(super) fn run_seeds(seeds: Range<u64>, situations: &[&str], run: fn(u64, &Reached) -> Judged) {
    let (reached, spare) =
        (Reached::default(), seeds.end..seeds.end + 4 * (seeds.end - seeds.start));
    let seeds = seeds.chain(spare.take_while(|_| !reached.lacking(situations).is_empty()));
    let fault = |seed| run(seed, &reached).err().map(|fault| println!("seed {seed}: {fault}"));
    let faults = seeds.filter_map(fault).take(10).count();
    println!("{:#?}", *reached.0.lock());
    assert_eq!(faults, 0, "some seeds have failed");
    assert_eq!(reached.lacking(situations), [""; 0], "no seed reaches these");
}

/// Those of a long run.
pub(super) fn many_seeds(usual_count: u64) -> Range<u64> {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let first = setting("SCENELOG_SEED", 1000);
    first..first + setting("SCENELOG_SEEDS", usual_count)
}
