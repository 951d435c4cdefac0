//! A list of messages in the message order, in which those on a few nodes are quick to find.

use std::hash::BuildHasher;
use std::ops::Range;

use super::fold::Effect;
use crate::collections::Str;
use crate::collections::sorted_list::{Keyed, SortedList, Weighed};
use crate::message::{Message, SortKey};

/// A message, with the fields that a scan reads so that it need not follow the pointer.
#[derive(Clone)]
struct Item {
    message: Message,
    size: u32,
    effect: Effect,
    /// The hash of the one node that its operations are on; `None` if there are several.
    node: Option<u16>,
}

impl Weighed for Item {
    fn weight(&self) -> u64 {
        self.size.into()
    }
}

impl Keyed for Item {
    type Key = SortKey;

    #[inline]
    fn key(&self) -> &SortKey {
        self.message.key()
    }
}

fn key_hash(key: &str) -> u16 {
    (foldhash::fast::FixedState::default().hash_one(key) >> 48) as u16
}

/// A bitmap of key hashes. It accepts the messages on the given nodes, and a few others.
pub(super) struct NodeFilter(Vec<u64>);

impl NodeFilter {
    pub(super) fn new<'a>(keys: impl Iterator<Item = &'a Str>) -> Self {
        let mut bits = vec![0; 1 << 10];
        keys.map(|key| usize::from(key_hash(key))).for_each(|at| bits[at / 64] |= 1 << (at % 64));
        Self(bits)
    }

    #[inline]
    fn accepts(&self, item: &Item) -> bool {
        item.node.map(usize::from).is_none_or(|at| self.0[at / 64] & (1 << (at % 64)) != 0)
    }
}

/// Clones share structure.
#[derive(Clone, Default)]
pub(super) struct SortedMessages {
    items: SortedList<Item>,
}

impl SortedMessages {
    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    pub(super) fn get(&self, key: &SortKey) -> Option<&Message> {
        self.items.get(key).map(|item| &item.message)
    }

    pub(super) fn last_key(&self) -> Option<&SortKey> {
        self.items.last().map(Item::key)
    }

    pub(super) fn insert(&mut self, message: Message, effect: Effect) {
        let ops = message.ops();
        let only = ops.first().filter(|first| ops[1..].iter().all(|op| op.key == first.key));
        let (node, size) = (only.map(|op| key_hash(&op.key)), message.size() as u32);
        self.items.insert(Item { message, size, effect, node });
    }

    pub(super) fn remove(&mut self, key: &SortKey) {
        self.items.remove(key);
    }

    /// How many sort before `key`.
    pub(super) fn before(&self, key: &SortKey) -> usize {
        self.items.index_of(key)
    }

    /// How many sort up to `cut`.
    pub(super) fn up_to(&self, cut: Option<&SortKey>) -> usize {
        cut.map_or(0, |cut| self.before(cut) + usize::from(self.get(cut).is_some()))
    }

    pub(super) fn after(&self, cut: Option<&SortKey>) -> Self {
        Self { items: self.items.slice(self.up_to(cut)..self.len()) }
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.items.iter().map(|item| &item.message)
    }

    pub(super) fn range(&self, indexes: Range<usize>) -> impl Iterator<Item = (&Message, Effect)> {
        self.items.range(indexes).map(|item| (&item.message, item.effect))
    }

    pub(super) fn filtered(
        &self,
        indexes: Range<usize>,
        filter: &NodeFilter,
    ) -> impl Iterator<Item = (&Message, Effect)> {
        self.items.range(indexes).filter(|it| filter.accepts(it)).map(|it| (&it.message, it.effect))
    }

    pub(super) fn weight(&self) -> u64 {
        self.items.weight()
    }

    pub(super) fn weight_from(&self, key: &SortKey) -> u64 {
        self.items.weight() - self.items.weight_before(key)
    }

    pub(super) fn weight_of(&self, indexes: Range<usize>) -> u64 {
        self.items.range(indexes).map(Item::weight).sum()
    }
}
