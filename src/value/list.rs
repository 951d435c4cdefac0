//! The form that a long array takes once it is edited. Each edit costs O(log n) an item.

use std::hash::BuildHasher;

use imbl::OrdSet;

use super::{Equivalent, Value};
use crate::collections::ranked::Ranked;
use crate::collections::sorted_list::{SortedList, Weighed};

/// A scan that ends within this many items costs no more than a look-up.
const SHORT_SCAN: usize = 32;
/// An index takes about as long to build as this many whole scans.
const SCANS_FOR_INDEX: usize = 8;

/// Items are *like* one another if they are [`equivalent`](Value::equivalent). Clones share both the
/// items and the index.
#[derive(Clone, Default)]
pub(super) struct List {
    slots: Slots,
    /// This takes nearly as much memory as the items, so only a union or long scans build it.
    index: Option<Index>,
    /// How many items long scans have read.
    scanned: usize,
}

type Slots = SortedList<Ranked<Value>>;

impl Weighed for Value {}

/// Returns the item's rank.
fn append(slots: &mut Slots, item: Value) -> u64 {
    let rank = slots.last().map_or(0, |last| last.rank + 1);
    slots.insert(Ranked { rank, item });
    rank
}

/// An item's hash and its rank. In this order, the first of like items comes first.
type Entry = (u64, u64);

#[derive(Clone, Default)]
struct Index {
    hasher: foldhash::quality::RandomState,
    entries: OrdSet<Entry>,
    /// The entries that had a like item before them when they were added. That may have gone since.
    repeats: OrdSet<Entry>,
}

impl Index {
    fn of(slots: &Slots) -> Self {
        let mut index = Self::default();
        slots.iter().for_each(|slot| index.add(slots, &slot.item, slot.rank));
        index
    }

    fn hash(&self, item: &Value) -> u64 {
        self.hasher.hash_one(Equivalent(item))
    }

    /// The first item that is like `item`, whose hash is `hash`.
    fn find(&self, slots: &Slots, item: &Value, hash: u64) -> Option<Entry> {
        let mut from = (hash, 0);
        loop {
            let &(_, rank) = self.entries.get_next(&from).filter(|entry| entry.0 == hash)?;
            if slots.get(&rank)?.item.equivalent(item) {
                return Some((hash, rank));
            }
            from = (hash, rank + 1);
        }
    }

    fn add(&mut self, slots: &Slots, item: &Value, rank: u64) {
        let hash = self.hash(item);
        if self.find(slots, item, hash).is_some() {
            self.repeats.insert((hash, rank));
        }
        self.entries.insert((hash, rank));
    }
}

impl List {
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn get(&self, position: usize) -> Option<&Value> {
        self.slots.nth(position).map(|slot| &slot.item)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Value> {
        self.slots.iter().map(|slot| &slot.item)
    }

    pub(super) fn is_indexed(&self) -> bool {
        self.index.is_some()
    }

    /// Whether the index shows that no item is like `item`.
    pub(super) fn is_known_to_lack(&self, item: &Value) -> bool {
        let lacks = |index: &Index| index.find(&self.slots, item, index.hash(item)).is_none();
        self.index.as_ref().is_some_and(lacks)
    }

    pub(super) fn push(&mut self, item: Value) {
        match &mut self.index {
            Some(index) => {
                let rank = append(&mut self.slots, item.clone());
                index.add(&self.slots, &item, rank);
            }
            None => _ = append(&mut self.slots, item),
        }
    }

    /// Removes the first item that is like `item`.
    pub(super) fn remove(&mut self, item: &Value) {
        let Some(index) = &mut self.index else { return self.remove_by_scan(item) };
        if let Some(entry @ (_, rank)) = index.find(&self.slots, item, index.hash(item)) {
            index.entries.remove(&entry);
            index.repeats.remove(&entry);
            self.slots.remove(&rank);
        }
    }

    fn remove_by_scan(&mut self, item: &Value) {
        let found = self.slots.iter().enumerate().find(|(_, slot)| slot.item.equivalent(item));
        let scanned = found.map_or(self.len(), |(position, _)| position);
        if let Some(rank) = found.map(|(_, slot)| slot.rank) {
            self.slots.remove(&rank);
        }
        if scanned > SHORT_SCAN {
            self.scanned += scanned;
            if self.scanned / SCANS_FOR_INDEX > self.len() {
                self.index = Some(Index::of(&self.slots));
            }
        }
    }

    /// Keeps the first of each set of like items, among its own and then `added`.
    pub(super) fn union(&mut self, added: impl Iterator<Item = Value>) {
        let slots = &mut self.slots;
        let index = self.index.get_or_insert_with(|| Index::of(slots));
        for entry @ (hash, rank) in std::mem::take(&mut index.repeats) {
            if slots.get(&rank).and_then(|slot| index.find(slots, &slot.item, hash)) != Some(entry)
            {
                index.entries.remove(&entry);
                slots.remove(&rank);
            }
        }
        for item in added {
            let hash = index.hash(&item);
            if index.find(slots, &item, hash).is_none() {
                index.entries.insert((hash, append(slots, item)));
            }
        }
    }
}

impl FromIterator<Value> for List {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        let mut list = Self::default();
        items.into_iter().for_each(|item| list.push(item));
        list
    }
}

impl PartialEq for List {
    /// A removal shifts all that follows it, so two versions mostly differ where they stop sharing.
    fn eq(&self, other: &Self) -> bool {
        let (mut ours, mut theirs) = (self.slots.iter(), other.slots.iter());
        let mut pairs = std::iter::from_fn(|| {
            ours.skip_shared(&mut theirs);
            ours.next().zip(theirs.next())
        });
        self.len() == other.len() && pairs.all(|(ours, theirs)| ours.item == theirs.item)
    }
}
