//! Counts what has no topic of its own, so that each kind gets one warning.

use std::collections::BTreeMap;

/// In characters, since a key may have any length.
const LONGEST_EXAMPLE: usize = 200;

/// For each kind, how many there are, and the first.
#[derive(Default)]
pub(super) struct Omissions(BTreeMap<&'static str, (u64, String)>);

impl Omissions {
    /// `kind` continues the word "some".
    pub(super) fn add(&mut self, kind: &'static str, node: &str, detail: &str) {
        let short = |text: &str| String::from_iter(text.chars().take(LONGEST_EXAMPLE));
        let first = || (0, format!("{:?} of node {:?}", short(detail), short(node)));
        self.0.entry(kind).or_insert_with(first).0 += 1;
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(kind, (count, first))| format!("some {kind} ({count}), first {first}"))
    }
}
