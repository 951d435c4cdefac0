//! The map behind objects, clocks, properties, children and nodes, and the changes between two.

use std::fmt;
use std::sync::Arc;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::ranked::Ranked;
use super::sorted_list::{self, SortedList, Weighed};
use super::{SharedMap, Str};

/// Up to this many entries, a scan beats a hash and a copy beats sharing.
const FEW: usize = 16;

/// Keeps insertion order, as a Python dict does. Changing a clone costs O(log n).
#[derive(Clone)]
pub(crate) enum OrderedMap<V: Clone> {
    Few(SmallVec<[(Str, V); 1]>),
    Many(Arc<Many<V>>),
}

/// A large map. Ranks give the order, and leave room for entries between.
#[derive(Clone)]
pub(crate) struct Many<V: Clone> {
    ranks: SharedMap<Str, u64>,
    slots: SortedList<Ranked<(Str, V)>>,
}

impl<V> Weighed for (Str, V) {}

impl<V: Clone> Many<V> {
    fn push(&mut self, entry: (Str, V)) {
        self.insert_at(self.slots.len(), entry);
    }

    fn insert_at(&mut self, index: usize, entry: (Str, V)) {
        self.slots
            .insert_at(index, entry, |rank, (key, _)| _ = self.ranks.insert(key.clone(), rank));
    }
}

impl<V: Clone> Default for OrderedMap<V> {
    fn default() -> Self {
        Self::Few(SmallVec::new())
    }
}

