//! A sorted list whose clones share structure.
//!
//! It is a B-tree that counts and weighs its items, so it finds one by key, index or weight, and two
//! versions can be compared without visiting what they share. imbl's collections each do only part of that.

use std::ops::Range;
use std::sync::Arc;

/// The most items in a leaf, and the most children of a branch.
const WIDTH: usize = 32;

pub(crate) trait Weighed {
    fn weight(&self) -> u64 {
        0
    }
}

pub(crate) trait Keyed: Clone + Weighed {
    type Key: Ord + Clone;

    fn key(&self) -> &Self::Key;
}

#[derive(Clone)]
pub(crate) struct SortedList<T: Keyed> {
    len: usize,
    weight: u64,
    root: Arc<Node<T>>,
}

/// Only a root is ever empty. Nodes are not merged, so the height follows the greatest length.
#[derive(Clone)]
enum Node<T: Keyed> {
    Leaf(Vec<T>),
    Branch(Vec<Child<T>>),
}

/// A subtree, after its least key.
#[derive(Clone)]
struct Child<T: Keyed>(T::Key, SortedList<T>);

impl<T: Keyed> Default for SortedList<T> {
    fn default() -> Self {
        Self::of(Node::Leaf(Vec::new()))
    }
}

impl<T: Keyed> Weighed for Child<T> {
    fn weight(&self) -> u64 {
        self.1.weight
    }
}

fn weight_of(all: &[impl Weighed]) -> u64 {
    all.iter().map(Weighed::weight).sum()
}

/// The one of `all` in which the sum of their weights passes `weight`, and what is left of that.
fn at_weight<W: Weighed>(all: &[W], mut weight: u64) -> Option<(&W, u64)> {
    let found =
        all.iter().find(|one| weight.checked_sub(one.weight()).map(|rest| weight = rest).is_none());
    Some((found?, weight))
}

/// The index of the child that has `key`, or would have it.
#[inline]
fn child_for<T: Keyed>(children: &[Child<T>], key: &T::Key) -> usize {
    children.partition_point(|Child(least, _)| least <= key).saturating_sub(1)
}

/// Inserts `item`, and returns what no longer fits. Appending leaves full nodes behind.
fn insert_and_split<I>(items: &mut Vec<I>, index: usize, item: I, is_last: bool) -> Option<Vec<I>> {
    if items.len() < WIDTH {
        if items.len() == items.capacity() {
            // A copy has no room to spare, and doubling could give it more than it can use.
            items.reserve_exact(items.len().max(4).min(WIDTH - items.len()));
        }
        items.insert(index, item);
        return None;
    }
    let kept = if is_last { WIDTH } else { WIDTH / 2 };
    let mut rest = items.split_off(kept);
    match index.checked_sub(kept) {
        Some(index) => rest.insert(index, item),
        None => items.insert(index, item),
    }
    Some(rest)
}

impl<T: Keyed> SortedList<T> {
    fn of(node: Node<T>) -> Self {
        let (len, weight) = match &node {
            Node::Leaf(items) => (items.len(), weight_of(items)),
            Node::Branch(children) => {
                (children.iter().map(|Child(_, it)| it.len).sum(), weight_of(children))
            }
        };
        Self { len, weight, root: Arc::new(node) }
    }

    fn least(&self) -> Option<&T::Key> {
        match &*self.root {
            Node::Leaf(items) => items.first().map(T::key),
            Node::Branch(children) => children.first().map(|Child(least, _)| least),
        }
    }

    fn into_child(self) -> Option<Child<T>> {
        Some(Child(self.least()?.clone(), self))
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn weight(&self) -> u64 {
        self.weight
    }

    /// Whether both are clones of one list.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.root, &other.root)
    }

    #[inline]
    pub(crate) fn last(&self) -> Option<&T> {
        match &*self.root {
            Node::Leaf(items) => items.last(),
            Node::Branch(children) => children.last()?.1.last(),
        }
    }

    #[inline]
    pub(crate) fn get(&self, key: &T::Key) -> Option<&T> {
        let mut tree = self;
        loop {
            match &*tree.root {
                Node::Branch(children) => tree = &children.get(child_for(children, key))?.1,
                Node::Leaf(items) => {
                    return items.get(items.binary_search_by(|item| item.key().cmp(key)).ok()?);
                }
            }
        }
    }

