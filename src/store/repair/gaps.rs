//! Gaps: runs of positions that no readable entry has. Every list here is in ascending order.

use std::ops::RangeInclusive;

/// The positions up to `last` that `taken`, which ascends, leaves out.
pub(super) fn gaps(taken: impl Iterator<Item = u64>, last: u64) -> Vec<RangeInclusive<u64>> {
    let mut next = 1;
    let taken = taken.take_while(|position| *position <= last).chain([last + 1]);
    let gaps = taken.map(|position| std::mem::replace(&mut next, position + 1)..=position - 1);
    gaps.filter(|gap| !gap.is_empty()).collect()
}

/// The last `count` positions of `gaps`.
pub(super) fn last_of(gaps: &[RangeInclusive<u64>], mut count: u64) -> Vec<RangeInclusive<u64>> {
    let last = gaps.iter().rev().map(|gap| {
        let taken = count.min(gap.end() - gap.start() + 1);
        count -= taken;
        gap.end() + 1 - taken..=*gap.end()
    });
    let mut last: Vec<_> = last.filter(|gap| !gap.is_empty()).collect();
    last.reverse();
    last
}

pub(super) fn size_of(gaps: &[RangeInclusive<u64>]) -> u64 {
    gaps.iter().map(|gap| gap.end() - gap.start() + 1).sum()
}

/// Merges `gaps` and `positions`, which must not overlap, into runs.
pub(super) fn joined(
    gaps: Vec<RangeInclusive<u64>>,
    positions: &[u64],
) -> Vec<RangeInclusive<u64>> {
    let mut all = Vec::from_iter(gaps.into_iter().chain(positions.iter().map(|at| *at..=*at)));
    all.sort_by_key(|gap| *gap.start());
    let runs = all.chunk_by(|a, b| a.end() + 1 == *b.start());
    runs.map(|run| *run[0].start()..=*run[run.len() - 1].end()).collect()
}

/// Maps an old position to the new one, once the `lost` positions are taken out.
pub(super) fn renumbering(lost: &[RangeInclusive<u64>]) -> impl Fn(u64) -> u64 + use<> {
    let mut total = 0;
    let with_total = |gap: &RangeInclusive<u64>| {
        total += gap.end() - gap.start() + 1;
        (gap.clone(), total)
    };
    let totals = Vec::from_iter(lost.iter().map(with_total));
    move |position| {
        let begun = &totals[..totals.partition_point(|(gap, _)| *gap.start() <= position)];
        begun.last().map_or(position, |(gap, total)| position.max(*gap.end()) - total)
    }
}