impl<V: Clone> OrderedMap<V> {
    /// Makes room for a few entries at most, so `count` need not be trusted.
    #[inline]
    pub(crate) fn with_capacity(count: usize) -> Self {
        Self::Few(SmallVec::with_capacity(count.min(FEW)))
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Few(few) => few.len(),
            Self::Many(many) => many.slots.len(),
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&V> {
        match self {
            Self::Few(few) => few.iter().find(|(k, _)| k == key).map(|(_, v)| v),
            Self::Many(many) => Some(&many.slots.get(many.ranks.get(key)?)?.item.1),
        }
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut V> {
        match self {
            Self::Few(few) => few.iter_mut().find(|(k, _)| k == key).map(|(_, v)| v),
            Self::Many(many) => {
                let rank = *many.ranks.get(key)?;
                Some(&mut Arc::make_mut(many).slots.get_mut(&rank)?.item.1)
            }
        }
    }

    /// A key that is already present keeps its place.
    pub(crate) fn insert(&mut self, key: Str, value: V) {
        if let Some(current) = self.get_mut(&key) {
            *current = value;
            return;
        }
        match self {
            Self::Few(few) if few.len() < FEW => few.push((key, value)),
            Self::Few(few) => {
                let mut many = Many { ranks: SharedMap::default(), slots: SortedList::default() };
                few.drain(..).chain([(key, value)]).for_each(|entry| many.push(entry));
                *self = Self::Many(Arc::new(many));
            }
            Self::Many(many) => Arc::make_mut(many).push((key, value)),
        }
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<V> {
        match self {
            Self::Few(few) => Some(few.remove(few.iter().position(|(k, _)| k == key)?).1),
            Self::Many(many) => {
                let many = Arc::make_mut(many);
                Some(many.slots.remove(&many.ranks.remove(key)?)?.item.1)
            }
        }
    }

    fn nth(&self, index: usize) -> Option<&(Str, V)> {
        match self {
            Self::Few(few) => few.get(index),
            Self::Many(many) => many.slots.nth(index).map(|slot| &slot.item),
        }
    }

    /// Moves `key`, if it is present, to `index`. An index past the end means last.
    pub(crate) fn move_to(&mut self, key: &Str, index: usize) {
        let index = index.min(self.len().saturating_sub(1));
        if self.nth(index).is_some_and(|(there, _)| there == key) {
            return;
        }
        let Some(entry) = self.remove(key).map(|value| (key.clone(), value)) else { return };
        match self {
            Self::Few(few) => few.insert(index, entry),
            Self::Many(many) => Arc::make_mut(many).insert_at(index, entry),
        }
    }

    /// Moves the last entry before those that `is_later` accepts, which must be the last others.
    pub(crate) fn sort_last(&mut self, is_later: impl Fn(&V) -> bool) {
        if let Some(key) = self.nth(self.len().saturating_sub(1)).map(|(key, _)| key.clone()) {
            self.sort_key(&key, |_, value| Some(!is_later(value)));
        }
    }

    /// Moves `key` to just after the entries that `is_earlier` accepts, which must be the first
    /// others. `None`, with the key last, if it cannot tell.
    pub(crate) fn sort_key(
        &mut self,
        key: &Str,
        is_earlier: impl Fn(&Str, &V) -> Option<bool>,
    ) -> Option<()> {
        self.move_to(key, usize::MAX);
        let (mut low, mut high) = (0, self.len().saturating_sub(1));
        while low < high {
            let middle = low.midpoint(high);
            match self.nth(middle).and_then(|(other, value)| is_earlier(other, value))? {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        self.move_to(key, low);
        Some(())
    }

    pub(crate) fn iter(&self) -> Iter<'_, V> {
        match self {
            Self::Few(few) => Iter::Few(few.iter()),
            Self::Many(many) => Iter::Many(many.slots.iter()),
        }
    }

    /// Whether both have the same keys, in any order, with values that `same` accepts.
    pub(crate) fn matches(&self, other: &Self, same: impl Fn(&V, &V) -> bool) -> bool {
        self.len() == other.len()
            && self.iter().all(|(key, a)| other.get(key).is_some_and(|b| same(a, b)))
    }

    /// What turns `old` into this map. It skips what they share, so the cost follows what differs.
    pub(crate) fn changes_from<'a>(
        &'a self,
        old: &'a Self,
        same: impl Fn(&V, &V) -> bool,
    ) -> Changes<'a, V> {
        let mut changes = Changes { removed: Vec::new(), put: Vec::new(), places: Vec::new() };
        let (mut olds, mut news, mut index) = (old.iter(), self.iter(), 0);
        // The keys that have been dealt with on one side, and are still to come on the other.
        let mut moved = HashSet::default();
        let (mut before, mut after) = (None, None);
        loop {
            if before.is_none() && after.is_none() {
                index += olds.skip_shared(&mut news);
            }
            (before, after) = (before.or_else(|| olds.next()), after.or_else(|| news.next()));
            let removes = match (before, after) {
                (None, None) => break,
                (Some((key, old)), Some((next, new))) if key == next => {
                    if !same(old, new) {
                        changes.put.push(Put { key, old: Some(old), new });
                    }
                    (before, after, index) = (None, None, index + 1);
                    continue;
                }
                (Some((key, _)), Some((next, _))) => {
                    let is_new = || old.get(next).is_none() || moved.contains(next);
                    self.get(key).is_none()
                        || moved.contains(key)
                        || !(is_new() || self.has_stayed(old, key))
                }
                (before, _) => before.is_some(),
            };
            if let Some((key, _)) = before.take_if(|_| removes) {
                moved.extend(self.get(key).map(|_| key));
                changes.removed.push(key.clone());
            } else if let Some((key, new)) = after.take() {
                moved.extend(old.get(key).map(|_| key));
                changes.put.push(Put { key, old: None, new });
                changes.places.extend(before.map(|_| (key.clone(), index)));
                index += 1;
            }
        }
        changes
    }

    /// Whether `key` has not been moved between two versions of one map.
    fn has_stayed(&self, other: &Self, key: &str) -> bool {
        matches!((self, other), (Self::Many(a), Self::Many(b)) if a.ranks.get(key) == b.ranks.get(key))
    }
}

/// What turns one map into another: remove, put (a new key goes last), then move each of `places`.
pub(crate) struct Changes<'a, V> {
    /// A key that has moved is removed, and put again.
    pub(crate) removed: Vec<Str>,
    pub(crate) put: Vec<Put<'a, V>>,
    pub(crate) places: Places,
}

/// The new keys that do not belong last, each with its index.
pub(crate) type Places = Vec<(Str, usize)>;

pub(crate) struct Put<'a, V> {
    pub(crate) key: &'a Str,
    /// The value that it replaces.
    pub(crate) old: Option<&'a V>,
    pub(crate) new: &'a V,
}