    /// The last item whose key `is_early` accepts.
    #[inline]
    fn last_where(&self, is_early: impl Fn(&T::Key) -> bool) -> Option<&T> {
        let mut tree = self;
        loop {
            match &*tree.root {
                Node::Branch(all) => {
                    tree = &all[..all.partition_point(|it| is_early(&it.0))].last()?.1
                }
                Node::Leaf(all) => {
                    return all[..all.partition_point(|it| is_early(it.key()))].last();
                }
            }
        }
    }

    /// The item with `key`, or else the last before it.
    pub(crate) fn up_to(&self, key: &T::Key) -> Option<&T> {
        self.last_where(|other| other <= key)
    }

    pub(crate) fn before(&self, key: &T::Key) -> Option<&T> {
        self.last_where(|other| other < key)
    }

    pub(crate) fn after(&self, key: &T::Key) -> Option<&T> {
        match &*self.root {
            Node::Leaf(items) => items.get(items.partition_point(|item| item.key() <= key)),
            Node::Branch(children) => children[child_for(children, key)..]
                .iter()
                .find_map(|Child(_, child)| child.after(key)),
        }
    }

    /// The weight of the items that sort before `key`.
    pub(crate) fn weight_before(&self, key: &T::Key) -> u64 {
        match &*self.root {
            Node::Leaf(items) => {
                weight_of(&items[..items.partition_point(|item| item.key() < key)])
            }
            Node::Branch(children) => {
                let (before, rest) = children.split_at(child_for(children, key));
                weight_of(before)
                    + rest.first().map_or(0, |Child(_, child)| child.weight_before(key))
            }
        }
    }

    /// The item in which the sum of the weights passes `weight`, and what is left of that.
    pub(crate) fn at_weight(&self, weight: u64) -> Option<(&T, u64)> {
        match &*self.root {
            Node::Leaf(items) => at_weight(items, weight),
            Node::Branch(children) => at_weight(children, weight)
                .and_then(|(Child(_, child), rest)| child.at_weight(rest)),
        }
    }

    /// Puts `item` in place of the one with its key, if there is one.
    pub(crate) fn replace(&mut self, item: T) {
        self.replace_below(item);
    }

    /// Returns the weight that it gains, modulo 2^64.
    fn replace_below(&mut self, item: T) -> Option<u64> {
        let gain = match Arc::make_mut(&mut self.root) {
            Node::Leaf(items) => {
                let index = items.binary_search_by(|other| other.key().cmp(item.key())).ok()?;
                item.weight().wrapping_sub(std::mem::replace(&mut items[index], item).weight())
            }
            Node::Branch(children) => {
                let index = child_for(children, item.key());
                children.get_mut(index)?.1.replace_below(item)?
            }
        };
        self.weight = self.weight.wrapping_add(gain);
        Some(gain)
    }

    /// The caller must change neither the key nor the weight.
    #[inline]
    pub(crate) fn get_mut(&mut self, key: &T::Key) -> Option<&mut T> {
        let mut tree = self;
        loop {
            match Arc::make_mut(&mut tree.root) {
                Node::Branch(children) => {
                    let index = child_for(children, key);
                    tree = &mut children.get_mut(index)?.1;
                }
                Node::Leaf(items) => {
                    let index = items.binary_search_by(|item| item.key().cmp(key)).ok()?;
                    return items.get_mut(index);
                }
            }
        }
    }

    /// How many items sort before `key`.
    pub(crate) fn index_of(&self, key: &T::Key) -> usize {
        match &*self.root {
            Node::Leaf(items) => items.partition_point(|item| item.key() < key),
            Node::Branch(children) => {
                let (before, rest) = children.split_at(child_for(children, key));
                let within = rest.first().map_or(0, |Child(_, child)| child.index_of(key));
                within + before.iter().map(|Child(_, child)| child.len).sum::<usize>()
            }
        }
    }

