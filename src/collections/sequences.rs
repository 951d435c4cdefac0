//! A set of sequence numbers, as a run-length encoded bitmap. Numbers without gaps take no room to
//! speak of, and numbers with gaps about a bit each.

use std::ops::RangeInclusive;

use imbl::OrdMap;
use smallvec::SmallVec;

/// Successive words of the bitmap that have the same bits. Word `n` starts at the number `64 * n`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Run {
    pub(crate) first: u64,
    pub(crate) last: u64,
    pub(crate) bits: u64,
}

impl Run {
    /// The runs that hold exactly the numbers from `first` to `last`.
    pub(crate) fn covering(first: u64, last: u64) -> impl Iterator<Item = Self> {
        let (head, tail) = (u64::MAX << (first % 64), u64::MAX >> (63 - last % 64));
        let (first, last) = (first / 64, last / 64);
        let word = |word, bits| Self { first: word, last: word, bits };
        let between = || Self { first: first + 1, last: last - 1, bits: u64::MAX };
        let start = word(first, if first == last { head & tail } else { head });
        let rest = [(first + 1 < last).then(between), (first < last).then(|| word(last, tail))];
        [start].into_iter().chain(rest.into_iter().flatten())
    }

    fn words(self) -> u64 {
        self.last - self.first + 1
    }

    fn ranges(self) -> impl Iterator<Item = (u64, u64)> {
        let is_full = self.bits == u64::MAX;
        let words = (self.first..=self.last).take_while(move |_| !is_full).flat_map(move |word| {
            let mut bits = self.bits;
            std::iter::from_fn(move || {
                let start = (bits != 0).then(|| bits.trailing_zeros())?;
                let end = start + (bits >> start).trailing_ones();
                bits &= u64::MAX.checked_shl(end).unwrap_or(0);
                Some((64 * word + u64::from(start), 64 * word + u64::from(end) - 1))
            })
        });
        words.chain(is_full.then_some((64 * self.first, 64 * self.last + 63)))
    }
}

/// The runs, keyed by their last word. None is empty, and adjacent ones have different bits.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sequences(OrdMap<u64, Run>);

impl Sequences {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn len(&self) -> u64 {
        self.runs().map(|run| run.words() * u64::from(run.bits.count_ones())).sum()
    }

    pub(crate) fn runs(&self) -> impl ExactSizeIterator<Item = Run> {
        self.0.values().copied()
    }

    /// The runs that overlap `words`, uncut and in order.
    fn runs_meeting(&self, words: RangeInclusive<u64>) -> impl Iterator<Item = Run> {
        let later = self.0.range(*words.start()..).map(|(_, run)| *run);
        later.take_while(move |run| run.first <= *words.end())
    }

    /// The runs that overlap `other`, cut to its words.
    fn runs_within(&self, other: Run) -> impl Iterator<Item = Run> {
        self.runs_meeting(other.first..=other.last).map(move |run| Run {
            first: run.first.max(other.first),
            last: run.last.min(other.last),
            bits: run.bits,
        })
    }

    pub(crate) fn contains(&self, number: u64) -> bool {
        let next = self.0.get_next(&(number / 64));
        next.is_some_and(|(_, run)| run.first <= number / 64 && run.bits >> (number % 64) & 1 == 1)
    }

    pub(crate) fn overlaps(&self, other: Run) -> bool {
        self.runs_within(other).any(|run| run.bits & other.bits != 0)
    }

    pub(crate) fn covers(&self, other: Run) -> bool {
        let covered = self.runs_within(other).take_while(|run| run.bits & other.bits == other.bits);
        covered.map(Run::words).sum::<u64>() == other.words()
    }

    pub(crate) fn highest(&self) -> Option<u64> {
        self.0.get_max().map(|(_, run)| 64 * run.last + u64::from(run.bits.ilog2()))
    }

