//! A list in any order, as a sorted list of ranks that leave room between them.

use super::sorted_list::{Keyed, SortedList, Weighed};

/// The room between the ranks of two items that were put last one after the other.
const RANK_STEP: u64 = 1 << 28;

/// An item whose place is given by a rank. Unlike an index, a rank outlasts changes to other items.
#[derive(Clone)]
pub(crate) struct Ranked<T> {
    pub(crate) rank: u64,
    pub(crate) item: T,
}

impl<T: Weighed> Weighed for Ranked<T> {
    fn weight(&self) -> u64 {
        self.item.weight()
    }
}

impl<T: Clone + Weighed> Keyed for Ranked<T> {
    type Key = u64;

    fn key(&self) -> &u64 {
        &self.rank
    }
}

impl<T: Clone + Weighed> SortedList<Ranked<T>> {
    /// The ranks just outside the items from `start` up to `end`.
    fn bounds(&self, start: usize, end: usize) -> (u64, u64) {
        let before = start.checked_sub(1).and_then(|index| self.nth(index));
        (before.map_or(0, |slot| slot.rank), self.nth(end).map_or(u64::MAX, |slot| slot.rank))
    }

    /// Tells `ranked` of each item that gets a rank. Where there is no room, the neighbours get new
    /// ones. The more of them, the more room they must have, which keeps the cost at O(log n) on average.
    pub(crate) fn insert_at(&mut self, index: usize, item: T, mut ranked: impl FnMut(u64, &T)) {
        let mut put = |list: &mut Self, rank, item| {
            ranked(rank, &item);
            list.insert(Ranked { rank, item });
        };
        let (len, mut reach) = (self.len(), 0);
        if index == len
            && let Some(rank) =
                self.last().map_or(u64::MAX / 4, |it| it.rank).checked_add(RANK_STEP)
        {
            return put(self, rank, item);
        }
        let (start, end, low, step) = loop {
            let (start, end) = (index.saturating_sub(reach), len.min(index + reach));
            let ((low, high), count) = (self.bounds(start, end), (end - start + 1) as u64);
            let step = (high - low) / (count + 1);
            if step >= count || end - start == len {
                break (start, end, low, step);
            }
            reach = 2 * reach + 1;
        };
        let ranks = Vec::from_iter(self.range(start..end).map(|slot| slot.rank));
        let mut items =
            Vec::from_iter(ranks.iter().filter_map(|rank| Some(self.remove(rank)?.item)));
        items.insert(index - start, item);
        (1..).zip(items).for_each(|(count, item)| put(self, low + count * step, item));
    }
}