    /// The subtrees that hold the item at `index`, the largest first, each with its index there.
    fn path(&self, index: usize) -> impl Iterator<Item = (&Self, usize)> {
        std::iter::successors((index < self.len).then_some((self, index)), |&(tree, mut index)| {
            let Node::Branch(children) = &*tree.root else { return None };
            children.iter().find_map(|Child(_, child)| match index.checked_sub(child.len) {
                Some(rest) => {
                    index = rest;
                    None
                }
                None => Some((child, index)),
            })
        })
    }

    /// The leaf that holds the item at `index`, and its index there.
    fn leaf(&self, index: usize) -> Option<(&[T], usize)> {
        let (tree, index) = self.path(index).last()?;
        if let Node::Leaf(items) = &*tree.root { Some((items, index)) } else { None }
    }

    pub(crate) fn nth(&self, index: usize) -> Option<&T> {
        self.leaf(index).and_then(|(items, index)| items.get(index))
    }

    pub(crate) fn iter(&self) -> Iter<'_, T> {
        self.range(0..self.len)
    }

    pub(crate) fn range(&self, indexes: Range<usize>) -> Iter<'_, T> {
        Iter { tree: self, front: [].iter(), unread: indexes, back: [].iter() }
    }

    /// The list must not have an item with this key yet.
    pub(crate) fn insert(&mut self, item: T) {
        let is_last = self.last().is_none_or(|last| last.key() < item.key());
        if let Some(rest) = self.insert_below(item, is_last) {
            let halves = [self.clone(), rest].into_iter().filter_map(Self::into_child);
            *self = Self::of(Node::Branch(halves.collect()));
        }
    }

    /// Returns the sibling that this tree has split off, if any.
    fn insert_below(&mut self, item: T, is_last: bool) -> Option<Self> {
        (self.len, self.weight) = (self.len + 1, self.weight + item.weight());
        let rest = Self::of(match Arc::make_mut(&mut self.root) {
            Node::Leaf(items) => {
                let index = match is_last {
                    true => items.len(),
                    false => items.partition_point(|other| other.key() < item.key()),
                };
                Node::Leaf(insert_and_split(items, index, item, is_last)?)
            }
            Node::Branch(children) => {
                let index =
                    if is_last { children.len() - 1 } else { child_for(children, item.key()) };
                let Child(least, child) = &mut children[index];
                if !is_last && item.key() < least {
                    *least = item.key().clone();
                }
                let sibling = child.insert_below(item, is_last)?.into_child()?;
                Node::Branch(insert_and_split(children, index + 1, sibling, is_last)?)
            }
        });
        (self.len, self.weight) = (self.len - rest.len, self.weight - rest.weight);
        Some(rest)
    }

    pub(crate) fn remove(&mut self, key: &T::Key) -> Option<T> {
        let item = self.remove_below(key, self.get(key)?.weight());
        self.shorten();
        item
    }

    fn remove_below(&mut self, key: &T::Key, weight: u64) -> Option<T> {
        (self.len, self.weight) = (self.len - 1, self.weight - weight);
        match Arc::make_mut(&mut self.root) {
            Node::Leaf(items) => Some(items.remove(items.partition_point(|i| i.key() < key))),
            Node::Branch(children) => {
                let index = child_for(children, key);
                let Child(least, child) = &mut children[index];
                let item = child.remove_below(key, weight);
                match child.least() {
                    Some(key) => least.clone_from(key),
                    None => drop(children.remove(index)),
                }
                item
            }
        }
    }

    /// A list of the items at `indexes`. The cost follows the height, not their number.
    pub(crate) fn slice(&self, indexes: Range<usize>) -> Self {
        let mut slice = self.slice_below(indexes);
        slice.shorten();
        slice
    }

    fn slice_below(&self, Range { mut start, end }: Range<usize>) -> Self {
        let mut end = end.min(self.len);
        match &*self.root {
            _ if start >= end => Self::default(),
            _ if end - start == self.len => self.clone(),
            Node::Leaf(items) => Self::of(Node::Leaf(items[start..end].to_vec())),
            Node::Branch(children) => {
                let kept = children.iter().filter_map(|Child(_, child)| {
                    let within = (start < end.min(child.len)).then_some(start..end);
                    (start, end) = (start.saturating_sub(child.len), end.saturating_sub(child.len));
                    child.slice_below(within?).into_child()
                });
                Self::of(Node::Branch(kept.collect()))
            }
        }
    }

    fn shorten(&mut self) {
        while let Node::Branch(children) = &*self.root
            && children.len() < 2
        {
            *self = children.first().map(|Child(_, only)| only.clone()).unwrap_or_default();
        }
    }
}