impl<V> Changes<'_, V> {
    pub(crate) fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.put.is_empty()
    }
}

pub(crate) enum Iter<'a, V: Clone> {
    Few(std::slice::Iter<'a, (Str, V)>),
    Many(sorted_list::Iter<'a, Ranked<(Str, V)>>),
}

impl<V: Clone> Iter<'_, V> {
    /// Passes over entries that come next in both and that they share. Returns how many.
    fn skip_shared(&mut self, other: &mut Self) -> usize {
        if let (Self::Many(a), Self::Many(b)) = (self, other) { a.skip_shared(b) } else { 0 }
    }
}

impl<'a, V: Clone> Iterator for Iter<'a, V> {
    type Item = (&'a Str, &'a V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, value) = match self {
            Self::Few(few) => few.next()?,
            Self::Many(many) => &many.next()?.item,
        };
        Some((key, value))
    }
}

impl<V: Clone> FromIterator<(Str, V)> for OrderedMap<V> {
    fn from_iter<I: IntoIterator<Item = (Str, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        for (key, value) in entries {
            map.insert(key, value);
        }
        map
    }
}

impl<V: Clone + PartialEq> PartialEq for OrderedMap<V> {
    fn eq(&self, other: &Self) -> bool {
        let (Self::Many(_), Self::Many(_)) = (self, other) else {
            return self.matches(other, V::eq);
        };
        // A key that has only moved is among those put.
        self.len() == other.len()
            && self.changes_from(other, V::eq).put.iter().all(|put| {
                put.old.is_none() && other.get(put.key).is_some_and(|old| old == put.new)
            })
    }
}

impl<V: Clone + Eq> Eq for OrderedMap<V> {}

impl<V: Clone + fmt::Debug> fmt::Debug for OrderedMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_matches_a_list_and_its_changes_are_few_and_lead_to_it() {
        let mut rng = fastrand::Rng::with_seed(2);
        for size in [12, 40, 3000] {
            let (mut map, mut model) = (OrderedMap::default(), Vec::<(Str, u8)>::new());
            let (mut all_edits, mut all_puts) = (0, 0);
            for round in 0..400 {
                let (old, edits) = (map.clone(), rng.usize(..30));
                for _ in 0..edits {
                    let (key, value) = (Str::new(rng.usize(..size).to_string()), rng.u8(..));
                    let found = model.iter().position(|(other, _)| *other == key);
                    found.map(|index| model.remove(index));
                    if rng.u8(..4) == 0 {
                        assert_eq!(map.remove(&key).is_some(), found.is_some());
                        continue;
                    }
                    // Many go into one gap, until the ranks there run out.
                    let index = [1, rng.usize(..size), usize::MAX][rng.usize(..3)];
                    map.insert(key.clone(), value);
                    map.move_to(&key, index);
                    model.insert(index.min(model.len()), (key, value));
                }
                assert!(map.iter().eq(model.iter().map(|(key, value)| (key, value))));

                let (changes, mut patched) = (map.changes_from(&old, u8::eq), old.clone());
                changes.removed.iter().for_each(|key| _ = patched.remove(key));
                changes.put.iter().for_each(|put| patched.insert(put.key.clone(), *put.new));
                changes.places.iter().for_each(|(key, index)| patched.move_to(key, *index));
                assert!(patched.iter().eq(map.iter()), "in round {round} of {size}");
                assert_eq!(map == old, map.matches(&old, u8::eq));
                (all_edits, all_puts) = (all_edits + edits, all_puts + changes.put.len());
            }
            assert!(
                all_puts <= 2 * all_edits,
                "{all_puts} puts for {all_edits} edits among {size}"
            );
        }
    }
}