    /// The first and the last number of each unbroken range, in order.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = (u64, u64)> {
        let mut pieces = self.runs().flat_map(Run::ranges).peekable();
        std::iter::from_fn(move || {
            let (first, mut last) = pieces.next()?;
            while let Some(next) = pieces.next_if(|next| next.0 == last + 1) {
                last = next.1;
            }
            Some((first, last))
        })
    }

    /// Changes the bits of the words from `first` to `last`.
    fn update(&mut self, first: u64, last: u64, change: impl Fn(u64) -> u64) {
        let old =
            SmallVec::<[Run; 4]>::from_iter(self.runs_meeting(first.saturating_sub(1)..=last + 1));
        let mut new = SmallVec::<[Run; 4]>::new();
        // The words from `start` to before `end`.
        let mut push = |start: u64, end: u64, bits: u64| match new.last_mut() {
            _ if start >= end || bits == 0 => {}
            Some(run) if run.last + 1 == start && run.bits == bits => run.last = end - 1,
            _ => new.push(Run { first: start, last: end - 1, bits }),
        };
        let (mut next, end) = (first, last + 1);
        for run in &old {
            push(run.first, first.min(run.last + 1), run.bits);
            push(next, run.first.min(end), change(0));
            push(run.first.max(first), end.min(run.last + 1), change(run.bits));
            push(run.first.max(end), run.last + 1, run.bits);
            next = next.max(run.last + 1);
        }
        push(next, end, change(0));
        for run in old.iter().filter(|run| new.binary_search_by_key(&run.last, |r| r.last).is_err())
        {
            self.0.remove(&run.last);
        }
        for run in new {
            if self.0.get(&run.last) != Some(&run) {
                self.0.insert(run.last, run);
            }
        }
    }

    pub(crate) fn insert(&mut self, run: Run) {
        self.update(run.first, run.last, |bits| bits | run.bits);
    }

    pub(crate) fn remove(&mut self, run: Run) {
        self.update(run.first, run.last, |bits| bits & !run.bits);
    }

    /// The cost follows the smaller of the two sets, or their overlap.
    pub(crate) fn remove_all(&mut self, other: &Self) {
        if other.0.len() <= self.0.len() {
            return other.runs().for_each(|run| self.remove(run));
        }
        let own = self.clone();
        own.runs().flat_map(|run| other.runs_within(run)).for_each(|run| self.remove(run));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_matches_a_plain_set_and_has_one_form() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let (mut set, mut plain) = (Sequences::default(), BTreeSet::new());
        for _ in 0..2000 {
            let first = rng.u64(1..700);
            let most = if rng.u8(..8) == 0 { 300 } else { 3 };
            let (last, mut other) = (first + rng.u64(..most), Sequences::default());
            let runs = || Run::covering(first, last);
            assert_eq!(
                runs().any(|run| set.overlaps(run)),
                (first..=last).any(|n| plain.contains(&n))
            );
            assert_eq!(
                runs().all(|run| set.covers(run)),
                (first..=last).all(|n| plain.contains(&n))
            );
            if rng.bool() {
                runs().for_each(|run| set.insert(run));
                plain.extend(first..=last);
            } else {
                runs().for_each(|run| other.insert(run));
                set.remove_all(&other);
                plain.retain(|n| !(first..=last).contains(n));
            }
            assert!(set.ranges().flat_map(|(first, last)| first..=last).eq(plain.iter().copied()));
            assert_eq!((set.len(), set.highest()), (plain.len() as u64, plain.last().copied()));
            assert_eq!(set.contains(first), plain.contains(&first));
            other = Sequences::default();
            set.ranges().flat_map(|(a, b)| Run::covering(a, b)).for_each(|run| other.insert(run));
            assert_eq!(other, set);
        }
    }

    #[test]
    fn every_second_number_takes_no_more_room_than_all() {
        let mut set = Sequences::default();
        (1..50_000).flat_map(|n| Run::covering(2 * n, 2 * n)).for_each(|run| set.insert(run));
        assert_eq!((set.len(), set.runs().len()), (49_999, 3));
    }
}