pub(crate) struct Iter<'a, T: Keyed> {
    tree: &'a SortedList<T>,
    front: std::slice::Iter<'a, T>,
    /// The indexes between `front` and `back`.
    unread: Range<usize>,
    back: std::slice::Iter<'a, T>,
}

impl<'a, T: Keyed> Iter<'a, T> {
    /// Passes over the subtrees that come next in both, and returns how many items they have. Both
    /// must run to their trees' ends.
    pub(crate) fn skip_shared(&mut self, other: &mut Self) -> usize {
        let start = self.unread.start;
        while self.front.len() == 0 && other.front.len() == 0 {
            let ahead = |of: &Self| of.tree.path(of.unread.start).filter(|(_, index)| *index == 0);
            let is_shared =
                |ours: &SortedList<T>| ahead(other).any(|(theirs, _)| ours.is_same(theirs));
            let Some((shared, _)) = ahead(self).find(|(ours, _)| is_shared(ours)) else { break };
            self.unread.start += shared.len;
            other.unread.start += shared.len;
        }
        self.unread.start - start
    }

    #[inline(never)]
    fn next_leaf(&mut self) -> Option<&'a T> {
        if self.unread.is_empty() {
            return self.back.next();
        }
        let (items, index) = self.tree.leaf(self.unread.start)?;
        self.front = items[index..items.len().min(index + self.unread.len())].iter();
        self.unread.start += self.front.len();
        self.front.next()
    }
}

impl<'a, T: Keyed> Iterator for Iter<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        self.front.next().or_else(|| self.next_leaf())
    }
}

impl<T: Keyed> DoubleEndedIterator for Iter<'_, T> {
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.back.len() == 0 && !self.unread.is_empty() {
            let (items, index) = self.tree.leaf(self.unread.end - 1)?;
            self.back = items[(index + 1).saturating_sub(self.unread.len())..=index].iter();
            self.unread.end -= self.back.len();
        }
        self.back.next_back().or_else(|| self.front.next_back())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Weighed for u32 {
        fn weight(&self) -> u64 {
            u64::from(self % 4)
        }
    }

    impl Keyed for u32 {
        type Key = u32;

        fn key(&self) -> &u32 {
            self
        }
    }

    #[test]
    fn a_tree_and_its_earlier_versions_match_sorted_vectors() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut tree, mut model, mut versions) = (SortedList::default(), Vec::new(), Vec::new());
        for step in 0..40_000 {
            let key = if rng.bool() { 20_000 + step } else { rng.u32(..20_000 + step) };
            match model.binary_search(&key) {
                Ok(index) => assert_eq!(tree.remove(&key), Some(model.remove(index))),
                Err(index) => {
                    assert_eq!((tree.remove(&key), tree.index_of(&key)), (None, index));
                    tree.insert(key);
                    model.insert(index, key);
                    assert_eq!((tree.nth(index), tree.get(&key)), (Some(&key), Some(&key)));
                    let neighbours = (model[..index].last(), model.get(index + 1));
                    assert_eq!((tree.before(&key), tree.after(&key)), neighbours);
                    if step % 50 == 0 && key.weight() > 0 {
                        let (before, last) = (weight_of(&model[..index]), key.weight() - 1);
                        assert_eq!(tree.weight_before(&key), before);
                        assert_eq!(tree.at_weight(before + last), Some((&key, last)));
                    }
                }
            }
            if step % 2000 == 1999 {
                versions.push((tree.clone(), model.clone()));
                let range = rng.usize(..=model.len() / 9)..rng.usize(model.len() / 2..=model.len());
                assert!(tree.range(range.clone()).rev().eq(model[range.clone()].iter().rev()));
                (tree, model) = (tree.slice(range.clone()), model[range].to_vec());
            }
        }
        for (mut tree, model) in versions {
            assert!(tree.iter().eq(&model) && tree.len() == model.len());
            assert_eq!(tree.weight(), weight_of(&model));
            assert!(model.iter().all(|key| tree.remove(key).is_some()) && tree.last().is_none());
        }
    }
}
